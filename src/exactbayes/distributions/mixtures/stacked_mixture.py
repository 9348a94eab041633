"""A mixture of the members of one batch, which are evaluated together since they may be many."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from exactbayes.distributions.base import Counting, Distribution
from exactbayes.distributions.mixtures.scalar_mixture import (
    ContinuousMixture,
    CountMixture,
    ScalarMixture,
)
from exactbayes.numerics.arrays import Array

# For more points than this, a loop over the components is as quick and takes less memory.
_MOST_POINTS = 200
# Leaving out the first changes a tail above the second by less than 1e-10 of itself.
_FAR_TAIL, _LEAST_NEAR_TAIL = 1e-14, 1e-4


class StackedMixture(ScalarMixture):
    # Its last batch axis is the components'.
    _stack: Distribution

    @staticmethod
    def of(stack: Distribution, logs: Array) -> Any:
        """From the logs of weights that sum to 1."""
        mixture = object.__new__(_OfCounts if isinstance(stack, Counting) else _OfDensities)
        mixture._assemble([stack[..., k] for k in range(logs.shape[-1])], np.exp(logs), logs)
        vars(mixture)["_stack"] = stack
        return mixture

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.of(state["_stack"], state["log_weights"])))

    def _with(self, values: Iterable[Array]) -> Any:
        if not self.batch_shape:
            return self
        (position,) = values
        place = np.unravel_index(position, self.batch_shape)
        return self.of(self._stack[place], self.log_weights[place])

    def _tail(self, upper: bool, x: Array) -> Array:
        if np.size(x) > _MOST_POINTS:
            return super()._tail(upper, x)
        tails = (self._stack.ccdf if upper else self._stack.cdf)(np.expand_dims(x, -1))
        return (self.weights * tails).sum(axis=-1) / self.weights.sum(axis=-1)

    def _log_density(self, x: Array) -> Array:
        if np.size(x) > _MOST_POINTS:
            return super()._log_density(x)
        logs = self._stack.log_density(np.expand_dims(x, -1)) + self.log_weights
        return logsumexp(np.where(self.log_weights > -np.inf, logs, -np.inf), axis=-1)

    def _quantile(self, upper: bool, p: Array) -> Array:
        own = np.moveaxis(self._stack._inverse(upper, np.expand_dims(p, -1)), -1, 0)
        return self._map(lambda part, p, *own: part._among(upper, p, own), p, *own)


class _OfDensities(StackedMixture, ContinuousMixture):
    """A component's far tails are dear, and are followed only where the mixture has little else."""

    @cached_property
    def _bulk(self) -> tuple[Array, Array]:
        return self._stack.icdf(_FAR_TAIL), self._stack.iccdf(_FAR_TAIL)

    def _tail(self, upper: bool, x: Array) -> Array:
        if np.size(x) <= _MOST_POINTS:
            near = np.clip(np.expand_dims(x, -1), *self._bulk)
            tails = (self._stack.ccdf if upper else self._stack.cdf)(near)
            if np.all((found := (self.weights * tails).sum(axis=-1)) > _LEAST_NEAR_TAIL):
                return found / self.weights.sum(axis=-1)
        return super()._tail(upper, x)

    def landmarks(self) -> Array:
        """Every end of a support, and each median that has no other between its quartiles."""
        kept: list[float] = []
        lower, upper = self._stack.interval(0.5)
        medians = self._stack.median()
        for k in np.argsort(upper - lower, axis=None):
            if not any(lower.flat[k] <= x <= upper.flat[k] for x in kept):
                kept.append(medians.flat[k])
        points = np.unique(np.concatenate([kept, *map(np.ravel, self._stack.support())]))
        return points[np.isfinite(points)]


class _OfCounts(StackedMixture, CountMixture):
    pass
