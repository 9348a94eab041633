"""Boxes that hold all the mass of a density in three dimensions, by branch and bound.

A box is dropped only when its ceiling shows that its mass is negligible. Any other is divided until
the density at its eight Gauss points is near that ceiling, so that no mode can hide in it. Those
points then map the whole density, roughly, and a mixture of normals is laid over them.
"""

from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp

from exactbayes.display.progress import tick
from exactbayes.integration.importance.climbing import peak_from
from exactbayes.integration.importance.normals import Normals, joined
from exactbayes.integration.importance.sample import Density
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI

_GAUSS = 0.5 + np.array([*product((-1, 1), repeat=3)]).T[..., None] / 12**0.5
# A box is dropped if its ceiling is this far below the mass, in the log. Ceilings are far too high,
# and even so thousands of such boxes could not move a probability by 1e-4.
_DEPTH = 17.0
# A box is resolved if its points are this near to its ceiling. A light one is allowed more.
_NEAR, _LIGHT = 7.0, 7.0
_MOST_BOXES, _MOST_WORK, _AT_A_TIME = 500_000, 2e9, 4096
_CLIMB_EVERY, _MOST_BLIND_ROUNDS = 6, 150
# Nearer to the origin than this many units, orders of magnitude are halved too.
_SMALL = 1e-3
# A point is covered if its weight would be below this. Normals are added until little is not.
_LARGEST_WEIGHT, _UNCOVERED, _MOST_NORMALS = 30.0, 2e-5, 60


class Bounded(Density, Protocol):
    @property
    def steps(self) -> list[Array]:
        """For each axis, the places where the density may jump, in order."""

    def ceiling(self, low: Array, high: Array, peak: Array | None) -> Array: ...

    def variations(self, low: Array, high: Array, middle: Array) -> Array: ...


class Map(NamedTuple):
    """The Gauss points of the boxes that hold mass. If the search is not closed, it is partial."""

    points: Array
    log_density: Array
    # Of each point's box.
    widths: Array
    # Laplace's log mass, the place and the root of each peak that was climbed.
    peaks: list[tuple[float, Array, Array]]
    is_closed: bool

    @property
    def log_masses(self) -> Array:
        return self.log_density + np.log(self.widths / 2).sum(axis=0)


def _middles(low: Array, high: Array, origin: Array, unit: Array) -> Array:
    """In the asinh of the distance from the origin, so that orders of magnitude are halved."""
    start, stop = (np.arcsinh((x - origin) / unit) for x in (low, high))
    found = np.where(
        stop - start > 1, origin + unit * np.sinh((start + stop) / 2), (low + high) / 2
    )
    near, far = np.sort(np.abs([start, stop]), axis=0)
    small = np.where(near > 0, np.sqrt(near) * np.sqrt(far), np.maximum(far**1.5, 1e-30 * far))
    is_small = (origin == 0) & (far < _SMALL) & (far > 4 * near)
    return np.where(is_small, unit * np.sign(start + stop) * small, found)


