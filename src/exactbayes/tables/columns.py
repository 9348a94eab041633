"""One column in memory, read as numbers or as group keys."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import BLOCK, Array
from exactbayes.tables.job import not_a_number

if TYPE_CHECKING:
    import pyarrow as pa

Column: TypeAlias = "Array | nw.Series[Any]"
# A block of rows as booleans, integers or floats, with NaN for what is missing.
Numbers: TypeAlias = Callable[[slice], Array]

_PLAIN_IN_POLARS = ("Boolean", "Int32", "Int64", "Float32", "Float64")


def as_column(name: str, values: Any) -> Column:
    """Lists that are not plainly numeric keep their objects."""
    if not isinstance(values, np.ndarray | list | tuple):
        if _is_plain_series(values):
            return values.to_numpy()
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return series
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.asarray(values, dtype=object)
    if array.dtype.kind not in "biu" and not isinstance(values, np.ndarray):
        whole_floats = array.dtype.kind == "f" and not np.any(np.abs(array) > 2.0**53)
        array = array if whole_floats else np.asarray(values, dtype=object)
    if array.ndim > 1:
        raise DataError(
            f"column {quote(name)} has shape {array.shape}; it must be one-dimensional."
        )
    return array


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_plain_series(values: Any) -> bool:
    """Whether to read it directly: wrapping it in Narwhals takes as long as a small fit."""
    if nw.dependencies.is_polars_series(values):
        is_short = len(values) <= BLOCK  # a long one is converted a block at a time
        return is_short and str(values.dtype) in _PLAIN_IN_POLARS and not values.has_nulls()
    return nw.dependencies.is_pandas_series(values) and _is_plain(values.dtype)


def as_numbers(name: str, column: Column, first_row: int) -> Numbers:
    """Any conversion is by block, so a narrow column is never widened as a whole."""
    if isinstance(column, nw.Series):
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return lambda block: _series_numbers(column, block)
        values = np.fromiter(column.to_list(), dtype=object, count=len(column))
        values[column.is_null().to_numpy()] = None
    else:
        values = column
    if not _is_plain(values.dtype):
        values = _object_floats(name, values, first_row)
    return lambda block: values[block]


def _series_numbers(series: "nw.Series[Any]", block: slice) -> Array:
    part = series if block.stop - block.start == len(series) else series[block]
    if series.dtype not in (nw.Int128, nw.UInt128) and _is_plain((values := part.to_numpy()).dtype):
        return values
    return part.cast(nw.Float64).to_numpy()


def _object_floats(name: str, values: Array, first_row: int) -> Array:
    items = values.tolist() if values.dtype.kind in "OUST" else list(values)
    absent = {
        kind for kind in set(map(type, items)) if kind.__name__ in ("NoneType", "NAType", "NaTType")
    }
    wrong = {kind for kind in set(map(type, items)) - absent if not _is_numeric(kind)}
    if wrong:
        suspects = [k for k, item in enumerate(items) if type(item) in wrong]
        # In a column of text, the cell that made it text is the one to point at.
        position = next((k for k in suspects if not _reads_as_number(items[k])), suspects[0])
        raise not_a_number(first_row + position, name, items[position])
    return np.array(
        [np.nan if type(item) in absent else _float(item) for item in items], np.float64
    )


def _is_numeric(kind: type) -> bool:
    return issubclass(kind, Real | Decimal | np.bool_) and not issubclass(kind, np.timedelta64)


def _float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def _reads_as_number(item: Any) -> bool:
    try:
        float(item)
    except (TypeError, ValueError):
        return False
    return True


def as_keys(name: str, column: Column) -> "pa.ChunkedArray":
    """The column in Arrow, with nulls for what is missing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    keys = _in_arrow(name, column)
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


def _in_arrow(name: str, column: Column) -> "pa.ChunkedArray":
    import pyarrow as pa

    try:
        if not isinstance(column, nw.Series):
            keys = pa.array(column, from_pandas=True)
        elif column.implementation.is_polars() and column.dtype == nw.Object:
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
    is_objects = column.dtype == (nw.Object if isinstance(column, nw.Series) else object)
    return is_objects and any(isinstance(key, datetime) for key in column)


def _not_keys(name: str, kind: object) -> DataError:
    return DataError(
        f"column {quote(name)} holds {kind} values, which cannot be group keys or labels. "
        "Convert them to text."
    )
