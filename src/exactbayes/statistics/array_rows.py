"""The operations and grouped reductions that statistics need, on NumPy arrays."""

from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np
from scipy.special import gammaln

from exactbayes.formulas.functions import ON_FLOATS, Functions
from exactbayes.numerics import special
from exactbayes.numerics.arrays import Array, where
from exactbayes.statistics import Operations, Term

# Below this, rounding in a row's log factorials moves the log evidence by about 1e-10 at most.
SMALL_COUNT = 1 << 16


@cache
def log_factorials() -> Array:
    return gammaln(np.arange(1.0, SMALL_COUNT + 1))


def are_small(counts: Array) -> bool:
    return bool(np.max(counts, initial=0) < SMALL_COUNT)


class ArrayOperations:
    functions: Functions = ON_FLOATS

    def log(self, x: Term) -> Term:
        return np.log(x)

    def log_gamma(self, x: Term) -> Term:
        return gammaln(x)

    def log_factorial(self, count: Term) -> Term:
        if np.size(count) < 1000:
            return gammaln(count + 1)
        return log_factorials().take(count.astype(np.intp))

    def log_poisson(self, count: Term, mean: Term) -> Term:
        return special.log_poisson(*np.broadcast_arrays(count, mean))

    def where(self, condition: Term, then: Term, otherwise: Term) -> Term:
        return where(condition, then, otherwise)


ON_ARRAYS = ArrayOperations()


class ArrayRows:
    """A block of valid rows. With no `slots` they are one group, and results are scalars."""

    operations: Operations = ON_ARRAYS

    def __init__(self, length: int, slots: Array | None, size: int, weights: Array | None) -> None:
        self.length, self.slots, self.size, self.weights = length, slots, size, weights

    @cached_property
    def _count(self) -> Term:
        if self.weights is not None:
            return self._total(self.weights)
        if self.slots is None:
            return np.float64(self.length)
        return np.bincount(self.slots, minlength=self.size).astype(np.float64)

    @cached_property
    def _are_the_groups(self) -> bool:
        """Whether there is one row for each group, in order, as in a table of totals."""
        if self.slots is None or self.length != self.size:
            return False
        return bool(np.all(self.slots[1:] > self.slots[:-1]))

    def _total(self, values: Array) -> Term:
        return values.sum() if self.slots is None else self._scattered(np.add, 0.0, values)

    def _scattered(self, function: np.ufunc, start: float, values: Array) -> Array:
        if self._are_the_groups:
            return function(start, np.broadcast_to(values, self.size))
        result = np.full(self.size, start)
        function.at(result, np.asarray(self.slots), values)
        return result

    def _extreme(self, function: np.ufunc, start: float, values: Array) -> Term:
        if self.slots is None:
            return function.reduce(values, initial=start)
        return self._scattered(function, start, values)

    def sum(self, term: Term) -> Term:
        if isinstance(term, float):
            return self._count if term == 1 else term * self._count if term else 0.0
        return self._total(term if self.weights is None else term * self.weights)

    def min(self, term: Term) -> Term:
        return self._extreme(np.minimum, np.inf, term)

    def max(self, term: Term) -> Term:
        return self._extreme(np.maximum, -np.inf, term)

    def spread(self, per_group: Term) -> tuple[Term, Term]:
        is_by_row = self.slots is None or self._are_the_groups
        return (per_group if is_by_row else per_group.take(self.slots)), per_group

    def keep(self, columns: Mapping[str, Term]) -> tuple[Term, Term, dict[str, Term]]:
        slots = np.zeros(self.length, np.intp) if self.slots is None else self.slots.copy()
        weights = np.ones(self.length) if self.weights is None else self.weights.copy()
        return slots, weights, {name: np.array(x) for name, x in columns.items()}

    def are_small(self, counts: Term) -> bool:
        return are_small(counts)
