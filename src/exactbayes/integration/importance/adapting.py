"""Fit a mixture of normals to a density, by weighted EM on its own points.

This is mixture population Monte Carlo (Cappé and others, 2008). Components are split along their
most skewed direction while that helps. A poor fit costs time and not accuracy, since the weights
correct it. The points used here are then thrown away, so that they cannot bias the estimates.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.integration.importance.normals import Normals
from exactbayes.integration.importance.sample import Density, weighed
from exactbayes.integration.importance.sobol import REPLICATES, scores
from exactbayes.numerics.arrays import Array

_MOST_ROUNDS, _STEPS = 14, 6
_MOST_COMPONENTS = 32
# A round must leave no more than this share of the misfit to count as progress.
_PROGRESS = 0.8
# A probability has a variance of up to a quarter of the misfit for each point, and its error is
# taken as about four standard errors.
_POINTS_FOR_UNIT_ERROR = 4.0
# Adapting costs about this many times one round's points, so it must promise to save that much.
_ROUNDS_TO_SAVE = 6
# A round at this cost for each point takes ten seconds or more.
_DEAR = 5e5


class _Trial(NamedTuple):
    normals: Normals
    points: Array
    # They average 1.
    weight: Array
    # The mean square of the weights less the mixture's own.
    misfit: float


def adapted(density: Density, guesses: list[Normals], tolerance: float) -> Normals:
    """The first guess is taken as it is, if it needs few points or each point is very dear."""
    normals, size = guesses[0], 1 << int(np.log2(64 * guesses[0].dimensions))
    if density.cost > _DEAR:
        return normals
    best = latest = _trial(density, normals, 16 if density.cost > 1000 else 64, 1)
    setbacks = 0
    for seed in range(2, 2 + _MOST_ROUNDS):
        needed = _POINTS_FOR_UNIT_ERROR * best.misfit / tolerance**2
        if needed < _ROUNDS_TO_SAVE * REPLICATES * size or setbacks == 3:
            break
        if seed == 2:
            best = latest = min((_trial(density, x, size, seed) for x in guesses), key=_misfit)
            continue
        if needed > 20 * _ROUNDS_TO_SAVE * REPLICATES * size and seed % 3 == 0:
            size *= 2
        latest = _trial(density, _refitted(latest, is_split=seed > 3), size, seed)
        setbacks = 0 if latest.misfit < _PROGRESS * best.misfit else setbacks + 1
        best = min(best, latest, key=_misfit)
    return best.normals


def _misfit(trial: _Trial) -> float:
    return trial.misfit


def _trial(density: Density, normals: Normals, size: int, seed: int) -> _Trial:
    points = normals.points(*scores(normals.dimensions, 0, size, seed))
    log_weight, own = weighed(density, normals, points)
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.mean()
    return _Trial(normals, points, weight, float(np.mean((weight - own / own.mean()) ** 2)))


def _refitted(trial: _Trial, is_split: bool) -> Normals:
    old, points = trial.normals, trial.points[:, trial.weight > 1e-6]
    # A few huge weights would shrink a component onto their points (Ionides, 2008).
    ceiling = np.partition(trial.weight, -4 * old.dimensions)[-4 * old.dimensions]
    weight = np.minimum(trial.weight[trial.weight > 1e-6], max(ceiling, trial.weight.size**0.25))
    # In these units, a total of weights counts independent points.
    weight *= weight.sum() / (weight @ weight)
    normals = Normals(old.share, old.mean, old.root)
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
    """Each component also counts as a few points of its own, so one that has none stays as it is."""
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
