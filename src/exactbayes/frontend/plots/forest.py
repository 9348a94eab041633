"""Forest plots: a row for each estimate, with a dot at its median and a line for its interval."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from exactbayes.distributions.base import Distribution
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.figures import (
    BLUE,
    FAINT,
    FONT_SIZE,
    GREY,
    Picture,
    grid_shape,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.labels import distinct, short, write
from exactbayes.frontend.plots.views import LARGEST, View
from exactbayes.numerics.arrays import Array

MOST_ROWS = 40
ROW_HEIGHT = 0.23
_SAMPLED_ROWS, LEADERS = 25, 10
# From this ratio of the greatest median to a middling one, a linear axis squashes most rows.
_LOG_FROM = 50
_CUT_INTERVAL = "An arrowhead marks an interval that runs off the axis."


def view_of_rows(rows: Sequence[Estimate], may_be_log: bool = True) -> View:
    """A few very wide intervals are cut, so that they do not flatten the rest."""
    table = np.array([(x.ends[0], x.median, x.ends[-1]) for x in rows]).clip(-LARGEST, LARGEST)
    medians = table[:, 1]
    is_log = table.min() >= 0 and medians.max() > _LOG_FROM * np.quantile(medians, 0.4) > 0
    scale = View(0.0, 0.0, "log" if is_log and may_be_log else "linear")
    lower, middle, upper = scale.position(table).T
    reach = 2 * max(np.ptp(middle) / 2, np.median(upper - lower))
    ends = max(lower.min(), middle.min() - reach), min(upper.max(), middle.max() + reach)
    low, high = scale.value(np.array([min(ends[0], middle.min()), max(ends[1], middle.max())]))
    return View(float(low), float(high), scale.scale).widened(0.02)


def name_rows(axes: Axes, labels: Sequence[str], count: int) -> None:
    """Rows run from the top. Without `labels`, an axes to the left has named them."""
    shown = distinct(labels) or [""] * count
    axes.set_yticks(range(count), shown)
    for text, label in zip(axes.get_yticklabels(), shown, strict=True):
        write(text, label)
    axes.set_ylim(count - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def draw_rows(
    axes: Axes,
    rows: Sequence[Estimate],
    labels: Sequence[str],
    view: View,
    colours: Sequence[str] = (),
) -> str:
    """Gives a note if an interval is cut."""
    name_rows(axes, labels, len(rows))
    axes.grid(True, axis="x", color=FAINT)
    axes.set_axisbelow(True)
    colours, note = colours or [BLUE] * len(rows), ""
    for k, (row, colour) in enumerate(zip(rows, colours, strict=True)):
        for piece in np.clip(row.pieces, view.low, view.high):
            axes.plot(piece, [k, k], color=colour, lw=2, solid_capstyle="butt", gid="interval")
        for is_cut, end, head in (
            (row.ends[0] < view.low, view.low, "<"),
            (row.ends[-1] > view.high, view.high, ">"),
        ):
            if is_cut:
                axes.plot(end, k, head, color=colour, markersize=5)
                note = _CUT_INTERVAL
    medians = np.clip([row.median for row in rows], view.low, view.high)
    axes.scatter(medians, range(len(rows)), 36, colours, edgecolors="white", zorder=3, gid="median")
    return note


def write_beside(axes: Axes, texts: Sequence[str]) -> None:
    """A column of figures to the right of the rows."""
    for k, text in enumerate(texts):
        axes.annotate(
            text,
            (1, k),
            xycoords=("axes fraction", "data"),
            xytext=(6, 0),
            textcoords="offset points",
            va="center",
            color=GREY,
            fontsize=FONT_SIZE - 1,
        )


def ranked(medians: Array, leaders: int = 0) -> Array:
    """Positions from the highest down: all of a few, or some leaders and evenly spaced ranks."""
    if medians.size <= MOST_ROWS:
        return np.argsort(-medians, kind="stable")
    spaced = np.linspace(leaders, medians.size - 1, _SAMPLED_ROWS - leaders).round().astype(int)
    return np.argsort(-medians)[np.r_[:leaders, spaced]]


def sampled_note(shown: int, total: int, noun: str, name: str) -> str:
    return (
        f"The rows are {shown} of the {total:,} {noun}: the {LEADERS} with the highest "
        f"median of {short(name)}, and then evenly spaced ranks down to the lowest."
    )


def forest(
    dists: Mapping[str, Distribution],
    label: Callable[[Array], list[str]],
    noun: str,
    level: float,
    densest: bool,
    ax: Axes | None,
) -> tuple[Picture, str, list[str]]:
    """A panel for each flat batch, with rows ranked by the first. Also its words and its notes."""
    medians = [np.asarray(dist.median()) for dist in dists.values()]
    order, total = ranked(medians[0], LEADERS), medians[0].size
    labels, is_sampled = label(order), order.size < total
    height, columns = grid_shape(len(dists))
    heights = [1.0] * is_sampled + [ROW_HEIGHT * order.size]
    figure = picture(height * (sum(heights) + 0.7), columns, ax, len(dists))
    grid = figure.add_gridspec(len(heights) * height, columns, height_ratios=heights * height)
    notes, words = [], []
    for k, (name, dist) in enumerate(dists.items()):
        rows, (line, column) = Estimate.each(dist[order], level, densest), divmod(k, columns)
        axes = figure.panel(grid[len(heights) * line + is_sampled, column])
        view = view_of_rows(rows)
        view.apply(axes, rows[0].whole)
        notes.append(draw_rows(axes, rows, [] if column else labels, view))
        name_axes(axes, view.named(short(name, 40)))
        if len(dists) == 1:
            write_beside(axes, [str(row) for row in rows])
        if is_sampled and ax is None:
            above = figure.panel(grid[2 * line, column])
            _histogram(above, medians[k], view)
            name_axes(above, title=f"The medians of all {total:,} {noun}")
        words.append(
            f"{short(name)} is {rows[0]} for {short(labels[0])} in the top row, and {rows[-1]} "
            f"for {short(labels[-1])} in the bottom row."
        )
    first = short(next(iter(dists)))
    if is_sampled:
        notes.append(sampled_note(order.size, total, noun, first))
    elif len(dists) > 1:
        notes.append(f"The rows are in order of {first}.")
    return figure, f"A forest plot of {total:,} {noun}. {' '.join(words)}", notes


def _histogram(axes: Axes, medians: Array, view: View) -> None:
    view.apply(axes)
    counts, edges = np.histogram(medians, np.unique(view.grid(61)))
    axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.35, gid="medians")
    axes.tick_params(labelbottom=False)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
