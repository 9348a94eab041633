"""The value of a formula of the row, on either engine."""

import math
from collections.abc import Mapping

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ON_FLOATS
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in
from exactbayes.statistics import Operations, Term


def row_value(node: Expression, row: Mapping[str, Term], ops: Operations) -> Term:
    """Logs of products and of gamma functions are taken apart, so that they do not overflow."""
    if isinstance(node, Name):
        return _plain(row[node.name] if node.name in row else LIMITS[node.name])
    if isinstance(node, Number):
        return node.value
    if node.operator == "log":
        return _plain(_log_size(node.operands[0], row, ops))
    operands = [row_value(operand, row, ops) for operand in node.operands]
    if all(isinstance(operand, float) for operand in operands):
        return float(evaluate(Apply(node.operator, tuple(map(Number, operands))), {}, ON_FLOATS))
    return ops.functions[node.operator](*operands)


def _plain(value: Term) -> Term:
    """A NumPy float on the left of an operator would try to turn an expression into an array."""
    return float(value) if isinstance(value, float) else value


def _log_size(node: Expression, row: Mapping[str, Term], ops: Operations) -> Term:
    def value(node: Expression) -> Term:
        return row_value(node, row, ops)

    def log(node: Expression) -> Term:
        return _plain(_log_size(node, row, ops))

    def log_gamma(x: Term) -> Term:
        return _plain(ops.log_gamma(x))

    match node:
        case Apply("*", (left, right)):
            return log(left) + log(right)
        case Apply("/", (left, right)):
            return log(left) - log(right)
        case Apply("**", (base, exponent)):
            power = value(exponent)
            return 0.0 if not names_in(exponent) and power == 0 else power * log(base)
        case Apply("sqrt", (operand,)):
            return log(operand) * 0.5
        case Apply("exp", (operand,)):
            return value(operand)
        case Apply("gamma", (operand,)):
            return log_gamma(value(operand))
        case Apply("factorial", (operand,)):
            return log_gamma(value(operand) + 1.0)
        case Apply("beta", (left, right)):
            a, b = value(left), value(right)
            return log_gamma(a) + log_gamma(b) - log_gamma(a + b)
        case Apply("binomial", (left, right)):
            n, k = value(left), value(right)
            return log_gamma(n + 1.0) - log_gamma(k + 1.0) - log_gamma(n - k + 1.0)
    size = value(node)
    return ops.log(math.fabs(size) if isinstance(size, float) else ops.functions["abs"](size))
