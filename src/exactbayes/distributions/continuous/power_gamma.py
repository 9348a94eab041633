"""Any power of a gamma variable: the generalised gamma distribution."""

import numpy as np
from scipy.special import gammaln

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.distributions.continuous.powered import Powered
from exactbayes.distributions.continuous.transformed import log_power_at_zero
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import log_gamma_ratio, times_exp


@named
class PowerGamma(Powered, GammaPower):
    """G^power for G ~ Gamma(shape, rate=rate). With shape 1 it is a Weibull or Fréchet variable.

    >>> print("%.4f" % PowerGamma(3, rate=2, power=2).mean())
    3.0000
    """

    def _set_parameters(self, values: list[Array]) -> None:
        super()._set_parameters(values)
        vars(self).update(tilt=(self._power,))

    def _centre(self) -> Array:
        return (self.shape / self.rate) ** self._power

    def _log_density_at_end(self, x: Array) -> Array:
        if self.decreasing:
            return super()._log_density_at_end(x)
        constant = self.shape * np.log(self.rate) - gammaln(self.shape) - np.log(self._power)
        return log_power_at_zero(self.shape / self._power, constant)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(np.exp(self._log_draws(rng, shape)))

    def _mean(self) -> Array:
        finite = times_exp(self._centre(), log_gamma_ratio(self.shape, self._power))
        return np.where(self.shape + self._power > 0, finite, np.inf)

    def _standard_deviation(self) -> Array:
        # E X² and (E X)² agree to many digits for a large shape, so work with their log ratio.
        first, second = (log_gamma_ratio(self.shape, k * self._power) for k in (1, 2))
        finite = self._mean() * np.sqrt(np.expm1(second - 2 * first))
        return np.where(self.shape + 2 * self._power > 0, finite, np.inf)
