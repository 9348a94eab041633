"""Cut delimited text between rows, with its quotes put in order.

A parser that forgives a stray quote takes the rows after it for one field, and loses them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from exactbayes.numerics.arrays import Array

_QUOTE = ord('"')
# A quote that is still open after this many bytes is stray.
_LONGEST_FIELD = 1 << 21


def whole_rows(chunks: Iterable[bytes], delimiter: str) -> Iterator[bytes]:
    """Runs of rows, in which quotes come in pairs around fields."""
    rest = b""
    for chunk in chain(chunks, [b""]):
        data = rest + chunk
        quotes = _offsets(data, _QUOTE)
        is_stuck = len(quotes) % 2 and (not chunk or len(data) - quotes[-1] > _LONGEST_FIELD)
        if is_stuck or not _are_in_order(data, quotes, delimiter):
            quotes = _offsets(data := _mended(data, delimiter, bool(chunk)), _QUOTE)
        end = int(unquoted(data, "\n").max(initial=-1)) + 1 if len(quotes) % 2 else len(data)
        rest = data[end:]
        if end:
            yield data[:end]


def unquoted(data: bytes, character: str) -> Array:
    """The offsets at which it stands outside quotes."""
    offsets = _offsets(data, ord(character))
    return offsets[np.searchsorted(_offsets(data, _QUOTE), offsets) & 1 == 0]


def _offsets(data: bytes, byte: int) -> Array:
    return np.flatnonzero(np.frombuffer(data if byte in data else b"", np.uint8) == byte)


def _are_in_order(data: bytes, quotes: Array, delimiter: str) -> bool:
    codes = np.frombuffer(data, np.uint8)  # ends in a line feed, which offset -1 finds too
    beside = np.append(codes.take(quotes[::2] - 1), codes.take(quotes[1::2] + 1))
    return not beside.tobytes().translate(None, f'{delimiter}\n"'.encode())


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
