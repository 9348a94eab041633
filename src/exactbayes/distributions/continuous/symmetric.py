"""What symmetric, single-peaked distributions on the whole line share."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from exactbayes.distributions.base import Continuous, Interval, Tail
from exactbayes.numerics.arrays import Array


class Symmetric(Continuous):
    """X = centre + width · Z, where Z and −Z have the same distribution."""

    @abstractmethod
    def _frame(self) -> tuple[Array, Array]:
        """The centre and the width."""

    @abstractmethod
    def _beyond(self, distance: Array) -> Array:
        """P(Z > distance), for distance ≥ 0."""

    @abstractmethod
    def _distance(self, p: Array) -> Array:
        """The inverse of `_beyond`, for p ≤ ½."""

    def _standardised(self, x: Array) -> Array:
        centre, width = self._frame()
        return (x - centre) / width

    def _support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def _tail(self, upper: bool, x: Array) -> Array:
        z = self._standardised(x)
        outer = self._beyond(np.abs(z))
        return np.where((z > 0) == upper, outer, 1 - outer)

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._placed(upper, p, self._distance(np.minimum(p, 1 - p)))

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        if any(p.ndim for _, p in tails):
            return super()._quantiles(tails)
        with np.errstate(all="ignore"):
            # The two ends of an interval share one distance.
            distances = {p: self._distance(np.minimum(p, 1 - p)) for p in {p for _, p in tails}}
            return tuple(self._placed(upper, p, distances[p]) for upper, p in tails)

    def _placed(self, upper: bool, p: Array, distance: Array) -> Array:
        centre, width = self._frame()
        return centre + np.where((p < 0.5) == upper, 1.0, -1.0) * distance * width

    def _mode(self) -> Array:
        return self._frame()[0].copy()

    def _densest(self, level: Array) -> list[Interval]:
        return [self.interval(level)]
