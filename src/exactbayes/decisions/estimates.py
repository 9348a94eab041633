"""The numbers of a comparison, each by the quickest route that can certify it."""

import numpy as np

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.counts import CountPair, count_prob_best
from exactbayes.decisions.differences import contrast_quantile, contrast_tail
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.prob_best import prob_best
from exactbayes.decisions.shapes import have_few_events
from exactbayes.decisions.skewed_differences import skewed_contrasts
from exactbayes.decisions.skewed_prob_best import skewed_prob_best
from exactbayes.decisions.smooth_differences import smooth_contrasts
from exactbayes.decisions.smooth_prob_best import smooth_prob_best
from exactbayes.decisions.tails import Profiles
from exactbayes.numerics.arrays import Array, blocks

# How many arms the general route takes together, which bounds its memory.
_ARMS_AT_A_TIME = 1 << 11
# From this many, one grid that is fine enough for all costs more than adapting it.
_MANY_ARMS = 20
# In standard deviations of the wider arm.
_DENSITY_STEP = 2e-4


def best_and_loss(arms: Arms, rows: Array, higher: bool) -> tuple[Array, Array]:
    """For experiments with equally many arms, one to a line of `rows`.

    Only the loss of the arm with the best mean is integrated. The others add the gap in means.
    """
    merit = arms.mean[rows] if higher else -arms.mean[rows]
    top, leading = merit.argmax(axis=1), merit.max(axis=1, keepdims=True)
    has_loss = (leading[:, 0] > -np.inf) & ((merit == np.inf).sum(axis=1) < 2)
    if arms.joint:
        best, loss = arms.joint.best_and_loss(rows, top, higher)
    elif rows.shape[1] >= _MANY_ARMS and have_few_events(arms, rows).all():
        best, loss = skewed_prob_best(arms, rows, top, higher)
    elif arms.are_analytic:
        best, loss = smooth_prob_best(arms, rows, top, higher, np.zeros(rows.shape[1]))
    else:
        best, loss = np.empty(rows.shape), np.full(len(rows), np.nan)
    if arms.are_counts:
        for line in range(len(rows)):
            best[line], loss[line] = count_prob_best(arms, rows[line], top[line], higher)
    for k in _parts(np.isnan(loss), rows.shape[1]):
        best[k], loss[k] = prob_best(Profiles(arms, rows[k]), rows[k], top[k], higher, has_loss[k])
    losses = loss[:, None] + np.where(merit == leading, 0, leading - merit)
    return best.clip(0, 1), np.where(has_loss[:, None], losses, np.inf)


def chance_to_beat(arms: Arms, pairs: Array, margin: float | Margin, higher: bool) -> Array:
    """For each pair of continuous arms, that the first is better by more than the margin."""
    margin = margin if isinstance(margin, Margin) else Margin(margin)
    threshold, chance = margin.threshold(higher), np.full(len(pairs), np.nan)
    for k in _parts(np.full(len(pairs), arms.are_analytic and not margin.is_relative), 2):
        best, loss = smooth_prob_best(arms, pairs[k], 0 * k, higher, np.array([0, threshold]))
        chance[k] = np.where(np.isnan(loss), np.nan, best[:, 0])
    # Small counts need the general route, and many arms share them.
    source = np.arange(len(pairs))
    if (waiting := np.isnan(chance)).any():
        source[waiting] = source[waiting][arms.first_alike(pairs[waiting])]
    for k in _parts(waiting & (source == np.arange(len(pairs))), 8):
        upper, at, ratio = (np.full(len(k), x) for x in (higher, threshold, margin.is_relative))
        chance[k] = contrast_tail(Profiles(arms, pairs[k]), pairs[k], upper, at, ratio)[0]
    return chance[source].clip(0, 1)


def contrasts(
    arms: Arms, pairs: Array, margin: Margin, higher: bool, tail: float, in_logs: bool
) -> Array:
    """For each pair, the chance that the first is better than the second by more than the margin,
    then the two ends and the median of the difference, and those of the lift.

    If the arms are `in_logs`, the lift is that of their exponentials.
    """
    if arms.are_counts:
        return np.array([CountPair(arms, pair).contrasts(margin, higher, tail) for pair in pairs])
    margin, found = margin.in_logs(higher) if in_logs else margin, np.full((len(pairs), 7), np.nan)
    if arms.joint:
        return arms.joint.contrasts(pairs, margin, higher, tail, in_logs)
    if (k := np.flatnonzero(have_few_events(arms, pairs))).size:
        found[k] = skewed_contrasts(arms, pairs[k], tail, margin, higher)
    if arms.are_analytic and (k := np.flatnonzero(np.isnan(found[:, 1:]).any(axis=1))).size:
        smooth = smooth_contrasts(
            arms, pairs[k], tail, margin.threshold(higher), margin.is_relative
        )
        smooth[:, 0] = 1 - smooth[:, 0] if higher else smooth[:, 0]
        found[k] = np.where(np.isnan(smooth), found[k], smooth)
    if in_logs:
        found[:, 4:] = 0
    chance, ends = found[:, 0], found[:, 1:]
    if (k := np.flatnonzero(np.isnan(chance))).size:
        chance[k] = chance_to_beat(arms, pairs[k], margin, higher)
    source = np.arange(len(pairs))
    if (waiting := np.isnan(found).any(axis=1)).any():
        source[waiting] = source[waiting][arms.first_alike(pairs[waiting])]
    for part in _parts(waiting & (source == np.arange(len(pairs))), 8):
        profiles = Profiles(arms, pairs[part])
        line, column = np.nonzero(np.isnan(ends[part]))
        if (k := part[line]).size:
            upper, p, ratio = column % 3 == 1, np.where(column % 3 == 2, 0.5, tail), column >= 3
            ends[k, column] = contrast_quantile(profiles, pairs[k], upper, p, ratio) - ratio
    if in_logs:
        ends[:, 3:] = np.expm1(ends[:, :3])
    return found[source]


def difference_density(arms: Arms, pair: Array, x: Array) -> Array:
    if arms.are_counts:
        return CountPair(arms, pair).difference_mass(x)
    if arms.joint:
        return arms.joint.rough_density(pair, x)
    # From the tails, which are certified even where an arm's own density has a pole.
    profiles = Profiles(arms, pair)
    step = _DENSITY_STEP * profiles.width[pair].max()
    at, upper = np.r_[x - step, x + step], np.tile(x > np.subtract(*profiles.median[pair]), 2)
    pairs = np.tile(pair, (len(at), 1))
    tails = contrast_tail(profiles, pairs, upper, at, np.zeros(len(at), bool), 1e-6)[0]
    return np.abs(np.subtract(*tails.reshape(2, -1))) / (2 * step)


def difference_quantile(arms: Arms, pair: Array, p: float) -> float:
    if arms.are_counts:
        return CountPair(arms, pair).quantile(p, False)
    if arms.joint:
        return float(arms.joint.quantiles(pair[None], np.array([False]), np.array([p]))[0, 0])
    upper, tail, ratio = (np.array([x]) for x in (p > 0.5, min(p, 1 - p), False))
    return float(contrast_quantile(Profiles(arms, pair), pair[None], upper, tail, ratio)[0])


def _parts(waiting: Array, arms_each: int) -> list[Array]:
    if not (lines := np.flatnonzero(waiting)).size:
        return []
    size = _ARMS_AT_A_TIME // arms_each + 1
    return [lines[block] for block in blocks(len(lines), size)]
