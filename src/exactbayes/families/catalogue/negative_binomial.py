"""Trials that go on until a set number of successes."""

from dataclasses import replace

from exactbayes.distributions import BetaGeometric, BetaNegativeBinomial
from exactbayes.errors import ModelError
from exactbayes.families.base import (
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.catalogue.binomial import PROBABILITY_SLOT, BetaRule
from exactbayes.formulas.tree import Name
from exactbayes.numerics.domains import COUNT, POSITIVE, Domain
from exactbayes.numerics.special import log_binomial
from exactbayes.priors import BetaPrior
from exactbayes.statistics import Rows, Term, Trials
from exactbayes.statistics.scatter import NegativeBinomialScatter

_FROM_ONE = Domain(
    "a whole number of trials, at least 1 (for failures, use NegativeBinomial(1, p))",
    lambda x: COUNT.holds(x) & (x >= 1),
)
# Here the mean of a row is not its probability.
_CHANCE = replace(PROBABILITY_SLOT, synonyms=())
_JEFFREYS = "1/(p*sqrt(1 - p))"


class Geometric(BetaRule):
    """`tries ~ Geometric(p)`: the trials up to and including the first success."""

    outcome = Slot("x", "a Geometric count", _FROM_ONE)
    slots = (_CHANCE,)
    jeffreys_shapes = 0.0, 0.5
    stays_conjugate_if_censored = True
    entries = (Entry("Geometric(p)", "Beta", "a + n, b + Σx − n", "BetaGeometric", _JEFFREYS),)

    def density(self) -> Density:
        return Density(
            "p * (1 - p)**(x - 1)", "1..inf", "(1 - p)**x", {"p": "1 / (p**2 * (1 - p))"}
        )

    def _trials(self, values: Values) -> tuple[Term, Term]:
        """The successes, and the failures since the row could first be seen."""
        successes = values.get("observed", 1.0)
        return successes, values["x"] - values.get("entry", 0.0) - successes

    def reduce(self, rows: Rows, values: Values) -> Trials:
        return Trials.reduce(rows, *self._trials(values), 0.0)

    def scatter(self, rows: Rows, values: Values) -> NegativeBinomialScatter:
        return NegativeBinomialScatter.reduce(rows, *self._trials(values))

    def predictive(self, posterior: BetaPrior, values: Values) -> BetaGeometric:
        return BetaGeometric(posterior.a, posterior.b)


class NegativeBinomial(BetaRule):
    """`misses ~ NegativeBinomial(r, p)`: the failures before the r-th success."""

    outcome = Slot("x", "a NegativeBinomial count", COUNT)
    slots = (Slot("r", "the number of successes", POSITIVE, ("r",), "alone"), _CHANCE)
    jeffreys_shapes = 0.0, 0.5
    entries = (
        Entry(
            "NegativeBinomial(3, p)", "Beta", "a + 3n, b + Σx", "BetaNegativeBinomial", _JEFFREYS
        ),
        Entry("NegativeBinomial(r, p)", jeffreys="has no formula; give a prior"),
    )

    def density(self) -> Density:
        density = "gamma(x + r) / (gamma(r) * factorial(x)) * p**r * (1 - p)**x"
        return Density(density, "0..inf", "betatail(r, x + 1, p)", {"p": "r / (p**2 * (1 - p))"})

    def reduce(self, rows: Rows, values: Values) -> Trials:
        ops, failures, r = rows.operations, values["x"], values["r"]
        if rows.are_small(trials := failures + r):
            is_whole = isinstance(r, float) and r.is_integer()
            orders = ops.log_factorial(trials - 1.0) if is_whole else ops.log_gamma(trials)
            log_constant = orders - ops.log_factorial(failures) - ops.log_gamma(r)
            return Trials.reduce(rows, r, failures, log_constant)
        # The last trial is a success, as it is in r / trials of a binomial's orders.
        share = ops.log(r / trials)
        return Trials.reduce_anchored(
            rows,
            r,
            failures,
            lambda p: log_binomial(r, failures, p, 1.0 - p) + share,
        )

    def scatter(self, rows: Rows, values: Values) -> NegativeBinomialScatter | None:
        if self.arguments[0].unknown:
            return None
        return NegativeBinomialScatter.reduce(rows, values["r"], values["x"])

    @property
    def conjugate(self) -> BetaPrior | None:
        return None if self.arguments[0].unknown else self.jeffreys_prior(False)

    def jeffreys_prior(self, joint: bool) -> BetaPrior:
        if (r := self.arguments[0].unknown) is not None:
            raise ModelError(
                f"{Name(r)} is not a column, so it is unknown, and its Jeffreys prior has no "
                f"formula. Give it a number, or give each parameter a prior, as in "
                f"{{{r!r}: 'Gamma(2, rate=0.1)', ...}}."
            )
        return super().jeffreys_prior(joint)

    def predictive(self, posterior: BetaPrior, values: Values) -> BetaNegativeBinomial:
        return BetaNegativeBinomial(values["r"], posterior.a, posterior.b)
