"""The mass of a function on the integers.

It is summed term by term near its ends, peaks and landmarks. A long stretch between them, such as
the tail of k**-1.5, is integrated as the smooth density whose integral over each cell is its term.
"""

from dataclasses import dataclass

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.support import Support
from exactbayes.integration.densities.grids import FINENESSES, around, sweep
from exactbayes.integration.densities.mass import DensityMass, Mass
from exactbayes.integration.densities.panels import precise_sums_beside
from exactbayes.integration.densities.sources import Density, Values
from exactbayes.integration.densities.survey import breakdown, no_mass, vetted_log
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import beside, climb, local_peaks

# A support this short is summed whole, however irregular its terms.
_LONGEST_WHOLE_SUM = 1 << 20
_WINDOW = 1 << 15
_MOST_WINDOWS = 64
_NIL = -745.0
_STENCIL = np.arange(-2.0, 3.0)
# Terms at the stencil, to the coefficients of the quartic that has them as its cell integrals.
_TO_QUARTIC = np.linalg.inv(
    np.diff(np.r_[_STENCIL - 0.5, 2.5][:, None] ** np.arange(1, 6), axis=0) / np.arange(1, 6)
)


@dataclass(frozen=True)
class _Smoothed(Density):
    terms: Density
    support: Support

    def values(self, x: Array) -> Values:
        centre = np.round(x).clip(self.support.lower + 2, self.support.upper - 2)
        logs = self.terms.log(centre + _STENCIL[:, None])
        top = logs.max(axis=0)
        relative = np.exp(logs - top).astype(np.float64)
        smooth = np.polynomial.polynomial.polyval(x - centre, _TO_QUARTIC @ relative, tensor=False)
        log = np.where(np.isfinite(top), top + np.log(np.maximum(smooth, 0)), top)
        return Values(log, np.zeros(x.size, bool))

    def left_float_range(self, x: float) -> bool:
        return self.terms.left_float_range(np.round(x))


class IntegerMass(Mass):
    def __init__(self, terms: Density, support: Support, points: Array) -> None:
        self.terms, self.support = terms, support
        windows, gaps = _plan(terms, support, points)
        k = np.concatenate([np.arange(low, high + 1) for low, high in windows])
        log = vetted_log(terms, support, k)
        stretches = [
            DensityMass(_Smoothed(terms, support), Support(low, high), np.empty(0))
            for low, high in gaps
        ]
        if not (np.isfinite(log).any() or stretches):
            raise no_mass(terms, support, k, log)
        log = _without_breakdowns(terms, k, log)
        logs = np.append(log, [stretch.log_constant for stretch in stretches])
        weights = np.exp(logs - logs.max())
        self._log_constant = logs.max() + np.log(weights.sum())
        self.log_constant = float(self._log_constant)
        mass = (weights / weights.sum()).astype(np.float64)
        starts = np.append(k - 0.5, [stretch.support.lower for stretch in stretches])
        order = np.argsort(starts)
        order = order[mass[order] > 0]
        self._starts, self._mass = starts[order], mass[order]
        self._stretches = {
            int(j): stretches[order[j] - k.size] for j in np.flatnonzero(order >= k.size)
        }
        self._single = order < k.size
        self._before, self._after = precise_sums_beside(self._mass)
        heaviest = self._starts[self._single][np.argsort(self._mass[self._single])[-1:]] + 0.5
        self.u_error = float(terms.rounding(heaviest).sum()) + sum(
            self._mass[j] * stretch.u_error for j, stretch in self._stretches.items()
        )

    def log_density(self, x: Array) -> Array:
        log = (self.terms.log(np.round(x)) - self._log_constant).astype(np.float64)
        return np.where(log < np.inf, log, -np.inf)

    def tail(self, upper: bool, x: Array) -> Array:
        flat = np.ravel(x)
        item = np.maximum(np.searchsorted(self._starts, flat, "right") - 1, 0)
        left = np.clip(flat - self._starts[item], 0, 1)
        share = 1 - left if upper else left
        for j, stretch in self._stretches.items():
            if (here := item == j).any():
                share[here] = stretch.tail(upper, flat[here])
        tail = (self._after if upper else self._before)[item] + self._mass[item] * share
        return np.minimum(tail, 1).reshape(np.shape(x))

    def quantile(self, upper: Array, p: Array) -> Array:
        last = self._mass.size - 1
        from_right = last + 1 - np.searchsorted(self._after[::-1], p, "right")
        item = np.where(upper, from_right, np.searchsorted(self._before, p) - 1).clip(0, last)
        share = (
            (p - np.where(upper, self._after[item], self._before[item])) / self._mass[item]
        ).clip(0, 1)
        x = self._starts[item] + np.where(upper, 1 - share, share)
        for j, stretch in self._stretches.items():
            if (here := item == j).any():
                flip = share[here] > 0.5
                x[here] = stretch.quantile(
                    upper[here] != flip, np.where(flip, 1 - share[here], share[here])
                )
        return x

    def moment(self, order: int, centre: float, scale: float) -> tuple[float, float]:
        z = (self._starts[self._single] + 0.5 - centre) / scale
        total = np.array([np.sum(self._mass[self._single] * z**order), 0.0])
        for j, stretch in self._stretches.items():
            total += self._mass[j] * np.array(stretch.moment(order, centre, scale))
        return total[0], total[1]

    def entropy(self) -> float:
        within = sum(self._mass[j] * stretch.entropy() for j, stretch in self._stretches.items())
        return float(within - np.sum(self._mass * np.log(self._mass)))

    def nodes(self) -> Array:
        k = self._starts[self._single] + 0.5
        smooth = [np.round(stretch.nodes()) for stretch in self._stretches.values()]
        return np.unique(np.concatenate([k, k - 1, k + 1, *smooth]).clip(*self.support[:2]))


