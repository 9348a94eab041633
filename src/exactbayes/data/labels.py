"""Columns of labels in a model. The rows are grouped by them too, and those groups then joined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data.columns import Numbers
from exactbayes.data.header import fold
from exactbayes.data.job import Job, Missing
from exactbayes.data.totals import Totals, distinct_rows
from exactbayes.errors import DataError, ModelError, closest, quote
from exactbayes.families.base import Family, Levels
from exactbayes.families.catalogue.categorical import Categorical
from exactbayes.formulas.tree import Indicator
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Rows, Term
from exactbayes.statistics.counts import Counts, RowCount, require_room

if TYPE_CHECKING:
    import pyarrow as pa

Reduce = Callable[[Job], Totals]

# Close enough to be a slip of the keyboard.
_NEAR_MISS = 0.8


class _AsKey(Categorical):
    """The labels are read as a key, so the family itself reads no numbers."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return ()


def count_labels(job: Job, reduce: Reduce) -> Totals:
    column = job.family.response
    if column in job.by:
        raise ModelError(
            f"the column {quote(column)} is both the labels and in by, so each group would have "
            "one label. Group by another column."
        )
    family = _AsKey(column, job.family.arguments)
    cells = reduce(replace(job, family=family, by=(*job.by, column)))
    assert cells.keys is not None
    labels, label_slots = (
        distinct_rows(cells.keys.select([column])) if job.by else (cells.keys, slice(None))
    )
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


def label_text(label: Any) -> str:
    return str(_plain(label))


def texts(labels: "pa.Array") -> list[str]:
    return list(map(label_text, labels.to_pylist()))


def indicator_readers(
    indicators: Sequence[Indicator], keys: Mapping[str, "pa.ChunkedArray"]
) -> dict[str, Numbers]:
    from exactbayes.data.groups.grouping import group_rows

    readers: dict[str, Numbers] = {}
    # A column that is also read as numbers has a mark after its name.
    for name, column in ((name.rstrip("\0"), x) for name, x in keys.items()):
        if not (own := [x for x in indicators if x.column == name]):
            continue
        grouping = group_rows([column])
        slots = grouping.slots(slice(0, len(column))) if len(column) else np.zeros(0, np.intp)
        used = np.flatnonzero(np.bincount(slots)) if column.null_count < len(column) else slots[:0]
        places = dict(zip(texts(grouping.keys(used)[0]), used, strict=True))
        for x in own:
            readers[x.name] = partial(_are_at, slots, places.get(x.label, -1))
    return readers


def _are_at(slots: Array, place: int, block: slice) -> Array:
    return slots[block] == place


class _Counter:
    keeps_rows = False

    def reduce(self, rows: Rows, values: Mapping[str, Term]) -> RowCount:
        return RowCount(rows.sum(1.0))

    def named(self, statistics: Any) -> dict[str, Term]:
        return {}


def _by_cell(job: Job, reduce: Reduce) -> tuple[Totals, dict[str, tuple[str, ...]]]:
    columns = job.family.label_columns
    cells = reduce(replace(job, by=tuple(dict.fromkeys((*job.by, *columns)))))
    assert cells.keys is not None
    found = {x: distinct_rows(cells.keys.select([x]))[0][x] for x in columns} if cells.keys else {}
    return cells, {x: tuple(texts(found[x])) if found else () for x in columns}


def labels_in(reduce: Reduce, family: Family, weights: str | None, missing: Missing) -> Levels:
    """The sorted labels of each column that the model compares with text, in rows that count."""
    return tuple(_by_cell(Job(family, (), weights, missing, _Counter()), reduce)[1].items())


def require_spelt_alike(
    indicators: Sequence[Indicator], found: Mapping[str, tuple[str, ...]]
) -> None:
    """Refuse a label that no row has, where some row has one very like it."""
    for x in indicators:
        named = {y.label for y in indicators if y.column == x.column}
        others = [label for label in found[x.column] if label not in named]
        if x.label not in found[x.column] and (match := closest(fold(x.label), others, _NEAR_MISS)):
            raise DataError(
                f"no row has {quote(x.label)} in the column {quote(x.column)}, but some have "
                f"{quote(match)}. Write the label exactly as the table does."
            )


def with_labels(job: Job, reduce: Reduce) -> Totals:
    cells, found = _by_cell(job, reduce)
    levels = dict(job.family.for_new_rows.levels)
    require_spelt_alike([x for x in job.family.indicators if x.column not in levels], found)
    for column, labels in levels.items():
        if new := [x for x in found[column] if x not in labels]:
            raise DataError(
                f"the column {quote(column)} has the label {quote(new[0])}, which the model has no "
                "coefficient for, since the rows that it was fitted to lacked it. Fit all of the "
                "rows together."
            )
    return cells.summed_to(job.by)
