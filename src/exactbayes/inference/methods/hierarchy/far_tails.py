"""The far tails of a new group or of a coefficient, which a mixture over nodes leaves too light.

They matter when the distribution is the prior of rows that contradict it. A bound on them is quick,
and shows whether they do. Their values take an integral over the hyperparameters each.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.special import expit

from exactbayes.distributions import Distribution
from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.hierarchy.compound import (
    LAST,
    LAST_BELOW_ONE,
    LEAST_LOG,
    Compound,
    Members,
    log_density_at,
)
from exactbayes.inference.methods.hierarchy.hyperposterior import Hyperposterior
from exactbayes.inference.methods.hierarchy.population import Given, log_complement
from exactbayes.integration.kernels import Estimate
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices

# Some members' distributions at some nodes, for indices that broadcast.
Parts = Callable[[Given, Indices, Indices], Distribution]

# The nodes give a density in full out to the first tail, and to three digits out to the second.
_EXACT_TAIL, _LAST_TAIL = 1e-8, 1e-15
# Between those tails, the mass that the nodes may misplace while the distance grows e-fold.
_LOG_MISPLACED = np.log(1e-17)
# The step, in the distance from the median, across which a tail's power is measured.
_STEP = 0.9


class FarTails:
    def __init__(self, found: Hyperposterior, members: Members, parts: Parts) -> None:
        self._found, self._members, self._parts = found, members, parts
        self._edges = cache(self._quantiles)

    def version(self, dist: Compound, exact: bool) -> Distribution:
        if exact and self._found.population.declaration.link:
            raise AccuracyError(
                f"the rows contradict the prior {dist!r} so strongly that they lie beyond where it "
                f"is known, in tails under {_EXACT_TAIL:g}. Add them to the earlier fit as "
                "another group, or mix the prior with a vague one."
            )
        changed = partial(self._exact if exact else self._bound, int(dist.member))
        return _WithDensity(self._members, changed).batch(dist.member)

    def _on_line(self, x: Point) -> tuple[Floats, Floats]:
        """The value, its log or its log odds, and the log of that one's slope."""
        low, high = self._members.support
        if low < 0:
            return x.value, np.zeros(x.value.shape)
        rest = log_complement(x) if high == 1 else 0
        return x.log - rest, -x.log - rest

    def _quantiles(self, member: int, tail: float) -> Floats:
        """The median and both of these tails, on the line. They are infinite beyond floats."""
        upper, p = np.array([False, False, True]), np.array([0.5, tail, tail])
        u = self._on_line(Point.at(self._members.quantile(upper, np.full(3, member), p)))[0]
        low, high = self._members.support
        is_last = (u < 1 - LAST) | (u > (LAST_BELOW_ONE if high == 1 else LAST) - 1)
        return np.where(is_last & (low == 0), u * np.inf, u)

    def _bound(self, member: int, x: Point, log: Floats) -> Floats:
        """The tails are no heavier than Student's, whose power steepens outward."""
        (low, high), (centre, *ends) = self._members.support, self._edges(member, _LAST_TAIL)
        u = centre + np.outer(np.subtract(ends, centre), [1, _STEP]).ravel()
        near = Point.at(u if low < 0 else expit(u) if high == 1 else np.exp(u))
        logs = self._members.log_density(np.full(4, member), near.value) - self._on_line(near)[1]
        powers = (logs[1::2] - logs[::2]) / np.log(_STEP)
        u, log_slope = self._on_line(x)
        side = 1 * (u > centre)
        ratio = (u - centre) / (np.take(ends, side) - centre)
        bound = logs[2 * side] + powers[side] * np.log(ratio) + log_slope
        gap = np.abs(u - centre)
        is_far = gap > np.abs(np.take(self._edges(member, _EXACT_TAIL), side + 1) - centre)
        excess = np.where(ratio > 1, bound, _LOG_MISPLACED - np.log(gap) + log_slope)
        if low < 0 and not self._found.population.declaration.link:
            # A tail too light to move the mass may still move the variance.
            excess += np.log1p((gap / np.ptp(self._edges(member, 0.25))) ** 2)
        is_known = np.isfinite(excess) & ((ratio > 1) | (np.abs(log_slope) < -LEAST_LOG))
        inside = np.where(ratio > 1, -np.inf, log)
        return np.where(is_far & is_known, np.logaddexp(inside, excess), log)

    def _exact(self, member: int, x: Point, log: Floats) -> Floats:
        def log_density(given: Given, node: Indices, x: Point) -> Floats:
            parts = self._parts(given, np.array(member), node)
            return np.asarray(log_density_at(parts, x) - self._on_line(x)[1])

        (u, log_slope), (_, lower, upper) = self._on_line(x), self._edges(member, _EXACT_TAIL)
        is_far = ((u < lower) | (u > upper)) & np.isfinite(u)
        log[is_far] = np.nan
        # Further out than floats, the integrator that asks continues the tail by itself.
        if (k := np.flatnonzero(is_far & (np.abs(log_slope) < -LEAST_LOG))).size:
            log[k] = self._found.log_average(log_density, x.take(k)) + log_slope[k]
        return log


class _WithDensity(Members):
    """The same members, with their log density passed through a function of x and of it."""

    def __init__(self, members: Members, changed: Callable[[Point, Floats], Floats]) -> None:
        self._members, self._changed = members, changed
        self.label, self.support = members.label, members.support

    def estimate(self, member: Indices, point: Point) -> Estimate:
        log, noise = self._members.estimate(member, point)
        found = self._changed(point, log.copy())
        return Estimate(found, np.where(found == log, noise, 1e-14 * np.abs(found) + 1e-10))

    def log_density(self, member: Indices, x: Floats) -> Floats:
        return self._changed(Point.at(x), self._members.log_density(member, x))

    def tail(self, upper: bool, member: Indices, x: Floats) -> Floats:
        return self._members.tail(upper, member, x)

    def quantile(self, upper: Flags, member: Indices, p: Floats) -> Floats:
        return self._members.quantile(upper, member, p)

    def moments(self, member: Indices) -> tuple[Floats, ...]:
        return tuple(self._members.moments(member))
