"""Counts whose neighbouring masses have a simple ratio, so that a batch needs no search."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from exactbayes.distributions.base import Tail
from exactbayes.distributions.counts.discrete import SearchedCounts
from exactbayes.numerics.arrays import Array, blockwise
from exactbayes.numerics.kernels import may_compile

# The standard deviations that a walk may need along a skewed tail.
_GREATEST_REACH = 32


class Recurrent(SearchedCounts):
    """Quantiles by an expansion if wide, or in a large batch by a compiled walk from each peak."""

    # The batch that repays loading the compiled walk, and the spread up to which it beats a search.
    fewest_to_walk: ClassVar[int]
    widest_to_walk: ClassVar[int]

    @abstractmethod
    def _ratio(self) -> tuple[Array, Array, Array, Array]:
        """The coefficients that `walk_quantiles` describes."""

    @abstractmethod
    def _is_wide(self) -> Array:
        """Where `_wide_quantile` is worth trying."""

    @abstractmethod
    def _wide_quantile(self, upper: bool, p: Array) -> Array:
        """A shortcut for the smaller tail, with NaN wherever it is not certain."""

    @property
    def _is_large(self) -> bool:
        return math.prod(self.batch_shape) >= self.fewest_to_walk

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        is_plain = all(not p.ndim and 1e-200 < p <= 0.5 for _, p in tails)
        with np.errstate(all="ignore"):
            wide = np.ravel(self._is_wide())
        if not (is_plain and (self._is_large or wide.any())):
            return super()._quantiles(tails)
        flat = self._with(np.ravel(x) for x in self.parameters.values())
        found = np.full((len(tails), wide.size), np.nan)

        def among(members: Array) -> tuple[Array, Recurrent]:
            index = slice(None) if members.all() else np.flatnonzero(members)
            return index, flat[index]

        if wide.any():
            index, part = among(wide)
            with np.errstate(all="ignore"):
                found[:, index] = [part._wide_quantile(*tail) for tail in tails]
        unsure = np.isnan(found).any(axis=0) if wide.any() else ~wide
        if self._is_large and unsure.any() and may_compile():
            index, part = among(unsure)
            walked = blockwise(
                lambda *x: self._with(x)._walked(tails), *part.parameters.values(), size=1 << 13
            )
            for row, counts in zip(found, walked, strict=True):
                row[index] = np.fmax(row[index], counts)
        for tail, row in zip(tails, found, strict=True):
            if (unsure := np.isnan(row)).any():
                (row[unsure],) = SearchedCounts._quantiles(flat[unsure], [tail])
        return tuple(row.reshape(self.batch_shape)[()] for row in found)

    def _walked(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        from exactbayes.numerics.kernels.mass_walk import walk_quantiles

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
