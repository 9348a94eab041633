"""A smooth distribution through a CDF that is known, with noise, at some edges.

The normal score Φ⁻¹(F) is nearly a straight line in x, or in its log or logit where x is bounded.
It is fitted by the cubic spline with the fewest knots that stays within the noise, and continued
straight beyond the last edges that say anything. So the error is absolute: a tail of 1e-6 is small,
but its digits mean little.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.interpolate import PchipInterpolator, make_lsq_spline
from scipy.special import expit, ndtr, ndtri

from exactbayes.errors import AccuracyError
from exactbayes.integration.importance.cdfs import Cdf
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI

_PIECES = (3, 6, 12, 20)
# Where the edges span more than this many central widths, the tails are like powers of x.
_HEAVY = 12.0
# The grid's steps to each edge, and a Newton step from it that leaves an error below 1e-9.
_STEPS, _LAST_STEP = 8, 5e-5


class Scale(NamedTuple):
    """From the support to the whole line."""

    low: float
    high: float
    centre: float = 0.0
    unit: float = np.inf

    def opened(self, x: Array) -> Array:
        above = np.log(np.maximum(x - self.low, 0)) if self.low > -np.inf else 0.0
        below = np.log(np.maximum(self.high - x, 0)) if self.high < np.inf else 0.0
        return x if self.low == -np.inf and self.high == np.inf else above - below

    def position(self, x: Array) -> Array:
        moved = self.opened(x) - self.centre
        return moved if self.unit == np.inf else np.arcsinh(moved / self.unit)

    def value(self, position: Array) -> Array:
        v = self.centre + (position if self.unit == np.inf else self.unit * np.sinh(position))
        if self.low > -np.inf and self.high < np.inf:
            return self.low + (self.high - self.low) * expit(v)
        if self.low > -np.inf:
            return self.low + np.exp(v)
        return self.high - np.exp(-v) if self.high < np.inf else v

    def log_slope(self, x: Array) -> Array:
        is_line = self.low == -np.inf and self.high == np.inf
        slope = np.ones(np.shape(x)) if is_line else 1 / (x - self.low) + 1 / (self.high - x)
        bend = 1.0 if self.unit == np.inf else np.hypot(self.opened(x) - self.centre, self.unit)
        return np.log(slope / bend)


@dataclass(frozen=True, eq=False)
class Curve:
    scale: Scale
    # The score as a function of the position, and both along a fine grid.
    spline: Any
    positions: Array
    scores: Array

    @classmethod
    def through(cls, cdf: Cdf, support: tuple[float, float], tolerance: float) -> Self:
        found = cls._fitted(cdf, support, tolerance)
        # Values that rounding has run together, as a chance of 1 − 1e-20 is 1, have no one CDF.
        k = np.flatnonzero(
            (np.diff(cdf.edges, prepend=np.nan) > 0) & (np.diff(cdf.edges, append=np.nan) > 0)
        )
        if np.any(np.abs(found.tail(False, cdf.edges[k]) - cdf.estimate.value[k]) > tolerance):
            raise AccuracyError(
                "a distribution has mass too close together, or too far out, to be tabulated. "
                "Ask about its log or its logit instead."
            )
        return found

    @classmethod
    def _fitted(cls, cdf: Cdf, support: tuple[float, float], tolerance: float) -> Self:
        scale, level, noise = Scale(*support), cdf.estimate.value, cdf.estimate.standard_error
        v, tail = scale.opened(cdf.edges), np.minimum(level, 1 - level)
        k = _rising(v, level, np.isfinite(v) & (tail > 2 * noise + tolerance / 1000))
        v, t, tail, noise = v[k], ndtri(level[k]), tail[k], noise[k]
        left, centre, right = np.interp([-0.5, 0, 0.5], t, v)
        unit = right - left if np.ptp(v) > _HEAVY * (right - left) > 0 else np.inf
        scale = scale._replace(centre=centre, unit=unit)
        x = scale.position(cdf.edges[k])
        positions = np.interp(np.arange(_STEPS * (x.size - 1) + 1) / _STEPS, np.arange(x.size), x)
        allowed = np.minimum(0.6 * noise.max(), 1.5 * noise + 0.01 * tail) + tolerance / 1000
        allowed += np.minimum(tolerance / 50, tail / 50)
        for pieces in (p for p in _PIECES if 3 * p <= x.size):
            inner = x[np.searchsorted(t, np.linspace(t[0], t[-1], pieces + 1)[1:-1])]
            knots = np.r_[
                [x[0]] * 4, np.unique(inner[(inner > x[1]) & (inner < x[-2])]), [x[-1]] * 4
            ]
            spline = make_lsq_spline(
                x, t, knots, w=np.exp(-t * t / 2) / allowed, check_finite=False
            )
            is_close = np.all(np.abs(ndtr(spline(x)) - level[k]) <= allowed)
            if is_close and np.all(spline(positions, 1) > 0):
                return cls(scale, spline, positions, spline(positions))
        through_all = PchipInterpolator(x, t)
        return cls(scale, through_all, positions, through_all(positions))

    @property
    def support(self) -> tuple[float, float]:
        return self.scale.low, self.scale.high

    @cached_property
    def _end_slopes(self) -> Array:
        k = [0, 2 * _STEPS, -2 * _STEPS - 1, -1]
        return (np.diff(self.scores[k]) / np.diff(self.positions[k]))[::2]

    @cached_property
    def _fences(self) -> Array:
        return np.concatenate([[-np.inf], self.positions, [np.inf]])

    def _score(self, position: Array) -> tuple[Array, Array]:
        """And its slope."""
        inside = np.minimum(np.maximum(position, self.positions[0]), self.positions[-1])
        beyond = np.where(position < inside, *self._end_slopes)
        slope = np.where(position == inside, self.spline(inside, 1), beyond)
        return self.spline(inside) + beyond * (position - inside), slope

    def tail(self, upper: bool, x: Array) -> Array:
        score = self._score(self.scale.position(x))[0]
        return ndtr(-score if upper else score)

    def log_density(self, x: Array) -> Array:
        score, slope = self._score(self.scale.position(x))
        log = np.log(slope) + self.scale.log_slope(x) - (score * score + LOG_TWO_PI) / 2
        return np.where((x > self.scale.low) & (x < self.scale.high), log, -np.inf)

    def at_score(self, score: Array) -> Array:
        """The quantile at Φ(score), by Newton's method from the grid."""
        position = np.interp(score, self.scores, self.positions)
        k = self.scores.searchsorted(score)
        for _ in range(4):
            reached, slope = self._score(position)
            position = position + (score - reached) / slope
            position = np.fmin(np.fmax(position, self._fences[k]), self._fences[k + 1])
            if not (np.abs(score - reached) > _LAST_STEP).any():
                break
        return self.scale.value(np.where(np.isinf(score), score, position))


def _rising(x: Array, level: Array, is_clear: Array) -> Array:
    """The clear edges, outward from the median, at which both x and the level move on."""
    k = np.flatnonzero(is_clear)
    middle = np.abs(level[k] - 0.5).argmin()

    def outward(side: Array, sign: float) -> Array:
        for values in (x, level):
            moved = sign * values[side]
            side = side[np.r_[True, moved[1:] > np.maximum.accumulate(moved)[:-1]]]
        return side

    return np.r_[outward(k[middle::-1], -1)[:0:-1], outward(k[middle:], 1)]
