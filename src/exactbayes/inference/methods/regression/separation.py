"""The directions in which a regression's coefficients can run off at no cost in likelihood.

They are a cone: E·d = 0 for rows whose likelihood falls on both sides, and A·d ≤ 0 for the others.
Under flat priors the posterior is proper exactly when the cone is {0} (Albert and Anderson, 1984;
Chen and Shao, 2001). By Stiemke's lemma, either some positive weights make the rows of A sum to
zero, or a direction makes one of them negative. Non-negative least squares finds one or the other.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.regression.likelihood import COLLINEAR
from exactbayes.inference.methods.regression.rows import triangle
from exactbayes.numerics.arrays import Array

# Rows and directions have length 1, and their product is 0 if it is below this.
_ROUNDING = 1e-10
# If this many rows for each column leave no direction, neither do all of them.
_FIRST_ROWS = 100
# An entry of a direction below this is rounding.
_NIL = 1e-7


class Cone(NamedTuple):
    # Columns that span it, in units in which every coefficient's column has length 1.
    span: Array
    # Which rows of A some direction makes negative.
    is_strict: Array

    @property
    def dimensions(self) -> int:
        return int(self.span.shape[1])

    @property
    def moves(self) -> Array:
        """Which coefficients can run off."""
        return np.linalg.norm(self.span, axis=1) > _NIL


def null_space(rows: Array) -> Array:
    _, sizes, vectors = np.linalg.svd(triangle(rows))
    return vectors[sizes < COLLINEAR].T


def cone(equalities: Array, inequalities: Array) -> Cone:
    basis, is_strict = null_space(equalities), np.zeros(len(inequalities), bool)
    if not basis.size:
        return Cone(basis, is_strict)
    rows = inequalities @ basis
    is_open = np.linalg.norm(rows, axis=1) > _ROUNDING * np.linalg.norm(inequalities, axis=1)
    while is_open.any():
        own = rows[is_open]
        some = own[:: max(len(own) // (_FIRST_ROWS * basis.shape[1]), 1)]
        is_enough = len(some) < len(own) and null_space(some).shape == null_space(own).shape
        if is_enough and not _negative(some).any():
            break
        if not (found := _negative(own)).any():
            break
        k = np.flatnonzero(is_open)[found]
        is_strict[k], is_open[k] = True, False
    return Cone(basis @ null_space(rows[is_open]), is_strict)


def _negative(rows: Array) -> Array:
    """The rows that one direction makes negative while it makes none positive."""
    _, sizes, vectors = np.linalg.svd(triangle(rows))
    is_kept = sizes > COLLINEAR * sizes[0]
    rows = rows @ (vectors[is_kept].T / sizes[is_kept])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    total = rows.sum(axis=0)
    extra = nnls(rows.T, -total, maxiter=100 * rows.shape[1] + 100)[0]
    direction = -(total + extra @ rows)
    if (length := np.linalg.norm(direction)) < 1e-13 * (len(rows) + extra.sum()):
        return np.zeros(len(rows), bool)
    products = rows @ (direction / length)
    if products.max() > 100 * _ROUNDING:
        raise AccuracyError(
            "the rows are within rounding of being separated, so it cannot be told whether the "
            "posterior is proper. Give the coefficients proper priors."
        )
    return products < -100 * _ROUNDING
