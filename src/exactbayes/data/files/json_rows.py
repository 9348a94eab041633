"""Read JSON Lines, or an array of objects. Numbers are kept as typed, whatever their field."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from exactbayes.data.files.blocks import SPACES, Block, Cells, Reader, ahead, largest
from exactbayes.data.files.locating import Located
from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_FAILURES = (ValueError, RecursionError)
_LONGEST_ARRAY, _SAMPLE, _MOST_FIELDS = 1 << 27, 1 << 14, 200
# The types that Arrow gives back as they were typed. A key 1.50 would become 1.5.
_KEY_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64()}


class JsonRows(Reader):
    has_layout = False

    def __init__(self, file: Located) -> None:
        self.file, self.first_line = file, file.options.skip_rows + 1
        # A field may first appear far down, and the model must know whether it is a column.
        self._fields: dict[str, None] = {}
        with file.text() as text:
            self._is_array = not file.options.skip_rows and text.read(512).lstrip(SPACES)[:1] == "["
        if self._is_array:
            self.line_noun = "object"
            self._fields = dict.fromkeys(chain.from_iterable(self._array()))
        else:
            for found in ahead(self._names, self._chunks()):
                self._fields |= dict.fromkeys(found)
        if not self._fields:
            raise file.refusal('it is empty. Each row must be an object such as {"y": 1}.')
        self.names = [name.strip(SPACES) for name in self._fields]

    def _array(self) -> list[dict[str, Any]]:
        with self.file.text() as text:
            whole = text.read(_LONGEST_ARRAY)
        if len(whole) == _LONGEST_ARRAY:
            raise self.file.refusal("it is a JSON array of over 128 MB. Save it as JSON Lines.")
        try:
            objects: list[Any] = _DECODER.decode(whole.lstrip(SPACES))
        except _FAILURES as error:
            raise self.file.refusal(f"it is not valid JSON ({error}). Mend it there.") from None
        if set(map(type, objects)) - {dict}:
            raise self.file.refusal('each item of its array must be an object such as {"y": 1}.')
        return objects

    def _chunks(self) -> Iterator[tuple[bytes, int]]:
        """Runs of lines, each with the number of its first."""
        first = self.first_line
        for chunk in self.file.chunks(first - 1, 1 << 20):
            yield chunk, first
            first += chunk.count(b"\n")

    def _names(self, run: tuple[bytes, int]) -> list[str]:
        with suppress(*_FAILURES):
            if len(names := [*dict.fromkeys(chain.from_iterable(_sample(run[0])))]) <= _MOST_FIELDS:
                spellings = {
                    json.dumps(x, ensure_ascii=way) for x in names for way in (False, True)
                }
                known = "|".join(
                    "".join(rf"\x{byte:02x}" for byte in x.encode()) for x in spellings
                )
                # There are no others if every string is one of these or has no colon after it.
                pattern = rf'^(?:[^"]|(?:{known}) *:|"(?:[^"\\\n]|\\.)*" *[,}}\]])*$'
                if pc.match_substring_regex(pa.scalar(run[0]), pattern).as_py():
                    return names
        return list(chain.from_iterable(self._objects(*run)[0]))

    def _objects(self, chunk: bytes, first: int) -> tuple[list[dict[str, Any]], Array]:
        """With the place of each. An array is not read in chunks."""
        if self._is_array:
            return (objects := self._array()), np.arange(len(objects))
        texts = [line.strip(SPACES) for line in chunk.decode().split("\n")[:-1]]
        rows = np.flatnonzero(list(map(bool, texts)))
        texts, objects = list(filter(None, texts)), []
        with suppress(*_FAILURES):  # one call is several times quicker
            objects = _DECODER.decode("[" + ",\n".join(texts) + "]")
        if len(objects) != len(texts) or set(map(type, objects)) != {dict}:
            objects = [self._object(*x) for x in zip(texts, (first + rows).tolist(), strict=True)]
        return objects, rows

    def _object(self, text: str, line: int) -> dict[str, Any]:
        with suppress(*_FAILURES):
            if isinstance(value := _DECODER.decode(text), dict):
                return value
        raise DataError(
            f"{self.file.label}, line {line}: {quote(text)} is not one JSON object. Put a whole "
            'object such as {"y": 1} on each line, or make the file one array of them.'
        )

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        fields = [[*self._fields][k] for k in columns]
        for run in [(b"", 0)] if self._is_array else self._chunks():
            yield partial(self._block, *run, fields, len(fields) - keys)

    def _block(self, chunk: bytes, first: int, fields: list[str], numbers: int) -> Block:
        parse, options = cache(partial(self._objects, chunk, first)), self.file.options
        rows = np.arange(height := chunk.count(b"\n") or len(parse()[0]))
        faults: dict[int, str] = {}
        is_plain = not (options.decimal or options.thousands)  # those apply to the digits as typed
        if not (cells := _alike(chunk, fields, numbers, height) if is_plain else []):
            objects, rows = parse()
            for name in fields:
                cells.append(_texts(values := [x.get(name) for x in objects]))
                nested = rows[[type(x) in (dict, list) for x in values]].tolist()
                faults |= dict.fromkeys(nested, f"{quote(name)} holds nested JSON. Flatten it.")
        whole = cache(lambda: [_texts([x.get(name) for x in parse()[0]]) for name in self._fields])
        return Block(cells, whole, (height, height), rows, rows, faults)


def _texts(values: list[Any]) -> pa.Array:
    if not set(map(type, values)) <= {str, type(None)}:
        values = [x if isinstance(x, str | None) else "true" if x else "false" for x in values]
    try:
        return pa.array(values, pa.string())
    except UnicodeError:  # an escape can stand for half a character
        return pa.array([x and x.encode(errors="exactbayes.mark") for x in values], pa.string())


def _sample(chunk: bytes) -> list[dict[str, Any]]:
    lines = chunk[:_SAMPLE].rpartition(b"\n")[0]
    if set(map(type, rows := json.loads(b"[%s]" % lines.replace(b"\n", b",")))) != {dict}:
        raise ValueError("the lines are not objects")
    return list(rows)


def _alike(chunk: bytes, fields: list[str], numbers: int, height: int) -> Cells:
    """The cells by Arrow, which is several times faster. Nothing if `_objects` might differ."""
    with suppress(KeyError, pa.ArrowException, *_FAILURES):
        sample, types = _sample(chunk), {}
        for name in fields:
            kind = next((type(x) for row in sample if (x := row.get(name)) is not None), str)
            is_number = name not in fields[numbers:] and kind in (int, float)
            types[name] = pa.float64() if is_number else _KEY_TYPES[kind]
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
        floats = [np.asarray(x) for x in table.columns if x.type == pa.float64()]
        loses_digits = any(largest(x) >= 2**53 for x in floats) or (
            pa.int64() in types.values() and re.search(rb"-0[,}\s]", chunk)
        )
        # In valid JSON, a line feed between } and { can only be between whole objects.
        if len(table) == height == chunk.count(b"}\n{") + 1 and not loses_digits:
            cells = [table[name].combine_chunks() for name in fields]
            return [x if x.type == pa.float64() else x.cast(pa.string()) for x in cells]
    return []
