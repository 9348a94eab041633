"""A multiple of a beta variable, and batches that hold both those and multiples of its odds."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Continuous, Interval
from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.beta import Beta
from exactbayes.distributions.continuous.beta_prime import BetaPrime
from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import BINARY, Domain
from exactbayes.numerics.variates import LOGIT_BETA, beta_value, beta_variate


@named
class ScaledBeta(Transformed):
    """`scale` times a Beta(a, b) variable.

    >>> print(ScaledBeta(1, 3, scale=20).mean())
    5.0
    """

    domains: ClassVar[dict[str, Domain]] = BetaPrime.domains
    positional = 2
    variate = LOGIT_BETA
    tilt = Beta.tilt
    a: Array
    b: Array
    scale: Array

    def __init__(self, a: ArrayLike, b: ArrayLike, *, scale: ArrayLike = 1.0) -> None:
        super().__init__(a, b, scale)

    @property
    def _share(self) -> Beta:
        return Beta.unchecked(self.a, self.b)

    def _support(self) -> tuple[float, Array]:
        return 0.0, self.scale

    def _shapes(self) -> tuple[Array, ...]:
        return self.a, self.b

    def _to_variate(self, x: Array) -> Array:
        return beta_variate(x, self.scale - x, self.a, self.b)

    def _from_variate(self, t: Array) -> Array:
        return self.scale * beta_value(t, self.a, self.b)

    def _log_stretch(self, x: Array) -> Array:
        return np.log(x) + np.log((self.scale - x) / self.scale)

    def _log_density_at_end(self, x: Array) -> Array:
        return self._share._log_density_at_end(x) - np.log(self.scale)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.scale * self._share._draw(rng, shape)

    def _mean(self) -> Array:
        return self.scale * self._share._mean()

    def _standard_deviation(self) -> Array:
        return self.scale * self._share._standard_deviation()

    def _mode(self) -> Array:
        return self.scale * self._share._mode()

    def _entropy(self) -> Array:
        return self._share._entropy() + np.log(self.scale)


class ScaledBetaOrPrime(Continuous):
    """ScaledBeta where `bounded` is 1, and BetaPrime where it is 0. Neither may be U-shaped."""

    domains: ClassVar[dict[str, Domain]] = {**BetaPrime.domains, "bounded": BINARY}
    positional = 2
    a: Array
    b: Array
    scale: Array
    bounded: Array

    @classmethod
    def simplest(cls, a: Array, b: Array, scale: Array, bounded: Array) -> Continuous:
        """One of the two kinds, if the batch holds only that."""
        if np.any(bounded) and not np.all(bounded):
            return cls.unchecked(a, b, scale, bounded)
        return (ScaledBeta if np.any(bounded) else BetaPrime).unchecked(a, b, scale)

    def _at(self, index: Any) -> Any:
        return self.simplest(*super()._at(index).parameters.values())

    def _either(self, value: Callable[[Transformed], Array]) -> Array:
        each = (value(x.unchecked(self.a, self.b, self.scale)) for x in (ScaledBeta, BetaPrime))
        return np.where(self.bounded > 0, next(each), next(each))

    def _support(self) -> tuple[float, Array]:
        return 0.0, np.where(self.bounded > 0, self.scale, np.inf)

    def _log_density(self, x: Array) -> Array:
        return self._either(lambda dist: dist._log_density(x))

    def _tail(self, upper: bool, x: Array) -> Array:
        return self._either(lambda dist: dist._tail(upper, x))

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._either(lambda dist: dist._quantile(upper, p))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._either(lambda dist: dist._draw(rng, shape))

    def _mean(self) -> Array:
        return self._either(lambda dist: dist._mean())

    def _standard_deviation(self) -> Array:
        return self._either(lambda dist: dist._standard_deviation())

    def _mode(self) -> Array:
        return self._either(lambda dist: dist._mode())

    def _entropy(self) -> Array:
        return self._either(lambda dist: dist._entropy())

    def _densest(self, level: Array) -> list[Interval]:
        lower, upper = self._either(lambda dist: np.array(dist._densest(level)[0]))
        return [(lower, upper)]
