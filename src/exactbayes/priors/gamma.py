"""The rule for a rate or a precision, and for the scales that are powers of them."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from exactbayes.distributions import Distribution, Gamma, InverseGamma, RootInverseGamma
from exactbayes.distributions.gamma_power import GammaPower
from exactbayes.formulas.log_terms import Terms, log_of, power_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import Fault, Prior, coefficients, show_exponential, show_power
from exactbayes.statistics import Events, Term

_BY_POWER: dict[float, type[GammaPower]] = {
    law.power: law for law in (Gamma, InverseGamma, RootInverseGamma)
}


@dataclass(frozen=True)
class GammaPrior(Prior[Events]):
    """λ has density ∝ λ^(shape − 1) exp(−rate · λ), and the named parameter is λ^power."""

    name: str
    power: float
    shape: Term
    rate: Term

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def update(self, statistics: Events) -> Self:
        return type(self)(
            self.name, self.power, self.shape + statistics.a, self.rate + statistics.b
        )

    def faults(self) -> list[Fault]:
        small, large = ("0", "∞") if self.power > 0 else ("∞", "0")
        return [
            Fault(self.shape <= 0, "shape", f"{Name(self.name)} → {small}"),
            Fault(self.rate <= 0, "rate", f"{Name(self.name)} → {large}"),
        ]

    def marginals(self) -> dict[str, Distribution]:
        return {self.name: _BY_POWER[self.power].unchecked(self.shape, self.rate)}

    def log_evidence(self, statistics: Events) -> Array:
        # likelihood × prior / posterior, at a point where no term is needlessly large
        posterior = self.update(statistics)
        point = Events.near_peak(posterior.shape, posterior.rate)
        before, after = (Gamma.unchecked(x.shape, x.rate).logpdf(point) for x in (self, posterior))
        return np.asarray(statistics.log_likelihood(point) + (before - after))

    def with_log_density(self, terms: Terms) -> Self | None:
        found = coefficients(terms, log_of(self.name), power_of(self.name, 1 / self.power))
        if found is None:
            return None
        shape = Fraction(self.power) * (found[0] + 1)
        return replace(self, shape=float(shape), rate=float(-found[1]))

    def factors(self) -> list[str]:
        name = Name(self.name)
        return [
            show_power(name, self.shape / self.power - 1),
            show_exponential(-self.rate, show_power(name, 1 / self.power)),
        ]

    def example(self) -> str:
        law = _BY_POWER[self.power]
        return f"{law.__name__}(shape, {list(law.domains)[1]}=...)"
