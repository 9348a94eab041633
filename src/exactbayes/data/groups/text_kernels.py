"""Fingerprint, number and compare many short texts, eight bytes at a time and without the GIL.

Text k lies from `offsets[k]` to `offsets[k + 1]`, and `words[i]` is the eight bytes from byte i.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.kernels.compiling import kernel

# 2⁶⁴ over the golden ratio: an odd number whose products spread nearby inputs far apart.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Texts up to this long fit whole in a fingerprint.
LONGEST_EXACT = 15
# With more labels than this the table is out of cache, so its slots are fetched some rows ahead.
_CACHED_LABELS, _AHEAD = 4096, 24


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, address: Any) -> Any:
    """Ask the processor to start loading an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        # To be read, kept in every cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return types.void(types.uintp), emit


@kernel
def _leading(word: Array, count: int) -> Array:
    """The first `count` bytes of a little-endian word, for a count below 8."""
    return word & np.uint64((1 << 8 * count) - 1)


@kernel
def _mixed(state: Array) -> Array:
    return (state ^ (state >> np.uint64(29))) * _MIXER


@kernel
def fingerprint(offsets: Array, words: Array, prints: Array) -> int:
    """Fill two words for each text: its whole words mixed, and the rest with its length.

    Gives the greatest length.
    """
    longest = 0
    for row in range(len(prints)):
        position, end, state = offsets[row], offsets[row + 1], np.uint64(0)
        length = end - position
        longest = max(longest, length)
        while position + 8 <= end:
            state = _mixed(_mixed(state)) ^ words[np.uintp(position)]
            position += 8
        rest = _leading(words[np.uintp(position)], end - position)
        prints[row, 0], prints[row, 1] = state, rest | np.uint64(length << 56)
    return longest


@kernel
def _home(first: Array, second: Array, size: Array) -> Array:
    """The slot where the search for a fingerprint starts."""
    return (_mixed(_mixed(second) ^ first) >> np.uint64(32)) * size >> np.uint64(32)


@kernel
def number_prints(prints: Array, table: Array, count: int, codes: Array) -> Array:
    """Fill `codes`, numbering unseen fingerprints from `count`. Gives the rows that brought those.

    A row of `table` is a fingerprint and its code plus one, or zeros. Some must stay empty.
    """
    one, size = np.uint64(1), np.uint64(len(table))
    fresh, added = np.empty(len(prints), np.intp), 0
    is_far = count > _CACHED_LABELS
    for row in range(len(prints)):
        if is_far and row + _AHEAD < len(prints):
            ahead = _home(prints[row + _AHEAD, 0], prints[row + _AHEAD, 1], size)
            _prefetch(table.ctypes.data + ahead * np.uint64(table.strides[0]))
            _prefetch(table.ctypes.data + ahead * np.uint64(table.strides[0]) + np.uint64(64))
        first, second = prints[row, 0], prints[row, 1]
        slot = _home(first, second, size)
        while (table[slot, 0] ^ first) | (table[slot, 1] ^ second) and table[slot, 2]:
            slot = slot + one if slot + one < size else np.uint64(0)
        if not table[slot, 2]:
            fresh[added] = row
            added += 1
            table[slot, 0], table[slot, 1], table[slot, 2] = first, second, count + added
        codes[row] = table[slot, 2] - one
    return fresh[:added]


@kernel
def match_labels(
    offsets: Array, words: Array, label_offsets: Array, label_words: Array, codes: Array
) -> bool:
    """Whether every text is the label that its code points to."""
    # Two short loops wait for many labels at once, where one long loop would wait for each in turn.
    starts = np.empty(codes.size, np.int64)
    difference: Any = 0
    for row in range(codes.size):
        starts[row] = label_offsets[np.uintp(codes[row])]
        end = label_offsets[np.uintp(codes[row] + 1)]
        difference |= (end - starts[row]) ^ (offsets[row + 1] - offsets[row])
    if difference:
        return False
    for row in range(codes.size):
        here, there, end = offsets[row], starts[row], offsets[row + 1]
        while here + 8 <= end:
            difference |= words[np.uintp(here)] ^ label_words[np.uintp(there)]
            here, there = here + 8, there + 8
        difference |= _leading(words[np.uintp(here)] ^ label_words[np.uintp(there)], end - here)
    return not difference
