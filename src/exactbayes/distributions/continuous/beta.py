"""The beta distribution."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.transformed import Transformed, log_power_at_zero
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.special import digamma_gap
from exactbayes.numerics.variates import LOGIT_BETA, beta_value, beta_variate


@named
class Beta(Transformed):
    """Density ∝ x^(a − 1) (1 − x)^(b − 1) on (0, 1).

    >>> print("%.4f %.4f" % Beta(1, 2).hdi(0.99))
    0.0000 0.9000
    """

    domains: ClassVar[dict[str, Domain]] = {"a": POSITIVE, "b": POSITIVE}
    positional = 2
    variate = LOGIT_BETA
    tilt = (1.0, 1.0)
    a: Array
    b: Array

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a, b)

    def _support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def _shapes(self) -> tuple[Array, ...]:
        return self.a, self.b

    def _to_variate(self, x: Array) -> Array:
        return beta_variate(x, 1 - x, self.a, self.b)

    def _from_variate(self, t: Array) -> Array:
        return beta_value(t, self.a, self.b)

    def _log_stretch(self, x: Array) -> Array:
        return np.log(x) + np.log1p(-x)

    def _log_density_at_end(self, x: Array) -> Array:
        near, far = np.where(x == 0, self.a, self.b), np.where(x == 0, self.b, self.a)
        return log_power_at_zero(near, np.log(far))

    def log_shape(self, offset: Array) -> Array:
        a, b = self.a, self.b
        rise, fall = np.log1p(offset * ((a + b) / a)), np.log1p(offset * (-(a + b) / b))
        return (a - 1) * rise + (b - 1) * fall

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.beta(self.a, self.b, shape)

    def _mean(self) -> Array:
        return self.a / (self.a + self.b)

    def _standard_deviation(self) -> Array:
        total = self.a + self.b
        return np.sqrt(self.a / total * (self.b / total)) / np.sqrt(total + 1)

    def _mode(self) -> Array:
        a, b = self.a, self.b
        cases = [(a > 1) & (b > 1), (a < 1) & (b < 1), a < b, a > b]
        return np.select(cases, [(a - 1) / ((a - 1) + (b - 1)), np.nan, 0.0, 1.0], 0.5)

    def _entropy(self) -> Array:
        a, b = self.a, self.b
        gaps = digamma_gap(a) + digamma_gap(b) - 2 * digamma_gap(a + b)
        return LOGIT_BETA.entropy(a, b) - np.log1p(b / a) - np.log1p(a / b) - gaps
