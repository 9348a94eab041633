"""Gamma and beta variables on a log scale, where their densities are log-concave.

Each variate t is centred on its own mode. Every named continuous distribution but the normal is
a monotone function of one of them, so tails, quantiles and HDIs are each solved once.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.beta_inverse import is_ordinary, lower_quantile
from exactbayes.numerics.special import (
    digamma_gap,
    exp_excess,
    log_gamma_peak,
    log_ratio,
    times_exp,
)

# Below this, arguments and results of SciPy's functions lose digits to underflow.
TINY = 1e-280
# Terms of a log density up to this size may cancel: that costs it only a few roundings.
_HARMLESS_TERM = 32.0


class Variate(ABC):
    """A log-concave density on the real line with its mode at 0. Methods take the shapes last."""

    # SciPy's tails hold 1e-11 until the smallest shape passes this.
    library_limit: float

    @abstractmethod
    def reciprocals(self, *shapes: Array) -> tuple[Array, Array]:
        """1/a and 1/b, where the left tail falls like exp(a·t) and the right like exp(−b·t)."""

    @abstractmethod
    def log_peak(self, *shapes: Array) -> Array:
        """The log density at the mode."""

    @abstractmethod
    def fall(self, t: Array, *shapes: Array) -> Array:
        """How far the log density at t lies below its peak."""

    @abstractmethod
    def slope(self, t: Array, *shapes: Array) -> Array:
        """The derivative of the log density."""

    @abstractmethod
    def curvature(self, t: Array, *shapes: Array) -> Array:
        """Minus the second derivative of the log density."""

    @abstractmethod
    def entropy(self, *shapes: Array) -> Array:
        """The differential entropy of t."""

    @abstractmethod
    def library_tail(self, upper: bool, t: Array, *shapes: Array) -> Array:
        """SciPy's tail probability, or 0 where its argument underflows."""

    @abstractmethod
    def library_quantile(self, upper: bool, p: Array, *shapes: Array) -> Array:
        """SciPy's quantile: only a first guess, since it can be far off."""

    def quick_quantile(self, upper: bool, p: Array, *shapes: Array) -> Array:
        """A quantile for p ≤ ½ that needs no check, or NaN where there is none."""
        return _unknown(p)

    def quick_interval(self, p: Array, *shapes: Array) -> tuple[Array, Array]:
        """The lower and the upper `quick_quantile`."""
        return self.quick_quantile(False, p, *shapes), self.quick_quantile(True, p, *shapes)

    def log_density(self, t: Array, *shapes: Array) -> Array:
        return self.log_peak(*shapes) - self.fall(t, *shapes)

    def is_large(self, *shapes: Array) -> Array:
        left, right = self.reciprocals(*shapes)
        return np.less(left + right, 1 / self.library_limit)


class _LogGamma(Variate):
    """t = log(G / a) for G ~ Gamma(a)."""

    library_limit = 5e4

    def reciprocals(self, *shapes: Array) -> tuple[Array, Array]:
        return 1 / shapes[0], 0 * shapes[0]

    def log_peak(self, *shapes: Array) -> Array:
        return log_gamma_peak(shapes[0])

    def fall(self, t: Array, *shapes: Array) -> Array:
        (a,) = shapes
        cancels = (np.abs(t) < 0.1) & (a * np.abs(t) > _HARMLESS_TERM)
        return a * mend(np.expm1(t) - t, cancels, exp_excess, t)

    def slope(self, t: Array, *shapes: Array) -> Array:
        return -shapes[0] * np.expm1(t)

    def curvature(self, t: Array, *shapes: Array) -> Array:
        return shapes[0] * np.exp(t)

    def entropy(self, *shapes: Array) -> Array:
        (a,) = shapes
        return a * digamma_gap(a) - log_gamma_peak(a)

    def library_tail(self, upper: bool, t: Array, *shapes: Array) -> Array:
        x = times_exp(shapes[0], t)
        return (special.gammaincc if upper else special.gammainc)(shapes[0], x) * (x > TINY)

    def library_quantile(self, upper: bool, p: Array, *shapes: Array) -> Array:
        (a,) = shapes
        return np.log((special.gammainccinv if upper else special.gammaincinv)(a, p) / a)


