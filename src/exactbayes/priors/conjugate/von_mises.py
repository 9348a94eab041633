"""The rule for a direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import i0e

from exactbayes.distributions import Continuous, Distribution, VonMises
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.mixtures.mixture import Mixture, flattened
from exactbayes.errors import ModelError, show_number
from exactbayes.formulas.log_terms import Terms
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Expression, Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault, show_exponential
from exactbayes.statistics import Term
from exactbayes.statistics.resultants import Resultant


@dataclass(frozen=True)
class VonMisesPrior(ConjugatePrior[Resultant]):
    """Density ∝ exp(kappa · cos(θ − centre)) on the circle, which is always proper."""

    name: str
    centre: Term = 0.0
    kappa: Term = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def positive_names(self) -> tuple[str, ...]:
        return ()

    def update(self, statistics: Resultant) -> Self:
        cosines = self.kappa * np.cos(self.centre) + statistics.cosines
        sines = self.kappa * np.sin(self.centre) + statistics.sines
        kappa = np.where(statistics.n > 0, np.hypot(cosines, sines), self.kappa)[()]
        return replace(self, centre=np.arctan2(sines, cosines), kappa=kappa)

    def faults(self) -> list[Fault]:
        return [Fault(np.zeros(np.shape(self.kappa), bool), "", "")]

    def marginals(self) -> dict[str, Distribution]:
        return {self.name: VonMises.unchecked(self.centre, self.kappa)}

    def log_evidence(self, statistics: Resultant) -> Array:
        kappa = self.update(statistics).kappa
        growth = (kappa - self.kappa) + np.log(i0e(kappa) / i0e(self.kappa))
        return np.asarray(statistics.log_constant + growth)

    def with_dist(self, dist: Batch) -> Self | None:
        if not isinstance(dist, VonMises):
            return None
        return replace(self, centre=float(dist.mu), kappa=float(dist.kappa))

    def with_log_density(self, terms: Terms) -> Self | None:
        return None if terms else type(self)(self.name)

    def factors(self) -> list[str]:
        return [
            show_exponential(self.kappa, f"cos({Name(self.name)} - {show_number(self.centre)})")
        ]

    def example(self) -> str:
        return "VonMises(mu, kappa)"


def around_circle(dist: Continuous, name: str, turn: Support) -> Expression | None:
    """A von Mises prior or a mixture of them as a formula, which wraps where its support would be
    cut short. None for a distribution on the line, which is cut to `turn`."""
    parts, logs = flattened(dist)
    if not any(isinstance(x, VonMises) for x in parts):
        if not turn.lower <= dist.median() <= turn.upper:
            raise ModelError(
                f"the prior {dist!r} lies mostly outside {turn}, the range of {Name(name)}, and "
                "would be cut to it. Move it by 2π, or use VonMises(mu, kappa), which wraps."
            )
        return None
    if not all(isinstance(x, VonMises) for x in parts):
        raise ModelError(
            f"the prior {dist!r} mixes distributions on the circle and on the line. Use only "
            "VonMises components; one with a small kappa is vague."
        )
    if not isinstance(dist, Mixture):
        return parse_formula(VonMisesPrior(name, parts[0].mu, parts[0].kappa).formula())
    # Each is scaled to its peak, since I₀ itself overflows from kappa = 714.
    terms = (
        f"exp({show_number(log - np.log(i0e(x.kappa)))} + {show_number(x.kappa)} * "
        f"(cos({Name(name)} - {show_number(x.mu)}) - 1))"
        for log, x in zip(logs, parts, strict=True)
        if log > -np.inf
    )
    return parse_formula(" + ".join(terms))
