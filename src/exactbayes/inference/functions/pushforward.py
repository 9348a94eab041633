"""The distribution of a formula g of one or two random variables.

P(g(X, Y) ≤ t) = ∫ P(g(x, Y) ≤ t | x) dF(x). The inner probability is exact, from the monotone
pieces along Y; this is known as conditional smoothing, or pre-integration. The outer integral is
adaptive in the normal score of X, to 1e-9 of the tail, or 1e-14 if that is more.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.distributions.base import Continuous, Distribution, Interval, Tail, side_by_side
from exactbayes.distributions.computed.integrated import on_flat
from exactbayes.errors import AccuracyError, ExactBayesError, ModelError, UncertainMomentError
from exactbayes.formulas import intervals
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.inference.functions.moments import UNDECIDED, Moments
from exactbayes.inference.functions.pieces import NEGLIGIBLE, Pieces
from exactbayes.inference.functions.tabulated import tabulated
from exactbayes.inference.functions.variables import Variables
from exactbayes.integration.adaptive import NODES, WEIGHTS, Panels, last_terms, refine
from exactbayes.integration.batches import greatest
from exactbayes.integration.transforms import LAST_IN_FLOATS, Transform
from exactbayes.numerics.arrays import Array, Flags, Floats, Indices, blocks, choose, mend
from exactbayes.numerics.domains import COUNT, Domain
from exactbayes.numerics.roots import solve_increasing

# The first panels, in normal scores. Beyond them lies 1e-14 of the mass.
_EDGES = np.array([-7.7, -5, -3, -1.4, 0, 1.4, 3, 5, 7.7])
_TOLERANCE, _FLOOR = 1e-9, 1e-14
# A density may have a pole where the formula turns, which division closes in on slowly.
_DENSITY_TOLERANCE = 1e-7
_MOST_ROUNDS, _MOST_PANELS = 30, 300
# The unit of the moments, in rough standard deviations: wide, so that the tilt is gentle.
_TILT_UNIT = 6.0
_ROUGH_SCORES = ndtri((np.arange(15) + 0.5) / 15)
# Not the median, at which a symmetric problem may have a pole that no other line meets.
_OFF_CENTRE = 0.487
_LINES_AT_A_TIME = 1 << 13
# With less, the outer integrand has a steep step, and the other order may be quicker.
_ENOUGH_SMOOTHING = 0.3
# From this many points of one distribution, its table is the quicker way.
_MANY = 100
# The tails that a table leaves out. Far tails are dear, so only a comparison has the second.
_BULK, _FAINT = 9e-7, 1e-9


def at_scores(dist: Distribution, s: Floats) -> Floats:
    """The quantiles with these normal scores."""
    tail = ndtr(-np.abs(s))
    return np.where(s > 0, *dist._quantiles([(True, tail), (False, tail)]))


class _Measured(NamedTuple):
    # As (panel, tail or density).
    value: Floats
    error: Floats


class Question(NamedTuple):
    """A formula of the variables, and of `constants` that have a value for each group."""

    label: str
    formula: Expression
    variables: Variables
    constants: Mapping[str, Floats]


class _Solver:
    """For a few groups. Each entry of an argument has a `place` among them."""

    def __init__(self, question: Question, group: Indices) -> None:
        self.question, self.group, self._every = question, group, np.arange(group.size)
        self._is_pair = len(question.variables.names) == 2
        variables, fixed = question.variables, self._constants(self._every)
        first = variables.first(group)
        if self._is_pair:
            middle = variables.second(group, np.broadcast_to(first.median(), group.size))
            fixed[variables.names[1]] = np.broadcast_to(middle.icdf(_OFF_CENTRE), group.size)
        # With two variables this runs along the outer one, through the middle of the inner one.
        self._along = Pieces(question.formula, variables.names[0], fixed, first, group.size)
        self._lines = self._along
        if self._is_pair:
            cuts = np.nan_to_num(self._along.cuts, nan=-np.inf)
            scores = ndtri(variables.first(group[:, None]).cdf(cuts))
            whole = Panels(self._every, *np.tile(_EDGES[[0, -1], None], group.size))
            edges = np.column_stack([np.tile(_EDGES[1:-1], (group.size, 1)), scores])
            self._panels = whole.cut_at(np.sort(edges.clip(_EDGES[0], _EDGES[-1]), axis=1)).parts
            self._lines = self._lines_at(self._panels)
        if (undefined := self._average(self._lines.undefined).max()) > NEGLIGIBLE:
            raise ModelError(
                f"{question.label} has no value with probability {undefined:.2g}, as the log or "
                "the root of a negative number has none. Keep it in range with abs, min or max."
            )

    def _constants(self, place: Indices) -> dict[str, Floats]:
        return {name: x[self.group[place]] for name, x in self.question.constants.items()}

    def _lines_at(self, panels: Panels) -> Pieces:
        """Along the inner variable, at each node of each panel."""
        variables, place = self.question.variables, panels.line.repeat(NODES.size)
        # The end nodes are just inside, since a panel may end at a pole or a jump.
        x = at_scores(variables.first(self.group[place]), panels.nodes(NODES * (1 - 1e-11)).ravel())
        fixed = self._constants(place) | {variables.names[0]: x}
        second = variables.second(self.group[place], x)
        return Pieces(self.question.formula, variables.names[1], fixed, second, place.size)

    @staticmethod
    def _weighted(by_line: Floats, panels: Panels) -> Floats:
        """The integrand at the nodes, per unit of a panel's own coordinate."""
        half = (panels.high - panels.low)[:, None] / (2 * np.sqrt(2 * np.pi))
        weights: Floats = half * np.exp(-(panels.nodes() ** 2) / 2)
        return by_line.reshape(*by_line.shape[:-1], -1, NODES.size) * weights

    def _average(self, by_line: Floats) -> Floats:
        if not self._is_pair:
            return by_line
        by_panel = self._weighted(by_line, self._panels) @ WEIGHTS
        return np.asarray(np.bincount(self._panels.line, by_panel), float)

    def corners(self) -> Floats:
        """Values at which the density may not be smooth."""
        found = self._lines.at_ends()
        # With two variables, only a value that every line shares is not smoothed away.
        shared = found[0, (found == found[0]).all(axis=0)]
        # A product of two variables that both change sign has a pole at 0.
        factors = [x for x in factors_of(self.question.formula) if names_in(x)]
        return np.append(shared, [0.0] * (self._is_pair and len(factors) > 1))

    def require_density(self) -> None:
        if self._average(self._lines.flat).max() > NEGLIGIBLE:
            raise ModelError(
                f"{self.question.label} is level over part of the posterior, so it has no density, "
                "mode or highest-density region here. Use cdf, mean or interval."
            )

    def tail(
        self,
        upper: Flags,
        place: Indices,
        t: Floats,
        rounds: int = _MOST_ROUNDS,
        with_density: bool = False,
    ) -> tuple[Floats, Floats]:
        """The tail and the density. The density is rough unless it is asked for."""
        if not self._is_pair:
            return self._lines.tail(upper, place, t)
        entry, panel = np.nonzero(place[:, None] == self._panels.line)

        def measure(panels: Panels, parents: object) -> _Measured:
            own = panels.line.repeat(NODES.size)
            lines, line = self._lines, (panel[:, None] * NODES.size + np.arange(NODES.size)).ravel()
            if parents is not None:
                # Entries of one group mostly divide the same panels.
                keys = np.column_stack([place[panels.line], panels.low, panels.high])
                distinct, back = np.unique(keys, axis=0, return_inverse=True)
                lines = self._lines_at(Panels(distinct[:, 0].astype(np.intp), *distinct.T[1:]))
                line = (back.reshape(-1, 1) * NODES.size + np.arange(NODES.size)).ravel()
            found = np.nan_to_num(lines.tail(upper[own], line, t[own]), posinf=0)
            values = self._weighted(found, panels)
            return _Measured((values @ WEIGHTS).T, last_terms(values).T)

        def excess(panels: Panels, found: _Measured) -> Floats:
            totals = np.column_stack([np.bincount(panels.line, x) for x in found.value.T])
            reach = self.rough[1][place] + np.abs(t - self.rough[0][place])
            floors = _FLOOR / np.column_stack([np.ones(place.size), reach])
            allowed = totals * [_TOLERANCE, _DENSITY_TOLERANCE] + floors
            # The density's integrand may be a spike between nodes. The tail's is a step there.
            return np.asarray(
                (found.error / allowed[panels.line])[:, : 1 + with_density].max(axis=1)
            )

        def is_rough(panels: Panels, found: _Measured) -> Flags:
            return (excess(panels, found) > 1) & (np.bincount(panels.line) < _MOST_PANELS)[
                panels.line
            ]

        first = Panels(entry, self._panels.low[panel], self._panels.high[panel])
        panels, found = refine(first, measure, is_rough, lambda x: x.divided(4), rounds)
        if rounds and np.bincount(panels.line, found.error[:, 0]).max() > 1e-7:
            raise AccuracyError(
                f"the distribution of {self.question.label} cannot be certified. Apply the formula "
                "to the draws of sample()."
            )
        tail, density = (np.bincount(panels.line, x) for x in found.value.T)
        return np.minimum(tail, 1), np.asarray(density, float)

    @cached_property
    def _on_grid(self) -> Floats:
        """The formula on a coarse grid across the bulk, as (group, outer place, inner place)."""
        if not self._is_pair:
            return self._along.value(self._along.places(self._every, _ROUGH_SCORES))[:, None]
        panels = self._panels
        k = np.transpose(
            [np.flatnonzero((panels.low <= s) & (s < panels.high)) for s in _ROUGH_SCORES]
        )
        node = np.abs(panels.nodes()[k] - _ROUGH_SCORES[:, None]).argmin(axis=2)
        line = (k * NODES.size + node).ravel()
        values = self._lines.value(self._lines.places(line, _ROUGH_SCORES), line)
        return values.reshape(-1, _ROUGH_SCORES.size, _ROUGH_SCORES.size)

    @cached_property
    def smoothing(self) -> float:
        """The least spread along the inner variable, as a share of the whole spread."""
        spreads = np.ptp(np.nan_to_num(self._on_grid[..., 2:-2]), axis=2) / 2
        return float(np.mean(spreads.min(axis=1) / self.rough[1]))

    @cached_property
    def rough(self) -> tuple[Floats, Floats]:
        """A central value and a width."""
        values = self._on_grid.reshape(self.group.size, -1)
        lower, centre, upper = np.quantile(np.nan_to_num(values), [0.16, 0.5, 0.84], axis=1)
        width = np.where(upper > lower, (upper - lower) / 2, np.ptp(values, axis=1))
        return centre, np.where((width > 0) & (width < np.inf), width, 1e-3 * np.abs(centre) + 1e-3)

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        """With two variables, bounds that may be wider than need be."""
        if not self._is_pair:
            return self._lines.range()
        outer, inner = self.question.variables.names
        line = self._panels.line.repeat(NODES.size)
        ends = (
            -greatest(-self._lines.edges[:, 0], line, self.group.size),
            greatest(self._lines.edges[:, -1], line, self.group.size),
        )
        box = {
            outer: intervals.Interval(*self._along.edges[:, [0, -1]].T),
            inner: intervals.Interval(*ends),
        }
        low, high = intervals.enclose(
            self.question.formula, box | self._constants(self._every), is_rounded=False
        )
        return np.where(low > -1e300, low, -np.inf), np.where(high < 1e300, high, np.inf)

    def quantile(self, upper: Flags, place: Indices, p: Floats) -> Floats:
        """For tail probabilities up to ½."""

        def mapped(upper: Flags, place: Indices, p: Floats) -> Floats:
            is_high = upper == (self._along.direction[place] > 0)
            x, first = np.empty(p.size), self.question.variables.first
            for side in np.unique(is_high).tolist():
                k = is_high == side
                x[k] = first(self.group[place[k]])._inverse(side, p[k])
            return self._along.value(x, place)

        is_monotone = (self._along.direction[place] != 0) & (not self._is_pair)
        is_monotone &= (p > self._along.faintest) | np.isnan(self._along.cuts[place]).all(axis=1)
        found = choose(is_monotone, mapped, self._solved, upper, place, np.where(p > 0, p, 0.5))
        return np.where(p > 0, found, np.where(upper, *(x[place] for x in self.support[::-1])))

    def _solved(self, upper: Flags, place: Indices, p: Floats) -> Floats:
        """Newton's method on the tail's normal score: on the first panels, and then adaptively."""
        if p.min(initial=1) < (least := 100 * (_FLOOR if self._is_pair else self._along.faintest)):
            raise AccuracyError(
                f"a quantile at a tail probability of {p.min():g} was asked for, and "
                f"{self.question.label} is followed to {least:g}. Ask for a less extreme one."
            )
        (low, high), (centre, width) = ([x[place] for x in y] for y in (self.support, self.rough))
        transform, sign = Transform(low, high, centre, width), np.where(upper, -1, 1)
        middle = np.where(
            (centre > low) & (centre < high), centre, centre.clip(low + width, high - width)
        )
        u = np.nan_to_num(transform.position(middle), posinf=0, neginf=0)
        scale = np.minimum(width * np.exp(-transform.log_jacobian(u)), 1)

        def mismatch(u: Floats, k: Indices, rounds: int) -> tuple[Floats, Floats]:
            point, log_jacobian = transform.take(k).point_and_jacobian(u)
            tail, density = self.tail(upper[k], place[k], point.value, rounds)
            score = ndtri(tail)
            slope = density * np.exp(log_jacobian + score * score / 2) * np.sqrt(2 * np.pi)
            # The density is not certified. At a pole it could pass off a large gap as a small step.
            is_believable = (slope > 0) & (slope * scale[k] < 100)
            return sign[k] * (score - ndtri(p[k])), np.where(is_believable, slope, np.nan)

        u, every = u + sign * scale * np.arcsinh(ndtri(p)), np.arange(p.size)
        for rounds in (0, _MOST_ROUNDS)[not self._is_pair :]:
            u = solve_increasing(
                lambda u, k, rounds=rounds: mismatch(u, k, rounds),
                u,
                scale,
                every,
                bounds=(-LAST_IN_FLOATS, LAST_IN_FLOATS),
            )
        is_beyond = np.abs(u) > LAST_IN_FLOATS - 1e-6
        return np.where(is_beyond, np.where(u > 0, high, low), transform.point(u).value)

    @cached_property
    def moments(self) -> Floats:
        poles = self._along.poles()
        if self._is_pair:
            # A panel may end at a pole that is a mere point, and so holds far less mass.
            inside = self._lines.poles().reshape(2, -1, NODES.size)[..., 1:-1].max(axis=2)
            for own, by_panel in zip(poles, inside, strict=True):
                np.maximum.at(own, self._panels.line, by_panel)
        variables, group = self.question.variables.narrowed(self.group)

        def spread(own: Floats) -> Floats:
            by_group = np.ones(variables.density.groups)
            by_group[group] = own
            return by_group

        constants = {name: spread(x) for name, x in self._constants(self._every).items()}
        centre, unit = spread(self.rough[0]), spread(_TILT_UNIT * self.rough[1])
        moments = Moments(variables, self.question.formula, constants, centre, unit)
        return moments.of(group, poles, np.isinf(self.support))


