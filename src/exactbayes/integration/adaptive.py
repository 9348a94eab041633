"""Adaptive quadrature on panels, for many integrals at once, and the rule that panels use.

s runs from −1 to 1 across a panel, which is sampled at the 17 nodes of the Gauss–Lobatto rule. The
rule is exact to degree 31. The interpolant through its nodes has degree 16, and the size of that
polynomial's last two Legendre coefficients estimates how far it is from the function. A panel's
ends are among its nodes, so a rise anywhere in it shows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.polynomial import legendre

from exactbayes.integration.batches import taken
from exactbayes.numerics.arrays import Flags, Floats, Indices

DEGREE = 16
NODES: Floats = np.r_[-1.0, np.sort(legendre.Legendre.basis(DEGREE).deriv().roots().real), 1.0]
AT_NODES: Floats = legendre.legvander(NODES, DEGREE).astype(np.float64)
WEIGHTS: Floats = 2 / (DEGREE * (DEGREE + 1) * AT_NODES[:, -1] ** 2)
# values @ TO_SERIES are Legendre coefficients.
TO_SERIES: Floats = np.linalg.inv(AT_NODES).T.astype(np.float64)
# From a Legendre series to that of its integral from −1.
INTEGRATE: Floats = legendre.legint(np.eye(DEGREE + 1), lbnd=-1).T.astype(np.float64)
# From the Legendre series of an integral to powers of s.
TO_POWERS: Floats = np.array(
    [np.pad(legendre.leg2poly(np.eye(k + 1)[k]), (0, DEGREE + 1 - k)) for k in range(DEGREE + 2)]
)
# values @ DIFFERENTIATE are the slopes in s at the nodes.
DIFFERENTIATE: Floats = TO_SERIES @ legendre.legder(np.eye(DEGREE + 1)).T @ AT_NODES[:, :-1].T
_TO_LAST_TERMS = np.ascontiguousarray(TO_SERIES[:, -2:])


def last_terms(values: Floats) -> Floats:
    """The interpolant's error, for values at the nodes on the last axis."""
    sizes = np.abs(values @ _TO_LAST_TERMS)
    return sizes[..., 0] + sizes[..., 1]


def interpolation(s: Floats) -> Floats:
    """The matrix that takes values at the nodes to the interpolant's values at s."""
    return np.asarray(TO_SERIES @ legendre.legvander(s, DEGREE).T)


def interpolated(values: Floats, s: Floats) -> Floats:
    """Each row's interpolant at its own s."""
    return np.asarray(legendre.legval(s, (values @ TO_SERIES).T, tensor=False))


class Panels(NamedTuple):
    """Sorted by the line that each lies on, and then from left to right."""

    line: Indices
    low: Floats
    high: Floats

    def nodes(self, s: Floats = NODES) -> Floats:
        return self.low[:, None] + (self.high - self.low)[:, None] * ((s + 1) / 2)

    def divided(self, count: int) -> "Division":
        return self.cut_at(self.nodes(np.arange(1, count) * (2 / count) - 1))

    def cut_at(self, places: Floats) -> "Division":
        """Each panel has a row of sorted places inside it. NaN and repeats make no cut."""
        high = self.high[:, None]
        edges = np.hstack([self.low[:, None], np.fmin(places, high), high])
        parent, k = np.nonzero(edges[:, 1:] > edges[:, :-1])
        return Division(Panels(self.line[parent], edges[parent, k], edges[parent, k + 1]), parent)


class Division(NamedTuple):
    parts: Panels
    # The position of the panel that each part came from.
    parent: Indices


Pieces = TypeVar("Pieces", bound=tuple[Any, ...])
Measures = TypeVar("Measures", bound=tuple[Any, ...])


def refine(
    panels: Pieces,
    measure: Callable[[Pieces, tuple[Measures, Indices] | None], Measures],
    is_rough: Callable[[Pieces, Measures], Flags],
    divide: Callable[[Pieces], tuple[Pieces, Indices]],
    most_rounds: int,
) -> tuple[Pieces, Measures]:
    """Divide the rough panels until there are none, or the rounds run out.

    `measure` gives a named tuple of arrays with an entry for each panel. After the first round it
    is also given the parents' measures and each panel's parent, so that it can tell rounding noise,
    which division does not lessen. `is_rough` sees every panel in every round, so a tolerance may
    be relative to a total that is still changing.
    """
    found = measure(panels, None)
    for _ in range(most_rounds):
        is_divided = is_rough(panels, found)
        if not (rough := np.flatnonzero(is_divided)).size:
            break
        parts, parent = divide(taken(panels, rough))
        fresh = measure(parts, (taken(found, rough), parent))
        copies = np.ones(is_divided.size, np.intp)
        copies[rough] = np.bincount(parent, minlength=rough.size)
        source = np.repeat(np.arange(copies.size), copies)
        panels, found = taken(panels, source), taken(found, source)
        places = np.flatnonzero(is_divided[source])
        for field, new in zip((*panels, *found), (*parts, *fresh), strict=True):
            field[places] = new
    return panels, found
