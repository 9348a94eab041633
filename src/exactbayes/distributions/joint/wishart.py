"""The Wishart distribution of a precision matrix, and the inverse Wishart of a covariance."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape, generator, joint_parts, named
from exactbayes.distributions.continuous.gamma import Gamma
from exactbayes.distributions.continuous.inverse_gamma import InverseGamma
from exactbayes.distributions.joint.array_valued import ArrayValued, elements
from exactbayes.errors import ModelError, show_number
from exactbayes.numerics.arrays import Array, where
from exactbayes.numerics.covariances import cholesky, require_covariance, require_symmetric
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.triangles import diagonal, inverse, log_determinant, times_transpose


def gamma_shapes(df: Array, size: int) -> Array:
    """The shapes of the independent gamma variables that make a Wishart matrix's determinant."""
    return (np.asarray(df)[..., None] - np.arange(size)) / 2


def log_wishart_integral(df: Array, root: Array) -> Array:
    """log ∫ det(P)^((df − d − 1)/2) exp(−tr(rootᵀ root P) / 2) dP, for a d by d triangle."""
    size = root.shape[-1]
    log_gamma = size * (size - 1) / 4 * np.log(np.pi) + gammaln(gamma_shapes(df, size)).sum(-1)
    return log_gamma + df * (size * np.log(2) / 2 - log_determinant(root))


class _WishartPower(ArrayValued):
    """A Wishart matrix, raised to the power 1 or −1."""

    domains: ClassVar[dict[str, Domain]] = {"df": POSITIVE, "scale": REAL}
    ranks = (0, 2)
    positional = 1
    power: ClassVar[int]
    df: Array
    scale: Array

    def __init__(self, df: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(df, scale)
        self.require_valid(type(self).__name__)

    def require_valid(self, kind: str) -> None:
        require_covariance(f"{kind} parameter scale", self.scale, definite=True)
        if np.any(self.df <= self.dimension - 1):
            raise ModelError(
                f"{kind} parameter df = {show_number(np.min(self.df))}; with {self.dimension} "
                f"dimensions it must be above {self.dimension - 1}."
            )

    @cached_property
    def _root(self) -> Array:
        return cholesky(self.scale) if self._exact_root is None else self._exact_root

    @abstractmethod
    def _factor(self, bartlett: Array) -> Array:
        """F with F Fᵀ drawn from this distribution, given B with BᵀB standard Wishart."""

    def _log_integral(self) -> Array:
        root = inverse(self._root) if self.power > 0 else self._root
        return log_wishart_integral(self.df, root)

    def _exponent(self) -> Array:
        return (self.power * self.df - self.dimension - 1) / 2

    def logpdf(self, x: ArrayLike) -> Floats:
        """The joint log density of the distinct elements; −inf unless x is positive definite."""
        points = self._points("x", x, 2)
        require_symmetric("x", points)
        root = cholesky(points)
        with np.errstate(all="ignore"):
            above, below = (root, self._root)[:: self.power]
            trace = ((above @ inverse(below)) ** 2).sum((-2, -1))
            value = 2 * self._exponent() * log_determinant(root) - trace / 2 - self._log_integral()
        return where(np.isnan(value), -np.inf, value)

    def sample_factors(self, shape: Shape, rng: np.random.Generator) -> Array:
        """Internal: matrices F for which each F Fᵀ is a draw."""
        full, size = self.draw_shape(shape), self.dimension
        bartlett = np.triu(rng.standard_normal((*full, size, size)), 1)
        squares = 2 * rng.standard_gamma(gamma_shapes(self.df, size), (*full, size))
        # A tiny shape can underflow to 0, which has no inverse.
        bartlett[..., range(size), range(size)] = np.sqrt(np.maximum(squares, 1e-300))
        return self._factor(bartlett)

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        """Independent draws, of shape `shape + batch_shape + (dimension, dimension)`."""
        return times_transpose(self.sample_factors(shape, generator(rng)))

    def mean_log_determinant(self) -> Floats:
        """Internal: the expected log determinant."""
        standard = (digamma(gamma_shapes(self.df, self.dimension)) + np.log(2)).sum(-1)
        return 2 * log_determinant(self._root) + self.power * standard

    def entropy(self) -> Floats:
        """The joint entropy of the distinct elements, in nats."""
        kernel = self._exponent() * self.mean_log_determinant() - self.df * self.dimension / 2
        return self._log_integral() - kernel

    def _diagonal_products(self) -> Array:
        return times_transpose(diagonal(self.scale)[..., None])


@named
class Wishart(_WishartPower):
    """The sum of `df` outer products of normal vectors with the covariance `scale`.

    >>> Wishart(5, scale=[[2, 1], [1, 4]]).marginals()[0]
    Gamma(2.5, rate=0.25)
    """

    power = 1

    def _factor(self, bartlett: Array) -> Array:
        return (bartlett @ self._root).mT

    @joint_parts
    def marginals(self) -> tuple[Gamma, ...]:
        """The distribution of each diagonal element."""
        return tuple(Gamma.unchecked(self.df / 2, 0.5 / x) for x in elements(diagonal(self.scale)))

    def mean(self) -> Floats:
        """The mean matrix."""
        return self.df[..., None, None] * self.scale

    def variance(self) -> Floats:
        """The variance of each element."""
        return self.df[..., None, None] * (self.scale**2 + self._diagonal_products())

    def mode(self) -> Floats:
        """The matrix of greatest density: `nan` if df < dimension + 1, where it is unbounded."""
        excess = self.df[..., None, None] - self.dimension - 1
        return np.where(excess >= 0, excess * self.scale, np.nan)


@named
class InverseWishart(_WishartPower):
    """The inverse of a Wishart matrix whose own scale is the inverse of `scale`.

    >>> InverseWishart(5, scale=[[2, 1], [1, 4]]).marginals()[1]
    InverseGamma(2, scale=2)
    """

    power = -1

    def _factor(self, bartlett: Array) -> Array:
        return self._root.mT @ inverse(bartlett)

    @joint_parts
    def marginals(self) -> tuple[InverseGamma, ...]:
        """The distribution of each diagonal element."""
        shape = (self.df - self.dimension + 1) / 2
        return tuple(InverseGamma.unchecked(shape, x / 2) for x in elements(diagonal(self.scale)))

    def mean(self) -> Floats:
        """The mean. Unless df > dimension + 1, it is `inf` on the diagonal and `nan` off it."""
        excess = self.df[..., None, None] - self.dimension - 1
        lacking = np.where(np.eye(self.dimension), np.inf, np.nan)
        with np.errstate(all="ignore"):
            return np.where(excess > 0, self.scale / excess, lacking)

    def variance(self) -> Floats:
        """The variance of each element: `inf` unless df > dimension + 3; `nan` with no mean."""
        free = self.df[..., None, None] - self.dimension
        above = (free + 1) * self.scale**2 + (free - 1) * self._diagonal_products()
        lacking = np.where(np.isnan(self.mean()), np.nan, np.inf)
        with np.errstate(all="ignore"):
            return np.where(free > 3, above / (free * (free - 1) ** 2 * (free - 3)), lacking)

    def mode(self) -> Floats:
        """The matrix of greatest density."""
        return self.scale / (self.df[..., None, None] + self.dimension + 1)
