"""`Posterior.plot`: which picture suits this many groups and parameters."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from exactbayes.data.results import key_labels
from exactbayes.distributions import Distribution
from exactbayes.errors import DataError
from exactbayes.frontend.plots.batches import plot_batches
from exactbayes.frontend.plots.curves import require_level
from exactbayes.frontend.plots.elements import plot_elements
from exactbayes.frontend.plots.figures import Picture
from exactbayes.frontend.plots.labels import short
from exactbayes.frontend.plots.updating import plot_updating
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.summary import IntervalKind, require_kind
from exactbayes.numerics.arrays import Array

MOST_PANELS = 9
_MOST_GROUPED_PANELS = 6
_TOO_NARROW = "The rows vary more than the model allows, so these intervals are too narrow."


def plot_posterior(
    state: FitState,
    parameter: str | None,
    level: float,
    interval: IntervalKind,
    ax: Axes | None = None,
) -> Picture:
    require_kind(interval)
    level, densest = require_level(level), interval == "hdi"
    if parameter is not None and parameter not in (state.asked or ()):
        state, parameter = state.asking([parameter]), None
    groups, dists = proper_marginals(state)
    names = list(dists) if parameter is None else [parameter]
    left_out = _left_out(state)
    notes = left_out + (_TOO_NARROW,) * bool(state.overdispersed.any())
    if state.by and state.method.shared and names == list(state.solution.component_names()):
        from exactbayes.frontend.plots.shrinkage import plot_shrinkage

        return plot_shrinkage(
            state, partial(group_labels, state, groups), level, densest, notes, ax
        )
    if groups.size > 1 or left_out:
        if len(names) > _MOST_GROUPED_PANELS:
            notes += (
                f"These are the first {_MOST_GROUPED_PANELS} of {len(names):,} parameters; "
                "name another to plot it.",
            )
        shown = {name: dists[name] for name in names[:_MOST_GROUPED_PANELS]}
        label = partial(group_labels, state, groups)
        return plot_batches(shown, label, "groups", level, densest, notes, ax)
    single = {name: dists[name][0] if state.by else dists[name] for name in names}
    if state.by:
        notes += (f"The only group is {short(group_labels(state, groups, groups)[0])}.",)
    if len(names) > MOST_PANELS:
        return plot_elements(single, level, densest, notes, ax)
    components = state.solution.component_names()
    priors = state.method.prior.shapes(state.statistics, [x for x in names if x in components])
    return plot_updating(single, priors, len(components) > 1, level, densest, notes, ax)


def proper_marginals(state: FitState) -> tuple[Array, dict[str, Distribution]]:
    """The positions of the proper groups, and each scalar parameter's marginal for just those."""
    proper = np.atleast_1d(state.solution.is_proper())
    if not proper.size:
        raise DataError("the table has no rows, so there is no group to plot.")
    if not proper.any():
        raise state.refusal(state.solution)
    groups, dists = np.flatnonzero(proper), state.shown()
    return groups, dists if proper.all() else {name: dist[groups] for name, dist in dists.items()}


def group_labels(state: FitState, groups: Array, positions: Array) -> list[str]:
    """Only the keys that are asked for become Python objects."""
    assert state.totals.keys is not None
    return key_labels(state.totals.keys.take(groups[positions]))


def _left_out(state: FitState) -> tuple[str, ...]:
    improper = np.flatnonzero(~np.atleast_1d(state.solution.is_proper()))
    if not improper.size:
        return ()
    named = "; ".join(map(short, group_labels(state, improper, np.arange(min(improper.size, 3)))))
    more = f" and {improper.size - 3:,} more" * (improper.size > 3)
    return (f"Left out for an improper posterior: {named}{more}.",)
