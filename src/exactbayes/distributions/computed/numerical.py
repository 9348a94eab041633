"""Distributions that were integrated numerically, from a density or a CDF."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from exactbayes.distributions.base import Continuous, Counting, Distribution, Interval, side_by_side
from exactbayes.errors import AccuracyError
from exactbayes.formulas.support import Support
from exactbayes.integration.densities import regions
from exactbayes.integration.densities.mass import Mass
from exactbayes.numerics.arrays import Array, Floats, blocks, blockwise, mend
from exactbayes.numerics.inversion import Inverter

_RELATIVE_TOLERANCE = 2e-10
_LARGEST_MOMENT_ERROR = 1e-7
# Probabilities this close count as tied, so that rounding does not move a count by one.
_TIE = 4e-15
# No draw lies further out than this, and its error in u is nothing.
_LEAST_UNIFORM = 2.0**-54

CutFrom = tuple[Distribution, float, float]


class Numerical(Distribution):
    """One distribution, not a batch. `sample` is `icdf` of the generator's uniforms."""

    _mass: Mass
    _label: str
    # If it was made by `truncate`: the whole distribution, and the limits as they were given.
    cut_from: CutFrom | None

    def __init__(self, mass: Mass, label: str, cut_from: CutFrom | None = None) -> None:
        super().__init__()
        vars(self).update(_mass=mass, _label=label, cut_from=cut_from)

    @property
    @abstractmethod
    def u_error(self) -> float:
        """The estimated greatest |cdf(icdf(u)) − u|, apart from rounding x to a float."""

    @property
    def log_normalising_constant(self) -> float:
        """The log of the integral or sum of the density as it was given."""
        return self._mass.log_constant

    @property
    def normalising_constant(self) -> float:
        """The integral or sum of the density as given; 0 or `inf` if floats cannot hold it."""
        with np.errstate(all="ignore"):
            return float(np.exp(self.log_normalising_constant))

    def _support(self) -> tuple[float, float]:
        return self._mass.support.lower, self._mass.support.upper

    def _log_density(self, x: Array) -> Array:
        lower, upper, integers = self._mass.support
        possible = (x >= lower) & (x <= upper) & np.isfinite(x) & (not integers or x == np.floor(x))
        return mend(np.full(np.shape(x), -np.inf), possible, self._mass.log_density, x)

    def estimate(self, x: Floats) -> tuple[Floats, Floats]:
        """The log density and its error, which is ∞ where only a ceiling on it is known."""
        log, noise = np.full(x.size, -np.inf), np.zeros(x.size)
        lower, upper, _ = self._mass.support
        if (k := np.flatnonzero((x >= lower) & (x <= upper) & np.isfinite(x))).size:
            log[k], noise[k] = self._mass.estimate(x[k])
        return log, noise

    def _tail(self, upper: bool, x: Array) -> Array:
        least, most, integers = self._mass.support
        tail = self._mass.tail(upper, np.floor(x) + 0.5 if integers else x)
        below = x < least if integers else x <= least
        return np.where(below, float(upper), np.where(x >= most, float(not upper), tail))

    @cached_property
    def _frame(self) -> tuple[float, float]:
        """A centre and a scale that keep moments well conditioned."""
        lower, median, upper = self._mass.quantile(
            np.array([0, 0, 1], bool), np.array([0.1, 0.5, 0.1])
        )
        return median, (upper - lower) or np.spacing(abs(median))

    def _moment(self, order: int, centre: float, name: str) -> float:
        value, error = self._mass.moment(order, centre, self._frame[1])
        if error > _LARGEST_MOMENT_ERROR * max(
            abs(value), 1
        ) + 100 * self._mass.u_error and np.isfinite(value):
            raise AccuracyError(
                f"the {name} of {self!r} depends on a tail that is not known well enough. "
                "Use the median and an interval, or truncate the distribution."
            )
        return value

    def _mean(self) -> Array:
        centre, scale = self._frame
        return centre + scale * self._moment(1, centre, "mean")

    def _standard_deviation(self) -> Array:
        if not np.isfinite(mean := self._mean()):
            return np.abs(mean)
        return self._frame[1] * np.sqrt(self._moment(2, float(mean), "variance"))

    def _mode(self) -> Array:
        return regions.mode(self._mass)

    def _entropy(self) -> Array:
        return self._mass.entropy()

    def _densest(self, level: Array) -> list[Interval]:
        found = [regions.densest(self._mass, x) for x in level.ravel()]
        return side_by_side(found, level.shape)

    def landmarks(self) -> Array:
        with np.errstate(all="ignore"):
            return self._mass.landmarks()

    def restricted_mass(self, support: Support, points: Array) -> Mass | None:
        """For truncation. What was given knows where it underflows or rounds; `logpdf` does not."""
        return self._mass.restricted(support, points)

    def __repr__(self) -> str:
        return self._label


