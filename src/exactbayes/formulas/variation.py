"""How much of a formula's variation over a box is too narrow for samples of the box to show.

A narrow peak is made by a function that levels off, or by a logarithm or a reciprocal of something
that turns. Such a step is *resolved* when its argument varies by no more than the function's own
length. Otherwise all of its variation counts as `hidden`, and each later step passes that amount
on, magnified or damped. The test does not ask how high a peak is, so it also finds the weak peaks
that add up over many rows.

Where a parameter occurs twice, as in x·log(p) + (n − x)·log(1 − p), plain intervals are far too
wide. They are narrowed by affine arithmetic (Comba and Stolfi, 1993), whose excess is of second
order in the width of the box.
"""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import EVERY_FUNCTION, ON_FLOATS, Functions, Graph
from exactbayes.formulas.intervals import Interval, Operand, as_interval, bounds, passes
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import COMPARISONS, Expression, Name
from exactbayes.numerics.arrays import Flags, Floats

# The most that each may vary across a resolved box: a phase; the log of the ratio of a mixture's
# two parts; and the log of something that turns.
_PHASE, _LOG_ODDS, _LOG_RATIO = 2.0, 8.0, 2.0
# Where a part of a mixture is this far below the other, in the log, its turns do not show.
_DROWNED = 30.0
_ROUNDING = 4e-16
_NONE, _NEVER = np.zeros(()), np.zeros((), bool)


class Affine(NamedTuple):
    """centre + Σ slope · t ± remainder, where each parameter's t runs from −1 to 1 over the box."""

    centre: Floats
    slopes: dict[str, Floats]
    remainder: Floats

    @property
    def radius(self) -> Floats:
        return sum(map(np.abs, self.slopes.values()), self.remainder)

    def scaled(self, factor: Floats) -> "Affine":
        slopes = {name: factor * slope for name, slope in self.slopes.items()}
        return Affine(factor * self.centre, slopes, np.abs(factor) * self.remainder)

    def plus(self, other: "Affine") -> "Affine":
        both = {name: x + other.slopes.get(name, 0.0) for name, x in self.slopes.items()}
        rounding = _ROUNDING * np.abs(self.centre)
        remainder = self.remainder + other.remainder + rounding
        return Affine(self.centre + other.centre, other.slopes | both, remainder)

    def times(self, other: "Affine") -> "Affine":
        rest = other._replace(centre=_NONE)
        centre, slopes, remainder = self.scaled(other.centre).plus(rest.scaled(self.centre))
        return Affine(centre, slopes, remainder + self.radius * other.radius)


class Variation(NamedTuple):
    parameters: frozenset[str]
    range: Interval
    # None where it is not being followed.
    affine: Affine | None = None
    # Whether it may fail to be monotone in the box.
    turns: Flags = _NEVER
    hidden: Floats = _NONE

    @classmethod
    def of_parameter(cls, name: str, span: Interval, with_affine: bool) -> "Variation":
        half = span.width / 2
        affine = Affine(span.low + half, {name: half}, _NONE) if with_affine else None
        return cls(frozenset({name}), span, affine)


_Value: TypeAlias = Variation | Floats


def variation(formula: Expression, values: Mapping[str, _Value]) -> Variation:
    found = evaluate(formula, values, _ON_VARIATIONS)
    return found if isinstance(found, Variation) else Variation(frozenset(), as_interval(found))


def step(operator: str, *operands: _Value) -> Any:
    varying = [x for x in operands if isinstance(x, Variation)]
    if not varying:
        return ON_FLOATS[operator](*operands)
    function = EVERY_FUNCTION[operator]
    if function.graph is None and function.definition is not None:
        named = {f"`{k}": x for k, x in enumerate(operands)}
        return variation(filled(function.definition, tuple(map(Name, named))), named)
    if operator == "/":
        return step("*", operands[0], step("**", operands[1], np.float64(-1)))  # type: ignore[arg-type]
    span, affine = bounds(operator, *map(_range, operands)), None
    parameters = frozenset().union(*(x.parameters for x in varying))
    is_shared = len(parameters) < sum(len(x.parameters) for x in varying)
    if varying[0].affine is not None:
        affine = affine_step(operator, operands, span)
        if is_shared:
            radius = affine.radius
            low, high = affine.centre - radius, affine.centre + radius
            span = Interval(np.fmax(span.low, low), np.fmin(span.high, high))
    turns, hidden = _features(operator, operands, span)
    return Variation(parameters, span, affine, turns | is_shared, hidden)


def _range(x: _Value) -> Operand:
    return x.range if isinstance(x, Variation) else x


