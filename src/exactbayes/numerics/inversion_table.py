"""A quantile function as polynomials that the bits of a probability index, with no search.

The tail probability v = min(u, 1 − u) picks an octave by its exponent, and one of 16 cells by its
next four bits. The cell holds a polynomial in the remaining bits. A cell that misses its tolerance
points instead to 16 smaller cells, picked by the next four bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array

# Quantiles for (whether the upper tail is meant, its probability), elementwise.
Solver = Callable[[Array, Array], Array]

DEGREE = 7
CELL_BITS = 4
CELLS = 1 << CELL_BITS
MANTISSA_BITS = 52
# The upper tail's octaves are numbered from here; the lower tail's are the float's exponent field.
UPPER = 1024
# The exponent field of 0.5.
HALF = 1022

_U_TOLERANCE = 4e-13
# Relative accuracy in x is pursued this deep. Further down, only kinks and gaps remain.
_DEEPEST_RELATIVE = 1
_DEEPEST = 11
# Smaller changes in x would need subnormal coefficients, whose rounding is coarse.
_FINEST = 1e-305
_MOST_CELLS = 1 << 18

_NODES = (1 - np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)) / 2
_TO_POWERS = np.linalg.inv(_NODES[1:, None] ** np.arange(1, DEGREE + 1))
# Off-centre, so that neither an odd nor an even error can hide from both.
_CHECKS = np.array([0.115, 0.5])
_POINTS = np.concatenate([_NODES, _CHECKS])[:, None]


@dataclass(frozen=True)
class InversionTable:
    # The first row of each octave, or 0 if it is not in the table: the first rows are blank.
    first_row: Array
    # A row per cell: x at its start, then the coefficients of s to s⁷. Or NaN, then a row number.
    rows: Array
    u_error: float

    @cached_property
    def shortcuts(self) -> Array:
        """For each 16th of a top cell, twice its row, plus 1 if that row is a part of the cell.

        Taking the first split without a branch keeps densities with several peaks fast. Empty if
        no cell is split.
        """
        top = self.rows[: self.first_row.max() + CELLS]
        split = np.isnan(top[:, :1]) & (top[:, 1:2] > 0)
        if not split.any():
            return np.empty(0, np.uint32)
        whole, parts = np.arange(len(top))[:, None], top[:, 1:2] + np.arange(CELLS)
        return np.where(split, 2 * parts + 1, 2 * whole).astype(np.uint32).ravel()

    def evaluate(self, octave: Array, bits: Array) -> Array:
        """Quantiles at the tail probabilities with these bits, exactly as the kernels give them."""
        spare = MANTISSA_BITS - CELL_BITS
        return self._within(
            self.first_row.take(octave) + ((bits >> spare) & (CELLS - 1)), bits, spare
        )

    def _within(self, row: Array, bits: Array, spare: int) -> Array:
        cell = self.rows.take(row, axis=0).T
        x = cell[0] + rise(cell, (bits & ((1 << spare) - 1)) * 2.0**-spare)
        if (split := np.flatnonzero(np.isnan(x))).size:
            bits, spare = bits[split], spare - CELL_BITS
            row = cell[1, split].astype(np.intp) + ((bits >> spare) & (CELLS - 1))
            x[split] = self._within(row, bits, spare)
        return x


def rise(c: Any, s: Any) -> Any:
    """A cell's polynomial without its constant, in an order that suits a pipelined processor."""
    square = s * s
    low, high = c[1] + s * (c[2] + s * c[3]), (c[4] + s * c[5]) + square * (c[6] + s * c[7])
    return s * low + (square * square) * high


