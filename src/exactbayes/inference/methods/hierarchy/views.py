"""What a hierarchical posterior has besides its groups: the population, and a new group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import getitem
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.totals import Totals
from exactbayes.display.digits import percent, rounded, uncertainty_of
from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Origin, Shape
from exactbayes.errors import ModelError
from exactbayes.families.base import Family, Values, Wrapper
from exactbayes.families.roles import Quantity
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, substitute
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.hierarchy.declaration import Declaration
from exactbayes.inference.methods.hierarchy.hyperposterior import no_rows
from exactbayes.inference.methods.hierarchy.marginals import (
    combination,
    group_marginals,
)
from exactbayes.inference.methods.hierarchy.method import (
    Hierarchic,
    Hierarchy,
    Pooled,
    PopulationPrior,
)
from exactbayes.inference.questions import distribution_of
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


def at_origin(origin: Origin) -> Distribution:
    """The distribution that came from there, solved again."""
    if isinstance(name := origin.name, NewGroup):
        columns = {column: np.reshape(x, origin.shape) for column, x in name.columns}
        return reduce(getitem, origin.indices, new_group(origin.whole, columns))
    whole: Distribution = origin.whole.marginal(name)
    return reduce(getitem, origin.indices, whole)


def population_of(state: FitState) -> FitState:
    """A fit whose rows are the groups, and whose unknowns are what those share."""
    method = _hierarchy(state, "a population")
    declaration, count = method.prior.declaration, method.shared.hyperposterior.population.count
    family = _OfGroups(state.family.response, (), whole=state.family, declaration=declaration)
    prior = _Hyperprior(**vars(method.prior))
    own = _Shared(family, prior, method.choice, method, bool(state.overdispersed.any()))
    job = replace(
        state.job, family=family, by=(), weights=None, reducer=own, each_row=False, missing="error"
    )
    return FitState(
        job, own, Totals(None, RowCount(np.float64(count)), None, 0), state.data_library
    )


class Context(NamedTuple):
    """What a picture of the groups sets them against."""

    # What each group's own rows say. NaN without rows.
    raw: Array
    # The population's centre and a new group, by label.
    rows: dict[str, Distribution]
    remark: str


def _average_group(pooled: Pooled) -> tuple[Array, Distribution]:
    """The average of each column of the design, and a new group there."""
    population = pooled.hyperposterior.population
    average = np.average(population.groups.design, axis=0, weights=population.copies)
    return average, group_marginals(pooled.hyperposterior, no_rows(average[None]), "a new group")[0]


def on_new_group(state: FitState, level: float) -> str:
    method = _hierarchy(state, "a new group")
    new, declaration = _average_group(method.shared)[1], method.prior.declaration
    ends = [float(x) for x in new.interval(level)]
    median, lower, upper = rounded([float(new.median()), *ends], 10 * uncertainty_of(None, *ends))
    return (
        f"In a new group{' with average columns' * bool(declaration.traits)}, "
        f"{declaration.parameter} would be about {median} ({percent(level)} prediction interval "
        f"{lower} to {upper})."
    )


@np.errstate(all="ignore")
def context_of(state: FitState) -> Context:
    """With columns in the population's mean, the centre and the new group are at their averages."""
    method = _hierarchy(state, "a population")
    pooled, declaration = method.shared, method.prior.declaration
    population = pooled.hyperposterior.population
    average, new = _average_group(pooled)
    if declaration.kind == "Normal":
        pairs = zip(average.tolist(), declaration.coefficients, strict=False)
        centre = " + ".join(
            [*(f"{x!r} * {Name(name)}" for x, name in pairs), repr(float(average[-1]))]
        )
        centre = {"logit": "logistic({})", "log": "exp({})"}.get(declaration.link, "{}").format(
            centre
        )
    elif declaration.kind == "Beta":
        first, *others = declaration.arguments
        centre = (
            str(Name(x)) if (x := declaration.beta_mean) else f"{first} / ({first} + {others[0]})"
        )
    else:
        centre = "{} / {}".format(*declaration.arguments)
    value, rows = declaration.parameter_formula, {}
    if names_in(formula := substitute(value, {"x": parse_formula(centre)})):
        is_mean = value == Name("x") and not declaration.link
        shared = population_of(state).solution
        rows[f"population {'mean' if is_mean else 'centre'}"] = distribution_of(shared, formula)
    own, size = population.estimates(pooled.groups)
    raw = evaluate(value, {"x": np.where(size > 0, own, np.nan)})
    remark = "The last rows are for the average of each column." * bool(declaration.traits)
    return Context(raw, rows | {"a new group": new}, remark)


def _refuse_part() -> NoReturn:
    raise ModelError(
        "this is the population of a hierarchical posterior, and has no rows of its own. Do that "
        "with the whole posterior, and then take its population. As a prior that is to be saved, "
        "use new_group(), or a named distribution with the same quantiles."
    )


@dataclass(frozen=True, repr=False, kw_only=True)
class _OfGroups(Wrapper):
    slots = ()
    declaration: Declaration

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.declaration.ranges)

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        return self.whole.formulas

    @property
    def for_new_rows(self) -> Family:
        return self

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
    is_overdispersed: bool
    keeps_rows = False

    @property
    def caution(self) -> str:
        return self.is_overdispersed * (
            "rows vary more than the model allows (overdispersion), so the groups seem to differ "
            "more than they do"
        )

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

    def marginals(self) -> dict[str, Distribution]:
        return self.pooled.shared_marginals

    components = marginals

    def predictive(self, values: Values) -> Distribution:
        raise ModelError("a population predicts groups, not rows. Call post.new_group().")

    def of_formula(self, formula: Expression) -> Distribution | None:
        from exactbayes.inference.functions.closed_forms import of_independent
        from exactbayes.inference.functions.pushforward import Pushforward, Question
        from exactbayes.inference.functions.variables import OfJoint

        found, used = self.hyperposterior, names_in(formula)
        if set(used) <= set(found.names):
            names = tuple(x for x in found.joint.names if x in used)
            return Pushforward.of(
                Question(str(formula), formula, OfJoint(found.joint, names), {}), ()
            )
        is_exp = isinstance(formula, Apply) and formula.operator == "exp"
        inner = formula.operands[0] if isinstance(formula, Apply) and is_exp else formula
        coefficients, terms = self.method.prior.declaration.coefficients, linear_terms(inner, ())
        if not set(used) <= set(coefficients) or (terms is None and used[1:]):
            return None
        if terms is None:  # Its moments may rest on the far tails.
            dist = self.pooled.shared_marginals[used[0]].with_far_tails(exact=True)
            return of_independent(str(formula), formula, {used[0]: dist})
        factors = [evaluate(terms[x], {}) if x in terms else 0.0 for x in (*coefficients, None)]
        return combination(found, np.array(factors, float), str(formula), is_exp)

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        full = self.pooled.marginals[0].draw_shape(shape)
        count = int(np.prod(full))
        drawn = self.hyperposterior.draw(max(count, 1), rng)[0]
        return {name: x[:count].reshape(full)[()] for name, x in drawn.items()}
