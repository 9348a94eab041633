"""Recognise a regression by its form, however it is written.

In each form the log likelihood is concave in the coefficients, at any value of the one further
unknown that it may have: a spread, a shape, or a negative binomial's r.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from exactbayes.families import Family
from exactbayes.families.base import role_name
from exactbayes.families.censored import Censored
from exactbayes.families.composed import Composed
from exactbayes.families.held import Held
from exactbayes.families.regression import Regression
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.exponentials import complement, log_of
from exactbayes.formulas.linear import Linear, linear_terms
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
    walk,
)

Noise = Literal["logistic", "normal", "least", "greatest"]
Kind = Literal["binomial", "Poisson", "negative binomial", "gamma", "location-scale"]
_ZERO = Number(0.0)


class _LocationScale(NamedTuple):
    noise: Noise
    # Whether it is the log of the response that has a location and a scale.
    is_logged: bool


# "least" and "greatest" are the two extreme-value distributions.
_LOCATION_SCALE = {
    "Normal": _LocationScale("normal", False),
    "LogNormal": _LocationScale("normal", True),
    "Weibull": _LocationScale("least", True),
    "Exponential": _LocationScale("least", True),
    "Logistic": _LocationScale("logistic", False),
    "LogLogistic": _LocationScale("logistic", True),
    "Gumbel": _LocationScale("greatest", False),
}
# The log of the scale, as a multiple of the log of each argument that can give it.
_SPREADS = {"sigma": 1.0, "variance": 0.5, "precision": -0.5, "scale": 1.0, "shape": -1.0}

# Default priors of r and of a gamma's shape, and the names of their rules. Under the first, 1/√r is
# Exponential(1): that is the rates' sd over their mean, and it is 0 for Poisson counts.
_EXTRA_PRIORS = {
    "negative binomial": ("exp(-1 / sqrt(x)) / x**1.5", "weakly informative"),
    "gamma": ("sqrt(polygamma(1, x) - 1 / x)", "reference"),
}


@dataclass(frozen=True, eq=False)
class Form:
    """Formulas are in the roles. An unknown in `logged` enters through its log."""

    kind: Kind
    noise: Noise
    # For a negative binomial it is log(mean / r), and for a gamma −log(mean). It may hold `extra`.
    predictor: Linear
    # The log of the scale, of r, or of a gamma's shape.
    spread: Linear
    extra: str | None
    logged: frozenset[str]
    is_response_logged: bool = False

    @property
    def coefficients(self) -> tuple[str, ...]:
        return tuple(x for x in self.predictor if x not in (None, self.extra) and x is not None)

    @property
    def names(self) -> tuple[str, ...]:
        return self.coefficients if self.extra is None else (*self.coefficients, self.extra)

    @property
    def power(self) -> float:
        """The scale, or r, is the exponential of this times the extra unknown or its log."""
        return 0.0 if self.extra is None else float(evaluate(self.spread[self.extra], {}))

    def default_prior(self) -> tuple[Expression, str] | None:
        """Where r or a gamma's shape is an unknown. The coefficients are flat."""
        if self.kind not in _EXTRA_PRIORS or self.extra not in self.logged or self.power != 1:
            return None
        text, rule = _EXTRA_PRIORS[self.kind]
        own = substitute(parse_formula(text), {"x": Name(str(self.extra))})
        flat = (Apply("/", (ONE, Name(x))) for x in self.coefficients if x in self.logged)
        return joined("*", [own, *flat]), rule


def argument(family: Family, keyword: str) -> Expression:
    """One of a catalogued family's arguments, in the unknowns and the roles."""
    return family.in_unknowns(family.catalogued.in_roles(Name(keyword)))


@lru_cache(maxsize=64)
def form_of(family: Family) -> Form | None:
    reader = _Reader(family) if isinstance(family, Held) else None
    unknowns, family = family.parameters, family.whole if isinstance(family, Held) else family
    whole = family.whole if isinstance(family, Censored) else family
    if not isinstance(whole, Composed | Regression):
        return None
    form = (reader or _Reader(whole)).form()
    if form is None or set(form.names) != set(unknowns) or not form.coefficients:
        return None
    if not isinstance(family, Censored):
        return form
    # Of truncated rows, only those that enter late under a Weibull hazard are known to be concave.
    is_late_entry = form.noise == "least" and family.ends is None
    is_late_entry &= family.window is None or family.window.upper == Number(np.inf)
    return form if form.kind == "location-scale" and (is_late_entry or not family.window) else None


