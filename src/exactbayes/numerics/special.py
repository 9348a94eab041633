"""Special functions in forms that stay accurate when their arguments are huge or close."""

import math
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from exactbayes.numerics.arrays import Array, choose, mend

LOG_TWO_PI = math.log(2 * math.pi)

# From here on, the seven terms below leave an error under 1e-16.
STIRLING_START = 10
_STIRLING_TERMS = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_DIGAMMA_TERMS = tuple((2 * k + 1) * term for k, term in enumerate(_STIRLING_TERMS))
_EXP_TERMS = tuple(1 / math.factorial(k) for k in range(2, 12))


def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def stirling_series(x: Any) -> Any:
    """`stirling_error` from `STIRLING_START` on."""
    inverse = 1.0 / x
    return inverse * _polynomial(inverse * inverse, _STIRLING_TERMS)


def stirling_error(x: Array) -> Array:
    """log Γ(x) − ((x − ½) log x − x + ½ log 2π)."""
    return choose(
        np.greater_equal(x, STIRLING_START),
        stirling_series,
        lambda x: gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_TWO_PI / 2,
        x,
    )


def log_gamma_peak(shape: Array) -> Array:
    """log(aᵃ e⁻ᵃ / Γ(a)): the greatest log density of the log of a gamma variable."""
    return (np.log(shape) - LOG_TWO_PI) / 2 - stirling_error(shape)


def digamma_gap(x: Array) -> Array:
    """log x − ψ(x)."""
    return choose(
        np.greater_equal(x, STIRLING_START),
        lambda x: 0.5 / x + _polynomial(1 / (x * x), _DIGAMMA_TERMS) / (x * x),
        lambda x: np.log(x) - digamma(x),
        x,
    )


def exp_excess(t: Array) -> Array:
    """eᵗ − 1 − t."""
    return choose(
        np.abs(t) < 0.1,
        lambda t: t * t * _polynomial(t, _EXP_TERMS),
        lambda t: np.expm1(t) - t,
        t,
    )


def log_ratio(x: Array, y: Array) -> Array:
    """log(x / y), to full relative accuracy near 0 and without overflow."""

    def far_apart(x: Array, y: Array) -> Array:
        direct = np.log(x / y)
        return mend(direct, np.abs(direct) > 700, lambda x, y: np.log(x) - np.log(y), x, y)

    change = (x - y) / y
    return mend(np.log1p(change), (change < -0.9) | (change > 1e300), far_apart, x, y)


def times_exp(scale: Array, t: Array) -> Array:
    """scale · eᵗ, also where eᵗ alone is out of range."""
    return mend(scale * np.exp(t), np.abs(t) > 700, lambda s, t: np.exp(np.log(s) + t), scale, t)


def log_gamma_ratio(shape: Array, step: float) -> Array:
    """log(Γ(a + s) / (Γ(a) aˢ)), which tends to 0 as a grows."""
    growth = log_ratio(shape + step, shape)
    growth = mend(growth, shape > 4 * abs(step), lambda a: np.log1p(step / a), shape)
    stirling = stirling_error(shape + step) - stirling_error(shape)
    return (step - 0.5) * growth - shape * exp_excess(growth) + stirling


def log_poisson(count: Array, mean: Array) -> Array:
    """log(meanᵏ e⁻ᵐᵉᵃⁿ / k!) for any real k ≥ 0, written about its peak so that nothing cancels."""

    def positive(k: Array, mean: Array) -> Array:
        at_peak = -(np.log(k) + LOG_TWO_PI) / 2 - stirling_error(k)
        return at_peak + k * log_ratio(mean, k) - (mean - k)

    return choose(np.greater(count, 0), positive, lambda k, mean: k - mean, count, mean)


def log_binomial(successes: Any, failures: Any, p: Any, q: Any) -> Any:
    """The binomial log mass with q = 1 − p: two Poisson counts, given their total."""
    successes, failures, p, q = np.broadcast_arrays(successes, failures, p, q)
    trials = successes + failures
    both = log_poisson(successes, trials * p) + log_poisson(failures, trials * q)
    return both - log_poisson(trials, trials)