class NumericalContinuous(Numerical, Continuous):
    @cached_property
    def _inverter(self) -> Inverter:
        return Inverter(self._mass.quantile, _RELATIVE_TOLERANCE)

    @property
    def u_error(self) -> float:
        return self._mass.u_error + self._inverter.u_error + 2e-15

    def _inverse(self, upper: bool, p: Array) -> Array:
        quantiles = self._inverter.quantiles(upper, p)
        if self._mass.may_hide_tails:
            self._refuse_hidden(upper, np.min(p, where=np.greater(p, 0), initial=1.0))
        return quantiles

    @np.errstate(all="ignore")
    def _refuse_hidden(self, upper: bool, p: float) -> None:
        if p < _LEAST_UNIFORM and p < (least := self._mass.least_tail(upper)):
            raise AccuracyError(
                f"a quantile at a tail probability of {p:g} was asked for, and rounding in the "
                f"CDF hides this tail beyond {least:.0e}. Give the density instead."
            )

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._inverse(upper, p)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._inverter.draws(rng, int(np.prod(shape))).reshape(shape)

    def _draw_many(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._draw(rng, shape)


class NumericalCounts(Numerical, Counting):
    _GUIDE_CELLS = 1 << 14

    @property
    def u_error(self) -> float:
        return self._mass.u_error + _TIE

    def _quantile(self, upper: bool, p: Array) -> Array:
        flat = np.ravel(p)
        sides, tail = (flat > 0.5) != upper, np.minimum(flat, 1 - flat)
        x = self._mass.quantile(sides, tail * np.where(sides, 1 + _TIE, 1 - _TIE))
        lower, top = self._support()
        k = np.where(sides, np.ceil(x - 0.5), np.floor(x + 0.5))
        return np.where(tail > 0, k.clip(lower, top), np.where(sides, top, lower)).reshape(
            np.shape(p)
        )

    @cached_property
    def _guide(self) -> Array:
        """The quantile across each equal slice of (0, 1), or NaN where it is not constant."""
        edges = self._quantile(False, np.linspace(0, 1, self._GUIDE_CELLS + 1))
        return np.where(edges[:-1] == edges[1:], edges[1:], np.nan)

    def _look_up(self, u: Array) -> Array:
        k = self._guide.take((u * self._GUIDE_CELLS).astype(np.int32))
        unsure = np.flatnonzero(np.isnan(k))
        k[unsure] = self._quantile(False, u[unsure])
        return k

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # Integers, unless the tail is so heavy that a draw might not fit in one.
        fits = np.abs(self._quantile(False, np.array([2.0**-53, 1 - 2.0**-53]))).max() < 2.0**63
        draws = np.empty(int(np.prod(shape)), np.int64 if fits else np.float64)
        for part in blocks(draws.size, 1 << 19):
            u = rng.random(part.stop - part.start)
            draws[part] = (
                blockwise(self._look_up, u)
                if u.size > self._GUIDE_CELLS
                else self._quantile(False, u)
            )
        return draws.reshape(shape)
