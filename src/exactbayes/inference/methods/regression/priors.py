"""What a regression needs to know of each unknown's prior: its range, its tails and its peaks."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from exactbayes.distributions import Continuous, Normal
from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.product import is_flat

_LEVELS = ndtr(np.linspace(-5, 5, 201))
_STEPS = np.sinh(np.linspace(-30, 30, 1201)) * 1e-3
# Where a tail is judged: far beyond any scale that a prior is given, yet within the floats.
_FAR, _FAR_LOG = np.array([1e40, 1e60]), np.array([150.0, 300.0])
# A density that falls faster than this power has every moment that is ever asked for.
_LIGHT = 1e3


@dataclass(frozen=True, eq=False)
class Single:
    """The prior of one unknown's coefficient ξ, which is the unknown or its log."""

    part: DensityPrior
    is_logged: bool

    @cached_property
    def _dist(self) -> Continuous | None:
        return next(iter(self.part.density.dists.values()), None)

    def log(self, coefficient: Array) -> Array:
        value = np.exp(coefficient) if self.is_logged else coefficient
        if self.part.density.is_normalised and self._dist is not None:
            log = self._dist.log_density(np.where(np.isnan(value), np.inf, value))
        else:
            log = self.part.log_density({self.part.names[0]: value})
        return log + coefficient if self.is_logged else log

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """Coefficients across the range, and the log density at them."""
        low, high = self._wide_axis.ends
        if self._dist is not None:
            x = np.r_[self._dist.icdf(_LEVELS), self._dist.landmarks()]
            x = np.log(x) if self.is_logged else x
        else:
            x = (
                np.linspace(-100, 100, 1601)
                if self.is_logged
                else np.r_[_STEPS, low + _STEPS, high - _STEPS]
            )
        if np.isfinite(high - low):
            x = np.r_[x, np.linspace(low, high, 41)]
        x = np.unique(x[(x > low) & (x < high)])
        x = x[np.r_[True, np.diff(x) > 1e-7 * np.abs(x[1:])]] if x.size else x
        return x, self.log(x)

    @cached_property
    def _wide_axis(self) -> Axis:
        ((name, (low, high, _)),) = self.part.density.ranges
        least, most = (low, high) if self._dist is None else self._dist.support()
        return Axis(name, self.is_logged, (max(low, float(least)), min(high, float(most))))

    @cached_property
    def axis(self) -> Axis:
        """Less any end that an indicator such as (b > 0) cuts off."""
        if self._dist is not None or is_flat(self.part):
            return self._wide_axis
        (x, log), ends = self._grid, list(self._wide_axis.support)
        inside = np.flatnonzero(log > -np.inf)
        for side, k in enumerate((inside[0], inside[-1])):
            if 0 <= (beyond := k + 2 * side - 1) < x.size and log[k] > log.max() - 1e3:
                held, lost = x[[k]], x[[beyond]]
                for _ in range(80):
                    middle = (held + lost) / 2
                    held, lost = (middle, lost) if self.log(middle) > -np.inf else (held, middle)
                end = np.exp(held[0]) if self.is_logged else held[0]
                ends[side] = 0.0 if abs(end) < 1e-25 else float(end)
        return self._wide_axis._replace(support=(ends[0], ends[1]))

    @property
    def is_constant(self) -> bool:
        return is_flat(self.part) and not self.is_logged

    @cached_property
    def bulge(self) -> float:
        """The most that the log density curves upward. It is 0 if the prior is log-concave."""
        if self.is_constant or self.normal is not None:
            return 0.0
        x, log = self._grid
        inside = np.flatnonzero(log > -np.inf)
        x, log = x[inside[0] : inside[-1] + 1], log[inside[0] : inside[-1] + 1]
        if not np.isfinite(log).all():
            return np.inf
        share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        sag = log[:-2] * (1 - share) + log[2:] * share - log[1:-1]
        is_real = sag > 1e-9 * (1 + np.abs(log[1:-1]))
        return float(np.max(2 * sag / np.diff(x)[1:] / np.diff(x)[:-1], where=is_real, initial=0))

    @cached_property
    def peaks(self) -> Array:
        """Highest first. A prior that has none is flat or only rises."""
        if self.is_constant or self.normal is not None:
            return np.array(self.normal[:1] if self.normal else [])
        x, log = self._grid
        low, high = np.where(np.isfinite(self.axis.ends), -np.inf, np.inf)
        padded = np.r_[low, log, high]
        k = np.flatnonzero((log > padded[:-2] + 1e-9) & (log >= padded[2:]))
        return x[k[np.argsort(-log[k])]][:8]

    @cached_property
    def landmarks(self) -> Array:
        """Places that a scan must not step over."""
        return self.peaks if self._dist is None else np.r_[self.peaks, self._grid[0][20::40]]

    @cached_property
    def width(self) -> float:
        if self._dist is None or self.normal is not None:
            return self.normal[1] if self.normal else np.inf
        ends = np.array(self._dist.interval(0.5))
        return float(np.ptp(np.log(ends) if self.is_logged else ends))

    @cached_property
    def tails(self) -> tuple[float, float]:
        """The ν for which the density is like |ξ|^(−ν − 1) on each side: −1 if it does not fall."""
        found = []
        for sign, end in zip((-1, 1), self.axis.ends, strict=True):
            if np.isfinite(end) or self.is_constant or self.normal is not None:
                found.append(-1.0 if self.is_constant and np.isinf(end) else np.inf)
                continue
            far = _FAR_LOG if self.is_logged else _FAR
            near, further = self.log(sign * far)
            index = (near - further) / np.log(far[1] / far[0]) - 1
            is_light = not index < (0.1 if self.is_logged else _LIGHT)
            found.append(np.inf if is_light else max(round(float(index), 6), -1.0))
        return found[0], found[1]

    @cached_property
    def infinite_end(self) -> float | None:
        """A finite end beside which the prior has infinite mass, as 1/b has beside 0."""
        if self._dist is not None or is_flat(self.part):
            return None
        for sign, end in zip((1, -1), self.axis.ends, strict=True):
            if np.isfinite(end):
                gaps = np.array([1e-9, 1e-12]) * (abs(end) or 1e-30)
                if np.diff(self.log(end + sign * gaps) + np.log(gaps))[0] > -0.01:
                    return end
        return None

    @cached_property
    def normal(self) -> tuple[float, float] | None:
        if type(self._dist) is Normal and self.part.density.is_normalised and not self.is_logged:
            return float(self._dist.mu), float(self._dist.sigma)
        return None


