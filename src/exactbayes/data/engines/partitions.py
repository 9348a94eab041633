"""Reduce each partition of a Dask or Spark frame where it lives, and merge what comes back."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import pyarrow as pa

from exactbayes.data.engines import batches
from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.errors import DataError, RowError

# How many outcomes one of Dask's workers merges at a time.
_FAN_IN = 8


@dataclass(frozen=True)
class _Outcome:
    """Of consecutive partitions. A refusal is returned, since its row is not yet known."""

    rows: int
    totals: Totals | DataError

    def result(self, rows_before: int = 0) -> Totals:
        if isinstance(self.totals, RowError):
            raise RowError(rows_before + self.totals.position, self.totals.complaint)
        if isinstance(self.totals, DataError):
            raise self.totals
        return self.totals


def _reduced(job: Job, frames: Iterable[Any]) -> _Outcome:
    try:
        totals, rows = batches.reduce_frames(job, frames)
    except DataError as error:
        return _Outcome(0, error)
    return _Outcome(rows, totals)


def _joined(job: Job, outcomes: Iterable[_Outcome]) -> _Outcome:
    rows = 0

    def parts() -> Iterator[Totals]:
        nonlocal rows
        for outcome in outcomes:
            yield outcome.result(rows)
            rows += outcome.rows

    try:
        totals = batches.merged(job, parts())
    except DataError as error:
        return _Outcome(0, error)
    return _Outcome(rows, totals)


def reduce_dask(job: Job, frame: Any) -> Totals:
    from dask.delayed import delayed

    used = batches.used_columns(job)
    frame = (frame if set(used) <= set(frame.columns) else frame.reset_index())[used]
    if batches.keeps_rows(job):
        batches.require_few_rows(job, len(frame))
    # Dask would look inside a job that it was given as an argument.
    sent = cloudpickle.dumps(job)
    tasks = [delayed(_reduced_on_worker)(sent, part) for part in frame.to_delayed()]
    while len(tasks) > 1:
        runs = (tasks[k : k + _FAN_IN] for k in range(0, len(tasks), _FAN_IN))
        tasks = [delayed(_joined_on_worker)(sent, *run) for run in runs]
    outcome: _Outcome = tasks[0].compute()
    return outcome.result()


def _reduced_on_worker(job: bytes, partition: Any) -> _Outcome:
    return _reduced(pickle.loads(job), [partition])


def _joined_on_worker(job: bytes, *outcomes: _Outcome) -> _Outcome:
    return _joined(pickle.loads(job), outcomes)


def reduce_spark(job: Job, frame: Any) -> Totals:
    # Renaming by position keeps Spark from reading dots and backticks in the user's names.
    aliases = [f"cell{k}" for k in range(len(frame.columns))]
    places = [frame.columns.index(name) for name in batches.used_columns(job)]
    frame = frame.toDF(*aliases).select(*(aliases[k] for k in places))
    if batches.keeps_rows(job):
        batches.require_few_rows(job, frame.count())
    reduced = frame.mapInArrow(partial(_reduced_on_executor, job), "outcome binary")
    return _joined(job, (pickle.loads(row.outcome) for row in reduced.collect())).result()


def _reduced_on_executor(job: Job, read: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    names = batches.used_columns(job)
    outcome = _reduced(job, (table.rename_columns(names) for table in batches.gathered(read)))
    yield pa.record_batch({"outcome": pa.array([pickle.dumps(outcome)], pa.binary())})
