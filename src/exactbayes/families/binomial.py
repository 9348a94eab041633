"""Successes in trials."""

from exactbayes.distributions import BetaBinomial
from exactbayes.families.base import Check, Family, Slot, Values
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.numerics.domains import BINARY, COUNT, PROBABILITY
from exactbayes.numerics.special import log_binomial
from exactbayes.priors import BetaPrior
from exactbayes.statistics import Rows, Term, Trials

_PROBABILITY = Slot("p", "a probability", PROBABILITY, ("p",), unknown="alone")


class _Successes(Family):
    def jeffreys_prior(self, joint: bool) -> BetaPrior:
        return BetaPrior(self.parameters[0], 0.5, 0.5)

    def predictive(self, posterior: BetaPrior, values: Values) -> BetaBinomial:
        return BetaBinomial(values.get("n", 1), posterior.a, posterior.b)

    def named(self, statistics: Trials) -> dict[str, Term]:
        return {"successes": statistics.a, "failures": statistics.b}

    def shortfalls(self, hyperparameter: str, statistics: Trials) -> dict[str, Term]:
        noun = "successes" if hyperparameter == "a" else "failures"
        return {f"no {noun}": self.named(statistics)[noun] == 0, f"too few {noun}": True}


class Bernoulli(_Successes):
    """`y ~ Bernoulli(p)`."""

    outcome = Slot("x", "a Bernoulli outcome", BINARY)
    slots = (_PROBABILITY,)

    @property
    def likelihood(self) -> Likelihood:
        return self._written("p**x * (1 - p)**(1 - x)", "0..1", "(0, 1)")

    def reduce(self, rows: Rows, values: Values) -> Trials:
        return Trials.reduce(rows, values["x"], 1.0 - values["x"], 0.0)


class Binomial(_Successes):
    """`hits ~ Binomial(n, p)`."""

    outcome = Slot("x", "a Binomial count", COUNT)
    slots = (Slot("n", "the number of trials", COUNT, ("n", "trials"), is_total=True), _PROBABILITY)

    @property
    def likelihood(self) -> Likelihood:
        density = "binomial(n, x) * p**x * (1 - p)**(n - x)"
        return self._written(density, "0..n", "0..inf", "(0, 1)")

    def joint_checks(self, values: Values) -> list[Check]:
        rule = "{x} exceeds {n}; a Binomial count lies between 0 and its trials"
        return [Check(values["x"] <= values["n"], rule)]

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
            lambda p: log_binomial(successes, failures, p, 1.0 - p, ops.log_poisson),
        )
