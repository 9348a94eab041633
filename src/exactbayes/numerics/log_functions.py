"""Logarithms of special functions, where the function itself would overflow or cancel."""

from typing import Any

import numpy as np
from scipy import special

from exactbayes.numerics.special import stirling_series


def log_bessel(order: Any, x: Any) -> Any:
    scaled = special.ive(order, x)
    # SciPy gives up beyond 1e9, where the leading term is enough.
    return np.abs(x) + np.where(np.abs(x) > 1e9, -np.log(2 * np.pi * np.abs(x)) / 2, np.log(scaled))


def log_gap(a: Any, b: Any) -> Any:
    """log |exp(a) − exp(b)|. Each form keeps the digits that the other loses."""
    gap = -np.abs(a - b)
    # Below the normal floats, a gap has too few digits to show how a tail falls.
    gap = np.where(gap > -np.finfo(float).tiny, 0.0, gap)
    return np.maximum(a, b) + np.where(gap < -1, np.log1p(-np.exp(gap)), np.log(-np.expm1(gap)))


def log_rising(a: Any, step: Any, log_a: Any) -> Any:
    """log Γ(a + step) − log Γ(a), also where only the log of a is within the floats."""
    b = a + step
    large = (b - 0.5) * np.log1p(step / a) - step + stirling_series(b) - stirling_series(a)
    large = step * log_a + np.where(np.isinf(a), 0, large)
    small = special.gammaln(b) - special.gammaln(a + 1) + log_a
    return np.where(step == 0, 0.0, np.where(np.minimum(a, b) > 15, large, small))
