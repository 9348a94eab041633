"""Candidates for the Fisher information in closed form, quickest first. None is checked here."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from exactbayes.symbolic.conjugacy.exponential_family import Separation
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood, tidy

_MOST_OUTCOMES = 12


class ClosedForm(NamedTuple):
    matrix: sp.Matrix
    method: str
    # E t, where an exponential family's statistics were averaged.
    means: tuple[sp.Expr, ...] = ()


def symmetric(size: int, entry: Callable[[int, int], sp.Expr]) -> sp.Matrix:
    upper = {(i, j): tidy(entry(i, j)) for i in range(size) for j in range(i, size)}
    return sp.ImmutableMatrix(size, size, lambda i, j: upper[min(i, j), max(i, j)])


def from_identities(model: SymbolicLikelihood, form: Separation) -> ClosedForm | None:
    """The score has mean 0, which gives E t unless the family is curved."""
    for chosen in combinations(model.parameters, len(form.t)):
        slopes = sp.Matrix(form.c).jacobian(chosen).T
        if (determinant := tidy(slopes.det(method="berkowitz"))) != 0:
            gradient = sp.Matrix([form.log_g.diff(parameter) for parameter in chosen])
            means = -slopes.adjugate(method="berkowitz") * gradient / determinant
            return _from_means(model, form, tuple(map(tidy, means)), "identities")
    return None


def from_integrated_means(model: SymbolicLikelihood, form: Separation) -> ClosedForm | None:
    x = model.x
    if form.t == (x, x**2) and not form.log_h.has(x) and model.lower == -model.upper == -sp.oo:
        # The statistics and the support are a normal's, whose moments are known.
        variance = -1 / (2 * form.c[1])
        means = [form.c[0] * variance, (form.c[0] * variance) ** 2 + variance]
    else:
        means = [_expectation(model, t) for t in form.t]
    return _from_means(model, form, tuple(map(tidy, means)), "curved")


def _from_means(
    model: SymbolicLikelihood, form: Separation, means: tuple[sp.Expr, ...], method: str
) -> ClosedForm:
    def entry(i: int, j: int) -> sp.Expr:
        pair = model.parameters[i], model.parameters[j]
        curvatures = (mean * c.diff(*pair) for mean, c in zip(means, form.c, strict=True))
        return _lowest_orders(-form.log_g.diff(*pair) - sp.Add(*curvatures))

    return ClosedForm(symmetric(len(model.parameters), entry), method, means)


def _lowest_orders(expression: sp.Expr) -> sp.Expr:
    """Write Bessel functions in orders 0 and 1."""
    return expression.replace(
        lambda node: isinstance(node, sp.besseli) and node.order == 2,
        lambda node: (
            sp.besseli(0, node.argument) - 2 * sp.besseli(1, node.argument) / node.argument
        ),
    )


def from_definition(model: SymbolicLikelihood) -> ClosedForm | None:
    """The mean product of the scores, where that is a short sum or has a rational integrand."""
    if model.density.has(sp.gamma, sp.beta):
        return None
    scores = [sp.together(model.log_density.diff(parameter)) for parameter in model.parameters]
    rational = all(x.is_rational_function(model.x) for x in (model.density, *scores))
    if not (rational or model.outcomes(_MOST_OUTCOMES)):
        return None
    matrix = symmetric(len(scores), lambda i, j: _expectation(model, scores[i] * scores[j]))
    return ClosedForm(matrix, "summation" if model.likelihood.integers else "integration")


def _expectation(model: SymbolicLikelihood, function: sp.Expr) -> sp.Expr:
    term, limits = function * model.density, (model.x, model.lower, model.upper)
    if outcomes := model.outcomes(_MOST_OUTCOMES):
        return sp.Add(*(term.subs(model.x, k) for k in outcomes))
    total = sp.summation(term, limits) if model.likelihood.integers else sp.integrate(term, limits)
    if total.has(sp.Integral, sp.Sum, sp.I):
        raise NotImplementedError
    return total
