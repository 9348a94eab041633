"""The value of a formula to many digits, by mpmath."""

import math
import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import mpmath

from exactbayes.formulas.functions import EVERY_FUNCTION
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import Expression, Name, Number, names_in

Real: TypeAlias = Any  # an mpmath number

# Enough for a difference of antiderivatives to lose half, far into a tail.
DIGITS = 60
# An imaginary part this small beside the real one is rounding.
_ROUNDING = 1e-30
# exp(2**n) takes n bits of working precision, so anything beyond floats counts as infinite.
_MAX_ARGUMENT_BITS = 1100

_PLAIN: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "abs": abs,
    "min": min,
    "max": max,
}


class _Arithmetic(threading.local):
    """mpmath's shared context has one precision for all threads."""

    def __init__(self) -> None:
        self.context = mpmath.MPContext()


_arithmetic = _Arithmetic()


def calculated(work: Callable[[Any], Any], digits: int) -> Real:
    """What `work` makes with an mpmath context; nan unless it is known and real."""
    context = _arithmetic.context
    context.dps = digits
    try:
        value = context.convert(work(context))
    except (ArithmeticError, ValueError, TypeError, mpmath.libmp.NoConvergence):
        return context.nan
    return value.real if abs(value.imag) <= _ROUNDING * abs(value.real) else context.nan


def called(name: str, operands: list[Real], context: Any) -> Real:
    """One of a formula's operators, or one of mpmath's functions."""

    def capped(value: Real) -> Real:
        return value * context.inf if context.mag(value) > _MAX_ARGUMENT_BITS else value

    if name in _PLAIN:
        return context.convert(_PLAIN[name](*operands))
    if name == "**":
        return context.power(operands[0], capped(operands[1]))
    if name in ("log", "sqrt"):
        return getattr(context, name)(*operands)
    function = getattr(context, name, None)
    return function(*map(capped, operands)) if function else context.nan


def value_at(formula: Expression, at: Mapping[str, Real], digits: int = DIGITS) -> Real:
    def value(node: Expression, context: Any) -> Real:
        if isinstance(node, Name):
            return context.convert(at[node.name]) if node.name in at else +context.pi
        if isinstance(node, Number):
            return +context.pi if node.value == math.pi else context.mpf(repr(node.value))
        definition = EVERY_FUNCTION[node.operator].definition
        if definition and not hasattr(context, node.operator):
            return value(filled(definition, node.operands), context)
        return called(node.operator, [value(x, context) for x in node.operands], context)

    return calculated(lambda context: value(formula, context), digits)


def settled_value(formula: Expression, at: Mapping[str, float]) -> Real:
    """The value once more digits stop changing it, however its terms cancel; otherwise nan."""
    # A term that is lost at two precisions would pass for settled, so extreme inputs start higher.
    sizes = [abs(at[name]) for name in names_in(formula) if at.get(name)]
    if not all(map(math.isfinite, sizes)):
        return mpmath.nan
    digits = 25 + int(2 * max((abs(math.log10(x)) for x in sizes), default=0))
    previous = value_at(formula, at, digits)
    for more in (digits + 20, 2 * digits + 100, 2 * digits + 500):
        value = value_at(formula, at, more)
        if abs(value - previous) < 1e-15 * abs(value) or isinstance(formula, Number):
            return value
        previous = value
    return previous if previous == 0 else mpmath.nan


def real_log(value: Real) -> float:
    return float(mpmath.log(value)) if value >= 0 else math.nan
