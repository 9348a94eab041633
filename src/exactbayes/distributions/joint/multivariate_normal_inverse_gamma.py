"""The normal-inverse-gamma distribution of regression coefficients and a variance."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, joint_parts, named
from exactbayes.distributions.continuous.inverse_gamma import InverseGamma
from exactbayes.distributions.joint.array_valued import ArrayValued
from exactbayes.distributions.joint.multivariate_normal import MultivariateNormal
from exactbayes.distributions.joint.multivariate_t import MultivariateT
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import require_covariance
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.special import digamma_gap


def _joined(coefficients: Array, variance: Array) -> Array:
    return np.concatenate([coefficients, np.asarray(variance)[..., None]], -1)


@named
class MultivariateNormalInverseGamma(ArrayValued):
    """v ~ InverseGamma(shape, scale=scale), and a vector given v ~ MultivariateNormal(mu, v · cov).

    Points, moments and draws hold the vector and then v on their last axis.

    >>> MultivariateNormalInverseGamma(mu=[0, 1], cov=[[1, 0], [0, 1]], shape=3, scale=4).mean()
    array([0., 1., 2.])
    """

    domains: ClassVar[dict[str, Domain]] = {
        "mu": REAL,
        "cov": REAL,
        "shape": POSITIVE,
        "scale": POSITIVE,
    }
    ranks = (1, 2, 0, 0)
    mu: Array
    cov: Array
    shape: Array
    scale: Array

    def __init__(self, mu: ArrayLike, cov: ArrayLike, shape: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(mu, cov, shape, scale)
        require_covariance(f"{type(self).__name__} parameter cov", self.cov, definite=True)

    @joint_parts
    def marginals(self) -> tuple[MultivariateT, InverseGamma]:
        """The distributions of the vector and of the variance."""
        width = self.cov * (self.scale / self.shape)[..., None, None]
        return (
            MultivariateT.unchecked(2 * self.shape, self.mu, width),
            InverseGamma.unchecked(self.shape, self.scale),
        )

    def _at_unit_variance(self) -> MultivariateNormal:
        return MultivariateNormal.unchecked(np.zeros(self.dimension), self.cov)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The joint log density."""
        points = self._points("x", x, 1, extra=1)
        possible = np.where(points[..., -1:] > 0, points[..., -1:], 1.0)
        given = self._at_unit_variance().logpdf((points[..., :-1] - self.mu) / np.sqrt(possible))
        stretch = self.dimension / 2 * np.log(possible[..., 0])
        return self.marginals()[1].logpdf(points[..., -1]) + given - stretch

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape + (dimension + 1,)`."""
        source = generator(rng)
        variance = self.marginals()[1].sample(shape, rng=source)
        noise = self._at_unit_variance().sample(shape, rng=source)
        return _joined(self.mu + noise * np.sqrt(variance)[..., None], variance)

    def mean(self) -> Floats:
        """The mean of each coordinate."""
        return _joined(*(dist.mean() for dist in self.marginals()))

    def variance(self) -> Floats:
        """The variance of each coordinate."""
        return _joined(*(dist.variance() for dist in self.marginals()))

    def mode(self) -> Floats:
        """The point of greatest joint density."""
        return _joined(self.mu, self.scale / (self.shape + 1 + self.dimension / 2))

    def entropy(self) -> Floats:
        """The joint entropy in nats."""
        mean_log = np.log(self.scale / self.shape) + digamma_gap(self.shape)
        given = self._at_unit_variance().entropy() + self.dimension / 2 * mean_log
        return self.marginals()[1].entropy() + given
