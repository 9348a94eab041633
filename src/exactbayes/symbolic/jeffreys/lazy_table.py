"""A dear function of one parameter, interpolated in cells that are fitted when first needed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.formulas.support import Support
from exactbayes.integration.transforms import Transform
from exactbayes.numerics.arrays import Array, choose

_NODES = chebyshev.chebpts2(17)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1))
# In u, on which power laws are straight. Floats end soon after the last.
_OUTWARD = np.array([1.0, 3, 6, 12, 25, 50, 100, 200, 400, 700])
_EDGES = np.r_[-_OUTWARD[::-1], _OUTWARD]
# Beyond this, values are dearest and most functions are power laws, which three points show.
_FAR = 50
_TOLERANCE = 1e-11
# Roughness that halving a cell does not lessen is the function's own noise, if it is below this.
_NOISE = 1e-7
_MOST_HALVINGS = 6


class _Fit(NamedTuple):
    series: Array
    # NaN if only some nodes have values. With none at all it is 0, and the series is NaN.
    roughness: float


class LazyTable:
    """Where no cell fits, the function itself answers. It gives NaN for what it cannot compute."""

    def __init__(self, function: Callable[[Array], Array], span: Support) -> None:
        self._function = function
        self._line = Transform(*np.array([span.lower, span.upper, 0.0, 1.0]))
        self._fits: dict[tuple[float, float], _Fit] = {}

    def __call__(self, x: Array) -> Array:
        result = np.empty(x.size)
        with np.errstate(all="ignore"):
            cell = np.searchsorted(_EDGES, u := self._line.position(x))
            for k in np.unique(cell):
                here = cell == k
                if 0 < k < _EDGES.size:
                    result[here] = self._within(_EDGES[k - 1], _EDGES[k], x[here], u[here])
                else:
                    result[here] = self._function(x[here])
        return result

    def _fit(self, low: float, high: float) -> _Fit:
        if (low, high) not in self._fits:
            self._fits[low, high] = self._new_fit(low, high)
        return self._fits[low, high]

    def _new_fit(self, low: float, high: float) -> _Fit:
        def at(nodes: Array) -> Array:
            return self._function(self._line.point(low + (high - low) * (nodes + 1) / 2).value)

        if min(abs(low), abs(high)) >= _FAR:
            first, middle, last = at(np.array([-1.0, 0, 1]))
            if abs(first + last - 2 * middle) < _TOLERANCE or np.isnan([first, middle, last]).all():
                return _Fit(np.array([middle, (last - first) / 2]), 0.0)
        series = _TO_SERIES @ (values := at(_NODES))
        return _Fit(series, 0.0 if np.isnan(values).all() else np.abs(series[-3:]).max())

    def _within(
        self, low: float, high: float, x: Array, u: Array, depth: int = 0, before: float = np.inf
    ) -> Array:
        series, roughness = self._fit(low, high)
        if roughness < _TOLERANCE or before / 4 < roughness < _NOISE:
            return chebyshev.chebval(2 * (u - low) / (high - low) - 1, series)
        if depth == _MOST_HALVINGS:
            return self._function(x)
        middle = (low + high) / 2
        return choose(
            u < middle,
            lambda x, u: self._within(low, middle, x, u, depth + 1, roughness),
            lambda x, u: self._within(middle, high, x, u, depth + 1, roughness),
            x,
            u,
        )
