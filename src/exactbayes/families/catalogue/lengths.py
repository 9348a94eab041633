"""Lengths of normal vectors in one, two and three dimensions."""

import math
from typing import ClassVar

from exactbayes.distributions import PowerBetaPrime
from exactbayes.families.base import (
    Density,
    Entry,
    Slot,
    Values,
)
from exactbayes.families.gamma_rule import GammaRule
from exactbayes.numerics.domains import NON_NEGATIVE, POSITIVE
from exactbayes.priors import GammaPrior
from exactbayes.statistics import Operations, Term


class _Length(GammaRule):
    """The length of a vector whose elements are each Normal(0, scale)."""

    dimensions: ClassVar[int]
    # The density's factor other than exp(−x² / (2 scale²)).
    prefactor: ClassVar[str]
    slots = (
        Slot(
            "factor",
            "the factor on a scale",
            POSITIVE,
            ("scale",),
            "scaled",
            synonyms=("standard deviation",),
        ),
    )
    may_underflow = True

    def density(self) -> Density:
        density = f"{self.prefactor} * exp(-x**2 / (2 * scale**2))"
        return Density(density, "(0, inf)", self._tail(), {"scale": str(2 * self.dimensions)})

    def _tail(self) -> str:
        return f"gammatail({self.dimensions / 2}, x**2 / (2 * scale**2))"

    @property
    def power(self) -> float:
        return -0.5

    def count(self, values: Values) -> Term:
        return self.dimensions / 2

    def exposure(self, ops: Operations, values: Values) -> Term:
        relative = values["x"] / values["factor"]
        return relative * relative / 2.0

    def log_constant(self, ops: Operations, values: Values) -> Term:
        half = self.dimensions / 2
        constant = (1 - half) * math.log(2) - math.lgamma(half)
        constant -= self.dimensions * ops.log(values["factor"])
        return constant if half < 1 else (self.dimensions - 1) * ops.log(values["x"]) + constant

    def predictive(self, posterior: GammaPrior, values: Values) -> PowerBetaPrime:
        scale = values["factor"] * (2 * posterior.rate) ** 0.5
        return PowerBetaPrime(self.count(values), posterior.shape, scale=scale, power=0.5)


def _entries(name: str, count: str) -> tuple[Entry]:
    update = f"shape + {count}, scale + Σx²/2"
    return (Entry(f"{name}(s)", "RootInverseGamma", update, "PowerBetaPrime", "1/s"),)


class HalfNormal(_Length):
    """`y ~ HalfNormal(scale)`."""

    outcome = Slot("x", "a HalfNormal value", NON_NEGATIVE)
    dimensions, prefactor = 1, "sqrt(2 / pi) / scale"
    entries = _entries("HalfNormal", "n/2")


class Rayleigh(_Length):
    """`y ~ Rayleigh(scale)`."""

    outcome = Slot("x", "a Rayleigh value", POSITIVE)
    dimensions, prefactor = 2, "x / scale**2"
    stays_conjugate_if_censored = True
    entries = _entries("Rayleigh", "n")

    def _tail(self) -> str:
        return "exp(-x**2 / (2 * scale**2))"


class Maxwell(_Length):
    """`speed ~ Maxwell(scale)`."""

    outcome = Slot("x", "a Maxwell value", POSITIVE)
    dimensions, prefactor = 3, "sqrt(2 / pi) * x**2 / scale**3"
    entries = _entries("Maxwell", "3n/2")