def _without_breakdowns(terms: Density, k: Array, log: Array) -> Array:
    """A term that is NaN or infinite counts as 0 only where arithmetic gives out in a far tail."""
    broken = ~(log < np.inf)
    if not broken.any():
        return log
    heavy = ~broken & (log > log[~broken].max(initial=-np.inf) - 45)
    serious = (broken & beside(heavy)) | (np.isposinf(log) & ~beside(broken))
    # A zero between them, as in sqrt(x), excuses nothing unless a factor has overflowed.
    nonzero = np.flatnonzero(log != -np.inf)
    for j in nonzero[broken[nonzero] & beside(heavy[nonzero])][:_MOST_WINDOWS]:
        serious[j] |= not terms.left_float_range(k[j])
    if serious.any():
        raise breakdown(terms, k[serious][0], log[serious][0])
    return np.where(broken, -np.inf, log)


def _plan(terms: Density, support: Support, points: Array) -> tuple[list[Array], list[Array]]:
    """Runs of integers to sum, and the intervals between them that need integrating."""
    lower, upper, _ = support
    if upper - lower < _LONGEST_WHOLE_SUM:
        return [np.array([lower, upper])], []
    marks = np.concatenate([points, *terms.landmarks(lower, upper), [lower, upper, 0.0]])
    marks = np.round(marks[(marks >= lower) & (marks <= upper) & (np.abs(marks) <= 2**52)])
    for fineness in FINENESSES:
        k = np.concatenate([sweep(lower, upper, fineness), around(marks), marks])
        k = np.unique(np.round(k).clip(lower, upper))
        log = vetted_log(terms, support, k)
        if np.isfinite(log).any():
            break
    else:
        raise no_mass(terms, support, k, log)
    log = np.where(log < np.inf, log, -np.inf)
    j = local_peaks(log, rise=0.0)
    j = j[np.abs(k[j]) <= 2**52]
    tops = np.round(
        climb(lambda x: terms.log(np.round(x)), k[j - 1], k[j], k[j + 1], flat=1e-12).tops
    )
    centres = np.unique(np.concatenate([marks, tops]))
    heights = np.nan_to_num(terms.log(centres), nan=-np.inf, posinf=-np.inf)
    centres = np.sort(centres[np.argsort(-heights)[: 100 * _MOST_WINDOWS]])
    clusters = np.split(centres, np.flatnonzero(np.diff(centres) > 4 * _WINDOW) + 1)
    windows = [
        np.array([max(c[0] - _WINDOW, lower), min(c[-1] + _WINDOW, upper)]) for c in clusters
    ]
    edges = np.concatenate([[lower - 1], *windows, [upper + 1]]).reshape(-1, 2) + np.array(
        [0.5, -0.5]
    )
    top, gaps = max(log.max(), heights.max()), []
    for low, high in edges[edges[:, 0] < edges[:, 1]]:
        within, ends = (k > low) & (k < high), np.array([low + 0.5, high - 0.5])
        ends = ends[np.isfinite(ends)]
        levels = np.append(log[within], terms.log(ends))
        widths = np.log1p(np.abs(np.append(k[within], ends)))
        if np.any((levels + widths - top > _NIL) & (levels < np.inf)):
            gaps.append(np.array([low, high]))
    if (
        len(windows) > _MOST_WINDOWS
        or sum(high - low for low, high in windows) > 16 * _LONGEST_WHOLE_SUM
    ):
        raise AccuracyError(
            f"the mass function has peaks in more places than can be summed, from {centres[0]:g} "
            f"to {centres[-1]:g}. Narrow the support to at most {_LONGEST_WHOLE_SUM:,} integers."
        )
    return windows, gaps
