"""More parameters than have room for a panel each, such as many shares or coefficients."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from exactbayes.distributions.base import Distribution
from exactbayes.distributions.stacking import stacks
from exactbayes.frontend.plots.batches import key_to_rows
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.figures import Picture, finished, picture
from exactbayes.frontend.plots.forest import (
    MOST_ROWS,
    ROW_HEIGHT,
    draw_rows,
    view_of_rows,
    write_beside,
)
from exactbayes.frontend.plots.overlays import listing


def plot_elements(
    dists: Mapping[str, Distribution],
    level: float,
    densest: bool,
    notes: tuple[str, ...],
    ax: Axes | None,
) -> Picture:
    names = list(dists)
    if len(names) > MOST_ROWS:
        sizes = np.empty(len(dists))
        for positions, dist in stacks(dists.values(), 1):
            sizes[positions] = np.abs(dist.median())
        names = [names[k] for k in np.argsort(-sizes, kind="stable")[:MOST_ROWS]]
        notes += (f"These are the {MOST_ROWS} of {len(dists):,} with medians furthest from 0.",)
    rows = [Estimate.each(dists[name], level, densest)[0] for name in names]
    figure, view = picture(ROW_HEIGHT * len(rows) + 0.6, ax=ax), view_of_rows(rows)
    axes = figure.panel()
    view.apply(axes)
    cut = draw_rows(axes, rows, names, view)
    write_beside(axes, [str(row) for row in rows])
    description = f"A forest plot of {len(rows)} parameters, from {listing(names[:3], rows[:3])}."
    advice = "Name one parameter to see its prior and likelihood."
    return finished(figure, description, [key_to_rows(level, densest), cut, *notes, advice])
