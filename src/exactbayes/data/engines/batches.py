"""Reduce a table that arrives in pieces, so that memory does not grow with its rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from exactbayes.data.columns import Column, as_column
from exactbayes.data.engines.memory_engine import reduce_columns
from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.errors import DataError

# Long enough to repay sorting each batch's keys, and short enough for one thread to reduce.
BATCH_ROWS = 1 << 20
_ROWS_A_GROUP, _LONGEST_RUN = 32, 3 << 20
MOST_KEPT_ROWS = 20_000_000


def used_columns(job: Job) -> list[str]:
    return list(dict.fromkeys((*job.numeric_columns, *job.by)))


def keeps_rows(job: Job) -> bool:
    return job.keeps_rows


def require_few_rows(job: Job, rows: int) -> None:
    if keeps_rows(job) and rows > MOST_KEPT_ROWS:
        raise DataError(
            f"{job.family} has no sufficient statistics, so its rows must be kept in memory, and "
            f"the table has more than the limit of {MOST_KEPT_ROWS:,}. Fit a sample, or round the "
            "values, count the equal rows and give the counts as weights."
        )


def reduce_frame(job: Job, frame: Any, first_row: int = 0) -> Totals:
    """An Arrow, Polars or pandas table, which may start at `first_row` of a longer one."""
    numeric = {name: _as_stored(name, frame) for name in job.numeric_columns}
    is_arrow = isinstance(frame, pa.Table)
    by = {name: frame[name] if is_arrow else as_column(name, frame[name]) for name in job.by}
    return reduce_columns(job, numeric, by, first_row)


def _as_stored(name: str, frame: Any) -> Column:
    """Plain numbers as an array, whose blocks cost less to cut than those of a series."""
    series = frame[name]
    if isinstance(frame, pa.Table):
        kind = series.type
        is_plain = kind == pa.bool_() or pa.types.is_integer(kind) or pa.types.is_floating(kind)
        return series.to_numpy() if is_plain and not series.null_count else as_column(name, series)
    column = as_column(name, series)
    if isinstance(column, np.ndarray) or str(column.dtype) not in ("Float64", "Int64", "Int32"):
        return column
    return column if column.null_count() else column.to_numpy()


def _joined(frames: list[Any]) -> Any:
    if len(frames) == 1:
        return frames[0]
    if isinstance(frames[0], pa.Table):
        return pa.concat_tables(frames)
    import narwhals.stable.v2 as nw

    return nw.concat(nw.from_native(frame, eager_only=True) for frame in frames).to_native()


def has_many_groups(job: Job, batch: pa.Table) -> bool:
    """Whether a table that starts with this batch is better reduced in longer runs."""
    return len(reduce_frame(job, batch).keys or ()) * _ROWS_A_GROUP > BATCH_ROWS


def reduce_nothing(job: Job) -> Totals:
    return reduce_frame(job, pa.table({name: pa.nulls(0) for name in used_columns(job)}))


def reduce_frames(job: Job, frames: Iterable[Any]) -> tuple[Totals, int]:
    """The totals of consecutive pieces of a table, and its number of rows."""
    rows = groups = 0

    def reduced(run: list[Any]) -> Totals:
        nonlocal groups
        joined = _joined(run)
        totals = reduce_frame(job, joined, rows - len(joined))
        groups = len(totals.keys or ())
        return totals

    def parts() -> Iterator[Totals]:
        nonlocal rows
        run: list[Any] = []
        for frame in frames:
            # Each run costs time in proportion to its groups, so it takes more rows than that.
            wanted = min(_ROWS_A_GROUP * groups, _LONGEST_RUN)
            if run and (sum(map(len, run)) >= wanted or frame.schema != run[0].schema):
                yield reduced(run)
                run = []
            run.append(frame)
            require_few_rows(job, rows := rows + len(frame))
        if run:
            yield reduced(run)

    return merged(job, parts()), rows


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """An engine's short batches, joined into longer ones."""
    pending: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        pending.append(batch)
        if (rows := rows + len(batch)) >= BATCH_ROWS:
            yield pa.Table.from_batches(pending)
            pending, rows = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def merged(job: Job, parts: Iterable[Totals]) -> Totals:
    """Merging costs time in proportion to what is held, so only parts of like size are merged."""
    stack: list[tuple[Totals, int]] = []
    for part in parts:
        count = 1
        while stack and _size(job, *stack[-1]) <= 2 * _size(job, part, count):
            earlier, earlier_count = stack.pop()
            part, count = earlier.merge(part), earlier_count + count
        stack.append((part, count))
    total = stack.pop()[0] if stack else reduce_nothing(job)
    while stack:
        total = stack.pop()[0].merge(total)
    return total


def _size(job: Job, totals: Totals, parts: int) -> int:
    return parts if keeps_rows(job) else len(totals.keys or ())
