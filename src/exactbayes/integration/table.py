"""Distribution functions in pieces, for a batch of distributions, with their inverses and moments.

A piece is a polynomial density in s across a panel of u, or else an exponential tail in u, which is
a power law in θ. Masses are summed from each end, so both tails keep their relative accuracy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactbayes.integration.adaptive import (
    DEGREE,
    INTEGRATE,
    TO_POWERS,
    TO_SERIES,
    WEIGHTS,
    Panels,
    interpolated,
)
from exactbayes.integration.batches import keys, taken
from exactbayes.integration.transforms import Lines, Point
from exactbayes.numerics.arrays import Flags, Floats, Indices, blocks, choose, mend
from exactbayes.numerics.roots import LAST_STEP, solve_increasing

# From a piece's values to the powers of s in its mass to the left of s, and in the slope of that.
_TO_POWERS = TO_SERIES @ INTEGRATE @ TO_POWERS
_PANELS_AT_A_TIME = 2048


class Tails(NamedTuple):
    """Exponential tails, each from `edge` to the left or the right end of its line."""

    line: Indices
    # −1 or 1.
    side: Floats
    edge: Floats
    # The log of the mass per unit of u at the edge.
    log_height: Floats
    # As (tail, order of moment): the integral and its error, as multiples of the integrand at the
    # edge. The first is ∞ where the moment is infinite, and the second where that is undecided.
    length: Floats
    error: Floats

    @property
    def mass(self) -> Floats:
        return np.where(self.length[:, 0] > 0, np.exp(self.log_height) * self.length[:, 0], 0)


class Table:
    def __init__(
        self, lines: Lines, owners: int, panels: Panels, logs: Floats, tails: Tails
    ) -> None:
        """`logs` are of the mass per unit of s at the nodes. Each owner's masses sum to 1."""
        self.lines, self.owners, self.panels, self.logs, self.tails = (
            lines,
            owners,
            panels,
            logs,
            tails,
        )
        self._chunks = blocks(panels.line.size, _PANELS_AT_A_TIME)
        masses = np.concatenate([*(np.exp(logs[k]) @ WEIGHTS for k in self._chunks), tails.mass])
        line = np.concatenate([panels.line, tails.line])
        low = np.concatenate([panels.low, np.where(tails.side < 0, -np.inf, tails.edge)])
        kept = np.flatnonzero(np.concatenate([panels.line >= 0, tails.length[:, 0] > 0]))
        by_position = keys(line, low)
        order = kept[np.argsort(by_position[kept], kind="stable")]
        self._by_position, self._line, self._mass = by_position[order], line[order], masses[order]
        # For each piece in order, its panel; or, counted back from the end, its tail.
        self._source = np.where(order < panels.line.size, order, order - line.size)
        self._owner = lines.owner[self._line]
        self._first = np.searchsorted(self._owner, np.arange(owners + 1))
        self._before = _running_sums(self._mass, self._owner)
        self._after = _running_sums(self._mass[::-1], self._owner[::-1])[::-1]
        self._by_before = keys(self._owner, self._before)
        self._by_after = keys(self._owner, -self._after)

    def support(self, owner: Indices) -> tuple[Floats, Floats]:
        first, stop = (np.searchsorted(self.lines.owner, owner, x) for x in ("left", "right"))
        return self.lines.transform.low[first], self.lines.transform.high[stop - 1]

    def locate(self, owner: Indices, x: Floats) -> tuple[Indices, Floats]:
        """The piece that each x lies in or follows, or else its owner's first, and x's u there."""
        starts = keys(self.lines.owner, self.lines.transform.low)
        line = np.searchsorted(starts, keys(owner, x), "right") - 1
        transform = self.lines.transform.take(line)
        u = transform.position(np.minimum(x, transform.high))
        piece = np.searchsorted(self._by_position, keys(line, u), "right") - 1
        piece = np.maximum(piece, self._first[owner])
        return piece, np.where(
            self._line[piece] == line, u, np.where(self._line[piece] < line, np.inf, -np.inf)
        )

    def _s(self, panel: Indices, u: Floats) -> Floats:
        low, high = self.panels.low[panel], self.panels.high[panel]
        return 2 * (u - low) / (high - low) - 1

    def tail(self, upper: bool, owner: Indices, x: Floats) -> Floats:
        """For flat arrays, with x strictly inside the support."""

        def in_panel(piece: Indices, u: Floats) -> Floats:
            panel, mass = self._source[piece], self._mass[piece]
            s = self._s(panel, u)
            left = _polynomial(s.clip(-1, 1), np.exp(self.logs[panel]) @ _TO_POWERS)[0]
            # Past a panel nothing of it is left, not even rounding, which would never die away.
            left = np.where(s >= 1, mass, np.where(s <= -1, 0, left))
            return np.clip(mass - left if upper else left, 0, mass)

        def in_tail(piece: Indices, u: Floats) -> Floats:
            tails = taken(self.tails, self._source[piece])
            depth = np.fmax(tails.side * (u - tails.edge) / tails.length[:, 0], 0)
            return tails.mass * np.where(
                (tails.side > 0) == upper, np.exp(-depth), -np.expm1(-depth)
            )

        piece, u = self.locate(owner, x)
        within = choose(self._source[piece] >= 0, in_panel, in_tail, piece, u)
        return np.asarray(np.minimum((self._after if upper else self._before)[piece] + within, 1))

    def quantile(self, upper: Flags, owner: Indices, p: Floats) -> tuple[Point, Indices]:
        """For flat arrays, with 0 < p ≤ ½: the quantile, and its panel (negative in a tail)."""
        from_left = np.searchsorted(self._by_before, keys(owner, p)) - 1
        from_right = np.searchsorted(self._by_after, keys(owner, -p), "right")
        piece = np.where(upper, from_right, from_left)
        piece = np.minimum(np.maximum(piece, self._first[owner]), self._first[owner + 1] - 1)
        mass, source = self._mass[piece], self._source[piece]
        within = np.minimum(p - np.where(upper, self._after[piece], self._before[piece]), mass)

        def in_panel(panel: Indices, upper: Flags, within: Floats, mass: Floats) -> Floats:
            logs, left = self.logs[panel], np.where(upper, mass - within, within)
            powers = np.exp(logs) @ _TO_POWERS
            powers[:, 0] -= left
            # The start is exact if the density is exponential across the panel.
            rise = np.fmax(np.fmin(logs[:, -1] - logs[:, 0], 30), -30) + 1e-9
            s = start = (2 * np.log1p(left / mass * np.expm1(rise)) / rise - 1).clip(-1, 1)
            # From so good a start, plain Newton steps nearly always settle, at half the cost.
            for _ in range(4):
                s = s - (step := np.divide(*_polynomial(s, powers)))
                if not np.count_nonzero(is_moving := ~(np.abs(step) < LAST_STEP) | (np.abs(s) > 1)):
                    break

            def with_safeguards(start: Floats, k: Indices) -> Floats:
                found = solve_increasing(
                    lambda s, k: _polynomial(s, powers[k]),
                    start,
                    np.ones(()),
                    k,
                    bounds=(-1.0, 1.0),
                )
                return np.asarray(found.clip(-1, 1))

            s = mend(
                s,
                is_moving,
                with_safeguards,
                np.nan_to_num(start) if is_moving.any() else start,
                np.arange(s.size),
            )
            low, high = self.panels.low[panel], self.panels.high[panel]
            return np.asarray(low + (s + 1) * (high - low) / 2)

        def in_tail(tail: Indices, upper: Flags, within: Floats, mass: Floats) -> Floats:
            tails = taken(self.tails, tail)
            share = np.where((tails.side > 0) == upper, within, mass - within) / mass
            return tails.edge - tails.side * tails.length[:, 0] * np.log(share)

        u = choose(source >= 0, in_panel, in_tail, source, upper, within, mass)
        return self.lines.transform.take(self._line[piece]).point(u), source

    def nodes(self, which: slice = slice(None)) -> tuple[Indices, Point, Floats]:
        """For each panel: its owner, then θ and the log density at its nodes."""
        panels = taken(self.panels, which)
        point, log_jacobian = self.lines.transform.take(panels.line[:, None]).point_and_jacobian(
            panels.nodes()
        )
        log_half = np.log((panels.high - panels.low) / 2)[:, None]
        return self.lines.owner[panels.line], point, self.logs[which] - log_half - log_jacobian

    def log_density(self, owner: Indices, x: Floats) -> Floats:
        """By interpolating the logs. NaN wherever no panel covers x."""
        piece, u = self.locate(owner, x)
        s = self._s(panel := np.maximum(self._source[piece], 0), u)
        log = interpolated(self.logs[panel], s) - np.log(
            (self.panels.high - self.panels.low)[panel] / 2
        )
        log -= self.lines.transform.take(self._line[piece]).log_jacobian(u)
        return np.where((self._source[piece] >= 0) & (np.abs(s) <= 1), log, np.nan)

    def _over_panels(self, integrand: Callable[[Indices, Point, Floats, Floats], Floats]) -> Floats:
        """Each owner's integral of a function of the owner, θ, the log density and the log mass."""
        sums = [integrand(*self.nodes(k), self.logs[k]) @ WEIGHTS for k in self._chunks]
        return np.asarray(
            np.bincount(self.lines.owner[self.panels.line], np.concatenate(sums), self.owners)
        )

    def expectation(self, function: Callable[[Floats], Floats]) -> Floats:
        """Of a bounded function of θ, taken as constant across each tail."""
        at_edges = function(self.lines.transform.take(self.tails.line).point(self.tails.edge).value)
        of_tails = np.bincount(
            self.lines.owner[self.tails.line], at_edges * self.tails.mass, self.owners
        )
        return of_tails + self._over_panels(lambda _, x, __, log: function(x.value) * np.exp(log))

    def moment(self, order: int, centre: Floats, log_unit: Floats) -> tuple[Floats, Floats]:
        """E ((θ − centre) / unit)^order for each owner, and the error that its tails may add."""

        def terms(owner: Indices, point: Point, log_mass: Floats) -> Floats:
            gap = (point.origin - centre[owner]) + point.offset
            log_gap = np.where(np.abs(gap) < np.inf, np.log(np.abs(gap)), point.log)
            size = np.exp(log_mass + order * (log_gap - log_unit[owner]))
            return np.copysign(size, gap) if order % 2 else size

        total = self._over_panels(lambda owner, point, _, log: terms(owner[:, None], point, log))
        tails, owner = self.tails, self.lines.owner[self.tails.line]
        edges = self.lines.transform.take(tails.line).point(tails.edge)
        height, length, error = (
            terms(owner, edges, tails.log_height),
            tails.length[:, order],
            tails.error[:, order],
        )
        beyond = np.where(length < np.inf, height * length, tails.side**order * np.inf)
        doubt = np.where(error < np.inf, np.abs(height) * error, np.inf)
        total += np.bincount(owner, np.where(length > 0, beyond, 0), self.owners)
        return total, np.asarray(np.bincount(owner, np.where(error > 0, doubt, 0), self.owners))

    def entropy(self) -> Floats:
        total = self._over_panels(
            lambda _, __, log, mass: np.where(log > -np.inf, np.exp(mass) * log, 0)
        )
        tails = taken(self.tails, self.tails.mass > 0)
        middle = tails.edge + tails.side * tails.length[:, 0]
        mean_log = tails.log_height - 1 - self.lines.transform.take(tails.line).log_jacobian(middle)
        return -total - np.bincount(
            self.lines.owner[tails.line], tails.mass * mean_log, self.owners
        )


def _polynomial(s: Floats, powers: Floats) -> tuple[Floats, Floats]:
    """Each row's polynomial at its own s, and its slope."""
    basis = np.vander(s, DEGREE + 2, increasing=True)
    slopes = powers[:, 1:] * np.arange(1.0, DEGREE + 2)
    return np.einsum("ij,ij->i", basis, powers), np.einsum("ij,ij->i", basis[:, :-1], slopes)


def _running_sums(mass: Floats, owner: Indices) -> Floats:
    """The mass before each piece in its owner.

    By doubling steps, since one running sum over all owners would swamp the small tails.
    """
    total, step = np.zeros(mass.size), 1
    total[1:] = np.where(owner[1:] == owner[:-1], mass[:-1], 0)
    while step < total.size and np.count_nonzero(same := owner[step:] == owner[:-step]):
        total[step:] += np.where(same, total[:-step], 0)
        step *= 2
    return total
