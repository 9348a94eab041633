"""Join log Γ(a + d) − log Γ(a) into one term, since the two cancel as a grows.

A Student's t or a negative binomial tends to a limit there, and whether the posterior is proper
depends on seeing it do so.
"""

from collections.abc import Callable
from functools import reduce
from itertools import product

from exactbayes.formulas.log_form import applied
from exactbayes.formulas.tree import ONE, Apply, Expression, Number

_Linear = dict[Expression, float]


def with_gamma_ratios(
    summands: list[Expression], is_known: Callable[[Expression], bool]
) -> list[Expression]:
    """The same sum, with each pair joined whose arguments differ by something known."""
    left = dict(enumerate(summands))
    upper, lower = ({k: a for k, x in left.items() if (a := _argument(x, s))} for s in (1, -1))
    for (j, top), (k, bottom) in product(upper.items(), lower.items()):
        if j not in left or k not in left or is_known(top):
            continue
        # The base has to be the one that is free of the rows, to stay clear of their rounding.
        flipped = sum(map(is_known, _linear(bottom))) > sum(map(is_known, _linear(top)))
        base, other = (top, bottom) if flipped else (bottom, top)
        step = _sum(_linear(Apply("-", (other, base))))
        if is_known(step):
            ratio = Apply("logrising", (base, step, Apply("logabs", (base,))))
            left[j] = Apply("neg", (ratio,)) if flipped else ratio
            del left[k]
    return list(left.values())


def _argument(node: Expression, sign: int) -> Expression | None:
    """a, if the node is sign · log Γ(a)."""
    match node:
        case Apply("neg", (a,)):
            return _argument(a, -sign)
        case Apply("lgamma", (a,)) if sign > 0:
            return a
    return None


def _linear(node: Expression, scale: float = 1.0) -> _Linear:
    match node:
        case Number(value):
            return {ONE: scale * value}
        case Apply("+" | "-", (a, b)):
            terms = _linear(a, scale)
            for term, weight in _linear(b, scale if node.operator == "+" else -scale).items():
                terms[term] = terms.get(term, 0.0) + weight
            return terms
        case Apply("*", (Number(value), a) | (a, Number(value))):
            return _linear(a, scale * value)
        case Apply("/", (a, Number(value))) if value:
            return _linear(a, scale / value)
    return {node: scale}


def _sum(terms: _Linear) -> Expression:
    parts = [applied("*", Number(weight), term) for term, weight in terms.items() if weight]
    return reduce(lambda a, b: applied("+", a, b), parts or [Number(0.0)])
