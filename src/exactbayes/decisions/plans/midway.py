"""The predictive chance of success: a plan whose prior and truth are both today's posterior."""

from typing import Any

import numpy as np

from exactbayes.data.results import rows_with_key
from exactbayes.decisions.plans import arguments
from exactbayes.decisions.plans.boundaries import Criterion
from exactbayes.decisions.plans.outcomes import outcome_of
from exactbayes.decisions.plans.stopping import TIE, Challenger, stops
from exactbayes.decisions.plans.truths import Truth
from exactbayes.errors import ModelError, quote
from exactbayes.inference.fit_state import FitState
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior


@np.errstate(all="ignore")
def chance_of_success(
    state: FitState, n: Any, baseline: Any, threshold: float, margin: float | str, better: str
) -> Any:
    outcome = outcome_of(state.family)
    threshold = arguments.threshold_of(threshold)
    _require_plain(state)
    keys = state.groups or ["the arm"]
    arms = [state.group(x) for x in state.groups] or [state]
    now = [_posterior(x) for x in arms]
    truths = [Truth(x.marginal(state.family.parameters[0]), outcome) for x in arms]
    more = _rows_to_come(state, n, keys)
    base: tuple[Truth | None, Array]
    if len(keys) == 1:
        place, known = None, arguments.known_baseline(baseline, outcome)
        base = None, np.zeros(1)
    elif baseline is None:
        raise ModelError(f"name the arm to beat, as in baseline={quote(keys[0])}.")
    else:
        place = int(rows_with_key(state.totals.keys, baseline, "baseline").argmax())
        base = truths[place] if more[place] else None, more[place : place + 1]
    to_beat = Truth(known, outcome) if place is None else truths[place]
    lead = arguments.margin_of(margin, better, to_beat, state.family)
    found, rule = {}, (lead, better == "higher")
    for k in set(range(len(keys))) - {place}:
        criterion = Criterion(outcome, now[k], known if place is None else now[place], *rule)
        if more[k]:
            arm = Challenger(criterion, truths[k], more[k : k + 1])
            found[keys[k]] = stops([arm], base, threshold, None).any_success
        else:
            found[keys[k]] = _when_complete(criterion, base, threshold)
    return found if len(found) > 1 else found.popitem()[1]


def _when_complete(criterion: Criterion, base: Any, threshold: float) -> float:
    """For an arm that gets no more rows."""
    if base[0] is None:
        return float(criterion.chance_now() > threshold + TIE)
    # The arm succeeds unless the baseline's chance of the opposite reaches 1 − threshold.
    arm = Challenger(criterion.reversed(), *base)
    return 1 - float(stops([arm], (None, np.zeros(1)), 1 - threshold - 2 * TIE, None).success[0, 0])


def _require_plain(state: FitState) -> None:
    if len(state.by) > 1:
        raise ModelError(
            f"the posterior has groups by {list(state.by)}; chance_of_success needs the arms of "
            "one experiment. Fit by one column."
        )
    if state.method.pools_groups:
        raise ModelError("chance_of_success needs a prior that is not fitted to the groups.")
    if state.overdispersed.any():
        raise ModelError(
            "the rows vary more than the model allows, so it would overstate what the rest can "
            "show. See post.dispersion; plan with Normal(mu, sd) and the rows' own sd instead."
        )


def _posterior(arm: FitState) -> ConjugatePrior[Any]:
    if (prior := arm.method.conjugate_prior) is None:
        raise ModelError("chance_of_success needs a conjugate prior, or a Mixture of such.")
    return prior.update(arm.statistics)


def _rows_to_come(state: FitState, n: Any, keys: list[Any]) -> Any:
    """Where the trials or the exposure are a column, it is they that are counted."""
    family = state.family
    by_column = family.columns != family.observation_columns
    sizes = state.sizes if by_column else np.atleast_1d(state.statistics.n)
    is_whole = not (by_column and "exposure" in family.formulas)
    more = np.array(arguments.final_sizes(n, keys, is_whole)) - sizes
    if (more < 0).any():
        k = int(more.argmin())
        raise ModelError(
            f"n = {more[k] + sizes[k]:,.10g} is the final size, but {quote(keys[k])} has "
            f"{sizes[k]:,.10g} already. Give a size that no arm has passed, or one for each arm."
        )
    if is_whole and (more % 1).any():
        raise ModelError("the rows so far have fractional weights, so n cannot be reached exactly.")
    return more
