"""What distributions of vectors and matrices share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import joint_shape
from exactbayes.distributions.joint.own_axes import OwnAxes, members
from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.covariances import require_few_columns
from exactbayes.numerics.domains import REAL


class ArrayValued(OwnAxes, ABC):
    """A vector has one axis of its own and a matrix two, all of one length."""

    dimension: int
    # The triangle R of the matrix parameter RᵀR, if that came first. Forming RᵀR squares the
    # condition number, and loses the thin directions of nearly collinear columns.
    _exact_root: Array | None = None

    def _set_parameters(self, values: list[Array]) -> None:
        kind, pairs = type(self).__name__, list(zip(values, self.ranks, strict=True))
        size = next((x.shape[-1] for x, rank in pairs if rank and x.ndim), 0) or 1
        for name, (x, rank) in zip(self.domains, pairs, strict=True):
            require_axes(f"{kind} parameter {name}", x, size, rank)
        super()._set_parameters(values)
        vars(self)["dimension"] = size

    def __init__(self, *values: ArrayLike) -> None:
        super().__init__(*values)
        require_few_columns(type(self).__name__, self.dimension)

    def with_root(self, root: Array) -> Self:
        shape = (*self.batch_shape, self.dimension, self.dimension)
        return self._carrying(_exact_root=np.broadcast_to(root, shape))

    def _at(self, index: Any) -> Self:
        part, root = super()._at(index), self._exact_root
        return part if root is None else part.with_root(members(root, index, 2))

    def __repr__(self) -> str:
        return " ".join(super().__repr__().split())

    def _points(self, name: str, x: ArrayLike, rank: int, extra: int = 0) -> Array:
        points = REAL.require(name, x)
        require_axes(name, points, self.dimension + extra, rank)
        joint_shape("the points and the batch", [points.shape[:-rank], self.batch_shape])
        return points

    @abstractmethod
    def logpdf(self, x: Any) -> Floats:
        """The joint log density."""

    def pdf(self, x: Any) -> Floats:
        """The joint density."""
        return np.exp(self.logpdf(x))

    @abstractmethod
    def variance(self) -> Floats:
        """The variance of each element."""

    def standard_deviation(self) -> Floats:
        """The standard deviation of each element."""
        return np.sqrt(self.variance())


def require_axes(name: str, x: Array, size: int, rank: int) -> None:
    if rank and x.shape[-rank:] != (size,) * rank:
        kind = f"a vector of length {size}" if rank == 1 else f"a {size} by {size} matrix"
        raise ModelError(
            f"{name} has shape {x.shape}; it must be {kind}. Put any batch axes before those."
        )


def elements(vectors: Array) -> Array:
    """The same with the elements first, to loop over them."""
    return np.moveaxis(vectors, -1, 0)
