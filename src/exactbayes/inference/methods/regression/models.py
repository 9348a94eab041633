"""Which models weighted points can be trusted with, and how their rows become targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from exactbayes.errors import ModelError, listed
from exactbayes.families import Family
from exactbayes.families.base import role_name
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.families.forms import Form, form_of
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.separation import Separated
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
)
from exactbayes.inference.methods.quadrature import FormulaReducer
from exactbayes.inference.methods.regression.formula_density import FormulaDensity, RowFormula
from exactbayes.inference.methods.regression.likelihood import Likelihood
from exactbayes.inference.methods.regression.linear import LinearTarget
from exactbayes.inference.methods.regression.priors import Priors
from exactbayes.inference.methods.regression.rows import Table
from exactbayes.inference.methods.regression.searched import SearchedTarget
from exactbayes.inference.methods.regression.target import Target
from exactbayes.integration.likelihood_kernel import bounded_density, fixed_ends, read_likelihood
from exactbayes.integration.terms import writer_for
from exactbayes.numerics.arrays import Array
from exactbayes.priors.density import PriorDensity
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.design import DesignPrior
from exactbayes.priors.product import parts_of
from exactbayes.statistics.summaries import Summaries

MOST_COEFFICIENTS = 30
_MCMC = "use MCMC, as in PyMC, NumPyro or Stan"
_EXAMPLES = {
    "Bernoulli": "Bernoulli(logistic(a + b*x))",
    "Binomial": "Binomial(n, logistic(a + b*x))",
    "Poisson": "Poisson(exp(a + b*x))",
    "NegativeBinomial": "NegativeBinomial(r, r/(r + exp(a + b*x)))",
    "Gamma": "Gamma(shape=k, rate=k/exp(a + b*x))",
    "Weibull": "Weibull(shape=k, scale=exp(a + b*x))",
}
# The roles, besides those in the formulas, that a regression reads of each row.
_ROW_ROLES = ("x", "n", "observed", "entry", "row end", "row above", "row below", "row between")


class Model(Protocol):
    @property
    def reducer(self) -> FormulaReducer: ...

    @property
    def remedy(self) -> str:
        """For an improper posterior."""

    def targets(self, statistics: Summaries) -> list[Target]: ...


def require_reach(family: Family) -> None:
    """Refuse what no prior would let be integrated."""
    count, form = len(family.parameters), form_of(family)
    if form is None and count > 3:
        names = listed([str(Name(x)) for x in family.parameters])
        example = _EXAMPLES.get(type(family.catalogued).__name__)
        raise ModelError(
            f"the model has {count} unknowns, {names}, and is not a "
            "regression that has one mode by its form, such as a logistic, probit, Poisson, "
            "negative-binomial, gamma, Weibull, log-normal or normal one with a linear predictor. "
            f"Any other model may have three. Fix some at known values, or {_MCMC}."
            + f" This family's regression is written as {example}."
            * bool(example)
        )
    if form is not None and len(form.coefficients) > MOST_COEFFICIENTS:
        raise ModelError(
            f"the model has {len(form.coefficients)} coefficients, and without a closed form it "
            f"may have {MOST_COEFFICIENTS}. Leave terms out, merge rare labels, or {_MCMC}."
        )


def model_for(family: Family, prior: DensityPrior) -> Model | None:
    """None where quadrature serves."""
    require_reach(family)
    if (form := form_of(family)) is not None:
        linear = LinearModel(family, form, prior)
        if (fault := linear.fault()) is None:
            return linear
        if len(family.parameters) > 3:
            raise ModelError(
                f"{fault}, so the posterior may have modes that cannot all be found. Give each "
                f"coefficient a distribution of its own or 'flat', or {_MCMC}."
            )
    try:
        if isinstance(family.for_new_rows, DerivedFamily) or family.conjugate is not None:
            read_likelihood(family.bound_likelihood)
            return None
    except ModelError:  # Quadrature takes three unknowns only if one enters simply.
        pass
    return SearchedModel(family, prior)


@dataclass(frozen=True, eq=False)
class LinearModel:
    family: Family
    form: Form
    prior: DensityPrior

    @cached_property
    def reducer(self) -> FormulaReducer:
        formulas = self.family.formulas
        used = names_in(*self.form.predictor.values(), *self.form.spread.values())
        roles = (role for role in formulas if role in _ROW_ROLES or role_name(role) in used)
        kept = tuple(role_name(role) for role in roles if names_in(formulas[role]))
        return FormulaReducer(Separated((), (), (), (), ()), formulas, kept)

    @property
    def _has_jeffreys(self) -> bool:
        """Whether the prior depends on the coefficients. For a location, Jeffreys's is flat."""
        is_location = self.form.kind in ("location-scale", "gamma")
        return isinstance(self.prior, DesignPrior) and not is_location

    @cached_property
    def priors(self) -> Priors:
        form, density = self.form, self.prior.density
        if isinstance(self.prior, DesignPrior):
            # Jeffreys's prior is the same in any coordinates, so it is written anew in the form's.
            factors: list[Expression] = [
                Apply("/", (ONE, Name(x))) for x in form.names if x in form.logged
            ]
            if form.extra and any(
                form.extra in x.names and x.names[1:] for x in self.prior.design.blocks
            ):
                power, extra = Number(-form.power * len(form.coefficients)), Name(form.extra)
                is_logged = form.extra in form.logged
                factors.append(
                    Apply("**", (extra, power))
                    if is_logged
                    else Apply("exp", (Apply("*", (power, extra)),))
                )
            density = PriorDensity(density.ranges, joined("*", factors), ())
        return Priors(parts_of(density), form.names, form.logged)

    @np.errstate(all="ignore")
    def fault(self) -> str | None:
        """What about the prior leaves the form's promise of one mode void."""
        width = len(self.form.coefficients)
        if self.form.kind == "gamma" and self.form.extra and isinstance(self.prior, DesignPrior):
            return "Jeffreys's prior, which is not the default here, ties the shape to the design"
        for k, single in self.priors.singles.items():
            if (
                k < width
                and single.bulge
                and single.infinite_end is None
                and not single.part.is_proper()
            ):
                return f"the prior of {Name(self.form.names[k])} is improper and not log-concave"
        if self.priors.tied and not self.priors.are_tied_normally(width):
            return "the prior ties coefficients together, and not as a normal does"
        return None

    @property
    def remedy(self) -> str:
        proper = (
            "Give each unknown a proper prior, or leave out the terms that the rows cannot tell"
        )
        has_default = self.form.kind in ("binomial", "Poisson") and not self._has_jeffreys
        return f"{proper}." + " Jeffreys's prior, the default, survives separation." * has_default

    @cached_property
    def _columns(self) -> dict[str, str]:
        roles = {role_name(role): x for role, x in self.family.formulas.items()}

        def shown(factor: Expression) -> str:
            parts = [substitute(Name(x), roles) for x in names_in(factor)]
            return " * ".join(map(str, parts)) or "the intercept"

        names = (x for x in self.family.parameters if x in self.form.coefficients)
        return {name: shown(self.form.predictor[name]) for name in names}

    def targets(self, statistics: Summaries) -> list[Target]:
        form, formulas = self.form, self.family.formulas.items()
        numbers = {role_name(role): evaluate(x, {}) for role, x in formulas if not names_in(x)}
        found: list[Target] = []
        for weight, columns in _by_group(statistics):
            rows = Table(form, {**numbers, **columns}, weight).rows()
            likelihood = Likelihood(rows, len(form.coefficients), form.power, self._has_jeffreys)
            found.append(
                LinearTarget(
                    form, likelihood, self.priors, self._columns, np.zeros(len(form.names))
                )
            )
        return found


