"""What is asked of SymPy for a derivation. Trees go in, and its work on them is always bounded."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from exactbayes.formulas.derivatives import ZERO
from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.kinks import KINKED
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, Expression, Number, names_in, walk
from exactbayes.symbolic.expressions.budget import GAVE_UP, GaveUp, attempt
from exactbayes.symbolic.expressions.conversion import exact_number, from_sympy, to_sympy
from exactbayes.symbolic.expressions.held_numbers import HeldNumber, height, release
from exactbayes.symbolic.likelihood.probes import Point, fixed_ends

# Each is a few times what the dearest case in the tests takes.
_CONVERSION_CALLS, _SEARCH_CALLS = 100_000, 3_000_000
# SymPy simplifies as it builds. Within these sizes that is quick, and needs no other process:
# nodes, nested functions, the degree, and the nodes inside a kink, whose sides it compares.
_MOST_NODES, _DEEPEST, _HIGHEST_DEGREE, _MOST_KINKED_NODES = 400, 4, 12, 12
# A fraction with more digits than this reads better as a decimal.
_LONGEST_FRACTION = 10**6


@lru_cache(maxsize=1024)
def in_sympy(formula: Expression) -> sp.Expr | None:
    """In plain symbols, so that `subs("p", ...)` finds them. None if SymPy gave up."""
    if _overflows(formula):
        return None
    if _size(formula) <= _MOST_NODES and _is_tame(formula, _DEEPEST, _HIGHEST_DEGREE):
        return _converted(formula)
    found = attempt(_CONVERSION_CALLS, _converted, formula)
    return None if found is GAVE_UP else found


def _converted(formula: Expression) -> sp.Expr:
    symbols = {name: sp.Symbol(name) for name in names_in(formula) if name != "pi"}
    released = release(to_sympy(formula, symbols | {"inf": sp.oo}))
    long = {r: r for r in released.atoms(sp.Rational) if r.q > 1 and height(r) > _LONGEST_FRACTION}
    long |= {held: held.value for held in released.atoms(HeldNumber)}
    return released.xreplace({number: sp.Float(x, 15) for number, x in long.items()})


@np.errstate(all="ignore")
def _overflows(node: Expression) -> bool:
    """To print exp(exp(999)), SymPy would work it out in one operation, which no count can stop."""
    numbers = (x for x in walk(node) if set(names_in(x)) <= CONSTANTS.keys())
    return not all(np.isfinite(evaluate(x, {})) for x in numbers)


def _size(node: Expression) -> int:
    return sum(1 for _ in walk(node))


def _is_tame(node: Expression, depth: int, degree: float) -> bool:
    match node:
        case Apply("**", (base, exponent)) if not names_in(exponent):
            degree /= max(abs(evaluate(exponent, {})), 1)
            return degree >= 1 and _is_tame(base, depth, degree)
        case Apply(operator) if operator in KINKED and _size(node) > _MOST_KINKED_NODES:
            return False
        case Apply(operator, operands):
            depth -= operator not in ("+", "-", "*", "/", "neg")
            return depth >= 0 and all(_is_tame(x, depth, degree) for x in operands)
    return True


def symbols_of(likelihood: Likelihood) -> dict[str, sp.Symbol]:
    """Every name, with the assumptions that its range gives."""
    ranges = dict(likelihood.parameters + likelihood.constants)
    lower, upper = np.nan_to_num(fixed_ends(likelihood), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    is_above_zero = ranges.get(str(likelihood.lower), Support(-1, 0)).lower >= 0
    lower = lower if lower < np.inf else 0 if is_above_zero else -np.inf
    ranges[likelihood.variable] = Support(lower, upper, likelihood.integers)
    return {name: _symbol_for(name, span) for name, span in ranges.items()}


def _symbol_for(name: str, span: Support) -> sp.Symbol:
    if span.lower >= 0:
        reaches_zero = span.integers and span.lower == 0
        sign = "nonnegative" if reaches_zero else "positive"
    else:
        sign = "negative" if span.upper <= 0 and not span.integers else "real"
    return sp.Symbol(name, **{sign: True}, **({"integer": True} if span.integers else {}))


def expectation(likelihood: Likelihood, function: Expression) -> Expression | GaveUp | None:
    """The mean of a function of the observation, unchecked."""
    return ZERO if function == ZERO else attempt(_SEARCH_CALLS, _expectation, likelihood, function)


def _expectation(likelihood: Likelihood, function: Expression) -> Expression | None:
    symbols = symbols_of(likelihood) | {"inf": sp.oo}
    term = sp.together(to_sympy(function, symbols)) * to_sympy(likelihood.density, symbols)
    ends = (to_sympy(end, symbols) for end in (likelihood.lower, likelihood.upper))
    total = sp.summation if likelihood.integers else sp.integrate
    return from_sympy(total(term, (symbols[likelihood.variable], *ends)))


def solutions(
    equations: Mapping[str, Expression], unknowns: Sequence[str], ranges: Mapping[str, Support]
) -> list[dict[str, Expression]] | GaveUp | None:
    """Every branch on which each name equals its formula, unchecked."""
    return attempt(_SEARCH_CALLS, _solutions, equations, unknowns, ranges)


def _solutions(
    equations: Mapping[str, Expression], unknowns: Sequence[str], ranges: Mapping[str, Support]
) -> list[dict[str, Expression]]:
    # Without assumptions on the new names, `solve` keeps the roots that they would hide.
    names = [name for name in (*equations, *names_in(*equations.values())) if name != "pi"]
    symbols = {x: _symbol_for(x, ranges[x]) if x in ranges else sp.Symbol(x) for x in names}
    gaps = [symbols[name] - to_sympy(x, symbols) for name, x in equations.items()]
    branches = []
    for branch in sp.solve(gaps, [symbols[name] for name in unknowns], dict=True, check=False):
        trees = {s.name: tree for s, x in branch.items() if (tree := from_sympy(x)) is not None}
        branches += [trees] * (len(trees) == len(unknowns))
    return branches


def limits(
    function: Expression, ranges: Mapping[str, Support], others: Sequence[Point]
) -> list[float] | GaveUp | None:
    """At each end of each name's range, with the other names at each of these points."""
    return attempt(_SEARCH_CALLS, _limits, function, ranges, others)


def _limits(
    function: Expression, ranges: Mapping[str, Support], others: Sequence[Point]
) -> list[float]:
    found = []
    for name, span in ranges.items():
        symbol = _symbol_for(name, span)
        for at in others:
            values = {other: to_sympy(Number(x)) for other, x in at.items()}
            line = to_sympy(function, values | {name: symbol})
            for end, side in ((span.lower, "+"), (span.upper, "-")):
                limit = sp.limit(line, symbol, exact_number(end), side)
                found.append(float(limit) if limit.is_comparable else np.nan)
    return found
