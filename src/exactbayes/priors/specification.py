"""From a prior as the user gave it to its update rule: a conjugate one, or else quadrature."""

import inspect
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np

from exactbayes import distributions
from exactbayes.distributions import Continuous, VonMises
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.mixture import Mixture
from exactbayes.errors import ModelError, closest, quote, suggest
from exactbayes.formulas.evaluation import CONSTANTS, FUNCTIONS, evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_terms import add, log_terms
from exactbayes.formulas.parser import Call, parse_call_or_formula, parse_formula
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in, without_ones
from exactbayes.priors.base import ImproperPrior, Prior
from exactbayes.priors.density import Law, LogFunction, PriorDensity
from exactbayes.priors.dirichlet import DirichletPrior
from exactbayes.priors.dirichlet_text import is_haldane, read_dirichlet
from exactbayes.priors.empirical import Fittable
from exactbayes.priors.law_terms import law_terms
from exactbayes.priors.likelihood_kernel import read_likelihood
from exactbayes.priors.mixture import MixturePrior
from exactbayes.priors.normal_gamma import NormalGammaPrior
from exactbayes.priors.numerical import NumericalPrior
from exactbayes.priors.von_mises import VonMisesPrior

SinglePrior: TypeAlias = str | Batch | ImproperPrior
PriorLike: TypeAlias = SinglePrior | Mapping[str, SinglePrior] | None

EMPIRICAL = "empirical"
_NAMED = ("jeffreys", "independence-jeffreys", "flat", EMPIRICAL)
_SPECIAL_CASES = {
    "Cauchy": "Write StudentT(1, loc=..., scale=...)",
    "HalfCauchy": "Write StudentT(1, scale=...); a prior is cut to its parameter's range",
    "HalfNormal": "Write Normal(0, ...); a prior is cut to its parameter's range",
    "Exponential": "Write Gamma(1, rate=...)",
    "Uniform": "Write 'flat', or a formula such as '(a > 0) * (a < 10)'",
    "Mixture": "Build one in Python with exactbayes.Mixture(components, weights)",
}
_DISTRIBUTIONS = {
    name: law
    for name in distributions.__all__
    if not inspect.isabstract(law := getattr(distributions, name))
}


class Model(Hashable, Protocol):
    """What choosing a prior needs to know of a family."""

    @property
    def parameters(self) -> tuple[str, ...]: ...

    @property
    def conjugate(self) -> Prior[Any] | None: ...

    @property
    def bound_likelihood(self) -> Likelihood: ...

    def default_prior(self) -> tuple[Prior[Any] | Expression | LogFunction, str] | None: ...

    def jeffreys_prior(self, joint: bool) -> Prior[Any] | Expression | LogFunction: ...


# A formula, a function that gives a log density, or a distribution and the parameters it is for.
_Factor: TypeAlias = Expression | LogFunction | tuple[Batch, tuple[str, ...]]


class Choice(NamedTuple):
    """How a prior came about."""

    # The name of the rule that chose it, or "".
    rule: str
    given: PriorLike

    @property
    def is_empirical(self) -> bool:
        return self.rule == EMPIRICAL


def resolve_prior(given: PriorLike, model: Model) -> tuple[Prior[Any], Choice]:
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
def _resolve(given: Any, model: Model) -> tuple[Prior[Any], str]:
    given, names = dict(given) if isinstance(given, _Entries) else given, model.parameters
    rule = "independence-jeffreys" if given is None else rule_in(given) or ""
    factors: list[_Factor]
    entries = given if isinstance(given, Mapping) and given.keys() <= set(names) else {}
    if EMPIRICAL in (rule, *map(rule_in, entries.values())):
        return _to_be_fitted(model), EMPIRICAL
    if rule.endswith("jeffreys"):
        joint = rule == "jeffreys" or len(names) == 1
        chosen, rule = (given is None and model.default_prior()) or (
            model.jeffreys_prior(joint),
            "Jeffreys" if joint else "independence Jeffreys",
        )
        if isinstance(chosen, Prior):
            return chosen, rule
        factors = [chosen]
    elif isinstance(given, Mapping):
        factors = _from_mapping(given, model)
    else:
        density = read_single(_with_haldane(given, model), names)
        factors = [(density, names) if isinstance(density, Batch) else density]
    try:
        return from_factors(factors, model), rule
    except OverflowError:
        raise ModelError(
            f"the prior {quote(given)} has a coefficient outside 1e-308 to 1e308. Change the units."
        ) from None


def from_factors(factors: list[_Factor], model: Model) -> Prior[Any]:
    return _conjugate_member(factors, model.conjugate) or _numerical(factors, model)


def _to_be_fitted(model: Model) -> Prior[Any]:
    # An unknown normal spread is refused later, when the rows can suggest a value for it.
    if not isinstance(rule := model.conjugate, Fittable | NormalGammaPrior):
        raise ModelError(
            f"there is no empirical prior for {model}. It needs one unknown with a beta, gamma or "
            "normal conjugate prior, as in Binomial(n, p), Poisson(rate * hours) or "
            "Normal(mu, se). Give a prior, or leave it out for the default."
        )
    return rule


