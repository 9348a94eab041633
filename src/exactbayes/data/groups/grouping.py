"""Number the groups of a table in the order of their sorted keys."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from exactbayes.data.groups.ranking import dense_ranks
from exactbayes.numerics.arrays import Array, blocks, in_threads, thread_count
from exactbayes.numerics.kernels import may_compile

_BLOCK = 1 << 18
# A range of slots this short costs nothing, however few of them are used.
_FEW_SLOTS = 1 << 12
# From here on, hashing with a kernel repays loading Numba.
_FEWEST_COMPILED_TEXTS = 3_000_000


class Grouping(NamedTuple):
    """Slots 0 to size − 1 are in key order; some may have no rows. A null key gets any slot."""

    size: int
    # The slot of each row in a block, computed on demand to save memory.
    slots: Callable[[slice], Array]
    # The key columns of the given slots.
    keys: Callable[[Array], list[pa.Array]]
    # Whole numbers as they are stored, if the slots are those less the least of them.
    stored: tuple[pa.ChunkedArray, int] | None = None

    def codes(self, block: slice) -> tuple[Array, int]:
        """Integers of any width that are the slots plus an offset, without a copy if possible."""
        if self.stored is None:
            return self.slots(block), 0
        return self.stored[0][block].to_numpy(), self.stored[1]


def group_rows(columns: Sequence[pa.ChunkedArray]) -> Grouping:
    length = len(columns[0])
    return reduce(lambda a, b: _crossed(a, b, length), map(_by_column, columns))


def _by_column(column: pa.ChunkedArray) -> Grouping:
    is_text = column.type in (pa.string(), pa.large_string())
    if is_text and len(column) >= _FEWEST_COMPILED_TEXTS and may_compile():
        from exactbayes.data.groups.text_keys import encode_text

        return _by_labels([encode_text(column)])
    if pa.types.is_integer(column.type) and len(column) and not column.null_count:
        ends = list(in_threads(lambda part: _extremes(column[part]), blocks(len(column), _BLOCK)))
        least, most = min(low for low, _ in ends), max(high for _, high in ends)
        if most - least < max(len(column), _FEW_SLOTS) and most < 2**63:

            def slots(block: slice) -> Array:
                values = column[block].to_numpy().astype(np.intp, copy=False)
                return values - least if least else values

            def keys(used: Array) -> list[pa.Array]:
                return [pa.array(used + least).cast(column.type)]

            return _compacted(Grouping(most - least + 1, slots, keys, (column, least)), len(column))
    return _by_dictionary(column)


def _extremes(column: pa.ChunkedArray) -> tuple[int, int]:
    values = column.to_numpy()
    return int(values.min()), int(values.max())


def _by_dictionary(column: pa.ChunkedArray) -> Grouping:
    """Each thread hashes its own part; then only the parts' dictionaries are sorted."""
    if pa.types.is_dictionary(column.type):
        parts = [column.combine_chunks()]
    else:
        spans = blocks(len(column), max(-(-len(column) // thread_count()), _BLOCK))
        parts = list(in_threads(lambda span: _encoded(column[span]), spans))
    return _by_labels(parts)


def _encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    # Older versions of Arrow cannot combine no chunks of a dictionary type.
    if not len(column):
        return pa.array([], column.type).dictionary_encode()
    return column.dictionary_encode().combine_chunks()


def _by_labels(parts: list[pa.DictionaryArray]) -> Grouping:
    labels = pa.concat_arrays([part.dictionary for part in parts])
    if pa.types.is_string(labels.type) or pa.types.is_string_view(labels.type):
        labels = labels.cast(pa.large_string())
    ranks = dense_ranks(labels)
    size = int(ranks.max(initial=-1)) + 1
    example = np.empty(size, np.intp)
    example[ranks] = np.arange(ranks.size)
    offsets = np.cumsum([0, *(len(part.dictionary) for part in parts)])
    starts = np.cumsum([0, *map(len, parts)])
    ranks = np.append(ranks, 0)  # for a part in which every key is null

    def slots(block: slice) -> Array:
        pieces = []
        for part, start, offset in zip(parts, starts, offsets, strict=False):
            indices = part.indices[max(block.start - start, 0) : max(block.stop - start, 0)]
            indices = indices.fill_null(0) if indices.null_count else indices
            pieces.append(ranks[offset:].take(indices.to_numpy()))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    return Grouping(max(size, 1), slots, lambda used: [labels.take(example[used])])


def _crossed(outer: Grouping, inner: Grouping, length: int) -> Grouping:
    def keys(used: Array) -> list[pa.Array]:
        return outer.keys(used // inner.size) + inner.keys(used % inner.size)

    def slots(block: slice) -> Array:
        return outer.slots(block) * inner.size + inner.slots(block)

    if outer.size * inner.size <= max(length, _FEW_SLOTS):
        return _compacted(Grouping(outer.size * inner.size, slots, keys), length)
    hashed = _by_dictionary(pa.chunked_array(list(in_threads(slots, blocks(length, _BLOCK)))))
    return Grouping(hashed.size, hashed.slots, lambda used: keys(hashed.keys(used)[0].to_numpy()))


def _compacted(grouping: Grouping, length: int) -> Grouping:
    """Drop the unused slots if they are most of them."""
    if grouping.size <= _FEW_SLOTS:
        return grouping
    in_use = np.zeros(grouping.size, bool)
    for block in blocks(length, _BLOCK):
        in_use[grouping.slots(block)] = True
        if 2 * np.count_nonzero(in_use) > grouping.size:
            return grouping
    kept, renumbered = np.flatnonzero(in_use), np.cumsum(in_use, dtype=np.int32)
    renumbered -= 1
    return Grouping(
        kept.size,
        lambda block: renumbered.take(grouping.slots(block)).astype(np.intp),
        lambda used: grouping.keys(kept[used]),
    )
