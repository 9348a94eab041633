"""The distribution of a new row when every parameter has one value."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.families.base import Family, Values
from exactbayes.families.held import held_role
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.tree import Expression
from exactbayes.inference.methods.predictives import of_new_row
from exactbayes.integration.formula_kernel import formula_kernel
from exactbayes.integration.kernels import At, Estimate, Kernel, flattened
from exactbayes.integration.likelihood_kernel import bounded_density, fixed_ends
from exactbayes.integration.problem import Problem
from exactbayes.numerics.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class _Mass(Kernel):
    """A count's probability as written, so that at p = 0 or 1 a factor 0**0 is 1."""

    formula: Expression

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        flat, by_point = flattened({name: x.value for name, x in at.items()}, group)
        # A density is asked for just above 0, where 0**x is 0.
        flat = {name: np.where(np.abs(x) <= 1e-300, 0.0, x) for name, x in flat.items()}
        with np.errstate(all="ignore"):
            log = np.asarray(evaluate_in_logs(self.formula, dict(flat)).log, float)
            log = np.where(np.isnan(log), np.log(evaluate(self.formula, flat)), log)
        log = np.broadcast_to(log, by_point.size).reshape(by_point.shape)
        return Estimate(log, np.zeros(log.shape))


@dataclass(frozen=True, eq=False)
class _Constant(Kernel):
    """What a formula's kernel leaves out. No evidence is divided by here, so it does not cancel."""

    value: Floats
    # For each group. A density's location is usually one of its parameters.
    places: Floats

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        return Estimate(np.full((group.size, 1), self.value[0]), np.zeros((group.size, 1)))

    def hints(self, name: str) -> Floats:
        return self.places


def at_known_parameters(
    family: Family, parameters: Mapping[str, Floats], values: Values
) -> Distribution:
    """The batch's last axis is the parameters' values."""
    family, places = family.holding(tuple(parameters)), np.column_stack([*parameters.values()])
    likelihood, count = family.likelihood, len(places)
    ranges = ((likelihood.variable, fixed_ends(likelihood)), *likelihood.constants)
    density = bounded_density(likelihood, tuple(dict(ranges)))
    kernels: list[Kernel] = [_Mass(density)]
    if not likelihood.integers:
        row = formula_kernel(density, ranges)
        kernels = [_Constant(row.log_constant, places), row]
    # No search for modes is needed: a missed one shows in the total mass, which is checked.
    problem = Problem({}, kernels, count, searched_like=Problem({}, [], count))
    held = {held_role(name): x for name, x in parameters.items()}
    return of_new_row(family, problem, (count,), {**values, **held})
