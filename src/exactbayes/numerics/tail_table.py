"""One variate's tail at very many points, from Taylor polynomials about equally spaced nodes.

    F(t + s) = F + f s (1 + g′ s/2 + (g′² + g″) s²/6 + (g′³ + 3 g′ g″ + g‴) s³/24),  g = log f.

A node serves only if the next term is below 2e-15 of its tail. So a value is as accurate as the
node's own, which comes from `tails.tail`. So does every value that no node serves.
"""

import numpy as np

from exactbayes.numerics.arrays import Array, Elementwise, blockwise
from exactbayes.numerics.quantiles import quantile
from exactbayes.numerics.tails import tail
from exactbayes.numerics.variates import Variate

# From this many points on, a table repays its nodes.
_FEWEST_POINTS = 100_000
# A smaller shape spreads the nodes too thinly to follow the density's bend, and to check them.
_LEAST_SHAPE = 0.05
# The work arrays for this many stay in cache beside the table.
POINTS_AT_A_TIME = 1 << 15
_MOST_NODES = 1 << 14
# The probability that is left beyond the nodes on each side.
_OUTSIDE = np.float64(1e-6)
_TOLERANCE = 2e-15


def is_worthwhile(points: int, *shapes: Array) -> bool:
    return points >= _FEWEST_POINTS and all(shape >= _LEAST_SHAPE for shape in shapes)


class TailTable:
    @np.errstate(all="ignore")
    def __init__(self, variate: Variate, upper: bool, *shapes: Array) -> None:
        self._exact: Elementwise = lambda t: tail(variate, upper, t, *shapes)
        low, high = (quantile(variate, side, _OUTSIDE, *shapes) for side in (False, True))
        # With a power of 2, the nodes and the distances from them are exact.
        self._step = step = 2.0 ** np.ceil(np.log2((high - low) / _MOST_NODES))
        self._first = np.floor(low / step)
        t = step * np.arange(self._first, np.ceil(high / step) + 1)
        # In units of the step. Differences are accurate enough for the smallest terms.
        f = np.exp(variate.log_density(t, *shapes)) * (-step if upper else step)
        g1, g2 = variate.slope(t, *shapes) * step, -variate.curvature(t, *shapes) * step**2
        quartic = f * (g1 * (g1 * g1 + 3 * g2) + np.gradient(g2)) / 24
        value = blockwise(self._exact, t)
        left_out = np.abs(np.gradient(quartic)) / 5 * 0.5**5
        value[~(left_out <= _TOLERANCE * value)] = np.nan
        # A point beyond the table takes the node at its end.
        value[[0, -1]] = np.nan
        self._coefficients = quartic, f * (g1 * g1 + g2) / 6, f * g1 / 2, f, value

    def __call__(self, t: Array) -> Array:
        s = t * (1 / self._step)
        node = np.rint(s)
        s -= node
        index = (node - self._first).astype(np.intp)
        highest, *others = self._coefficients
        total = highest.take(index, mode="clip")
        for coefficient in others:
            total *= s
            total += coefficient.take(index, mode="clip", out=node)
        if (missed := np.isnan(total)).any():
            total[missed] = self._exact(t[missed])
        return total
