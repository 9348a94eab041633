"""A density as a product of kernels, and the lines along which its sections are integrated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.integration.kernels import (
    OVERFLOWED,
    At,
    Bounds,
    Box,
    Estimate,
    Kernel,
    Limit,
    named,
)
from exactbayes.integration.scan import DEPTH
from exactbayes.integration.search import Regions, Search
from exactbayes.integration.transforms import FARTHEST, Lines, Point, Transform
from exactbayes.numerics.arrays import Flags, Floats, Indices
from exactbayes.numerics.zoom import first_change

# Where a limit or a formula of several parameters is tried, in u.
_PROBES = np.sinh(np.linspace(-6.5, 6.5, 53))
# Rows whose spread is less than this share of their distance from an end are too few floats of u.
_CROWDED = 1e-4
# A search that only confirms a prior's landmarks is given the work of this many more rows.
_BRIEF_SEARCH = 10_000


class Axis(NamedTuple):
    # For each group, or for all.
    low: Floats | float
    high: Floats | float
    # Where the density has a pole, a kink or a jump.
    breakpoints: tuple[float, ...] = ()
    # Formulas of this parameter and others, at whose zeros it has one too.
    kinks: tuple[Expression, ...] = ()
    # The breakpoints and ends that only the prior makes, and beside which it stays bounded.
    bounded_at: tuple[float, ...] = ()

    def turned_to(self, centre: Floats) -> "Axis":
        """For an angle: the turn around each group's centre."""
        places = tuple(x + turns * 2 * np.pi for x in self.breakpoints for turns in (-1, 0, 1))
        return Axis(centre - np.pi, centre + np.pi, places, self.kinks)


class Sections(NamedTuple):
    """An integral for each entry of `group`, with the `fixed` values held.

    It is over `names`, of which the first is outermost.
    """

    names: tuple[str, ...]
    fixed: At
    group: Indices
    # The first name's range in each section, where that is not its axis's.
    ends: tuple[Floats, Floats] | None = None

    def take(self, index: Indices) -> "Sections":
        fixed = {name: point.take(index) for name, point in self.fixed.items()}
        ends = self.ends and (self.ends[0][index], self.ends[1][index])
        return Sections(self.names, fixed, self.group[index], ends)

    def at(self, index: Indices, point: Point) -> At:
        """The fixed values of these sections, with a row of points of the first name for each."""
        column = index[:, None]
        return {name: x.take(column) for name, x in self.fixed.items()} | {self.names[0]: point}

    def inner(self, index: Indices, point: Point) -> "Sections":
        """The sections through those same points, one row after another."""
        count = point.value.shape[1]
        own = self.take(index.repeat(count))
        flat = Point(*(x.ravel() if x.shape[1] == count else x.repeat(count) for x in point))
        return Sections(self.names[1:], {**own.fixed, self.names[0]: flat}, own.group)


class _Layout(NamedTuple):
    """What is known of one parameter before any other is fixed, with an entry for each group."""

    whole: Transform
    hints: Floats
    breakpoints: Floats
    is_smooth: bool


