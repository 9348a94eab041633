"""Whether the mass at the end of a line is finite, and how much lies beyond the last sample.

On a line's scale u, a power law θ^−α is the straight log integrand (1 − α)·u. The verdict comes
from the three outermost samples that can be trusted, often at θ = e^(10¹⁰). There θ^−0.99 and
θ^−1.01 differ by a factor of e^(10⁸), and even 1 / (θ log θ) shows what it is.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Flags, Floats, Indices

# Two slopes that differ by this share are one power law.
_SAME_SLOPE = 1e-3
# 1 / (θ log(θ)^q) has finite mass if q > 1. The fitted q is good to a few hundredths where the
# logarithm has a constant beside it, so between these two there is no verdict.
_LOG_POWER_DIVERGES, _LOG_POWER_CONVERGES = 1.001, 1.05
# A q that keeps less than this share from one step to the next belongs to a likelihood that is
# settling to its limit, and not to a logarithm.
_STEADY_LOG_POWER = 0.9
# Over a longer step than this, a slow rise cannot be the side of a peak.
_LONG_STEP = 1e3
# A smaller rise than this is no sign of a peak further out.
_LEAST_CLIMB = 0.05
# A level tail is infinite. It is called so only if rounding leaves its slope this well known.
_KNOWN_LEVEL = 1e-5


class Verdict(IntEnum):
    FINITE = 0
    UNDECIDED = 1
    INFINITE = 2


class Tail(NamedTuple):
    verdict: Indices
    # The growth of the log integrand per unit of u outward, and whether it is constant.
    slope: Floats
    is_straight: Flags
    # The q for which the integrand is like 1 / u^q.
    log_power: Floats
    # How much the slope and q changed from the step before.
    bend: Floats
    log_bend: Floats
    # The mass beyond the last sample and its error, as multiples of the integrand there.
    length: Floats
    error: Floats


def judge(distance: Floats, level: Floats, noise: Floats) -> Tail:
    """From three samples of the log integrand and its rounding, outward on the first axis.

    Distances are in u, from the peak.
    """
    steps, rises = distance[1:] - distance[:-1], level[1:] - level[:-1]
    log_distance = np.log1p(np.maximum(distance, 0))
    earlier_slope, slope = rises / steps
    earlier_power, power = rises / (log_distance[:-1] - log_distance[1:])
    blur = 2 * (noise[1] + noise[2]) / steps[1] + 1e-15
    bend = np.abs(slope - earlier_slope)
    is_straight = bend <= _SAME_SLOPE * np.abs(slope) + 2 * blur
    is_steepening = (slope < earlier_slope) & (slope < -blur)
    is_exponential = (is_straight & (slope < -blur)) | (is_steepening & (slope < -_SAME_SLOPE))
    is_logarithmic = power > _STEADY_LOG_POWER * earlier_power
    falls = is_exponential | (is_logarithmic & (power > _LOG_POWER_CONVERGES))

    is_cresting = (rises[1] > _LEAST_CLIMB) & (slope < earlier_slope / 2)
    is_cresting &= is_logarithmic | (steps[1] < _LONG_STEP)
    is_unclear = np.isnan(bend) | is_cresting | is_steepening | (power > _LOG_POWER_DIVERGES)
    is_unclear |= (slope < 2 * blur) & (blur > _KNOWN_LEVEL)
    verdict = np.where(
        falls, Verdict.FINITE, np.where(is_unclear, Verdict.UNDECIDED, Verdict.INFINITE)
    )
    length = np.where(is_exponential, -1 / slope, (distance[2] + 1) / (power - 1))
    length = np.where(falls, length, 0.0)
    log_bend = np.abs(power - earlier_power)
    doubt = np.abs(np.where(is_exponential, (bend + blur) / slope, log_bend / (power - 1)))
    error = length * np.fmin(doubt, 1)
    return Tail(verdict, slope, is_straight, power, bend, log_bend, length, error)
