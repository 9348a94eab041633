"""The quick rule for a smooth integrand with one peak: centre it, and use the trapezoid rule.

Newton's method finds the peak's centre c and width w. The rule is then applied in t, where
u = c + w·a·sinh(t / a), which is linear across the bulk and reaches exponential tails in a few more
nodes. For an analytic integrand the error is its Fourier transform at the sampling frequency, and
falls at least exponentially with that frequency (Trefethen and Weideman, 2014). The samples give
the transform at a share f < ½ of that frequency, so the error is about that to the power 1 / f.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.integration.kernels import Estimate
from exactbayes.integration.scan import Integrand
from exactbayes.numerics.arrays import Floats, Indices, blocks

_TOLERANCE = 5e-10
# The transform of a symmetric peak passes through 0, so one frequency would not do.
_FREQUENCIES = np.array([0.45, 0.485])
# The last node on each side must hold less than this share of the mass.
_END_SHARE = 1e-12
_MOST_NEWTON_STEPS = 8
_STENCIL = np.array([-1.0, 0.0, 1.0])
_POINTS_AT_A_TIME = 1 << 15


class _Rule(NamedTuple):
    step: float
    # The a above.
    stretch: float
    nodes_on_each_side: int

    def nodes(self, shift: float) -> tuple[Floats, Floats]:
        """In widths from the centre, with the logs of their weights."""
        count = self.nodes_on_each_side
        t = (np.arange(-count, count + 1) + shift) * (self.step / self.stretch)
        return self.stretch * np.sinh(t), np.log(self.step * np.cosh(t))

    def measures(self) -> Floats:
        """From the terms to their sum, and to the two parts of their Fourier transform."""
        phase = 2 * np.pi * np.outer(np.arange(2 * self.nodes_on_each_side + 1), _FREQUENCIES)
        return np.column_stack([np.ones(len(phase)), np.cos(phase), np.sin(phase)])


# They reach 8.5, 22, 37 and 107 widths. The first serves a nearly normal peak, and the second the
# log of a gamma variable of shape 2.
_RULES = (_Rule(0.6, 7.0, 12), _Rule(0.4, 4.0, 24), _Rule(0.25, 2.5, 34), _Rule(0.2, 3.0, 64))
_MEASURES = [rule.measures() for rule in _RULES]


class Peaks(NamedTuple):
    """For each line. The centre is NaN where the rule is not to be used, or has failed."""

    centre: Floats
    log_width: Floats
    # The position of the smallest rule that is likely to serve.
    rule: Indices


class Nodes(NamedTuple):
    line: Indices
    u: Floats
    # The log of each node's mass.
    log: Floats


def trapezoid(
    integrand: Integrand,
    guess: Peaks,
    is_checked: bool,
    nodes: list[Nodes] | None = None,
    shift: float = 0.0,
) -> tuple[Estimate, Peaks]:
    """Each line's log mass, or NaN, and its peak. Its nodes, moved `shift` steps, join `nodes`."""
    centre, width = _centred(integrand, guess)
    rule = guess.rule.copy()
    found = Estimate(np.full(centre.size, np.nan), np.zeros(centre.size))
    for position, measures in enumerate(_MEASURES):
        waiting = np.flatnonzero((rule == position) & ~np.isnan(centre))
        if not waiting.size:
            continue
        offsets, log_weights = _RULES[position].nodes(shift)
        for block in blocks(waiting.size, _POINTS_AT_A_TIME // offsets.size):
            line = waiting[block]
            u = centre[line, None] + width[line, None] * offsets
            log, noise = integrand(line, u, is_checked)
            log = log + log_weights
            top = log[:, offsets.size // 2]
            terms = np.exp(log - top[:, None])
            total, parts = (sums := measures.T @ terms.T)[0], sums[1:].reshape(2, 2, -1)
            error = ((np.hypot(*parts) / total) ** (1 / _FREQUENCIES[:, None])).max(axis=0)
            noise = np.einsum("lk,lk->l", terms, np.where(terms > 0, noise, 0)) / total
            # The nodes are rounded, by as much as the floats near u are spaced.
            noise += 2e-16 * np.abs(centre[line]) / width[line]
            is_good = (error < _TOLERANCE) & (terms[:, 0] + terms[:, -1] < _END_SHARE * total)
            is_good &= noise < 0.1
            found.log[line] = np.where(is_good, top + np.log(total * width[line]), np.nan)
            found.noise[line] = noise + error
            rule[line] += ~is_good
            if nodes is not None:
                by_node = Nodes(np.broadcast_to(line[:, None], u.shape), u, log)
                nodes.append(Nodes._make(x[is_good].ravel() for x in by_node))
    return found, Peaks(np.where(np.isnan(found.log), np.nan, centre), np.log(width), rule)


def _centred(integrand: Integrand, guess: Peaks) -> tuple[Floats, Floats]:
    """Each peak's centre and width, by Newton's method with differences across one width."""
    centre, width = guess.centre.copy(), np.exp(guess.log_width)
    line = np.flatnonzero(~np.isnan(centre))
    for _ in range(_MOST_NEWTON_STEPS):
        if not line.size:
            return centre, width
        own = width[line]
        left, middle, right = integrand(
            line, centre[line, None] + own[:, None] * _STENCIL, False
        ).log.T
        curvature = np.maximum(2 * middle - left - right, 1e-2)
        step, scale = (right - left) / (2 * curvature), np.maximum(curvature**-0.5, 0.1)
        centre[line] += own * step.clip(-100, 100)
        width[line] = own * scale
        is_settled = (np.abs(step) < 1.5 * scale) & (scale > 0.7) & (scale < 1.4)
        line = line[~is_settled & ~np.isnan(step)]
    centre[line] = np.nan
    return centre, width
