"""Intervals of a variate whose two ends have equal density on the caller's own scale.

A change of scale multiplies a gamma or beta density by powers, so on any scale in use it is
proportional to the same variate's density with each shape lowered by a constant: its `tilt`.
Given an interval's width, the equal-density ends have a closed form. Only the width is solved for.
"""

from functools import partial

import numpy as np
from scipy.special import exprel, ndtri

from exactbayes.numerics.arrays import Array, blockwise
from exactbayes.numerics.patches import interpolated
from exactbayes.numerics.roots import solve_increasing
from exactbayes.numerics.tails import log_tail
from exactbayes.numerics.variates import Variate

Tilt = tuple[float, ...]


def around_peak(
    variate: Variate, tilt: Tilt, outside: Array, *shapes: Array
) -> tuple[Array, Array]:
    """The ends that leave mass `outside`, for a density with an interior peak."""
    if np.ndim(outside):
        width = blockwise(partial(_width, variate, tilt), outside, *shapes)
    else:
        # The width is singular where a shape or its tilted twin reaches 0, so index by the lower.
        floors = [max(step, 0.0) for step in tilt]

        def from_lowered(*lowered: Array) -> tuple[Array]:
            raised = (x + floor for x, floor in zip(lowered, floors, strict=True))
            return (_width(variate, tilt, outside, *raised),)

        (width,) = interpolated(
            from_lowered,
            [x - floor for x, floor in zip(shapes, floors, strict=True)],
        )
    ends: tuple[Array, Array] = blockwise(partial(_ends, variate, tilt), width, *shapes)
    return ends


def around_trough(
    variate: Variate, tilt: Tilt, outside: Array, *shapes: Array
) -> tuple[Array, Array]:
    """The ends that leave mass `outside`, for a U-shaped density."""
    ends: tuple[Array, Array] = blockwise(
        lambda p, *shapes: _ends(variate, tilt, _width(variate, tilt, p, *shapes), *shapes),
        outside,
        *shapes,
    )
    return ends


def _tilted(tilt: Tilt, shapes: tuple[Array, ...]) -> list[Array]:
    # Negative shapes give the reciprocal density, which has the same level sets.
    return [np.abs(shape - step) for shape, step in zip(shapes, tilt, strict=True)]


def _tilted_ends(variate: Variate, width: Array, *tilted: Array) -> tuple[Array, Array]:
    left, right = variate.reciprocals(*tilted)
    below, above = width * (left / (left + right)), width * (right / (left + right))
    shift = np.log(exprel(-above) / exprel(-below))
    return shift - below, shift + above


def _tilted_mode(tilt: Tilt, shapes: tuple[Array, ...]) -> Array:
    ratios = [lowered / shape for lowered, shape in zip(_tilted(tilt, shapes), shapes, strict=True)]
    return np.log(ratios[0] / ratios[1] if len(ratios) == 2 else ratios[0])


def _ends(variate: Variate, tilt: Tilt, width: Array, *shapes: Array) -> tuple[Array, Array]:
    lower, upper = _tilted_ends(variate, width, *_tilted(tilt, shapes))
    mode = _tilted_mode(tilt, shapes)
    return lower + mode, upper + mode


def _width(variate: Variate, tilt: Tilt, outside: Array, *shapes: Array) -> Array:
    def mismatch(log_width: Array, log_outside: Array, *shapes: Array) -> tuple[Array, Array]:
        width, tilted, mode = np.exp(log_width), _tilted(tilt, shapes), _tilted_mode(tilt, shapes)
        lower, upper = _tilted_ends(variate, width, *tilted)
        rise, fall = variate.slope(lower, *tilted), -variate.slope(upper, *tilted)
        lower, upper = lower + mode, upper + mode
        log_mass = np.logaddexp(
            log_tail(variate, False, lower, *shapes), log_tail(variate, True, upper, *shapes)
        )
        # To keep their densities equal, each end moves in proportion to the other's slope.
        gain = fall * np.exp(variate.log_density(lower, *shapes) - log_mass)
        gain += rise * np.exp(variate.log_density(upper, *shapes) - log_mass)
        derivative = np.where(log_mass > -1e6, width * gain / (rise + fall), np.nan)
        return log_outside - log_mass, derivative

    left, right = variate.reciprocals(*_tilted(tilt, shapes))
    normal_width = -2 * ndtri(outside / 2) * np.sqrt(left + right)
    start = np.log(normal_width * np.hypot(1, normal_width / 6))
    return np.exp(solve_increasing(mismatch, start, np.ones(()), np.log(outside), *shapes))
