"""Roots of functions whose derivative has no formula."""

from collections.abc import Callable

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.roots import solve_increasing

_NUDGE = 1e-5


def root_of_increasing(
    function: Callable[..., Array],
    start: Array,
    *rest: Array,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Array:
    """Where `function(x, *rest)` is 0. It takes flat arrays, and bends over distances near 1."""

    def with_slope(x: Array, *rest: Array) -> tuple[Array, Array]:
        both = function(np.concatenate([x, x + _NUDGE]), *(np.tile(other, 2) for other in rest))
        return both[: x.size], (both[x.size :] - both[: x.size]) / _NUDGE

    return solve_increasing(with_slope, start, np.ones(()), *rest, bounds=bounds)
