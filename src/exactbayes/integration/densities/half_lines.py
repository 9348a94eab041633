"""Anchors, the half-lines that run out from them, and the tail models that end those half-lines."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.support import Support
from exactbayes.integration.densities.grids import inside
from exactbayes.numerics.arrays import Array

MOST_ANCHORS = 2000


class TailModel(NamedTuple):
    """The last stretch before an anchor or infinity, where the density is taken as a power law.

    The mass between distance d from the anchor and `end` is proportional to d^exponent.
    A tail model holds mass that floats cannot reach: 0.08% of x**-0.99 lies below 1e-308.
    """

    anchor: float
    edge: float
    # The anchor itself, or an infinity.
    end: float
    mass: float
    exponent: float
    exponent_error: float = 0.0
    # The exponent as far out as floats go, which decides whether moments exist.
    last_exponent: float = -np.inf

    @property
    def error(self) -> float:
        return self.mass * min(self.exponent_error / abs(self.exponent), 1.0)

    @property
    def low(self) -> float:
        return min(self.edge, self.end)


class RayEnd(NamedTuple):
    """An end of the half-line from `anchor` to `limit`: the anchor, or if `far`, infinity."""

    anchor: float
    limit: float
    far: bool

    @property
    def sign(self) -> int:
        """The sign of a tail model's exponent here, if its mass is finite."""
        return -1 if self.far else 1

    def inward(self, x: Array) -> Array:
        """The positions of the sorted points that lie on the half-line, starting from this end."""
        index = np.arange(*np.searchsorted(x, sorted((self.anchor, self.limit))))
        return index if (self.limit > self.anchor) != self.far else index[::-1]

    def tail_model(self, edge: float, mass: float, exponent: float, *rest: float) -> TailModel:
        return TailModel(
            self.anchor, edge, self.limit if self.far else self.anchor, mass, exponent, *rest
        )

    def empty_tail_model(self, edge: float | None = None) -> TailModel:
        """A tail model with no mass, by default over the whole half-line."""
        if edge is None:
            step = np.copysign(max(abs(self.anchor), 1.0), self.limit)
            edge = self.anchor + step if np.isinf(self.limit) else self.limit
        return self.tail_model(edge, 0.0, self.sign)


class Stretch(NamedTuple):
    """What is left of a half-line for panels to cover."""

    anchor: float
    ends: tuple[float, float]


def choose_anchors(support: Support, points: Array) -> Array:
    """The finite ends, 0 and the given points: everywhere that the density may be singular."""
    lower, upper, _ = support
    ends = np.array([end for end in (lower, upper) if np.isfinite(end)])
    points = np.append(points[np.abs(points) > 1e-280], 0.0)
    inner = np.unique(inside(points, max(lower, -1e290), min(upper, 1e290)))
    # A few floats apart, two anchors are one: the same root, reached by different arithmetic.
    inner = inner[np.diff(inner, prepend=-np.inf) > 64 * np.spacing(np.abs(inner))]
    for end in ends:
        inner = inner[np.abs(inner - end) > 64 * np.spacing(abs(end))]
    if inner.size > MOST_ANCHORS:
        raise AccuracyError(
            f"the density has {inner.size:,} special points and the limit is {MOST_ANCHORS:,}. "
            "Narrow the support."
        )
    return np.sort(np.concatenate([ends, inner]))


def half_lines(anchors: Array, support: Support) -> list[tuple[float, float]]:
    """(anchor, limit) pairs that cover the support, each anchor reaching halfway to the next."""
    halves = [(end, a + (b - a) / 2) for a, b in pairwise(anchors.tolist()) for end in (a, b)]
    outer = [(float(anchors[0]), support.lower), (float(anchors[-1]), support.upper)]
    return halves + [half_line for half_line in outer if np.isinf(half_line[1])]


def lay_out(
    anchors: Array, support: Support, find_tail_model: Callable[[RayEnd], TailModel]
) -> tuple[list[TailModel], list[Stretch]]:
    """Every tail model in order, and the stretches between them."""
    tail_models, stretches = [], []
    for anchor, limit in half_lines(anchors, support):
        near = find_tail_model(RayEnd(anchor, limit, far=False))
        if np.isinf(limit):
            tail_models.append(far := find_tail_model(RayEnd(anchor, limit, far=True)))
            limit = far.edge
            # The two overlap only on a half-line that has no mass.
            if abs(limit - anchor) < abs(near.edge - anchor):
                near = near._replace(edge=limit)
        tail_models.append(near)
        stretches.append(Stretch(anchor, (near.edge, limit)))
    return sorted(tail_models, key=lambda tail_model: tail_model.low), stretches
