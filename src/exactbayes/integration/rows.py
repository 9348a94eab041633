"""Kept rows, laid out so that a formula can be summed over them at many points at once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from exactbayes.display import progress
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, names_in
from exactbayes.integration.ordered_rows import OrderedRows
from exactbayes.numerics.arrays import Array, blocks

_CELLS = 1 << 15
_MOST_HINTS = 33


class _Shelf(NamedTuple):
    """Groups of similar size, a row of each array per group, padded with rows of no weight."""

    weight: Array
    columns: dict[str, Array]
    # Formulas of the columns alone, worked out once.
    known: dict[Expression, Array]


class RowTable:
    def __init__(
        self, group: Array, weight: Array, columns: Mapping[str, Array], groups: int
    ) -> None:
        """The rows are sorted by group."""
        sizes = np.bincount(group, minlength=groups)
        starts = np.cumsum(sizes) - sizes
        self.group, self.weight, self.columns = group, weight, columns
        self._ordered: dict[tuple[Expression, Expression], OrderedRows] = {}
        self._shelf_of, self._place = np.frexp(sizes)[1], np.zeros(groups, np.intp)
        self._sizes, self._shelves = sizes, {}
        for shelf in np.unique(self._shelf_of[sizes > 0]):
            members = np.flatnonzero(self._shelf_of == shelf)
            self._place[members] = np.arange(members.size)
            steps = np.arange(sizes[members].max())
            index = starts[members, None] + np.minimum(steps, sizes[members, None] - 1)
            weights = np.where(steps < sizes[members, None], weight[index], 0.0)
            self._shelves[shelf] = _Shelf(weights, {k: x[index] for k, x in columns.items()}, {})
        self._lifted: dict[Expression, tuple[Expression, dict[str, Expression]]] = {}

    def _of_rows(self, shelf: _Shelf, formula: Expression) -> Array:
        if formula not in shelf.known:
            shelf.known[formula] = np.broadcast_to(
                evaluate(formula, shelf.columns), shelf.weight.shape
            )
        return shelf.known[formula]

    def ordered(self, formula: Expression, factor: Expression = ONE) -> OrderedRows:
        """By a formula of the columns, with the weights multiplied by another."""
        if (formula, factor) not in self._ordered:
            x, weight = (evaluate(part, self.columns) for part in (formula, factor))
            self._ordered[formula, factor] = OrderedRows(
                self.group, x, self.weight * weight, self._sizes.size
            )
        return self._ordered[formula, factor]

    def _lift(self, node: Expression, found: dict[str, Expression]) -> Expression:
        """Put a name in the place of each largest part that is of the rows alone."""
        if (names := set(names_in(node))) and names <= self.columns.keys():
            found[name := f"`part {len(found)}"] = node
            return Name(name)
        if isinstance(node, Apply):
            return Apply(
                node.operator, tuple(self._lift(operand, found) for operand in node.operands)
            )
        return node

    def total(
        self, factor: Expression, mixed: Expression, values: Mapping[str, Array], group: Array
    ) -> Array:
        """Σ weight · factor · mixed over the rows of each point's group."""
        if mixed not in self._lifted:
            parts: dict[str, Expression] = {}
            self._lifted[mixed] = self._lift(mixed, parts), parts
        formula, parts = self._lifted[mixed]
        match formula:
            case Apply("abs", (Apply("-", (Name(a), Name(b))),)) if parts and self.group.size:
                row, place = (a, b) if a in parts else (b, a)
                return self.ordered(parts[row], factor).distance(group, values[place])
        used = [name for name in names_in(formula) if name in values]
        result, shelf_of = np.zeros(group.size), self._shelf_of[group]
        for number, shelf in self._shelves.items():
            members = np.flatnonzero(shelf_of == number)
            weights = shelf.weight * self._of_rows(shelf, factor)
            columns = {name: self._of_rows(shelf, part) for name, part in parts.items()}
            if 0 < np.count_nonzero(live := weights.any(axis=0)) < live.size:
                weights, columns = weights[:, live], {k: x[:, live] for k, x in columns.items()}
            for block in blocks(members.size, max(_CELLS // weights.shape[1], 1)):
                k = members[block]
                own = self._place[group[k]] if len(weights) > 1 else slice(None)
                cells = {name: x[own] for name, x in columns.items()}
                terms = evaluate(formula, cells | {name: values[name][k, None] for name in used})
                result[k] = _weighted_sum(terms, weights[own])
                progress.tick(terms.size)
        return result

    @property
    def longest(self) -> int:
        return int(self._sizes.max(initial=0))

    def spread_of(self, formula: Expression) -> Array:
        """Each group's values of a formula: all of them, or evenly spaced ranks. NaN pads."""
        spread = np.full((self._sizes.size, min(self.longest, _MOST_HINTS)), np.nan)
        for number, shelf in self._shelves.items():
            members = np.flatnonzero((self._shelf_of == number) & (self._sizes > 0))
            ordered = np.sort(
                np.where(shelf.weight > 0, self._of_rows(shelf, formula), np.inf), axis=1
            )
            ranks = np.linspace(0, self._sizes[members] - 1, spread.shape[1], axis=1).round()
            spread[members] = np.take_along_axis(ordered, ranks.astype(np.intp), axis=1)
        return spread


def _weighted_sum(terms: Array, weights: Array) -> Array:
    total = np.einsum("ij,ij->i", *np.broadcast_arrays(terms, weights))
    if (k := np.flatnonzero(np.isnan(total))).size:  # perhaps only 0 · ∞
        terms, weights = (x[k] for x in np.broadcast_arrays(terms, weights))
        total[k] = np.where(weights == 0, 0.0, terms * weights).sum(axis=1)
    return total
