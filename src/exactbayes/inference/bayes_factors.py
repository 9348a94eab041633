"""Bayes factors: against another prior, a point null, or another model."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from exactbayes.data.results import Columns
from exactbayes.distributions import Continuous, Distribution
from exactbayes.distributions.atoms import Discrete
from exactbayes.distributions.batch import Batch
from exactbayes.errors import (
    ImproperPosteriorError,
    InvalidDensityError,
    ModelError,
    listed,
    quote,
)
from exactbayes.families.censored import Censored
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Expression, Name, joined, names_in, substitute
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.summary import leading_columns
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import REAL
from exactbayes.priors.hierarchical import Hierarchical
from exactbayes.priors.parsing.specification import read_single, rule_in
from exactbayes.priors.product import ProductPrior

_COLUMNS = ("n", "bayes_factor", "log_bayes_factor")
# Roles that mean the same for an invariant prior. A name with no role may be any.
_ALIKE = {"intercept": "mean", "location": "mean", "standard deviation": "scale"}


def bayes_factor(state: FitState, against: Any, data: Any) -> Columns:
    import pyarrow as pa

    values = against.values() if isinstance(against, Mapping) else ()
    is_point = bool(values) and all(isinstance(x, Real) for x in values)
    is_joint = False
    if is_point:
        _require_set_apart(state)
        logs = _against_point(state, against, data)
    else:
        other = against if isinstance(against, FitState) else state.with_prior(against, data)
        _require_set_apart(state, other)
        if is_joint := bool(state.method.shared or other.method.shared):
            logs = _of_all_groups(state, other)
        elif other is against:
            logs = _against_model(state, other)
        else:
            logs = state.relative_log_evidence() - other.relative_log_evidence()
    with np.errstate(over="ignore"):
        logs = np.atleast_1d(logs)
        factors = {"bayes_factor": pa.array(np.exp(logs)), "log_bayes_factor": pa.array(logs)}
    if is_joint:
        return {"n": pa.array([np.sum(_copies(state) * state.statistics.n)])} | factors
    return leading_columns(state.totals, 1, _COLUMNS) | factors


def _copies(state: FitState) -> Array:
    return 1 if state.totals.copies is None else state.totals.copies


def _of_all_groups(one: FitState, other: FitState) -> Array:
    """A hierarchical prior ties the groups together, so there is one factor for them all."""
    _require_same_observations(one, other)
    rows = [np.sum(_copies(x) * x.statistics.n) for x in (one, other)]
    if not np.isclose(rows[0], rows[1], 1e-9, 0):
        raise ModelError(
            "the two posteriors have other numbers of rows. Fit both to the same rows."
        )
    here, there = (
        np.sum(x.log_evidence() * (1 if x.method.shared else _copies(x))) for x in (one, other)
    )
    return here - there


def _require_set_apart(*states: FitState) -> None:
    if any(x.method.choice.is_empirical for x in states):
        raise ModelError(
            "an empirical prior was chosen to suit these rows, so a Bayes factor would count them "
            "twice. Compare priors that were set without them."
        )
    if any(
        isinstance(given := x.method.choice.given, Hierarchical) and given.hyperprior is None
        for x in states
    ):
        raise ModelError(
            "the default hyperprior is vague and is scaled to these rows, so a Bayes factor would "
            "be arbitrary. Give a hyperprior that was set without them."
        )


class _Split(NamedTuple):
    """A prior as independent distributions, times a formula in the other parameters."""

    dists: dict[str, Distribution]
    rest: Expression


def _split(state: FitState) -> _Split:
    """A factor in one parameter is a distribution if its mass is finite."""
    given, names = state.method.choice.given, state.family.parameters
    if not isinstance(given, Mapping) or any(
        (rule_in(x) or "flat") != "flat" for x in given.values()
    ):
        given = {names[0]: state.method.prior.as_argument("")}
    dists: dict[str, Distribution] = {}
    factors: list[Expression] = []
    ranges = dict(state.family.likelihood.parameters)
    try:
        entries = {name: read_single(x, names) for name, x in given.items()}
    except ModelError:
        entries = {}
    for name, entry in entries.items():
        if isinstance(entry, Continuous):
            lower, upper = entry.support()
            is_whole = ranges[name].lower <= lower and upper <= ranges[name].upper
            dists[name] = entry if is_whole else entry.truncate(*ranges[name][:2])
        elif not isinstance(entry, Batch):
            factors += factors_of(entry)
    if not (dists or factors) or not dists.keys().isdisjoint(names_in(*factors)):
        raise ImproperPosteriorError(
            "this Bayes factor needs a prior that is proper, or else has a distribution or a "
            f"formula for each parameter, as in {{{names[0]!r}: ...}}. Fit with one."
        )
    for name in set(names) & set(names_in(*factors)):
        own = [x for x in factors if name in names_in(x)]
        if set(names_in(*own)) & set(names) == {name} and (dist := _normalised(own, name, ranges)):
            dists[name], factors = dist, [x for x in factors if x not in own]
    return _Split(dists, joined("*", factors))


def _normalised(factors: list[Expression], name: str, ranges: Any) -> Distribution | None:
    from exactbayes.distributions.computed.constructors import from_density

    density = substitute(joined("*", factors), {name: Name("x")})
    try:
        return from_density(str(density), ranges[name][:2])
    except InvalidDensityError:
        return None


def _against_point(state: FitState, point: Mapping[str, float], data: Any) -> Array:
    """The prior's marginal density at the point over the posterior's (Savage and Dickey)."""
    if state.method.shared:
        raise ModelError(
            "a hierarchical posterior is weighed against another posterior. Fit the null with its "
            "value written in, as in prior='theta ~ Normal(0, tau)', and pass that."
        )
    for name in point:
        state.require_parameter(name)
    (name, value), *others = ((k, REAL.require_one(k, x)) for k, x in point.items())
    if state.method.prior.is_proper() and not isinstance(state.method.prior, ProductPrior):
        prior = state.with_totals(state.totals.scaled(0.0)).marginal(name)
    elif (found := _split(state).dists.get(name)) is not None:
        prior = found
    else:
        raise ImproperPosteriorError(
            f"the prior of {quote(name)} is improper, so its constant is arbitrary and there is no "
            "Bayes factor. Give it a proper prior; those of the other parameters may stay improper."
        )
    before = prior.log_density(value)
    if others or not np.all(np.isfinite(before)):
        return _against_fixed(state, point, data)
    after = state.proper_solution.log_density_at(name, value)
    return before - (state.marginal(name).log_density(value) if after is None else after)


def _against_fixed(state: FitState, point: Mapping[str, float], data: Any) -> Array:
    """The null as a prior of its own, in which the other parameters keep theirs."""
    null: dict[str, Any] = {name: Discrete([x], [1.0]) for name, x in point.items()}
    given, names = state.method.choice.given, set(state.family.parameters)
    if isinstance(given, Mapping):
        null = {**given, **null}
    if null.keys() != names or not state.method.prior.is_proper():
        raise ModelError(
            f"the null {quote(dict(point))} must fix one parameter where its prior has a density "
            "above 0, or else every parameter must have a proper prior of its own. Fit the null as "
            "a model of its own, and pass that posterior."
        )
    return state.log_evidence() - state.with_prior(null, data).log_evidence()


def _against_model(one: FitState, other: FitState) -> Array:
    _require_same_rows(one, other)
    if one.method.prior.is_proper() and other.method.prior.is_proper():
        return one.log_evidence() - other.log_evidence()
    for state in (one, other):
        if reason := state.family.why_no_evidence():
            raise ModelError(reason)
    splits = [_split(x) if not x.method.prior.is_proper() else None for x in (one, other)]
    here, there = (
        set(x.family.parameters) - split.dists.keys() if split else set()
        for x, split in zip((one, other), splits, strict=True)
    )
    if not (splits[0] and splits[1]) or here != there:
        raise ImproperPosteriorError(
            f"the prior of {_listed(here ^ there)} is improper in only one model, "
            "so its arbitrary constant does not cancel. Give it a proper prior."
        )
    for name in here:
        roles = [x.family.quantity(name).role for x in (one, other)]
        ranges = [dict(x.family.likelihood.parameters)[name] for x in (one, other)]
        if ranges[0] != ranges[1] or len({_ALIKE.get(x, x) for x in roles if x}) > 1:
            raise ImproperPosteriorError(
                f"{quote(name)} has another meaning in each model, so its improper prior is not "
                "shared. Give it a proper prior."
            )
    logs = []
    for state, split in ((one, splits[0]), (other, splits[1])):
        point, log = state.proper_solution.likelihood_over_posterior()
        # At several points, to see whether the two formulas differ by more than a constant.
        near = {name: np.multiply.outer([1, 0.9, 0.7], x) for name, x in point.items()}
        with np.errstate(all="ignore"):
            first, second = (
                evaluate_in_logs(x.rest, near).log + 0 * near[min(here)] for x in splits if x
            )
        if np.nanmax(np.ptp(first - second, axis=0)) > 1e-9:
            raise ImproperPosteriorError(
                f"the two models give {_listed(here)} different improper "
                "priors, whose arbitrary constants do not cancel. Give both the same one."
            )
        proper = sum(dist.log_density(point[name]) for name, dist in split.dists.items())
        logs.append(log + proper + np.asarray(first[0], float))
    return logs[0] - logs[1]


def _listed(names: set[str]) -> str:
    return listed(list(map(quote, sorted(names))))


def _require_same_observations(one: FitState, other: FitState) -> None:
    def observed(state: FitState) -> tuple[Any, ...]:
        family = state.family
        how = (family.observed, family.ends) if isinstance(family, Censored) else (None, None)
        new = family.for_new_rows
        # A probability cannot be weighed against a density.
        is_count = new.catalogued.density() is not None and new.likelihood.integers
        return str(new.observation), getattr(new, "responses", ()), how, is_count

    if observed(one) != observed(other):
        raise ModelError(
            f"{one.family} and {other.family} do not describe the same observations in the same "
            "way. Both need the same left side and censoring, and to be of counts or not."
        )


def _require_same_rows(one: FitState, other: FitState) -> None:
    _require_same_observations(one, other)
    same_groups = (one.by, one.groups) == (other.by, other.groups)
    if not (same_groups and np.allclose(one.statistics.n, other.statistics.n, 1e-9, 0)):
        raise ModelError(
            "the two posteriors have other groups or other numbers of rows. Fit both to the same "
            "rows, leaving out any that either model drops as missing."
        )
