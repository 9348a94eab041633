"""Antiderivatives and their limits.

Most densities yield to one substitution. Trying those first takes milliseconds, and keeps the
factored form that can be inverted, which SymPy's general methods expand.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import sympy as sp

from exactbayes.symbolic.expressions.held_numbers import hold, power

Method = Callable[[sp.Expr, sp.Symbol], "sp.Expr | None"]

# Above this power, x**n*exp(-x) integrates to more terms than anyone would read.
_MAX_GAMMA_TERMS = 12


def by_inspection(integrand: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """An antiderivative from the standard forms and the chain rule, or None."""
    constant, kernel = integrand.as_independent(x, as_Add=False)
    if not integrand.has(x):
        return integrand * x
    if kernel.is_Add:
        terms = [by_inspection(term, x) for term in kernel.args]
        return None if None in terms else constant * sp.Add(*terms)
    for form in (_power_of_quadratic, _hyperbolic_secant, _chain_rule, _incomplete_gamma):
        if (found := form(kernel, x)) is not None:
            return constant * found
    expanded = sp.expand(kernel, power_exp=False) if kernel.is_polynomial(x) else kernel
    expanded = sp.expand_mul(expanded, deep=False)
    if expanded.is_Add and (total := by_inspection(expanded, x)) is not None:
        return constant * total
    return None


def _power_of_quadratic(kernel: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The integrals of 1/q, 1/sqrt(q) and 1/q**(3/2) for a quadratic q."""
    for degree in (sp.S.One, sp.S.Half, sp.Rational(3, 2)):
        quadratic = sp.Mul(*(b ** (-n / degree) for b, n in kernel.as_powers_dict().items()))
        if (coefficients := _quadratic(quadratic, x)) is None:
            continue
        a, b, c = coefficients
        discriminant = sp.expand(b**2 - 4 * a * c)
        root = sp.sqrt(abs(discriminant))
        if degree == 1 and discriminant.is_negative:
            return 2 * sp.atan(sp.factor_terms(2 * a * x + b) / root) / root
        if degree < 1 and a.is_negative:
            return sp.asin(sp.factor_terms(-2 * a * x - b) / root) / sp.sqrt(-a)
        if degree > 1 and discriminant != 0:
            return -2 * (2 * a * x + b) / (discriminant * sp.sqrt(quadratic))
    return None


def _quadratic(expression: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """(a, b, c) if the expression is a*x**2 + b*x + c."""
    if not expression.is_polynomial(x):
        return None
    slope = expression.diff(x)
    curvature = slope.diff(x)
    if curvature == 0 or curvature.has(x):
        return None
    return curvature / 2, slope.subs(x, 0), expression.subs(x, 0)


def _hyperbolic_secant(kernel: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The integrals of 1/cosh and its square, of a linear argument."""
    base, degree = kernel.as_base_exp()
    if not isinstance(base, sp.cosh) or degree not in (-1, -2):
        return None
    (angle,) = base.args
    integral = sp.atan(sp.sinh(angle)) if degree == -1 else sp.tanh(angle)
    return None if angle.diff(x).has(x) else integral / angle.diff(x)


def _chain_rule(kernel: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    for guess in _guesses(kernel, x):
        ratio = sp.powsimp(sp.factor_terms(kernel / guess.diff(x)), force=True)
        if ratio.has(x):
            ratio = sp.powsimp(ratio.replace(sp.exp, lambda exponent: sp.exp(exponent.expand())))
        if not ratio.has(x, sp.zoo, sp.nan):
            return ratio * guess
    return None


def _guesses(kernel: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    """Functions whose derivative may be a constant times the kernel."""
    exponent = sp.S.Zero
    for factor in sp.Mul.make_args(kernel):
        base, degree = factor.as_base_exp()
        if degree.has(x):
            exponent += degree * sp.log(base)
            continue
        yield sp.log(base) if degree == -1 else base ** (degree + 1)
        if isinstance(base, sp.sin | sp.cos | sp.sinh | sp.cosh) and degree == 1:
            yield base.fdiff()
    yield from _exponential_guesses(exponent, x)


def _exponential_guesses(exponent: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    terms = dict.fromkeys([exponent, *sp.Add.make_args(exponent)])
    yield from (sp.exp(term) for term in terms if term.has(x))
    t = sp.Dummy(real=True)
    for inner in (x, *sp.ordered(exponent.atoms(sp.log))):
        coefficients = _quadratic(exponent.xreplace({inner: t}), t)
        if coefficients and coefficients[0].is_negative and inner.has(x):
            a, b, _ = coefficients
            yield sp.erf(sp.sqrt(-a) * (inner + b / (2 * a)))
    if exponent.has(x):
        yield sp.erf(sp.powdenest(sp.sqrt(-exponent), force=True))


def _incomplete_gamma(kernel: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The integral of x**(shape - 1)*exp(-rate*x)."""
    exponentials, others = sp.sift(sp.Mul.make_args(kernel), lambda f: f.func is sp.exp, True)
    exponent = sp.Add(*(exponential.exp for exponential in exponentials))
    base, degree = sp.Mul(*others).as_base_exp()
    shape, rate = degree + 1, -exponent.diff(x)
    if base != x or (shape * rate).has(x) or not (shape.is_positive and rate.is_positive):
        return None
    shape = hold(shape, _MAX_GAMMA_TERMS)
    return sp.exp(exponent.subs(x, 0)) * sp.lowergamma(shape, rate * x) / power(rate, shape)


# Quickest first. An answer may hold on only part of the line, or be unevaluated: check it.
METHODS: tuple[Method, ...] = (by_inspection, partial(sp.integrate, manual=True), sp.integrate)


def limit_at(expression: sp.Expr, x: sp.Symbol, end: sp.Expr, side: Literal["+", "-"]) -> sp.Expr:
    """The one-sided limit, by substitution where that is defined."""
    if not any(node.subs(x, end) is sp.zoo for node in expression.atoms(sp.Pow, sp.log, sp.tan)):
        value = expression.subs(x, end)
        if not value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds):
            return value
    gammas = expression.atoms(sp.lowergamma) if end is sp.oo else ()
    complete = {gamma: sp.gamma(gamma.args[0]) for gamma in gammas if gamma.args[1].has(x)}
    return sp.limit(expression.xreplace(complete), x, end, side)
