"""Tables that another engine computes: Polars, DuckDB, Dask or Spark."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw

from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.data.totals_rows import FEW_CELLS, search_frame
from exactbayes.errors import DataError, ExactBayesError

if TYPE_CHECKING:
    from exactbayes.data.sources import Source


def open_lazy(data: Any) -> "Source | None":
    """None if `data` is not a lazy frame."""
    frame = data.to_native() if hasattr(data, "__narwhals_lazyframe__") else data
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(frame).__mro__}
    with _running_query():
        if nw.dependencies.is_polars_lazyframe(frame):
            return _Lazy(frame, frame.collect_schema().names(), "polars", _reduce_polars)
        if kinds & {("duckdb", "DuckDBPyRelation"), ("_duckdb", "DuckDBPyRelation")}:
            return _Lazy(frame, frame.columns, "polars", _reduce_relation)
        if ("dask", "DataFrame") in kinds:
            from exactbayes.data.engines.partitions import reduce_dask

            names = list(frame.columns)
            names += [] if frame.index.name in names else [frame.index.name]
            return _Lazy(frame, [x for x in names if isinstance(x, str)], "pandas", reduce_dask)
        if ("pyspark", "DataFrame") in kinds:
            from exactbayes.data.engines.partitions import reduce_spark

            frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame
            return _Lazy(frame, frame.columns, "pandas", reduce_spark)
    return None


@dataclass(frozen=True)
class _Lazy:
    frame: Any
    names: Sequence[str]
    library: str
    reducer: Callable[[Job, Any], Totals]

    def reduce(self, job: Job) -> Totals:
        with _running_query(type(self.frame).__module__.partition(".")[0]):
            return self.reducer(job, self.frame)


def _reduce_polars(job: Job, frame: Any) -> Totals:
    """The reduction is the last step of a streaming query, and reads its batches in place."""
    import polars as pl

    from exactbayes.data.engines import batches

    # By position, since Polars reads some names as patterns.
    names = frame.collect_schema().names()
    used = frame.select(pl.nth(names.index(name)) for name in batches.used_columns(job))
    frames = used.collect_batches(chunk_size=2 * batches.BATCH_ROWS, engine="streaming")
    totals, rows = batches.reduce_frames(job, frames)
    _search_again(job, names, rows, lambda: frame.collect().get_columns())
    return totals


def _reduce_relation(job: Job, relation: Any) -> Totals:
    from exactbayes.data.engines import batches

    # By position, so that no name of the user's enters the SQL. Arrow would drop a time's zone.
    names, fields = batches.used_columns(job), []
    for k, place in enumerate(map(relation.columns.index, names)):
        is_zoned = relation.types[place].id == "time with time zone"
        fields.append(f"#{place + 1}{'::VARCHAR' * is_zoned} AS cell{k}")
    read = relation.project(", ".join(fields)).to_arrow_reader(batches.BATCH_ROWS)
    frames = (x.rename_columns(names) for x in batches.gathered(read))
    totals, rows = batches.reduce_frames(job, frames)
    _search_again(job, relation.columns, rows, lambda: relation.to_arrow_table().columns)
    return totals


def _search_again(job: Job, names: list[str], rows: int, fetch: Callable[[], list[Any]]) -> None:
    """A short result may be a rollup, so its query is run once more, for the labels."""
    if rows > 2 and len(job.numeric_columns) < len(names) <= FEW_CELLS / rows:
        try:
            columns = fetch()
        except Exception:  # a stream can be read only once, and an unused column may fail
            return
        if len(columns[0]) == rows:
            search_frame(job, names, dict(zip(names, columns, strict=True)).__getitem__, rows)


@contextmanager
def _running_query(package: str = "") -> Iterator[None]:
    """A lazy frame's own steps fail only now, and its user's functions may raise anything."""
    try:
        yield
    except (ExactBayesError, MemoryError):
        raise
    except Exception as error:
        raise DataError(_failure(error, package)) from error


def _failure(error: Exception, package: str) -> str:
    extra = {"dask": "dask", "pyspark": "spark"}.get(package)
    text = str(error).strip()
    if extra and "No module named 'exactbayes" in text:
        return f"a worker lacks exactbayes. Install exactbayes[{extra}] on every worker."
    lines = text.splitlines() or [type(error).__name__]
    # Spark passes on a worker's whole traceback, which ends with the reason.
    cause = lines[-1 if "Traceback (most recent call last)" in text else 0].strip().rstrip(".")
    if extra and isinstance(error, ImportError):
        return f"a package is missing: {cause}. Install exactbayes[{extra}]."
    return f"the query behind the table failed: {cause}. Mend that step."
