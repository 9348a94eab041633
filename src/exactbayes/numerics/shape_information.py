"""The Fisher information of gamma and beta shapes, in forms that do not cancel.

Differences of the trigamma function ψ′ lose every digit when the shapes are far apart or large.
So ψ′ is split as 1/x + 1/(2x²) + a remainder, and the first two parts are differenced by hand.
"""

import numpy as np

from exactbayes.numerics.arrays import Array, mend

# Shapes are moved this far up by the recurrence, into the range of the asymptotic series.
_STEPS = 10
# ψ′(x) − 1/x − 1/(2x²), in the powers x⁻³, x⁻⁵, ...
_SERIES = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_LIMITS = (1e-60, 1e60)


def _remainder(x: Array) -> Array:
    """ψ′(x) − 1/x − 1/(2x²), as a sum of positive terms."""
    steps = sum(0.5 / ((x + k) * (x + k + 1)) ** 2 for k in range(_STEPS))
    u = 1 / (x + _STEPS)
    return np.asarray(steps + u**3 * np.polynomial.polynomial.polyval(u * u, _SERIES))


def _remainder_drop(x: Array, step: Array) -> Array:
    """The remainder at x, less that at x + step."""
    falls = [np.log1p(step / (x + k)) for k in range(_STEPS + 1)]
    steps = sum(
        -0.5 * np.expm1(-2 * (falls[k] + falls[k + 1])) / ((x + k) * (x + k + 1)) ** 2
        for k in range(_STEPS)
    )
    u = 1 / (x + _STEPS)
    terms = (
        c * u ** (2 * k + 3) * np.expm1(-(2 * k + 3) * falls[-1]) for k, c in enumerate(_SERIES)
    )
    return np.asarray(steps - sum(terms))


def _excess_drop(x: Array, step: Array) -> Array:
    """ψ′ − 1/x at x, less that at x + step."""
    total = x + step
    return step / total * (1 / x + 1 / total) / (2 * x) + _remainder_drop(x, step)


def log_information(a: Array, b: Array) -> Array:
    """log(ψ′(a) − ψ′(a + b)): the information about a."""
    a, b = np.clip(a, *_LIMITS), np.clip(b, *_LIMITS)
    return np.asarray(np.log(b / (a + b) / a + _excess_drop(a, b)))


def log_determinant(a: Array, b: Array) -> Array:
    """log(ψ′(a) ψ′(b) − ψ′(a + b) (ψ′(a) + ψ′(b)))."""
    small, large = np.clip(np.minimum(a, b), *_LIMITS), np.clip(np.maximum(a, b), *_LIMITS)
    total = small + large
    # With e = ψ′ − 1/x, the terms in 1/x alone cancel exactly.
    e_small, e_large, e_total = (0.5 / x**2 + _remainder(x) for x in (small, large, total))
    drop = _excess_drop(large, small)
    own = e_small * (small / total / large + drop) + drop / small
    return np.asarray(np.log(own - e_total / large - e_large * (1 / total + e_total)))


def _within_limits(log_x: Array) -> Array:
    return np.asarray(np.clip(log_x, *np.log(_LIMITS)))


def log_excess_by_logs(log_x: Array) -> Array:
    """log(ψ′(x) − 1/x), given log x. Beyond either limit the excess is a multiple of 1/x²."""
    x = np.exp(_within_limits(log_x))
    return np.asarray(np.log(0.5 + x * x * _remainder(x)) - 2 * log_x)


def log_trigamma_by_logs(log_x: Array) -> Array:
    """log ψ′(x), given log x."""
    return np.asarray(np.logaddexp(-log_x, log_excess_by_logs(log_x)))


def log_determinant_by_logs(log_a: Array, log_b: Array) -> Array:
    """`log_determinant`, given log a and log b."""

    def trend(log_a: Array, log_b: Array) -> Array:
        """Beyond the limits, the determinant is a multiple of (1 + 1/s) / (a b s) for s = a + b."""
        log_total = np.logaddexp(log_a, log_b)
        return np.asarray(np.logaddexp(0, -log_total) - log_total - log_a - log_b)

    def moved(log: Array, a: Array, b: Array) -> Array:
        return log + (trend(a, b) - trend(_within_limits(a), _within_limits(b)))

    log_a, log_b = np.broadcast_arrays(log_a, log_b)
    near_a, near_b = _within_limits(log_a), _within_limits(log_b)
    log = log_determinant(np.exp(near_a), np.exp(near_b))
    return mend(log, (near_a != log_a) | (near_b != log_b), moved, log, log_a, log_b)
