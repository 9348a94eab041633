"""The quick route to a difference or a ratio of betas or gammas with few events.

Their densities have a pole or a corner at 0, which a Fourier series cannot follow. By parts,

    P(X ≤ rY + d) = F(r·y₀ + d) + ∫ r f(ry + d) P(Y > y) dy,

where f and F are X's, and Y is all but surely above y₀. For d ≥ 0 the integrand is analytic in
log y, so Gauss panels in log y hold about 1e-11, and a Newton step costs one density at each node.
A pair is left as NaN unless the panels give back the known masses of both arms.
"""

import numpy as np
from scipy import special

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.shapes import Shapes
from exactbayes.decisions.smooth_prob_best import NODES, ORDER, TO_RIGHT, VALUES_IN_CACHE, WEIGHTS
from exactbayes.numerics.arrays import Array, blocks, in_threads

# What is left out at each end of an arm.
_NEGLIGIBLE = 1e-12
# Even panels have this width in standard deviations, and those of an exponential tail the second.
_PANEL, _TAIL_PANEL, _MOST_PANELS = 3.5, 9.0, 256
# The first of them is cut at these depths in log y.
_DEPTHS = np.array([np.inf, 32.0, 20.0, 14.0, 10.0, 6.5, 3.5, 1.5])
_CHECKSUM_TOLERANCE = 1e-10
# The error is absolute, which below this would cost a probability its digits.
_SMALLEST_TAIL = 1e-4
_MOST_STEPS = 12
# Newton's method doubles the digits, so a step this small is the last one needed.
_LAST_STEP = 3e-6


def skewed_contrasts(arms: Arms, pairs: Array, tail: float, margin: Margin, higher: bool) -> Array:
    """As `estimates.contrasts`."""
    used, places = np.unique(pairs, return_inverse=True)
    assert arms.batch is not None
    dist, pairs = arms.batch[used], places.reshape(-1, 2)
    shapes, found = Shapes.of(dist, _NEGLIGIBLE), np.full((len(pairs), 7), np.nan)
    levels = np.array([tail, 1 - tail, 0.5])
    ends = np.column_stack([dist.icdf(tail), dist.iccdf(tail), dist.median()])[pairs]

    def solved(swap: Array, start: Array, is_ratio: bool, target: Array | None = None) -> Array:
        """With a column for each problem. Where `swap` holds, Y and X change places."""
        x, y = (np.where(swap, pairs[:, [1 - k]], pairs[:, [k]]).ravel() for k in (0, 1))
        goal = None if target is None else np.where(swap, 1 - target, target).ravel()
        value = _solved(shapes.take(x), shapes.take(y), start.ravel(), is_ratio, goal)
        value = value.reshape(swap.shape)
        return np.where(swap, 1 - value, value) if target is None else value

    # A ratio is integrated over the arm with more events, which is the narrower in logs.
    swap, one = np.greater(*shapes.a[pairs.T]), np.ones((len(pairs), 1))
    below = at_zero = solved(swap, one, True)
    if margin.is_relative:
        below = solved(swap, margin.threshold(higher) ** np.where(swap, -1, one), True)
    elif margin.size:
        below = solved(one * margin.threshold(higher) < 0, one * abs(margin.size), False)
    chance = (1 - below if higher else below)[:, 0]
    found[:, 0] = np.where(chance < _SMALLEST_TAIL, np.nan, np.minimum(chance, 1))
    if tail >= _SMALLEST_TAIL:
        swap = swap.repeat(3, axis=1)
        ratios = solved(
            swap, np.exp(np.where(swap, -1, 1) * _recovered(np.log(ends))), True, levels
        )
        found[:, 4:] = np.where(swap, 1 / ratios, ratios) - 1
        guess, swap = _recovered(ends), at_zero > levels
        start = np.maximum(np.where(swap, -guess, guess), 1e-3 * (guess[:, 1:2] - guess[:, :1]))
        is_zero = np.abs(at_zero - levels) < _CHECKSUM_TOLERANCE / 10
        sizes = solved(swap, np.where(is_zero | np.isnan(at_zero), np.nan, start), False, levels)
        found[:, 1:4] = np.where(is_zero, 0, np.where(swap, -sizes, sizes))
    return found


def _recovered(ends: Array) -> Array:
    """Roughly the quantiles of a difference, from its parts' (Zou and Donner's MOVER)."""
    x, y = (ends - ends[..., 2:]).transpose(1, 0, 2)
    reach = np.hypot(x, y[:, [1, 0, 2]]) * np.array([-1, 1, 0])
    return ends[:, 0, 2:] - ends[:, 1, 2:] + reach


