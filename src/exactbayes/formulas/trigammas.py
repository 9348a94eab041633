"""The information about gamma and beta shapes, recognised in a formula as it is usually written.

These differences of the trigamma function cancel as a shape grows, so each is taken as a whole.
"""

from collections.abc import Callable
from typing import Any

from exactbayes.formulas.tree import Apply, Expression, Number
from exactbayes.numerics.shape_information import (
    log_determinant_by_logs,
    log_excess_by_logs,
    log_trigamma_by_logs,
)

# Each takes the logs of positive shapes.
TRIGAMMA_LOGS: dict[str, Callable[..., Any]] = {
    "logtrigamma": log_trigamma_by_logs,
    "logexcess": log_excess_by_logs,
    "logbetadeterminant": log_determinant_by_logs,
}


def _trigamma(x: Expression) -> Apply:
    return Apply("polygamma", (Number(1.0), x))


def trigamma_difference(node: Expression) -> Apply | None:
    """If the node is such a difference, its function in `TRIGAMMA_LOGS` and its shapes."""
    match node:
        case Apply("-", (first, Apply("/", (Number(1), a)))) if first == _trigamma(a):
            return Apply("logexcess", (a,))
        case Apply("-", (Apply("*", (Apply("polygamma", (_, a)), Apply("polygamma", (_, b)))), _)):
            each, both = (_trigamma(a), _trigamma(b)), _trigamma(Apply("+", (a, b)))
            if node.operands == (Apply("*", each), Apply("*", (both, Apply("+", each)))):
                return Apply("logbetadeterminant", (a, b))
    return None


def with_trigamma_logs(node: Expression, is_positive: Callable[[Expression], bool]) -> Expression:
    """The same formula, in a form that can be followed to shapes that are beyond the floats."""
    if not isinstance(node, Apply):
        return node
    last = node.operands[-1]
    form = Apply("logtrigamma", (last,)) if node == _trigamma(last) else trigamma_difference(node)
    if form and all(map(is_positive, form.operands)):
        logs = tuple(Apply("log", (shape,)) for shape in form.operands)
        return Apply("exp", (Apply(form.operator, logs),))
    return Apply(node.operator, tuple(with_trigamma_logs(x, is_positive) for x in node.operands))
