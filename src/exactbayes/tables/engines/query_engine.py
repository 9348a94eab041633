"""Validate and reduce a DuckDB relation inside DuckDB, and bring back only the statistics."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from exactbayes.errors import DataError
from exactbayes.numerics.arrays import Array
from exactbayes.tables.engines import batches
from exactbayes.tables.engines.query_rows import IN_QUERY, SPREAD, Aggregate, QueryRows
from exactbayes.tables.engines.sql_terms import NotInSql, Sql, condition
from exactbayes.tables.groups.keys import as_keys
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation as Relation

_FLOATS = ("float", "double")
_INTEGERS = [sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer")]
_NUMBERS = (*_FLOATS, *_INTEGERS, "bigint", "ubigint", "hugeint", "uhugeint", "decimal", "boolean")
_OF_NO_ROWS = {"count": 0.0, "fsum": 0.0, "min": np.inf, "max": -np.inf}


def reduce_relation(job: Job, relation: "Relation") -> Totals:
    query = _Query(job, relation)
    try:
        with np.errstate(all="ignore"):
            return query.reduce()
    except NotInSql:
        totals, rows = batches.reduce_frames(job, query.tables())
    query.note_rows(rows)
    return totals


class _Query:
    def __init__(self, job: Job, relation: "Relation") -> None:
        self._job, self._names, self._has_rows = job, batches.used_columns(job), False
        # Columns are picked by position, so that no name of the user's enters the SQL.
        places = [relation.columns.index(name) for name in self._names]
        self._cells = {name: f"cell{k}" for k, name in enumerate(self._names)}
        self._source = relation.project(
            ", ".join(f"#{x + 1} AS cell{k}" for k, x in enumerate(places))
        )
        self._types = {x: kind.id for x, kind in zip(self._names, self._source.types, strict=True)}
        self._keys = [self._cells[name] for name in job.by]

    def tables(self) -> Iterator[pa.Table]:
        for table in batches.gathered(self._source.to_arrow_reader(batches.BATCH_ROWS)):
            yield table.rename_columns(self._names)

    def note_rows(self, rows: int) -> None:
        if self._has_rows and not rows:
            raise _read_only_once()
        self._has_rows = rows > 0

    def reduce(self) -> Totals:
        job, weights = self._job, self._flag_rows()
        known: dict[Aggregate, Array] = {}
        are_large = False
        while True:
            rows = QueryRows(known, weights, are_large)
            rows.sum(1.0)
            totals, are_large = job.reduce(rows, self._values), rows.are_large
            if not (unknown := [x for x in rows.asked if x not in known]):
                break
            # Values can be spread over the rows once the aggregates behind them are known.
            spreads = rows.spreads if all(x.needs_spread for x in unknown) else []
            asked = [x for x in rows.asked if spreads or not x.needs_spread]
            known = self._run(asked, spreads)
        totals = replace(totals, dropped=int(self._groups["dropped"].to_numpy().sum()))
        if not job.by:
            return totals
        used = np.flatnonzero(totals.statistics.n)
        groups = self._groups.take(used)
        keys = pa.table({name: as_keys(name, groups[self._cells[name]]) for name in job.by})
        return totals.map(None, lambda x: x[used]).sorted_by(keys)

    def _flag_rows(self) -> Sql | None:
        """Write what each row holds, and whether it is refused or counts. Gives its weight."""
        job, cells = self._job, self._cells
        row = {name: Sql(f"value{k}") for k, name in enumerate(job.numeric_columns)}
        floats = [f"coalesce(try_cast({cells[x]} AS DOUBLE), 'nan') AS {row[x].text}" for x in row]
        self._rows = self._source.project(", ".join(["*", *floats]))
        self._values, checks = job.inspect(row, IN_QUERY)
        no_key = [f"{key} IS NULL" for key in self._keys]
        no_key += [f"isnan({cells[name]})" for name in job.by if self._types[name] in _FLOATS]
        absent = " OR ".join([*no_key, *(f"isnan({x.text})" for x in row.values())])
        valid = condition(reduce(operator.and_, (check.holds for check in checks), True))
        self._refused = " OR ".join([f"NOT {valid}", *no_key])
        self._dropped, counted = "false", []
        if job.missing == "drop":
            self._dropped, self._refused = absent, f"NOT ({absent}) AND NOT {valid}"
            counted.append(f"NOT ({absent})")
        weights: Sql | None = self._values.get("weight")
        self._counted = " AND ".join(counted + ([] if weights is None else [(weights > 0).text]))
        for name in row:
            if self._types[name] not in _NUMBERS:
                # In a column of text, the cell that made it text is the one to point at.
                filled = f"{cells[name]} IS NOT NULL"
                self._refuse_any(f"{filled} AND isnan({row[name].text})")
                self._refuse_any(filled)
                raise NotInSql
        return weights

    def _run(self, asked: list[Aggregate], spreads: list[Array]) -> dict[Aggregate, Array]:
        """One pass over the rows, which also checks them."""
        rows = self._with_spreads(spreads) if spreads else self._rows
        fields = [*self._keys, "count(*) AS rows", f"bool_or({self._refused}) AS refused"]
        fields.append(f"count(CASE WHEN {self._dropped} THEN 1 END) AS dropped")
        fields += [f"hash({', '.join(self._keys)}) AS mark"] if self._keys else []
        for k, (function, term) in enumerate(asked):
            term = f"CASE WHEN {self._counted} THEN {term} END" if self._counted else term
            fields.append(f"{function}({term})::DOUBLE AS result{k}")
        self._groups = rows.aggregate(", ".join(fields), ", ".join(self._keys)).to_arrow_table()
        self.note_rows(int(self._groups["rows"].to_numpy().sum()))
        if self._groups["refused"].fill_null(False).to_numpy().any():
            self._refuse_any(self._refused)
            raise _read_only_once("holds a value that the model rules out, and ")
        columns = (
            self._groups[f"result{k}"].fill_null(_OF_NO_ROWS[x.function]).to_numpy()
            for k, x in enumerate(asked)
        )
        return {x: y.copy() if self._keys else y[0] for x, y in zip(asked, columns, strict=True)}

    def _with_spreads(self, spreads: list[Array]) -> "Relation":
        """Groups are found by the hash of their keys, so that no key enters the SQL."""
        if not self._keys:
            fields = [f"'{float(x)!r}'::DOUBLE AS {SPREAD}{k}" for k, x in enumerate(spreads)]
            return self._rows.project(", ".join(["*", *fields]))
        marks, firsts = np.unique(self._groups["mark"].to_numpy(), return_index=True)
        lists = [f"unnest('{marks.tolist()}'::UBIGINT[]) AS known_mark"] + [
            f"unnest('{x[firsts].tolist()}'::DOUBLE[]) AS given{k}" for k, x in enumerate(spreads)
        ]
        # A relation does not give its connection, but one row of it can be had without a scan.
        given = self._source.limit(0).aggregate("count(*)").project(", ".join(lists))
        joined = self._rows.set_alias("each_row").join(
            given.set_alias("each_group"), f"hash({', '.join(self._keys)}) = known_mark", "left"
        )
        # A random relation may now have a new group, for which another group's value serves.
        fields = [
            f"coalesce(given{k}, '{float(x[0]) if x.size else 0.5!r}') AS {SPREAD}{k}"
            for k, x in enumerate(spreads)
        ]
        return joined.project(", ".join(["*", *fields]))

    def _refuse_any(self, flagged: str) -> None:
        """Fetch the first such row, for the engine in memory to say what is wrong with it."""
        numbered = self._rows.project("*, row_number() OVER () AS place").filter(flagged).limit(1)
        first = numbered.project(", ".join(["place", *self._cells.values()])).to_arrow_table()
        if len(first):
            row = first.drop_columns("place").rename_columns(self._names)
            batches.reduce_frame(self._job, row, first["place"][0].as_py() - 1)


def _read_only_once(fault: str = "") -> DataError:
    return DataError(
        f"the relation {fault}gave other rows when it was read again. Store it in a table first, "
        "with its create() method."
    )
