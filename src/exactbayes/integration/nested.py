"""Integrate a product of kernels over its parameters, one inside another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from exactbayes.display import progress
from exactbayes.errors import show_number
from exactbayes.formulas.tree import Expression, Name, names_in
from exactbayes.integration.boundaries import Sections
from exactbayes.integration.ends import Verdict
from exactbayes.integration.integral import Integral
from exactbayes.integration.kernels import At, FormulaKernel, Kernel
from exactbayes.integration.ordered_rows import OrderedRows
from exactbayes.integration.scan import Scan
from exactbayes.integration.transforms import Point, split
from exactbayes.numerics.arrays import Array, blocks

_INNER_INTEGRALS = 2000
# An inner integral can look infinite only because its scale has left the floats, as that of log s
# does in a Weibull when the shape is e⁻⁵⁰. A true divergence shows at ordinary values too.
_ORDINARY_LOG = 14.0
_SMALL_SPREAD = 1e-3


class Axis(NamedTuple):
    low: float
    high: float
    # Where the density has a pole, a kink or a jump.
    cuts: tuple[float, ...] = ()
    # Formulas of this parameter and others, at whose zeros it has one too.
    kinks: tuple[Expression, ...] = ()
    # The cuts and ends that only the prior makes, and beside which it stays bounded.
    gentle: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Problem:
    axes: Mapping[str, Axis]
    # The likelihood, if there is one, comes first.
    kernels: Sequence[Kernel]

    def log_density(self, rest: Sequence[str], at: At, group: Array) -> tuple[Array, Array]:
        """With the names in `rest` integrated out: +inf where that diverges, NaN if unknown."""
        if not rest:
            progress.tick(group.size)
            logs, noises = zip(*(kernel.log(at, group) for kernel in self.kernels), strict=True)
            impossible = np.logical_or.reduce([log == -np.inf for log in logs])
            return np.where(impossible, -np.inf, sum(logs)), sum(noises)
        log, noise = np.empty(group.size), np.empty(group.size)
        for block in blocks(group.size, _INNER_INTEGRALS if len(rest) == 1 else 30):
            fixed = {name: point.take(block) for name, point in at.items()}
            inner = self.integrate(rest, fixed, group[block], outermost=False)
            ordinary = np.logical_and.reduce(
                [(np.abs(x.log) < _ORDINARY_LOG) | (x.log == -np.inf) for x in fixed.values()]
            )
            diverges = (inner.verdict == Verdict.INFINITE) & ordinary
            # A peak too narrow for floats may hide any mass, unless the log is huge beside that.
            known = (inner.verdict == Verdict.FINITE) & (
                (inner.error < 0.1) | (np.abs(inner.log_mass) > 1e9)
            )
            log[block] = np.where(known, inner.log_mass, np.where(diverges, np.inf, np.nan))
            noise[block] = np.nan_to_num(inner.noise + inner.error, nan=np.inf)
        return log, noise

    def integrate(self, names: Sequence[str], fixed: At, group: Array, outermost: bool) -> Integral:
        """An integral for each entry of `group`, over names[0] outside the other names."""
        name, rest = names[0], names[1:]
        density = partial(self._along, name, rest, fixed, group)
        offered = [kernel.hints(name).take(group, axis=0, mode="clip") for kernel in self.kernels]
        centre, unit = _centre_and_unit(offered, group.size)
        axis = self.axes[name]
        low, high = np.full(group.size, axis.low), np.full(group.size, axis.high)
        sections = Sections(name, fixed, group, low, high, centre, unit)
        bends = (x for x in axis.kinks if {*fixed, name}.issuperset(names_in(x)))
        cuts = np.hstack([np.tile(axis.cuts, (group.size, 1)), *map(sections.crossings, bends)])
        for gap in (gap for kernel in self.kernels for gap in kernel.limits([*fixed, name])):
            sections = sections.narrowed(gap, cuts)
        low, high, kinks = sections.low, sections.high, None
        if isinstance(likelihood := self.kernels[0], FormulaKernel):
            cuts = np.hstack([cuts, likelihood.poles(name).take(group, axis=0, mode="clip")])
            kinks = likelihood.kinks(name)
        if rest and (rows := offered[0]).size:
            # At a row's own value the inner integral may diverge, and yet leave a mere pole.
            owner, k = np.nonzero((rows > low[:, None]) & (rows < high[:, None]))
            poles = np.full(rows.shape, np.nan)
            finite = density(Point.at(rows[owner, k]), owner)[0] < np.inf
            poles[owner, k] = np.where(finite, np.nan, rows[owner, k])
            cuts = np.hstack([cuts, poles])
        nearest = None if kinks is None else partial(_nearest_row, kinks, group)
        lines = split(low, high, cuts, centre, unit)
        scan = Scan(density, lines, np.hstack(offered), outermost, axis.gentle)
        return Integral(density, scan, group.size, outermost, nearest)

    def _along(
        self, name: str, rest: Sequence[str], fixed: At, group: Array, point: Point, owner: Array
    ) -> tuple[Array, Array]:
        at = {other: value.take(owner) for other, value in fixed.items()}
        return self.log_density(rest, {**at, name: point}, group[owner])

    def symptom(
        self, names: Sequence[str], fixed: At, integral: Integral, owner: int, group: int
    ) -> str:
        """Where and how the mass of an integral with the verdict INFINITE is infinite."""
        scan, shown = integral.scan, Name(names[0])
        line = np.flatnonzero(
            (integral.lines.owner == owner) & (integral.line_verdict == Verdict.INFINITE)
        )[0]
        if not scan.infinite_inside[line]:
            side = 0 if scan.ends[0][0][1].verdict[line] == Verdict.INFINITE else 1
            end, place = scan.ends[side][0][1], integral.lines[1 + side][line]
            behaviour = _behaviour(shown, place, end.slope[line], end.straight[line])
            return f"{behaviour} as {shown} → {_show(place)}"
        point = integral.lines.take([line]).point(scan.first_infinite[[line]])
        if len(names) == 1:
            return f"is infinite at {shown} = {point.value[0]:.6g}"
        at = {**fixed, names[0]: point}
        inner = self.integrate(names[1:], at, np.array([group]), outermost=False)
        return f"{self.symptom(names[1:], at, inner, 0, group)} when {shown} = {point.value[0]:.3g}"


def _centre_and_unit(offered: Sequence[Array], count: int) -> tuple[Array, Array]:
    """From the first kernel that has hints. Rows on a tiny scale would all fall at u = 0."""
    if (hints := next((x for x in offered if x.size), None)) is None:
        return np.zeros(count), np.ones(count)
    hints = np.sort(hints, axis=1)
    spread = np.fmax.reduce(hints, axis=1) - hints[:, 0]
    centre = np.nan_to_num(hints[:, hints.shape[1] // 2])
    return centre, np.where((spread > 0) & (spread < _SMALL_SPREAD), spread, 1.0)


def _nearest_row(rows: OrderedRows, group: Array, owner: Array, value: Array) -> Array:
    return rows.nearest(group[owner], value)


def _show(place: float) -> str:
    return {np.inf: "∞", -np.inf: "-∞"}.get(place) or show_number(float(f"{place:.12g}"))


def _behaviour(name: Name, place: float, slope: float, straight: bool) -> str:
    if abs(slope) > (1e4 if straight else 1e-4):
        return "does not fall off" if np.isinf(place) else "grows too fast"
    power = round(slope - 1 if np.isinf(place) else -slope - 1, 3)
    base = str(name) if np.isinf(place) or place == 0 else f"|{name} - {_show(place)}|"
    shape = {0.0: "a constant", -1.0: f"1/{base}"}.get(power, f"{base}**{power:g}")
    return f"behaves like {shape}"
