"""The CDF of a function of the points, at a few hundred edges.

For a linear function, the mixture of normals gives its part in closed form. For any other, that
part comes from many more points, which are cheap since the density is not evaluated at them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.integration.importance.normals import Normals
from exactbayes.integration.importance.sample import (
    Block,
    Estimate,
    Sample,
    binned,
    corrections,
    settled,
    shares,
    spans,
)
from exactbayes.integration.importance.sobol import REPLICATES, scores
from exactbayes.numerics.arrays import Array

# Edges are even in the asinh of a standard score, and reach 10,000 standard deviations.
_EDGES_PER_UNIT, _EDGES_A_SIDE = 16, 160
_SCORES = np.sinh(np.arange(-_EDGES_A_SIDE, _EDGES_A_SIDE + 1) / _EDGES_PER_UNIT)
# A bin with more of the mass than this, or a longer step in the normal score, is too wide.
_LARGEST_BIN, _LARGEST_STEP, _LEAST_BIN = 0.04, 0.5, 1e-4
# Where a straight line through the scores errs by less than this, a cubic errs by far less.
_LEAST_BEND, _MOST_HALVINGS = 2e-5, 50
_LEVELS = ndtr(np.linspace(-4, 4, 257))
_MOST_CHEAP_POINTS = 1 << 26
# The errors of the two parts are independent, and their squares add.
_PART_OF_TOLERANCE = 0.5**0.5


class Cdf(NamedTuple):
    edges: Array
    estimate: Estimate


class _Grid(NamedTuple):
    centre: float
    unit: float
    edges: Array

    @classmethod
    def around(cls, normals: Normals, tolerance: float, is_rough: bool) -> "_Grid":
        # No curve follows a corner inside a bin, so such a bin must hold little.
        largest = np.clip(tolerance, _LEAST_BIN, _LARGEST_BIN) if is_rough else _LARGEST_BIN
        centre = float(normals.centre[0])
        gaps, sds = np.abs(normals.mean[:, 0] - centre), np.abs(normals.root[:, 0, 0])
        unit = float(np.exp(normals.share @ np.log(np.hypot(gaps, sds))))
        edges = centre + unit * _SCORES
        for _ in range(_MOST_HALVINGS * (normals.share.size > 1 or is_rough)):
            level, middles = normals.cdf(edges), (edges[1:] + edges[:-1]) / 2
            scores = ndtri(level.clip(1e-15, 1 - 1e-15))
            bend = np.abs(ndtr((scores[1:] + scores[:-1]) / 2) - normals.cdf(middles))
            is_coarse = (np.diff(level) > largest) | (bend > max(tolerance / 4, _LEAST_BEND))
            is_coarse |= (np.diff(scores) > _LARGEST_STEP) & (np.diff(level) > tolerance / 50)
            if not (k := np.flatnonzero(is_coarse)).size:
                break
            k = np.unique(np.clip([k - 1, k, k + 1], 0, edges.size - 2))
            edges = np.insert(edges, k + 1, middles[k])
        return cls(centre, unit, edges)

    def bins(self, x: Array) -> Array:
        if self.edges.size > _SCORES.size:
            return np.searchsorted(self.edges, x)
        place = np.arcsinh((x - self.centre) / self.unit) * _EDGES_PER_UNIT + _EDGES_A_SIDE + 1
        return place.clip(0, _SCORES.size).astype(np.intp)


def of_linear(
    sample: Sample, rows: Array, tolerance: float, subject: str, is_rough: bool
) -> list[Cdf]:
    """Of each of `rows` @ point."""
    alone = [sample.normals.projected(row[None]) for row in rows]
    grids = [_Grid.around(x, tolerance, is_rough) for x in alone]
    size = max(x.edges.size for x in grids) + 1

    def sums(block: Block) -> Array:
        pairs = zip(grids, rows @ block.points, strict=True)
        return np.stack([binned(block.weights, grid.bins(x), size) for grid, x in pairs], 2)

    value, departures = sample.settle(sums, corrections, tolerance, subject)
    return [
        Cdf(x, Estimate(normals.cdf(x) + value[k, : x.size], departures[:, k, : x.size]))
        for k, (normals, (_, _, x)) in enumerate(zip(alone, grids, strict=True))
    ]


def pilot_values(sample: Sample, rows: Array, function: Callable[[Array], Array]) -> Array:
    """A function of `rows` @ point, at points that reach well into the tails."""
    normals = sample.normals.projected(rows)
    return function(normals.points(*scores(len(rows), 0, 1024)))


def edges_among(values: Array) -> Array:
    """Quantiles, and edges that widen steadily, so that no bin is wide beside its distance."""
    inner = np.quantile(values[np.isfinite(values)], _LEVELS, method="nearest")
    centre, unit = inner[inner.size // 2], np.ptp(inner[[3 * inner.size // 8, 5 * inner.size // 8]])
    outer = centre + unit * np.sinh(np.arange(-240, 241) / 8)
    return np.unique(np.r_[inner, outer[np.abs(outer - centre) > unit]])


def of_function(
    sample: Sample,
    rows: Array,
    function: Callable[[Array], Array],
    edges: Array,
    tolerance: float,
    subject: str,
) -> Cdf:
    """Of a function of `rows` @ point."""
    normals, size = sample.normals.projected(rows), edges.size + 1
    tolerance *= _PART_OF_TOLERANCE

    def sums(block: Block) -> Array:
        return binned(block.weights, np.searchsorted(edges, function(rows @ block.points)), size)

    def cheap_sums() -> Iterator[tuple[int, Array]]:
        for start, stop in spans(1024):
            uniform, z = scores(len(rows), start, stop, seed=1)
            bins = np.searchsorted(edges, function(normals.points(uniform, z, is_widened=False)))
            yield stop * REPLICATES, binned(normals.series(z)[None], bins, size)[0]

    own = settled(cheap_sums(), shares, tolerance, _MOST_CHEAP_POINTS, subject)
    added = sample.settle(sums, corrections, tolerance, subject)
    return Cdf(edges, Estimate(own.value + added.value, own.departures + added.departures))
