"""Simple formulas that agree with numbers found by quadrature to all their digits."""

from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import sympy as sp

from exactbayes.numerics.arrays import Array

# The constants that standard densities' moments are made of, and the largest multiple of each.
_BASES = (
    ((sp.S.One,), 2000),
    ((sp.S.One, sp.pi**2), 100),
    ((sp.S.One, sp.EulerGamma, sp.EulerGamma**2, sp.pi**2), 25),
)
_MATCH = 2e-13
_HIGHEST_DEGREE, _LARGEST_COEFFICIENT = 3, 1e4


def recognised_number(value: float, size: float) -> sp.Expr:
    """A simple constant that agrees with the value to 12 digits of `size`, or else the value."""
    if abs(value) < _MATCH * size:
        return sp.S.Zero
    context = mpmath.MPContext()
    for basis, largest in _BASES:
        relation = context.pslq([value, *map(float, basis)], 1e-12, largest, 500)
        if relation and relation[0]:
            terms = (
                weight * constant for weight, constant in zip(relation[1:], basis, strict=True)
            )
            exact = -sp.Add(*terms) / relation[0]
            if abs(float(exact) - value) < _MATCH * size:
                return exact
    return sp.Float(value, 13)


def recognised_ratio(symbol: sp.Symbol, x: Array, values: Array, size: Array) -> sp.Expr | None:
    """A ratio of small polynomials with simple coefficients that takes these values at x."""
    if (np.abs(values) < _MATCH * size).all():
        return sp.S.Zero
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
            numerator, denominator = (
                sp.Poly([sp.Rational(f.numerator, f.denominator) for f in part], symbol).as_expr()
                for part in (upper, lower)
            )
            return sp.factor(numerator / denominator)
    return None
