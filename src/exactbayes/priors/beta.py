"""The rule for a probability."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exactbayes.distributions import Beta, Distribution
from exactbayes.formulas.log_terms import Terms, log_complement_of, log_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import Fault, Prior, coefficients, show_power
from exactbayes.statistics import Term, Trials


@dataclass(frozen=True)
class BetaPrior(Prior[Trials]):
    """Density ∝ p^(a − 1) (1 − p)^(b − 1)."""

    name: str
    a: Term
    b: Term

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def update(self, statistics: Trials) -> Self:
        return type(self)(self.name, self.a + statistics.a, self.b + statistics.b)

    def faults(self) -> list[Fault]:
        return [
            Fault(self.a <= 0, "a", f"{Name(self.name)} → 0"),
            Fault(self.b <= 0, "b", f"{Name(self.name)} → 1"),
        ]

    def marginals(self) -> dict[str, Distribution]:
        return {self.name: self.joint()}

    def joint(self) -> Beta:
        return Beta.unchecked(self.a, self.b)

    def log_evidence(self, statistics: Trials) -> Array:
        # likelihood × prior / posterior, at a point where no term is needlessly large
        posterior = self.update(statistics).joint()
        p = Trials.near_peak(posterior.a, posterior.b)
        change = self.joint().logpdf(p) - posterior.logpdf(p)
        return np.asarray(statistics.log_likelihood(p) + change)

    def with_log_density(self, terms: Terms) -> Self | None:
        found = coefficients(terms, log_of(self.name), log_complement_of(self.name))
        return (
            None if found is None else replace(self, a=float(found[0] + 1), b=float(found[1] + 1))
        )

    def factors(self) -> list[str]:
        p = Name(self.name)
        return [show_power(p, self.a - 1), show_power(f"(1 - {p})", self.b - 1)]

    def example(self) -> str:
        return "Beta(a, b)"
