"""The distributions being compared, numbered in one sequence whatever their kinds."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.base import Counting
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.distributions.stacking import can_stack, interleaved
from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    from exactbayes.decisions.dependent import Dependent


class Arms:
    """Each of `dists` is single or a batch with one axis. Arm k is `member[k]` of `dist[k]`."""

    def __init__(self, dists: Sequence[Distribution], dist: Array, member: Array) -> None:
        self._dists, self._dist, self._member = dists, dist, member
        self.count = len(dist)
        # For arms that are not independent, which their distributions alone cannot compare.
        self.joint: Dependent | None = None
        self.proper = np.ones(self.count, bool)
        self.are_counts = isinstance(dists[0], Counting)
        self.are_analytic = all(isinstance(x, Transformed | Symmetric) for x in dists)

    @classmethod
    def of_batch(cls, dist: Distribution, proper: Array) -> "Arms":
        """An improper arm holds a proper one's distribution, which nothing should read."""
        member = np.arange(proper.size)
        dist = dist if proper.all() else dist[np.where(proper, member, proper.argmax())]
        arms = cls([dist], np.zeros(proper.size, np.intp), member)
        arms.proper = proper
        return arms

    @classmethod
    def side_by_side(cls, dists: Sequence[Distribution], experiments: int) -> "Arms":
        """The first experiment's arm from each distribution, then the second's, and so on."""
        count = len(dists)
        if can_stack(dists[0]) and len(set(map(type, dists))) == 1:
            return cls.of_batch(interleaved(dists, experiments), np.ones(experiments * count, bool))
        dists = [dist[0] if dist.batch_shape == (1,) else dist for dist in dists]
        member, which = np.divmod(np.arange(experiments * count), count)
        return cls(dists, which, member)

    def where(self, keep: Array, others: "Arms") -> "Arms":
        """These arms where `keep` holds, and the others elsewhere."""
        dist = np.where(keep, self._dist, others._dist + len(self._dists))
        arms = Arms(
            [*self._dists, *others._dists], dist, np.where(keep, self._member, others._member)
        )
        arms.proper = np.where(keep, self.proper, others.proper)
        return arms

    def all_improper(self) -> "Arms":
        arms = copy(self)
        arms.proper = np.zeros(self.count, bool)
        return arms

    @property
    def batch(self) -> Distribution | None:
        """The arms as one batched distribution, if that is what they are."""
        is_one = len(self._dists) == 1 and self._dists[0].batch_shape == (self.count,)
        return self._dists[0] if is_one else None

    def one(self, arm: int) -> Distribution:
        dist = self._dists[int(self._dist[arm])]
        return dist[self._member[arm]] if dist.batch_shape else dist

    def first_alike(self, pairs: Array) -> Array:
        """For each pair, the first line known to hold the same two distributions."""
        if not (self.are_analytic and len(self._dists) == 1 and self._dists[0].batch_shape):
            return np.arange(len(pairs))
        table = np.column_stack(np.broadcast_arrays(*self._dists[0].parameters.values()))
        lines = table[self._member[pairs]].reshape(len(pairs), -1)
        _, first, kind = np.unique(lines, axis=0, return_index=True, return_inverse=True)
        return first[kind.ravel()]

    def apply(self, method: Callable[..., Any], arms: Array, *values: Array) -> Array:
        """`method(distribution, *values)`. Each value has the shape of `arms`, or one more axis."""
        spare = (None,) * (values[0].ndim - arms.ndim if values else 0)
        shape = values[0].shape if values else arms.shape

        def of(dist: Distribution, arms: Array, *values: Array) -> Array:
            return method(
                dist[self._member[arms][..., *spare]] if dist.batch_shape else dist, *values
            )

        if len(self._dists) == 1 and arms.size:
            found = of(self._dists[0], arms, *values)
            return found if np.shape(found) == shape else np.broadcast_to(found, shape)
        result, which = np.empty(shape), self._dist[arms]
        for k in np.unique(which):
            own = which == k
            result[own] = of(self._dists[k], arms[own], *(x[own] for x in values))
        return result

    def _each(self, method: Callable[..., Any]) -> Array:
        if len(self._dists) == 1:
            return np.full(self.count, method(self._dists[0]))
        return self.apply(method, np.arange(self.count))

    @cached_property
    def mean(self) -> Array:
        return self._each(lambda dist: dist.mean())

    @cached_property
    def sd(self) -> Array:
        return self._each(lambda dist: dist.standard_deviation())

    @cached_property
    def median(self) -> Array:
        return self._each(lambda dist: dist.median())

    @cached_property
    def lower(self) -> Array:
        return self._each(lambda dist: dist.support()[0])

    @cached_property
    def upper(self) -> Array:
        return self._each(lambda dist: dist.support()[1])

    def tail(self, upper: bool, arms: Array, x: Array) -> Array:
        return self.apply(lambda dist, x: dist.ccdf(x) if upper else dist.cdf(x), arms, x)

    def quantiles(self, upper: bool, arms: Array, p: Sequence[float]) -> Array:
        """The probabilities make a new last axis."""
        tails = np.broadcast_to(p, (*arms.shape, len(p)))
        return self.apply(lambda dist, p: dist.iccdf(p) if upper else dist.icdf(p), arms, tails)

    def reach(self, upper: bool, arms: Array, p: float) -> Array:
        """A bound that at most p lies beyond. Quadrature knows none nearer than the support's."""

        def of(dist: Distribution) -> Array:
            try:
                bound = dist.iccdf(p) if upper else dist.icdf(p)
            except AccuracyError:
                bound = np.inf
            # So far out, even that little probability can carry part of a mean. And a bound
            # beside a pole may have been rounded across much more than p.
            end = dist.support()[upper]
            return np.where((np.abs(bound) < 1e100) & ~np.isclose(bound, end, atol=0), bound, end)

        return self.apply(of, arms)

    def density(self, arms: Array, x: Array) -> Array:
        return np.exp(self.apply(lambda dist, x: dist.log_density(x), arms, x))

    def log_shape(self, arms: Array, offset: Array) -> Array:
        return self.apply(lambda dist, x: dist.log_shape(x), arms, offset)
