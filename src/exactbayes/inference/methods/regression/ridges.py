"""The far mass of a posterior under Jeffreys's prior, when the rows are nearly separated.

By the Cauchy–Binet formula the prior has a like share of its mass for every set of p rows, around
the point where those p residuals are near 0. If the rows are nearly dependent, that point is far
away at the end of a thin ridge, whose density is too low for any search to climb to. It counts if
the other rows are fitted there too, so it is on an edge of the polyhedron in which no row is
fitted much worse than at the mode. The simplex method's pivots lead along the edges, however far.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

import numpy as np

from exactbayes.inference.methods.regression.peaks import Peak, Surface
from exactbayes.integration.importance.normals import Normals
from exactbayes.numerics.arrays import Array

# If no row's residual has a larger standard deviation than this, the rows are far from separated.
_WELL_FITTED = 0.7
_MOST_VERTICES, _MOST_TRIED, _MOST_NORMALS = 150, 400, 24
# A vertex counts if its likelihood is within exp(this) of the mode's, and it is this many standard
# deviations from every normal so far.
_DEPTH, _APART = 10.0, 1.5
_WIDENING, _NECK_STEP = 1.3, 3.0
# Along an edge, the ridge's mass is where the slowest of the residuals that still have weight,
# being within `_SLACK` of their bounds, has moved by `_RELEASE`.
_RELEASE, _SLACK, _NIL = 2.0, 6.0, 1e-10


def ridges(surface: Surface, mode: Peak) -> list[Normals]:
    """Their shares are rough masses, as multiples of the mode's."""
    own, at = surface.likelihood, surface.coefficients(mode.point[:, None])[:, 0]
    spread = own.root @ mode.root
    pieces = own.rows.pieces
    if max(np.linalg.norm(x.rows[:, :-1] @ spread, axis=1).max() for x in pieces) < _WELL_FITTED:
        return []
    both = np.vstack([x.rows for x in pieces] + [-x.rows for x in pieces if x.is_two_sided])
    residual = both @ np.append(own.root @ at, 1)
    rows, room = both[:, :-1] @ spread, np.maximum(-1 - residual, 0) + 0.5
    # Ties among the rows would let the pivots cycle.
    room *= 1 + 1e-3 * np.cos(np.arange(room.size) ** 2)

    def fitted(vertex: Array) -> tuple[float, Array]:
        """The log likelihood there, and the root of the inverse of the information."""
        point = at + mode.root @ vertex
        root = np.linalg.solve(spread, own.whitening(point))
        return float(surface.log(point[:, None])[0] + np.linalg.slogdet(root).logabsdet), root

    found = [(np.zeros(own.width), *fitted(np.zeros(own.width)))]
    for vertex in sorted(_vertices(rows, room), key=lambda x: -x @ x)[:_MOST_TRIED]:
        gaps = (np.linalg.solve(root, vertex - centre) for centre, _, root in found)
        if len(found) <= _MOST_NORMALS and all(x @ x > _APART**2 * own.width for x in gaps):
            log, root = fitted(vertex)
            if log > found[0][1] - _DEPTH:
                found.append((vertex, log, root))
    parts: list[Normals] = []
    for end, log, root in found[1:]:
        # The ridge's neck has little mass, but a point that landed there would have a huge weight.
        share, centre = np.exp(min(log - found[0][1], 0)), end
        while len(parts) < 4 * _MOST_NORMALS and (length := np.linalg.norm(centre)) > _APART:
            vectors, sizes, _ = np.linalg.svd(root)
            own_root = _WIDENING * mode.root @ (vectors * np.minimum(sizes, 0.6 * length))
            parts.append(
                Normals(np.array([share]), (at + mode.root @ centre)[None], own_root[None])
            )
            share, centre = share / _NECK_STEP, centre / _NECK_STEP
            root = fitted(centre)[1]
    return parts


def _reach(rows: Array, room: Array, directions: Array) -> tuple[Array, Array]:
    """How far each direction goes before a row stops it, and that row."""
    rates = rows @ directions
    steps = np.where(
        rates > 1e-11 * np.abs(rates).max(axis=0), np.maximum(room, 0)[:, None] / rates, np.inf
    )
    return steps.min(axis=0), steps.argmin(axis=0)


def _vertices(rows: Array, room: Array) -> Iterator[Array]:
    """A point along each edge of rows @ x ≤ room, walking on from the farthest vertex."""
    size = rows.shape[1]
    point: Array = np.zeros(size)
    basis: list[int] = []
    for k in range(size):
        free = np.linalg.svd(np.vstack([rows[basis], 0 * point]))[2][k]
        steps, stops = _reach(rows, room - rows @ point, np.outer(free, [1, -1]))
        side = int(steps.argmin())
        if np.isinf(steps[side]):
            return
        point = point + (1 - 2 * side) * steps[side] * free
        basis.append(int(stops[side]))
    waiting, seen = [(0.0, basis, point)], {frozenset(basis)}
    for _ in range(_MOST_VERTICES):
        if not waiting:
            return
        _, basis, point = heappop(waiting)
        edges = -np.linalg.pinv(rows[basis])
        rates = np.abs(rows[room - rows @ point < _SLACK] @ edges)
        slowest = np.where(rates > _NIL, rates, 1).min(axis=0, initial=1)
        for k, (step, stop) in enumerate(
            zip(*_reach(rows, room - rows @ point, edges), strict=True)
        ):
            yield point + min(step, _RELEASE / slowest[k]) * edges[:, k]
            other = [*basis[:k], int(stop), *basis[k + 1 :]]
            if np.isfinite(step) and frozenset(other) not in seen:
                seen.add(frozenset(other))
                reached = point + step * edges[:, k]
                heappush(waiting, (-float(reached @ reached), other, reached))
