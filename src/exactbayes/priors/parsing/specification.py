"""From a prior as the user gave it, by name, formula, distribution or mapping, to its factors."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn, TypeAlias

from exactbayes.distributions.atoms import has_atoms
from exactbayes.distributions.batch import Batch
from exactbayes.errors import ModelError, closest, quote, suggest
from exactbayes.formulas.evaluation import CONSTANTS
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import ONE, Expression, Name, Number, names_in
from exactbayes.priors.base import ConjugatePrior, ImproperPrior, Prior
from exactbayes.priors.by_group import ByGroup
from exactbayes.priors.choosing.empirical import Fittable
from exactbayes.priors.conjugate.beta import BetaPrior
from exactbayes.priors.conjugate.dirichlet import DirichletPrior
from exactbayes.priors.conjugate.normal_gamma import NormalGammaPrior
from exactbayes.priors.hierarchical import HIERARCHICAL, Hierarchical
from exactbayes.priors.parsing.dirichlet_text import is_haldane
from exactbayes.priors.parsing.distribution_text import read_dist_or_formula
from exactbayes.priors.parsing.factors import (
    Density,
    Factor,
    Model,
    conjugate_member,
    numerical_prior,
)

SinglePrior: TypeAlias = str | Batch | ImproperPrior
PriorLike: TypeAlias = SinglePrior | Mapping[str, SinglePrior] | ByGroup | Hierarchical | None

EMPIRICAL, REFERENCE = "empirical", "reference"
_NAMED = ("jeffreys", "independence-jeffreys", REFERENCE, "flat", EMPIRICAL)


class Choice(NamedTuple):
    """How a prior came about."""

    # The name of the rule that chose it, or "".
    rule: str
    given: PriorLike

    @property
    def name(self) -> str:
        """The rule as `fit` takes it."""
        return rule_in(self.rule) or self.rule.lower().replace(" ", "-")

    @property
    def is_empirical(self) -> bool:
        return self.rule == EMPIRICAL


def resolve_prior(given: PriorLike, model: Model) -> tuple[Prior, Choice]:
    """The prior, and how it was chosen. It is conjugate if it can be.

    For the empirical rule it is any member of the family, which is yet to be fitted.
    """
    if isinstance(given, Mapping) and all(isinstance(x, SinglePrior) for x in given.values()):
        prior, rule = _resolve(_Entries(given.items()), model)
    else:
        resolve = _resolve if isinstance(given, SinglePrior | None) else _resolve.__wrapped__
        prior, rule = resolve(given, model)
    return prior, Choice(rule, dict(given) if isinstance(given, Mapping) else given)


class _Entries(tuple[tuple[str, SinglePrior], ...]):
    """A mapping of priors that can be a key of the cache."""


# Reading a prior takes as long as a small fit, and a loop of fits repeats the same one.
@lru_cache(maxsize=256)
def _resolve(given: Any, model: Model) -> tuple[Prior, str]:
    given, names = dict(given) if isinstance(given, _Entries) else given, model.parameters
    rule = "independence-jeffreys" if given is None else rule_in(given) or ""
    factors: list[Factor]
    entries = given if isinstance(given, Mapping) and given.keys() <= set(names) else {}
    if EMPIRICAL in (rule, *map(rule_in, entries.values())):
        return _to_be_fitted(model), EMPIRICAL
    if is_objective(rule):
        chosen, rule = (given is None and model.default_prior()) or _by_rule(rule, model)
        if isinstance(chosen, ConjugatePrior):
            return chosen, rule
        factors = [chosen]
    elif isinstance(given, Mapping):
        factors = _from_mapping(given, model)
    else:
        density = read_single(_with_haldane(given, model), names)
        factors = [(density, names) if isinstance(density, Batch) else density]
    if any(isinstance(x, tuple) and has_atoms(x[0]) for x in factors):
        from exactbayes.priors.atomic import AtomicPrior

        return AtomicPrior.of(factors, model, given), rule
    try:
        return from_factors(factors, model), rule
    except OverflowError:
        raise ModelError(
            f"the prior {quote(given)} has a coefficient outside 1e-308 to 1e308. Change the units."
        ) from None


def is_objective(rule: str) -> bool:
    """Whether the rule makes a prior of the Fisher information."""
    return rule.endswith("jeffreys") or rule.startswith(REFERENCE)


def _by_rule(rule: str, model: Model) -> tuple[ConjugatePrior[Any] | Density, str]:
    names = model.parameters
    if rule.startswith(REFERENCE):
        of = interest_in(rule, names)
        return model.reference_prior(of), reference_title(of, names)
    joint = rule == "jeffreys" or len(names) == 1
    return model.jeffreys_prior(joint), "Jeffreys" if joint else "independence Jeffreys"


def interest_in(rule: str, names: tuple[str, ...]) -> str:
    """The parameter of interest of "reference" or "reference(k)"."""
    of = rule.removeprefix(REFERENCE)[1:-1] or names[0]
    if of not in names:
        raise ModelError(
            f"the prior {quote(rule)} names {quote(of)}; its parameter of interest must be one of "
            f"the unknowns. {suggest(of, names, 'parameters')}"
        )
    return of


def reference_title(of: str, names: tuple[str, ...]) -> str:
    return REFERENCE if of == names[0] else f"{REFERENCE}({of})"


def from_factors(factors: list[Factor], model: Model) -> Prior:
    return conjugate_member(factors, model.conjugate) or numerical_prior(factors, model)


def _to_be_fitted(model: Model) -> ConjugatePrior[Any]:
    # An unknown normal spread is refused later, when the rows can suggest a value for it.
    if not isinstance(rule := model.conjugate, Fittable | NormalGammaPrior):
        raise ModelError(
            f"there is no empirical prior for {model}. It needs one unknown with a beta, gamma or "
            "normal conjugate prior, as in Binomial(n, p), Poisson(rate * hours) or "
            "Normal(mu, se). Give a prior, or leave it out for the default."
        )
    return rule


def rule_in(given: object) -> str | None:
    if not isinstance(given, str):
        return None
    if named := re.fullmatch(r"(?i)\s*reference\s*\(\s*(?:of\s*=)?([^()]*)\)\s*", given):
        return f"{REFERENCE}({of})" if (of := named[1].strip(" `'\"")) else REFERENCE
    name = given.strip().lower().replace("_", "-").replace(" ", "-")
    return name if name in _NAMED else None


def _from_mapping(given: Mapping[str, SinglePrior], model: Model) -> list[Factor]:
    names = model.parameters
    for name in given:
        if name not in names:
            advice = suggest(str(name), names, "parameters")
            raise ModelError(f"the prior names {quote(name)}, which is not a parameter. {advice}")
    factors: list[Factor] = []
    for name in names:
        if name not in given:
            raise ModelError(
                f"the prior has no entry for {quote(name)}; it needs one for each parameter. "
                f"Add one, such as {{{name!r}: 'jeffreys'}}."
            )
        rule = rule_in(given[name]) or ""
        if rule.startswith(REFERENCE) and (names[1:] or interest_in(rule, names) != name):
            raise ModelError(
                f"the prior of {quote(name)} is {quote(rule)}, but a reference prior is for all of "
                f"the parameters together. Write prior='{REFERENCE}({name})'."
            )
        if is_objective(rule):
            factors += _own_jeffreys(name, model)
        else:
            density = read_single(_with_haldane(given[name], model), names)
            factors.append((density, (name,)) if isinstance(density, Batch) else density)
    return factors


def _own_jeffreys(name: str, model: Model) -> list[Factor]:
    """One parameter's part of the independence Jeffreys prior."""
    whole = model.jeffreys_prior(False)
    if isinstance(whole, ConjugatePrior) and not whole.has_formula:
        raise ModelError(
            f"the Jeffreys prior of {quote(name)} cannot be given in a mapping in this model. "
            "Use prior='independence-jeffreys'."
        )
    whole = parse_formula(whole.formula()) if isinstance(whole, ConjugatePrior) else whole
    if len(model.parameters) == 1:
        return [whole]
    if not callable(whole):
        uses = [(x, set(names_in(x)) & set(model.parameters)) for x in factors_of(whole)]
        if all(len(used) <= 1 for _, used in uses):
            return [factor for factor, used in uses if used == {name}]
    raise ModelError(
        f"the Jeffreys prior of {quote(name)} alone has no formula in this model. "
        "Use 'independence-jeffreys' for all of the parameters, or give this one a formula."
    )


