"""The general route to P(best) and the expected loss, for any continuous distributions."""

import numpy as np

from exactbayes.decisions import panels
from exactbayes.decisions.others import log_of_others
from exactbayes.decisions.scales import Points, points
from exactbayes.decisions.tails import Profiles
from exactbayes.integration.adaptive import WEIGHTS
from exactbayes.numerics.arrays import Array

_SUM_TOLERANCE = 1e-9


def prob_best(
    profiles: Profiles, rows: Array, top: Array, higher: bool, has_loss: Array
) -> tuple[Array, Array]:
    """P(best) for each of `rows`, an experiment to a line, and the loss of the arm at `top`."""
    scale = profiles.scale(rows)
    edges = _edges(profiles.positions(scale, rows), top, higher)
    rounding = profiles.rounding[rows].max(axis=1)
    # The loss is integrated in units of the widest arm, so that its tolerance has no units.
    unit = np.clip(profiles.width[rows].max(axis=1), 1e-200, 1e100)

    def integrand(owner: Array, z: Array) -> tuple[Array, Array]:
        lines = scale.take(owner)
        at, stretch = points(lines, z), np.exp(lines.log_jacobian(z))
        below, above = profiles.tails(rows[owner, :, None], Points(*(x[:, None] for x in at)))
        worse, better = (below, above) if higher else (above, below)
        log_others = log_of_others(worse, better)
        _, best, error = panels.stieltjes(np.exp(log_others), below, above, rounding[owner, None])
        leader = np.arange(len(owner)), top[owner]
        regret = -worse[leader] * np.expm1(log_others[leader]) * stretch / unit[owner, None]
        regret[~has_loss[owner]] = 0
        half = (z[:, -1] - z[:, 0]) / 2
        loss = regret @ WEIGHTS * half
        for end, next_to in ((0, 1), (-1, -2)):
            outermost = z[:, end] == edges[owner, end]
            loss += np.where(outermost, _beyond(regret[:, [end, next_to]], z[:, [end, next_to]]), 0)
        loss_error = panels.roughness(regret, rounding[owner]) * half
        return np.column_stack([best, loss]), np.column_stack([error, loss_error])

    totals = panels.integrate(integrand, edges, rows.shape[1])
    best = totals[:, :-1]
    if not np.all(np.abs(best.sum(axis=1) - 1) <= _SUM_TOLERANCE + rounding**2):
        raise panels.uncertified()
    return np.where(best < 1e-280, 0, best), np.maximum(totals[:, -1], 0) * unit


def _edges(marks: Array, top: Array, higher: bool) -> Array:
    """Where panels start. Nothing counts on the side where the leading arm is sure to be better."""
    leader = marks[np.arange(len(marks)), top]
    low = leader[:, :1] if higher else marks[..., 0].min(axis=1, keepdims=True)
    high = marks[..., -1].max(axis=1, keepdims=True) if higher else leader[:, -1:]
    inner = marks[..., 1:-1]
    # Rounding each mark to its own arm's scale lets arms that are alike share their edges.
    gaps = np.minimum(inner - marks[..., :-2], marks[..., 2:] - inner)
    step = 2 ** np.floor(np.log2(np.maximum(gaps, 1e-300)))
    inner = np.where(gaps > 0, np.round(inner / step) * step, inner).reshape(len(marks), -1)
    return np.sort(np.concatenate([low, np.clip(inner, low, high), high], axis=1), axis=1)


def _beyond(values: Array, z: Array) -> Array:
    """The integral past the last node, of a tail so heavy that floats end before it does."""
    decay = np.log(values[:, 1] / values[:, 0]) / np.abs(z[:, 1] - z[:, 0])
    return np.where((values[:, 0] > 0) & (decay > 0), values[:, 0] / decay, 0)
