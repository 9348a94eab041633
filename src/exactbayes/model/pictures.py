"""`Posterior.plot`: which picture suits this many groups and parameters."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from exactbayes.distributions import Distribution
from exactbayes.errors import DataError, ModelError, quote, suggest
from exactbayes.model.summary import IntervalKind, require_kind
from exactbayes.numerics.arrays import Array
from exactbayes.plots.batches import plot_batches
from exactbayes.plots.curves import require_level
from exactbayes.plots.elements import plot_elements
from exactbayes.plots.figures import Picture
from exactbayes.plots.labels import short
from exactbayes.plots.prior_shapes import prior_shapes
from exactbayes.plots.updating import plot_updating
from exactbayes.tables.results import key_labels

if TYPE_CHECKING:
    from exactbayes.model.posterior import Posterior

MOST_PANELS = 9
_MOST_GROUPED_PANELS = 6
_TOO_NARROW = "The rows vary more than the model allows, so these intervals are too narrow."


def plot_posterior(
    post: "Posterior",
    parameter: str | None,
    level: float,
    interval: IntervalKind,
    ax: Axes | None = None,
) -> Picture:
    require_kind(interval)
    level, densest = require_level(level), interval == "hdi"
    groups, laws = proper_marginals(post)
    names = _chosen(post, parameter, list(laws))
    left_out = _left_out(post)
    notes = left_out + (_TOO_NARROW,) * bool(post._overdispersed.any())
    if groups.size > 1 or left_out:
        if len(names) > _MOST_GROUPED_PANELS:
            notes += (
                f"These are the first {_MOST_GROUPED_PANELS} of {len(names):,} parameters; "
                "name another to plot it.",
            )
        shown = {name: laws[name] for name in names[:_MOST_GROUPED_PANELS]}
        label = partial(group_labels, post, groups)
        return plot_batches(shown, label, "groups", level, densest, notes, ax)
    single = {name: laws[name][0] if post.by else laws[name] for name in names}
    if post.by:
        notes += (f"The only group is {short(group_labels(post, groups, groups)[0])}.",)
    if len(names) > MOST_PANELS:
        return plot_elements(single, level, densest, notes, ax)
    priors = prior_shapes(post._prior, post._totals.statistics, names)
    return plot_updating(single, priors, len(laws) > 1, level, densest, notes, ax)


def proper_marginals(post: "Posterior") -> tuple[Array, dict[str, Distribution]]:
    """The positions of the proper groups, and each scalar parameter's marginal for just those."""
    proper = np.atleast_1d(post.is_proper)
    if not proper.size:
        raise DataError("the table has no rows, so there is no group to plot.")
    posterior = post._updated if proper.any() else post._proper()
    with np.errstate(all="ignore"):
        laws = posterior.components()
    groups = np.flatnonzero(proper)
    return groups, laws if proper.all() else {name: law[groups] for name, law in laws.items()}


def group_labels(post: "Posterior", groups: Array, positions: Array) -> list[str]:
    """Only the keys that are asked for become Python objects."""
    assert post._totals.keys is not None
    return key_labels(post._totals.keys.take(groups[positions]))


def _chosen(post: "Posterior", parameter: str | None, names: Sequence[str]) -> list[str]:
    """A vector's name stands for all of its elements."""
    if parameter is None:
        return list(names)
    if parameter in names:
        return [parameter]
    if parameter in post.family.parameters:
        return [name for name in names if name.startswith(f"{parameter}[")]
    advice = suggest(str(parameter), dict.fromkeys((*post.family.parameters, *names)), "parameters")
    raise ModelError(f"the model has no parameter {quote(parameter)}. {advice}")


def _left_out(post: "Posterior") -> tuple[str, ...]:
    improper = np.flatnonzero(~np.atleast_1d(post.is_proper))
    if not improper.size:
        return ()
    named = "; ".join(map(short, group_labels(post, improper, np.arange(min(improper.size, 3)))))
    more = f" and {improper.size - 3:,} more" * (improper.size > 3)
    return (f"Left out for an improper posterior: {named}{more}.",)
