"""The logarithm of a formula that is one product in disguise, as the odds of a logistic are.

A formula is taken as a ratio of two sums of products. Each product is a number times powers of
atoms, where exp(a + b) is the atoms exp(a) and exp(b). Like terms then cancel, so that
p / (1 − p) is one product for every way of writing a logistic p.
"""

from collections.abc import Collection
from typing import TypeAlias

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import filled
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import ONE, Apply, Expression, Number, joined, names_in

# Atoms with their powers, in a fixed order.
_Product: TypeAlias = tuple[tuple[Expression, float], ...]
_Sum: TypeAlias = dict[_Product, float]
_Ratio: TypeAlias = tuple[_Sum, _Sum]

_UNIT: _Sum = {(): 1.0}
_MOST_TERMS = 64
_IN_EXPONENTIALS = {
    "logistic": "1 / (1 + exp(-u))",
    "tanh": "(1 - exp(-2*u)) / (1 + exp(-2*u))",
    "erf": "2*normal_cdf(sqrt(2)*u) - 1",
    "sqrt": "u**0.5",
}


def log_of(formula: Expression, unknowns: Collection[str]) -> Expression | None:
    """A sum over its atoms, or None if it is no single product."""
    if (single := _single(_ratio(formula, unknowns))) is None:
        return None
    # Known factors go under one log, since only their product has to be positive.
    known: list[Expression] = [Number(single[1])] * (single[1] != 1)
    terms: list[Expression] = []
    for atom, power in single[0]:
        if isinstance(atom, Apply) and atom.operator == "exp":
            log = atom.operands[0]
        elif set(unknowns).isdisjoint(names_in(atom)):
            known.append(atom if power == 1 else Apply("**", (atom, Number(power))))
            continue
        else:
            log = Apply("log", (atom,))
        terms.append(log if power == 1 else Apply("*", (Number(power), log)))
    if single[1] <= 0 and not names_in(*known):
        return None
    return joined("+", terms + [Apply("log", (joined("*", known),))] * bool(known))


def _single(ratio: _Ratio) -> tuple[_Product, float] | None:
    """The product that the top is the bottom times, if there is one."""
    top, bottom = ratio
    if len(top) != len(bottom) or not top:
        return None
    first, size = next(iter(bottom.items()))
    for product, number in top.items():
        ((quotient, factor),) = _times({product: number}, _power({first: size}, -1)).items()
        if not _plus(top, _times(bottom, {quotient: -factor})):
            return quotient, factor
    return None


def _ratio(node: Expression, unknowns: Collection[str]) -> _Ratio:
    atom: _Ratio = {((node, 1.0),): 1.0}, _UNIT
    if not set(names_in(node)) - ({"pi"} - set(unknowns)):
        return _plus({(): float(evaluate(node, {}))}, {}), _UNIT
    if not isinstance(node, Apply) or set(unknowns).isdisjoint(names_in(node)):
        return atom
    if node.operator in _IN_EXPONENTIALS:
        return _ratio(filled(_IN_EXPONENTIALS[node.operator], node.operands), unknowns)
    if node.operator == "exp":
        return _exponential(node.operands[0], 1.0, unknowns)
    if node.operator not in ("+", "-", "*", "/", "**", "neg"):
        return atom
    (a, b), (c, d) = _ratio(node.operands[0], unknowns), _ratio(node.operands[-1], unknowns)
    if node.operator == "**":
        if (log := log_of(node.operands[0], unknowns)) is None:
            return atom
        if d == _UNIT and list(c) == [()] and (single := _single((a, b))):
            return _power({single[0]: single[1]}, c[()]), _UNIT
        return _exponential(Apply("*", (node.operands[1], log)), 1.0, unknowns)
    if node.operator in ("-", "neg"):
        c = _times(c, {(): -1.0})
    match node.operator:
        case "neg":
            found = c, d
        case "+" | "-":
            found = (
                (_plus(a, c), b) if b == d else (_plus(_times(a, d), _times(c, b)), _times(b, d))
            )
        case "*":
            found = _times(a, c), _times(b, d)
        case _:
            found = (a, c) if b == d else (_times(a, d), _times(b, c))
    return found if max(map(len, found)) <= _MOST_TERMS else atom


def _exponential(exponent: Expression, power: float, unknowns: Collection[str]) -> _Ratio:
    match exponent:
        case Apply("+" | "-" as sign, (left, right)):
            a, b = _exponential(left, power, unknowns)
            c, d = _exponential(right, power if sign == "+" else -power, unknowns)
            return _times(a, c), _times(b, d)
        case Apply("neg", (inner,)):
            return _exponential(inner, -power, unknowns)
        case Apply("*", (Number(factor), inner)) | Apply("*", (inner, Number(factor))):
            return _exponential(inner, power * factor, unknowns)
    exponent = joined("*", sorted(factors_of(exponent), key=str))
    return {((Apply("exp", (exponent,)), power),) if power else (): 1.0}, _UNIT


def _plus(one: _Sum, other: _Sum) -> _Sum:
    pairs = ((key, one.get(key, 0.0), other.get(key, 0.0)) for key in one | other)
    return {key: a + b for key, a, b in pairs if abs(a + b) > 1e-14 * abs(a)}


def _times(one: _Sum, other: _Sum) -> _Sum:
    total: _Sum = {}
    for left, a in one.items():
        for right, b in other.items():
            powers = dict(left)
            powers |= {atom: powers.get(atom, 0.0) + x for atom, x in right}
            product = sorted(((k, x) for k, x in powers.items() if x), key=lambda x: str(x[0]))
            total = _plus(total, {tuple(product): a * b})
    return total


def _power(single: _Sum, power: float) -> _Sum:
    ((product, number),) = single.items()
    return {tuple((atom, x * power) for atom, x in product): number**power}


def complement(formula: Expression) -> Expression:
    return Apply("-", (ONE, formula))
