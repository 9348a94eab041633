"""The closed form: the prior's hyperparameters take in the statistics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from exactbayes.data.totals import Totals
from exactbayes.distributions import Continuous, Distribution
from exactbayes.distributions.batch import Shape
from exactbayes.families.base import ConjugateForm, Values
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior
from exactbayes.priors.conjugate.mixture import under
from exactbayes.priors.parsing.factors import Factor, numerical_prior
from exactbayes.statistics import Statistics


@dataclass(frozen=True, eq=False)
class Conjugate(Method):
    prior: ConjugatePrior[Any]

    @property
    def route(self) -> str:
        return "closed form" if self.prior.is_exact else "closed-form approximation"

    @property
    def reducer(self) -> ConjugateForm:
        form = self.family.conjugate_form
        assert form is not None
        return form

    @property
    def is_quick(self) -> bool:
        return True

    @property
    def conjugate_prior(self) -> ConjugatePrior[Any]:
        return self.prior

    def by_quadrature(self) -> Method:
        from exactbayes.inference.methods.quadrature import Quadrature

        prior, given = self.prior, self.prior.as_argument("")
        is_joint = not isinstance(given, Continuous)
        factor: Factor = parse_formula(prior.formula()) if is_joint else (given, prior.names)
        return Quadrature(self.family, numerical_prior([factor], self.family), self.choice)

    def fitted_to(self, totals: Totals) -> Self:
        self.prior.require_match(totals.statistics)
        return self

    def solve(self, statistics: Statistics, evidence: Statistics | None = None) -> "_Updated":
        return _Updated(self, statistics, evidence)

    def with_weak_prior(self, statistics: Statistics) -> Method:
        if self.choice.given is None or (default := self.family.conjugate) is None:
            return self
        return replace(self, prior=default.over_range_of(self.prior.update(statistics)))


@dataclass(frozen=True, eq=False)
class _Updated(Solution):
    method: Conjugate
    statistics: Statistics
    evidence: Statistics | None

    @cached_property
    @np.errstate(all="ignore")
    def posterior(self) -> ConjugatePrior[Any]:
        if self.evidence is None:
            return self.method.prior.update(self.statistics)
        return self.method.prior.update_as_if(self.statistics, self.evidence)

    def is_proper(self) -> Any:
        return self.posterior.is_proper()

    def reasons(self) -> list[tuple[Array, str]]:
        faults, statistics = self.posterior.faults(), self.statistics
        if not any(fault.short for fault in faults):
            return [(np.atleast_1d(fault.where), fault.symptom) for fault in faults]
        return [
            (
                np.atleast_1d(fault.where & fits),
                f"with {lack}, its mass is infinite as {fault.symptom}",
            )
            for fault in faults
            for lack, fits in {
                "no rows": statistics.n == 0,
                **self.method.reducer.shortfalls(fault.short, statistics),
            }.items()
        ]

    def remedy(self) -> str:
        return self.posterior.remedy()

    def error(self) -> Array:
        return np.where(self.is_proper(), 0.0, np.nan)[()]

    def marginals(self) -> dict[str, Any]:
        return self.posterior.marginals()

    def component_names(self) -> tuple[str, ...]:
        return self.posterior.component_names()

    def components(self) -> dict[str, Distribution]:
        return self.posterior.components()

    def stacked_components(self) -> Distribution | None:
        return self.posterior.stacked_components()

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        return self.posterior.sample(shape, rng)

    def log_evidence(self) -> Array:
        return self.method.prior.log_evidence(self.statistics)

    @np.errstate(all="ignore")
    def likelihood_over_posterior(self) -> tuple[dict[str, Array], Array]:
        # As a prior the posterior is proper, so Bayes's theorem gives the likelihood at any point.
        once, dists = self.posterior, self.posterior.marginals()
        if not all(isinstance(x, Continuous) for x in dists.values()):
            return super().likelihood_over_posterior()
        point = {name: x.median() for name, x in dists.items()}
        joint: Any = once.joint()
        parts = _scalars(joint)
        at = np.stack([x.median() for x in parts], -1)
        # Each parameter is a monotone function of one of the joint distribution's variables.
        log_jacobian = sum(x.log_density(point[name]) for name, x in dists.items())
        log_jacobian -= sum(x.log_density(x.median()) for x in parts)
        at = at[..., 0] if isinstance(joint, Distribution) else at
        twice: Any = once.update(self.statistics).joint()
        log_likelihood = once.log_evidence(self.statistics) + twice.logpdf(at) - joint.logpdf(at)
        return point, log_likelihood - (joint.logpdf(at) + log_jacobian)

    def predictive(self, values: Values) -> Distribution:
        family = self.method.family.for_new_rows
        form = family.conjugate_form
        assert form is not None
        if named := under(self.posterior, lambda member: form.predictive(member, values)):
            return cast(Distribution, named)
        from exactbayes.inference.methods.predictives import by_conjugate_evidence

        return by_conjugate_evidence(family, form, self.method.prior, self.statistics, values)

    def of_formula(self, formula: Expression) -> Distribution | None:
        from exactbayes.inference.functions.conjugate import of_rule

        if len(names_in(formula)) == 1:
            return None
        return under(self.posterior, lambda rule: of_rule(rule, str(formula), formula))  # type: ignore[no-any-return]

    def through_rule(self, distribution: Callable[[Any], Distribution]) -> Distribution:
        return cast(Distribution, under(self.posterior, distribution))


def _scalars(joint: Any) -> list[Distribution]:
    if isinstance(joint, Distribution):
        return [joint]
    return [x for part in joint.marginals() for x in _scalars(part)]
