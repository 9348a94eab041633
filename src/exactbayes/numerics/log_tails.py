"""The log of a gamma tail, from the logs of its arguments, where none of the three is a float."""

import numpy as np
from scipy import special

from exactbayes.numerics.arrays import Array

_FRACTION_DEPTH = 40


def log_gamma_tail(log_shape: Array, log_x: Array) -> Array:
    """log P(X > x) for a gamma variable of rate 1."""
    log_shape, log_x = np.broadcast_arrays(log_shape, log_x)
    # For a tiny shape the tail is proportional to it.
    floored = np.maximum(log_shape, -200.0)
    shape, x = np.exp(floored), np.exp(log_x)
    result = np.asarray(np.log(special.gammaincc(shape, x)))
    if (near := log_x < -600).any():
        a = shape[near]
        log_factorial = np.where(a < 1e-8, -np.euler_gamma * a, special.gammaln(1 + a))
        result[near] = np.log(-np.expm1(a * log_x[near] - log_factorial))
    if (far := (result < -600) & (log_x > floored)).any():
        result[far] = _by_fraction(shape[far], x[far], log_x[far])
    if (huge := np.maximum(floored, log_x) > 600).any():
        result[huge] = np.where(log_x > floored, -np.inf, 0.0)[huge]
    return result + (log_shape - floored)


def _by_fraction(a: Array, x: Array, log_x: Array) -> Array:
    """Legendre's continued fraction, which converges fast this far above the mean."""
    rest = np.zeros_like(x)
    for k in range(_FRACTION_DEPTH, 0, -1):
        rest = k * (k - a) / (x - a + (2 * k + 1) - rest)
    return np.asarray(a * log_x - x - special.gammaln(a) - np.log(x - a + 1 - rest))