class _LogitBeta(Variate):
    """t = logit X − log(a / b) for X ~ Beta(a, b). Swapping a and b negates it."""

    library_limit = 1e6

    def reciprocals(self, *shapes: Array) -> tuple[Array, Array]:
        return 1 / shapes[0], 1 / shapes[1]

    def log_peak(self, *shapes: Array) -> Array:
        a, b = shapes
        return log_gamma_peak(a) + log_gamma_peak(b) - log_gamma_peak(a + b)

    def fall(self, t: Array, *shapes: Array) -> Array:
        a, b = shapes
        log_x, log_y = _log_share(t, a, b), _log_share(-t, b, a)
        first = a * log_x
        return mend(
            -first - b * log_y,
            np.abs(first) > _HARMLESS_TERM,
            lambda a, b, log_x, log_y: a * exp_excess(log_x) + b * exp_excess(log_y),
            a,
            b,
            log_x,
            log_y,
        )

    def slope(self, t: Array, *shapes: Array) -> Array:
        a, b = shapes
        return -a * np.expm1(_log_share(t, a, b))

    def curvature(self, t: Array, *shapes: Array) -> Array:
        a, b = shapes
        return (a + b) * beta_value(t, a, b) * beta_value(-t, b, a)

    def entropy(self, *shapes: Array) -> Array:
        a, b = shapes
        return LOG_GAMMA.entropy(a) + LOG_GAMMA.entropy(b) - LOG_GAMMA.entropy(a + b)

    def library_tail(self, upper: bool, t: Array, *shapes: Array) -> Array:
        a, b = shapes
        if upper:
            t, a, b = -t, b, a
        x, y = beta_value(t, a, b), beta_value(-t, b, a)
        tail = choose(y > 0.02, _beta_tail_from_x, _beta_tail_from_y, a, b, x, y)
        return tail * ((x > TINY) & (y > TINY))

    def library_quantile(self, upper: bool, p: Array, *shapes: Array) -> Array:
        a, b = shapes
        if upper:
            return -self.library_quantile(False, p, b, a)
        # With one shape far above the other SciPy stalls, and the gamma limit is close.
        return choose((a > 1e6 * (b + 1)) | (b > 1e6 * (a + 1)), _gamma_limit, _beta_guess, p, a, b)

    def quick_quantile(self, upper: bool, p: Array, *shapes: Array) -> Array:
        a, b = shapes[::-1] if upper else shapes
        t = choose(is_ordinary(p, a, b), lower_quantile, _unknown, p, a, b)
        return -t if upper else t

    def quick_interval(self, p: Array, *shapes: Array) -> tuple[Array, Array]:
        """On a small batch the cost is NumPy's for each call, so both ends share their calls."""
        a, b = shapes
        if not (a.ndim or b.ndim) and is_ordinary(p, a, b):
            p, a, b = float(p), float(a), float(b)
            return lower_quantile(p, a, b), -lower_quantile(p, b, a)
        if not a.ndim or a.shape != b.shape:
            return super().quick_interval(p, a, b)
        t = self.quick_quantile(False, p, np.array([a, b]), np.array([b, a]))
        return (t[0], -t[1]) if t.ndim else (t, t)


def _unknown(*_: Array) -> Array:
    return np.float64(np.nan)


def beta_value(t: Array, a: Array, b: Array) -> Array:
    """The beta variable at t."""
    x = a / (a + b * np.exp(-t))
    return mend(x, x < TINY, lambda t, a, b: np.exp(t + np.log(a / b)), t, a, b)


def beta_variate(x: Array, y: Array, a: Array, b: Array) -> Array:
    """The t at which the beta variable has odds x : y."""
    t = log_ratio(x * b, y * a)
    out_of_range = ~((np.minimum(x * b, y * a) > TINY) & np.isfinite(t))
    return mend(t, out_of_range, lambda x, y, a, b: log_ratio(x, y) - np.log(a / b), x, y, a, b)


def _log_share(t: Array, a: Array, b: Array) -> Array:
    """log(X / E X) at t."""
    change = b / (a + b) * np.expm1(-t)
    return mend(
        -np.log1p(change),
        (change < -0.5) | (change > 1e300),
        lambda t, a, b: -np.logaddexp(-np.log1p(b / a), -np.log1p(a / b) - t),
        t,
        a,
        b,
    )


def _beta_tail_from_x(a: Array, b: Array, x: Array, y: Array) -> Array:
    return special.betainc(a, b, x)


def _beta_tail_from_y(a: Array, b: Array, x: Array, y: Array) -> Array:
    # betaincc is five times slower, so it is kept for where the subtraction loses digits.
    tail = 1 - special.betainc(b, a, y)
    return mend(tail, tail < 0.02, special.betaincc, b, a, y)


def _beta_guess(p: Array, a: Array, b: Array) -> Array:
    x = special.betaincinv(a, b, p)
    return np.log(x * b / ((1 - x) * a))


def _gamma_limit(p: Array, a: Array, b: Array) -> Array:
    return choose(
        a < b,
        lambda p, a, b: LOG_GAMMA.library_quantile(False, p, a),
        lambda p, a, b: -LOG_GAMMA.library_quantile(True, p, b),
        p,
        a,
        b,
    )


LOG_GAMMA = _LogGamma()
LOGIT_BETA = _LogitBeta()
