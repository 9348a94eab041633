"""The values of a likelihood's names at which claims about it are checked.

`probes` are of moderate size, `across_scales` takes one name at a time towards the ends of its
range, `throughout` takes all at once, and `rows` adds observations, special ones included.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from exactbayes.errors import ModelError, quote, show_number, suggest
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import LIMITS, Support
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Number, names_in, walk
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import REAL

Point: TypeAlias = Mapping[str, float]
Points: TypeAlias = Mapping[str, Array]

# Multiples of these spread evenly modulo 1, and no two names move in step.
_STRIDES = np.sqrt([2.0, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 41]) % 1
_CANDIDATES = 400
# Several times as many as there are terms in any relation that is looked for among them.
_ROWS = 40
# `throughout` comes within this many powers of ten of each end.
_DECADES = 12
# A weight with a greater denominator could fit by chance.
_LARGEST_DENOMINATOR = 10_000


def shares(count: int, stream: int) -> Array:
    """Evenly spread numbers in (0, 1); each stream is a different sequence."""
    return (0.37 * stream + np.arange(1, count + 1) * _STRIDES[stream % _STRIDES.size]) % 1


def spread_over(lower: Any, upper: Any, share: Array) -> Array:
    """Points of moderate size between the ends."""
    distance = 0.6 + 4 * share
    with np.errstate(invalid="ignore"):
        between = lower + (upper - lower) * (0.1 + 0.8 * share)
    above = np.where(np.isfinite(upper), between, lower + distance * np.maximum(1, lower / 8))
    below = np.where(np.isfinite(upper), upper - distance, 5 * share - 2)
    return np.where(np.isfinite(lower), above, below)


@np.errstate(invalid="ignore")
def towards_ends(lower: Any, upper: Any, decades: Array) -> Array:
    """Points that near the upper end as `decades` rises, and the lower as it falls."""
    far = 10.0**decades
    between = lower + (upper - lower) * far / (1 + far)
    above = np.where(np.isfinite(upper), between, lower + far)
    below = np.where(np.isfinite(upper), upper - 1 / far, far - 1 / far)
    return np.where(np.isfinite(lower), above, below)


def moderate(ranges: Mapping[str, Support], count: int) -> dict[str, Array]:
    at = {}
    for stream, (name, span) in enumerate(ranges.items()):
        values = spread_over(span.lower, span.upper, shares(count, stream))
        values = values.round(3 if span.upper - span.lower >= 1 else 12)
        at[name] = _as_allowed(values, span)
    return at


def throughout(ranges: Mapping[str, Support]) -> dict[str, Array]:
    """Values of all sizes, from very near one end of each range to very near the other."""
    at = {}
    for stream, (name, span) in enumerate(ranges.items()):
        decades = _DECADES * (2 * shares(_CANDIDATES, stream) - 1)
        at[name] = _as_allowed(towards_ends(span.lower, span.upper, decades), span)
    return at


def _as_allowed(values: Array, span: Support) -> Array:
    return np.ceil(values).clip(span.lower, span.upper) if span.integers else values


def ranges_of(likelihood: Likelihood) -> dict[str, Support]:
    """Of each parameter and constant. One that ends a run of integers is taken to be whole."""
    counts = names_in(likelihood.lower, likelihood.upper) if likelihood.integers else ()
    return {
        name: span._replace(integers=True)
        if name in counts and span.upper - span.lower > 2
        else span
        for name, span in likelihood.parameters + likelihood.constants
    }


def ends_at(likelihood: Likelihood, at: Mapping[str, Any]) -> tuple[Any, Any]:
    with np.errstate(all="ignore"):
        values = {**LIMITS, **at}
        return evaluate(likelihood.lower, values), evaluate(likelihood.upper, values)


def fixed_ends(likelihood: Likelihood) -> tuple[float, float]:
    """The ends of the support, with NaN for one that moves."""
    lower, upper = ends_at(likelihood, dict.fromkeys(ranges_of(likelihood), np.nan))
    return float(lower), float(upper)


def outcomes(likelihood: Likelihood, most: int) -> list[Expression]:
    """The support, if it is a fixed run of at most this many integers."""
    lower, upper = fixed_ends(likelihood)
    is_short = likelihood.integers and upper - lower < most
    return [Number(x) for x in np.arange(lower, upper + 1).tolist()] if is_short else []


def with_support(likelihood: Likelihood, at: Points) -> dict[str, Array]:
    """The points at which the support is not empty."""
    lower, upper = ends_at(likelihood, at)
    return taken(at, np.broadcast_to(lower < upper, count_of(at)))


def probes(likelihood: Likelihood, count: int) -> dict[str, Array]:
    """Moderate values of every parameter and constant, for which the support is not empty."""
    candidates = moderate(ranges_of(likelihood), _CANDIDATES)
    if not count_of(at := with_support(likelihood, candidates)):
        raise ModelError(
            f"the support from {likelihood.lower} to {likelihood.upper} is empty at every value "
            f"tried, such as {show_point(point(candidates, 0))}. Its lower end must be below its "
            "upper."
        )
    return taken(at, np.arange(count) % count_of(at))


def across_scales(likelihood: Likelihood, decades: Sequence[float]) -> dict[str, Array]:
    """The first probe with one name moved so many powers of ten either way, in that order."""
    first, moved = probes(likelihood, 1), []
    for size in decades:
        for name, span in ranges_of(likelihood).items():
            values = towards_ends(span.lower, span.upper, np.array([-size, size]))
            inside = values[(span.lower < values) & (values < span.upper)]
            moved.append({**first, name: _as_allowed(inside, span)})
    return with_support(likelihood, joined(moved))


def at_special_values(likelihood: Likelihood) -> dict[str, Array]:
    """The first probe, and it with each constant at 0 or at an end, where that is allowed."""
    special = list(likelihood.closed_ends)
    for name, (lower, upper, integers) in likelihood.constants:
        special += [(name, end) for end in (lower, upper) if integers and math.isfinite(end)]
        special += [(name, 0.0)] * (lower < 0 < upper)
    first = probes(likelihood, 1)
    return joined([first, *({**first, name: value} for name, value in special)])


def observations(likelihood: Likelihood, at: Points, share: Array) -> Array:
    """Points of the support, of moderate size."""
    lower, upper = ends_at(likelihood, at)
    if not likelihood.integers:
        return spread_over(lower, upper, share)
    start = np.where(np.isfinite(lower), lower, np.minimum(-6, upper - 12))
    return np.floor(start + share * (np.minimum(upper - start, 12) + 1))


def moderate_rows(likelihood: Likelihood) -> dict[str, Array]:
    """Probes with an observation each."""
    at = probes(likelihood, _ROWS)
    return at | {likelihood.variable: observations(likelihood, at, shares(_ROWS, len(at)))}


@np.errstate(all="ignore")
def rows(likelihood: Likelihood) -> dict[str, Array]:
    """The moderate rows, and those at which a formula is most likely to change or to fail."""
    x, at = likelihood.variable, at_special_values(likelihood)
    places = [observations(likelihood, at, np.array(0.5)), 0.0, *ends_at(likelihood, at)]
    for threshold in thresholds(likelihood):
        places += [evaluate(threshold, at) + step for step in (-1, 0, 1)]
    special = joined({**at, x: np.floor(y) if likelihood.integers else y} for y in places)
    lower, upper = ends_at(likelihood, special)
    y = special[x]
    on_end = ((y == lower) | (y == upper)) & np.isfinite(log_of(likelihood.density, special))
    inside = np.isfinite(y) & (((lower < y) & (y < upper)) | on_end)
    return joined([moderate_rows(likelihood), taken(special, inside)])


def rows_throughout(likelihood: Likelihood) -> dict[str, Array]:
    """`throughout`, with an observation each."""
    at = with_support(likelihood, throughout(ranges_of(likelihood)))
    decades = _DECADES * (2 * shares(count_of(at), len(at)) - 1)
    x = towards_ends(*ends_at(likelihood, at), decades)
    return at | {likelihood.variable: np.round(x) if likelihood.integers else x}


def thresholds(likelihood: Likelihood) -> Iterator[Expression]:
    """The known values that the observation is compared with."""
    moving = {likelihood.variable, *likelihood.names}
    for node in dict.fromkeys(walk(likelihood.density)):
        if isinstance(node, Apply) and node.operator in COMPARISONS:
            yield from (side for side in node.operands if moving.isdisjoint(names_in(side)))


def log_of(formula: Expression, at: Mapping[str, Any]) -> Array:
    """The logarithm in long double, or NaN where the formula is negative or undefined."""
    with np.errstate(all="ignore"):
        result = evaluate_in_logs(formula, dict(at))
        return np.where((result.sign > 0) | (result.log == -np.inf), result.log, np.nan)


def values_at(formula: Expression, at: Points) -> Array:
    """The values in long double, one for each point."""
    shape = np.broadcast_shapes(*map(np.shape, at.values()))
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluate_in_logs(formula, dict(at)).value, shape)


def combination(target: Array, basis: Sequence[Array]) -> list[Fraction] | None:
    """Simple fractions with which the basis and then 1 make the target, if there are any."""
    columns = np.column_stack([*basis, np.ones(target.size), target]).astype(float)
    if not np.isfinite(columns).all():
        return None
    weights = np.linalg.lstsq(columns[:, :-1], columns[:, -1], rcond=None)[0]
    fractions = [Fraction(weight).limit_denominator(_LARGEST_DENOMINATOR) for weight in weights]
    terms = columns * np.array([*fractions, -1], float)
    is_rounding = np.abs(terms.sum(axis=1)) <= 1e-13 * np.abs(terms).sum(axis=1)
    return fractions if is_rounding.all() else None


def count_of(at: Points) -> int:
    return len(next(iter(at.values())))


def taken(at: Points, rows: Any) -> dict[str, Array]:
    return {name: values[rows] for name, values in at.items()}


def joined(sets: Iterable[Mapping[str, Any]]) -> dict[str, Array]:
    """One set after another. Within each, the values broadcast."""
    whole = [dict(zip(at, np.broadcast_arrays(*at.values()), strict=True)) for at in sets]
    return {name: np.hstack([at[name] for at in whole]) for name in whole[0]}


def point(at: Points, row: int) -> dict[str, float]:
    return {name: float(values[row]) for name, values in at.items()}


def show_point(at: Point) -> str:
    return ", ".join(f"{name} = {show_number(value)}" for name, value in at.items())


def checked_point(
    at: Mapping[str, Any], likelihood: Likelihood, needed: Iterable[str]
) -> dict[str, float]:
    """A user's values, refused unless each is a known name's and lies in its range."""
    ranges, checked = dict(likelihood.parameters + likelihood.constants), {}
    for name, given in at.items():
        if name not in ranges:
            raise ModelError(
                f"{quote(name)} is not a parameter or a constant. {suggest(name, ranges, 'names')}"
            )
        span, value = ranges[name], REAL.require_one(name, given, "it must be a single number")
        closed = likelihood.closed_sides(name)
        if not span.holds(value, closed):
            raise ModelError(
                f"{name} = {show_number(value)}; it must lie in its range, {span.shown(closed)}."
            )
        checked[name] = value
    if missing := [name for name in needed if name not in at]:
        raise ModelError(
            f"{quote(missing[0])} has no value. Pass {missing[0]}=..., "
            f"a number in {ranges[missing[0]]}."
        )
    return checked
