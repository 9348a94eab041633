"""One column in memory, read as numbers."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from exactbayes.data.job import not_a_number, too_many_digits
from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import BLOCK, Array

if TYPE_CHECKING:
    from narwhals.stable.v2 import Series

Column: TypeAlias = "Array | Series[Any]"
# A block of rows as booleans, integers or floats, with NaN for what is missing.
Numbers: TypeAlias = Callable[[slice], Array]

_EXACT_BELOW = 2.0**53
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
        whole_floats = array.dtype.kind == "f" and not np.any(np.abs(array) >= _EXACT_BELOW)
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
        return lambda block: _series_numbers(name, column, block, first_row)
    else:
        values = np.fromiter(column.to_list(), dtype=object, count=len(column))
        values[column.is_null().to_numpy()] = None
    if not _is_plain(values.dtype):
        values = _object_floats(name, values, first_row)
    return lambda block: values[block]


def as_floats(name: str, values: Array, first_row: int) -> Array:
    floats = values.astype(np.float64, copy=False)
    if values.dtype.kind in "iu" and values.itemsize == 8:
        _require_exact(name, floats, lambda rows: values[rows].tolist(), first_row)
    return floats


def _require_exact(
    name: str, floats: Array, originals: Callable[[Array], list[Any]], first_row: int
) -> None:
    """Refuse a whole number that was rounded on its way to `floats`."""
    if np.fmax.reduce(np.abs(floats), initial=0) < _EXACT_BELOW:
        return
    rows = np.flatnonzero((np.abs(floats) >= _EXACT_BELOW) & np.isfinite(floats))
    for row, value, rounded in zip(
        rows.tolist(), originals(rows), floats[rows].tolist(), strict=True
    ):
        if (
            isinstance(value, Integral | Decimal)
            and (whole := int(value)) == value
            and whole != rounded
        ):
            raise too_many_digits(first_row + row, name, value)


def _series_numbers(name: str, series: "Series[Any]", block: slice, first_row: int) -> Array:
    import narwhals.stable.v2 as nw

    part = series if block.stop - block.start == len(series) else series[block]
    # NumPy has no wider integers, and none with gaps.
    is_rounded = series.dtype.is_integer() and (
        series.dtype in (nw.Int128, nw.UInt128) or part.null_count()
    )
    if not is_rounded and _is_plain((values := part.to_numpy()).dtype):
        return values
    native = part.to_native()
    # Arrow's own cast would refuse a large integer, without saying where it is.
    is_arrow = part.implementation.is_pyarrow()
    floats = (native.cast("float64", safe=False) if is_arrow else part.cast(nw.Float64)).to_numpy()
    _require_exact(name, floats, lambda rows: part[rows].to_list(), first_row + block.start)
    return floats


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
    floats = np.array([np.nan if type(x) in absent else _float(x) for x in items], np.float64)
    _require_exact(name, floats, lambda rows: [items[k] for k in rows], first_row)
    return floats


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
