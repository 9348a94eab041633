"""The rule for a direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import i0e

from exactbayes.distributions import Distribution, VonMises
from exactbayes.distributions.batch import Batch
from exactbayes.errors import show_number
from exactbayes.formulas.log_terms import Terms
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import Fault, Prior, show_exponential
from exactbayes.statistics import Term
from exactbayes.statistics.resultants import Resultant


@dataclass(frozen=True)
class VonMisesPrior(Prior[Resultant]):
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

    def with_law(self, law: Batch) -> Self | None:
        if not isinstance(law, VonMises):
            return None
        return replace(self, centre=float(law.mu), kappa=float(law.kappa))

    def with_log_density(self, terms: Terms) -> Self | None:
        return None if terms else type(self)(self.name)

    def factors(self) -> list[str]:
        return [
            show_exponential(self.kappa, f"cos({Name(self.name)} - {show_number(self.centre)})")
        ]

    def example(self) -> str:
        return "VonMises(mu, kappa)"
