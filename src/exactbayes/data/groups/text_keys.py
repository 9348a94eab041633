"""Dictionary-encode a long column of text, faster than Arrow does."""

import numpy as np
import pyarrow as pa

from exactbayes.data.groups.ranking import offsets_and_words
from exactbayes.data.groups.text_kernels import (
    LONGEST_EXACT,
    fingerprint,
    match_labels,
    number_prints,
)
from exactbayes.numerics.arrays import Array, blocks, in_threads


def encode_text(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """The labels are distinct. A null is encoded as empty text."""
    codes = np.empty(len(column), np.int32)
    labels, longest = _number_by_fingerprint(column, codes)
    if longest > LONGEST_EXACT and not _rows_match(column, labels, codes):
        return _plain(column).dictionary_encode()
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def _number_by_fingerprint(column: pa.ChunkedArray, codes: Array) -> tuple[pa.Array, int]:
    """Fill `codes`. Gives the first text with each code, and the greatest length of any."""

    def printed(span: slice) -> tuple[pa.Array, Array, int]:
        texts = _plain(column[span])
        prints = np.empty((len(texts), 2), np.uint64)
        return texts, prints, fingerprint(*offsets_and_words(texts), prints)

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
    known = offsets_and_words(labels)

    def matches(span: slice) -> bool:
        return match_labels(*offsets_and_words(_plain(column[span])), *known, codes[span])

    return all(in_threads(matches, blocks(len(column))))


def _plain(texts: pa.ChunkedArray) -> pa.Array:
    """One array, with 64-bit offsets and no nulls."""
    texts = texts.cast(pa.large_string())
    texts = texts.fill_null("") if texts.null_count else texts
    return texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
