"""The logarithm of a formula as a sum of simple terms, in exact arithmetic.

A conjugate density's logarithm is linear in a few terms, such as log p and log(1 − p). Reading
off their coefficients recognises it without loading SymPy. Fractions keep p**(-1/3) * p**(-2/3)
exactly on the edge of propriety, and keep (mu − 1e9)**2 from cancelling.
"""

import math
from collections.abc import Collection
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in

Factor: TypeAlias = tuple[Literal["value", "log", "log complement"], str]
Term: TypeAlias = frozenset[tuple[Factor, Fraction]]
Terms: TypeAlias = dict[Term, Fraction]

_CONSTANT: Term = frozenset()
# No conjugate density comes near these; they bound the work on a formula that is not one.
_MOST_TERMS, _HIGHEST_POWER, _MOST_BITS = 64, 4, 20_000


class _NoSuchFormError(Exception):
    pass


def power_of(name: str, exponent: float = 1) -> Term:
    return frozenset({(("value", name), Fraction(exponent))})


def log_of(name: str) -> Term:
    return frozenset({(("log", name), Fraction(1))})


def log_complement_of(name: str) -> Term:
    return frozenset({(("log complement", name), Fraction(1))})


def add(*sums: Terms) -> Terms:
    total: Terms = {}
    for terms in sums:
        for term, coefficient in terms.items():
            total[term] = total.get(term, 0) + coefficient
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def log_terms(
    formula: Expression, names: Collection[str], positive: Collection[str]
) -> Terms | None:
    """log(formula) less its constant, or None unless it is a positive product of simple factors."""
    try:
        with np.errstate(all="ignore"):
            sign, terms = _Expander(names, positive).logarithm(formula)
    except (_NoSuchFormError, ArithmeticError, ValueError):
        return None
    return {term: c for term, c in terms.items() if term != _CONSTANT} if sign > 0 else None


def _constant(value: float | Fraction) -> Terms:
    return add({_CONSTANT: Fraction(value)})


def _product(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > _MOST_TERMS:
        raise _NoSuchFormError
    return add(
        *({_times(s, t): _bounded(a * b)} for s, a in left.items() for t, b in right.items())
    )


def _times(left: Term, right: Term) -> Term:
    exponents = dict(left)
    for factor, exponent in right:
        exponents[factor] = exponents.get(factor, 0) + exponent
    return frozenset((factor, exponent) for factor, exponent in exponents.items() if exponent)


def _bounded(value: Fraction) -> Fraction:
    if value.numerator.bit_length() + value.denominator.bit_length() > _MOST_BITS:
        raise _NoSuchFormError
    return value


class _Expander:
    def __init__(self, names: Collection[str], positive: Collection[str]) -> None:
        self.names, self.positive = names, positive

    def _is_constant(self, node: Expression) -> bool:
        return not any(name in self.names for name in names_in(node))

    def _exponent(self, node: Expression) -> Fraction:
        terms = self.expanded(node)
        if set(terms) - {_CONSTANT}:
            raise _NoSuchFormError
        return terms.get(_CONSTANT, Fraction(0))

    def logarithm(self, node: Expression) -> tuple[int, Terms]:
        """The sign, and the log of the size."""
        match node:
            case Apply("*" | "/", (left, right)):
                (s, first), (t, second) = self.logarithm(left), self.logarithm(right)
                direction = _constant(1 if node.operator == "*" else -1)
                return s * t, add(first, _product(second, direction))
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
                    raise _NoSuchFormError
                odd = sign < 0 and whole.numerator % 2
                return -1 if odd else 1, _product(terms, self.expanded(exponent))
            case Apply("gamma", (operand,)) if self._exponent(operand) > 0:
                return 1, _constant(math.lgamma(self._exponent(operand)))
        return self._log_of_sum(self.expanded(node))

    def _log_of_sum(self, terms: Terms) -> tuple[int, Terms]:
        """Only c · powers, and c · powers · (1 − p), have a simple logarithm."""
        if not 1 <= len(terms) <= 2:
            raise _NoSuchFormError
        (term, c), *others = sorted(terms.items(), key=lambda item: sum(e for _, e in item[0]))
        if not self._is_positive(term):
            raise _NoSuchFormError
        logs = [{log_of(name): exponent} for (_, name), exponent in term]
        for other, d in others:
            names = [name for name in self.positive if _times(term, power_of(name)) == other]
            if not names or d != -c:
                raise _NoSuchFormError
            logs.append({log_complement_of(names[0]): Fraction(1)})
        return 1 if c > 0 else -1, add(_constant(math.log(abs(c))), *logs)

    def _is_positive(self, term: Term) -> bool:
        return all(kind == "value" and name in self.positive for (kind, name), _ in term)

    def expanded(self, node: Expression) -> Terms:
        match node:
            case Number(value):
                return _constant(Fraction(repr(value)))
            case Name(name) if name in self.names:
                return {power_of(name): Fraction(1)}
            case Apply("+", (left, right)):
                return add(self.expanded(left), self.expanded(right))
            case Apply("-", (left, right)):
                return add(self.expanded(left), self.expanded(Apply("neg", (right,))))
            case Apply("neg", (operand,)):
                return _product(self.expanded(operand), _constant(-1))
            case Apply("*", (left, right)):
                return _product(self.expanded(left), self.expanded(right))
            case Apply("/", (left, right)):
                return _product(self.expanded(left), self._power(right, Fraction(-1)))
            case Apply("**", (base, exponent)):
                return self._power(base, self._exponent(exponent))
            case Apply("sqrt", (operand,)):
                return self._power(operand, Fraction(1, 2))
            case Apply("log", (operand,)):
                sign, terms = self.logarithm(operand)
                if sign > 0:
                    return terms
            case _ if self._is_constant(node):
                return _constant(float(evaluate(node, {})))
        raise _NoSuchFormError

    def _power(self, base: Expression, exponent: Fraction) -> Terms:
        terms, whole = self.expanded(base), exponent.denominator == 1
        if whole and 0 <= exponent <= _HIGHEST_POWER:
            result = _constant(1)
            for _ in range(exponent.numerator):
                result = _product(result, terms)
            return result
        if len(terms) != 1:
            raise _NoSuchFormError
        ((term, c),) = terms.items()
        if not (whole or self._is_positive(term)):
            raise _NoSuchFormError
        exact = whole and abs(exponent) <= _HIGHEST_POWER
        size = _bounded(c**exponent.numerator) if exact else Fraction(math.pow(c, exponent))
        return {frozenset((factor, _bounded(e * exponent)) for factor, e in term): size}
