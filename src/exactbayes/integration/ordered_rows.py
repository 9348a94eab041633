"""Kept rows in order, for likelihoods with a kink wherever a parameter equals a row."""

import numpy as np

from exactbayes.numerics.arrays import Array


def keys(major: Array, minor: Array) -> Array:
    """Complex numbers sort by their real part first, so one search serves every owner."""
    both = np.empty(np.broadcast(major, minor).shape, complex)
    both.real, both.imag = major, minor
    return both


class OrderedRows:
    def __init__(self, group: Array, x: Array, weight: Array, groups: int) -> None:
        order = np.lexsort((x, group))
        group, self._x, weight = group[order], x[order], weight[order]
        self._keys = keys(group, self._x)
        self._starts = np.searchsorted(group, np.arange(groups + 1))
        self._centre = self._x.take((self._starts[1:] + self._starts[:-1]) // 2, mode="clip")
        # Each group's running sums start afresh from 0, so that no group swamps another.
        terms = np.array([weight, weight * (self._x - self._centre[group])], np.longdouble)
        self._sums = np.hstack(
            [
                np.cumsum(np.pad(part, ((0, 0), (1, 0))), axis=1)
                for part in np.split(terms, self._starts[1:-1], axis=1)
            ]
        ).astype(float)

    def _rank(self, group: Array, value: Array) -> Array:
        return np.searchsorted(self._keys, keys(group, np.nan_to_num(value)))

    def nearest(self, group: Array, value: Array) -> Array:
        """The group's row that is nearest to each value; NaN if it has none."""
        start, stop, rank = self._starts[group], self._starts[group + 1], self._rank(group, value)
        below, above = (self._x[k.clip(start, stop - 1)] for k in (rank - 1, rank))
        return np.where(start < stop, np.where(value - below < above - value, below, above), np.nan)

    def distance(self, group: Array, value: Array) -> Array:
        """Σ weight · |x − value| over the group's rows."""
        whole = self._sums[:, self._starts[group + 1] + group]
        weight, moment = whole - 2 * self._sums[:, self._rank(group, value) + group]
        return moment - np.where(weight == 0, 0, weight * (value - self._centre[group]))

    def padded(self) -> Array:
        """A row of values for each group. NaN pads."""
        k = self._starts[:-1, None] + np.arange(np.diff(self._starts).max())
        return np.where(k < self._starts[1:, None], self._x.take(k, mode="clip"), np.nan)
