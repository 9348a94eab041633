"""Dictionary-encode a long column of text and sort its labels, faster than Arrow does."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.numerics.arrays import Array, blocks, in_threads
from exactbayes.numerics.text_kernels import (
    LONGEST_EXACT,
    fingerprint,
    match_labels,
    number_prints,
)


def encode_text(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """The labels are distinct. A null is encoded as empty text."""
    codes = np.empty(len(column), np.int32)
    labels, longest = _number_by_fingerprint(column, codes)
    if longest > LONGEST_EXACT and not _rows_match(column, labels, codes):
        return _plain(column).dictionary_encode()
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def rank_labels(labels: pa.Array, rank_slowly: Callable[[pa.Array], Array]) -> Array:
    """Sort distinct labels by the eight bytes after their common start, and any ties in full."""
    least, most = (end.as_py().encode() for end in pc.min_max(labels).values())
    start = sum(takewhile(bool, (x == y for x, y in zip(least, most, strict=False))))
    offsets, words = _offsets_and_words(labels)
    spare_bits = 8 * np.maximum(8 - (np.diff(offsets) - start), 0).astype(np.uint64)
    heads = words[offsets[:-1] + start].byteswap() >> spare_bits << spare_bits
    order = heads.argsort()
    repeats = np.diff(heads[order]) == 0
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    order[tied[rank_slowly(labels.take(order[tied]))]] = order[tied]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(order.size)
    return ranks


def _number_by_fingerprint(column: pa.ChunkedArray, codes: Array) -> tuple[pa.Array, int]:
    """Fill `codes`. Gives the first text with each code, and the greatest length of any."""

    def printed(span: slice) -> tuple[pa.Array, Array, int]:
        texts = _plain(column[span])
        prints = np.empty((len(texts), 2), np.uint64)
        return texts, prints, fingerprint(*_offsets_and_words(texts), prints)

    table, count, longest = np.zeros((0, 3), np.uint64), 0, 0
    labels, seen = [], [np.empty((0, 2), np.uint64)]
    spans = blocks(len(column))
    for span, (texts, prints, length) in zip(spans, in_threads(printed, spans), strict=True):
        # Probing stays short while the table is at most half full.
        if len(table) < 2 * (most := count + len(texts)):
            table = np.zeros((4 * most, 3), np.uint64)
            number_prints(np.concatenate(seen), table, 0, np.empty(count, np.int32))
        if (fresh := number_prints(prints, table, count, codes[span])).size:
            labels.append(texts.take(fresh))
            seen.append(prints[fresh])
        count, longest = count + fresh.size, max(longest, length)
    return pa.concat_arrays(labels), longest


def _rows_match(column: pa.ChunkedArray, labels: pa.Array, codes: Array) -> bool:
    """False if two different texts had one fingerprint."""
    known = _offsets_and_words(labels)

    def matches(span: slice) -> bool:
        return match_labels(*_offsets_and_words(_plain(column[span])), *known, codes[span])

    return all(in_threads(matches, blocks(len(column))))


def _plain(texts: pa.ChunkedArray) -> pa.Array:
    """One array, with 64-bit offsets and no nulls."""
    texts = texts.cast(pa.large_string())
    texts = texts.fill_null("") if texts.null_count else texts
    return texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()


def _offsets_and_words(texts: pa.Array) -> tuple[Array, Array]:
    _, offset_buffer, byte_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    content = np.frombuffer(byte_buffer or b"", np.uint8)
    # A whole word is read even at the end of the last text.
    if content.size < offsets[-1] + 8:
        content = np.concatenate([content[offsets[0] : offsets[-1]], np.zeros(16, np.uint8)])
        offsets = offsets - offsets[0]
    return offsets, np.ndarray(content.size - 7, np.uint64, content, strides=(1,))
