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
from exactbayes.tables.files.blocks import SPACES, Block
from exactbayes.tables.files.locating import Located

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_CHUNK = 1 << 18


class JsonLines:
    line_noun = "line"
    delimiter: str | None = None

    def __init__(self, file: Located) -> None:
        self.file = file
        # A field may first appear far down, and the model must know whether it is a column.
        names: dict[str, None] = {}
        for objects, _ in self._objects(_CHUNK):
            names |= dict.fromkeys(chain.from_iterable(objects))
        if not names:
            raise file.refusal('it is empty. Each line must be an object such as {"y": 1}.')
        self._fields, self.names = list(names), [name.strip(SPACES) for name in names]

    def top(self) -> Iterator[tuple[int, list[str]]]:
        return iter(())

    def _objects(self, size: int | None = None) -> Iterator[tuple[list[dict[str, Any]], Array]]:
        first = self.file.options.skip_rows + 1
        for chunk in self.file.chunks(first - 1, size):
            texts = [line.strip(SPACES) for line in chunk.split("\n")[:-1]]
            lines = first + np.flatnonzero(list(map(bool, texts)))
            first, texts, objects = first + len(texts), list(filter(None, texts)), []
            with suppress(ValueError, RecursionError):  # one call is several times quicker
                objects = _DECODER.decode("[" + ",\n".join(texts) + "]")
            if len(objects) != len(texts) or set(map(type, objects)) != {dict}:
                objects = list(map(self._object, texts, lines.tolist()))
            yield objects, lines

    def _object(self, text: str, line: int) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(value := _DECODER.decode(text), dict):
                return value
        raise DataError(
            f"{self.file.label}, line {line}: {quote(text)} is not one JSON object. JSON Lines "
            'has a whole object such as {"y": 1} on each line, with no brackets or commas between.'
        )

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        for objects, lines in self._objects():
            cells, faults = [], {}
            for name in (self._fields[k] for k in columns):
                values = [row.get(name) for row in objects]
                if not set(map(type, values)) <= {str, type(None)}:
                    for k, value in enumerate(values):
                        if isinstance(value, dict | list):
                            faults[int(lines[k])] = (
                                f"{quote(name)} holds nested JSON. Give it a number or text."
                            )
                        if not isinstance(value, str | None):
                            values[k] = "true" if value else "false"
                cells.append(pa.array(values, pa.string()))
            rows = lines - self.file.options.skip_rows
            yield partial(Block, cells, cells.copy, rows, lines, faults)
