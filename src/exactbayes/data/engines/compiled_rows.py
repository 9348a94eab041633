"""Reduce a block of rows with one compiled loop, from the same declaration that NumPy runs."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import NoReturn

import numpy as np

from exactbayes.data.engines import row_loop
from exactbayes.data.engines.row_loop import Aggregate, Program
from exactbayes.data.engines.tracing import NotCompiled, Tape, Traced
from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Operations, Term
from exactbayes.statistics.array_rows import SMALL_COUNT, ArrayOperations, are_small

# Rows without groups take turns among these, so that no sum waits for the last or grows long.
_LANES = 64


class _TracingOperations(ArrayOperations):
    def log_factorial(self, count: Term) -> Term:
        if isinstance(count, Traced):
            return count.tape.apply("log factorial", count)
        return super().log_factorial(count)


class _TracedRows:
    """Answers with the aggregates that a pass has found, and lists those that are still wanted.

    Such a one gets a placeholder, so the statistics are right once nothing is wanted.
    """

    operations: Operations = _TracingOperations()

    def __init__(self, tape: Tape, known: Mapping[Aggregate, Array], weights: Term) -> None:
        self._tape, self._known, self._weights = tape, known, weights
        self._placeholder = np.ones_like(next(iter(known.values()), 1.0))[()]
        self.wanted: dict[Aggregate, None] = {}
        # The values by group that the next pass may read, and what it must hold of each row.
        self.spreads: list[Array] = []
        self.assumptions: list[Term] = []

    def _aggregate(self, function: str, term: Term) -> Array:
        aggregate = Aggregate(function, self._tape.place(term))
        if aggregate in self._known:
            return self._known[aggregate]
        self.wanted[aggregate] = None
        return self._placeholder

    def sum(self, term: Term) -> Term:
        if isinstance(term, float):
            count = self._aggregate("sum", self._weights)
            return count if term == 1 else term * count if term else 0.0
        return self._aggregate("sum", term * self._weights)

    def min(self, term: Term) -> Term:
        return self._aggregate("min", term)

    def max(self, term: Term) -> Term:
        return self._aggregate("max", term)

    def spread(self, per_group: Term) -> tuple[Term, Term]:
        self.spreads.append(per_group)
        return self._tape.spread(len(self.spreads) - 1), per_group

    def keep(self, columns: Mapping[str, Term]) -> NoReturn:
        raise NotCompiled

    def are_small(self, counts: Term) -> bool:
        if isinstance(counts, Traced):
            self.assumptions.append(counts < SMALL_COUNT)
        elif not are_small(counts):
            raise NotCompiled
        return True


def reduce_compiled(
    job: Job, stored: Mapping[str, Array], codes: Array | None, offset: int, size: int
) -> Totals:
    """A row's group is its code less `offset`. Any row to be refused raises `NotCompiled`."""
    tape, columns = Tape(), [_as_readable(x) for x in stored.values()]
    row = {
        name: tape.record("column", k, is_whole=x.dtype.kind != "f")
        for k, (name, x) in enumerate(zip(stored, columns, strict=True))
    }
    values, checks = job.inspect(row, _TracedRows.operations)
    wide = [k for k, x in enumerate(columns) if x.dtype.kind != "f" and x.itemsize == 8]
    rules = [check.holds for check in checks] + [tape.record("is exact", k) for k in wide]
    absent = [x != x for x in job.filled(row).values() if not x.is_whole and job.missing == "drop"]
    weights = values.get("times", 1.0)
    columns.append(columns[0] if codes is None else _as_readable(codes))
    known: dict[Aggregate, Array] = {}
    dropped = 0
    while True:
        rows = _TracedRows(tape, known, weights)
        rows.sum(1.0)
        totals = job.reduce(rows, values, dropped)
        if not rows.wanted:
            return totals
        wanted = tuple(x for x in rows.wanted if x.term not in tape.late) or tuple(rows.wanted)
        conditions = (
            reduce(operator.and_, rules + rows.assumptions, True),
            reduce(operator.or_, absent, False),
            weights > 0,
        )
        valid, droppable, counts = map(tape.place, conditions)
        types, lanes = tuple(x.dtype.name for x in columns), _LANES * (codes is None)
        program = Program(tuple(tape.steps), types, valid, droppable, counts, wanted, lanes)
        found, dropped = row_loop.run(program, columns, offset, lanes or size, rows.spreads)
        for aggregate, by_group in zip(wanted, found, strict=True):
            known[aggregate] = getattr(by_group, aggregate.function)() if lanes else by_group


def _as_readable(column: Array) -> Array:
    is_odd = column.dtype.kind == "f" and column.itemsize not in (4, 8)
    return np.ascontiguousarray(column, np.float64 if is_odd else column.dtype.newbyteorder("="))
