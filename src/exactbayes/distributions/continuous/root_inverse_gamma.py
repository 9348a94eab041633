"""The distribution of a standard deviation whose variance is inverse gamma."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.distributions.continuous.inverse_gamma import InverseGamma
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.special import log_gamma_ratio


@named
class RootInverseGamma(GammaPower):
    """The square root of an InverseGamma(shape, scale=scale) variable.

    Its density is ∝ x^(−2·shape − 1) exp(−scale / x²) on (0, ∞).

    >>> print("%.4f" % RootInverseGamma(2, scale=4).mean())
    1.7725
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "scale": POSITIVE}
    positional = 1
    power = -0.5
    scale: Array

    def __init__(self, shape: ArrayLike, *, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape, scale)

    def _centre(self) -> Array:
        return np.sqrt(self.scale / self.shape)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        variances = InverseGamma.unchecked(self.shape, self.scale)._draw(rng, shape)
        return np.sqrt(variances, out=variances)

    def _mean(self) -> Array:
        finite = self._centre() * np.exp(log_gamma_ratio(self.shape, -0.5))
        return np.where(self.shape > 0.5, finite, np.inf)

    def _standard_deviation(self) -> Array:
        # E X² and (E X)² agree to many digits for a large shape, so work with their log ratio.
        log_share = 2 * log_gamma_ratio(self.shape, -0.5) - np.log1p(1 / (self.shape - 1))
        finite = np.sqrt(self.scale / (self.shape - 1)) * np.sqrt(-np.expm1(log_share))
        return np.where(self.shape > 1, finite, np.inf)
