"""Successes among items drawn, without replacement, from a population of known size."""

from typing import Any, NoReturn

import numpy as np

from exactbayes.distributions import BetaBinomial
from exactbayes.errors import ModelError, NotRegularError
from exactbayes.families.base import (
    Entry,
    JeffreysPrior,
    Slot,
    Values,
)
from exactbayes.families.catalogue.binomial import TrialCounts
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Name, names_in
from exactbayes.numerics.domains import COUNT, EXACT_COUNT
from exactbayes.priors.conjugate.population import PopulationPrior


class Hypergeometric(TrialCounts):
    """`bad ~ Hypergeometric(population=500, successes=K, draws=n)`.

    A group's rows are successive samples from one population, and no item is put back.
    """

    outcome = Slot("x", "a Hypergeometric count", COUNT)
    slots = (
        Slot("population", "a population", EXACT_COUNT, ("population",)),
        Slot("successes", "the successes in a population", COUNT, ("successes",), "alone"),
        Slot("n", "the number of draws", COUNT, ("draws", "n"), is_total=True),
    )
    entries = (
        Entry(
            "Hypergeometric(population=50, successes=K, draws=d)",
            "BetaBinomial",
            "Σx + BetaBinomial(50 − Σd, a + Σx, b + Σd − Σx)",
            "BetaBinomial",
            "none; the default is BetaBinomial(50, 0.5, 0.5)",
        ),
    )

    def why_no_density(self) -> str:
        return (
            f"{Name(self.parameters[0])} in {self} is a whole number, so it has no density to "
            f"integrate or derive. Use the prior {self.conjugate.example()}, or 'flat'."
        )

    @property
    def conjugate(self) -> PopulationPrior:
        if names_in(size := self.arguments[0].known):
            raise ModelError(
                f"population = {size} uses a column; it must be a number, since one prior serves "
                "every group. Fit each size of population on its own."
            )
        return PopulationPrior(self.parameters[0], float(evaluate(size, {})), 0.5, 0.5)

    def default_prior(self) -> tuple[JeffreysPrior, str]:
        return self.conjugate, "arcsine"

    def reference_prior(self, of: str) -> JeffreysPrior:
        """Berger, Bernardo and Sun (2012)."""
        return self.conjugate

    def jeffreys_prior(self, joint: bool) -> NoReturn:
        raise NotRegularError(
            f"{Name(self.parameters[0])} in {self} is a whole number, so there is no Fisher "
            f"information and no Jeffreys prior. Leave the prior out for {self.conjugate.joint()}."
        )

    def predictive(self, posterior: Any, values: Values) -> BetaBinomial:
        if np.any(values["n"] > posterior.unseen):
            raise ModelError(
                f"draws = {np.max(values['n']):g}, but only {np.min(posterior.unseen):g} items of "
                "the population are left. Predict for at most that many."
            )
        return super().predictive(posterior, values)
