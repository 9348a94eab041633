"""The statistics of any likelihood formula: sums where it separates, and otherwise its rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ON_FLOATS, Functions
from exactbayes.formulas.separation import Separated
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in
from exactbayes.numerics.arrays import Array, where
from exactbayes.statistics.base import Operations, Rows, Statistics, Term
from exactbayes.statistics.moments import Moments


class KeptRows(NamedTuple):
    """Rows in chunks, so that merging does not copy them. `group` is 0 without groups."""

    group: Array
    weight: Array
    columns: dict[str, Array]


@dataclass(frozen=True, eq=False)
class Summaries(Statistics):
    """One entry for each of the terms in a `Separated` log density."""

    sums: tuple[Term, ...]
    squares: tuple[Moments, ...]
    highs: tuple[Term, ...]
    kept: tuple[KeptRows, ...]
    # The greatest x and −x, where sums cannot tell close rows from equal ones.
    extremes: tuple[Term, ...] = ()

    @classmethod
    def reduce(
        cls,
        rows: Rows,
        form: Separated,
        row: Mapping[str, Term],
        also: tuple[str, ...] = (),
        extremes_of: str | None = None,
    ) -> Self:
        """`also` names values to keep besides those that the form needs."""
        functions = _functions(rows.operations)

        def term(node: Expression) -> Term:
            node = _with_log1m(node)
            constant = all(isinstance(row.get(name, 0.0), float) for name in names_in(node))
            return float(evaluate(node, row)) if constant else evaluate(node, row, functions)

        def by_row(node: Expression) -> Term:
            value = term(node)
            return (
                value + 0.0 * next(x for x in row.values() if not isinstance(x, float))
                if isinstance(value, float)
                else value
            )

        def greatest(node: Expression) -> Term:
            return rows.operations.where(rows.sum(1.0) > 0, rows.max(by_row(node)), 0.0)

        needed = [
            name
            for name in names_in(*(x for t in form.mixed for x in (t.row, t.mixed))) + also
            if name in row
        ]
        signed: tuple[Expression, ...] = (
            (Name(extremes_of), Apply("neg", (Name(extremes_of),))) if extremes_of else ()
        )
        return cls(
            rows.sum(1.0),
            tuple(rows.sum(term(x.row)) for x in form.sums),
            tuple(
                Moments.reduce(rows, by_row(x.square[0]), term(x.row), 0.0, bool(names_in(x.row)))
                for x in form.squares
                if x.square
            ),
            tuple(greatest(limit.row) for limit in form.limits),
            (KeptRows(*rows.keep({name: row[name] for name in needed})),)
            if form.mixed or also
            else (),
            tuple(map(greatest, signed)),
        )

    @property
    def are_sums(self) -> bool:
        return not (self.highs or self.kept)

    def rows(self) -> KeptRows:
        """The kept rows, in one chunk."""
        first, *others = self.kept
        if not others:
            return first
        group, weight = (np.concatenate([x[k] for x in self.kept]) for k in (0, 1))
        columns = {k: np.concatenate([x.columns[k] for x in self.kept]) for k in first.columns}
        return KeptRows(group, weight, columns)

    def merge(self, other: Self) -> Self:
        def greater(a: Term, b: Term) -> Term:
            return where(self.n > 0, where(other.n > 0, np.maximum(a, b), a), b)

        return type(self)(
            self.n + other.n,
            tuple(a + b for a, b in zip(self.sums, other.sums, strict=True)),
            tuple(a.merge(b) for a, b in zip(self.squares, other.squares, strict=True)),
            tuple(map(greater, self.highs, other.highs)),
            self.kept + other.kept,
            tuple(map(greater, self.extremes, other.extremes)),
        )

    def scaled(self, factor: Term) -> Self:
        def scaled_rows(rows: KeptRows) -> KeptRows:
            by_row = np.broadcast_to(factor, np.size(self.n))[rows.group]
            group = np.where(by_row > 0, rows.group, -1)
            return _moved(rows._replace(weight=rows.weight * by_row), group)

        return replace(
            self,
            n=self.n * factor,
            sums=tuple(x * factor for x in self.sums),
            squares=tuple(x.scaled(factor) for x in self.squares),
            kept=tuple(map(scaled_rows, self.kept)),
        )

    def terms(self) -> list[Term]:
        return [self.n, *self.sums, *(x for m in self.squares for x in m.terms()), *self.highs]

    def with_terms(self, terms: Iterator[Term]) -> Self:
        return replace(
            self,
            n=next(terms),
            sums=tuple(next(terms) for _ in self.sums),
            squares=tuple(moments.with_terms(terms) for moments in self.squares),
            highs=tuple(next(terms) for _ in self.highs),
        )

    def map(self, function: Callable[[Term], Term]) -> Self:
        extremes = tuple(function(x + 0.0 * self.n) for x in self.extremes)
        mapped = replace(super().map(function), extremes=extremes)
        if not self.kept:
            return mapped
        # Where each group went shows in where its number went.
        origin = np.ravel(function(np.arange(1.0, np.size(self.n) + 1))).astype(np.intp)
        destination = np.full(np.size(self.n) + 1, -1)
        destination[origin] = np.arange(origin.size)
        return replace(mapped, kept=tuple(_moved(x, destination[x.group + 1]) for x in self.kept))


def _moved(rows: KeptRows, group: Array) -> KeptRows:
    if (stays := group >= 0).all():
        return rows._replace(group=group)
    return KeptRows(
        group[stays], rows.weight[stays], {k: x[stays] for k, x in rows.columns.items()}
    )


def _with_log1m(node: Expression) -> Expression:
    """log |1 − x| must not round to 0 for a tiny x, or a beta's posterior would be improper."""
    match node:
        case Apply("logabs", (Apply("-", (Number(1), x)),)):
            return Apply("log1m", (_with_log1m(x),))
        case Apply(operator, operands):
            return Apply(operator, tuple(map(_with_log1m, operands)))
    return node


def _functions(ops: Operations) -> Functions:
    def times(a: Term, b: Term) -> Term:
        """0 · log 0 is 0."""
        return a * b if isinstance(a, float) and a else ops.where(a == 0, 0.0, a * b)

    def log1m(x: Term) -> Term:
        """Kahan's correction for the rounding of 1 − x, since not every engine has log1p."""
        rest = 1.0 - x
        kept = ops.where(rest == 1, 1.0, 1.0 - rest)
        return ops.where(rest == 1, -x, ops.log(ops.functions["abs"](rest)) * (x / kept))

    own: Functions = {
        "log1m": log1m,
        "logabs": lambda x: ops.log(ops.functions["abs"](x)),
        "lgamma": ops.log_gamma,
        "*": times,
    }
    return {**ON_FLOATS, **ops.functions, **own}
