"""Tail probabilities of a variate, to full relative accuracy however small they are."""

from functools import partial

import numpy as np
from numpy.polynomial.legendre import leggauss

from exactbayes.numerics.arrays import Array, blockwise, choose, mend, where
from exactbayes.numerics.variates import TINY, Variate

# The quadrature stops where the log density has dropped this far: e⁻⁴⁵ is below rounding.
_DROP = 45.0
_NODES, _WEIGHTS = leggauss(32)
# The exponential of anything below this is 0.
_UNDERFLOW = -746.0


def tail(variate: Variate, upper: bool, t: Array, *shapes: Array) -> Array:
    """P(T > t) if `upper`, else P(T < t)."""

    def integrated(t: Array, *shapes: Array) -> Array:
        # A log-concave tail holds less than the exponential one that touches it.
        bound = variate.log_density(t, *shapes) - np.log(np.abs(variate.slope(t, *shapes)))
        outer = mend(bound, ~(bound < _UNDERFLOW), partial(_log_outer_tail, variate), t, *shapes)
        return where(np.signbit(t) != upper, np.exp(outer), -np.expm1(outer))

    def from_library(t: Array, *shapes: Array) -> Array:
        found = variate.library_tail(upper, t, *shapes)
        return mend(found, ~(found > TINY), integrated, t, *shapes)

    return choose(variate.is_large(*shapes), integrated, from_library, t, *shapes)


def log_tail(variate: Variate, upper: bool, t: Array, *shapes: Array) -> Array:
    """log P(T > t) if `upper`, else log P(T < t)."""

    def integrated(t: Array, *shapes: Array) -> Array:
        outer = _log_outer_tail(variate, t, *shapes)
        return where(np.signbit(t) != upper, outer, np.log(-np.expm1(outer)))

    def from_library(t: Array, *shapes: Array) -> Array:
        found = variate.library_tail(upper, t, *shapes)
        return mend(np.log(found), ~(found > TINY), integrated, t, *shapes)

    return choose(variate.is_large(*shapes), integrated, from_library, t, *shapes)


def _log_outer_tail(variate: Variate, t: Array, *shapes: Array) -> Array:
    return blockwise(partial(_integrate_outward, variate), t, *shapes, size=1 << 11)


def _integrate_outward(variate: Variate, t: Array, *shapes: Array) -> Array:
    """Integrate from t away from the mode.

    For large shapes, and for any shapes far out, the log density is close to a parabola over the
    range that matters, so one fixed rule is enough.
    """
    slope, curvature = np.abs(variate.slope(t, *shapes)), variate.curvature(t, *shapes)
    half_range = _DROP / (slope + np.hypot(slope, np.sqrt(2 * _DROP * curvature)))
    fall = variate.fall(t, *shapes)
    nodes = t[..., None] + np.copysign(half_range, t)[..., None] * (_NODES + 1)
    drop = variate.fall(nodes, *(shape[..., None] for shape in shapes)) - fall[..., None]
    # Rounding in a huge fall swamps the drop; the integral is then close to 1 / slope.
    # It is exactly that where the log density is straight, and a tiny shape needs every digit.
    is_curved = (fall < 1e9) & (curvature > 1e-17 * slope * slope)
    area = np.where(is_curved, half_range * (np.exp(-drop) * _WEIGHTS).sum(axis=-1), 1 / slope)
    return np.where(fall < np.inf, variate.log_peak(*shapes) - fall + np.log(area), -np.inf)
