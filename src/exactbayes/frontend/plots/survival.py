"""A new row's survival curve, with a pointwise band for the share that outlast each time.

The curve is exact. The band is read from seeded draws of the parameters, to about a line's width.
"""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from exactbayes.data.results import key_labels
from exactbayes.display.digits import percent
from exactbayes.distributions.base import Continuous, Distribution
from exactbayes.families.base import role_name
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.support import LIMITS
from exactbayes.frontend.plots.curves import Estimate
from exactbayes.frontend.plots.figures import (
    COLOURS,
    Picture,
    add_legend,
    finished,
    name_axes,
    picture,
)
from exactbayes.frontend.plots.labels import distinct, short
from exactbayes.frontend.plots.views import view_of
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.prediction import NewRow
from exactbayes.numerics.arrays import Array

_DRAWS, _POINTS = 10_000, 121


def is_lifetime(dist: Distribution) -> bool:
    """Whether it is a fit's predictive, in a family that has a survival function."""
    if (origin := dist.origin) is None or not isinstance(origin.name, NewRow):
        return False
    return isinstance(dist, Continuous) and origin.whole.family.for_new_rows.survival() is not None


def plot_survival(dist: Distribution, level: float, ax: Axes | None) -> Picture:
    origin = dist.origin
    assert origin is not None
    state: FitState = origin.whole
    groups, places = map(np.ravel, origin.places())
    singles = [dist[k] for k in np.ndindex(dist.batch_shape)] if dist.batch_shape else [dist]
    assert isinstance(origin.name, NewRow)
    known = {k: np.broadcast_to(x, origin.shape).ravel() for k, x in origin.name.values.items()}
    view = view_of(singles, level)
    if view.scale == "linear" and all(x.support()[0] == 0 for x in singles):
        view = view.including(0, view.high)
    figure = picture(3.8, ax=ax)
    axes, x = figure.panel(), view.grid(_POINTS)
    lines: list[Artist] = []
    for single, group, place, colour in zip(singles, groups, places, COLOURS, strict=False):
        own = state.take(np.array([group])) if state.by and not state.method.pools_groups else state
        band = _band(own, group * (own is state), {k: v[place] for k, v in known.items()}, x, level)
        axes.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0, gid="band")
        lines += axes.plot(x, single.ccdf(x), color=colour, linewidth=2, gid="cdf")
    view.apply(axes)
    axes.set_ylim(0, 1.02)
    subject = short(str(state.family.for_new_rows.observation), 30)
    title = f"Survival curve of {subject}"
    if singles[1:]:
        labels = (
            key_labels(state.totals.keys.take(groups)) if state.totals.keys else [""] * groups.size
        )
        for role, values in known.items():
            if np.ptp(values[places]):
                labels = [
                    f"{a} {role} = {b:g}".strip()
                    for a, b in zip(labels, values[places], strict=True)
                ]
        add_legend(figure, dict(zip(distinct(labels), lines, strict=True)))
        title += f" by {' and '.join(state.by)}" * bool(state.by)
    else:
        title += f"\nhalf outlast {Estimate.each(dist, level)[0].words()[0]}"
    name_axes(axes, view.named(subject), "share that outlast it", title)
    note = f"At each time, the band is the {percent(level)} interval for the share."
    return finished(figure, title.replace("\n", ": ") + ".", [note])


@np.errstate(all="ignore")
def _band(state: FitState, group: int, known: dict[str, Array], x: Array, level: float) -> Array:
    family = state.family.for_new_rows
    likelihood, survival = family.likelihood, family.survival()
    assert survival is not None
    draws = state.sample(_DRAWS, 0)
    values = {name: y.reshape(_DRAWS, -1)[:, [group]] for name, y in draws.items()}
    values |= {role_name(role): y for role, y in known.items()} | LIMITS
    lower, upper = (evaluate(end, values) for end in (likelihood.lower, likelihood.upper))
    tail = evaluate(survival, values | {likelihood.variable: x})
    tail = np.where(x <= lower, 1, np.where(x >= upper, 0, tail))
    return np.quantile(tail, [(1 - level) / 2, (1 + level) / 2], axis=0)
