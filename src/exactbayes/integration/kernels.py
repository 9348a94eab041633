"""A separated log density, bound to each group's statistics, as a function of the parameters."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.kinks import is_kinked
from exactbayes.formulas.log_form import LogWriter, log_name
from exactbayes.formulas.separation import Product, Separated, separate
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number, names_in, walk
from exactbayes.formulas.trigammas import with_trigamma_logs
from exactbayes.integration.ordered_rows import OrderedRows
from exactbayes.integration.rows import RowTable
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array

At = Mapping[str, Point]

_ROUNDING = 3e-16
# Beyond this log of a parameter, products of a few such may overflow.
_WIDE = 60.0
# Terms this large that cancel are summed again in long double, where their functions allow it.
_LARGE = 1e6
_IN_LONG_DOUBLE = {
    "+",
    "-",
    "*",
    "/",
    "**",
    "neg",
    "exp",
    "sqrt",
    "logabs",
    "log1p",
    "log1m",
    "logsum",
    "loggap",
}
# Each pole needs a line of its own, summed over every row, so the cost grows as the square.
_MOST_POLES = 1000


class Kernel(Protocol):
    """One factor of a posterior."""

    def log(self, at: At, group: Array) -> tuple[Array, Array]:
        """The log at each point, and its rounding error."""

    def limits(self, names: Collection[str]) -> list["Gap"]:
        """The limits that involve only these parameters."""

    def hints(self, name: str) -> Array:
        """Where the parameter may peak: a row for each group, or one row for all."""


class Gap(NamedTuple):
    """The density is 0 unless `formula` reaches the group's `least`."""

    formula: Expression
    least: Array

    def holds(self, at: At, group: Array) -> Array:
        return ~(evaluate(self.formula, named(at)) < self.least.take(group, mode="clip"))


class Square(NamedTuple):
    """Σ w (y − m)² = squares + weight · (centre + offset − m)², for each group."""

    weight: Array
    centre: Array
    offset: Array
    squares: Array

    def bulk(self) -> Array:
        """The centre, and the rows' spread to either side of it."""
        spread = np.sqrt(np.nan_to_num(self.squares / self.weight))
        return self.centre[:, None] + spread[:, None] * np.array([-1, 0, 1])


def named(at: At) -> dict[str, Array]:
    return {
        key: x
        for name, point in at.items()
        for key, x in zip((name, log_name(name)), point, strict=True)
    }


