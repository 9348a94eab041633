"""The forest plot of a hierarchical posterior: raw and shrunken estimates, and the population."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from exactbayes.frontend.plots.batches import key_to_rows
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.figures import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    Picture,
    add_legend,
    finished,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.forest import (
    LEADERS,
    ROW_HEIGHT,
    draw_rows,
    ranked,
    sampled_note,
    view_of_rows,
    write_beside,
)
from exactbayes.frontend.plots.labels import short
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.methods.hierarchy.views import context_of
from exactbayes.numerics.arrays import Array

_HOLLOW: dict[str, Any] = {"marker": "o", "linestyle": "", "markerfacecolor": "none", "color": GREY}


def plot_shrinkage(
    state: FitState,
    label: Callable[[Array], list[str]],
    level: float,
    densest: bool,
    notes: tuple[str, ...],
    ax: Axes | None,
) -> Picture:
    ((name, dist),), context = state.solution.components().items(), context_of(state)
    order, total = ranked(np.asarray(dist.median()), LEADERS), dist.batch_shape[0]
    groups, raw = Estimate.each(dist[order], level, densest), context.raw[order]
    shared = [Estimate.each(x, level, densest)[0] for x in context.rows.values()]
    rows, labels = groups + shared, [*label(order), *context.rows]
    figure = picture(ROW_HEIGHT * len(rows) + 1.1, 1, ax)
    # With no events an interval reaches 0, and a log axis would span hundreds of decades.
    axes, view = figure.panel(), view_of_rows(rows, all(row.ends[0] > 1e-30 for row in groups))
    if view.scale == "linear":  # Room for the raw estimates, unless they would flatten the rest.
        room, seen = view.high - view.low, raw[np.isfinite(raw)]
        ends = np.clip(np.append(seen, [view.low, view.high]), view.low - room, view.high + room)
        view = replace(view, low=float(ends.min()), high=float(ends.max())).widened(0.02)
    view.apply(axes)
    colours = [BLUE] * len(groups) + [ORANGE, COLOURS[2]][-len(shared) :]
    cut = draw_rows(axes, rows, labels, view, colours)
    axes.plot(raw, range(raw.size), markersize=5, zorder=4, gid="raw", **_HOLLOW)
    axes.axhline(len(groups) - 0.5, color=GREY, lw=0.6)
    if shared[1:]:
        axes.axvline(shared[0].median, color=ORANGE, lw=0.8, linestyle=":", zorder=1)
    name_axes(axes, view.named(short(name, 40)))
    write_beside(axes, [str(row) for row in rows])
    key = {
        "raw estimate": Line2D([], [], **_HOLLOW),
        "shrunken estimate": Line2D([], [], color=BLUE, marker="o"),
    }
    add_legend(figure, dict(key))
    is_hidden = np.any((raw < view.low) | (raw > view.high))
    more = [
        "The interval of a new group is the prediction interval.",
        context.remark,
        cut,
        "Some raw estimates are off the axis." * bool(is_hidden),
        sampled_note(order.size, total, "groups", name) * (order.size < total),
    ]
    words = "; ".join(f"for {short(x)}, {row}" for x, row in [*zip(labels, rows, strict=True)][-3:])
    description = f"A forest plot of {short(name)} in {total:,} groups: for {short(labels[0])}, "
    description += f"{rows[0]}; {words}."
    return finished(figure, description, [key_to_rows(level, densest), *more, *notes])
