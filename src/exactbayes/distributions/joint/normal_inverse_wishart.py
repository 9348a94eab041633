"""The normal-inverse-Wishart distribution of a mean vector and a covariance matrix."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, joint_parts, named
from exactbayes.distributions.joint.array_valued import ArrayValued
from exactbayes.distributions.joint.multivariate_t import MultivariateT
from exactbayes.distributions.joint.wishart import InverseWishart
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array, where
from exactbayes.numerics.covariances import cholesky
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.numerics.triangles import (
    applied,
    inverse,
    log_determinant,
    squared_length,
    times_transpose,
)


@named
class NormalInverseWishart(ArrayValued):
    """C ~ InverseWishart(df, scale), and the mean given C ~ MultivariateNormal(mu, C / kappa).

    Points, moments and draws are pairs (mean, covariance).

    >>> NormalInverseWishart(mu=[0, 1], kappa=2, df=5, scale=[[8, 0], [0, 16]]).marginals()[0]
    MultivariateT(4, loc=[0, 1], scale=[[1, 0], [0, 2]])
    """

    domains: ClassVar[dict[str, Domain]] = {
        "mu": REAL,
        "kappa": POSITIVE,
        "df": POSITIVE,
        "scale": REAL,
    }
    ranks = (1, 0, 0, 2)
    mu: Array
    kappa: Array
    df: Array
    scale: Array

    def __init__(self, mu: ArrayLike, kappa: ArrayLike, df: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(mu, kappa, df, scale)
        self._covariance.require_valid("NormalInverseWishart")

    @property
    def _covariance(self) -> InverseWishart:
        return InverseWishart.unchecked(self.df, self.scale)

    @joint_parts
    def marginals(self) -> tuple[MultivariateT, InverseWishart]:
        """The distributions of the mean and of the covariance."""
        df = self.df - self.dimension + 1
        scale = self.scale / (self.kappa * df)[..., None, None]
        return MultivariateT.unchecked(df, self.mu, scale), self._covariance

    def _log_peak_given(self, log_det: Array) -> Array:
        return (self.dimension * (np.log(self.kappa) - LOG_TWO_PI) - log_det) / 2

    def logpdf(self, x: Any) -> Floats:
        """The joint log density at the pair (mean, covariance)."""
        if not (isinstance(x, tuple | list) and len(x) == 2):
            raise ModelError(f"x = {quote(x)}; it must be a pair (mean, covariance).")
        mean, root = self._points("the mean", x[0], 1), cholesky(self._points("cov", x[1], 2))
        with np.errstate(all="ignore"):
            distance = self.kappa * squared_length(applied(inverse(root).mT, mean - self.mu))
            given = self._log_peak_given(2 * log_determinant(root)) - distance / 2
        return self._covariance.logpdf(x[1]) + where(np.isnan(given), -np.inf, given)

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> tuple[Floats, Floats]:
        """Independent draws: the means and the covariances."""
        source = generator(rng)
        factors = self._covariance.sample_factors(shape, source)
        noise = source.standard_normal(factors.shape[:-1]) / np.sqrt(self.kappa)[..., None]
        return self.mu + applied(factors, noise), times_transpose(factors)

    def mean(self) -> tuple[Floats, ...]:
        """The mean of each element."""
        return tuple(dist.mean() for dist in self.marginals())

    def variance(self) -> tuple[Floats, ...]:
        """The variance of each element."""
        return tuple(dist.variance() for dist in self.marginals())

    def standard_deviation(self) -> tuple[Floats, ...]:
        """The standard deviation of each element."""
        return tuple(map(np.sqrt, self.variance()))

    def mode(self) -> tuple[Floats, Floats]:
        """The point of greatest joint density."""
        return self.mu.copy(), self.scale / (self.df[..., None, None] + self.dimension + 2)

    def entropy(self) -> Floats:
        """The joint entropy in nats."""
        covariance = self._covariance
        given = self.dimension / 2 - self._log_peak_given(covariance.mean_log_determinant())
        return covariance.entropy() + given
