"""Group keys and category labels, with their types. PyArrow is loaded only for those."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Self, TypeAlias

import numpy as np
from msgspec import UNSET, Raw, UnsetType

from exactbayes.errors import ModelError, quote
from exactbayes.inference.saving.records import (
    FormatError,
    Numbers,
    Record,
    from_values,
    one,
    require,
)

_PLAIN = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", "float32", "float64", "date32", "date64"),
    *("string", "large_string", "binary", "large_binary"),
)
# The other types' details: their names in the file, and in PyArrow.
_DETAILS = {
    **{name: {"unit": "unit"} for name in ("time32", "time64", "duration")},
    **{f"decimal{n}": {"precision": "precision", "scale": "scale"} for n in (32, 64, 128, 256)},
    "timestamp": {"unit": "unit", "zone": "tz"},
    "fixed_size_binary": {"width": "byte_width"},
}
_UNESCAPED = bytes(range(ord(" "), ord("~") + 1)).translate(None, b'"\\')


class Column(Record, kw_only=True):
    """Integers are text, since many JSON readers round those beyond 2**53."""

    type: str
    unit: str | UnsetType = UNSET
    zone: str | UnsetType | None = UNSET
    precision: float | UnsetType = UNSET
    scale: float | UnsetType = UNSET
    width: float | UnsetType = UNSET
    values: Any

    @classmethod
    def describing(cls, column: Any, **more: Any) -> Self:
        import pyarrow as pa

        kind = column.type
        plain = (x for x in _PLAIN if kind == pa.type_for_alias(x))
        if not (name := next(plain, "") or next(filter(str(kind).startswith, _DETAILS), "")):
            raise ModelError(f"keys of type {kind} cannot be saved. Convert them to text.")
        if "float" in name:
            values = column.to_numpy()
        elif "binary" in name:
            values = [x.hex() for x in column.to_pylist()]
        else:
            values = _listed(column.cast(_counted_as(kind)).cast(pa.large_string()))
        details = {ours: getattr(kind, theirs) for ours, theirs in _DETAILS.get(name, {}).items()}
        return cls(type=name, values=values, **details, **more)

    def restored(self) -> Any:
        import pyarrow as pa

        require(self.type in (*_PLAIN, *_DETAILS), f"there is no key type {quote(self.type)}")
        values: Any = from_values(self.values, Numbers if "float" in self.type else list[str])
        try:
            kind = self._arrow_type()
            if "float" in self.type:
                column = pa.array(values, from_pandas=True).cast(kind)
            elif "binary" in self.type:
                column = pa.array(map(bytes.fromhex, values), kind)
            else:
                column = pa.array(values, pa.large_string()).cast(_counted_as(kind)).cast(kind)
            column.validate(full=True)
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise FormatError(f"its keys are not of the type {self.type} ({error})") from None
        require(not column.null_count, "a key is missing")
        return column

    def _arrow_type(self) -> Any:
        import pyarrow as pa

        if self.type in _PLAIN:
            return pa.type_for_alias(self.type)
        # The narrow decimals are newer than the oldest PyArrow that is supported.
        build = getattr(pa, self.type.removeprefix("fixed_size_"), pa.decimal128)
        details = (getattr(self, name) for name in _DETAILS[self.type])
        return build(*(int(x) if isinstance(x, float) else x for x in details))


def _listed(texts: Any) -> Raw | list[str]:
    """Texts that need no escapes are joined by Arrow, which spares making an object of each."""
    import pyarrow as pa
    import pyarrow.compute as pc

    whole = pa.LargeListArray.from_arrays([0, len(texts)], pa.chunked_array(texts).combine_chunks())
    joined = b'["%b"]' % pc.binary_join(whole, pa.scalar('","', texts.type))[0].as_buffer()
    is_plain = len(joined.translate(None, _UNESCAPED)) == 2 * len(texts)
    return Raw(joined) if is_plain else texts.to_pylist()


def _counted_as(kind: Any) -> Any:
    """A date or a time is a count of its unit."""
    import pyarrow as pa

    if not pa.types.is_temporal(kind):
        return kind
    return pa.int32() if kind.bit_width == 32 else pa.int64()


# One model's labels may be of several types, as 2 and 2.5 are.
Label: TypeAlias = Any


def to_label(label: Any) -> Label:
    if isinstance(label, str | bool):
        return str(label) if isinstance(label, str) else label
    if isinstance(label, int):
        return {"integer": str(int(label))}
    if isinstance(label, float):
        return {"float": np.array(label)}
    if not isinstance(label, bytes | date | time | timedelta | Decimal):
        raise ModelError(f"the label {quote(label)} cannot be saved. Convert the labels to text.")
    import pyarrow as pa

    kind = pa.array([label]).type
    if getattr(label, "unit", None) == "ns":  # pandas' own types are finer than Python's
        kind = pa.timestamp("ns", kind.tz) if isinstance(label, datetime) else pa.duration("ns")
    return Column.describing(pa.array([label], kind))


def from_labels(saved: Sequence[Label]) -> tuple[Any, ...]:
    try:
        labels = tuple(map(_from_label, saved))
    except (ValueError, OverflowError) as error:
        raise FormatError(f"a label is not one value of its type ({error})") from None
    require(len(set(labels)) == len(labels), "a label is there twice")
    return labels


def _from_label(saved: Label) -> Any:
    match saved:
        case str() | bool():
            return saved
        case {"integer": str(digits)}:
            return int(digits)
        case {"float": number}:
            return one(from_values(number, Numbers), "a label")
    (label,) = from_values(saved, Column).restored().to_pylist()
    return label
