"""Whether a formula of the unknowns has a mean or a variance.

Weighted points always give a finite number, so existence is decided from the formula. It is bounded
by a sum of terms exp(c·ξ)·Π|ξⱼ|^dⱼ, each of which the posterior's tails decide, and each divisor
that can be 0 is tried for a pole.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.exponentials import log_of
from exactbayes.formulas.tree import COMPARISONS, ONE, Apply, Expression, Number, names_in, walk
from exactbayes.inference.methods.regression.reduced import as_linear, in_coefficients
from exactbayes.inference.methods.regression.target import Target
from exactbayes.numerics.arrays import Array

_BOUNDED = {"tanh", "erf", "atan", "sin", "cos"}
_CHANCES = {"logistic", "normal_cdf", *COMPARISONS}
_MOST_TERMS = 1000
# Stands for a growth beyond every exponential, as that of exp(exp(ξ)) is.
_BEYOND = 1e12
# Distances from a divisor's zero, in its own standard deviations, that show the order of a pole.
_NEAR_POLE = np.array([1e-4, 1e-6])


class Term(NamedTuple):
    # 0 if it is not known.
    sign: int
    tilt: Array
    powers: Array
    # Whether the formula's part is at most, and at least, a multiple of this.
    is_ceiling: bool = True
    is_floor: bool = True


class _Undecided(Exception):
    pass


class Growth:
    def __init__(self, formula: Expression, target: Target, centre: Array, spread: Array) -> None:
        """`centre` and `spread` are typical of each ξ."""
        self._target, self._centre, self._spread = target, centre, spread
        self._names = [x.name for x in target.axes]
        self._formula = in_coefficients(formula, target.axes)
        self._divisors: list[tuple[Array, float]] = []
        self._zero = np.zeros(len(self._names))

    def infinite_sides(self, order: int) -> set[int] | None:
        """The signs with which the moment diverges, if any. None if it cannot be told."""
        self._divisors = []
        try:
            terms = self._terms(self._formula)
        except _Undecided:
            terms = None
        sides = {side for divisor in self._divisors for side in self._pole(*divisor, order)}
        is_sure = terms is not None
        for term in terms or ():
            own = self._sides_of(term, order)
            sides |= own if own and term.is_floor else set()
            is_sure &= own is not None and (term.is_floor if own else term.is_ceiling)
        return sides if sides or is_sure else None

    def _sides_of(self, term: Term, order: int) -> set[int] | None:
        target, degree, sides = self._target, order * term.powers.sum(), set()
        answers = [target.has_exponential(order * term.tilt)] if term.tilt.any() else []
        if answers == [False]:
            sides = {term.sign} if term.sign and not (term.powers % 2).any() else {-1, 1}
        for k in np.flatnonzero(term.powers):
            for side in (-1, 1):
                answers.append(answer := target.has_power(int(k), degree, side))
                if answer is False:
                    if np.count_nonzero(term.powers) > 1:  # Hölder's inequality is only a bound.
                        return None
                    sides |= {term.sign * side ** int(term.powers[k])} if term.sign else {-1, 1}
        return sides if sides or None not in answers else None

    def _at(self, points: Array) -> Array:
        return evaluate(self._formula, dict(zip(self._names, points, strict=True)))

    def _pole(self, row: Array, constant: float, order: int) -> Iterator[int]:
        """At a point of no special kind where the divisor is 0, by moving the unknowns that can."""
        ends = np.array([x.ends for x in self._target.axes])
        low, high = np.sort(np.where(row[:, None] != 0, row[:, None] * ends, 0), axis=1).sum(axis=0)
        if not low <= -constant <= high:
            return
        point = self._centre + 0.3 * self._spread * np.cos(np.arange(1, row.size + 1))
        direction = row * self._spread**2 / np.sum((row * self._spread) ** 2)
        for side in [-1] * int(low < -constant) + [1] * int(-constant < high):
            gaps = side * _NEAR_POLE * np.linalg.norm(row * self._spread) - (row @ point + constant)
            far, near = self._at(point[:, None] + direction[:, None] * gaps)
            power = np.log(abs(near / far)) / np.log(_NEAR_POLE[0] / _NEAR_POLE[1])
            if order * power > 0.98 or np.isinf(near):
                yield int(np.sign(near))

    def _constant(self, sign: int, is_floor: bool = True) -> list[Term]:
        return [Term(sign, self._zero, self._zero, True, is_floor)]

    def _terms(self, node: Expression) -> list[Term]:
        if not names_in(node):
            return self._constant(int(np.sign(evaluate(node, {}))))
        if (linear := as_linear(node, self._names)) is not None:
            unit, (row, constant) = np.eye(self._zero.size), linear
            own = [Term(int(np.sign(row[k])), self._zero, unit[k]) for k in np.flatnonzero(row)]
            return own + self._constant(int(np.sign(constant))) * bool(constant)
        assert isinstance(node, Apply)
        if (log := log_of(node, self._names)) and (linear := as_linear(log, self._names)):
            return [Term(1, linear[0], self._zero)]
        if node.operator in _BOUNDED | _CHANCES:
            return self._constant(int(node.operator in _CHANCES), False)
        found = self._of_operands(node)
        if len(found) > _MOST_TERMS:
            raise _Undecided
        return found

    def _of_operands(self, node: Apply) -> list[Term]:
        first, last = node.operands[0], node.operands[-1]
        match node.operator:
            case "+":
                return self._terms(first) + self._terms(last)
            case "-" | "neg":
                negated = [x._replace(sign=-x.sign) for x in self._terms(last)]
                return self._terms(first) + negated if node.operator == "-" else negated
            case "*":
                return _product(self._terms(first), self._terms(last))
            case "/":
                return self._quotient(first, last)
            case "abs":
                return [x._replace(sign=0) for x in self._terms(first)]
            case "min" | "max":
                return [
                    x._replace(sign=0, is_floor=False)
                    for y in node.operands
                    for x in self._terms(y)
                ]
            case "sqrt":
                return self._power(first, 0.5)
            case "**" if not names_in(last):
                return self._power(first, float(evaluate(last, {})))
            case "log" | "logit":
                return self._logarithm(first)
            case "exp" | "gamma":
                return self._faster(first)
        raise _Undecided

    def _power(self, base: Expression, power: float) -> list[Term]:
        if power < 0:
            return self._quotient(ONE, Apply("**", (base, Number(-power))))
        terms = self._terms(base)
        signs = [1 if power % 2 == 0 else x.sign for x in terms]
        pairs = zip(terms, signs, strict=True)
        return [
            x._replace(sign=sign, tilt=x.tilt * power, powers=x.powers * power) for x, sign in pairs
        ]

    def _is_positive(self, term: Term) -> bool:
        lows = np.array([x.ends[0] for x in self._target.axes])
        return term.sign > 0 and bool(np.all((term.powers % 2 == 0) | (lows >= 0)))

    def _quotient(self, top: Expression, bottom: Expression) -> list[Term]:
        match bottom:
            case Apply("*", (a, b)):
                return self._quotient(Apply("/", (top, a)), b)
            case Apply("logistic", (inner,)):
                return self._terms(
                    Apply("*", (top, Apply("+", (ONE, Apply("exp", (Apply("neg", (inner,)),))))))
                )
            case Apply("**" | "sqrt" | "abs", (base, *power)) if not names_in(*power) and as_linear(
                base, self._names
            ):
                bottom = base
        if names_in(bottom) and (linear := as_linear(bottom, self._names)) is not None:
            self._divisors.append(linear)
            return [x._replace(sign=0, is_floor=False) for x in self._terms(top)]
        below = self._terms(bottom)
        floors = [x for x in below if x.is_floor and not x.powers.any()]
        is_single = len(below) == 1
        if not floors or not (is_single or all(map(self._is_positive, below))):
            raise _Undecided
        found = []
        for term in self._terms(top):
            by = min(floors, key=lambda x: float(np.abs((term.tilt - x.tilt) * self._spread).sum()))
            found.append(
                term._replace(
                    sign=term.sign * by.sign,
                    tilt=term.tilt - by.tilt,
                    is_floor=term.is_floor and is_single,
                )
            )
        return found

    def _logarithm(self, inner: Expression) -> list[Term]:
        """It grows no faster than the exponents inside it, or the square of a probit's."""
        if any(isinstance(x, Apply) and x.operator == "gamma" for x in walk(inner)):
            raise _Undecided
        degree = 1 + any(
            isinstance(x, Apply) and x.operator in ("normal_cdf", "erf") for x in walk(inner)
        )
        exponents = (
            x.operands[0]
            for x in walk(inner)
            if isinstance(x, Apply) and x.operator in ("exp", "logistic", "normal_cdf", "erf")
        )
        terms = [x for y in exponents for x in self._power(y, degree)]
        return [x._replace(sign=0, is_floor=False) for x in (*terms, *self._constant(0))]

    def _faster(self, exponent: Expression) -> list[Term]:
        """Of an exponent that is not linear: bounded, or beyond every power of a term in it."""
        terms = self._terms(exponent)
        rising = [x for x in terms if x.tilt.any() or x.powers.any()]
        rising = [x for x in rising if not self._is_positive(x._replace(sign=-x.sign))]
        if not rising:
            return self._constant(1, False)
        steep = [x for x in rising if x.sign > 0 and x.is_floor and not x.powers.any()]
        if not steep or any(np.count_nonzero(x.tilt) > 1 for x in steep):
            raise _Undecided
        return [Term(1, x.tilt * _BEYOND, self._zero, is_ceiling=False) for x in steep]


def _product(one: list[Term], other: list[Term]) -> list[Term]:
    return [
        Term(
            a.sign * b.sign,
            a.tilt + b.tilt,
            a.powers + b.powers,
            a.is_ceiling and b.is_ceiling,
            a.is_floor and b.is_floor,
        )
        for a in one
        for b in other
    ]
