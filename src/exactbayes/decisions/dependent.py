"""Arms of a hierarchical posterior, which are independent only given the hyperparameters.

P(best) and the loss are integrated at each node of those, on panels that the arms share, and then
averaged. The tables, and the error of about 1e-8, are those of `Pairs`.
"""

import numpy as np

from exactbayes.decisions.margins import Margin
from exactbayes.decisions.others import log_of_others
from exactbayes.inference.methods.base import Solution
from exactbayes.inference.methods.hierarchy.method import Hierarchic
from exactbayes.inference.methods.hierarchy.pairs import BELLS_AT_A_TIME, EDGES, Pairs, on_panels
from exactbayes.numerics.arrays import Floats, Indices, blocks


class Dependent(Pairs):
    def __init__(self, solution: Solution, name: str) -> None:
        assert isinstance(solution, Hierarchic)
        super().__init__(solution.conditionals, solution.component_names()[0], name)

    def best_and_loss(self, rows: Indices, top: Indices, higher: bool) -> tuple[Floats, Floats]:
        """P(best) for each of `rows`, an experiment to a line, and the loss of the arm at `top`."""
        best, loss, count = np.zeros(rows.shape), np.zeros(len(rows)), rows.shape[1]
        weights, sign = self._nodes.weights, 1 if higher else -1
        for line, arms in enumerate(rows):
            for block in blocks(weights.size, BELLS_AT_A_TIME // count + 1):
                tables = self._tables(arms, np.arange(weights.size)[block])
                marks = sign * tables.at(np.arange(tables.mode.size), EDGES)[:, ::sign]
                # Rounding each mark to its own arm's scale lets arms that are alike share edges.
                step = 2 ** np.floor(np.log2(np.gradient(marks, axis=1)))
                marks[:, 1:-1] = (np.round(marks / step) * step)[:, 1:-1]
                for node, weight in enumerate(weights[block]):
                    own = node * count + np.arange(count)
                    ends = marks[own[top[line]], 0], marks[own, -1].max()
                    kept = np.flatnonzero(marks[own, -1] > ends[0])
                    inner = marks[own[kept], 1:-1] if count > 8 else marks[own[kept]]
                    u, widths = on_panels(np.unique(np.append(inner, ends).clip(*ends)))
                    below, density = tables.read(own[kept], sign * u[None])
                    worse = np.maximum(below if higher else 1 - below, 1e-300)
                    others = log_of_others(worse[None], 1 - worse[None])[0]
                    best[line, kept] += weight * (density * np.exp(others)) @ widths
                    leader = np.searchsorted(kept, top[line])
                    regret = -worse[leader] * np.expm1(others[leader]) * self._value(sign * u)[1]
                    loss[line] += weight * regret @ widths
        return best / best.sum(axis=1, keepdims=True), loss

    def rough_density(self, pair: Indices, x: Floats) -> Floats:
        coarse = Pairs(self._nodes.coarse(), self._parameter, self._name)
        return np.asarray(coarse.below(pair[None], False, x)[1, 0])

    def contrasts(
        self, pairs: Indices, margin: Margin, higher: bool, tail: float, in_logs: bool
    ) -> Floats:
        """The columns of `estimates.contrasts`."""
        below = self.below(pairs, margin.is_relative, np.array([margin.threshold(higher)]))[0].clip(
            0, 1
        )
        ratio = np.arange(3 if in_logs else 6) >= 3
        ends = self.quantiles(pairs, ratio, np.resize([tail, 1 - tail, 0.5], ratio.size)) - ratio
        return np.hstack(
            [1 - below if higher else below, ends, *([np.expm1(ends)] if in_logs else [])]
        )
