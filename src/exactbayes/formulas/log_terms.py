"""The logarithm of a formula as a sum of simple terms, in exact arithmetic.

A conjugate density's logarithm is linear in a few terms, such as log p and log(1 − p). Reading
off their coefficients recognises it without loading SymPy. Fractions keep p**(-1/3) * p**(-2/3)
exactly on the edge of propriety, and keep (mu − 1e9)**2 from cancelling.
"""

import math
from collections.abc import Collection
from fractions import Fraction

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.terms import (
    CONSTANT,
    Kind,
    NoSuchFormError,
    Term,
    Terms,
    add,
    bounded,
    constant,
    log_complement_of,
    log_of,
    power_of,
    product,
    raised,
    term_of,
    times,
)
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number, names_in

__all__ = [
    "Expander",
    "Kind",
    "Term",
    "Terms",
    "add",
    "log_complement_of",
    "log_of",
    "log_terms",
    "power_of",
    "term_of",
]

_HIGHEST_POWER = 4
# The logarithm of 1 + sign · factor, by the factor's kind and that sign.
_LOGS_OF_SUMS: dict[tuple[Kind, Fraction | int], Kind] = {
    ("value", -1): "log complement",
    ("value", 1): "log one plus",
    ("exp", 1): "log one plus exp",
}


def log_terms(
    formula: Expression, names: Collection[str], positive: Collection[str]
) -> Terms | None:
    """log(formula) less its constant, or None unless it is a positive product of simple factors."""
    try:
        with np.errstate(all="ignore"):
            sign, terms = Expander(names, positive).logarithm(formula)
    except (NoSuchFormError, ArithmeticError, ValueError):
        return None
    return {term: c for term, c in terms.items() if term != CONSTANT} if sign > 0 else None


