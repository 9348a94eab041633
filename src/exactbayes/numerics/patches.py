"""Evaluate a costly function of one or two shapes on a large batch, by checked interpolation.

At a fixed probability, a variate's quantile divided by r = √(1/a + 1/b) is a smooth function of
r and w = b / (a + b). Chebyshev patches are fitted where the batch has enough points to pay for
them, and halved until their last coefficients vanish. Points under no such patch are solved.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from exactbayes.numerics.arrays import Array, blockwise
from exactbayes.numerics.kernels import may_compile

Exact = Callable[..., tuple[Array, ...]]

ORDER = 16
# Patches are unions of cells of this grid, so that finding a point's patch is one lookup.
_COLUMNS, _ROWS = 256, 64
# Bands of x = r / (1 + r) that one patch usually spans. The last ends at shapes near 0.004.
_BAND_EDGES = (0, 64, 112, 144, 176, 208, 240)
# The most that the last coefficients may add to t, which is the relative error in a quantile.
_TOLERANCE = 4e-13
# Below this many points, solving them all is as fast as fitting patches.
SMALLEST_BATCH = 600
# From this many points on, the compiled evaluator is worth loading.
_SMALLEST_COMPILED_BATCH = 200_000
_SAMPLE_SIZE = 4096
# A patch must serve this many points for each of its nodes.
_POINTS_PER_NODE = 2


class _Box(NamedTuple):
    """A range of grid cells."""

    left: int
    right: int
    bottom: int
    top: int

    def halves(self, across_x: bool) -> list["_Box"]:
        x, y = (self.left + self.right) // 2, (self.bottom + self.top) // 2
        if across_x:
            return [self._replace(right=x), self._replace(left=x)] if x > self.left else []
        return [self._replace(top=y), self._replace(bottom=y)] if y > self.bottom else []

    def frame(self) -> tuple[float, float, float, float]:
        """The centre and half-width in x, then in y."""
        left, right, bottom, top = self
        return (right + left) / 2, (right - left) / 2, (top + bottom) / 2, (top - bottom) / 2


@dataclass(frozen=True)
class _Table:
    patch_of_cell: Array  # patch 0 is all NaN and stands for "not covered"
    centres: Array  # (patch, 2)
    coefficients: Array  # (patch, output, power of y, power of x), about the centre
    y_orders: Array  # (patch,): the powers of y in use
    compiled: bool

    def evaluate(self, *shapes: Array) -> tuple[Array, ...]:
        r, x, y = _coordinates(*shapes)
        values = np.empty((self.coefficients.shape[1], x.size))
        patch = self.patch_of_cell.take(_cell(x, y), mode="clip")
        if self.compiled and may_compile():
            from exactbayes.numerics.kernels.patch_kernel import evaluate_patches

            evaluate_patches(patch, x, y, self.centres, self.coefficients, self.y_orders, values)
        else:
            for k in np.flatnonzero(np.bincount(patch)):
                index = np.flatnonzero(patch == k)
                centre_x, centre_y = self.centres[k]
                x_powers = polynomial.polyvander(x[index] - centre_x, ORDER - 1)
                by_y_power = self.coefficients[k, :, : self.y_orders[k]] @ x_powers.T
                values[:, index] = polynomial.polyval(
                    y[index] - centre_y, by_y_power.swapaxes(0, 1), tensor=False
                )
        values *= r
        return tuple(values)


def interpolated(
    exact: Exact, shapes: Sequence[Array], compiled: bool = False
) -> tuple[Array, ...]:
    """`exact(*shapes)`, to about 1e-12 absolute, and much faster on a large batch.

    A caller that has loaded Numba already asks for the `compiled` evaluator at any size.
    """
    batch = np.broadcast(*shapes)
    table = None
    if batch.size >= SMALLEST_BATCH:
        flat = [np.broadcast_to(shape, batch.shape).reshape(-1) for shape in shapes]
        with np.errstate(all="ignore"):
            table = _fit_table(exact, flat, compiled or batch.size >= _SMALLEST_COMPILED_BATCH)
    if table is None:
        return tuple(blockwise(exact, *shapes))
    values = blockwise(table.evaluate, *flat)
    if (missed := np.flatnonzero(np.isnan(values[0]))).size:
        solved = blockwise(exact, *(shape[missed] for shape in flat))
        for value, solution in zip(values, solved, strict=True):
            value[missed] = solution
    return tuple(value.reshape(batch.shape) for value in values)


def _coordinates(a: Array, b: Array | None = None) -> tuple[Array, Array, Array]:
    """r, and the position on the grid."""
    left = 1 / a
    total = left if b is None else left + 1 / b
    r = np.sqrt(total)
    # Stopping just short of the top keeps w = 1 in the last row of cells.
    y = np.zeros(a.shape) if b is None else left / total * (_ROWS * (1 - 2e-16))
    return r, r / (1 + r) * _COLUMNS, y


def _cell(x: Array, y: Array) -> Array:
    return x.astype(np.int32) * _ROWS + y.astype(np.int32)


@cache
def _basis(order: int) -> tuple[Array, Array, Array]:
    """Chebyshev nodes, and matrices from values to Chebyshev and on to power coefficients."""
    nodes = chebyshev.chebpts1(order)
    to_series = chebyshev.chebvander(nodes, order - 1).T * (2 / order)
    to_series[0] /= 2
    to_powers = np.eye(order)
    for k in range(2, order):
        to_powers[:, k] = 2 * np.roll(to_powers[:, k - 1], 1) - to_powers[:, k - 2]
    return nodes, to_series, to_powers


def _fit_series(exact: Exact, boxes: list[_Box], y_order: int) -> Array:
    """Chebyshev coefficients of exact / r, as (box, output, y degree, x degree)."""
    (x_nodes, x_to_series, _), (y_nodes, y_to_series, _) = _basis(ORDER), _basis(y_order)
    x_centre, x_half, y_centre, y_half = np.array([box.frame() for box in boxes]).T[..., None, None]
    x = (x_centre + x_half * x_nodes) / _COLUMNS
    w = (y_centre + y_half * y_nodes[:, None]) / _ROWS
    r = x / (1 - x)
    shapes = [1 / r**2] if y_order == 1 else [1 / (r**2 * w), 1 / (r**2 * (1 - w))]
    values = np.stack(blockwise(exact, *shapes), axis=1) / r[:, None]
    series: Array = y_to_series @ values @ x_to_series.T
    return series


def _fit_table(exact: Exact, shapes: list[Array], compiled: bool) -> _Table | None:
    stride = max(shapes[0].size // _SAMPLE_SIZE, 1) | 1
    _, x, y = _coordinates(*(shape[::stride] for shape in shapes))
    cells = np.clip(_cell(x, y), 0, _COLUMNS * _ROWS - 1)
    points = stride * np.bincount(cells, minlength=_COLUMNS * _ROWS).reshape(_COLUMNS, _ROWS)
    y_order = ORDER if len(shapes) == 2 else 1

    def worthwhile(box: _Box) -> bool:
        served = points[box.left : box.right, box.bottom : box.top].sum()
        return bool(served >= _POINTS_PER_NODE * ORDER * y_order)

    accepted: dict[_Box, Array] = {}
    boxes = [_Box(*band, 0, _ROWS) for band in pairwise(_BAND_EDGES)]
    while boxes := list(filter(worthwhile, boxes)):
        halves = []
        for box, series in zip(boxes, _fit_series(exact, boxes, y_order), strict=True):
            sizes = np.abs(series).max(axis=0) * box.right / (_COLUMNS - box.right)
            x_error = sizes[:, -2:].max()
            y_error = sizes[-2:].max() if y_order > 1 else 0.0
            if x_error <= _TOLERANCE and y_error <= _TOLERANCE:
                needed = np.flatnonzero(sizes.max(axis=1) > _TOLERANCE / 16)
                accepted[box] = series[:, : needed.max(initial=0) + 1]
            else:
                halves += box.halves(across_x=x_error >= y_error)
        boxes = halves
    return _assemble(accepted, compiled) if accepted else None


def _assemble(patches: dict[_Box, Array], compiled: bool) -> _Table:
    count, outputs = len(patches) + 1, len(next(iter(patches.values())))
    patch_of_cell = np.zeros((_COLUMNS, _ROWS), np.uint16)
    centres, y_orders = np.zeros((count, 2)), np.ones(count, np.int64)
    coefficients = np.full((count, outputs, ORDER, ORDER), np.nan)
    to_powers, degrees = _basis(ORDER)[2], np.arange(ORDER)[:, None]
    for k, (box, series) in enumerate(patches.items(), start=1):
        x_centre, x_half, y_centre, y_half = box.frame()
        y_order = series.shape[1]
        patch_of_cell[box.left : box.right, box.bottom : box.top] = k
        centres[k], y_orders[k] = (x_centre, y_centre), y_order
        y_to_powers = (to_powers / y_half**degrees)[:y_order, :y_order]
        coefficients[k, :, :y_order] = y_to_powers @ series @ (to_powers / x_half**degrees).T
    return _Table(patch_of_cell.ravel(), centres, coefficients, y_orders, compiled)
