"""The gamma distribution."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.distributions.continuous.transformed import log_power_at_zero
from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain


@named
class Gamma(GammaPower):
    """Density ∝ x^(shape − 1) exp(−rate · x) on (0, ∞). Name the rate or the scale, its inverse.

    >>> print(Gamma(3, rate=2).mean())
    1.5
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "rate": POSITIVE}
    positional = 1
    power = 1.0
    rate: Array

    def __init__(
        self, shape: ArrayLike, *, rate: ArrayLike | None = None, scale: ArrayLike | None = None
    ) -> None:
        if rate is not None and scale is not None:
            raise ModelError("Gamma takes rate= or scale=, not both; scale is 1 / rate.")
        if scale is not None:
            rate = 1 / POSITIVE.require("Gamma parameter scale", scale)
        super().__init__(shape, 1.0 if rate is None else rate)

    @property
    def scale(self) -> Array:
        """1 / rate."""
        return 1 / self.rate

    def _centre(self) -> Array:
        return self.shape / self.rate

    def _log_density_at_end(self, x: Array) -> Array:
        return log_power_at_zero(self.shape, np.log(self.rate))

    def log_shape(self, offset: Array) -> Array:
        return (self.shape - 1) * np.log1p(offset / self._centre()) - self.rate * offset

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        draws = rng.standard_gamma(self.shape, shape)
        draws /= self.rate
        return draws

    def _mean(self) -> Array:
        return self._centre()

    def _standard_deviation(self) -> Array:
        return np.sqrt(self.shape) / self.rate
