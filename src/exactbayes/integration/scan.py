"""Sample each of many lines until its peaks are resolved, and judge the tails at its ends.

Samples start on every scale and at the hints. An interval is then divided while it could hold a
peak. For a concave log integrand that is certain: over an interval it lies below the chords of the
two neighbouring intervals, extended (the envelope of Gilks, 1992). Any other integrand must come
with hints that follow its features, which is what the search by bounds provides.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from exactbayes.integration.adaptive import Panels
from exactbayes.integration.batches import greatest, joined, keys, log_sums, taken
from exactbayes.integration.kernels import OVERFLOWED, Estimate
from exactbayes.integration.tails import Tail, Verdict, judge
from exactbayes.integration.transforms import FARTHEST, LAST_IN_FLOATS, Lines
from exactbayes.numerics.arrays import Flags, Floats, Indices

# Where the log integrand is this far below its peak, there is no mass worth having.
DEPTH = 42.0

_OUTWARD = np.array([1.5, 4, 12, 35, 100, 300, LAST_IN_FLOATS, 1e4, 1e7, FARTHEST])
_PROBES = np.r_[-_OUTWARD[::-1], 0.0, _OUTWARD]
# The outermost integrand is a marginal, which need not be concave even if the density is.
_OUTER_PROBES = np.sort(np.r_[_PROBES, np.outer([-1, 1], [0.7, 2.5, 6, 8.5, 20]).ravel()])
_THOROUGH_PROBES = np.union1d(_OUTER_PROBES, np.outer([-1, 1], [10, 14, 17, 23, 50]))
# A peak is resolved once the integrand changes by less than this from one sample to the next,
# and cannot rise by more than that between two.
_STEEP, _UNSEEN_RISE = 70.0, 20.0
# An integral this far below the ones that matter is wanted only to this share of its depth.
_NEGLIGIBLE, _ROUGH_SHARE = 200.0, 0.005
# A sample is rounding if its error is above this share of its depth.
_USABLE_SHARE = 0.03
# A ceiling on an underflowed density matters if it comes this close to the peak.
_CEILING_DEPTH = 21.0
# Beside a peak narrower than this in u, a faint mode a step away may hold most of the variance.
_SHARP = 1e-3
# An inner integral can look infinite only because its scale has left the floats, as that of log s
# does in a Weibull when the shape is e⁻⁵⁰. A true divergence shows within this u too.
ORDINARY = 14.0
# Below this log, the likelihood's rounding drowns what a prior does beside a breakpoint.
_DROWNED = -1e6
# Across a larger change than this, samples are spaced by ratios where they can be.
_CLIFF = 1e12
_SIDES = np.array([[-1], [1]])
# The samples that judge a tail are this share of their distance from the peak apart.
_APART = 0.1
_MOST_ROUNDS, _MOST_SAMPLES, _SAMPLES_TO_A_PANEL = 24, 20_000, 12


class Integrand(Protocol):
    """The log of the mass per unit of u, on each of a batch of lines."""

    lines: Lines
    owners: int
    depth: float
    # Whether to spend more on a second look at tails that were left undecided.
    is_thorough: bool

    def __call__(self, line: Indices, u: Floats, is_checked: bool) -> Estimate:
        """`u` has a row for each entry of `line`, which is sorted."""

    def hints(self) -> Floats:
        """A row of u for each line. NaN pads."""

    def searched(self) -> tuple[Indices, Floats] | None:
        """The lines and u of the samples that the search by bounds asks for."""

    def is_bounded_at_ends(self) -> Flags:
        """As (side, line): whether the density is known to stay bounded there."""


class Samples(NamedTuple):
    """Sorted by line and then by u."""

    line: Indices
    u: Floats
    log: Floats
    noise: Floats


class Ends(NamedTuple):
    """The last trusted sample as (side, line), and the tails as (moment, side, line)."""

    u: Floats
    log: Floats
    tail: Tail


class Scan:
    """With `depth_below`, the integrals are inner ones, and only their masses are wanted.

    It maps each integral's peak to how far that lies below those of the integrals that matter.
    """

    def __init__(
        self, integrand: Integrand, depth_below: Callable[[Floats], Floats] | None, is_outer: bool
    ) -> None:
        self.integrand, self.lines, self.is_outer = integrand, integrand.lines, is_outer
        self._depth_below, self._count = depth_below, integrand.lines.owner.size
        self._is_whole = (self.lines.transform.low == -np.inf) & (
            self.lines.transform.high == np.inf
        )
        # The most ordinary u at which each line's integrand is infinite, if there is one.
        self.infinite_at = np.full(self._count, np.nan)
        # Where an inner integrand was still rising when floats gave out.
        self._doubtful: list[Samples] = []
        # For each owner, whether a rise toward an end was found to be the side of a peak.
        self.hides_peak = np.zeros(integrand.owners, bool)
        self.samples = self._first_samples()
        for remaining in range(_MOST_ROUNDS, -1, -1):
            self._find_peaks()
            if not (unresolved := self._unresolved()).size or not remaining:
                break
            self._divide(unresolved)

    def _evaluated(self, line: Indices, u: Floats) -> Samples:
        log, noise = self.integrand(line, u, True)
        found = Samples(line.repeat(u.shape[1]), u.ravel(), log.ravel(), noise.ravel())
        if (k := np.flatnonzero(found.log == np.inf)).size:
            found.log[k] = np.nan
            k = k[np.argsort(-np.abs(found.u[k]))]
            k = k[np.abs(found.u[k]) < ORDINARY]
            is_doubtful = found.noise[k] == np.inf
            self._doubtful.append(taken(found, k[is_doubtful]))
            found.noise[k], k = 0, k[~is_doubtful]
            self.infinite_at[found.line[k]] = found.u[k]
        return found

    def _first_samples(self) -> Samples:
        probes = _OUTER_PROBES if self.is_outer else _PROBES
        probes = _THOROUGH_PROBES if self.integrand.is_thorough else probes
        least, most = (x[:, None] for x in self.lines.transform.reach())
        probes = probes[(probes >= least.min(initial=0)) & (probes <= most.max(initial=0))]
        u = np.hstack([probes.clip(least, most), self.integrand.hints().clip(least, most)])
        u = np.sort(np.where(np.isnan(u), 0, u), axis=1)
        found = self._evaluated(np.arange(self._count), u)
        if (searched := self.integrand.searched()) is not None and searched[0].size:
            found = joined([found, self._evaluated(searched[0], searched[1][:, None])])
            found = taken(found, np.lexsort((found.u, found.line)))
        is_new = np.ones(found.u.size, bool)
        is_new[1:] = np.abs(found.u[1:] - found.u[:-1]) > 1e-14 * np.abs(found.u[1:])
        is_new[1:] |= found.line[1:] != found.line[:-1]
        return taken(found, np.flatnonzero(is_new))

    def _find_peaks(self) -> None:
        """Set each line's highest sample, and the heights of the samples that are not rounding."""
        line, _, log, noise = self.samples
        self._starts = np.searchsorted(line, np.arange(self._count + 1))
        assured = np.fmax(log - 4 * noise, -np.inf)
        at_top = np.flatnonzero(assured == np.maximum.reduceat(assured, self._starts[:-1])[line])
        self.best = np.empty(self._count, np.intp)
        self.best[line[at_top]] = at_top
        self.top = np.where(assured[self.best] > OVERFLOWED, log[self.best], -np.inf)
        self.top_noise = np.where(self.top > -np.inf, noise[self.best], 0)
        self.owner_top = greatest(self.top, self.lines.owner, self.integrand.owners)
        allowed = (1e-3 + 100 * self.top_noise)[line] + _USABLE_SHARE * np.abs(self.top[line] - log)
        is_low = (log <= OVERFLOWED) | (noise == np.inf)
        self._height = np.where((noise <= allowed) | is_low, log, np.nan)
        self._slack = np.zeros(self.integrand.owners)
        if self._depth_below is not None:
            # A top at the end of what is known may be a divergence that overflow has made.
            beside = self.best + _SIDES
            is_peak = (beside >= self._starts[:-1]) & (beside < self._starts[1:])
            is_peak = (is_peak & ~np.isnan(log.take(beside, mode="clip"))).all(axis=0)
            assured = np.where(is_peak, assured[self.best], -np.inf)
            assured = greatest(assured, self.lines.owner, self.integrand.owners)
            depth = self._depth_below(assured) - (self.owner_top - assured)
            is_rough = (depth > _NEGLIGIBLE + self.integrand.depth) & (depth < np.inf)
            self._slack = np.where(is_rough, _ROUGH_SHARE * depth, 0)

    @property
    def is_rough(self) -> Flags:
        """For each owner, whether `rough_estimate` is all that is wanted of it."""
        return self._slack > 0

    def _unresolved(self) -> Indices:
        """The intervals to divide, each by the position of its left end."""
        line, u, _, noise = self.samples
        left, right, owner = self._height[:-1], self._height[1:], self.lines.owner[line[1:]]
        width = np.where(line[1:] == line[:-1], u[1:] - u[:-1], np.nan)
        slope = np.full(line.size + 1, np.nan)
        slope[1:-1] = (right - left) / width
        higher, top = np.fmax(left, right), self.owner_top[owner]
        self._envelope = self._highest_between(width)
        rounding = 20 * np.minimum(noise[1:], noise[:-1])
        rounding[rounding == np.inf] = 0
        may_peak = self._envelope > higher + _UNSEEN_RISE + rounding
        change, floor = np.abs(slope[1:-1]) * width, top - self.integrand.depth
        is_heavy, is_steep = (
            higher > floor - rounding,
            (change > _STEEP + rounding) & (change < np.inf),
        )
        # A line that is highest at its very end has no peak to close in on.
        is_cut = (self.best == self._starts[:-1]) | (self.best == self._starts[1:] - 1)
        is_steep &= ~is_cut[line[1:]]
        wanted = (may_peak & (self._envelope > floor)) | (is_heavy & is_steep)

        # A peak with heavy tails may stand above its neighbours by about as much as they differ.
        k = np.flatnonzero((slope[1:-2] >= 0) & (slope[2:-1] <= 0))
        drop = np.maximum(change[k], change[k + 1])
        is_sparse = (width[k] + width[k + 1] > 7 + np.abs(u[k + 1]) / 20) & (drop > 6)
        k = k[(is_steep[k] | is_steep[k + 1] | is_sparse) & (right[k] + 2 * drop > floor[k])]
        wanted[k] = wanted[k + 1] = True

        # Close in on where the integrand ends or becomes unknown, while it still matters there.
        if (k := np.flatnonzero(~(change < np.inf) & (width > 1.5) & (higher > floor - 200))).size:
            distance = np.abs(u[k] - u[self.best[line[k]]])
            is_inside = np.maximum(np.abs(u[k]), np.abs(u[k + 1])) <= LAST_IN_FLOATS
            wanted[k] |= is_inside & (width[k] > distance / 3)

        if np.count_nonzero(self._slack):
            slack = self._slack[owner]
            # Concave in θ need not be concave in u, where a peak can stand at a plateau's edge.
            is_edge = (higher > top - slack) & (change > slack) & (width > 1)
            wanted = np.where(
                slack > 0, is_edge | may_peak & (self._envelope > top + slack), wanted
            )
        k = np.flatnonzero(wanted)
        own = line[k]
        is_open = np.isnan(self.infinite_at[own]) & (self.top[own] > -np.inf)
        is_open &= self._starts[own + 1] - self._starts[own] < _MOST_SAMPLES
        return np.asarray(k[is_open & (width[k] > 64 * self.spacing(own, u[k]))])

    def _highest_between(self, width: Floats) -> Floats:
        """The most that a concave integrand can reach in each interval, from the chords beside."""
        line, _, _, noise = self.samples
        # An overflowed sample has no true height, so no chord starts from it.
        height = np.where(self._height > OVERFLOWED, self._height, np.nan)
        change, blur, span = np.full((3, line.size + 1), np.nan)
        change[1:-1], blur[1:-1], span[1:-1] = np.diff(height), noise[1:] + noise[:-1], width
        rises = []
        for sign, beside in ((1, slice(None, -2)), (-1, slice(2, None))):
            ratio = width / span[beside]
            # Carried so far, a short chord would be mostly rounding.
            rise = np.maximum(sign * change[beside] + (ratio > 100) * blur[beside], 0) * ratio
            if np.count_nonzero(self._is_whole):
                # What is straight in a location is exponential in u, and outgrows its chord.
                rise *= np.exp(np.minimum((width + span[beside]) / 2, 3) * self._is_whole[line[1:]])
            rises.append(rise)
        return np.asarray(np.fmin(height[:-1] + rises[0], height[1:] + rises[1]))

    def spacing(self, line: Indices, u: Floats | float) -> Floats:
        """The rounding of u. On the whole line, a u near 0 is θ's own distance from the centre."""
        return np.asarray(2e-16 * (np.abs(u) + ~self._is_whole[line]))

    def _divide(self, k: Indices) -> None:
        parts = 8 if k.size < 200 else 5
        start, stop = self.samples.u[k, None], self.samples.u[k + 1, None]
        fractions = np.arange(1, parts) / parts
        between = start + (stop - start) * fractions
        if np.count_nonzero(is_wide := stop - start > 20):  # These span orders of magnitude.
            start, stop = np.arcsinh(start), np.arcsinh(stop)
            between = np.where(is_wide, np.sinh(start + (stop - start) * fractions), between)
        # A peak at a hint may be any number of orders narrower than the rows' spread.
        change = np.abs(self._height[k] - self._height[k + 1])[:, None]
        if np.count_nonzero(is_cliff := change > _CLIFF):
            start, stop = self.samples.u[k, None], self.samples.u[k + 1, None]
            is_rising = (self._height[k + 1] > self._height[k])[:, None]
            near, far = np.where(is_rising, stop, start), np.where(is_rising, start, stop)
            is_cliff &= np.abs(near) < np.abs(far) / 100
            is_cliff &= (near * far >= 0) & (self.spacing(self.samples.line[k], 0.0) == 0)[:, None]
            ratio = np.where(near == 0, np.maximum(1 / change, 1e-40), near / far)
            between = np.where(is_cliff, np.sort(far * ratio**fractions, axis=1), between)
        both = joined([self.samples, self._evaluated(self.samples.line[k], between)])
        place = np.concatenate([np.arange(self.samples.u.size), k.repeat(parts - 1)])
        self.samples = taken(both, np.argsort(place, kind="stable"))

    def growth(self, line: Indices, u: Floats) -> Floats:
        """log |θ − the peak| in units of the peak's own scale, smoothed where that is below 1."""
        peak, log_unit = self.peak_and_unit
        owner = self.lines.owner[line]
        point = self.lines.transform.take(line).point(u)
        gap = point.value - peak[owner]
        log_gap = np.where(np.abs(gap) < np.inf, np.log(np.abs(gap)), point.log)
        return np.logaddexp(0, 2 * (log_gap - log_unit[owner])) / 2

    @cached_property
    def peak_and_unit(self) -> tuple[Floats, Floats]:
        """θ at each owner's highest sample, and log dθ/du there, or less if the peak is sharp."""
        line = np.zeros(self.integrand.owners, np.intp)
        if not self._count:
            return np.zeros(line.size), np.zeros(line.size)
        highest = np.flatnonzero(self.top == self.owner_top[self.lines.owner])
        line[self.lines.owner[highest]] = highest
        u = self.samples.u[self.best[line]].clip(-LAST_IN_FLOATS, LAST_IN_FLOATS)
        point, log_jacobian = self.lines.transform.take(line).point_and_jacobian(u)
        beside = (self.best[line] + _SIDES).clip(self._starts[line], self._starts[line + 1] - 1)
        width = np.ptp(self.samples.u[beside], axis=0)
        return point.value, log_jacobian + np.log(np.where(width > 0, width / _SHARP, 1).clip(0, 1))

    @cached_property
    def _growth(self) -> Floats:
        return self.growth(*self.samples[:2]) if self.is_outer else np.zeros(self.samples.u.size)

    @cached_property
    def _trusted(self) -> Indices:
        """The positions of the samples that are accurate enough to judge a tail by."""
        line, _, log, noise = self.samples
        is_finite = (log > OVERFLOWED) & (noise < np.inf)
        least = np.minimum.reduceat(np.where(is_finite, noise, np.inf), self._starts[:-1])
        depth, share = self.top[line] - log, (100 * self.top_noise).clip(1e-8, 1e-5)
        allowed = share[line] * np.maximum(np.abs(depth), 1) + 100 * least[line]
        allowed += _USABLE_SHARE * np.maximum(depth - 2 * self._growth - _NEGLIGIBLE / 4, 0)
        # Where the tail is steep, more rounding leaves its slope as well known.
        change = np.abs(np.diff(np.where(is_finite, log, np.nan), prepend=np.nan, append=np.nan))
        allowed = np.fmax(allowed, 1e-6 * np.fmin(change[1:], change[:-1]))
        return np.flatnonzero(is_finite & (noise <= allowed))

    @cached_property
    def ends(self) -> Ends:
        """For the mass, and on the outermost lines also for the first and second moments."""
        line, u, log, noise = self.samples
        every, side = np.arange(self._count), _SIDES
        k, is_own = self._outermost()
        powers = np.arange(3 if self.is_outer else 1)[:, None, None]
        level = np.where(is_own, log[k], np.nan)[:, None] + powers * self._growth[k][:, None]
        distance = side * (u[k] - u[self.best])
        # A tail that rises has no peak to measure from, so it is measured from u = 0.
        distance += np.where(distance[0] < 0, np.abs(u[k[0]]) - distance[0], 0)
        tail = judge(distance[:, None], level, noise[k][:, None])

        last, beyond = k[2], (k[2] + side).clip(0, line.size - 1)
        is_closed = is_own[2] & (log[beyond] == -np.inf) & (line[beyond] == every)
        if np.count_nonzero(is_void := self.top == -np.inf):
            is_closed |= is_void & (np.bincount(line, log <= OVERFLOWED, self._count) > 0)
        if np.count_nonzero(tail.verdict):
            is_closed |= (log[last] < _DROWNED) & self.integrand.is_bounded_at_ends()
            sinks = self._sinks_past(last) & (tail.verdict == Verdict.INFINITE)
            # A rise that bends, and is lost from sight so soon, shows nothing of the far tail.
            is_early = (np.abs(u[last]) < ORDINARY) & (tail.bend > 1e-3 * (np.abs(tail.slope) + 1))
            tail.verdict[sinks | (is_early & (tail.verdict == Verdict.INFINITE))] = (
                Verdict.UNDECIDED
            )
            self.hides_peak[self.lines.owner[sinks[0].any(axis=0)]] = True
        if np.count_nonzero(is_closed):
            tail = Tail(*(np.where(is_closed, False, field) for field in tail))
        return Ends(u[last], log[last], tail)

    def _outermost(self) -> tuple[Indices, Flags]:
        """Three trusted samples at each end, as (rank outward, side, line), and which exist.

        They are taken well apart where that is possible, since a slope between near ones is noise.
        """
        line, u, log, _ = self.samples
        trusted = np.append(self._trusted, 0)
        known = keys(line[self._trusted], u[self._trusted])
        edges = np.searchsorted(known.real, np.arange(self._count + 1))
        first, last = edges[:-1], edges[1:] - 1
        ranks = [np.array([first, last])]
        origin = np.where(log[trusted[ranks[0]]] > self.top - 1, 0, u[self.best])
        for room in (1, 0):
            place = u[trusted.take(ranks[0], mode="clip")]
            place -= _SIDES * _APART * np.abs(place - origin)
            left, right = np.searchsorted(known, keys(np.arange(self._count), place))
            left = np.maximum(np.minimum(left, last - room), ranks[0][0] + 1)
            right = np.minimum(np.maximum(right - 1, first + room), ranks[0][1] - 1)
            ranks.insert(0, np.array([left, right]))
        rank = np.array(ranks)
        return trusted.take(rank, mode="clip"), (rank >= first) & (rank <= last)

    def _sinks_past(self, last: Indices) -> Flags:
        """Whether the integrand is surely far lower somewhere beyond the last trusted sample.

        A rise is then the side of a peak that rounding hides, and no sign of infinite mass.
        """
        line, u, log, noise = self.samples
        beyond = _SIDES * (u - u[last][:, line]) > 0
        is_lower = (log > OVERFLOWED) & (log + noise < (log[last] - DEPTH)[:, line])
        # Only far out may a square overflow where the integrand itself would not.
        is_lower |= (log <= OVERFLOWED) & (log > -np.inf) & (np.abs(u) < 100)
        is_lower &= beyond & (np.abs(u) < LAST_IN_FLOATS)
        sinks: Flags = np.logical_or.reduceat(is_lower, self._starts[:-1], axis=1)
        return sinks

    @cached_property
    def line_verdict(self) -> Indices:
        verdict: Indices = self.ends.tail.verdict[0].max(axis=0)
        for line, u, _, _ in self._doubtful:
            # Far down a falling tail, it is an inner peak that has left the floats.
            is_deep = (self.ends.log < self.top - _NEGLIGIBLE)[:, line]
            k = ~(is_deep & (_SIDES * (u - self.ends.u[:, line]) > 0)).any(axis=0)
            k &= np.isnan(self.infinite_at[line])
            self.infinite_at[line[k]] = u[k]
        verdict[~np.isnan(self.infinite_at)] = Verdict.INFINITE
        return verdict

    def is_cut_short(self) -> Flags:
        """For each owner, whether every tail that rises was lost before the end of its line."""
        is_seen = (self.ends.tail.verdict[0] == Verdict.INFINITE) & (
            np.abs(self.ends.u) >= np.abs(self.lines.transform.reach())
        )
        is_seen = is_seen.any(axis=0) | ~np.isnan(self.infinite_at)
        return np.asarray(np.bincount(self.lines.owner, is_seen, self.integrand.owners) == 0)

    @cached_property
    def verdict(self) -> Indices:
        """On each owner's mass."""
        verdict = np.zeros(self.integrand.owners, np.intp)
        np.maximum.at(verdict, self.lines.owner, self.line_verdict)
        return np.where(self.ceiling > -np.inf, np.intp(Verdict.UNDECIDED), verdict)

    @cached_property
    def ceiling(self) -> Floats:
        """For an owner whose mass may lie where its density has underflowed, a bound on the log."""
        line, _, log, noise = self.samples
        k = np.flatnonzero(noise == np.inf)
        ceiling = greatest(log[k], self.lines.owner[line[k]], self.integrand.owners)
        matters = ceiling > self.owner_top - _CEILING_DEPTH
        return np.where(matters, np.maximum(ceiling, self.owner_top), -np.inf)

    def rough_estimate(self) -> Estimate:
        """Each owner's log mass from the samples alone, which is right to within a few units."""
        line, u, _, _ = self.samples
        owner, owners = self.lines.owner[line[1:]], self.integrand.owners
        width = np.where(line[1:] == line[:-1], u[1:] - u[:-1], np.nan)
        masses = np.fmax(self._height[1:], self._height[:-1]) + np.log(width)
        unseen = np.maximum(greatest(self._envelope + 0 * width, owner, owners) - self.owner_top, 0)
        noise = greatest(self.top_noise, self.lines.owner, owners)
        return Estimate(log_sums(np.fmax(masses, -np.inf), owner, owners), unseen + noise + 4)

    def has_overflowed(self) -> Flags:
        """For each owner, whether a sample was too low for its log to be held."""
        owner = self.lines.owner[self.samples.line]
        return np.bincount(owner, self.samples.log == OVERFLOWED, self.integrand.owners) > 0

    def single_peaks(self) -> tuple[Floats, Floats]:
        """The vertex and the width of a parabola through each line's peak. NaN if it has two."""
        line, u, _, noise = self.samples
        height, k = self._height, self.best.clip(1, line.size - 2)
        before, after = u[k] - u[k - 1], u[k + 1] - u[k]
        rising, falling = (height[k] - height[k - 1]) / before, (height[k] - height[k + 1]) / after
        centre = u[k] + ((before + after) * rising / (rising + falling) - before) / 2
        width = np.sqrt((before + after) / (2 * (rising + falling)))
        # Beside a wall, the parabola is far too narrow.
        width = np.fmax(width, np.minimum(before, after) / 30)
        step = np.where(line[1:] == line[:-1], height[1:] - height[:-1], 0)
        outward = np.where(np.arange(step.size) < self.best[line[1:]], -step, step)
        climbs = np.bincount(line[1:], outward > 4 * (noise[1:] + noise[:-1]), self._count) > 0
        return np.where(climbs, np.nan, centre), width

    @cached_property
    def highest_moment(self) -> Indices:
        """For each owner, the order of the last moment that exists."""
        exists = (self.ends.tail.verdict == Verdict.FINITE).all(axis=1)
        order = np.full(self.integrand.owners, len(exists) - 1)
        np.minimum.at(
            order, self.lines.owner, np.maximum(exists.cumprod(axis=0).sum(axis=0) - 1, 0)
        )
        return order

    def heavy_samples(self, is_wanted: Flags) -> tuple[Samples, Flags]:
        """The known samples of these owners, and whether the interval after each holds mass."""
        line, u, log, noise = self.samples
        owner, (first, last) = self.lines.owner[line], self.ends.u
        is_inside = ((u >= first[line]) & (u <= last[line])) | (log <= OVERFLOWED)
        k = np.flatnonzero(
            is_wanted[owner] & is_inside & (noise < np.inf) & ~np.isnan(self._height)
        )
        line, log, owner = line[k], log[k], owner[k]
        is_high = log > self.owner_top[owner] - self.integrand.depth
        if self.is_outer:
            level = log + self.highest_moment[owner] * self._growth[k]
            is_high |= level > greatest(level, owner, is_wanted.size)[owner] - DEPTH
        is_heavy = np.zeros(k.size, bool)
        is_heavy[:-1] = (is_high[1:] | is_high[:-1]) & (line[1:] == line[:-1])
        # Past the last trusted sample, the mass is the tail's.
        lengths = self.ends.tail.length[0][:, line]
        is_heavy &= ~((u[k] < first[line]) & (lengths[0] > 0)) & ~(
            (u[k] >= last[line]) & (lengths[1] > 0)
        )
        return taken(self.samples, k), is_heavy


def first_panels(samples: Samples, is_heavy: Flags) -> Panels:
    """The intervals that hold mass, joined where little changes."""
    line, u, log, _ = samples
    is_heavy, rise = is_heavy[:-1], log[1:] - log[:-1]
    scale = np.arcsinh(u / 3)
    effort = np.maximum(np.abs(rise) / _STEEP + (scale[1:] - scale[:-1]), 1 / _SAMPLES_TO_A_PANEL)
    done = np.floor(np.cumsum(np.where(is_heavy, np.fmin(effort, 1), 0)))
    # A peak or a trough stays at an edge, where a panel cannot overlook it.
    starts = is_heavy.copy()
    starts[1:] &= (rise[1:] * rise[:-1] < 0) | (done[1:] > done[:-1]) | ~is_heavy[:-1]
    stops = is_heavy.copy()
    stops[:-1] &= starts[1:] | ~is_heavy[1:]
    return Panels(line[:-1][starts], u[:-1][starts], u[1:][stops])
