"""Derivatives of formula trees. These never fail or stall, so quadrature can rely on them."""

from functools import reduce

from exactbayes.formulas.functions import EVERY_FUNCTION
from exactbayes.formulas.parser import complemented, filled
from exactbayes.formulas.tree import (
    COMPARISONS,
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    names_in,
)

ZERO = Number(0.0)

# SciPy's Bessel function has no derivative in its order, so that one is a five-point difference.
_ORDER_DERIVATIVE = (
    "(8*(besseli(v + 0.001, u) - besseli(v - 0.001, u))"
    " - besseli(v + 0.002, u) + besseli(v - 0.002, u))/0.012"
)


def _as_product(operator: str) -> str | None:
    """A function with no derivative of its own is differentiated through its definition."""
    function = EVERY_FUNCTION[operator]
    return None if function.derivative else function.definition


def _call(operator: str, *operands: Expression) -> Expression:
    return Apply(operator, operands)


def _combine(operator: str, a: Expression, b: Expression) -> Expression:
    if b == ZERO or a == ZERO:
        return a if b == ZERO else b if operator == "+" else _call("neg", b)
    return _call(operator, a, b)


def _times(a: Expression, b: Expression) -> Expression:
    return ZERO if ZERO in (a, b) else b if a == ONE else a if b == ONE else _call("*", a, b)


def log_derivative(node: Expression, name: str) -> Expression:
    """The derivative of log |node|. For a density, that is the score."""
    if name not in names_in(node):
        return ZERO
    match node:
        case Apply("*" | "/" as operator, (a, b)):
            sign = "+" if operator == "*" else "-"
            return _combine(sign, log_derivative(a, name), log_derivative(b, name))
        case Apply("**", (base, exponent)):
            from_exponent = _times(derivative(exponent, name), _call("log", base))
            return _combine("+", _times(exponent, log_derivative(base, name)), from_exponent)
        case Apply("exp", (exponent,)):
            return derivative(exponent, name)
        case Apply("gamma", (argument,)):
            return _times(derivative(argument, name), _call("polygamma", ZERO, argument))
        case Apply(operator, operands) if product := _as_product(operator):
            return log_derivative(filled(product, operands), name)
        case Apply("-", _) if complement := complemented(node):
            return log_derivative(complement, name)
    slope = derivative(node, name)
    return ZERO if slope == ZERO else _call("/", slope, node)


def derivative(node: Expression, name: str) -> Expression:
    """The derivative wherever there is one; an indicator's is 0."""
    if name not in names_in(node):
        return ZERO
    if not isinstance(node, Apply):
        return ONE if node == Name(name) else ZERO
    operator, operands = node.operator, node.operands
    if operator in COMPARISONS:
        return ZERO
    if operator == "log":
        return log_derivative(operands[0], name)
    if operator in ("min", "max") and len(operands) != 2:
        return derivative(reduce(lambda a, b: _call(operator, a, b), operands), name)
    a, b = operands[0], operands[-1]
    if (
        operator in ("exp", "gamma")
        or _as_product(operator)
        or (operator == "**" and name in names_in(b))
    ):
        return _times(node, log_derivative(node, name))
    da = derivative(a, name)
    db = derivative(b, name) if len(operands) > 1 else da
    match operator:
        case "+" | "-":
            return _combine(operator, da, db)
        case "neg":
            return _times(_call("neg", ONE), da)
        case "*":
            return _combine("+", _times(da, b), _times(a, db))
        case "/":
            return _call("/", _combine("-", da, _times(node, db)), b)
        case "**":
            lowered = Number(b.value - 1) if isinstance(b, Number) else _call("-", b, ONE)
            return _times(_times(b, a if lowered == ONE else _call("**", a, lowered)), da)
        case "min" | "max":
            first, second = ("<", ">=") if operator == "min" else (">", "<=")
            return _combine("+", _times(_call(first, a, b), da), _times(_call(second, a, b), db))
    formula = EVERY_FUNCTION[operator].derivative
    assert formula is not None, operator
    slope = _times(filled(formula, operands), db)
    if operator == "besseli":
        return _combine("+", slope, _times(filled(_ORDER_DERIVATIVE, operands), da))
    return slope
