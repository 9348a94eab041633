"""A distribution restricted to an interval.

Its log density is integrated afresh, so the interval may lie where the CDF rounds to 0 or 1.
"""

import math

import numpy as np

from exactbayes.distributions.base import Counting, Distribution
from exactbayes.distributions.computed.numerical import (
    Numerical,
    NumericalContinuous,
    NumericalCounts,
)
from exactbayes.errors import ModelError, show_number
from exactbayes.formulas.support import checked_support
from exactbayes.integration.densities.integers import IntegerMass
from exactbayes.integration.densities.mass import DensityMass
from exactbayes.integration.densities.sources import CallableDensity, UserFunction
from exactbayes.numerics.domains import NUMBER


def truncated(dist: Distribution, lower: float, upper: float) -> Numerical:
    ends = NUMBER.require("lower", lower), NUMBER.require("upper", upper)
    if dist.batch_shape or any(end.ndim for end in ends):
        raise ModelError("truncate takes one distribution and two numbers. Index the batch first.")
    integers, (least, most) = isinstance(dist, Counting), dist.support()
    low, high = float(max(ends[0], least)), float(min(ends[1], most))
    low, high = (float(np.ceil(low)), float(np.floor(high))) if integers else (low, high)
    shown = f"{show_number(lower)}, {show_number(upper)}"
    if low > high or (low == high and not (integers and math.isfinite(low))):
        raise ModelError(
            f"{dist!r} has no mass between the limits {shown}. Its support is "
            f"{show_number(least)} to {show_number(most)}; choose limits that overlap it."
        )
    support, label = checked_support(low, high, integers), f"{dist!r}.truncate({shown})"
    points = dist.landmarks()
    points = points[(points >= low) & (points <= high)]
    density = CallableDensity(UserFunction(dist.log_density), is_log=True)
    with np.errstate(all="ignore"):
        mass = dist.restricted_mass(support, points) if isinstance(dist, Numerical) else None
        mass = mass or (IntegerMass if integers else DensityMass)(density, support, points)
    cut_from = dist, float(ends[0]), float(ends[1])
    return (NumericalCounts if integers else NumericalContinuous)(mass, label, cut_from)