class Priors:
    """Of all the coefficients. Normal ones are taken together, since that is the common case."""

    def __init__(
        self, parts: list[DensityPrior], names: tuple[str, ...], logged: Collection[str]
    ) -> None:
        self.names, self.logged = names, logged
        self.tied = [x for x in parts if x.names[1:]]
        own = {x.names[0]: Single(x, x.names[0] in logged) for x in parts if not x.names[1:]}
        self.singles = {k: own[name] for k, name in enumerate(names) if name in own}
        normals = {k: x.normal for k, x in self.singles.items() if x.normal is not None}
        self._normal = list(normals)
        self._mean, self._sd = np.reshape(list(normals.values()), (-1, 2)).T[..., None]
        self._others = {
            k: x for k, x in self.singles.items() if k not in normals and not x.is_constant
        }
        constants = (x.log(np.zeros(1))[0] for x in own.values() if x.is_constant)
        self._constant = sum(constants) - np.log(self._sd).sum() - len(normals) * LOG_TWO_PI / 2

    def axes(self) -> list[Axis]:
        ranges = {name: x for part in self.tied for name, x in part.density.ranges}
        return [
            self.singles[k].axis if k in self.singles else Axis(x, x in self.logged, ranges[x][:2])
            for k, x in enumerate(self.names)
        ]

    def log(self, coefficients: Array, without: Collection[int] = ()) -> Array:
        """Points are columns."""
        z = (coefficients[self._normal] - self._mean) / self._sd
        found = self._constant - np.einsum("ij,ij->j", z, z) / 2
        for k, single in self._others.items():
            if k not in without:
                found += single.log(coefficients[k])
        return found + self.log_tied(coefficients) if self.tied else found

    def log_tied(self, coefficients: Array) -> Array:
        found = np.zeros(coefficients.shape[1])
        for part in self.tied:
            own = {x: coefficients[self.names.index(x)] for x in part.names}
            found += part.log_density(
                {k: np.exp(x) if k in self.logged else x for k, x in own.items()}
            )
            found += sum(x for name, x in own.items() if name in self.logged)
        return found

    def are_tied_normally(self, width: int) -> bool:
        """Whether the parts that tie unknowns together are normal in the first `width` of them."""
        tied = {self.names.index(x) for part in self.tied for x in part.names}
        own = [k for k in range(width) if k in tied]
        if any(not self.axes()[k].is_plain or self.names[k] in self.logged for k in own):
            return False
        alone = Priors(self.tied, self.names, self.logged)
        directions = np.zeros((len(self.names), 3 * len(own) ** 2))
        directions[own] = np.random.default_rng(0).standard_normal((len(own), directions.shape[1]))
        base = np.array([0.0 if k in own else x.inside(0.0) for k, x in enumerate(self.axes())])
        steps = np.array([-1e3, -30, -1, -0.1, 0, 0.3, 2, 100, 1e4])
        logs = np.array([alone.log(base[:, None] + x * directions) for x in steps])
        if not np.isfinite(logs).all():
            return False
        # Along every line the log density is a parabola, and together they give its curvature.
        bends = np.diff(np.diff(logs, axis=0) / np.diff(steps)[:, None], axis=0)
        bends /= (steps[2:] - steps[:-2])[:, None]
        if not np.allclose(bends, bends[-1], rtol=1e-4, atol=0):
            return False
        products = (directions[own, None] * directions[own]).reshape(len(own) ** 2, -1)
        curvature = np.linalg.lstsq(products.T, -bends[-1])[0].reshape(len(own), -1)
        sizes = np.linalg.eigvalsh(curvature)
        return bool(sizes[0] > 1e-10 * sizes[-1] > 0)
