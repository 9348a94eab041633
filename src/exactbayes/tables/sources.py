"""Whatever the user passed as data, behind one small interface."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.tables.columns import Column, as_column
from exactbayes.tables.job import Job
from exactbayes.tables.memory_engine import reduce_columns
from exactbayes.tables.totals import Totals


class Source(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """The columns."""

    @property
    def library(self) -> str:
        """Where result tables are built: "pandas", "polars" or "pyarrow"."""

    def reduce(self, job: Job) -> Totals: ...


def open_source(data: Any) -> Source:
    if isinstance(data, Mapping):
        return _Mapping(data)
    if isinstance(data, str | os.PathLike):
        from exactbayes.tables.files import File

        return File(Path(data).expanduser())
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise DataError("the table has two columns with the same name. Rename one.") from None
    if isinstance(frame, nw.DataFrame):
        return _Frame(frame)
    if isinstance(frame, nw.LazyFrame) and frame.implementation.value in ("polars", "duckdb"):
        return _LazyFrame(frame)
    raise DataError(
        f"data is a {type(data).__name__}; it must be a mapping of columns like {{'y': values}}, "
        "a pandas, Polars or PyArrow table, a DuckDB relation, or a CSV or Parquet path."
    )


class _Mapping:
    library = "polars"

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data, self.names = data, [name for name in data if isinstance(name, str)]

    def reduce(self, job: Job) -> Totals:
        columns = {
            name: as_column(name, self._data[name]) for name in (*job.numeric_columns, *job.by)
        }
        lengths = {name: len(x) for name, x in columns.items() if x.shape}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{quote(name)} has {n}" for name, n in lengths.items())
            raise DataError(f"the columns differ in length: {listed}. Give each one value a row.")
        length = max(lengths.values(), default=1)
        full: dict[str, Column] = {
            name: x if x.shape else np.broadcast_to(x, length) for name, x in columns.items()
        }
        return _reduce_named(job, full)


class _Frame:
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame, self.names = frame, [name for name in frame.columns if isinstance(name, str)]
        native = frame.implementation.value
        self.library = native if native in ("pandas", "pyarrow") else "polars"

    def reduce(self, job: Job) -> Totals:
        used = (*job.numeric_columns, *job.by)
        return _reduce_named(job, {name: self._frame.get_column(name) for name in used})


class _LazyFrame:
    library = "polars"

    def __init__(self, frame: nw.LazyFrame[Any]) -> None:
        self._frame, self.names = frame, frame.collect_schema().names()

    def reduce(self, job: Job) -> Totals:
        from exactbayes.tables.query_engine import reduce_lazy

        return reduce_lazy(job, self._frame)


def _reduce_named(job: Job, columns: Mapping[str, Column]) -> Totals:
    numeric = {name: columns[name] for name in job.numeric_columns}
    return reduce_columns(job, numeric, {name: columns[name] for name in job.by})
