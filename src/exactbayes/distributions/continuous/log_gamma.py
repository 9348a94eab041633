"""The logarithm of a gamma variable: a log rate or a log scale."""

import numpy as np
from scipy.special import polygamma

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.powered import Powered
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import digamma_gap, log_ratio
from exactbayes.numerics.variates import LOG_GAMMA


@named
class LogGamma(Powered):
    """log(G^power) for G ~ Gamma(shape, rate=rate). With shape 1 it is a Gumbel variable.

    >>> print("%.4f" % LogGamma(1, power=-1).mean())
    0.5772
    """

    variate = LOG_GAMMA
    tilt = (0.0,)

    def _support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def _shapes(self) -> tuple[Array, ...]:
        return (self.shape,)

    def _to_variate(self, x: Array) -> Array:
        return (x - self._mode()) / self._power

    def _from_variate(self, t: Array) -> Array:
        return self._mode() + self._power * t

    def _log_stretch(self, x: Array) -> Array:
        return np.full_like(x, np.log(abs(self._power)))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._log_draws(rng, shape))

    def _mean(self) -> Array:
        return self._from_variate(-digamma_gap(self.shape))

    def _standard_deviation(self) -> Array:
        return np.asarray(abs(self._power) * np.sqrt(polygamma(1, self.shape)))

    def _mode(self) -> Array:
        return self._power * log_ratio(self.shape, self.rate)

    def _entropy(self) -> Array:
        return LOG_GAMMA.entropy(self.shape) + self._log_stretch(self.shape)
