"""Logs of the tails of the gamma, beta and Student distributions, to full relative accuracy.

Each takes logs for arguments that may be outside the floats. SciPy's incomplete functions serve
until they underflow. Beyond that, the tail is its leading term times a series or a continued
fraction (DLMF 8.7.1, 8.9.2 and 8.17.22), which converges in a few steps so far from the mean.
"""

import numpy as np
from scipy import special

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.log_functions import log_gap

_FRACTION_DEPTH = 40
# Below this log, a float is close to underflow.
_LEAST_LOG = -600.0
# Beyond this log, a square overflows.
_LOG_LARGEST_ROOT = 300.0
# For a shape with a smaller log than this, the upper tail is proportional to the shape.
_LEAST_LOG_SHAPE = -200.0
_LOG_FACTORIAL_SERIES = [
    *((-1) ** k * special.zeta(k) / k for k in range(10, 1, -1)),
    -np.euler_gamma,
    0,
]


def _log_of(tail: Array, other_tail: Array) -> Array:
    return np.asarray(np.where(tail > 0.5, np.log1p(-other_tail), np.log(tail)))


def _log_incomplete_gamma(shape: Array, x: Array, upper: bool) -> Array:
    """SciPy's functions are slow, so each point calls only the one for its smaller tail."""
    # Near enough to the median that the larger tail keeps its digits as a complement.
    is_high = x >= np.where(shape > 0.1, shape, np.exp(-0.7 / shape))
    smaller = np.empty(x.shape)
    # SciPy takes a hundred times longer here than elsewhere.
    if (is_slow := is_high & (x < 1.1)).any():
        smaller[is_slow] = _by_series(shape[is_slow], x[is_slow])
    is_usual = is_high & ~is_slow
    smaller[is_usual] = special.gammaincc(shape[is_usual], x[is_usual])
    smaller[~is_high] = special.gammainc(shape[~is_high], x[~is_high])
    return np.where(is_high == upper, np.log(smaller), np.log1p(-smaller))


def _log_leading_term(a: Array, log_x: Array) -> Array:
    """log(xᵃ / a!), with the digits of a small a that 1 + a would lose."""
    of_small = np.polyval(_LOG_FACTORIAL_SERIES, np.minimum(a, 0.02))
    return np.asarray(a * log_x - np.where(a < 0.02, of_small, special.gammaln(1 + a)))


def _by_series(a: Array, x: Array) -> Array:
    """The upper tail, for x up to about 1 (DLMF 8.7.3)."""
    rest, log = np.zeros_like(x), _log_leading_term(a, np.log(x))
    for n in range(19, 0, -1):
        rest = (rest + 1 / (a + n)) * x / -n
    return np.asarray(-np.expm1(log) - a * np.exp(log) * rest)


def log_gamma_tail(log_shape: Array, log_x: Array) -> Array:
    """log P(X > x) for a gamma variable of rate 1."""
    log_shape, log_x = np.broadcast_arrays(log_shape, log_x)
    floored = np.maximum(log_shape, _LEAST_LOG_SHAPE)
    shape, x = np.exp(floored), np.exp(log_x)
    result = _log_incomplete_gamma(shape, x, upper=True)
    if (near := log_x < _LEAST_LOG).any():
        result[near] = log_gap(0.0, _log_leading_term(shape[near], log_x[near]))
    if (far := (result < _LEAST_LOG) & (log_x > floored)).any():
        result[far] = _by_fraction(shape[far], x[far], log_x[far])
    if (huge := np.maximum(floored, log_x) > -_LEAST_LOG).any():
        result[huge] = np.where(log_x > floored, -np.inf, 0.0)[huge]
    return result + (log_shape - floored)


def _by_fraction(a: Array, x: Array, log_x: Array) -> Array:
    """Legendre's continued fraction."""
    rest = np.zeros_like(x)
    for k in range(_FRACTION_DEPTH, 0, -1):
        rest = k * (k - a) / (x - a + (2 * k + 1) - rest)
    return np.asarray(a * log_x - x - special.gammaln(a) - np.log(x - a + 1 - rest))


def log_gamma_cdf(log_shape: Array, log_x: Array) -> Array:
    """log P(X < x) for a gamma variable of rate 1."""
    log_shape, log_x = np.broadcast_arrays(log_shape, log_x)
    shape, x = np.exp(log_shape), np.exp(log_x)
    result = _log_incomplete_gamma(shape, x, upper=False)
    if (far := (result < _LEAST_LOG) | (log_x < _LEAST_LOG)).any():
        a, z = shape[far], x[far]
        # The series is 1 / (1 − z/(a + 1 + z/(a + 2 − (a + 1) z/(a + 3 + ...)))), DLMF 8.9.1.
        rest = np.zeros_like(z)
        for k in range(_FRACTION_DEPTH, 0, -1):
            rest = k * z / (a + 2 * k - (a + k) * z / (a + 2 * k + 1 + rest))
        leading = a * log_x[far] - z - special.gammaln(a + 1)
        result[far] = leading - np.log1p(-z / (a + 1 + rest))
    return result


def log_beta_cdf(a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    """log P(X < x) for a beta variable, given the logs of x and of 1 − x."""
    a, b, log_x, log_rest = np.broadcast_arrays(a, b, log_x, log_rest)
    # The smaller of x and 1 − x has the more digits.
    is_low = log_x < log_rest
    ends = np.where(is_low, a, b), np.where(is_low, b, a), np.exp(np.minimum(log_x, log_rest))
    near, other = special.betainc(*ends), special.betaincc(*ends)
    result = _log_of(np.where(is_low, near, other), np.where(is_low, other, near))
    if (far := (result < _LEAST_LOG) | (log_x < _LEAST_LOG)).any():
        a, b, x = a[far], b[far], np.exp(log_x[far])
        rest = np.zeros_like(x)
        for m in range(_FRACTION_DEPTH, 0, -1):
            odd = -(a + m) / (a + 2 * m) * (a + b + m) / (a + 2 * m + 1) * x
            rest = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / (1 + odd / (1 + rest))
        leading = a * log_x[far] + b * log_rest[far] - np.log(a) - special.betaln(a, b)
        result[far] = leading - np.log1p(-(a + b) * x / (a + 1) / (1 + rest))
    return result


def log_student_tail(df: Array, t: Array, log_size: Array) -> Array:
    """log P(T > t), given also log |t|. Both tails together are a beta CDF at df / (df + t²)."""
    df, t, log_size = np.broadcast_arrays(df, t, log_size)
    size = np.exp(log_size)
    is_cauchy = np.all(df == 1)
    log = np.asarray(np.log(np.arctan2(1, size) / np.pi if is_cauchy else special.stdtr(df, -size)))
    if (far := ~(log > _LEAST_LOG) | (log_size > _LOG_LARGEST_ROOT)).any():
        log_odds = 2 * log_size[far] - np.log(df[far])
        logs = -np.logaddexp(0, log_odds), -np.logaddexp(0, -log_odds)
        log[far] = log_beta_cdf(df[far] / 2, 0.5, *logs) - np.log(2)
    return np.where(t > 0, log, np.log1p(-np.exp(log)))
