"""The general route to the difference or the ratio of two continuous distributions."""

import numpy as np
from scipy.special import ndtri

from exactbayes.decisions import panels
from exactbayes.decisions.scales import Points, points, position
from exactbayes.decisions.tails import Profiles
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.roots import solve_increasing

# The log of the greatest ratio that is sought.
_FARTHEST = 700.0
# Beyond this tail a density adds nothing, and a posterior by quadrature may not know it.
_FAINTEST = 1e-15


def contrast_tail(
    profiles: Profiles, pairs: Array, upper: Array, threshold: Array, ratio: Array, least: float = 0
) -> tuple[Array, Array]:
    """P(X − Y > threshold), or of X / Y where `ratio`, and roughly the density there.

    Each line of `pairs` is an X and a Y. Where `upper` is false, it is the other tail.
    A tail below `least` need not have digits of its own.
    """
    first, second = pairs.T
    factor, shift = np.where(ratio, threshold, 1)[:, None], np.where(ratio, 0, threshold)[:, None]
    scale = profiles.scale(second[:, None])
    own = profiles.positions(scale, second[:, None])[:, 0]
    # X's marks and its ends, and for a ratio the change of sign, as values of Y.
    theirs = np.column_stack(
        [profiles.marks[first, 1:-1], profiles.arms.lower[first], profiles.arms.upper[first]]
    )
    theirs = np.column_stack([(theirs - shift) / factor, np.where(ratio, 0, np.nan)])
    theirs = np.fmin(np.fmax(position(scale, theirs), own[:, :1]), own[:, -1:])
    edges = np.sort(np.concatenate([own, theirs], axis=1), axis=1)
    rounding = profiles.rounding[pairs].max(axis=1)

    def integrand(owner: Array, z: Array) -> tuple[Array, Array]:
        y = points(scale.take(owner), z)
        a, b, is_ratio = factor[owner], shift[owner], ratio[owner, None]
        # A distance from an end is kept only where the end maps to a place that floats hold.
        keeps = [(b == 0) & (a > 0) & ((a == 1) | (end == 0)) for end in (y.lower, y.upper)]
        low = np.where(keeps[0], y.log_from_lower + np.log(a), np.inf)
        high = np.where(keeps[1], y.log_from_upper + np.log(a), np.inf)
        x = np.where(keeps[0] & (y.lower == 0) & (np.abs(y.x) < 1e-200), np.exp(low), a * y.x + b)
        below, above = profiles.tails(first[owner, None], Points(x, y.lower, low, y.upper, high))
        negative = is_ratio & (y.x[:, [z.shape[1] // 2]] < 0)
        g = np.where(upper[owner, None] != negative, above, below)
        tails = profiles.tails(second[owner, None], y)
        mass, value, error = panels.stieltjes(g, *tails, rounding[owner])
        inside, density = np.minimum(below, above) > _FAINTEST, np.zeros(x.shape)
        density[inside] = profiles.arms.density(first[owner][np.nonzero(inside)[0]], x[inside])
        density *= mass * np.where(is_ratio, np.abs(y.x), 1)
        density = np.nan_to_num(density, posinf=0, neginf=0)
        values = np.column_stack([value, density.sum(axis=1), mass.sum(axis=1)])
        return values, error[:, None] * np.array([1, 0, 0])

    tail, density, total = panels.integrate(integrand, edges, least=least).T
    if not np.all(np.abs(total - 1) < 1e-10):
        raise panels.uncertified()
    return np.where(tail < 1e-280, 0, tail), density


def contrast_quantile(
    profiles: Profiles, pairs: Array, upper: Array, p: Array, ratio: Array
) -> Array:
    """The threshold at which `contrast_tail` is p."""
    arms, least = profiles.arms, float(np.minimum(p, 1 - p).min())
    # X and Y are both inside these bounds with more than probability 1 − p.
    (x_low, y_low), (x_high, y_high) = (
        arms.quantiles(side, pairs, [least / 4])[..., 0].T for side in (False, True)
    )
    corners = np.array([x_low / y_low, x_low / y_high, x_high / y_low, x_high / y_high])
    in_logs = ratio & (arms.lower[pairs] >= 0).all(axis=1)
    bounded = (y_low > 0) | (y_high < 0)

    # The search is on a scale that suits ratios of any size, and differences with heavy tails.
    middle = profiles.median[pairs]
    quartiles = [arms.quantiles(side, pairs, [0.25])[..., 0] for side in (False, True)]
    spread = np.maximum(
        np.hypot(*(quartiles[1] - quartiles[0]).T), 1e-9 * profiles.width[pairs].max(1)
    )
    unit = np.where(ratio, spread / np.abs(quartiles).max(axis=0)[:, 1], spread)
    centre = np.where(ratio, np.where(bounded, np.divide(*middle.T), 0), np.subtract(*middle.T))

    def searched(value: Array) -> Array:
        found = np.where(in_logs, np.log(value), np.arcsinh((value - centre) / unit))
        return np.clip(found, -_FARTHEST, _FARTHEST)

    low = searched(np.where(ratio, np.where(bounded, corners.min(axis=0), -np.inf), x_low - y_high))
    high = searched(np.where(ratio, np.where(bounded, corners.max(axis=0), np.inf), x_high - y_low))
    low, high = np.fmax(low, -_FARTHEST), np.fmin(high, _FARTHEST)
    span = high - low
    scale = np.minimum(0.03, 0.1 / span)

    def value_at(s: Array, k: Array) -> tuple[Array, Array]:
        v = low[k] + s * span[k]
        value = np.where(in_logs[k], np.exp(v), centre[k] + unit[k] * np.sinh(v))
        stretch = np.where(in_logs[k], value, unit[k] * np.cosh(v)) * span[k]
        return value.clip(-1e305, 1e305), stretch

    def mismatch(s: Array, k: Array) -> tuple[Array, Array]:
        value, stretch = value_at(s, k)
        tail, density = contrast_tail(profiles, pairs[k], upper[k], value, ratio[k], least)
        score = ndtri(np.clip(tail, 0, 1))
        slope = density * stretch * np.exp(score * score / 2) * np.sqrt(2 * np.pi)
        gap = np.where(upper[k], -1, 1) * (score - ndtri(p[k]))
        # The density is not certified. At a pole it could pass off a large gap as a small step.
        believable = (slope > 0) & (slope * scale[k] < 100)
        return gap, np.where(believable, slope, np.nan)

    k = np.arange(len(pairs))
    start = 0.5 + np.where(upper, 1, -1) * np.sign(0.5 - p) * np.minimum(0.3, 2 / span)
    s = solve_increasing(mismatch, start, scale, k, bounds=(0.0, 1.0))
    value = value_at(s, k)[0]
    beyond = np.abs(low + s * span) > _FARTHEST - 1e-6
    return np.where(beyond, np.where(np.abs(value) > 1, value * np.inf, 0), value)
