"""The normal-inverse-gamma distribution of a mean and a variance."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Batch, Seed, Shape, generator, joint_parts, named
from exactbayes.distributions.continuous.inverse_gamma import InverseGamma
from exactbayes.distributions.continuous.normal import Normal
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import NUMBER, POSITIVE, REAL, Domain
from exactbayes.numerics.special import digamma_gap


@named
class NormalInverseGamma(Batch):
    """v ~ InverseGamma(shape, scale=scale), and the mean given v ~ Normal(mu, √(v / kappa)).

    Points, moments and draws hold (mean, variance) on their last axis. Tails and intervals
    belong to the two `marginals`.

    >>> NormalInverseGamma(mu=0, kappa=1, shape=3, scale=4).mean()
    array([0., 2.])
    """

    domains: ClassVar[dict[str, Domain]] = {
        "mu": REAL,
        "kappa": POSITIVE,
        "shape": POSITIVE,
        "scale": POSITIVE,
    }
    mu: Array
    kappa: Array
    shape: Array
    scale: Array

    def __init__(self, mu: ArrayLike, kappa: ArrayLike, shape: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(mu, kappa, shape, scale)

    @joint_parts
    def marginals(self) -> tuple[StudentT, InverseGamma]:
        """The distributions of the mean and of the variance."""
        width = np.sqrt(self.scale / self.shape) / np.sqrt(self.kappa)
        return (
            StudentT.unchecked(2 * self.shape, self.mu, width),
            InverseGamma.unchecked(self.shape, self.scale),
        )

    def _given(self, variance: Array) -> Normal:
        return Normal.unchecked(self.mu, np.sqrt(variance) / np.sqrt(self.kappa))

    def logpdf(self, x: ArrayLike) -> Floats:
        """The joint log density at (mean, variance)."""
        points = NUMBER.require("x", x)
        if points.shape[-1:] != (2,):
            raise ModelError(f"x has shape {points.shape}; its last axis must be (mean, variance).")
        mean, variance = points[..., 0], points[..., 1]
        possible = np.where(POSITIVE.holds(variance), variance, 1.0)
        return self.marginals()[1].logpdf(variance) + self._given(possible).logpdf(mean)

    def pdf(self, x: ArrayLike) -> Floats:
        """The joint density at (mean, variance)."""
        return np.exp(self.logpdf(x))

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape + (2,)`."""
        source = generator(rng)
        variance = self.marginals()[1].sample(shape, rng=source)
        return np.stack([self._given(variance).sample(rng=source), variance], axis=-1)

    def support(self) -> tuple[Floats, Floats]:
        """The lower and upper corners of the support."""
        lower, upper = zip(*(marginal.support() for marginal in self.marginals()), strict=True)
        return np.stack(lower, axis=-1), np.stack(upper, axis=-1)

    def mean(self) -> Floats:
        """The mean of each coordinate."""
        return np.stack([marginal.mean() for marginal in self.marginals()], axis=-1)

    def variance(self) -> Floats:
        """The variance of each coordinate."""
        return np.stack([marginal.variance() for marginal in self.marginals()], axis=-1)

    def standard_deviation(self) -> Floats:
        """The standard deviation of each coordinate."""
        return np.sqrt(self.variance())

    def mode(self) -> Floats:
        """The point of greatest joint density."""
        return np.stack([self.mu, self.scale / (self.shape + 1.5)], axis=-1)

    def entropy(self) -> Floats:
        """The joint entropy in nats."""
        typical = self._given(self.scale / self.shape).entropy() + digamma_gap(self.shape) / 2
        return self.marginals()[1].entropy() + typical
