"""How a derived family's rows become the statistics of an update rule."""

from dataclasses import dataclass, replace
from typing import Any

from exactbayes.distributions import Distribution, LogNormal, LogStudentT
from exactbayes.families.base import ConjugateFamily, Values, role_name
from exactbayes.families.catalogue.normal import Normal
from exactbayes.families.derived.row_terms import row_value
from exactbayes.formulas.tree import Apply, Expression, Name, names_in
from exactbayes.priors import BetaPrior, ConjugatePrior, GammaPrior, NormalGammaPrior, NormalPrior
from exactbayes.statistics import Events, Moments, Operations, Rows, Statistics, Trials
from exactbayes.statistics.array_rows import ON_ARRAYS
from exactbayes.statistics.moments import unless_underflowed
from exactbayes.statistics.scatter import (
    BinomialScatter,
    GammaScatter,
    NegativeBinomialScatter,
    NormalScatter,
    PoissonScatter,
    Scatter,
)

OBSERVATION = role_name("x")
_LOGGED = Apply("log", (Name(OBSERVATION),))


@dataclass(frozen=True)
class ClosedForm:
    """Formulas here are in role names."""

    member: ConjugatePrior[Any]
    # Whether `member` is known to be the independence Jeffreys prior.
    is_jeffreys: bool
    # The catalogued family that has the same rule, and so the words for its statistics.
    relative: ConjugateFamily
    # What the statistic's `reduce` takes of a row. None if the rows follow `relative` exactly,
    # which then lends its predictive and its care with huge counts.
    terms: tuple[Expression, Expression, Expression] | None = None

    def reduce(self, rows: Rows, values: Values) -> Statistics:
        if self.terms is None:
            return self.relative.reduce(rows, self._relative_values(values, rows.operations))
        row = by_role_name(values)
        terms = [row_value(term, row, rows.operations) for term in self.terms]
        if isinstance(self.member, BetaPrior):
            return Trials.reduce(rows, *terms)
        if isinstance(self.member, GammaPrior):
            events = Events.reduce(rows, *terms)
            return replace(events, b=unless_underflowed(rows, events.b, events.b > 0))
        return Moments.reduce(rows, *terms)

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        if self.terms is None:
            return self.relative.scatter(rows, self._relative_values(values, rows.operations))
        a, b = (row_value(term, by_role_name(values), rows.operations) for term in self.terms[:2])
        a_varies, b_varies = (OBSERVATION in names_in(term) for term in self.terms[:2])
        if isinstance(self.member, GammaPrior):
            return (GammaScatter if b_varies else PoissonScatter).reduce(rows, a, b)
        if not isinstance(self.member, BetaPrior):
            is_known = isinstance(self.member, NormalPrior) and not b_varies
            return NormalScatter.of_values(rows, a, b) if is_known else None
        if a_varies and b_varies:
            return BinomialScatter.reduce(rows, a, b)
        return NegativeBinomialScatter.reduce(rows, *((b, a) if a_varies else (a, b)))

    def jeffreys_prior(self, joint: bool) -> ConjugatePrior[Any]:
        if joint and isinstance(self.member, NormalGammaPrior):
            return replace(self.member, spread=replace(self.member.spread, shape=0.0))
        return self.member

    def predictive(self, posterior: Any, values: Values) -> Distribution | None:
        is_logged = self.terms is not None and self.terms[0] == _LOGGED and self.is_jeffreys
        if self.terms is not None and not (is_logged and isinstance(self.relative, Normal)):
            return None
        dist = self.relative.predictive(posterior, self._relative_values(values, ON_ARRAYS))
        if dist is None or self.terms is None:
            return dist
        kind = LogNormal if isinstance(posterior, NormalPrior) else LogStudentT
        return kind.unchecked(*dist.parameters.values())

    def _relative_values(self, values: Values, ops: Operations) -> Values:
        row = by_role_name(values)
        return {
            role: row_value(formula, row, ops)
            for role, formula in self.relative.formulas.items()
            if "x" in values or OBSERVATION not in names_in(formula)
        }


def by_role_name(values: Values) -> Values:
    return {role_name(role): value for role, value in values.items()}
