"""The stretch of the line that a plot shows, and the scale on which it shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from exactbayes.distributions.base import Counting, Distribution
from exactbayes.numerics.arrays import Array

# Matplotlib overflows on its way to the screen from anything larger.
LARGEST = 1e290
# How many times wider than its middle half an interval is before a linear axis hides the peak.
_SKEWED, _HEAVY = 12, 30


@dataclass(frozen=True)
class View:
    low: float
    high: float
    scale: Literal["linear", "log", "asinh"] = "linear"
    # Within this distance of 0, an asinh scale is nearly linear.
    unit: float = 1.0

    def position(self, x: Array | float) -> Array:
        """Where x is along the axis. A factor of ten is one step, on the scales that have them."""
        if self.scale == "linear":
            return np.asarray(x, float)
        if self.scale == "log":
            return np.asarray(np.log10(np.maximum(x, 1e-300)))
        return np.asarray(np.arcsinh(np.divide(x, self.unit)) / np.log(10))

    def value(self, position: Array) -> Array:
        if self.scale == "linear":
            return position
        return 10**position if self.scale == "log" else self.unit * np.sinh(position * np.log(10))

    def log_stretch(self, x: Array) -> Array:
        """log(dx / d position), which keeps areas equal to probabilities on any scale."""
        if self.scale == "linear":
            return np.zeros(np.shape(x))
        return np.asarray(np.log(np.log(10) * np.hypot(x, self.unit * (self.scale == "asinh"))))

    @property
    def width(self) -> float:
        return float(self.position(self.high) - self.position(self.low))

    def grid(self, points: int) -> Array:
        x = self.value(np.linspace(self.position(self.low), self.position(self.high), points))
        return np.r_[self.low, x[1:-1], self.high]

    def including(self, low: float, high: float) -> Self:
        least = 1 / LARGEST if self.scale == "log" else -LARGEST
        low, high = np.clip([min(self.low, low), max(self.high, high)], least, LARGEST)
        return replace(self, low=float(low), high=float(high))

    def widened(self, share: float) -> Self:
        ends = self.position(np.array([self.low, self.high]))
        with np.errstate(over="ignore"):
            low, high = self.value(ends + share * self.width * np.array([-1, 1]))
        if low == high:
            room = abs(low) * 1e-12 or 1.0
            low, high = low - room, high + room
        return self.including(low, high)

    def apply(self, axes: Axes, whole: bool = False) -> None:
        shown = self.widened(0.015)
        axes.set_autoscalex_on(False)
        if self.scale == "linear":
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
        else:
            axes.set_xscale(
                self.scale, **({"linear_width": self.unit} if self.scale == "asinh" else {})
            )
            ticks = shown._powers_of_ten()
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(shown.low, shown.high)

    def _powers_of_ten(self) -> Array:
        step = int(self.width // 7) + 1
        powers = 10.0 ** np.arange(-(300 // step) * step, 300, step)
        if self.scale == "asinh":
            powers = powers[powers >= self.unit * 10 ** (0.6 * step) / 4]
            powers = np.r_[-powers[::-1], 0.0, powers]
        return powers[(powers >= self.low) & (powers <= self.high)]

    def named(self, name: str) -> str:
        return name if self.scale == "linear" else f"{name} ({self.scale} scale)"


def view_of(dists: Sequence[Distribution], level: float) -> View:
    """All of each interval, and of each tail as much as leaves the peak readable."""
    tail = (1 - level) / 2
    outer, inner = min(5e-4, tail / 2), min(0.025, tail)
    p = np.array([outer, inner, 0.025, 0.25, 0.5, 0.75, 0.975, 1 - inner, 1 - outer])
    q = np.array([dist.icdf(p) for dist in dists]).clip(-LARGEST, LARGEST)
    supports = np.array([dist.support() for dist in dists])
    least, most = supports[:, 0].min(), supports[:, 1].max()
    whole = isinstance(dists[0], Counting)
    middle = np.maximum(q[:, 5] - q[:, 3], 4.0 * whole)
    width = q[:, 6] - q[:, 2]
    view = View(0.0, 0.0)
    if least >= 0 and np.any((width > _SKEWED * middle) & (q[:, 6] > _SKEWED * q[:, 4])):
        view = View(0.0, 0.0, "asinh" if whole else "log")
    elif np.any((width > _HEAVY * middle) & (np.abs(q[:, 4]) < 5 * middle)):
        view = View(0.0, 0.0, "asinh", float(middle[middle > 0].min() / 6))
    at = view.position(q)
    reach = 0.6 * np.maximum(at[:, -2] - at[:, 1], 2.0 * whole)
    ends = np.maximum(at[:, 0], at[:, 1] - reach).min(), np.minimum(at[:, -1], at[:, -2] + reach)
    low, high = view.value(np.array([ends[0], ends[1].max()]))
    view = replace(view, low=float(low), high=float(high)).widened(0.08)
    low, high = max(view.low, least), min(view.high, most)
    if whole:
        return replace(view, low=float(np.floor(low)), high=float(np.ceil(high)))
    return replace(view, low=float(low), high=float(high)) if low < high else view
