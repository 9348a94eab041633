"""A distribution's density, its CDF, and the construction of its draws."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from exactbayes.display.digits import percent
from exactbayes.distributions.atoms import has_atoms
from exactbayes.distributions.base import Counting, Distribution
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.frontend.plots.atoms import draw_atoms
from exactbayes.frontend.plots.batches import interval_name, plot_batches
from exactbayes.frontend.plots.curves import Estimate, draw_curve, frame, points_of, require_level
from exactbayes.frontend.plots.figures import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    Picture,
    add_legend,
    finished,
    grid_shape,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.forest import ranked
from exactbayes.frontend.plots.labels import short
from exactbayes.frontend.plots.overlays import MOST_OVERLAID, curves_of
from exactbayes.frontend.plots.survival import is_lifetime, plot_survival
from exactbayes.frontend.plots.views import View, view_of
from exactbayes.inference.prediction import NewRow
from exactbayes.numerics.arrays import Array

_KINDS = ("density", "cdf", "survival", "inversion")
_CURVES = {False: "CDF", True: "survival curve"}
_MOST_CONSTRUCTIONS = 6
_UNIFORMS = (np.arange(10) + 0.5) / 10
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))


def plot_distribution(dist: Distribution, kind: str, level: float, ax: Axes | None) -> Picture:
    if kind not in _KINDS:
        advice = suggest(str(kind), _KINDS, "kinds")
        raise ModelError(f"there is no kind of plot {quote(kind)}. {advice}")
    level, shape = require_level(level), dist.batch_shape
    if not (count := math.prod(shape)):
        raise ModelError(f"the batch has shape {shape}, so there is no distribution to plot.")
    if kind == "survival" and is_lifetime(dist) and count <= MOST_OVERLAID:
        return plot_survival(dist, level, ax)
    if not shape:
        if kind == "inversion":
            return _constructions({short(repr(dist), 56): dist}, ax)
        return (
            _density(dist, level, ax)
            if kind == "density"
            else _cdf(dist, level, kind == "survival", ax)
        )
    flat = dist[np.unravel_index(np.arange(count), shape)] if len(shape) > 1 else dist

    def label(positions: Array) -> list[str]:
        return [str(x) for x in np.transpose(np.unravel_index(positions, shape)).tolist()]

    if kind == "density":
        return plot_batches({"x": flat}, label, "distributions", level, ax=ax)
    if kind in ("cdf", "survival"):
        few = count <= MOST_OVERLAID
        shown = np.arange(count) if few else ranked(np.asarray(flat.median()))
        dists = {x: flat[k] for x, k in zip(label(shown), shown, strict=True)}
        return _cdfs(dists, count, level, kind == "survival", ax)
    if count > _MOST_CONSTRUCTIONS:
        raise ModelError(
            f"the batch has {count:,} distributions, and the inversion plot takes at most "
            f"{_MOST_CONSTRUCTIONS}. Pick one, as in dist[0].plot('inversion')."
        )
    return _constructions({x: flat[k] for k, x in enumerate(label(np.arange(count)))}, ax)


def _names(dist: Distribution) -> tuple[str, str]:
    """For the title and for the axis."""
    origin = dist.origin
    if origin is not None and isinstance(origin.name, NewRow):
        name = short(str(origin.whole.family.for_new_rows.observation), 40)
        return f"A new {name}", name
    if origin is not None and isinstance(origin.name, str):
        return f"The posterior of {short(origin.name, 40)}", short(origin.name, 40)
    return short(repr(dist).strip("<>"), 56), "x"


def _summary(found: Estimate, level: float) -> str:
    return "median {}, {level} interval {}".format(*found.words(), level=percent(level))


def _density(dist: Distribution, level: float, ax: Axes | None) -> Picture:
    (found,) = Estimate.each(dist, level)
    figure, (subject, name) = picture(3.6, ax=ax), _names(dist)
    axes, title = figure.panel(), f"{subject}\n{_summary(found, level)}"
    if has_atoms(dist):
        note = draw_atoms(axes, dist, None, name)[1]
        name_axes(axes, title=title)
        return finished(figure, title.replace("\n", ": ") + ".", [note])
    view, (curve,) = curves_of([dist], [found], level)
    draw_curve(axes, curve, found, BLUE, 0.25)
    name_axes(axes, view.named(name), frame(axes, view, [curve], curve.top), title)
    marked = "The dark bars are" if curve.has_bars else "The shaded part is"
    notes = [f"{marked} the {interval_name(level)}.", curve.note]
    return finished(figure, title.replace("\n", ": ") + ".", notes)


def _draw_cdf(
    axes: Axes, dist: Distribution, view: View, marks: Array, upper: bool = False, **style: object
) -> Artist:
    x, whole = points_of(dist, view, marks), isinstance(dist, Counting)
    if whole:
        # The count before each one makes its jump the right height, however coarse the grid.
        x = np.unique(np.r_[x - 1, x, x[-1] + 1])
        view = view.including(view.low - 0.5, view.high + 0.5)
    view.apply(axes, whole)
    axes.set_ylim(0, 1.02)
    tail = dist.ccdf(x) if upper else dist.cdf(x)
    (line,) = axes.plot(x, tail, drawstyle="steps-post" if whole else "default", gid="cdf")
    line.set(**{"color": BLUE, "linewidth": 2, **style})
    name_axes(axes, view.named("x"), "P(X > x)" if upper else "P(X ≤ x)")
    return line


def _cdf(dist: Distribution, level: float, is_survival: bool, ax: Axes | None) -> Picture:
    (found,), view = Estimate.each(dist, level), view_of([dist], level)
    figure = picture(3.6, ax=ax)
    axes = figure.panel()
    _draw_cdf(axes, dist, view, found.ends, is_survival)
    # Lines, since a shaded span would be read as a band of doubt about the curve.
    for end in found.ends.clip(view.low, view.high):
        axes.axvline(end, color=GREY, linestyle=":", linewidth=1.2, gid="interval")
    subject, name = _names(dist)
    title = f"{subject}\n{_summary(found, level)}"
    name_axes(axes, view.named(name), title=title)
    description = f"The {_CURVES[is_survival]} of " + title.replace("\n", ": ") + "."
    return finished(figure, description, [f"The dotted lines bound the {interval_name(level)}."])


def _cdfs(
    dists: dict[str, Distribution], count: int, level: float, is_survival: bool, ax: Axes | None
) -> Picture:
    figure, view = picture(3.8, ax=ax), view_of(list(dists.values()), level)
    axes = figure.panel()
    lines = {
        name: _draw_cdf(axes, dist, view, np.empty(0), is_survival) for name, dist in dists.items()
    }
    if count <= MOST_OVERLAID:
        for line, colour, dashes in zip(lines.values(), COLOURS, _DASHES, strict=False):
            line.set(color=colour, linestyle=dashes)
        add_legend(figure, lines)
    else:
        for line in lines.values():
            line.set(linewidth=1, alpha=0.55)
    note = f"These are {len(dists)} of {count:,}, at evenly spaced ranks of the median."
    return finished(
        figure,
        f"The {_CURVES[is_survival]}s of {count:,} distributions.",
        [note * (len(dists) < count)],
    )


def _constructions(dists: dict[str, Distribution], ax: Axes | None) -> Picture:
    lines, columns = grid_shape(len(dists))
    figure = picture(3.8 * lines, columns, ax, len(dists))
    for k, (title, dist) in enumerate(dists.items()):
        axes = figure.panel(lines, columns, k + 1)
        view = view_of([dist], 0.95)
        draws = dist.icdf(_UNIFORMS).clip(view.low, view.high)
        _draw_cdf(axes, dist, view, draws, zorder=3)
        left = np.full(draws.size, axes.get_xlim()[0])
        for start, u, x in zip(left, _UNIFORMS, draws, strict=True):
            axes.plot([start, x, x], [u, u, 0], color=GREY, linewidth=0.7, gid="path")
        axes.plot(left, _UNIFORMS, "o", color=GREY, ms=5, clip_on=False, zorder=4, gid="uniforms")
        axes.plot(draws, 0 * draws, "^", color=ORANGE, ms=7, clip_on=False, zorder=4, gid="draws")
        name_axes(axes, view.named("draw x"), "uniform u", title)
    note = (
        "Each uniform number (a dot) goes across to the CDF and down to its draw (a triangle). "
        "The ten shown are evenly spaced, so the draws crowd where the CDF is steep."
    )
    return finished(figure, f"Sampling by inversion from {', '.join(dists)}.", [note])
