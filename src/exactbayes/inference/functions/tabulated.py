"""A table of a density that is dear to evaluate, for searches and for calls at many points."""

from dataclasses import dataclass, field

import numpy as np

from exactbayes.distributions.base import Continuous
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.errors import AccuracyError
from exactbayes.inference.functions.variables import Shallow
from exactbayes.integration.kernels import At, Estimate, Kernel
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.numerics.arrays import Floats, Indices

_HINTS = np.array([1e-3, 0.1, 0.3])
_NOISE, _FLOOR = 2e-8, 1e-14
# Nearer to a breakpoint than this share of the width, the integrator's power law takes over.
_NEAREST = 1e-9
_MOST_POINTS = 2500


@dataclass(frozen=True, eq=False)
class _Density(Kernel):
    dist: Continuous
    quantiles: Floats
    breakpoints: Floats
    label: str
    spent: list[int] = field(default_factory=list)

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
        lower, upper = self.quantiles[_HINTS.size : _HINTS.size + 2]
        beside = np.abs(x[..., None] - self.breakpoints).min(axis=-1, initial=np.inf)
        is_known = (rounding < 1e-3) & (beside > _NEAREST * (upper - lower))
        places, back = np.unique(x[is_known], return_inverse=True)
        self.spent.append(places.size)
        if sum(self.spent) > _MOST_POINTS:
            raise _too_steep(self.label)
        log = np.full(x.shape, np.nan)
        log[is_known] = self.dist._log_density(places)[back]
        # Far out, the density is known only to a fixed share of the whole mass.
        faintness = _FLOOR / (np.exp(log) * (np.abs(x - lower) + (upper - lower)))
        return Estimate(log, _NOISE + np.fmin(rounding, 1) + np.fmin(faintness, 0.01))


def _too_steep(label: str) -> AccuracyError:
    return AccuracyError(
        f"the density of {label} is too steep somewhere to be tabulated, as a mode, a "
        "highest-density region or a comparison needs. Use the median, interval or cdf."
    )


def tabulated(dist: Continuous, label: str, breakpoints: Floats, tail: float) -> Integrated:
    """For a single distribution, less `tail` on each side. It is smooth but for `breakpoints`."""
    tails = np.append(tail, _HINTS)
    quantiles = np.sort(np.concatenate(dist._quantiles([(False, tails), (True, tails)])))
    inside = breakpoints[(breakpoints > quantiles.min()) & (breakpoints < quantiles.max())]
    axis = Axis(quantiles[0], quantiles[-1], tuple(np.unique(inside).tolist()))
    problem = Problem({"x": axis}, [_Density(dist, quantiles, inside, label)], 1)
    marginals = Shallow(problem, [Sections(("x",), {}, np.zeros(1, np.intp))], label)
    if not marginals.is_certain[0]:
        raise _too_steep(label)
    return Integrated.of(marginals, np.float64(0))
