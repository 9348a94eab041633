"""A one-to-one change of parameters, and what it does to a density."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy as sp

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support, read_support
from exactbayes.formulas.tree import names_in
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.conversion import exact_number, to_sympy
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.expressions.precise import settled_value
from exactbayes.symbolic.jeffreys.kernels import FormulaKernel, Kernel
from exactbayes.symbolic.likelihood.algebra import symbol_for, tidy, values_at
from exactbayes.symbolic.likelihood.probes import Point, Points, shares, spread_over, throughout

_SECONDS = 3.0
_EXAMPLE = "such as theta='log(p/(1-p))' or p='1/(1+exp(-theta))'"


@dataclass(frozen=True)
class Change:
    # Each old parameter as a function of the new ones.
    old: Mapping[str, sp.Expr]
    # |det ∂old/∂new|
    jacobian: sp.Expr
    ranges: Mapping[str, Support]
    samples: Points

    @property
    def symbols(self) -> list[sp.Symbol]:
        return [symbol_for(name, span) for name, span in self.ranges.items()]

    def applied(self, density: sp.Expr) -> sp.Expr:
        moved = density.xreplace({s: self.old.get(s.name, s) for s in density.free_symbols})
        moved = moved.replace(lambda node: node.is_Add, sp.together)
        return tidy(tidy(moved * self.jacobian).replace(sp.Abs, self._magnitude))

    def _magnitude(self, expression: sp.Expr) -> sp.Expr:
        """|expression|, without the bars if the new ranges fix its sign."""
        if any(symbol.name not in self.ranges for symbol in expression.free_symbols):
            return sp.Abs(expression)
        signs = set(np.sign(values_at(expression, throughout(self.ranges))))
        return int(signs.pop()) * expression if signs in ({1}, {-1}) else sp.Abs(expression)

    def of_kernel(self, kernel: Kernel) -> Kernel:
        if isinstance(kernel, FormulaKernel):
            return FormulaKernel(self.applied(kernel.formula))
        return _MovedKernel(kernel, self)


@dataclass(frozen=True)
class _MovedKernel(Kernel):
    original: Kernel
    change: Change

    @property
    def needed(self) -> tuple[str, ...]:
        kept = (name for name in self.original.needed if name not in self.change.old)
        return tuple(dict.fromkeys([*self.change.ranges, *kept]))

    def value(self, at: Point) -> float:
        old = {name: float(settled_value(x, at)) for name, x in self.change.old.items()}
        return self.original.value({**at, **old}) * float(settled_value(self.change.jacobian, at))

    def log(self, at: Points) -> Array:
        old = {name: values_at(x, at).astype(float) for name, x in self.change.old.items()}
        log_jacobian = np.log(values_at(self.change.jacobian, at)).astype(float)
        return self.original.log({**at, **old}) + log_jacobian


def change_of_variables(
    parameters: Mapping[str, Support],
    constants: Mapping[str, Support],
    samples: Points,
    formulas: Mapping[str, str],
    given_ranges: Mapping[str, object] | None,
) -> Change:
    known = {**parameters, **constants}
    shown = ", ".join(f"{name}={quote(text)}" for name, text in formulas.items())
    if not formulas or not all(isinstance(text, str) for text in formulas.values()):
        raise ModelError(f"reparametrise({shown}) needs formulas as text, {_EXAMPLE}.")
    trees = {name: parse_formula(text) for name, text in formulas.items()}
    mentioned = dict.fromkeys([*trees, *names_in(*trees.values())])
    new = [name for name in mentioned if name not in known and name != "pi"]
    backwards = all(name in parameters for name in trees)
    candidates = list(trees) if backwards else [name for name in mentioned if name in parameters]
    if not len(new) == len(trees) <= len(candidates) or not (backwards or new == list(trees)):
        raise ModelError(
            f"{shown} must bring in one new name for each formula, and relate it to the "
            f"parameters ({', '.join(parameters)}), {_EXAMPLE}."
        )
    if len(candidates) > len(new):
        raise ModelError(
            f"{shown} does not say which of {' and '.join(candidates)} to replace. Write the one "
            "to replace in terms of the new parameter."
        )
    symbols = {name: symbol_for(name, span) for name, span in known.items()}
    ranges = {name: read_support(span) for name, span in (given_ranges or {}).items()}
    if stray := [name for name in ranges if name not in new]:
        raise ModelError(
            f"a range is given for {quote(stray[0])}; the new names are {', '.join(new)}."
        )
    # Without assumptions on the new names, `solve` keeps the roots that they would hide.
    symbols |= {name: sp.Symbol(name) for name in new}
    stated = {name: to_sympy(tree, symbols) for name, tree in trees.items()}
    if backwards and len(ranges) == len(new):
        old, forward = stated, None
    else:
        solved = _inverse(stated, symbols, new if backwards else candidates, samples, shown)
        old, forward = (stated, solved) if backwards else (solved, stated)
    if forward:
        moved = {name: values_at(x, samples).astype(float) for name, x in forward.items()}
        ranges |= {x: _image(forward[x], known, x) for x in new if x not in ranges}
    else:
        count = len(next(iter(samples.values())))
        moved = {
            name: spread_over(*ranges[name][:2], shares(count, len(known) + k))
            for k, name in enumerate(new)
        }
    typed = {symbols[name]: symbol_for(name, ranges[name]) for name in new}
    old = {name: x.xreplace(typed) for name, x in old.items()}
    kept = {name: span for name, span in parameters.items() if name not in old}
    at = {name: x for name, x in samples.items() if name not in old} | moved
    determinant = tidy(sp.Matrix(list(old.values())).jacobian(list(typed.values())).det())
    slopes = values_at(determinant, at)
    images = [(values_at(x, at), parameters[name]) for name, x in old.items()]
    inside = all(((x >= span.lower) & (x <= span.upper)).all() for x, span in images)
    if not (inside and ((slopes > 0).all() or (slopes < 0).all())):
        raise _not_one_to_one(shown)
    for name, x in old.items() if given_ranges and len(old) == 1 else ():
        covered = _image(x, {**known, **ranges}, name)
        if not np.allclose(covered[:2], parameters[name][:2]):
            raise ModelError(
                f"with the range given, {name} covers {covered} instead of {parameters[name]}. "
                "Give the range that corresponds to the whole of the old one."
            )
    jacobian = determinant if slopes[0] > 0 else -determinant
    return Change(old, jacobian, kept | {name: ranges[name] for name in new}, at)


def _not_one_to_one(shown: str) -> ModelError:
    return ModelError(
        f"{shown} is not one-to-one between the old and new ranges, or could not be inverted. "
        "Write the old parameters in terms of the new and give the new ranges, as in "
        "reparametrise({'theta': '(0, inf)'}, p='exp(-theta)')."
    )


def _inverse(
    stated: Mapping[str, sp.Expr],
    symbols: Mapping[str, sp.Symbol],
    unknowns: list[str],
    samples: Points,
    shown: str,
) -> dict[str, sp.Expr]:
    """The branch of the inverse that leads back to the samples; the positive one if several do."""
    equations = [symbols[name] - x for name, x in stated.items()]
    wanted = [symbols[name] for name in unknowns]
    branches = []
    for solution in (
        within(_SECONDS, lambda: sp.solve(equations, wanted, dict=True, check=False)) or ()
    ):
        solved = {symbol.name: x for symbol, x in solution.items()}
        if set(solved) != set(unknowns):
            continue
        forward, back = (stated, solved) if unknowns[0] in samples else (solved, stated)
        there = {**samples, **{name: values_at(x, samples) for name, x in forward.items()}}
        if all(np.allclose(values_at(x, there), samples[name], 1e-9) for name, x in back.items()):
            branches.append((sum(np.sign(there[name]).sum() for name in forward), solved))
    if not branches:
        raise _not_one_to_one(shown)
    return max(branches, key=lambda branch: branch[0])[1]


def _image(function: sp.Expr, known: Mapping[str, Support], name: str) -> Support:
    """The range of a function that is monotone in each name, from its limits at their ends."""
    limits, wide = [], throughout(known)
    for symbol in function.free_symbols:
        span = known[symbol.name]
        for end, side in ((span.lower, "+"), (span.upper, "-")):
            for row in range(6 if len(function.free_symbols) > 1 else 1):
                held = {
                    s: exact_number(wide[s.name][row]) for s in function.free_symbols - {symbol}
                }
                limit = within(
                    _SECONDS,
                    partial(sp.limit, function.xreplace(held), symbol, exact_number(end), side),
                )
                limits.append(float(limit) if limit is not None and limit.is_comparable else np.nan)
    lower, upper = np.min(limits), np.max(limits)
    values, slack = values_at(function, wide), 1e-12 * min(upper - lower, 1)
    if not (lower < upper and ((values >= lower - slack) & (values <= upper + slack)).all()):
        raise ModelError(
            f"the range of {name} = {function} could not be worked out. If the change is "
            f"one-to-one, give the range first, as in reparametrise({{'{name}': '(0, inf)'}}, ...)."
        )
    return Support(float(lower), float(upper))
