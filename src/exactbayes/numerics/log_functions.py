"""Logarithms of special functions, where the function itself would overflow or cancel."""

from typing import Any

import numpy as np
from scipy import special

from exactbayes.numerics.special import stirling_series


def log_bessel(order: Any, x: Any) -> Any:
    scaled = special.ive(order, x)
    # SciPy gives up beyond 1e9, where the leading term is enough.
    return np.abs(x) + np.where(np.abs(x) > 1e9, -np.log(2 * np.pi * np.abs(x)) / 2, np.log(scaled))


def log_sum(a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b)). NumPy's own is five times slower, since it is not vectorised."""
    larger = np.maximum(a, b)
    # Equal infinities have no gap, and `fmin` reads that as 0.
    gap = np.fmin(np.minimum(a, b) - larger, 0)
    # Underflow makes both functions several times slower, and so small a part would be lost anyway.
    if np.size(gap) > 1000 and np.abs(larger).min() > 1e-20:
        np.maximum(gap, -100.0, out=gap)
    return larger + np.log1p(np.exp(gap))


def log_gap(a: Any, b: Any) -> Any:
    """log |exp(a) − exp(b)|. Each form keeps the digits that the other loses (Mächler, 2012)."""
    larger = np.maximum(a, b)
    gap = np.fmin(np.minimum(a, b) - larger, 0)
    return larger + np.where(gap < -1, np.log1p(-np.exp(gap)), np.log(-np.expm1(gap)))


def log_complement(x: Any, gap: Any = None) -> Any:
    """log |1 − x|. `gap` is 1 − x, if that is known to more digits than subtraction leaves."""
    return np.where(np.abs(x) < 0.5, np.log1p(-x), np.log(np.abs(1 - x if gap is None else gap)))


def log_complement_of_power(base: Any, power: Any, log_base: Any) -> Any:
    """log |1 − base**power|, given also log |base|."""
    return np.where(base > 0, log_gap(0.0, power * log_base), np.log(np.abs(1 - base**power)))


def log_rising(a: Any, step: Any, log_a: Any) -> Any:
    """log Γ(a + step) − log Γ(a), also where only the log of a is within the floats."""
    b = a + step
    large = (b - 0.5) * np.log1p(step / a) - step + stirling_series(b) - stirling_series(a)
    large = step * log_a + np.where(np.isinf(a), 0, large)
    small = special.gammaln(b) - special.gammaln(a + 1) + log_a
    return np.where(step == 0, 0.0, np.where(np.minimum(a, b) > 15, large, small))


def gumbel_score(shape: Any, z: Any) -> Any:
    """log(1 + shape·z) / shape, which is z at a shape of 0 and infinite beyond the support."""
    return np.where(shape == 0, z, np.log1p(np.maximum(shape * z, -1)) / shape)


def log_extreme_value(shape: Any, z: Any) -> Any:
    """The log density of a standard generalised extreme value."""
    y = gumbel_score(shape, z)
    return np.where(np.isinf(y), -np.inf, -(1 + shape) * y - np.exp(-y))
