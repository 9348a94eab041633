"""Find where the mass is on each of many lines, with few evaluations."""

import numpy as np

from exactbayes.integration.ends import BOUNDED, End, Verdict, judge
from exactbayes.integration.samples import LogDensity, Samples, by_line, evaluate, first_points
from exactbayes.integration.transforms import Lines
from exactbayes.numerics.arrays import Array

# Where the log integrand is this far below its peak, there is no mass worth having.
DEPTH = 42.0
# Peaks are followed until the integrand changes by less than this from one point to the next.
_STEEP = 70.0
_FAR_OUT = 1e6
_MOST_ROUNDS, _MOST_SAMPLES = 24, 3000


class Scan:
    """Samples that resolve every peak seen, and a verdict on each end for each order of moment."""

    def __init__(
        self,
        density: LogDensity,
        lines: Lines,
        hints: Array,
        outermost: bool,
        gentle: tuple[float, ...],
    ) -> None:
        self.lines, self.count, self._gentle = lines, lines.owner.size, gentle
        self.orders = range(3 if outermost else 1)
        self.samples = evaluate(density, lines, *first_points(lines, hints, outermost))
        # What the integrand cannot exceed, even where rounding hides its value.
        self._ceiling = self.samples._replace(g=self.samples.g + 10 * self.samples.noise)
        infinite = self.samples.take(np.flatnonzero(self.samples.g == np.inf))
        infinite = infinite.take(np.argsort(-np.abs(infinite.u)))
        # The most ordinary point at which each line's density is infinite, if there is one.
        self.first_infinite = np.full(self.count, np.nan)
        self.first_infinite[infinite.line] = infinite.u
        self.infinite_inside = ~np.isnan(self.first_infinite)
        self.samples.g[self.infinite_inside[self.samples.line]] = np.nan
        self._cut_off, self.hides_peak = np.zeros((2, self.count), bool)
        for _ in range(_MOST_ROUNDS):
            self._find_peaks()
            self._stop_at_blanks()
            if not (steep := self._steep_intervals()).size:
                break
            self._subdivide(density, steep, 8 if steep.size < 100 else 5)
        self._find_peaks()
        self._stop_at_blanks()
        trusted = self._trusted()
        self.ends = [[self._end(trusted, side, m) for m in self.orders] for side in (-1, 1)]
        self._exists = np.array(
            [[end.verdict == Verdict.FINITE for _, end in x] for x in self.ends]
        )
        self.tops = np.array(
            [self._top(self.samples.g + m * self._growth(*self.samples[:2])) for m in self.orders]
        )

    def _top(self, level: Array) -> Array:
        return by_line(np.maximum, np.fmax(level, -np.inf), self.samples.line, self.count, -np.inf)

    def _find_peaks(self) -> None:
        """Set each line's highest point, and blank the samples that are mostly rounding."""
        line, u, g, noise = self.samples
        assured = g - 10 * noise
        highest = self._top(assured)[line]
        at_top = np.flatnonzero(assured == highest)
        self.peak, top_noise = np.zeros(self.count), np.zeros(self.count)
        self.peak[line[at_top]], top_noise[line[at_top]] = u[at_top], noise[at_top]
        depth = highest - g
        g[(noise > 1e-3 * np.maximum(np.abs(depth), 1) + 100 * top_noise[line]) | (g == np.inf)] = (
            np.nan
        )
        self.top, self.noise = self._top(g), top_noise

    def _stop_at_blanks(self) -> None:
        """Past a point that could not be evaluated, nothing is trusted, so nothing may be there."""
        line, u, g, _ = self.samples
        offset, blank = u - self.peak[line], np.flatnonzero(np.isnan(g))
        above, below = blank[offset[blank] > 0], blank[offset[blank] < 0]
        right = by_line(np.minimum, offset[above], line[above], self.count, np.inf)
        left = by_line(np.maximum, offset[below], line[below], self.count, -np.inf)
        beyond = np.flatnonzero((offset > right[line]) | (offset < left[line]))
        self._cut_off[line[beyond][g[beyond] > self.top[line[beyond]] - DEPTH]] = True
        g[beyond] = np.nan

    @property
    def verdict_inside(self) -> Array:
        undecided = np.where(self._cut_off, Verdict.UNDECIDED, Verdict.FINITE)
        return np.where(self.infinite_inside, Verdict.INFINITE, undecided)

    def _steep_intervals(self) -> Array:
        line, u, g, noise = self.samples
        depth, same = self.top[line] - g, line[1:] == line[:-1]
        rise = np.where(same, np.diff(g), np.nan)
        steep = np.abs(rise) > _STEEP + 20 * np.maximum(noise[1:], noise[:-1])
        heavy = np.fmin(depth[1:], depth[:-1]) < DEPTH
        # A peak between two points may stand above both by about as much as they differ.
        drop = np.fmax(rise[:-1], -rise[1:])
        # Where points are sparse, even a modest rise may be the foot of a tall, heavy-tailed peak.
        sparse = (u[2:] - u[:-2] > 7 + np.abs(u[1:-1]) / 20) & (drop > 6)
        peak = (
            (rise[:-1] >= 0)
            & (rise[1:] <= 0)
            & (steep[:-1] | steep[1:] | sparse)
            & (depth[1:-1] < DEPTH + 2 * drop)
        )
        wanted = (steep & heavy & np.isfinite(rise)) | np.r_[peak, False] | np.r_[False, peak]
        wanted |= same & heavy & ~np.isfinite(rise) & (np.diff(u) > 1 + np.abs(u[1:]) / 50)
        # Noise has peaks without end.
        k = np.flatnonzero(wanted & (np.bincount(line)[line[1:]] < _MOST_SAMPLES))
        values = [self.lines.take(line[k]).point(u[k + j]).value for j in (0, 1)]
        coarse = ~(np.abs(values[1] - values[0]) < 64 * np.spacing(np.abs(values[0]))) | (
            np.abs(u[k]) > 600
        )
        return k[coarse & (u[k + 1] - u[k] > 64 * np.spacing(np.abs(u[k])))]

    def _subdivide(self, density: LogDensity, k: Array, parts: int) -> None:
        line, u = self.samples[:2]
        # Evenly in asinh u, since the far intervals span orders of magnitude.
        fractions, wide = np.arange(1, parts) / parts, (u[k + 1] - u[k] > 50)[:, None]
        start, stop = (np.where(wide, np.arcsinh(u[j, None]), u[j, None]) for j in (k, k + 1))
        between = start + (stop - start) * fractions
        between = np.where(wide, np.sinh(between), between)
        new = evaluate(density, self.lines, np.repeat(line[k], parts - 1), between.ravel())
        places = np.repeat(k + 1, parts - 1)
        self.samples = Samples(
            *(np.insert(a, places, b) for a, b in zip(self.samples, new, strict=True))
        )

    def _growth(self, line: Array, u: Array) -> Array:
        """log |θ| up to a constant toward an infinite end, and 0 elsewhere."""
        if len(self.orders) == 1:
            return np.zeros(())
        left, right = np.isinf(self.lines.low)[line], np.isinf(self.lines.high)[line]
        start = np.where(left & right, np.abs(self.peak[line]), self.peak[line])
        growth = np.zeros(np.shape(u))
        for endless, outward in ((right, u - start), (left, np.where(right, -start, start) - u)):
            if endless.any():
                growth += endless * (np.maximum(outward, 0) + np.log1p(np.exp(-np.abs(outward))))
        return growth

    def _trusted(self) -> Array:
        """The positions of the samples that are accurate enough to judge an end by."""
        line, _, g, noise = self.samples
        least_noise = by_line(
            np.minimum, np.where(np.isfinite(g), noise, np.inf), line, self.count, np.inf
        )
        quiet = noise <= 1e-5 * np.maximum(self.top[line] - g, 1) + 100 * least_noise[line]
        return np.flatnonzero(np.isfinite(g) & quiet)

    def _end(self, trusted: Array, side: int, order: int) -> tuple[Samples, End]:
        """The last trusted point on that side, and the verdict on the integrand times θ^order."""
        line, u, g, noise = self.samples
        edge = np.searchsorted(
            line[trusted], np.arange(self.count), "right" if side > 0 else "left"
        )
        k = np.append(trusted, 0).take(
            edge - (side > 0) - side * np.arange(3)[::-1, None], mode="clip"
        )
        own = (line[k] == np.arange(self.count)) & np.isfinite(g[k])
        level = np.where(own, g[k] + order * self._growth(line[k], u[k]), np.nan)
        end = judge(side * (u[k] - self.peak), level, noise[k])
        if self._gentle:
            # Far from the rows a likelihood is too steep to settle before floats run out.
            at_cut = np.isin(self.lines.high if side > 0 else self.lines.low, self._gentle)
            known = at_cut & (g[k[2]] < -_FAR_OUT) & (end.verdict != Verdict.FINITE)
            end = End(*(np.where(known, *pair) for pair in zip(BOUNDED, end, strict=True)))
        if order == 0 and (infinite := end.verdict == Verdict.INFINITE).any():
            sinks = infinite & self._sinks_past(k[2], side)
            end.verdict[sinks] = Verdict.UNDECIDED
            self.hides_peak |= sinks
        beyond = (k[2] + side).clip(0, line.size - 1)
        closed = (g[beyond] == -np.inf) & (line[beyond] == line[k[2]]) & own[2]
        closed |= (self.top == -np.inf) & (by_line(np.add, g == -np.inf, line, self.count, 0) > 0)
        return self.samples.take(k[2]), End(*(np.where(closed, 0, field) for field in end))

    def _sinks_past(self, last: Array, side: int) -> Array:
        """Whether each line's integrand is surely far lower beyond its last trusted sample."""
        line, u, g, noise = self._ceiling
        edge = self.samples.take(last[line])
        lower = (side * (u - edge.u) > 0) & (np.abs(u) < 600) & (g > -np.inf) & (g < edge.g - DEPTH)
        # So may a prior be, where underflow hides it. An unknown inner integral has noise.
        lower |= (side * (u - edge.u) > 0) & (np.abs(u) < 30) & np.isnan(g) & (noise < np.inf)
        return np.bincount(line, lower, self.count) > 0

    def levels(self, line: Array, u: Array, g: Array) -> Array:
        """The log integrands of the moments that exist, each relative to its peak, stacked."""
        growth, exists = (
            self._growth(line, u),
            self._exists.all(axis=0) | (np.array(self.orders) == 0)[:, None],
        )
        return np.stack(
            [
                np.where(exists[m][line], g + m * growth - self.tops[m][line], -np.inf)
                for m in self.orders
            ]
        )

    def panels(self) -> tuple[Array, Array, Array]:
        """(line, low, high) for the intervals that hold mass, joined where little changes."""
        line, u, g, _ = self.samples
        level = self.levels(line, u, g).max(axis=0)
        rise = np.diff(g)
        heavy = (line[1:] == line[:-1]) & (np.maximum(level[1:], level[:-1]) > -DEPTH)
        heavy &= self._exists[0, 0, line[1:]] & self._exists[1, 0, line[1:]]
        effort = np.where(heavy, np.fmin(np.abs(rise) / _STEEP + np.diff(np.arcsinh(u / 3)), 1), 0)
        # A peak or a trough stays at an edge, where a panel cannot overlook it.
        turns = np.r_[True, (rise[1:] * rise[:-1] < 0) | (np.diff(np.floor(np.cumsum(effort))) > 0)]
        starts = heavy & (turns | np.r_[True, ~heavy[:-1]])
        stops = heavy & np.r_[starts[1:] | ~heavy[1:], True]
        return line[:-1][starts], u[:-1][starts], u[1:][stops]
