"""The double Pareto distribution: the predictive when the end of a support is unknown."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Continuous, Interval
from exactbayes.distributions.batch import named
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, Domain
from exactbayes.numerics.roots import solve_increasing
from exactbayes.numerics.special import log_ratio, times_exp


@named
class DoublePareto(Continuous):
    """Density ∝ x^(below − 1) up to `scale`, and x^−(above + 1) from there on.

    >>> print(DoublePareto(1, 3, scale=2).cdf(2))
    0.75
    """

    domains: ClassVar[dict[str, Domain]] = {"below": POSITIVE, "above": POSITIVE, "scale": POSITIVE}
    positional = 2
    below: Array
    above: Array
    scale: Array

    def __init__(self, below: ArrayLike, above: ArrayLike, *, scale: ArrayLike = 1.0) -> None:
        super().__init__(below, above, scale)

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def landmarks(self) -> Array:
        return np.ravel(self.scale)

    def _log_height(self) -> Array:
        """The log density at `scale`."""
        return -np.log(1 / self.below + 1 / self.above) - np.log(self.scale)

    def _log_density(self, x: Array) -> Array:
        t = log_ratio(x, self.scale)
        slope = np.where(t < 0, self.below - 1, -self.above - 1)
        return np.where(x >= 0, self._log_height() + np.where(slope == 0, 0, slope * t), -np.inf)

    def _sides(self, upper: bool) -> tuple[Array, Array, Array, Array]:
        """The exponent on this tail's side and on the other, and then the mass on each."""
        own, other = (self.above, self.below) if upper else (self.below, self.above)
        return own, other, other / (own + other), own / (own + other)

    def _tail(self, upper: bool, x: Array) -> Array:
        own, other, own_mass, other_mass = self._sides(upper)
        outward = log_ratio(np.maximum(x, 0), self.scale) * (1 if upper else -1)
        across = own_mass - other_mass * np.expm1(other * outward)
        across = np.where(across < 0.5, across, 1 - other_mass * np.exp(other * outward))
        return np.where(outward >= 0, own_mass * np.exp(-own * outward), across)

    def _quantile(self, upper: bool, p: Array) -> Array:
        own, other, own_mass, _ = self._sides(upper)
        across = (np.log1p(-p) + np.log1p(other / own)) / other
        outward = np.where(p <= own_mass, np.log(own_mass / p) / own, across)
        return times_exp(self.scale, outward if upper else -outward)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        up, down = rng.standard_exponential((2, *shape))
        return np.asarray(times_exp(self.scale, up / self.above - down / self.below))

    def _mean(self) -> Array:
        finite = self.scale * (self.below / (self.below + 1)) * (self.above / (self.above - 1))
        return np.where(self.above > 1, finite, np.inf)

    def _standard_deviation(self) -> Array:
        # The relative variances of the two independent factors.
        down, up = 1 / (self.below * (self.below + 2)), 1 / (self.above * (self.above - 2))
        return np.where(self.above > 2, self._mean() * np.sqrt(down + up + down * up), np.inf)

    def _mode(self) -> Array:
        return np.where(self.below > 1, self.scale, 0.0)

    def _entropy(self) -> Array:
        return 1 + 1 / self.above - 1 / self.below - self._log_height()

    def _densest(self, level: Array) -> list[Interval]:
        peaked, above = self.below > 1, self.above
        below = np.where(peaked, self.below, 2.0)
        drop = solve_increasing(_excess_mass, level, level, below, above, np.log1p(-level))
        lower = np.where(peaked, times_exp(self.scale, -drop / (below - 1)), 0.0)
        upper = times_exp(self.scale, drop / (above + 1))
        return [(lower, np.where(peaked, upper, self._quantile(False, level)))]


def _excess_mass(
    drop: Array, below: Array, above: Array, log_outside: Array
) -> tuple[Array, Array]:
    """For the interval whose ends have a log density that is `drop` under the peak."""
    left_rate, right_rate = below / (below - 1), above / (above + 1)
    left = -np.log1p(below / above) - left_rate * drop
    right = -np.log1p(above / below) - right_rate * drop
    log_tails = np.logaddexp(left, right)
    slope = left_rate * np.exp(left - log_tails) + right_rate * np.exp(right - log_tails)
    return log_outside - log_tails, slope