@dataclass(frozen=True, eq=False)
class Problem:
    axes: Mapping[str, Axis]
    # The likelihood, if there is one, comes first.
    kernels: Sequence[Kernel]
    groups: int
    # How far below its peak the log density is followed.
    depth: float = DEPTH
    # A problem whose search also serves this one.
    searched_like: "Problem | None" = None
    _layouts: dict[str, _Layout] = field(default_factory=dict, init=False)

    def log_density(self, at: At, group: Indices, is_checked: bool = True) -> Estimate:
        """Unnormalised, and without `log_constant`. `group` has an entry for each row of points."""
        logs, noises = zip(*(x.log(at, group, is_checked) for x in self.kernels), strict=True)
        log, noise = sum(logs[1:], logs[0]), sum(noises[1:], noises[0])
        if np.count_nonzero(np.isnan(log)):
            for each in logs:
                log, noise = (
                    np.where(each == -np.inf, each, log),
                    np.where(each == -np.inf, 0, noise),
                )
        if is_checked and np.count_nonzero(is_vague := (noise > FARTHEST) & (2 * noise < -log)):
            # A sum has no floor if a term has none, however much larger the other terms are.
            is_vague = is_vague & (log > OVERFLOWED)
            is_vague &= reduce(
                np.logical_or,
                ((y > FARTHEST) & (2 * y > np.abs(x)) for x, y in zip(logs, noises, strict=True)),
            )
            lower = np.where(is_vague, np.maximum(2 * log, OVERFLOWED), log)
            log, noise = lower, np.where(is_vague, noise + (log - lower), noise)
        return Estimate(log, noise)

    @cached_property
    def cost(self) -> float:
        return max(x.cost for x in self.kernels)

    @cached_property
    def log_constant(self) -> Floats:
        return sum((x.log_constant for x in self.kernels), np.zeros(self.groups))

    def bounds(self, box: Box, group: Indices) -> Bounds:
        lows, highs, hidden = zip(*(x.bounds(box, group) for x in self.kernels), strict=True)
        is_empty = np.logical_or.reduce([x == -np.inf for x in np.broadcast_arrays(*highs)])
        return Bounds(
            sum(lows, np.zeros(())),
            np.where(is_empty, -np.inf, np.fmin(sum(highs), np.inf)),
            sum(hidden, np.zeros(())),
        )

    @cached_property
    def regions(self) -> Regions | None:
        """Boxes that hold all the mass. None if the density's form makes a search needless."""
        if self.searched_like is not None:
            return self.searched_like.regions
        if not any(x.multimodal & self.axes.keys() for x in self.kernels):
            return None
        every = np.arange(self.groups)
        lines = {name: self.lines(Sections((name,), {}, every)) for name in self.axes}
        jumps = {
            name: [x for k in self.kernels for x in k.kinks(name, {}, every) if x.are_jumps]
            for name in self.axes
        }
        rows = sum((x.rows for x in self.kernels), np.zeros(self.groups, np.intp))
        if not all(x.has_landmarks for x in self.kernels if x.multimodal):
            return Search(self.bounds, lines, jumps, rows, self.depth).regions()
        found = Search(self.bounds, lines, jumps, rows + _BRIEF_SEARCH, self.depth).regions()
        return found._replace(is_open=np.zeros(self.groups, bool))

    def layout(self, name: str) -> _Layout:
        if name not in self._layouts:
            axis, every = self.axes[name], np.arange(self.groups)
            offered = [x.hints(name).take(every, axis=0, mode="clip") for x in self.kernels]
            low, high = np.full(self.groups, axis.low), np.full(self.groups, axis.high)
            centre, unit = _centre_and_unit(offered, self.groups)
            is_crowded = unit < _CROWDED * np.minimum(centre - low, high - centre)
            is_crowded &= (low > -np.inf) | (high < np.inf)
            breakpoints = np.hstack(
                [
                    np.tile(axis.breakpoints, (self.groups, 1)),
                    np.where(is_crowded, centre, np.nan)[:, None][:, : int(is_crowded.any())],
                    *(x.poles(name).take(every, axis=0, mode="clip") for x in self.kernels),
                ]
            )
            is_cut = breakpoints.size or axis.kinks
            is_smooth = not is_cut and all(x.is_smooth_in(name) for x in self.kernels)
            whole = Transform(low, high, centre, unit)
            self._layouts[name] = _Layout(whole, np.hstack(offered), breakpoints, is_smooth)
        return self._layouts[name]

    def whole(self, sections: Sections) -> Transform:
        """The first name's range in each section."""
        whole = self.layout(sections.names[0]).whole.take(sections.group)
        return (
            whole._replace(low=sections.ends[0], high=sections.ends[1]) if sections.ends else whole
        )

    def lines(self, sections: Sections, poles: Floats | None = None) -> Lines:
        """The first name's range, less what the limits rule out, cut at every breakpoint."""
        name, group = sections.names[0], sections.group
        layout, known = self.layout(name), {*sections.fixed, name}
        whole = self.whole(sections)
        cuts = [layout.breakpoints[group], *([] if poles is None else [poles])]
        bends = (x for x in self.axes[name].kinks if known.issuperset(names_in(x)))
        breakpoints = np.hstack(cuts + [_crossings(sections, whole, x) for x in bends])
        limits = [x for kernel in self.kernels for x in kernel.limits(known)]
        if not (limits or breakpoints.size):
            return Lines(np.arange(group.size), whole)
        for limit in limits:
            whole = _narrowed(sections, whole, limit, breakpoints)
        return Lines.between(whole, breakpoints)


