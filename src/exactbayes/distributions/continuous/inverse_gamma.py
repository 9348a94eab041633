"""The inverse gamma distribution."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain


@named
class InverseGamma(GammaPower):
    """Density ∝ x^(−shape − 1) exp(−scale / x) on (0, ∞).

    >>> print(InverseGamma(3, scale=4).mean())
    2.0
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "scale": POSITIVE}
    positional = 1
    power = -1.0
    scale: Array

    def __init__(self, shape: ArrayLike, *, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape, scale)

    def _centre(self) -> Array:
        return self.scale / self.shape

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        draws = rng.standard_gamma(self.shape, shape)
        return np.divide(self.scale, draws, out=draws)

    def _mean(self) -> Array:
        return np.where(self.shape > 1, self.scale / (self.shape - 1), np.inf)

    def _standard_deviation(self) -> Array:
        return np.where(self.shape > 2, self._mean() / np.sqrt(self.shape - 2), np.inf)
