"""The least size that keeps a power, and the least threshold that keeps a rate of false winners.

The power of counts is a sawtooth in the size. A secant search finds one crossing, and then every
size is tried up to as far as one count could matter. Where that is far, a stretch is passed over
if the power at its ends is too high for the steepest step that was measured to bring it down.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.errors import ModelError
from exactbayes.numerics.arrays import Array

LARGEST = 10**9
# Thresholds nearer to 0 or 1 than this would be lost in the chances' own error.
SUREST = 1e-7
# A size below this share of the normal approximation's may be one that the prior brought.
_EARLY = 0.7
# How many sizes, times looks, are simply all tried.
_FEW = 60
# How many steps of one row are measured, and how much steeper an unmeasured one may be.
_STEPS, _STEEPER = 5, 2.0
# In the threshold's normal score.
_THRESHOLD_TOLERANCE = 1e-8


def _score(chance: float) -> float:
    return float(ndtri(np.clip(chance, 1e-12, 1 - 1e-12)))


def least_size(
    power_at: Callable[[int], float],
    power: float,
    guess: float,
    limits: tuple[int, int],
    spread: Callable[[int], float] | None,
    looks: int,
    powers_at: Callable[[Array], Array] | None,
) -> int:
    """`spread` gives the standard deviation of a count at a size; it is None if none is counted.

    `powers_at` takes many sizes at once, where that is quick.
    """
    power_at = cache(power_at)
    size = _crossing(power_at, power, int(np.clip(guess, *limits)), *limits)
    # Under an optimistic prior, power can be high at small n and then fall before it rises.
    later = np.geomspace(min(2 * guess, limits[1]), size, 30) if size < _EARLY * guess else ()
    if dip := next((int(n) for n in later if power_at(int(n)) < power), 0):
        size = _crossing(power_at, power, dip + 1, dip + 1, limits[1])
    if spread is None:
        return size

    def within(n: int) -> float:
        return power_at(min(n, limits[1]))

    while True:
        reach = _tooth(within, power, size, max(spread(size), 1))
        if powers_at is None:
            short = _last_short(within, power, size, reach, looks)
        else:
            sizes = np.arange(size, size + reach + 1)
            short = int(sizes[powers_at(sizes) < power].max(initial=0))
        if not short:
            return size
        if short >= limits[1]:
            raise _too_large(power, limits[1], within(short))
        size = short + 1


def _too_large(power: float, most: int, found: float) -> ModelError:
    return ModelError(
        f"no size up to {most:,} an arm has a power of {power:g}; that size has {found:.3g}. "
        "Plan for a larger effect."
    )


def _crossing(
    power_at: Callable[[int], float], power: float, size: int, least: int, most: int
) -> int:
    """A size with enough power, whose predecessor has too little. The score is linear in √n."""
    short, enough, tried = least - 1, most + 1, []
    while enough - short > 1:
        tried.append((np.sqrt(size), _score(power_at(size)) - _score(power)))
        short, enough = (short, size) if power_at(size) >= power else (size, enough)
        if short == most:
            raise _too_large(power, most, power_at(size))
        # Until there are two points, the slope is that of a usual test: 2.8 over √n.
        root, gap = tried[-1]
        slope = (gap - tried[-2][1]) / (root - tried[-2][0]) if tried[1:] else 2.8 / root
        aim = float(np.clip(root - gap / slope, root / 3, root * 3)) ** 2 if slope > 0 else np.nan
        is_bracketed = short >= least and enough <= most
        if not short <= aim <= enough or (is_bracketed and len(tried) > 8 and len(tried) % 2):
            aim = (short + enough) / 2 if is_bracketed else size * (2 if gap < 0 else 0.5)
        size = min(max(int(np.ceil(aim)), short + 1), enough - 1)
    return enough


def _tooth(power_at: Callable[[int], float], power: float, size: int, spread: float) -> int:
    """How many more rows make up for one count, which moves the power's score by 1 / spread."""
    reach = int(min(size / spread, size)) + 4
    while reach < 2 * size and _score(power_at(size + reach)) - _score(power) < 1.2 / spread:
        reach *= 2
    return reach


def _last_short(
    power_at: Callable[[int], float], power: float, size: int, reach: int, looks: int
) -> int | None:
    """The greatest size that falls short, within this reach above one that does not."""
    sizes, steepest = [size, size + reach], np.inf
    if reach * looks > _FEW:
        probes = np.unique(size - 1 + np.geomspace(1, reach, _STEPS).astype(int)).tolist()
        steepest = _STEEPER * max(abs(power_at(n + 1) - power_at(n)) for n in probes)
        steepest = max(steepest, (power_at(size + reach) - power_at(size)) / reach)
        sizes = sorted({*sizes, *probes, *(n + 1 for n in probes)})
    stretches = list(pairwise(sizes))
    while stretches:
        low, high = stretches.pop()
        if power_at(high) < power:
            return high
        if high - low > 1 and min(map(power_at, (low, high))) - steepest * (high - low) < power:
            stretches += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return None


def least_threshold(
    wins_at: Callable[[float], float], false_wins: float, guess: float, least: float
) -> float:
    """By Brent's method, which keeps a bracket around a jump as it does around a root."""
    from scipy.optimize import brentq

    kept = []

    @cache
    def excess(score: float) -> float:
        if (wins := wins_at(float(ndtr(score)))) <= false_wins:
            kept.append(score)
        return _score(wins) - _score(false_wins)

    lowest, highest = float(ndtri(max(least, SUREST))), float(-ndtri(SUREST))
    near = far = float(np.clip(ndtri(guess), lowest, highest))
    step = 1.2 * excess(near) + np.copysign(0.01, excess(near))
    while excess(near) * excess(far) > 0:
        if far == (highest if step > 0 else lowest):
            if step < 0:
                return float(ndtr(lowest))
            raise ModelError(
                f"no threshold up to {1 - SUREST!r} keeps false winners at {false_wins:g}, since "
                "the priors alone all but decide. Use weaker priors, or allow more false winners."
            )
        near, far, step = far, float(np.clip(far + step, lowest, highest)), 3 * step
    brentq(excess, near, far, xtol=_THRESHOLD_TOLERANCE, maxiter=200)
    return float(ndtr(min(kept)))
