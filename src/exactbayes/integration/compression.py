"""Stand a few weighted rows in for many, where the likelihood is smooth in the row.

A run of sorted values is replaced by its own Gauss rule, whose m nodes sum any polynomial of degree
2m − 1 exactly. The extremes stay as they are, since they decide the tails of a posterior.
"""

import numpy as np

from exactbayes.numerics.arrays import Array

_NODES = 6
_SHORTEST_RUN = 4 * _NODES
_KEPT_AT_EACH_END = 2


def compressed(x: Array, weight: Array, runs_per_doubling: int) -> tuple[Array, Array]:
    """Many short rules, on runs that shrink toward both extremes. `x` is sorted and distinct."""
    ranks = [runs_per_doubling * 2 * _SHORTEST_RUN]
    while ranks[-1] * (1 + 2 / runs_per_doubling) < x.size / 2:
        ranks.append(round(ranks[-1] * 2 ** (1 / runs_per_doubling)))
    if x.size < 8 * ranks[0]:
        return x, weight
    middle = np.linspace(ranks[-1], x.size - ranks[-1], 9).round().astype(np.intp)
    edges = np.unique(np.r_[ranks, middle, x.size - np.array(ranks)])
    inner = slice(edges[0], edges[-1])
    nodes, weights = _gauss_rules(x[inner], weight[inner], np.diff(edges), _NODES)
    return (
        np.concatenate([x[: inner.start], nodes.ravel(), x[inner.stop :]]),
        np.concatenate([weight[: inner.start], weights.ravel(), weight[inner.stop :]]),
    )


def one_rule_each(
    stratum: Array, x: Array, weight: Array, size: int, in_logs: bool
) -> tuple[Array, Array, Array]:
    """One long rule for each stratum that it shortens. Rows are sorted and distinct in each."""
    counts = np.bincount(stratum)
    rank = np.arange(x.size) - (np.cumsum(counts) - counts)[stratum]
    lengths = counts - 2 * _KEPT_AT_EACH_END
    long = lengths > 1.5 * size
    inner = (
        long[stratum] & (rank >= _KEPT_AT_EACH_END) & (rank < (counts - _KEPT_AT_EACH_END)[stratum])
    )
    if not inner.any():
        return stratum, x, weight
    in_logs &= bool(x[inner].min() > 0)
    values = np.log(x[inner]) if in_logs else x[inner]
    nodes, weights = _gauss_rules(values, weight[inner], lengths[long], size)
    stratum = np.append(stratum[~inner], np.flatnonzero(long).repeat(size))
    x = np.append(x[~inner], np.exp(nodes) if in_logs else nodes)
    order = np.lexsort((x, stratum))
    return stratum[order], x[order], np.append(weight[~inner], weights)[order]


def _gauss_rules(x: Array, weight: Array, lengths: Array, size: int) -> tuple[Array, Array]:
    """Lanczos's recurrence on every run at once, then Golub and Welsch's eigenproblem."""
    starts = np.cumsum(lengths) - lengths
    low, width = x[starts], x[starts + lengths - 1] - x[starts]
    s = (x - np.repeat(low, lengths)) / np.repeat(np.where(width > 0, width, 1), lengths)
    total = np.add.reduceat(weight, starts)
    jacobi = np.zeros((starts.size, size, size))
    previous, current = np.zeros(x.size), np.sqrt(weight / np.repeat(total, lengths))
    for k in range(size):
        following = s * current - previous
        jacobi[:, k, k] = np.add.reduceat(following * current, starts)
        if k + 1 < size:
            following -= np.repeat(jacobi[:, k, k], lengths) * current
            jacobi[:, k + 1, k] = np.sqrt(np.add.reduceat(following * following, starts))
            # Values that differ only by rounding can exhaust the recurrence early.
            norm = np.repeat(np.maximum(jacobi[:, k + 1, k], 1e-300), lengths)
            previous, current = norm * current, following / norm
    nodes, vectors = np.linalg.eigh(np.nan_to_num(jacobi))
    return low[:, None] + width[:, None] * nodes.clip(0, 1), total[:, None] * vectors[:, 0] ** 2
