"""The double Lomax distribution: the predictive for Laplace data."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain


@named
class DoubleLomax(Symmetric):
    """Density ∝ (1 + |x − loc| / scale)^−(shape + 1).

    >>> print("%.3f" % DoubleLomax(2).ccdf(1))
    0.125
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "loc": REAL, "scale": POSITIVE}
    positional = 1
    shape: Array
    loc: Array
    scale: Array

    def __init__(self, shape: ArrayLike, *, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape, loc, scale)

    def _frame(self) -> tuple[Array, Array]:
        return self.loc, self.scale

    def _log_peak(self) -> Array:
        return np.log(self.shape / 2) - np.log(self.scale)

    def _log_density(self, x: Array) -> Array:
        return self._log_peak() - (self.shape + 1) * np.log1p(np.abs(self._standardised(x)))

    def _beyond(self, distance: Array) -> Array:
        return np.exp(-self.shape * np.log1p(distance)) / 2

    def _distance(self, p: Array) -> Array:
        return np.expm1(-np.log(2 * p) / self.shape)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        signed = rng.laplace(size=shape) / self.shape
        return np.asarray(self.loc + self.scale * np.copysign(np.expm1(np.abs(signed)), signed))

    def _mean(self) -> Array:
        return np.where(self.shape > 1, self.loc, np.nan)

    def _standard_deviation(self) -> Array:
        shape = self.shape
        finite = self.scale * np.sqrt(2 / (shape - 1) / (shape - 2))
        return np.where(shape > 2, finite, np.where(shape > 1, np.inf, np.nan))

    def _entropy(self) -> Array:
        return 1 + 1 / self.shape - self._log_peak()
