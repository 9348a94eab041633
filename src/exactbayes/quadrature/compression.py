"""Stand a few hundred weighted rows in for a million, where the likelihood is smooth in the row.

The sorted values are cut into runs, and each run is replaced by its own Gauss rule, which sums
any polynomial of degree 11 exactly. Runs shrink toward both extremes, where rows stay as they are.
"""

import numpy as np

from exactbayes.numerics.arrays import Array

_NODES = 6
_SHORTEST_RUN = 4 * _NODES


def compressed(x: Array, weight: Array, runs_per_doubling: int) -> tuple[Array, Array]:
    """`x` is sorted and distinct."""
    ranks = [runs_per_doubling * 2 * _SHORTEST_RUN]
    while ranks[-1] * (1 + 2 / runs_per_doubling) < x.size / 2:
        ranks.append(round(ranks[-1] * 2 ** (1 / runs_per_doubling)))
    if x.size < 8 * ranks[0]:
        return x, weight
    middle = np.linspace(ranks[-1], x.size - ranks[-1], 9).round().astype(np.intp)
    edges = np.unique(np.r_[ranks, middle, x.size - np.array(ranks)])
    inner = slice(edges[0], edges[-1])
    nodes, weights = _gauss_rules(x[inner], weight[inner], edges - edges[0])
    return (
        np.concatenate([x[: inner.start], nodes.ravel(), x[inner.stop :]]),
        np.concatenate([weight[: inner.start], weights.ravel(), weight[inner.stop :]]),
    )


def _gauss_rules(x: Array, weight: Array, edges: Array) -> tuple[Array, Array]:
    """Lanczos's recurrence on every run at once, then Golub and Welsch's eigenproblem."""
    starts, lengths = edges[:-1], np.diff(edges)
    low, width = x[starts], x[edges[1:] - 1] - x[starts]
    s = (x - np.repeat(low, lengths)) / np.repeat(width, lengths)
    total = np.add.reduceat(weight, starts)
    jacobi = np.zeros((starts.size, _NODES, _NODES))
    previous, current = np.zeros(x.size), np.sqrt(weight / np.repeat(total, lengths))
    for k in range(_NODES):
        following = s * current - previous
        jacobi[:, k, k] = np.add.reduceat(following * current, starts)
        if k + 1 < _NODES:
            following -= np.repeat(jacobi[:, k, k], lengths) * current
            jacobi[:, k + 1, k] = np.sqrt(np.add.reduceat(following * following, starts))
            norm = np.repeat(jacobi[:, k + 1, k], lengths)
            previous, current = norm * current, following / norm
    nodes, vectors = np.linalg.eigh(jacobi)
    return low[:, None] + width[:, None] * nodes.clip(0, 1), total[:, None] * vectors[:, 0] ** 2
