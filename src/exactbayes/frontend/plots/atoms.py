"""A distribution that has single values: a stem for each, and any density beside them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from exactbayes.distributions.atoms import Discrete, parted
from exactbayes.distributions.base import Distribution
from exactbayes.frontend.plots.figures import BLUE, GREY, name_axes
from exactbayes.frontend.plots.views import view_of


def _atoms(dist: Distribution) -> tuple[Any, Any]:
    spikes = parted(dist)[0]
    logs = np.concatenate([x.log_weights + log for x, log in spikes])
    merged = Discrete.with_logs(np.concatenate([x.values for x, _ in spikes]), logs)
    return merged.values, merged.weights * np.exp(logs).sum()


def draw_atoms(
    axes: Axes, dist: Distribution, prior: Distribution | None, name: str
) -> tuple[Mapping[str, Artist], str]:
    """Gives the legend's entries, and a note."""
    (values, masses), slabs, drawn = _atoms(dist), parted(dist)[1], {}
    view = view_of([dist], 0.99)
    shown = values if values.size <= 50 else values[masses > masses.max() / 1e4]
    view = view.including(shown.min(initial=view.low), shown.max(initial=view.high)).widened(0.03)
    size, top, note = 6 if shown.size <= 50 else 2, masses.max(), ""
    if prior is not None:
        (drawn["prior"],) = axes.plot(
            *_atoms(prior), "o", color=GREY, ms=size, mfc="none", gid="prior"
        )
        top = max(top, _atoms(prior)[1].max())
    axes.vlines(values, 0, masses, color=BLUE, linewidth=size / 3, gid="mass")
    (drawn["posterior"],) = axes.plot(values, masses, "o", color=BLUE, ms=size - 1)
    if slabs:
        x = view.grid(301)
        y = sum(np.exp(slab.log_density(x) + log + view.log_stretch(x)) for slab, log in slabs)
        rest = 1 - masses.sum()
        y = np.minimum(rest * y / np.quantile(y, 0.98), 1.02)
        axes.fill_between(x, y, color=BLUE, alpha=0.25, linewidth=0, gid="density")
        top = max(top, rest)
        note = f"The shaded density holds the other {rest:.1%}, and is scaled to that height."
    view.apply(axes)
    axes.set_ylim(0, 1.08 * top)
    name_axes(axes, view.named(name), "probability")
    return drawn, note
