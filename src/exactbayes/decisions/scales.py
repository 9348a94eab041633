"""Points on quadrature's lines, followed closer to each end than floats reach."""

from typing import NamedTuple

import numpy as np

from exactbayes.integration.transforms import Transform
from exactbayes.numerics.arrays import Array

# No tail is followed further, so that products of values stay in the range of floats.
_LOG_LARGEST = 690.0


class Points(NamedTuple):
    """Values, with the logs of their distances from two ends, which outlast the values' digits."""

    x: Array
    lower: Array
    log_from_lower: Array
    upper: Array
    log_from_upper: Array


def position(lines: Transform, x: Array) -> Array:
    """Where x is on each line, or the nearest place that can be followed."""
    has_low, has_high = np.isfinite(lines.low), np.isfinite(lines.high)
    far = _LOG_LARGEST - np.where(has_low | has_high, 0, np.maximum(np.log(lines.unit), 0))
    z = lines.position(np.clip(x, lines.low, lines.high))
    return np.clip(z, np.where(has_low, -np.inf, -far), np.where(has_high, np.inf, far))


def points(lines: Transform, z: Array) -> Points:
    has_low, has_high = np.isfinite(lines.low), np.isfinite(lines.high)
    both, log_span = has_low & has_high, np.log(lines.high - lines.low)
    low = np.where(both, log_span - np.logaddexp(0, -z), np.where(has_low, z, np.inf))
    high = np.where(both, log_span - np.logaddexp(0, z), np.where(has_high, -z, np.inf))
    return Points(lines.point(z).value, lines.low, low, lines.high, high)
