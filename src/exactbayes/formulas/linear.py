"""A formula as a sum of unknowns times known factors."""

from collections.abc import Collection

from exactbayes.formulas.tree import ONE, Apply, Expression, Name, names_in, without_ones

# Each unknown's factor, in order of appearance. The part with no unknown is under None.
Linear = dict[str | None, Expression]


def linear_terms(formula: Expression, known: Collection[str]) -> Linear | None:
    """None unless the formula is linear in the names that are not known."""
    if all(name in known for name in names_in(formula)):
        return {None: formula}
    if not isinstance(formula, Apply):
        return {formula.name: ONE} if isinstance(formula, Name) else None
    parts = []
    for operand in formula.operands:
        if (part := linear_terms(operand, known)) is None:
            return None
        parts.append(part)
    match formula.operator, parts:
        case "neg", [only]:
            return _negated(only)
        case "+", [left, right]:
            return _sum(left, right)
        case "-", [left, right]:
            return _sum(left, _negated(right))
        case "*" | "/", [left, right] if list(right) == [None]:
            return _scaled(left, formula.operator, right[None])
        case "*", [left, right] if list(left) == [None]:
            return _scaled(right, "*", left[None])
    return None


def _negated(terms: Linear) -> Linear:
    return {name: Apply("neg", (factor,)) for name, factor in terms.items()}


def _sum(left: Linear, right: Linear) -> Linear:
    return left | {x: Apply("+", (left[x], y)) if x in left else y for x, y in right.items()}


def _scaled(terms: Linear, operator: str, by: Expression) -> Linear:
    return {name: without_ones(Apply(operator, (factor, by))) for name, factor in terms.items()}
