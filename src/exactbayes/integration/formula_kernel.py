"""A separated log density, bound to each group's statistics and rows."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas import variation
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import IN_LONG_DOUBLE
from exactbayes.formulas.intervals import LARGEST, SMALLEST, Interval, bounds, enclose
from exactbayes.formulas.kinks import corners
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.separation import Separated, separate
from exactbayes.formulas.structure import has_waves
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, walk
from exactbayes.formulas.trigammas import with_trigamma_logs
from exactbayes.integration.compression import compressions, sides_of
from exactbayes.integration.kernels import (
    OVERFLOWED,
    At,
    Bounds,
    Box,
    Estimate,
    Kernel,
    Kinks,
    Limit,
)
from exactbayes.integration.rows import Distances, Rows, Sides, Summand
from exactbayes.integration.terms import (
    SQUARE_FIELDS,
    Spelling,
    Term,
    Terms,
    offset_name,
    origin_name,
    square_name,
    terms_of,
    writer_for,
)
from exactbayes.integration.transforms import FARTHEST
from exactbayes.numerics.arrays import Flags, Floats, Indices
from exactbayes.statistics.summaries import KeptRows

_ROUNDING = 3e-16
# Beyond this log of a parameter, products of a few such may overflow.
_WIDE = 60.0
# With more rounding than this, a result is worked out again in long double if its functions allow.
NOTICEABLE_ROUNDING = 2e-10
# A squared residual that varies by more than this across a box may have two zeros in it.
_RESIDUAL_RANGE = 4.0
# Each pole needs a line of its own, summed over every row, so the cost grows as the square.
_MOST_POLES = 1000
_MOST_HINTS = 33
# An enclosure that is this many times wider than its top is large has no useful floor.
_NO_FLOOR = 1e3

_Values = Mapping[str, Any]


class _Bound(NamedTuple):
    """A term with its rows, if it has any. Their weights are positive, and `sign` is the term's."""

    term: Term
    rows: Rows | None = None
    sign: float = 1.0
    distances: Distances | None = None
    # A prior's lines end at roots that were rounded, as that of 3θ − 1 is. Rows are exact.
    is_prior: bool = False
    sides: Sides | None = None


