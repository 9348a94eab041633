"""Polynomial panels, in the log of the distance from an anchor, refined until they are accurate.

On that scale poles and heavy tails are smooth. s runs from −1 to 1 across a panel, and its `values`
are the mass per unit of s at the Lobatto nodes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from exactbayes.errors import AccuracyError
from exactbayes.integration import adaptive
from exactbayes.integration.adaptive import AT_NODES, DEGREE, NODES, TO_SERIES, WEIGHTS
from exactbayes.integration.densities.grids import inside
from exactbayes.integration.densities.half_lines import Stretch, TailModel
from exactbayes.numerics.arrays import Array

# A panel's error may be this share of all the mass, and this share of the tail beyond it.
_BULK_TOLERANCE, _TAIL_TOLERANCE = 2e-14, 3e-12
_MOST_PANELS = 20_000
_PARTS = 4
_FEWEST_FLOATS = 64


class Spans(NamedTuple):
    low: Array
    high: Array
    anchor: Array

    def growth(self) -> Array:
        """The log of the ratio of the ends' distances from the anchor."""
        return np.log1p((self.high - self.low) / (self.low - self.anchor))

    def floats(self) -> Array:
        """About how many floats each holds."""
        return (self.high - self.low) / np.spacing(np.maximum(-self.low, self.high))

    def offsets(self, s: Array) -> Array:
        """x − low. Arrays of s have the panels on their last axis."""
        return (self.low - self.anchor) * np.expm1(self.growth() * ((s + 1) / 2))

    def points(self, s: Array) -> Array:
        return np.minimum(self.low + self.offsets(s), self.high)

    def position(self, x: Array) -> Array:
        return np.log1p((x - self.low) / (self.low - self.anchor)) / self.growth() * 2 - 1

    def stretch(self, x: Array) -> Array:
        """dx/ds."""
        return (x - self.anchor) * (self.growth() / 2)

    def log_widening(self) -> Array:
        """The log of dx/ds at each node, relative to that at `low`, as (panel, node)."""
        return np.outer(self.growth(), (NODES + 1) / 2)

    def take(self, index: Array) -> "Spans":
        return Spans(self.low[index], self.high[index], self.anchor[index])

    def nodes(self) -> Array:
        x = self.points(NODES[:, None])
        x[-1] = self.high
        return x


class Panels(NamedTuple):
    spans: Spans
    # (panel, node)
    values: Array
    error: Array
    # Panels that could not be narrowed any further.
    stuck: Array


Sampler = Callable[[Spans], Array]


def at_true_nodes(spans: Spans, x: Array, values: Array) -> Array:
    """Move values, as (panel, node), from the floats `x` that the nodes were rounded to."""
    shift = (spans.position(x) - NODES[:, None]).T
    worst = np.abs(shift).max(axis=1)
    matters = worst * np.ptp(values, axis=1) > 1e-14 * np.abs(values).max(axis=1)
    if (k := np.flatnonzero(matters & (worst < 0.01))).size:
        series = np.linalg.solve(legendre.legvander(NODES + shift[k], DEGREE), values[k, :, None])
        values[k] = series[..., 0] @ AT_NODES.T
    return values


def without_noise(values: Array, noise: Array) -> Array:
    """Drop each panel's last terms that are under its noise, keeping the values at its ends."""
    series = values @ TO_SERIES
    dropped = np.logical_and.accumulate(np.abs(series[:, :1:-1]) < noise[:, None], axis=1)[:, ::-1]
    ripple = (series[:, 2:] * dropped) @ AT_NODES.T[2:]
    ripple -= ripple[:, :1] * (1 - NODES) / 2 + ripple[:, -1:] * (1 + NODES) / 2
    return np.asarray(values - ripple)


def sums_beside(mass: Array) -> tuple[Array, Array]:
    """The mass before each item and the mass after it, each summed from its own small end."""
    before, after = np.zeros_like(mass), np.zeros_like(mass)
    np.cumsum(mass[:-1], out=before[1:])
    np.cumsum(mass[:0:-1], out=after[-2::-1])
    return before, after


def precise_sums_beside(mass: Array) -> tuple[Array, Array]:
    """`sums_beside`, without the rounding that builds up over thousands of items."""
    before, after = sums_beside(mass.astype(np.longdouble))
    return before.astype(np.float64), after.astype(np.float64)


