"""The likelihood: a model in the notation, a regression, or a derived family's definition."""

import re
from typing import Any

from exactbayes.errors import ModelError, quote
from exactbayes.families import CATALOGUE, Argument, Family
from exactbayes.families.catalogue.multivariate_normal import MultivariateNormal
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.families.regression import SPREAD, Regression
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.linear import Linear
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, names_in, substitute
from exactbayes.inference.notation import bind_model
from exactbayes.inference.saving.values import (
    FormatError,
    optional_text,
    read_formula,
    read_nested,
    read_support,
    read_texts,
    require,
    typed,
    write_formula,
    write_nested,
    write_support,
)


def write_model(family: Family) -> dict[str, Any]:
    if isinstance(family, DerivedFamily):
        definition = _write_derived(family)
    elif isinstance(family, Regression):
        definition = _write_regression(family)
    else:
        definition = _write_notation(family)
    return {**definition, "columns": list(family.columns), "unknowns": list(family.parameters)}


def read_model(saved: Any) -> Family:
    columns = read_texts(saved["columns"])
    family: Family
    match saved["kind"]:
        case "notation":
            family = bind_model(typed(saved["text"], str), tuple(columns))
            if known := typed(saved["known"], dict):
                family = typed(family, MultivariateNormal).bind(
                    **{name: read_nested(x) for name, x in known.items()}
                )
        case "regression":
            family = _read_regression(saved)
        case "derived":
            family = _read_derived(saved)
        case other:
            raise FormatError(f"there is no kind of model {quote(other)}")
    roles = list(family.columns), list(family.parameters)
    require(roles == (columns, saved["unknowns"]), "the model's names do not have their roles")
    return family


class _Quoted(Name):
    """Python takes some names for identifiers that the notation reads only in backticks."""

    def __str__(self) -> str:
        return self.name if re.fullmatch(r"[^\W\d]\w*", self.name) else f"`{self.name}`"


def _spelled(formula: Expression) -> str:
    return str(substitute(formula, {name: _Quoted(name) for name in names_in(formula)}))


def _whole(argument: Argument) -> Expression:
    if argument.unknown is None:
        return argument.known
    unknown = Name(argument.unknown)
    return unknown if argument.known == ONE else Apply("*", (unknown, argument.known))


def _write_notation(family: Family) -> dict[str, Any]:
    name = next((name for name, kind in CATALOGUE.items() if type(family) is kind), None)
    if name is None:
        raise ModelError(
            f"the model {family} is a Python class, which cannot be saved. Build it with derive."
        )
    pairs = zip(family.slots, family.arguments, strict=True)
    arguments = {x.keyword: _whole(x) for slot, x in pairs if slot.keywords}
    known = {}
    if isinstance(family, MultivariateNormal):
        spread = "precision" if family.is_precision else "cov"
        arguments = {"mu": Name(family.mean_name), spread: Name(family.spread_name)}
        values = {family.mean_name: family.known_mean, family.spread_name: family.known_spread}
        known = {name: write_nested(x) for name, x in values.items() if x is not None}
    responses = [str(_Quoted(x)) for x in getattr(family, "responses", [family.response])]
    left = f"({', '.join(responses)})" if responses[1:] else responses[0]
    inside = ", ".join(f"{keyword}={_spelled(x)}" for keyword, x in arguments.items())
    return {"kind": "notation", "text": f"{left} ~ {name}({inside})", "known": known}


def _write_regression(family: Regression) -> dict[str, Any]:
    """Term by term, since a design can be longer than the notation allows."""
    *coefficients, offset, spread = family.arguments
    return {
        "kind": "regression",
        "response": family.response,
        "coefficients": [
            {"name": x.unknown, "factor": write_formula(x.known)} for x in coefficients
        ],
        "offset": write_formula(offset.known),
        "spread": {
            "as": spread.keyword,
            "name": spread.unknown,
            "factor": write_formula(spread.known),
        },
    }


def _read_regression(saved: Any) -> Regression:
    terms: Linear = {
        typed(x["name"], str): read_formula(x["factor"]) for x in saved["coefficients"]
    }
    terms[None] = read_formula(saved["offset"])
    spread = saved["spread"]
    require(spread["as"] in SPREAD.keywords, "the spread is of no known kind")
    noise = Argument(spread["as"], optional_text(spread["name"]), read_formula(spread["factor"]))
    return Regression.of(typed(saved["response"], str), terms, noise)


def _write_derived(family: DerivedFamily) -> dict[str, Any]:
    stated = family.stated
    bound = {x.keyword: x.known for x in family.arguments if x.unknown is None}
    return {
        "kind": "derived",
        "variable": stated.variable,
        "density": write_formula(stated.density),
        "support": {
            "lower": write_formula(stated.lower),
            "upper": write_formula(stated.upper),
            "integers": bool(stated.integers),
        },
        "parameters": [{"name": name, **write_support(x)} for name, x in stated.parameters],
        "constants": [{"name": name, **write_support(x)} for name, x in stated.constants],
        "direction": stated.direction,
        "known": {
            name: write_formula(x)
            for name, x in {stated.variable: Name(family.response), **bound}.items()
        },
    }


def _read_derived(saved: Any) -> DerivedFamily:
    """`derive` has already shown that the density integrates to 1, so SymPy is not needed."""
    support = saved["support"]
    formulas = [read_formula(x) for x in (saved["density"], support["lower"], support["upper"])]
    parameters, constants = (
        tuple((typed(x["name"], str), read_support(x)) for x in typed(saved[field], list))
        for field in ("parameters", "constants")
    )
    stated = Likelihood(
        typed(saved["variable"], str),
        formulas[0],
        formulas[1],
        formulas[2],
        typed(support["integers"], bool),
        parameters,
        constants,
        optional_text(saved["direction"]),
    )
    known = {name: read_formula(x) for name, x in saved["known"].items()}
    require(known.keys() == {stated.variable, *dict(constants)}, "a constant has no value")
    declared = {*known, *stated.names, *LIMITS}
    require(declared.issuperset(names_in(*formulas)), "the density has an undeclared name")
    return DerivedFamily.of(stated, known)
