"""What to reduce, and the rules that each row must meet. Shared by every engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from exactbayes.data import header
from exactbayes.data.totals import Totals
from exactbayes.errors import DataError, RowError, quote, show_number
from exactbayes.families import Check, Family
from exactbayes.families.base import Values
from exactbayes.formulas.tree import Expression, Name, columns_in, indicators_in, names_in
from exactbayes.numerics.domains import NON_NEGATIVE, REAL
from exactbayes.statistics import Operations, Rows, Term
from exactbayes.statistics.base import Reducer

Missing = Literal["error", "drop"]


@dataclass(frozen=True)
class Job:
    family: Family
    by: tuple[str, ...]
    weights: str | None
    missing: Missing
    reducer: Reducer
    # Roughly, where a table comes in pieces. It decides whether a loop is worth compiling.
    expected_rows: int = 0
    # Formulas of columns that have one value in each group.
    traits: tuple[Expression, ...] = ()
    # Whether each row is a group. `by` then names their numbers, which are no column.
    each_row: bool = False

    @property
    def keeps_rows(self) -> bool:
        return self.reducer.keeps_rows

    def reduce(self, rows: Rows, values: Values, dropped: int = 0) -> Totals:
        return Totals(None, *self.family.reduced(self.reducer, rows, values), dropped)

    @property
    def numeric_columns(self) -> tuple[str, ...]:
        weights = () if self.weights is None else (self.weights,)
        return tuple(dict.fromkeys((*self.family.columns, *weights, *columns_in(*self.traits))))

    @property
    def label_columns(self) -> tuple[str, ...]:
        of_traits = (x.column for x in indicators_in(*self.traits))
        return tuple(dict.fromkeys((*self.family.label_columns, *of_traits)))

    @property
    def columns(self) -> tuple[str, ...]:
        by = () if self.each_row else self.by
        return tuple(dict.fromkeys((*self.numeric_columns, *by, *self.label_columns)))

    def each(self) -> Iterator[tuple["Job", list[int]]]:
        """Each model's own job, and where its numeric columns are among these."""
        yield self, list(range(len(self.numeric_columns)))

    def filled(self, row: Mapping[str, Term]) -> dict[str, Term]:
        """The columns in which an empty cell is a missing value."""
        return {name: x for name, x in row.items() if name not in self.family.may_be_empty}

    def require_columns(self, available: Sequence[str]) -> None:
        for name in self.columns:
            require_column(name, available)

    @property
    def _formulas(self) -> dict[str, Expression]:
        """What the checks speak of: roles, the weight, and columns inside larger formulas."""
        formulas = self.family.checked_formulas
        if self.traits:
            formulas = formulas | {trait_role(x): Name(x) for x in columns_in(*self.traits)}
        return formulas if self.weights is None else formulas | {"weight": Name(self.weights)}

    def inspect(
        self, row: Mapping[str, Term], ops: Operations, stored: Mapping[str, Term] | None = None
    ) -> tuple[Values, list[Check]]:
        """The row's values by role, and the rules that they must meet. A missing value fails.

        `row` holds floats. Checks are quicker on the `stored` integers that they came from. The
        role "times", if it is there, says how often each row counts.
        """
        values = dict(self.family.values(row, ops.functions))
        plain = {r: x.name for r, x in self.family.formulas.items() if isinstance(x, Name)}
        whole = {r: stored[x] for r, x in plain.items() if stored and x in stored}
        of_roles = self.family.checks(values | whole)
        checks = []
        for role, formula in self._formulas.items():
            if role not in values and isinstance(formula, Name):
                values[role] = row[formula.name]
                noun, domain = ("a weight", NON_NEGATIVE) if role == "weight" else ("it", REAL)
                rule = f"{{{role}}}; {noun} must be {domain.words}"
                checks.append(Check(domain.holds(values[role]), rule))
        if (multiplicity := self.family.multiplicity(values)) is not None:
            values["times"] = multiplicity * values.get("weight", 1.0)
        elif "weight" in values:
            values["times"] = values["weight"]
        return values, checks + of_roles

    def complaint(
        self, position: int, row: Mapping[str, float], absent_keys: list[str], ops: Operations
    ) -> DataError:
        """Why the row at `position`, counted from 0, is refused."""
        if (
            absent := [name for name, value in self.filled(row).items() if np.isnan(value)]
            + absent_keys
        ):
            return RowError(
                position,
                f"{Name(absent[0])} is missing (empty or NaN). Fill it in, or "
                'leave such rows out with missing="drop" (--missing drop).',
            )
        with np.errstate(all="ignore"):
            values, checks = self.inspect({k: np.array([x]) for k, x in row.items()}, ops)
        shown = {}
        for role, formula in self._formulas.items():
            value = show_number(np.ravel(values[role])[0])
            shown[role] = f"{formula} = {value}" if names_in(formula) else value
        broken = next(check for check in checks if not np.all(check.holds))
        return RowError(position, f"{broken.complaint.format(**shown)}. Correct or remove the row.")


def trait_role(column: str) -> str:
    """It goes into a format string, so it holds none of the column's own characters."""
    return f"trait{column.encode(errors='replace').hex()}"


@dataclass(frozen=True)
class Jobs(Job):
    """Several models that share one reading of the rows, and their keys. None reads labels."""

    parts: tuple[Job, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[Job]) -> "Jobs":
        # If any keeps its rows, the limit on rows applies in its name.
        chief = max(parts, key=lambda job: job.reducer.keeps_rows)
        return cls(chief.family, chief.by, None, chief.missing, chief.reducer, parts=tuple(parts))

    @property
    def numeric_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(x for part in self.parts for x in part.numeric_columns))

    def each(self) -> Iterator[tuple[Job, list[int]]]:
        for part in self.parts:
            places = [*map(self.numeric_columns.index, part.numeric_columns)]
            yield replace(part, by=self.by, expected_rows=self.expected_rows), places


def require_column(name: str, available: Sequence[str]) -> None:
    if isinstance(available, header.Header):
        available.require(name)
    else:
        header.position(name, available)


def not_a_number(position: int, column: str, value: object) -> DataError:
    kind = "text" if isinstance(value, str) else f"a {type(value).__name__}"
    return RowError(
        position,
        f"{Name(column)} = {quote(value)} is {kind}, not a number. "
        "Correct the value, or convert the column to numbers.",
    )


def too_many_digits(position: int, column: str, value: object) -> RowError:
    return RowError(
        position,
        f"{Name(column)} = {value} has more digits than a float holds; whole numbers are exact up "
        "to 2**53. Subtract a common offset, or store the column as floats to accept the rounding.",
    )
