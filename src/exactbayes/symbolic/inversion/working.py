"""The worked inversion of a density: normalise, integrate, and solve F(x) = u."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import sympy as sp

from exactbayes.display.table import WIDTH
from exactbayes.formulas.tree import Expression
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.budget import GAVE_UP, attempt
from exactbayes.symbolic.expressions.conversion import exact_number, to_sympy
from exactbayes.symbolic.expressions.held_numbers import height, hold, release
from exactbayes.symbolic.inversion.integration import METHODS, Method, limit_at
from exactbayes.symbolic.inversion.pieces import Piece, smooth_pieces
from exactbayes.symbolic.inversion.solving import candidate_solutions
from exactbayes.symbolic.inversion.values import value_of
from exactbayes.symbolic.precise import Real

Kind = Literal["density", "log density", "cdf"]

# For each method of integration, and for the inverse: a few times the dearest case in the tests.
_CALLS = 1_500_000
# Some tens of times the error of the trusted CDF.
_CDF_TOLERANCE = 5e-11
# An inverse is compared with the exact CDF, so only rounding in the last digits is allowed.
_INVERSE_TOLERANCE = 1e-20
# A longer formula teaches nothing.
_MAX_OPERATIONS = 250
_MAX_NUMBER = 10**400

_TAILS = 10.0 ** -np.arange(2, 13)
# Off the simple fractions, where a wrong formula could agree by symmetry.
_CDF_LEVELS = np.concatenate([_TAILS, (np.arange(40) + 0.382) / 40, 1 - _TAILS])
# On them, where an inverse could be 0/0.
_INVERSE_LEVELS = np.concatenate([np.arange(1, 16) / 16, _TAILS[::5], 1 - _TAILS[::5]])

# Assumptions help SymPy to integrate, but would make a user's own symbols fail to match.
_REAL_X = sp.Symbol("x", real=True)
_X, _U = sp.Symbol("x"), sp.Symbol("u")


@dataclass(frozen=True)
class InversionSteps:
    """What has a closed form, checked; the rest is None. Formulas hold inside the support."""

    kind: Kind
    given: str
    lower: sp.Expr
    upper: sp.Expr
    constant: sp.Expr | None = None
    cdf: sp.Expr | None = None
    icdf: sp.Expr | None = None
    # Whether what is missing was still being looked for when SymPy's calls ran out.
    gave_up: bool = False

    def lines(self) -> list[str]:
        """The steps as plain text."""
        return [line for step in self._steps() for line in _lay_out(*step)]

    def _steps(self) -> Iterator[tuple[str, str, sp.Expr | str]]:
        ends = (str(end).replace("oo", "inf") for end in (self.lower, self.upper))
        given = f"{self.given} on ({', '.join(ends)})"
        if self.kind == "cdf":
            yield "Given CDF", "G(x) = ", given
            constant = "Z = rise of G over the interval = "
            cdf = "F(x) = (rise of G up to x)/Z = "
        else:
            name = "f(x) = " if self.kind == "density" else "log f(x) = "
            yield self.kind.capitalize(), name, given
            constant = "Z = integral of f over the interval = "
            cdf = "F(x) = (integral of f up to x)/Z = "
        lack = (
            "SymPy gave up looking for a closed form"
            if self.gave_up
            else "no closed form was found"
        )
        if self.cdf is None:
            yield "CDF", "", f"{lack}, so it is inverted numerically"
            return
        yield "Normalise", constant, self.constant
        yield "CDF", cdf, self.cdf
        if self.icdf is None:
            yield "Invert", "", f"{lack}, so F(x) = u is solved numerically"
        else:
            yield "Invert", "F(x) = u gives x = ", self.icdf
            yield "Sample", "", "draw u uniformly from (0, 1) and return that x"


def _lay_out(label: str, lead: str, formula: sp.Expr | str) -> list[str]:
    margin = " " * len("Log density  ")
    wrap = partial(textwrap.wrap, width=WIDTH, break_long_words=False, break_on_hyphens=False)
    rows = [str(formula)]
    if isinstance(formula, sp.Piecewise):
        rows = [f"{'otherwise' if c is sp.true else f'if {c}'}:  {v}" for v, c in formula.args]
    head, indent = label.ljust(len(margin)) + lead, margin + "  "
    if len(rows) == 1 and len(head + rows[0]) <= WIDTH:
        return [head + rows[0]]
    wrapped = (wrap(row, initial_indent=indent, subsequent_indent=indent + "  ") for row in rows)
    return [head.rstrip(), *(line for lines in wrapped for line in lines)]


@dataclass(frozen=True)
class _Stretch:
    """A piece of the CDF, which rises from `start` to `end` across it."""

    piece: Piece
    start: sp.Expr
    end: sp.Expr


def invert_symbolically(
    formula: Expression,
    kind: Kind,
    lower: float,
    upper: float,
    cdf: Callable[[Array], Array],
    icdf: Callable[[Array], Array],
) -> InversionSteps:
    """The closed forms that agree with the trusted `cdf` and `icdf`."""
    steps = InversionSteps(kind, str(formula), exact_number(lower), exact_number(upper))
    points = np.asarray(icdf(_CDF_LEVELS))
    points = np.unique(points[(lower < points) & (points < upper)])
    trusted = dict(zip(points.tolist(), np.asarray(cdf(points)).tolist(), strict=True))
    methods = () if not trusted else (None,) if kind == "cdf" else METHODS
    for method in methods:
        found = attempt(_CALLS, _find_cdf, formula, steps, trusted, method)
        if found is GAVE_UP:
            steps = replace(steps, gave_up=True)
        elif found is not None:
            steps, stretches = found
            inverse = attempt(_CALLS, _find_inverse, stretches)
            gave_up = inverse is GAVE_UP
            return replace(steps, icdf=None if gave_up else inverse, gave_up=gave_up)
    return steps


def _find_cdf(
    formula: Expression, steps: InversionSteps, trusted: dict[float, float], method: Method | None
) -> tuple[InversionSteps, list[_Stretch]] | None:
    """With no method of integration, the formula is a CDF already."""
    whole = Piece(to_sympy(formula, {"x": _REAL_X}), hold(steps.lower), hold(steps.upper))
    pieces = smooth_pieces(whole, _REAL_X)
    if steps.kind == "log density":
        pieces = [replace(piece, expression=_exponential(piece.expression)) for piece in pieces]
    if method is not None:
        pieces = [replace(piece, expression=method(piece.expression, _REAL_X)) for piece in pieces]
    if any(piece.expression is None or _is_unreadable(piece.expression) for piece in pieces):
        return None
    constant, stretches = _normalise([_with_real_logs(piece) for piece in pieces])
    cdf = _joined([(s.piece.expression, sp.Lt(_X, s.piece.upper)) for s in stretches])
    constant = _tidy(release(constant))
    if _is_unreadable(constant) or _is_unreadable(cdf):
        return None
    errors = (abs(value_of(cdf, {_X: x}) - u) for x, u in trusted.items())
    if not all(error <= _CDF_TOLERANCE for error in errors):
        return None
    return replace(steps, constant=constant, cdf=cdf), stretches


def _exponential(log_density: sp.Expr) -> sp.Expr:
    """Numbers multiplying logs become exponents here, so large ones must be held."""
    if log_density.has(sp.zoo):  # log(0), where an indicator is false
        return sp.S.Zero
    return sp.exp(hold(log_density))


def _is_unreadable(expression: sp.Expr) -> bool:
    too_long = sp.count_ops(expression) > _MAX_OPERATIONS or height(expression) > _MAX_NUMBER
    return bool(too_long or expression.has(sp.I, sp.Integral))


def _with_real_logs(integral: Piece) -> Piece:
    """log(g) and log(-g) have the same derivative; take the one that is real on the piece."""
    at = {_REAL_X: integral.inner_point()}
    logs = integral.expression.atoms(sp.log)
    flipped = {log: sp.log(-log.args[0]) for log in logs if value_of(log.args[0], at) < 0}
    return replace(integral, expression=integral.expression.xreplace(flipped))


def _normalise(integrals: list[Piece]) -> tuple[sp.Expr, list[_Stretch]]:
    """The total mass, and the CDF made by joining the antiderivatives end to end."""
    offsets, masses = [], [sp.S.Zero]
    for piece in integrals:
        offsets.append(masses[-1] - limit_at(piece.expression, _REAL_X, piece.lower, "+"))
        masses.append(offsets[-1] + limit_at(piece.expression, _REAL_X, piece.upper, "-"))
    total = _tidy(masses[-1])

    def share(mass: sp.Expr) -> sp.Expr:
        cancelled = sp.factor_terms(mass) / sp.factor_terms(total)
        return min(_tidy(mass / total), _tidy(cancelled), key=sp.count_ops)

    levels = [*map(share, masses[:-1]), sp.S.One]
    stretches = []
    for k, piece in enumerate(integrals):
        cdf = share(piece.expression.xreplace({_REAL_X: _X}) + offsets[k])
        stretches.append(_Stretch(replace(piece, expression=cdf), levels[k], levels[k + 1]))
    return total, stretches


def _find_inverse(stretches: list[_Stretch]) -> sp.Expr | None:
    cases = []
    for stretch in stretches:
        if not stretch.piece.expression.has(_X):
            continue
        roots = candidate_solutions(stretch.piece.expression, _U, _X)
        tidied = (_tidy(release(root)) for root in roots if not _is_unreadable(root))
        inverse = next((root for root in tidied if _inverts(root, stretch)), None)
        if inverse is None:
            return None
        cases.append((inverse, sp.Le(_U, stretch.end)))
    return _joined(cases)


def _inverts(inverse: sp.Expr, stretch: _Stretch) -> bool:
    """Whether it stays in the piece and undoes the CDF there, which is already checked."""
    lower, upper = value_of(stretch.piece.lower), value_of(stretch.piece.upper)
    start, end = value_of(stretch.start), value_of(stretch.end)

    def cdf(x: Real) -> Real:
        if lower < x < upper:
            return value_of(stretch.piece.expression, {_X: x})
        return start if x <= lower else end

    def holds_at(u: Real) -> bool:
        # Beside a pole, rounding x moves the CDF a long way, so u need only be bracketed.
        x = value_of(inverse, {_U: u})
        step, slack = abs(x) * _INVERSE_TOLERANCE, (end - start) * _INVERSE_TOLERANCE
        inside = lower <= x + step and x - step <= upper
        return bool(inside and cdf(x - step) - slack <= u <= cdf(x + step) + slack)

    return all(holds_at(start + level * (end - start)) for level in _INVERSE_LEVELS.tolist())


def _joined(cases: list[tuple[sp.Expr, sp.Basic]]) -> sp.Expr:
    """One formula from consecutive cases, the last of which needs no condition."""
    return release(sp.Piecewise(*cases[:-1], (cases[-1][0], True)))


def _tidy(expression: sp.Expr) -> sp.Expr:
    """The shortest of a few cheap rewritings, from the inside out. `simplify` is far slower."""
    if expression.is_Atom or isinstance(expression, sp.Piecewise):
        return expression
    rebuilt = expression.func(*map(_tidy, expression.args))
    if not (rebuilt.is_Add or rebuilt.is_Mul):
        return rebuilt
    spread = sp.Add(*(sp.expand_mul(term, deep=False) for term in sp.Add.make_args(rebuilt)))
    return min(rebuilt, spread, sp.powsimp(spread, combine="exp"), key=sp.count_ops)
