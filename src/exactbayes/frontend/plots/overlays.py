"""A few curves on one axis, above a row for each that names it and gives its interval."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.gridspec import GridSpec

from exactbayes.distributions.base import Distribution
from exactbayes.frontend.plots.curves import Curve, Estimate, curve_of, draw_curve, frame
from exactbayes.frontend.plots.figures import COLOURS, Picture, add_legend, name_axes
from exactbayes.frontend.plots.forest import ROW_HEIGHT, draw_rows, write_beside
from exactbayes.frontend.plots.labels import distinct, short
from exactbayes.frontend.plots.views import View, view_of

MOST_OVERLAID = len(COLOURS)
# Beyond this ratio of heights, the lowest curve could not be told from the axis.
_UNEVEN = 15


def heights(rows: int) -> list[float]:
    """Of an overlay's two axes, in inches."""
    return [1.9, ROW_HEIGHT * rows + 0.1]


def axes_pair(figure: Picture, grid: GridSpec, line: int, column: int = 0) -> tuple[Axes, Axes]:
    above = figure.panel(grid[2 * line, column])
    return above, figure.panel(grid[2 * line + 1, column], sharex=above)


def curves_of(
    dists: Sequence[Distribution], rows: Sequence[Estimate], level: float
) -> tuple[View, list[Curve]]:
    ends = np.concatenate([row.ends for row in rows])
    view = view_of(dists, level).including(ends.min(), ends.max())
    return view, [curve_of(dist, view, row.ends) for dist, row in zip(dists, rows, strict=True)]


def draw_overlay(
    pair: tuple[Axes, Axes],
    view: View,
    curves: Sequence[Curve],
    rows: Sequence[Estimate],
    labels: Sequence[str],
    name: str,
    colours: Sequence[str] = COLOURS,
) -> list[str]:
    """Gives the notes that the picture needs."""
    above, below = pair
    notes, tops = [curve.note for curve in curves], [curve.top for curve in curves]
    if max(tops) > _UNEVEN * min(tops):
        curves, tops = [replace(x, y=x.y / x.top, top=1.0) for x in curves], [1.0]
        notes.append("The widths differ so much that each curve is scaled to the same height.")
    for curve, row, colour in zip(curves, rows, colours, strict=False):
        draw_curve(above, curve, row, colour, 0.16)
    notes.append(draw_rows(below, rows, labels, view, colours[: len(rows)]))
    write_beside(below, [str(row) for row in rows])
    frame(above, view, curves, max(tops))
    above.set_yticks([])
    above.spines["left"].set_visible(False)
    above.tick_params(labelbottom=False, bottom=False)
    name_axes(below, view.named(name))
    return notes


def draw_curves(
    figure: Picture,
    view: View,
    curves: Sequence[Curve],
    rows: Sequence[Estimate],
    labels: Sequence[str],
    name: str,
) -> list[str]:
    """An overlay on one axes, with a legend in place of its rows."""
    axes, drawn = figure.panel(), zip(curves, rows, COLOURS, strict=False)
    lines = [draw_curve(axes, curve, row, colour, 0.16) for curve, row, colour in drawn]
    add_legend(figure, dict(zip(distinct(labels), lines, strict=True)))
    name_axes(axes, view.named(name), frame(axes, view, curves, max(x.top for x in curves)))
    return [curve.note for curve in curves]


def listing(labels: Sequence[str], rows: Sequence[Estimate]) -> str:
    return "; ".join(f"{short(x)}: {row}" for x, row in zip(labels, rows, strict=True))