def mapped(density: Bounded, low: Array, high: Array, origin: Array, unit: Array) -> Map:
    """`low` and `high` are the corners of the whole. The boxes with the best points go first."""
    whole, rounds = (low, high), 0
    low, high, origin, unit = (x[:, None] for x in (low, high, origin, unit))
    waiting, promise = np.array([low, high]), np.zeros(1)
    kept: list[tuple[Array, Array, Array]] = []
    peaks: list[tuple[float, Array, Array]] = []
    log_mass, summit, budget = -np.inf, -np.inf, min(_MOST_BOXES, _MOST_WORK / density.cost)
    while 0 < promise.size < budget and (peaks or rounds < _MOST_BLIND_ROUNDS):
        order = np.argsort(-promise, kind="stable")
        now, later = np.split(order, [_AT_A_TIME if peaks else _AT_A_TIME // 16])
        (low, high), waiting, promise = waiting[..., now], waiting[..., later], promise[later]
        budget, rounds = budget - now.size, rounds + 1
        tick(now.size)
        ceiling = density.ceiling(low, high, max(peaks, key=lambda x: x[0])[1] if peaks else None)
        log_volume = np.log(high - low).sum(axis=0)
        k = np.flatnonzero(ceiling + log_volume > log_mass - _DEPTH)
        if not k.size:
            continue
        low, high, ceiling, log_volume = low[:, k], high[:, k], ceiling[k], log_volume[k]
        points = low[:, None] + (high - low)[:, None] * _GAUSS
        middle = _middles(low, high, origin, unit)
        logs = density.log(np.hstack([points.reshape(3, -1), middle])).reshape(9, -1)
        # A point in a tiny box may be on a spike that has height but no mass.
        best = logs.max(axis=0) + np.minimum(np.log((high - low) / unit).sum(axis=0), 0)
        j = int(best.argmax())
        if best[j] > summit + 1 or (best[j] > -np.inf and not rounds % _CLIMB_EVERY):
            start = np.column_stack([points[..., j], middle[:, j]])[:, logs[:, j].argmax()]
            root = np.diag(np.minimum(high - low, np.hypot(middle - origin, unit))[:, j] / 4)
            summit, peak = max(summit, best[j]), peak_from(density, start, root, peaks)
            if peak is not None and np.all((whole[0] < peak[1]) & (peak[1] < whole[1])):
                peaks.append(peak)
                log_mass = max(log_mass, _surely_held(density, *peak[1:]))
        logs = logs[:8]
        least = np.where(logs > -np.inf, logs, np.inf).min(axis=0)
        allowed = _NEAR + np.maximum(log_mass - _LIGHT - ceiling - log_volume, 0)
        is_resolved = (ceiling - least < allowed) & (least < np.inf) & (log_mass > -np.inf)
        kept.append((points[..., is_resolved], logs[:, is_resolved], (high - low)[:, is_resolved]))
        if is_resolved.any():
            log_mass = max(
                log_mass, float(logsumexp((logs + log_volume)[:, is_resolved]) - np.log(8))
            )
        k = np.flatnonzero(~is_resolved)
        boxes, parent = _divided(density, low[:, k], high[:, k], middle[:, k], origin, unit)
        waiting, promise = np.concatenate([waiting, boxes], -1), np.r_[promise, best[k][parent]]
    points, logs, widths = (
        np.concatenate(x, -1)
        for x in zip(
            *kept or [(np.empty((3, 8, 0)), np.empty((8, 0)), np.empty((3, 0)))], strict=True
        )
    )
    return Map(points.reshape(3, -1), logs.ravel(), np.tile(widths, 8), peaks, not promise.size)


def _surely_held(density: Density, peak: Array, root: Array) -> float:
    """The log mass within a deviation of a peak, if nothing there is lower than the corners."""
    corners = peak[:, None] + root @ np.sign(_GAUSS[..., 0] - 0.5)
    least = np.sort(density.log(np.column_stack([peak, corners])))[4]
    return float(least + np.linalg.slogdet(2 * root).logabsdet)


def _divided(
    density: Bounded, low: Array, high: Array, middle: Array, origin: Array, unit: Array
) -> tuple[Array, Array]:
    """The halves, along the sides that matter most, and the box that each comes from."""
    # What lies within a few floats is beyond any search, and is left to the test of the ridges.
    is_alive = np.all(high - low > 64 * np.spacing(np.abs(middle)), axis=0)
    # A side may matter only far from the others' middles, so none stays vast beside the rest.
    spans = np.arcsinh((high - origin) / unit) - np.arcsinh((low - origin) / unit)
    is_vast = spans > np.maximum(4 * spans.min(axis=0), 1)
    has_room = (spans > spans.max(axis=0) / 16) | (spans.max(axis=0) < 1)
    variations = density.variations(low, high, middle) * has_room
    is_divided = has_room & ((variations >= variations.max(axis=0) / 2) | is_vast)
    for side, steps in enumerate(density.steps):
        first, last = steps.searchsorted(low[side], "right"), steps.searchsorted(high[side])
        k = np.flatnonzero(first < last)
        middle[side, k], is_divided[side, k] = steps[(first + last)[k] // 2], True
    boxes, parent = np.array([low, high]), np.arange(low.shape[1])
    k = np.flatnonzero(is_divided.any(axis=0) & is_alive)
    boxes, parent = boxes[..., k], parent[k]
    for side in range(3):
        k = np.flatnonzero(is_divided[side, parent])
        upper = boxes[..., k]
        upper[0, side] = boxes[1, side, k] = middle[side, parent[k]]
        boxes, parent = np.concatenate([boxes, upper], -1), np.r_[parent, parent[k]]
    return boxes, parent


def covering(density: Density, found: Map) -> Normals | None:
    """A normal at every peak, and more wherever those leave mass far off. None if too many."""
    total = logsumexp(found.log_masses)
    k = np.flatnonzero(found.log_masses > total - 2 * _DEPTH)
    points, log, mass = (
        found.points[:, k],
        found.log_density[k] - total,
        np.exp(found.log_masses[k] - total),
    )
    peaks = [x for x in found.peaks if x[0] > total - _DEPTH]
    parts = [_normal(*x, total) for x in peaks]
    while len(parts) < _MOST_NORMALS:
        is_bare = np.ones(k.size, bool)
        if parts:
            is_bare = log - joined(parts).densities(points)[0] > np.log(_LARGEST_WEIGHT)
        if mass[is_bare].sum() < _UNCOVERED:
            return joined(parts)
        j = int((mass * is_bare).argmax())
        root = np.diag(found.widths[:, k[j]])
        if (peak := peak_from(density, points[:, j], root / 2, peaks)) is not None:
            peaks.append(peak)
            parts.append(_normal(*peak, total))
            continue
        centre, near = points[:, j], is_bare
        for _ in range(4):
            near = is_bare & (
                np.sum(np.linalg.solve(root, points - centre[:, None]) ** 2, axis=0) < 16
            )
            near[j] = True
            centre = points[:, near] @ mass[near] / mass[near].sum()
            spread = np.cov(points[:, near], aweights=mass[near], bias=True)
            root = np.linalg.cholesky(1.5 * spread + np.diag(found.widths[:, k[j]] ** 2) / 4)
        parts.append(Normals(np.array([3 * mass[near].sum()]), centre[None], root[None]))
    return None


def _normal(log_mass: float, peak: Array, root: Array, total: float) -> Normals:
    share = np.exp(min(log_mass + 1.5 * LOG_TWO_PI - total, 0))
    return Normals(np.array([share]), peak[None], root[None])
