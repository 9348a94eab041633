"""Put labels in order. Many texts are sorted as integers, which is several times quicker."""

from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.numerics.arrays import Array

_FEW_TEXTS = 1 << 12


def dense_ranks(labels: pa.Array) -> Array:
    """From 0, with equal labels sharing a rank."""
    if len(labels) <= _FEW_TEXTS or labels.type != pa.large_string() or labels.null_count:
        return _by_comparing(labels)
    order, shares_head = _order_of_heads(labels)
    differs = _differs_from_next(labels, order, shares_head)
    if (unsettled := shares_head & differs).any():
        runs = np.append(0, np.cumsum(~shares_head))
        tied = np.flatnonzero(np.isin(runs, runs[1:][unsettled], kind="table"))
        order[tied] = order[tied][_by_comparing(labels.take(order[tied])).argsort()]
        differs = _differs_from_next(labels, order, shares_head)
    ranks = np.zeros_like(order)
    ranks[order[1:]] = np.cumsum(differs)
    return ranks


def _order_of_heads(labels: pa.Array) -> tuple[Array, Array]:
    """A head is the eight bytes after the common start. Also gives which equal the next one."""
    least, most = (end.as_buffer().to_pybytes() for end in pc.min_max(labels).values())
    start = sum(takewhile(bool, (x == y for x, y in zip(least, most, strict=False))))
    offsets, words = offsets_and_words(labels)
    spare_bits = 8 * np.maximum(8 - (np.diff(offsets) - start), 0).astype(np.uint64)
    heads = words[offsets[:-1] + start].byteswap() >> spare_bits << spare_bits
    order = heads.argsort()
    return order, np.diff(heads[order]) == 0


def _differs_from_next(labels: pa.Array, order: Array, shares_head: Array) -> Array:
    differs, k = ~shares_head, np.flatnonzero(shares_head)
    unequal = pc.not_equal(labels.take(order[k]), labels.take(order[k + 1]))
    differs[k] = unequal.to_numpy(zero_copy_only=False)
    return differs


def _by_comparing(labels: pa.Array) -> Array:
    """Polars would be quicker, but its threads hang in a forked process."""
    ranks: Array = pc.rank(labels, tiebreaker="dense").to_numpy().astype(np.intp) - 1
    return ranks


def offsets_and_words(texts: pa.Array) -> tuple[Array, Array]:
    """Where each text starts, and the eight bytes from every byte."""
    _, offset_buffer, byte_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    content = np.frombuffer(byte_buffer or b"", np.uint8)
    # A whole word is read even at the end of the last text.
    if content.size < offsets[-1] + 8:
        content = np.concatenate([content[offsets[0] : offsets[-1]], np.zeros(16, np.uint8)])
        offsets = offsets - offsets[0]
    return offsets, np.ndarray(content.size - 7, np.uint64, content, strides=(1,))
