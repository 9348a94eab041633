"""P(one posterior beats another), for the thousands of pairs that a boundary needs.

Two smooth densities are sampled on one even grid, and the chance is the sum of
pᵢ qⱼ (½ + Si(π(i − j))/π) (sinc quadrature). Its absolute error is about the product of their
Fourier transforms at the grid's highest frequency, which is held to 1e-12. Other pairs take a
comparison's own route.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import betainc, ndtr, sici

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.estimates import chance_to_beat
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.smooth_prob_best import checked_masses
from exactbayes.distributions import Beta, Distribution, Gamma, InverseGamma, Normal
from exactbayes.distributions.mixtures.mixture import flattened
from exactbayes.numerics.arrays import Array, blocks

_POINTS = (48, 64, 96, 160, 320, 640)
# For densities of no known kind, the grid's points and its reach in standard deviations.
_PLAIN_POINTS, _PLAIN_REACH = 64, 11.0
_VALUES_IN_CACHE = 1 << 14
_MOST_ALIASING = 1e-8
# Two components of mixtures whose weights multiply to less than this add nothing.
_FAINTEST = 1e-14


def factor_and_shift(margin: Margin, higher: bool) -> tuple[float, float]:
    """An arm must pass factor · baseline + shift."""
    threshold = margin.threshold(higher)
    return (threshold, 0.0) if margin.is_relative else (1.0, threshold)


def normal_score(
    own: Distribution, base: Distribution | float, margin: Margin, higher: bool
) -> Array:
    """The arm's mean lead, in its standard deviations."""
    factor, shift = factor_and_shift(margin, higher)
    mean, sd = (base, 0) if isinstance(base, float) else (base.mean(), base.standard_deviation())
    lead = own.mean() - factor * mean - shift
    return (lead if higher else -lead) / np.hypot(own.standard_deviation(), factor * sd)


def chance_of(
    own: Distribution, base: Distribution | float, lines: Array, margin: Margin, higher: bool
) -> Array:
    """At these places in the batches. Mixtures are taken a pair of components at a time."""
    own = _at(own, lines)
    if isinstance(base, float):
        factor, shift = factor_and_shift(margin, higher)
        return (own.ccdf if higher else own.cdf)(factor * base + shift)
    found = np.zeros(len(lines))
    for first, log in zip(*flattened(own), strict=True):
        for second, other_log in zip(*flattened(_at(base, lines)), strict=True):
            weight = np.broadcast_to(np.exp(log + other_log), len(lines))
            if (k := np.flatnonzero(weight > _FAINTEST)).size:
                found[k] += weight[k] * _of_pairs(
                    _at(first, k), _at(second, k), len(k), margin, higher
                )
    return found


def _at(dist: Distribution, lines: Array) -> Distribution:
    return dist if dist.batch_shape in ((), lines.shape) else dist[lines]


def _of_pairs(own: Any, base: Any, count: int, margin: Margin, higher: bool) -> Array:
    factor, shift = factor_and_shift(margin, higher)
    if isinstance(own, Normal):
        return ndtr(normal_score(own, base, margin, higher))
    if isinstance(own, Gamma | InverseGamma) and not shift:
        # The ratio of two gamma variables is a beta prime one.
        (a, rate), (b, other_rate) = own.parameters.values(), base.parameters.values()
        is_rate = isinstance(own, Gamma)
        other_rate = other_rate / factor if is_rate else other_rate * factor
        if higher == is_rate:
            return betainc(b, a, other_rate / (rate + other_rate))
        return betainc(a, b, rate / (rate + other_rate))
    found = np.full(count, np.nan)
    if isinstance(own, Beta) and not margin.size:
        pair = (own, base) if higher else (base, own)
        shapes = (
            np.column_stack([np.broadcast_to(x.parameters[k], count) for x in pair]) for k in "ab"
        )
        if not np.isnan(found := _of_log_odds(*shapes)).any():
            return found
    arms, pairs = Arms.side_by_side([own, base], count), np.arange(2 * count).reshape(-1, 2)
    for k in _parts(np.isnan(found), _PLAIN_POINTS):
        above = _of_densities(arms, pairs[k], factor, shift)
        found[k] = above if higher else 1 - above
    if (rough := np.isnan(found)).any():
        found[rough] = chance_to_beat(arms, pairs[rough], margin, higher)
    return found


def _parts(waiting: Array, points: int) -> list[Array]:
    lines = np.flatnonzero(waiting)
    return [lines[k] for k in blocks(len(lines), _VALUES_IN_CACHE // points)] if lines.size else []


@cache
def _is_above(points: int) -> Array:
    steps = np.arange(points)
    return 0.5 + sici(np.pi * (steps[:, None] - steps))[0] / np.pi


def _first_above(mass: Array) -> Array:
    return np.einsum("ij,ij->i", mass[:, 0] @ _is_above(mass.shape[-1]), mass[:, 1])


def _of_log_odds(a: Array, b: Array) -> Array:
    """For pairs of betas, however few the counts: their log-odds' densities have no ends.

    The tails fall as exp(−a|t|) and exp(−b|t|), and the transform as a gamma function's, which
    gives the reach for a mass of 1e-11 and the frequency for a transform of 1e-6.
    """
    mode, sd = np.log(a / b), np.sqrt(1 / a + 1 / b)
    low, high = (mode - 7 * sd - 26 / a).min(axis=1), (mode + 7 * sd + 26 / b).max(axis=1)
    needed = np.searchsorted(_POINTS, (high - low) * (5.3 / sd.min(axis=1) + 5.5) / np.pi)
    # Written about the lesser shape, so that a probability near 1 keeps its digits.
    side, few, both = np.where(a < b, 1.0, -1.0), np.minimum(a, b), a + b
    found = np.full(len(a), np.nan)
    for place in set(needed.tolist()) - {len(_POINTS)}:
        steps = np.linspace(0, 1, _POINTS[place])
        for k in _parts(needed == place, len(steps)):
            grid = low[k, None] + (high - low)[k, None] * steps
            t = (grid[:, None] - mode[k, :, None]) * side[k, :, None]
            log = few[k, :, None] * t
            log -= both[k, :, None] * np.log1p((few / both)[k, :, None] * np.expm1(t))
            mass = np.exp(np.maximum(log, -100))
            found[k] = _first_above(mass / mass.sum(axis=-1, keepdims=True))
    return found


def _of_densities(arms: Arms, pairs: Array, factor: float, shift: float) -> Array:
    """P(X > factor · Y + shift). NaN unless the grid follows both shapes and their variances."""
    mean, reach, steps = arms.mean[pairs], _PLAIN_REACH * arms.sd[pairs], np.arange(_PLAIN_POINTS)
    scale = np.array([1, factor])
    centre = scale * mean - mean[:, :1] + np.array([0, shift])
    low = (centre - scale * np.fmin(reach, mean - arms.lower[pairs])).min(axis=1, keepdims=True)
    high = (centre + scale * np.fmin(reach, arms.upper[pairs] - mean)).max(axis=1, keepdims=True)
    grid = low + (high - low) * (steps + 0.5) / _PLAIN_POINTS
    offset = (grid[:, None] - centre[..., None]) / scale[:, None]
    mass, trusted = checked_masses(arms, pairs, offset, 1.0)
    highest = np.abs(mass @ (1.0 - 2 * (steps % 2))).sum(axis=1)
    return np.where(trusted.all(axis=1) & (highest < _MOST_ALIASING), _first_above(mass), np.nan)
