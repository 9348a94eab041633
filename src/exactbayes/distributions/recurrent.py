"""Counts whose neighbouring masses have a simple ratio, so that a batch needs no search."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from exactbayes.distributions.base import Tail
from exactbayes.distributions.discrete import Discrete
from exactbayes.numerics.arrays import Array, blockwise

# The standard deviations that a walk may need along a skewed tail.
_GREATEST_REACH = 32


class Recurrent(Discrete):
    """A large batch finds its quantiles by walking out from each peak, in compiled code."""

    # The batch that repays loading the compiled walk, and the spread up to which it beats a search.
    fewest_to_walk: ClassVar[int]
    widest_to_walk: ClassVar[int]

    @abstractmethod
    def _ratio(self) -> tuple[Array, Array, Array, Array]:
        """The coefficients that `walk_quantiles` describes."""

    def _wide_quantile(self, upper: bool, p: Array) -> Array:
        """A shortcut for those too wide to walk, with NaN wherever it is not certain."""
        return np.full(self.batch_shape, np.nan)

    def _searched_quantile(self, upper: bool, p: Array) -> Array:
        return super()._quantiles([(upper, p)])[0]

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        is_plain = all(not p.ndim and 1e-200 < p <= 0.5 for _, p in tails)
        if not is_plain or math.prod(self.batch_shape) < self.fewest_to_walk:
            return super()._quantiles(tails)
        walked = blockwise(
            lambda *x: self._with(x)._walked(tails), *self.parameters.values(), size=1 << 13
        )
        for (upper, p), found in zip(tails, walked, strict=True):
            for method in (type(self)._wide_quantile, Recurrent._searched_quantile):
                if (unsure := np.isnan(found)).any():
                    with np.errstate(all="ignore"):
                        found[unsure] = method(self[unsure], upper, p)
        return tuple(walked)

    def _walked(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        from exactbayes.numerics.mass_walk import walk_quantiles

        suits = (self._standard_deviation() < self.widest_to_walk) & ~self._has_trough()
        peaks = np.where(suits & (self._mean() < 2.0**50), self._mode(), np.nan)
        tops, *ratio = (
            np.broadcast_to(x, peaks.shape).ravel() for x in (self._support()[1], *self._ratio())
        )
        uppers, probabilities = map(np.array, zip(*tails, strict=True))
        longest = _GREATEST_REACH * self.widest_to_walk
        found = walk_quantiles(
            np.array(ratio), peaks.ravel(), tops.copy(), uppers, probabilities, longest
        )
        return tuple(found.reshape(len(tails), *peaks.shape))
