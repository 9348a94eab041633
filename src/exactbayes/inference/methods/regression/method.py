"""Three or more unknowns, by weighted quasi-random points."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Shape
from exactbayes.distributions.computed.weighted import Weighted, WeightedCounts
from exactbayes.errors import ExactBayesError, ModelError
from exactbayes.families.base import Values, role_name
from exactbayes.formulas.tree import Expression, Name, Number
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.quadrature import FormulaReducer
from exactbayes.inference.methods.regression import held
from exactbayes.inference.methods.regression.models import Model
from exactbayes.inference.methods.regression.predictive import NewRow
from exactbayes.inference.methods.regression.quantities import Event, Points
from exactbayes.numerics.arrays import Array
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.statistics import Statistics
from exactbayes.statistics.summaries import Summaries

MOST_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class WeightedPoints(Method):
    prior: DensityPrior
    model: Model

    @property
    def route(self) -> str:
        return "weighted points"

    def route_line(self, solution: Solution) -> str:
        return f"{self.route}, each probability within {self.tolerance:g}"

    @property
    def reducer(self) -> FormulaReducer:
        return self.model.reducer

    def solve(self, statistics: Summaries, evidence: Summaries | None = None) -> "_Weighted":
        if (groups := np.size(statistics.n)) > MOST_GROUPS:
            raise ModelError(
                f"there are {groups:,} groups, and a model of three or more unknowns takes at most "
                f"{MOST_GROUPS:,} at a time. Fit the groups in batches."
            )
        return _Weighted(self, evidence or statistics)

    def with_weak_prior(self, statistics: Statistics) -> Method:
        from exactbayes.inference.methods.choosing import method_for

        try:
            weak = self if self.choice.given is None else method_for(self.family, None)
        except ExactBayesError:  # the family has no default
            return self
        return weak.with_tolerance(self.tolerance) if weak.reducer == self.reducer else self


@dataclass(frozen=True, eq=False)
class _Weighted(Solution):
    method: WeightedPoints
    statistics: Summaries

    @cached_property
    def _groups(self) -> list[Points]:
        with np.errstate(all="ignore"):
            targets = self.method.model.targets(self.statistics)
        return [Points(x, self.method.tolerance) for x in targets]

    @cached_property
    def _is_proper(self) -> Array:
        return np.array([x.target.reason is None for x in self._groups], bool)

    @cached_property
    def _member(self) -> Array:
        """Each group's index. A batch has no gaps, so an improper group repeats a proper one."""
        every = np.arange(self._is_proper.size)
        return self._shaped(
            np.where(self._is_proper, every, self._is_proper.argmax() if every.size else 0)
        )

    def _shaped(self, by_group: Any) -> Array:
        return np.reshape(by_group, np.shape(self.statistics.n))[()]

    def _each(self, function: Callable[[Points], float], otherwise: float) -> Array:
        pairs = zip(self._groups, self._is_proper, strict=True)
        return self._shaped([function(x) if is_proper else otherwise for x, is_proper in pairs])

    def is_proper(self) -> Any:
        return self._shaped(self._is_proper)

    def reasons(self) -> list[tuple[Array, str]]:
        each = np.array([x.target.reason or "" for x in self._groups], object)
        return [(each == reason, reason) for reason in dict.fromkeys(each) if reason]

    def remedy(self) -> str:
        return self.method.model.remedy

    def error(self) -> Array:
        """Every answer takes points until it is within the tolerance, or else is refused."""
        return self._each(lambda x: x.tolerance if x.marginals else np.nan, np.nan)

    def component_names(self) -> tuple[str, ...]:
        return self.method.family.parameters

    @cached_property
    def _marginals(self) -> dict[str, Distribution]:
        return {name: self._of(Name(name)) for name in self.component_names()}

    def marginals(self) -> dict[str, Distribution]:
        return self._marginals

    def _of(self, formula: Expression) -> Distribution:
        return Weighted.of([x.of(formula) for x in self._groups], self._member, str(formula))

    def of_formula(self, formula: Expression) -> Distribution | None:
        each = [self._groups[k].of(formula) for k in np.unique(self._member)]
        if all(x.has_density for x in each):
            return self._of(formula)
        if not all(x.is_event for x in each):
            return None
        return WeightedCounts.of(
            [Event(x.of(formula)) for x in self._groups], self._member, str(formula)
        )

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        names = self.component_names()
        full = self._marginals[names[0]].draw_shape(shape)
        size = math.prod(full[: len(full) - np.ndim(self._member)])
        each = [self._groups[k].draws(size, rng) for k in np.ravel(self._member)]
        return {name: np.transpose([x[name] for x in each]).reshape(full)[()] for name in names}

    def log_mass(self) -> Array:
        return self._each(lambda x: x.log_mass, np.inf)

    def log_evidence(self) -> Array:
        log_ratio = self.log_mass() - self.method.prior.log_mass()
        return np.where(self.statistics.n > 0, log_ratio, 0.0)[()]

    @np.errstate(all="ignore")
    def likelihood_over_posterior(self) -> tuple[dict[str, Array], Array]:
        point = {name: x.median() for name, x in self._marginals.items()}
        return point, self.log_mass() - self.method.prior.log_density(point)

    def log_density_at(self, name: str, value: float) -> Array | None:
        return self._each(lambda x: held.log_density(x, name, value), np.nan)

    def centre(self) -> dict[str, Array]:
        pairs = zip(self._groups, self._is_proper, strict=True)
        each = [x.centre if is_proper else {} for x, is_proper in pairs]
        return {k: self._shaped([x.get(k, np.nan) for x in each]) for k in self.component_names()}

    def predictive(self, values: Values) -> Distribution:
        family = self.method.family.for_new_rows
        group, *columns = np.broadcast_arrays(self._member, *values.values())
        rows = [
            NewRow(
                self._groups[group.flat[k]],
                family,
                {
                    role_name(role): Number(float(x.flat[k]))
                    for role, x in zip(values, columns, strict=True)
                },
            )
            for k in range(group.size)
        ]
        kind = WeightedCounts if family.likelihood.integers else Weighted
        return kind.of(
            rows, np.arange(group.size).reshape(group.shape), f"a new {family.observation}"
        )
