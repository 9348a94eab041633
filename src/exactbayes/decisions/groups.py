"""A posterior's groups as the arms of a comparison."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from exactbayes.data.results import rows_with
from exactbayes.data.totals import pooled
from exactbayes.decisions.adjusting import adjusted, refitted
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.comparison import Comparison
from exactbayes.decisions.design import Design, Evidence, experiments_of, require_ordered
from exactbayes.decisions.uneven_arms import with_borrowed_spread
from exactbayes.distributions import Distribution
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families.composed import Composed
from exactbayes.families.regression import SPREAD, Regression
from exactbayes.families.roles import Quantity
from exactbayes.formulas.tree import Expression, columns_in, indicators_in
from exactbayes.inference.description import describe
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.methods.base import Solution
from exactbayes.inference.questions import distribution_of, read_quantity
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Statistics
from exactbayes.statistics.vector_moments import VectorMoments

if TYPE_CHECKING:
    import pyarrow as pa


Check = Literal["check", "model"]

# The weak prior is the default, plus this many events at the experiment's pooled rate.
_POOLED_EVENTS = 0.5
# An arm with more events than this is left as it is, since half of one cannot move it.
_ENOUGH_EVENTS = 10.0


class _Compared(NamedTuple):
    name: str
    quantity: Quantity
    # Its distribution under a posterior.
    dist: Callable[[Solution], Distribution]
    # Its place in a vector.
    element: int | None = None

    def arms(self, solution: Solution) -> Arms | None:
        """None if every group is improper."""
        if not (proper := solution.is_proper()).any():
            return None
        arms = Arms.of_batch(require_ordered(self.name, self.dist(solution)), proper)
        if solution.ties_groups:
            from exactbayes.decisions.dependent import Dependent

            arms.joint = Dependent(solution, self.name)
        return arms


def comparison_of(
    state: FitState,
    parameter: str | None,
    *,
    baseline: Any = None,
    within: str | Sequence[str] | None = None,
    dispersion: Check = "check",
    adjust: str | Sequence[str] | None = None,
    data: Any = None,
    **options: Any,
) -> Comparison:
    design = design_of_groups(state, parameter, baseline, within, dispersion)
    if adjust is not None:
        design, state = adjusted(design, state, refitted(state, parameter, adjust, data))
    elif data is not None:
        raise ModelError("data is read only for adjust. Leave it out; to add rows, call update.")
    return Comparison(design, description_of(state, dispersion), **options)


def design_of_groups(
    state: FitState,
    parameter: str | None,
    baseline: Any,
    within: str | Sequence[str] | None,
    dispersion: Check,
) -> Design:
    if (keys := state.totals.keys) is None:
        for column in state.family.label_columns[:1]:
            raise _arms_in_model(state, column)
        raise ModelError(
            "the posterior has no groups to compare. Fit with by= (--by) naming the column of arms."
        )
    require_check(dispersion)
    names = tuple(_within(keys, within, baseline))
    if parameter is None and isinstance(family := state.family, Regression):
        for column in _columns_of(*family.coefficients.values()) & set(state.by) - set(names):
            raise _arms_in_model(state, column)
    return fitted_design(state, parameter, baseline, names, experiments_of(keys, names), dispersion)


def description_of(state: FitState, dispersion: Check) -> Callable[[], str]:
    # Where the comparison has dealt with the dispersion, the fit's caution no longer holds.
    return partial(describe, state, state.solution, with_dispersion=dispersion == "model")


def _columns_of(*factors: Expression) -> set[str]:
    return {*columns_in(*factors), *(x.column for x in indicators_in(*factors))}


def _arms_in_model(state: FitState, column: str) -> ModelError:
    family, model = state.family, "the model without those terms"
    if isinstance(family, Regression):
        *terms, offset, spread = family.arguments
        kept = [str(x) for x in terms if column not in _columns_of(x.known)]
        if kept and str(offset) == "0":
            model = f"'{family.observation} ~ Normal({' + '.join(kept)}, {SPREAD.written(spread)})'"
    return ModelError(
        f"the model has terms in {quote(column)}, so the effect of an arm is a coefficient, which "
        f"summary() gives. For a comparison with a lift, fit {model} with by={quote(column)} "
        "(--by): each arm is then adjusted for the other columns."
    )


def require_check(dispersion: Check) -> None:
    if dispersion not in get_args(Check):
        raise ModelError(f"dispersion = {quote(dispersion)}; it must be 'check' or 'model'.")


@np.errstate(all="ignore")
def fitted_design(
    state: FitState,
    parameter: str | None,
    baseline: Any,
    within: tuple[str, ...],
    experiments: Array,
    dispersion: Check,
) -> Design:
    keys = state.totals.keys
    assert keys is not None
    compared, statistics = _compared(state, parameter, experiments), state.statistics
    evidence = Evidence.unknown(len(keys))._replace(size=state.sizes, rows=statistics.n)
    solution, said = state.solution, statistics
    measured = state.dispersion(compared.element) if (statistics.n != 1).any() else None
    if measured is not None:
        evidence = evidence._replace(even_rows=measured.freedom + 1)
    if measured is not None and dispersion == "check":
        widening, sceptics = measured.widening(experiments)
        evidence = evidence._replace(dispersion=measured.ratio, widening=widening)
        if (sceptics > 1).any():
            solution = state.method.solve(statistics, statistics.scaled(1 / widening))
            said = statistics.scaled(1 / sceptics)
    if (arms := compared.arms(solution)) is None:
        raise state.refusal(solution)
    evidence = evidence._replace(
        weak=_under_weak_prior(state, compared, arms, said, experiments),
        log_means=state.family.log_mean(statistics) if compared.quantity.exponential else None,
    )
    if not state.method.pools_groups:
        evidence = with_borrowed_spread(evidence, arms, statistics, experiments)
    design = Design(
        arms, evidence, keys, within, experiments, baseline, compared.quantity, state.library
    )
    if not design.is_compared.any():
        raise state.refusal(solution)
    return design


def _compared(state: FitState, parameter: str | None, experiments: Array) -> _Compared:
    family, statistics = state.family, state.statistics
    if parameter is None and isinstance(family, Regression) and len(family.coefficients) > 1:
        assert isinstance(statistics, VectorMoments)
        design = pooled(statistics, experiments).mean[:, :-1]
        at_means = partial(family.mean_response, design=design)
        return _Compared("the mean", family.mean_quantity, lambda x: x.through_rule(at_means))
    name = _default_parameter(state) if parameter is None else parameter
    if name not in (*family.parameters, *state.solution.component_names()):
        formula = read_quantity(state, name)
        return _Compared(name, Quantity("", name), lambda x: distribution_of(x, formula))
    if name in family.parameters:
        return _Compared(name, family.quantity(name), lambda x: x.marginals()[name])
    element = state.solution.component_names().index(name)
    return _Compared(name, family.quantity(name), lambda x: x.components()[name], element)


def _default_parameter(state: FitState) -> str:
    names = state.solution.component_names()
    if len(names) == 1:
        return names[0]
    if len(names) == 2:
        dists = state.solution.components()
        locations = [x for x in names if np.all(dists[x].support()[0] == -np.inf)]
        if len(locations) == 1:
            return locations[0]
    to_adjust = (
        " To compare the outcome adjusted for a column, leave that column out of the model, and "
        "write eb.compare(model, data, by=..., adjust=column) (--adjust)."
    )
    raise ModelError(
        "the model has several parameters, so name the one to compare, as in "
        f"compare({names[0]!r}) (--parameter). {suggest('', names, 'parameters')}"
        + to_adjust
        * (isinstance(state.family, Composed) and len(state.family.columns) > 1)
    )


def _under_weak_prior(
    state: FitState, compared: _Compared, arms: Arms, said: Statistics, experiments: Array
) -> Arms | None:
    """The arms if the prior were weak and centred on each experiment's pooled rows.

    None if they are the same. A prior that was fitted to these groups is centred already.
    """
    statistics = state.statistics
    method = state.method.with_weak_prior(statistics)
    weak = arms
    if method is not state.method or said is not statistics:
        weak = compared.arms(method.solve(statistics, said)) or arms.all_improper()
    # A beta's or a gamma's shapes, from its mean and variance. Infinite without that end.
    above, below, width = weak.mean - weak.lower, weak.upper - weak.mean, weak.upper - weak.lower
    near = np.array([above, below])
    events = np.where(near < np.inf, (near / weak.sd) ** 2 * np.fmin(near[::-1] / width, 1), np.inf)
    events = np.fmax(np.where(weak.proper, events, 0), 0)
    is_few = weak.proper & (np.minimum(*events) < _ENOUGH_EVENTS)
    # The defaults of the other families have no centre to mislead with.
    if is_few.any() and said.are_sums and not method.pools_groups:
        total = np.minimum(*(np.bincount(experiments, x)[experiments] for x in events))
        share = is_few * np.fmin(_POOLED_EVENTS / total, 1)
        more = said.merge(pooled(said, experiments).scaled(share))
        weak = compared.arms(method.solve(statistics, more)) or weak
    return None if weak is arms else weak


def _within(keys: "pa.Table", within: str | Sequence[str] | None, baseline: Any) -> list[str]:
    by: list[str] = keys.column_names
    if within is None:
        if len(by) == 1 or baseline is None or isinstance(baseline, tuple | list):
            return []
        # One value names an arm in every experiment, so the other columns name the experiments.
        holders = [name for name in by if rows_with(keys[name], baseline).any()]
        return [x for x in by if x not in (holders or by[-1:])] if len(holders) <= 1 else []
    names = list(within) if isinstance(within, list | tuple) else [within]
    if not all(isinstance(x, str) and x in by for x in names) or set(names) == set(by):
        raise ModelError(
            f"within = {quote(within)}; it must name some of the by columns, {by}, and leave at "
            "least one to name the arms."
        )
    return [str(name) for name in dict.fromkeys(names)]
