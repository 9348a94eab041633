"""The generalised extreme-value distribution: the limit of the largest of many values."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel, gammaln, zeta

from exactbayes.distributions.base import Continuous, Interval
from exactbayes.distributions.batch import named
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.log_functions import gumbel_score, log_extreme_value
from exactbayes.numerics.roots import solve_increasing

# log Γ(1 − x) = γx + x²·Σ ζ(k + 2) xᵏ / (k + 2). Below this size the series keeps every digit.
_SMALL = 0.2
_SERIES = (zeta(np.arange(2, 28)) / np.arange(2, 28))[::-1]


def _curvature(x: Array) -> Array:
    """(log Γ(1 − x) − γx) / x²."""
    direct = (gammaln(1 - x) - np.euler_gamma * x) / (x * x)
    return np.where(np.abs(x) < _SMALL, np.polyval(_SERIES, x), direct)


@named
class GeneralisedExtremeValue(Continuous):
    """P(X ≤ x) = exp(−(1 + shape·z)^(−1/shape)), for z = (x − location) / scale.

    A positive shape is a heavy upper tail, 0 is Gumbel's distribution, and a negative one has an
    upper end. SciPy's `genextreme` has the opposite sign.

    >>> print(GeneralisedExtremeValue(10, 2, -0.5).support()[1])
    14.0
    """

    domains: ClassVar[dict[str, Domain]] = {"location": REAL, "scale": POSITIVE, "shape": REAL}
    positional = 3
    location: Array
    scale: Array
    shape: Array

    def __init__(self, location: ArrayLike, scale: ArrayLike, shape: ArrayLike) -> None:
        super().__init__(location, scale, shape)

    def _score(self, x: Array) -> Array:
        """The standard Gumbel value that has the same CDF."""
        return gumbel_score(self.shape, (x - self.location) / self.scale)

    def _at_score(self, y: Array) -> Array:
        z = np.where(self.shape == 0, y, np.expm1(self.shape * y) / self.shape)
        return self.location + self.scale * z

    def _support(self) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            return self._at_score(-np.inf), self._at_score(np.inf)

    def _log_density(self, x: Array) -> Array:
        log = log_extreme_value(self.shape, (x - self.location) / self.scale)
        at_top = np.where(self.shape < -1, np.inf, 0.0)
        return np.where((self.shape <= -1) & (x == self._support()[1]), at_top, log) - np.log(
            self.scale
        )

    def _tail(self, upper: bool, x: Array) -> Array:
        log_cdf = -np.exp(-self._score(x))
        return -np.expm1(log_cdf) if upper else np.exp(log_cdf)

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._at_score(-np.log(-np.log1p(-p) if upper else -np.log(p)))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._at_score(rng.gumbel(size=shape)))

    def _mean(self) -> Array:
        slope = np.euler_gamma + self.shape * _curvature(self.shape)
        mean = self.location + self.scale * slope * exprel(self.shape * slope)
        return np.where(self.shape < 1, mean, np.inf)

    def _standard_deviation(self) -> Array:
        excess = 4 * _curvature(2 * self.shape) - 2 * _curvature(self.shape)
        spread = np.exp(gammaln(1 - self.shape)) * np.sqrt(excess * exprel(self.shape**2 * excess))
        return np.where(self.shape < 0.5, self.scale * spread, np.inf)

    def _mode(self) -> Array:
        return self._at_score(-np.log1p(np.maximum(self.shape, -1)))

    def _entropy(self) -> Array:
        return np.log(self.scale) + np.euler_gamma * (1 + self.shape) + 1

    def _densest(self, level: Array) -> list[Interval]:
        """In t = −log CDF the density is t^a·e^−t, so ends in the ratio e^w have a formula."""
        has_peak = self.shape > -1
        power = np.where(has_peak, 1 + self.shape, 1.0)

        def ends(width: Array, power: Array) -> tuple[Array, Array]:
            return power / exprel(-width), power / exprel(width)

        def shortfall(log_width: Array, power: Array, level: Array) -> tuple[Array, Array]:
            width = np.exp(log_width)
            large, small = ends(width, power)
            outside = np.exp(-large) - np.expm1(-small)
            # The ends differ by power·width, and the smaller moves at this rate in log width.
            rate = small * (1 + width / np.expm1(-width))
            slope = np.exp(-large) * (rate + power * width) - np.exp(-small) * rate
            return np.log1p(-level) - np.log(outside), slope / outside

        width = np.exp(solve_increasing(shortfall, np.ones(()), np.ones(()), power, level))
        lower, upper = (self._at_score(-np.log(t)) for t in ends(width, power))
        top = self._support()[1]
        return [
            (np.where(has_peak, lower, self._quantile(True, level)), np.where(has_peak, upper, top))
        ]
