"""The normal distribution."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.special import LOG_TWO_PI


class Normal(Symmetric):
    """Mean `mu` and standard deviation `sigma`.

    >>> print("%.2f %.2f" % Normal(0, 1).interval(0.95))
    -1.96 1.96
    """

    domains: ClassVar[dict[str, Domain]] = {"mu": REAL, "sigma": POSITIVE}
    positional = 2
    mu: Array
    sigma: Array

    def __init__(self, mu: ArrayLike = 0.0, sigma: ArrayLike = 1.0) -> None:
        super().__init__(mu, sigma)

    def _frame(self) -> tuple[Array, Array]:
        return self.mu, self.sigma

    def _log_density(self, x: Array) -> Array:
        return -(self._standardised(x) ** 2 + LOG_TWO_PI) / 2 - np.log(self.sigma)

    def log_shape(self, offset: Array) -> Array:
        return -0.5 * (offset / self.sigma) ** 2

    def _beyond(self, distance: Array) -> Array:
        return ndtr(-distance)

    def _distance(self, p: Array) -> Array:
        return -ndtri(p)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.normal(self.mu, self.sigma, shape)

    def _mean(self) -> Array:
        return self._mode()

    def _standard_deviation(self) -> Array:
        return self.sigma.copy()

    def _entropy(self) -> Array:
        return (1 + LOG_TWO_PI) / 2 + np.log(self.sigma)
