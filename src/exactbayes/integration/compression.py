"""Gauss-rule compression: a few weighted rows in place of many, where a term is smooth in the row.

A run of sorted values is replaced by its own Gauss rule (Golub and Welsch, 1969), whose m nodes sum
any polynomial of degree 2m − 1 exactly. The extremes stay as they are, since they decide the tails
of a posterior. There is no bound on the error, so the result is checked against the rows.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from exactbayes.formulas.tree import Apply, Name, walk
from exactbayes.integration.rows import Rows
from exactbayes.integration.terms import Term
from exactbayes.numerics.arrays import Floats, Indices

# One rule of each of these sizes is tried on a term that has no peak in the row.
_LONG_RULES = (15, 30, 60)
_KEPT_AT_EACH_END = 2
# The least root is e^(−1 / this) times the greatest.
_ROOT = 0.6
# Any term is tried with short rules, on this many runs for each doubling of the rank.
_RUNS_PER_DOUBLING = (2, 8)
_SHORT_RULE, _SHORTEST_RUN = 6, 24


def compressions(rows: Rows, term: Term) -> Sequence[Callable[[], Rows]]:
    """The ways to shorten a term's rows, from the fewest rows to the most."""
    if len(term.columns) != 1:
        return []
    log = Apply("logabs", (Name(*term.columns),))
    in_logs = any(log in walk(x) for x in term.plain.parts.values())
    return compressions_of_column(rows, term.is_simple, in_logs)


def compressions_of_column(
    rows: Rows, has_no_peak: bool, in_logs: bool
) -> Sequence[Callable[[], Rows]]:
    (name,), longest = rows.columns, rows.sizes.max()

    def shortened(method: Callable[..., tuple[Indices, Floats, Floats]], *options: int) -> Rows:
        group, x, weight = method(rows.group, rows.columns[name], rows.weight, *options)
        return Rows(group, weight, {name: x}, rows.sizes.size)

    sizes = [x for x in _LONG_RULES if has_no_peak and longest > 3 * x]
    runs = [x for x in _RUNS_PER_DOUBLING if longest >= 16 * x * _SHORTEST_RUN]
    return [partial(shortened, one_rule_each, x, in_logs) for x in sizes] + [
        partial(shortened, _in_runs, x) for x in runs
    ]


def _in_runs(
    group: Indices, x: Floats, weight: Floats, runs: int
) -> tuple[Indices, Floats, Floats]:
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    pairs = zip(np.split(x, starts[1:]), np.split(weight, starts[1:]), strict=True)
    values, weights = zip(*(_short_rules(*pair, runs) for pair in pairs), strict=True)
    sizes = [len(part) for part in values]
    return group[starts].repeat(sizes), np.concatenate(values), np.concatenate(weights)


def _short_rules(x: Floats, weight: Floats, runs_per_doubling: int) -> tuple[Floats, Floats]:
    """Many short rules, on runs that shrink toward both extremes. `x` is sorted and distinct."""
    ranks = [runs_per_doubling * 2 * _SHORTEST_RUN]
    while ranks[-1] * (1 + 2 / runs_per_doubling) < x.size / 2:
        ranks.append(round(ranks[-1] * 2 ** (1 / runs_per_doubling)))
    if x.size < 8 * ranks[0]:
        return x, weight
    middle = np.linspace(ranks[-1], x.size - ranks[-1], 9).round().astype(np.intp)
    edges = np.unique(np.r_[ranks, middle, x.size - np.array(ranks)])
    inner = slice(edges[0], edges[-1])
    nodes, weights = _gauss_rules(x[inner], weight[inner], np.diff(edges), _SHORT_RULE)
    return (
        np.concatenate([x[: inner.start], nodes.ravel(), x[inner.stop :]]),
        np.concatenate([weight[: inner.start], weights.ravel(), weight[inner.stop :]]),
    )


def one_rule_each(
    group: Indices, x: Floats, weight: Floats, size: int, in_logs: bool
) -> tuple[Indices, Floats, Floats]:
    """One long rule for each group that it shortens. Rows are sorted and distinct in each."""
    counts = np.bincount(group)
    rank = np.arange(x.size) - (np.cumsum(counts) - counts)[group]
    lengths = counts - 2 * _KEPT_AT_EACH_END
    long = lengths > 1.5 * size
    inner = long[group] & (rank >= _KEPT_AT_EACH_END) & (rank < (counts - _KEPT_AT_EACH_END)[group])
    if not inner.any():
        return group, x, weight
    in_logs &= bool(x[inner].min() > 0)
    if in_logs:
        nodes, weights = _rules_in_roots(np.log(x[inner]), weight[inner], lengths[long], size)
    else:
        nodes, weights = _gauss_rules(x[inner], weight[inner], lengths[long], size)
    group = np.append(group[~inner], np.flatnonzero(long).repeat(size))
    x = np.append(x[~inner], nodes)
    order = np.lexsort((x, group))
    return group[order], x[order], np.append(weight[~inner], weights)[order]


def _rules_in_roots(
    log: Floats, weight: Floats, lengths: Indices, size: int
) -> tuple[Floats, Floats]:
    """In a root of x, of which both the powers and the logs of x are nearly polynomials."""
    last = np.cumsum(lengths) - 1
    top, degree = log[last], _ROOT * (log[last] - log[last - lengths + 1]) + 1e-300
    roots = np.expm1((log - top.repeat(lengths)) / degree.repeat(lengths))
    nodes, weights = _gauss_rules(roots, weight, lengths, size)
    return np.exp(top[:, None] + degree[:, None] * np.log1p(nodes)), weights


def _gauss_rules(x: Floats, weight: Floats, lengths: Indices, size: int) -> tuple[Floats, Floats]:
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
