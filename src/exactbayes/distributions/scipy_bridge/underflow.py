"""SciPy takes many a log density as the log of the density, which underflows near e⁻⁷⁴⁵.

The common ones are written out here. For the rest, the places where the density gives out are
found, so that underflow is not mistaken for an end of the support.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import i0e

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI


def _log_normal(z: Array) -> Array:
    return -(z * z + LOG_TWO_PI) / 2


# Of the standard form inside its support, by SciPy's names for the distribution and its shapes.
LOG_DENSITIES: dict[str, Callable[..., Array]] = {
    "foldnorm": lambda z, c: np.logaddexp(_log_normal(z - c), _log_normal(z + c)),
    "hypsecant": lambda z: np.log(2 / np.pi) - np.logaddexp(z, -z),
    "invweibull": lambda z, c: np.log(c) - (c + 1) * np.log(z) - z**-c,
    "johnsonsu": lambda z, a, b: np.log(b / np.hypot(z, 1)) + _log_normal(a + b * np.arcsinh(z)),
    "laplace": lambda z: -np.abs(z) - np.log(2),
    "levy_l": lambda z: (1 / z - LOG_TWO_PI - 3 * np.log(-z)) / 2,
    "moyal": lambda z: -(z + np.exp(-z) + LOG_TWO_PI) / 2,
    "rice": lambda z, b: np.log(z * i0e(z * b)) - (z - b) ** 2 / 2,
}
