"""Distributions that are a monotone function of a gamma or beta variate."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from exactbayes.distributions.base import Continuous, Interval, Tail
from exactbayes.numerics.arrays import Array, blockwise
from exactbayes.numerics.density_intervals import Tilt, around_peak, around_trough
from exactbayes.numerics.patches import SMALLEST_BATCH, interpolated
from exactbayes.numerics.quantiles import quantile, quantiles
from exactbayes.numerics.tail_table import POINTS_AT_A_TIME, TailTable, is_worthwhile
from exactbayes.numerics.tails import tail
from exactbayes.numerics.variates import Variate


class Transformed(Continuous):
    """X = x(t) for a variate t. Densities, tails, quantiles and HDIs all follow from t's."""

    variate: ClassVar[Variate]
    # How much lower each shape is in the density of X than in the density of t.
    tilt: Tilt
    decreasing: bool = False

    @abstractmethod
    def _shapes(self) -> tuple[Array, ...]: ...

    @abstractmethod
    def _to_variate(self, x: Array) -> Array: ...

    @abstractmethod
    def _from_variate(self, t: Array) -> Array: ...

    @abstractmethod
    def _log_stretch(self, x: Array) -> Array:
        """log |dx/dt|."""

    def _log_density_at_end(self, x: Array) -> Array:
        """The limit at x, which is a finite end of the support."""
        return np.full(self.batch_shape, -np.inf)

    def _log_density(self, x: Array) -> Array:
        lower, upper = self._support()
        inside = self.variate.log_density(self._to_variate(x), *self._shapes())
        inside = inside - self._log_stretch(x)
        if np.isfinite(inside).all():  # The ends of the support, and all beyond, give no number.
            return inside
        inside = np.where(np.isnan(inside), -np.inf, inside)
        at_end = ((x == lower) | (x == upper)) & np.isfinite(x)
        outside = np.where(at_end, self._log_density_at_end(x), -np.inf)
        return np.where((x > lower) & (x < upper), inside, outside)

    def _tail(self, upper: bool, x: Array) -> Array:
        return tail(
            self.variate, upper != self.decreasing, self._within_support(x), *self._shapes()
        )

    def _tails(self, upper: bool, x: Array) -> Array:
        if self.batch_shape or not is_worthwhile(x.size, *self._shapes()):
            return super()._tails(upper, x)
        table = TailTable(self.variate, upper != self.decreasing, *self._shapes())
        return blockwise(lambda x: table(self._within_support(x)), x, size=POINTS_AT_A_TIME)

    def _within_support(self, x: Array) -> Array:
        """The variate at x, or at the nearest end of the support."""
        return self._to_variate(np.clip(x, *self._support()))

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._from_variate(
            quantile(self.variate, upper != self.decreasing, p, *self._shapes())
        )

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        if any(p.ndim for _, p in tails):
            return super()._quantiles(tails)
        flipped = [(upper != self.decreasing, p) for upper, p in tails]
        if math.prod(self.batch_shape) < SMALLEST_BATCH:
            with np.errstate(all="ignore"):
                return tuple(
                    map(self._from_variate, quantiles(self.variate, flipped, *self._shapes()))
                )
        variates = interpolated(partial(quantiles, self.variate, flipped), self._shapes())
        return tuple(self._map(type(self)._from_variate, t) for t in variates)

    def _densest(self, level: Array) -> list[Interval]:
        shape = np.broadcast_shapes(self.batch_shape, level.shape)
        shapes = [np.broadcast_to(x, shape).reshape(-1) for x in self._shapes()]
        levels = np.broadcast_to(level, shape).reshape(-1)
        # The sign of each tilted shape: whether the density vanishes at that end of t's range.
        signs = [np.sign(x - step) for x, step in zip(shapes, self.tilt, strict=True)]
        left, right = signs[0], signs[1] if len(signs) == 2 else np.ones(levels.size)
        ends = np.full((4, levels.size), np.nan)

        def members(mask: Array) -> tuple[slice | Array, Array, list[Array]]:
            index = slice(None) if mask.all() else np.flatnonzero(mask)
            return index, levels[index] if level.ndim else level, [x[index] for x in shapes]

        def solved(upper: bool, p: Array, shapes: list[Array]) -> Array:
            if p.ndim:
                return quantile(self.variate, upper, p, *shapes)
            return interpolated(partial(quantiles, self.variate, [(upper, p)]), shapes)[0]

        if (peaked := (left > 0) & (right > 0)).any():
            index, p, part = members(peaked)
            ends[0, index], ends[1, index] = around_peak(self.variate, self.tilt, 1 - p, *part)
        if (falling := (left <= 0) & (right >= 0) & (left < right)).any():
            index, p, part = members(falling)
            ends[0, index], ends[1, index] = -np.inf, solved(False, p, part)
        if (rising := (left >= 0) & (right <= 0) & (left > right)).any():
            index, p, part = members(rising)
            ends[0, index], ends[1, index] = solved(True, p, part), np.inf
        if (flat := (left == 0) & (right == 0)).any():
            index, p, part = members(flat)
            ends[0, index], ends[1, index] = (solved(up, (1 - p) / 2, part) for up in (False, True))
        if split := (u_shaped := (left < 0) & (right < 0)).any():
            index, p, part = members(u_shaped)
            ends[0, index], ends[3, index] = -np.inf, np.inf
            ends[1, index], ends[2, index] = around_trough(self.variate, self.tilt, p, *part)
        x = [
            self._map(type(self)._from_variate, t.reshape(shape)) for t in ends[: 4 if split else 2]
        ]
        if self.decreasing:
            x.reverse()
        return list(zip(x[::2], x[1::2], strict=True))


def log_power_at_zero(shape: Array, log_constant: Array) -> Array:
    """The limit at 0 of log(constant · x^(shape − 1))."""
    return np.where(shape == 1, log_constant, np.where(shape < 1, np.inf, -np.inf))
