"""The beta prime distribution: the predictive for exponential and gamma data."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.transformed import Transformed, log_power_at_zero
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.special import digamma_gap, times_exp
from exactbayes.numerics.variates import LOGIT_BETA, beta_variate


@named
class BetaPrime(Transformed):
    """`scale` times the odds of a Beta(a, b) variable. With a = 1 it is the Lomax distribution.

    >>> print(BetaPrime(1, 3, scale=10).mean())
    5.0
    """

    domains: ClassVar[dict[str, Domain]] = {"a": POSITIVE, "b": POSITIVE, "scale": POSITIVE}
    positional = 2
    variate = LOGIT_BETA
    tilt = (1.0, -1.0)
    a: Array
    b: Array
    scale: Array

    def __init__(self, a: ArrayLike, b: ArrayLike, *, scale: ArrayLike = 1.0) -> None:
        super().__init__(a, b, scale)

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _shapes(self) -> tuple[Array, ...]:
        return self.a, self.b

    def _to_variate(self, x: Array) -> Array:
        return beta_variate(x, self.scale, self.a, self.b)

    def _from_variate(self, t: Array) -> Array:
        return times_exp(self.scale * (self.a / self.b), t)

    def _log_stretch(self, x: Array) -> Array:
        return np.log(x)

    def _log_density_at_end(self, x: Array) -> Array:
        return log_power_at_zero(self.a, np.log(self.b / self.scale))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # Gamma(a) is Gamma(a + 1) · U^(1/a); in logs, small shapes cannot make 0 / 0.
        ratio = rng.standard_gamma(self.a + 1, shape) / rng.standard_gamma(self.b + 1, shape)
        logs = rng.standard_exponential(shape) / self.b - rng.standard_exponential(shape) / self.a
        return np.asarray(times_exp(self.scale * ratio, logs))

    def _mean(self) -> Array:
        return np.where(self.b > 1, self.scale * (self.a / (self.b - 1)), np.inf)

    def _standard_deviation(self) -> Array:
        a, b = self.a, self.b
        return np.where(b > 2, self._mean() * np.sqrt((a + b - 1) / a / (b - 2)), np.inf)

    def _mode(self) -> Array:
        return self.scale * np.maximum(self.a - 1, 0) / (self.b + 1)

    def _entropy(self) -> Array:
        a, b = self.a, self.b
        mean_log = np.log(self.scale) + np.log(a / b) - digamma_gap(a) + digamma_gap(b)
        return LOGIT_BETA.entropy(a, b) + mean_log
