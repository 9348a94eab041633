"""The rules for a covariance or precision matrix, alone or with the mean vector."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from exactbayes.distributions import (
    Distribution,
    InverseWishart,
    MultivariateT,
    NormalInverseWishart,
    Wishart,
)
from exactbayes.distributions.batch import Batch, Shape
from exactbayes.distributions.joint.wishart import log_wishart_integral
from exactbayes.formulas.log_terms import Terms
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import cholesky
from exactbayes.numerics.triangles import (
    Dependence,
    applied,
    column_lengths,
    inverse,
    times_transpose,
    triangle,
)
from exactbayes.priors.base import Fault, show_power
from exactbayes.priors.conjugate.gaussian import require_dimension
from exactbayes.priors.conjugate.vector_base import VectorPrior, dependence_faults, element_names
from exactbayes.statistics import Term
from exactbayes.statistics.vector_moments import VectorMoments, as_column


@dataclass(frozen=True, eq=False)
class WishartPrior(VectorPrior):
    """The covariance is InverseWishart(df, rootᵀ · root), for rows whose mean is `centre`.

    The named parameter is the covariance, or its inverse if it `is_precision`.
    """

    has_formula: ClassVar[bool] = False

    name: str
    labels: tuple[str, ...]
    is_precision: bool
    centre: Array
    df: Term
    root: Array
    # The length of each column of the data, which the root's rounding is relative to.
    sizes: Term = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def component_names(self) -> tuple[str, ...]:
        return element_names(self.name, tuple(f"{x},{x}" for x in self.labels))

    def update(self, statistics: VectorMoments) -> Self:
        return self.with_rows(statistics, statistics.weight)

    def with_rows(self, statistics: VectorMoments, pull: Term) -> Self:
        """The distance of the rows' mean from the centre counts with the weight `pull`."""
        root = triangle(statistics.about(self.centre, pull), self.root)
        return replace(self, df=self.df + statistics.n, root=root, sizes=statistics.sizes())

    def faults(self) -> list[Fault]:
        dependence = Dependence.of(self.root, self.sizes + column_lengths(self.root))
        return [
            Fault(np.less_equal(self.df, len(self.labels) - 1), "df", "the covariance → ∞"),
            *dependence_faults(dependence, self.labels, "the variance of {} → 0"),
        ]

    def covariance(self) -> InverseWishart:
        return InverseWishart.unchecked(self.df, times_transpose(self.root.mT)).with_root(self.root)

    def joint(self) -> Wishart | InverseWishart:
        if self.is_precision:
            return Wishart.unchecked(self.df, times_transpose(inverse(self.root)))
        return self.covariance()

    def subject(self) -> str:
        return str(Name(self.name))

    def marginals(self) -> dict[str, Any]:
        return {self.name: self.joint()}

    def components(self) -> dict[str, Distribution]:
        return dict(zip(self.component_names(), self.joint().marginals(), strict=True))

    def student(self, multiple: Term) -> MultivariateT:
        """The distribution of a vector that is normal with a multiple of the covariance."""
        df = self.df - len(self.labels) + 1
        factor = as_column(multiple / df)[..., None]
        dist = MultivariateT.unchecked(df, self.centre, self.covariance().scale * factor)
        return dist.with_root(self.root * np.sqrt(factor))

    def log_growth(self, posterior: Self) -> Array:
        """The log of the ratio of the two kernels' integrals."""
        before, after = (log_wishart_integral(x.df, x.root) for x in (self, posterior))
        return after - before

    def log_evidence(self, statistics: VectorMoments) -> Array:
        return np.asarray(statistics.log_constant + self.log_growth(self.update(statistics)))

    def with_dist(self, dist: Batch) -> Self | None:
        if not isinstance(dist, Wishart | InverseWishart):
            return None
        if isinstance(dist, Wishart) != self.is_precision:
            return None
        require_dimension(dist, self.labels)
        root = cholesky(dist.scale)
        root = triangle(inverse(root).T) if self.is_precision else root
        return replace(self, df=float(dist.df), root=root)

    @property
    def flat_df(self) -> float:
        return (len(self.labels) + 1.0) * (1 if self.is_precision else -1)

    def with_log_density(self, terms: Terms) -> Self | None:
        return None if terms else replace(self, df=self.flat_df, root=np.zeros_like(self.root))

    def factors(self) -> list[str]:
        exponent = (self.df - self.flat_df) / (2 if self.is_precision else -2)
        scatter = f"scale {'*' if self.is_precision else '/'} {Name(self.name)}"
        return [
            show_power(f"det({Name(self.name)})", exponent),
            f"exp(-trace({scatter}) / 2)" if self.root.any() else "",
        ]

    def example(self) -> str:
        return f"{'Wishart' if self.is_precision else 'InverseWishart'}(df, scale=...)"


