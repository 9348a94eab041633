"""Sums of products of simple factors, with exact coefficients and exponents."""

from fractions import Fraction
from typing import Literal, TypeAlias

# A function of one name: θ, exp θ, log θ, log(1 − θ), log(1 + θ), log(1 + exp θ), cos θ or sin θ.
Kind: TypeAlias = Literal[
    "value", "exp", "log", "log complement", "log one plus", "log one plus exp", "cos", "sin"
]
Factor: TypeAlias = tuple[Kind, str]
Term: TypeAlias = frozenset[tuple[Factor, Fraction]]
Terms: TypeAlias = dict[Term, Fraction]

CONSTANT: Term = frozenset()
# No conjugate density comes near these; they bound the work on a formula that is not one.
_MOST_TERMS, _MOST_BITS = 64, 20_000


class NoSuchFormError(Exception):
    """A formula is not such a sum."""


def term_of(kind: Kind, name: str, exponent: float | Fraction = 1) -> Term:
    return frozenset({((kind, name), Fraction(exponent))})


def power_of(name: str, exponent: float | Fraction = 1) -> Term:
    return term_of("value", name, exponent)


def log_of(name: str) -> Term:
    return term_of("log", name)


def log_complement_of(name: str) -> Term:
    return term_of("log complement", name)


def add(*sums: Terms) -> Terms:
    total: Terms = {}
    for terms in sums:
        for term, coefficient in terms.items():
            total[term] = total.get(term, 0) + coefficient
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def constant(value: float | Fraction) -> Terms:
    return add({CONSTANT: Fraction(value)})


def scaled(terms: Terms, factor: Fraction | int) -> Terms:
    return {term: coefficient * factor for term, coefficient in terms.items() if factor}


def product(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > _MOST_TERMS:
        raise NoSuchFormError
    return add(*({times(s, t): bounded(a * b)} for s, a in left.items() for t, b in right.items()))


def times(left: Term, right: Term) -> Term:
    exponents = dict(left)
    for factor, exponent in right:
        exponents[factor] = exponents.get(factor, 0) + exponent
    return frozenset((factor, exponent) for factor, exponent in exponents.items() if exponent)


def bounded(value: Fraction) -> Fraction:
    if value.numerator.bit_length() + value.denominator.bit_length() > _MOST_BITS:
        raise NoSuchFormError
    return value


def raised(term: Term, exponent: Fraction) -> Term:
    return frozenset((factor, bounded(e * exponent)) for factor, e in term)
