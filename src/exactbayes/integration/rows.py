"""Kept rows, laid out so that a formula can be summed over them at many points at once."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from exactbayes.display import progress
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.intervals import Interval
from exactbayes.formulas.tree import Expression
from exactbayes.integration.batches import keys, spans
from exactbayes.numerics.arrays import Floats, Indices, blocks

# Rows times points, so that the work arrays stay in the cache.
_CELLS = 1 << 15
# Groups are padded to a common size if they differ by less than this factor.
_PADDING = 1.25
_BEFORE_AND_AFTER = np.repeat([-np.inf, np.inf], 2)[:, None, None]

# From the rows' values, shaped (rows, lines, 1), and some of the lines, to arrays of terms.
Summand = Callable[[dict[str, Floats], Indices | slice], Sequence[Floats]]


class _Block(NamedTuple):
    """Groups of similar size, as (row, group). A short one has its last row in several shares."""

    row: Indices
    weight: Floats
    # Formulas of the columns, worked out once.
    known: dict[str, Floats]


class Rows:
    def __init__(
        self, group: Indices, weight: Floats, columns: Mapping[str, Floats], groups: int
    ) -> None:
        """The rows are sorted by group, and their weights are positive."""
        self.group, self.weight, self.columns = group, weight, columns
        self.sizes = np.bincount(group, minlength=groups)
        self._starts = np.cumsum(self.sizes) - self.sizes

    @classmethod
    def distinct(
        cls,
        group: Indices,
        weight: Floats,
        columns: Mapping[str, Floats],
        groups: int,
        parts: Collection[Expression] = (),
    ) -> "Rows":
        """Sorted by group and then by value, with equal rows joined.

        With `parts`, rows are equal if those formulas of the columns are.
        """
        values = [evaluate(x, columns) for x in parts] or list(columns.values())
        order = np.argsort(values[0]) if len(values) == 1 else np.lexsort([group, *values])
        if groups > 1:
            order = order[np.argsort(group[order], kind="stable")]
        group, *values = (x[order] for x in (group, *values))
        is_new = np.ones(order.size, bool)
        is_new[1:] = np.logical_or.reduce([x[1:] != x[:-1] for x in (group, *values)])
        first = np.flatnonzero(is_new)
        kept = {name: x[order[first]] for name, x in columns.items()}
        return cls(group[first], np.add.reduceat(weight[order], first), kept, groups)

    @cached_property
    def _layout(self) -> tuple[Indices, Indices, dict[int, _Block]]:
        """Each group's block and its place there, and the blocks. A group with no rows has −1."""
        block_of = np.ceil(np.log(np.maximum(self.sizes, 1 / _PADDING)) / np.log(_PADDING))
        block_of = np.where(self.sizes > 0, block_of, -1).astype(np.intp)
        place, found = np.zeros(self.sizes.size, np.intp), {}
        for number in set(block_of.tolist()) - {-1}:
            members = np.flatnonzero(block_of == number)
            place[members], last = np.arange(members.size), self.sizes[members] - 1
            rank = np.arange(last.max() + 1)[:, None]
            index = self._starts[members] + np.minimum(rank, last)
            shares = np.where(rank < last, 1, rank.size - last)
            found[number] = _Block(index, self.weight[index] / shares, {})
        return block_of, place, found

    def totals(
        self,
        summand: Summand,
        parts: Mapping[str, Expression],
        group: Indices,
        shape: tuple[int, int],
    ) -> Floats:
        """Σ weight · term over each line's rows, as (term, line, point).

        `parts` are the formulas of the columns that the summand reads. `shape` is the number of
        its terms, and the number of points on each line.
        """
        result = np.zeros((shape[0], group.size, shape[1]))
        block_of, place, layout = self._layout
        is_one_block = len(layout) == 1 and bool(self.sizes.all())
        for number, block in layout.items():
            for name in parts.keys() - block.known.keys():
                block.known[name] = evaluate(parts[name], self.columns)[block.row][..., None]
            members = None if is_one_block else np.flatnonzero(block_of[group] == number)
            count, length = group.size if members is None else members.size, len(block.row)
            for some in blocks(count, max(_CELLS // (length * shape[1]), 1)) if count else ():
                lines = some if members is None else members[some]
                own = place[group[lines]] if block.row.shape[1] > 1 else slice(None)
                for rows in blocks(length, max(_CELLS // shape[1], 1)):
                    cells = {name: block.known[name][rows, own] for name in parts}
                    weight = block.weight[rows, own]
                    for total, terms in zip(result, summand(cells, lines), strict=True):
                        total[lines] += np.einsum("rlp,rl->lp", terms, weight)
            progress.tick(count * length * shape[1])
        return result

    def of_groups(self, group: Indices) -> tuple[Indices, Indices]:
        """Every row of each of the groups in turn: the position in `group`, and the row's."""
        return spans(self._starts[group], (self._starts + self.sizes)[group])

    def at_ranks(self, formula: Expression, count: int) -> Floats:
        """Each group's values of a formula at evenly spaced ranks. NaN if it has no rows."""
        ordered = np.sort(keys(self.group, evaluate(formula, self.columns))).imag
        ranks = np.rint(np.outer(self.sizes - 1, np.linspace(0, 1, count))).astype(np.intp)
        found = ordered.take(self._starts[:, None] + ranks, mode="clip")
        return np.where(self.sizes[:, None] > 0, found, np.nan)


class Distances:
    """Σ weight · |x − θ| over a group's rows, from running sums, in logarithmic time."""

    def __init__(self, rows: Rows, formula: Expression) -> None:
        x = evaluate(formula, rows.columns)
        order = np.lexsort((x, rows.group))
        x, weight, self._keys = x[order], rows.weight[order], keys(rows.group, x[order])
        self._stops = np.cumsum(rows.sizes)
        self._centre = x.take(self._stops - (rows.sizes + 1) // 2, mode="clip")
        terms = np.array([weight, weight * (x - self._centre[rows.group])], np.longdouble)
        self._sums = _running_sums(terms, self._stops).astype(np.float64)

    def total(self, group: Indices, origin: Floats, offset: Floats) -> Floats:
        rank = np.searchsorted(self._keys, keys(group, np.nan_to_num(origin + offset)))
        whole = self._sums[:, self._stops[group] + group]
        weight, moment = whole - 2 * self._sums[:, rank + group]
        distance = (origin - self._centre[group]) + offset
        return np.asarray(moment - np.where(weight == 0, 0, weight * distance))


class Sides:
    """The rows on each side of a change point, as two with the same mean and variance.

    These four stand for all in a term that is at most quadratic in its one `other` column.
    """

    def __init__(self, rows: Rows, parameter: str, time: str, other: str | None) -> None:
        self.parameter, self._time, self._other = parameter, time, other
        order = np.lexsort((rows.columns[time], rows.group))
        self._keys, stops = keys(rows.group, rows.columns[time][order]), np.cumsum(rows.sizes)
        y = rows.columns[other][order] if other else np.zeros(order.size)
        self._centre = y.take(stops - 1, mode="clip").astype(np.longdouble)
        terms = rows.weight[order] * (y - self._centre[rows.group]) ** np.arange(3)[:, None]
        group = np.arange(stops.size).repeat(rows.sizes + 1)
        self._sums = before = _running_sums(terms, stops)
        after = before[:, stops[group] + group] - before
        self._pairs = np.hstack([self._pair(x, group) for x in (before, after)])

    def _pair(self, sums: np.ndarray, group: Indices) -> Floats:
        """From Σ weight · yᵏ for k up to 2: the two values, and then their weights."""
        mean, square = sums[1:] / np.where(sums[0] > 0, sums[0], 1)
        centre, sd = self._centre[group] + mean, np.sqrt(np.maximum(square - mean**2, 0))
        return np.array([[centre - sd, centre + sd], [sums[0] / 2] * 2], float)

    def _rank(self, group: Indices, value: Floats, side: Literal["left", "right"]) -> Indices:
        return np.searchsorted(self._keys, keys(group[:, None], value), side) + group[:, None]

    def _columns(self, time: Floats, values: Floats) -> dict[str, Floats]:
        return {self._time: time} | ({self._other: values} if self._other else {})

    def around(
        self, group: Indices, origin: Floats, offset: Floats
    ) -> tuple[dict[str, Floats], Floats]:
        """The columns and the weights, as (row, line, point)."""
        value = np.nan_to_num(origin + offset)
        # A value that has rounded onto a row's time is still on its own side of it.
        value = np.where((origin - value) + offset > 0, np.nextafter(value, np.inf), value)
        values, weights = self._pairs.take(self._rank(group, value, "left"), axis=2)
        return self._columns(_BEFORE_AND_AFTER, values), weights

    def bounds(
        self, summand: Summand, parts: Mapping[str, Expression], group: Indices, span: Interval
    ) -> Floats:
        """The sums of a low, a high and a hidden part, while the change point is in the span."""
        start, stop = self._rank(group, span.low, "left"), self._rank(group, span.high, "right")
        inside = self._pair(self._sums[:, stop] - self._sums[:, start], group[:, None])
        values, weights = np.hstack([self._pairs[:, :2, start], self._pairs[:, 2:, stop], inside])
        time = np.vstack([_BEFORE_AND_AFTER + 0 * span.low, [span.low / 2 + span.high / 2] * 2])
        cells = {name: evaluate(x, self._columns(time, values)) for name, x in parts.items()}
        found = np.array(np.broadcast_arrays(*summand(cells, slice(None)), weights)[:3])
        if self._other:  # Each row inside has one of two squares: at least 0, and at most both.
            found[0, 4:], found[1, 4:] = (
                2 * np.minimum(found[0, 4:], 0),
                2 * np.maximum(found[1, 4:], 0),
            )
        # The jumps are there even if they happen to leave this pair's terms the same.
        found[2, 4:] += 1
        return np.asarray(np.where(weights > 0, weights * found, 0).sum(axis=1))


def _running_sums(terms: np.ndarray, stops: Indices) -> np.ndarray:
    """Each group's start afresh from 0, so that no group swamps another."""
    parts = np.split(terms, stops[:-1], axis=1)
    return np.hstack([np.cumsum(np.pad(part, ((0, 0), (1, 0))), axis=1) for part in parts])
