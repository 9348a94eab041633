"""Sums of one smooth function over many points, as sums over a few."""

from functools import reduce

import numpy as np

from exactbayes.numerics.arrays import Array, blocks, in_threads

# A cell is the floats that share an exponent and this many leading bits of the mantissa.
_CELL_BITS = 4
_SHIFT = 52 - _CELL_BITS
# Up to here, the points themselves are hardly more than the nodes would be.
_FEW = 1000


def condensed(x: Array, weights: list[Array | None], order: int) -> tuple[Array, list[Array]]:
    """Nodes, and new weights on them, that keep Σ weight · f(x). A weight of None is 1.

    x is at least 0, and f has no singularity with a positive real part. In each cell f is
    replaced by a polynomial through `order` nodes, whose relative error is about 2 · 64^−order.
    """
    if x.size <= _FEW:
        nodes, index = np.unique(x, return_inverse=True)
        return nodes, [np.bincount(index, w).astype(np.float64) for w in weights]
    if x.max() < order << (_CELL_BITS + 3) and np.array_equal(whole := x.astype(np.intp), x):
        return np.arange(whole.max() + 1.0), [1.0 * np.bincount(whole, w) for w in weights]
    bits = np.abs(x).view(np.int64)
    first, last = bits.min() >> _SHIFT, bits.max() >> _SHIFT
    cells = last - first + 1

    def moments_of(block: slice) -> Array:
        cell = (bits[block] >> _SHIFT) - first
        place = (bits[block] & ((1 << _SHIFT) - 1)) * 2.0 ** (1 - _SHIFT) - 1
        found = np.empty((len(weights), order, cells))
        for weight, own in zip(weights, found, strict=True):
            term = np.ones(cell.size) if weight is None else weight[block].copy()
            for moment in own:
                moment[:] = np.bincount(cell, term, cells)
                term *= place
        return found

    moments = reduce(np.add, in_threads(moments_of, blocks(x.size)))
    used = np.flatnonzero(moments.any(axis=(0, 1)))
    start, end = (((used + first + k) << _SHIFT).view(np.float64) for k in (0, 1))
    places = np.polynomial.chebyshev.chebpts1(order)
    nodes = start + (end - start) * (places[:, None] + 1) / 2
    powers = np.vander(places, increasing=True).T
    return nodes.ravel(), [np.linalg.solve(powers, own[:, used]).ravel() for own in moments]
