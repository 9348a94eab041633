"""Distribution functions from an `Integral`: one for each of its owners."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from exactbayes.errors import AccuracyError
from exactbayes.integration.densities.panels import DEGREE, INTEGRATE, TO_SERIES, WEIGHTS
from exactbayes.integration.ends import Verdict
from exactbayes.integration.integral import Integral
from exactbayes.integration.ordered_rows import keys
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array, blocks, choose
from exactbayes.numerics.roots import solve_increasing

SMALLEST_TAIL = 1e-16
_PARTS_AT_A_TIME = 2048


class Tabulated:
    """Items are the integral's parts, with an exponential tail at each end of a line."""

    def __init__(self, integral: Integral) -> None:
        self.lines, self.owners, self._scan = integral.lines, integral.owners, integral.scan
        self.log_mass, self._log_total = integral.log_mass, integral.log_mass[self.lines.owner]
        parts, g = integral.parts()
        g -= self._log_total[parts.line, None]
        self.parts, self._g = parts, g
        self._half = (parts.high - parts.low) / 2
        masses = self._by_part(lambda k: np.exp(g[k]))
        tail_models, every = [side[0] for side in self._scan.ends], np.arange(self.lines.owner.size)
        tail_model_mass = [
            np.where(end.length > 0, np.exp(last.g - self._log_total) * end.length, 0)
            for last, end in tail_models
        ]
        edges = [
            np.where(end.length > 0, last.u, side * np.inf)
            for side, (last, end) in zip((-1, 1), tail_models, strict=True)
        ]
        line = np.concatenate([every, parts.line, every])
        order = np.argsort(line, kind="stable")

        def items(left: Array, middle: Array, right: Array) -> Array:
            return np.concatenate(
                np.broadcast_arrays(left, every)[:1]
                + np.broadcast_arrays(middle, parts.line)[:1]
                + np.broadcast_arrays(right, every)[:1]
            )[order]

        self._line, self._mass = (
            line[order],
            np.nan_to_num(items(tail_model_mass[0], masses, tail_model_mass[1])),
        )
        self._part, self._side = items(0, np.arange(parts.line.size), 0), items(-1, 0, 1)
        self._edge, self._length = (
            items(edges[0], 0, edges[1]),
            items(tail_models[0][1].length, 0, tail_models[1][1].length),
        )
        self._owner = self.lines.owner[self._line]
        self._by_position = keys(self._line, items(-np.inf, parts.low, edges[1]))
        self._first, self._last = (
            np.searchsorted(self._owner, np.arange(self.owners), side) for side in ("left", "right")
        )
        self._last -= 1
        self._before, self._after = self._sums_within_owners()

    def _by_part(self, integrand: Callable[[slice], Array]) -> Array:
        """Each part's integral over u, from values at the nodes of a block of parts at a time."""
        sums = [integrand(k) @ WEIGHTS for k in blocks(self._half.size, _PARTS_AT_A_TIME)]
        return np.concatenate(sums) * self._half

    def _by_owner(self, integrand: Callable[[slice], Array]) -> Array:
        return np.bincount(self.lines.owner[self.parts.line], self._by_part(integrand), self.owners)

    def _sums_within_owners(self) -> tuple[Array, Array]:
        """Doubling steps, since one running sum over all owners would swamp the small tails."""
        sums = []
        for mass, owner in ((self._mass, self._owner), (self._mass[::-1], self._owner[::-1])):
            total, step = np.r_[0.0, mass[:-1] * (owner[1:] == owner[:-1])], 1
            while step < total.size and (same := owner[step:] == owner[:-step]).any():
                total[step:] += total[:-step] * same
                step *= 2
            sums.append(total)
        return sums[0], sums[1][::-1]

    def support(self, owner: Array) -> tuple[Array, Array]:
        return self.lines.low[self._line[self._first[owner]]], self.lines.high[
            self._line[self._last[owner]]
        ]

    def _locate(self, owner: Array, x: Array) -> tuple[Array, Array]:
        """The item that each x inside the support lies in or follows, and its u."""
        line = np.searchsorted(keys(self.lines.owner, self.lines.low), keys(owner, x), "right") - 1
        each = self.lines.take(line)
        u = each.position(np.minimum(x, each.high))
        return np.searchsorted(self._by_position, keys(line, u), "right") - 1, u

    def _s(self, part: Array, u: Array) -> Array:
        return (u - self.parts.low[part]) / self._half[part] - 1

    def _left_of(self, s: Array, part: Array) -> tuple[Array, Array]:
        """The part's mass to the left of s, and its slope."""
        series = (np.exp(self._g[part]) * self._half[part][..., None]) @ TO_SERIES
        basis = legendre.legvander(s, DEGREE + 1).reshape(*np.shape(s), DEGREE + 2)
        return ((series @ INTEGRATE) * basis).sum(axis=-1), (series * basis[..., :-1]).sum(axis=-1)

    def tail(self, upper: bool, owner: Array, x: Array) -> Array:
        """For x strictly inside the support."""

        def in_part(item: Array, u: Array) -> Array:
            s = self._s(self._part[item], u)
            # Past a part nothing of it is left, not even rounding, which would never die away.
            left = self._left_of(np.minimum(s, 1), self._part[item])[0]
            left = np.where(s < 1, left, self._mass[item])
            return np.clip(self._mass[item] - left if upper else left, 0, self._mass[item])

        def in_tail_model(item: Array, u: Array) -> Array:
            depth = np.fmax(self._side[item] * (u - self._edge[item]) / self._length[item], 0)
            return self._mass[item] * np.where(
                (self._side[item] > 0) == upper, np.exp(-depth), -np.expm1(-depth)
            )

        item, u = self._locate(owner, x)
        within = choose(self._side[item] == 0, in_part, in_tail_model, item, u)
        return np.minimum((self._after if upper else self._before)[item] + within, 1)

    def log_density(self, owner: Array, x: Array) -> Array:
        """NaN wherever no part covers x."""
        item, u = self._locate(owner, x)
        s = self._s(self._part[item], u)
        g = legendre.legval(
            s, np.moveaxis(self._g[self._part[item]] @ TO_SERIES, -1, 0), tensor=False
        )
        covered = (self._side[item] == 0) & (s <= 1)
        return np.where(covered, g - self.lines.take(self._line[item]).log_stretch(u), np.nan)

    def quantile(self, upper: Array, owner: Array, p: Array) -> tuple[Point, Array]:
        """For 0 < p ≤ ½ on the given sides: the quantile, and the part that holds it, or −1."""
        from_left = np.searchsorted(keys(self._owner, self._before), keys(owner, p)) - 1
        from_right = np.searchsorted(keys(self._owner, -self._after), keys(owner, -p), "right")
        item = np.where(upper, from_right, from_left).clip(self._first[owner], self._last[owner])
        mass = self._mass[item]
        within = np.clip(p - np.where(upper, self._after[item], self._before[item]), 0, mass)
        if np.any((p < SMALLEST_TAIL) & (self._side[item] == 0)):
            raise AccuracyError(
                f"a quantile at a tail probability of {np.min(p):g} was asked for, and quadrature "
                f"follows this posterior to {SMALLEST_TAIL:g}. Ask for a less extreme one."
            )

        def in_part(item: Array, upper: Array, within: Array, mass: Array) -> Array:
            part, left = self._part[item], np.where(upper, mass - within, within)
            # The start is exact if the integrand is exponential across the part.
            rise = np.clip(self._g[part, -1] - self._g[part, 0], -30, 30) + 1e-9
            start = 2 * np.log1p(left / mass * np.expm1(rise)) / rise - 1
            s = solve_increasing(
                mismatch, start.clip(-1, 1), np.ones(()), part, left, bounds=(-1.0, 1.0)
            )
            return self.parts.low[part] + (s.clip(-1, 1) + 1) * self._half[part]

        def mismatch(s: Array, part: Array, left: Array) -> tuple[Array, Array]:
            value, slope = self._left_of(s, part)
            return value - left, slope

        def in_tail_model(item: Array, upper: Array, within: Array, mass: Array) -> Array:
            share = np.where((self._side[item] > 0) == upper, within, mass - within) / mass
            return self._edge[item] - self._side[item] * self._length[item] * np.log(share)

        u = choose(self._side[item] == 0, in_part, in_tail_model, item, upper, within, mass)
        return self.lines.take(self._line[item]).point(u), np.where(
            self._side[item] == 0, self._part[item], -1
        )

    def nodes(self, which: slice = slice(None)) -> tuple[Array, Point, Array]:
        """For each part: its owner, then θ and the log density at its nodes."""
        parts = self.parts.take(which)
        each, u = self.lines.take(parts.line[:, None]), parts.nodes()
        return each.owner[:, 0], each.point(u), self._g[which] - each.log_stretch(u)

    def moment(self, order: int, centre: Array) -> tuple[Array, Array]:
        """E (θ − centre)^order for each owner, and the error that its tail models may add."""

        def terms(point: Point, owner: Array, log_mass: Array) -> Array:
            gap = point.value - centre[owner]
            log_gap = np.where(np.isinf(gap), point.log, np.log(np.abs(gap)))
            return np.sign(gap) ** order * np.exp(log_mass + order * log_gap)

        def at_nodes(which: slice) -> Array:
            owner, point, _ = self.nodes(which)
            return terms(point, owner[:, None], self._g[which])

        total, error = self._by_owner(at_nodes), np.zeros(self.owners)
        for side, ends in zip((-1, 1), self._scan.ends, strict=True):
            last, end = ends[order]
            at_edge = terms(self.lines.point(last.u), self.lines.owner, last.g - self._log_total)
            beyond = np.where(end.length > 0, at_edge * end.length, 0)
            total += np.bincount(
                self.lines.owner,
                np.where(end.verdict == Verdict.INFINITE, side**order * np.inf, beyond),
                self.owners,
            )
            doubt = np.where(end.length > 0, np.abs(at_edge) * end.error, 0)
            error += np.bincount(
                self.lines.owner,
                np.where(end.verdict == Verdict.UNDECIDED, np.inf, doubt),
                self.owners,
            )
        return total, error

    def entropy(self) -> Array:
        total = self._by_owner(lambda k: np.exp(self._g[k]) * self.nodes(k)[2])
        tail_model = np.flatnonzero((self._side != 0) & (self._mass > 0))
        mean_u = self._edge[tail_model] + self._side[tail_model] * self._length[tail_model]
        mean_log = (
            np.log(self._mass[tail_model] / self._length[tail_model])
            - 1
            - self.lines.take(self._line[tail_model]).log_stretch(mean_u)
        )
        return -total - np.bincount(
            self._owner[tail_model], self._mass[tail_model] * mean_log, self.owners
        )