class FormulaKernel:
    """Statistics have an entry per group, or a single one that serves every group."""

    def __init__(
        self,
        form: Separated,
        writer: LogWriter,
        sums: Sequence[Array],
        squares: Sequence[Square],
        highs: Sequence[Array],
        rows: RowTable | None,
    ) -> None:
        self.form, self.sums, self.squares, self.rows = form, sums, squares, rows
        self._gaps = [Gap(x.parameter, high) for x, high in zip(form.limits, highs, strict=True)]
        wide = LogWriter(writer.with_logs, writer.positive, wide=True)
        nodes = (x for term in form.sums for x in walk(term.parameter) if isinstance(x, Apply))
        self._extends = not form.mixed and all(x.operator in _IN_LONG_DOUBLE for x in nodes)
        self._sizes = {term: wide.log_size(term.parameter) for term in form.mixed}
        self._wide = {
            x: wide.widened(x)
            for t in (*form.sums, *form.squares, *form.mixed)
            for x in (t.parameter, t.mixed)
        }

    def with_rows(self, rows: RowTable) -> "FormulaKernel":
        other = copy.copy(self)
        other.rows = rows
        return other

    def limits(self, names: Collection[str]) -> list[Gap]:
        known = {*names, *map(log_name, names)}
        return [gap for gap in self._gaps if known.issuperset(names_in(gap.formula))]

    def hints(self, name: str) -> Array:
        found = [
            square.bulk()
            for term, square in zip(self.form.squares, self.squares, strict=True)
            if term.square and Name(name) in term.square
        ]
        if self.rows is not None:
            found += [
                self.rows.spread_of(row)
                for owner, row in self.form.locations
                if Name(name) in (Name(owner), row)
            ]
        return np.hstack(found) if found else np.empty((1, 0))

    def _rows_met(self, name: str, test: Callable[[Expression], bool]) -> OrderedRows | None:
        """The rows that the parameter is subtracted from, if a mixed term passes the test."""
        met = [row for owner, row in self.form.locations if owner == name]
        if met and self.rows and self.rows.longest and any(test(x.mixed) for x in self.form.mixed):
            return self.rows.ordered(met[0])
        return None

    def kinks(self, name: str) -> OrderedRows | None:
        return self._rows_met(name, is_kinked)

    def poles(self, name: str) -> Array:
        """Where the density may be infinite, inside the support: a row for each group."""

        def is_log_distance(node: Expression) -> bool:
            match node:
                case Apply("logabs", (Apply("-", sides),)):
                    return Name(name) in sides
            return False

        rows = None if self.limits([name]) else self._rows_met(name, is_log_distance)
        poles = np.empty((1, 0)) if rows is None else rows.padded()
        if poles.shape[1] > _MOST_POLES:
            raise AccuracyError(
                f"the likelihood has a pole or a zero wherever {Name(name)} equals a row, and "
                f"there are {poles.shape[1]:,} rows; quadrature follows at most {_MOST_POLES:,}. "
                "Use fewer rows, or a likelihood that is smooth there."
            )
        return poles

    def log(self, at: At, group: Array) -> tuple[Array, Array]:
        values = named(at)
        far = np.logical_or.reduce([np.abs(point.log) > _WIDE for point in at.values()])
        total, bulk = np.zeros(group.size), np.zeros(group.size)
        for wide in (False, True):
            if (k := np.flatnonzero(far == wide)).size:
                part = (
                    values if k.size == group.size else {name: x[k] for name, x in values.items()}
                )
                terms = self._terms(part, group[k], wide)
                total[k], bulk[k] = sum(terms), sum(map(np.abs, terms))
        if self._extends and (k := np.flatnonzero(~far & (bulk > _LARGE + 4 * np.abs(total)))).size:
            exact = {name: Point.at(x.value[k].astype(np.longdouble)) for name, x in at.items()}
            total[k] = sum(self._terms(named(exact), group[k], wide=False))
        for gap in self._gaps:
            total[~gap.holds(at, group)] = -np.inf
        return total, _ROUNDING * np.where(np.isfinite(total), bulk, 0)

    def _terms(self, values: dict[str, Array], group: Array, wide: bool) -> list[Array]:
        def times(term: Product, statistic: Array) -> Array:
            factor = evaluate(self._wide[term.parameter] if wide else term.parameter, values)
            product = statistic * factor
            return product if statistic.all() else np.where(statistic == 0, 0.0, product)

        terms = [
            times(x, total.take(group, mode="clip"))
            for x, total in zip(self.form.sums, self.sums, strict=True)
        ]
        for term, square in zip(self.form.squares, self.squares, strict=True):
            weight, centre, offset, squares = (x.take(group, mode="clip") for x in square)
            distance = (centre - evaluate(term.square[1] if term.square else ONE, values)) + offset
            terms.append(
                times(term, squares + np.where(weight == 0, 0.0, weight * distance * distance))
            )
        if self.rows is None:
            return terms
        for term in self.form.mixed:
            mixed = self._wide[term.mixed] if wide else term.mixed
            terms.append(times(term, self.rows.total(term.row, mixed, values, group)))
            if wide:
                self._mend_overflow(terms[-1], self.rows, term, values, group)
        return terms

    def _mend_overflow(
        self, product: Array, rows: RowTable, term: Product, values: dict[str, Array], group: Array
    ) -> None:
        """In b · log(1 − x**a), the first factor may overflow just as the second underflows."""
        match self._wide[term.mixed]:
            case Apply("logsum" | "loggap" as kind, (Number(0), t) | (t, Number(0))) as mixed:
                factor = np.broadcast_to(evaluate(self._wide[term.parameter], values), group.shape)
                if (k := np.flatnonzero(np.isinf(factor))).size:
                    sign = ONE if kind == "logsum" else Apply("sign", (t,))
                    size = Apply("magnified", (self._sizes[term], mixed, t))
                    at = {name: x[k] for name, x in values.items()}
                    total = rows.total(term.row, Apply("*", (sign, size)), at, group[k])
                    product[k] = np.sign(factor[k]) * total


def writer_for(parameters: Mapping[str, Support], known: Mapping[str, Support]) -> LogWriter:
    with_logs, positive = (
        {name for name, x in ranges.items() if x.lower >= 0} for ranges in (parameters, known)
    )
    return LogWriter(with_logs, positive, wide=False)


def formula_kernel(density: Expression, parameters: Mapping[str, Support]) -> FormulaKernel:
    """The kernel of a formula that involves no rows."""
    writer = writer_for(parameters, {})
    # A likelihood is not rewritten so, because saved statistics are named by its terms.
    form = separate(with_trigamma_logs(density, writer.never_negative), parameters, writer)
    sums, highs = (
        [np.atleast_1d(evaluate(x.row, {})) for x in terms] for terms in (form.sums, form.limits)
    )
    return FormulaKernel(form, writer, sums, (), highs, None)