class FormulaKernel(Kernel):
    """Statistics have an entry for each group, or a single one that serves every group."""

    def __init__(
        self,
        form: Separated,
        terms: Terms,
        sums: Sequence[Floats],
        squares: Sequence[Sequence[Floats]],
        highs: Sequence[Floats],
        kept: KeptRows | None = None,
        groups: int = 0,
    ) -> None:
        """Each of `squares` has the arrays that `SQUARE_FIELDS` names. A prior has no `groups`."""

        def combined(combination: list[tuple[float, int]]) -> Floats:
            return sum((number * sums[k] for number, k in combination), np.zeros(1))

        self._form, self._constant = form, combined(terms.constant)
        self._statistics = {name: combined(x) for name, x in terms.combinations.items()}
        for position, square in enumerate(squares):
            for field, x in zip(SQUARE_FIELDS, square, strict=True):
                self._statistics[square_name(field, position)] = np.where(square[0] > 0, x, 0)
        self._limits = [Limit(x.parameter, y) for x, y in zip(form.limits, highs, strict=True)]
        self._terms = [x for term in terms.terms for x in self._bound(term, kept, groups)]
        self._has_wide_forms = any(x.term.anchored_wide for x in self._terms)
        self._kinks: dict[tuple[int, str], list[Kinks]] = {}

    def _bound(self, term: Term, kept: KeptRows | None, groups: int) -> Iterator[_Bound]:
        if term.row is None:
            if any(self._statistics[name].any() for name in term.statistics):
                yield _Bound(term, is_prior=not groups)
            return
        assert kept is not None
        weight = kept.weight * evaluate(term.row, kept.columns)
        # One column stays in its own order, which compression needs.
        parts = term.parts if len(term.columns) > 1 else ()
        for sign in (1.0, -1.0):
            if (k := np.flatnonzero(sign * weight > 0)).size:
                columns = {name: kept.columns[name][k] for name in term.columns}
                rows = Rows.distinct(kept.group[k], sign * weight[k], columns, groups, parts)
                match term.plain.amount:
                    case Apply("abs", (Apply("-", (Name(), Name())),)):
                        (part,), (name,) = term.plain.parts.values(), term.plain.inputs
                        is_plain = name in term.parameters
                        yield _Bound(term, rows, sign, Distances(rows, part) if is_plain else None)
                    case _:
                        yield _Bound(term, rows, sign, sides=sides_of(rows, term))

    @property
    def log_constant(self) -> Floats:
        return self._constant

    @cached_property
    def multimodal(self) -> frozenset[str]:
        return frozenset[str]().union(
            *(x.term.parameters for x in self._terms if not x.term.is_simple)
        )

    @property
    def has_landmarks(self) -> bool:
        """The parts of a prior in one parameter are searched for their zeros and extremes."""
        return all(
            x.is_prior and len(x.term.parameters) == 1 and not has_waves(x.term.plain.factor)
            for x in self._terms
            if not x.term.is_simple
        )

    def is_smooth_in(self, name: str) -> bool:
        limited = names_in(*(x.formula for x in self._limits))
        if name in self.multimodal or name in limited or log_name(name) in limited:
            return False
        return not any(x.term.roots.get(name) for x in self._terms)

    def has_moving_kink(self, name: str, other: str) -> bool:
        edges = [x.formula for x in self._limits]
        for factor, amount, *_ in (x.term.plain for x in self._terms):
            edges += [part for part, _ in corners(Apply("*", (factor, amount)))]
        return any(
            all({x, log_name(x)} & set(names_in(edge)) for x in (name, other)) for edge in edges
        )

    @property
    def rows(self) -> Indices:
        sizes = (x.rows.sizes for x in self._terms if x.rows is not None and x.sides is None)
        return sum(sizes, np.zeros(1, np.intp))

    def limits(self, names: Collection[str]) -> list[Limit]:
        known = {*names, *map(log_name, names)}
        return [x for x in self._limits if known.issuperset(names_in(x.formula))]

    def _rows_met(self, name: str) -> Iterator[tuple[Term, Rows, Expression]]:
        """Each term with the formula of its rows that the parameter is subtracted from."""
        for owner, row in self._form.locations:
            for term, rows, *_ in self._terms if owner == name else ():
                if (
                    rows is not None
                    and name in term.parameters
                    and row in term.plain.parts.values()
                ):
                    yield term, rows, row

    def hints(self, name: str) -> Floats:
        """The mean and a deviation to each side of it, or the rows at evenly spaced ranks."""
        found = []
        for position, square in enumerate(self._form.squares):
            if square.square and square.square[1] == Name(name):
                weight, centre, _, squares = (
                    self._statistics[square_name(field, position)][:, None]
                    for field in SQUARE_FIELDS
                )
                found.append(centre + np.sqrt(squares / weight) * np.array([-1, 0, 1]))
        for _, rows, row in self._rows_met(name):
            count = min(rows.sizes.max(), _MOST_HINTS if name in self.multimodal else 5)
            found.append(rows.at_ranks(row, count | 1))
        return np.hstack(found) if found else np.empty((1, 0))

    def poles(self, name: str) -> Floats:
        """The rows, in a term that is the log of a distance from them."""
        for term, rows, row in () if self.limits([name]) else self._rows_met(name):
            match term.plain.amount:
                case Apply("logabs", (Apply("-", sides),)) if Name(name) in sides:
                    if (count := rows.sizes.max()) > _MOST_POLES:
                        raise AccuracyError(
                            f"the likelihood has a pole or a zero wherever {Name(name)} equals a "
                            f"row, and there are {count:,} rows; quadrature follows at most "
                            f"{_MOST_POLES:,}. Use fewer rows, or a smooth likelihood."
                        )
                    return rows.at_ranks(row, count)
        return np.empty((1, 0))

    def kinks(self, name: str, fixed: At, group: Indices) -> list[Kinks]:
        found = []
        held = {other: point.value for other, point in fixed.items()}
        for position, (term, rows, *_) in enumerate(self._terms):
            roots = term.roots.get(name, [])
            if rows is not None and (position, name) not in self._kinks:
                self._kinks[position, name] = [
                    Kinks(
                        rows.group,
                        evaluate(x.formula, rows.columns) + 0.0 * rows.group,
                        x.is_jump,
                        True,
                    )
                    for x in roots
                    if rows.columns.keys() >= set(names_in(x.formula))
                ]
            found += self._kinks.get((position, name), [])
            for root, is_jump in roots:
                needed = set(names_in(root)) - set(term.columns)
                if needed <= held.keys() and (needed or rows is None):
                    owner, values = np.arange(group.size), held
                    if rows is not None:
                        owner, k = rows.of_groups(group)
                        values = {x: held[x][owner] for x in needed}
                        values |= {column: x[k] for column, x in rows.columns.items()}
                    found.append(Kinks(owner, evaluate(root, values) + 0.0 * owner, is_jump, False))
        return found

    def compressed(self) -> Iterator[Self]:
        ladders = [
            [] if x.rows is None or x.term.is_kinked else compressions(x.rows, x.term)
            for x in self._terms
        ]
        for rung in range(max(map(len, ladders), default=0)):
            other = copy.copy(self)
            other._terms = [
                x._replace(rows=ladder[rung]()) if rung < len(ladder) else x
                for x, ladder in zip(self._terms, ladders, strict=True)
            ]
            yield other

    def _with_statistics(self, values: dict[str, Any], group: Indices) -> dict[str, Any]:
        for name, x in self._statistics.items():
            values[name] = x[group][:, None] if x.size > 1 else x[0]
        return values

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        values = self._with_statistics(_named(at), group)
        far = _is_far(at) if self._has_wide_forms else None
        total, size, noise = np.zeros((group.size, 1)), np.zeros(()), np.zeros(())
        zero = None
        for bound in self._terms:
            term = bound.term
            value, error = _estimate(bound, term.anchored, values, group, is_checked)
            if far is not None and term.anchored_wide is not None:
                value, error = _mended(
                    (value, error),
                    far,
                    lambda some, own, x=bound, wide=term.anchored_wide: _estimate(
                        x, wide, some, own, is_checked
                    ),  # type: ignore[misc]
                    values,
                    group,
                )
            total, size = total + value, size + np.abs(value)
            noise = noise if error is None else noise + error
            if term.can_vanish:
                zero = (value == -np.inf) | (False if zero is None else zero)
        rounding = _ROUNDING * size
        if self._extends and np.count_nonzero(
            lost := rounding > NOTICEABLE_ROUNDING + 4 * _ROUNDING * np.abs(total)
        ):
            lost = lost if far is None else lost & ~far
            total = _mended((total, None), lost, self._in_long_double, values, group)[0]
        noise = noise + rounding
        if is_checked and np.count_nonzero(is_ceiling := (noise == np.inf) & (total > -np.inf)):
            # With no lower bound there is still a ceiling, which is the value plus its error.
            noise = np.where(is_ceiling, _NO_FLOOR * (FARTHEST + np.abs(total)), noise)
            total = np.where(is_ceiling, total + rounding - noise, total)
        if np.count_nonzero(is_lost := ~(np.abs(total) < -OVERFLOWED)):
            total = np.where(is_lost, np.where(total < 0, OVERFLOWED, np.nan), total)
            noise = np.where(is_lost, -OVERFLOWED, noise)
        for limit in self._limits:
            zero = ~limit.holds(at, group) | (False if zero is None else zero)
        if zero is not None:
            total, noise = np.where(zero, -np.inf, total), np.where(zero, 0.0, noise)
        return Estimate(total, noise)

    @cached_property
    def _extends(self) -> bool:
        """Whether large terms that cancel can be summed again in long double."""
        return all(x.rows is None and _extends(x.term.anchored) for x in self._terms)

    def _in_long_double(self, values: _Values, group: Indices) -> tuple[Floats, None]:
        """The statistics are only doubles, so this lessens the noise but not the stated error."""
        exact = _long(values)
        total = sum(_value(x, x.term.anchored, exact, group) for x in self._terms)
        return np.asarray(total, np.float64), None

    def bounds(self, box: Box, group: Indices) -> Bounds:
        logs = {log_name(name): bounds("logabs", x) for name, x in box.items()}
        values = self._with_statistics({**box, **logs}, group)
        is_far = any(
            np.any(
                (logs[log_name(name)].high > _WIDE)
                | ((logs[log_name(name)].low < -_WIDE) & (x.low > 0))
            )
            for name, x in box.items()
        )
        total = np.zeros((3, group.size, 1))
        for bound in self._terms:
            term, wide = bound.term, bound.term.plain_wide if is_far else None
            if term.is_simple:
                total[:2] += _enclosure(bound, wide or term.plain, values, group, False)
                continue
            low, high, hidden = _variation(bound, values, group)
            if wide is not None and bound.sides is None:
                other = _enclosure(bound, wide, values, group, False)
                low, high = np.maximum(low, other.low), np.minimum(high, other.high)
            total += np.stack(np.broadcast_arrays(low, high, hidden))
        for formula, least in self._limits:
            reach, least = enclose(formula, values, False), least.take(group, mode="clip")[:, None]
            total[0] = np.where(reach.low < least, -np.inf, total[0])
            total[1] = np.where(reach.high < least, -np.inf, total[1])
        low, high, hidden = total[..., 0]
        return Bounds(np.fmax(low, -np.inf), np.fmin(high, np.inf), np.fmin(hidden, np.inf))


