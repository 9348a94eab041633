"""The arms of a comparison, and their differences from the baseline or chances of being best."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes

from exactbayes.display.digits import chance, probability
from exactbayes.distributions.base import Counting, Distribution
from exactbayes.frontend.plots.batches import key_to_rows
from exactbayes.frontend.plots.curves import Curve, Estimate, traced
from exactbayes.frontend.plots.figures import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    Picture,
    finished,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.forest import (
    ROW_HEIGHT,
    draw_rows,
    name_rows,
    view_of_rows,
    write_beside,
)
from exactbayes.frontend.plots.labels import short
from exactbayes.frontend.plots.overlays import (
    MOST_OVERLAID,
    axes_pair,
    curves_of,
    draw_overlay,
    heights,
    listing,
)
from exactbayes.frontend.plots.views import View
from exactbayes.numerics.arrays import Array

_MOST_ARMS = 24
# How far beyond the intervals a difference's curve goes, as a share of their span.
_TAILS = 0.4


class Compared(Protocol):
    """What the picture needs of a comparison, which has a row for each arm."""

    @property
    def parameter(self) -> str: ...

    @property
    def better(self) -> str: ...

    @property
    def is_directed(self) -> bool: ...

    @property
    def ranking(self) -> Array: ...

    @property
    def level(self) -> float: ...

    @property
    def margin(self) -> float: ...

    @property
    def is_relative(self) -> bool: ...

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def experiments(self) -> Array: ...

    @property
    def baselines(self) -> Array | None: ...

    @property
    def estimates(self) -> Mapping[str, Array]: ...

    @property
    def is_in_logs(self) -> bool: ...

    def caveats(self, rows: Sequence[int]) -> list[str]: ...

    def arm(self, row: int) -> Distribution: ...

    def difference_density(self, row: int, x: Array) -> Array: ...


def plot_comparison(
    compared: Compared, ax: Axes | None = None, as_percentages: bool = False
) -> Picture:
    shown, cut = _shown_rows(compared)
    name, labels = short(compared.parameter, 44), compared.labels
    names, dists = [labels[k] for k in shown], [compared.arm(k) for k in shown]
    arms = [Estimate.each(dist, compared.level)[0] for dist in dists]
    is_few = len(shown) <= MOST_OVERLAID and len(set(compared.experiments[shown])) == 1
    baselines = compared.baselines
    others = shown if baselines is None else [k for k in shown if baselines[k] != k]
    if is_few:
        colours = dict(zip(shown, COLOURS, strict=False))
    else:
        colours = {k: BLUE if k in others else GREY for k in shown}
    whole = isinstance(dists[0], Counting)
    goal = compared.margin if compared.better == "higher" else -compared.margin
    if compared.is_relative and baselines is not None:
        # A share of the baseline is no one difference, so it is drawn at the baseline's median.
        medians = np.unique(compared.estimates["estimate"][baselines[shown]])
        goal *= float(medians[0]) if medians.size == 1 and not compared.is_in_logs else 0
    rows = [] if baselines is None else [_difference(compared, k, whole) for k in others]
    is_smooth = is_few and not whole and ax is None
    differences = _curves(compared, others, rows, goal) if is_smooth and rows else []
    has_curves = bool(differences)
    # Each part takes two lines of the grid, and a part with no curves fills both.
    sizes = [*_heights(len(shown), is_few), *_heights(len(others), has_curves)]
    figure = picture(sum(sizes) + 1.8, ax=ax)
    grid = figure.add_gridspec(4, 1, height_ratios=sizes)
    notes = [key_to_rows(compared.level), *compared.caveats(shown)]

    title = "Likely values" + f" ({compared.better} is better)" * compared.is_directed
    words = f"Likely values of {name}. {listing(names[:8], arms[:8])}."
    if is_few and ax is None:
        first, below = axes_pair(figure, grid, 0)
        view, curves = curves_of(dists, arms, compared.level)
        notes += draw_overlay((first, below), view, curves, arms, names, name)
        name_axes(first, title=title)
    elif ax is None or baselines is None:
        first = figure.panel(grid[:2, 0])
        notes.append(_forest(first, arms, names, view_of_rows(arms), [*colours.values()], name))
        name_axes(first, title=title)
        if ax is not None:
            return finished(figure, words, [*notes, cut])

    names, tints = [labels[k] for k in others], [colours[k] for k in others]
    if baselines is None:
        chances = compared.estimates["prob_best"][others]
        texts = [*map(chance if as_percentages else probability, chances.tolist())]
        title = f"Chance of being {'best' if compared.is_directed else 'highest'}"
        _draw_chances(figure.panel(grid[2:, 0]), chances, texts, names, tints, title)
        listed = "; ".join(f"{short(x)}: {p}" for x, p in zip(names[:8], texts, strict=False))
        return finished(figure, f"{words} {title}. {listed}.", [*notes, cut])

    view = _view_of_differences(rows, goal, _TAILS * has_curves)
    axis = f"difference in {name}"
    if has_curves:
        pair = axes_pair(figure, grid, 1)
        notes += draw_overlay(pair, view, differences, rows, names, axis, tints)
        panels = list(pair)
    else:
        panels = [figure.panel(grid[2:, 0])]
        notes.append(_forest(panels[0], rows, names, view, tints, axis))
    for axes in panels:
        axes.axvline(0, color=INK, linewidth=1, gid="zero")
        if goal:
            axes.axvline(goal, color=INK, linewidth=1, linestyle="--", gid="margin")
    bases = set(baselines[shown].tolist())
    base = short(labels[bases.pop()], 20) if len(bases) == 1 else "the baseline"
    name_axes(panels[0], title=f"Difference from {base}")
    side = "right" if compared.better == "higher" else "left"
    way = f", and to its {side} is better" * compared.is_directed
    notes.append(f"The black line is no difference{way}.")
    where = ", at the baseline's median" * compared.is_relative
    notes.append(f"The dashed line is the margin{where}." * bool(goal))
    words += f" Difference from {base}. {listing(names[:8], rows[:8])}."
    return finished(figure, words, [*notes, cut])


def _heights(rows: int, has_curves: bool) -> list[float]:
    return [1.5, heights(rows)[1]] if has_curves else [0.1, ROW_HEIGHT * rows]


def _shown_rows(compared: Compared) -> tuple[list[int], str]:
    """The clearest experiments while they fit whole, or the leaders of one. Also a note."""
    order = compared.ranking
    experiments, total = compared.experiments[order], len(order)
    ends = np.append(np.flatnonzero(np.diff(experiments)) + 1, total)
    left_out = "Experiments with one arm or an improper one are left out. "
    left_out *= total < len(compared.experiments)
    if ends[0] <= _MOST_ARMS and (ends.size > 1 or total <= MOST_OVERLAID):
        fitting = ends[ends <= _MOST_ARMS]
        is_cut, shown = fitting.size < ends.size, order[: fitting[-1]]
        note = f"These are the first {fitting.size} of {ends.size:,} experiments, clearest first."
        if not is_cut:
            shown = shown[np.lexsort((shown, experiments))]
        return shown.tolist(), left_out + note * is_cut
    rows = order[: ends[0]]
    shown = rows[:_MOST_ARMS]
    note = f"These are the {len(shown)} of {rows.size:,} arms that are likeliest to be best"
    note += f", in the clearest of {ends.size:,} experiments" * (ends.size > 1)
    if compared.baselines is not None and (base := compared.baselines[rows[0]]) not in shown:
        shown, note = np.append(shown, base), note + ", and the baseline"
    return shown.tolist(), left_out + f"{note}." * (shown.size < total)


def _forest(
    axes: Axes, rows: list[Estimate], names: list[str], view: View, colours: list[str], axis: str
) -> str:
    view.apply(axes, rows[0].whole)
    note = draw_rows(axes, rows, names, view, colours)
    write_beside(axes, [str(row) for row in rows])
    name_axes(axes, view.named(axis))
    return note


def _draw_chances(
    axes: Axes, chances: Array, texts: list[str], names: list[str], colours: list[str], title: str
) -> None:
    axes.barh(range(len(names)), chances, 0.7, color=colours, gid="prob_best")
    name_rows(axes, names, len(names))
    axes.set_xlim(0, 1)
    write_beside(axes, texts)
    name_axes(axes, "probability", title=title)


def _difference(compared: Compared, row: int, whole: bool) -> Estimate:
    median, lower, upper = (compared.estimates[f"diff{x}"][row] for x in ("", "_lower", "_upper"))
    return Estimate(float(median), [(float(lower), float(upper))], whole)


def _view_of_differences(rows: list[Estimate], goal: float, tails: float) -> View:
    """Linear, and with zero in sight. `tails` is how much to show beyond the intervals."""
    view = view_of_rows(rows, may_be_log=False).widened(tails)
    return view.including(min(0, goal), max(0, goal)).widened(0.03)


def _curves(compared: Compared, arms: list[int], rows: list[Estimate], goal: float) -> list[Curve]:
    view = _view_of_differences(rows, goal, _TAILS)
    return [_curve(compared, arm, found, view) for arm, found in zip(arms, rows, strict=True)]


def _curve(compared: Compared, row: int, found: Estimate, view: View) -> Curve:
    lower, upper = found.ends
    own = View(lower, upper)
    bulk = np.r_[np.linspace(lower, found.median, 20), np.linspace(found.median, upper, 20)]
    x = np.r_[view.grid(121), own.widened(0.7).grid(81), bulk].clip(view.low, view.high)
    return traced(lambda x: np.log(compared.difference_density(row, x)), view, np.unique(x), bulk)