def rule_in(given: object) -> str | None:
    name = (
        given.strip().lower().replace("_", "-").replace(" ", "-") if isinstance(given, str) else ""
    )
    return name if name in _NAMED else None


def _from_mapping(given: Mapping[str, SinglePrior], model: Model) -> list[_Factor]:
    names = model.parameters
    for name in given:
        if name not in names:
            advice = suggest(str(name), names, "parameters")
            raise ModelError(f"the prior names {quote(name)}, which is not a parameter. {advice}")
    factors: list[_Factor] = []
    for name in names:
        if name not in given:
            raise ModelError(
                f"the prior has no entry for {quote(name)}; it needs one for each parameter. "
                f"Add one, such as {{{name!r}: 'jeffreys'}}."
            )
        if (rule_in(given[name]) or "").endswith("jeffreys"):
            factors += _own_jeffreys(name, model)
        else:
            density = read_single(_with_haldane(given[name], model), names)
            factors.append((density, (name,)) if isinstance(density, Batch) else density)
    return factors


def _own_jeffreys(name: str, model: Model) -> list[_Factor]:
    """One parameter's part of the independence Jeffreys prior."""
    whole = model.jeffreys_prior(False)
    if isinstance(whole, Prior) and not whole.has_formula:
        raise ModelError(
            f"the Jeffreys prior of {quote(name)} cannot be given in a mapping in this model. "
            "Use prior='independence-jeffreys'."
        )
    whole = parse_formula(whole.formula()) if isinstance(whole, Prior) else whole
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
    if isinstance(given, str) and is_haldane(given) and isinstance(model.conjugate, DirichletPrior):
        return f"1/{Name(model.parameters[0])}"
    return given


def read_single(given: object, parameters: tuple[str, ...]) -> Batch | Expression:
    if isinstance(given, str) and (dirichlet := read_dirichlet(given)) is not None:
        given = dirichlet
    if isinstance(given, str | ImproperPrior):
        parsed = parse_call_or_formula("1" if rule_in(given) == "flat" else _text(given))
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
    if call.name in _SPECIAL_CASES:
        raise ModelError(f"there is no prior {call.name} as text. {_SPECIAL_CASES[call.name]}.")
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


def _conjugate_member(factors: list[_Factor], family: Prior[Any] | None) -> Prior[Any] | None:
    if family is None:
        return None
    parts = []
    for k, factor in enumerate(factors):
        match factor:
            case (Mixture() as law, names):
                others = factors[:k] + factors[k + 1 :]
                each = [_conjugate_member([(x, names), *others], family) for x in law.components]
                return MixturePrior.of(each, law.weights)
            case (Batch() as law, names) if set(names) == set(family.names) and (
                member := family.with_law(law)
            ):
                return member
            case (Batch(), _) if isinstance(family, DirichletPrior):
                return None
            case (Batch() as law, (name,)) if family.component_names() == family.names:
                parts.append(law_terms(law, name, family))
            case Number() | Name() | Apply():
                parts.append(log_terms(factor, family.names, family.positive_names))
            case _:
                return None
    return None if None in parts else family.with_log_density(add(*(x or {} for x in parts)))


def _is_angle(name: str, model: Model) -> bool:
    support = dict(model.bound_likelihood.parameters)[name]
    return support.upper - support.lower == 2 * np.pi


def _numerical(factors: list[_Factor], model: Model) -> NumericalPrior:
    likelihood = model.bound_likelihood  # a family with no numerical route names its priors here
    parts: list[Expression | LogFunction] = []
    shown = []
    for factor in factors:
        if not isinstance(factor, tuple):
            parts.append(factor)
            shown.append("a density that has no formula" if callable(factor) else str(factor))
            continue
        law, names = factor
        if len(names) > 1 or not isinstance(law, Continuous):
            raise ModelError(
                f"the prior {law!r} cannot be a density for {' and '.join(names)}. Give each "
                f"parameter its own continuous distribution, as in {{{names[0]!r}: ...}}."
            )
        if isinstance(law, VonMises) and _is_angle(names[0], model):
            # As a formula it wraps around the circle, where its own support would be cut short.
            parts.append(parse_formula(VonMisesPrior(names[0], law.mu, law.kappa).formula()))
        else:
            parts.append(Law(names[0], law))
        shown.append(f"{Name(names[0])} ~ {law!r}")
    read_likelihood(likelihood)  # refuses too many parameters before any rows are read
    density = PriorDensity.of(likelihood.parameters, parts)
    text = (
        "; ".join(x for x in shown if x != "1")
        if density.functions
        else str(without_ones(density.formula))
    )
    return NumericalPrior(likelihood, density, text)