@dataclass(frozen=True, eq=False)
class NormalWishartPrior(VectorPrior):
    """The covariance C follows `spread`. Given C, the mean is normal about the spread's centre,
    with the covariance C / kappa."""

    has_formula: ClassVar[bool] = False

    name: str
    kappa: Term
    spread: WishartPrior

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, self.spread.name

    @property
    def positive_names(self) -> tuple[str, ...]:
        return self.spread.names

    def component_names(self) -> tuple[str, ...]:
        return *element_names(self.name, self.spread.labels), *self.spread.component_names()

    def update(self, statistics: VectorMoments) -> Self:
        kappa = self.kappa + statistics.weight
        divisor = np.where(kappa > 0, kappa, 1.0)
        own_share, share = self.kappa / divisor, statistics.weight / divisor
        centre = as_column(own_share) * self.spread.centre + as_column(share) * statistics.mean
        spread = self.spread.with_rows(statistics, self.kappa * share)
        return type(self)(self.name, kappa, replace(spread, centre=centre))

    def faults(self) -> list[Fault]:
        unplaced = Fault(np.less_equal(self.kappa, 0), "kappa", f"{Name(self.name)} → ±∞")
        return [unplaced, *self.spread.faults()]

    def joint(self) -> NormalInverseWishart:
        dist = self.spread.covariance()
        return NormalInverseWishart.unchecked(self.spread.centre, self.kappa, dist.df, dist.scale)

    def subject(self) -> str:
        return f"({Name(self.name)}, covariance)"

    def marginals(self) -> dict[str, Any]:
        return {self.name: self.spread.student(np.divide(1, self.kappa)), **self.spread.marginals()}

    def components(self) -> dict[str, Distribution]:
        dists = (element for dist in self.marginals().values() for element in dist.marginals())
        return dict(zip(self.component_names(), dists, strict=True))

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        # Rows of the identity go through the root, so a thin covariance keeps its thin direction.
        spread, size = self.spread, len(self.spread.labels)
        standard = Wishart.unchecked(spread.df, np.eye(size)).sample_factors(shape, rng).mT
        factor = spread.root.mT @ inverse(standard)
        noise = rng.standard_normal(factor.shape[:-1]) / np.sqrt(as_column(self.kappa))
        named = inverse(spread.root) @ standard.mT if spread.is_precision else factor
        return {
            self.name: spread.centre + applied(factor, noise),
            spread.name: times_transpose(named),
        }

    def log_evidence(self, statistics: VectorMoments) -> Array:
        narrowing = -len(self.spread.labels) / 2 * np.log1p(statistics.weight / self.kappa)
        growth = self.spread.log_growth(self.update(statistics).spread)
        return np.asarray(statistics.log_constant + growth + narrowing)

    def with_dist(self, dist: Batch) -> Self | None:
        if not isinstance(dist, NormalInverseWishart):
            return None
        require_dimension(dist, self.spread.labels)
        spread = replace(self.spread, centre=dist.mu, df=float(dist.df), root=cholesky(dist.scale))
        return type(self)(self.name, float(dist.kappa), spread)

    def with_log_density(self, terms: Terms) -> Self | None:
        if (spread := self.spread.with_log_density(terms)) is None:
            return None
        # The mean's own normaliser takes one degree of freedom.
        return type(self)(self.name, 0.0, replace(spread, df=spread.df - 1))

    def factors(self) -> list[str]:
        return replace(self.spread, df=self.spread.df + 1).factors()

    def example(self) -> str:
        return "NormalInverseWishart(mu=..., kappa=..., df=..., scale=...)"
