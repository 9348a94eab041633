"""A predictive that has no name: the evidence with one more row, over the evidence without it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.distributions.computed.integrated_counts import IntegratedCounts
from exactbayes.errors import ModelError
from exactbayes.families import Family
from exactbayes.families.base import ConjugateForm, Values, role_name
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import ONE, names_in
from exactbayes.integration.kernels import At, Gap, Kernel, formula_kernel
from exactbayes.integration.lifetimes import Lifetime
from exactbayes.integration.likelihood_kernel import bounded_density, fixed_ends
from exactbayes.integration.marginal import Marginal
from exactbayes.integration.nested import Axis, Problem
from exactbayes.integration.posterior import Solution
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Statistics, Term
from exactbayes.statistics.array_rows import ArrayRows


class _SingleRows(ArrayRows):
    def are_small(self, counts: Term) -> bool:
        """Sums over counts look between the integers, where a table of factorials cannot."""
        return False


@dataclass(frozen=True, eq=False)
class _ConjugateEvidence:
    """The kernel of a new row under a closed-form posterior."""

    family: Family
    form: ConjugateForm
    prior: ConjugatePrior[Any]
    statistics: Statistics

    def log(self, at: At, group: Array) -> tuple[Array, Array]:
        values = {
            role: at[role_name(role)].value if role_name(role) in at else 1.0
            for role in self.family.formulas
        }
        row = self.form.reduce(
            _SingleRows(group.size, np.arange(group.size), group.size, None), values
        )
        log = self.prior.update(self.statistics.map(lambda x: x[group])).log_evidence(row)
        return log, np.nan_to_num(
            1e-15 * (np.abs(log) + np.abs(getattr(row, "log_constant", 0))), posinf=0
        )

    def limits(self, names: Collection[str]) -> list[Gap]:
        return []

    def hints(self, name: str) -> Array:
        return np.empty((1, 0))


def by_conjugate_evidence(
    family: Family,
    form: ConjugateForm,
    prior: ConjugatePrior[Any],
    statistics: Statistics,
    values: Values,
) -> Distribution:
    likelihood = family.likelihood
    ranges = {likelihood.variable: fixed_ends(likelihood), **dict(likelihood.constants)}
    inside = formula_kernel(
        bounded_density(replace(likelihood, density=ONE), tuple(ranges)), ranges
    )
    posterior = Problem({}, [_ConjugateEvidence(family, form, prior, statistics), inside])
    return _of_new_row(family, posterior, [], np.zeros(np.shape(statistics.n)), values)


def by_integration(
    family: Family, solution: Solution, groups: tuple[int, ...], values: Values
) -> Distribution:
    if len(solution.names) > 2:
        raise ModelError(
            "a predictive over three parameters needs four nested integrals, which is too "
            "slow. Draw the parameters with sample(), and simulate new rows from those."
        )
    likelihood, tail = family.likelihood, family.survival()
    ranges = {likelihood.variable: fixed_ends(likelihood)}
    ranges |= [*likelihood.parameters, *likelihood.constants]
    row = formula_kernel(bounded_density(likelihood, tuple(ranges)), ranges)
    joint = Problem(solution.problem.axes, [*solution.problem.kernels, row])
    survival = formula_kernel(tail, ranges) if tail is not None and solution.names[1:] else None
    log_mass = solution.log_mass.reshape(groups)
    return _of_new_row(family, joint, list(solution.names), log_mass, values, survival)


def _of_new_row(
    family: Family,
    joint: Problem,
    parameters: list[str],
    log_mass: Array,
    values: Values,
    survival: Kernel | None = None,
) -> Distribution:
    """The marginal of the row in `joint`, whose mass in each group is exp(`log_mass`)."""
    likelihood = family.likelihood
    x, support = likelihood.variable, fixed_ends(likelihood)
    groups = np.arange(log_mass.size).reshape(log_mass.shape)
    group, *columns = np.broadcast_arrays(groups, *values.values())
    fixed = {
        role_name(role): Point.at(column.ravel())
        for role, column in zip(values, columns, strict=True)
    }
    problem = Problem({x: Axis(support.lower, support.upper), **joint.axes}, joint.kernels)
    subject, masses = f"a new {family.observation}", log_mass.ravel()[group.ravel()]
    arguments = problem, [x, *parameters], group.ravel(), fixed, masses, subject
    marginal = Marginal(*arguments) if survival is None else Lifetime(survival, *arguments)
    member = np.arange(group.size).reshape(group.shape)
    if not likelihood.integers:
        return Integrated.of(marginal, member)
    if support.lower < 0:
        raise ModelError(
            "there is no predictive for counts that can be negative. Shift them to start at 0."
        )
    known = {**LIMITS, **{name: point.value.reshape(group.shape) for name, point in fixed.items()}}
    top = (
        evaluate(likelihood.upper, known)
        if known.keys() >= set(names_in(likelihood.upper))
        else np.inf
    )
    return IntegratedCounts.of(marginal, member, np.floor(top), {})
