"""Tables that another engine computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw

from exactbayes.errors import DataError
from exactbayes.tables.job import Job
from exactbayes.tables.memory_engine import reduce_columns
from exactbayes.tables.totals import Totals

if TYPE_CHECKING:
    from exactbayes.tables.sources import Source


def open_lazy(data: Any) -> "Source | None":
    """None if `data` is not a lazy frame."""
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame) and frame.implementation.value in ("polars", "duckdb"):
        return _LazyFrame(frame)
    return None


class _LazyFrame:
    library = "polars"

    def __init__(self, frame: nw.LazyFrame[Any]) -> None:
        with _running_query():
            self._frame, self.names = frame, frame.collect_schema().names()

    def reduce(self, job: Job) -> Totals:
        from exactbayes.tables.query_engine import reduce_lazy

        with _running_query():
            if job.runs_as_query:
                return reduce_lazy(job, self._frame)
            used = dict.fromkeys((*job.numeric_columns, *job.by))
            frame = self._frame.select(*used).collect()
        numeric = {name: frame[name] for name in job.numeric_columns}
        return reduce_columns(job, numeric, {name: frame[name] for name in job.by})


@contextmanager
def _running_query() -> Iterator[None]:
    """A lazy frame's own steps, such as reading a file, fail only now."""
    try:
        yield
    except Exception as error:
        package = type(error).__module__.partition(".")[0].lstrip("_")
        if not (isinstance(error, OSError) or package in ("polars", "duckdb", "narwhals")):
            raise
        cause = str(error).partition("\n")[0]
        raise DataError(f"the query behind the table failed: {cause}. Mend that step.") from error
