"""Quantiles of a variate, each one checked against its tail probability."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import ndtri

from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.roots import solve_increasing
from exactbayes.numerics.tails import log_tail
from exactbayes.numerics.variates import Variate

# A library quantile stands when its error in t, which is the relative error in x, is below this.
_ACCEPTED_ERROR = 2e-14


def quantile(variate: Variate, upper: bool, p: Array, *shapes: Array) -> Array:
    """The t with probability p above it if `upper`, else below it."""

    def in_small_tail(upper: bool, p: Array, *shapes: Array) -> Array:
        return _completed(variate, variate.quick_quantile(upper, p, *shapes), upper, p, *shapes)

    return choose(
        p > 0.5,
        lambda p, *shapes: in_small_tail(not upper, 1 - p, *shapes),
        partial(in_small_tail, upper),
        p,
        *shapes,
    )


def quantiles(
    variate: Variate, tails: Sequence[tuple[bool, Array]], *shapes: Array
) -> tuple[Array, ...]:
    """One quantile for each (upper, p) pair, where p is one number."""
    match tails:
        case [(first, p), (second, q)] if p == q <= 0.5 and first != second:
            ends = variate.quick_interval(p, *shapes)
            return tuple(_completed(variate, ends[up], up, p, *shapes) for up in (first, second))
    return tuple(quantile(variate, upper, p, *shapes) for upper, p in tails)


def _completed(variate: Variate, t: Array, upper: bool, p: Array, *shapes: Array) -> Array:
    return mend(t, t != t, partial(_searched, variate, upper), p, *shapes)


def _searched(variate: Variate, upper: bool, p: Array, *shapes: Array) -> Array:
    def solved(p: Array, *shapes: Array) -> Array:
        return choose(variate.is_large(*shapes), from_expansion, from_library, p, *shapes)

    def from_expansion(p: Array, *shapes: Array) -> Array:
        return refine(_cornish_fisher(variate, upper, p, *shapes), p, *shapes)

    def from_library(p: Array, *shapes: Array) -> Array:
        t = variate.library_quantile(upper, p, *shapes)
        t = mend(t, ~np.isfinite(t), partial(_cornish_fisher, variate, upper), p, *shapes)
        # In a log-concave tail, log p changes by about 1 or more per standard deviation.
        left, right = variate.reciprocals(*shapes)
        deviation = np.sqrt((left + right) * (1 + left + right))
        error = np.abs(log_tail(variate, upper, t, *shapes) - np.log(p)) * deviation
        return mend(t, ~(error <= _ACCEPTED_ERROR), refine, t, p, *shapes)

    def refine(start: Array, p: Array, *shapes: Array) -> Array:
        left, right = variate.reciprocals(*shapes)
        scale = np.sqrt(np.minimum(left + right, 1))
        return solve_increasing(mismatch, start, scale, np.log(p), *shapes)

    def mismatch(t: Array, log_p: Array, *shapes: Array) -> tuple[Array, Array]:
        tail = log_tail(variate, upper, t, *shapes)
        # Far past any float probability the hazard is lost in rounding, so the solver bisects.
        hazard = np.where(tail > -1e6, np.exp(variate.log_density(t, *shapes) - tail), np.nan)
        return (log_p - tail if upper else tail - log_p), hazard

    def endless(p: Array, *shapes: Array) -> Array:
        return np.full(np.broadcast(p, *shapes).shape, np.inf if upper else -np.inf)[()]

    return choose(p > 0, solved, endless, p, *shapes)


def _cornish_fisher(variate: Variate, upper: bool, p: Array, *shapes: Array) -> Array:
    left, right = variate.reciprocals(*shapes)
    z = -ndtri(p) if upper else ndtri(p)
    return np.sqrt(left + right) * z - (left - right) * (z * z + 2) / 6
