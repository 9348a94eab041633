"""What a log integrand does at the end of a line, and so whether its mass there is finite.

The verdict comes from the three outermost points that can be trusted, often at θ = e^(10¹⁰). There
θ^−0.99 and θ^−1.01 differ by a factor of e^(10⁸), and even 1 / (θ log θ) shows what it is.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Array


class Verdict(IntEnum):
    FINITE = 0
    UNDECIDED = 1
    INFINITE = 2


class End(NamedTuple):
    verdict: Array
    # The growth of the log integrand per unit of u outward, and whether it is constant.
    slope: Array
    straight: Array
    # The mass beyond the last point and its error, as multiples of the integrand there.
    length: Array
    error: Array


# A finite end beside which the density is bounded, though its value there is only roughly known.
BOUNDED = End(Verdict.FINITE, -1.0, True, 1.0, 1.0)


def judge(distance: Array, level: Array, noise: Array) -> End:
    """Each argument's first axis runs outward over three points; distances are from the peak."""
    rises = np.diff(level, axis=0)
    before, slope = rises / np.diff(distance, axis=0)
    # Where θ's density is 1 / (θ log(θ)^q), this is q.
    power_before, power = -rises / np.diff(np.log(np.maximum(distance, 0) + 1), axis=0)
    blur = 4 * (noise[1] + noise[2]) / (distance[2] - distance[1]) + 1e-15
    bend = np.abs(slope - before)
    straight = bend <= 1e-3 * np.abs(slope) + 2 * blur
    steepening = ~straight & (slope < before)
    # A fall that is dying away may be a likelihood settling to its limit, with no power behind it.
    sustained = (power > 1.05) & (power > 0.9 * power_before)
    falls = ((straight | steepening) & (slope < -2 * blur)) | sustained
    # Still climbing, but as if toward a peak that lies further out.
    logarithmic = (distance[2] - distance[1] > 1e3) & ~(power > 0.9 * power_before)
    cresting = (rises[1] > 0.05) & (slope < before / 2) & ~logarithmic
    unclear = np.isnan(slope) | np.isnan(before) | cresting | (power > 1.001)
    unclear |= noise[2] > 0.01 * np.maximum(np.abs(rises[1]), 1)
    verdict = np.where(
        falls, Verdict.FINITE, np.where(unclear, Verdict.UNDECIDED, Verdict.INFINITE)
    )
    length = np.where(straight | steepening, -1 / slope, (distance[2] + 1) / (power - 1))
    doubt = np.where(
        straight | steepening, (bend + blur) / -slope, np.abs(power - power_before) / (power - 1)
    )
    length = np.where(falls, length, 0.0)
    return End(verdict, slope, straight, length, length * np.fmin(doubt, 1))
