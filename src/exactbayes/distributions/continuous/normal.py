"""The normal distribution."""

from collections.abc import Callable
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from exactbayes.distributions.batch import Batch, named, one_of
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.special import LOG_TWO_PI

# Each way to give a spread, and the standard deviation that it means.
_SIGMAS: dict[str, Callable[[Array], Array]] = {
    "sigma": lambda x: x,
    "sd": lambda x: x,
    "variance": np.sqrt,
    "precision": lambda x: 1 / np.sqrt(x),
}


class NormalParameters(Batch):
    """A normal's mean and standard deviation, under any of the keywords that a model takes."""

    domains: ClassVar[dict[str, Domain]] = {"mu": REAL, "sigma": POSITIVE}
    positional = 2
    mu: Array
    sigma: Array

    def __init__(
        self,
        mu: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        sd: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
        kind = type(self)
        keyword, given = one_of(
            kind, 1.0, sigma=sigma, sd=sd, variance=variance, precision=precision
        )
        name = f"{kind.__name__} parameter {keyword}"
        if isinstance(given, Real) and given == (0 if keyword == "precision" else np.inf):
            raise ModelError(
                f"{name} = {given}; it must be {POSITIVE.words}. For a prior of infinite width, "
                f"use 'flat'{'' if kind is Normal else ' for the logarithm, which is 1/x'}."
            )
        spread = _SIGMAS[keyword](POSITIVE.require(name, given))
        super().__init__(one_of(kind, 0.0, mu=mu, mean=mean)[1], spread)


@named
class Normal(NormalParameters, Symmetric):
    """Mean `mu` and standard deviation `sigma`, or else a named `variance` or `precision`.

    >>> print("%.2f %.2f" % Normal(0, 1).interval(0.95))
    -1.96 1.96
    """

    def _frame(self) -> tuple[Array, Array]:
        return self.mu, self.sigma

    def _log_density(self, x: Array) -> Array:
        return -(self._standardised(x) ** 2 + LOG_TWO_PI) / 2 - np.log(self.sigma)

    def log_shape(self, offset: Array) -> Array:
        return -0.5 * (offset / self.sigma) ** 2

    def _beyond(self, distance: Array) -> Array:
        return ndtr(-distance)

    def _distance(self, p: Array) -> Array:
        return -ndtri(p)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.normal(self.mu, self.sigma, shape)

    def _mean(self) -> Array:
        return self._mode()

    def _standard_deviation(self) -> Array:
        return self.sigma.copy()

    def _entropy(self) -> Array:
        return (1 + LOG_TWO_PI) / 2 + np.log(self.sigma)
