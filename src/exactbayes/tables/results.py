"""Result tables, built in Arrow and handed over in the caller's library."""

from typing import Any, TypeAlias

import numpy as np

# Arrow arrays by name. Text that repeats from row to row is dictionary-encoded.
Columns: TypeAlias = dict[str, Any]


def in_library(columns: Columns, library: str) -> Any:
    """Empties `columns` as it converts them, so that the table is never held twice."""
    import pyarrow as pa

    if library == "pandas":
        import pandas as pd

        series = {name: _in_pandas(columns.pop(name)) for name in list(columns)}
        return pd.DataFrame(series, copy=False)
    if library == "polars":
        import polars as pl

        return pl.DataFrame({name: _in_polars(columns.pop(name)) for name in list(columns)})
    return pa.table(columns)


def _in_pandas(column: Any) -> Any:
    import pandas as pd
    import pyarrow as pa

    if not isinstance(column, pa.DictionaryArray):
        return column.to_pandas().copy()  # a view of Arrow's memory would be read-only
    texts = pa.concat_arrays([column.dictionary, pa.nulls(1, column.type.value_type)]).to_pandas()
    # Python strings are shared among the rows, where Arrow's would be written out for each.
    if isinstance(texts.dtype, pd.StringDtype):
        texts = texts.astype(pd.StringDtype("python", na_value=np.nan))
    rows = texts.array.take(column.indices.fill_null(len(texts) - 1).to_numpy())
    return pd.Series(rows, dtype=texts.dtype, copy=False)


def _in_polars(column: Any) -> Any:
    import polars as pl
    import pyarrow as pa

    if isinstance(column, pa.DictionaryArray):
        return pl.Series(column.dictionary).gather(pl.Series(column.indices))
    return pl.Series(column)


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
