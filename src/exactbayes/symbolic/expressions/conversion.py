"""Formula trees to SymPy and back, node by node, so that no text is ever run as code."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce

import sympy as sp

from exactbayes.formulas.functions import ARITHMETIC, FUNCTIONS
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number
from exactbayes.symbolic.expressions.held_numbers import HeldNumber, hold, power
from exactbayes.symbolic.jeffreys.recognition import recognised_end

_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne}
# These never calculate at length, whatever their arguments.
_CHEAP_FUNCTIONS = {"log": sp.log, "abs": sp.Abs, "min": sp.Min, "max": sp.Max}
# The others have the same names in SymPy, or else are written out by their definitions.
_FUNCTIONS = _CHEAP_FUNCTIONS | {
    name: getattr(sp, name) for name in FUNCTIONS if name != "sqrt" and hasattr(sp, name)
}
OPERATOR_OF = {function: name for name, function in (_FUNCTIONS | _RELATIONS).items()}


def to_sympy(expression: Expression, symbols: Mapping[str, sp.Expr] | None = None) -> sp.Expr:
    """The formula in exact arithmetic. A name missing from `symbols` is pi or a real symbol.

    Unwieldy exponents and arguments become `HeldNumber`s.
    """
    if isinstance(expression, Number):
        return sp.pi if expression.value == math.pi else _decimal(expression.value)
    if isinstance(expression, Name):
        if symbols and expression.name in symbols:
            return symbols[expression.name]
        return sp.pi if expression.name == "pi" else sp.Symbol(expression.name, real=True)
    operands = [to_sympy(operand, symbols) for operand in expression.operands]
    match expression.operator:
        case "**":
            return power(*operands)
        case "sqrt":
            return power(operands[0], sp.S.Half)
        case name if name in ARITHMETIC:
            return ARITHMETIC[name](*operands)
        case name if name in _RELATIONS:
            return sp.Piecewise((1, _RELATIONS[name](*operands)), (0, True))
        case name if name in _CHEAP_FUNCTIONS:
            return _CHEAP_FUNCTIONS[name](*operands)
        case name if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(hold, operands))
        case name:
            names = [f"`{k}" for k in range(len(operands))]
            written = filled(str(FUNCTIONS[name].definition), tuple(map(Name, names)))
            return to_sympy(written, dict(zip(names, operands, strict=True)))


def exact_number(value: float) -> sp.Expr:
    """What a float stands for: a simple fraction, such a multiple of pi, or its own decimal."""
    return to_sympy(recognised_end(value), {"inf": sp.oo})


def _decimal(value: float) -> sp.Rational:
    return sp.Rational(*Fraction(repr(float(value))).as_integer_ratio())


def from_sympy(expression: sp.Expr) -> Expression | None:
    """The formula tree, or None if it would need a function or a number that formulas lack."""
    try:
        return _tree(expression)
    except (_NoFormulaError, OverflowError):
        return None


class _NoFormulaError(Exception):
    pass


def _tree(node: sp.Basic) -> Expression:
    if isinstance(node, HeldNumber):
        return _tree(node.value)
    if node.is_Symbol or node is sp.pi:
        return Name(node.name if node.is_Symbol else "pi")
    if node is sp.E:
        return Apply("exp", (ONE,))
    if node is sp.true:
        return ONE
    if node.is_Add:
        first, *others = node.as_ordered_terms()
        return reduce(_add_term, others, _tree(first))
    if node.is_Rational or node.is_Float or node.is_Mul or node.is_Pow:
        return _product(node)
    if isinstance(node, sp.Piecewise):
        return _cases(node.args)
    if isinstance(node, sp.And | sp.Or):
        return Apply("min" if isinstance(node, sp.And) else "max", tuple(map(_tree, node.args)))
    if node.func in OPERATOR_OF:
        return Apply(OPERATOR_OF[node.func], tuple(map(_tree, node.args)))
    if isinstance(node, sp.NumberSymbol):
        return Number(float(node))
    raise _NoFormulaError


def _add_term(total: Expression, term: sp.Expr) -> Expression:
    if term.as_coeff_Mul()[0].is_negative:
        return Apply("-", (total, _tree(-term)))
    return Apply("+", (total, _tree(term)))


def _product(node: sp.Expr) -> Expression:
    coefficient, rest = node.as_coeff_Mul()
    if not coefficient.is_finite:
        raise _NoFormulaError
    top, bottom = (coefficient.p, coefficient.q) if coefficient.is_Rational else (coefficient, 1)
    above: list[Expression] = [Number(float(abs(top)))] if abs(top) != 1 else []
    below: list[Expression] = [Number(float(bottom))] if bottom != 1 else []
    for factor in rest.as_ordered_factors() if rest != 1 else ():
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        side, exponent = (below, -exponent) if exponent.is_negative else (above, exponent)
        side.append(_tree(base) if exponent == 1 else Apply("**", (_tree(base), _tree(exponent))))
    tree = Apply("/", (_multiplied(above), _multiplied(below))) if below else _multiplied(above)
    return Apply("neg", (tree,)) if top < 0 else tree


def _multiplied(factors: list[Expression]) -> Expression:
    return reduce(lambda left, right: Apply("*", (left, right)), factors or [ONE])


def _cases(cases: tuple[sp.Tuple, ...]) -> Expression:
    """Each value times its indicator. Unlike SymPy's, this needs every value to be finite."""
    if not cases:
        raise _NoFormulaError
    value, condition = cases[0]
    if condition is sp.true:
        return _tree(value)
    indicator = _tree(condition)
    chosen = indicator if value == 1 else Apply("*", (indicator, _tree(value)))
    otherwise = _cases(cases[1:])
    if otherwise == Number(0.0):
        return chosen
    return Apply("+", (chosen, Apply("*", (Apply("-", (ONE, indicator)), otherwise))))
