"""A fit's conclusion in words."""

import numpy as np

from exactbayes.display.digits import percent
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.posteriors import group_labels, proper_marginals
from exactbayes.inference.fit_state import FitState

MOST_PARAMETERS = 6


def findings(state: FitState, level: float, densest: bool) -> list[str]:
    """Some group must be proper."""
    groups, dists = proper_marginals(state)
    sentences, chance = [], percent(level)
    for name, dist in list(dists.items())[:MOST_PARAMETERS]:
        if groups.size == 1:
            median, span = Estimate.each(dist, level, densest)[0].words()
            where = f"For {group_labels(state, groups, np.zeros(1, int))[0]}, " if state.by else ""
            sentences.append(
                f"{where}{name} is about {median}. With probability {chance}, it is in the range "
                f"{span}."
            )
            continue
        medians = dist.median()
        extremes = np.array([medians.argmax(), medians.argmin()])
        top, bottom = group_labels(state, groups, extremes)
        high, low = (
            f"{median} ({chance} interval {span})"
            for median, span in (x.words() for x in Estimate.each(dist[extremes], level, densest))
        )
        sentences.append(
            f"The estimate of {name} is the same in all {groups.size:,} groups, {high}."
            if extremes[0] == extremes[1]
            else f"Of {groups.size:,} groups, the estimate of {name} is highest for {top}, at "
            f"{high}, and lowest for {bottom}, at {low}."
        )
    if state.by and state.method.shared:
        from exactbayes.inference.methods.hierarchy.views import context_of, on_new_group

        sentences += [
            f"The {label} is about {median} ({chance} interval {span})."
            for label, dist in list(context_of(state).rows.items())[:-1]
            for median, span in [Estimate.each(dist, level, densest)[0].words()]
        ]
        sentences.append(f"The groups inform each other. {on_new_group(state, level)}")
    if len(dists) > MOST_PARAMETERS:
        sentences.append(f"These are the first {MOST_PARAMETERS} of {len(dists):,} parameters.")
    if groups.size > 1:
        sentences.append(
            "The order of the estimates may be chance, above all for groups with little data. "
            "A comparison gives the probability that each group is truly the best."
        )
    if improper := np.size(state.solution.is_proper()) - groups.size:
        sentences.append(
            f"There is no estimate for {improper:,} other group{'s' * (improper > 1)}, where the "
            "data and the prior say too little."
        )
    return sentences
