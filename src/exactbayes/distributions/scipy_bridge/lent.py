"""A scalar distribution of ours that SciPy lacks, behind SciPy's interface.

The one shape parameter is a position in our batch, which lets SciPy broadcast it.
"""

from typing import Any

import numpy as np
from scipy import stats

from exactbayes.distributions.base import Counting, Distribution
from exactbayes.numerics.arrays import Array


class Lent:
    """The methods that `rv_continuous` and `rv_discrete` share."""

    dist: Distribution

    def at(self, position: Any) -> Any:
        if not self.dist.batch_shape:
            return self.dist
        return self.dist[np.unravel_index(np.asarray(position, np.intp), self.dist.batch_shape)]

    def _argcheck(self, position: Array) -> Any:
        return position >= 0

    def _get_support(self, position: Array) -> Any:
        return self.at(position).support()

    def _cdf(self, x: Array, position: Array) -> Any:
        return self.at(position).cdf(x)

    def _sf(self, x: Array, position: Array) -> Any:
        return self.at(position).ccdf(x)

    def _ppf(self, p: Array, position: Array) -> Any:
        return self.at(position).icdf(p)

    def _isf(self, p: Array, position: Array) -> Any:
        return self.at(position).iccdf(p)

    def _rvs(self, position: Array, size: Any, random_state: Any) -> Any:
        return self.at(position).icdf(random_state.uniform(size=size))

    def _stats(self, position: Array) -> Any:
        dist = self.at(position)
        return dist.mean(), dist.variance(), None, None

    def _entropy(self, position: Array) -> Any:
        return self.at(position).entropy()

    def _logpdf(self, x: Array, position: Array) -> Any:
        return self.at(position).log_density(x)

    def _pdf(self, x: Array, position: Array) -> Any:
        return np.exp(self._logpdf(x, position))


class _LentContinuous(Lent, stats.rv_continuous):  # type: ignore[misc]
    pass


class _LentCounts(Lent, stats.rv_discrete):  # type: ignore[misc]
    _logpmf, _pmf = Lent._logpdf, Lent._pdf


def lend(dist: Distribution) -> Any:
    base = _LentCounts if isinstance(dist, Counting) else _LentContinuous
    # SciPy freezes a fresh instance of the class, so the class has to carry the distribution.
    kind = type(base.__name__, (base,), {"dist": dist})
    positions = np.arange(np.prod(dist.batch_shape, dtype=int)).reshape(dist.batch_shape)
    return kind(name="exactbayes", shapes="position")(positions[()])
