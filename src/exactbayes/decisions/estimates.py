"""The numbers of a comparison, each by the quickest route that can certify it."""

import numpy as np

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.contest import contest
from exactbayes.decisions.contrasts import contrast_quantile, contrast_tail
from exactbayes.decisions.counts import CountPair, count_contest
from exactbayes.decisions.profiles import Profiles
from exactbayes.decisions.smooth_contest import smooth_contest
from exactbayes.decisions.smooth_contrasts import smooth_interval
from exactbayes.numerics.arrays import Array, blocks

# How many arms the general route takes together, which bounds its memory.
_ARMS_AT_A_TIME = 1 << 11


def best_and_loss(arms: Arms, rows: Array, higher: bool) -> tuple[Array, Array]:
    """For experiments with equally many arms, one to a line of `rows`.

    Only the loss of the arm with the best mean is integrated. The others add the gap in means.
    """
    if rows.shape[1] == 1:
        return np.ones(rows.shape), np.zeros(rows.shape)
    merit = arms.mean[rows] if higher else -arms.mean[rows]
    top, leading = merit.argmax(axis=1), merit.max(axis=1, keepdims=True)
    has_loss = (leading[:, 0] > -np.inf) & ((merit == np.inf).sum(axis=1) < 2)
    if arms.are_analytic:
        best, loss = smooth_contest(arms, rows, top, higher, np.zeros(rows.shape[1]))
    else:
        best, loss = np.empty(rows.shape), np.full(len(rows), np.nan)
    if arms.are_counts:
        for k in range(len(rows)):
            best[k], loss[k] = count_contest(arms, rows[k], top[k], higher)
    for k in _parts(np.isnan(loss), rows.shape[1]):
        best[k], loss[k] = contest(Profiles(arms, rows[k]), rows[k], top[k], higher, has_loss[k])
    losses = loss[:, None] + np.where(merit == leading, 0, leading - merit)
    return best.clip(0, 1), np.where(has_loss[:, None], losses, np.inf)


def beats(arms: Arms, pairs: Array, margin: float, higher: bool) -> Array:
    """The chance that the first of each pair is better than the second by more than the margin."""
    if arms.are_counts:
        return np.array([CountPair(arms, pair).beats(margin, higher) for pair in pairs]).clip(0, 1)
    threshold, chance = margin if higher else -margin, np.full(len(pairs), np.nan)
    if arms.are_analytic:
        first = np.zeros(len(pairs), np.intp)
        best, loss = smooth_contest(arms, pairs, first, higher, np.array([0, threshold]))
        chance = np.where(np.isnan(loss), np.nan, best[:, 0])
    for k in _parts(np.isnan(chance), 2):
        upper, at, ratio = (np.full(len(k), x) for x in (higher, threshold, False))
        chance[k] = contrast_tail(Profiles(arms, pairs[k]), pairs[k], upper, at, ratio)[0]
    return chance.clip(0, 1)


def intervals(arms: Arms, pairs: Array, tail: float) -> Array:
    """The lower and upper ends of the difference, and then of the lift, for each pair."""
    if arms.are_counts:
        return np.array(
            [
                [x.quantile(p, ratio) - ratio for ratio in (False, True) for p in (tail, 1 - tail)]
                for x in (CountPair(arms, pair) for pair in pairs)
            ]
        )
    ends = np.full((len(pairs), 4), np.nan)
    if arms.are_analytic:
        ends[:, :2], ends[:, 2:] = (smooth_interval(arms, pairs, tail, x) for x in (False, True))
    for k in _parts(np.isnan(ends).any(axis=1), 8):
        line, column = np.nonzero(np.isnan(ends[k]))
        upper, ratio = column % 2 == 1, column >= 2
        found = contrast_quantile(Profiles(arms, pairs[k]), pairs[k[line]], upper, tail, ratio)
        ends[k[line], column] = found - ratio
    return ends


def difference_density(arms: Arms, pair: Array, x: Array) -> Array:
    if arms.are_counts:
        return CountPair(arms, pair).difference_mass(x)
    no, pairs = np.zeros(len(x), bool), np.tile(pair, (len(x), 1))
    return contrast_tail(Profiles(arms, pair), pairs, no, x, no)[1].clip(0)


def difference_quantile(arms: Arms, pair: Array, p: float) -> float:
    if arms.are_counts:
        return CountPair(arms, pair).quantile(p, False)
    upper, ratio = np.array([p > 0.5]), np.array([False])
    return float(
        contrast_quantile(Profiles(arms, pair), pair[None], upper, min(p, 1 - p), ratio)[0]
    )


def _parts(waiting: Array, arms_each: int) -> list[Array]:
    lines = np.flatnonzero(waiting)
    size = _ARMS_AT_A_TIME // arms_each + 1
    return [lines[block] for block in blocks(len(lines), size)] if lines.size else []
