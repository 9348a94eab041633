"""Batched root finding, on the reals and on the integers."""

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array, Elementwise

# Newton's method squares its error, so a step this small leaves one near rounding.
LAST_STEP = 3e-8
_MOST_STEPS = 300

LARGEST_EXACT_INTEGER = 2.0**53


def solve_increasing(
    function: Elementwise,
    start: Array,
    scale: Array,
    *rest: Array,
    bounds: tuple[Array, Array] = (-np.inf, np.inf),
) -> Array:
    """The root of an increasing `function(x, *rest) -> (value, derivative)`.

    Newton's method, falling back on bisection when it stalls or leaves the bracket. `scale` is
    the distance over which the derivative changes appreciably. `bounds` are numbers or flat arrays.
    """
    shape = np.broadcast(start, scale, *rest).shape
    x, scale, *others = (array.ravel() for array in np.broadcast_arrays(start, scale, *rest))
    roots, index = np.empty(x.size), np.arange(x.size)
    low, high, moved = (np.full(x.size, limit) for limit in (*bounds, np.inf))
    reach = np.maximum(4 * scale, np.abs(x))
    for _ in range(_MOST_STEPS):
        value, derivative = function(x, *others)
        if np.isnan(value).any():
            break
        low, high = np.where(value <= 0, x, low), np.where(value >= 0, x, high)
        step = np.where(np.isfinite(derivative), -value / derivative, np.nan)
        rounding = 1e-15 * np.maximum(np.abs(x), scale)
        converged = np.abs(step) <= np.maximum(LAST_STEP * scale, rounding)
        bracketed = np.isfinite(high - low)
        good = (x + step > low) & (x + step < high)
        good &= np.abs(step) <= np.where(bracketed, moved / 2, reach)
        fallback = np.where(bracketed, (low + high) / 2, x - np.sign(value) * reach)
        following = np.where(converged | good, x + step, fallback)
        roots[index] = following
        going = np.flatnonzero(~(converged | (high - low <= rounding)))
        if not going.size:
            return roots.reshape(shape)[()]
        moved, reach = np.abs(following - x), np.where(good, reach, 4 * reach)
        x, index, low, high, moved, reach, scale, *others = (
            array[going] for array in (following, index, low, high, moved, reach, scale, *others)
        )
    raise AccuracyError(
        "a quantile could not be found to full accuracy; the parameters are too extreme. "
        "Use shapes between 1e-100 and 1e100."
    )


def first_integer(test: Elementwise, guess: Array, low: Array, high: Array, *rest: Array) -> Array:
    """The least integer in [low, high] from which on `test(k, *rest)` holds; it must at `high`.

    Steps double outward from the guess and then halve, so a good guess costs two tests.
    """
    shape = np.broadcast(guess, low, high, *rest).shape
    guess, low, high, *others = (x.ravel() for x in np.broadcast_arrays(guess, low, high, *rest))
    fails, holds = low - 1.0, np.minimum(high, LARGEST_EXACT_INTEGER)
    k, stride = np.floor(np.nan_to_num(guess)), 1.0
    while (index := np.flatnonzero(holds - fails > 1)).size:
        trial = np.clip(k[index], fails[index] + 1, holds[index] - 1)
        passed = test(trial, *(array[index] for array in others))
        holds[index[passed]], fails[index[~passed]] = trial[passed], trial[~passed]
        step = np.minimum(stride, np.floor((holds[index] - fails[index]) / 2))
        k[index], stride = np.where(passed, trial - step, trial + step), 2 * stride
    if (holds >= LARGEST_EXACT_INTEGER).any():
        raise AccuracyError(
            "a quantile lies beyond 2**53, where floats no longer hold every integer. "
            "Ask for a less extreme probability, or count in larger units."
        )
    return holds.reshape(shape)[()]
