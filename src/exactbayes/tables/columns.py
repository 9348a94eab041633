"""One column in memory, read as numbers."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import BLOCK, Array
from exactbayes.tables.job import not_a_number

if TYPE_CHECKING:
    from narwhals.stable.v2 import Series

Column: TypeAlias = "Array | Series[Any]"
# A block of rows as booleans, integers or floats, with NaN for what is missing.
Numbers: TypeAlias = Callable[[slice], Array]

_PLAIN_IN_POLARS = ("Boolean", "Int32", "Int64", "Float32", "Float64")


def as_column(name: str, values: Any) -> Column:
    """Lists that are not plainly numeric keep their objects."""
    if not isinstance(values, np.ndarray | list | tuple):
        import narwhals.stable.v2 as nw

        # Wrapping a plain series in Narwhals takes as long as a small fit.
        if nw.dependencies.is_polars_series(values) and _is_short_and_plain(values):
            return values.to_numpy()
        if nw.dependencies.is_pandas_series(values) and _is_plain(values.dtype):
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


def _is_short_and_plain(series: Any) -> bool:
    """Of a Polars series. A long one is converted a block at a time."""
    return len(series) <= BLOCK and str(series.dtype) in _PLAIN_IN_POLARS and not series.has_nulls()


def as_numbers(name: str, column: Column, first_row: int) -> Numbers:
    """Any conversion is by block, so a narrow column is never widened as a whole."""
    if isinstance(column, np.ndarray):
        values = column
    elif column.dtype.is_numeric() or column.dtype.is_boolean():
        return lambda block: _series_numbers(column, block)
    else:
        values = np.fromiter(column.to_list(), dtype=object, count=len(column))
        values[column.is_null().to_numpy()] = None
    if not _is_plain(values.dtype):
        values = _object_floats(name, values, first_row)
    return lambda block: values[block]


def _series_numbers(series: "Series[Any]", block: slice) -> Array:
    import narwhals.stable.v2 as nw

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
