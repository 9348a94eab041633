"""Least squares in square-root form, batched over leading axes.

Rows A stand for the form |Ax|², and so does their triangle: the upper triangular R with
RᵀR = AᵀA. Multiplying Gaussians is stacking their rows. No cross product is ever formed, since
that would square the condition number.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Array

# A column is a combination of others if they miss it by at most this share of their size.
ROUNDING = 128 * np.finfo(np.float64).eps
# LAPACK's cost for each call outweighs its speed on many matrices this small.
_SMALL_MATRIX, _MANY_MATRICES = 64, 256
# A piece of this many rows is reduced within the cache.
_TALLEST_PIECE = 256


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def times_transpose(factor: Array) -> Array:
    """F Fᵀ."""
    return np.einsum("...ik,...jk->...ij", factor, factor)


def applied(matrices: Array, vectors: Array) -> Array:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def squared_length(vectors: Array) -> Array:
    return np.einsum("...i,...i->...", vectors, vectors)


def log_determinant(triangular: Array) -> Array:
    return np.log(np.abs(diagonal(triangular))).sum(-1)


def with_values(rows: Array, point: Array) -> Array:
    """[A | A·point]: the rows of |A(x − point)|²."""
    values = applied(rows, point)[..., None]
    return np.concatenate([np.broadcast_to(rows, (*values.shape[:-1], rows.shape[-1])), values], -1)


def triangle(*stacks: Array) -> Array:
    """The square triangle of all these rows."""
    batch, width = np.broadcast_shapes(*(x.shape[:-2] for x in stacks)), stacks[0].shape[-1]
    if (lacking := width - sum(x.shape[-2] for x in stacks)) > 0:
        stacks = (*stacks, np.zeros((lacking, width)))
    parts = [np.broadcast_to(x, batch + x.shape[-2:]) for x in stacks]
    rows = parts[0] if len(parts) == 1 else np.concatenate(parts, -2)
    if rows.shape[-2] * width <= _SMALL_MATRIX and np.prod(batch) >= _MANY_MATRICES:
        return _by_gram_schmidt(np.array(rows, order="F"))
    return np.linalg.qr(rows, mode="r")


def _by_gram_schmidt(rows: Array) -> Array:
    """The modified method, whose triangle is as accurate as Householder's. Overwrites `rows`."""
    width = rows.shape[-1]
    result = np.zeros((*rows.shape[:-2], width, width), order="F")
    for j in range(width):
        column = rows[..., j]
        result[..., j, j] = length = np.sqrt(squared_length(column))
        column /= np.where(length > 0, length, 1.0)[..., None]
        for k in range(j + 1, width):
            result[..., j, k] = overlap = np.einsum("...i,...i->...", column, rows[..., k])
            rows[..., k] -= overlap[..., None] * column
    return result


def tall_triangle(rows: Array) -> Array:
    """The triangle of one matrix with many rows."""
    length, width = rows.shape
    height = max(_TALLEST_PIECE, 8 * width)
    if length <= height:
        return triangle(rows)
    whole = length - length % height
    pieces = triangle(rows[:whole].reshape(-1, height, width))
    return tall_triangle(np.concatenate([pieces.reshape(-1, width), rows[whole:]]))


def group_triangles(rows: Array, groups: Array, size: int) -> Array:
    """The triangle of each group's rows. Groups are cut into equal pieces, padded with zeros."""
    width = rows.shape[-1]
    result = np.zeros((size, width, width))
    order = np.argsort(groups, kind="stable")
    rows, groups = rows[order], groups[order]
    while groups.size:
        counts = np.bincount(groups, minlength=size)
        height = max(min(groups.size // np.count_nonzero(counts), _TALLEST_PIECE), 2 * width)
        pieces = -(-counts // height)
        shifts = (np.cumsum(pieces) - pieces) * height - (np.cumsum(counts) - counts)
        padded = np.zeros((pieces.sum() * height, width))
        padded[np.arange(groups.size) + shifts[groups]] = rows
        reduced = triangle(padded.reshape(-1, height, width))
        owners = np.repeat(np.arange(size), pieces)
        done = pieces[owners] == 1
        result[owners[done]] = reduced[done]
        rows, groups = reduced[~done].reshape(-1, width), np.repeat(owners[~done], width)
    return result


def _pivots(upper: Array) -> Array:
    return np.where(diagonal(upper) == 0, 1.0, diagonal(upper))


def _eliminations(upper: Array) -> Array:
    """Column j holds 1 for column j, and minus its coefficients on the columns before it."""
    unit, result = upper / _pivots(upper)[..., None], np.zeros_like(upper)
    for j in range(upper.shape[-1]):
        result[..., :j, j] = -applied(result[..., :j, :j], unit[..., :j, j])
        result[..., j, j] = 1
    return result


def inverse(upper: Array) -> Array:
    """The inverse of a triangle. It is meaningless, but no error, where there is none."""
    return _eliminations(upper) / _pivots(upper)[..., None, :]


def column_lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("...ij,...ij->...j", rows, rows))


class Dependence(NamedTuple):
    """Which columns of a triangle are, up to rounding, combinations of those before them."""

    dependent: Array
    # How much of column i is in the combination for column j.
    shares: Array

    @classmethod
    def of(cls, upper: Array, sizes: Array, rounding: float = ROUNDING) -> "Dependence":
        """Each column is known to `rounding` times its size."""
        with np.errstate(all="ignore"):
            shares = np.abs(_eliminations(upper)) * sizes[..., None]
            return cls(~(np.abs(diagonal(upper)) > rounding * shares.sum(-2)), shares)

    def first_sets(self) -> list[tuple[Array, list[int]]]:
        """Each set of columns that is some matrix's first dependence, and those matrices."""
        singular = self.dependent.any(-1)
        first = self.dependent[singular].argmax(-1)
        shares = self.shares[singular][np.arange(first.size), :, first]
        involved = np.zeros(self.dependent.shape, bool)
        is_first = np.arange(involved.shape[-1]) == first[:, None]
        involved[singular] = is_first | (shares > 1e3 * ROUNDING * shares.sum(-1, keepdims=True))
        return [
            ((involved == columns).all(-1), np.flatnonzero(columns).tolist())
            for columns in np.unique(involved[singular], axis=0)
        ]


class Peak(NamedTuple):
    """exp(−|Ax − b|² / 2) as exp(−misfit / 2) times a Gaussian kernel."""

    centre: Array
    # The covariance is factor · factorᵀ.
    factor: Array
    misfit: Array

    @classmethod
    def of(cls, upper: Array) -> "Peak":
        """From the triangle of [A | b]."""
        factor = inverse(upper[..., :-1, :-1])
        return cls(applied(factor, upper[..., :-1, -1]), factor, upper[..., -1, -1] ** 2)
