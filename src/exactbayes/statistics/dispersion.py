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
# A sceptic lets borrowing at most double a group's degrees of freedom, and allows one for every two
# events. Both were chosen by the simulation in benchmarks/false_winners.py.
_SCEPTICS_GAIN, _EVENTS_A_FREEDOM = 2.0, 2.0
# Intervals are matched to Student's at this quantile.
_MATCHED_QUANTILE = 0.975


class Dispersion(NamedTuple):
    """For each group, the rows' variance over what the model allows. NaN if it cannot be told."""

    ratio: Array
    freedom: Array
    # What the model makes of a typical row: its events, or its precision. Where each row has a
    # rate of its own, the excess is in proportion to it.
    load: Array
    # The estimate's square over its model variance. Infinite for a measurement.
    events: Array
    # The first three cumulants of the ratio, if the rows follow the model.
    mean: Array
    variance: Array
    third: Array

    @classmethod
    @np.errstate(all="ignore")
    def of_chi_square(cls, squares: Array, freedom: Array) -> Self:
        ratio = np.where(freedom > 0, squares / freedom, np.nan)
        return cls(ratio, freedom, 1.0, np.inf, 1.0, 2 / freedom, 8 / freedom**2)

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
        cumulants = (total(share**k * x) for k, x in enumerate(self[-3:], 1))
        return type(self)(ratio, freedom, total(share * self.load), total(self.events), *cumulants)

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

    @np.errstate(all="ignore")
    def widening(self, sets: Array) -> tuple[Array, Array]:
        """The factor on each group's variance, which is 1 unless its set varies beyond chance.

        It is the group's own ratio, moderated by the others', and more for having been estimated.
        The second factor is for a sceptic. Where a few large rows hold most of the scatter, the
        ratio has few degrees of freedom, and that shows in how few events are left after widening.
        """
        if not (excessive := self.is_excessive(sets)).any():
            return np.ones(sets.shape), np.ones(sets.shape)
        known = np.isfinite(self.ratio)
        own, excess = np.where(known, self.freedom, 0), np.where(known, self.ratio - 1, 0)

        def of_others(values: Array) -> Array:
            return np.bincount(sets, values)[sets] - values

        borrowed = np.clip(of_others(own), 0, _MOST_BORROWED)
        lent = self.load * of_others(own * excess) / of_others(np.where(known, own * self.load, 0))
        freedom = own + borrowed
        ratio = 1 + (own * excess + borrowed * np.nan_to_num(lent, posinf=0, neginf=0)) / freedom

        def matched(freedom: Array) -> Array:
            student = stdtrit(np.maximum(freedom[excessive], 1), _MATCHED_QUANTILE)
            factor = np.ones(sets.shape)
            factor[excessive] = ratio[excessive] * (student / ndtri(_MATCHED_QUANTILE)) ** 2
            return np.fmax(factor, 1)

        limits = (
            np.where(known, _SCEPTICS_GAIN * own, np.inf),
            self.events / ratio / _EVENTS_A_FREEDOM,
        )
        return matched(freedom), matched(np.fmin(freedom, np.fmin(*limits)))
