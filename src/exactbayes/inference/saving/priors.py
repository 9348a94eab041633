"""The prior as the user gave it, and for a rule, what the rule gave."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from exactbayes.distributions.batch import Batch
from exactbayes.errors import ExactBayesError, quote
from exactbayes.families import Family
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.families.derived.probes import settings
from exactbayes.formulas.evaluation import CONSTANTS
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import ONE, Expression, names_in
from exactbayes.inference.saving.distributions import read_dist, write_dist
from exactbayes.inference.saving.values import (
    read_formula,
    read_nested,
    require,
    typed,
    write_formula,
    write_nested,
)
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.density import NamedFactor
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.parsing.dirichlet_text import is_haldane
from exactbayes.priors.parsing.specification import (
    EMPIRICAL,
    Choice,
    from_factors,
    read_single,
    resolve_prior,
    rule_in,
)

_RULES = ("default", "jeffreys", "independence-jeffreys", "flat", "haldane", EMPIRICAL)
# Above the error of an information that is found by quadrature.
_SAME_LOG_DENSITY = 1e-6


def write_prior(prior: Prior, choice: Choice, family: Family) -> dict[str, Any]:
    given = _write_given(EMPIRICAL if choice.is_empirical else choice.given, family)
    saved: dict[str, Any] = {"given": given, "title": choice.rule}
    entries = given["entries"].values() if given["kind"] == "by parameter" else [given]
    if not choice.is_empirical and any(x["kind"] == "rule" for x in entries):
        saved["outcome"] = _outcome(prior, family)
    return saved


def read_prior(saved: Any, family: Family) -> tuple[Prior, Choice]:
    given, outcome = _read_given(saved["given"], family), typed(saved.get("outcome", {}), dict)
    choice = Choice(typed(saved["title"], str), given)
    require(choice.is_empirical == (rule_in(given) == EMPIRICAL), "the prior has another title")
    if "density" in outcome:
        # The rule is not run again: SymPy may not finish in time on this machine.
        density = read_formula(outcome["density"])
        return from_factors([ONE if _is_constant(density, family) else density], family), choice
    if "at" in outcome and isinstance(family, DerivedFamily) and not isinstance(given, Mapping):
        joint = given == "jeffreys" or len(family.parameters) == 1
        prior = from_factors([family.numerical_jeffreys(joint)], family)
    else:
        prior, now = resolve_prior(given, family)
        if given is None and now.rule != choice.rule and (former := rule_in(choice.rule)):
            # The default has changed since, and the title names the rule that it was.
            prior, choice = resolve_prior(former, family)
    require(_agrees(prior, outcome), "the prior's rule does not give the prior that was saved")
    return prior, choice


def _write_given(given: Any, family: Family) -> dict[str, Any]:
    if isinstance(given, Mapping):
        entries = {name: _write_given(given[name], family) for name in family.parameters}
        return {"kind": "by parameter", "entries": entries}
    if given is None or rule_in(given):
        return {"kind": "rule", "name": rule_in(given) or "default"}
    if isinstance(given, str) and is_haldane(given) and "haldane" not in family.parameters:
        return {"kind": "rule", "name": "haldane"}
    if isinstance(dist := read_single(given, family.parameters), Batch):
        return write_dist(dist)
    return {"kind": "formula", "text": str(given)}


def _read_given(saved: Any, family: Family) -> Any:
    match saved["kind"]:
        case "by parameter":
            return {name: _read_given(x, family) for name, x in saved["entries"].items()}
        case "rule":
            require(saved["name"] in _RULES, f"there is no rule {quote(saved['name'])}")
            return None if saved["name"] == "default" else saved["name"]
        case "formula":
            text = typed(saved["text"], str)
            with suppress(ExactBayesError):
                return "1" if _is_constant(parse_formula(text), family) else text
            return text
    return read_dist(saved)


def _is_constant(formula: Expression, family: Family) -> bool:
    """Earlier releases took any constant for the flat prior, which is now written only as 1."""
    return set(names_in(formula)) <= CONSTANTS.keys() - set(family.parameters)


def _outcome(prior: Prior, family: Family) -> dict[str, Any]:
    """A density that stands in for the rule if there is one, or else something to check it by."""
    if (density := _exact_density(prior, family)) is not None:
        return {"density": write_formula(density)}
    if not isinstance(prior, DensityPrior):
        return {"description": prior.formula()}
    points = settings(prior.density.ranges)
    at = {name: np.array([point[name] for point in points], float) for name in prior.names}
    return {
        "at": {name: write_nested(x) for name, x in at.items()},
        "log_density": write_nested(_log_density(prior, at)),
    }


def _exact_density(prior: Prior, family: Family) -> Expression | None:
    if isinstance(prior, DensityPrior):
        return None if prior.density.functions else prior.density.formula
    with suppress(ExactBayesError):
        if isinstance(prior, ConjugatePrior) and prior.has_formula:
            density = parse_formula(prior.formula())
            return density if from_factors([density], family) == prior else None
    return None


def _log_density(prior: DensityPrior, at: dict[str, Array]) -> Array:
    """Without the distributions, which are saved whole."""
    functions = [x for x in prior.density.functions if not isinstance(x, NamedFactor)]
    with np.errstate(all="ignore"):
        logs = [evaluate_in_logs(prior.density.formula, at).log, *(x(at) for x in functions)]
        return np.asarray(sum(logs, np.zeros_like(at[prior.names[0]])))


def _agrees(prior: Prior, outcome: dict[str, Any]) -> bool:
    if "at" not in outcome:
        return not outcome or prior.formula() == outcome["description"]
    at = {name: np.array(read_nested(x)) for name, x in outcome["at"].items()}
    then = np.array(read_nested(outcome["log_density"]))
    now = _log_density(typed(prior, DensityPrior), at)
    finite = np.isfinite(then)
    if not np.array_equal(finite, np.isfinite(now)):
        return False
    gaps = now[finite] - then[finite]
    return bool(np.all(np.abs(gaps - gaps[:1]) < _SAME_LOG_DENSITY))
