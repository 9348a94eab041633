"""Exact numbers that SymPy is kept from calculating with.

SymPy works out 2**(10**9) and gamma(10**9) digit by digit, and takes x**0.123456789 for a
polynomial of degree 123456789. It leaves a held number alone, as it does pi.
"""

from typing import Any

import sympy as sp
from mpmath.libmp import from_rational, round_nearest

# The largest numerator or denominator of an exponent, or of a function's argument.
MAX_HEIGHT = 1000
# The most bits, or the highest degree, that one power may produce.
MAX_GROWTH = 4000

_FACTORIALS = (sp.gamma, sp.factorial, sp.binomial, sp.beta, sp.polygamma, sp.lowergamma)


class HeldNumber(sp.NumberSymbol):  # type: ignore[misc]
    """A positive rational that compares, evaluates and prints as itself."""

    __slots__ = ("value",)
    is_positive = True
    value: sp.Rational

    def __new__(cls, value: sp.Rational) -> "HeldNumber":
        held: HeldNumber = sp.AtomicExpr.__new__(cls)
        held.value = value
        return held

    def __getnewargs__(self) -> tuple[sp.Rational]:
        return (self.value,)

    def _hashable_content(self) -> tuple[int, int]:
        return self.value.p, self.value.q

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HeldNumber) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self._hashable_content())

    def __int__(self) -> int:
        return int(self.value)

    def _as_mpf_val(self, precision: int) -> Any:
        return from_rational(self.value.p, self.value.q, precision, round_nearest)

    def _sympystr(self, printer: Any) -> str:
        text = printer._print(self.value)
        return str(text) if self.value.is_Integer else f"({text})"

    _latex = _pythoncode = _numpycode = _mpmathcode = _sympystr


def hold(expression: sp.Expr, above: float = MAX_HEIGHT) -> sp.Expr:
    """The expression, with each rational whose numerator or denominator is too large held."""
    large = (r for r in expression.atoms(sp.Rational) if height(r) > max(above, 1))
    return expression.xreplace({r: sp.sign(r) * HeldNumber(abs(r)) for r in large})


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """base**exponent, holding the exponent if it would make digits or degrees explode."""
    degrees = (height(inner.exp) for inner in base.atoms(sp.Pow, sp.exp))
    weight = max([height(base).bit_length(), *degrees])
    return base ** hold(exponent, min(MAX_HEIGHT, MAX_GROWTH / weight))


def release(expression: sp.Expr) -> sp.Expr:
    """A finished result, with ordinary rationals wherever they start no huge calculation."""
    if isinstance(expression, HeldNumber):
        return expression.value
    if not expression.has(HeldNumber) or isinstance(expression, _FACTORIALS):
        return expression
    operands = [release(operand) for operand in expression.args]
    if expression.is_Pow:
        base, exponent = operands
        factor = sp.Mul(*(part for part in sp.Mul.make_args(base) if part.is_number))
        if abs(factor) != 1 and height(factor).bit_length() * height(exponent) > MAX_GROWTH:
            return power(base, exponent)
    # SymPy turns exp(n*log(2)) into 2**n.
    if isinstance(expression, sp.exp) and any(log.is_number for log in operands[0].atoms(sp.log)):
        return expression
    return expression.func(*operands)


def height(expression: sp.Expr) -> int:
    """The largest numerator or denominator that is not held."""
    return int(max((max(abs(r.p), r.q) for r in expression.atoms(sp.Rational)), default=1))
