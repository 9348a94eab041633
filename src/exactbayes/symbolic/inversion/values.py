"""The value of a SymPy expression to many digits, for checking it.

This walks the tree with mpmath: `subs` would calculate exactly, and `lambdify` runs generated code.
"""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from exactbayes.symbolic.expressions.conversion import OPERATOR_OF
from exactbayes.symbolic.expressions.held_numbers import HeldNumber
from exactbayes.symbolic.precise import DIGITS, Real, calculated, called

# Where mpmath's name is not SymPy's.
_NAMES = OPERATOR_OF | {
    sp.Pow: "**",
    sp.And: "min",
    sp.Or: "max",
    sp.LambertW: "lambertw",
    sp.uppergamma: "gammainc",
    sp.Ei: "ei",
    sp.Si: "si",
    sp.Ci: "ci",
}


def value_of(
    expression: sp.Expr, at: Mapping[sp.Symbol, Real] | None = None, digits: int = DIGITS
) -> Real:
    """The value at the given floats or mpmath numbers; nan unless it is known and real."""
    return calculated(lambda context: _value(expression, at or {}, context), digits)


def _value(node: sp.Basic, values: Mapping[sp.Symbol, Real], context: Any) -> Any:
    if node.is_Symbol:
        return context.convert(values[node])
    if node.is_Rational:
        return context.mpf(node.p) / node.q
    if isinstance(node, HeldNumber):
        return _value(node.value, values, context)
    if node.is_Number or node.is_NumberSymbol:
        return context.make_mpf(node._as_mpf_val(context.prec))
    if node is sp.I or node is sp.true:
        return context.j if node is sp.I else context.one
    if isinstance(node, sp.Piecewise):
        holding = (value for value, condition in node.args if _value(condition, values, context))
        return _value(next(holding, sp.nan), values, context)
    if not (node.is_Add or node.is_Mul or node.is_Function or node.func in _NAMES):
        return context.nan
    operands = [_value(operand, values, context) for operand in node.args]
    if node.is_Add or node.is_Mul:
        return context.fsum(operands) if node.is_Add else context.fprod(operands)
    if isinstance(node, sp.lowergamma):
        return context.gammainc(operands[0], 0, operands[1])
    return called(_NAMES.get(node.func, type(node).__name__), operands, context)
