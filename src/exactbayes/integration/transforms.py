"""Intervals of a parameter, each mapped onto the whole line so that power laws become straight."""

from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Array, choose, mend

# How far u is followed where nothing else stops it. Formulas get log θ, so θ may overflow.
FARTHEST = 1e10
# Beside an end other than 0, distances are followed down to this share of it: 256 floats.
_FINEST = 2.0**-44


class Point(NamedTuple):
    value: Array
    # log |value|, which stays accurate where the value overflows or underflows
    log: Array

    def take(self, index: Array) -> "Point":
        return Point(self.value[index], self.log[index])

    @classmethod
    def at(cls, value: Array) -> "Point":
        return cls(value, np.log(np.abs(value)))


class Lines(NamedTuple):
    """u is log(θ − low) − log(high − θ), leaving out an infinite end; or else it is
    asinh((θ − centre) / unit).
    """

    # Which integral each belongs to. Lines are sorted by owner, and then from left to right.
    owner: Array
    low: Array
    high: Array
    centre: Array
    unit: Array

    def take(self, index: Array) -> "Lines":
        return Lines(*(field[index] for field in self))

    def point(self, u: Array) -> Point:
        low, high = self.low, self.high
        value = self._by_kind(_between, lambda u, low, *_: low + np.exp(u), _below, _whole, u)
        log = np.log(np.abs(value))
        if (far := (np.abs(u) > 600) & (low >= 0)).any():
            exact = np.where(np.isinf(high), np.logaddexp(np.log(low), u), np.log(high) + u)
            log = np.where(far & (np.isinf(high) | ((low == 0) & (u < 0))), exact, log)
            # A subnormal value has too few digits to show how a tail falls.
            value = np.where(np.abs(value) < np.finfo(float).tiny, 0.0, value)
        return Point(value, log)

    def position(self, value: Array) -> Array:
        def ends(x: Array, low: Array, high: Array, *_: Array) -> Array:
            left, right = np.where(low > -np.inf, x - low, 1), np.where(high < np.inf, high - x, 1)
            return np.log(left) - np.log(right)

        return self._by_kind(
            ends, ends, ends, lambda x, _, __, centre, unit: np.arcsinh((x - centre) / unit), value
        )

    def rounded(self, u: Array, value: Array) -> Array:
        """The u that `value` really stands at, where rounding has moved it noticeably."""
        origin = np.where(u > 0, self.high, self.low)
        origin = np.where(np.isfinite(origin), origin, self.centre)
        moved = np.abs(value - origin) < 1e-2 * np.abs(origin)
        return mend(u, moved, lambda x, *line: Lines(*line).position(x), value, *self)

    def log_stretch(self, u: Array) -> Array:
        """log dθ/du."""
        return self._by_kind(
            lambda u, low, high, *_: (
                np.log(high - low) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u)))
            ),
            lambda u, *_: u,
            lambda u, *_: -u,
            lambda u, *line: np.logaddexp(u, -u) + np.log(line[-1] / 2),
            u,
        )

    def reach(self) -> tuple[Array, Array]:
        """The least and greatest u to look at."""
        log_width = np.where(np.isfinite(self.high - self.low), np.log(self.high - self.low), 0)
        limits = []
        for end in (self.low, self.high):
            limit = np.maximum(
                log_width - np.log(_FINEST * np.abs(end)), 1.0 if np.any(log_width) else -np.inf
            )
            limits.append(np.where(np.isfinite(end) & (end != 0), limit, FARTHEST))
        return -limits[0], limits[1]

    def _by_kind(self, between, above, below, whole, x: Array) -> Array:  # type: ignore[no-untyped-def]
        def with_low(x: Array, low: Array, high: Array, *rest: Array) -> Array:
            return choose(high < np.inf, between, above, x, low, high, *rest)

        def without_low(x: Array, low: Array, high: Array, *rest: Array) -> Array:
            return choose(high < np.inf, below, whole, x, low, high, *rest)

        return choose(self.low > -np.inf, with_low, without_low, x, *self[1:])


def _between(u: Array, low: Array, high: Array, *_: Array) -> Array:
    distance = (high - low) / (1 + np.exp(np.abs(u)))
    return np.where(u > 0, high - distance, low + distance)


def _below(u: Array, _: Array, high: Array, *__: Array) -> Array:
    return high - np.exp(-u)


def _whole(u: Array, _: Array, __: Array, centre: Array, unit: Array) -> Array:
    return centre + unit * np.sinh(u)


def split(low: Array, high: Array, cuts: Array, centre: Array, unit: Array) -> Lines:
    """Each owner's interval, cut at those of its row of `cuts` that lie inside. NaN is no cut."""
    cuts = np.where((cuts > low[:, None]) & (cuts < high[:, None]), cuts, low[:, None])
    edges = np.sort(np.column_stack([low, cuts, np.maximum(high, low)]), axis=1)
    starts, stops = edges[:, :-1], edges[:, 1:]
    roomy = ~(stops - starts < 8 * _FINEST * np.minimum(np.abs(starts), np.abs(stops)))
    owner, k = np.nonzero((stops > starts) & roomy)
    return Lines(owner, starts[owner, k], stops[owner, k], centre[owner], unit[owner])
