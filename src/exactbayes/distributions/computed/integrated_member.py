"""One member of a batch from quadrature, as a density that can be searched."""

import numpy as np

from exactbayes.distributions.base import Distribution
from exactbayes.formulas.support import Support
from exactbayes.integration.densities import regions
from exactbayes.integration.densities.mass import Mass
from exactbayes.integration.marginals import Marginals
from exactbayes.numerics.arrays import Array


class Member(Mass):
    """One integral of a marginal, for the searches that work on one density at a time."""

    def __init__(self, dist: Distribution, marginal: Marginals, owner: int) -> None:
        self._dist = dist
        self._marginal, self._owner = marginal, owner
        self.support = Support(*self._dist.support())

    def log_density(self, x: Array) -> Array:
        return self._dist._log_density(x)

    def tail(self, upper: bool, x: Array) -> Array:
        return self._dist._tail(upper, x)

    def quantile(self, upper: Array, p: Array) -> Array:
        return self._marginal.quantile(upper, np.full(p.shape, self._owner), p)

    def moment(self, order: int, centre: float, scale: float) -> tuple[float, float]:
        total, error = self._marginal.table.moment(
            order, np.full(self._marginal.owners, centre), np.zeros(self._marginal.owners)
        )
        return total[self._owner] / scale**order, error[self._owner] / scale**order

    def entropy(self) -> float:
        return float(self._dist._entropy())

    def nodes(self) -> Array:
        owner, point, _ = self._marginal.nodes
        x = np.unique(point.value[owner == self._owner])
        return x[(x > self.support.lower) & (x < self.support.upper) & (np.abs(x) < 1e290)]

    def poles(self) -> list[float]:
        return self._marginal.poles(self._owner)

    def mode(self) -> float:
        return regions.mode(self)

    def densest(self, level: float) -> list[tuple[float, float]]:
        return regions.densest(self, level)
