"""What statistics ask of an engine, and what they all offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np

from exactbayes.formulas.functions import Functions

# A value for each row or each group: a NumPy array, a traced surrogate, or one float for all.
Term: TypeAlias = Any


def times(term: Term, factor: Term) -> Term:
    """The product by group. The term may have axes of its own, after the groups'."""
    return term * np.reshape(factor, np.shape(factor) + (1,) * (np.ndim(term) - np.ndim(factor)))


class Operations(Protocol):
    """Elementwise functions beyond arithmetic, for the terms of one engine."""

    # Those that a formula of columns may call.
    functions: Functions

    def log(self, x: Term) -> Term: ...

    def log_gamma(self, x: Term) -> Term: ...

    def log_factorial(self, count: Term) -> Term:
        """Only for counts that `Rows.are_small` has passed."""

    def log_poisson(self, count: Term, mean: Term) -> Term: ...

    def where(self, condition: Term, then: Term, otherwise: Term) -> Term: ...


class Rows(Protocol):
    """Valid rows in groups. Row terms go in and group terms come out."""

    operations: Operations

    def sum(self, term: Term) -> Term:
        """The sum in each group, counting each row by its weight."""

    def min(self, term: Term) -> Term: ...

    def max(self, term: Term) -> Term: ...

    def spread(self, per_group: Term) -> tuple[Term, Term]:
        """Start a second pass. Gives the same values as a row term and as a group term."""

    def keep(self, columns: Mapping[str, Term]) -> tuple[Term, Term, dict[str, Term]]:
        """Each row's group and weight, and a copy of these columns. Only NumPy gives them."""

    def are_small(self, counts: Term) -> bool:
        """Whether the counts are known to be small enough to sum their log factorials or gammas."""


@dataclass(frozen=True, eq=False)
class Statistics(ABC):
    """Fields hold a value per group, or one for all. With every field 0, they stand for no rows."""

    # The fields that say where the rows are, and do not grow with their number.
    positions: ClassVar[tuple[str, ...]] = ()

    n: Term

    @abstractmethod
    def merge(self, other: Self) -> Self:
        """The statistics of both sets of rows, group by group."""

    @property
    def are_sums(self) -> bool:
        """Whether a small share of them says little. An extreme does not shrink, nor a kept row."""
        return True

    def scaled(self, factor: Term) -> Self:
        """As if every row's weight were multiplied by `factor`, which may differ by group."""
        sums = {
            name: times(x, factor) for name, x in vars(self).items() if name not in self.positions
        }
        return replace(self, **sums)

    def terms(self) -> list[Term]:
        """Every value that is held for each group."""
        return list(vars(self).values())

    def with_terms(self, terms: Iterator[Term]) -> Self:
        """The inverse of `terms`."""
        return type(self)(*(next(terms) for _ in vars(self)))

    def map(self, function: Callable[[Term], Term]) -> Self:
        """Apply `function` to each term that varies by group."""
        return self.with_terms(x if isinstance(x, float) else function(x) for x in self.terms())


class Reducer(Protocol):
    """Which statistics a method needs of the rows."""

    @property
    def keeps_rows(self) -> bool: ...

    def reduce(self, rows: Rows, values: Mapping[str, Term]) -> Statistics:
        """`values` are the rows' terms by role."""

    def named(self, statistics: Any) -> dict[str, Term]:
        """The statistics other than n, as users know them."""