def _named(at: At) -> dict[str, Floats]:
    values = {}
    for name, point in at.items():
        values[name], values[log_name(name)] = point.value, point.log
        values[origin_name(name)], values[offset_name(name)] = point.origin, point.offset
    return values


def _is_far(at: At) -> Flags | None:
    """The points that need wide forms, or None. A location at or near 0 is no danger."""
    far = None
    for point in at.values():
        if np.count_nonzero(here := np.abs(point.log) > _WIDE):
            here &= (point.log > 0) | ((point.origin == 0) & (point.log > -np.inf))
            far = here if far is None else far | here
    return far


def _long(values: _Values) -> dict[str, Any]:
    exact = {name: np.asarray(x, np.longdouble) for name, x in values.items()}
    for name in values:
        if origin_name(name) in values:
            exact[name] = exact[origin_name(name)] + exact[offset_name(name)]
            exact[log_name(name)] = np.log(np.abs(exact[name]))
    return exact


def _extends(spelling: Spelling) -> bool:
    nodes = (*walk(spelling.factor), *walk(spelling.amount))
    return all(x.operator in IN_LONG_DOUBLE for x in nodes if isinstance(x, Apply))


_Found = tuple[Floats, Floats | None]


def _mended(
    found: _Found,
    where: Flags,
    function: Callable[[_Values, Indices], _Found],
    values: _Values,
    group: Indices,
) -> _Found:
    """A value and its error, with those at some points replaced by what `function` gives."""
    shape = np.broadcast(found[0], where, group[:, None]).shape
    line, k = np.nonzero(np.broadcast_to(where, shape))
    if not line.size:
        return found
    some = {
        name: x if np.ndim(x) < 2 else x[line * (len(x) > 1), k * (x.shape[1] > 1)][:, None]
        for name, x in values.items()
    }
    value, error = function(some, group[line])
    whole = found[0] + np.zeros(shape)
    whole[line, k] = np.ravel(value)
    if error is None and found[1] is None:
        return whole, None
    errors = np.zeros(shape) + (0.0 if found[1] is None else found[1])
    errors[line, k] = 0.0 if error is None else np.ravel(error)
    return whole, errors


