"""A document as strict JSON, with its version and a checksum of its values."""

import hashlib
import json
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NoReturn

import numpy as np

from exactbayes.inference.saving.migration import migrated
from exactbayes.inference.saving.values import FormatError, read_count, require
from exactbayes.numerics.arrays import Array, blocks

FORMAT = "exactbayes posterior"
VERSION = 2

_MARK = re.compile(rb'\s*\{.*?"format"\s*:\s*"exactbayes posterior"', re.DOTALL)
_CHECKSUM = re.compile(rb'"checksum"\s*:\s*"([0-9a-f]{64})"')
_HEAD = 1 << 20
_NUMBERS_AT_A_TIME = 1 << 16
# Fewer numbers than this do not repay loading PyArrow, which prints them faster.
_MANY_NUMBERS = 1 << 12


class NewerVersionError(Exception):
    """Its argument is the file's version."""


def is_marked(file: BinaryIO) -> bool:
    """Whether it begins as a saved posterior, so that a large table need not be read to tell."""
    return bool(_MARK.match(file.read(_HEAD)))


def stated_checksum(data: bytes) -> str:
    """It tells one content from another, without parsing either."""
    return found[1].decode() if (found := _CHECKSUM.search(data)) else ""


def checksum(value: Any) -> str:
    """It depends on the values alone, and not on spacing, order of fields or how numbers look."""
    text = json.dumps(_outline(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode("ascii")).hexdigest()


def _outline(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _outline(x) for name, x in value.items()}
    if isinstance(value, list | np.ndarray):
        kinds = set(map(type, value)) if isinstance(value, list) else {float}
        if len(value) and kinds <= {float, int}:
            return {"#": hashlib.sha256(np.ascontiguousarray(value, "<f8").data).hexdigest()}
        return value if kinds <= {str, bool} else [_outline(x) for x in value]
    return {"#": struct.pack("<d", value).hex()} if type(value) in (float, int) else value


def encoded(content: dict[str, Any], stated: str | None = None) -> Iterator[bytes]:
    """`stated` is the content's checksum, if it is known already."""
    stated = stated or checksum(content)
    document = {"format": FORMAT, "version": VERSION, "checksum": stated, **content}
    yield from (piece.encode("ascii") for piece in _pieces(document, "\n"))
    yield b"\n"


def _pieces(value: Any, newline: str) -> Iterator[str]:
    """A line for each field, and each list of plain values on one line."""
    inner = newline + "  "
    if isinstance(value, np.ndarray):
        yield "["
        for block in blocks(value.size, _NUMBERS_AT_A_TIME):
            yield "," * bool(block.start) + _joined(value[block])
        yield "]"
    elif isinstance(value, dict) and value:
        for k, (name, x) in enumerate(value.items()):
            yield f"{',' if k else '{'}{inner}{json.dumps(name)}: "
            yield from _pieces(x, inner)
        yield newline + "}"
    elif isinstance(value, list) and dict in set(map(type, value)):
        for k, x in enumerate(value):
            yield ("," if k else "[") + inner
            yield from _pieces(x, inner)
        yield newline + "]"
    else:
        yield json.dumps(value, allow_nan=False, separators=(",", ":"))


def _joined(numbers: Array) -> str:
    if numbers.size < _MANY_NUMBERS:
        return ",".join(map(repr, numbers.tolist()))
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pa.array(numbers).cast(pa.string())
    # Most readers take -0 for an integer, and drop its sign.
    texts = pc.if_else(pc.equal(texts, "-0"), "-0.0", texts)
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ",")[0].as_py())


def parsed(data: bytes) -> Any:
    """Every number becomes a float."""
    try:
        return json.loads(data, parse_int=float, parse_constant=_refuse_constant)
    except ValueError as error:
        raise FormatError(f"it is cut short or is not JSON ({error})") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def decoded(data: bytes) -> dict[str, Any]:
    content: dict[str, Any] = parsed(data)
    require(content.pop("format") == FORMAT, "it names another format")
    if (version := read_count(content.pop("version"))) > VERSION:
        raise NewerVersionError(version)
    require(version, "there is no format version 0")
    stated = content.pop("checksum")
    require(stated == checksum(content), "its values do not match its checksum")
    return migrated(content, version)
