"""What the exponentials of symmetric distributions share."""

from abc import abstractmethod

import numpy as np

from exactbayes.distributions.base import Continuous
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.numerics.arrays import Array


class Exponentiated(Continuous):
    """X = exp(Y)."""

    # The limit of the log density at 0.
    _log_density_at_zero: float

    @property
    @abstractmethod
    def _logged(self) -> Symmetric:
        """The distribution of Y."""

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _log_density(self, x: Array) -> Array:
        inside = self._logged._log_density(np.log(x)) - np.log(x)
        return np.where(x > 0, inside, np.where(x == 0, self._log_density_at_zero, -np.inf))

    def _tail(self, upper: bool, x: Array) -> Array:
        return self._logged._tail(upper, np.log(np.maximum(x, 0)))

    def _quantile(self, upper: bool, p: Array) -> Array:
        return np.exp(self._logged._quantile(upper, p))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(np.exp(self._logged._draw(rng, shape)))

    def _entropy(self) -> Array:
        return self._logged._entropy() + self._logged._mean()