class _Reader:
    def __init__(self, family: Family) -> None:
        self._family, self._unknowns = family, family.parameters
        self._positive = {name for name, x in family.likelihood.parameters if x.lower >= 0}
        self._logged: set[str] = set()
        self._plain: set[str] = set()

    def form(self) -> Form | None:
        name = type(self._family.catalogued).__name__
        if name in ("Bernoulli", "Binomial"):
            for noise, formula in self._links(self._argument("p")):
                if predictor := self._linear(formula):
                    return self._made("binomial", noise, predictor, {None: _ZERO})
        if name == "Poisson":
            predictor = self._linear(self._log(self._argument("rate")))
            return self._made("Poisson", "least", predictor, {None: _ZERO})
        if name == "NegativeBinomial":
            p, size = self._argument("p"), self._linear(self._log(self._argument("r")))
            predictor = self._linear(self._log(Apply("/", (complement(p), p))))
            return self._made("negative binomial", "logistic", predictor, size)
        if name == "Gamma":
            shape, keyword = self._argument("shape"), self._family.catalogued.arguments[1].keyword
            rate = self._argument(keyword)
            rate = rate if keyword == "rate" else Apply("/", (ONE, rate))
            predictor = self._linear(self._log(Apply("/", (rate, shape))))
            return self._made("gamma", "least", predictor, self._linear(self._log(shape)))
        return self._location_scale(*_LOCATION_SCALE[name]) if name in _LOCATION_SCALE else None

    def _location_scale(self, noise: Noise, is_logged: bool) -> Form | None:
        keywords = [x.keyword for x in self._family.catalogued.arguments]
        if keywords[0] in ("mu", "loc"):
            location: Expression | None = self._argument(keywords.pop(0))
        else:
            own = keywords.pop()
            location = _scaled(self._log(self._argument(own)), -1.0 if own == "rate" else 1.0)
        spread: Expression | None = _ZERO
        for keyword in keywords:
            spread = _scaled(self._log(self._argument(keyword)), _SPREADS[keyword])
        predictor, log_scale = self._linear(location), self._linear(spread)
        if predictor and log_scale and (predictor.keys() & log_scale.keys()) - {None}:
            return None
        return self._made("location-scale", noise, predictor, log_scale, is_logged)

    def _made(
        self,
        kind: Kind,
        noise: Noise,
        predictor: Linear | None,
        spread: Linear | None,
        is_logged: bool = False,
    ) -> Form | None:
        if predictor is None or spread is None or self._logged & self._plain:
            return None
        extras = [x for x in spread if x is not None]
        if extras[1:] or (extras and names_in(spread[extras[0]])):
            return None
        if extras and kind != "location-scale" and names_in(spread.get(None, _ZERO)):
            return None
        extra = extras[0] if extras else None
        return Form(kind, noise, predictor, spread, extra, frozenset(self._logged), is_logged)

    def _argument(self, keyword: str) -> Expression:
        """With each role that is a plain number replaced by it."""
        numbers = {
            role_name(role): Number(float(evaluate(x, {})))
            for role, x in self._family.formulas.items()
            if not names_in(x)
        }
        return substitute(argument(self._family, keyword), numbers)

    def _log(self, formula: Expression | None) -> Expression | None:
        return None if formula is None else log_of(formula, self._unknowns)

    def _links(self, p: Expression) -> list[tuple[Noise, Expression | None]]:
        """For each noise, the η for which p = P(noise < η)."""
        q = complement(p)
        return [
            ("logistic", self._log(Apply("/", (p, q)))),
            ("normal", _inside_normal_cdf(self._log(p))),
            ("normal", _scaled(_inside_normal_cdf(self._log(q)), -1.0)),
            ("least", self._log(_scaled(self._log(q), -1.0))),
            ("greatest", _scaled(self._log(_scaled(self._log(p), -1.0)), -1.0)),
        ]

    def _linear(self, formula: Expression | None) -> Linear | None:
        if formula is None:
            return None
        logs = {Apply("log", (Name(x),)): x for x in self._positive}
        logged = {
            logs[x]
            for x in walk(formula)
            if isinstance(x, Apply) and x.operator == "log" and x in logs
        }
        plain = set(names_in(_without_logs(formula, logged, _ZERO))) & set(self._unknowns)
        known = set(names_in(formula)) - set(self._unknowns)
        if (terms := linear_terms(_without_logs(formula, logged, None), known)) is not None:
            self._logged |= logged
            self._plain |= plain
        return terms


def _without_logs(node: Expression, names: Collection[str], by: Expression | None) -> Expression:
    """Replace the log of each of these names, by the name itself if `by` is None."""
    match node:
        case Apply("log", (Name(name) as inner,)) if name in names:
            return inner if by is None else by
        case Apply(operator, operands):
            return Apply(operator, tuple(_without_logs(x, names, by) for x in operands))
    return node


def _scaled(formula: Expression | None, factor: float) -> Expression | None:
    return formula if formula is None or factor == 1 else Apply("*", (Number(factor), formula))


def _inside_normal_cdf(log: Expression | None) -> Expression | None:
    match log:
        case Apply("log", (Apply("normal_cdf", (inner,)),)):
            return inner
    return None
