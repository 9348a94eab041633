"""What a hierarchical posterior has besides its groups: the population, and a new group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.totals import Totals
from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Origin, Shape
from exactbayes.errors import ModelError
from exactbayes.families.base import Family, Values, Wrapper
from exactbayes.families.roles import Quantity
from exactbayes.formulas.tree import Expression
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.hierarchy.declaration import Declaration
from exactbayes.inference.methods.hierarchy.marginals import shared_marginals
from exactbayes.inference.methods.hierarchy.method import (
    Hierarchic,
    Hierarchy,
    Pooled,
    PopulationPrior,
)
from exactbayes.numerics.arrays import Array
from exactbayes.priors.hierarchical import NewGroup
from exactbayes.priors.shapes import PriorShape
from exactbayes.statistics import Statistics
from exactbayes.statistics.counts import RowCount


def _hierarchy(state: FitState, wanted: str) -> Hierarchy:
    if not isinstance(state.method, Hierarchy):
        raise ModelError(
            f"only a hierarchical posterior has {wanted}. Fit with prior='hierarchical'."
        )
    return state.method


@np.errstate(all="ignore")
def new_group(state: FitState, known: Mapping[str, ArrayLike]) -> Distribution:
    pooled = _hierarchy(state, "a new group").shared
    state.proper_solution  # noqa: B018
    dist = pooled.new_group(known)
    name = NewGroup(
        tuple(
            (k, tuple(np.broadcast_to(x, dist.batch_shape).ravel().tolist()))
            for k, x in known.items()
        )
    )
    return dist.with_origin(Origin(state, (), name, dist.batch_shape))


def population_of(state: FitState) -> FitState:
    """A fit whose rows are the groups, and whose unknowns are what those share."""
    method = _hierarchy(state, "a population")
    declaration, count = method.prior.declaration, method.shared.hyperposterior.population.count
    family = _OfGroups(state.family.response, (), whole=state.family, declaration=declaration)
    prior = _Hyperprior(**vars(method.prior))
    own = _Shared(family, prior, method.choice, method)
    job = replace(
        state.job, family=family, by=(), weights=None, reducer=own, each_row=False, missing="error"
    )
    return FitState(
        job, own, Totals(None, RowCount(np.float64(count)), None, 0), state.data_library
    )


def _refuse_part() -> NoReturn:
    raise ModelError(
        "this is the population of a hierarchical posterior, and has no rows of its own. Do that "
        "with the whole posterior, and then take its population."
    )


@dataclass(frozen=True, repr=False, kw_only=True)
class _OfGroups(Wrapper):
    declaration: Declaration

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.declaration.ranges)

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return self.whole.formulas

    @property
    def for_new_rows(self) -> Family:
        raise ModelError(
            "a population predicts groups, not rows. Call the whole posterior's new_group()."
        )

    def why_no_evidence(self) -> str | None:
        return self.whole.why_no_evidence()

    def quantity(self, name: str) -> Quantity:
        return self.whole.quantity(name) if name in self.whole.parameters else Quantity("", name)

    def __repr__(self) -> str:
        return f"the population of {self.whole}, with each group as a row"


class _Hyperprior(PopulationPrior):
    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.declaration.ranges)

    def shapes(self, statistics: Any, names: Sequence[str]) -> dict[str, Any]:
        found: dict[str, Any] = dict.fromkeys(names)
        if (prior := self.hyperprior) is not None and not prior.has_jeffreys:
            found |= {name: PriorShape.of(x) for name, x in prior.normal if name in names}
            found |= prior.integrated.shapes(
                None, [x for x in names if x in prior.integrated.names]
            )
        return found


@dataclass(frozen=True, eq=False)
class _Shared(Method):
    """It is its own reducer, which takes no rows."""

    whole: Hierarchy
    keeps_rows = False

    @property
    def route(self) -> str:
        return self.whole.route

    @property
    def reducer(self) -> "_Shared":
        return self

    def reduce(self, rows: Any, values: Values) -> Statistics:
        _refuse_part()

    def named(self, statistics: Any) -> dict[str, Any]:
        return {}

    @property
    def shared(self) -> Pooled:
        return self.whole.shared

    def require_whole(self) -> None:
        _refuse_part()

    def fitted_to(self, totals: Totals) -> NoReturn:
        _refuse_part()

    def route_line(self, solution: Solution) -> str:
        return self.whole.route_line(solution)

    def solve(self, statistics: Any, evidence: Any = None) -> Solution:
        return _SharedSolution(replace(self.whole, members=None), self.shared, np.intp(0))

    def with_weak_prior(self, statistics: Statistics) -> Method:
        return self


class _SharedSolution(Hierarchic):
    def component_names(self) -> tuple[str, ...]:
        return tuple(self.method.prior.declaration.ranges)

    @cached_property
    def _marginals(self) -> dict[str, Distribution]:
        return shared_marginals(self.hyperposterior)

    def marginals(self) -> dict[str, Distribution]:
        return self._marginals

    components = marginals

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        full = self.pooled.marginals[0].draw_shape(shape)
        count = int(np.prod(full))
        drawn = self.hyperposterior.draw(max(count, 1), rng)[0]
        return {name: x[:count].reshape(full)[()] for name, x in drawn.items()}
