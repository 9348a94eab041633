"""Comparisons of whole numbers, by summing over their values. Arms that tie share the win."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.others import log_of_others
from exactbayes.distributions import Distribution
from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array

MOST_VALUES = 2_000_000
_NEGLIGIBLE = 1e-18
_TIE = 1e-12


def _values(arms: Arms, rows: Array) -> Array:
    low, high = (arms.quantiles(side, rows, [_NEGLIGIBLE]) for side in (False, True))
    if not (count := high.max() - low.min() + 1) * len(rows) <= MOST_VALUES:
        raise AccuracyError(
            f"{len(rows)} arms of whole numbers spread over {count:,.0f} values; a comparison sums "
            f"over at most {MOST_VALUES:,} in all. Compare a rate, or count in larger units."
        )
    return np.arange(low.min(), high.max() + 1)


def _tails(dist: Distribution, k: Array) -> tuple[Array, Array]:
    """P(X ≤ k) and P(X > k) at consecutive k. Asking the distribution would cost a sum for each."""
    mass = np.exp(dist.log_density(k[1:]))
    below = np.cumsum(np.append(dist.cdf(k[0]), mass))
    above = np.cumsum(np.append(dist.ccdf(k[-1]), mass[::-1]))[::-1]
    return np.where(below < 0.5, below, 1 - above), np.where(below < 0.5, 1 - below, above)


def count_prob_best(arms: Arms, rows: Array, top: int, higher: bool) -> tuple[Array, float]:
    """P(best) for the arms of one experiment, and the loss of the arm at `top`."""
    k = _values(arms, rows)
    below, above = np.stack([_tails(arms.one(row), np.append(k[0] - 1, k)) for row in rows], 1)
    worse, better = (below, above) if higher else (above, below)
    from_worse, from_better = (np.abs(np.diff(x, axis=1)) for x in (worse, better))
    mass = np.where(worse[:, 1:] < 0.5, from_worse, from_better)
    # Spreading each value over a unit interval breaks ties evenly, and leaves a polynomial.
    best = np.zeros(len(rows))
    for node, weight in zip(*leggauss(len(rows) // 2 + 1), strict=True):
        u = (node + 1) / 2
        inside = (x[None, :, :-1] * (1 - u) + x[None, :, 1:] * u for x in (worse, better))
        best += weight / 2 * (mass * np.exp(log_of_others(*inside)[0])).sum(axis=1)
    return best, -np.sum(worse[top] * np.expm1(log_of_others(worse[None], better[None])[0, top]))


class CountPair:
    """X and Y, as a sum over the values of Y."""

    def __init__(self, arms: Arms, pair: Array) -> None:
        self._x, self._y_dist = (arms.one(k) for k in pair)
        self._x_values, self._y = _values(arms, pair[:1]), _values(arms, pair[1:])
        self._mass = np.exp(self._y_dist.log_density(self._y))

    def contrasts(self, margin: Margin, higher: bool, tail: float) -> list[float]:
        tails = tail, 1 - tail, 0.5
        ends = [self.quantile(p, ratio) - ratio for ratio in (False, True) for p in tails]
        if margin.is_relative:
            return [self._beats_by_factor(margin.threshold(higher), higher), *ends]
        return [self._beats(margin.size, higher), *ends]

    def _beats_by_factor(self, factor: float, higher: bool) -> float:
        # A product that should be whole may be rounded to either side, and a tie is no lead.
        goal = factor * self._y * (1 + _TIE if higher else 1 - _TIE)
        beyond = self._x.ccdf(np.floor(goal)) if higher else self._x.cdf(np.ceil(goal) - 1)
        return min(float(self._mass @ beyond), 1)

    def _beats(self, margin: float, higher: bool) -> float:
        shift = np.floor(margin) if higher else np.ceil(-margin) - 1
        # A small chance comes from values between the two arms, far out in the tails of both.
        ends = self._y[[0, -1]]
        theirs = (self._x_values[[0, -1]] - shift).clip(
            ends[0] - MOST_VALUES, ends[1] + MOST_VALUES
        )
        y = np.arange(min(ends[0], theirs[0]), max(ends[1], theirs[1]) + 1)
        chance = np.exp(self._y_dist.log_density(y)) @ _tails(self._x, y + shift)[higher]
        return min(float(chance), 1)

    def difference_mass(self, d: Array) -> Array:
        return np.array([self._mass @ np.exp(self._x.log_density(self._y + x)) for x in d])

    def quantile(self, p: float, ratio: bool) -> float:
        """Of X − Y or X / Y. A ratio is NaN unless Y is all but surely positive."""
        x, y, mass = self._x_values, self._y, self._mass
        if ratio:
            if mass[y <= 0].sum() > _TIE:
                return np.nan
            y, mass = y[y > 0], mass[y > 0]
        below = np.append(0, _tails(self._x, x)[0])

        def reached(threshold: float) -> Array:
            return np.searchsorted(x, threshold * y if ratio else threshold + y, side="right")

        combine = np.divide if ratio else np.subtract
        corners = combine(x[[0, -1], None], y[[0, -1]])
        low, high = corners.min() - 1, corners.max() + 1
        while low < (middle := (low + high) / 2) < high and high - low > 1e-15:
            enough = mass @ below[reached(middle)] >= p * (1 - _TIE)
            low, high = (low, middle) if enough else (middle, high)
        # The answer is a value that the contrast can take: the greatest one that is not above.
        index = reached(high)
        return float(combine(x[index[index > 0] - 1], y[index > 0]).max())
