"""Exact algebra on formula trees, in a bounded number of steps.

A formula is a sum of products of atoms with rational exponents. An atom is a name, a function, or
a sum that is not multiplied out. A sum is factored by putting it over one denominator and dividing
by the sums already met, which finds what cancels in derivatives without a polynomial gcd. The
result is always equal to the input, but two equal formulas may have different results.
"""

import math
from collections.abc import Collection, Iterator
from fractions import Fraction
from functools import reduce

import numpy as np

from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.functions import EVERY_FUNCTION
from exactbayes.formulas.parser import filled
from exactbayes.formulas.terms import (
    CONSTANT,
    Factor,
    NoSuchFormError,
    Term,
    Terms,
    add,
    bounded,
    constant,
    raised,
    scaled,
    times,
)
from exactbayes.formulas.tree import COMPARISONS, ONE, Apply, Expression, Name, Number, names_in
from exactbayes.symbolic.likelihood.probes import Points

# A step is a node read or a product of two terms. A zero-inflated binomial, the dearest of the
# textbook families, takes a fifth of these.
_MOST_STEPS = 30_000
# Higher powers of a sum stay whole.
_HIGHEST_POWER = 6
# A sum this small beside its terms may have the wrong sign by rounding.
_CANCELLED = 1e-9
# At whole numbers these have whole values.
_EXACT = (*COMPARISONS, "min", "max", "gamma", "factorial", "binomial")
_1 = Fraction(1)
_SQUARES = {"cos": "1 - sin(u)**2", "cosh": "1 + sinh(u)**2", "abs": "u**2"}
_ADDITIONS = {"cos": "cos(v)*cos(u) - sin(v)*sin(u)", "sin": "sin(v)*cos(u) + cos(v)*sin(u)"}
_BESSEL_RECURRENCE = "besseli(v - 2, u) - 2*(v - 1)*besseli(v - 1, u)/u"


class TooLongError(Exception):
    """The steps ran out, which says nothing of whether there is a result."""


# What the algebra raises where it has no result: the last two for 1/0 and for huge numbers.
FAILURES = (TooLongError, NoSuchFormError, ArithmeticError)


