"""A one-to-one change of parameters, and what it does to a density."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.derivatives import derivative
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support, read_support
from exactbayes.formulas.tree import Apply, Expression, names_in, substitute
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.budget import GAVE_UP
from exactbayes.symbolic.expressions.searches import limits, solutions
from exactbayes.symbolic.jeffreys.closed_information import determinant
from exactbayes.symbolic.jeffreys.kernels import Kernel, NumericalFactor
from exactbayes.symbolic.likelihood.algebra import FAILURES
from exactbayes.symbolic.likelihood.exponential_family import algebra_of
from exactbayes.symbolic.likelihood.probes import Points, point, probes, throughout, values_at

_PROBES = 40
_EXAMPLE = "such as theta='log(p/(1-p))' or p='1/(1+exp(-theta))'"


@dataclass(frozen=True)
class Change:
    # Each old parameter as a function of the new ones.
    old: Mapping[str, Expression]
    # |det ∂old/∂new|
    jacobian: Expression
    # In the new parameters.
    likelihood: Likelihood

    @np.errstate(all="ignore")
    def of_kernel(self, kernel: Kernel) -> Kernel:
        formula: Expression = Apply("*", (substitute(kernel.formula, self.old), self.jacobian))
        with suppress(*FAILURES):
            formula = algebra_of(self.likelihood).simplified(formula)
        return Kernel(formula, tuple(_Moved(factor, self.old) for factor in kernel.numerical))


@dataclass(frozen=True)
class _Moved:
    original: NumericalFactor
    old: Mapping[str, Expression]

    @property
    def needed(self) -> tuple[str, ...]:
        each = (names_in(self.old[x]) if x in self.old else (x,) for x in self.original.needed)
        return tuple(name for names in each for name in names if name != "pi")

    def log(self, at: Points, tolerance: float) -> Array:
        changed = [name for name in self.original.needed if name in self.old]
        old = {name: values_at(self.old[name], at).astype(float) for name in changed}
        return self.original.log({**at, **old}, tolerance)


@np.errstate(all="ignore")
def change_of_variables(
    likelihood: Likelihood, formulas: Mapping[str, str], given_ranges: Mapping[str, object] | None
) -> Change:
    parameters = dict(likelihood.parameters)
    known = parameters | dict(likelihood.constants)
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
    ranges = {name: read_support(span) for name, span in (given_ranges or {}).items()}
    if stray := [name for name in ranges if name not in new]:
        raise ModelError(
            f"a range is given for {quote(stray[0])}; the new names are {', '.join(new)}."
        )
    old = trees
    if not (backwards and len(ranges) == len(new)):
        solved = _inverse(trees, new if backwards else candidates, likelihood, shown)
        old, forward = (trees, solved) if backwards else (solved, trees)
        ranges |= {name: _image(forward[name], known, name) for name in new if name not in ranges}
    kept = {name: span for name, span in parameters.items() if name not in old}
    new_parameters = (*kept.items(), *((name, ranges[name]) for name in new))
    moved = replace(likelihood.replacing(old), parameters=new_parameters)
    jacobian = determinant([[derivative(x, name) for name in new] for x in old.values()])
    slopes = values_at(jacobian, at := probes(moved, _PROBES))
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
    return Change(old, jacobian if slopes[0] > 0 else Apply("neg", (jacobian,)), moved)


def _not_one_to_one(shown: str, gave_up: bool = False) -> ModelError:
    finding = (
        f"SymPy gave up inverting {shown}"
        if gave_up
        else f"{shown} is not one-to-one between the old and new ranges, or has no inverse formula"
    )
    return ModelError(
        f"{finding}. "
        "Write the old parameters in terms of the new and give the new ranges, as in "
        "reparametrise({'theta': '(0, inf)'}, p='exp(-theta)')."
    )


def _inverse(
    stated: Mapping[str, Expression], unknowns: list[str], likelihood: Likelihood, shown: str
) -> dict[str, Expression]:
    """The branch of the inverse that leads back to the probes; the positive one if several do."""
    found = solutions(stated, unknowns, dict(likelihood.parameters + likelihood.constants))
    if found is GAVE_UP:
        raise _not_one_to_one(shown, gave_up=True)
    samples, branches = probes(likelihood, _PROBES), []
    for solved in found or ():
        forward, back = (stated, solved) if unknowns[0] in samples else (solved, stated)
        there = {**samples, **{name: values_at(x, samples) for name, x in forward.items()}}
        if all(np.allclose(values_at(x, there), samples[name], 1e-9) for name, x in back.items()):
            branches.append((sum(np.sign(there[name]).sum() for name in forward), solved))
    if not branches:
        raise _not_one_to_one(shown)
    return max(branches, key=lambda branch: branch[0])[1]


def _image(function: Expression, known: Mapping[str, Support], name: str) -> Support:
    """The range of a function that is monotone in each name, from its limits at their ends."""
    wide, used = throughout(known), {x: known[x] for x in names_in(function) if x in known}
    found = limits(function, used, [point(wide, k) for k in range(6 if len(used) > 1 else 1)])
    ends = found if isinstance(found, list) and found else [np.nan]
    lower, upper = np.min(ends), np.max(ends)
    values, slack = values_at(function, wide), 1e-12 * min(upper - lower, 1)
    if not (lower < upper and ((values >= lower - slack) & (values <= upper + slack)).all()):
        why = " before SymPy gave up" * (found is GAVE_UP)
        raise ModelError(
            f"the range of {name} = {function} could not be worked out{why}. If the change is "
            f"one-to-one, give the range first, as in reparametrise({{'{name}': '(0, inf)'}}, ...)."
        )
    return Support(float(lower), float(upper))
