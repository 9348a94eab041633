"""Cut the wanted columns out of plain rows. Arrow's parser would copy every other column too."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.kernels.compiling import exact_kernel

_QUOTE, _LINE_FEED, _MINUS, _ZERO = b'"\n-0'
# Floats hold 15 digits and these powers exactly, so their quotient is rounded correctly.
_POWERS = np.array([10**k for k in range(16)], float)


def cut(
    data: bytes, delimiter: str, width: int, columns: Sequence[int], numeric: int, point: str
) -> list[pa.Array]:
    """Nothing unless each line has `width` fields and no doubled quote. `data` ends a line.

    Each of the first `numeric` columns comes as floats if it has only short decimals.
    """
    slots = np.full(width, -1)
    slots[list(columns)] = range(len(columns))
    # Arrow's pool keeps its pages from block to block, where NumPy would ask for new ones.
    texts, offsets, values = (
        np.frombuffer(pa.allocate_buffer(len(columns) * size), kind).reshape(len(columns), -1)
        for room in [len(data) // width + 2]
        for size, kind in ((len(data), np.uint8), (4 * room, np.int32), (8 * room, np.float64))
    )
    codes, is_short = np.frombuffer(data, np.uint8), np.arange(len(columns)) < numeric
    rows = _copy(codes, ord(delimiter), ord(point), slots, texts, offsets, values, is_short)
    return [
        pa.array(values[k, :rows].copy())
        if is_short[k]
        else pa.StringArray.from_buffers(rows, pa.py_buffer(offsets[k]), pa.py_buffer(texts[k]))
        for k in slots[list(columns)]
        if rows
    ]


@exact_kernel
def _copy(
    data: Array,
    delimiter: int,
    point: int,
    slots: Array,
    texts: Array,
    offsets: Array,
    values: Array,
    is_short: Array,
) -> int:
    # Unsigned indices spare each byte a test for negative ones.
    row, at, one = 0, np.uintp(0), np.uintp(1)
    offsets[:, 0] = 0
    while at < len(data):
        for field in range(len(slots)):
            slot, stop = slots[field], delimiter
            if data[at] == _QUOTE:
                at, stop = at + one, _QUOTE
            if slot < 0:
                while data[at] != stop and data[at] != _LINE_FEED:
                    at += one
            else:
                end, first, mantissa, digits, whole = np.uintp(offsets[slot, row]), at, 0, 0, -1
                while data[at] != stop and data[at] != _LINE_FEED:
                    texts[slot, end] = data[at]
                    if _ZERO <= data[at] <= _ZERO + 9:
                        mantissa, digits = 10 * mantissa + (data[at] - _ZERO), digits + 1
                    elif data[at] == point:
                        whole = digits
                    at, end = at + one, end + one
                offsets[slot, row + 1] = end
                if is_short[slot]:
                    is_negative = data[first] == _MINUS
                    is_short[slot] = (
                        0 < digits < 16 and digits + is_negative + (whole >= 0) == at - first
                    )
                    value = mantissa / _POWERS[min(digits - whole, 15)] if whole >= 0 else mantissa
                    values[slot, row] = -value if is_negative else value
            if stop == _QUOTE:
                if data[at] != _QUOTE:
                    return 0
                at += one
            if data[at] != (delimiter if field + 1 < len(slots) else _LINE_FEED):
                return 0
            at += one
        row += 1
    return row
