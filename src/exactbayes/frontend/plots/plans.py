"""The chance of success against the size of an experiment."""

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from exactbayes.decisions.plans.prospects import Prospects
from exactbayes.decisions.plans.wording import details, unit_of
from exactbayes.display.digits import chance
from exactbayes.errors import ExactBayesError
from exactbayes.frontend.plots import figures
from exactbayes.frontend.plots.figures import COLOURS, FAINT, GREY, INK, Picture
from exactbayes.frontend.plots.labels import write

# The sizes that are drawn, as multiples of the planned one.
_MULTIPLES = (0.03, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1, 1.2, 1.45, 1.7, 2)


def plot_plan(found: Prospects, ax: Axes | None = None) -> Picture:
    plan, finals = found.plan, {arm: x[-1] for arm, x in found.sizes.items()}
    is_even = len(set(finals.values())) == 1
    each = {}
    for multiple in _MULTIPLES:
        # A size too small for the looks, or too large to sum, is left off the curve.
        with suppress(ExactBayesError):
            sizes = {arm: np.ceil(x * multiple) for arm, x in finals.items()}
            each[(max if is_even else sum)(sizes.values())] = plan.at(sizes)
    figure = figures.picture(3.8, ax=ax)
    axes, curves = figure.panel(), [_chances(x) for x in each.values()]
    entries: dict[str, Artist] = {}
    for k, name in enumerate(curves[0]):
        style: dict[str, Any] = {"color": COLOURS[k % len(COLOURS)], "marker": "o", "markersize": 3}
        (entries[name],) = axes.plot([*each], [x[name] for x in curves], clip_on=False, **style)
    size, best = (max if is_even else sum)(finals.values()), found.bounds[0]
    axes.plot([size, size, 0], [0, best, best], color=GREY, linestyle=":", linewidth=1)
    axes.plot(size, best, "o", color=INK, clip_on=False)
    label = axes.annotate(
        "", (size, best), (8, -14 if best > 0.15 else 8), textcoords="offset points"
    )
    write(label, f"{chance(best)} at {size:,.0f}")
    axes.set(xlim=(0, None), ylim=(0, 1))
    axes.grid(axis="y", color=FAINT)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    where = (" in each arm" if is_even else " in all arms together") * (len(finals) > 1)
    figures.name_axes(axes, unit_of(plan).capitalize() + where, "Chance of success")
    if len(entries) > 1:
        figures.add_legend(figure, entries)
    said = details(plan)
    notes = [f"The truth is {said['Truth']}.", f"Success is {said['Success']}."]
    return figures.finished(figure, "The chance of success against the size.", notes)


def _chances(found: Prospects) -> dict[str, float]:
    chances = {str(arm): x for arm, x in found.by_arm.items()}
    if len(chances) > 1 and found.stops.any_success is not None:
        return {"any of the arms": found.success} | chances
    return chances
