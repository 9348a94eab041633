"""What the families share whose likelihood has the shape of a gamma density in one parameter."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from exactbayes.families.base import (
    ConjugateFamily,
    JeffreysPrior,
    Values,
)
from exactbayes.families.roles import Quantity
from exactbayes.priors import ConjugatePrior, GammaPrior
from exactbayes.statistics import Events, Operations, Rows, Term
from exactbayes.statistics.moments import unless_underflowed
from exactbayes.statistics.scatter import GammaScatter, Scatter


class GammaRule(ConjugateFamily):
    """A row's likelihood is exp(log_constant) · λ^count · exp(−λ · exposure).

    One argument is λ^power. The family is conjugate when that is its only unknown.
    """

    # Which argument that is.
    rule_position: ClassVar[int] = -1
    # The shape of Jeffreys's prior for λ: 0 if the count is fixed, and ½ if the exposure is.
    jeffreys_shape: ClassVar[float] = 0.0
    # What a total exposure of 0 means for the rows.
    no_exposure: ClassVar[str] = "a total of 0"
    # Whether the exposure is a power of x, which can underflow though x is above 0.
    may_underflow: ClassVar[bool] = False

    @property
    def power(self) -> float | None:
        """None if it is not the same number for every row."""
        return self.arguments[self.rule_position].power

    def count(self, values: Values) -> Term:
        return 1.0

    @abstractmethod
    def exposure(self, ops: Operations, values: Values) -> Term: ...

    @abstractmethod
    def log_constant(self, ops: Operations, values: Values) -> Term: ...

    def _at_risk(self, ops: Operations, values: Values) -> Term:
        """The exposure since the row could first be seen."""
        whole = self.exposure(ops, values)
        if (entry := values.get("entry")) is None:
            return whole
        return whole - self.exposure(ops, {**values, "x": entry})

    def reduce(self, rows: Rows, values: Values) -> Events:
        ops = rows.operations
        count, log_constant = self.count(values), self.log_constant(ops, values)
        if (seen := values.get("observed")) is not None:
            count, log_constant = seen * count, seen * log_constant
        events = Events.reduce(rows, count, self._at_risk(ops, values), log_constant)
        if not self.may_underflow:
            return events
        has_time = rows.sum(values["x"] - values.get("entry", 0.0)) > 0
        return replace(events, b=unless_underflowed(rows, events.b, has_time))

    @property
    def _follows_rule(self) -> bool:
        return self.parameters == (self.arguments[self.rule_position].unknown,)

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        if not self._follows_rule or self.power is None:
            return None
        count = values.get("observed", 1.0) * self.count(values)
        return GammaScatter.reduce(rows, count, self._at_risk(rows.operations, values))

    def quantity(self, name: str) -> Quantity:
        found = super().quantity(name)
        if found.role == "rate" and not self.likelihood.integers:
            return found._replace(words=f"event rate per unit of {self.response}", is_inverse=True)
        return found

    @property
    def conjugate(self) -> ConjugatePrior[Events] | None:
        if not self._follows_rule or self.power is None:
            return None
        return GammaPrior(self.parameters[0], self.power, self.jeffreys_shape, rate=0.0)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        return self.conjugate or super().jeffreys_prior(joint)

    def named(self, statistics: Events) -> dict[str, Term]:
        return {"events": statistics.a, "exposure": statistics.b}

    def shortfalls(self, hyperparameter: str, statistics: Events) -> dict[str, Term]:
        if hyperparameter != "rate":
            return {"too few rows": True}
        return {self.no_exposure: statistics.b == 0, "too small a total": True}
