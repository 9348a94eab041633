"""Points at which to look for mass, on every scale."""

import numpy as np

from exactbayes.numerics.arrays import Array

# Distances from 1e-300 to 1e300, each four times the last.
_RUNGS = 4.0 ** np.arange(-498, 499)
# A search that finds no mass is repeated more finely.
FINENESSES = (1, 20, 400)
_EVERYDAY_LOGS = (-7, 12)
_EVEN = np.linspace(0, 1, 1022)[1:-1]


def ladder(anchor: float, limit: float) -> Array:
    """Points from next to `anchor` toward `limit`, at distances that grow fourfold."""
    first, last = np.searchsorted(_RUNGS, [np.spacing(abs(anchor)), abs(limit - anchor)])
    return anchor + np.copysign(_RUNGS[first:last], limit - anchor)


def around(points: Array) -> Array:
    """The points, with neighbours on both sides at every scale that floats can show."""
    steps = _RUNGS[498 - 26 : 499]
    return (points[:, None] * (1 + np.r_[0, steps, -steps])).ravel()


def _distances(fineness: int) -> Array:
    """Steps of 1% over everyday scales and of 10% around them, or `fineness` times finer."""
    bands = [(-28, -7, 0.1), (*_EVERYDAY_LOGS, 0.01), (12, 28, 0.1)]
    return np.exp(np.concatenate([np.arange(a, b, step / fineness) for a, b, step in bands]))


def is_finely_swept(x: Array) -> Array:
    """Whether each point is on an everyday scale."""
    return np.abs(x).clip(*np.exp(_EVERYDAY_LOGS)) == np.abs(x)


def sweep(lower: float, upper: float, fineness: int = 1) -> Array:
    """Unsorted points that cover the interval, from its finite ends and from 0."""
    half_lines = [
        (lower, upper),
        (upper, lower),
        *([(0.0, lower), (0.0, upper)] if lower < 0 < upper else []),
    ]
    parts = []
    for start, limit in half_lines:
        if np.isfinite(start):
            parts += [
                ladder(start, limit),
                start + np.copysign(_distances(fineness), limit - start),
            ]
    if np.isfinite(upper - lower):
        even = _EVEN if fineness == 1 else np.linspace(0, 1, 1021 * fineness)
        parts.append(lower + (upper - lower) * even)
    return inside(np.concatenate(parts), lower, upper)


def inside(points: Array, lower: float, upper: float) -> Array:
    return points[(points > lower) & (points < upper)]