@dataclass(frozen=True, eq=False)
class SearchedModel:
    """Any model of three unknowns."""

    family: Family
    prior: DensityPrior

    @property
    def remedy(self) -> str:
        ties = (
            " Tied rows do this to a Student's t whose degrees of freedom may be near 0: keep them "
            "away from it, as with Uniform(1, 100)."
        )
        is_student = type(self.family.catalogued).__name__ == "StudentT"
        return "Give each unknown a proper prior, or add rows." + ties * is_student

    @cached_property
    def _formula(self) -> RowFormula:
        likelihood = self.family.bound_likelihood
        known = {likelihood.variable: fixed_ends(likelihood), **dict(likelihood.constants)}
        writer = writer_for(dict(likelihood.parameters), known)
        return RowFormula(bounded_density(likelihood, likelihood.names), writer)

    @cached_property
    def reducer(self) -> FormulaReducer:
        design = self.prior.design.roles if isinstance(self.prior, DesignPrior) else ()
        used = (*names_in(self._formula.density), *design)
        kept = tuple(x for x in map(role_name, self.family.formulas) if x in used)
        return FormulaReducer(Separated((), (), (), (), ()), self.family.formulas, kept)

    def targets(self, statistics: Summaries) -> list[Target]:
        ranges = dict(self.family.likelihood.parameters)
        logged = [name for name, x in ranges.items() if x[:2] == (0, np.inf)]
        priors = Priors(parts_of(self.prior.density), tuple(ranges), logged)
        design = self.prior.design if isinstance(self.prior, DesignPrior) else None
        return [
            SearchedTarget(FormulaDensity.of(self._formula, weight, columns, priors, design))
            for weight, columns in _by_group(statistics)
        ]


def _by_group(statistics: Summaries) -> Iterator[tuple[Array, dict[str, Array]]]:
    group, weight, columns = statistics.rows()
    if np.size(statistics.n) == 1:
        yield weight, columns
        return
    order = np.argsort(group, kind="stable")
    ends = np.searchsorted(group[order], np.arange(np.size(statistics.n) + 1))
    for own in map(order.__getitem__, map(slice, ends[:-1], ends[1:])):
        yield weight[own], {name: x[own] for name, x in columns.items()}
