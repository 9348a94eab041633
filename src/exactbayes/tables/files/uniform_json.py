"""The quick way through a run of JSON Lines that are like its first few.

Each function gives None unless it is sure to agree with the general reader.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from exactbayes.tables.files.blocks import Cells

_SAMPLE = 1 << 14
_MOST_FIELDS = 200
_FAILURES = (ValueError, RecursionError, pa.ArrowException)
_NUMBER_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.float64(), float: pa.float64()}
# A key keeps the digits that were typed, and a float would turn 1.50 into 1.5.
_KEY_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64()}
_OPENING, _CLOSING, _LINE_FEED = b"{}\n"


def field_names(data: bytes) -> list[str] | None:
    """The fields of all lines, in order of appearance. Their syntax is left to `cells`."""
    with suppress(*_FAILURES):
        names = list(dict.fromkeys(chain.from_iterable(_sample(data))))
        if 0 < len(names) <= _MOST_FIELDS:
            spellings = {json.dumps(x, ensure_ascii=way) for x in names for way in (False, True)}
            known = "|".join("".join(rf"\x{byte:02x}" for byte in x.encode()) for x in spellings)
            # Every string is a known name or has no colon after it.
            pattern = rf'^(?:[^"]|(?:{known}) *:|"(?:[^"\\\n]|\\.)*" *[,}}\]])*$'
            if pc.match_substring_regex(pa.scalar(data), pattern).as_py():
                return names
    return None


def cells(data: bytes, numbers: Sequence[str], keys: Sequence[str]) -> Cells | None:
    """These fields as text. Arrow refuses a value that is not of the type of the field's first."""
    with suppress(KeyError, *_FAILURES):
        sample = _sample(data)
        types = {name: _NUMBER_TYPES[_first_type(sample, name)] for name in numbers}
        types |= {name: _KEY_TYPES[_first_type(sample, name)] for name in keys}
        if pa.int64() in types.values() and re.search(rb"-0[,}\s]", data):
            return None
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)  # an escape can stand for half a character
        if _has_an_object_a_line(data, len(table)):
            return [table[name].combine_chunks().cast(pa.string()) for name in (*numbers, *keys)]
    return None


def _sample(data: bytes) -> list[dict[str, Any]]:
    rows = json.loads(b"[%s]" % data[:_SAMPLE].rpartition(b"\n")[0].replace(b"\n", b","))
    if set(map(type, rows)) != {dict}:
        raise ValueError("the lines are not objects")
    return list(rows)


def _first_type(sample: list[dict[str, Any]], name: str) -> type:
    return next((type(x) for row in sample if (x := row.get(name)) is not None), str)


def _has_an_object_a_line(data: bytes, objects: int) -> bool:
    """In valid JSON, a line feed between } and { can only be between whole objects."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == _LINE_FEED)
    starts = np.append(0, ends[:-1] + 1)
    are_braced = (codes[starts] == _OPENING) & (codes[ends - 1] == _CLOSING)
    return len(ends) == objects and bool(are_braced.all())
