"""The distributions being compared, numbered in one sequence whatever their kinds."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.base import Counting
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.distributions.stacking import can_stack, interleaved
from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array


class Arms:
    """Each law is single or a batch with one axis. Arm k is element `member[k]` of `law[k]`."""

    def __init__(self, laws: Sequence[Distribution], law: Array, member: Array) -> None:
        self._laws, self._law, self._member = laws, law, member
        self.count = len(law)
        self.proper = np.ones(self.count, bool)
        self.are_counts = isinstance(laws[0], Counting)
        self.are_analytic = all(isinstance(x, Transformed | Symmetric) for x in laws)

    @classmethod
    def of_batch(cls, law: Distribution, proper: Array) -> "Arms":
        """An improper arm holds a proper one's distribution, which nothing should read."""
        member = np.arange(proper.size)
        law = law if proper.all() else law[np.where(proper, member, proper.argmax())]
        arms = cls([law], np.zeros(proper.size, np.intp), member)
        arms.proper = proper
        return arms

    @classmethod
    def side_by_side(cls, laws: Sequence[Distribution], experiments: int) -> "Arms":
        """The first experiment's arm from each law, then the second's, and so on."""
        count = len(laws)
        if can_stack(laws[0]) and len(set(map(type, laws))) == 1:
            return cls.of_batch(interleaved(laws, experiments), np.ones(experiments * count, bool))
        laws = [law[0] if law.batch_shape == (1,) else law for law in laws]
        member, which = np.divmod(np.arange(experiments * count), count)
        return cls(laws, which, member)

    def all_improper(self) -> "Arms":
        arms = copy(self)
        arms.proper = np.zeros(self.count, bool)
        return arms

    def one(self, arm: int) -> Distribution:
        law = self._laws[int(self._law[arm])]
        return law[self._member[arm]] if law.batch_shape else law

    def first_alike(self, pairs: Array) -> Array:
        """For each pair, the first line known to hold the same two distributions."""
        if not (self.are_analytic and len(self._laws) == 1 and self._laws[0].batch_shape):
            return np.arange(len(pairs))
        table = np.column_stack(np.broadcast_arrays(*self._laws[0].parameters.values()))
        lines = table[self._member[pairs]].reshape(len(pairs), -1)
        _, first, kind = np.unique(lines, axis=0, return_index=True, return_inverse=True)
        return first[kind.ravel()]

    def apply(self, method: Callable[..., Any], arms: Array, *values: Array) -> Array:
        """`method(law, *values)`. Each value has the shape of `arms`, or one more axis."""
        spare = (None,) * (values[0].ndim - arms.ndim if values else 0)
        shape = values[0].shape if values else arms.shape

        def of(law: Distribution, arms: Array, *values: Array) -> Array:
            return method(law[self._member[arms][..., *spare]] if law.batch_shape else law, *values)

        if len(self._laws) == 1 and arms.size:
            return np.broadcast_to(of(self._laws[0], arms, *values), shape)
        result, which = np.empty(shape), self._law[arms]
        for k in np.unique(which):
            own = which == k
            result[own] = of(self._laws[k], arms[own], *(x[own] for x in values))
        return result

    def _each(self, method: Callable[..., Any]) -> Array:
        if len(self._laws) == 1:
            return np.full(self.count, method(self._laws[0]))
        return self.apply(method, np.arange(self.count))

    @cached_property
    def mean(self) -> Array:
        return self._each(lambda law: law.mean())

    @cached_property
    def sd(self) -> Array:
        return self._each(lambda law: law.standard_deviation())

    @cached_property
    def median(self) -> Array:
        return self._each(lambda law: law.median())

    @cached_property
    def lower(self) -> Array:
        return self._each(lambda law: law.support()[0])

    @cached_property
    def upper(self) -> Array:
        return self._each(lambda law: law.support()[1])

    def tail(self, upper: bool, arms: Array, x: Array) -> Array:
        return self.apply(lambda law, x: law.ccdf(x) if upper else law.cdf(x), arms, x)

    def quantiles(self, upper: bool, arms: Array, p: Sequence[float]) -> Array:
        """The probabilities make a new last axis."""
        tails = np.broadcast_to(p, (*arms.shape, len(p)))
        return self.apply(lambda law, p: law.iccdf(p) if upper else law.icdf(p), arms, tails)

    def reach(self, upper: bool, arms: Array, p: float) -> Array:
        """A bound that at most p lies beyond. Quadrature knows none nearer than the support's."""

        def of(law: Distribution) -> Array:
            try:
                bound = law.iccdf(p) if upper else law.icdf(p)
            except AccuracyError:
                bound = np.inf
            # So far out, even that little probability can carry part of a mean. And a bound
            # beside a pole may have been rounded across much more than p.
            end = law.support()[upper]
            return np.where((np.abs(bound) < 1e100) & ~np.isclose(bound, end, atol=0), bound, end)

        return self.apply(of, arms)

    def density(self, arms: Array, x: Array) -> Array:
        return np.exp(self.apply(lambda law, x: law.log_density(x), arms, x))

    def log_shape(self, arms: Array, offset: Array) -> Array:
        return self.apply(lambda law, x: law.log_shape(x), arms, offset)
