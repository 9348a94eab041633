"""The rule for a probability, its odds or its log-odds."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from exactbayes.distributions import Beta, BetaPrime, Distribution, LogitBeta
from exactbayes.formulas.log_terms import Terms, log_complement_of, log_of, power_of, term_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault, coefficients, show_exponential, show_power
from exactbayes.statistics import Term, Trials

Link: TypeAlias = Literal["probability", "odds", "log-odds"]

_ENDS = {"probability": ("0", "1"), "odds": ("0", "∞"), "log-odds": ("−∞", "∞")}


@dataclass(frozen=True)
class BetaPrior(ConjugatePrior[Trials]):
    """p has density ∝ p^(a − 1) (1 − p)^(b − 1), and `link` says what the named parameter is."""

    name: str
    a: Term
    b: Term
    link: Link = "probability"

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def positive_names(self) -> tuple[str, ...]:
        return () if self.link == "log-odds" else self.names

    def update(self, statistics: Trials) -> Self:
        return type(self)(self.name, self.a + statistics.a, self.b + statistics.b, self.link)

    def faults(self) -> list[Fault]:
        small, large = _ENDS[self.link]
        return [
            Fault(self.a <= 0, "a", f"{Name(self.name)} → {small}"),
            Fault(self.b <= 0, "b", f"{Name(self.name)} → {large}"),
        ]

    def marginals(self) -> dict[str, Distribution]:
        return {self.name: self.joint()}

    def joint(self) -> Distribution:
        if self.link == "odds":
            return BetaPrime.unchecked(self.a, self.b, 1.0)
        return (Beta if self.link == "probability" else LogitBeta).unchecked(self.a, self.b)

    def log_evidence(self, statistics: Trials) -> Array:
        # likelihood × prior / posterior, at a point where no term is needlessly large
        posterior = self.update(statistics)
        p = Trials.near_peak(posterior.a, posterior.b)
        before, after = (Beta.unchecked(x.a, x.b).logpdf(p) for x in (self, posterior))
        return np.asarray(statistics.log_likelihood(p) + (before - after))

    def with_log_density(self, terms: Terms) -> Self | None:
        wanted = {
            "probability": (log_of(self.name), log_complement_of(self.name)),
            "odds": (log_of(self.name), term_of("log one plus", self.name)),
            "log-odds": (power_of(self.name), term_of("log one plus exp", self.name)),
        }
        if (found := coefficients(terms, *wanted[self.link])) is None:
            return None
        a = found[0] + (self.link != "log-odds")
        b = found[1] + 1 if self.link == "probability" else -found[1] - a
        return replace(self, a=float(a), b=float(b))

    def factors(self) -> list[str]:
        name, total = Name(self.name), self.a + self.b
        if self.link == "log-odds":
            return [show_exponential(self.a, str(name)), show_power(f"(1 + exp({name}))", -total)]
        if self.link == "odds":
            return [show_power(name, self.a - 1), show_power(f"(1 + {name})", -total)]
        return [show_power(name, self.a - 1), show_power(f"(1 - {name})", self.b - 1)]

    def example(self) -> str:
        return f"{type(self.joint()).__name__}(a, b)"
