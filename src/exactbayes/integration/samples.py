"""Values of a log density along lines, and where to take the first of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactbayes.integration.transforms import FARTHEST, Lines, Point
from exactbayes.numerics.arrays import Array

# The log density at points that belong to the given owners, and its rounding error.
LogDensity = Callable[[Point, Array], tuple[Array, Array]]

_OUTWARD = np.array([1.4, 3, 6, 12, 23, 48, 100, 200, 400, 690, 1e4, 1e6, 1e8, FARTHEST])
_COARSE = np.r_[-_OUTWARD[::-1], 0.1, _OUTWARD]
# The outermost parameter is scanned once, so it can afford to be scanned more finely.
# The points near 20 are the last at which a numerical Jeffreys prior may be known.
_FINE = np.unique(np.r_[_COARSE, np.arange(-9.3, 9.4, 0.6), -21, -19, 19, 21])
# Further out than this, a density of 0 is more likely an underflow than a fact.
_TRUE_ZERO = 30.0


class Samples(NamedTuple):
    """Points sorted by line and then by u, with the log of the mass per unit of u."""

    line: Array
    u: Array
    g: Array
    noise: Array

    def take(self, index: Array) -> "Samples":
        return Samples(*(field[index] for field in self))


def evaluate(density: LogDensity, lines: Lines, line: Array, u: Array) -> Samples:
    """The samples' u is where the rounded values of θ really lie."""
    each = lines.take(line)
    point = each.point(u)
    u = each.rounded(u, point.value)
    g, noise = density(point, each.owner)
    stretch = each.log_stretch(u)
    g = np.where((np.abs(u) > _TRUE_ZERO) & np.isinf(g), np.nan, g + stretch)
    return Samples(line, u, g, noise + 2e-16 * np.abs(stretch))


def by_line(function: np.ufunc, values: Array, line: Array, count: int, start: float) -> Array:
    """Reduce `start` with each line's values, which are sorted by line."""
    result, edges = np.full(count, start, float), np.searchsorted(line, np.arange(count + 1))
    held = np.flatnonzero(edges[1:] > edges[:-1])
    result[held] = function(function.reduceat(values, edges[held], dtype=float), start)
    return result


def first_points(lines: Lines, hints: Array, outermost: bool) -> tuple[Array, Array]:
    """(line, u) on every scale, at the hints, and beside each end that rounding limits."""
    base = _FINE if outermost else _COARSE
    least, most = (x[:, None] for x in lines.reach())
    step = np.minimum((most - least) / 8, 3) * np.arange(3)
    edges = np.hstack(
        [
            np.where(-least < FARTHEST, least + step, np.nan),
            np.where(most < FARTHEST, most - step, np.nan),
        ]
    )
    columns = Lines(*(field[:, None] for field in lines))
    hinted = columns.position(hints[lines.owner]) if hints.size else edges[:, :0]
    u = np.hstack([np.broadcast_to(base, (lines.owner.size, base.size)), hinted])
    clear = (u >= np.fmax(least, edges[:, 2:3] + step[:, 1:2])) & (
        u <= np.fmin(most, edges[:, 5:] - step[:, 1:2])
    )
    u = np.sort(np.hstack([np.where(clear, u, np.nan), edges]), axis=1)
    line, k = np.nonzero(np.diff(u, axis=1, prepend=-np.inf) > 0)
    return line, u[line, k]
