"""Batches of distributions: overlaid if they are few, and otherwise as a forest."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes

from exactbayes.display.digits import percent
from exactbayes.distributions.atoms import has_atoms
from exactbayes.distributions.base import Distribution
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.figures import Picture, finished, grid_shape, picture
from exactbayes.frontend.plots.forest import forest
from exactbayes.frontend.plots.labels import short
from exactbayes.frontend.plots.overlays import (
    MOST_OVERLAID,
    axes_pair,
    curves_of,
    draw_curves,
    draw_overlay,
    heights,
    listing,
)
from exactbayes.numerics.arrays import Array


def interval_name(level: float, densest: bool = False) -> str:
    return f"{percent(level)} {'highest-density' if densest else 'equal-tailed'} interval"


def key_to_rows(level: float, densest: bool = False) -> str:
    return f"Each dot is a median, and its line the {interval_name(level, densest)}."


def plot_batches(
    dists: Mapping[str, Distribution],
    label: Callable[[Array], list[str]],
    noun: str,
    level: float,
    densest: bool = False,
    notes: tuple[str, ...] = (),
    ax: Axes | None = None,
) -> Picture:
    """A panel for each of several flat batches of one length. `label` names positions in them."""
    (count,) = next(iter(dists.values())).batch_shape
    if count > MOST_OVERLAID or any(map(has_atoms, dists.values())):
        figure, description, more = forest(dists, label, noun, level, densest, ax)
        return finished(figure, description, [key_to_rows(level, densest), *more, *notes])
    labels, more, words = label(np.arange(count)), [], []
    # The rows' labels and figures take so much width that panels go side by side only in pairs.
    columns = min(grid_shape(len(dists))[1], 1 + (len(dists) > 3))
    lines = -(-len(dists) // columns)
    figure = picture(lines * (sum(heights(count)) + 0.7), 1, ax, len(dists))
    figure.set_figwidth(columns * figure.get_figwidth())
    grid = figure.add_gridspec(2 * lines, columns, height_ratios=heights(count) * lines)
    for k, (name, dist) in enumerate(dists.items()):
        rows = Estimate.each(dist, level, densest)
        view, curves = curves_of([dist[j] for j in range(count)], rows, level)
        if ax is not None:
            more += draw_curves(figure, view, curves, rows, labels, short(name, 40))
            return finished(
                figure, "", [f"Shaded: the {interval_name(level, densest)}.", *more, *notes]
            )
        pair = axes_pair(figure, grid, *divmod(k, columns))
        more += draw_overlay(pair, view, curves, rows, labels, short(name, 40))
        words.append(f"Curves of the likely values of {short(name)}. {listing(labels, rows)}.")
    return finished(figure, " ".join(words), [key_to_rows(level, densest), *more, *notes])
