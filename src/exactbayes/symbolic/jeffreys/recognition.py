"""Simple formulas that agree with numbers found by quadrature to all their digits."""

import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import product

import mpmath
import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number
from exactbayes.numerics.arrays import Array

_PI_SQUARED, _EULER, _EULER_SQUARED = map(
    parse_formula, ("pi**2", "-polygamma(0, 1)", "polygamma(0, 1)**2")
)
# The constants that standard densities' moments are made of, and the largest multiple of each.
_BASES = (
    ((ONE,), 2000),
    ((ONE, _PI_SQUARED), 100),
    ((ONE, _EULER, _EULER_SQUARED, _PI_SQUARED), 25),
)
# Quadrature of a smooth standard member is about ten times closer than this.
_MATCH = 2e-13
_HIGHEST_DEGREE, _LARGEST_COEFFICIENT = 3, 1e4
# Of the numerator and the denominator of an end of a range, such as 2*pi/3.
_LARGEST_PART = 1000


def recognised_number(value: float, size: float) -> Expression:
    """A simple constant that agrees with the value to 12 digits of `size`, or else the value.

    The relation is found by Ferguson and Bailey's PSLQ.
    """
    if abs(value) < _MATCH * size:
        return Number(0.0)
    context = mpmath.MPContext()
    for basis, largest in _BASES:
        constants = [float(evaluate(x, {})) for x in basis]
        relation = context.pslq([value, *constants], 1e-12, largest, 500)
        if relation and relation[0]:
            exact = _weighted([Fraction(-weight, relation[0]) for weight in relation[1:]], basis)
            if abs(evaluate(exact, {}) - value) < _MATCH * size:
                return exact
    return Number(float(f"{value:.13g}"))


def recognised_ratio(name: str, x: Array, values: Array, size: Array) -> Expression | None:
    """A ratio of small polynomials with simple coefficients that takes these values at x."""
    if (np.abs(values) < _MATCH * size).all():
        return Number(0.0)
    for top, bottom in sorted(product(range(_HIGHEST_DEGREE + 1), repeat=2), key=sum):
        above, below = np.vander(x, top + 1), np.vander(x, bottom + 1)
        system = np.column_stack([above, -values[:, None] * below[:, 1:]])
        solution = np.linalg.lstsq(system, values * below[:, 0], rcond=None)[0]
        fractions = [Fraction(weight).limit_denominator(100) for weight in solution]
        # Huge coefficients can mimic any ratio on the range tried, and differ from it elsewhere.
        if np.abs(solution).max() > _LARGEST_COEFFICIENT:
            continue
        upper, lower = fractions[: top + 1], [Fraction(1), *fractions[top + 1 :]]
        divisor = below @ np.array(lower, float)
        error = above @ np.array(upper, float) - values * divisor
        if (np.abs(error) < _MATCH * size * np.abs(divisor)).all():
            return Apply("/", (_polynomial(upper, name), _polynomial(lower, name)))
    return None


def recognised_end(value: float) -> Expression:
    """What a float stands for: a simple fraction, such a multiple of pi, or its own decimal."""
    if math.isinf(value):
        return Name("inf") if value > 0 else Apply("neg", (Name("inf"),))
    for unit, size in ((ONE, 1.0), (Name("pi"), math.pi)):
        multiple = Fraction(value / size).limit_denominator(_LARGEST_PART)
        is_close = math.isclose(multiple * size, value, rel_tol=2 * sys.float_info.epsilon)
        if is_close and abs(multiple.numerator) <= _LARGEST_PART:
            return _weighted([multiple], [unit])
    return Number(float(value))


def _polynomial(weights: list[Fraction], name: str) -> Expression:
    """The highest power comes first."""
    powers = [Apply("**", (Name(name), Number(float(k)))) for k in range(len(weights))]
    return _weighted(weights, powers[::-1])


def _weighted(weights: Sequence[Fraction], terms: Sequence[Expression]) -> Expression:
    parts = [
        Apply("/", (Apply("*", (Number(float(w.numerator)), x)), Number(float(w.denominator))))
        for w, x in zip(weights, terms, strict=True)
    ]
    return reduce(lambda a, b: Apply("+", (a, b)), parts)
