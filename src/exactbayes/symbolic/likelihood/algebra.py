"""A likelihood in SymPy, and the few manipulations that every step of a derivation shares."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
import sympy as sp

from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import Support
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.conversion import from_sympy, to_sympy
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.expressions.held_numbers import HeldNumber, release
from exactbayes.symbolic.likelihood.probes import (
    Points,
    ends_at,
    observations,
    probes,
    shares,
    throughout,
)

SAMPLES = 40
_TIDYING_SECONDS = 0.5
# `simplify` is worth its time only between these sizes.
_SHORT, _LONG = 4, 80


def symbol_for(name: str, span: Support) -> sp.Symbol:
    if span.lower >= 0:
        reaches_zero = span.integers and span.lower == 0
        sign = "nonnegative" if reaches_zero else "positive"
    else:
        sign = "negative" if span.upper <= 0 and not span.integers else "real"
    return sp.Symbol(name, **{sign: True}, **({"integer": True} if span.integers else {}))


class SymbolicLikelihood:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.ranges = dict(likelihood.parameters + likelihood.constants)
        self.symbols = {name: symbol_for(name, span) for name, span in self.ranges.items()}
        self.parameters = tuple(self.symbols[name] for name in likelihood.names)
        # Joint values of every name, the observation included.
        self.samples = probes(likelihood, SAMPLES)
        self.lower, self.upper = (
            to_sympy(end, {"inf": sp.oo, **self.symbols})
            for end in (likelihood.lower, likelihood.upper)
        )
        lower, upper = ends_at(likelihood, self.samples)
        reach = Support(
            float(np.min(lower))
            if self.lower.is_number
            else 0
            if self.lower.is_nonnegative
            else -np.inf,
            float(np.max(upper)) if self.upper.is_number else np.inf,
            likelihood.integers,
        )
        self.x = self.symbols[likelihood.variable] = symbol_for(likelihood.variable, reach)
        self.samples[likelihood.variable] = observations(
            likelihood, self.samples, shares(SAMPLES, len(self.ranges))
        )

    @cached_property
    def density(self) -> sp.Expr:
        return to_sympy(self.likelihood.density, self.symbols)

    @cached_property
    def log_density(self) -> sp.Expr:
        return self.log(self.density)

    def outcomes(self, most: int) -> range | None:
        """The support, if it is a fixed run of at most this many integers."""
        fixed = self.likelihood.integers and self.lower.is_Integer and self.upper.is_Integer
        short = fixed and self.upper - self.lower < most
        return range(int(self.lower), int(self.upper) + 1) if short else None

    def log(self, expression: sp.Expr) -> sp.Expr:
        """log |expression|, as a sum over its factors."""
        if expression.is_Mul:
            return sp.Add(*map(self.log, expression.args))
        if isinstance(expression, sp.exp):
            return expression.exp
        if expression.is_Pow:
            base, exponent = expression.args
            if exponent.is_even and not base.is_nonnegative:
                return (
                    exponent * sp.log(sp.Abs(base))
                    if base.has(self.x)
                    else exponent * self.log(base)
                )
            return exponent * self.log(base)
        if expression.is_Add:
            factored = sp.factor_terms(sp.together(expression), sign=False)
            sums = (f for f in sp.Mul.make_args(factored) if f.is_Add and f.has(self.x))
            mixed = any(f.has(*self.parameters) for f in sums)
            if not (mixed or factored.is_Add or factored.as_coeff_Mul()[0] == -1):
                return self.log(factored)
        if expression.is_number:
            return sp.log(abs(expression))
        signs = values_at(expression, self.samples)
        if (signs < 0).any():
            return sp.log(sp.Abs(expression) if (signs > 0).any() else -expression)
        return sp.log(expression)

    def root(self, expression: sp.Expr) -> sp.Expr:
        """The square root of a positive expression, with whole powers taken outside."""
        outside, inside = sp.S.One, sp.S.One
        for factor in sp.Mul.make_args(expression):
            base, exponent = factor.as_base_exp()
            if exponent.is_Integer and (values_at(base, self.samples) < 0).all():
                base, inside = -base, inside * (-1) ** exponent
            if base.is_positive or (exponent.is_even and self._keeps_sign(base)):
                outside *= base ** (exponent / 2)
            else:
                inside *= base**exponent
        above, below = sp.fraction(inside)
        positive = (values_at(below, self.samples) > 0).all() and self._keeps_sign(below)
        return outside * (sp.sqrt(above) / sp.sqrt(below) if positive else sp.sqrt(inside))

    def oriented(self, expression: sp.Expr) -> sp.Expr:
        """The expression with its bracketed factors positive: 1/(1 − p) and not −1/(p − 1)."""
        factors = []
        for factor in sp.Mul.make_args(expression):
            base, exponent = factor.as_base_exp()
            flip = base.is_Add and exponent.is_Integer and (values_at(base, self.samples) < 0).all()
            factors += [(-1) ** exponent, (-base) ** exponent] if flip else [factor]
        return sp.Mul(*factors)

    def _keeps_sign(self, expression: sp.Expr) -> bool:
        """Whether it is positive from one end of each range to the other."""
        return bool((values_at(expression, throughout(self.ranges)) >= 0).all())


def values_at(expression: sp.Expr, at: Points) -> Array:
    """The values in long double, or NaN where the expression has none."""
    shape = np.broadcast_shapes(*map(np.shape, at.values()))
    if (tree := from_sympy(expression)) is None:
        return np.full(shape, np.nan)
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluate_in_logs(tree, dict(at)).value, shape)


def combination(target: Array, basis: Sequence[Array]) -> list[sp.Rational] | None:
    """Simple fractions with which the basis makes the target up to a constant, if there are any."""
    columns = np.column_stack([*basis, np.ones(target.size), target]).astype(float)
    if not np.isfinite(columns).all():
        return None
    weights = np.linalg.lstsq(columns[:, :-1], columns[:, -1], rcond=None)[0][:-1]
    fractions = [Fraction(weight).limit_denominator(10_000) for weight in weights]
    residual = columns[:, -1] - columns[:, :-2] @ np.array(fractions, float)
    if np.ptp(residual) > 1e-11 * np.ptp(columns[:, -1]) + 1e-14 * np.abs(columns[:, -1]).max():
        return None
    return [sp.Rational(f.numerator, f.denominator) for f in fractions]


def shortest(forms: Iterable[sp.Expr]) -> sp.Expr:
    return min(forms, key=sp.count_ops)


def tidy(expression: sp.Expr) -> sp.Expr:
    """The shortest equal form that turns up quickly."""
    forms = [expression]

    def search() -> None:
        if not expression.has(sp.Float):
            forms.insert(0, sp.factor(expression))
        forms.append(sp.factor_terms(sp.expand_mul(expression)))
        best = shortest(forms)
        special = best.has(sp.polygamma, sp.besseli, sp.gamma, sp.beta, sp.Piecewise, sp.Float)
        if best.has(sp.Function) and not special and _SHORT < sp.count_ops(best) < _LONG:
            forms.append(sp.simplify(best))

    if not expression.is_Atom:
        within(_TIDYING_SECONDS, search)
    return shortest(forms)


def plain(expression: sp.Expr) -> sp.Expr:
    """A result for users: symbols without assumptions, so that `subs("p", ...)` finds them."""
    released = release(expression)
    numbers = {held: sp.Float(held.value, 17) for held in released.atoms(HeldNumber)}
    return released.xreplace(numbers | {s: sp.Symbol(s.name) for s in released.free_symbols})


def factors_with(expression: sp.Expr, symbols: Iterable[sp.Symbol], samples: Points) -> sp.Expr:
    """A positive expression without the factors that are free of the symbols; still positive."""
    kept = sp.factor_terms(expression, sign=False).as_independent(*symbols, as_Add=False)[1]
    return -kept if (values_at(kept, samples) < 0).all() else kept
