"""The multivariate normal distribution."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, named, one_of
from exactbayes.distributions.continuous.normal import Normal
from exactbayes.distributions.joint.array_valued import ArrayValued, elements
from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import Roots, first_position, require_covariance, show_position
from exactbayes.numerics.domains import REAL, Domain
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.numerics.triangles import applied, diagonal, squared_length, times_transpose


@named
class MultivariateNormal(ArrayValued):
    """Mean vector `mu` and covariance `cov`, which is singular if a direction is known exactly.

    >>> MultivariateNormal([1, 2], [[4, 1], [1, 9]]).marginals()
    (Normal(1, 2), Normal(2, 3))
    """

    domains: ClassVar[dict[str, Domain]] = {"mu": REAL, "cov": REAL}
    ranks = (1, 2)
    positional = 2
    mu: Array
    cov: Array

    def __init__(
        self,
        mu: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
        _, centre = one_of(type(self), None, mu=mu, mean=mean)
        keyword, spread = one_of(type(self), None, cov=cov, precision=precision)
        super().__init__(centre, spread)
        if keyword == "precision":
            roots = require_covariance("MultivariateNormal parameter precision", self.cov, True)
            super().__init__(centre, times_transpose(roots.whitening.mT))
        require_covariance("MultivariateNormal parameter cov", self.cov, definite=False)

    @cached_property
    def _roots(self) -> Roots:
        root = self._exact_root
        return Roots.of(self.cov) if root is None else Roots.of_triangle(root)

    def log_peak(self) -> Floats:
        """Internal: the log density at the mean: `inf` if the covariance is singular."""
        log_width = np.linalg.slogdet(self._roots.root).logabsdet
        return -self.dimension * LOG_TWO_PI / 2 - log_width

    def squared_distance(self, x: ArrayLike) -> Floats:
        """(x − mu)ᵀ cov⁻¹ (x − mu)."""
        if self._roots.singular.any():
            raise ModelError(
                f"cov{show_position(first_position(self._roots.singular))} is singular, so there "
                "is no joint density. Use marginals(), or leave out the exact directions."
            )
        return squared_length(applied(self._roots.whitening, self._points("x", x, 1) - self.mu))

    def logpdf(self, x: ArrayLike) -> Floats:
        """The joint log density."""
        return -self.squared_distance(x) / 2 + self.log_peak()

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape + (dimension,)`."""
        noise = generator(rng).standard_normal((*self.draw_shape(shape), self.dimension))
        return self.mu + applied(self._roots.root.mT, noise)

    def marginals(self) -> tuple[Normal, ...]:
        """The distribution of each element."""
        dists = tuple(map(Normal.unchecked, elements(self.mu), elements(self.standard_deviation())))
        if np.count_nonzero(self.cov) == np.count_nonzero(diagonal(self.cov)):
            return dists  # uncorrelated normals are independent
        return tuple(self.as_part(dist, k) for k, dist in enumerate(dists))

    def mean(self) -> Floats:
        """The mean vector."""
        return self.mu.copy()

    def mode(self) -> Floats:
        """The point of greatest density."""
        return self.mean()

    def covariance(self) -> Floats:
        """The covariance matrix."""
        return self.cov.copy()

    def variance(self) -> Floats:
        """The variance of each element."""
        return diagonal(self.cov).copy()

    def entropy(self) -> Floats:
        """The joint entropy in nats: −inf if the covariance is singular."""
        return self.dimension / 2 - self.log_peak()
