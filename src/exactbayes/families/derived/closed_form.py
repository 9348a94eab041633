"""How a derived family's rows become the statistics of an update rule."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from exactbayes.distributions import Distribution
from exactbayes.families.base import ConjugateFamily, Values, role_name
from exactbayes.families.derived.expansion import Reading
from exactbayes.families.derived.row_terms import row_value
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Operations, Rows, Statistics, Term
from exactbayes.statistics.array_rows import ON_ARRAYS
from exactbayes.statistics.scatter import (
    Scatter,
)

OBSERVATION = role_name("x")
RULES: "list[type[ClosedForm]]" = []


@dataclass(frozen=True)
class ClosedForm(ABC):
    """One update rule, as found in one formula. Formulas here are in role names."""

    # How many unknowns the rule can have.
    unknowns: ClassVar[tuple[int, ...]] = (1,)

    member: ConjugatePrior[Any]
    # Whether `member` is known to be the independence Jeffreys prior.
    is_jeffreys: bool
    # The catalogued family that has the same rule, and so the words for its statistics.
    relative: ConjugateFamily
    # What the statistic's `reduce` takes of a row. None if the rows follow `relative` exactly,
    # which then lends its predictive and its care with huge counts.
    terms: tuple[Expression, Expression, Expression] | None = None

    def __init_subclass__(cls) -> None:
        RULES.append(cls)

    @classmethod
    @abstractmethod
    def candidates(cls, reading: Reading) -> Iterator[Self]:
        """The ways in which the formula may have this kernel, best first and not yet checked."""

    @abstractmethod
    def reduce_terms(self, rows: Rows, *terms: Term) -> Statistics: ...

    @abstractmethod
    def scatter_of_terms(self, rows: Rows, a: Term, b: Term) -> Scatter | None: ...

    @abstractmethod
    def log_likelihood(self, statistics: Any, at: dict[str, float]) -> Any:
        """At these values of the parameters, for the check against the density."""

    @property
    def varying(self) -> list[bool]:
        """Whether each of the first two terms depends on the observation."""
        return [OBSERVATION in names_in(term) for term in (self.terms or ())[:2]]

    def reduce(self, rows: Rows, values: Values) -> Statistics:
        if self.terms is None:
            return self.relative.reduce(rows, self.relative_values(values, rows.operations))
        row = by_role_name(values)
        terms = [row_value(term, row, rows.operations) for term in self.terms]
        return self.reduce_terms(rows, *terms)

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        if self.terms is None:
            return self.relative.scatter(rows, self.relative_values(values, rows.operations))
        a, b = (row_value(term, by_role_name(values), rows.operations) for term in self.terms[:2])
        return self.scatter_of_terms(rows, a, b)

    def jeffreys_prior(self, joint: bool) -> ConjugatePrior[Any]:
        return self.member

    def predictive(self, posterior: Any, values: Values) -> Distribution | None:
        if self.terms is not None:
            return None
        return self.relative.predictive(posterior, self.relative_values(values, ON_ARRAYS))

    def relative_values(self, values: Values, ops: Operations) -> Values:
        row = by_role_name(values)
        return {
            role: row_value(formula, row, ops)
            for role, formula in self.relative.formulas.items()
            if "x" in values or OBSERVATION not in names_in(formula)
        }


def by_role_name(values: Values) -> Values:
    return {role_name(role): value for role, value in values.items()}
