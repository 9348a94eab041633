"""The mean and the standard deviation of a formula, or the verdict that they do not exist.

With d = (formula − centre) / unit, the density is multiplied by (1 + d²)^(k/2). The product has
finite mass exactly when the moment of order k exists, which the integrator decides as it decides
propriety. The moments are then means of bounded functions under the product, so its nodes serve
however heavy the tails are. Two rules with different nodes must agree.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.inference.functions.pieces import Poles, singular_parts
from exactbayes.integration.cubature import cubature
from exactbayes.integration.kernels import At, Estimate, Kernel, named
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices

# Between the two rules, as a share of the standard deviation or of the unit.
_TOLERANCE = 1e-7
# The order of a pole is measured to about this.
_SLACK = 0.02
# Stands for a moment that could be neither found nor shown not to exist.
UNDECIDED = -1.0


@dataclass(frozen=True, eq=False)
class _Tilt(Kernel):
    names: tuple[str, ...]
    formula: Expression
    log_size: Expression
    centre: Floats
    unit: Floats
    order: int = 2
    # 1 or −1 to tilt only where d has that sign.
    side: int = 0

    def involves(self, name: str) -> bool:
        return name in self.names

    def gap(self, at: At, group: Indices) -> tuple[Floats, Floats]:
        """The sign of d, and the log of its size. Where the formula is undefined, d is 0."""
        values = named(at)
        value, unit = evaluate(self.formula, values), self.unit[group]
        gap = (value - self.centre[group]) / unit
        log = np.log(np.abs(gap))
        if not np.isfinite(gap).all():
            log = np.where(np.isfinite(gap), log, evaluate(self.log_size, values) - np.log(unit))
        return np.where(gap < 0, -1.0, 1.0), np.fmax(log, -np.inf)

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        sign, log = self.gap(at, group[:, None])
        found = np.where(sign == -self.side, 0, self.order / 2 * np.logaddexp(0, 2 * log))
        return Estimate(np.where(found < np.inf, found, np.nan), 1e-15 * found)


class Moments:
    """`centre` and `unit` are for every group, and say roughly where the formula's values lie."""

    def __init__(
        self,
        problem: Problem,
        formula: Expression,
        constants: Mapping[str, Floats],
        centre: Floats,
        unit: Floats,
    ) -> None:
        positive = [name for name, axis in problem.axes.items() if np.all(axis.low >= 0)]
        writer = LogWriter(positive, (), wide=True)
        parts = [x for x in dict.fromkeys(singular_parts(formula)) if not writer.never_negative(x)]
        axes = {
            name: axis._replace(kinks=(*axis.kinks, *(x for x in parts if name in names_in(x))))
            for name, axis in problem.axes.items()
        }
        self._problem, self._constants = replace(problem, axes=axes), constants
        self._tilt = _Tilt(names_in(formula), writer.value(formula), writer.log(formula), centre, unit)

    def _tilted(self, tilt: _Tilt, group: Indices) -> Marginals:
        problem = replace(self._problem, kernels=[*self._problem.kernels, tilt])
        fixed = {name: Point.at(x[group]) for name, x in self._constants.items()}
        return Marginals(problem, [Sections(tuple(problem.axes), fixed, group)])

    def of(self, group: Indices, poles: Poles, support: tuple[Floats, Floats]) -> Floats:
        """The means and the standard deviations of these sorted groups, in two rows."""
        found = np.array([np.zeros(group.size), np.full(group.size, UNDECIDED)])
        steepest, is_open = np.maximum(*poles), np.ones(group.size, bool)
        for order in (2, 1):
            if not (k := np.flatnonzero(is_open & (order * steepest < 1 - _SLACK))).size:
                continue
            tilt = replace(self._tilt, order=order)
            tilted = self._tilted(tilt, group[k])
            print(order,tilted.verdict,tilted.error,tilted.integral.scan.ends.tail.verdict[0].T, tilted.integral.scan.ends.u.T, tilted.integral.scan.ends.log.T,tilted.integral.scan.infinite_at)
            is_open[k] = tilted.verdict == Verdict.INFINITE
            if (owner := np.flatnonzero(tilted.is_certain)).size:
                found[:, k[owner]] = self._summed(tilt, tilted, owner)
        if (k := np.flatnonzero(is_open)).size:
            ends = ((x[k] > 1 - _SLACK, np.isinf(end[k])) for x, end in zip(poles, support))
            below, above = (self._diverges(x, group[k], *y) for x, y in zip((-1, 1), ends))
            mean = np.where(below == above, np.nan, np.where(above, np.inf, -np.inf))
            found[:, k] = mean, np.abs(mean)
        return found

    def _diverges(self, side: int, group: Indices, has_pole: Flags, is_unbounded: Flags) -> Flags:
        found = has_pole.copy()
        if (k := np.flatnonzero(is_unbounded & ~has_pole)).size:
            tilt = replace(self._tilt, order=1, side=side)
            found[k] = self._tilted(tilt, group[k]).verdict != Verdict.FINITE
        return found

    def _summed(self, tilt: _Tilt, tilted: Marginals, owner: Indices) -> Floats:
        group, by_rule = tilted.batches[0].group[owner], []
        for is_second in (False, True):
            nodes = cubature(tilted, owner, is_second)
            sign, log = tilt.gap(nodes.at, nodes.group)
            log_weight = nodes.log_weight - tilt.order / 2 * np.logaddexp(0, 2 * log)
            total, first, second = (
                np.bincount(nodes.group, x)[group]
                for x in (
                    np.exp(log_weight),
                    sign * np.exp(log_weight + log),
                    np.exp(log_weight + 2 * log),
                )
            )
            sd = np.sqrt(second / total - (first / total) ** 2)
            by_rule.append([first / total, sd if tilt.order == 2 else np.zeros(group.size)])
        (mean, sd), error = by_rule[0], np.abs(np.subtract(*by_rule)).max(axis=0)
        print(by_rule)
        is_sure = error <= _TOLERANCE * np.maximum(sd, 1)
        sd = tilt.unit[group] * sd if tilt.order == 2 else np.inf
        return np.array([tilt.centre[group] + tilt.unit[group] * mean, np.where(is_sure, sd, UNDECIDED)])
