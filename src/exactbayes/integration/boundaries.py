"""Where, along one parameter, a limit starts to hold or a formula of several passes through 0."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Expression
from exactbayes.integration.kernels import At, Gap, named
from exactbayes.integration.transforms import Lines, Point
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import first_change

_PROBES = np.sinh(np.linspace(-6.5, 6.5, 53))


class Sections(NamedTuple):
    """The values of `name` from low to high, with the `fixed` ones held: an entry for each."""

    name: str
    fixed: At
    group: Array
    low: Array
    high: Array
    centre: Array
    unit: Array

    def _probes(self) -> Array:
        lines = Lines(
            *(x[:, None] for x in (self.group, self.low, self.high, self.centre, self.unit))
        )
        return lines.point(np.broadcast_to(_PROBES, (self.group.size, _PROBES.size))).value

    def _at(self, values: Array, k: Array) -> At:
        held = {other: point.take(k[:, None]) for other, point in self.fixed.items()}
        return {**held, self.name: Point.at(values)}

    def crossings(self, formula: Expression) -> Array:
        """The first and last places where the formula changes sign, or NaN."""

        def level(values: Array, k: Array) -> Array:
            return np.broadcast_to(evaluate(formula, named(self._at(values, k))), values.shape)

        values = self._probes()
        levels = level(values, np.arange(self.group.size))
        above, known = levels > 0, ~np.isnan(levels)
        changes = (above[:, 1:] != above[:, :-1]) & known[:, 1:] & known[:, :-1]
        found = np.full((self.group.size, 2), np.nan)
        for column, j in enumerate(_first_and_last(changes)):
            k = np.flatnonzero(changes.sum(axis=1) > column)
            start = above[k, j[k], None]
            found[k, column] = _change(
                lambda x, k=k, start=start: (level(x, k) > 0) != start, values[k], j[k]
            )[0]
        return found

    def narrowed(self, gap: Gap, cuts: Array) -> "Sections":
        """The smallest intervals that hold every value for which the limit is met."""

        def holds(values: Array, k: Array) -> Array:
            met = gap.holds(self._at(values, k), self.group[k, None])
            return np.array(np.broadcast_to(met, values.shape))

        values = self._probes()
        if cuts.size:
            # A window too narrow for the probes lies at a cut or between two.
            cuts = np.sort(cuts, axis=1)
            extra = np.hstack([cuts, (cuts[:, 1:] + cuts[:, :-1]) / 2])
            inside = (extra > self.low[:, None]) & (extra < self.high[:, None])
            values = np.sort(np.hstack([values, np.where(inside, extra, values[:, :1])]), axis=1)
        met = holds(values, np.arange(self.group.size))
        first, last = _first_and_last(met)
        low, high = self.low.copy(), np.where(met.any(axis=1), self.high, self.low)
        if (k := np.flatnonzero(first > 0)).size:
            low[k] = _change(partial(holds, k=k), values[k], first[k] - 1)[1]
        if (k := np.flatnonzero(last < values.shape[1] - 1)).size:
            high[k] = _change(lambda x: ~holds(x, k), values[k], last[k])[0]
        return self._replace(low=low, high=high)


def _first_and_last(flags: Array) -> tuple[Array, Array]:
    return flags.argmax(axis=1), flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1)


def _change(test: Callable[..., Array], values: Array, after: Array) -> tuple[Array, Array]:
    rows = np.arange(after.size)
    return first_change(test, values[rows, after], values[rows, after + 1])
