"""The mean and the standard deviation of a formula, or the verdict that they do not exist.

With d = (formula − centre) / unit, the moment of order k is infinite if the formula has a pole of
order 1/k or more, or if |d|^k times the density is beyond all floats anywhere on a grid that
reaches every scale, or stays level along a ray, however low. Otherwise it is a sum over the
posterior's nodes, where two rules agree on it and their outermost nodes add nothing.

Failing that, the density is multiplied by (1 + d²)^(k/2), and the integrator decides whether the
product has finite mass. The moments are means of bounded functions under that product, so its
nodes serve however heavy the tails are.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.kinks import is_kinked
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.inference.functions.pieces import singular_parts
from exactbayes.inference.functions.variables import Variables
from exactbayes.integration.cubature import Cubature, cubature
from exactbayes.integration.kernels import At, Estimate, Kernel, named
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Sections
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices

# Stands for the sd where the moments could be neither found nor shown not to exist.
UNDECIDED = -1.0
# Between the two rules, as a share of the standard deviation.
_TOLERANCE = 2e-8
# The order of a pole is measured to about this.
_SLACK = 0.02
# Nodes lighter than this lie at the edge of what a rule covers.
_LOG_EDGE_WEIGHT = -30.0
# An integrand this high makes the sd larger than any float, however narrow its peak is.
_LOG_BEYOND_FLOATS = 2000.0
_MOST_GROWTH = 5.0
_OUTWARD = np.array([1, 2, 3, 4.5, 6, 9, 13, 20, 35, 100, 300, 690, 1e4, 1e7, 1e10])
_PROBES = np.r_[-_OUTWARD[::-1], 0, _OUTWARD]
# Equal steps along a ray. The change over one that counts as none, and the most with rounding.
_ALONG, _LEVEL, _MOST_SLACK = np.array([100.0, 300, 500]), 1e-4, 0.5
# Rays start off the round numbers, where a ridge that narrows as it goes might lie.
_ASIDE = 0.0137


@dataclass(frozen=True, eq=False)
class _Tilt(Kernel):
    names: tuple[str, ...]
    formula: Expression
    log_size: Expression
    constants: Mapping[str, Floats]
    centre: Floats
    unit: Floats
    order: int = 0
    # 1 or −1 to tilt only where d has that sign.
    side: int = 0

    def involves(self, name: str) -> bool:
        return name in self.names

    def gap(self, at: At, group: Indices) -> tuple[Floats, Floats]:
        """The sign of d, and the log of its size. Where the formula is undefined, d is 0."""
        values = named(at) | {name: x[group] for name, x in self.constants.items()}
        gap = (evaluate(self.formula, values) - self.centre[group]) / self.unit[group]
        log = np.log(np.abs(gap))
        if not np.isfinite(gap).all():
            far = evaluate(self.log_size, values) - np.log(self.unit[group])
            log = np.where(np.isfinite(gap), log, far)
        return np.where(gap < 0, -1.0, 1.0), np.fmax(log, -np.inf)

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        sign, log = self.gap(at, group[:, None])
        found = np.where(sign == -self.side, 0, self.order / 2 * np.logaddexp(0, 2 * log))
        return Estimate(np.where(found < np.inf, found, np.nan), 1e-15 * found)


class Moments:
    """`centre` and `unit` are for every group, and say roughly where the formula's values lie."""

    def __init__(
        self,
        variables: Variables,
        formula: Expression,
        constants: Mapping[str, Floats],
        centre: Floats,
        unit: Floats,
    ) -> None:
        self._variables, self._problem = variables, variables.density
        formula = variables.in_density(formula)
        positive = [name for name, axis in self._problem.axes.items() if np.all(axis.low >= 0)]
        writer = LogWriter(positive, (), wide=True)
        self._kinks = [x for x in singular_parts(formula) if not writer.never_negative(x)]
        # Two rules may agree on a corner that both have missed.
        self._is_smooth = not is_kinked(formula)
        written = writer.value(formula), writer.log(formula)
        self._tilt = _Tilt(names_in(formula), *written, constants, centre, unit)

    def of(self, group: Indices, poles: Floats, is_unbounded: Flags) -> Floats:
        """The means and the standard deviations of these sorted groups, in two rows.

        The other arguments are as (below or above, group). `poles` are the greatest orders.
        """
        found = np.array([np.zeros(group.size), np.full(group.size, UNDECIDED)])
        is_open, infinite = np.ones(group.size, bool), self._diverges(group)
        for order in (2, 1):
            infinite[order - 1] |= order * poles > 1 - _SLACK
            k = np.flatnonzero(is_open & ~infinite[order - 1].any(axis=0))
            is_open[k] = False
            if k.size and self._is_smooth and (nodes := self._variables.nodes(group[k])):
                found[:, k] = self._summed(self._tilt, nodes, group[k], order)
            if (k := k[found[1, k] == UNDECIDED]).size:
                found[:, k], is_open[k] = self._by_tilting(group[k], order)
        sides = infinite[0]
        for side, own, other, may in zip((-1, 1), sides, sides[::-1], is_unbounded, strict=True):
            if (k := np.flatnonzero(is_open & may & ~own)).size:
                # One side or the other must diverge, so this may be the only one left.
                is_last = ~other[k] & (~is_unbounded[int(side < 0), k] | (side > 0))
                own[k] = is_last | ~self._is_finite(side, group[k], ~is_last)
        mean = np.where(sides[0] == sides[1], np.nan, np.where(sides[1], np.inf, -np.inf))
        return np.where(is_open, [mean, np.abs(mean)], found)

    def _diverges(self, group: Indices) -> Flags:
        """As (order − 1, below or above, group)."""
        names, at, log = tuple(self._problem.axes), {}, -self._variables.log_mass(group)[:, None]
        grid, ways = (np.meshgrid(*[x] * len(names)) for x in (_PROBES, [-1, 0, 1]))
        for k, name in enumerate(names):
            whole = self._problem.layout(name).whole.take(group[:, None])
            start = np.nan_to_num(whole.position(whole.centre), posinf=0, neginf=0)
            rays = start + _ASIDE * (k + 1) + np.outer(ways[k], _ALONG).ravel()
            u = np.hstack([np.tile(grid[k].ravel(), (group.size, 1)), rays])
            at[name], log_jacobian = whole.point_and_jacobian(u.clip(*whole.reach()))
            log = log + log_jacobian
        density, noise = self._problem.log_density(at, group)
        sign, size = self._tilt.gap(at, group[:, None])
        ends = grid[0].size + _ALONG.size * (np.flatnonzero(np.any(ways, axis=0)) + 1) - 1
        found, slack = [], _LEVEL + 4 * np.broadcast_to(noise, log.shape)[:, ends]
        for order in (1, 2):
            height = np.where(size < np.inf, log + density + order * size, np.nan)
            is_over = height - 4 * noise > _LOG_BEYOND_FLOATS
            first, second = (height[:, ends - k] - height[:, ends - k - 1] for k in (1, 0))
            is_level = (second > -slack) & (np.abs(second - first) < slack)
            is_over[:, ends] |= is_level & (slack < _MOST_SLACK)
            found.append([(is_over & (sign == side)).any(axis=1) for side in (-1, 1)])
        return np.logical_or.accumulate(found)

    def _tilted(self, tilt: _Tilt, group: Indices) -> Marginals:
        axes = {
            name: x._replace(kinks=(*x.kinks, *(k for k in self._kinks if name in names_in(k))))
            for name, x in self._problem.axes.items()
        }
        problem = replace(self._problem, axes=axes, kernels=[*self._problem.kernels, tilt])
        fixed = {name: Point.at(x[group]) for name, x in tilt.constants.items()}
        return Marginals(problem, [Sections(tuple(axes), fixed, group)])

    def _is_finite(self, side: int, group: Indices, is_wanted: Flags) -> Flags:
        """Whether the part of the mean on this side of the centre is known to be."""
        found = np.zeros(group.size, bool)
        if is_wanted.any():
            tilted = self._tilted(replace(self._tilt, order=1, side=side), group[is_wanted])
            try:
                found[is_wanted] = tilted.verdict == Verdict.FINITE
            except AccuracyError:
                return found
        return found

    def _by_tilting(self, group: Indices, order: int) -> tuple[Floats, Flags]:
        """The two moments, and whether that of this order is infinite."""
        found = np.array([np.zeros(group.size), np.full(group.size, UNDECIDED)])
        tilted = self._tilted(tilt := replace(self._tilt, order=order), group)
        try:
            # Where the moment is many units, the bulk holds too little of the tilted mass to show.
            growth = np.zeros(tilt.unit.size)
            log_ratio = tilted.integral.log_mass - self._variables.log_mass(group)
            growth[group] = np.where(tilted.is_certain, log_ratio / order, 0)
            if growth.max() > _MOST_GROWTH:
                tilt = replace(tilt, unit=tilt.unit * np.exp(growth))
                tilted = self._tilted(tilt, group)
            if (owner := np.flatnonzero(tilted.is_certain)).size:
                nodes = partial(cubature, tilted, owner)
                found[:, owner] = self._summed(tilt, nodes, group[owner], order)
            return found, tilted.verdict == Verdict.INFINITE
        except AccuracyError:
            return found, np.zeros(group.size, bool)

    @staticmethod
    def _summed(
        tilt: _Tilt, rule: Callable[[bool], Cubature], group: Indices, order: int
    ) -> Floats:
        by_rule = []
        for nodes in map(rule, (False, True)):
            sign, log = tilt.gap(nodes.at, nodes.group)
            weight = nodes.log_weight
            weight = weight - tilt.order / 2 * np.logaddexp(0, 2 * log) if tilt.order else weight
            terms = np.exp(weight), sign * np.exp(weight + log), np.exp(weight + order * log)
            at_edge = terms[2] * (nodes.log_weight < _LOG_EDGE_WEIGHT)
            total, *sums = (np.bincount(nodes.group, x)[group] for x in (*terms, at_edge))
            mean, highest, of_edge = np.array(sums) / total
            spread = np.sqrt(highest - mean**2) if order == 2 else highest
            by_rule.append([mean, spread * (order == 2), spread, of_edge / highest])
        mean, sd, spread, of_edge = by_rule[0]
        error = np.abs(np.subtract(by_rule[0], by_rule[1])[:2]).max(axis=0)
        is_sure = (error <= _TOLERANCE * spread) & (of_edge < _TOLERANCE)
        unit = tilt.unit[group]
        sd = np.where(is_sure, unit * sd if order == 2 else np.inf, UNDECIDED)
        return np.array([tilt.centre[group] + unit * mean, sd])
