"""The log-odds of a beta variable."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import polygamma

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.powered import log_gamma_draws
from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.special import digamma_gap, log_ratio
from exactbayes.numerics.variates import LOGIT_BETA


@named
class LogitBeta(Transformed):
    """log(P / (1 − P)) for P ~ Beta(a, b). With a = b = 1 it is the logistic distribution.

    >>> print("%.4f" % LogitBeta(2, 1).mean())
    1.0000
    """

    domains: ClassVar[dict[str, Domain]] = {"a": POSITIVE, "b": POSITIVE}
    positional = 2
    variate = LOGIT_BETA
    tilt = (0.0, 0.0)
    a: Array
    b: Array

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a, b)

    def _support(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def _shapes(self) -> tuple[Array, ...]:
        return self.a, self.b

    def _to_variate(self, x: Array) -> Array:
        return x - self._mode()

    def _from_variate(self, t: Array) -> Array:
        return self._mode() + t

    def _log_stretch(self, x: Array) -> Array:
        return np.zeros_like(x)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(log_gamma_draws(self.a, rng, shape) - log_gamma_draws(self.b, rng, shape))

    def _mean(self) -> Array:
        return self._from_variate(digamma_gap(self.b) - digamma_gap(self.a))

    def _standard_deviation(self) -> Array:
        return np.asarray(np.sqrt(polygamma(1, self.a) + polygamma(1, self.b)))

    def _mode(self) -> Array:
        return log_ratio(self.a, self.b)

    def _entropy(self) -> Array:
        return LOGIT_BETA.entropy(self.a, self.b)
