"""The parts of a formula at whose zeros it has a kink, a jump or a pole."""

from collections.abc import Iterator
from itertools import combinations

from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Number, walk

KINKED = {"abs", "min", "max", *COMPARISONS}
# Beyond these, a change of sign is as likely to be rounding as a true zero.
_ELEMENTARY = {"+", "-", "*", "/", "**", "neg", "sqrt", "log", "exp", "abs"}


def is_kinked(formula: Expression, but: str = "") -> bool:
    return any(isinstance(x, Apply) and x.operator in KINKED - {but} for x in walk(formula))


def corners(formula: Expression) -> Iterator[tuple[Expression, bool]]:
    """The parts at whose zeros it is finite but not smooth, and whether it jumps there."""
    for node in dict.fromkeys(walk(formula)):
        match node:
            case Apply("abs", (part,)):
                yield from ((x, False) for x in (*_vanishing(part), part)[:1])
            case Apply(operator, operands) if operator in KINKED:
                for pair in combinations(operands, 2):
                    yield Apply("-", pair), operator in COMPARISONS


def kinks(formula: Expression) -> list[Expression]:
    found: list[Expression] = []
    for node in walk(formula):
        match node:
            case Apply("**", (_, Number(power))) if power >= 0 and power % 1 == 0:
                pass
            case Apply("abs" | "log" | "sqrt" | "**", (part, *_)) | Apply("/", (_, part)):
                found += _vanishing(part)
            case Apply(operator, (a, b)) if operator in KINKED:
                found.append(Apply("-", (a, b)))
    return [
        part
        for part in dict.fromkeys(found)
        if all(x.operator in _ELEMENTARY for x in walk(part) if isinstance(x, Apply))
    ]


def _vanishing(node: Expression) -> Iterator[Expression]:
    """The factors that can make it 0."""
    match node:
        case Apply("*", (a, b)):
            yield from (*_vanishing(a), *_vanishing(b))
        case Apply("/" | "**" | "abs" | "neg" | "sqrt", (a, *_)):
            yield from _vanishing(a)
        case Apply("+" | "-" | "log", _):
            yield node
