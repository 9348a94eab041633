"""The rule for a rate or a precision, and for the scales that are powers of them."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from exactbayes.distributions import (
    Distribution,
    Gamma,
    InverseGamma,
    LogGamma,
    PowerGamma,
    RootInverseGamma,
)
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.errors import show_number
from exactbayes.formulas import log_terms
from exactbayes.formulas.log_terms import Terms, log_of, power_of, term_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault, coefficients, show_exponential, show_power
from exactbayes.statistics import Events, Term

_BY_POWER: dict[float, type[GammaPower]] = {
    dist.power: dist for dist in (Gamma, InverseGamma, RootInverseGamma)
}


@dataclass(frozen=True)
class GammaPrior(ConjugatePrior[Events]):
    """λ has density ∝ λ^(shape − 1) exp(−rate · λ), and the named parameter is λ^power.

    If it is `logged`, the parameter is log(λ^power).
    """

    name: str
    power: float
    shape: Term
    rate: Term
    logged: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def positive_names(self) -> tuple[str, ...]:
        return () if self.logged else self.names

    def update(self, statistics: Events) -> Self:
        shape, rate = self.shape + statistics.a, self.rate + statistics.b
        return type(self)(self.name, self.power, shape, rate, self.logged)

    def faults(self) -> list[Fault]:
        least = "−∞" if self.logged else "0"
        small, large = (least, "∞") if self.power > 0 else ("∞", least)
        return [
            Fault(self.shape <= 0, "shape", f"{Name(self.name)} → {small}"),
            Fault(self.rate <= 0, "rate", f"{Name(self.name)} → {large}"),
        ]

    def marginals(self) -> dict[str, Distribution]:
        if self.logged or self.power not in _BY_POWER:
            dist = LogGamma if self.logged else PowerGamma
            return {self.name: dist.unchecked(self.shape, self.rate, self.power)}
        return {self.name: _BY_POWER[self.power].unchecked(self.shape, self.rate)}

    def log_evidence(self, statistics: Events) -> Array:
        # likelihood × prior / posterior, at a point where no term is needlessly large
        posterior = self.update(statistics)
        point = Events.near_peak(posterior.shape, posterior.rate)
        before, after = (Gamma.unchecked(x.shape, x.rate).logpdf(point) for x in (self, posterior))
        return np.asarray(statistics.log_likelihood(point) + (before - after))

    @property
    def log_term(self) -> log_terms.Term:
        """The term that is power · log λ."""
        return power_of(self.name) if self.logged else log_of(self.name)

    def rate_term(self, terms: Terms) -> log_terms.Term:
        """The term that is λ, with the exponent that it has in `terms`: 1 / power may round."""
        kind: log_terms.Kind = "exp" if self.logged else "value"
        written = (e for term in terms for factor, e in term if factor == (kind, self.name))
        exponent = next((e for e in written if math.isclose(e * self.power, 1, rel_tol=1e-15)), 0)
        return term_of(kind, self.name, exponent or 1 / self.power)

    def with_log_density(self, terms: Terms) -> Self | None:
        if (found := coefficients(terms, self.log_term, self.rate_term(terms))) is None:
            return None
        shape = Fraction(self.power) * (found[0] + (not self.logged))
        return replace(self, shape=float(shape), rate=float(-found[1]))

    def show_rate(self) -> str:
        """λ as a formula in the parameter."""
        name = str(Name(self.name))
        return (
            show_exponential(1 / self.power, name)
            if self.logged
            else show_power(name, 1 / self.power)
        )

    def factors(self) -> list[str]:
        name, exponent = str(Name(self.name)), self.shape / self.power
        return [
            show_exponential(exponent, name) if self.logged else show_power(name, exponent - 1),
            show_exponential(-self.rate, self.show_rate()),
        ]

    def example(self) -> str:
        dist = self.marginals()[self.name]
        power = f", power={show_number(self.power)}" * ("power" in dist.domains)
        return f"{type(dist).__name__}(shape, {list(dist.domains)[1]}=...{power})"
