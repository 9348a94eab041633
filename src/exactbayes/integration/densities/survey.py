"""A first look at a density: its values on every scale, with each peak followed to its top."""

from dataclasses import dataclass

import numpy as np

from exactbayes.errors import InvalidDensityError
from exactbayes.formulas.support import Support
from exactbayes.integration.densities.grids import FINENESSES, around, inside, ladder, sweep
from exactbayes.integration.densities.half_lines import choose_anchors, half_lines
from exactbayes.integration.densities.sources import Density
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import beside, climb, local_peaks

# A peak is resolved when its neighbours are within this of it, in the log.
_RESOLVED = 0.5
_MOST_PEAKS = 2000
_LARGEST_LOG = 1e300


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
    for anchor, limit in half_lines(anchors, support):
        parts += [ladder(anchor, limit), np.array([limit])]
    # Timsort, because the parts are already in order.
    x = np.sort(inside(np.concatenate(parts), support.lower, support.upper), kind="stable")
    keep = np.r_[x[1:] != x[:-1], True, False]
    at = np.searchsorted(x, anchors, "right") - 1
    keep[at[x[at] == anchors]] = False
    return x[keep[:-1]]


def take_survey(density: Density, support: Support, points: Array, hints: Array) -> Survey:
    anchors = choose_anchors(support, points)
    for fineness in FINENESSES:
        x = survey_points(support, anchors, hints, fineness)
        log = vetted_log(density, support, x)
        _refuse_undefined(density, support, anchors, x, log)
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
    shares[~np.isfinite(shares)] = -np.inf
    if (reference := shares.max()) == -np.inf:
        raise no_mass(density, support, x, log)
    if reference > _LARGEST_LOG:
        raise _explosion(x[shares.argmax()])
    reference += np.log(np.exp((shares[shares >= reference - 20] - reference).astype(float)).sum())
    return Survey(support, anchors, x, (log - reference).astype(np.float64), reference)


def _explosion(x: float) -> InvalidDensityError:
    end = np.copysign(np.inf, x) if abs(x) > 1e290 else 0.0 if abs(x) < 1e-290 else x
    return InvalidDensityError(
        f"the density is not integrable: it grows too fast as x → {end:.6g}, where even its log "
        "overflows. Narrow the support to leave that point out."
    )


def _refuse_undefined(
    density: Density, support: Support, anchors: Array, x: Array, log: Array
) -> None:
    """NaN is excused after an overflow, and where 0 / 0 is common: alone, or beside an anchor."""
    undefined = np.isnan(log)
    if not undefined.any():
        return
    places = x[undefined & beside(undefined)]
    near = anchors.take(np.searchsorted(anchors, places) - np.array([[1], [0]]), mode="clip")
    scale = np.minimum(np.maximum(np.abs(near), 1), support.upper - support.lower)
    places = places[np.all(np.abs(places - near) > 1e-4 * scale, axis=0)]
    if not places.size or density.left_float_range(first := places[np.abs(places).argmin()]):
        return
    if not (density.overflows_silently and _dies_out_before(first, x, log)):
        raise InvalidDensityError(
            f"the density is undefined at x = {first:.6g}, which is inside the support. "
            f"Narrow the support, or make the density 0 there with {density.switch}."
        )


def _dies_out_before(place: float, x: Array, log: Array) -> bool:
    """Whether the mass has become negligible on the way from 0 to `place`."""
    k = np.flatnonzero(np.isfinite(log) & (x / place > 0) & (x / place < 1))
    level = log[k] + np.log(np.abs(x[k]))
    return bool(k.size and level[np.abs(x[k]).argmax()] < level.max() + np.log(1e-20))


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
    near = np.stack([suspects - step, suspects + step])
    near = np.where((near > support.lower) & (near < support.upper), near, suspects)
    near = np.round(near) if support.integers else near
    real = ~(size < density.log(near).max(axis=0) + np.log(1e-7))
    if real.any():
        raise _negative(suspects[real], size[real])
    return np.where(negative, -np.inf, log)


def _negative(x: Array, log: Array) -> InvalidDensityError:
    """Quotes the most negative value among those at the most ordinary size of x."""
    k = np.lexsort((-log, np.floor(np.abs(np.log10(np.abs(x) + (x == 0))) / 1.01)))[0]
    value = f"{-np.exp(log[k]):.3g}" if log[k] > -700 else f"-exp({log[k]:.4g})"
    return InvalidDensityError(
        f"the density is negative at x = {x[k]:.6g}, where it is {value}. Narrow the "
        "support, or pass log=True if this is a log density."
    )


def no_mass(density: Density, support: Support, x: Array, log: Array) -> InvalidDensityError:
    if (broken := log != -np.inf).any():
        return breakdown(density, x[broken][np.abs(x[broken]).argmin()], log[broken][0])
    return InvalidDensityError(
        f"the density has no mass on {support}: it is 0 at all {x.size:,} points tried. If it is a "
        "narrow peak, pass its place in points=; if it underflows, pass its log with log=True."
    )


def breakdown(density: Density, x: float, log: float) -> InvalidDensityError:
    if log > 0:
        return InvalidDensityError(
            f"the density is infinite at x = {x:.6g}: it overflows there, or is not integrable. "
            f"Check that the support is right. {density.advice}"
        )
    state = "not a number" if np.isnan(log) else "lost to rounding"
    return InvalidDensityError(
        f"the density is {state} at x = {x:.6g}, where its mass is not negligible. Check that the "
        f"support is right. {density.advice}"
    )
