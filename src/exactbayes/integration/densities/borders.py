"""Where a density in floats gives out, so that underflow is not mistaken for an edge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Array

# A density that drops to 0 from above this log has an edge there. A power of the distance to an
# edge falls by only 36 for each unit of its exponent before that distance rounds to 0.
_LEAST_EDGE = -200.0
# Within the 53 bits of a float above the last value that was not 0, digits are being lost.
_FADING = 53 * np.log(2)
# The search's points, in asinh of interquartile ranges from the median, and its halvings.
_OUTWARD = np.r_[np.arange(0.5, 30, 0.5), np.arange(30, 700, 30)]
_GRID, _HALVINGS = np.r_[-_OUTWARD[::-1], 0, _OUTWARD], 56


class Borders(NamedTuple):
    """Where a log density stops being finite, from left to right, and the floor beside each."""

    places: Array
    floors: Array

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], centre: float, width: float) -> "Borders":
        """By bisection in each cell of a grid that has a finite value at just one end."""

        def at(u: Array) -> Array:
            return log_density(centre + width * np.sinh(u))

        has_value = at(_GRID) > -np.inf
        cell = np.flatnonzero(np.diff(has_value))
        inside, outside = _GRID[cell + ~has_value[cell]], _GRID[cell + has_value[cell]]
        for _ in range(_HALVINGS if cell.size else 0):
            found = at(middle := (inside + outside) / 2) > -np.inf
            inside, outside = np.where(found, middle, inside), np.where(found, outside, middle)
        last = at(inside)
        floors = np.where(last + np.log(width) < _LEAST_EDGE, last + _FADING, -np.inf)
        return cls(centre + width * np.sinh(inside), floors)

    def floor(self, x: Array) -> Array:
        """The higher floor of the two borders that x lies between."""
        floors, k = np.r_[-np.inf, self.floors, -np.inf], np.searchsorted(self.places, x)
        return np.maximum(floors[k], floors[k + 1])