def _solved(x: Shapes, y: Shapes, at: Array, is_ratio: bool, target: Array | None) -> Array:
    """P(X / Y ≤ at) or P(X − Y ≤ at); or, starting from `at`, where that equals `target`."""
    # A shift only brings X nearer to 0, so nothing of it lies beyond its own top.
    top = y.high if is_ratio else np.maximum(np.minimum(x.high, y.high), y.low)
    x_panel, y_panel = (v.sd * np.maximum(_PANEL, _TAIL_PANEL / np.sqrt(v.a)) for v in (x, y))
    needed = ((top - y.low) / (y_panel if is_ratio else np.minimum(x_panel, y_panel)))[:, 0]
    found = np.full(len(at), np.nan)

    def solve(job: tuple[Array, int]) -> None:
        k, count = job
        goal = None if target is None else target[k]
        found[k] = _on_panels(x.take(k), y.take(k), top[k], count, at[k], is_ratio, goal)

    for fineness in (1, 3):
        panels = np.ceil(2 ** (np.ceil(2 * np.log2(fineness * np.maximum(needed, 2))) / 2))
        waiting = np.isnan(found) & ~np.isnan(at) & (panels <= _MOST_PANELS)
        jobs = [
            (alike[block], count)
            for count in map(int, set(panels[waiting].tolist()))
            for alike in [np.flatnonzero(waiting & (panels == count))]
            for block in blocks(len(alike), VALUES_IN_CACHE // ((count + len(_DEPTHS)) * ORDER))
        ]
        if jobs:
            list(in_threads(solve, jobs))
    return found


def _on_panels(
    x: Shapes, y: Shapes, top: Array, count: int, at: Array, is_ratio: bool, target: Array | None
) -> Array:
    even = np.log(y.low + (top - y.low) * (np.arange(1, count + 1) / count))
    graded = np.maximum(even[:, :1] - _DEPTHS, np.log(y.low))
    graded = graded[:, max(np.count_nonzero((graded == graded[:, :1]).all(axis=0)) - 1, 0) :]
    edges = np.concatenate([graded, even], axis=1)[..., None]
    half = np.diff(edges, axis=1) / 2
    log_y = (edges[:, :-1] + half * (NODES + 1)).reshape(len(at), -1)
    nodes = np.exp(log_y)
    width = nodes * (half * WEIGHTS).reshape(nodes.shape)
    mass = np.exp(y.log_density(nodes, log_y)) * width
    by_panel, beyond = mass.reshape(len(at), -1, ORDER), 1 - y.cdf(top)
    totals = np.cumsum((by_panel @ np.ones(ORDER))[:, ::-1], axis=1)[:, ::-1] + beyond
    above = by_panel @ TO_RIGHT + np.concatenate([totals[:, 1:], beyond], axis=1)[..., None]
    # Against X's density, these give the integral, its slope, and X's own mass.
    weights = np.stack([above.reshape(nodes.shape) * width, mass * nodes**is_ratio, width], axis=1)

    found, k = np.full(len(at), np.nan), np.arange(len(at))
    at, ends = at[:, None], np.concatenate([y.low, top], axis=1)
    is_sound = np.abs(totals[:, 0] - 1) < _CHECKSUM_TOLERANCE
    for _ in range(_MOST_STEPS):
        points = nodes * at if is_ratio else nodes + at
        density = np.exp(x.log_density(points, log_y + np.log(at) if is_ratio else np.log(points)))
        integral, slope, own = (weights @ density[..., None])[..., 0].T * at[:, 0] ** is_ratio
        first, last = x.cdf(ends * at if is_ratio else ends + at).T
        is_trusted = is_sound[k] & (np.abs(first + own - last) < _CHECKSUM_TOLERANCE)
        if target is None:
            return np.where(is_trusted, first + integral, np.nan)
        # The normal score is nearly a straight line, in a difference or in the log of a ratio.
        score = special.ndtri(np.clip(first + integral, 1e-12, 1 - 1e-12))
        gap = score - special.ndtri(target[k])
        step = (gap / (slope * np.exp(score * score / 2) * np.sqrt(2 * np.pi)))[:, None]
        # Beside a pole at 0 the slope changes quickly, unless the step is small beside `at`.
        bend = np.abs(gap) if is_ratio else np.maximum(np.abs(gap), np.abs(step / at)[:, 0])
        is_done = np.abs(gap) * bend < _LAST_STEP**2
        at = at * np.exp(-step.clip(-3, 3)) if is_ratio else np.maximum(at - step, at / 16)
        found[k[is_done]] = np.where(is_trusted, at[:, 0], np.nan)[is_done]
        if is_done.all():
            break
        if is_done.any():
            k, at, ends, nodes, log_y, weights = (
                v[~is_done] for v in (k, at, ends, nodes, log_y, weights)
            )
            x = x.take(~is_done)
    return found
