"""Interval arithmetic (Moore, 1966): bounds on a formula while its names range over intervals.

Over a box of parameters, the bounds show where a density is negligible. At a single point, with
every result rounded outward, they show how many digits have survived cancellation and underflow.
They are tight where each name occurs once, and otherwise too wide by a multiple of the box's width.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ARITHMETIC, EVERY_FUNCTION, ON_FLOATS, Functions, Graph
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import COMPARISONS, Expression, Name
from exactbayes.numerics.arrays import Flags, Floats

LARGEST, SMALLEST = np.finfo(np.float64).max, np.finfo(np.float64).tiny
# A library function may be wrong by this many units in the last place. Arithmetic is by at most 1.
_FUNCTION_ULPS = 4
# These do not round, and a result of 0 is never an underflow.
_EXACT = {"neg", "abs", "min", "max", *COMPARISONS}


class Interval(NamedTuple):
    low: Floats
    high: Floats

    @property
    def width(self) -> Floats:
        return self.high - self.low

    @property
    def size(self) -> Floats:
        """The greatest absolute value in it."""
        return np.maximum(-self.low, self.high)

    def holds(self, x: float) -> Flags:
        return (self.low <= x) & (self.high >= x)


# A plain array is exact.
Operand: TypeAlias = Interval | Floats


def as_interval(x: Operand) -> Interval:
    return x if isinstance(x, Interval) else Interval(x, x)


def enclose(formula: Expression, values: Mapping[str, Operand], is_rounded: bool) -> Interval:
    """With `is_rounded`, the bounds also allow for the rounding of each step."""
    return as_interval(evaluate(formula, values, _ROUNDED if is_rounded else _UNROUNDED))


def bounds(operator: str, *operands: Operand) -> Interval:
    """One step. An end that overflowed stays at the largest float, and an unknown end is open."""
    graph = EVERY_FUNCTION[operator].graph
    if graph is not None:
        low, high = _by_graph(ON_FLOATS[operator], graph, *operands)
    else:
        low, high = _RULES.get(operator, partial(_by_definition, operator))(*operands)
    return Interval(
        np.minimum(np.fmax(low, -np.inf), LARGEST), np.maximum(np.fmin(high, np.inf), -LARGEST)
    )


def _step(operator: str, is_rounded: bool, *operands: Operand) -> Any:
    if not any(isinstance(x, Interval) for x in operands):
        return ON_FLOATS[operator](*operands)
    low, high = result = bounds(operator, *operands)
    if not is_rounded or operator in _EXACT:
        return result
    error = np.finfo(low.dtype).eps
    if operator in ARITHMETIC:
        return Interval(low - error * np.abs(low), high + error * np.abs(high))
    error *= _FUNCTION_ULPS
    low, high = low - error * np.abs(low) - SMALLEST, high + error * np.abs(high) + SMALLEST
    return Interval(np.maximum(low, 0) if EVERY_FUNCTION[operator].is_never_negative else low, high)


def _at_corners(function: Callable[..., Floats], *operands: Operand) -> list[Floats]:
    ends = (x if isinstance(x, Interval) else (x,) for x in operands)
    return [function(*corner) for corner in product(*ends)]


def _unknown_where(unknown: Flags, known: Interval) -> Interval:
    if not np.any(unknown):
        return known
    return Interval(np.where(unknown, -np.inf, known.low), np.where(unknown, np.inf, known.high))


def _by_graph(function: Callable[..., Floats], graph: Graph, *operands: Operand) -> Interval:
    """A monotone function is extreme at corners, and any other also at its trough."""
    values, x = _at_corners(function, *operands), operands[graph.argument]
    if isinstance(x, Interval) and graph.trough is not None:
        nearest = np.minimum(np.maximum(x.low, graph.trough), x.high)
        values += _at_corners(function, *operands[:-1], nearest)
    result = Interval(reduce(np.minimum, values), reduce(np.maximum, values))
    if isinstance(x, Interval) and graph.last_pole is not None:
        # Between two poles, only an interval as narrow as rounding is sure to miss the extreme.
        return _unknown_where((x.low < graph.last_pole) & (x.width > 1e-9), result)
    return result


def _by_definition(operator: str, *operands: Operand) -> Interval:
    definition = EVERY_FUNCTION[operator].definition
    assert definition is not None, operator
    named = {f"`{k}": x for k, x in enumerate(operands)}
    return enclose(filled(definition, tuple(map(Name, named))), named, is_rounded=False)


def _negated(x: Operand) -> Interval:
    low, high = as_interval(x)
    return Interval(-high, -low)


def _sum(a: Operand, b: Operand) -> Interval:
    a, b = as_interval(a), as_interval(b)
    return Interval(a.low + b.low, a.high + b.high)


def _difference(a: Operand, b: Operand) -> Interval:
    a, b = as_interval(a), as_interval(b)
    return Interval(a.low - b.high, a.high - b.low)


def _hull(values: list[Floats]) -> Interval:
    """A corner such as 0 · ∞ has no value, and its limits lie between the other corners'."""
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values))


