"""Group keys and category labels, with their types."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from exactbayes.errors import ModelError, quote
from exactbayes.inference.saving.values import (
    read_flat,
    read_number,
    read_texts,
    require,
    typed,
    write_flat,
    write_nested,
)

_PLAIN = {
    "bool": pa.bool_(),
    "int8": pa.int8(),
    "int16": pa.int16(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "uint8": pa.uint8(),
    "uint16": pa.uint16(),
    "uint32": pa.uint32(),
    "uint64": pa.uint64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "string": pa.string(),
    "large_string": pa.large_string(),
    "binary": pa.binary(),
    "large_binary": pa.large_binary(),
    "date32": pa.date32(),
    "date64": pa.date64(),
}
# Each type's details: their names in the file, and in PyArrow.
_UNIT, _DIGITS = {"unit": "unit"}, {"precision": "precision", "scale": "scale"}
_DETAILED: dict[str, tuple[Callable[..., Any], dict[str, str]]] = {
    "time32": (pa.time32, _UNIT),
    "time64": (pa.time64, _UNIT),
    "timestamp": (pa.timestamp, _UNIT | {"zone": "tz"}),
    "duration": (pa.duration, _UNIT),
    "fixed_size_binary": (pa.binary, {"width": "byte_width"}),
    # The narrow decimals are newer than the oldest PyArrow that is supported.
    "decimal32": (getattr(pa, "decimal32", pa.decimal128), _DIGITS),
    "decimal64": (getattr(pa, "decimal64", pa.decimal128), _DIGITS),
    "decimal128": (pa.decimal128, _DIGITS),
    "decimal256": (pa.decimal256, _DIGITS),
}


def _write_type(kind: Any) -> dict[str, Any]:
    for name, plain in _PLAIN.items():
        if kind == plain:
            return {"type": name}
    for name, (_, details) in _DETAILED.items():
        if str(kind).startswith(name):
            return {"type": name, **{ours: getattr(kind, x) for ours, x in details.items()}}
    raise ModelError(f"keys of type {kind} cannot be saved. Convert them to text.")


def _read_type(saved: Any) -> Any:
    if (name := saved["type"]) in _PLAIN:
        return _PLAIN[name]
    require(name in _DETAILED, f"there is no key type {quote(name)}")
    build, details = _DETAILED[name]
    return build(*(int(x) if isinstance(x := saved[k], float) else x for k in details))


def _is_bytes(kind: Any) -> bool:
    return "binary" in str(kind)


def _counted_as(kind: Any) -> Any:
    """A date or a time is a count of its unit."""
    if not pa.types.is_temporal(kind):
        return kind
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def write_column(column: Any) -> dict[str, Any]:
    """Integers are text, since many JSON readers round those beyond 2**53."""
    kind = column.type
    if pa.types.is_floating(kind):
        values = write_flat(column.to_numpy())
    elif _is_bytes(kind):
        values = [x.hex() for x in column.to_pylist()]
    else:
        texts = column.cast(_counted_as(kind)).cast(pa.large_string())
        values = texts.to_numpy(zero_copy_only=False).tolist()
    return {**_write_type(kind), "values": values}


def read_column(saved: Any) -> Any:
    kind, values = _read_type(saved), typed(saved["values"], list)
    if pa.types.is_floating(kind):
        column = pa.array(read_flat(values, (len(values),), "a key"), from_pandas=True).cast(kind)
    elif _is_bytes(kind):
        column = pa.array(map(bytes.fromhex, read_texts(values)), kind)
    else:
        column = pa.array(read_texts(values), pa.large_string()).cast(_counted_as(kind)).cast(kind)
    require(not column.null_count, "a key is missing")
    column.validate(full=True)
    return column


def write_labels(labels: Sequence[Any]) -> list[Any]:
    """One model's labels may be of several types, as 2 and 2.5 are."""
    return [_write_label(x) for x in labels]


def _write_label(label: Any) -> Any:
    if isinstance(label, str | bool):
        return str(label) if isinstance(label, str) else label
    if isinstance(label, int):
        return {"integer": str(int(label))}
    if isinstance(label, float):
        return {"float": write_nested(label)}
    if not isinstance(label, bytes | date | time | timedelta | Decimal):
        raise ModelError(f"the label {quote(label)} cannot be saved. Convert the labels to text.")
    kind = pa.array([label]).type
    if getattr(label, "unit", None) == "ns":  # pandas' own types are finer than Python's
        kind = pa.timestamp("ns", kind.tz) if isinstance(label, datetime) else pa.duration("ns")
    return write_column(pa.array([label], kind))


def read_labels(saved: Any) -> tuple[Any, ...]:
    labels = tuple(map(_read_label, typed(saved, list)))
    require(len(set(labels)) == len(labels), "a label is there twice")
    return labels


def _read_label(saved: Any) -> Any:
    match saved:
        case str() | bool():
            return saved
        case {"integer": str(digits)}:
            return int(digits)
        case {"float": number}:
            return read_number(number)
    (label,) = read_column(saved).to_pylist()
    return label
