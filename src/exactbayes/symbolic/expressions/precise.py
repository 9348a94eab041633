"""The value of a SymPy expression to many digits, for checking it.

This walks the tree with mpmath: `subs` would calculate exactly, and `lambdify` runs generated code.
"""

import math
import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import mpmath
import sympy as sp

from exactbayes.symbolic.expressions.held_numbers import HeldNumber

Real: TypeAlias = Any  # an mpmath number

# Enough for a difference of antiderivatives to lose half, far into a tail.
DIGITS = 60
_ROUNDING = 1e-30
# exp(2**n) takes n bits of working precision, so anything beyond floats counts as infinite.
_MAX_ARGUMENT_BITS = 1100

_PLAIN: dict[str, Callable[..., Any]] = {
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "And": lambda *conditions: all(conditions),
    "Or": lambda *conditions: any(conditions),
    "BooleanTrue": lambda: True,
    "Abs": abs,
    "Min": min,
    "Max": max,
}
_RENAMED = {"LambertW": "lambertw", "uppergamma": "gammainc", "Ei": "ei", "Si": "si", "Ci": "ci"}


class _Arithmetic(threading.local):
    """mpmath's shared context has one precision for all threads."""

    def __init__(self) -> None:
        self.context = mpmath.MPContext()


_arithmetic = _Arithmetic()


def value_of(
    expression: sp.Expr, at: Mapping[sp.Symbol, Real] | None = None, digits: int = DIGITS
) -> Real:
    """The value at the given floats or mpmath numbers; nan unless it is known and real."""
    context = _arithmetic.context
    context.dps = digits
    values = {symbol: context.convert(value) for symbol, value in (at or {}).items()}
    try:
        value = context.convert(_value(expression, values, context))
    except (ArithmeticError, ValueError, TypeError, mpmath.libmp.NoConvergence):
        return context.nan
    return value.real if abs(value.imag) <= _ROUNDING * abs(value.real) else context.nan


def value_at(expression: sp.Expr, at: Mapping[str, Real], digits: int = DIGITS) -> Real:
    """`value_of`, with the values given by name."""
    return value_of(expression, {s: at[s.name] for s in expression.free_symbols}, digits)


def settled_value(expression: sp.Expr, at: Mapping[str, float]) -> Real:
    """The value once more digits stop changing it, however its terms cancel; otherwise nan."""
    # A term that is lost at two precisions would pass for settled, so extreme inputs start higher.
    decades = max((abs(math.log10(abs(x))) for x in at.values() if x), default=0)
    digits = 25 + int(2 * decades)
    previous = value_at(expression, at, digits)
    for more in (digits + 20, 2 * digits + 100, 2 * digits + 500):
        value = value_at(expression, at, more)
        if abs(value - previous) < 1e-15 * abs(value) or expression.is_zero:
            return value
        previous = value
    return previous if previous == 0 else mpmath.nan


def _value(node: sp.Basic, values: Mapping[sp.Symbol, Real], context: Any) -> Any:
    if node.is_Symbol:
        return values[node]
    if node.is_Rational:
        return context.mpf(node.p) / node.q
    if isinstance(node, HeldNumber):
        return _value(node.value, values, context)
    if node.is_Number or node.is_NumberSymbol:
        return context.make_mpf(node._as_mpf_val(context.prec))
    if node is sp.I:
        return context.j
    if isinstance(node, sp.Piecewise):
        holding = (value for value, condition in node.args if _value(condition, values, context))
        return _value(next(holding, sp.nan), values, context)
    name = type(node).__name__
    if not (node.is_Add or node.is_Mul or node.is_Pow or node.is_Function or name in _PLAIN):
        return context.nan
    operands = [_value(operand, values, context) for operand in node.args]
    match name:
        case "Add":
            return context.fsum(operands)
        case "Mul":
            return context.fprod(operands)
        case "Pow":
            return context.power(operands[0], _capped(operands[1], context))
        case "log":
            return context.log(*operands)
        case "lowergamma":
            return context.gammainc(operands[0], 0, operands[1])
        case _ if name in _PLAIN:
            return _PLAIN[name](*operands)
    function = getattr(context, _RENAMED.get(name, name), None)
    return function(*(_capped(z, context) for z in operands)) if function else context.nan


def _capped(value: Real, context: Any) -> Real:
    return value * context.inf if context.mag(value) > _MAX_ARGUMENT_BITS else value