def _in_better_order(question: Question, group: Indices) -> _Solver:
    if len(question.variables.names) == 1:
        return _Solver(question, group)
    swapped = question._replace(variables=question.variables.swapped())
    # Far along one variable's tail, the other's conditional may be beyond reach.
    try:
        solver = _Solver(question, group)
    except AccuracyError:
        return _Solver(swapped, group)
    if solver.smoothing < _ENOUGH_SMOOTHING:
        with suppress(AccuracyError):
            return max(solver, _Solver(swapped, group), key=lambda x: x.smoothing)
    return solver


class Pushforward(Continuous):
    """`member` says which group each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    error = 1e-8
    _question: Question
    # Shared with the parts of this batch, and keyed by their groups. It keeps only a few.
    _solvers: dict[bytes, _Solver]
    _tables_by_member: dict[tuple[float, float], Distribution]
    _has_tables, _left_out = True, _BULK

    @classmethod
    def of(cls, question: Question, shape: tuple[int, ...]) -> Self:
        member = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        variables, formula = question.variables.within_floats(question.formula)
        question = question._replace(variables=variables, formula=formula)
        return cls.unchecked(member)._carrying(
            _question=question, _solvers={}, _tables_by_member={}
        )

    def _with(self, values: Iterable[Array]) -> Self:
        shared = ("_question", "_solvers", "_tables_by_member", "_has_tables", "_left_out")
        return self.unchecked(*values)._carrying(**{x: getattr(self, x) for x in shared})

    def _solver(self, group: Indices) -> _Solver:
        if (solver := self._solvers.get(key := group.tobytes())) is None:
            if len(self._solvers) > 16:
                self._solvers.clear()
            solver = self._solvers[key] = _in_better_order(self._question, group)
        return solver

    def _each(self, method: Callable[..., Floats], *arguments: Array) -> Array:
        """`method(solver, place, *arguments)` on flat arrays, for a block of groups at a time."""
        per_group = (_EDGES.size * NODES.size) ** (len(self._question.variables.names) - 1)
        size = _LINES_AT_A_TIME // per_group

        def on_all(member: Floats, *flat: Array) -> Floats:
            groups, place = np.unique(member.astype(np.intp), return_inverse=True)
            found, order = np.empty(member.size), np.argsort(place, kind="stable")
            starts = np.searchsorted(place[order], np.arange(groups.size + 1))
            for block in blocks(groups.size, size):
                solver = self._solver(groups[block])
                entries = order[starts[block.start] : starts[min(block.stop, groups.size)]]
                for k in (entries[x] for x in blocks(entries.size, 4 * size)):
                    found[k] = method(solver, place[k] - block.start, *(x[k] for x in flat))
            return found

        with np.errstate(all="ignore"):
            return on_flat(on_all, self.member, *arguments)

    def _support(self) -> tuple[Array, Array]:
        return self._each(lambda x, k: x.support[0][k]), self._each(lambda x, k: x.support[1][k])

    def for_many_calls(self) -> Self:
        return self._carrying(_left_out=_FAINT) if self._is_pair else self

    @property
    def _is_pair(self) -> bool:
        return len(self._question.variables.names) > 1

    def _tabulated(self, member: float) -> Distribution:
        if (key := (member, self._left_out)) not in self._tables_by_member:
            solver = self._solver(np.array([member], np.intp))
            solver.require_density()
            with np.errstate(all="ignore"):
                self._tables_by_member[key] = tabulated(
                    self._exact([member]), self._question.label, solver.corners(), self._left_out
                )
        return self._tables_by_member[key]

    def _exact(self, member: Iterable[Array]) -> Self:
        return self._with(member)._carrying(_has_tables=False)

    def _uses_tables(self, x: Array) -> bool:
        if not (self._is_pair and self._has_tables):
            return False
        if self._left_out == _FAINT:
            return True
        try:
            is_many = np.broadcast(x, self.member).size >= _MANY * np.size(self.member)
            return is_many and all(map(self._tabulated, np.unique(self.member)))
        except ExactBayesError:
            return False

    def _from_tables(self, method: Callable[..., Array], *arguments: Array) -> Array:
        member, *arrays = np.broadcast_arrays(self.member, *arguments)
        found = np.empty(member.shape)
        with np.errstate(all="ignore"):
            for each in np.unique(member):
                k = member == each
                found[k] = method(self._tabulated(each), *(x[k] for x in arrays))
        return found[()]

    def _beyond_tables(
        self, found: Array, is_beyond: Array, method: Callable[..., Array], *arguments: Array
    ) -> Array:
        """What a table leaves out is found exactly, unless it is too faint to matter."""
        if self._left_out == _FAINT:
            return found
        return mend(
            found, is_beyond, lambda k, *x: method(self._exact([k]), *x), self.member, *arguments
        )

    def _tail(self, upper: bool, x: Array) -> Array:
        def tail(solver: _Solver, place: Indices, upper: Flags, t: Floats) -> Floats:
            found = solver.tail(upper, place, np.nan_to_num(t))[0]
            return np.where(np.isinf(t), (t < 0) == upper, found)

        if not self._uses_tables(x):
            return self._each(tail, np.array(upper), x)
        inside = self._from_tables(lambda table, x: table._tail(upper, x), x)
        found = inside + self._left_out * (1 - 2 * inside) * (self._left_out != _FAINT)
        return self._beyond_tables(found, inside % 1 == 0, lambda own, x: own._tail(upper, x), x)

    def _log_density(self, x: Array) -> Array:
        def density(solver: _Solver, place: Indices, t: Floats) -> Floats:
            solver.require_density()
            upper = t > solver.rough[0][place]
            return solver.tail(upper, place, np.nan_to_num(t), with_density=True)[1]

        if not self._uses_tables(x):
            return np.log(self._each(density, x))
        found = self._from_tables(lambda table, x: table._log_density(x), x) - 2 * self._left_out
        return self._beyond_tables(found, found == -np.inf, type(self)._log_density, x)

    def _solve(self, upper: Array, p: Array) -> Array:
        sides, tail = (p > 0.5) != upper, np.minimum(p, 1 - p)
        if not self._uses_tables(p):
            return self._each(lambda x, k, upper, p: x.quantile(upper, k, p), sides, tail)
        inside = np.maximum(tail - self._left_out, 0) / (1 - 2 * self._left_out)
        found = self._from_tables(lambda table, upper, p: table._quantile(upper, p), sides, inside)
        found = np.where(tail > 0, found, np.where(sides, *self._support()[::-1]))
        return self._beyond_tables(found, inside == 0, type(self)._solve, sides, tail)

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._solve(np.array(upper), p)

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        *arrays, member = np.broadcast_arrays(*(p for _, p in tails), self.member)
        upper = np.reshape([side for side, _ in tails], (-1, *[1] * member.ndim))
        return tuple(self._solve(upper, np.array(arrays)))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        group = np.broadcast_to(self.member, shape).astype(np.intp).ravel()
        question = self._question
        values = {name: x[group] for name, x in question.constants.items()}
        values |= question.variables.draws(group, rng)
        return np.asarray(evaluate(question.formula, values)).reshape(shape)

    def _draw_many(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._draw(rng, shape)

    def _moment(self, position: int) -> Array:
        if np.any(self._each(lambda x, k: x.moments[1, k]) == UNDECIDED):
            raise UncertainMomentError(
                f"the moments of {self._question.label} rest on a tail that could not be pinned "
                "down, and may be infinite. Use the median and an interval."
            )
        return self._each(lambda x, k: x.moments[position, k])

    def _mean(self) -> Array:
        return self._moment(0)

    def _standard_deviation(self) -> Array:
        return self._moment(1)

    def _mode(self) -> Array:
        return self._to_support(self._from_tables(lambda table: table.mode()))

    def _entropy(self) -> Array:
        return self._carrying(_left_out=_FAINT)._from_tables(lambda table: table.entropy())

    def _densest(self, level: Array) -> list[Interval]:
        member, level = np.broadcast_arrays(self.member, level)
        pairs = zip(member.flat, level.flat, strict=True)
        own = self if np.all(level < 1 - 100 * _BULK) else self._carrying(_left_out=_FAINT)
        found = [own._densest_of(k, x) for k, x in pairs]
        return side_by_side(found, member.shape)

    def _densest_of(self, member: float, level: float) -> list[Interval]:
        table, single, share = self._tabulated(member), self._with([member]), level
        # A region that reaches an end of the table takes in the tail that was left out there.
        for _ in range(2):
            pieces = table.highest_density_region(min(share / (1 - 2 * self._left_out), 1 - 1e-15))
            if not (reached := np.isin(table.support(), pieces).sum()) or share < level:
                break
            share = level - reached * self._left_out
        # The table has no density right beside a pole, which must not part the region.
        ends: Floats = np.ravel(pieces)
        is_gap = np.diff(table.cdf(ends))[1::2] > _BULK
        ends = ends[np.r_[True, is_gap.repeat(2), True]]
        return [
            (single._to_support(lower), single._to_support(upper))
            for lower, upper in ends.reshape(-1, 2)
        ]

    def _to_support(self, x: Array) -> Array:
        """The end of a table stands for the end of the support."""
        for side, end in enumerate(self._support()):
            own = self._from_tables(lambda table, side=side: table.support()[side])
            x = np.where((x == own) & np.isfinite(end), end, x)
        return x

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self._question is getattr(other, "_question", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self._question.variables))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._question.label}{batch}>"