def _estimate(
    bound: _Bound, spelling: Spelling, values: _Values, group: Indices, is_checked: bool
) -> _Found:
    """A term's value, and its error if that had to be tracked."""
    if spelling.keeps_digits or not is_checked:
        return _value(bound, spelling, values, group), None

    def enclosed(values: _Values, group: Indices) -> tuple[Floats, Floats]:
        low, high = _enclosure(bound, spelling, _as_rounded(values, bound.is_prior), group, True)
        is_ceiling = low < high - _NO_FLOOR * (1 + np.abs(high))
        middle = np.where(is_ceiling, high, low / 2 + high / 2)
        error = np.where(is_ceiling, np.inf, high / 2 - low / 2)
        return np.where(high < OVERFLOWED, -np.inf, middle).astype(float), error.astype(float)

    def more_precisely(values: _Values, group: Indices) -> tuple[Floats, Floats]:
        value, error = enclosed(_long(values), group)
        return value, np.maximum(error, NOTICEABLE_ROUNDING)

    value, error = enclosed(values, group)
    lost = error > NOTICEABLE_ROUNDING + 1e-13 * np.abs(value)
    if np.count_nonzero(lost) and _extends(spelling):
        for name, x in values.items():
            if name.startswith(log_name("")):
                lost = lost & (np.abs(x) < 700)
        return _mended((value, error), lost, more_precisely, values, group)
    return value, error


def _as_rounded(values: _Values, with_origins: bool) -> dict[str, Any]:
    """Each parameter as the interval that its rounding leaves. Statistics are exact."""
    result = dict(values)
    for name in values:
        if origin_name(name) in values:
            aliases = [(name, 1), (log_name(name), 0), (offset_name(name), 0)]
            for alias, ulps in aliases + [(origin_name(name), 1)] * with_origins:
                x = np.clip(values[alias], -LARGEST, LARGEST)
                error = ulps * np.finfo(x.dtype).eps * np.abs(x) + SMALLEST * 1e-15
                result[alias] = Interval(
                    np.minimum(x - error, values[alias]), np.maximum(x + error, values[alias])
                )
    return result


def _of_lines(x: Any, lines: Indices | slice) -> Any:
    if isinstance(x, Interval):
        return Interval(x.low[lines], x.high[lines])
    return x[lines] if np.ndim(x) == 2 else x


def _low(x: Floats | Interval) -> Floats:
    return x.low if isinstance(x, Interval) else x


