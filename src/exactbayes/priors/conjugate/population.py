"""The rule for the number of successes in a finite population."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exactbayes.distributions import BetaBinomial, Distribution, ShiftedBetaBinomial
from exactbayes.distributions.batch import Batch
from exactbayes.errors import DataError, ModelError, show_number
from exactbayes.formulas.log_terms import Terms
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault
from exactbayes.priors.conjugate.beta import BetaPrior
from exactbayes.statistics import Term, Trials


@dataclass(frozen=True)
class PopulationPrior(ConjugatePrior[Trials]):
    """`found` successes so far, and `unseen` items that each succeed with one Beta(a, b) chance."""

    name: str
    unseen: Term
    a: Term
    b: Term
    found: Term = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def require_match(self, statistics: Trials) -> None:
        if (drawn := np.max(statistics.a + statistics.b, initial=0)) > self.unseen:
            raise DataError(
                f"the rows of one group draw {show_number(drawn)} items from a population of "
                f"{show_number(self.unseen)}; they are drawn without replacement. Use by= if they "
                "come from different populations, or Binomial if items are put back."
            )

    def update(self, statistics: Trials) -> Self:
        return self.update_as_if(statistics, statistics)

    def update_as_if(self, statistics: Trials, evidence: Trials) -> Self:
        """The items that were drawn are known, however little they say of the others."""
        successes, failures = statistics.a, statistics.b
        if np.any(successes % 1) or np.any(failures % 1):
            raise DataError(
                "the weights make a fractional number of Hypergeometric successes or failures; "
                "items are whole. Use whole weights, or Binomial."
            )
        unseen = self.unseen - successes - failures
        return type(self)(self.name, unseen, self.a + evidence.a, self.b + evidence.b, successes)

    def faults(self) -> list[Fault]:
        return [Fault(np.zeros(np.shape(self.a), bool), "", "")]

    def marginals(self) -> dict[str, Distribution]:
        return {self.name: ShiftedBetaBinomial.unchecked(self.unseen, self.a, self.b, self.found)}

    def joint(self) -> Batch:
        if np.any(self.found):
            return super().joint()
        return BetaBinomial.unchecked(self.unseen, self.a, self.b)

    def log_evidence(self, statistics: Trials) -> Array:
        # Under this prior the items are exchangeable trials, so the population's size drops out.
        return BetaPrior(self.name, self.a, self.b).log_evidence(statistics)

    def with_dist(self, dist: Batch) -> Self:
        if not (isinstance(dist, BetaBinomial) and dist.n == self.unseen):
            raise ModelError(
                f"the prior is {dist!r}; {Name(self.name)} counts the successes among "
                f"{show_number(self.unseen)} items. Use {self.example()}."
            )
        return replace(self, a=float(dist.a), b=float(dist.b))

    def with_log_density(self, terms: Terms) -> Self | None:
        return None if terms else replace(self, a=1.0, b=1.0)

    def factors(self) -> list[str]:
        name, a, b = Name(self.name), show_number(self.a), show_number(self.b)
        size = show_number(self.unseen)
        return [f"binomial({size}, {name})", f"beta({a} + {name}, {b} + {size} - {name})"]

    def example(self) -> str:
        return f"BetaBinomial({show_number(self.unseen)}, a, b)"
