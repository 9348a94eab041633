"""The gamma-Poisson (negative binomial) distribution: the predictive for Poisson data."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.discrete import Discrete
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.quantiles import quantile
from exactbayes.numerics.special import log_binomial
from exactbayes.numerics.tails import log_tail
from exactbayes.numerics.variates import LOG_GAMMA, LOGIT_BETA, beta_variate


class GammaPoisson(Discrete):
    """A Poisson count whose mean is Gamma(shape, rate=rate).

    This is the negative binomial with r = shape and p = rate / (1 + rate). The rate is kept
    because p rounds to 1 after much data.

    >>> print(GammaPoisson(3, rate=2).mean())
    1.5
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "rate": POSITIVE}
    positional = 1
    shape: Array
    rate: Array

    def __init__(self, shape: ArrayLike, *, rate: ArrayLike = 1.0) -> None:
        super().__init__(shape, rate)

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _log_mass(self, k: Array) -> Array:
        q = 1 / (1 + self.rate)
        general = log_binomial(self.shape, k, self.rate * q, q) - np.log1p(k / self.shape)
        return np.where(k > 0, general, -self.shape * np.log1p(1 / self.rate))

    def _inner_tail(self, upper: bool, k: Array) -> Array:
        t = beta_variate(self.rate, np.ones(()), self.shape, k + 1)
        return np.exp(log_tail(LOGIT_BETA, upper, t, self.shape, k + 1))

    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        # The gamma distribution that has the same mean and variance.
        t = quantile(LOG_GAMMA, upper, p, self.shape / (1 + self.rate))
        return self._mean() * np.exp(t) + 0.5

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.poisson(rng.standard_gamma(self.shape, shape) / self.rate, shape)

    def _mean(self) -> Array:
        return self.shape / self.rate

    def _standard_deviation(self) -> Array:
        return np.sqrt(self._mean()) * np.sqrt(1 + 1 / self.rate)

    def _mode(self) -> Array:
        return np.maximum(np.ceil((self.shape - 1) / self.rate) - 1, 0)
