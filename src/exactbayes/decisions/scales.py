"""Coordinates that stretch a support over the whole line, so that power laws become smooth."""

from typing import NamedTuple

import numpy as np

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


class Scale(NamedTuple):
    """The logit between two ends, the log from one, or with none the inverse sinh."""

    lower: Array
    upper: Array
    centre: Array
    width: Array

    def of(self, index: Array) -> "Scale":
        return Scale(*(x[index] for x in self))

    def position(self, x: Array) -> Array:
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        x = np.clip(x, self.lower, self.upper)
        z = np.where(has_lower, np.log(x - self.lower), 0)
        z -= np.where(has_upper, np.log(self.upper - x), 0)
        z = np.where(has_lower | has_upper, z, np.arcsinh((x - self.centre) / self.width))
        far = _LOG_LARGEST - np.where(has_lower | has_upper, 0, np.maximum(np.log(self.width), 0))
        return np.clip(z, np.where(has_lower, -np.inf, -far), np.where(has_upper, np.inf, far))

    def points(self, z: Array) -> tuple[Points, Array]:
        """The points at z, and dx/dz."""
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        both, log_span = has_lower & has_upper, np.log(self.upper - self.lower)
        low = np.where(both, log_span - np.logaddexp(0, -z), np.where(has_lower, z, np.inf))
        high = np.where(both, log_span - np.logaddexp(0, z), np.where(has_upper, -z, np.inf))
        gap = np.exp(np.minimum(low, high))
        x = np.where(low < high, self.lower + gap, self.upper - gap)
        stretch = np.where(both, np.exp(low + high - log_span), gap)
        if (free := ~(has_lower | has_upper)).any():
            x = np.where(free, self.centre + self.width * np.sinh(z), x)
            stretch = np.where(free, self.width * np.cosh(z), stretch)
        return Points(x, self.lower, low, self.upper, high), stretch
