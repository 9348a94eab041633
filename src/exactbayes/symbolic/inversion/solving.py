"""Candidate solutions of expression = target, on every real branch. The caller picks the right one.

Undoing one operation at a time is far quicker than SymPy's `solve`, and loses no branch.
"""

from collections.abc import Callable, Iterator

import sympy as sp

# Periodic functions are undone over the turn either side of zero.
_INVERSES: dict[type, Callable[[sp.Expr], list[sp.Expr]]] = {
    sp.exp: lambda y: [sp.log(y)],
    sp.log: lambda y: [sp.exp(y)],
    sp.sin: lambda y: [k * sp.pi + (-1) ** abs(k) * sp.asin(y) for k in (0, 1, -1, 2, -2)],
    sp.cos: lambda y: [2 * k * sp.pi + s * sp.acos(y) for k in (0, 1, -1) for s in (1, -1)],
    sp.tan: lambda y: [k * sp.pi + sp.atan(y) for k in (0, 1, -1)],
    sp.asin: lambda y: [sp.sin(y)],
    sp.acos: lambda y: [sp.cos(y)],
    sp.atan: lambda y: [sp.tan(y)],
    sp.sinh: lambda y: [sp.asinh(y)],
    sp.cosh: lambda y: [sp.acosh(y), -sp.acosh(y)],
    sp.tanh: lambda y: [sp.atanh(y)],
    sp.asinh: lambda y: [sp.sinh(y)],
    sp.erf: lambda y: [sp.erfinv(y)],
    sp.erfc: lambda y: [sp.erfinv(1 - y)],
}


def candidate_solutions(expression: sp.Expr, target: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    """Values of x that may solve the equation, the simplest first."""
    if expression == x:
        yield target
    elif expression.has(x):
        for inner, value in _undo_outermost(expression, target, x):
            yield from candidate_solutions(inner, value, x)


def _undo_outermost(
    expression: sp.Expr, target: sp.Expr, x: sp.Symbol
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Simpler equations, one for each branch."""
    constant, rest = expression.as_independent(x, as_Add=expression.is_Add)
    if rest != expression:
        yield rest, (target - constant if expression.is_Add else target / constant)
    elif expression.func in _INVERSES:
        yield from ((expression.args[0], y) for y in _INVERSES[expression.func](target))
    elif expression.is_Pow and not expression.exp.has(x):
        base, exponent = expression.args
        root = target ** (1 / exponent)
        yield from ((base, y) for y in (root, -root, -((-target) ** (1 / exponent))))
        if exponent == 2:
            # Taking y out of sqrt(y**2*z) gives the root that changes sign with y.
            signed = sp.Mul(*(b ** (n / exponent) for b, n in target.as_powers_dict().items()))
            yield from ((base, y) for y in (signed, -signed) if signed != root)
    elif expression.is_Pow and not expression.base.has(x):
        yield expression.exp, sp.log(target) / sp.log(expression.base)
    elif expression.is_Mul and any(_is_square_root(factor) for factor in expression.args):
        yield expression**2, target**2
    else:
        yield from _through_one_part(expression, target, x)


def _is_square_root(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Rational and factor.exp.q == 2)


def _through_one_part(
    expression: sp.Expr, target: sp.Expr, x: sp.Symbol
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Where x appears more than once, solve first for a part that holds every appearance."""
    t = sp.Dummy()
    parts = dict.fromkeys(node for node in sp.preorder_traversal(expression) if node.has(x))
    for part in list(parts)[1:]:
        outer = expression.subs(part, t)
        if not outer.has(x):
            solve = _rational_roots if outer.is_rational_function(t) else _lambert_roots
            yield from ((part, root) for root in solve(outer, target, t))
    # Anything else with a closed form is algebraic or made of logs; `solve` only wastes time on
    # polynomials of high degree and on sums of special functions.
    only_logs = all(isinstance(f, sp.log) for f in expression.atoms(sp.Function) if f.has(x))
    if only_logs and not expression.is_rational_function(x):
        y = sp.Dummy()
        for root in sp.solve(expression - y, x, check=False, simplify=False, rational=False):
            other_branch = root.replace(sp.LambertW, lambda z, *_: sp.LambertW(z, -1))
            yield from ((x, r.xreplace({y: target})) for r in dict.fromkeys([root, other_branch]))


def _rational_roots(outer: sp.Expr, target: sp.Expr, t: sp.Symbol) -> list[sp.Expr]:
    y = sp.Dummy()
    polynomial = sp.Poly(sp.together(sp.cancel(outer) - y).as_numer_denom()[0], t)
    match [coefficient.xreplace({y: target}) for coefficient in polynomial.all_coeffs()]:
        case [a, b]:
            return [-b / a]
        case [a, b, c]:
            root = sp.sqrt(sp.factor_terms(sp.expand(b**2 - 4 * a * c)))
            usual = [(-b + sign * root) / (2 * a) for sign in (1, -1)]
            # The second form is the one that holds where a passes through zero.
            return usual + [2 * c / (-b + sign * root) for sign in (1, -1)]
        case [a, b, c, d]:
            return _cubic_roots(b / a, c / a, d / a)
    return []


def _cubic_roots(b: sp.Expr, c: sp.Expr, d: sp.Expr) -> list[sp.Expr]:
    """Roots of t**3 + b*t**2 + c*t + d by Viète's formulas, which stay real unlike Cardano's."""
    p, q = c - b**2 / 3, sp.expand(2 * b**3 / 27 - b * c / 3 + d)
    if p == 0:
        return [sp.cbrt(-q) - b / 3, -sp.cbrt(q) - b / 3]
    radius = 2 * sp.sqrt(abs(p) / 3)
    z = sp.expand(4 * q / radius**3)
    shapes = [sp.sin((sp.asin(z) + 2 * k * sp.pi) / 3) for k in (0, 1, -1)]
    shapes += [-sp.sinh(sp.asinh(z) / 3), sp.cosh(sp.acosh(-z) / 3), -sp.cosh(sp.acosh(z) / 3)]
    return [radius * shape - b / 3 for shape in shapes]


def _lambert_roots(outer: sp.Expr, target: sp.Expr, t: sp.Symbol) -> list[sp.Expr]:
    """Both real roots of (a + b*t)*exp(c*t + d) = target."""
    for exponential in sp.ordered(outer.atoms(sp.exp)):
        line = sp.expand(outer / exponential)
        b, c = line.diff(t), exponential.exp.diff(t)
        if b != 0 and c != 0 and not (b.has(t) or c.has(t)):
            a, d = line.subs(t, 0), exponential.exp.subs(t, 0)
            z = c * target / b * sp.exp(c * a / b - d)
            return [sp.LambertW(z, branch) / c - a / b for branch in (0, -1)]
    return []
