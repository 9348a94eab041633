"""Validate and reduce a lazy frame inside its own engine, and bring back only the statistics."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from exactbayes.tables.array_rows import ON_ARRAYS
from exactbayes.tables.columns import as_keys, as_numbers
from exactbayes.tables.job import Job
from exactbayes.tables.query_rows import IN_QUERY, QueryRows, expression
from exactbayes.tables.totals import Totals


def reduce_lazy(job: Job, source: nw.LazyFrame[Any]) -> Totals:
    schema = source.collect_schema()
    # Plain aliases keep users' names out of the query and clear of its working columns.
    numeric = {name: f"value{k}" for k, name in enumerate(job.numeric_columns)}
    keys = {name: f"key{k}" for k, name in enumerate(job.by)}
    for name in numeric:
        if not (schema[name].is_numeric() or schema[name] == nw.Boolean):
            as_numbers(name, source.select(name).collect()[name], 0)
    frame = source.select(
        *(nw.col(name).cast(nw.Float64).alias(alias) for name, alias in numeric.items()),
        *(nw.col(name).alias(alias) for name, alias in keys.items()),
    )
    floats = [*numeric.values(), *(keys[name] for name in keys if schema[name].is_float())]
    absent = nw.any_horizontal(
        *(nw.col(alias).is_null() for alias in [*numeric.values(), *keys.values()]),
        *(nw.col(alias).is_nan() for alias in floats),
        ignore_nulls=True,
    )
    values, checks = job.inspect({name: nw.col(alias) for name, alias in numeric.items()}, IN_QUERY)
    rules = [check.holds for check in checks] or [nw.lit(True)]
    valid = nw.all_horizontal(*rules, ignore_nulls=False)
    refused = ~absent & ~valid.fill_null(False) if job.missing == "drop" else absent | ~valid
    flagged = frame.with_columns(absent=absent, refused=refused.fill_null(True))
    counts = flagged.select(nw.col("absent", "refused").cast(nw.Int64).sum()).collect().row(0)
    if counts[1]:
        _refuse_first(job, flagged, numeric, keys)

    weights = values.get("weight")
    frame = flagged.filter(~nw.col("absent"))
    frame = frame if weights is None else frame.filter(weights > 0)
    group_by = list(keys.values()) or ["whole"]
    rows = QueryRows(frame if keys else frame.with_columns(whole=nw.lit(0)), group_by, weights)
    # A NumPy float on the left of an operator would try to turn an expression into an array.
    plain = {role: float(x) if isinstance(x, float) else x for role, x in values.items()}
    planned = job.reduce(rows, plain)
    fields = {f"result{k}": expression(x) for k, x in enumerate(planned.terms())}
    result = rows.query(fields).collect()
    statistics = planned.with_terms(result[name].to_numpy().astype(np.float64) for name in fields)
    totals = Totals(None, statistics, int(counts[0] or 0))
    if not keys:
        return Totals(None, statistics.map(np.sum), totals.dropped)
    return totals.sorted_by(pa.table({name: as_keys(name, result[keys[name]]) for name in keys}))


def _refuse_first(
    job: Job, flagged: nw.LazyFrame[Any], numeric: dict[str, str], keys: dict[str, str]
) -> None:
    position = int(flagged.select("refused").collect()["refused"].to_numpy().argmax())
    first = flagged.filter(nw.col("refused")).head(1).collect()
    row = {
        name: as_numbers(name, first[alias], 0)(slice(0, 1))[0] for name, alias in numeric.items()
    }
    absent_keys = [name for name, alias in keys.items() if as_keys(name, first[alias]).null_count]
    raise job.complaint(position, row, absent_keys, ON_ARRAYS)
