"""A formula of the unknowns, as a function of the fewest linear combinations of a point."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, substitute
from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.numerics.arrays import Array

# A combination that is this near to the span of others, in the posterior's own units, is in it.
_IN_SPAN = 1e-9


def in_coefficients(formula: Expression, axes: Sequence[Axis]) -> Expression:
    """With each name standing for its axis's ξ."""
    logged = {x.name: Apply("exp", (Name(x.name),)) for x in axes if x.is_logged}
    return _cancelled(substitute(formula, logged))


def _cancelled(node: Expression) -> Expression:
    if not isinstance(node, Apply):
        return node
    match Apply(node.operator, tuple(map(_cancelled, node.operands))):
        case Apply("log", (Apply("exp", (inner,)),)):
            return inner
        case other:
            return other


def as_linear(node: Expression, names: Sequence[str]) -> tuple[Array, float] | None:
    """The factor on each name and the constant, if it holds no other names and is linear."""
    if not set(names_in(node)) <= set(names) or (terms := linear_terms(node, ())) is None:
        return None
    *row, constant = (float(evaluate(terms[x], {})) if x in terms else 0.0 for x in (*names, None))
    return np.array(row), constant


class Reduced:
    """Call it with `rows` @ points. Names that are no unknown are given with the call."""

    def __init__(self, formulas: Sequence[Expression], axes: Sequence[Axis], root: Array) -> None:
        self._axes, self._root = axes, root
        self._plain = [x.name if x.is_plain else "" for x in axes]
        self.rows = np.empty((0, len(axes)))
        # For each new name: its factors on the rows, a constant, and an axis to go through.
        self._sums: dict[str, tuple[Array, float, Axis | None]] = {}
        self.formulas = [self._rewritten(in_coefficients(x, axes)) for x in formulas]

    def _rewritten(self, node: Expression) -> Expression:
        names = names_in(node)
        if not (used := [k for k, x in enumerate(self._axes) if x.name in names]):
            return node
        if (linear := as_linear(node, self._plain)) is not None:
            return self._named(*linear, None)
        if isinstance(node, Apply):
            return Apply(node.operator, tuple(map(self._rewritten, node.operands)))
        return self._named(np.eye(len(self._axes))[used[0]], 0.0, self._axes[used[0]])

    def _named(self, row: Array, constant: float, axis: Axis | None) -> Name:
        known, own = self.rows @ self._root, row @ self._root
        factors = np.linalg.lstsq(known.T, own)[0] if known.size else np.empty(0)
        if np.linalg.norm(own - factors @ known) > _IN_SPAN * np.linalg.norm(own):
            # A multiple of one unknown shares that unknown's row, and so its distribution.
            size = row.sum() if np.count_nonzero(row) == 1 else 1.0
            self.rows, factors = np.vstack([self.rows, row / size]), np.r_[0 * factors, size]
        self._sums[name := f"`sum {len(self._sums)}"] = factors, constant, axis
        return Name(name)

    def values(self, projected: Array) -> dict[str, Array]:
        found = {}
        for name, (factors, constant, axis) in self._sums.items():
            total = factors @ projected[: factors.size] + constant
            found[name] = total if axis is None else axis.coefficient(total)
        return found

    def __call__(self, projected: Array, known: Mapping[str, Any] | None = None) -> Array:
        """The first formula."""
        return evaluate(self.formulas[0], {**self.values(projected), **(known or {})})
