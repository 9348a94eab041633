"""The rule for a normal mean and spread together."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from exactbayes.distributions import Distribution, LogStudentT, NormalInverseGamma
from exactbayes.distributions.batch import Batch, Shape
from exactbayes.formulas.log_terms import Terms, add
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault, coefficients
from exactbayes.priors.conjugate.gamma import GammaPrior
from exactbayes.priors.conjugate.normal import NormalPrior
from exactbayes.statistics import Events, Moments


@dataclass(frozen=True)
class NormalGammaPrior(ConjugatePrior[Moments]):
    """The precision λ follows `spread`, and given λ the mean follows `mean` scaled by λ.

    Density ∝ λ^(shape − ½) exp(−λ · (rate + κ (μ − centre)² / 2)), where κ is `mean.precision`.
    """

    mean: NormalPrior
    spread: GammaPrior

    @property
    def names(self) -> tuple[str, ...]:
        return self.mean.name, self.spread.name

    @property
    def positive_names(self) -> tuple[str, ...]:
        return *self.mean.positive_names, *self.spread.positive_names

    def _without_mean(self, statistics: Moments) -> Events:
        """The likelihood of λ once the mean is integrated out, less the mean's narrowing."""
        n, squares = statistics.n, self.mean.squares(statistics)
        return Events(n, n / 2, squares / 2, 0.0, statistics.log_constant)

    def update(self, statistics: Moments) -> Self:
        return type(self)(
            self.mean.update(statistics), self.spread.update(self._without_mean(statistics))
        )

    def faults(self) -> list[Fault]:
        return [*self.mean.faults(), *self.spread.faults()]

    def joint(self) -> NormalInverseGamma:
        mean, spread = self.mean, self.spread
        return NormalInverseGamma.unchecked(mean.centre, mean.precision, spread.shape, spread.rate)

    def marginals(self) -> dict[str, Distribution]:
        mean: Distribution = self.joint().marginals()[0]
        if self.mean.exponentiated:
            mean = LogStudentT.unchecked(*mean.parameters.values())
        return {self.mean.name: mean, **self.spread.marginals()}

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        mean, variance = np.moveaxis(self.joint().sample(shape, rng=rng), -1, 0)
        power = -self.spread.power
        spread = power * np.log(variance) if self.spread.logged else variance**power
        mean = np.exp(mean) if self.mean.exponentiated else mean.copy()
        return {self.mean.name: mean, self.spread.name: spread}

    def log_evidence(self, statistics: Moments) -> Array:
        spread = self.spread.log_evidence(self._without_mean(statistics))
        return np.asarray(spread + self.mean.log_narrowing(statistics))

    def with_dist(self, dist: Batch) -> Self | None:
        if not isinstance(dist, NormalInverseGamma):
            return None
        return type(self)(
            replace(self.mean, precision=float(dist.kappa), centre=float(dist.mu)),
            replace(self.spread, shape=float(dist.shape), rate=float(dist.scale)),
        )

    def with_log_density(self, terms: Terms) -> Self | None:
        log, power = self.spread.log_term, self.spread.power
        precision = self.spread.rate_term(terms)
        linear, square = (precision | term for term in self.mean.mean_terms)
        found = coefficients(add(terms, self.mean.log_jacobian), log, precision, linear, square)
        if found is None or (found[2] and not found[3]):
            return None
        mean = self.mean.with_coefficients(found[2], found[3])
        # Completing the square leaves a term in λ, and the mean's own normaliser takes √λ.
        remainder = found[1] - (found[2] ** 2 / (4 * found[3]) if found[3] else 0)
        exponent = found[0] - 1 / (2 * Fraction(power))
        spread = self.spread.with_log_density({log: exponent, precision: remainder})
        return None if spread is None else type(self)(mean, spread)

    def factors(self) -> list[str]:
        with_root = replace(self.spread, shape=self.spread.shape + 0.5)
        return [*with_root.factors(), *self.mean.factors(self.spread.show_rate())]

    def example(self) -> str:
        return "NormalInverseGamma(mu=..., kappa=..., shape=..., scale=...)"
