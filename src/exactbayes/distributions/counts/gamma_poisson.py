"""The gamma-Poisson (negative binomial) distribution: the predictive for Poisson data."""

from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.counts.recurrent import Recurrent
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.patches import interpolated
from exactbayes.numerics.quantiles import quantile, quantiles
from exactbayes.numerics.special import log_binomial
from exactbayes.numerics.tails import tail
from exactbayes.numerics.variates import LOG_GAMMA, LOGIT_BETA, beta_variate


@named
class GammaPoisson(Recurrent):
    """A Poisson count whose mean is Gamma(shape, rate=rate).

    This is the negative binomial with r = shape and p = rate / (1 + rate). The rate is kept
    because p rounds to 1 after much data.

    >>> print(GammaPoisson(3, rate=2).mean())
    1.5
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "rate": POSITIVE}
    fewest_to_walk, widest_to_walk = 50_000, 25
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

    def _ratio(self) -> tuple[Array, Array, Array, Array]:
        return self.shape, 1.0, 1 + self.rate, 0.0

    def _inner_tail(self, upper: bool, k: Array) -> Array:
        t = beta_variate(self.rate, np.ones(()), self.shape, k + 1)
        return tail(LOGIT_BETA, upper, t, self.shape, k + 1)

    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        # The gamma distribution that has the same mean and variance.
        t = quantile(LOG_GAMMA, upper, p, self.shape / (1 + self.rate))
        return self._mean() * np.exp(t) + 0.5

    def _is_wide(self) -> Array:
        return self._is_large & (self._standard_deviation() >= self.widest_to_walk)

    def _wide_quantile(self, upper: bool, p: Array) -> Array:
        """The tail at k is that of Beta(shape, k + 1), so k + 1 solves b = mean · exp(t(shape, b)).

        For a large b that map contracts by more than half, so one step from a good guess also
        bounds the distance to the solution.
        """
        shape, rate, mean = self.shape, self.rate, self._mean()
        # The guess is from the shifted gamma distribution that has the same three moments.
        skew_shape = 4 * shape * ((1 + rate) / (2 + rate)) / (2 + rate)
        (t,) = interpolated(
            partial(quantiles, LOG_GAMMA, [(upper, p)]), [skew_shape], compiled=True
        )
        guess = np.maximum(mean + skew_shape * (0.5 + 1 / rate) * np.expm1(t) + 0.5, 1)
        (t,) = interpolated(
            partial(quantiles, LOGIT_BETA, [(upper, p)]), [shape, guess], compiled=True
        )
        b = mean * np.exp(t)
        doubt = np.abs(b - guess) + 1e-10 * b
        is_certain = (np.abs(b - np.round(b)) > doubt) & (b > 10 - 8 * np.log(p))
        return np.where(is_certain, np.floor(b), np.nan)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.poisson(rng.standard_gamma(self.shape, shape) / self.rate, shape)

    def _mean(self) -> Array:
        return self.shape / self.rate

    def _standard_deviation(self) -> Array:
        return np.sqrt(self._mean()) * np.sqrt(1 + 1 / self.rate)

    def _mode(self) -> Array:
        return np.maximum(np.ceil((self.shape - 1) / self.rate) - 1, 0)
