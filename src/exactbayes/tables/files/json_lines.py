"""Read JSON Lines. Numbers are kept as typed, so a field may change its type from row to row."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.tables.files import uniform_json
from exactbayes.tables.files.blocks import SPACES, Block, ahead
from exactbayes.tables.files.locating import Located

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_CHUNK = 1 << 20


class JsonLines:
    line_noun = "line"
    delimiter: str | None = None

    def __init__(self, file: Located) -> None:
        self.file = file
        # A field may first appear far down, and the model must know whether it is a column.
        names: dict[str, None] = {}
        for found in ahead(partial(self._names, *chunk) for chunk in self._chunks(_CHUNK)):
            names |= dict.fromkeys(found)
        if not names:
            raise file.refusal('it is empty. Each line must be an object such as {"y": 1}.')
        self._fields, self.names = list(names), [name.strip(SPACES) for name in names]

    def top(self) -> Iterator[tuple[int, list[str]]]:
        return iter(())

    def _chunks(self, size: int | None = None) -> Iterator[tuple[str, int]]:
        """Runs of lines, each with the number of its first."""
        first = self.file.options.skip_rows + 1
        for chunk in self.file.chunks(first - 1, size):
            yield chunk, first
            first += chunk.count("\n")

    def _names(self, chunk: str, first: int) -> list[str]:
        if (names := uniform_json.field_names(chunk.encode())) is not None:
            return names
        return list(dict.fromkeys(chain.from_iterable(self._objects(chunk, first)[0])))

    def _objects(self, chunk: str, first: int) -> tuple[list[dict[str, Any]], Array]:
        texts = [line.strip(SPACES) for line in chunk.split("\n")[:-1]]
        lines = first + np.flatnonzero(list(map(bool, texts)))
        texts, objects = list(filter(None, texts)), []
        with suppress(ValueError, RecursionError):  # one call is several times quicker
            objects = _DECODER.decode("[" + ",\n".join(texts) + "]")
        if len(objects) != len(texts) or set(map(type, objects)) != {dict}:
            objects = list(map(self._object, texts, lines.tolist()))
        return objects, lines

    def _object(self, text: str, line: int) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(value := _DECODER.decode(text), dict):
                return value
        raise DataError(
            f"{self.file.label}, line {line}: {quote(text)} is not one JSON object. JSON Lines "
            'has a whole object such as {"y": 1} on each line, with no brackets or commas between.'
        )

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        fields = [self._fields[k] for k in columns]
        for chunk, first in self._chunks():
            yield partial(self._block, chunk, first, fields, len(fields) - keys)

    def _block(self, chunk: str, first: int, fields: list[str], numbers: int) -> Block:
        options, cells = self.file.options, None
        faults: dict[int, str] = {}
        if not (options.decimal or options.thousands):  # those apply to the digits as typed
            cells = uniform_json.cells(chunk.encode(), fields[:numbers], fields[numbers:])
        if cells is not None:
            lines = first + np.arange(len(cells[0]))
        else:
            objects, lines = self._objects(chunk, first)
            cells = []
            for name in fields:
                texts, nested = _texts([row.get(name) for row in objects])
                complaint = f"{quote(name)} holds nested JSON. Give it a number or text."
                faults |= dict.fromkeys(lines[nested].tolist(), complaint)
                cells.append(texts)
        return Block(cells, cells.copy, lines - options.skip_rows, lines, faults)


def _texts(values: list[Any]) -> tuple[pa.Array, list[int]]:
    """A field's cells, and the positions of those that are lists or objects."""
    if set(map(type, values)) <= {str, type(None)}:
        return pa.array(values, pa.string()), []
    texts = [x if isinstance(x, str | None) else "true" if x else "false" for x in values]
    nested = [k for k, x in enumerate(values) if isinstance(x, dict | list)]
    return pa.array(texts, pa.string()), nested
