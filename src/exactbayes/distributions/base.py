"""The interface of a scalar distribution, written once over a few primitives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import Batch, Seed, Shape, generator, joint_shape
from exactbayes.errors import AccuracyError, ModelError
from exactbayes.numerics.arrays import Array, blockwise, choose
from exactbayes.numerics.domains import LEVEL, NUMBER, PROBABILITY, as_floats
from exactbayes.numerics.inversion import Inverter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from scipy.stats.qmc import QMCEngine

    from exactbayes.distributions.computed.numerical import Numerical

# The sizes from which a table repays the quantiles that it is built from.
_FEWEST_TABLE_QUANTILES = 50_000
_FEWEST_TABLE_DRAWS = 3_000_000

# A NumPy float for one distribution at one point, and otherwise an array of floats.
Floats: TypeAlias = Any
Interval: TypeAlias = tuple[Floats, Floats]
# Whether the upper tail is meant, and its probability.
Tail: TypeAlias = tuple[bool, Array]


class Distribution(Batch, ABC):
    """A batch of distributions on the real line. Arguments broadcast against the batch.

    A subclass writes the underscored primitives. They receive checked arguments, and
    floating-point warnings are off.
    """

    @abstractmethod
    def _log_density(self, x: Array) -> Array: ...

    @abstractmethod
    def _tail(self, upper: bool, x: Array) -> Array: ...

    @abstractmethod
    def _quantile(self, upper: bool, p: Array) -> Array: ...

    @abstractmethod
    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array: ...

    @abstractmethod
    def _support(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def _mean(self) -> Array: ...

    @abstractmethod
    def _standard_deviation(self) -> Array: ...

    @abstractmethod
    def _mode(self) -> Array: ...

    @abstractmethod
    def _entropy(self) -> Array: ...

    @abstractmethod
    def _densest(self, level: Array) -> list[Interval]:
        """The highest-density region's pieces, with NaN where an element has fewer."""

    def _tails(self, upper: bool, x: Array) -> Array:
        """`_tail`, or a way that takes longer to set up and less time a point."""
        return self._map(lambda part, x: part._tail(upper, x), x)

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        """Several quantiles at once; overridden where they can share work."""
        return tuple(
            self._map(lambda part, p, upper=upper: part._quantile(upper, p), p)
            for upper, p in tails
        )

    def _inverse(self, upper: bool, p: Array) -> Array:
        """`_quantile`, for probabilities that have not been checked."""
        return self._quantiles([(upper, self._fitting(PROBABILITY.require("p", p)))])[0]

    def _draw_many(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """`_draw`, or a way that takes longer to set up and less time a draw."""
        return self._draw(rng, shape)

    def for_many_calls(self) -> "Distribution":
        """The same distribution, in a form that is quick to call again and again."""
        return self

    def landmarks(self) -> Array:
        """Internal: points from which a search of the density finds all of its mass."""
        with np.errstate(all="ignore"):
            return np.ravel(self._mode())

    def log_floor(self, x: Array) -> Array:
        """Internal: a log density below this, near x, has lost digits to underflow."""
        return np.full(np.shape(x), -np.inf)

    def with_far_tails(self, exact: bool) -> "Distribution":
        """Internal: itself, unless its density is too light far out.

        It is then a version with an upper bound there, or a slow one that is `exact`.
        """
        return self

    def known_log_density(self, x: Array) -> Array:
        """Internal: NaN where underflow hides it, which must not be taken for an edge."""
        log = self.log_density(x)
        return np.where(log < self.log_floor(x), np.nan, log)

    def log_density(self, x: ArrayLike) -> Floats:
        """`logpdf` or `logpmf`, whichever this distribution has."""
        return self._map(type(self)._log_density, NUMBER.require("x", x))

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X ≤ x)."""
        return self._tails(False, NUMBER.require("x", x))

    def ccdf(self, x: ArrayLike) -> Floats:
        """P(X > x), accurate where 1 − cdf would round to 0."""
        return self._tails(True, NUMBER.require("x", x))

    def icdf(self, p: ArrayLike) -> Floats:
        """The least x with cdf(x) ≥ p."""
        return self._inverse(False, as_floats("p", p))

    def iccdf(self, p: ArrayLike) -> Floats:
        """The least x with ccdf(x) ≤ p."""
        return self._inverse(True, as_floats("p", p))

    def sample(self, shape: Shape = (), *, rng: "Seed | QMCEngine" = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape`; or a SciPy QMC engine's points."""
        full = self.draw_shape(shape)
        if hasattr(rng, "fast_forward"):
            return self.icdf(_quasi_uniforms(rng, full))
        with np.errstate(all="ignore"):
            return self._draw_many(generator(rng), full)[()]

    def truncate(self, lower: float = -np.inf, upper: float = np.inf) -> "Numerical":
        """The distribution given that lower ≤ X ≤ upper, however unlikely that is."""
        from exactbayes.distributions.computed.truncation import truncated

        return truncated(self, lower, upper)

    def plot(
        self, kind: str = "density", *, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Figure":
        """The `"density"`, `"cdf"`, `"survival"` curve or `"inversion"` construction."""
        from exactbayes.frontend.plots.distributions import plot_distribution

        return plot_distribution(self, kind, level, ax).drawn

    def support(self) -> Interval:
        """The least and greatest possible values."""
        lower, upper = (np.full(self.batch_shape, end, np.float64)[()] for end in self._support())
        return lower, upper

    def mean(self) -> Floats:
        """The mean: `inf` where it is infinite, `nan` where it is undefined."""
        return self._map(type(self)._mean)

    def standard_deviation(self) -> Floats:
        """The standard deviation: `inf` where it is infinite, `nan` where it is undefined."""
        return self._map(type(self)._standard_deviation)

    def variance(self) -> Floats:
        """The variance: `inf` where it is infinite, `nan` where it is undefined."""
        return self._map(lambda part: part._standard_deviation() ** 2)

    def median(self) -> Floats:
        """The quantile at one half."""
        return self.icdf(0.5)

    def mode(self) -> Floats:
        """Where the density is greatest: `nan` if it is infinite at both ends."""
        return self._map(type(self)._mode)

    def entropy(self) -> Floats:
        """The entropy in nats."""
        return self._map(type(self)._entropy)

    def interval(self, level: ArrayLike = 0.95) -> Interval:
        """The interval that holds `level` and leaves equal probability on each side."""
        tail = (1 - self._fitting(LEVEL.require("level", level))) / 2
        lower, upper = self._quantiles([(False, tail), (True, tail)])
        return lower, upper

    def hdi(self, level: ArrayLike = 0.95) -> Interval:
        """The highest-density interval. Refused where the region is not one interval."""
        first, *others = self.highest_density_region(level)
        if not others:
            return first
        position = np.unravel_index(np.argmin(np.isnan(others[0][0])), np.shape(first[0]))
        pieces = [(lower[position], upper[position]) for lower, upper in [first, *others]]
        which = f"element {', '.join(map(str, position))} of " if position else ""
        raise ModelError(
            f"the highest-density region of {which}{self!r} is not one interval but "
            f"{show_pieces(pieces)}. Call highest_density_region(level) for the pieces, "
            "or interval(level) for an equal-tailed interval."
        )

    def highest_density_region(self, level: ArrayLike = 0.95) -> list[Interval]:
        """The smallest set that holds `level`, as (lower, upper) pieces from left to right.

        In a batch, an element with fewer pieces than the others has `nan` in the spare ones.
        """
        with np.errstate(all="ignore"):
            first, *others = self._densest(self._fitting(LEVEL.require("level", level)))
        pieces = [first, *(piece for piece in others if not np.isnan(piece[0]).all())]
        return [(lower[()], upper[()]) for lower, upper in pieces]

    def _fitting(self, argument: Array) -> Array:
        joint_shape("the argument and the batch", [self.batch_shape, argument.shape])
        return argument


class Continuous(Distribution):
    """A distribution with a density. One of them, asked for many values, builds a table."""

    def log_shape(self, offset: Array) -> Array:
        """Internal: the log density at the mean plus `offset`, up to a constant, if interior."""
        return self._log_density(self._mean() + offset)

    def _solve(self, upper: Array, p: Array) -> Array:
        return choose(upper, partial(self._quantile, True), partial(self._quantile, False), p)

    @cached_property
    def _tables(self) -> dict[float, Inverter | None]:
        return {}

    def _table(self, relative: float) -> Inverter | None:
        """None for shapes so extreme that their quantiles overflow, or cannot be tabulated."""
        tables = self._tables
        if relative not in tables:
            try:
                tables[relative] = Inverter(partial(blockwise, self._solve, size=1 << 12), relative)
            except AccuracyError:
                tables[relative] = None
        return tables[relative]

    def _inverse(self, upper: bool, p: Array) -> Array:
        if not self.batch_shape and p.size >= _FEWEST_TABLE_QUANTILES:
            table = self._table(relative=1e-12)
            if table is not None:
                return table.quantiles(upper, p)
        return super()._inverse(upper, p)

    def _draw_many(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if not self.batch_shape and math.prod(shape) >= _FEWEST_TABLE_DRAWS:
            table = self._table(relative=2e-10)
            if table is not None:
                return table.draws(rng, math.prod(shape)).reshape(shape)
        return self._draw(rng, shape)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log density; −inf outside the support."""
        return self.log_density(x)

    def pdf(self, x: ArrayLike) -> Floats:
        """The density; 0 outside the support."""
        return self._map(lambda part, x: np.exp(part._log_density(x)), NUMBER.require("x", x))


class Circular(Continuous):
    """An angle. The density is periodic, and all else is on the one turn that is the support."""

    def turned(self, x: Array) -> Array:
        """The same angles, within the support."""
        lower, upper = self._support()
        with np.errstate(invalid="ignore"):
            moved = x - 2 * np.pi * np.round((x - (lower + upper) / 2) / (2 * np.pi))
        stays = np.isinf(x) | ((x >= lower) & (x <= upper))
        return np.where(stays, x, np.clip(moved, lower, upper))

    def log_density(self, x: ArrayLike) -> Floats:
        """The log density, which is the same after any number of whole turns."""
        return super().log_density(self.turned(self._fitting(NUMBER.require("x", x))))

    def pdf(self, x: ArrayLike) -> Floats:
        """The density, which is the same after any number of whole turns."""
        return np.exp(self.log_density(x))


class Counting(Distribution):
    """A distribution on the integers. Intervals include both ends and hold at least their level."""

    def logpmf(self, x: ArrayLike) -> Floats:
        """The log probability of x; −inf off the support."""
        return self.log_density(x)

    def pmf(self, x: ArrayLike) -> Floats:
        """The probability of x; 0 off the support."""
        return self._map(lambda part, x: np.exp(part._log_density(x)), NUMBER.require("x", x))


def _quasi_uniforms(engine: Any, shape: tuple[int, ...]) -> Array:
    """An engine's dimensions fill the last axis, or it has one and fills them all."""
    if engine.d != 1 and shape[-1:] != (engine.d,):
        raise ModelError(
            f"rng has d = {engine.d} and the draws have shape {shape}. "
            "Use an engine with d = 1, or with the length of the last axis."
        )
    return engine.random(math.prod(shape) // engine.d).reshape(shape)


def side_by_side(regions: Sequence[Sequence[Interval]], shape: tuple[int, ...]) -> list[Interval]:
    """Each element's pieces, as pieces of the whole batch."""
    ends = np.full((max(map(len, regions), default=1), 2, len(regions)), np.nan)
    for k, pieces in enumerate(regions):
        ends[: len(pieces), :, k] = pieces
    return [(lower.reshape(shape), upper.reshape(shape)) for lower, upper in ends]


def show_pieces(pieces: Sequence[Interval]) -> str:
    """One element's pieces, in words."""
    shown = [f"[{lower:.6g}, {upper:.6g}]" for lower, upper in pieces if not np.isnan(lower)]
    return " and ".join(shown)
