"""The peaks of any density, by Newton's method on differences across its own spread."""

from dataclasses import dataclass

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.integration.importance.normals import Normals
from exactbayes.integration.importance.sample import Density
from exactbayes.numerics.arrays import Array

_MOST_STEPS, _STEP = 80, 0.2
# Twice the rise that is still expected at a peak.
_SETTLED = 1e-3
# A round may widen the spread by the root of this at most, where the density is flat or convex.
_LEAST_CURVATURE = 0.1
_LENGTHS = np.r_[0, 2.0 ** np.arange(3, -12, -1)]
# Peaks that are closer than the root of this, in standard deviations, are one.
_SAME = 1.0


@dataclass(frozen=True)
class Held:
    """A density of the other axes, with one held at a place."""

    whole: Density
    axis: int
    place: float

    @property
    def cost(self) -> float:
        return self.whole.cost

    def log(self, points: Array) -> Array:
        return self.whole.log(np.insert(points, self.axis, self.place, axis=0))


def climbed(density: Density, starts: Array, roots: Array) -> Normals:
    """A normal at each distinct peak. Its share is its mass, as a multiple of the largest."""
    found: list[tuple[float, Array, Array]] = []
    for start, root in zip(starts, roots, strict=True):
        if (peak := peak_from(density, start, root, found)) is not None:
            found.append(peak)
    if not found:
        raise AccuracyError(
            "the posterior's mode could not be found. Rescale the columns, or use other priors."
        )
    log, mean, root = map(np.array, zip(*found, strict=True))
    return Normals(np.exp(log - log.max()), mean, root)


def peak_from(
    density: Density, point: Array, root: Array, known: list[tuple[float, Array, Array]]
) -> tuple[float, Array, Array] | None:
    """Laplace's log mass, the peak and its root. None if it is lost, or is one of the `known`."""
    size = point.size
    unit, (i, j) = np.eye(size), np.triu_indices(size, 1)
    moves = np.hstack([unit, unit[:, i] + unit[:, j]]) * _STEP
    moves = np.hstack([np.zeros((size, 1)), moves, -moves])
    for _ in range(_MOST_STEPS):
        if any(np.sum(np.linalg.solve(x, point - centre) ** 2) < _SAME for _, centre, x in known):
            return None
        logs = density.log(point[:, None] + root @ moves)
        if not np.isfinite(height := logs[0]):
            return None
        if not np.abs(logs - height).max() < 1e3 + 1e-6 * abs(height):  # an edge of the support
            root = root / 4
            continue
        ahead, behind = (logs[1:] - height).reshape(2, -1)
        gradient, bends = (ahead - behind)[:size] / (2 * _STEP), -(ahead + behind) / _STEP**2
        curvature = np.diag(bends[:size])
        curvature[i, j] = curvature[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
        sizes, vectors = np.linalg.eigh(curvature)
        change = vectors / np.sqrt(np.maximum(np.abs(sizes), _LEAST_CURVATURE))
        root, gradient = root @ change, gradient @ change
        tried = point[:, None] + np.outer(root @ gradient, _LENGTHS)
        best = int(np.fmax(heights := density.log(tried), -np.inf).argmax())
        point = tried[:, best]
        if (
            heights[best] - height < _SETTLED
            and 0.5 < np.abs(sizes).min() < np.abs(sizes).max() < 2
        ):
            break
    return float(height + np.linalg.slogdet(root).logabsdet), point, root
