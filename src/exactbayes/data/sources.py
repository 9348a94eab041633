"""Whatever the user passed as data, behind one small interface."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from exactbayes.data import totals_rows
from exactbayes.data.columns import Column, as_column
from exactbayes.data.engines.memory_engine import reduce_columns
from exactbayes.data.files.options import File, are_paths
from exactbayes.data.header import positions
from exactbayes.data.job import Job, Jobs, Missing
from exactbayes.data.labels import count_labels, labels_in, with_labels
from exactbayes.data.totals import SeveralTotals, Totals
from exactbayes.errors import DataError, quote
from exactbayes.families.base import Family, Levels
from exactbayes.families.catalogue.categorical import Categorical


class Source(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """The columns."""

    @property
    def library(self) -> str:
        """Where result tables are built: "pandas", "polars" or "pyarrow"."""

    def reduce(self, job: Job) -> Totals: ...


def open_source(data: Any) -> "_AnyFamily":
    table = _open_table(data)
    return _AnyFamily(table.names, table.library, table)


@dataclass(frozen=True)
class _AnyFamily:
    """Tables reduce numbers by key. This adds the families that read labels."""

    names: Sequence[str]
    library: str
    table: Source

    def labels(self, family: Family, weights: str | None, missing: Missing) -> Levels:
        return labels_in(self.table.reduce, family, weights, missing)

    def reduce(self, job: Job) -> Totals:
        if job.each_row or job.traits:
            from exactbayes.data.group_rows import with_traits

            return with_traits(job, self.table.reduce)
        if isinstance(job.family, Categorical):
            return count_labels(job, self.table.reduce)
        return (
            with_labels(job, self.table.reduce) if job.family.indicators else self.table.reduce(job)
        )

    def reduce_each(self, jobs: Sequence[Job]) -> list[Totals]:
        """Jobs with the same keys, in one pass. One that reads labels takes a pass of its own."""
        shared = [x for x in jobs if not (isinstance(x.family, Categorical) or x.family.indicators)]
        shared = [x for x in shared if not (x.traits or x.each_row)]
        if len(shared) < 2:
            return [*map(self.reduce, jobs)]
        together = self.table.reduce(Jobs.of(shared))
        assert isinstance(together, SeveralTotals)
        return [together.parts[shared.index(x)] if x in shared else self.reduce(x) for x in jobs]


def _open_table(data: Any) -> Source:
    if isinstance(data, Mapping):
        return _Columns(_text_only(data), data.__getitem__, "polars")
    if isinstance(data, File) or are_paths(data):
        from exactbayes.data.files.sets import FileSet

        return FileSet(data if isinstance(data, File) else File(data))
    return _open_frame(data)


def _open_frame(data: Any) -> Source:
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_dataframe(data):
        return _pandas_columns(data)
    if nw.dependencies.is_polars_dataframe(data):
        return _Columns(data.columns, data.get_column, "polars")
    if nw.dependencies.is_pyarrow_table(data):
        return _Columns(data.column_names, data.column, "pyarrow")
    from exactbayes.data.engines.lazy import open_lazy

    if (lazy := open_lazy(data)) is not None:
        return _LazyInAnyCase(lazy.names, lazy.library, lazy, data)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _Columns(_text_only(frame.columns), frame.get_column, "polars")
    raise DataError(
        f"data is a {type(data).__name__}; it must be a mapping of columns like {{'y': values}}, "
        "a pandas, Polars, PyArrow, DuckDB, Dask or Spark table, or a path or list of paths."
    )


def _text_only(names: Iterable[object]) -> list[str]:
    return [name for name in names if isinstance(name, str)]


def _pandas_columns(frame: Any) -> "_Columns":
    """Named levels of the index count as columns, as they do in pandas' own `groupby`."""
    names = _text_only(frame.columns.tolist())
    levels = [name for name in _text_only(frame.index.names) if name not in names]

    def column(name: str) -> Any:
        return frame.index.to_frame(index=False)[name] if name in levels else frame[name]

    return _Columns(names + levels, column, "pandas")


def _require_one_order(columns: Mapping[str, Any]) -> None:
    """pandas would pair its series by their labels, and all else pairs by position."""
    indexes = [(name, x.index) for name, x in columns.items() if hasattr(type(x), "iloc")]
    for (one, first), (other, second) in pairwise(indexes):
        if not first.equals(second) and set(first) == set(second):
            raise DataError(
                f"the series {quote(one)} and {quote(other)} have the same index in another order. "
                "To pair their rows by the index, put them in a DataFrame; to pair them by "
                "position, pass their .to_numpy()."
            )


def _spelling(job: Job, names: Sequence[str]) -> dict[str, str]:
    """The table's name for each of the job's columns."""
    return {x: names[k] for x, k in positions((*job.numeric_columns, *job.by), names).items()}


@dataclass(frozen=True)
class _LazyInAnyCase:
    """Engines know columns only as the job spells them, so the frame is renamed first."""

    names: Sequence[str]
    library: str
    table: Source
    frame: Any

    def reduce(self, job: Job) -> Totals:
        typed = {x: name for name, x in _spelling(job, self.names).items() if x != name}
        if not typed:
            return self.table.reduce(job)
        from exactbayes.data.engines.lazy import open_lazy

        renamed = open_lazy(_renamed(self.frame, self.names, typed))
        assert renamed is not None
        return renamed.reduce(job)


def _renamed(frame: Any, names: Sequence[str], new: Mapping[str, str]) -> Any:
    frame = frame.to_native() if hasattr(frame, "__narwhals_lazyframe__") else frame
    frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame
    names = [new.get(x, x) for x in names]
    if hasattr(type(frame), "toDF"):  # Spark
        return frame.toDF(*names)
    if hasattr(type(frame), "project"):  # DuckDB
        quoted = ('"' + name.replace('"', '""') + '"' for name in names)
        return frame.project(", ".join(f"#{k} AS {name}" for k, name in enumerate(quoted, 1)))
    if hasattr(type(frame), "reset_index"):  # Dask, whose index may be one of the columns
        return (frame.reset_index() if frame.index.name in new else frame).rename(columns=new)
    return frame.rename(new)


@dataclass(frozen=True)
class _Columns:
    """A table in memory."""

    names: Sequence[str]
    column: Callable[[str], Any]
    library: str

    def reduce(self, job: Job) -> Totals:
        spelling = _spelling(job, self.names)
        given = {name: self.column(x) for name, x in spelling.items()}
        columns = {name: as_column(name, x) for name, x in given.items()}
        lengths = {name: len(x) for name, x in columns.items() if x.shape}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{quote(name)} has {n}" for name, n in lengths.items())
            raise DataError(f"the columns differ in length: {listed}. Give each one value a row.")
        _require_one_order(given)
        length = max(lengths.values(), default=1)
        full: dict[str, Column] = {
            name: x if x.shape else np.broadcast_to(x, length) for name, x in columns.items()
        }
        numeric = {name: full[name] for name in job.numeric_columns}
        totals = reduce_columns(job, numeric, {name: full[name] for name in job.by})
        totals_rows.search_frame(job, self.names, self.column, length)
        return totals