class _Measured(NamedTuple):
    values: Array
    error: Array
    # How many divisions in a row have failed to lessen the error.
    strikes: Array


def refine(sample: Sampler, spans: Spans, tail_models: list[TailModel], depth: float) -> Panels:
    """Split panels until tails as small as `depth`, tail models included, are accurate."""
    model_lows, model_mass = np.array([(x.low, x.mass) for x in tail_models]).T
    models_before = sums_beside(np.append(model_mass, 0))[0]
    models_after = sums_beside(np.append(0, model_mass))[1]

    stuck = np.zeros(0, bool)

    def measure(spans: Spans, parents: tuple[_Measured, Array] | None) -> _Measured:
        values = sample(spans)
        # Integration shrinks the last terms by about their degree, and later ones are smaller.
        error, strikes = adaptive.last_terms(values) / 4, np.zeros(len(values))
        if parents is not None:
            before, parent = parents
            unimproved = np.bincount(parent, error > before.error[parent] / (8 * _PARTS))
            strikes = np.where(unimproved >= _PARTS - 1, before.strikes + 1, 0)[parent]
        return _Measured(values, error, strikes)

    def is_failing(spans: Spans, measured: _Measured) -> Array:
        (values, error, strikes), following = measured, model_lows.searchsorted(spans.low, "right")
        mass = np.abs(values @ WEIGHTS)
        total, (before, after) = mass.sum() + models_before[-1], sums_beside(mass)
        tail = np.minimum(before + models_before[following], after + models_after[following])
        bulk, tail = _BULK_TOLERANCE * total, np.maximum(tail, depth * total)
        # Rounding noise does not shrink when a panel is split, and nor do unresolved waves.
        noise = (strikes >= 1) & (error <= mass * np.maximum(1e-9, 8 / spans.floats()))
        noise |= (strikes >= 3) & (error <= bulk)
        return (error > np.minimum(bulk, _TAIL_TOLERANCE * tail)) & ~noise

    def is_rough(spans: Spans, measured: _Measured) -> Array:
        nonlocal stuck
        failing = is_failing(spans, measured)
        stuck = failing & (spans.floats() < _FEWEST_FLOATS)
        failing &= ~stuck
        if failing.size + (_PARTS - 1) * np.count_nonzero(failing) > _MOST_PANELS:
            where = spans.low[np.where(failing, measured.error, -1).argmax()]
            raise AccuracyError(
                f"the density is too rough to integrate near x = {where:.6g}: "
                "it oscillates without end, or its values are noisy. Narrow the support, or "
                "write it so that it does not cancel."
            )
        return failing

    spans, found = adaptive.refine(spans, measure, is_rough, _divided, _MOST_PANELS)
    return Panels(spans, found.values, found.error, stuck)


def _divided(spans: Spans) -> tuple[Spans, Array]:
    edges = spans.points(np.linspace(-1, 1, _PARTS + 1)[:, None])
    edges[-1] = spans.high
    parent = np.arange(spans.low.size).repeat(_PARTS)
    return Spans(edges[:-1].T.ravel(), edges[1:].T.ravel(), spans.anchor[parent]), parent


def first_spans(
    stretches: list[Stretch], x: Array, log: Array, floor: float, extra: Array
) -> Spans:
    """Panels across each of which the distance and the surveyed log density change moderately."""
    parts = []
    for anchor, ends in stretches:
        low, high = sorted(ends)
        within = slice(np.searchsorted(x, low, "right"), np.searchsorted(x, high))
        t = np.log(np.abs(x[within] - anchor))
        level = np.fmin(np.fmax(log[within] + t, floor), 1e4)
        effort = np.minimum(np.abs(np.diff(level)) / 3 + np.abs(np.diff(t)) / 2, 1)
        inner = x[within][1:][np.diff(np.floor(np.cumsum(effort)), prepend=0) > 0]
        edges = np.unique(np.concatenate([ends, inner, inside(extra, low, high)]))
        parts.append(Spans(edges[:-1], edges[1:], np.full(edges.size - 1, anchor)))
    spans = Spans(*map(np.concatenate, zip(*parts, strict=True)))
    return spans.take(np.argsort(spans.low))
