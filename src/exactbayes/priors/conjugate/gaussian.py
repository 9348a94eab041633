"""The rules for regression coefficients and for a mean vector, when the noise is known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from exactbayes.distributions import Distribution, MultivariateNormal, Normal
from exactbayes.distributions.batch import Batch, Shape
from exactbayes.distributions.joint.array_valued import ArrayValued, elements
from exactbayes.errors import ModelError, listed, show_number
from exactbayes.formulas.log_terms import Terms, power_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import require_covariance
from exactbayes.numerics.triangles import (
    Dependence,
    Peak,
    applied,
    column_lengths,
    log_determinant,
    squared_length,
    times_transpose,
    triangle,
    with_values,
)
from exactbayes.priors.base import Fault, coefficients, show_exponential
from exactbayes.priors.conjugate.vector_base import (
    VectorPrior,
    dependence_faults,
    element_names,
)
from exactbayes.statistics.vector_moments import VectorMoments, as_column


def require_dimension(dist: ArrayValued, names: tuple[str, ...]) -> None:
    if dist.dimension != len(names):
        raise ModelError(
            f"the prior {type(dist).__name__} has {dist.dimension} dimensions and the model has "
            f"{len(names)}. Give it one for each of {listed(list(names))}, in that order."
        )


@dataclass(frozen=True, eq=False)
class GaussianPrior(VectorPrior):
    """Density ∝ exp(−|Rβ − z|² / 2), where `upper` is the triangle [[R, z], [0, misfit]].

    The statistics are those of the design's columns and then the response.
    """

    labels: tuple[str, ...]
    upper: Array

    @classmethod
    def flat(cls, labels: tuple[str, ...], *rest: Any) -> Self:
        return cls(labels, np.zeros((len(labels) + 1,) * 2), *rest)

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels

    @property
    def positive_names(self) -> tuple[str, ...]:
        return ()

    @property
    def root(self) -> Array:
        return self.upper[..., :-1, :-1]

    @cached_property
    def peak(self) -> Peak:
        with np.errstate(all="ignore"):
            return Peak.of(self.upper)

    @cached_property
    def dependence(self) -> Dependence:
        """Of the design's columns and then the response."""
        return Dependence.of(self.upper, column_lengths(self.upper))

    def _rows(self, statistics: VectorMoments) -> Array:
        return statistics.uncentred()

    def update(self, statistics: VectorMoments) -> Self:
        return replace(self, upper=triangle(self._rows(statistics), self.upper[..., :-1, :]))

    def faults(self) -> list[Fault]:
        dependent, shares = self.dependence
        design = Dependence(dependent[..., :-1], shares[..., :-1, :-1])
        return dependence_faults(design, self.component_names(), "{} → ±∞")

    def widths(self) -> Array:
        """Each element's standard deviation."""
        return np.sqrt(squared_length(self.peak.factor))

    def along(self, direction: Array) -> tuple[Array, Array]:
        """The mean and the variance of direction · β."""
        variance = squared_length(applied(self.peak.factor.mT, direction))
        return (direction * self.peak.centre).sum(-1), variance

    def joint(self) -> MultivariateNormal:
        return MultivariateNormal.unchecked(self.peak.centre, times_transpose(self.peak.factor))

    def subject(self) -> str:
        return f"({', '.join(self.component_names())})"

    def components(self) -> dict[str, Distribution]:
        dists = map(Normal.unchecked, elements(self.peak.centre), elements(self.widths()))
        return dict(zip(self.component_names(), dists, strict=True))

    def marginals(self) -> dict[str, Any]:
        return self.components()

    def draws(self, shape: Shape, rng: np.random.Generator, stretch: Array = 1.0) -> Array:
        # From the factor: the covariance of a nearly collinear design has lost its thin directions.
        noise = rng.standard_normal((*self.joint().draw_shape(shape), len(self.labels)))
        return self.peak.centre + applied(self.peak.factor, noise * as_column(stretch))

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        return dict(zip(self.names, elements(self.draws(shape, rng)), strict=True))

    def log_narrowing(self, posterior: Self) -> Array:
        """The log of the posterior's volume over the prior's."""
        return log_determinant(self.root) - log_determinant(posterior.root)

    def log_evidence(self, statistics: VectorMoments) -> Array:
        posterior = self.update(statistics)
        fit = self.log_narrowing(posterior) - posterior.peak.misfit / 2
        return np.asarray(statistics.log_constant + fit)

    def with_moments(self, mu: Array, cov: Array) -> Self:
        whitening = require_covariance("the prior's cov", cov, definite=True).whitening
        return replace(self, upper=triangle(with_values(whitening, mu)))

    def with_dist(self, dist: Batch) -> Self | None:
        if not isinstance(dist, MultivariateNormal):
            return None
        require_dimension(dist, self.component_names())
        return self.with_moments(dist.mu, dist.cov)

    def with_log_density(self, terms: Terms) -> Self | None:
        found = coefficients(terms, *(power_of(x, k) for x in self.labels for k in (1, 2)))
        if found is None:
            return None
        upper = np.zeros_like(self.upper)
        for k, (slope, square) in enumerate(zip(found[::2], found[1::2], strict=True)):
            if square > 0 or (slope and not square):
                return None
            if square:
                if not (root := float(-2 * square) ** 0.5):
                    raise OverflowError  # or a very wide proper prior would pass as the flat one
                upper[k, k], upper[k, -1] = root, root * float(slope / (-2 * square))
        return replace(self, upper=upper)

    def factors(self, *multipliers: str) -> list[str]:
        shown = []
        for *row, value in self.upper[:-1]:
            pairs = zip(row, self.component_names(), strict=True)
            if linear := " + ".join(f"{show_number(x)} * {Name(name)}" for x, name in pairs if x):
                square = f"({linear} - {show_number(value)})**2"
                shown.append(show_exponential(-0.5, square, *multipliers))
        return shown

    def example(self) -> str:
        return "a Normal(mu, sigma) for each coefficient, or one MultivariateNormal(mu, cov)"


@dataclass(frozen=True, eq=False)
class MeanVectorPrior(GaussianPrior):
    """The same for the mean of rows with a known covariance, which `whitening` takes to I."""

    name: str
    whitening: Array

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def component_names(self) -> tuple[str, ...]:
        return element_names(self.name, self.labels)

    def _rows(self, statistics: VectorMoments) -> Array:
        size, scatter = len(self.labels), statistics.root @ self.whitening.T
        strength = np.sqrt(as_column(statistics.weight))[..., None]
        misfit = np.sqrt((scatter**2).sum((-2, -1), keepdims=True)) * (np.arange(size + 1) == size)
        return np.concatenate([strength * with_values(self.whitening, statistics.mean), misfit], -2)

    def marginals(self) -> dict[str, Any]:
        return {self.name: self.joint()}

    def subject(self) -> str:
        return str(Name(self.name))

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        return {self.name: self.draws(shape, rng)}

    def with_log_density(self, terms: Terms) -> Self | None:
        return None if terms else replace(self, upper=np.zeros_like(self.upper))

    def example(self) -> str:
        return "MultivariateNormal(mu, cov)"
