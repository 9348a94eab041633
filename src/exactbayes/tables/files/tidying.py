"""Leave out the rows that are not data: blanks, rules, repeated headers and the footer."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.numerics.arrays import Array
from exactbayes.tables.files.blocks import Block, Reader, mask, trimmed
from exactbayes.tables.files.locating import ENCODING_ADVICE
from exactbayes.tables.header import UNDECODED

_RULE_MARKS = "-=_*+:~| \x1a"


def tidied(block: Block, reader: Reader, columns: Sequence[int]) -> Block:
    block = replace(block, cells=[trimmed(x, block.is_ascii) for x in block.cells])
    for k, cells in zip(columns, () if block.is_ascii else block.cells, strict=False):
        for line in block.lines[mask(pc.match_substring(cells, UNDECODED))][:100].tolist():
            block.faults[line] = (
                f"{reader.names[k]} is not {reader.file.encoding} text. {ENCODING_ADVICE}"
            )
    if reader.file.kind == "jsonl":
        return block
    # One column rules out nearly every row, without a look at the others.
    first, name = block.cells[0], reader.names[columns[0]]
    suspects = np.flatnonzero(_is_bare(first) | _is_name(first, name))
    for k, cells in zip(columns[1:], block.cells[1:], strict=True):
        few = cells.take(suspects)
        suspects = suspects[_is_bare(few) | _is_name(few, reader.names[k])]
    if not len(suspects):
        return block
    whole = [trimmed(x.take(suspects)) for x in block.whole()]
    is_filler = np.all([_is_bare(x) for x in whole], axis=0)
    # A lone dash is a value, and so is the "" that marks a gap in a table of one column.
    is_blank = np.all([mask(pc.equal(x, ""), True) for x in whole], axis=0)
    if len(whole) == 1:
        is_blank &= mask(pc.not_equal(block.whole()[0].take(suspects), ""), True)
    is_rule = np.any([mask(pc.match_substring_regex(x, r"\S{3}|\x1a")) for x in whole], axis=0)
    is_filler &= is_blank | is_rule
    if len(whole) > 1 or len(name) > 1 or _stands_out(first, name):
        is_filler |= np.all([*map(_is_name, whole, reader.names)], axis=0)
    if not is_filler.any():
        return block
    return block.take(np.delete(np.arange(len(block)), suspects[is_filler]))


def _is_bare(cells: pa.Array) -> Array:
    return mask(pc.equal(pc.binary_length(pc.ascii_ltrim(cells, _RULE_MARKS)), 0), True)


def _stands_out(cells: pa.Array, letter: str) -> bool:
    """Under the one name y, a cell y among other single letters means yes."""
    others = cells.filter(~_is_name(cells, letter) & ~_is_bare(cells))
    return len(others) > 0 and not mask(pc.match_substring_regex(others, r"^\pL$")).any()


def _is_name(cells: pa.Array, name: str) -> Array:
    return mask(pc.equal(pc.ascii_lower(cells), name.encode().lower().decode()), not name)


def without_ends(blocks: Iterable[Block], first: int, last: int) -> Iterator[tuple[Block, bool]]:
    """The blocks that have rows, less the first and last few, and whether each is the final one."""
    held: deque[Block] = deque()
    for block in blocks:
        if first and len(block):
            block, first = block.take(np.arange(first, len(block))), max(first - len(block), 0)
        if len(block):
            held.append(block)
        while held and sum(map(len, held)) - len(held[0]) > last:
            yield held.popleft(), False
    if held and (kept := sum(map(len, held)) - last) > 0:
        yield held[0].take(np.arange(kept)) if last else held[0], True