def _totals(
    bound: _Bound, summand: Summand, terms: int, spelling: Spelling, values: _Values, group: Indices
) -> Sequence[Floats]:
    assert bound.rows is not None
    # A box has no origin, and may have rows inside it.
    if (sides := bound.sides) is None or origin_name(sides.parameter) not in values:
        points = max(_low(values[name]).shape[1] for name in spelling.inputs)
        return list(bound.rows.totals(summand, spelling.parts, group, (terms, points)))
    place = (_low(values[name(sides.parameter)]) for name in (origin_name, offset_name))
    columns, weight = sides.around(group, *(x.astype(float) for x in place))
    cells = {name: evaluate(x, columns) for name, x in spelling.parts.items()}
    return [np.where(weight > 0, weight * x, 0).sum(axis=0) for x in summand(cells, slice(None))]


def _value(bound: _Bound, spelling: Spelling, values: _Values, group: Indices) -> Floats:
    factor = evaluate(spelling.factor, values)
    if bound.rows is None:
        amount = evaluate(spelling.amount, values)
        is_empty = amount == 0
    else:

        def summand(cells: dict[str, Floats], lines: Indices | slice) -> list[Floats]:
            cells |= {name: values[name][lines] for name in spelling.inputs}
            return [evaluate(spelling.amount, cells)]

        if bound.distances is None:
            (amount,) = _totals(bound, summand, 1, spelling, values, group)
        else:
            (name,) = bound.term.plain.inputs
            parts = values[origin_name(name)], values[offset_name(name)]
            amount = bound.distances.total(group[:, None], *parts)
        factor, is_empty = bound.sign * factor, bound.rows.sizes[group][:, None] == 0
    product: Floats = factor * amount
    return np.where(is_empty, 0.0, product) if np.count_nonzero(is_empty) else product


def _enclosure(
    bound: _Bound, spelling: Spelling, values: _Values, group: Indices, is_rounded: bool
) -> Interval:
    factor = enclose(spelling.factor, values, is_rounded)
    if bound.rows is None:
        amount = enclose(spelling.amount, values, is_rounded)
    else:

        def summand(cells: dict[str, Floats], lines: Indices | slice) -> Interval:
            own = {name: _of_lines(values[name], lines) for name in spelling.inputs}
            return enclose(spelling.amount, cells | own, is_rounded)

        amount = Interval(*_totals(bound, summand, 2, spelling, values, group))
    low, high = bounds("*", factor, amount)
    low, high = np.broadcast_arrays(low, high, group[:, None])[:2]
    return Interval(low, high) if bound.sign > 0 else Interval(-high, -low)


def _variation(bound: _Bound, values: _Values, group: Indices) -> tuple[Floats, Floats, Floats]:
    """A term's bounds and hidden variation, with each row's taken on its own."""
    term, spelling = bound.term, bound.term.plain

    def summand(cells: dict[str, Any], lines: Indices | slice) -> list[Floats]:
        cells |= {name: _of_lines(values[name], lines) for name in term.statistics}
        for name in term.parameters:
            span = _of_lines(values[name], lines)
            cells[name] = x = variation.Variation.of_parameter(name, span, term.repeats_a_parameter)
            cells[log_name(name)] = variation.step("logabs", x)
        found = variation.variation(Apply("*", (spelling.factor, spelling.amount)), cells)
        hidden = found.hidden
        if term.is_residual:
            width = found.range.width
            hidden = hidden + np.where(found.turns & (width > _RESIDUAL_RANGE), width, 0)
        return list(np.broadcast_arrays(*found.range, hidden))

    if bound.rows is None:
        low, high, hidden = summand({}, slice(None))
    elif (sides := bound.sides) is not None:
        low, high, hidden = sides.bounds(summand, spelling.parts, group, values[sides.parameter])
    else:
        low, high, hidden = bound.rows.totals(summand, spelling.parts, group, (3, 1))
    return (low, high, hidden) if bound.sign > 0 else (-high, -low, hidden)


@lru_cache(maxsize=256)
def formula_kernel(
    density: Expression, parameters: tuple[tuple[str, Support], ...]
) -> FormulaKernel:
    """The kernel of a formula that involves no rows."""
    writer, names = writer_for(dict(parameters), {}), tuple(dict(parameters))
    # A likelihood is not rewritten so, because saved statistics are named by its terms.
    form = separate(with_trigamma_logs(density, writer.never_negative), names, writer)
    sums, highs = (
        [np.atleast_1d(evaluate(x.row, {})) for x in terms] for terms in (form.sums, form.limits)
    )
    return FormulaKernel(form, terms_of(form, dict(parameters), {}), sums, (), highs)