def _centre_and_unit(offered: Sequence[Floats], groups: int) -> tuple[Floats, Floats]:
    """The median and the spread of the first kernel's hints, which makes u free of their units."""
    if (hints := next((x for x in offered if x.size), None)) is None:
        return np.zeros(groups), np.ones(groups)
    ordered, count = np.sort(hints, axis=1), np.count_nonzero(~np.isnan(hints), axis=1)
    ranks = np.rint(np.outer(np.maximum(count - 1, 0), [0, 0.25, 0.5, 0.75, 1])).astype(np.intp)
    least, lower, centre, upper, most = np.take_along_axis(ordered, ranks, axis=1).T
    spread = np.where(upper > lower, upper - lower, most - least) / 2
    is_usable = (spread > 0) & (spread < np.inf)
    return np.where(np.isfinite(centre), centre, 0), np.where(is_usable, spread, 1)


def _probes(whole: Transform) -> Floats:
    every = np.arange(whole.low.size)[:, None]
    return whole.take(every).point(np.tile(_PROBES, (every.size, 1))).value


def _crossings(sections: Sections, whole: Transform, formula: Expression) -> Floats:
    """The first and last places where the formula changes sign, or NaN."""

    def level(values: Floats, k: Indices) -> Floats:
        found = evaluate(formula, named(sections.at(k, Point.at(values))))
        return np.broadcast_to(found, values.shape)

    values = _probes(whole)
    levels = level(values, np.arange(len(values)))
    above, known = levels > 0, ~np.isnan(levels)
    changes = (above[:, 1:] != above[:, :-1]) & known[:, 1:] & known[:, :-1]
    found = np.full((len(values), 2), np.nan)
    for column, j in enumerate(_first_and_last(changes)):
        k = np.flatnonzero(changes.sum(axis=1) > column)
        start = above[k, j[k], None]
        sides = np.column_stack(
            _change(lambda x, k=k, start=start: (level(x, k) > 0) != start, values[k], j[k])
        )
        found[k, column] = sides[np.arange(k.size), np.abs(level(sides, k)).argmin(axis=1)]
    return found


def _narrowed(sections: Sections, whole: Transform, limit: Limit, breakpoints: Floats) -> Transform:
    """The smallest intervals that hold every value for which the limit is met."""

    def holds(values: Floats, k: Indices) -> Flags:
        met = limit.holds(sections.at(k, Point.at(values)), sections.group[k])
        return np.array(np.broadcast_to(met, values.shape))

    values = _probes(whole)
    if breakpoints.size:
        # A window too narrow for the probes lies at a breakpoint or between two.
        cuts = np.sort(breakpoints, axis=1)
        extra = np.hstack([cuts, (cuts[:, 1:] + cuts[:, :-1]) / 2])
        inside = (extra > whole.low[:, None]) & (extra < whole.high[:, None])
        values = np.sort(np.hstack([values, np.where(inside, extra, values[:, :1])]), axis=1)
    met = holds(values, np.arange(len(values)))
    first, last = _first_and_last(met)
    low, high = whole.low.copy(), np.where(met.any(axis=1), whole.high, whole.low)
    if (k := np.flatnonzero(first > 0)).size:
        low[k] = _change(partial(holds, k=k), values[k], first[k] - 1)[1]
    if (k := np.flatnonzero(last < values.shape[1] - 1)).size:
        high[k] = _change(lambda x: ~holds(x, k), values[k], last[k])[0]
    return whole._replace(low=low, high=high)


def _first_and_last(flags: Flags) -> tuple[Indices, Indices]:
    return flags.argmax(axis=1), flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1)


def _change(test: Callable[..., Flags], values: Floats, after: Indices) -> tuple[Floats, Floats]:
    rows = np.arange(after.size)
    return first_change(test, values[rows, after], values[rows, after + 1])
