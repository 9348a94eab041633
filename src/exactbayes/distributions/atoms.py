"""Distributions that give single values a probability of their own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from exactbayes.distributions.base import Distribution, Floats, Interval, side_by_side
from exactbayes.distributions.counts.discrete import tail_reaches
from exactbayes.distributions.mixtures.mixture import flattened
from exactbayes.distributions.mixtures.scalar_mixture import ScalarMixture
from exactbayes.errors import ModelError, quote
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Name
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import NON_NEGATIVE, NUMBER, REAL
from exactbayes.numerics.zoom import first_change

MOST_VALUES = 100_000
# 0.3 typed by hand is the same value as 3 * 0.1 from a grid.
_SAME_VALUE = 1e-13


def _tidied(values: Array) -> Array:
    """An even grid without the rounding of its steps: np.arange(-1, 1, 0.1) has no exact 0."""
    steps = np.diff(values)
    # Each step can add one rounding to those before it.
    slack = 2 * np.finfo(float).eps * np.abs(values).max() * np.arange(values.size)
    if steps.size < 2 or not np.ptp(steps) <= slack[-1] < 1e-4 * abs(steps[0]):
        return values
    digits = 2 - int(np.floor(np.log10(abs(steps[0]))))
    short = np.array([round(x, digits) for x in values.tolist()])
    return np.where(np.abs(short - values) <= slack, short, values)


def at_values(formula: Expression, values: Mapping[str, Array]) -> Array:
    """A formula at single values. A sum that cancels to rounding is 0, so that ties are seen."""
    if not isinstance(formula, Apply):
        return evaluate(formula, values)
    operator = formula.operator
    if operator in COMPARISONS:
        operands = [at_values(Apply("-", formula.operands), values), np.zeros(())]
    else:
        operands = [at_values(x, values) for x in formula.operands]
    named = {f"`{k}": x for k, x in enumerate(operands)}
    found = evaluate(Apply(operator, tuple(map(Name, named))), named)
    if operator in ("+", "-"):
        return np.where(np.abs(found) < _SAME_VALUE * np.abs(operands[0]), 0.0, found)
    return found


class Discrete(Distribution):
    """A finite set of values, each with its weight. The weights are rescaled, and equal by default.

    A batch shares its values, and has the weights on the last axis.

    >>> print(Discrete([0.25, 0.5], [1, 3]).mean())
    0.4375
    """

    values: Array
    # Finite even where a weight has rounded to 0, since later rows may revive its value.
    log_weights: Array

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        given = np.atleast_1d(REAL.require("Discrete values", values))
        if given.ndim != 1 or not 0 < given.size <= MOST_VALUES:
            raise ModelError(
                f"Discrete values = {quote(values)}; give a list of 1 to {MOST_VALUES:,} numbers."
            )
        shares = np.ones(given.size) if weights is None else weights
        shares = np.atleast_1d(NON_NEGATIVE.require("Discrete weights", shares))
        if shares.shape[-1] != given.size or not np.all(shares.max(axis=-1) > 0):
            raise ModelError(
                f"Discrete weights = {quote(weights)}; give one for each of the {given.size} "
                "values, and let one be above 0."
            )
        distinct = np.unique(given[(given % 1 == 0) & (np.abs(given) < 2.0**53)])
        if (is_close := np.diff(distinct) < 4 * _SAME_VALUE * np.abs(distinct[1:])).any():
            raise ModelError(
                f"the Discrete value {distinct[is_close.argmax()]:.0f} shares its first 12 digits "
                "with the next, so they would count as one. Subtract an offset from all of them."
            )
        with np.errstate(divide="ignore"):
            self._assemble(_tidied(given), np.log(shares))

    @classmethod
    def with_logs(cls, values: Array, log_weights: Array) -> Self:
        dist = object.__new__(cls)
        dist._assemble(values, log_weights)
        return dist

    def _assemble(self, values: Array, logs: Array) -> None:
        order = np.argsort(values, kind="stable")
        values = values[order] + 0.0
        starts = np.flatnonzero(np.r_[True, np.diff(values) > _SAME_VALUE * np.abs(values[1:])])
        with np.errstate(all="ignore"):
            logs = np.logaddexp.reduceat(logs[..., order], starts, axis=-1)
            # Weights that sum to 1 already are kept to the bit.
            if not np.all(np.abs(np.exp(logs).sum(axis=-1) - 1) < 1e-12):
                logs = log_softmax(logs, axis=-1)
        values = values[starts]
        values.flags.writeable = logs.flags.writeable = False
        vars(self).update(values=values, log_weights=logs, batch_shape=logs.shape[:-1])

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._assemble(state["values"], state["log_weights"])

    @property
    def weights(self) -> Array:
        """The probability of each of `values`, which are sorted."""
        return np.exp(self.log_weights)

    @property
    def parameters(self) -> dict[str, Array]:
        """Each element's position in the batch, by which parts of it are picked."""
        return {"position": self._positions}

    @property
    def _positions(self) -> Array:
        return np.arange(self.log_weights[..., 0].size).reshape(self.batch_shape)[()]

    def _with(self, values: Iterable[Array]) -> Self:
        (position,) = values
        logs = self.log_weights.reshape(-1, self.values.size)[position]
        return self._carrying(log_weights=logs, batch_shape=logs.shape[:-1], origin=None)

    def _pick(self, table: Array, place: Array) -> Array:
        """From a row for each element of the batch."""
        return table.reshape(-1, table.shape[-1])[self._positions, place]

    def _place(self, x: Array, side: int) -> Array:
        """How many values are below x, or with `side` 1, not above it."""
        margin = side * _SAME_VALUE * np.abs(np.nan_to_num(x))
        return np.searchsorted(self.values, x + margin, "right" if side > 0 else "left")

    def _log_density(self, x: Array) -> Array:
        place = self._place(x, -1)
        found = self._pick(self.log_weights, np.minimum(place, self.values.size - 1))
        return np.where(self._place(x, 1) > place, found, -np.inf)

    def logpmf(self, x: ArrayLike) -> Floats:
        """The log probability of x; −inf for any other value."""
        return self.log_density(x)

    def pmf(self, x: ArrayLike) -> Floats:
        """The probability of x; 0 for any other value."""
        return np.exp(self.log_density(NUMBER.require("x", x)))

    def _sums(self, upper: bool) -> Array:
        """The tail beyond or up to each count of values, from none to all."""
        sums = np.cumsum(self.weights[..., :: -1 if upper else 1], axis=-1)
        sums = np.concatenate([0 * sums[..., :1], sums / sums[..., -1:]], axis=-1)
        return sums[..., ::-1] if upper else sums

    def _tail(self, upper: bool, x: Array) -> Array:
        return self._pick(self._sums(upper), self._place(x, 1))

    def _quantile(self, upper: bool, p: Array) -> Array:
        sums, shape = self._sums(upper)[..., 1:], np.broadcast_shapes(np.shape(p), self.batch_shape)
        low, high = np.full(shape, -1), np.full(shape, self.values.size - 1)
        while np.any(is_open := high - low > 1):
            middle = (low + high) // 2
            reaches = tail_reaches(upper, self._pick(sums, middle), p)
            low, high = (
                np.where(is_open & ~reaches, middle, low),
                np.where(is_open & reaches, middle, high),
            )
        return np.clip(self.values[high], *self._support())

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._quantile(False, 1 - rng.random(shape))

    def _support(self) -> tuple[Array, Array]:
        possible = np.where(self.log_weights > -np.inf, self.values, np.nan)
        return np.fmin.reduce(possible, axis=-1), np.fmax.reduce(possible, axis=-1)

    def _mean(self) -> Array:
        return self.weights @ self.values

    def _standard_deviation(self) -> Array:
        gaps = self.values - np.asarray(self._mean())[..., None]
        return np.sqrt((self.weights * gaps**2).sum(axis=-1))

    def _mode(self) -> Array:
        return self.values[self.log_weights.argmax(axis=-1)]

    def _entropy(self) -> Array:
        return -np.where(self.weights > 0, self.weights * self.log_weights, 0).sum(axis=-1)

    def _densest(self, level: Array) -> list[Interval]:
        """The likeliest values, as runs of neighbours."""
        position, level = np.broadcast_arrays(self._positions, level)
        regions = []
        for weights, wanted in zip(self._with([position.ravel()]).weights, level.flat, strict=True):
            order = np.argsort(-weights, kind="stable")
            count = np.searchsorted(np.cumsum(weights[order]), wanted * (1 - 1e-13)) + 1
            kept = np.sort(order[:count])
            runs = np.split(self.values[kept], np.flatnonzero(np.diff(kept) > 1) + 1)
            regions.append([(run[0], run[-1]) for run in runs])
        return side_by_side(regions, level.shape)

    def truncate(self, lower: float = -np.inf, upper: float = np.inf) -> Any:
        """The distribution given that lower ≤ X ≤ upper."""
        kept = slice(
            int(self._place(np.float64(lower), -1)), int(self._place(np.float64(upper), 1))
        )
        if not np.all((self.log_weights[..., kept] > -np.inf).any(axis=-1)):
            raise ModelError(f"{self!r} has no value from {lower:g} to {upper:g}. Widen the range.")
        return self.with_logs(self.values[kept], self.log_weights[..., kept])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Discrete)
            and np.array_equal(self.values, other.values)
            and np.array_equal(self.log_weights, other.log_weights)
        )

    def __hash__(self) -> int:
        return hash((self.values.tobytes(), self.log_weights.tobytes()))

    def __repr__(self) -> str:
        values, weights = (
            np.array2string(
                x,
                separator=", ",
                threshold=12,
                max_line_width=1 << 20,
                formatter={"float_kind": f"{{:.{digits}g}}".format},
            )
            for x, digits in ((self.values, 12), (self.weights, 6))
        )
        return f"Discrete({values}, {weights})"


