"""Densities of shares that sum to 1, held on the last axis, in forms where nothing cancels."""

from collections.abc import Sequence

import numpy as np

from exactbayes.numerics.arrays import Array, choose
from exactbayes.numerics.special import exp_excess, log_gamma_peak, log_poisson, log_ratio


def total_of(x: Array) -> Array:
    """The sum over the last axis, which is kept so that it broadcasts."""
    return x.sum(axis=-1, keepdims=True)


def sum_of_others(x: Array) -> Array:
    """The total less each element. Subtracting would lose small elements beside a huge one."""
    others = np.zeros(x.shape)
    others[..., 1:] = np.cumsum(x[..., :-1], axis=-1)
    others[..., :-1] += np.cumsum(x[..., :0:-1], axis=-1)[..., ::-1]
    return others


def deviance(count: Array, mean: Array) -> Array:
    """count · log(count / mean) − count + mean: how far a log likelihood is below its peak."""
    return choose(
        count > 0,
        lambda k, mean: k * exp_excess(log_ratio(mean, k)),
        lambda k, mean: mean + k,
        count,
        mean,
    )


def log_dirichlet(p: Array, alpha: Array) -> Array:
    """The Dirichlet log density at shares that are at least 0 and sum to 1."""
    total = total_of(alpha)
    inside = log_gamma_peak(alpha) - deviance(alpha, total * p) - np.log(p)
    on_edge = np.select([alpha < 1, alpha > 1], [np.inf, -np.inf], np.log(total))
    return np.where(p > 0, inside, on_edge).sum(axis=-1) - log_gamma_peak(total)[..., 0]


def log_dirichlet_ratio(alpha: Array, counts: Array) -> tuple[Array, Array]:
    """The posterior mean p, and log(prior / posterior) there.

    Adding the log likelihood at p gives the log evidence, and no term is needlessly large.
    """
    after = alpha + counts
    p = after / total_of(after)
    return p, log_dirichlet(p, alpha) - log_dirichlet(p, after)


def log_multinomial(counts: Sequence[Array], p: Sequence[Array]) -> Array:
    """The multinomial log mass, from an array for each label: Poisson counts, given their total."""
    n = np.asarray(sum(counts))
    each = (log_poisson(*np.broadcast_arrays(k, n * x)) for k, x in zip(counts, p, strict=True))
    return sum(each) - log_poisson(n, n)
