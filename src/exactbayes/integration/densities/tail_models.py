"""The power law at the end of a half-line, whose exponent decides whether the mass is finite."""

from typing import NamedTuple

import numpy as np

from exactbayes.errors import AccuracyError, InvalidDensityError
from exactbayes.integration.densities.grids import ladder
from exactbayes.integration.densities.half_lines import RayEnd, TailModel
from exactbayes.integration.densities.sources import Density
from exactbayes.integration.densities.survey import Survey, breakdown
from exactbayes.numerics.arrays import Array

# Rungs of the ladder from an anchor other than 0: 4⁶ floats out, rounding of x stops mattering.
_CLEAR_RUNG, _LAST_RUNG = 6, 15
# An exponent this close to 0 is 0, and one that is this uncertain is no power law.
_FLAT, _VAGUE = 1e-11, 1e-3


class _Profile(NamedTuple):
    """Points from an end inward: log distance t, log density, and log mass per unit of t."""

    x: Array
    t: Array
    log: Array
    level: Array

    def slope(self, k: Array, j: Array) -> Array:
        return (self.log[j] - self.log[k]) / (self.t[j] - self.t[k]) + 1


def _profile(survey: Survey, end: RayEnd, index: Array) -> _Profile:
    x, log = survey.x[index], survey.log[index]
    t = np.log(np.abs(x - end.anchor))
    return _Profile(x, t, log, log + t)


def find_tail_model(density: Density, survey: Survey, floor: float, end: RayEnd) -> TailModel:
    """It starts where the log mass falls below `floor`, or else where floats give out."""
    profile = _profile(survey, end, end.inward(survey.x))
    finite = np.isfinite(profile.level)
    if not finite.any():
        return end.empty_tail_model()
    start = int(finite.argmax())
    heavy = np.flatnonzero(finite & (profile.level > floor))
    light = heavy[0] - 1 if heavy.size else start if end.far else finite.size - 1
    last_x, last_level = profile.x[start - 1], profile.level[start - 1]
    if start and last_level == -np.inf and not density.left_float_range(last_x):
        return _light_tail_model(end, profile, light if heavy.size or not end.far else start - 1)

    rungs = np.searchsorted(survey.x, ladder(end.anchor, end.limit)[:: end.sign])
    steps = _profile(survey, end, rungs[np.isfinite(survey.log[rungs])])
    among_floats = end.anchor != 0 and not (end.far or start)
    tail_model = (
        _tail_model_among_floats(end, steps) if among_floats else _tail_model_at_extreme(end, steps)
    )
    exact = tail_model is not None and tail_model.exponent_error < _VAGUE
    negligible = profile.level[start] < np.log(1e-17)
    # The slope may be all rounding just before the arithmetic breaks down, or where logs are huge.
    # Nor does it show the end's behaviour if the breakdown comes long before floats give out.
    doubtful = bool(start) and not exact and (negligible or abs(profile.t[start]) < 100)
    doubtful |= not end.far and profile.level[start] < -1e8
    if tail_model is not None and tail_model.exponent * end.sign <= 0:
        if not doubtful:
            raise _infinite(tail_model)
        tail_model = None
    if light >= start:
        last_exponent = (
            tail_model.exponent if tail_model is not None and tail_model.exponent < 0 else -np.inf
        )
        return _light_tail_model(end, profile, light)._replace(last_exponent=last_exponent)
    if start and negligible and not exact:
        return _light_tail_model(end, profile, start)
    if start and (tail_model is None or tail_model.error > 1e-12):
        raise breakdown(density, last_x, last_level)
    if tail_model is None:
        raise AccuracyError(
            f"near x = {end.anchor:.17g} the density changes faster than floats are spaced. "
            "Shift x so that this point is 0."
        )
    return tail_model


def _light_tail_model(end: RayEnd, profile: _Profile, k: int) -> TailModel:
    """A tail model too light to matter, from the slope at its edge."""
    near, further = profile.slope(k, np.minimum([k + 1, k + 2], profile.x.size - 1))
    if not (np.isfinite(profile.level[k]) and _VAGUE < near * end.sign < np.inf):
        return end.empty_tail_model(profile.x[k])
    error = np.nan_to_num(abs(further - near), nan=np.inf)
    return end.tail_model(profile.x[k], np.exp(profile.level[k]) / abs(near), near, error)


