"""The rule for a normal mean when the spread is known."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from exactbayes.distributions import Distribution, LogNormal, Normal
from exactbayes.errors import show_number
from exactbayes.formulas import log_terms
from exactbayes.formulas.log_terms import Terms, add, log_of, term_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault, coefficients, show_exponential, show_power
from exactbayes.statistics import Moments, Term


@dataclass(frozen=True)
class NormalPrior(ConjugatePrior[Moments]):
    """Density ∝ exp(slope · μ − precision · (μ − centre)² / 2); a slope only with no precision.

    The named parameter is μ, or exp(μ) if it is `exponentiated`.
    """

    name: str
    precision: Term
    centre: Term = 0.0
    slope: Term = 0.0
    exponentiated: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def positive_names(self) -> tuple[str, ...]:
        return self.names if self.exponentiated else ()

    def update(self, statistics: Moments) -> Self:
        precision = self.precision + statistics.weight
        centre = self.precision / precision * self.centre + self.slope / precision
        centre = centre + statistics.weight / precision * statistics.mean
        return type(self)(self.name, precision, centre, 0.0, self.exponentiated)

    def squares(self, statistics: Moments) -> Term:
        """The rows' squares about their mean, plus the square of its conflict with this prior."""
        joint = self.precision / (self.precision + statistics.weight) * statistics.weight
        distance = statistics.mean_less(self.centre)
        return statistics.squares + np.where(statistics.weight > 0, joint * distance * distance, 0)

    def log_narrowing(self, statistics: Moments) -> Term:
        """The log of the posterior's width over the prior's."""
        return -np.logaddexp(0, np.log(statistics.weight) - np.log(self.precision)) / 2

    def faults(self) -> list[Fault]:
        ends = "0 or ∞" if self.exponentiated else "±∞"
        return [Fault(self.precision <= 0, "precision", f"{Name(self.name)} → {ends}")]

    def marginals(self) -> dict[str, Distribution]:
        dist = LogNormal if self.exponentiated else Normal
        return {self.name: dist.unchecked(self.centre, 1 / np.sqrt(self.precision))}

    def log_evidence(self, statistics: Moments) -> Array:
        fit = self.log_narrowing(statistics) - self.squares(statistics) / 2
        return np.asarray(statistics.log_constant + fit)

    @property
    def mean_terms(self) -> list[log_terms.Term]:
        """The terms that are μ and μ²."""
        return [term_of("log" if self.exponentiated else "value", self.name, k) for k in (1, 2)]

    @property
    def log_jacobian(self) -> Terms:
        """The log of the parameter's derivative with respect to μ."""
        return {log_of(self.name): Fraction(1)} if self.exponentiated else {}

    def with_log_density(self, terms: Terms) -> Self | None:
        found = coefficients(add(terms, self.log_jacobian), *self.mean_terms)
        return None if found is None else self.with_coefficients(*found)

    def with_coefficients(self, slope: Fraction, square: Fraction) -> Self:
        """The member in which μ has the log density slope · μ + square · μ²."""
        precision = -2 * square
        if not precision:
            return replace(self, precision=0.0, centre=0.0, slope=float(slope))
        if not float(precision):
            raise OverflowError  # or a very wide proper prior would pass as the flat one
        return replace(self, precision=float(precision), centre=float(slope / precision), slope=0.0)

    def factors(self, *multipliers: str) -> list[str]:
        name = str(Name(self.name))
        mean = f"log({name})" if self.exponentiated else name
        square = f"({mean} - {show_number(self.centre)})**2"
        return [
            show_power(name, self.slope - 1)
            if self.exponentiated
            else show_exponential(self.slope, name),
            show_exponential(-self.precision / 2, square, *multipliers),
        ]

    def example(self) -> str:
        return "LogNormal(mu, sigma)" if self.exponentiated else "Normal(mu, sigma)"
