"""A predictive that has no name: the evidence with one more row, over the evidence without it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.computed.direction import Direction
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.distributions.computed.integrated_counts import IntegratedCounts
from exactbayes.errors import ModelError
from exactbayes.families import Family
from exactbayes.families.base import ConjugateForm, Values, role_name
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import ONE, Apply, names_in
from exactbayes.integration.formula_kernel import formula_kernel
from exactbayes.integration.joint import Joint
from exactbayes.integration.kernels import At, Estimate, Kernel, flattened
from exactbayes.integration.likelihood_kernel import bounded_density, fixed_ends
from exactbayes.integration.predictive import Predictive
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Indices
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Statistics, Term
from exactbayes.statistics.array_rows import ArrayRows


class _SingleRows(ArrayRows):
    def are_small(self, counts: Term) -> bool:
        """Sums over counts look between the integers, where a table of factorials cannot."""
        return False


@dataclass(frozen=True, eq=False)
class _ConjugateEvidence(Kernel):
    """The kernel of a new row under a closed-form posterior."""

    family: Family
    form: ConjugateForm
    prior: ConjugatePrior[Any]
    statistics: Statistics

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        flat, by_point = flattened({name: x.value for name, x in at.items()}, group)
        values = {role: flat.get(role_name(role), 1.0) for role in self.family.formulas}
        count, group = by_point.size, by_point.ravel()
        row = self.form.reduce(_SingleRows(count, np.arange(count), count, None), values)
        log = self.prior.update(self.statistics.map(lambda x: x[group])).log_evidence(row)
        noise = np.nan_to_num(
            1e-15 * (np.abs(log) + np.abs(getattr(row, "log_constant", 0))), posinf=0
        )
        # Far out, a density of 0 is more likely an overflow than a fact.
        is_far = np.logical_or.reduce(
            [(np.abs(x) > 1e100) | (np.abs(x) < 1e-100) & (x != 0) for x in flat.values()]
        )
        log = np.where(np.isinf(log) & is_far, np.nan, log)
        return Estimate(log.reshape(by_point.shape), noise.reshape(by_point.shape))


def by_conjugate_evidence(
    family: Family,
    form: ConjugateForm,
    prior: ConjugatePrior[Any],
    statistics: Statistics,
    values: Values,
) -> Distribution:
    likelihood = family.likelihood
    ranges = {likelihood.variable: fixed_ends(likelihood), **dict(likelihood.constants)}
    inside = bounded_density(replace(likelihood, density=ONE), tuple(ranges))
    kernels = [
        _ConjugateEvidence(family, form, prior, statistics),
        formula_kernel(inside, tuple(ranges.items())),
    ]
    return of_new_row(
        family, Problem({}, kernels, np.size(statistics.n)), np.shape(statistics.n), values
    )


def by_integration(
    family: Family, posterior: Joint, groups: tuple[int, ...], values: Values
) -> Distribution:
    if len(posterior.names) > 2:
        raise ModelError(
            "a predictive over three parameters needs four nested integrals, which is too "
            "slow. Draw the parameters with sample(), and simulate new rows from those."
        )
    likelihood, tail, problem = family.likelihood, family.survival(), posterior.problem
    ranges = (
        (likelihood.variable, fixed_ends(likelihood)),
        *likelihood.parameters,
        *likelihood.constants,
    )
    row = formula_kernel(bounded_density(likelihood, tuple(dict(ranges))), ranges)
    tails = None
    if tail is not None and LIMITS.keys() >= set(names_in(likelihood.lower, likelihood.upper)):
        tails = formula_kernel(Apply("-", (ONE, tail)), ranges), formula_kernel(tail, ranges)
    joint = replace(problem, kernels=[*problem.kernels, row], searched_like=problem)
    return of_new_row(family, joint, groups, values, posterior, tails)


def of_new_row(
    family: Family,
    joint: Problem,
    groups: tuple[int, ...],
    values: Values,
    posterior: Joint | None = None,
    tails: tuple[Kernel, Kernel] | None = None,
) -> Distribution:
    """The marginal of the row in `joint`, which has all the axes but the row's own."""
    likelihood = family.likelihood
    x, support = likelihood.variable, fixed_ends(likelihood)
    group, *columns = np.broadcast_arrays(np.arange(joint.groups).reshape(groups), *values.values())
    fixed = {
        role_name(role): Point.at(column.ravel().astype(float)).as_origin()
        for role, column in zip(values, columns, strict=True)
    }
    axis = Axis(support.lower, support.upper)
    problem = replace(joint, axes={x: axis, **joint.axes})
    sections = Sections((x, *(posterior.names if posterior else ())), fixed, group.ravel())
    marginal = Predictive(problem, sections, f"a new {family.observation}", posterior, tails)
    member = np.arange(group.size).reshape(group.shape)
    if family.is_circular:
        direction = likelihood.direction if likelihood.direction in joint.axes else None
        return Direction.of(marginal.cut_opposite_mass(direction), member)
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
    marginal.is_discrete = True
    return IntegratedCounts.of(marginal, member, np.floor(top), {})
