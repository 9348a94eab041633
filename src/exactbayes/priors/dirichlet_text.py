"""A Dirichlet prior as text, which unlike other distributions has lists and labels."""

import ast
import re

import numpy as np

from exactbayes.distributions import Dirichlet
from exactbayes.errors import ExactBayesError, ModelError, quote
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import MAX_LENGTH, Call, parse_call_or_formula
from exactbayes.formulas.tree import names_in

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_haldane(text: str) -> bool:
    return bool(re.fullmatch(r"\s*((?i:haldane)|Dirichlet\s*\(\s*0(\.0*)?\s*\))\s*", text))


def read_dirichlet(text: str) -> Dirichlet | None:
    """The distribution, or None if the text is not a call of `Dirichlet`."""
    if not re.match(r"\s*Dirichlet\s*\(", text):
        return None
    has_literals = re.search(r"[\[{]", re.sub("`[^`]*`", "", text))
    law = _from_literals(text) if has_literals else _from_numbers(text)
    if law is None:
        raise ModelError(
            f"cannot read the prior {quote(text)}. Write Dirichlet(2) for one number for all, "
            "Dirichlet(1, 2, 3) in the labels' order, or Dirichlet(red=1, `dark blue`=2) by label."
        )
    return law


def _from_numbers(text: str) -> Dirichlet | None:
    call = parse_call_or_formula(text)
    if not isinstance(call, Call) or bool(call.positional) == bool(call.keywords):
        return None
    formulas = call.positional or tuple(call.keywords.values())
    if names_in(*formulas):
        return None
    with np.errstate(all="ignore"):
        alpha = [evaluate(x, {}) for x in formulas]
    if call.positional or list(call.keywords) == ["alpha"]:
        return Dirichlet(alpha if len(alpha) > 1 else alpha[0])
    are_numbers = all(map(_WHOLE_NUMBER.fullmatch, call.keywords))
    return Dirichlet(alpha, map(int if are_numbers else str, call.keywords))


def _from_literals(text: str) -> Dirichlet | None:
    """The form that a Dirichlet prints. Only literals are read, and nothing is run."""
    if len(text) > MAX_LENGTH:
        return None
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            return None
        keywords = {str(x.arg): ast.literal_eval(x.value) for x in call.keywords}
        return Dirichlet(*map(ast.literal_eval, call.args), **keywords)
    except ExactBayesError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
