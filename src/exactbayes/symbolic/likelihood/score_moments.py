"""The mass of a density and the mean and variance of its score, by quadrature or summation.

Many parameter values are refined together, on panels in the log of the distance from an anchor.
The mass must come to 1, which proves that no part of it was missed. On the integers, a smooth
step hands over from a sum near each anchor to an integral beyond, which equals the sum to
rounding because its integrand is smooth on the scale of 1.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import special

from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.likelihood.integrand import HalfLines, Integrand, half_lines_between
from exactbayes.symbolic.likelihood.probes import Points, taken

TOLERANCE = 3e-10
_ORDER = 24
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(_ORDER)
_LAST_COEFFICIENTS = (
    np.polynomial.legendre.legvander(_NODES, _ORDER - 1)[:, -2:] * _WEIGHTS[:, None]
)
# Panel ends around a half-line's peak, in units of the peak's width.
_OFFSETS = np.array([-np.inf, -120, -36, -12, -4, -1.3, 1.3, 4, 12, 36, 120, np.inf])
# The step is centred here, and is complete to rounding at twice this and at a fifth of it.
_HANDOVER, _HANDOVER_WIDTH = 40, 5
_LONGEST_PLAIN_SUM = 400
_MOST_ROUNDS, _MOST_PANELS = 40, 150
_BATCH = 128


class ScoreMoments(NamedTuple):
    mass: Array
    mean: Array
    covariance: Array
    # Relative to the mass and to the scores' sizes. It is infinite where nothing is known.
    error: Array
    # The same for the mass alone, not counting how far it is from 1.
    mass_error: Array


def score_moments(integrand: Integrand, at: Points, retries: bool = True) -> ScoreMoments:
    """At one-dimensional arrays of values: in floats, and where that fails in long doubles."""
    count = len(next(iter(at.values())))
    batches = []
    for start in range(0, count, _BATCH):
        batch = taken(at, slice(start, start + _BATCH))
        with np.errstate(all="ignore"):
            found = _Quadrature(integrand, batch, precise=False).moments()
            # Floats earn less trust: their rounding is not part of the estimate.
            if retries and (rows := np.flatnonzero(found.error > TOLERANCE / 3)).size:
                again = _Quadrature(integrand, taken(batch, rows), precise=True).moments()
                better = again.error <= found.error[rows]
                for column, mended in zip(found, again, strict=True):
                    column[rows[better]] = mended[better]
        batches.append(found)
    return ScoreMoments(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass
class _Quadrature:
    integrand: Integrand
    at: Points
    precise: bool

    def __post_init__(self) -> None:
        self.count = len(next(iter(self.at.values())))
        self.integers = self.integrand.likelihood.integers
        self.anchors = self.integrand.anchors(self.at, self.count)
        self.short = self.anchors[:, -1] - self.anchors[:, 0] <= _LONGEST_PLAIN_SUM
        # Products of two of (1, score, score, ...) are integrated against the density.
        self.size = len(self.integrand.scores) + 1
        self.rows, self.columns = np.array(
            list(combinations_with_replacement(range(self.size), 2))
        ).T

    def moments(self) -> ScoreMoments:
        half_lines = half_lines_between(self.anchors)
        total = self._sum(half_lines) if self.integers else np.zeros((self.count, self.rows.size))
        if self.integers:
            wanted = ~self.short[half_lines.owner] & (half_lines.length > _HANDOVER / 5)
            half_lines = HalfLines(*(column[wanted] for column in half_lines))
        total, error = (
            self._integrate(half_lines, total) if half_lines.owner.size else (total, 0 * total)
        )
        matrix = np.empty((self.count, self.size, self.size))
        matrix[:, self.rows, self.columns] = matrix[:, self.columns, self.rows] = total
        mass = total[:, 0]
        mean = matrix[:, 0, 1:] / mass[:, None]
        covariance = matrix[:, 1:, 1:] / mass[:, None, None] - mean[:, :, None] * mean[:, None, :]
        relative = np.where(error == 0, 0, error / self._scale(total)).max(axis=1)
        worst = np.maximum(relative, np.abs(mass - 1))
        known = np.isfinite(total).all(axis=1) & ~np.isnan(worst)
        errors = (np.where(known, x, np.inf) for x in (worst, error[:, 0] / mass))
        return ScoreMoments(mass, mean, covariance, *errors)

    def _scale(self, total: Array) -> Array:
        root = np.sqrt(total[:, self.rows == self.columns])
        return root[:, self.rows] * root[:, self.columns]

    def _terms(
        self, half_lines: HalfLines, step: Array, log_weight: Array, scored: bool = True
    ) -> Array:
        """The products at each step of each half-line, or just the log of the weighted density."""
        at = taken(self.at, half_lines.owner[:, None])
        anchor, step = half_lines.anchor[:, None], half_lines.direction[:, None] * step
        log, scores = self.integrand.along(at, anchor, step, self.precise, scored)
        if not scored:
            return np.asarray(log + log_weight, float)
        root = np.exp((log + log_weight) / 2)
        factors = np.array([root, *(np.where(root > 1e-100, root * s, 0) for s in scores)], float)
        return factors[self.rows] * factors[self.columns]

    def _integrated_share(self, half_lines: HalfLines, step: Array) -> Array:
        offsets = half_lines.anchor[:, None] - self.anchors[half_lines.owner]
        distance = np.abs(offsets.T[:, :, None] + half_lines.direction[:, None] * step).astype(
            float
        )
        share = special.erfc((_HANDOVER - distance) / _HANDOVER_WIDTH).prod(axis=0)
        return np.where(self.short[half_lines.owner, None], 0, share / 2 ** offsets.shape[1])

    def _on_log_scale(self, half_lines: HalfLines, u: Array, scored: bool = True) -> Array:
        step = np.exp(u.astype(np.longdouble) if self.precise else u)
        log_weight = u + np.log(self._integrated_share(half_lines, step)) if self.integers else u
        return self._terms(half_lines, step, log_weight, scored)

    def _by_owner(self, owner: Array, values: Array) -> Array:
        return np.column_stack([np.bincount(owner, row, self.count) for row in values])

    def _sum(self, half_lines: HalfLines) -> Array:
        reach = np.where(
            self.short[half_lines.owner],
            half_lines.length,
            half_lines.length.clip(0, 2 * _HANDOVER),
        )
        step = np.tile(np.arange(reach.max(initial=0) + 1), (reach.size, 1))
        # Two half-lines share the term where they meet, and likewise an anchor inside the support.
        inner = (half_lines.anchor[:, None] != self.anchors[half_lines.owner][:, [0, -1]]).all(
            axis=1
        )
        shared = (step == half_lines.length[:, None]) | ((step == 0) & inner[:, None])
        weight = (step <= half_lines.length[:, None]) * (
            1 - self._integrated_share(half_lines, step)
        )
        terms = self._terms(half_lines, step, np.log(weight.clip(0) / (1 + shared)))
        return self._by_owner(half_lines.owner, terms.sum(axis=2))

    def _peaks(self, half_lines: HalfLines, near: Array, far: Array) -> tuple[Array, Array]:
        """Where each half-line's mass is densest, and the log of its density there."""
        rows = np.arange(near.size)
        grid = np.sinh(np.linspace(np.arcsinh(near), np.arcsinh(far), 33, axis=1))
        for _ in range(9 if self.precise else 4):
            log = self._on_log_scale(half_lines, grid, scored=False)
            best = log.argmax(axis=1)
            peak, height = grid[rows, best], log[rows, best]
            sides = (grid[rows, (best + k).clip(0, grid.shape[1] - 1)] for k in (-1, 1))
            grid = np.linspace(next(sides), next(sides), 11, axis=1)
        return peak, height

    def _integrate(self, half_lines: HalfLines, settled: Array) -> tuple[Array, Array]:
        limit = 11_000.0 if self.precise else 60.0 if self.integers else 200.0
        far = np.minimum(np.log(half_lines.length), limit)
        near = np.minimum(
            np.full(far.size, np.log(_HANDOVER / 5) if self.integers else -limit), far
        )
        peak, height = self._peaks(half_lines, near, far)
        # The mass is at most 1, so a high peak is a narrow one.
        edges = peak[:, None] + np.exp(-height.clip(0, 30))[:, None] * _OFFSETS
        edges = edges.clip(near[:, None], far[:, None])
        half_line, panel = np.nonzero(np.diff(edges) > 0)
        low, high = edges[half_line, panel], edges[half_line, panel + 1]
        # Whatever is left at an open end has been cut off, and counts as error.
        ends = np.abs(self._on_log_scale(half_lines, np.column_stack([near, far])))
        error = self._by_owner(
            half_lines.owner, ends[..., 0] + np.where(far == limit, ends[..., 1], 0)
        )
        for remaining in reversed(range(_MOST_ROUNDS)):
            chosen, half = (
                HalfLines(*(column[half_line] for column in half_lines)),
                (high - low) / 2,
            )
            terms = self._on_log_scale(chosen, (low + half)[:, None] + half[:, None] * _NODES)
            values = terms @ _WEIGHTS * half
            errors = np.abs(terms @ _LAST_COEFFICIENTS).sum(axis=2) * half
            scale = self._scale(settled + self._by_owner(chosen.owner, values))[chosen.owner].T
            split = (errors > TOLERANCE / 30 * scale).any(axis=0) & (remaining > 0)
            split &= np.bincount(chosen.owner)[chosen.owner] < _MOST_PANELS
            settled = settled + self._by_owner(chosen.owner[~split], values[:, ~split])
            error = error + self._by_owner(chosen.owner[~split], errors[:, ~split])
            if not split.any():
                break
            middle = (low + half)[split]
            half_line, low, high = (
                np.tile(half_line[split], 2),
                np.r_[low[split], middle],
                np.r_[middle, high[split]],
            )
        return settled, error
