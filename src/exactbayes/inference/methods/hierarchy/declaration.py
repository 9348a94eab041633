"""A population as it is written, such as `p ~ Beta(a, b)`, checked against the model."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from exactbayes.errors import ModelError, closest, quote
from exactbayes.families import Family
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.parser import Call, parse_formula, parse_model
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import (
    Apply,
    Expression,
    Name,
    Number,
    columns_in,
    indicators_in,
    names_in,
)
from exactbayes.integration.kernels import At
from exactbayes.numerics.arrays import Floats
from exactbayes.priors import BetaPrior, GammaPrior, NormalGammaPrior, NormalPrior
from exactbayes.priors.hierarchical import HIERARCHICAL, Hierarchical

Rule = BetaPrior | GammaPrior | NormalPrior | NormalGammaPrior
Link = Literal["", "logit", "log"]

POSITIVE, UNIT, REAL = Support(0.0, np.inf), Support(0.0, 1.0), Support(-np.inf, np.inf)
# Each argument's keywords, with the power of each that is the first.
_KEYWORDS = {
    "Beta": ({"a": 1.0}, {"b": 1.0}),
    "Gamma": ({"shape": 1.0}, {"rate": 1.0, "scale": -1.0}),
    "Normal": (
        {"mu": 1.0, "mean": 1.0},
        {"sigma": 1.0, "sd": 1.0, "variance": 0.5, "precision": -0.5},
    ),
}
_MOST_COEFFICIENTS = 20


class Positive(NamedTuple):
    """A power of an unknown, or of a number."""

    base: str | float
    power: float = 1.0

    @property
    def name(self) -> str | None:
        return self.base if isinstance(self.base, str) else None

    def log(self, at: At) -> Floats:
        log = at[self.base].log if isinstance(self.base, str) else np.log(self.base)
        return np.asarray(log if self.power == 1 else self.power * log)

    def __str__(self) -> str:
        shown = str(Name(self.base) if isinstance(self.base, str) else Number(self.base))
        return shown if self.power == 1 else f"{shown}**{self.power:g}"


@dataclass(frozen=True)
class Declaration:
    text: str
    rule: Rule
    kind: str
    link: Link = ""
    # A beta's or a gamma's two, or a normal's spread. A beta in terms of its mean has its total.
    arguments: tuple[Positive, ...] = ()
    beta_mean: str | None = None
    # A normal's mean: each coefficient's factor, and under None the part that is known.
    terms: tuple[tuple[str | None, Expression], ...] = ()

    @property
    def parameter(self) -> str:
        return self.rule.names[0]

    @property
    def shared(self) -> Positive | None:
        """The standard deviation of the rows, if it is unknown."""
        if not isinstance(self.rule, NormalGammaPrior):
            return None
        return Positive(self.rule.spread.name, -0.5 / self.rule.spread.power)

    @property
    def parameter_formula(self) -> Expression:
        """In terms of x, which is the chance, the rate or the mean."""
        rule, text = self.rule.mean if isinstance(self.rule, NormalGammaPrior) else self.rule, "x"
        if isinstance(rule, BetaPrior):
            text = {"odds": "x / (1 - x)", "log-odds": "logit(x)"}.get(rule.link, text)
        elif isinstance(rule, GammaPrior):
            text = text if rule.power == 1 else f"x**({rule.power!r})"
            text = f"log({text})" if rule.logged else text
        elif rule.exponentiated:
            text = "exp(x)"
        return parse_formula(text)

    @property
    def coefficients(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.terms if name is not None)

    @property
    def ranges(self) -> dict[str, Support]:
        """Of everything that the groups share."""
        positive = (x.name for x in (*self.arguments, self.shared) if x and x.name)
        mean = {self.beta_mean: UNIT} if self.beta_mean else {}
        return mean | dict.fromkeys(self.coefficients, REAL) | dict.fromkeys(positive, POSITIVE)

    @property
    def traits(self) -> tuple[Expression, ...]:
        """The formulas of columns that describe a group."""
        return tuple(dict.fromkeys(x for _, x in self.terms if names_in(x)))


def declared(given: Hierarchical, family: Family) -> Declaration:
    rule = family.conjugate
    if not isinstance(rule, Rule) or (isinstance(rule, NormalGammaPrior) and rule.spread.logged):
        raise ModelError(
            f"there is no hierarchical prior for {family}. It needs one unknown with a beta, gamma "
            "or normal conjugate prior, as in Binomial(n, p), Poisson(rate * hours) or "
            "Normal(theta, se), or else Normal(theta, sigma). Columns that describe a group go in "
            "the prior, as in 'theta ~ Normal(b0 + b1*x, tau)'."
        )
    is_default = given.population == HIERARCHICAL
    text = _conjugate_text(rule, family) if is_default else given.population
    try:
        model = parse_model(text)
    except ModelError as error:
        raise ModelError(
            f"the prior is read as a population, since it has a ~, but {error}"
        ) from None
    call, sides = model.call, _sides(rule)
    link = next((x for x, side in sides.items() if _is_same(side, model.left)), None)
    if link is None or call.name != ("Normal" if link else _kind(rule)):
        linked = [f"'{side} ~ Normal(mu, tau)'" for x, side in sides.items() if x]
        _refuse(text, f"Write {' or '.join([repr(_conjugate_text(rule, family)), *linked])}")
    first, second = _arguments(call, text)
    if call.name == "Gamma" and call.positional[1:]:  # Some read it as a scale, so it is named.
        model = model._replace(call=Call("Gamma", call.positional[:1], {"rate": second[0]}))
    found: dict[str, Any]
    if call.name == "Normal":
        terms = _mean(first[0], () if is_default else given.columns, text)
        found = {"terms": terms, "arguments": (_positive(*second, text),)}
    elif call.name == "Beta" and (pair := _mean_and_total(first[0], second[0])):
        found = {"beta_mean": pair[0], "arguments": (Positive(pair[1]),)}
    else:
        found = {"arguments": (_positive(*first, text), _positive(*second, text))}
    result = Declaration(str(model), rule, call.name, link, **found)
    _require_usable(result, family, () if is_default else given.columns)
    return result


@np.errstate(all="ignore")
def _is_same(side: Expression, left: tuple[Expression, ...]) -> bool:
    """However it is spelt, as 1/s or as s**(-1)."""
    if len(left) > 1 or names_in(*left) != names_in(side):
        return False
    at = dict.fromkeys(names_in(side), np.array([0.13, 0.4, 0.77]))
    return bool(np.allclose(evaluate(side, at), evaluate(left[0], at), 1e-12, 0))


def _kind(rule: Rule) -> str:
    return {BetaPrior: "Beta", GammaPrior: "Gamma"}.get(type(rule), "Normal")


def _sides(rule: Rule) -> dict[Link, Expression]:
    """What may stand on the left: the conjugate population's variable, and a link of it."""
    name, own = Name(rule.names[0]), str(Name(rule.names[0]))
    link: Link = ""
    if isinstance(rule, BetaPrior):
        own = {"odds": f"{name}/(1 + {name})", "log-odds": f"logistic({name})"}.get(rule.link, own)
        link = "logit" if rule.link == "probability" else ""
    elif isinstance(rule, GammaPrior):
        own = rule.show_rate()
        link = "log" if rule.power == 1 and not rule.logged else ""
    elif (rule.mean if isinstance(rule, NormalGammaPrior) else rule).exponentiated:
        own = f"log({name})"
    sides: dict[Link, str] = {link: f"{link}({name})", "": own}
    return {key: parse_formula(x) for key, x in sides.items()}


