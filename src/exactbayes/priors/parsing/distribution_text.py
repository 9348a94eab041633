"""A distribution from its text, such as `Beta(2, 30)`, and with lists, the form that it prints."""

import ast
import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes.distributions import NAMED
from exactbayes.distributions.atoms import Discrete
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import ExactBayesError, ModelError, closest, quote, suggest
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import FUNCTIONS
from exactbayes.formulas.parser import MAX_LENGTH, Call, parse_call_or_formula, parse_formula
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.priors.parsing.dirichlet_text import DIRICHLET_USAGE, dirichlet_of

_USAGES = {
    "Dirichlet": DIRICHLET_USAGE,
    "Discrete": "Write the values and their weights, as in Discrete([0.25, 0.5], [1, 3]).",
    "Mixture": "Write the components and their weights, as in "
    "Mixture([Beta(2, 30), Beta(1, 1)], [0.8, 0.2]).",
}
_DISTRIBUTIONS: Mapping[str, Any] = ChainMap[str, Any](
    {"Discrete": Discrete, "Mixture": Mixture}, NAMED
)


def read_dist_or_formula(text: str) -> Batch | Expression:
    start = re.match(r"\s*([A-Z]\w*)\s*\(", text)
    if start and re.search(r"[\[{]", re.sub("`[^`]*`", "", text)):
        return _with_lists(start[1], text)
    call = parse_call_or_formula(text)
    if not isinstance(call, Call):
        return call
    _require_known(call.name)
    positional = [_number(x, call.name) for x in call.positional]
    keywords = {key: _number(x, call.name) for key, x in call.keywords.items()}
    if call.name not in _USAGES:
        return _built(call.name, positional, keywords)
    if call.name != "Dirichlet" or bool(positional) == bool(keywords):
        raise _unreadable(call.name, text)
    return dirichlet_of(positional, keywords)


def _require_known(name: str) -> None:
    if name not in _DISTRIBUTIONS:
        known = sorted(_DISTRIBUTIONS)
        names = [*FUNCTIONS, *known]
        advice = suggest(name, names if closest(name, names) else known, "distributions")
        raise ModelError(f"there is no distribution {quote(name)} to use as a prior. {advice}")


def _number(formula: Expression, owner: str) -> Any:
    for name in names_in(formula):
        if name not in LIMITS:
            raise ModelError(
                f"the prior {owner} uses {quote(name)}; its arguments must be numbers."
            )
    with np.errstate(all="ignore"):
        return evaluate(formula, LIMITS)


def _usage(name: str) -> str:
    if name in _USAGES:
        return _USAGES[name]
    dist = _DISTRIBUTIONS[name]
    shown = (f"{x}=..." if k >= dist.positional else x for k, x in enumerate(dist.domains))
    return f"Write {name}({', '.join(shown)})."


def _unreadable(name: str, text: str) -> ModelError:
    return ModelError(f"cannot read the prior {quote(text)}. {_usage(name)}")


def _built(name: str, positional: list[Any], keywords: dict[str, Any]) -> Batch:
    try:
        dist: Batch = _DISTRIBUTIONS[name](*positional, **keywords)
    except TypeError:
        raise ModelError(f"the prior {name} has the wrong arguments. {_usage(name)}") from None
    return dist


def _with_lists(name: str, text: str) -> Batch:
    """Python's parser finds the brackets and commas. Nothing is run."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [value(x) for x in items]
            case ast.Call(func=ast.Name(id=inner)) if name == "Mixture" and inner[0].isupper():
                return read_dist_or_formula(ast.unparse(node))
        try:
            return ast.literal_eval(node)
        except ValueError:
            return _number(parse_formula(ast.unparse(node)), name)

    _require_known(name)
    if len(text) > MAX_LENGTH:
        raise ModelError(
            f"the prior has {len(text):,} characters and the limit is {MAX_LENGTH:,}. "
            "Build it in Python."
        )
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise _unreadable(name, text)
        positional = [value(x) for x in call.args]
        keywords = {str(x.arg): value(x.value) for x in call.keywords}
    except ExactBayesError:
        if name == "Mixture":  # a component's own refusal says more
            raise
        raise _unreadable(name, text) from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise _unreadable(name, text) from None
    return _built(name, positional, keywords)
