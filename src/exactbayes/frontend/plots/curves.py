"""One distribution's density or mass: where to evaluate it, and how to draw it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from exactbayes.distributions.base import Counting, Distribution
from exactbayes.errors import AccuracyError
from exactbayes.frontend.plots.labels import estimate
from exactbayes.frontend.plots.views import View
from exactbayes.numerics.arrays import Array, mend
from exactbayes.numerics.domains import LEVEL

MOST_BARS = 120
CUT_PEAK = "A peak runs off the top of the axis."
_SHARES = (np.arange(100) + 0.5) / 100
_TAILS = np.geomspace(1e-6, 4e-2, 40)
_HALVINGS = 7
_EMPTY_TAIL = 1e-3


def require_level(level: float) -> float:
    return LEVEL.require_one("level", level, "a plot takes one level")


@dataclass(frozen=True)
class Estimate:
    """A median, and an interval that may be in several pieces."""

    median: float
    pieces: Sequence[tuple[float, float]]
    whole: bool = False

    @classmethod
    def each(cls, dist: Distribution, level: float, densest: bool = False) -> list[Self]:
        """One for each element of the batch."""
        found = dist.highest_density_region(level) if densest else [dist.interval(level)]
        ends: list[Any] = np.reshape(found, (len(found), 2, -1)).transpose(2, 0, 1).tolist()
        return [
            cls(median, [(a, b) for a, b in pieces if not np.isnan(a)], isinstance(dist, Counting))
            for median, pieces in zip(np.ravel(dist.median()).tolist(), ends, strict=True)
        ]

    @property
    def ends(self) -> Array:
        return np.ravel(self.pieces)

    def words(self) -> tuple[str, str]:
        return estimate(self.median, self.pieces, self.whole)

    def __str__(self) -> str:
        return "{} ({})".format(*self.words())


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    # The height that the axis needs, which leaves out a pole.
    top: float
    whole: bool = False

    @property
    def note(self) -> str:
        return CUT_PEAK if self.y.max(initial=0) > self.top else ""

    @property
    def has_bars(self) -> bool:
        return self.whole and self.x[-1] - self.x[0] <= MOST_BARS


def points_of(dist: Distribution, view: View, marks: Array) -> Array:
    """Even steps along the axis and even steps of probability, so no narrow peak is missed."""
    quantiles = dist.icdf(np.r_[_TAILS, _SHARES, 1 - _TAILS])
    x = np.r_[view.grid(301), quantiles, marks, dist.support()]
    return np.unique((np.round(x) if isinstance(dist, Counting) else x).clip(view.low, view.high))


def known_log_density(dist: Distribution, x: Array) -> Array:
    """NaN in the far tails, if quadrature cannot follow the density there."""
    try:
        return np.asarray(dist.log_density(x))
    except AccuracyError:
        lower, upper = dist.interval(1 - 1e-9)
        return mend(np.full(x.shape, np.nan), (x > lower) & (x < upper), dist.log_density, x)


def curve_of(dist: Distribution, view: View, marks: Array) -> Curve:
    x = points_of(dist, view, marks)
    if isinstance(dist, Counting):
        mass = dist.pmf(x)
        return Curve(x, mass, float(mass.max()), whole=True)
    return traced(
        partial(known_log_density, dist), view, _without_empty_spikes(dist, x), dist.icdf(_SHARES)
    )


def _without_empty_spikes(dist: Distribution, x: Array) -> Array:
    """A density may turn and climb to a pole in a tail that holds next to nothing."""
    log, is_kept = np.nan_to_num(known_log_density(dist, x), nan=-np.inf), np.ones(x.size, bool)
    lower, upper = dist.interval(1 - 2 * _EMPTY_TAIL)
    for outward in (np.flatnonzero(x <= lower)[::-1], np.flatnonzero(x >= upper)):
        is_kept[outward] = log[outward] <= np.minimum.accumulate(log[outward]) + 0.2
    return x[is_kept]


def traced(log_density: Callable[[Array], Array], view: View, x: Array, bulk: Array) -> Curve:
    """The density from x on, refined where it is steep. `bulk` has points of typical height."""

    def height(x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.exp(log_density(x) + view.log_stretch(x))

    y = height(x)
    usual = y[np.isin(x, bulk) & np.isfinite(y)]
    typical = np.quantile(usual, 0.9) if usual.size else 0.0
    for _ in range(_HALVINGS):
        steep = np.abs(np.diff(np.minimum(y, 4 * typical))) > 0.04 * typical
        if not 0 < steep.sum() < 2000:
            break
        added = x[:-1][steep] / 2 + x[1:][steep] / 2
        x, order = np.unique(np.r_[x, added], return_index=True)
        y = np.r_[y, height(added)][order]
    at, beside_pole = view.position(x), np.zeros(x.size, bool)
    for pole in at[y > 4 * typical]:
        beside_pole |= np.abs(at - pole) < 0.01 * view.width
    finite = np.isfinite(y)
    top = y[finite & ~beside_pole].max(initial=0)
    # Mass that lies all in spikes leaves nothing else to set the height by.
    if top * view.width < 0.05:
        top = min(y[finite].max(initial=0), 4 * typical)
    return Curve(x[finite], y[finite], float(top) or 1.0)


def draw_curve(axes: Axes, curve: Curve, found: Estimate, colour: str, shade: float) -> Artist:
    """The curve, shaded over its interval."""
    x, y = curve.x, curve.y
    inside = [(x >= lower) & (x <= upper) for lower, upper in found.pieces]
    if curve.has_bars:
        within = np.any(inside, axis=0)
        bars = axes.bar(x, y, 0.8, color=colour, linewidth=0, gid="mass")
        for bar, is_within in zip(bars, within, strict=True):
            bar.set_alpha(min(3 * shade, 1) if is_within else shade)
        sample: Artist = bars[int(within.argmax())]
        return sample
    for piece in inside:
        axes.fill_between(x[piece], y[piece], color=colour, alpha=shade, lw=0, gid="interval")
    return axes.plot(x, y, color=colour, linewidth=2, gid="density")[0]


def frame(axes: Axes, view: View, curves: Sequence[Curve], top: float) -> str:
    """Set both ranges, and give the name of the vertical axis."""
    if any(curve.has_bars for curve in curves):
        view = View(view.low - 0.6, view.high + 0.6)
    view.apply(axes, curves[0].whole)
    axes.set_ylim(0, 1.06 * top)
    if curves[0].whole:
        return "probability"
    return "density" if view.scale == "linear" else "density on this scale"