class Algebra:
    """A sum that is free of the `parameters` stays as it was written, so that (x − 1e9)² is never
    multiplied out. Signs are judged `at` points that spread throughout the ranges."""

    def __init__(self, parameters: Collection[str], at: Points) -> None:
        self._parameters, self._at, self._steps = set(parameters), at, 0
        self.atoms: dict[Factor, Expression] = {}
        self.names: dict[Factor, frozenset[str]] = {}
        # The power of an atom that can be multiplied out, and the result.
        self._openings: dict[Factor, tuple[int, Terms]] = {}
        # Each exponential's exponent, and each logarithm's argument.
        self._exponents: dict[Factor, Term] = {}
        self._arguments: dict[Factor, Term] = {}
        self._signs: dict[Factor, int] = {}

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooLongError

    def _factor(self, node: Expression) -> Factor:
        factor: Factor = "value", str(node)
        # An atom is written and compared whole, at about a step for every ten characters.
        self._spend(len(factor[1]) // 10)
        if factor not in self.atoms:
            self.atoms[factor] = node
            self.names[factor] = frozenset(names_in(node)).difference(CONSTANTS)
        return factor

    def _standing_for(self, node: Expression, terms: Terms) -> Terms:
        """An atom that can be multiplied out to these terms."""
        self._openings[factor := self._factor(node)] = 1, terms
        return _alone(factor)

    def _has_parameter(self, node: Expression) -> bool:
        return not self._parameters.isdisjoint(names_in(node))

    def product(self, left: Terms, right: Terms) -> Terms:
        self._spend(len(left) * len(right))
        pairs = ((s, a, t, b) for s, a in left.items() for t, b in right.items())
        return add(*({times(s, t): bounded(a * b)} for s, a, t, b in pairs))

    def split(self, terms: Terms, names: Collection[str]) -> dict[Term, Terms]:
        """The coefficient of each product of atoms that involve any of these names."""
        found: dict[Term, Terms] = {}
        for term, coefficient in terms.items():
            chosen = frozenset(pair for pair in term if not self.names[pair[0]].isdisjoint(names))
            found.setdefault(chosen, {})[term - chosen] = coefficient
        return found

    def names_in(self, terms: Terms) -> set[str]:
        return {name for term in terms for factor, _ in term for name in self.names[factor]}

    # From a tree to terms.

    def expanded(self, node: Expression) -> Terms:
        self._spend(1)
        match node:
            case Number(value):
                return self.expanded(Name("pi")) if value == math.pi else constant(_decimal(value))
            case Name():
                return _alone(self._factor(node))
            case Apply("+" | "-", (a, b)):
                sign = 1 if node.operator == "+" else -1
                terms = add(self.expanded(a), scaled(self.expanded(b), sign))
                if not self._has_parameter(node):
                    return self._standing_for(node, terms) if len(terms) > 1 else terms
                return min(terms, self.opened(terms, only_linear=True), key=len)
            case Apply("neg", (a,)):
                return scaled(self.expanded(a), -1)
            case Apply("*", (a, b)):
                return self.product(self.expanded(a), self.expanded(b))
            case Apply("/", (a, b)):
                return self.product(self.expanded(a), self._raised(self.factored(b), Fraction(-1)))
            case Apply("**", (base, Number(n))) if n in range(1, _HIGHEST_POWER + 1):
                return reduce(self.product, [self.expanded(base)] * int(n))
            case Apply("**", (base, exponent)):
                return self._power(base, exponent)
            case Apply("exp", (a,)):
                return self.exponential(self.expanded(a))
            case Apply("log", (a,)):
                return self.logarithm(a)
            case Apply("abs", (a,)):
                return self._size(self.factored(a), must_be_sure=True)
        definition = EVERY_FUNCTION[node.operator].definition
        if definition and (node.operator == "sqrt" or self._has_parameter(node)):
            return self.expanded(filled(definition, node.operands))
        return self._call(node.operator, [self.expanded(x) for x in node.operands])

    def _power(self, base: Expression, exponent: Expression) -> Terms:
        single, power = self.factored(base), self.expanded(exponent)
        if (number := _number(power)) is not None:
            return self._raised(single, number)
        if single and self._size(single) == single:
            return self.exponential(self.product(power, self._log(single)))
        return _alone(self._factor(Apply("**", (base, exponent))))

    def _call(self, operator: str, operands: list[Terms]) -> Terms:
        node = Apply(operator, tuple(map(self.tree, operands)))
        first, last = _number(operands[0]), operands[-1]
        if operator in COMPARISONS and operands[0] == last:
            node = Apply(operator, (ONE, ONE))
        if operator == "binomial" and last in ({}, operands[0]):
            return constant(1)
        if not names_in(node) and (operator in _EXACT or not last):
            value = float(evaluate(node, {}))
            if value.is_integer() and abs(value) < 2**53:
                return constant(value)
        if operator in _ADDITIONS and len(last) > 1 and self._has_parameter(node):
            head, *others = self._in_order(last)
            parts = (self.tree({term: last[term] for term in x}) for x in ([head], others))
            return self.expanded(filled(_ADDITIONS[operator], tuple(parts)))
        if operator in _ADDITIONS and last and max(last.values()) < 0:
            return scaled(self._call(operator, [scaled(last, -1)]), 1 if operator == "cos" else -1)
        if operator == "besseli" and first in (-1, 2):
            lowered = "besseli(1, u)" if first == -1 else _BESSEL_RECURRENCE
            return self.expanded(filled(lowered, node.operands))
        factor = self._factor(node)
        if operator in _SQUARES and self._has_parameter(node):
            self._openings[factor] = 2, self.expanded(filled(_SQUARES[operator], node.operands))
        return _alone(factor)

    def exponential(self, terms: Terms) -> Terms:
        result = CONSTANT
        for term, coefficient in terms.items():
            logs = self._logs_in(term)
            if logs and len(term) == 1:
                base = self._arguments[logs[0]]
            else:
                factor = self._factor(Apply("exp", (self.tree({term: _1}),)))
                self._exponents[factor] = term
                (base,) = _alone(factor)
            result = times(result, raised(base, coefficient))
        return {result: _1}

    def _logs_in(self, term: Term) -> list[Factor]:
        return sorted(factor for factor, power in term if power == 1 and factor in self._arguments)

    def logarithm(self, node: Expression) -> Terms:
        """log |node|."""
        return self._log(self._size(self.factored(node)))

    def _log(self, single: Terms) -> Terms:
        if not single:
            raise ZeroDivisionError
        ((term, coefficient),) = single.items()
        logs = []
        for factor, power in times(term, self._as_atoms(coefficient)):
            if factor in self._exponents:
                logs.append({self._exponents[factor]: power})
            else:
                log = self._factor(Apply("log", (self.atoms[factor],)))
                (self._arguments[log],) = _alone(factor)
                logs.append(scaled(_alone(log), power))
        return add(*logs)

    def _as_atoms(self, number: Fraction) -> Term:
        """A positive number, in a form that has a root and a logarithm."""
        term = CONSTANT
        for whole, power in ((number.numerator, _1), (number.denominator, -_1)):
            if whole != 1:
                (atom,) = self._standing_for(Number(float(whole)), constant(whole))
                term = times(term, raised(atom, power))
        return term

    # A "single" is at most one term.

    def factored(self, node: Expression) -> Terms:
        """The formula as a single. A product is not multiplied out first."""
        match node:
            case Apply("*" | "/", (a, b)):
                power = Fraction(1 if node.operator == "*" else -1)
                return self.product(self.factored(a), self._raised(self.factored(b), power))
            case Apply("neg", (a,)):
                return scaled(self.factored(a), -1)
            case Apply("**", (base, exponent)):
                return self._power(base, exponent)
        return self.single(self.expanded(node))

    def single(self, terms: Terms) -> Terms:
        if len(terms) < 2:
            return terms
        outside, rest = CONSTANT, terms
        # Multiplying out may bring in new denominators.
        while True:
            common = _common_factor(rest)
            reduced = self.product(rest, {raised(common, Fraction(-1)): _1})
            outside, rest = times(outside, common), self.opened(reduced)
            if rest == reduced:
                break
        for factor, (degree, divisor) in list(self._openings.items()):
            while degree == 1 and (quotient := self._quotient(rest, divisor)):
                outside, rest = times(outside, frozenset({(factor, _1)})), quotient
        return self.product({outside: _1}, self._as_atom(rest) if len(rest) > 1 else rest)

    def opened(self, terms: Terms, only_linear: bool = False) -> Terms:
        """With the sums multiplied out, or only those that are not raised to a power."""
        highest = 1 if only_linear else _HIGHEST_POWER
        parts = []
        for term, coefficient in terms.items():
            part = {term: coefficient}
            for factor, power in sorted(term):
                degree, inside = self._openings.get(factor, (0, {}))
                if 0 < degree <= power <= highest:
                    rest = self.product(part, _alone(factor, -degree))
                    part = self.opened(self.product(rest, inside), only_linear)
                    break
            parts.append(part)
        return add(*parts)

    def _quotient(self, terms: Terms, divisor: Terms) -> Terms | None:
        """By long division in lexicographic order; None if there is a remainder."""
        order = sorted({factor for term in terms for factor, _ in term})
        if not 1 < len(divisor) <= len(terms) or _common_factor(divisor):
            return None
        if any(factor not in order for term in divisor for factor, _ in term):
            return None

        def rank(term: Term) -> list[Fraction | int]:
            powers = dict(term)
            return [powers.get(factor, 0) for factor in order]

        lead, quotient = max(divisor, key=rank), {}
        while terms:
            self._spend(len(terms) // 4)
            top = max(terms, key=rank)
            term = times(top, raised(lead, Fraction(-1)))
            if any(power < 0 for _, power in term):
                return None
            quotient[term] = terms[top] / divisor[lead]
            terms = add(terms, self.product(divisor, {term: -quotient[term]}))
        return quotient

    def _as_atom(self, terms: Terms) -> Terms:
        """A number times a sum with whole coefficients, which is positive if it keeps its sign."""
        above = math.gcd(*(c.numerator for c in terms.values()))
        content = Fraction(above, math.lcm(*(c.denominator for c in terms.values())))
        content *= self._sign_of_sum(terms) or (1 if terms[min(terms, key=sorted)] > 0 else -1)
        whole = scaled(terms, 1 / content)
        return scaled(self._standing_for(self.tree(whole), whole), content)

    def _raised(self, single: Terms, power: Fraction) -> Terms:
        if not power:
            return constant(1)
        if not single:
            return constant(Fraction(0) ** power)
        if power.denominator > 1:
            single = self._size(single, must_be_sure=True, only_even=True)
        ((term, number),) = single.items()
        if power.denominator == 1 and abs(power) <= _HIGHEST_POWER:
            return {raised(term, power): bounded(number**power.numerator)}
        sign = -_1 if number < 0 and power.numerator % 2 else _1
        return {raised(times(term, self._as_atoms(abs(number))), power): sign}

    # Signs.

    def _size(self, single: Terms, must_be_sure: bool = False, only_even: bool = False) -> Terms:
        """The absolute value, as a product of positive atoms.

        Rows can lie beyond any points, so to be sure, the sign of x − 1e15 is not taken from
        them. Under a root, a wrong sign of an odd power gives NaN and not a wrong number.
        """
        result = {}
        for term, number in single.items():
            pairs = CONSTANT
            for factor, power in term:
                atom, sign = self.atoms[factor], self._sign(factor)
                is_sure = isinstance(atom, Name) or self.names[factor] <= self._parameters
                is_sure |= factor in self._exponents or (only_even and power % 2 != 0)
                if sign == 0 or (must_be_sure and not is_sure):
                    size = self._call("abs", [_alone(factor)])
                elif sign < 0:
                    size = self._standing_for(Apply("neg", (atom,)), scaled(_alone(factor), -1))
                else:
                    size = _alone(factor)
                pairs = times(pairs, raised(next(iter(size)), power))
            result[pairs] = abs(number)
        return result

    def _sign(self, factor: Factor) -> int:
        """1 or −1 if it never has the other sign at the points, and otherwise 0."""
        if factor not in self._signs:
            degree, inside = self._openings.get(factor, (0, {}))
            self._signs[factor] = self._sign_of_sum(inside if degree == 1 else _alone(factor))
        return self._signs[factor]

    @np.errstate(all="ignore")
    def _sign_of_sum(self, terms: Terms) -> int:
        if not self.names_in(terms) <= self._at.keys():
            return 0
        self._spend(sum(len(text) for term in terms for (_, text), _ in term))
        values = [evaluate(self.tree({term: c}), self._at) for term, c in terms.items()]
        total, noise = sum(values), _CANCELLED * sum(map(np.abs, values)) + np.finfo(float).tiny
        above, below = np.any(total > noise), np.any(total < -noise)
        return 1 if not below else 0 if above else -1

    # From terms to a tree.

    def simplified(self, node: Expression) -> Expression:
        return self.tree(self.factored(node))

    def root(self, node: Expression) -> Expression:
        """The square root of a positive formula, factor by factor."""
        return self.tree(self._raised(self.factored(node), Fraction(1, 2)))

    def only(self, node: Expression, names: Collection[str]) -> Expression:
        """A positive formula without its factors that are free of the names."""
        return self.tree(dict.fromkeys(self.split(self._size(self.factored(node)), names), _1))

    def _in_order(self, terms: Terms) -> list[Term]:
        """Positive terms first, and the same whatever the hashes are."""
        return sorted(terms, key=lambda term: (terms[term] < 0, sorted(term)))

    def tree(self, terms: Terms) -> Expression:
        total: Expression | None = None
        for term in self._in_order(terms):
            part, is_negative = self._monomial(term, abs(terms[term])), terms[term] < 0
            if total is None:
                total = Apply("neg", (part,)) if is_negative else part
            else:
                total = Apply("-" if is_negative else "+", (total, part))
        return total or Number(0.0)

    def _monomial(self, term: Term, number: Fraction) -> Expression:
        self._spend(len(term))
        top, bottom = _as_ratio(number)
        above, below = [top], [bottom]
        for factor, power in sorted(term):
            if factor not in self._exponents:
                (above if power > 0 else below).append(_to_power(self.atoms[factor], abs(power)))
        exponent = {self._exponents[f]: power for f, power in term if f in self._exponents}
        numerator = multiplied([*above, *self._exponentials(exponent)])
        divisor = multiplied(below)
        return numerator if divisor == ONE else Apply("/", (numerator, divisor))

    def _exponentials(self, exponent: Terms) -> Iterator[Expression]:
        """Factors that make exp(exponent), with each multiple of a logarithm as a power."""
        by_log: dict[Factor, Terms] = {}
        plain = {}
        for term, number in exponent.items():
            if logs := self._logs_in(term):
                by_log.setdefault(logs[0], {})[term - {(logs[0], _1)}] = number
            else:
                plain[term] = number
        for log in sorted(by_log):
            yield Apply("**", (self.tree({self._arguments[log]: _1}), self.tree(by_log[log])))
        if plain:
            yield Apply("exp", (self.tree(plain),))


def _alone(factor: Factor, power: Fraction | int = 1) -> Terms:
    return {frozenset({(factor, Fraction(power))}): _1}


def _decimal(value: float) -> Fraction:
    if not math.isfinite(value):
        raise OverflowError
    return Fraction(repr(float(value)))


def _number(terms: Terms) -> Fraction | None:
    return None if terms.keys() - {CONSTANT} else terms.get(CONSTANT, Fraction(0))


def _common_factor(terms: Terms) -> Term:
    """Each atom to its least power in any term."""
    powers = [dict(term) for term in terms]
    factors = {factor for term in powers for factor in term}
    least = ((factor, min(term.get(factor, Fraction(0)) for term in powers)) for factor in factors)
    return frozenset(pair for pair in least if pair[1])


def _as_ratio(number: Fraction) -> tuple[Expression, Expression]:
    """Whole numbers where floats hold them, unless a decimal such as 1.7 is as exact."""
    is_decimal = number.denominator > 8 and _decimal(float(number)) == number
    if is_decimal or max(number.numerator, number.denominator) > 2**53:
        return Number(float(number)), ONE
    return Number(float(number.numerator)), Number(float(number.denominator))


def _to_power(base: Expression, power: Fraction) -> Expression:
    if power == Fraction(1, 2):
        return Apply("sqrt", (base,))
    top, bottom = _as_ratio(power)
    exponent = top if bottom == ONE else Apply("/", (top, bottom))
    return base if power == 1 else Apply("**", (base, exponent))


def multiplied(factors: list[Expression]) -> Expression:
    return reduce(lambda a, b: Apply("*", (a, b)), [x for x in factors if x != ONE] or [ONE])


def replaced(node: Expression, old: Expression, new: Expression) -> Expression:
    if node == old or not isinstance(node, Apply):
        return new if node == old else node
    return Apply(node.operator, tuple(replaced(x, old, new) for x in node.operands))
