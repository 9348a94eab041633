"""The multivariate t distribution."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, joint_parts, named
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.distributions.joint.array_valued import ArrayValued, elements
from exactbayes.distributions.joint.multivariate_normal import MultivariateNormal
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import require_covariance
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.special import digamma_gap, log_gamma_ratio
from exactbayes.numerics.triangles import diagonal


@named
class MultivariateT(ArrayValued):
    """`loc` + Z / √(χ²(df) / df), where Z is normal with the covariance matrix `scale`.

    >>> MultivariateT(5, loc=[1, 2], scale=[[4, 1], [1, 9]]).marginals()[1]
    StudentT(5, loc=2, scale=3)
    """

    domains: ClassVar[dict[str, Domain]] = {"df": POSITIVE, "loc": REAL, "scale": REAL}
    ranks = (0, 1, 2)
    positional = 1
    df: Array
    loc: Array
    scale: Array

    def __init__(self, df: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(df, loc, scale)
        require_covariance("MultivariateT parameter scale", self.scale, definite=True)

    @cached_property
    def _normal(self) -> MultivariateNormal:
        normal = MultivariateNormal.unchecked(np.zeros(self.dimension), self.scale)
        return normal if self._exact_root is None else normal.with_root(self._exact_root)

    def _log_peak(self) -> Array:
        return self._normal.log_peak() + log_gamma_ratio(self.df / 2, self.dimension / 2)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The joint log density."""
        distance = self._normal.squared_distance(self._points("x", x, 1) - self.loc)
        return self._log_peak() - (self.df + self.dimension) / 2 * np.log1p(distance / self.df)

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape + (dimension,)`."""
        source = generator(rng)
        divisor = np.sqrt(source.chisquare(self.df, self.draw_shape(shape)) / self.df)
        with np.errstate(divide="ignore"):
            return self.loc + self._normal.sample(shape, rng=source) / divisor[..., None]

    @joint_parts
    def marginals(self) -> tuple[StudentT, ...]:
        """The distribution of each element."""
        pairs = zip(elements(self.loc), elements(np.sqrt(diagonal(self.scale))), strict=True)
        return tuple(StudentT.unchecked(self.df, *pair) for pair in pairs)

    def mean(self) -> Floats:
        """The mean vector: `nan` unless df > 1."""
        return np.where(self.df[..., None] > 1, self.loc, np.nan)

    def mode(self) -> Floats:
        """The point of greatest density."""
        return self.loc.copy()

    def covariance(self) -> Floats:
        """The covariance matrix. Unless df > 2, it is `nan` off the diagonal."""
        df = self.df[..., None, None]
        lacking = np.where((df > 1) & np.eye(self.dimension, dtype=bool), np.inf, np.nan)
        with np.errstate(all="ignore"):
            return np.where(df > 2, self.scale * (df / (df - 2)), lacking)

    def variance(self) -> Floats:
        """The variance of each element."""
        return diagonal(self.covariance()).copy()

    def entropy(self) -> Floats:
        """The joint entropy in nats."""
        half, whole = self.df / 2, (self.df + self.dimension) / 2
        digamma_step = np.log1p(self.dimension / self.df) - digamma_gap(whole) + digamma_gap(half)
        return whole * digamma_step - self._log_peak()