def _tail_model_at_extreme(end: RayEnd, steps: _Profile) -> TailModel | None:
    """From the two adjacent stretches at the end of the ladder whose slopes agree best."""
    lengths = np.array([n for n in (50, 16, 4, 1) if n == 1 or 4 * n < steps.x.size])
    if steps.x.size < 3:
        return None
    lasts, befores = steps.slope(0, lengths), steps.slope(lengths, 2 * lengths)
    best = np.argmin(np.abs(lasts - befores) + 1e-13 / lengths)
    last, error, n = lasts[best], abs(lasts[best] - befores[best]), lengths[0]
    # 1 / (x log x) falls ever more slowly, and too slowly. (2 + sin x) / x only wavers.
    fading = (
        error > _FLAT
        and last * end.sign < befores[best] * end.sign
        and abs(last * steps.t[0]) < 1.02
    )
    wavering = error > _FLAT and n > 4 and np.any(np.diff(steps.level[:n]) < 0)
    wavering &= steps.level[:n].max() > steps.level[n : 2 * n].max() - 0.5
    if last * end.sign > -_FLAT and (abs(last) <= _FLAT or fading or wavering):
        return end.tail_model(steps.x[0], np.inf, 0.0, error)
    return end.tail_model(steps.x[0], np.exp(steps.level[0]) / abs(last), last, error, last)


def _tail_model_among_floats(end: RayEnd, steps: _Profile) -> TailModel | None:
    """Beside an anchor other than 0, distances under 1e-16 of it do not exist."""
    if steps.x.size < 3:
        height = np.exp(steps.level - steps.t).max(initial=0)
        return end.tail_model(end.limit, height * abs(end.limit - end.anchor), 1.0, 0.1)
    tail_model, error = _best_tail_model(end, steps)
    if error > 1e-15 and (centred := _centred_on_pole(end, steps)) is not None:
        other, other_error = _best_tail_model(end, centred)
        if other is not None and other.mass < np.inf and other_error < error:
            return other
    return tail_model


def _centred_on_pole(end: RayEnd, steps: _Profile) -> _Profile | None:
    """The steps, measured from a pole that lies between floats, as that of abs(3x − 1) does."""
    falls = -np.diff(steps.log[2:5])
    if falls.size < 2 or not np.all(falls > 0.01):
        return None
    distance, shift = np.abs(steps.x - end.anchor), 0.0
    weights = np.array([falls[1], -falls.sum(), falls[0]])
    for _ in range(5):  # Newton steps to the shift that puts three rungs on one power law
        rungs = distance[2:5] - shift
        shift += (weights @ np.log(rungs / rungs[0])) / (weights @ (1 / rungs))
    if not abs(shift) < distance[1]:
        return None
    # The first rung may be on the pole, or past it.
    t = np.log(distance[1:] - shift)
    return _Profile(steps.x[1:], t, steps.log[1:], steps.log[1:] + t)


def _best_tail_model(end: RayEnd, steps: _Profile) -> tuple[TailModel | None, float]:
    """The tail model from the rung that leaves the least error, and that error."""
    k = np.arange(min(steps.x.size - 2, _LAST_RUNG))
    slopes, further = steps.slope(k, k + 1), steps.slope(k + 1, k + 2)
    changes, clear = np.abs(further - slopes), min(_CLEAR_RUNG, k[-1])
    steep = slopes[clear] <= min(_FLAT + min(2 * changes[clear], _VAGUE), further[clear] + _VAGUE)
    # Noise can fall steeply across one rung, but a pole is at least as steep further in.
    if steep and np.all(slopes[max(clear - 3, 0) : clear] < slopes[clear] * 0.9 + 0.1):
        return end.tail_model(steps.x[clear], np.inf, min(slopes[clear], 0.0)), 0.0
    if not (k := k[np.cumprod(slopes > 0, dtype=bool)]).size:
        return None, np.inf
    mass = np.exp(steps.level[k]) / slopes[k]
    # Noisy slopes can agree by chance, and noise shrinks fourfold with each rung.
    for lag in (1, 2):
        changes[lag:] = np.maximum(changes[lag:], changes[:-lag] / 4**lag)
    # Starting closer in leaves panels with too few floats to follow a pole.
    crowding = np.abs(1 - slopes[k]) * 4.0**-k * (k < _CLEAR_RUNG - 1)
    errors = mass * (changes[k] / slopes[k] + crowding)
    best = clear if clear < k.size and errors[clear] < 1e-15 else errors.argmin()
    return end.tail_model(steps.x[best], mass[best], slopes[best], changes[best]), errors[best]


def _infinite(tail_model: TailModel) -> InvalidDensityError:
    offset = f" {'+' if tail_model.anchor < 0 else '-'} {abs(tail_model.anchor):.10g}"
    distance = "|x|" if np.isinf(tail_model.end) or tail_model.anchor == 0 else f"|x{offset}|"
    behaviour = f"behaves like {distance}**{tail_model.exponent - 1:.4g}"
    if tail_model.exponent_error > 1e-2 or abs(tail_model.exponent) > 1e3:
        behaviour = (
            "does not fall off fast enough" if np.isinf(tail_model.end) else "grows too fast"
        )
    return InvalidDensityError(
        f"the density is not integrable: it {behaviour} as x → {tail_model.end:.10g}, "
        "so its mass is "
        "infinite. Narrow the support to leave that point out."
    )
