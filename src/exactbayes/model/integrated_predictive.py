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
from exactbayes.families.base import Values, role_name
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import ONE, Name, names_in
from exactbayes.numerics.arrays import Array
from exactbayes.priors import Prior
from exactbayes.priors.integrating.likelihood_kernel import bounded_density, fixed_ends
from exactbayes.priors.integrating.numerical import NumericalPrior
from exactbayes.quadrature.kernels import At, Gap, formula_kernel
from exactbayes.quadrature.lifetimes import Lifetime
from exactbayes.quadrature.lines import Point
from exactbayes.quadrature.marginal import Marginal
from exactbayes.quadrature.nested import Axis, Problem
from exactbayes.statistics import Statistics, Term
from exactbayes.tables.engines.array_rows import ArrayRows


class _SingleRows(ArrayRows):
    def are_small(self, counts: Term) -> bool:
        """Sums over counts look between the integers, where a table of factorials cannot."""
        return False


@dataclass(frozen=True, eq=False)
class _ConjugateEvidence:
    """The kernel of a new row under a closed-form posterior."""

    family: Family
    prior: Prior[Any]
    statistics: Statistics

    def log(self, at: At, group: Array) -> tuple[Array, Array]:
        values = {
            role: at[role_name(role)].value if role_name(role) in at else 1.0
            for role in self.family.formulas
        }
        row = self.family.reduce(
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


def integrated_predictive(
    family: Family, prior: Prior[Any], posterior: Prior[Any], statistics: Statistics, values: Values
) -> Distribution:
    likelihood, shape = family.likelihood, np.shape(statistics.n)
    x, support = likelihood.variable, fixed_ends(likelihood)
    group, *columns = np.broadcast_arrays(
        np.arange(np.size(statistics.n)).reshape(shape), *values.values()
    )
    fixed = {
        role_name(role): Point.at(column.ravel())
        for role, column in zip(values, columns, strict=True)
    }
    axes = {x: Axis(support.lower, support.upper)}
    survival = None
    if isinstance(posterior, NumericalPrior):
        solution = posterior.solution
        if len(solution.names) > 2:
            raise ModelError(
                "a predictive over three parameters needs four nested integrals, which is too "
                "slow. Draw the parameters with sample(), and simulate new rows from those."
            )
        ranges = {x: support, **dict(likelihood.parameters), **dict(likelihood.constants)}
        row = formula_kernel(bounded_density(likelihood, tuple(ranges)), ranges)
        problem = Problem(axes | dict(solution.problem.axes), [*solution.problem.kernels, row])
        names, log_mass = [x, *solution.names], solution.log_mass[group.ravel()]
        if len(solution.names) == 2 and (tail := family.survival()) is not None:
            survival = formula_kernel(tail, ranges)
    else:
        ranges = {x: support, **dict(likelihood.constants)}
        inside = formula_kernel(
            bounded_density(replace(likelihood, density=ONE), tuple(ranges)), ranges
        )
        problem = Problem(axes, [_ConjugateEvidence(family, prior, statistics), inside])
        names, log_mass = [x], np.zeros(group.size)
    arguments = problem, names, group.ravel(), fixed, log_mass, f"a new {Name(family.response)}"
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
