"""Sums and integrals of smooth functions of a total, up to any cut.

The window of totals is split into panels of 16 Gauss nodes. A function is replaced on each panel
by the polynomial through its nodes, which is then summed or integrated exactly (product
integration). Where counts are few the nodes are the counts themselves, and nothing is replaced.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre

from exactbayes.decisions.plans.outcomes import Outcome
from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array

ORDER = 16
NODES, WEIGHTS = legendre.leggauss(ORDER)
TO_SERIES = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))
_TO_INTEGRAL = legendre.legint(TO_SERIES, lbnd=-1)
# Narrower panels of counts would save too little to be worth a polynomial.
_NARROWEST = 2 * ORDER
# About a second of work for each look.
MOST_PANELS = 2000
_MOST_COUNTS = 2_000_000


def too_wide() -> ModelError:
    return ModelError(
        "the plan has too many possible results to sum. Narrow the truth, or use fewer looks or a "
        "smaller size."
    )


@dataclass(frozen=True, eq=False)
class Grid:
    """For a continuous total. Its `points` are where a boundary must be known."""

    edges: Array

    @classmethod
    def over(cls, outcome: Outcome, n: float, low: float, high: float, width: float) -> "Grid":
        """Each panel is `width` standard deviations of the total."""
        if outcome.is_count and high - low > _MOST_COUNTS:
            raise too_wide()
        edges: list[Array] = [low]
        while edges[-1] <= high:
            at = edges[-1]
            step = width * outcome.spread(at, n)
            step = min(step, width * outcome.spread(at + step, n))
            if outcome.is_count:
                step = step // 1 if step >= _NARROWEST else ORDER
            elif outcome.ends[0] == 0:
                # A small shape has a pole at 0, which must stay a panel's width away.
                step = at * min(step / at, width / 4)
            edges.append(at + step)
            if len(edges) > MOST_PANELS:
                raise too_wide()
        return (Lattice if outcome.is_count else Grid)(np.array(edges, float))

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)[:, None]

    @cached_property
    def nodes(self) -> Array:
        return (self.edges[:-1, None] + self.widths * (NODES + 1) / 2).ravel()

    @cached_property
    def weights(self) -> Array:
        """A line for each panel."""
        return self.widths * WEIGHTS / 2

    @cached_property
    def points(self) -> Array:
        return self.nodes

    @cached_property
    def basis(self) -> Array:
        """For each point, its mass as a combination of the values at its panel's nodes."""
        return self.weights.reshape(-1, 1) * np.tile(np.eye(ORDER), (len(self.widths), 1))

    def panel(self, totals: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], totals, "right")

    def _partial(self, panel: Array, cuts: Array) -> Array:
        """The weights that take in each cut's panel, from its start to just below the cut."""
        half = self.widths[panel] / 2
        place = ((cuts - self.edges[panel]) / half[:, 0] - 1).clip(-1, 1)
        return half * (legendre.legvander(place, ORDER) @ _TO_INTEGRAL)

    def masses(self, density: Array) -> Array:
        by_panel = density.reshape(self.weights.shape)
        return np.einsum("ij,ij->i", self.basis, by_panel[self.panel(self.points)])

    def below(self, density: Array, cuts: Array) -> Array:
        by_panel, panel = density.reshape(self.weights.shape), self.panel(cuts)
        before = np.r_[0, np.cumsum((by_panel * self.weights).sum(axis=1))]
        return before[panel] + np.einsum("ij,ij->i", self._partial(panel, cuts), by_panel[panel])

    def region(self, other: "Grid", cuts: Array) -> Array:
        """Weights on both grids' nodes, for where the other total lies below each point's cut."""
        rows, columns = self.panel(self.points), other.panel(cuts)
        partial = other._partial(columns, cuts)
        found = np.zeros((*self.weights.shape, *other.weights.shape))
        starts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(columns, prepend=-1))
        for start, stop in pairwise([*starts.tolist(), len(rows)]):
            basis, panel, column = self.basis[start:stop], found[rows[start]], columns[start]
            panel[:, column] += basis.T @ partial[start:stop]
            panel[:, :column] += basis.sum(axis=0)[:, None, None] * other.weights[:column]
        return found.reshape(self.weights.size, -1)

    def halved(self, panels: Array) -> "Grid":
        if len(self.edges) > MOST_PANELS:
            raise too_wide()
        middles = (self.edges[:-1] + self.widths[:, 0] / 2)[panels]
        return Grid(np.sort(np.r_[self.edges, middles]))


class Lattice(Grid):
    """For a count. A panel runs from its edge to the count before the next."""

    @cached_property
    def is_plain(self) -> bool:
        return bool((self.widths == ORDER).all())

    @cached_property
    def nodes(self) -> Array:
        offsets = np.where(
            self.widths == ORDER, np.arange(ORDER), self.widths * (NODES + 1) / 2 - 0.5
        )
        return (self.edges[:-1, None] + offsets).ravel()

    @cached_property
    def points(self) -> Array:
        return np.arange(self.edges[0], self.edges[-1])

    @cached_property
    def basis(self) -> Array:
        panel = self.panel(self.points)
        offset, width = self.points - self.edges[panel], self.widths[panel, 0]
        basis = np.empty((len(panel), ORDER))
        if (wide := width > ORDER).any():
            place = (2 * offset[wide] + 1) / width[wide] - 1
            basis[wide] = legendre.legvander(place, ORDER - 1) @ TO_SERIES
        basis[~wide] = np.eye(ORDER)[offset[~wide].astype(np.intp)]
        return basis

    def _place(self, totals: Array) -> Array:
        return (totals.clip(self.edges[0], self.edges[-1]) - self.edges[0]).astype(np.intp)

    @cached_property
    def _running(self) -> Array:
        return np.concatenate([np.zeros((1, ORDER)), np.cumsum(self.basis, axis=0)])

    @cached_property
    def weights(self) -> Array:
        return np.add.reduceat(self.basis, self._place(self.edges[:-1]))

    def _partial(self, panel: Array, cuts: Array) -> Array:
        return self._running[self._place(cuts)] - self._running[self._place(self.edges[panel])]

    def below(self, density: Array, cuts: Array) -> Array:
        return np.r_[0, np.cumsum(self.masses(density))][self._place(cuts)]


class Point(Grid):
    """For a baseline that gets no rows: its total is 0."""

    nodes = np.zeros(1)
    weights = basis = np.ones((1, 1))

    def __init__(self) -> None:
        super().__init__(np.array([0.0, 1.0]))
