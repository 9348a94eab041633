"""The rule for a parameter at which the rows' support ends."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exactbayes.distributions import Distribution, Pareto, PowerLaw
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.continuous.pareto import BoundedPower
from exactbayes.errors import show_number
from exactbayes.formulas.log_terms import Terms, log_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array, where
from exactbayes.numerics.special import log_ratio
from exactbayes.priors.base import ConjugatePrior, Fault, coefficients, show_power
from exactbayes.statistics import Term
from exactbayes.statistics.extremes import Extremes


@dataclass(frozen=True)
class ParetoPrior(ConjugatePrior[Extremes]):
    """Density ∝ θ^(−side · shape − 1), above `bound` if the side is 1 and below it if −1."""

    name: str
    side: int
    shape: Term
    bound: Term

    @classmethod
    def scale_invariant(cls, name: str, side: int) -> Self:
        """1 / θ, with no bound."""
        return cls(name, side, 0.0, 0.0 if side > 0 else math.inf)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def _is_unbounded(self) -> Term:
        return np.equal(self.bound, 0) | np.isinf(self.bound)

    def update(self, statistics: Extremes) -> Self:
        tighter = self.side * np.maximum(self.side * self.bound, statistics.reach)
        bound = where(statistics.n > 0, tighter, self.bound)
        return replace(self, shape=self.shape + statistics.exponent, bound=bound)

    def faults(self) -> list[Fault]:
        far, near = ("∞", "0") if self.side > 0 else ("0", "∞")
        return [
            Fault(self.shape <= 0, "shape", f"{Name(self.name)} → {far}"),
            Fault(self._is_unbounded, "bound", f"{Name(self.name)} → {near}"),
        ]

    def marginals(self) -> dict[str, Distribution]:
        dist = Pareto if self.side > 0 else PowerLaw
        return {self.name: dist.unchecked(self.shape, self.bound)}

    def log_evidence(self, statistics: Extremes) -> Array:
        bound = self.update(statistics).bound
        powers = self.shape * log_ratio(bound, self.bound) + statistics.exponent * np.log(bound)
        narrowing = np.log1p(statistics.exponent / self.shape)
        return np.asarray(statistics.log_constant - self.side * powers - narrowing)

    def with_dist(self, dist: Batch) -> Self | None:
        if not (isinstance(dist, BoundedPower) and dist.side == self.side):
            return None
        return replace(self, shape=float(dist.shape), bound=float(dist.bound))

    def with_log_density(self, terms: Terms) -> Self | None:
        if (found := coefficients(terms, log_of(self.name))) is None:
            return None
        shape = float(-self.side * (found[0] + 1))
        return replace(self.scale_invariant(self.name, self.side), shape=shape)

    def factors(self) -> list[str]:
        name = Name(self.name)
        limit = f"({name} {'>' if self.side > 0 else '<'} {show_number(self.bound)})"
        return [show_power(name, -self.side * self.shape - 1), "" if self._is_unbounded else limit]

    def example(self) -> str:
        return "Pareto(shape, minimum=...)" if self.side > 0 else "PowerLaw(shape, maximum=...)"
