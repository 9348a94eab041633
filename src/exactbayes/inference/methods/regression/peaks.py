"""A regression's posterior density, and the normal that fits it with the extra unknown held."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.inference.methods.regression.likelihood import NODES, Likelihood, derivatives
from exactbayes.inference.methods.regression.priors import Priors
from exactbayes.integration.importance.normals import Normals
from exactbayes.numerics.arrays import Array

_MOST_STEPS, _MOST_HALVINGS = 200, 40
# Twice the rise that Newton's method still expects. At a peak it falls below the first. Beside a
# kink in a prior, or where rounding is large, the search may stall below the second.
_SETTLED, _STALLED = 1e-4, 0.5
# The prior's derivatives are taken over this share of the posterior's spread.
_PRIOR_STEP = 0.05
# Newton's method may expect a step that is far too long, where the likelihood is nearly straight.
_SAFE_RESIDUAL = 4.0
# Some of the rows stand for all if their sds are this close, and their cubic term's variance this
# small. Otherwise few events decide the shape, and the rows that were skipped hold most of them.
_LIKE_SPREAD, _SLIGHT_SKEW = 0.2, 2e-3


class Peak(NamedTuple):
    """The extra unknown, if there is one, is the last entry of `point`."""

    point: Array
    # Of the coefficients' covariance.
    root: Array
    # Laplace's approximation to the log of the integral over the coefficients.
    log_mass: float
    is_found: bool
    skew: Array | None = None


@dataclass(frozen=True, eq=False)
class Surface:
    likelihood: Likelihood
    priors: Priors
    axes: tuple[Axis, ...]
    # The log density also has tilt @ coefficients.
    tilt: Array
    # The coefficients whose priors are left out.
    without: Collection[int] = ()

    @property
    def width(self) -> int:
        return self.likelihood.width

    @cached_property
    def cost(self) -> float:
        return self.likelihood.cost + 20 * len(self.axes)

    @cached_property
    def _curved(self) -> list[tuple[int, Axis]]:
        return [(k, x) for k, x in enumerate(self.axes) if not x.is_plain]

    def coefficients(self, points: Array) -> Array:
        found = points.copy() if self._curved else points
        for k, axis in self._curved:
            found[k] = axis.coefficient(points[k])
        return found

    def _log_prior(self, points: Array, at: Array) -> Array:
        found = self.priors.log(at, self.without) + self.tilt @ at
        return sum((axis.log_slope(points[k]) for k, axis in self._curved), found)

    def log(self, points: Array) -> Array:
        at = self.coefficients(points)
        s = at[self.width] if len(at) > self.width else np.zeros(at.shape[1])
        return self.likelihood.log(at[: self.width], s) + self._log_prior(points, at)

    def _newton(
        self, point: Array, root: Array, is_averaged: bool = False
    ) -> tuple[Array, Array, Array | None]:
        """A new root, and in its units the gradient and, if averaged, the third derivatives."""
        size, at = self.width, self.coefficients(point[:, None])[:, 0]
        stretch = np.ones(len(point))
        for k, axis in self._curved:
            stretch[k] = np.exp(axis.log_slope(point[k]))
        forward = self.likelihood.root * stretch[:size]
        s = at[size] if len(at) > size else 0.0
        slopes = self.likelihood.slopes(at[:size], s, forward @ root if is_averaged else None)
        pull = slopes.gradient @ self.likelihood.root
        step = np.linalg.norm(root, axis=1) * (1.0 if is_averaged else _PRIOR_STEP)
        step = np.maximum(step, 1e-12 * np.abs(point[:size]))
        for k, axis in self._curved:
            if k < size:
                step[k] = min(step[k], axis.unit * (2.0 if is_averaged else 0.1))
        (first, second, third), cross = self._prior_slopes(point, step, pull * ~self._is_plain)
        gradient = first + pull * self._is_plain
        own = (
            _root(np.diag(-second) - cross)
            if cross is not None
            else np.diag(np.sqrt(np.abs(second)))
        )
        upper: Array = np.linalg.qr(np.vstack([_root(slopes.curvature) @ forward, own]), mode="r")
        upper *= np.where(np.diag(upper) < 0, -1, 1)[:, None]
        upper[np.diag_indices(size)] += 1e-150
        root = solve_triangular(upper, np.eye(size), check_finite=False)
        if slopes.third is None:
            return root, gradient @ root, None
        skew = slopes.third
        for _ in range(3):
            skew = np.tensordot(skew, forward @ root, (0, 0))
        skew += np.tensordot(root[:, :, None] * (third[:, None] * root)[:, None], root, (0, 0))
        return root, gradient @ root, skew

    @cached_property
    def _is_plain(self) -> Array:
        return np.array([x.is_plain for x in self.axes[: self.width]])

    def _prior_slopes(self, point: Array, step: Array, pull: Array) -> tuple[Array, Array | None]:
        """The log prior's first three derivatives along each axis, and its mixed second ones.

        `pull` is the likelihood's gradient in the coefficients. On a curved axis it adds to these.
        """
        size = self.width
        moves = np.eye(len(point), size) * step

        def log(moved: Array) -> Array:
            points = point[:, None] + moved.reshape(len(point), -1)
            at = self.coefficients(points)
            found = self._log_prior(points, at) + pull @ (at[:size] - at[:size, :1])
            return found.reshape(moved.shape[1:])

        along = np.nan_to_num(
            derivatives(log(moves[:, None] * NODES[:, None]), step), posinf=0, neginf=0
        )
        if not self.priors.tied:
            return along, None
        one, other = moves[:, :, None], moves[:, None]
        cross = log(one + other) + log(-one - other) - log(one - other) - log(other - one)
        return along, np.nan_to_num(cross / np.outer(step, step) / 4 * (1 - np.eye(size)))

    def _height(self, point: Array) -> float:
        height = float(self.log(point[:, None])[0])
        return height if height < np.inf else -np.inf

    def peak(self, point: Array, root: Array, most_steps: int = _MOST_STEPS) -> Peak:
        """By Newton's method, with the extra unknown held. `root` is a guess at the spread."""
        height, rise, padding = self._height(point), np.inf, (0, len(point) - self.width)
        if height == -np.inf:
            return Peak(point, root, height, False)
        for _ in range(most_steps):
            try:
                root, gradient, _ = self._newton(point, root)
            except np.linalg.LinAlgError:
                break
            step, rise = (
                np.append(root @ gradient, np.zeros(padding[1])),
                float(gradient @ gradient),
            )
            if not rise > _SETTLED:
                break
            length, reached = self._line_search(point, step, height, rise)
            if not reached > height + 1e-7:
                rise = 0.0 if rise < _STALLED + 1e-13 * abs(height) else rise
                break
            point, height = point + length * step, reached
        is_found = bool(rise <= _SETTLED)
        return Peak(point, root, height + float(np.log(np.abs(np.diag(root))).sum()), is_found)

    def _line_search(
        self, point: Array, step: Array, height: float, rise: float
    ) -> tuple[float, float]:
        length, reached = 1.0, self._height(point + step)
        if reached > height + 0.6 * rise:  # an exponential, on which each step gains only 1
            while length < 1e6 and (further := self._height(point + 2 * length * step)) > reached:
                length, reached = 2 * length, further
        for halving in range(_MOST_HALVINGS):
            if reached > height + 1e-3 * length * rise or length * rise < 1e-6:
                break
            length /= 2
            if halving == 2:
                own = self.likelihood
                s = self.coefficients(point[:, None])[-1, 0]
                moved = np.linalg.norm(own.root @ step[: self.width]) * np.exp(-own.stretch * s)
                safe = _SAFE_RESIDUAL * np.sqrt(own.total_weight) / moved
                length = min(length, 1e3 * safe) if safe > 0 else length
            reached = self._height(point + length * step)
        return length, reached

    def averaged(self, peak: Peak, rounds: int) -> Peak:
        """The normal nearest in Kullback–Leibler divergence (Opper and Archambeau, 2009).

        It has the posterior's mean where the peak has its mode. If it strays, the peak stays.
        """
        found, last = peak, 4.0 * self.width
        for _ in range(rounds):
            try:
                root, gradient, skew = self._newton(found.point, found.root, is_averaged=True)
            except np.linalg.LinAlgError:
                return peak
            change = np.abs(np.log(np.diag(root) / np.diag(peak.root))).max()
            if not ((rise := float(gradient @ gradient)) < last and change < 1):
                return peak
            point = found.point + np.append(root @ gradient, np.zeros(len(peak.point) - self.width))
            found, last = peak._replace(point=point, root=root, skew=skew), max(rise, 1e-3)
            if rise < 1e-3:
                break
        return found

    def skewed(self, peak: Peak) -> Normals | None:
        """An Edgeworth series at another surface's peak, if this one is nearly that normal."""
        root, _, skew = self._newton(peak.point, peak.root, is_averaged=True)
        is_alike = np.allclose(np.diag(root), np.diag(peak.root), _LIKE_SPREAD, 0)
        if skew is None or not (is_alike and np.sum(skew**2) / 6 < _SLIGHT_SKEW):
            return None
        return Normals.single(peak.point + peak.root @ np.einsum("iik", skew) / 2, peak.root, skew)


def _root(curvature: Array) -> Array:
    """R with RᵀR equal to it, but for what rounding leaves of its least eigenvalues."""
    unit = np.sqrt(np.maximum(np.abs(np.diag(curvature)), 1e-300))
    sizes, vectors = np.linalg.eigh(curvature / unit / unit[:, None])
    return np.sqrt(np.maximum(sizes, 1e-15))[:, None] * vectors.T * unit