def _with_haldane(given: object, model: Model) -> object:
    """Haldane's prior for shares is improper, so it is a formula and not a distribution."""
    if isinstance(given, str) and is_haldane(given) and given.strip() not in model.parameters:
        match model.for_new_rows.conjugate:
            case DirichletPrior(name=name):
                return f"1/{Name(name)}"
            case BetaPrior(name=name, link="probability"):
                return f"1/({Name(name)} * (1 - {Name(name)}))"
    return given


def read_single(given: object, parameters: tuple[str, ...]) -> Batch | Expression:
    if isinstance(given, str | ImproperPrior):
        parsed = read_dist_or_formula("1" if rule_in(given) == "flat" else _text(given))
        if not isinstance(parsed, Batch):
            for name in names_in(parsed):
                if name not in parameters and name not in CONSTANTS:
                    _refuse_name(str(given), name, parameters)
            if parsed not in (ONE, Number(0.0)) and set(parameters).isdisjoint(names_in(parsed)):
                raise ModelError(
                    f"the prior {quote(str(given))} is a bare number, which as a density would be "
                    "flat and not that value. Write 'flat' for that, or a distribution about the "
                    "value, such as 'Beta(50, 50)' or 'Normal(10, 2)'. To make a parameter known, "
                    "put the number in the model."
                )
            return parsed
        given = parsed
    if not isinstance(given, Batch):
        raise ModelError(
            f"prior = {quote(given)}; it must be an exactbayes distribution, its text such as "
            f"'Beta(2, 30)', a formula, a mapping by parameter, or one of {', '.join(_NAMED)}."
        )
    if given.batch_shape:
        raise ModelError(
            f"the prior is a batch of shape {given.batch_shape}; one prior serves every group. "
            "To add data to a grouped posterior, call its update method."
        )
    return given


def _text(given: str | ImproperPrior) -> str:
    """`beta(2, 30)` is a constant in a formula, but as a whole prior it is surely a slip."""
    text = str(given)
    name, bracket, rest = text.strip().partition("(")
    if name.strip() in ("beta", "gamma") and bracket and rest.count(")") == 1 and rest[-1] == ")":
        raise ModelError(
            f"the prior {quote(text)} calls the {name.strip()} function, not the distribution. "
            f"Did you mean {quote(text.strip().capitalize())}?"
        )
    return text


def _refuse_name(text: str, name: str, parameters: tuple[str, ...]) -> NoReturn:
    if (rule := closest(text, (*_NAMED, HIERARCHICAL))) is not None:
        raise ModelError(f"there is no prior called {quote(text)}. Did you mean {rule!r}?")
    if text.strip() == name and closest(name, parameters) is None:
        raise ModelError(
            f"there is no prior called {quote(text)}. The named priors are "
            f"{', '.join(_NAMED)} and {HIERARCHICAL}."
        )
    advice = suggest(name, parameters, "parameters")
    raise ModelError(
        f"the prior {quote(text)} uses {quote(name)}, which is not a parameter. {advice}"
    )
