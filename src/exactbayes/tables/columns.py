"""One column in memory, read as numbers or as group keys."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.tables.job import not_a_number

if TYPE_CHECKING:
    import pyarrow as pa

Column: TypeAlias = "Array | nw.Series[Any]"
# A block of rows as booleans, integers or floats, with NaN for what is missing.
Numbers: TypeAlias = Callable[[slice], Array]


def as_column(name: str, values: Any) -> Column:
    """A mapping's value as a column. Lists that are not plainly numeric keep their objects."""
    if not isinstance(values, np.ndarray | list | tuple):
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


def as_numbers(name: str, column: Column, first_row: int) -> Numbers:
    """Any conversion is by block, so a narrow column is never widened as a whole."""
    if isinstance(column, nw.Series):
        if isinstance(getattr(column.to_native(), "dtype", None), np.dtype):
            return as_numbers(name, column.to_numpy(), first_row)
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return lambda block: _series_numbers(column, block)
        values = np.fromiter(column.to_list(), dtype=object, count=len(column))
        values[column.is_null().to_numpy()] = None
    else:
        values = column
    if values.dtype.kind not in "biuf":
        values = _object_floats(name, values, first_row)
    return lambda block: values[block]


def _series_numbers(series: "nw.Series[Any]", block: slice) -> Array:
    part = series if block.stop - block.start == len(series) else series[block]
    values = part.to_numpy()
    return values if values.dtype.kind in "biuf" else part.cast(nw.Float64).to_numpy()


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

    try:
        if isinstance(column, nw.Series):
            keys = column.to_arrow()
        else:
            keys = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise DataError(
            f"the keys in column {quote(name)} are not all of one simple type. "
            "Convert them all to text."
        ) from None
    if pa.types.is_nested(keys.type) or isinstance(keys.type, pa.BaseExtensionType):
        raise DataError(
            f"column {quote(name)} holds {keys.type} values, which cannot be group keys. "
            "Convert them to text."
        )
    if pa.types.is_floating(keys.type):
        # NaN is missing, and adding 0 joins -0.0 to 0.0.
        keys = pc.if_else(pc.is_nan(keys), None, pc.add(keys.cast(pa.float64()), 0.0))
    elif pa.types.is_null(keys.type) or pa.types.is_string_view(keys.type):
        keys = keys.cast(pa.large_string())
    return keys if isinstance(keys, pa.ChunkedArray) else pa.chunked_array([keys])
