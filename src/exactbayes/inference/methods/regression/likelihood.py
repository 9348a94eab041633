"""A regression's log likelihood at many points, and its slopes at one.

The columns are made orthonormal first, so that a column of years beside an intercept loses no
digits. Jeffreys's prior, √det XᵀWX (Ibrahim and Laud, 1991), is found in the same pass.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy.linalg import solve_triangular

from exactbayes.inference.methods.regression import cells
from exactbayes.inference.methods.regression.rows import Piece, Rows, triangle
from exactbayes.numerics.arrays import Array, blocks

# Rows times points, so that the work arrays stay in the cache.
_CELLS, _LEAST_POINTS = 1 << 15, 256
_MOST_KEPT_PRODUCTS = 1 << 22
# Columns that leave less than this share of their length to themselves are collinear.
COLLINEAR = 1e-10
_RIDGE = 1e-6
# What a cell costs beside a logistic row.
_CHEAP_CELLS = (
    cells.logistic_tail,
    cells.least_tail,
    cells.least_density,
    cells.gamma_density,
    cells.normal_square,
)
_DEAR = 8.0

# E f⁽ᵏ⁾(z + h·x) = E[f(z + h·x)·Heₖ(x)] / hᵏ for a standard normal x (Stein's lemma). With a small
# h these are plain derivatives, and with the posterior's own h they are its averages.
NODES, _NODE_WEIGHTS = hermite_e.hermegauss(5)
_HERMITE = hermite_e.hermevander(NODES, 3).T[1:] * _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
_SMALL_STEP = 1e-3


def derivatives(values: Array, step: Array) -> Array:
    """The first three, from values at `step` times the `NODES`, which are along the first axis."""
    found = _HERMITE @ (values - values[len(values) // 2])
    for k in range(3):
        found[k:] /= step
    return found


class Slopes(NamedTuple):
    """In the orthonormal coefficients."""

    gradient: Array
    # Minus the Hessian.
    curvature: Array
    third: Array | None


class Likelihood:
    def __init__(self, rows: Rows, width: int, power: float, has_jeffreys: bool) -> None:
        """The scale is exp(`power`·s), unless s stands for r or a gamma's shape."""
        self.rows, self.width, self.has_jeffreys = rows, width, has_jeffreys
        self.power, self.stretch = power, power if rows.of_shape is None else 0.0
        parts = [triangle(x.rows, x.weight) for x in rows.pieces]
        whole = triangle(np.vstack([np.empty((0, width + 1)), *parts]))
        self.lengths = np.linalg.norm(whole[:, :width], axis=0)
        self.lengths[self.lengths == 0] = 1
        self.design = whole[:width, :width]
        if np.linalg.svd(self.design / self.lengths, compute_uv=False)[-1] < COLLINEAR:
            whole = triangle(np.vstack([whole, np.diag(np.r_[_RIDGE * self.lengths, 0])]))
        self.root = whole[:width, :width]
        self.least_squares = -solve_triangular(self.root, whole[:width, width])
        self.total_weight = max(sum(float(x.weight.sum()) for x in rows.pieces), rows.exact)
        self.residual = abs(whole[width, width]) / np.sqrt(max(self.total_weight, 1e-300))
        for piece in rows.pieces:
            for k in blocks(len(piece.rows), _CELLS):
                own = piece.rows[k, :width]
                own[:] = solve_triangular(self.root, own.T, trans="T", check_finite=False).T

    @cached_property
    def cost(self) -> float:
        each = self.width / 8 + (1 + self.width**2 / 120) * self.has_jeffreys
        cheap = (x.cell in _CHEAP_CELLS for x in self.rows.pieces)
        sizes = (x.weight.size * (1 + 3 * (x.gap is not None)) for x in self.rows.pieces)
        by_rows = sum(n * (each + (0.5 if x else _DEAR)) for x, n in zip(cheap, sizes, strict=True))
        return by_rows + self.rows.shape_cost

    def thinned(self, step: int) -> "Likelihood":
        """Every so many rows, each standing for those that are skipped."""

        def some(piece: Piece) -> Piece:
            fields = {k: x[::step] for k, x in vars(piece).items() if isinstance(x, np.ndarray)}
            return replace(piece, **fields | {"weight": step * fields["weight"]})  # type: ignore[arg-type]

        found = copy(self)
        found.rows = self.rows._replace(pieces=[some(x) for x in self.rows.pieces])
        for name in ("cost", "_kept_products"):
            vars(found).pop(name, None)
        return found

    def original(self, piece: Piece) -> Array:
        """The piece's rows as they were, with their zeros exact."""
        found = piece.rows[:, :-1] @ self.root
        found[np.abs(found) * np.sqrt(piece.weight[:, None]) < 1e-14 * self.lengths] = 0
        return np.column_stack([found, piece.rows[:, -1]])

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        return np.tril_indices(self.width)

    def _products(self, piece: Piece, k: slice) -> Array:
        columns = piece.rows[k].T
        return columns[self._pairs[0]] * piece.weight[k] * columns[self._pairs[1]]

    @cached_property
    def _kept_products(self) -> list[Array] | None:
        size = sum(x.weight.size for x in self.rows.pieces) * self._pairs[0].size
        if size > _MOST_KEPT_PRODUCTS:
            return None
        return [self._products(x, slice(None)) for x in self.rows.pieces]

    def _residuals(self, piece: Piece, k: slice, at: Array, s: Array) -> tuple[Array, ...]:
        """A cell's arguments, as (row, point). `at` ends with 1 / scale."""
        z = piece.rows[k] @ at
        if piece.shift is not None:
            z += piece.shift[k, None] * s
        return (z,) if piece.gap is None else (z, piece.gap[k, None] * at[-1])

    def _at(self, coefficients: Array, s: Array) -> Array:
        ones = np.ones((1, coefficients.shape[1]))
        return np.vstack([self.root @ coefficients, ones]) * np.exp(-self.stretch * s)

    def log(self, coefficients: Array, s: Array) -> Array:
        """Without the constant, and with Jeffreys's prior if it has one. Points are columns."""
        longest = max((x.weight.size for x in self.rows.pieces), default=1)
        at, found = self._at(coefficients, s), self.rows.of_extra(self.power * s)
        information = np.zeros((self._pairs[0].size * self.has_jeffreys, s.size))
        for own in blocks(s.size, max(_CELLS // longest, _LEAST_POINTS)):
            found[own] += self._sums(np.ascontiguousarray(at[:, own]), s[own], information[:, own])
        return found + self._half_log_determinant(information) if self.has_jeffreys else found

    def _sums(self, at: Array, s: Array, information: Array) -> Array:
        total = np.zeros(s.size)
        for place, piece in enumerate(self.rows.pieces):
            own = np.zeros(s.size)
            for k in blocks(piece.weight.size, min(_CELLS // s.size, 4096)):
                arguments = self._residuals(piece, k, at, s)
                if self.has_jeffreys and piece.information is not None:
                    weights = piece.information(arguments[0])
                    if s.size == 1:
                        rows = piece.rows[k, :-1]
                        square = rows.T @ (rows * (weights * piece.weight[k, None]))
                        information[:, 0] += square[self._pairs]
                    else:
                        kept = self._kept_products
                        information += (
                            kept[place][:, k] if kept else self._products(piece, k)
                        ) @ weights
                own += piece.weight[k] @ piece.cell(*arguments)
            total += own * np.exp(piece.growth * s) if piece.growth else own
        return total

    def _half_log_determinant(self, packed: Array) -> Array:
        """By Cholesky's method, for all points at once. It fails only where there is no mass."""
        lower = np.empty((self.width, self.width, packed.shape[1]))
        lower[self._pairs] = packed
        for j in range(self.width):
            column = lower[j:, j] - np.einsum("ikn,kn->in", lower[j:, :j], lower[j, :j])
            lower[j:, j] = column / np.sqrt(column[0])
        found = np.log(np.einsum("iin->in", lower)).sum(axis=0)
        return np.where(np.isfinite(found), found, -np.inf)

    def _each_block(self, at: Array, s: Array) -> Iterator[tuple[Piece, Array, tuple[Array, ...]]]:
        for piece in self.rows.pieces:
            for k in blocks(piece.weight.size, _CELLS // NODES.size):
                weight = piece.weight[k] * np.exp(piece.growth * s)
                arguments = tuple(x[:, 0] for x in self._residuals(piece, k, at, s))
                yield replace(piece, weight=weight), piece.rows[k, :-1] * at[-1], arguments

    def slopes(self, coefficients: Array, s: float, spread: Array | None = None) -> Slopes:
        """At a point, or averaged over a normal with the root `spread` around it."""
        at, size = self._at(coefficients[:, None], np.array([s])), self.width
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        third, moving = np.zeros((2, size * (spread is not None), size, size))
        whitening = self.whitening(coefficients) if self.has_jeffreys else None
        for piece, rows, (z, *rest) in self._each_block(at, np.array([s])):
            step = _SMALL_STEP * np.maximum(np.abs(z), 1)
            if spread is not None:
                step = np.maximum(step, np.linalg.norm(rows @ spread, axis=1))
            around = z + step * NODES[:, None]
            if whitening is not None and piece.information is not None:
                white = rows @ whitening
                leverage, weights = np.einsum("ij,ij->i", white, white), piece.information(around)
                if spread is None:
                    # This has the prior's gradient, and is concave.
                    added = weights[NODES.size // 2] * np.log(np.maximum(weights, 1e-300))
                else:
                    added = weights
                    moving += _outer(rows, white, piece.weight * derivatives(weights, step)[0])
                values = piece.cell(around, *rest) + leverage * added / 2
            else:
                values = piece.cell(around, *rest)
            first, second, last = derivatives(values, step) * piece.weight
            gradient += first @ rows
            curvature -= rows.T @ (
                rows * (second if spread is not None else np.minimum(second, 0))[:, None]
            )
            if spread is not None:
                third += _outer(rows, rows, last)
        if spread is None:
            return Slopes(gradient, curvature, None)
        flat = moving.reshape(size, -1)
        return Slopes(gradient, curvature + flat @ flat.T / 2, third)

    def whitening(self, coefficients: Array) -> Array:
        """A root of the inverse of Fisher's information."""
        information, s = np.zeros((self.width, self.width)), np.zeros(1)
        for piece, rows, (z, *_) in self._each_block(self._at(coefficients[:, None], s), s):
            if piece.information is not None:
                information += rows.T @ (rows * (piece.weight * piece.information(z))[:, None])
        sizes, vectors = np.linalg.eigh(np.nan_to_num(information))
        return vectors / np.sqrt(np.maximum(sizes, 1e-16 * sizes[-1] + 1e-300))


def _outer(first: Array, others: Array, weight: Array) -> Array:
    """Σ weight · first ⊗ others ⊗ others, over the rows."""
    return np.array([others.T @ (others * (weight * x)[:, None]) for x in first.T])
