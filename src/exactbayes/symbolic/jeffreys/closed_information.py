"""Candidates for the Fisher information in closed form. None is checked here.

In an exponential family the score has mean 0, so (∂c/∂θ)ᵀ E t = −∂ log g/∂θ. That gives E t unless
the family is curved, and then I = −(log g)″ − E t · c″.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple, TypeAlias

from exactbayes.formulas.derivatives import ZERO, derivative, log_derivative
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import filled
from exactbayes.formulas.terms import NoSuchFormError
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, names_in, substitute, walk
from exactbayes.symbolic.likelihood.algebra import Algebra
from exactbayes.symbolic.likelihood.exponential_family import Separation, algebra_of
from exactbayes.symbolic.likelihood.probes import fixed_ends, outcomes

Matrix: TypeAlias = Sequence[Sequence[Expression]]
# The mean of a function of the observation. It raises one of the algebra's failures.
Expectation: TypeAlias = Callable[[Likelihood, Expression], Expression]

# A longer sum is no simpler than the numerical one.
_MOST_OUTCOMES = 12


class ClosedForm(NamedTuple):
    matrix: Matrix
    method: str
    # E t, where an exponential family's statistics were averaged.
    means: tuple[Expression, ...] = ()


def symmetric(algebra: Algebra, size: int, entry: Callable[[int, int], Expression]) -> Matrix:
    upper = {(i, j): algebra.simplified(entry(i, j)) for i in range(size) for j in range(i, size)}
    return [[upper[min(i, j), max(i, j)] for j in range(size)] for i in range(size)]


def determinant(matrix: Matrix) -> Expression:
    """By cofactors, since there are at most three rows."""
    if len(matrix) < 2:
        return matrix[0][0] if matrix else ONE
    total: Expression = ZERO
    for k, entry in enumerate(matrix[0]):
        minor = determinant([[*row[:k], *row[k + 1 :]] for row in matrix[1:]])
        if entry != ZERO:
            term = Apply("*", (entry, minor))
            total = term if total == ZERO and k == 0 else Apply("+-"[k % 2], (total, term))
    return total


def from_identities(likelihood: Likelihood, form: Separation) -> ClosedForm:
    algebra = algebra_of(likelihood)
    for chosen in combinations(likelihood.names, len(form.t)):
        slopes = [[algebra.simplified(derivative(c, name)) for name in chosen] for c in form.c]
        if (divisor := algebra.simplified(determinant(slopes))) != ZERO:
            gradient = [derivative(Apply("neg", (form.log_g,)), name) for name in chosen]
            means = [
                Apply("/", (determinant([*slopes[:k], gradient, *slopes[k + 1 :]]), divisor))
                for k in range(len(slopes))
            ]
            return _from_means(likelihood, form, algebra, means, "identities")
    raise NoSuchFormError


def from_averages(likelihood: Likelihood, form: Separation, mean_of: Expectation) -> ClosedForm:
    """For a curved family."""
    x = Name(likelihood.variable)
    is_whole_line = fixed_ends(likelihood) == (-math.inf, math.inf) and not likelihood.integers
    if is_whole_line and form.t == (x, filled("u**2", (x,))) and x not in walk(form.log_h):
        # The statistics and the support are a normal's, whose moments are known.
        means = [filled(mean, form.c) for mean in ("-v/(2*u)", "(v/(2*u))**2 - 1/(2*u)")]
    else:
        means = [mean_of(likelihood, t) for t in form.t]
    return _from_means(likelihood, form, algebra_of(likelihood), means, "curved")


def _from_means(
    likelihood: Likelihood,
    form: Separation,
    algebra: Algebra,
    means: Sequence[Expression],
    method: str,
) -> ClosedForm:
    means, names = list(map(algebra.simplified, means)), likelihood.names

    def entry(i: int, j: int) -> Expression:
        def curvature(formula: Expression) -> Expression:
            slope = algebra.tree(algebra.expanded(derivative(formula, names[i])))
            return derivative(slope, names[j])

        terms = [Apply("*", (mean, curvature(c))) for mean, c in zip(means, form.c, strict=True)]
        return Apply("neg", (_total([curvature(form.log_g), *terms]),))

    return ClosedForm(symmetric(algebra, len(names), entry), method, tuple(means))


def from_definition(likelihood: Likelihood, mean_of: Expectation) -> ClosedForm:
    """The mean product of the scores, where that is a short sum or has a rational integrand."""
    density, x = likelihood.density, likelihood.variable
    scores, each = [log_derivative(density, k) for k in likelihood.names], []
    if not any(isinstance(y, Apply) and y.operator in ("gamma", "beta") for y in walk(density)):
        each = outcomes(likelihood, _MOST_OUTCOMES)
    if not (each or all(_is_rational(formula, x) for formula in (density, *scores))):
        raise NoSuchFormError
    algebra = algebra_of(likelihood)

    def entry(i: int, j: int) -> Expression:
        square = Apply("*", (scores[i], scores[j]))
        if not each:
            return mean_of(likelihood, square)
        terms = (substitute(Apply("*", (density, square)), {x: k}) for k in each)
        return _total(list(map(algebra.simplified, terms)))

    method = "summation" if likelihood.integers else "integration"
    return ClosedForm(symmetric(algebra, len(scores), entry), method)


def _is_rational(node: Expression, x: str) -> bool:
    match node:
        case Apply("**", (base, exponent)) if not names_in(exponent):
            return _is_rational(base, x) and (
                str(exponent).lstrip("-").isdigit() or x not in names_in(base)
            )
        case Apply("+" | "-" | "*" | "/" | "neg", operands):
            return all(_is_rational(operand, x) for operand in operands)
    return not isinstance(node, Apply) or x not in names_in(node)


def _total(terms: list[Expression]) -> Expression:
    return reduce(lambda a, b: Apply("+", (a, b)), terms)
