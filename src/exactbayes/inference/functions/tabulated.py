"""A table of a density that is dear to evaluate, for searches and for calls at many points."""

from dataclasses import dataclass

import numpy as np

from exactbayes.distributions.base import Continuous
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.errors import AccuracyError
from exactbayes.inference.functions.variables import Shallow
from exactbayes.integration.kernels import At, Estimate, Kernel
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.numerics.arrays import Floats, Indices

# The table leaves out the first of these tails on each side.
_TAILS = np.array([1e-9, 1e-6, 1e-3, 0.1, 0.3])
_NOISE, _FLOOR = 2e-9, 1e-14


@dataclass(frozen=True, eq=False)
class _Density(Kernel):
    dist: Continuous
    quantiles: Floats
    breakpoints: Floats

    def hints(self, name: str) -> Floats:
        return self.quantiles[None, 1:-1]

    def is_smooth_in(self, name: str) -> bool:
        return False

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        (point,) = at.values()
        x = point.value.clip(*np.nextafter(self.quantiles[[0, -1]], self.quantiles[[-1, 0]]))
        # Beside a pole, the rounding of x is an error in the density.
        distance = np.abs(x[..., None] - np.append(self.dist.support(), self.breakpoints)).min(
            axis=-1
        )
        rounding = 10 * np.spacing(np.abs(x)) / distance
        places, back = np.unique(x, return_inverse=True)
        log = self.dist._log_density(places)[back].reshape(x.shape)
        # Far out, the density is known only to a fixed share of the whole mass.
        lower, upper = self.quantiles[_TAILS.size - 1 : _TAILS.size + 1]
        reach = np.abs(x - lower) + (upper - lower)
        noise = _NOISE + np.fmin(rounding, 1) + np.fmin(_FLOOR / (np.exp(log) * reach), 0.01)
        return Estimate(np.where(rounding < 1e-3, log, np.nan), noise)


def tabulated(dist: Continuous, label: str, breakpoints: Floats) -> Integrated:
    """For a single distribution, whose density is smooth but for these places."""
    quantiles = np.sort(np.concatenate(dist._quantiles([(False, _TAILS), (True, _TAILS)])))
    inside = breakpoints[(breakpoints > quantiles.min()) & (breakpoints < quantiles.max())]
    axis = Axis(quantiles[0], quantiles[-1], tuple(np.unique(inside).tolist()))
    problem = Problem({"x": axis}, [_Density(dist, quantiles, inside)], 1)
    marginals = Shallow(problem, [Sections(("x",), {}, np.zeros(1, np.intp))], label)
    if not marginals.is_certain[0]:
        raise AccuracyError(
            f"the density of {label} is too steep somewhere to be tabulated, as a mode, a "
            "highest-density region or a comparison needs. Use the median, interval or cdf."
        )
    return Integrated.of(marginals, np.float64(0))
