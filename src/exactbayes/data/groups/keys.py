"""One column in memory, read as group keys."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.data.columns import Column
from exactbayes.errors import DataError, quote


def as_keys(name: str, column: "Column | pa.ChunkedArray") -> pa.ChunkedArray:
    """The column in Arrow, with nulls for what is missing."""
    keys = column if isinstance(column, pa.ChunkedArray) else _in_arrow(name, column)
    is_encoded = pa.types.is_dictionary(keys.type)
    kind = keys.type.value_type if is_encoded else keys.type
    if (
        pa.types.is_nested(kind)
        or pa.types.is_interval(kind)
        or isinstance(kind, pa.BaseExtensionType)
    ):
        raise _not_keys(name, getattr(kind, "extension_name", kind))
    if is_encoded and (
        pa.types.is_floating(kind) or any(chunk.dictionary.null_count for chunk in keys.chunks)
    ):
        keys = keys.cast(kind)  # a missing key may be among the labels
    if pa.types.is_floating(kind):
        # NaN is missing, and adding 0 joins -0.0 to 0.0.
        keys = keys.cast(pa.float32()) if pa.types.is_float16(kind) else keys
        keys = pc.if_else(pc.is_nan(keys), None, pc.add(keys, pa.scalar(0.0, keys.type)))
    elif pa.types.is_null(keys.type) or pa.types.is_string_view(keys.type):
        keys = keys.cast(pa.large_string())
    return keys


def _in_arrow(name: str, column: Column) -> pa.ChunkedArray:
    try:
        if isinstance(column, np.ndarray):
            keys = pa.array(column, from_pandas=True)
        elif column.implementation.is_polars() and _holds_objects(column):
            raise _not_keys(name, "Python object")  # Polars would hand over their addresses
        else:
            keys = column.to_arrow()
    except (pa.ArrowException, OverflowError):
        keys = None
    # Among dates, Arrow would cut the time off a datetime.
    if keys is None or (pa.types.is_date(keys.type) and _has_datetimes(column)):
        raise DataError(
            f"the keys in column {quote(name)} are not all of one simple type. "
            "Convert them all to text."
        )
    return keys if isinstance(keys, pa.ChunkedArray) else pa.chunked_array([keys])


def _has_datetimes(column: Column) -> bool:
    return _holds_objects(column) and any(isinstance(key, datetime) for key in column)


def _holds_objects(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "O"
    import narwhals.stable.v2 as nw

    return bool(column.dtype == nw.Object)


def _not_keys(name: str, kind: object) -> DataError:
    return DataError(
        f"column {quote(name)} holds {kind} values, which cannot be group keys or labels. "
        "Convert them to text."
    )
