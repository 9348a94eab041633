"""Each unknown on a whole line, where a normal can be fitted to it.

A point u gives the unknown's coefficient ξ, which is the unknown itself or its log. The two are the
same except near a bound, where ξ closes in on it exponentially, and under a tail that is a power.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Array


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


class Axis(NamedTuple):
    name: str
    is_logged: bool
    # The range of the unknown itself.
    support: tuple[float, float]
    # How far a bound is felt, or where a stretch sets in.
    unit: float = 1.0
    # If it is not None, ξ grows as sinh u away from here.
    stretched_from: float | None = None

    @property
    def ends(self) -> tuple[float, float]:
        """Of ξ."""
        if not self.is_logged:
            return self.support
        low, high = (float(np.log(x)) if x > 0 else -np.inf for x in self.support)
        return low, high

    @property
    def is_plain(self) -> bool:
        return self.ends == (-np.inf, np.inf) and self.stretched_from is None

    def _stretched(self, u: Array) -> Array:
        if (origin := self.stretched_from) is None:
            return u
        return origin + self.unit * np.sinh((u - origin) / self.unit)

    def coefficient(self, u: Array) -> Array:
        (low, high), u, unit = self.ends, self._stretched(u), self.unit
        if low == -np.inf:
            return u if high == np.inf else high - unit * _softplus((high - u) / unit)
        if high == np.inf:
            return low + unit * _softplus((u - low) / unit)
        above, below = (u - low) / unit, (high - u) / unit
        from_low = low + unit * (_softplus(above) - _softplus(-below))
        return np.where(
            above < below, from_low, high - unit * (_softplus(below) - _softplus(-above))
        )

    def value(self, u: Array) -> Array:
        return np.exp(self.coefficient(u)) if self.is_logged else self.coefficient(u)

    def log_slope(self, u: Array) -> Array:
        """Of ξ."""
        (low, high), inner, unit = self.ends, self._stretched(u), self.unit
        found = np.zeros(np.shape(u)) + np.log(-np.expm1((low - high) / unit))
        for gap in [low - inner] * (low > -np.inf) + [inner - high] * (high < np.inf):
            found -= _softplus(gap / unit)
        if self.stretched_from is not None:
            found += np.log(np.hypot(1, (inner - self.stretched_from) / unit))
        return found

    def position(self, coefficient: Array) -> Array:
        """The inverse of `coefficient`."""
        (low, high), unit = self.ends, self.unit
        above, below = (
            np.log(-np.expm1(-x / unit)) for x in (coefficient - low, high - coefficient)
        )
        u = coefficient + unit * (above - below)
        if (origin := self.stretched_from) is None:
            return u
        return origin + unit * np.arcsinh((u - origin) / unit)

    def inside(self, coefficient: float) -> float:
        """The position of the nearest coefficient that is well within the ends."""
        low, high = self.ends
        margin = min(self.unit / 2, (high - low) / 4)
        return float(self.position(np.clip(coefficient, low + margin, high - margin)))