def _conjugate_text(rule: Rule, family: Family) -> str:
    usual = {"Beta": ("a", "b"), "Gamma": ("a", "b"), "Normal": ("mu", "tau")}[_kind(rule)]
    first, second = (f"{x}0" if x in family.parameters else x for x in usual)
    return (
        f"{_sides(rule)['']} ~ {_kind(rule)}({first}, {'rate=' * (_kind(rule) == 'Gamma')}{second})"
    )


def _arguments(call: Call, text: str) -> list[tuple[Expression, float]]:
    """Each with the power of it that is wanted. A gamma's second is its rate."""
    slots = _KEYWORDS[call.name]
    found = [(x, 1.0) for x in call.positional]
    for keywords in slots[len(found) :]:
        found += [(x, keywords[k]) for k, x in call.keywords.items() if k in keywords][:1]
    if not len(found) == len(call.arguments) == 2:
        shown = " and ".join(" or ".join(x) for x in slots)
        _refuse(text, f"A {call.name} population takes two arguments: {shown}")
    return found


def _positive(formula: Expression, power: float, text: str) -> Positive:
    if isinstance(formula, Name):
        return Positive(formula.name, power)
    with np.errstate(all="ignore"):
        value = np.nan if names_in(formula) else float(evaluate(formula, {}))
    if not 0 < value < np.inf:
        _refuse(
            text,
            f"Its argument {formula} must be one unknown or a positive number. A beta may also be "
            "written in its mean and total, as Beta(m*k, (1 - m)*k)",
        )
    return Positive(value, power)


