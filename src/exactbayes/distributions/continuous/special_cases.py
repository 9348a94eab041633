"""Well-known priors that are special cases of more general distributions."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Continuous, Interval, Tail
from exactbayes.distributions.batch import Batch, named, one_of
from exactbayes.distributions.continuous.beta import Beta
from exactbayes.distributions.continuous.gamma import Gamma
from exactbayes.distributions.continuous.power_beta_prime import PowerBetaPrime
from exactbayes.distributions.continuous.power_gamma import PowerGamma
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain


def in_general(dist: Batch) -> Batch:
    """The same distribution in the form that the update rules know."""
    if isinstance(dist, Uniform) and (dist.a, dist.b) == (0, 1):
        return Beta(1, 1)
    return dist._general() if isinstance(dist, Exponential) else dist


class _SpecialCase(Continuous):
    """X = shift + stretch · Z, where Z is the general distribution."""

    @abstractmethod
    def _general(self) -> Continuous: ...

    def _frame(self) -> tuple[Array, Array]:
        return np.float64(0), np.float64(1)

    def _placed(self, z: Array) -> Array:
        shift, stretch = self._frame()
        return shift + stretch * z

    def _standard(self, x: Array) -> Array:
        shift, stretch = self._frame()
        return (x - shift) / stretch

    def _log_density(self, x: Array) -> Array:
        return self._general().logpdf(self._standard(x)) - np.log(self._frame()[1])

    def _tail(self, upper: bool, x: Array) -> Array:
        return (self._general().ccdf if upper else self._general().cdf)(self._standard(x))

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._quantiles([(upper, p)])[0]

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        return tuple(map(self._placed, self._general()._quantiles(tails)))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._placed(self._general()._draw(rng, shape))

    def _support(self) -> tuple[Any, Any]:
        lower, upper = map(self._placed, self._general().support())
        return lower, upper

    def _mean(self) -> Array:
        return self._placed(self._general().mean())

    def _standard_deviation(self) -> Array:
        return self._frame()[1] * self._general().standard_deviation()

    def _mode(self) -> Array:
        return self._placed(self._general().mode())

    def _entropy(self) -> Array:
        return self._general().entropy() + np.log(self._frame()[1])

    def _densest(self, level: Array) -> list[Interval]:
        pieces = self._general()._densest(level)
        return [(self._placed(lower), self._placed(upper)) for lower, upper in pieces]


@named
class Exponential(_SpecialCase):
    """Density ∝ exp(−rate · x) on (0, ∞). `scale=` gives its mean instead.

    >>> print(Exponential(4).mean())
    0.25
    """

    domains: ClassVar[dict[str, Domain]] = {"rate": POSITIVE}
    positional = 1
    rate: Array

    def __init__(self, rate: ArrayLike | None = None, *, scale: ArrayLike | None = None) -> None:
        keyword, value = one_of(type(self), None, rate=rate, scale=scale)
        super().__init__(value if keyword == "rate" else 1 / POSITIVE.require("scale", value))

    def _general(self) -> Gamma:
        return Gamma.unchecked(1.0, self.rate)


@named
class Cauchy(_SpecialCase):
    """Density ∝ 1 / (1 + ((x − loc) / scale)²). It has no mean.

    >>> print("%.3f" % Cauchy(1, 2).icdf(0.75))
    3.000
    """

    domains: ClassVar[dict[str, Domain]] = {"loc": REAL, "scale": POSITIVE}
    positional = 2
    loc: Array
    scale: Array

    def __init__(self, loc: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(loc, scale)

    def _general(self) -> StudentT:
        return StudentT.unchecked(1.0, self.loc, self.scale)


class _Half(_SpecialCase):
    domains: ClassVar[dict[str, Domain]] = {"scale": POSITIVE}
    positional = 1
    scale: Array

    def __init__(self, scale: ArrayLike | None = None, *, sigma: ArrayLike | None = None) -> None:
        super().__init__(one_of(type(self), None, scale=scale, sigma=sigma)[1])

    def _frame(self) -> tuple[Array, Array]:
        return np.float64(0), self.scale


@named
class HalfNormal(_Half):
    """The size of a Normal(0, scale) variable.

    >>> print("%.3f" % HalfNormal(1).icdf(0.95))
    1.960
    """

    def _general(self) -> PowerGamma:
        return PowerGamma(0.5, rate=0.5, power=0.5)


@named
class HalfCauchy(_Half):
    """The size of a Cauchy(0, scale) variable. Its median is the scale.

    >>> print("%.3f" % HalfCauchy(2.5).median())
    2.500
    """

    def _general(self) -> PowerBetaPrime:
        return PowerBetaPrime(0.5, 0.5, scale=1.0, power=0.5)


@named
class Uniform(_SpecialCase):
    """A constant density from a to b.

    >>> print(Uniform(2, 6).mean())
    4.0
    """

    domains: ClassVar[dict[str, Domain]] = {"a": REAL, "b": REAL}
    positional = 2
    a: Array
    b: Array

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a, b)
        if not np.all((self.a < self.b) & np.isfinite(self.b / 2 - self.a / 2)):
            raise ModelError(f"Uniform has a = {quote(a)} and b = {quote(b)}; a must be below b.")

    def _general(self) -> Beta:
        return Beta(1, 1)

    def _frame(self) -> tuple[Array, Array]:
        return self.a, self.b - self.a

    def _support(self) -> tuple[Any, Any]:
        return self.a, self.b
