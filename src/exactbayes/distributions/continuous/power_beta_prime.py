"""A power of a beta prime variable: the predictive for Weibull, Rayleigh and similar data."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.beta_prime import BetaPrime
from exactbayes.distributions.continuous.powered import SharedPower
from exactbayes.distributions.continuous.transformed import log_power_at_zero
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.special import digamma_gap, log_gamma_ratio, log_ratio, times_exp
from exactbayes.numerics.variates import LOGIT_BETA


@named
class PowerBetaPrime(SharedPower):
    """`scale` · odds^power for the odds of a Beta(a, b) variable. With a = 1 it is Burr's XII.

    >>> print("%.4f" % PowerBetaPrime(1, 1, scale=3, power=0.5).median())
    3.0000
    """

    domains: ClassVar[dict[str, Domain]] = {**BetaPrime.domains, "power": POSITIVE}
    positional = 2
    variate = LOGIT_BETA
    a: Array
    b: Array
    scale: Array

    def __init__(
        self, a: ArrayLike, b: ArrayLike, *, scale: ArrayLike = 1.0, power: ArrayLike = 1.0
    ) -> None:
        super().__init__(a, b, scale, power)

    def _set_parameters(self, values: list[Array]) -> None:
        super()._set_parameters(values)
        vars(self).update(tilt=(self._power, -self._power))

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _shapes(self) -> tuple[Array, ...]:
        return self.a, self.b

    def _centre(self) -> Array:
        return times_exp(self.scale, self._power * log_ratio(self.a, self.b))

    def _to_variate(self, x: Array) -> Array:
        return log_ratio(x, self._centre()) / self._power

    def _from_variate(self, t: Array) -> Array:
        return times_exp(self._centre(), self._power * t)

    def _log_stretch(self, x: Array) -> Array:
        return np.log(x) + np.log(self._power)

    def _log_density_at_end(self, x: Array) -> Array:
        constant = -betaln(self.a, self.b) - np.log(self.scale * self._power)
        return log_power_at_zero(self.a / self._power, constant)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        odds = BetaPrime.unchecked(self.a, self.b, 1.0)._draw(rng, shape)
        return np.asarray(self.scale * odds**self._power)

    def _log_moment(self, order: int) -> Array:
        """log E (X / centre)^order."""
        step = order * self._power
        return log_gamma_ratio(self.a, step) + log_gamma_ratio(self.b, -step)

    def _mean(self) -> Array:
        return np.where(
            self.b > self._power, times_exp(self._centre(), self._log_moment(1)), np.inf
        )

    def _standard_deviation(self) -> Array:
        finite = self._mean() * np.sqrt(np.expm1(self._log_moment(2) - 2 * self._log_moment(1)))
        return np.where(self.b > 2 * self._power, finite, np.inf)

    def _mode(self) -> Array:
        odds = np.maximum(self.a - self._power, 0) / (self.b + self._power)
        return self.scale * odds**self._power

    def _entropy(self) -> Array:
        mean_variate = digamma_gap(self.b) - digamma_gap(self.a)
        stretch = self._log_stretch(self._centre()) + self._power * mean_variate
        return LOGIT_BETA.entropy(self.a, self.b) + stretch
