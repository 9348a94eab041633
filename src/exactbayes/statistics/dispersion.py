"""Whether rows vary beyond chance, and how much that should widen an estimate."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincc, ndtri, stdtrit

from exactbayes.numerics.arrays import Array

# Rows that follow the model should seldom be widened, so an excess must have a tail below the
# first. But few rows cannot show even a harmful excess that clearly, and theirs needs the second.
_CLEAR_TAIL, _HARMFUL_TAIL = 1e-3, 0.01
# Ignored, this ratio doubles the false winners.
_HARMFUL_RATIO = 1.4
# Once there is an excess, it is put down to the groups with a tail below this.
_SUSPECT_TAIL = 0.05
# A group with few rows takes up to this many degrees of freedom from the others.
_MOST_BORROWED = 10.0
# Intervals are matched to Student's at this quantile.
_MATCHED_QUANTILE = 0.975


class Dispersion(NamedTuple):
    """For each group, the rows' variance over what the model allows. NaN if it cannot be told."""

    ratio: Array
    freedom: Array
    # The first three cumulants of the ratio, if the rows follow the model.
    mean: Array
    variance: Array
    third: Array

    @classmethod
    @np.errstate(all="ignore")
    def of_chi_square(cls, squares: Array, freedom: Array) -> Self:
        ratio = np.where(freedom > 0, squares / freedom, np.nan)
        return cls(ratio, freedom, 1.0, 2 / freedom, 8 / freedom**2)

    def by_group(self, element: int | None, groups: tuple[int, ...]) -> Self:
        """One value a group. A vector's elements are averaged, unless one is named."""
        fields = np.broadcast_arrays(*self)
        if fields[0].ndim == len(groups):
            return type(self)(*np.atleast_1d(*fields))
        if element is not None:
            return type(self)(*np.atleast_1d(*(x[..., element] for x in fields)))
        # As if the elements moved together, which overstates what chance can do.
        known = np.isfinite(fields[0])
        with np.errstate(all="ignore"):
            means = (np.where(known, x, 0).sum(-1) / known.sum(-1) for x in fields)
            return type(self)(*np.atleast_1d(*means))

    @np.errstate(all="ignore")
    def tail(self) -> Array:
        """The chance of so large a ratio, from the gamma with these cumulants (Pearson's III)."""
        third = np.maximum(self.third, 2 * self.variance**2)
        scale = third / (2 * self.variance)
        shape = self.variance / scale**2
        # A ratio within a standard deviation is no evidence, and most are.
        tails, above = np.ones(self.ratio.shape), self.ratio - self.mean > np.sqrt(self.variance)
        tails[above] = gammaincc(shape[above], (shape + (self.ratio - self.mean) / scale)[above])
        return tails

    @np.errstate(all="ignore")
    def pooled(self, sets: Array) -> Self:
        """For each set of groups, the average by degrees of freedom."""
        known = np.isfinite(self.ratio)

        def total(values: Array) -> Array:
            return np.bincount(sets, np.where(known, values, 0))

        freedom = total(self.freedom)
        share = self.freedom / freedom[sets]
        ratio = np.where(freedom > 0, total(share * self.ratio), np.nan)
        cumulants = (total(share**k * x) for k, x in enumerate(self[2:], 1))
        return type(self)(ratio, freedom, *cumulants)

    def is_excessive(self, sets: Array) -> Array:
        """For each group, whether its set varies beyond chance: as a whole, or in any one group."""
        if not np.any(self.ratio > self.mean):
            return np.zeros(sets.shape, bool)
        pooled = self.pooled(sets)
        found = pooled.tail() < np.where(pooled.ratio > _HARMFUL_RATIO, _HARMFUL_TAIL, _CLEAR_TAIL)
        found[sets[self.tail() * np.bincount(sets)[sets] < _CLEAR_TAIL]] = True
        return found[sets]

    def culprits(self) -> Array:
        """The groups that show an excess, if all together or any one does beyond chance."""
        excessive = self.is_excessive(np.zeros(self.ratio.size, np.intp))
        return excessive & (self.tail() < _SUSPECT_TAIL) if excessive.any() else excessive

    def widening(self, sets: Array) -> Array:
        """The factor on each group's variance: 1, unless its set varies beyond chance.

        It is the group's own ratio, moderated by the others', and more for having been estimated.
        """
        factor = np.ones(sets.shape)
        if not (excessive := self.is_excessive(sets)).any():
            return factor
        known, pooled = np.isfinite(self.ratio), self.pooled(sets)
        own = np.where(known, self.freedom, 0)
        squares = np.where(known, self.ratio, 0) * own
        others = pooled.freedom[sets] - own
        with np.errstate(all="ignore"):
            theirs = np.where(others > 1e-6, ((pooled.ratio * pooled.freedom)[sets] - squares), 0)
            borrowed = np.clip(others, 0, _MOST_BORROWED)
            freedom = own + borrowed
            ratio = (squares + theirs * borrowed / np.maximum(others, 1e-6)) / freedom
        student = stdtrit(np.maximum(freedom[excessive], 1), _MATCHED_QUANTILE)
        factor[excessive] = ratio[excessive] * (student / ndtri(_MATCHED_QUANTILE)) ** 2
        return np.maximum(factor, 1)