def _product(a: Operand, b: Operand) -> Interval:
    return _hull(_at_corners(np.multiply, a, b))


def _quotient(a: Operand, b: Operand) -> Interval:
    low, high = as_interval(b)
    return _unknown_where((low < 0) & (high >= 0), _hull(_at_corners(np.divide, a, b)))


def _power(base: Operand, exponent: Operand) -> Interval:
    if not isinstance(base, Interval):
        return _hull(_at_corners(np.power, base, exponent))
    if not isinstance(exponent, Interval) and np.ndim(exponent) == 0 and exponent == 2:
        nearest = np.maximum(np.maximum(base.low, -base.high), 0)
        return Interval(np.square(nearest), np.square(base.size))
    nearest = np.minimum(np.maximum(base.low, 0), base.high)
    result = _hull(_at_corners(np.power, base, exponent) + _at_corners(np.power, nearest, exponent))
    if isinstance(exponent, Interval):
        return result
    return _unknown_where(
        (exponent < 0) & (exponent % 2 == 1) & (base.low < 0) & (base.high >= 0), result
    )


def passes(x: Interval, place: float, period: float) -> Flags:
    """Whether it holds `place` plus some whole number of periods."""
    return ~(np.floor((x.high - place) / period) < np.ceil((x.low - place) / period))


def _wave(function: np.ufunc, crest: float, x: Operand) -> Interval:
    x = as_interval(x)
    low, high = _hull(_at_corners(function, x))
    return Interval(
        np.where(passes(x, crest + np.pi, 2 * np.pi), -1.0, low),
        np.where(passes(x, crest, 2 * np.pi), 1.0, high),
    )


def _tangent(x: Operand) -> Interval:
    x = as_interval(x)
    return _unknown_where(passes(x, np.pi / 2, np.pi), Interval(np.tan(x.low), np.tan(x.high)))


def _log_gap(a: Operand, b: Operand) -> Interval:
    a, b = as_interval(a), as_interval(b)
    first, second = ON_FLOATS["loggap"](a.low, b.high), ON_FLOATS["loggap"](a.high, b.low)
    may_be_equal = (a.low <= b.high) & (b.low <= a.high)
    return Interval(
        np.where(may_be_equal, -np.inf, np.minimum(first, second)), np.maximum(first, second)
    )


def extreme_value_at(shape: Operand, y: Interval) -> Interval:
    """−a·y − e^−y, for a = 1 + shape and the Gumbel score y. It is linear in a and concave in y."""
    powers = [1 + x for x in as_interval(shape)]

    def at(a: Floats, score: Floats) -> Floats:
        return np.asarray(np.fmax(-a * score - np.exp(-score), -np.inf))

    crests = (at(a, np.clip(-np.log(np.maximum(a, 0)), *y)) for a in powers)
    high = np.where((y.high == np.inf) & (powers[0] <= 0), np.inf, reduce(np.maximum, crests))
    low = reduce(np.minimum, (at(a, end) for a in powers for end in y))
    is_outside = (y.low >= LARGEST) | (y.high <= -LARGEST)
    return Interval(np.where(y.size >= LARGEST, -np.inf, low), np.where(is_outside, -np.inf, high))


_RULES: dict[str, Callable[..., Interval]] = {
    "neg": _negated,
    "+": _sum,
    "-": _difference,
    "*": _product,
    "/": _quotient,
    "**": _power,
    "sin": partial(_wave, np.sin, np.pi / 2),
    "cos": partial(_wave, np.cos, 0.0),
    "tan": _tangent,
    "loggap": _log_gap,
    "logextreme": lambda shape, z: extreme_value_at(shape, bounds("gumbelscore", shape, z)),
}
_UNROUNDED: Functions = {name: partial(_step, name, False) for name in EVERY_FUNCTION}
_ROUNDED: Functions = {name: partial(_step, name, True) for name in EVERY_FUNCTION}
