"""Groups as the members of a population: each row as a group, and columns that describe one."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data.job import Job, trait_role
from exactbayes.data.labels import require_spelt_alike, texts
from exactbayes.data.results import key_labels
from exactbayes.data.totals import Totals, distinct_rows, numbered
from exactbayes.errors import DataError, quote
from exactbayes.families.base import Values
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import columns_in, indicators_in
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Rows
from exactbayes.statistics.array_rows import ArrayRows
from exactbayes.statistics.summaries import KeptRows, Summaries

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class _Keeping(Job):
    """Checks the rows as any job does, and gives them back."""

    @property
    def keeps_rows(self) -> bool:
        return True

    def reduce(self, rows: Rows, values: Values, dropped: int = 0) -> Totals:
        group, weight, _ = rows.keep({})
        kept = KeptRows(group, weight, {k: np.full(group.size, x) for k, x in values.items()})
        return Totals(None, Summaries(rows.sum(1.0), (), (), (), (kept,)), None, dropped)


@np.errstate(all="ignore")
def with_traits(job: Job, reduce: Callable[[Job], Totals]) -> Totals:
    by = () if job.each_row else job.by
    options: dict[str, Any] = {x.name: getattr(job, x.name) for x in fields(job)}
    options |= {"by": tuple(dict.fromkeys((*by, *job.label_columns))), "each_row": False}
    cells = reduce(_Keeping(**options))
    assert isinstance(cells.statistics, Summaries)
    chunks = cells.statistics.kept
    cell = np.concatenate([x.group for x in chunks])
    values = {role: np.concatenate([x.columns[role] for x in chunks]) for role in chunks[0].columns}
    times, copies = values.get("times"), np.ones(cell.size)
    if job.each_row:
        keys, slots = numbered(job.by[0], 0, cell.size), np.arange(cell.size)
        copies, times = values.get("weight", copies), job.family.multiplicity(values)
    else:
        assert cells.keys is not None
        keys, slots = (
            distinct_rows(cells.keys.select(by))
            if len(cells.keys)
            else (cells.keys.select(by), cell)
        )
        slots = slots[cell]
    by_row = np.column_stack([copies, *_traits(job, values, cells.keys, cell)])
    traits = np.empty((len(keys), by_row.shape[1]))
    traits[slots] = by_row
    for k, formula in enumerate(job.traits, 1):
        for is_wrong, fault in (
            (~np.isfinite(by_row[:, k]), "is not a finite number"),
            (by_row[:, k] != traits[slots, k], "has several values"),
        ):
            if is_wrong.any():
                (label,) = key_labels(keys.take([slots[is_wrong.argmax()]]))
                raise DataError(
                    f"{formula} {fault} in the group {quote(label)}. It is in the population's "
                    "mean, so it must be one number for each group."
                )
    totals = job.reduce(ArrayRows(cell.size, slots, len(keys), times), values, cells.dropped)
    return replace(totals, keys=keys, traits=traits, each_row=job.each_row)


def _traits(job: Job, values: Values, keys: "pa.Table | None", cell: Array) -> list[Array]:
    row = {name: values[trait_role(name)] for name in columns_in(*job.traits)}
    if keys is not None:
        labels = {name: texts(keys[name]) for name in job.label_columns}
        indicators = (*job.family.indicators, *indicators_in(*job.traits))
        require_spelt_alike(indicators, {k: tuple(dict.fromkeys(x)) for k, x in labels.items()})
        for x in indicators:
            row[x.name] = np.array([label == x.label for label in labels[x.column]], float)[cell]
    return [evaluate(formula, row) for formula in job.traits]