def _mean_and_total(a: Expression, b: Expression) -> tuple[str, str] | None:
    match a, b:
        case Apply("*", (Name(x), Name(y))), Apply("*", factors) if x != y:
            for mean, total in ((x, y), (y, x)):
                if set(factors) == {parse_formula(f"1 - {Name(mean)}"), Name(total)}:
                    return mean, total
    return None


def _mean(
    formula: Expression, columns: tuple[str, ...], text: str
) -> tuple[tuple[str | None, Expression], ...]:
    known = {*columns, *(x.name for x in indicators_in(formula))}
    if (terms := linear_terms(formula, known)) is None:
        near = (closest(x, columns, 0.7) for x in names_in(formula) if x not in known)
        hint = next((f". Did you mean the column {quote(x)}?" for x in near if x), "")
        _refuse(text, f"Its mean must be a sum of unknowns times columns, as b0 + b1*x is{hint}")
    for name in terms:
        if name and (element := Name(name).element) and element[1] in columns:
            example = f"{element[0]}*({Name(element[1])} == 'label')"
            _refuse(text, f"In place of {name}, write a term for each label, as in {example}")
    return tuple(terms.items())


def _require_usable(found: Declaration, family: Family, columns: tuple[str, ...]) -> None:
    names = [*found.coefficients, *(x.name for x in found.arguments if x.name)]
    names += [found.beta_mean] if found.beta_mean else []
    for name in names:
        if name in family.parameters or names.count(name) > 1:
            _refuse(found.text, f"The name {quote(name)} has two meanings. Rename one")
    if found.kind == "Normal" and (spread := found.arguments[0].name) in columns:
        _refuse(
            found.text, f"Its spread {quote(spread)} is a column; it must be one for all groups"
        )
    if not names:
        _refuse(found.text, "It has no unknown. For a fixed prior, leave out the part up to the ~")
    if len(found.coefficients) > _MOST_COEFFICIENTS:
        _refuse(found.text, f"Its mean may have at most {_MOST_COEFFICIENTS} coefficients")
    if used := set(columns_in(*found.traits)) & set(family.observation_columns):
        _refuse(found.text, f"Its mean uses {quote(min(used))}, which is what the model explains")
    if found.link and len(found.coefficients) > 1:
        _refuse(
            found.text,
            f"On the {found.link} scale its mean may have one unknown. For more, give each "
            "group's estimate and standard error to 'y ~ Normal(theta, se)'",
        )


def _refuse(text: str, advice: str) -> NoReturn:
    stop = "" if advice.endswith("?") else "."
    raise ModelError(f"the population {quote(text)} cannot be fitted. {advice}{stop}")
