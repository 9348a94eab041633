"""A regression given as a design matrix, turned into a model and a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.errors import DataError, ModelError, quote
from exactbayes.families import Argument, Family
from exactbayes.families.regression import Regression
from exactbayes.formulas.linear import Linear
from exactbayes.formulas.tree import ONE, Name, Number
from exactbayes.numerics.arrays import Array, blocks
from exactbayes.numerics.covariances import require_few_columns
from exactbayes.numerics.domains import POSITIVE, as_floats

# Rows are transposed in blocks that stay in the cache.
_BLOCK_CELLS = 1 << 15


class Design(NamedTuple):
    """The first two arguments of `fit`."""

    model: Family
    data: dict[str, Any]


def regression(
    x: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    sigma: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Design:
    """The model `y ~ Normal(b0 + b1*x1 + b2*x2 + ..., sigma)` and its table, for `fit`.

    Args:
        x: the design matrix, with a row per observation. Its columns become x1, x2 and so on.
        y: the responses.
        intercept: whether to add the coefficient b0.
        sigma: the known standard deviation of every row or of each. By default it is unknown.
        names: a name for each column's coefficient, in place of b1, b2 and so on.

    >>> regression([[1, 4], [2, 1], [3, 7]], [2.5, 3.0, 6.1]).model
    y ~ Normal(b0 + b1 * x1 + b2 * x2, sigma)
    """
    matrix, response = as_floats("x", x), as_floats("y", y)
    if matrix.ndim != 2 or not matrix.shape[1] or response.shape != matrix.shape[:1]:
        raise DataError(
            f"x has shape {matrix.shape} and y has shape {response.shape}; they must be "
            "(rows, columns) and (rows,). Write a single column as x[:, None]."
        )
    require_few_columns("x", matrix.shape[1])
    data = {f"x{k}": column for k, column in enumerate(_columns(matrix), 1)}
    labels = [f"b{k}" for k in range(1, len(data) + 1)] if names is None else list(names)
    taken = {"b0"} if intercept else set()
    usable = {x for x in labels if isinstance(x, str) and x and "`" not in x} - taken
    if not len(labels) == len(usable) == len(data):
        raise ModelError(
            f"names = {quote(names)}; it must be {len(data)} distinct names, one for each column "
            "of x, with no backticks. The intercept is b0."
        )
    terms: Linear = {"b0": ONE} if intercept else {}
    terms |= dict(zip(labels, map(Name, data), strict=True))
    spread = Argument("sigma", "sigma", ONE)
    if np.ndim(sigma):  # type: ignore[arg-type]
        spread, data["sigma"] = Argument("sigma", None, Name("sigma")), sigma
    elif sigma is not None:
        spread = Argument("sigma", None, Number(float(POSITIVE.require("sigma", sigma))))
    return Design(Regression.of("y", terms, spread), {"y": response, **data})


def _columns(matrix: Array) -> Array:
    """The transpose, with each column contiguous."""
    if matrix.flags.f_contiguous:
        return matrix.T
    columns = np.empty(matrix.shape[::-1])
    for block in blocks(len(matrix), _BLOCK_CELLS // matrix.shape[1]):
        columns[:, block] = matrix[block].T
    return columns
