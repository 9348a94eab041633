"""Intervals of a parameter, each mapped onto the whole line so that power laws become straight."""

from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Floats, Indices

# Toward 0 and +∞, formulas are given log θ, so u can be followed long after θ leaves the floats.
FARTHEST = 1e10
# Toward any other end it is followed as far as the floats go.
LAST_IN_FLOATS = 690.0


class Point(NamedTuple):
    """θ = origin + offset. A formula such as x − θ or 1 − θ takes the two parts in turn, and so
    keeps its digits however close θ is to the origin."""

    value: Floats
    # log |θ|, which stays accurate where the value overflows or underflows
    log: Floats
    origin: Floats
    offset: Floats

    @classmethod
    def at(cls, value: Floats) -> "Point":
        return cls(value, np.log(np.abs(value)), np.zeros(np.shape(value)), value)

    def take(self, index: Indices | slice) -> "Point":
        return Point(*(field[index] for field in self))

    def as_origin(self) -> "Point":
        """With no offset where that loses nothing, so that another line can end exactly here."""
        is_moved = (np.abs(self.offset) > 1e-3 * np.abs(self.origin)) & (np.abs(self.log) < 50)
        origin = np.where(is_moved, self.value, self.origin)
        return self._replace(origin=origin, offset=np.where(is_moved, 0, self.offset))


class Transform(NamedTuple):
    """u = log(θ − low) − log(high − θ), leaving out an infinite end.

    If both ends are infinite, u = asinh((θ − centre) / unit). The fields broadcast against u.
    """

    low: Floats
    high: Floats
    centre: Floats
    unit: Floats

    def take(self, index: Indices | slice) -> "Transform":
        return Transform(*(field[index] for field in self))

    def reach(self) -> tuple[Floats, Floats]:
        """The least and greatest u to look at."""
        to_infinity = (self.low >= 0) & (self.high == np.inf)
        return (
            np.where(self.low == 0, -FARTHEST, -LAST_IN_FLOATS),
            np.where(to_infinity, FARTHEST, LAST_IN_FLOATS),
        )

    def point(self, u: Floats) -> Point:
        return self.point_and_jacobian(u)[0]

    def log_jacobian(self, u: Floats) -> Floats:
        """log dθ/du."""
        return self.point_and_jacobian(u)[1]

    def point_and_jacobian(self, u: Floats) -> tuple[Point, Floats]:
        """The origin is the nearer end, or else the centre, and may not have the shape of u."""
        has_low, has_high = self.low > -np.inf, self.high < np.inf
        if not np.count_nonzero(has_high):
            if not np.count_nonzero(self.low):
                value = np.exp(u)
                return Point(value, u, self.low, value), u
            if not np.count_nonzero(has_low):
                return self._on_whole_line(u)
        found, log_jacobian = self._from_an_end(u)
        if np.count_nonzero(is_whole := ~(has_low | has_high)):
            other, other_jacobian = self._on_whole_line(u)
            found = Point(*(np.where(is_whole, *pair) for pair in zip(other, found, strict=True)))
            log_jacobian = np.where(is_whole, other_jacobian, log_jacobian)
        return found, log_jacobian

    def _on_whole_line(self, u: Floats) -> tuple[Point, Floats]:
        offset = self.unit * np.sinh(u)
        value = self.centre + offset
        log_jacobian = np.log(np.cosh(u)) + np.log(self.unit)
        return Point(value, np.log(np.abs(value)), self.centre, offset), log_jacobian

    def _from_an_end(self, u: Floats) -> tuple[Point, Floats]:
        width = self.high - self.low
        is_bounded = width < np.inf
        from_high = (self.high < np.inf) & ((u > 0) | ~is_bounded)
        origin, log_distance = np.where(from_high, self.high, self.low), np.where(from_high, -u, u)
        distance, log_jacobian = np.exp(log_distance), log_distance
        if np.count_nonzero(is_bounded):
            odds, width = np.where(is_bounded, distance, 0), np.where(is_bounded, width, 1)
            distance, shrinking = width * distance / (1 + odds), np.log1p(odds)
            log_distance = log_distance + np.log(width) - shrinking
            log_jacobian = log_distance - shrinking
        offset = np.where(from_high, -distance, distance)
        value, share = origin + offset, offset / origin
        near = np.log(np.abs(origin)) + np.log1p(share)
        log = np.where(np.abs(share) < 0.5, near, np.log(np.abs(value)))
        log = np.where((origin == 0) | (distance == np.inf), log_distance, log)
        return Point(value, log, origin, offset), log_jacobian

    def position(self, value: Floats) -> Floats:
        """The u of each θ."""
        has_low, has_high = self.low > -np.inf, self.high < np.inf
        above = np.log(np.where(has_low, value - self.low, 1))
        below = np.log(np.where(has_high, self.high - value, 1))
        whole = np.arcsinh((value - self.centre) / self.unit)
        return np.where(has_low | has_high, above - below, whole)


class Lines(NamedTuple):
    """The intervals between breakpoints, for a batch of integrals. They are sorted by the integral
    that owns them, and then from left to right."""

    owner: Indices
    transform: Transform

    @classmethod
    def between(cls, whole: Transform, breakpoints: Floats) -> "Lines":
        """Each owner's interval, cut at its row of `breakpoints`. Those outside it are ignored."""
        low, high = whole.low[:, None], whole.high[:, None]
        inner = np.where((breakpoints > low) & (breakpoints < high), breakpoints, low)
        edges = np.sort(np.hstack([low, inner, np.maximum(high, low)]), axis=1)
        starts, stops = edges[:, :-1], edges[:, 1:]
        # Ends a few floats apart are one root, reached by different arithmetic.
        is_sliver = stops - starts < 8 * np.spacing(np.minimum(np.abs(starts), np.abs(stops)))
        owner, k = np.nonzero((stops > starts) & ~is_sliver)
        own = whole.take(owner)
        return cls(owner, own._replace(low=starts[owner, k], high=stops[owner, k]))
