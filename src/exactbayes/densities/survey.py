"""A first look at a density: its values on every scale, with each peak followed to its top."""

from dataclasses import dataclass

import numpy as np

from exactbayes.densities.grids import FINENESSES, around, inside, ladder, sweep
from exactbayes.densities.rays import choose_anchors, rays
from exactbayes.densities.sources import Density
from exactbayes.errors import InvalidDensityError
from exactbayes.formulas.support import Support
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import climb, local_peaks

# A peak is resolved when its neighbours are within this of it, in the log.
_RESOLVED = 0.5
_MOST_PEAKS = 2000


@dataclass(frozen=True)
class Survey:
    support: Support
    anchors: Array
    x: Array
    # The log density less `reference`, which makes the total mass roughly 1.
    log: Array
    reference: np.floating


def survey_points(support: Support, anchors: Array, hints: Array, fineness: int = 1) -> Array:
    """Sorted points on every scale, none of them an anchor."""
    parts = [sweep(support.lower, support.upper, fineness), hints]
    for anchor, limit in rays(anchors, support):
        parts += [ladder(anchor, limit), np.array([limit])]
    # Timsort, because the parts are already in order.
    x = np.sort(inside(np.concatenate(parts), support.lower, support.upper), kind="stable")
    keep = np.r_[x[1:] != x[:-1], True, False]
    at = np.searchsorted(x, anchors, "right") - 1
    keep[at[x[at] == anchors]] = False
    return x[keep[:-1]]


def take_survey(density: Density, support: Support, points: Array, extremes: Array) -> Survey:
    anchors, hints = choose_anchors(support, points), around(extremes)
    for fineness in FINENESSES:
        x = survey_points(support, anchors, hints, fineness)
        log = vetted_log(density, support, x)
        _refuse_undefined(density, anchors, x[np.isnan(log)])
        if np.isfinite(log).any():
            break
    else:
        raise no_mass(density, support, x, log)
    k = local_peaks(log, rise=_RESOLVED)
    # Beside an anchor the ladder has already closed in.
    k = k[np.searchsorted(anchors, x[k - 1]) == np.searchsorted(anchors, x[k + 1])]
    if (k := k[np.argsort(-log[k])[:_MOST_PEAKS]]).size:
        peaks = climb(density.log, x[k - 1], x[k], x[k + 1], flat=_RESOLVED)
        poles = _poles_and_jumps(density, peaks.sharp, log[np.isfinite(log)].max())
        anchors = choose_anchors(support, np.concatenate([anchors, poles]))
        near_peaks = [x[(k[:, None] + [-1, 1]).ravel()], around(peaks.tops), peaks.visited]
        x = survey_points(support, anchors, np.concatenate([hints, *near_peaks]))
        log = vetted_log(density, support, x)
    shares = log + np.log(np.gradient(x))
    shares = shares[np.isfinite(shares)]
    reference = shares.max()
    reference += np.log(np.exp((shares[shares >= reference - 20] - reference).astype(float)).sum())
    return Survey(support, anchors, x, (log - reference).astype(np.float64), reference)


def _refuse_undefined(density: Density, anchors: Array, x: Array) -> None:
    """NaN is excused right beside an anchor, where 0 / 0 is common, and after an overflow."""
    beside = anchors.take(np.searchsorted(anchors, x) - np.array([[1], [0]]), mode="clip")
    x = x[np.all(np.abs(x - beside) > 1e-4 * np.maximum(np.abs(beside), 1), axis=0)]
    if x.size and not density.left_float_range(nearest := x[np.abs(x).argmin()]):
        raise InvalidDensityError(
            f"the density is undefined at x = {nearest:.6g}, which is inside the support. "
            "Narrow the support, or multiply by an indicator such as (x > 0)."
        )


def _poles_and_jumps(density: Density, sharp: Array, top: float) -> Array:
    """The sharp peaks that are high enough to matter, and are not the edge of an overflow."""
    if not sharp.size:
        return sharp
    log = density.log(sharp * np.array([[1], [1 - 1e-9], [1 + 1e-9]]))
    return sharp[(log[0] > top - 40) & (log[1:] < np.inf).all(axis=0)][:200]


def vetted_log(density: Density, support: Support, x: Array) -> Array:
    """The log density, refusing a negative value unless it is rounding beside a zero."""
    log, negative = density.values(x)
    if not negative.any():
        return log
    suspects, size = x[negative], log[negative]
    positive = np.where(negative | ~np.isfinite(log), -np.inf, log)
    step = 1e-3 * np.maximum(np.abs(suspects), np.abs(suspects - x[positive.argmax()]))
    beside = np.stack([suspects - step, suspects + step])
    beside = np.where((beside > support.lower) & (beside < support.upper), beside, suspects)
    beside = np.round(beside) if support.integers else beside
    real = ~(size < density.log(beside).max(axis=0) + np.log(1e-7))
    if real.any():
        # Quote the most negative value among those of the most ordinary size of x.
        plain = np.where(real, size - 100 * np.log10(1 + np.abs(suspects)).round(), -np.inf)
        where, value = suspects[plain.argmax()], -np.exp(size[plain.argmax()])
        raise InvalidDensityError(
            f"the density is negative at x = {where:.6g}, where it is {value:.3g}. Narrow the "
            "support, or pass log=True if this is a log density."
        )
    return np.where(negative, -np.inf, log)


def no_mass(density: Density, support: Support, x: Array, log: Array) -> InvalidDensityError:
    if (broken := log != -np.inf).any():
        return breakdown(density, x[broken][np.abs(x[broken]).argmin()], log[broken][0])
    return InvalidDensityError(
        f"the density has no mass on {support}: it is 0 at all {x.size:,} points tried. If it is a "
        "narrow peak, pass its place in points=; if it underflows, pass its log with log=True."
    )


def breakdown(density: Density, x: float, log: float) -> InvalidDensityError:
    state = "not a number" if np.isnan(log) else "infinite" if log > 0 else "lost to rounding"
    return InvalidDensityError(
        f"the density is {state} at x = {x:.6g}, where its mass is not negligible. Check that the "
        f"support is right. {density.advice}"
    )
