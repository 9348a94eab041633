"""Successes in trials."""

from typing import Any, ClassVar

from exactbayes.distributions import BetaBinomial
from exactbayes.families.base import (
    Check,
    ConjugateFamily,
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.roles import Quantity
from exactbayes.numerics.domains import BINARY, COUNT, PROBABILITY
from exactbayes.numerics.special import log_binomial
from exactbayes.priors import BetaPrior
from exactbayes.statistics import Rows, Term, Trials
from exactbayes.statistics.scatter import BinomialScatter, Scatter

PROBABILITY_SLOT = Slot("p", "a probability", PROBABILITY, ("p",), "alone", synonyms=("mean",))
_JEFFREYS = "Beta(0.5, 0.5)"


class BetaRule(ConjugateFamily):
    """A row's likelihood is a constant times powers of p and of 1 − p."""

    # Those of Jeffreys's prior, which depend on whether the trials or the successes are fixed.
    jeffreys_shapes: ClassVar[tuple[float, float]] = 0.5, 0.5

    def jeffreys_prior(self, joint: bool) -> BetaPrior:
        return BetaPrior(self.parameters[0], *self.jeffreys_shapes)

    def quantity(self, name: str) -> Quantity:
        if (found := super().quantity(name)).role != "probability":
            return found
        # Where the successes are fixed, a row counts the wait for them.
        is_wait = self.jeffreys_shapes[0] == 0
        words = "chance of success in a trial" if is_wait else f"rate of {self.response}"
        return found._replace(words=words, is_probability=True, is_inverse=is_wait)

    def named(self, statistics: Trials) -> dict[str, Term]:
        return {"successes": statistics.a, "failures": statistics.b}

    def shortfalls(self, hyperparameter: str, statistics: Trials) -> dict[str, Term]:
        noun = "successes" if hyperparameter == "a" else "failures"
        return {f"no {noun}": self.named(statistics)[noun] == 0, f"too few {noun}": True}


class Bernoulli(BetaRule):
    """`y ~ Bernoulli(p)`."""

    outcome = Slot("x", "a Bernoulli outcome", BINARY)
    slots = (PROBABILITY_SLOT,)
    entries = (Entry("Bernoulli(p)", "Beta", "a + Σx, b + n − Σx", "BetaBinomial", _JEFFREYS),)

    def density(self) -> Density:
        return Density("p**x * (1 - p)**(1 - x)", "0..1", "p * (x < 1)", {"p": "1 / (p * (1 - p))"})

    def predictive(self, posterior: BetaPrior, values: Values) -> BetaBinomial:
        return BetaBinomial(1, posterior.a, posterior.b)

    def reduce(self, rows: Rows, values: Values) -> Trials:
        return Trials.reduce(rows, values["x"], 1.0 - values["x"], 0.0)


class TrialCounts(BetaRule):
    """Rows that are x successes in n trials."""

    def predictive(self, posterior: BetaPrior, values: Values) -> BetaBinomial:
        return BetaBinomial(values["n"], posterior.a, posterior.b)

    def joint_checks(self, values: Values) -> list[Check]:
        if any(x.is_total and y.unknown for x, y in zip(self.slots, self.arguments, strict=True)):
            return []
        rule = f"{{x}} exceeds {{n}}; {self.outcome.noun} lies between 0 and its trials"
        return [Check(values["x"] <= values["n"], rule)]

    def size(self, statistics: Any, scatter: Scatter | None) -> Term:
        sums = statistics if isinstance(statistics, Trials) else scatter
        return statistics.n if sums is None else sums.a + sums.b

    def scatter(self, rows: Rows, values: Values) -> BinomialScatter:
        return BinomialScatter.reduce(rows, values["x"], values["n"] - values["x"])

    def reduce(self, rows: Rows, values: Values) -> Trials:
        ops, successes, trials = rows.operations, values["x"], values["n"]
        failures = trials - successes
        if rows.are_small(trials):
            orders = ops.log_factorial(successes) + ops.log_factorial(failures)
            return Trials.reduce(rows, successes, failures, ops.log_factorial(trials) - orders)
        return Trials.reduce_anchored(
            rows,
            successes,
            failures,
            lambda p: log_binomial(successes, failures, p, 1.0 - p),
        )


class Binomial(TrialCounts):
    """`hits ~ Binomial(n, p)`."""

    outcome = Slot("x", "a Binomial count", COUNT)
    slots = (
        Slot("n", "the number of trials", COUNT, ("n", "trials"), is_total=True),
        PROBABILITY_SLOT,
    )
    entries = (Entry("Binomial(t, p)", "Beta", "a + Σx, b + Σt − Σx", "BetaBinomial", _JEFFREYS),)

    def density(self) -> Density:
        density = "binomial(n, x) * p**x * (1 - p)**(n - x)"
        return Density(density, "0..n", "betacdf(x + 1, n - x, p)", {"p": "n / (p * (1 - p))"})
