"""Adaptive quadrature of exp(g) along many lines at once, by interpolating g.

The log of a posterior is close to a polynomial over a far wider range than the posterior is. So
each panel interpolates the log at the Lobatto nodes, and the exponential of that cheap interpolant
is integrated on eight parts of the panel. The error is the panel's mass times the interpolant's
error, plus the parts' own.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from exactbayes.integration import adaptive
from exactbayes.integration.adaptive import NODES, TO_SERIES, WEIGHTS, Division, Panels
from exactbayes.integration.batches import greatest, keys, log_sums, taken
from exactbayes.integration.formula_kernel import NOTICEABLE_ROUNDING
from exactbayes.integration.kernels import OVERFLOWED
from exactbayes.integration.scan import DEPTH, Scan, first_panels
from exactbayes.numerics.arrays import Flags, Floats, Indices, blocks

if TYPE_CHECKING:
    from exactbayes.integration.nested import Integrand

_TOLERANCE = 2e-10
# In a marginal, even a panel with little mass is this accurate, so that far quantiles are too.
_TAIL_TOLERANCE = 1e-4
# A million rows put thousands of kinks in a posterior, and the errors of their panels add up.
_KINKED_SHARE = 0.02
# An interpolant whose error is above this says nothing about the integrand between the nodes.
_UNRESOLVED = 0.1
# Roughness below this is noise once that many divisions in a row have failed to lessen it.
_LARGEST_NOISE, _STRIKES = 1e-3, 3
# A log this large is mostly rounding, however the formula was arranged.
_HOPELESS = 1e13
# A node's value is held to this far below the panel's highest, so that a 0 cannot wreck the rest.
_DEEPEST_NODE = 500.0
PARTS = 8
# The ends of a far panel differ by a factor of at most e to this.
_LOG_RATIO = 1.5
_MOST_ROUNDS, _MOST_PANELS = 32, 3000
# Few enough that their parts' values stay in cache.
_PANELS_AT_A_TIME = 256
_PART_NODES = ((np.arange(PARTS)[:, None] + (NODES + 1) / 2) / PARTS * 2 - 1).ravel()
_TO_PARTS = adaptive.interpolation(_PART_NODES)
# A part's values, to its integral and its last two coefficients.
_MEASURES = np.column_stack([WEIGHTS, TO_SERIES[:, -2:]])


class _Measured(NamedTuple):
    """Logs of masses are as (panel, moment), for the mass and the highest moment."""

    log: Floats
    roughness: Floats
    noise: Floats
    typical_noise: Floats
    strikes: Indices
    log_mass: Floats
    # What the interpolant may have got wrong, and what the parts miss of the interpolant.
    log_error: Floats
    log_shortfall: Floats


class Integral:
    """By owner: `log_mass`, and its relative `error` and `noise`. Only `is_wanted` owners count."""

    def __init__(self, found: Scan, integrand: "Integrand", is_wanted: Flags) -> None:
        self.scan, self.integrand, owners = found, integrand, is_wanted.size
        samples, is_heavy = found.heavy_samples(is_wanted)
        self._is_checked = bool(np.any(is_heavy & (samples.noise >= NOTICEABLE_ROUNDING)))
        # Samples that the search by bounds asked for may have seen what the nodes do not.
        self._seen = taken(samples, is_heavy) if integrand.searched() else None
        panels = first_panels(samples, is_heavy)
        panels = _cut_by_ratios(panels)
        if integrand.has_kinks:
            panels = panels.cut_at(self._kinks(panels, only_jumps=False)).parts
        self.panels, measured = adaptive.refine(
            panels, self._measure, self._is_rough, self._divide, _MOST_ROUNDS
        )
        self.logs, self._roughness = measured.log, measured.roughness

        _, last_log, tail = found.ends
        owner = np.concatenate([found.lines.owner[self.panels.line], *[found.lines.owner] * 2])

        def total(of_panels: Floats, of_tails: Floats) -> Floats:
            of_tails = np.where(of_tails > 0, last_log + np.log(of_tails), -np.inf)
            return log_sums(np.concatenate([of_panels, *of_tails]), owner, owners)

        log_mass = measured.log_mass[:, 0]
        self.log_mass = total(log_mass, tail.length[0])
        log_error = np.logaddexp(measured.log_error[:, 0], measured.log_shortfall[:, 0])
        log_noise = log_mass + np.log(measured.typical_noise)
        self.error, self.noise = (
            np.where(self.log_mass > -np.inf, np.exp(x - self.log_mass), 0.0)
            for x in (
                total(log_error, tail.error[0]),
                total(log_noise, tail.length[0] * found.top_noise),
            )
        )

    def parts(self) -> tuple[Panels, Floats]:
        """In order along each line, with the log integrand at each one's nodes."""
        edges = self.panels.nodes(np.linspace(-1, 1, PARTS + 1))
        parts = Panels(self.panels.line.repeat(PARTS), edges[:, :-1].ravel(), edges[:, 1:].ravel())
        return parts, _capped(self.logs, self._roughness, _TO_PARTS).reshape(-1, NODES.size)

    def interpolated(self, s: Floats) -> Floats:
        """The log integrand at these places in each panel."""
        return _capped(self.logs, self._roughness, adaptive.interpolation(s))

    def _margin(self, panels: Panels) -> Floats:
        """The end nodes lie this far inside, so that at a jump each is on its own panel's side."""
        transform = self.scan.lines.transform.take(panels.line)
        point, log_jacobian = transform.point_and_jacobian(panels.low / 2 + panels.high / 2)
        margin = 4 * np.spacing(np.abs(point.value)) * np.exp(-log_jacobian)
        margin += 4 * self.scan.spacing(panels.line, np.maximum(-panels.low, panels.high))
        return np.asarray(np.fmin(margin, (panels.high - panels.low) / 400))

    def _kinks(self, panels: Panels, only_jumps: bool) -> Floats:
        margin = self._margin(panels)
        return self.integrand.kinks(
            panels.line, panels.low + margin, panels.high - margin, only_jumps
        )

    def _divide(self, panels: Panels) -> Division:
        """At kinks where there are any, since no polynomial can follow one, and else in three."""
        if not self.integrand.has_kinks:
            return panels.divided(3)
        kinks, thirds = self._kinks(panels, only_jumps=False), panels.nodes(np.array([-1, 1]) / 3)
        thirds[~np.isnan(kinks).all(axis=1)] = np.nan
        return panels.cut_at(np.sort(np.hstack([kinks, thirds]), axis=1))

    def _sample(self, panels: Panels) -> tuple[Floats, Floats, Flags]:
        """The log integrand and its noise as (panel, node), and whether any of it is unknown."""
        u, width = panels.nodes(), (panels.high - panels.low)[:, None]
        if has_kinks := self.integrand.has_kinks:
            inward = self._margin(panels)[:, None] * np.array([1, -1])
            u[:, [0, -1]] += inward
        log, noise = self.integrand(panels.line, u, self._is_checked)
        top = np.fmax(np.fmax.reduce(log - noise, axis=1, keepdims=True), OVERFLOWED)
        is_unknown = ~(log < np.inf) | (
            (noise > 1) & (log + np.where(noise < np.inf, noise, 0) > top - DEPTH)
        )
        log = np.maximum(np.where(is_unknown, top, log), top - _DEEPEST_NODE - 4 * width)
        if has_kinks:
            slopes = log @ adaptive.DIFFERENTIATE[:, [0, -1]] * (2 / width)
            log[:, [0, -1]] -= slopes * inward
        # The nodes themselves are rounded, by as much as the floats near u are spaced.
        steepness = np.minimum(top - log.min(axis=1, keepdims=True), DEPTH) / width
        noise = np.where((log > top - DEPTH) & ~is_unknown, noise, 0)
        noise += steepness * self.scan.spacing(panels.line, panels.low)[:, None]
        return log, noise, np.asarray(is_unknown.any(axis=1))

    def _measure(self, panels: Panels, parents: tuple[_Measured, Indices] | None) -> _Measured:
        if not panels.line.size:
            none, pairs = np.empty(0), np.empty((0, 1 + self.scan.is_outer))
            return _Measured(
                np.empty((0, NODES.size)), none, none, none, panels.line, pairs, pairs, pairs
            )
        log, noise, is_unknown = self._sample(panels)
        if parents is not None and np.count_nonzero(is_unknown):
            # Where nothing at all is known, it may be as high as anywhere in its parent.
            is_blank = is_unknown & (log[:, 0] <= OVERFLOWED)
            log[is_blank] = parents[0].log.max(axis=1, keepdims=True)[parents[1][is_blank]]
        roughness = np.maximum(adaptive.last_terms(log - log[:, :1]), self._mismatch(panels, log))
        roughness[is_unknown] = np.inf
        strikes = np.zeros(roughness.size, np.intp)
        if parents is not None:
            measured, parent = parents
            is_better = (roughness < measured.roughness[parent] / 4) | (roughness > _LARGEST_NOISE)
            has_stalled = np.bincount(parent, is_better)[parent] == 0
            strikes = np.where(has_stalled, measured.strikes[parent] + 1, 0)
        levels = log[:, None]
        if self.scan.is_outer:
            order = self.scan.highest_moment[self.scan.lines.owner[panels.line]]
            growth = self.scan.growth(panels.line[:, None], panels.nodes())
            levels = np.stack([log, log + order[:, None] * growth], axis=1)
        top, measures = np.empty(levels.shape[:2]), np.empty((*levels.shape[:2], 3))
        for k in blocks(roughness.size, _PANELS_AT_A_TIME):
            fine = _capped(levels[k], roughness[k, None], _TO_PARTS)
            top[k] = fine.max(axis=2)
            fine -= top[k, :, None]
            of_parts = np.abs(np.exp(fine, out=fine).reshape(-1, NODES.size) @ _MEASURES)
            measures[k] = np.einsum("pmkc->pmc", of_parts.reshape(*top[k].shape, PARTS, 3))
        log_unit = top + np.log((panels.high - panels.low) / (2 * PARTS))[:, None]
        mass, shortfall = measures[..., 0], (measures[..., 1] + measures[..., 2]) / 4
        error = np.where(roughness[:, None] < _UNRESOLVED, mass, 2 * PARTS)
        error *= np.minimum(roughness / 4, 1)[:, None]
        weights = np.exp(log - top[:, :1]) * WEIGHTS
        typical = np.einsum("pn,pn->p", weights, noise) / weights.sum(axis=1)
        typical = np.maximum(
            typical, np.where(self._is_checked, 0, self.scan.top_noise[panels.line])
        )
        logs = (log_unit + np.log(x) for x in (mass, error, shortfall))
        return _Measured(log, roughness, noise.max(axis=1), typical, strikes, *logs)

    def _mismatch(self, panels: Panels, log: Floats) -> Floats:
        """How far each interpolant is below the scan's samples, beyond their noise."""
        if (seen := self._seen) is None:
            return np.zeros(())
        k = np.searchsorted(keys(panels.line, panels.low), keys(seen.line, seen.u)) - 1
        inside = np.flatnonzero(
            (k >= 0) & (panels.line[k] == seen.line) & (seen.u < panels.high[k])
        )
        k, seen = k[inside], taken(seen, inside)
        s = 2 * (seen.u - panels.low[k]) / (panels.high - panels.low)[k] - 1
        gap = seen.log - adaptive.interpolated(log[k], s) - 4 * seen.noise
        # A sample within rounding of a jump may lie on either side of it.
        gap[np.abs(s) > 1 - 1e-9] = 0
        return np.maximum(greatest(gap, k, panels.line.size), 0)

    def _is_rough(self, panels: Panels, measured: _Measured) -> Flags:
        found, line = self.scan, panels.line
        owner, share = found.lines.owner[line], _KINKED_SHARE if self.integrand.has_kinks else 1
        totals = np.column_stack(
            [log_sums(x, owner, self.integrand.owners)[owner] for x in measured.log_mass.T]
        )
        is_rough = (measured.log_error > totals + np.log(share * _TOLERANCE)).any(axis=1)
        if found.is_outer:
            is_in_reach = measured.log.max(axis=1) > totals[:, 0] + 7 - self.integrand.depth
            is_smooth = (measured.roughness < _UNRESOLVED) | (self.integrand.depth > DEPTH)
            is_rough |= is_in_reach & is_smooth & (measured.roughness > _TAIL_TOLERANCE)
        # A panel's noisiest node may lie far from its mass, and excuses no error there.
        excused = np.minimum(4 * measured.noise, 16 * measured.typical_noise + 100 * _TOLERANCE)
        is_rough &= measured.roughness > np.where(found.is_outer, excused, 4 * measured.noise)
        allowed = totals + np.log(_TOLERANCE + measured.noise)[:, None]
        is_rough |= (measured.log_shortfall > allowed).any(axis=1)
        if self.integrand.has_kinks:
            is_rough |= ~np.isnan(self._kinks(panels, only_jumps=True)).all(axis=1)
        if not np.count_nonzero(is_rough):
            return np.asarray(is_rough)
        is_rough &= (measured.strikes < _STRIKES) & (np.bincount(line)[line] < _MOST_PANELS / share)
        # Where nothing is known at any node, smaller panels would learn no more.
        is_rough &= (measured.roughness < np.inf) | (
            np.bincount(line, measured.roughness == np.inf)[line] < 30
        )
        is_rough &= (found.top_noise[line] < _UNRESOLVED) & (np.abs(found.top[line]) < _HOPELESS)
        return np.asarray(
            is_rough & (panels.high - panels.low > 1e3 * np.spacing(np.abs(panels.low)))
        )


def _cut_by_ratios(panels: Panels) -> Panels:
    """Far out, a tail is a power of u, which one polynomial follows over a small ratio only."""
    start, stop = np.arcsinh(panels.low / 3), np.arcsinh(panels.high / 3)
    is_far = np.maximum(-panels.low, panels.high) > 30
    count = np.where(is_far, np.ceil((stop - start) / _LOG_RATIO), 1)[:, None]
    if (most := count.max(initial=1)) == 1:
        return panels
    shares = np.where((steps := np.arange(1, most)) < count, steps / count, np.nan)
    return panels.cut_at(3 * np.sinh(start[:, None] + (stop - start)[:, None] * shares)).parts


def _capped(log: Floats, roughness: Floats, interpolation: Floats) -> Floats:
    """Each panel's interpolant. A rough one may not rise above its own values."""
    fine = (log.reshape(-1, NODES.size) @ interpolation).reshape(*log.shape[:-1], -1)
    cap = log.max(axis=-1) + np.where(roughness < _UNRESOLVED, 20, 0)
    return np.asarray(np.minimum(fine, cap[..., None], out=fine))
