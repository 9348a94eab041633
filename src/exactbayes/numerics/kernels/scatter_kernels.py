"""`ufunc.at` and `take` without the GIL, so that large tables reduce on every core."""

from collections.abc import Callable

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.kernels.compiling import kernel


@kernel
def add_at(totals: Array, slots: Array, values: Array) -> None:
    for row in range(slots.size):
        totals[np.uintp(slots[row])] += values[row]


@kernel
def minimum_at(totals: Array, slots: Array, values: Array) -> None:
    for row in range(slots.size):
        slot = np.uintp(slots[row])
        totals[slot] = min(totals[slot], values[row])


@kernel
def maximum_at(totals: Array, slots: Array, values: Array) -> None:
    for row in range(slots.size):
        slot = np.uintp(slots[row])
        totals[slot] = max(totals[slot], values[row])


@kernel
def take(table: Array, positions: Array) -> Array:
    """The positions are whole floats, and must lie inside the table."""
    result = np.empty(positions.size)
    for row in range(positions.size):
        result[row] = table[np.uint32(positions[row])]
    return result


COMPILED: dict[np.ufunc, Callable[..., None]] = {
    np.add: add_at,
    np.minimum: minimum_at,
    np.maximum: maximum_at,
}
