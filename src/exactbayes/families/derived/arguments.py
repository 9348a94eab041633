"""From the arguments of `derive` to a `Likelihood`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families.base import Family, role_name
from exactbayes.formulas.evaluation import CONSTANTS, evaluate
from exactbayes.formulas.functions import FUNCTIONS
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import (
    LIMITS,
    Support,
    checked_support,
    closed_ends,
    parse_ends,
    read_support,
)
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in

_MOST_PARAMETERS = 3
_RESERVED = ("x", *LIMITS, *FUNCTIONS)


def read_likelihood(density: str, x: Any, params: Any, constants: Any) -> Likelihood:
    formula = parse_formula(density)
    if x is None:
        raise ModelError("derive needs the support of x, such as x='(0, inf)' or x='0..n' (--x).")
    parameters = read_ranges("params", params)
    known = read_ranges("constants", {} if constants is None else constants)
    if not 1 <= len(parameters) <= _MOST_PARAMETERS:
        raise ModelError(
            f"params has {len(parameters)} names; it needs one to {_MOST_PARAMETERS}. "
            "List the unknowns in params, and any known values in constants."
        )
    for name, support in parameters.items():
        if name in known:
            raise ModelError(f"{quote(name)} is in both params and constants. Keep one of them.")
        if support.integers:
            raise ModelError(
                f"the parameter {name} ranges over the integers {support}; it must range over an "
                "interval, such as '(0, inf)'. If it is known, list it in constants."
            )
    lower, upper, integers = _ends(x)
    declared = [*parameters, *known]
    _require_declared(f"the density {quote(density)}", [formula], ["x", *declared], CONSTANTS)
    _require_declared(f"the support {quote(x)}", [lower, upper], declared, LIMITS)
    if unused := [name for name in declared if name not in names_in(formula, lower, upper)]:
        raise ModelError(
            f"{quote(unused[0])} is declared, but neither the density {quote(density)} nor its "
            "support uses it. Remove it, or correct the formula."
        )
    likelihood = Likelihood(
        "x", formula, lower, upper, integers, tuple(parameters.items()), tuple(known.items())
    )
    require_support(likelihood)
    return with_constants(likelihood, constants or {})


def with_constants(likelihood: Likelihood, given: Mapping[str, Any]) -> Likelihood:
    """With these ranges, and any ends that they include, for the constants that it has."""
    ranges = read_ranges("constants", given)
    constants = tuple((name, ranges.get(name, own)) for name, own in likelihood.constants)
    ends = [(k, end) for k, x in constants if k in given for end in closed_ends(given[k], x)]
    return replace(likelihood, constants=constants, closed_ends=tuple(ends))


def require_support(likelihood: Likelihood) -> None:
    """Refuse a support whose ends are numbers that leave it empty."""
    ends = likelihood.lower, likelihood.upper
    if all(name in LIMITS for name in names_in(*ends)):
        with np.errstate(all="ignore"):
            lower, upper = (float(evaluate(end, LIMITS)) for end in ends)
        checked_support(lower, upper, likelihood.integers)


def readable_likelihood(family: Family) -> tuple[Likelihood, dict[str, Expression]]:
    """A family's likelihood in names fit to be shown, and what each constant is bound to."""
    likelihood, taken = family.likelihood, [*family.parameters, *_RESERVED[1:]]
    used = names_in(likelihood.density, likelihood.lower, likelihood.upper)
    names: dict[str, Expression] = {}
    bound = {}
    for role, formula in family.formulas.items():
        if role == "x" or role_name(role) in used:
            is_column = role != "x" and isinstance(formula, Name) and formula.name.isidentifier()
            name = str(formula) if is_column else role.replace(" ", "")
            while name in taken:
                name += "_"
            taken.append(name)
            names[role_name(role)], bound[name] = Name(name), formula
    constants = tuple(pair for pair in likelihood.constants if pair[0] in used)
    return replace(likelihood, constants=constants).replacing(names), bound


def read_ranges(argument: str, given: Any) -> dict[str, Support]:
    if not isinstance(given, Mapping):
        raise ModelError(
            f"{argument} = {quote(given)}; it must be a mapping from each name to its range, "
            "such as {'a': '(0, inf)'}."
        )
    ranges = {}
    for name, text in given.items():
        if not (isinstance(name, str) and name.isidentifier()) or name in _RESERVED:
            raise ModelError(
                f"{argument} has the name {quote(name)}; a name must be an identifier other than "
                "x, pi, inf and the functions. Rename it, here and in the density."
            )
        try:
            ranges[name] = read_support(text)
        except ModelError as error:
            raise ModelError(f"in the range of {name}: {error}") from None
    return ranges


def _ends(x: Any) -> tuple[Expression, Expression, bool]:
    if isinstance(x, str):
        return parse_ends(x)
    if isinstance(x, tuple | list) and len(x) == 2 and any(isinstance(end, str) for end in x):
        return parse_formula(str(x[0])), parse_formula(str(x[1])), False
    support = read_support(x)
    return _number(support.lower), _number(support.upper), support.integers


def _number(value: float) -> Expression:
    size = Name("inf") if math.isinf(value) else Number(abs(value))
    return Apply("neg", (size,)) if value < 0 else size


def _require_declared(
    subject: str, formulas: list[Expression], declared: list[str], built_in: Mapping[str, Any]
) -> None:
    for name in names_in(*formulas):
        if name not in declared and name not in built_in:
            raise ModelError(
                f"{subject} uses {quote(name)}, which is not declared. "
                f"{suggest(name, declared, 'declared names')} An unknown belongs in params "
                "(--param), and a known value in constants (--constant)."
            )
