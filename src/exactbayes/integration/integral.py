"""Integrate along many lines at once.

The log of a posterior is close to a polynomial over a far wider range than the posterior is. So
each panel interpolates the log, and the cheap interpolant is integrated on smaller parts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from exactbayes.integration.densities.panels import DEGREE, DIFFERENTIATE, NODES, TO_SERIES, WEIGHTS
from exactbayes.integration.ends import Verdict
from exactbayes.integration.samples import LogDensity, by_line, evaluate
from exactbayes.integration.scan import DEPTH, Scan
from exactbayes.numerics.arrays import Array, blocks

_TOLERANCE = 2e-10
# In a marginal, even a panel with little mass is this accurate, so that far quantiles are too.
_TAIL_TOLERANCE = 1e-4
_PARTS = 8
# Few enough that their parts' values stay in cache.
_PANELS_AT_A_TIME = 256
# A log this large is mostly rounding, however the formula was arranged.
_HOPELESS = 1e13
_MOST_ROUNDS, _MOST_PANELS, _STRIKES = 30, 3000, 3
# A million rows put thousands of kinks in a posterior, and the errors of their panels add up.
_KINKED_SHARE = 0.02
_PART_NODES = ((np.arange(_PARTS)[:, None] + (NODES + 1) / 2) / _PARTS * 2 - 1).ravel()
_TO_PARTS = TO_SERIES @ legendre.legvander(_PART_NODES, DEGREE).T
# A part's values, to its integral and its last two coefficients.
_MEASURES = np.column_stack([WEIGHTS, TO_SERIES[:, -2:]])

# For owners and values of θ, the nearest value at which the density has a kink.
NearestKink = Callable[[Array, Array], Array]


class Intervals(NamedTuple):
    line: Array
    low: Array
    high: Array

    def take(self, index: Array | slice) -> "Intervals":
        return Intervals(*(field[index] for field in self))

    def nodes(self, s: Array = NODES) -> Array:
        return self.low[:, None] + (self.high - self.low)[:, None] * ((s + 1) / 2)

    def divided(self, count: int) -> "Intervals":
        return self.cut_at(self.nodes(np.linspace(-1, 1, count + 1)[1:-1]))

    def cut_at(self, inner: Array) -> "Intervals":
        edges = np.column_stack([self.low, inner, self.high])
        line = np.repeat(self.line, inner.shape[1] + 1)
        return Intervals(line, edges[:, :-1].ravel(), edges[:, 1:].ravel())


class _Sampled(NamedTuple):
    g: Array
    noise: Array
    # Whether any of a panel's values is unknown.
    blank: Array


class Integral:
    """By owner: `log_mass`, its relative `error` and `noise`, and a `verdict` on its finiteness."""

    def __init__(
        self,
        density: LogDensity,
        scan: Scan,
        owners: int,
        outermost: bool,
        nearest_kink: NearestKink | None,
    ) -> None:
        self._nearest_kink = nearest_kink
        self.scan, self.owners, self._outermost = scan, owners, outermost
        self.lines = lines = scan.lines
        self._accepted: list[tuple[Intervals, Array, Array]] = []
        # For each order of moment and each line, in units of exp(scan.tops).
        self._mass, self._error, self._noise = np.zeros((3, *scan.tops.shape))
        self._refine(density, Intervals(*scan.panels()))

        tops, mass, error = scan.tops[0], self._mass[0], self._error[0]
        verdict = scan.verdict_inside
        for (last, end), *_ in scan.ends:
            height = np.where(end.length > 0, np.exp(last.g - tops), 0)
            mass, error = mass + height * end.length, error + height * end.error
            verdict = np.maximum(verdict, end.verdict)
        self.line_verdict = verdict
        self.verdict = by_line(np.maximum, verdict, lines.owner, owners, Verdict.FINITE)
        self.hides_peak = np.bincount(lines.owner, scan.hides_peak, owners) > 0
        top = by_line(np.maximum, tops, lines.owner, owners, -np.inf)
        scale = np.nan_to_num(np.exp(tops - top[lines.owner]))
        noise = np.maximum(self._noise[0], mass * scan.noise)
        total, error, noise = (
            np.bincount(lines.owner, scale * x, owners) for x in (mass, error, noise)
        )
        self.log_mass = top + np.log(total)
        self.error, self.noise = (np.where(top > -np.inf, x / total, 0.0) for x in (error, noise))

    def parts(self) -> tuple[Intervals, Array]:
        """In order along each line, with the log integrand at each one's nodes."""
        intervals, *rest = zip(*self._accepted, strict=True)
        panels = Intervals(*map(np.concatenate, zip(*intervals, strict=True)))
        order = np.lexsort((panels.low, panels.line))
        fine = _at_part_nodes(*(np.concatenate(x)[order] for x in rest))
        return panels.take(order).divided(_PARTS), fine.reshape(-1, NODES.size)

    def _by_line(self, values: Array, line: Array) -> Array:
        return np.array([np.bincount(line, x, self.scan.count) for x in values])

    def _refine(self, density: LogDensity, panels: Intervals) -> None:
        spent, strikes = np.zeros(self.scan.count), np.zeros(panels.line.size)
        inherited = np.empty(0)
        share = 1 if self._nearest_kink is None else _KINKED_SHARE
        for remaining in range(_MOST_ROUNDS, -1, -1):
            line, width = panels.line, panels.high - panels.low
            g, noise, blank = self._sample(density, panels)
            roughness = np.abs((g - g[:, :1]) @ TO_SERIES[:, -2:]).sum(axis=1)
            smooth = roughness < 0.1
            if inherited.size:
                # Roughness that splitting does not lessen in any part is noise.
                stalled = (roughness.reshape(-1, 3) > inherited[:, None] / 4).all(axis=1)
                strikes = np.repeat(np.where(stalled, strikes + 1, 0), 3)
            masses, unresolved, highest = self._measured(panels, g, smooth)
            errors = np.where(smooth, masses, highest * width) * np.where(
                blank, 1, np.minimum(roughness / 4, 1)
            )
            totals = (self._mass + self._by_line(masses, line))[:, line]

            rough = (errors > share * _TOLERANCE * totals).any(axis=0)
            if self._outermost:
                rough |= (
                    smooth
                    & (roughness > _TAIL_TOLERANCE)
                    & (highest.max(axis=0) > np.exp(7 - DEPTH))
                )
            failing = (rough & (roughness > 4 * noise.max(axis=1))) | (
                unresolved > (_TOLERANCE + noise.max(axis=1)) * totals
            ).any(axis=0)
            spent += np.bincount(line, minlength=self.scan.count)
            failing &= (
                ~blank
                & (strikes < _STRIKES)
                & (spent[line] < _MOST_PANELS / share)
                & (remaining > 0)
            )
            failing &= (self.scan.noise[line] < 0.1) & (np.abs(self.scan.top[line]) < _HOPELESS)
            failing &= width > 1e3 * np.spacing(np.abs(panels.low))

            weights = np.exp(g - g.max(axis=1, keepdims=True)) * WEIGHTS
            typical_noise = (weights * noise).sum(axis=1) / weights.sum(axis=1)
            for total, part in (
                (self._mass, masses),
                (self._error, errors + unresolved),
                (self._noise, masses * typical_noise),
            ):
                total += self._by_line(np.where(failing, 0, part), line)
            if self._outermost:
                self._accepted.append((panels.take(~failing), g[~failing], smooth[~failing]))
            if not failing.any():
                return
            panels = self._in_three(panels.take(failing))
            inherited, strikes = roughness[failing], strikes[failing]

    def _in_three(self, panels: Intervals) -> Intervals:
        """Cut at kinks where there are any, since no polynomial can follow one."""
        if self._nearest_kink is None:
            return panels.divided(3)
        each, thirds = self.lines.take(panels.line[:, None]), panels.nodes(np.array([-1, 1]) / 3)
        kinks = each.position(self._nearest_kink(each.owner, each.point(thirds).value))
        margin = 1e-6 * (panels.high - panels.low)[:, None]
        usable = (kinks > panels.low[:, None] + margin) & (kinks < panels.high[:, None] - margin)
        usable[:, 1] &= kinks[:, 1] != kinks[:, 0]
        return panels.cut_at(np.sort(np.where(usable, kinks, thirds), axis=1))

    def _measured(self, panels: Intervals, g: Array, smooth: Array) -> tuple[Array, Array, Array]:
        """By order of moment and panel: the mass, what the parts miss of it, and the top height."""
        tops = np.empty((len(self.scan.orders), smooth.size))
        measures = np.empty((*tops.shape, 3))
        for block in blocks(smooth.size, _PANELS_AT_A_TIME):
            some, fine = panels.take(block), _at_part_nodes(g[block], smooth[block])
            u = some.nodes(_PART_NODES) if self._outermost else fine
            levels = self.scan.levels(some.line[:, None], u, fine)
            tops[:, block] = levels.max(axis=2)
            levels -= np.maximum(tops[:, block, None], -1e308)
            of_parts = np.abs(np.exp(levels, out=levels).reshape(-1, NODES.size) @ _MEASURES)
            measures[:, block] = np.einsum("mpkc->mpc", of_parts.reshape(len(tops), -1, _PARTS, 3))
        highest = np.exp(self._rescaled(tops, panels.line))
        scale = highest * (panels.high - panels.low) / (2 * _PARTS)
        return measures[..., 0] * scale, (measures[..., 1] + measures[..., 2]) * scale / 4, highest

    def _rescaled(self, tops: Array, line: Array) -> Array:
        """Where panels rise far above the scan's highest point, move the units of every sum."""
        if not tops.max(initial=0) > 30:
            return tops
        excess = np.array([by_line(np.maximum, x, line, self.scan.count, 0) for x in tops])
        self.scan.tops += excess
        for total in (self._mass, self._error, self._noise):
            total *= np.exp(-excess)
        return tops - excess[:, line]

    def _sample(self, density: LogDensity, panels: Intervals) -> _Sampled:
        """The log integrand at the nodes, as (panel, node)."""
        nominal, width = panels.nodes(), (panels.high - panels.low)[:, None]
        samples = evaluate(density, self.lines, np.repeat(panels.line, NODES.size), nominal.ravel())
        u, g, noise = (x.reshape(nominal.shape) for x in samples[1:])
        known = g < np.inf
        g = np.where(known, g, -np.inf)
        top = np.maximum(g.max(axis=1, keepdims=True), -1e300)
        g = np.maximum(g, top - 500 - 4 * width)
        # The nodes themselves are rounded, by as much as the floats near u are spaced.
        steepness = np.minimum(top - g.min(axis=1, keepdims=True), DEPTH) / width
        # On the whole line, u near 0 is θ's own distance from the centre, however small.
        ended = np.isfinite(self.lines.low) | np.isfinite(self.lines.high)
        spacing = 2e-16 * (np.abs(nominal[:, :1]) + ended[panels.line, None])
        noise = np.where(g > top - DEPTH, noise, 0) + steepness * spacing
        if (k := np.flatnonzero((u != nominal).any(axis=1) & (u[:, -1] > u[:, 0]))).size:
            g[k], left_over = _moved_to_nodes(g[k], u[k], nominal[k])
            noise[k] += left_over
        return _Sampled(g, noise, ~known.all(axis=1))


def _at_part_nodes(g: Array, smooth: Array) -> Array:
    """Each panel's interpolant. A rough one may not rise above its own values."""
    fine = g @ _TO_PARTS
    return np.minimum(fine, (g.max(axis=1) + 20 * smooth)[:, None], out=fine)


def _moved_to_nodes(g: Array, u: Array, nominal: Array) -> tuple[Array, Array]:
    """Undo the rounding of θ, by the chord's slope and then by the curve's. Also the error left."""
    shift, half = nominal - u, (nominal[:, -1:] - nominal[:, :1]) / 2
    by_chord = g + shift * (g[:, -1:] - g[:, :1]) / (u[:, -1:] - u[:, :1])
    by_curve = g + shift * (by_chord @ DIFFERENTIATE) / half
    reach = np.abs(shift).max(axis=1, keepdims=True) / half
    difference = np.abs(by_curve - by_chord).max(axis=1, keepdims=True)
    return np.where(reach < 1e-3, by_curve, by_chord), difference * np.minimum(300 * reach, 1)
