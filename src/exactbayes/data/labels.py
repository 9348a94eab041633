"""Count a column of labels: group the rows by it too, then give each label a column."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.data.job import Job
from exactbayes.data.totals import Totals, distinct_rows
from exactbayes.errors import ModelError, quote
from exactbayes.families.catalogue.categorical import Categorical
from exactbayes.statistics.counts import Counts, require_room


class _AsKey(Categorical):
    """The labels are read as a key, so the family itself reads no numbers."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return ()


def count_labels(job: Job, reduce: Callable[[Job], Totals]) -> Totals:
    column = job.family.response
    if column in job.by:
        raise ModelError(
            f"the column {quote(column)} is both the labels and in by, so each group would have "
            "one label. Group by another column."
        )
    family = _AsKey(column, job.family.arguments)
    cells = reduce(replace(job, family=family, by=(*job.by, column)))
    assert cells.keys is not None
    labels, label_slots = distinct_rows(cells.keys.select([column]))
    keys, group_slots = distinct_rows(cells.keys.select(job.by)) if job.by else (None, 0)
    groups = 1 if keys is None else len(keys)
    require_room(groups, len(labels))
    counts = np.zeros((groups, len(labels)))
    counts[group_slots, label_slots] = cells.statistics.n
    counts = counts if job.by else counts[0]
    names = tuple(map(_plain, labels[column].to_pylist()))
    return Totals(keys, Counts(counts.sum(axis=-1), counts, 0.0, names), None, cells.dropped)


def _plain(label: Any) -> Any:
    """One missing value turns a pandas column of integers into floats, so 2.0 is the label 2."""
    return int(label) if isinstance(label, float) and label.is_integer() else label
