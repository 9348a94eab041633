"""The mode, entropy and highest-density region of many smooth mixtures at once.

Every component lays a grid over its own mass, so between them no peak is missed. An answer that
fails its check is marked as unsure, and the caller integrates that member alone.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import expit, log_expit, logit

from exactbayes.distributions.continuous.log_normal import LogNormal
from exactbayes.distributions.continuous.normal import Normal
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.roots import solve_increasing
from exactbayes.numerics.secant import root_of_increasing
from exactbayes.numerics.zoom import golden_climb

# The work grows as the square of the number of components.
_MOST_COMPONENTS = 12
# The inverse sinh of each grid point's distance from the centre, in half interquartile ranges.
_STEP = 0.25
_OUTWARD = np.r_[np.arange(_STEP, 4, _STEP), np.arange(4, 17, 0.7)]
_GRID = np.r_[-_OUTWARD[::-1], 0, _OUTWARD]
POINTS_PER_COMPONENT = _GRID.size
_NODES, _WEIGHTS = leggauss(8)
# Where an end of a region is checked for a dip that the grid passed over, in cells from it.
_PROBES = np.outer([-1, 1], [0.02, 0.1, 0.25, 0.5, 1]).reshape(-1, 1)
_ROUNDING = 1e-12


class _Scale(NamedTuple):
    """The whole line, as y, for a support."""

    to_x: Callable[[Array], Array]
    to_y: Callable[[Array], Array]
    log_stretch: Callable[[Array], Array]
    limits: tuple[float, float]


_SCALES = {
    (0.0, 1.0): _Scale(expit, logit, lambda y: log_expit(y) + log_expit(-y), (-700, 36)),
    (0.0, np.inf): _Scale(np.exp, np.log, np.positive, (-700, 700)),
    (-np.inf, np.inf): _Scale(np.positive, np.positive, np.zeros_like, (-1e300, 1e300)),
}


def has_profile(components: Sequence[Any]) -> bool:
    """Whether they are smooth throughout one support that has a scale."""
    if not all(isinstance(x, Transformed | Normal | StudentT | LogNormal) for x in components):
        return False
    supports = {tuple(np.unique(np.append(*dist._support()))) for dist in components}
    return len(components) <= _MOST_COMPONENTS and len(supports) == 1 and supports <= set(_SCALES)


class Profile:
    """A batch with one axis. Arrays have a row for each grid point and a column for each member."""

    def __init__(self, mixture: Any) -> None:
        self._mixture, self._size = mixture, mixture.batch_shape[0]
        self._ends = np.unique(np.append(*mixture.components[0]._support()))[:, None]
        self._scale = _SCALES[tuple(self._ends.flat)]
        grids = []
        for k, dist in enumerate(mixture.components):
            lower, upper = self._scale.to_y(np.reshape(dist.interval(0.5), (2, -1)))
            # Staggered, so that like components do not repeat their points.
            reach = np.sinh(_GRID + _STEP * k / len(mixture.components))[:, None]
            grid = (lower + upper) / 2 + (upper - lower) / 2 * reach
            grids.append(np.broadcast_to(grid, (_GRID.size, self._size)))
        y = np.sort(np.concatenate(grids), axis=0)
        self._is_placed = np.isfinite(y).all(axis=0)
        self._y = np.nan_to_num(y).clip(*self._scale.limits)

    def _log_density(self, y: Array, members: Array | None = None) -> Array:
        dist = self._mixture if members is None else self._mixture[members]
        x = self._scale.to_x(y)
        return dist._log_weighted(part._log_density(x) for part in dist.components)

    def entropy(self) -> tuple[Array, Array]:
        """The values, and whether each is sure. The other methods answer in the same way."""
        half, total, entropy = np.diff(self._y, axis=0) / 2, 0, 0
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            log = self._log_density(y := self._y[:-1] + half * (1 + node))
            mass = weight * half * np.exp(log + self._scale.log_stretch(y))
            total += mass.sum(axis=0)
            entropy -= np.where(mass > 0, mass * log, 0).sum(axis=0)
        return entropy, self._is_placed & (np.abs(total - 1) < 1e-11)

    def _with_turning_points(self) -> tuple[Array, Array]:
        """Points between which the density is monotone, and the log density at them."""
        y, log = self._y.copy(), self._log_density(self._y)
        rise, fall = log[1:-1] - log[:-2], log[1:-1] - log[2:]
        row, member = np.nonzero((rise * fall >= 0) & (np.abs(rise + fall) > _ROUNDING))
        sign = np.sign(rise + fall)[row, member]
        top, height = golden_climb(
            lambda y: sign * self._log_density(y, member), *(y[row + k, member] for k in range(3))
        )
        y[row + 1, member], log[row + 1, member] = top, sign * height
        order = y.argsort(axis=0)
        return np.take_along_axis(y, order, 0), np.take_along_axis(log, order, 0)

    def mode(self) -> tuple[Array, Array]:
        y, log = self._with_turning_points()
        at_ends = self._mixture.log_density(self._ends)
        best = y[log.argmax(axis=0), np.arange(self._size)]
        poles = np.isposinf(at_ends)
        left, right = np.where(poles.any(axis=0), poles, at_ends >= log.max(axis=0) - _ROUNDING)
        modes = np.select(
            [left & right, left, right], [np.nan, *self._ends], self._scale.to_x(best)
        )
        is_inside = (best > y[0]) & (best < y[-1])
        return modes, self._is_placed & (
            poles.any(axis=0) | np.where(left, ~right, right | is_inside)
        )

    def densest(self, level: Array) -> tuple[Array, Array]:
        """Each region's ends from left to right, on a first axis, padded with NaN."""
        y, log = self._with_turning_points()
        members = np.arange(self._size)

        def mismatch(threshold: Array, members: Array) -> tuple[Array, Array]:
            outside, slope, *_ = self._cut(y, log, threshold, members)
            return np.log(outside / (1 - level[members])), slope / outside

        order = log.argsort(axis=0)
        mass = np.exp(log + self._scale.log_stretch(y)) * np.gradient(y, axis=0)
        below = np.take_along_axis(mass, order, 0).cumsum(axis=0)
        start = log[order[(below >= below[-1] * (1 - level)).argmax(axis=0), members], members]
        threshold = solve_increasing(mismatch, np.nan_to_num(start), np.full((), 0.1), members)
        outside, _, member, cell, edge = self._cut(y, log, threshold, members)
        is_sure = np.abs(outside - (1 - level)) < 1e-9 * np.minimum(level, 1 - level)
        reached = log[[0, -1]] > threshold
        is_sure &= (reached == (self._mixture.log_density(self._ends) > threshold)).all(axis=0)
        count = len(self._mixture.components)
        width = (
            y[np.minimum(cell + count, len(y) - 1), member] - y[np.maximum(cell - count, 0), member]
        )
        probes = edge + width * _PROBES
        is_above = self._log_density(probes, member) > threshold[member]

        first = np.searchsorted(member, members)
        ends = np.full((2 * (np.bincount(member, minlength=1).max() // 2 + 1), self._size), np.nan)
        ends[0, reached[0]] = -np.inf
        ends[np.arange(member.size) - first[member] + reached[0, member], member] = edge
        passed = (ends[:, None, member] < probes).sum(axis=0)
        is_sure[member[(is_above != (passed % 2 == 1)).any(axis=0)]] = False
        ends[np.sum(~np.isnan(ends), axis=0)[reached[1]], reached[1]] = np.inf
        return self._scale.to_x(ends), self._is_placed & is_sure

    def _cut(self, y: Array, log: Array, threshold: Array, members: Array) -> tuple[Array, ...]:
        """The mass under the threshold and its derivative, then each crossing of it, in order."""
        is_above = log[:, members] > threshold
        which, cell = np.nonzero((is_above[:-1] != is_above[1:]).T)
        member, rising, height = members[which], is_above[cell + 1, which], threshold[which]
        left, width = y[cell, member], y[cell + 1, member] - y[cell, member]

        def excess(share: Array, k: Array) -> Array:
            gap = self._log_density(left[k] + share * width[k], member[k]) - height[k]
            return np.where(rising[k], gap, -gap)

        start = (height - log[cell, member]) / (log[cell + 1, member] - log[cell, member])
        k = np.arange(cell.size)
        share = root_of_increasing(excess, np.nan_to_num(start), k, bounds=(0.0, 1.0))
        edge, slope = left + share * width, np.abs(excess(share + 1e-5, k)) / 1e-5
        x, is_last = self._scale.to_x(edge), np.diff(which, append=-1) != 0
        tails = np.empty(k.size)
        for upper, own in ((True, is_last & ~rising), (False, ~is_last | rising)):
            tails[own] = self._mixture[member[own]]._tail(upper, x[own])
        outside = np.bincount(which, np.where(rising | is_last, tails, -tails), members.size)
        gain = np.exp(height + self._scale.log_stretch(edge)) * width / slope
        outside = np.maximum(outside + ~is_above.any(axis=0), 0)
        return outside, np.bincount(which, gain, members.size), member, cell, edge
