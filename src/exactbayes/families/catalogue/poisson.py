"""Counts of events in an exposure."""

from typing import Any

from exactbayes.distributions import GammaPoisson
from exactbayes.families.base import (
    Check,
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.numerics.domains import COUNT, NON_NEGATIVE, POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Events, Operations, Rows, Term
from exactbayes.statistics.scatter import PoissonScatter, Scatter

# Keeps 0 · log 0 at 0, and rounds away when added to any exposure above 1e-307.
_LEAST_FLOAT = 5e-324


class Poisson(GammaRule):
    """`y ~ Poisson(rate)` or `y ~ Poisson(rate * exposure)`."""

    outcome = Slot("x", "a Poisson count", COUNT)
    slots = (
        Slot("exposure", "an exposure", NON_NEGATIVE, ("rate",), "scaled", synonyms=("mean",)),
    )
    jeffreys_shape = 0.5
    entries = (
        Entry("Poisson(r)", "Gamma", "shape + Σx, rate + n", "GammaPoisson", "1/sqrt(r)"),
        Entry("Poisson(r * t)", "Gamma", "shape + Σx, rate + Σt", "GammaPoisson", "1/sqrt(r)"),
    )

    def density(self) -> Density:
        density = "rate**x * exp(-rate) / factorial(x)"
        return Density(density, "0..inf", "gammacdf(x + 1, rate)", {"rate": "rate"})

    def joint_checks(self, values: Values) -> list[Check]:
        if isinstance(exposure := values["exposure"], float) and exposure > 0:
            return []
        rule = "{x} with {exposure}; events need an exposure above 0"
        return [Check((values["x"] <= 0) | (exposure > 0), rule)]

    def count(self, values: Values) -> Term:
        return values["x"]

    def exposure(self, ops: Operations, values: Values) -> Term:
        return values["exposure"]

    def log_constant(self, ops: Operations, values: Values) -> Term:
        count = values["x"]
        return count * ops.log(values["exposure"] + _LEAST_FLOAT) - ops.log_factorial(count)

    def reduce(self, rows: Rows, values: Values) -> Events:
        ops, count, exposure = rows.operations, values["x"], values["exposure"]
        if rows.are_small(count):
            return super().reduce(rows, values)
        return Events.reduce_anchored(
            rows, count, exposure, lambda rate: ops.log_poisson(count, rate * exposure)
        )

    def size(self, statistics: Any, scatter: Scatter | None) -> Term:
        sums = statistics if isinstance(statistics, Events) else scatter
        return statistics.n if sums is None else sums.b

    def scatter(self, rows: Rows, values: Values) -> PoissonScatter:
        return PoissonScatter.reduce(rows, values["x"], values["exposure"])

    def predictive(self, posterior: GammaPrior, values: Values) -> GammaPoisson:
        exposure = POSITIVE.require("the exposure to predict for", values["exposure"])
        return GammaPoisson(posterior.shape, rate=posterior.rate / exposure)

    def shortfalls(self, hyperparameter: str, statistics: Events) -> dict[str, Term]:
        if hyperparameter == "shape":
            return {"no events": statistics.a == 0, "too few events": True}
        return {"no exposure": statistics.b == 0, "too little exposure": True}
