"""Fit a mixture of normals to a density, by weighted EM on its own points.

This is mixture population Monte Carlo (Cappé and others, 2008). Components are split along their
most skewed direction while that helps. A poor fit costs time and not accuracy, since the weights
correct it. The points used here are then thrown away, so that they cannot bias the estimates.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exactbayes.integration.importance.normals import Normals, joined
from exactbayes.integration.importance.sample import DEAR, MOST_WORK, Density, weighed
from exactbayes.integration.importance.sobol import REPLICATES, scores
from exactbayes.numerics.arrays import Array

_MOST_ROUNDS, _STEPS = 30, 5
# For each dimension.
_FITTED_POINTS = 1500
_MOST_COMPONENTS = 32
# A round must leave no more than this share of the misfit to count as progress.
_PROGRESS = 0.75
# Misfits: one that needs few points, one at which rounds go on with no progress, and a first one
# that shows a shape far from normal.
_FAIR, _POOR, _WILD = 0.06, 1.0, 5.0
_ANCHOR_SHARE, _CHECKING_WORK = 3e-3, 2e8
# A probability has a variance of up to a quarter of the misfit for each point, and its error is
# taken as about four standard errors.
_POINTS_FOR_UNIT_ERROR = 4.0
# Adapting costs about this many times one round's points, so it must promise to save that much.
_ROUNDS_TO_SAVE = 6


class _Trial(NamedTuple):
    normals: Normals
    points: Array
    # They average 1.
    weight: Array
    # The mean of (w − v)², which is the variance that the control variate leaves.
    misfit: float


def adapted(
    density: Density, guesses: list[Normals], tolerance: float, anchors: Normals | None = None
) -> Normals:
    """The first guess is taken as it is, if it needs few points or each point is very dear.

    `anchors` stay in every mixture with a small share, so that EM cannot forget where they are.
    """
    normals, size = guesses[0], 1 << int(np.log2(64 * guesses[0].dimensions))
    if density.cost > DEAR:
        return normals

    def is_good(trial: _Trial) -> bool:
        needed = _POINTS_FOR_UNIT_ERROR * trial.misfit / tolerance**2
        return needed < _ROUNDS_TO_SAVE * REPLICATES * size

    if anchors is None and is_good(_trial(density, normals, 16 if density.cost > 1000 else 64, 1)):
        return normals
    best = latest = min((_trial(density, x, size, 2) for x in guesses), key=_misfit)
    # Where the first guess was far off, rounds of many points must confirm that nothing is hidden.
    largest = 32 * size if anchors is not None or best.misfit > _WILD else size
    setbacks, work = 0, 0.0
    for seed in range(3, 3 + _MOST_ROUNDS):
        if is_good(best) or setbacks == 2:
            if size >= largest or 4 * REPLICATES * size * density.cost > _CHECKING_WORK:
                break
            size, setbacks = min(4 * size, largest), 1
            best = latest = _trial(density, best.normals, size, seed)
            setbacks += best.misfit < _FAIR
            continue
        if (work := work + REPLICATES * size * density.cost) > MOST_WORK / 4:
            break
        if best.misfit > _FAIR and seed % 3 == 0 and size < 256 * normals.dimensions:
            size *= 2
        kept = latest.normals.share.size - (anchors.share.size if anchors and seed > 3 else 0)
        fitted = _refitted(latest, kept, is_split=seed > 3)
        if anchors is not None:
            fitted = joined([fitted, replace(anchors, share=_ANCHOR_SHARE * anchors.share)])
        latest = _trial(density, fitted, size, seed)
        # A much larger misfit means that more mass has been found, which earlier rounds missed.
        is_news = latest.misfit > max(3 * best.misfit, _FAIR) or (seed == 3 and anchors is not None)
        is_stuck = _PROGRESS * best.misfit < latest.misfit < _POOR and not is_news
        setbacks = setbacks + 1 if is_stuck and seed > 3 else 0
        best = latest if is_news else min(best, latest, key=_misfit)
    return best.normals


def _misfit(trial: _Trial) -> float:
    return trial.misfit


def _trial(density: Density, normals: Normals, size: int, seed: int) -> _Trial:
    points = normals.points(*scores(normals.dimensions, 0, size, seed))
    log_weight, own = weighed(density, normals, points)
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.mean()
    return _Trial(normals, points, weight, float(np.mean((weight - own / own.mean()) ** 2)))


def _refitted(trial: _Trial, components: int, is_split: bool) -> Normals:
    """Its first so many components."""
    old, weight = trial.normals, trial.weight
    # A few huge weights would shrink a component onto their points (Ionides, 2008).
    ceiling = np.partition(weight, -4 * old.dimensions)[-4 * old.dimensions]
    weight = np.minimum(weight, max(ceiling, weight.size**0.3))
    # Light points are thinned, by systematic resampling, and the heavy ones all stay.
    least = weight.sum() / min(weight.size, _FITTED_POINTS * old.dimensions)
    is_kept = np.diff(np.floor(np.cumsum(np.minimum(weight / least, 1))), prepend=0) > 0
    points, weight = trial.points[:, is_kept], np.maximum(weight[is_kept], least)
    # In these units, a total of weights counts independent points.
    weight *= weight.sum() / (weight @ weight)
    normals = Normals(old.share[:components], old.mean[:components], old.root[:components])
    if is_split:
        normals = _split(normals, points, weight)
    for _ in range(_STEPS if normals.share.size > 1 else 1):
        normals = _step(normals, points, weight)
    return normals


def _claims(normals: Normals, points: Array, weight: Array) -> tuple[Array, Array]:
    """The points as each component sees them, and its part of their weights."""
    z = normals.standardised(points)
    logs = normals.log_parts(z)
    claim = np.exp(np.maximum(logs - logs.max(axis=0), -100))
    return z, claim * (weight / claim.sum(axis=0))


def _step(normals: Normals, points: Array, weight: Array) -> Normals:
    """Each component also counts as a few points of its own, so one that has none stays put."""
    z, claim = _claims(normals, points, weight)
    count, own = claim.sum(axis=1), 2.0 * normals.dimensions
    total, weighted = (count + own)[:, None, None], z * claim[:, None]
    mean = weighted.sum(axis=2, keepdims=True) / total
    second = (weighted @ z.swapaxes(1, 2) + own * np.eye(normals.dimensions)) / total
    root = np.linalg.cholesky(second - mean * mean.swapaxes(1, 2))
    share = normals.share * (count + 1) / (normals.share * count.sum() + 1)
    moved = normals.mean + (normals.root @ mean)[..., 0]
    return Normals(share / share.sum(), moved, normals.root @ root)


def _split(normals: Normals, points: Array, weight: Array) -> Normals:
    """Halve each component that has points enough for two."""
    z, claim = _claims(normals, points, weight)
    count, dimensions = claim.sum(axis=1), normals.dimensions
    room = max(_MOST_COMPONENTS - count.size, 4)
    chosen = [k for k in np.argsort(-count)[:room] if count[k] > 6 * dimensions * (dimensions + 3)]
    parts = [(normals.share[k], normals.mean[k], normals.root[k]) for k in range(count.size)]
    for k in chosen:
        direction = z[k] @ (claim[k] * ((z[k] ** 2).sum(axis=0) - dimensions - 2))
        for _ in range(3):
            direction = z[k] @ (claim[k] * ((direction @ z[k]) ** 2 / (direction @ direction) - 1))
        direction /= np.linalg.norm(direction)
        share, mean, root = parts[k]
        step = root @ direction
        parts[k] = 0.6 * share, mean - 0.4 * step, root - 0.3 * np.outer(step, direction)
        parts.append((0.4 * share, mean + 0.6 * step, root))
    return Normals(*map(np.array, zip(*parts, strict=True)))