def build_table(solve: Solver, octaves: Array, relative: float) -> InversionTable:
    """Fit the given octaves. A cell's polynomial does not depend on which others are fitted."""
    first_row = np.zeros(2 * UPPER, np.int32)
    first_row[octaves] = CELLS * np.arange(1, octaves.size + 1)
    upper, start = octaves >= UPPER, np.ldexp(1.0, (octaves % UPPER - HALF - 1).astype(np.int32))
    # The octave of 0.5 holds that one probability.
    width = np.where(start < 0.5, start, 0.0)
    bounds: Array | None = None
    levels, count, u_error = [np.tile(np.r_[np.nan, np.zeros(DEGREE)], (CELLS, 1))], CELLS, 0.0
    for depth in range(_DEEPEST + 1):
        width = np.repeat(width / CELLS, CELLS)
        start = np.repeat(start, CELLS) + width * np.tile(np.arange(CELLS), upper.size)
        upper = np.repeat(upper, CELLS)
        x = _solved_points(solve, upper, start, width, bounds)
        rows, cell_error, good = _fit_cells(x, width, relative if depth <= _DEEPEST_RELATIVE else 1)
        # Across a cell this narrow, any monotone function is close enough.
        good |= (width <= _U_TOLERANCE / 2) & (depth >= _DEEPEST_RELATIVE) | (depth == _DEEPEST)
        count, split = count + good.size, np.flatnonzero(~good)
        u_error = max(u_error, np.minimum(cell_error, width)[good].max(initial=0))
        rows[split, 0], rows[split, 1] = np.nan, count + CELLS * np.arange(split.size)
        levels.append(rows)
        if not split.size:
            break
        if count + CELLS * split.size > _MOST_CELLS:
            raise AccuracyError(
                f"the quantiles are too irregular to tabulate near x = {x[0, split[0]]:.6g}. "
                "Narrow the support, or smooth the density."
            )
        upper, start, width = upper[split], start[split], width[split]
        bounds = x[[0, DEGREE]][:, split]
    return InversionTable(first_row, np.concatenate(levels), float(u_error))


def _solved_points(
    solve: Solver, upper: Array, start: Array, width: Array, bounds: Array | None
) -> Array:
    """x at each cell's nodes and checks, with the ends of siblings shared and in order."""
    v = start + width * _POINTS
    last = slice(CELLS - 1, None, CELLS)
    inner = np.delete(v, DEGREE, axis=0)
    sides = np.concatenate([np.tile(upper, len(inner)), upper[last]])
    solved = solve(sides, np.concatenate([inner.ravel(), v[DEGREE, last]]))
    x = np.insert(solved[: inner.size].reshape(inner.shape), DEGREE, 0.0, axis=0)
    if not np.isfinite(solved).all():
        raise AccuracyError("a quantile lies beyond the range of floats, 1e308. Rescale x.")
    ends = np.column_stack([x[0].reshape(-1, CELLS), solved[inner.size :]])
    if bounds is not None:
        ends[:, 0], ends[:, -1] = bounds
    sign = np.where(upper[last], -1.0, 1.0)[:, None]
    ends = sign * np.minimum(np.maximum.accumulate(sign * ends, axis=1), sign * ends[:, -1:])
    x[0], x[DEGREE] = ends[:, :-1].ravel(), ends[:, 1:].ravel()
    return x


def _fit_cells(x: Array, width: Array, relative: float) -> tuple[Array, Array, Array]:
    """Each cell's row, its error in u beyond the rounding of x, and whether it is good enough."""
    change = x[1:] - x[0]
    span, checked = change[DEGREE - 1], change[DEGREE:]
    # Fitting what a straight line misses keeps the rounding far below one step in u.
    bend = change[: DEGREE - 1] - span * _NODES[1:-1, None]
    c = np.zeros((DEGREE + 1, span.size))
    for node, residual in enumerate(bend):  # not a matrix product, whose rounding varies by batch
        c[1:] += _TO_POWERS[:, node, None] * residual
    c[0], c[1] = x[0], span - c[2:].sum(axis=0)
    size = np.maximum(np.abs(x[0]), np.abs(x[DEGREE]))
    rounding = 2 * np.spacing(size) + _FINEST
    error = np.abs(rise(c, _CHECKS[:, None]) - checked).max(axis=0)
    # The slope is then at least a quarter of the mean slope, so rounding cannot reverse a step.
    against = np.minimum(c[2:] * np.sign(span), 0) * np.arange(2, DEGREE + 1)[:, None]
    monotone = c[1] * np.sign(span) + against.sum(axis=0) >= np.abs(span) / 4
    straight = np.flatnonzero(~monotone | (np.abs(span) < _FINEST))
    c[1:, straight], c[1, straight] = 0.0, span[straight]
    misses = np.abs(change[:, straight] - span[straight] * _POINTS[1:])
    error[straight] = misses.max(axis=0)
    excess = np.maximum(error - rounding, 0)
    u_error = np.where(excess > 0, excess / np.abs(span) * width, 0.0)
    # A bent cell's slope is far from its mean, so its error in x says little about that in u.
    u_error[straight] = np.where(excess[straight] > 0, width[straight], 0.0)
    close = excess <= relative * np.maximum(size, np.abs(span))
    return c.T.copy(), u_error, (u_error <= _U_TOLERANCE) & close
