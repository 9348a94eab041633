"""From a prior as the user gave it to a member of the model's conjugate family."""

import inspect
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import numpy as np

from exactbayes import distributions
from exactbayes.distributions import Beta, Normal, NormalInverseGamma
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.gamma_power import GammaPower
from exactbayes.errors import ModelError, closest, quote, suggest
from exactbayes.formulas.evaluation import CONSTANTS, FUNCTIONS, evaluate
from exactbayes.formulas.log_terms import (
    Terms,
    add,
    log_complement_of,
    log_of,
    log_terms,
    power_of,
)
from exactbayes.formulas.parser import Call, parse_call_or_formula
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.priors.base import ImproperPrior, Prior
from exactbayes.priors.beta import BetaPrior
from exactbayes.priors.normal_gamma import NormalGammaPrior

SinglePrior: TypeAlias = str | Batch | ImproperPrior
PriorLike: TypeAlias = SinglePrior | Mapping[str, SinglePrior] | None

_NAMED = ("jeffreys", "independence-jeffreys", "flat")
_DISTRIBUTIONS = {
    name: law
    for name in distributions.__all__
    if not inspect.isabstract(law := getattr(distributions, name))
}


def resolve_prior(
    given: PriorLike, jeffreys: Callable[[bool], Prior[Any]]
) -> tuple[Prior[Any], str]:
    """The prior, and the name of the rule that chose it, if any.

    `jeffreys(joint)` gives the model's Jeffreys prior, which also fixes the conjugate family.
    """
    resolve = _resolve if isinstance(given, SinglePrior | None) else _resolve.__wrapped__
    return resolve(given, jeffreys(False), jeffreys(True))


# Reading a prior takes as long as a small fit, and a loop of fits repeats the same one.
@lru_cache(maxsize=256)
def _resolve(given: Any, default: Prior[Any], joint: Prior[Any]) -> tuple[Prior[Any], str]:
    name = "independence-jeffreys" if given is None else _rule_name(given)
    if name == "jeffreys" or (name == "independence-jeffreys" and len(default.names) == 1):
        return joint, "Jeffreys"
    if name == "independence-jeffreys":
        return default, "independence Jeffreys"
    try:
        if isinstance(given, Mapping):
            return _from_mapping(given, default), ""
        density = _read(given, default.names)
        if isinstance(density, NormalInverseGamma) and isinstance(default, NormalGammaPrior):
            return default.with_joint(density), ""
        return _member(_log_density(density, default.names, default), given, default), name or ""
    except OverflowError:
        raise ModelError(
            f"the prior {quote(given)} has a coefficient outside 1e-308 to 1e308. Change the units."
        ) from None


def _rule_name(given: object) -> str | None:
    name = (
        given.strip().lower().replace("_", "-").replace(" ", "-") if isinstance(given, str) else ""
    )
    return name if name in _NAMED else None


def _from_mapping(given: Mapping[str, SinglePrior], default: Prior[Any]) -> Prior[Any]:
    for name in given:
        if name not in default.names:
            advice = suggest(str(name), default.names, "parameters")
            raise ModelError(f"the prior names {quote(name)}, which is not a parameter. {advice}")
    parts = []
    for name in default.names:
        if name not in given:
            raise ModelError(
                f"the prior has no entry for {quote(name)}; it needs one for each parameter. "
                f"Add one, such as {{{name!r}: 'jeffreys'}}."
            )
        if _rule_name(given[name]) in ("jeffreys", "independence-jeffreys"):
            whole = _log_density(_read(default.formula(), default.names), default.names, default)
            own = {t: c for t, c in (whole or {}).items() if all(n == name for (_, n), _ in t)}
            parts.append(own)
        elif (terms := _log_density(_read(given[name], default.names), (name,), default)) is None:
            _refuse(given, default)
        else:
            parts.append(terms)
    return _member(add(*parts), given, default)


def _read(given: object, parameters: tuple[str, ...]) -> Batch | Expression:
    if isinstance(given, str | ImproperPrior):
        parsed = parse_call_or_formula("1" if _rule_name(given) == "flat" else _text(given))
        if isinstance(parsed, Call):
            return _construct(parsed)
        for name in names_in(parsed):
            if name not in parameters and name not in CONSTANTS:
                _refuse_name(str(given), name, parameters)
        return parsed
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
    if (rule := closest(text, _NAMED)) is not None:
        raise ModelError(f"there is no prior called {quote(text)}. Did you mean {rule!r}?")
    if text.strip() == name and closest(name, parameters) is None:
        raise ModelError(
            f"there is no prior called {quote(text)}. The named priors are {', '.join(_NAMED)}."
        )
    advice = suggest(name, parameters, "parameters")
    raise ModelError(
        f"the prior {quote(text)} uses {quote(name)}, which is not a parameter. {advice}"
    )


def _construct(call: Call) -> Batch:
    if call.name not in _DISTRIBUTIONS:
        advice = suggest(call.name, [*FUNCTIONS, *_DISTRIBUTIONS], "distributions")
        if closest(call.name, [*FUNCTIONS, *_DISTRIBUTIONS]) is None:
            advice = suggest(call.name, _DISTRIBUTIONS, "distributions")
        raise ModelError(f"there is no distribution {quote(call.name)} to use as a prior. {advice}")
    law = _DISTRIBUTIONS[call.name]
    for name in names_in(*call.positional, *call.keywords.values()):
        if name not in CONSTANTS:
            raise ModelError(
                f"the prior {call.name} uses {quote(name)}; its arguments must be numbers."
            )
    with np.errstate(all="ignore"):
        positional = [evaluate(x, {}) for x in call.positional]
        keywords = {name: evaluate(x, {}) for name, x in call.keywords.items()}
    try:
        result: Batch = law(*positional, **keywords)
    except TypeError:
        usage = [
            f"{name}=..." if k >= law.positional else name for k, name in enumerate(law.domains)
        ]
        raise ModelError(
            f"the prior {call.name} has the wrong arguments. Write {call.name}({', '.join(usage)})."
        ) from None
    return result


def _log_density(
    density: Batch | Expression, names: tuple[str, ...], family: Prior[Any]
) -> Terms | None:
    if not isinstance(density, Batch):
        return log_terms(density, family.names, family.positive_names)
    if len(names) > 1:
        return None
    (name,) = names
    values = [Fraction(float(x)) for x in density.parameters.values()]
    # The supports must agree too: Beta(1, 1) on a rate is not the flat prior.
    if isinstance(density, Beta) and isinstance(family, BetaPrior):
        return add({log_of(name): values[0] - 1, log_complement_of(name): values[1] - 1})
    if isinstance(density, GammaPower) and name in family.positive_names:
        power = Fraction(density.power)
        return add(
            {log_of(name): values[0] / power - 1, power_of(name, 1 / density.power): -values[1]}
        )
    if isinstance(density, Normal) and name not in family.positive_names:
        precision = 1 / values[1] ** 2
        return add({power_of(name): values[0] * precision, power_of(name, 2): -precision / 2})
    return None


def _member(terms: Terms | None, given: object, family: Prior[Any]) -> Prior[Any]:
    if terms is None or (member := family.with_log_density(terms)) is None:
        _refuse(given, family)
    return member


def _refuse(given: object, family: Prior[Any]) -> NoReturn:
    raise ModelError(
        f"the prior {quote(given)} is not a conjugate density for {' and '.join(family.names)}, so "
        f"the posterior has no closed form. Use {family.example()}, a formula of that shape, "
        "'jeffreys' or 'flat'."
    )
