"""Result tables, built in Arrow and handed over in the caller's library."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from exactbayes.errors import ModelError, quote, suggest
from exactbayes.numerics.arrays import Array

# Arrow arrays by name, or NumPy's floats with NaN for a null. Text that repeats from row to row is
# dictionary-encoded.
Columns: TypeAlias = dict[str, Any]
# True for the leaders first, a column's name, or None for the keys' order.
Sort: TypeAlias = str | bool | None

# A table for people shows its leaders first if it has more rows than this.
LONG_TABLE = 20


def in_library(columns: Columns, library: str) -> Any:
    """Empties `columns` as it converts them, so that the table is never held twice."""
    import pyarrow as pa

    if library == "pandas":
        import pandas as pd

        series = {name: _in_pandas(columns.pop(name)) for name in list(columns)}
        return pd.DataFrame(series, copy=False)
    if library == "polars":
        import polars as pl

        return pl.DataFrame([_in_polars(name, columns.pop(name)) for name in list(columns)])
    return pa.table(in_arrow(columns))


def in_arrow(columns: Columns) -> Columns:
    import pyarrow as pa

    return {
        name: pa.array(x, from_pandas=True) if isinstance(x, np.ndarray) else x
        for name, x in columns.items()
    }


def _in_pandas(column: Any) -> Any:
    import pandas as pd
    import pyarrow as pa

    if isinstance(column, np.ndarray):
        return column.copy()
    if not isinstance(column, pa.DictionaryArray):
        return column.to_pandas().copy()  # a view of Arrow's memory would be read-only
    # Python strings are shared among the rows, where Arrow's would be written out for each.
    texts = pd.array([*column.dictionary.to_pylist(), None], dtype=_text_in_pandas())
    indices = column.indices.fill_null(len(texts) - 1) if column.null_count else column.indices
    return texts.take(indices.to_numpy())


@cache
def _text_in_pandas() -> Any:
    """Objects before pandas 3, and since then strings with NaN for a null."""
    import pandas as pd

    is_string = isinstance(pd.Series(["text"]).dtype, pd.StringDtype)
    return pd.StringDtype("python", na_value=np.nan) if is_string else object


def _in_polars(name: str, column: Any) -> Any:
    import polars as pl
    import pyarrow as pa

    if isinstance(column, np.ndarray):
        return pl.Series(name, column.copy(), nan_to_null=True)
    is_coded, kind = isinstance(column, pa.DictionaryArray), column.type
    # A few plain values go quicker through Python than through Arrow's interface.
    if len(column) <= LONG_TABLE:
        if (kind.value_type if is_coded else kind) == pa.large_string():
            return pl.Series(name, column.to_pylist(), pl.String)
        if kind == pa.int64():
            return pl.Series(name, column.to_pylist(), pl.Int64)
    if is_coded:
        return pl.Series(name, column.dictionary).gather(pl.Series(column.indices))
    return pl.Series(name, column)


def key_names(names: list[str], reserved: tuple[str, ...]) -> list[str]:
    """A `by` column that is named like one of a table's own gets a suffix."""
    result = []
    for name in names:
        clashes = name in reserved
        while clashes and name in (*reserved, *names):
            name += "_key"
        result.append(name)
    return result


def key_labels(keys: Any) -> list[str]:
    """Each row of an Arrow table of keys, as text."""
    columns = [column.to_pylist() for column in keys.columns]
    return [", ".join(map(str, key)) for key in zip(*columns, strict=True)]


def rows_with(column: Any, key: Any) -> Array:
    """Where an Arrow column holds a key. The command has only its text, so that matches too."""
    values = column.to_pylist()
    # An array or a missing value compares to something that is neither true nor false.
    found = np.array([(same := x == key) is True or same is np.True_ for x in values], bool)
    if not found.any():
        found = np.array([str(x) == str(key) for x in values], bool)
    if not found.any():
        import pyarrow as pa

        # Read as the column's type, "1" is 1.0, "true" is True and a date is its midnight.
        with suppress(pa.ArrowException):
            typed = pa.scalar(str(key)).cast(column.type).as_py()
            found = np.array([x == typed for x in values], bool)
    return found


def rows_with_key(keys: Any, key: Any, option: str, remedy: str = "") -> Array:
    """Where a table of keys holds this one, which is a tuple if there are several columns."""
    names, parts = keys.column_names, tuple(key) if isinstance(key, tuple | list) else (key,)
    if len(parts) != len(names):
        raise ModelError(
            f"{option} = {quote(key)}; it must have one value for each of {names}.{remedy}"
        )
    matches = np.ones(len(keys), bool)
    for name, part in zip(names, parts, strict=True):
        if not (found := rows_with(keys[name], part)).any():
            advice = suggest(str(part), dict.fromkeys(map(str, keys[name].to_pylist())), "groups")
            raise ModelError(f"{option} = {quote(part)} is not a value of {quote(name)}. {advice}")
        matches &= found
    return matches


def require_top(top: object) -> None:
    if not (top is None or (isinstance(top, int | np.integer) and top is not True and top > 0)):
        raise ModelError(f"top = {quote(top)}; it must be a whole number, at least 1.")


def order_by(columns: Columns, sort: object, rising: Collection[str]) -> Array:
    """The rows' order by the column that `sort` names: greatest first, unless it is in `rising`.

    `name:asc` and `name:desc` set the direction. Nulls come last.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    name, _, direction = str(sort).rpartition(":")
    if sort in tuple(columns) or direction not in ("asc", "desc"):
        name, direction = str(sort), "asc" if str(sort) in rising else "desc"
    if name not in columns:
        advice = suggest(name, columns, "columns")
        raise ModelError(
            f"sort = {quote(sort)}; it must be True or a column of the result. {advice}"
        )
    column = columns[name]
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    order: Array = pc.array_sort_indices(column, order=f"{direction}ending").to_numpy()
    return order.astype(np.intp)