class SpikeAndSlab(ScalarMixture):
    """A mixture with a `Discrete` among its components.

    `log_density` is the log probability at one of those values, and the log density elsewhere.
    """

    def pmf(self, x: ArrayLike) -> Floats:
        """The probability of exactly x."""
        return np.exp(self._log_mass(NUMBER.require("x", x)))

    def _log_mass(self, x: Array) -> Array:
        pairs = zip(*flattened(self), strict=True)
        logs = [dist.log_density(x) + log for dist, log in pairs if isinstance(dist, Discrete)]
        return np.logaddexp.reduce(np.broadcast_arrays(*logs))

    def _log_density(self, x: Array) -> Array:
        log = self._log_mass(x)
        return np.where(log > -np.inf, log, super()._log_density(x))

    def _between(
        self, upper: bool, p: Array, start: Array, low: Array, high: Array, position: Array
    ) -> Array:
        members = self._with([position[:, None]])

        def reaches(x: Array) -> Array:
            return np.array(tail_reaches(upper, members._tail(upper, x), p[:, None]))

        found = np.where(reaches(low[:, None])[:, 0], low, first_change(reaches, low, high)[1])
        # A value's neighbours within rounding count as that value.
        values = np.concatenate([x.values for x in flattened(self)[0] if isinstance(x, Discrete)])
        nearest = values[np.abs(found[:, None] - values).argmin(axis=1)]
        is_atom = np.abs(found - nearest) <= 2 * _SAME_VALUE * np.abs(nearest) + 1e-20 * (
            high - low
        )
        return np.where(is_atom, nearest, found)

    def _no_density(self, *_: object) -> NoReturn:
        raise ModelError(
            "a mixture of single values and a density has no mode, entropy or highest-density "
            "region. Use pmf for the single values, and the median or an equal-tailed interval."
        )

    _mode = _entropy = _densest = truncate = _no_density  # type: ignore[assignment]


def has_atoms(dist: object) -> bool:
    return isinstance(dist, Discrete | SpikeAndSlab)


def parted(dist: Any) -> tuple[Sequence[tuple[Discrete, Array]], Sequence[tuple[Any, Array]]]:
    """The discrete components and the others, each with its log weight."""
    pairs = list(zip(*flattened(dist), strict=True))
    return [x for x in pairs if has_atoms(x[0])], [x for x in pairs if not has_atoms(x[0])]
