"""Power laws with one sharp end: the posteriors of the ends of a support."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Continuous, Interval
from exactbayes.distributions.batch import named
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.special import log_ratio, times_exp


class BoundedPower(Continuous):
    """X = bound · exp(side · E / shape), for a standard exponential E."""

    positional = 1
    # 1 if X lies above its bound, and −1 if below.
    side: ClassVar[int]
    shape: Array

    @property
    @abstractmethod
    def bound(self) -> Array:
        """The sharp end."""

    def _depth(self, x: Array) -> Array:
        """The E that gives x."""
        return self.side * self.shape * log_ratio(np.maximum(x, 0), self.bound)

    def _at_depth(self, depth: Array) -> Array:
        return times_exp(self.bound, self.side * depth / self.shape)

    def _log_density(self, x: Array) -> Array:
        exponent = -self.side * self.shape - 1
        power = np.where(exponent == 0, 0, exponent * log_ratio(x, self.bound))
        lower, upper = self._support()
        return np.where(
            (x >= lower) & (x <= upper), log_ratio(self.shape, self.bound) + power, -np.inf
        )

    def _tail(self, upper: bool, x: Array) -> Array:
        depth = np.maximum(self._depth(x), 0)
        return np.exp(-depth) if upper == (self.side > 0) else -np.expm1(-depth)

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._at_depth(-np.log(p) if upper == (self.side > 0) else -np.log1p(-p))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._at_depth(np.asarray(rng.standard_exponential(shape))))

    def _mean(self) -> Array:
        room = self.shape - self.side
        return np.where(room > 0, self.bound * (self.shape / room), np.inf)

    def _standard_deviation(self) -> Array:
        room = self.shape - 2 * self.side
        return np.where(room > 0, self._mean() / np.sqrt(self.shape) / np.sqrt(room), np.inf)

    def _mode(self) -> Array:
        return np.where(self.shape + self.side >= 0, self.bound, 0.0)

    def _entropy(self) -> Array:
        return 1 + self.side / self.shape - log_ratio(self.shape, self.bound)

    def _densest(self, level: Array) -> list[Interval]:
        rises = (self.side < 0) & (self.shape >= 1)
        least, most = self._support()
        lower = np.where(rises, self._quantile(True, level), least)
        return [(lower, np.where(rises, most, self._quantile(False, level)))]


@named
class Pareto(BoundedPower):
    """Density ∝ x^−(shape + 1) from `minimum` up.

    >>> print(Pareto(3, minimum=2).mean())
    3.0
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "minimum": POSITIVE}
    side = 1
    minimum: Array

    def __init__(self, shape: ArrayLike, minimum: ArrayLike = 1.0) -> None:
        super().__init__(shape, minimum)

    @property
    def bound(self) -> Array:
        return self.minimum

    def _support(self) -> tuple[Array, float]:
        return self.minimum, np.inf


@named
class PowerLaw(BoundedPower):
    """Density ∝ x^(shape − 1) from 0 to `maximum`.

    >>> print(PowerLaw(3, maximum=2).mean())
    1.5
    """

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "maximum": POSITIVE}
    side = -1
    maximum: Array

    def __init__(self, shape: ArrayLike, maximum: ArrayLike = 1.0) -> None:
        super().__init__(shape, maximum)

    @property
    def bound(self) -> Array:
        return self.maximum

    def _support(self) -> tuple[float, Array]:
        return 0.0, self.maximum
