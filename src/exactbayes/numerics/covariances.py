"""Checks and square roots of symmetric matrices that may be singular, batched over leading axes."""

from typing import NamedTuple, NoReturn

import numpy as np

from exactbayes.errors import ModelError, show_number
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.triangles import applied, diagonal, inverse, squared_length

MAX_COLUMNS = 200

# Relative to the diagonal: room for a matrix that came from inverting another.
_ASYMMETRY = 1e-8
# Eigenvalues of the correlations. Rounding each entry moves one by about this much a dimension.
_ZERO_EIGENVALUE = 8 * np.finfo(np.float64).eps
_NEGATIVE_EIGENVALUE = -1e-12
_CLEARLY_POSITIVE = 1e-10


def require_few_columns(what: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise ModelError(
            f"{what} has {count:,} columns and the limit is {MAX_COLUMNS}, since time and memory "
            "grow with their square. Leave some out."
        )


def first_position(wrong: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(wrong), np.shape(wrong))))


def show_position(position: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, position))}]" if position else ""


def asymmetric(matrices: Array) -> Array:
    """Which entries differ from their mirror images."""
    wrong = matrices != matrices.mT
    if wrong.any():
        sizes = np.sqrt(_ASYMMETRY * np.abs(diagonal(matrices)))
        wrong = np.abs(matrices - matrices.mT) > sizes[..., None] * sizes[..., None, :]
    return wrong


def require_symmetric(name: str, matrices: Array) -> None:
    if (wrong := asymmetric(matrices)).any():
        *batch, row, column = first_position(wrong)
        here, there = (
            f"{name}{show_position(at)} = {show_number(matrices[at])}"
            for at in ((*batch, row, column), (*batch, column, row))
        )
        raise ModelError(f"{here} but {there}; the matrix must be symmetric. Make them equal.")


def cholesky(matrices: Array) -> Array:
    """The upper R with RᵀR = matrix. Unlike LAPACK's, it gives NaN for one that is not definite."""
    upper = np.zeros_like(matrices)
    with np.errstate(all="ignore"):
        for j in range(matrices.shape[-1]):
            earlier = applied(upper[..., :j, j:].mT, upper[..., :j, j])
            row = matrices[..., j, j:] - earlier
            upper[..., j, j:] = row / np.sqrt(row[..., :1])
    return upper


class Roots(NamedTuple):
    """Rows whose cross products are a matrix, and rows for its inverse and its null space."""

    root: Array
    # Takes a point of the matrix's range to independent parts of unit variance.
    whitening: Array
    # Spans the directions that the matrix takes to 0. Spare rows are 0.
    null: Array
    singular: Array
    indefinite: Array

    @classmethod
    @np.errstate(all="ignore")
    def of_triangle(cls, root: Array) -> "Roots":
        """For a matrix that is known to be definite."""
        flags = (np.zeros(root.shape[:-2], bool) for _ in range(2))
        return cls(root, inverse(root).mT, np.zeros_like(root), *flags)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, matrices: Array) -> "Roots":
        """Rank is judged on the correlations, so it does not depend on any coordinate's unit."""
        roots = cls.of_triangle(cholesky(matrices))
        # The sum of the variance inflation factors is at least 1 over the least eigenvalue.
        inflation = (squared_length(roots.whitening.mT) * diagonal(matrices)).sum(-1)
        if (doubtful := ~(inflation < 1 / _CLEARLY_POSITIVE)).any():
            for whole, part in zip(roots, _by_eigenvalues(matrices[doubtful]), strict=True):
                whole[doubtful] = part
        return roots


def _by_eigenvalues(matrices: Array) -> Roots:
    size, variances = matrices.shape[-1], diagonal(matrices)
    varies = variances > 0
    units = np.sqrt(np.where(varies, variances, 1.0))[:, None, :]
    # An eigenvalue that no correlations can have keeps a constant coordinate apart from the rest.
    marked = (size + 2) * np.eye(size) * ~varies[:, None, :]
    values, vectors = np.linalg.eigh(np.clip(matrices / units / units.mT, -2, 2) + marked)
    stray = ((matrices != 0) & ~varies[:, None, :]).any((1, 2))
    indefinite = stray | (values[:, 0] < _NEGATIVE_EIGENVALUE)
    zero = ((values <= _ZERO_EIGENVALUE * size) | (values > size + 1))[..., None]
    widths, rows = np.sqrt(np.where(zero, 1.0, values[..., None])), vectors.mT
    soft = rows * ~zero * varies[:, None, :]
    null = rows * zero / units
    return Roots(soft * widths * units, soft / widths / units, null, zero.any((1, 2)), indefinite)


def require_covariance(name: str, matrices: Array, definite: bool) -> Roots:
    require_symmetric(name, matrices)
    roots = Roots.of(matrices)
    if roots.indefinite.any():
        refuse_indefinite(name, matrices, first_position(roots.indefinite))
    if definite and roots.singular.any():
        raise ModelError(
            f"{name}{show_position(first_position(roots.singular))} is singular; it must be "
            "positive definite. Leave out a coordinate that the others determine."
        )
    return roots


def refuse_indefinite(name: str, matrices: Array, position: tuple[int, ...]) -> NoReturn:
    least = np.linalg.eigvalsh(matrices[position])[0]
    raise ModelError(
        f"{name}{show_position(position)} is indefinite, with the eigenvalue {least:.6g}; none may "
        "be below 0. Check for a negative diagonal, or a correlation beyond ±1."
    )
