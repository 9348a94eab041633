"""The quick route to P(best) among many betas or gammas with few events.

It is the general route's integral, in log x. The tails are taken from the library only at the ends
of a panel, and found between them by integrating the density, which costs a twentieth as much.
What that leaves in doubt counts as the panel's error, so the tolerances are the same.
"""

import numpy as np
from numpy.polynomial import legendre

from exactbayes.decisions import panels
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.others import log_of_others
from exactbayes.decisions.shapes import Shapes
from exactbayes.errors import AccuracyError
from exactbayes.integration.adaptive import DEGREE, INTEGRATE, NODES, TO_SERIES, WEIGHTS
from exactbayes.numerics.arrays import Array

# From a panel's values to the integral on each node's left, and on its right.
_TO_LEFT = TO_SERIES @ INTEGRATE @ legendre.legvander(NODES, DEGREE + 1).T
_TO_RIGHT = _TO_LEFT[::-1, ::-1].copy()
# An arm's own chance beyond this is negligible even beside a small chance of being best.
_NEGLIGIBLE = 1e-22
# The first panels, as shares of the way from the lowest mean to each end, and between the means.
_OUTER, _INNER = np.array([1.0, 0.3, 0.1, 0.03]), np.linspace(0, 1, 7)
# The relative noise in the density and the tails of the narrowest arm that is taken.
_NOISE = 3e-11
_SUM_TOLERANCE = 1e-10


def skewed_prob_best(arms: Arms, rows: Array, top: Array, higher: bool) -> tuple[Array, Array]:
    """As `smooth_prob_best`."""
    assert arms.batch is not None
    shapes = Shapes.of(arms.batch[rows.ravel()], _NEGLIGIBLE).take(
        np.arange(rows.size).reshape(rows.shape)
    )
    low, middle, high = np.log([shapes.low.min(1), shapes.mean.min(1), shapes.high.max(1)])
    edges = np.hstack([middle + (low - middle) * _OUTER, middle + (high - middle) * _INNER])
    unit = shapes.sd.max(axis=1)

    def integrand(owner: Array, t: Array) -> tuple[Array, Array]:
        own, x, half = shapes.take(owner), np.exp(t), (t[:, -1:] - t[:, :1]) / 2
        mass = np.exp(own.log_density(x[:, None], t[:, None])) * (x * half)[:, None]
        below, above = own.tails(x[:, None, [0, -1]])
        # A peak that falls between the nodes shows as mass that is missing.
        smaller = np.minimum(below[..., 1], above[..., 0])
        rise = np.where(
            below[..., 1] == smaller, *(np.abs(np.diff(v)[..., 0]) for v in (below, above))
        )
        missing = np.maximum(np.abs(mass @ WEIGHTS - rise) - _NOISE * smaller, 0)
        doubt = panels.roughness(mass, _NOISE) / DEGREE + missing
        below = below[..., :1] + np.maximum(mass @ _TO_LEFT, 0)
        above = above[..., 1:] + np.maximum(mass @ _TO_RIGHT, 0)
        worse, better = (
            np.clip(v, 1e-305, 1) for v in ((below, above) if higher else (above, below))
        )
        log_others = log_of_others(worse, better)
        others = np.exp(log_others)
        winning = mass * others
        relative = np.minimum((doubt[..., None] / worse).sum(axis=1), 1e3)
        error = panels.roughness(winning, _NOISE) + missing * others.max(axis=-1)
        error += (winning @ (relative * WEIGHTS)[..., None])[..., 0]
        leader = np.arange(len(owner)), top[owner]
        regret = -worse[leader] * np.expm1(log_others[leader]) * x * half / unit[owner]
        loss_error = panels.roughness(regret, _NOISE)
        return np.column_stack([winning @ WEIGHTS, regret @ WEIGHTS]), np.column_stack(
            [error, loss_error]
        )

    try:
        totals = panels.integrate(integrand, edges, rows.shape[1])
    except AccuracyError:
        return np.full(rows.shape, np.nan), np.full(len(rows), np.nan)
    best, loss = totals[:, :-1], totals[:, -1] * unit[:, 0]
    is_trusted = np.abs(best.sum(axis=1) - 1) < _SUM_TOLERANCE
    return np.where(best < 1e-280, 0, best), np.where(is_trusted, loss, np.nan)