class Expander:
    """Reads formulas as terms in `names`. It raises `NoSuchFormError` where it cannot."""

    def __init__(self, names: Collection[str], positive: Collection[str]) -> None:
        self.names, self.positive = names, positive

    def _is_constant(self, node: Expression) -> bool:
        return not any(name in self.names for name in names_in(node))

    def _exponent(self, node: Expression) -> Fraction:
        terms = self.expanded(node)
        if set(terms) - {CONSTANT}:
            raise NoSuchFormError
        return terms.get(CONSTANT, Fraction(0))

    def logarithm(self, node: Expression) -> tuple[int, Terms]:
        """The sign, and the log of the size."""
        match node:
            case Apply("*" | "/", (left, right)):
                (s, first), (t, second) = self.logarithm(left), self.logarithm(right)
                direction = constant(1 if node.operator == "*" else -1)
                return s * t, add(first, product(second, direction))
            case Apply("neg", (operand,)):
                sign, terms = self.logarithm(operand)
                return -sign, terms
            case Apply("exp", (operand,)):
                return 1, self.expanded(operand)
            case Apply("sqrt", (operand,)):
                return self.logarithm(Apply("**", (operand, Number(0.5))))
            case Apply("**", (base, exponent)):
                sign, terms = self.logarithm(base)
                if sign < 0 and (whole := self._exponent(exponent)).denominator != 1:
                    raise NoSuchFormError
                odd = sign < 0 and whole.numerator % 2
                return -1 if odd else 1, product(terms, self.expanded(exponent))
            case Apply("gamma", (operand,)) if self._exponent(operand) > 0:
                return 1, constant(math.lgamma(self._exponent(operand)))
            case Apply("+" | "-", (left, right)) if self._is_ratio(left) or self._is_ratio(right):
                (a, b), (c, d) = _as_ratio(left), _as_ratio(right)
                above = Apply(node.operator, (Apply("*", (a, d)), Apply("*", (c, b))))
                return self.logarithm(Apply("/", (above, Apply("*", (b, d)))))
        return self._log_of_sum(self.expanded(node))

    def _is_ratio(self, node: Expression) -> bool:
        return not self._is_constant(_as_ratio(node)[1])

    def _log_of_sum(self, terms: Terms) -> tuple[int, Terms]:
        """Only c · powers, and that times 1 ± θ or 1 + exp θ, have a simple logarithm."""
        if not 1 <= len(terms) <= 2:
            raise NoSuchFormError
        (term, c), *others = sorted(terms.items(), key=lambda item: sum(e for _, e in item[0]))
        if not self._is_positive(term):
            raise NoSuchFormError
        logs = [{(power_of if kind == "exp" else log_of)(name): e} for (kind, name), e in term]
        for other, d in others:
            ratio = times(other, raised(term, Fraction(-1)))
            (((kind, name), exponent),) = ratio
            if exponent != 1 or not self._is_positive(ratio) or (kind, d / c) not in _LOGS_OF_SUMS:
                raise NoSuchFormError
            logs.append({term_of(_LOGS_OF_SUMS[kind, d / c], name): Fraction(1)})
        return 1 if c > 0 else -1, add(constant(math.log(abs(c))), *logs)

    def _is_positive(self, term: Term) -> bool:
        return all(
            kind == "exp" or (kind == "value" and name in self.positive) for (kind, name), _ in term
        )

    def exponential(self, terms: Terms) -> Terms:
        """exp of a sum that is linear in names and their logarithms."""
        result = constant(math.exp(terms.get(CONSTANT, 0)))
        for term in terms.keys() - {CONSTANT}:
            (((kind, name), exponent),) = term
            if exponent != 1 or kind not in ("value", "log"):
                raise NoSuchFormError
            factor = term_of("exp" if kind == "value" else "value", name, terms[term])
            result = product(result, {factor: Fraction(1)})
        return result

    def expanded(self, node: Expression) -> Terms:
        match node:
            case Number(value):
                return constant(Fraction(repr(value)))
            case Name(name) if name in self.names:
                return {power_of(name): Fraction(1)}
            case Apply("+", (left, right)):
                return add(self.expanded(left), self.expanded(right))
            case Apply("-", (left, right)):
                return add(self.expanded(left), self.expanded(Apply("neg", (right,))))
            case Apply("neg", (operand,)):
                return product(self.expanded(operand), constant(-1))
            case Apply("*", (left, right)):
                return product(self.expanded(left), self.expanded(right))
            case Apply("/", (left, right)):
                return product(self.expanded(left), self._power(right, Fraction(-1)))
            case Apply("exp", (operand,)):
                return self.exponential(self.expanded(operand))
            case Apply("**", (base, exponent)) if not self._is_constant(exponent):
                return self.exponential(
                    self.expanded(Apply("*", (exponent, Apply("log", (base,)))))
                )
            case Apply("**", (base, exponent)):
                return self._power(base, self._exponent(exponent))
            case Apply("sqrt", (operand,)):
                return self._power(operand, Fraction(1, 2))
            case Apply("log", (operand,)):
                sign, terms = self.logarithm(operand)
                if sign > 0:
                    return terms
            case _ if self._is_constant(node):
                return constant(float(evaluate(node, {})))
        raise NoSuchFormError

    def _power(self, base: Expression, exponent: Fraction) -> Terms:
        terms, whole = self.expanded(base), exponent.denominator == 1
        if whole and 0 <= exponent <= _HIGHEST_POWER:
            result = constant(1)
            for _ in range(exponent.numerator):
                result = product(result, terms)
            return result
        if len(terms) != 1:
            raise NoSuchFormError
        ((term, c),) = terms.items()
        if not (whole or self._is_positive(term)):
            raise NoSuchFormError
        exact = whole and abs(exponent) <= _HIGHEST_POWER
        size = bounded(c**exponent.numerator) if exact else Fraction(math.pow(c, exponent))
        return {raised(term, exponent): size}


def _as_ratio(node: Expression) -> tuple[Expression, Expression]:
    match node:
        case Apply("/", (above, below)):
            return above, below
    return node, ONE
