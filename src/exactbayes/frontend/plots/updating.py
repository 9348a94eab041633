"""Prior, likelihood and posterior on one axis.

The likelihood is the posterior's density over the prior's. With several parameters that is the
integrated likelihood: the others are averaged over their prior, given this one.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from exactbayes.distributions.atoms import has_atoms
from exactbayes.distributions.base import Counting, Distribution
from exactbayes.frontend.plots.atoms import draw_atoms
from exactbayes.frontend.plots.batches import interval_name
from exactbayes.frontend.plots.curves import (
    Curve,
    Estimate,
    curve_of,
    draw_curve,
    frame,
    known_log_density,
    points_of,
)
from exactbayes.frontend.plots.figures import (
    BLUE,
    GREY,
    ORANGE,
    Picture,
    add_legend,
    finished,
    grid_shape,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.labels import short
from exactbayes.frontend.plots.views import View, view_of
from exactbayes.numerics.arrays import Array
from exactbayes.priors.shapes import PriorShape

# How many times the posterior's own width the axis may grow to take in the other two.
_ROOM_FOR_PRIOR, _ROOM_FOR_LIKELIHOOD = 4, 6
# Below this log density, a numerical posterior has too few digits to be divided by the prior.
_FAINTEST = -1e9


def plot_updating(
    dists: Mapping[str, Distribution],
    priors: Mapping[str, PriorShape | None],
    several: bool,
    level: float,
    densest: bool,
    notes: tuple[str, ...] = (),
    ax: Axes | None = None,
) -> Picture:
    """`several` says whether the model has more than one unknown. A formula is not in `priors`."""
    lines, columns = grid_shape(len(dists))
    figure = picture(0.4 + (3.2 if columns == 1 else 2.8) * lines, columns, ax, len(dists))
    entries: dict[str, Artist] = {}
    words, more = [], []
    for k, (name, dist) in enumerate(dists.items()):
        axes, prior = figure.panel(lines, columns, k + 1), priors.get(name)
        (found,) = Estimate.each(dist, level, densest)
        title = "{}: median {}, interval {}".format(short(name, 18), *found.words())
        words.append(title + ".")
        if has_atoms(dist):
            stems, note = draw_atoms(axes, dist, prior.dist if prior else None, short(name, 40))
            name_axes(axes, title=title)
            entries |= stems
            more.append(note)
            continue
        view = _view(dist, prior, level).including(found.ends[0], found.ends[-1])
        curve = curve_of(dist, view, found.ends)
        posterior, top = draw_curve(axes, curve, found, BLUE, 0.25), curve.top
        if prior is not None:
            drawn, top = _draw_others(axes, view, curve, dist, prior)
            entries |= drawn
        entries["posterior"] = posterior
        name_axes(axes, view.named(short(name, 40)), frame(axes, view, [curve], top), title)
        more.append(curve.note)
    if several and "likelihood" in entries:
        entries["integrated likelihood"] = entries.pop("likelihood")
        entries["posterior"] = entries.pop("posterior")
    add_legend(figure, entries)
    explained = _explained(priors, several, len(entries) > 2)
    shaded = f"Shaded: the posterior's {interval_name(level, densest)}."
    shaded *= not all(map(has_atoms, dists.values()))
    description = f"Curves of the {', '.join(entries)}. {' '.join(words)}"
    return finished(figure, description, [shaded, *explained, *more, *notes])


def _explained(priors: Mapping[str, PriorShape | None], several: bool, drawn: bool) -> list[str]:
    notes = []
    if drawn:
        averaged = "averages the other unknowns over their prior, and " * several
        notes.append(f"The likelihood {averaged}is scaled to fit.")
    if any(prior is not None and prior.dist is None for prior in priors.values()):
        notes.append("The prior's height is arbitrary; only its shape counts.")
    if lacking := [short(name) for name, prior in priors.items() if prior is None]:
        which = "" if len(lacking) == len(priors) else f" of {', '.join(lacking)}"
        notes.append(f"Only the posterior{which} is drawn: the joint prior is improper.")
    return notes


def _log_likelihood(dist: Distribution, prior: PriorShape, x: Array) -> Array:
    """NaN where the prior is 0, since the posterior says nothing of the likelihood there."""
    with np.errstate(all="ignore"):
        log_prior = prior.log_density(x)
        known = np.isfinite(log_prior) & (log_prior > _FAINTEST)
        ratio = known_log_density(dist, x) - log_prior
    return np.where(known & (ratio < np.inf), ratio, np.nan)


def _view(dist: Distribution, prior: PriorShape | None, level: float) -> View:
    """The posterior's own view, with the bulk of the prior and the likelihood if they are near."""
    own = view = view_of([dist], level)
    if prior is None:
        return view
    least, most = dist.support()
    if prior.dist is not None:
        wider = view.including(*prior.dist.interval(0.98))
        view = wider if wider.width < _ROOM_FOR_PRIOR * own.width else view
    far = own.widened(_ROOM_FOR_LIKELIHOOD)
    x = replace(far, low=max(far.low, least), high=min(far.high, most)).grid(201)
    x = np.round(x) if isinstance(dist, Counting) else x
    log = np.nan_to_num(_log_likelihood(dist, prior, x), nan=-np.inf)
    bulk = x[log > log.max() - 4]
    if bulk.size and far.low < bulk[0] and bulk[-1] < far.high:
        view = view.including(bulk[0], bulk[-1])
    return view


def _draw_others(
    axes: Axes, view: View, posterior: Curve, dist: Distribution, prior: PriorShape
) -> tuple[dict[str, Artist], float]:
    """The prior and the likelihood, and the height that the axis then needs."""
    x, top = posterior.x, posterior.top
    if prior.dist is not None:
        x = np.union1d(x, points_of(prior.dist, view, x[:0]))
    with np.errstate(all="ignore"):
        log_prior = prior.log_density(x) + (0 if posterior.whole else view.log_stretch(x))
        if prior.dist is None:
            even = np.asarray(np.interp(view.grid(51), x, log_prior))
            usable = even[np.isfinite(even)]
            log_prior += np.log(0.15 * top) - (np.quantile(usable, 0.75) if usable.size else 0)
        heights = np.exp(log_prior)
    drawn: dict[str, Artist] = {}
    marker = "o" if posterior.has_bars else ""
    finite = np.isfinite(heights)
    (drawn["prior"],) = axes.plot(
        x[finite], heights[finite], ":" + marker, color=GREY, lw=1.8, ms=3, gid="prior"
    )
    if prior.dist is not None:
        usual = np.interp(view.grid(101)[2:-2], x[finite], heights[finite]).max()
        top = float(np.clip(usual, top, 3 * top))
    log = _log_likelihood(dist, prior, x)
    if np.isfinite(log).any():
        y = np.exp(log - np.nanmax(log))
        area = np.trapezoid(np.nan_to_num(y), x if posterior.whole else view.position(x))
        y *= 1.3 * posterior.top / max(1.0, 1.3 * posterior.top * area)
        (drawn["likelihood"],) = axes.plot(
            x, y, "--" + marker, color=ORANGE, lw=1.6, ms=3, gid="likelihood"
        )
        top = max(top, float(np.nanmax(y)))
    return drawn, top
