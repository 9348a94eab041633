"""The compiled evaluator of Chebyshev patches."""

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.kernels.compiling import kernel
from exactbayes.numerics.patches import ORDER

# Points sorted at a time: their work arrays stay in cache.
_RUN = 2048


@kernel
def _horner(coefficients: Array, x: Array, y: Array, total: Array) -> None:
    for point in range(x.size):
        total[point] = 0.0
    for y_power in range(coefficients.shape[0] - 1, -1, -1):
        # As a tuple the row stays in registers, and the loop over points is vectorised.
        row = to_fixed_tuple(coefficients[y_power], ORDER)
        for point in range(x.size):
            square = x[point] * x[point]
            even, odd = row[ORDER - 2], row[ORDER - 1]
            for x_power in range(ORDER - 4, -1, -2):
                even, odd = even * square + row[x_power], odd * square + row[x_power + 1]
            total[point] = total[point] * y[point] + (odd * x[point] + even)


@kernel
def evaluate_patches(
    patch: Array,
    x: Array,
    y: Array,
    centres: Array,
    coefficients: Array,
    y_orders: Array,
    values: Array,
) -> None:
    """Fill `values`, sorting points by patch so that each polynomial runs on whole vectors."""
    ends = np.empty(len(centres) + 1, np.uint64)
    order = np.empty(_RUN, np.uint64)
    local_x, local_y, total = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN)
    for start in range(0, x.size, _RUN):
        points = range(np.uint64(start), np.uint64(min(start + _RUN, x.size)))
        for k in range(ends.size):
            ends[k] = 0
        for point in points:
            ends[patch[point] + 1] += 1
        for k in range(1, ends.size):
            ends[k] += ends[k - 1]
        for point in points:
            k = patch[point]
            slot = ends[k]
            ends[k] += 1
            order[slot] = point
            local_x[slot], local_y[slot] = x[point] - centres[k, 0], y[point] - centres[k, 1]
        for k in range(len(centres)):
            first, last = ends[k - 1] if k else np.uint64(0), ends[k]
            for output in range(len(values) if last > first else 0):
                rows = coefficients[k, output, : y_orders[k]]
                _horner(rows, local_x[first:last], local_y[first:last], total[first:last])
                for slot in range(first, last):
                    values[output, order[slot]] = total[slot]
