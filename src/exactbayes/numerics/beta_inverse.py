"""Ordinary beta quantiles from one value of the incomplete beta function F.

The start is the Cornish–Fisher expansion of Fisher's z, which is half the log-odds. The step from
there is the Taylor series of the quantile function, or Schröder's method, of order 7. With f the
density of the log-odds, h the slope of −log f, and r = (p − F) / f, the step is

    Σ Pₙ rⁿ / n!,  where P₁ = 1 and Pₙ₊₁ = Pₙ′ + n h Pₙ.

It stands if the terms left out are below 3e-15, so the error is that of SciPy's `betainc`. SciPy's
`betaincinv` takes three times as long, and can be far off, so its answers need a check besides.
"""

from functools import partial

import numpy as np
from scipy.special import betainc, betaln, ndtri

from exactbayes.numerics.arrays import Array, mend

# Outside these the start is poor, or `betainc` loses digits.
_LEAST_SHAPE, _MOST_TOTAL, _MOST_RATIO, _LEAST_TAIL = 1.0, 1e5, 1e3, 1e-6
# In units over which the density changes by a factor of e. The first term left out is about a
# seventh of the step's seventh power.
_LONGEST_STEP = 0.01
_MOST_STEPS = 3


def is_ordinary(p: Array, a: Array, b: Array) -> Array:
    shapes = (a >= _LEAST_SHAPE) & (b >= _LEAST_SHAPE) & (a + b <= _MOST_TOTAL)
    return shapes & (a <= _MOST_RATIO * b) & (b <= _MOST_RATIO * a) & (p >= _LEAST_TAIL)


def lower_quantile(p: Array, a: Array, b: Array) -> Array:
    """t = logit x − log(a / b), with probability p below it. NaN where the steps do not settle."""
    z, left, right = _plain(ndtri(p)), 1 / a, 1 / b
    w, s, d = z * z, left + right, right - left
    e = d * d / s
    by_s = (w + 3) / 48 + s * ((w * (w + 20) + 15) / 7680) + e * ((w * (w + 44) + 183) / 11520)
    by_e = (w + 11) / 144 + e * ((w * (9 * w - 284) - 1513) / 622080)
    skew = (w + 2) / 6 + s * ((w * (w + 9) + 8) / 240) - e * ((w * (3 * w + 7) - 16) / 6480)
    return _stepped(_MOST_STEPS, z * s**0.5 * (1 + s * by_s + e * by_e) + d * skew, p, a, b)


def _stepped(steps: int, t: Array, p: Array, a: Array, b: Array) -> Array:
    x = _plain(a / (a + b * np.exp(-t)))
    # The step starts from x as it was rounded, so that rounding costs nothing.
    y, n = 1 - x, a + b
    r = _plain((p - betainc(a, b, x)) * np.exp(betaln(a, b) - a * np.log(x) - b * np.log(y)))
    # h and its first four derivatives, each times the power of r that it comes with.
    spread, square = x * y, r * r
    h, h1 = (n * x - a) * r, n * spread * square
    h2 = h1 * (y - x) * r
    h3, h4 = h1 * square * (1 - 6 * spread), h2 * square * (1 - 12 * spread)
    # The series, by powers of h.
    constant = 1 + h1 * (1 / 6 + h1 * (7 / 120) + h2 * (5 / 144)) + h2 / 24 + h3 / 120 + h4 / 720
    linear = 1 / 2 + h1 * (7 / 24 + h1 * (127 / 720)) + h2 * (11 / 120) + h3 / 45
    quadratic = 1 / 3 + h1 * (23 / 60) + h2 * (101 / 720)
    rest = 1 / 4 + h1 * (163 / 360) + h * (1 / 5 + h / 6)
    t = np.log(np.divide(x * b, y * a)) + r * (constant + h * (linear + h * (quadratic + h * rest)))
    if (is_settled := h * h + h1 <= _LONGEST_STEP**2) is True:
        return t
    again = partial(_stepped, steps - 1) if steps > 1 else lambda t, *_: np.nan * t
    return mend(t, np.logical_not(is_settled), again, t, p, a, b)


def _plain(x: Array) -> Array:
    """One number as Python's float, whose arithmetic is several times quicker than NumPy's."""
    return x if x.ndim else float(x)
