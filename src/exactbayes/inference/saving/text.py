"""JSON values as a file's bytes, with its version and a checksum of the values."""

import hashlib
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, Literal, NoReturn

import msgspec
import numpy as np

from exactbayes.inference.saving.records import (
    Doubles,
    FormatError,
    Record,
    count,
    from_values,
    require,
)
from exactbayes.numerics.arrays import Array, blocks

FORMAT = "exactbayes posterior"
VERSION = 2

_MARK = re.compile(rb'\s*\{.*?"format"\s*:\s*"exactbayes posterior"', re.DOTALL)
_CHECKSUM = re.compile(rb'"checksum"\s*:\s*"([0-9a-f]{64})"')
_WHOLE_NEGATIVE_ZERO = re.compile(rb"-0[\s,\]}]")
_HEAD = 1 << 20
_NUMBERS_AT_A_TIME = 1 << 13


class _Head(Record, forbid_unknown_fields=False):
    format: Literal["exactbayes posterior"]
    version: float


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
    return hashlib.sha256(_compact(_outline(value))).hexdigest()


def _outline(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _outline(x) for name, x in value.items()}
    if isinstance(value, Doubles):
        return {"#": value.sha256}
    if isinstance(value, list):
        if (kinds := set(map(type, value))) and kinds <= {float, int}:
            return _outline(Doubles(value))
        return value if kinds <= {str, bool} else [_outline(x) for x in value]
    return {"#": struct.pack("<d", value).hex()} if type(value) in (float, int) else value


def _compact(value: Any) -> bytes:
    """ASCII JSON with sorted keys. msgspec is faster, but does not escape what follows `~`."""
    with suppress(UnicodeEncodeError):
        text = msgspec.json.encode(value, order="sorted")
        if text.isascii() and b"\x7f" not in text:
            return text
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), default=msgspec.json.decode
    ).encode()


def encoded(content: dict[str, Any], stated: str | None = None) -> Iterator[bytes]:
    """`stated` is the content's checksum, if it is known already."""
    stated = stated or checksum(content)
    document = {"format": FORMAT, "version": VERSION, "checksum": stated, **content}
    yield from _pieces(document, b"\n", {})
    yield b"\n"


def _pieces(value: Any, newline: bytes, printed: dict[str, bytes]) -> Iterator[bytes]:
    """A line for each field, and each list of plain values on one line."""
    inner = newline + b"  "
    if isinstance(value, Doubles):
        # The scatter repeats some of the statistics.
        if value.sha256 not in printed:
            parts = (value.array[x] for x in blocks(value.array.size, _NUMBERS_AT_A_TIME))
            printed[value.sha256] = b",".join(map(_joined, parts))
        yield from (b"[", printed[value.sha256], b"]")
    elif isinstance(value, dict) and value:
        for k, (name, x) in enumerate(value.items()):
            yield (b"," if k else b"{") + inner + _compact(name) + b": "
            yield from _pieces(x, inner, printed)
        yield newline + b"}"
    elif isinstance(value, list) and {dict, Doubles} & set(map(type, value)):
        for k, x in enumerate(value):
            yield (b"," if k else b"[") + inner
            yield from _pieces(x, inner, printed)
        yield newline + b"]"
    else:
        yield _compact(value)


def _joined(numbers: Array) -> bytes:
    """Whole numbers print several times faster as integers. Equal bits rule out −0."""
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int64)
    is_whole = whole.astype(np.float64).tobytes() == numbers.tobytes()
    return msgspec.json.encode((whole if is_whole else numbers).tolist())[1:-1]


def decoded(data: bytes) -> dict[str, Any]:
    """The values under the head, checked, and as the present version has them."""
    content: dict[str, Any] = _parsed(data)
    if (version := count(from_values(content, _Head).version)) > VERSION:
        raise NewerVersionError(version)
    require(version, "there is no format version 0")
    require("checksum" in content, "a field is missing: its checksum")
    stated, _, _ = map(content.pop, ("checksum", "format", "version"))
    require(stated == checksum(content), "its values do not match its checksum")
    return _from_version_1(content) if version == 1 else content


def _parsed(data: bytes) -> Any:
    """msgspec is five times as fast, but drops the sign of -0 and refuses a lone surrogate."""
    if not _WHOLE_NEGATIVE_ZERO.search(data):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(data)
    try:
        return json.loads(data, parse_int=float, parse_constant=_refuse_constant)
    except ValueError as error:
        raise FormatError(f"it is cut short or is not JSON ({error})") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _from_version_1(node: Any) -> Any:
    """It has no scatter and no record of its files. A prior may hold posteriors, at any depth."""
    match node:
        case {"model": _, "prior": prior, "statistics": {"n": n}}:
            has_rows = any(n) if isinstance(n, list) else bool(n)
            prior = _from_version_1(prior)
            kept = {name: x for name, x in node.items() if name != "table_columns"}
            return {**kept, "prior": prior, "scatter": None, "files": [], "other_rows": has_rows}
        case dict():
            return {name: _from_version_1(x) for name, x in node.items()}
        case list():
            return list(map(_from_version_1, node))
    return node
