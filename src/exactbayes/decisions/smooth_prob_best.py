"""The quick route to P(best): bell-shaped densities, integrated on one grid for each experiment.

Nothing is assumed. An experiment is left as NaN, for the general route, unless the grid gives back
each arm's known variance, the probabilities sum to 1, and the small ones have their own digits.
"""

from functools import cache

import numpy as np
from numpy.polynomial import legendre

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.others import log_of_others
from exactbayes.numerics.arrays import Array, blocks, in_threads

ORDER = 16
NODES, WEIGHTS = legendre.leggauss(ORDER)
_TO_SERIES = np.linalg.inv(legendre.legvander(NODES, ORDER - 1)).T
_BASIS = legendre.legvander(NODES, ORDER).T
# From the masses at a panel's nodes to the mass on each node's left.
TO_LEFT = _TO_SERIES @ legendre.legint(np.eye(ORDER), lbnd=-1).T @ _BASIS / WEIGHTS[:, None]
TO_RIGHT = TO_LEFT[::-1, ::-1].copy()
_TO_LAST_TERMS = _TO_SERIES[:, -2:] / WEIGHTS[:, None] / ORDER

# How far a grid reaches, and the width of a panel, in standard deviations.
_ATTEMPTS = ((9.0, 2.6), (18.0, 1.0))
_MOST_PANELS = 512
_MOST_VALUES = 1 << 23
VALUES_IN_CACHE = 1 << 15

CHECKSUM_TOLERANCE = 1e-10
_RELATIVE_TOLERANCE = 1e-6


def smooth_prob_best(
    arms: Arms, rows: Array, top: Array, higher: bool, shift: Array
) -> tuple[Array, Array]:
    """P(best) for each of `rows`, an experiment to a line, and the loss of the arm at `top`.

    `shift` is added to the arms of each column.
    """
    best, loss = np.full(rows.shape, np.nan), np.full(len(rows), np.nan)
    # Measured from the first arm, so that a large common location costs no digits.
    mean, sd = arms.mean[rows], arms.sd[rows]
    below, above = mean - arms.lower[rows], arms.upper[rows] - mean
    centre = mean - mean[:, :1] + shift
    least, most = (centre - below).min(axis=1), (centre + above).max(axis=1)

    def solve(job: tuple[Array, int, Array, Array, Array]) -> None:
        k, count, low, high, ends = job
        nodes, width = _grid(count, low, high, ends)
        offset = nodes[:, None] - centre[k, :, None]
        best[k], loss[k] = _on_grid(arms, rows[k], top[k], higher, offset, width, ends)

    for reach, panel_width in _ATTEMPTS:
        # A near end of the support skews a density towards the other side.
        skew, spare = reach * reach / 2.7 * sd * sd, 5 * sd.max(axis=1, keepdims=True)
        low = (centre - np.maximum(reach * sd + skew / above, spare)).min(axis=1)
        high = (centre + np.maximum(reach * sd + skew / below, spare)).max(axis=1)
        ends = (low <= least) + 2 * (high >= most)
        low, high = np.maximum(low, least), np.minimum(high, most)
        needed = (high - low) / (panel_width * sd.min(axis=1))
        panels = np.ceil(2 ** (np.ceil(2 * np.log2(needed)) / 2))
        affordable = min(_MOST_PANELS, _MOST_VALUES / ORDER / rows.shape[1])
        waiting = np.isnan(loss) & (panels <= affordable)

        jobs = [
            (k, count, low[k], high[k], ends[k])
            for count in map(int, set(panels[waiting].tolist()))
            for alike in [np.flatnonzero(waiting & (panels == count))]
            for block in blocks(len(alike), VALUES_IN_CACHE // (count * rows.shape[1] * ORDER) + 1)
            for k in [alike[block]]
        ]
        if jobs:
            list(in_threads(solve, jobs))
        if not np.isnan(loss).any():
            break
    return best, loss


def _grid(panels: int, low: Array, high: Array, ends: Array) -> tuple[Array, Array]:
    """Nodes and weights. The two bits of `ends` say which of the support's ends the grid meets."""
    nodes, weights = _unit_grids(panels)
    span = (high - low)[:, None]
    return low[:, None] + span * nodes[ends], span * weights[ends]


@cache
def _unit_grids(panels: int) -> tuple[Array, Array]:
    """Near an end of the support x goes as u², which makes √x a polynomial."""
    u = ((np.arange(panels)[:, None] + (NODES + 1) / 2) / panels).ravel()
    nodes = np.array([u, u * u, u * (2 - u), u * u * (3 - 2 * u)])
    slopes = np.array([u**0, 2 * u, 2 - 2 * u, 6 * u * (1 - u)])
    return nodes, slopes * np.tile(WEIGHTS, panels) / (2 * panels)


def _on_grid(
    arms: Arms, rows: Array, top: Array, higher: bool, offset: Array, width: Array, ends: Array
) -> tuple[Array, Array]:
    mass, trusted = checked_masses(arms, rows, offset, width[:, None])
    by_panel = mass.reshape(*rows.shape, -1, ORDER)
    in_panel = by_panel @ np.ones(ORDER)
    left, right = by_panel @ TO_LEFT, by_panel @ TO_RIGHT
    left[:, :, 1:] += np.cumsum(in_panel[..., :-1], axis=-1)[..., None]
    right[:, :, :-1] += np.cumsum(in_panel[..., :0:-1], axis=-1)[..., ::-1, None]
    worse, better = (np.maximum(x, 1e-305) for x in ((left, right) if higher else (right, left)))
    log_others = log_of_others(worse, better)
    winning = by_panel * np.exp(log_others)
    won = winning @ np.ones(ORDER)
    best = won.sum(axis=-1)
    leader = np.arange(len(rows)), top
    regret = worse[leader] * np.expm1(log_others[leader])
    loss = -(regret.reshape(width.shape) * width).sum(axis=-1)

    trusted = trusted.all(axis=1) & (np.abs(best.sum(axis=1) - 1) < CHECKSUM_TOLERANCE / 10)
    roughness = np.abs(by_panel @ _TO_LAST_TERMS) @ np.ones((2, 1))
    doubt = np.minimum((roughness / worse).sum(axis=1, keepdims=True), 1)
    doubt[ends & 1 == 0, :, 0] = doubt[ends & 2 == 0, :, -1] = 1
    error = (winning * doubt).reshape(mass.shape).sum(axis=-1)
    trusted &= (error <= _RELATIVE_TOLERANCE * best + 1e-290).all(axis=1)
    return np.where(best < 1e-290, 0, best), np.where(trusted, loss, np.nan)


def checked_masses(arms: Arms, rows: Array, offset: Array, width: Array) -> tuple[Array, Array]:
    """Each arm's mass at these offsets from its mean, and whether that has the right variance."""
    log = arms.log_shape(rows, offset)
    mass = np.exp(np.fmax(log - np.fmax.reduce(log, axis=-1, keepdims=True), -np.inf)) * width
    mass /= mass.sum(axis=-1, keepdims=True)
    variance = np.einsum("...k,...k,...k->...", mass, offset, offset)
    return mass, np.abs(variance / arms.sd[rows] ** 2 - 1) < CHECKSUM_TOLERANCE
