"""Cut delimited text between rows, with its quotes put in order.

A parser that forgives a stray quote takes the rows after it for one field, and loses them.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from exactbayes.numerics.arrays import Array

_QUOTE, _LINE_FEED = b'"\n'
# A quote that is still open after this many bytes is stray.
_LONGEST_FIELD = 1 << 21


@dataclass(frozen=True)
class Records:
    """Whole rows, in which quotes come in pairs around fields."""

    data: bytes
    line_ends: Array  # the offset of every line feed
    last_lines: Array  # for each row, which of those ends it

    def unquoted(self, character: str) -> Array:
        _, offsets, outside = _marks(self.data, ord(character))
        return offsets.take(outside)


def split_records(chunks: Iterable[str], delimiter: str) -> Iterator[Records]:
    rest = b""
    for chunk in chain(chunks, [""]):
        data, may_continue = rest + chunk.encode(), bool(chunk)
        quotes, line_ends, last_lines = _marks(data, _LINE_FEED)
        is_stuck = len(quotes) % 2 and (not chunk or len(data) - quotes[-1] > _LONGEST_FIELD)
        if is_stuck or not _are_in_order(data, quotes, delimiter):
            data = _mended(data, delimiter, may_continue)
            _, line_ends, last_lines = _marks(data, _LINE_FEED)
        end = int(line_ends[last_lines[-1]]) + 1 if len(last_lines) else 0
        rest = data[end:]
        if end:
            yield Records(data[:end], line_ends[: last_lines[-1] + 1], last_lines)


def _marks(data: bytes, byte: int) -> tuple[Array, Array, Array]:
    """The offsets of quotes, those of `byte`, and which of the latter are not between quotes."""
    codes = np.frombuffer(data, np.uint8)
    if _QUOTE not in data:
        offsets = np.flatnonzero(codes == byte)
        return offsets[:0], offsets, np.arange(len(offsets))
    offsets = np.flatnonzero((codes == byte) | (codes == _QUOTE))
    is_quote = codes.take(offsets) == _QUOTE
    others = np.flatnonzero(~is_quote)
    quotes_before = others - np.arange(len(others))
    return offsets.compress(is_quote), offsets.take(others), np.flatnonzero(quotes_before & 1 == 0)


def _are_in_order(data: bytes, quotes: Array, delimiter: str) -> bool:
    is_edge = np.zeros(256, bool)
    is_edge[[ord(delimiter), _LINE_FEED, _QUOTE]] = True
    codes = np.frombuffer(data, np.uint8)  # ends in a line feed, which offset -1 finds too
    beside = (codes.take(quotes[::2] - 1), codes.take(quotes[1::2] + 1))
    return all(is_edge.take(x).all() for x in beside)


def _mended(data: bytes, delimiter: str, may_continue: bool) -> bytes:
    """Drop the spaces around quoted fields, and make any other quote part of its field's text."""
    edge, space = re.escape(delimiter) + r"\n", "" if delimiter == " " else " *+"
    inside = r'(?:[^"]++|"")*+'
    pattern = (
        rf'(?<![^{edge}])(?:{space}(?P<quoted>"{inside}"){space}(?=[{edge}])'
        rf'|(?P<open>{space}"{inside}\Z)'
        rf'|{space}"(?:[^"\n]++|"")*+(?<![{edge}])"[^{edge}]*+'  # "so, it" goes on
        rf'|[^{edge}"]*+"[^{edge}]*+)'
    )
    with_quote, plain = re.compile(pattern.encode()), re.compile(f"[^{edge}]*".encode())
    parts, done = [], 0
    while (quote := data.find(b'"', done)) >= 0:
        match = with_quote.search(data, max(data.rfind(b"\n", done, quote), done))
        assert match is not None
        if match["open"] and may_continue and len(match[0]) <= _LONGEST_FIELD:
            break
        field = plain.match(data, match.start()) if match["open"] else match
        assert field is not None
        literal = match["quoted"] or b'"' + field[0].replace(b'"', b'""') + b'"'
        parts += [data[done : match.start()], literal]
        done = field.end()
    return b"".join([*parts, data[done:]])
