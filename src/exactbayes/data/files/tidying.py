"""Leave out the rows that are not data: blanks, rules, repeated headers and the footer."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.data.files.blocks import Block, is_filled, mask, trimmed
from exactbayes.numerics.arrays import Array

_RULE_MARKS = "-=_*+:~| \x1a"


def tidied(block: Block, names: Sequence[str], columns: Sequence[int]) -> Block:
    if any(x.type == pa.float64() and not x.null_count for x in block.cells):
        return block
    flags = [_may_be_filler(x, names[k]) for k, x in zip(columns, block.cells, strict=True)]
    suspects = np.flatnonzero(np.all(flags, axis=0))
    if not len(suspects):
        return block
    written = [x.take(suspects) for x in block.whole()]
    whole = [trimmed(x) for x in written]
    # A lone dash is a value, and so is the "" that marks a gap in a table of one column.
    is_blank = ~np.any([is_filled(x) for x in whole], axis=0)
    if len(whole) == 1:
        is_blank &= mask(pc.not_equal(written[0], ""), True)
    is_rule = np.any([mask(pc.match_substring_regex(x, r"\S{3}|\x1a")) for x in whole], axis=0)
    is_filler = np.all([_is_bare(x) for x in whole], axis=0) & (is_blank | is_rule)
    if len(names) > 1 or len(names[0]) > 1:  # under the one name y, a cell y means yes
        is_filler |= np.all([_is_name(*x) for x in zip(whole, names, strict=True)], axis=0)
    if not is_filler.any():
        return block
    return block.take(np.delete(np.arange(len(block)), suspects[is_filler]))


def _may_be_filler(cells: pa.Array, name: str) -> Array:
    if cells.type == pa.float64():
        return mask(cells.is_null())
    labels = trimmed(cells.dictionary)
    return mask(pa.array(_is_bare(labels) | _is_name(labels, name)).take(cells.indices), True)


def _is_bare(cells: pa.Array) -> Array:
    return mask(pc.equal(pc.binary_length(pc.ascii_ltrim(cells, _RULE_MARKS)), 0), True)


def _is_name(cells: pa.Array, name: str) -> Array:
    return mask(pc.equal(pc.ascii_lower(cells), name.encode().lower().decode()), not name)


def without_ends(blocks: Iterable[Block], first: int, last: int) -> Iterator[Block]:
    """The blocks that have rows, less the first and last few rows, each knowing its place."""
    held: deque[Block] = deque()
    rows = lines = 0
    for block in blocks:
        block = replace(block, before=(rows, lines))
        rows, lines = rows + block.extent[0], lines + block.extent[1]
        if first and len(block):
            block, first = block.take(np.arange(first, len(block))), max(first - len(block), 0)
        if len(block):
            held.append(block)
        while held and sum(map(len, held)) - len(held[0]) >= last:
            yield held.popleft()
    if (kept := sum(map(len, held)) - last) > 0:
        yield held[0].take(np.arange(kept))
