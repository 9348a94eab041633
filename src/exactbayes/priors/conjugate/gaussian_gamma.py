"""The rule for regression coefficients and the noise together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exactbayes.distributions import (
    Distribution,
    InverseGamma,
    MultivariateNormalInverseGamma,
    NormalInverseGamma,
    StudentT,
)
from exactbayes.distributions.batch import Batch, Shape
from exactbayes.distributions.joint.array_valued import elements
from exactbayes.formulas.log_terms import Terms
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array, where
from exactbayes.priors.base import Fault
from exactbayes.priors.conjugate.gamma import GammaPrior
from exactbayes.priors.conjugate.gaussian import GaussianPrior, require_dimension
from exactbayes.priors.conjugate.vector_base import VectorPrior
from exactbayes.statistics import Events
from exactbayes.statistics.vector_moments import VectorMoments


@dataclass(frozen=True, eq=False)
class GaussianGammaPrior(VectorPrior):
    """The precision λ follows `spread`, and given λ the p coefficients follow `linear` scaled by λ.

    Density ∝ λ^(shape − 1 + p/2) exp(−λ · (rate + |Rβ − z|² / 2)).
    """

    linear: GaussianPrior
    spread: GammaPrior

    @property
    def names(self) -> tuple[str, ...]:
        return *self.linear.names, self.spread.name

    @property
    def positive_names(self) -> tuple[str, ...]:
        return self.spread.positive_names

    def _without_coefficients(self, statistics: VectorMoments) -> tuple[GaussianPrior, Events]:
        """The updated coefficients, and the likelihood of λ once they are integrated out."""
        linear, n = self.linear.update(statistics), statistics.n
        # An exact fit must have no residual at all, though rounding leaves one.
        squares = where(linear.dependence.dependent[..., -1], 0.0, linear.peak.misfit)
        return linear, Events(n, n / 2, squares / 2, 0.0, statistics.log_constant)

    def update(self, statistics: VectorMoments) -> Self:
        linear, events = self._without_coefficients(statistics)
        return type(self)(linear, self.spread.update(events))

    def faults(self) -> list[Fault]:
        return [*self.linear.faults(), *self.spread.faults()]

    def joint(self) -> MultivariateNormalInverseGamma:
        normal, spread = self.linear.joint(), self.spread
        return MultivariateNormalInverseGamma.unchecked(
            normal.mu, normal.cov, spread.shape, spread.rate
        )

    def subject(self) -> str:
        return f"({', '.join(str(Name(x)) for x in self.linear.names)}, variance)"

    def student(self, centre: Array, relative_width: Array) -> StudentT:
        """The distribution of a quantity that, given λ, is normal with sd relative_width / √λ."""
        typical = np.sqrt(np.divide(self.spread.rate, self.spread.shape))
        return StudentT.unchecked(2 * self.spread.shape, centre, typical * relative_width)

    def marginals(self) -> dict[str, Distribution]:
        dists = map(self.student, elements(self.linear.peak.centre), elements(self.linear.widths()))
        return {**dict(zip(self.linear.names, dists, strict=True)), **self.spread.marginals()}

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        variance = InverseGamma.unchecked(self.spread.shape, self.spread.rate).sample(
            shape, rng=rng
        )
        draws = (
            *elements(self.linear.draws(shape, rng, np.sqrt(variance))),
            variance**-self.spread.power,
        )
        return dict(zip(self.names, draws, strict=True))

    def log_evidence(self, statistics: VectorMoments) -> Array:
        linear, events = self._without_coefficients(statistics)
        return np.asarray(self.spread.log_evidence(events) + self.linear.log_narrowing(linear))

    def with_dist(self, dist: Batch) -> Self | None:
        size = len(self.linear.names)
        if isinstance(dist, NormalInverseGamma):
            linear = self.linear.with_moments(np.full(size, dist.mu), np.eye(size) / dist.kappa)
        elif isinstance(dist, MultivariateNormalInverseGamma):
            require_dimension(dist, self.linear.names)
            linear = self.linear.with_moments(dist.mu, dist.cov)
        else:
            return None
        spread = replace(self.spread, shape=float(dist.shape), rate=float(dist.scale))
        return type(self)(linear, spread)

    def with_log_density(self, terms: Terms) -> Self | None:
        """Only densities that are flat in the coefficients are recognised from a formula."""
        if (spread := self.spread.with_log_density(terms)) is None:
            return None
        shape = spread.shape - len(self.linear.names) / 2
        return type(self)(GaussianPrior.flat(self.linear.names), replace(spread, shape=shape))

    def factors(self) -> list[str]:
        with_roots = replace(self.spread, shape=self.spread.shape + len(self.linear.names) / 2)
        return [*with_roots.factors(), *self.linear.factors(self.spread.show_rate())]

    def example(self) -> str:
        return "NormalInverseGamma(mu=..., kappa=..., shape=..., scale=...)"
