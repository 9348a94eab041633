"""Compiled look-ups in a table of the top octaves of both tails, in order.

Each kernel returns how many results it left as NaN because they lie outside that table.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.inversion_table import CELL_BITS, CELLS, HALF, MANTISSA_BITS, rise
from exactbayes.numerics.kernels.compiling import exact_kernel
from exactbayes.numerics.kernels.intrinsics import LANES, evaluate_lanes, multiply_add

# Results worked on at a time: their work arrays stay in the fastest cache.
_RUN = 512
_MANTISSA = (1 << MANTISSA_BITS) - 1
_ONE = (HALF + 1) << MANTISSA_BITS

register_jitable(inline="always")(rise)


@exact_kernel
def _uniform(state: Any) -> float:
    """PCG64's output for a state, as NumPy turns it into a float."""
    mixed, turn = state[0] ^ state[1], state[0] >> np.uint64(58)
    word = (mixed >> turn) | (mixed << (-turn & np.uint64(63)))
    return float(np.int64(word >> np.uint64(11)) * 2.0**-53)


@exact_kernel
def _fraction(bits: Any) -> float:
    """A float's worth of low bits, as a number from 0 to 1."""
    return float(np.int64(bits & _MANTISSA | _ONE).view(np.float64) - 1.0)


@exact_kernel
def _place(octaves: int, upper: bool, u: Array, cell: Array, s: Array) -> None:
    """The fine cell, and the positions in its coarse cell and in it. The loop is vectorised."""
    side = octaves * CELLS**2
    for k in range(u.size):
        own, other = np.float64(u[k]).view(np.int64), np.float64(1.0 - u[k]).view(np.int64)
        bits = min(own, other)
        # Anything but a probability has a sign bit or a huge exponent, and gets a blank cell.
        found = np.int64(np.uint64(bits) >> np.uint64(MANTISSA_BITS - 2 * CELL_BITS))
        found -= (HALF + 1 - octaves) * CELLS**2
        shift = CELLS**2 + (side if (other < own) != upper else 0)
        cell[k] = found + shift if (found >= 0) & (found < side) else 0
        s[k], s[_RUN + k] = _fraction(bits << CELL_BITS), _fraction(bits << 2 * CELL_BITS)


@exact_kernel
def _evaluate(shortcuts: Array, rows: Array, row: Array, s: Array, out: Array) -> int:
    """`row` arrives holding fine cells."""
    if shortcuts.size:
        for k in range(out.size):
            entry = np.uint64(shortcuts[row[k]])
            row[k], s[k] = (
                entry >> np.uint64(1),
                s[np.uint64(k) + np.uint64(_RUN) * (entry & np.uint64(1))],
            )
    else:
        for k in range(out.size):
            row[k] >>= np.uint64(CELL_BITS)
    whole = out.size - out.size % LANES
    for k in range(0, whole, LANES):
        evaluate_lanes(rows, row, s, out, k)
    for k in range(whole, out.size):
        out[k] = np.nan
    unfinished, missed = 0, 0
    for k in range(out.size):
        unfinished += out[k] != out[k]
    for k in range(out.size if unfinished else 0):
        if np.isnan(out[k]):
            r, t = row[k], s[k]
            missed += r < CELLS
            while np.isnan(rows[r, 0]) and r >= CELLS:
                child = int(t * CELLS)
                r, t = np.uint64(int(rows[r, 1]) + child), t * CELLS - child
            out[k] = rows[r, 0] + rise(rows[r], t)
    return missed


@exact_kernel
def look_up(octaves: int, shortcuts: Array, rows: Array, upper: bool, u: Array, out: Array) -> int:
    cell, s, missed = np.empty(_RUN, np.uint64), np.empty(2 * _RUN), 0
    for start in range(0, out.size, _RUN):
        _place(octaves, upper, u[start : start + _RUN], cell, s)
        missed += _evaluate(shortcuts, rows, cell, s, out[start : start + _RUN])
    return missed


@exact_kernel
def draw(octaves: int, shortcuts: Array, rows: Array, pcg: Array, out: Array) -> int:
    """Look up the uniforms of NumPy's PCG64, made here so that they never leave the cache.

    `pcg` holds the next two states, then the multiplier and increment for a step of two. Two
    interleaved streams keep the processor busy where one would wait on its last product.
    """
    even, odd = (pcg[0, 0], pcg[0, 1]), (pcg[1, 0], pcg[1, 1])
    multiplier, increment = (pcg[2, 0], pcg[2, 1]), (pcg[3, 0], pcg[3, 1])
    u, cell, s, missed = np.empty(_RUN), np.empty(_RUN, np.uint64), np.empty(2 * _RUN), 0
    for start in range(0, out.size, _RUN):
        for k in range(_RUN // 2):
            u[2 * k], u[2 * k + 1] = _uniform(even), _uniform(odd)
            even = multiply_add(even, multiplier, increment)
            odd = multiply_add(odd, multiplier, increment)
        _place(octaves, False, u, cell, s)
        missed += _evaluate(shortcuts, rows, cell, s, out[start : start + _RUN])
    return missed