def affine_step(operator: str, operands: tuple[_Value, ...], span: Interval) -> Affine:
    forms = [
        x.affine or without_slopes(x.range) if isinstance(x, Variation) else Affine(x, {}, _NONE)
        for x in operands
    ]
    match operator, forms:
        case "neg", [a]:
            return a.scaled(-np.ones(()))
        case "+", [a, b]:
            return a.plus(b)
        case "-", [a, b]:
            return a.plus(b.scaled(-np.ones(())))
        case "*", [a, b]:
            return a.times(b)
    (k, x), *others = ((k, x) for k, x in enumerate(operands) if isinstance(x, Variation))
    graph = EVERY_FUNCTION[operator].graph
    if others or not (operator == "**" or (graph and graph.bends_one_way)):
        return without_slopes(span)
    # A convex function lies within twice its sag at the midpoint of its chord.
    middle = x.range.low + x.range.width / 2
    first, sagging, last = (
        ON_FLOATS[operator](*operands[:k], at, *operands[k + 1 :])
        for at in (x.range.low, middle, x.range.high)
    )
    slope, sag = (last - first) / x.range.width, sagging - (first + last) / 2
    is_safe = np.isfinite(span.width) & (x.range.width > 0)
    if operator == "**" and k == 0:  # An odd power changes its bend at 0.
        is_safe &= ~x.range.holds(0) | (np.mod(as_interval(_range(operands[1])).low, 2) == 0)
    _, slopes, remainder = forms[k].scaled(np.where(is_safe, slope, 0))
    flat = without_slopes(span)
    centre = np.where(is_safe, sagging + slope * (forms[k].centre - middle), flat.centre)
    return Affine(centre, slopes, np.where(is_safe, remainder + np.abs(sag), flat.remainder))


def without_slopes(span: Interval) -> Affine:
    return Affine((span.low + span.high) / 2, {}, span.width / 2)


def _features(operator: str, operands: tuple[_Value, ...], span: Interval) -> tuple[Flags, Floats]:
    """Whether a step's result turns, and how much of it is hidden."""
    parts = [
        x if isinstance(x, Variation) else Variation(frozenset(), as_interval(x)) for x in operands
    ]
    turns = reduce(np.logical_or, [x.turns for x in parts])
    inexact = [x for x in parts if x.hidden is not _NONE]
    if operator in ("neg", "+", "-"):
        return turns, reduce(np.add, [x.hidden for x in inexact] or [_NONE])
    if operator == "logsum":
        return _of_mixture(*parts)
    if operator == "*":
        pairs = (parts, parts[::-1])
        magnified = [_times(a.hidden, b.range.size) for a, b in pairs if a.hidden is not _NONE]
        return turns, reduce(np.add, magnified or [_NONE])
    graph = EVERY_FUNCTION[operator].graph or Graph(argument=0)
    x = parts[graph.argument].range
    shares = [np.fmin(_times(y.hidden, 1 / y.range.width), 1) for y in inexact]
    if operator in COMPARISONS:
        shares.append(np.ones(()))
    elif operator in ("sin", "cos", "tan"):
        shares.append(1.0 * (x.width > _PHASE))
        turns = turns | passes(x, 0 if operator == "cos" else np.pi / 2, np.pi)
    elif graph.length is not None:
        is_near = (x.low < graph.length) & (x.high > -graph.length) if graph.is_sigmoid else True
        shares.append(1.0 * (is_near & (x.width > graph.length)))
    elif operator in ("logabs", "log1p", "log1m"):
        shares = [np.fmin(_times(y.hidden, np.exp(-span.low) / span.width), 1) for y in inexact]
        shares.append(1.0 * (turns & (span.width > _LOG_RATIO)))
    elif operator == "**":
        if turns.any():
            is_steep = span.size > np.exp(_LOG_RATIO) * np.maximum(span.low, -span.high)
            shares.append(1.0 * (turns & is_steep & (parts[1].range.low < 1)))
        turns = turns | ((x.low < 0) & (x.high >= 0))
    if graph.trough is not None:
        turns = turns | ((x.low < graph.trough) & (x.high >= graph.trough))
    return turns, _times(reduce(np.maximum, shares), span.width) if shares else _NONE


def _of_mixture(a: Variation, b: Variation) -> tuple[Flags, Floats]:
    """In log(eᵃ + eᵇ), each part shows only as far as it rises toward the other."""
    odds = bounds("-", a.range, b.range)
    reach_a, reach_b = ON_FLOATS["logsum"](0, odds.high), ON_FLOATS["logsum"](0, -odds.low)
    # Where one part stays far below the other, it need be followed only roughly.
    allowed = _LOG_ODDS + 2 * np.maximum(np.maximum(odds.low, -odds.high), 0)
    own = np.where(~(odds.width <= allowed), np.minimum(reach_a, reach_b), 0)
    turns = (a.turns & (odds.high > -_DROWNED)) | (b.turns & (odds.low < _DROWNED))
    return turns, own + np.minimum(a.hidden, reach_a) + np.minimum(b.hidden, reach_b)


def _times(a: Floats, b: Floats) -> Floats:
    """For sizes, where 0 · ∞ is 0."""
    return np.fmax(a * b, 0)


_ON_VARIATIONS: Functions = {name: partial(step, name) for name in EVERY_FUNCTION}
