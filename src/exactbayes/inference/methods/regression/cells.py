"""What one row adds to a regression's log likelihood, as a concave function of its residual z.

A success is a latent value below the predictor, and a Poisson count y is y extreme values, so all
the forms are made of the same few functions. Each may overwrite z, to stay within the cache.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI

Cell = Callable[..., Array]
# An interval narrower than this is its width times the density, to within 1e-9.
_NARROW = 1e-4
_LARGEST_EXPONENT = 700.0


def logistic_tail(z: Array) -> Array:
    if z.size and z.max() > _LARGEST_EXPONENT:
        return -np.logaddexp(0, z)
    return np.negative(np.log1p(np.exp(z, out=z), out=z), out=z)


def _logistic_density(z: Array) -> Array:
    z = -np.abs(z, out=z)
    return z - 2 * np.log1p(np.exp(z))


def _normal_tail(z: Array) -> Array:
    return log_ndtr(np.negative(z, out=z), out=z)


def normal_square(z: Array) -> Array:
    return np.multiply(np.square(z, out=z), -0.5, out=z)


def _normal_density(z: Array) -> Array:
    return normal_square(z) - LOG_TWO_PI / 2


def least_tail(z: Array) -> Array:
    return np.negative(np.exp(z, out=z), out=z)


def least_density(z: Array) -> Array:
    return np.subtract(z, np.exp(z), out=z)


def gamma_density(z: Array) -> Array:
    """`least_density` plus 1, which keeps its digits near z = 0."""
    return np.subtract(z, np.expm1(z), out=z)


def _greatest_tail(z: Array) -> Array:
    return np.where(z > 40, -z, np.log(-np.expm1(-np.exp(-z))))


def _greatest_density(z: Array) -> Array:
    return least_density(np.negative(z, out=z))


class Noise(NamedTuple):
    """Logs of its density, of P(noise > z), and of P(noise < −z)."""

    density: Cell
    tail: Cell
    other_tail: Cell

    def between(self, z: Array, half: Array) -> Array:
        """Within `half` of z. The difference is taken between the smaller tails."""
        is_high = z > 0
        near, far = (
            np.where(is_high, self.tail(z + x), self.other_tail(x - z)) for x in (-half, half)
        )
        wide = np.where(near > -np.inf, near + np.log(-np.expm1(far - near)), -np.inf)
        return np.where(half < _NARROW / 2, self.density(z) + np.log(2 * half), wide)

    def information(self, z: Array) -> Array:
        """Of a trial that succeeds with the chance P(noise > z)."""
        log = 2 * self.density(z.copy()) - self.tail(z.copy()) - self.other_tail(-z)
        return np.nan_to_num(np.exp(log, out=log), copy=False)

    def mirrored(self) -> "Noise":
        return Noise(partial(_at_opposite, self.density), self.other_tail, self.tail)


def _at_opposite(cell: Cell, z: Array) -> Array:
    return cell(np.negative(z, out=z))


NOISES = {
    "logistic": Noise(_logistic_density, logistic_tail, logistic_tail),
    "normal": Noise(_normal_density, _normal_tail, _normal_tail),
    "least": Noise(least_density, least_tail, _greatest_tail),
    "greatest": Noise(_greatest_density, _greatest_tail, least_tail),
}


def logistic_information(z: Array) -> Array:
    """`Noise.information` in a quarter of the time."""
    odds = np.exp(z)
    odds += 2 + 1 / odds
    return np.reciprocal(odds, out=odds)


def late_tail(z: Array, gap: Array) -> Array:
    """Under a Weibull hazard, of surviving from z − gap to z."""
    return -np.exp(z + np.log(-np.expm1(-gap)))


def late_density(z: Array, gap: Array) -> Array:
    return z + late_tail(z, gap)
