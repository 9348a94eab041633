"""Pocock's boundary: one threshold for equally spaced looks, in the normal limit.

The score after k looks is a sum S of k standard normals, and a winner is named once S > c·√k. The
density of the paths that go on is carried from look to look by Gauss quadrature (Armitage,
McPherson and Rowe's recursion). The error in the rate of false winners is about 1e-10.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.secant import root_of_increasing

MOST_LOOKS = 400
# A panel's width in standard deviations of one step, and how many of them hold a sum's mass.
_PANEL, _REACH = 4.0, 7.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(14)


def require_looks(looks: object, most: int = MOST_LOOKS) -> int:
    if isinstance(looks, bool) or not isinstance(looks, int | np.integer) or not 0 < looks <= most:
        raise ModelError(f"looks = {quote(looks)}; it must be a whole number from 1 to {most:,}.")
    return int(looks)


def threshold_over_looks(looks: int, false_wins: float) -> float:
    """The threshold at which an equal arm is named the winner, at any look, only this often.

    >>> round(threshold_over_looks(5, 0.025), 4)
    0.9921
    """
    if not 0 < false_wins < 1:
        raise ModelError(f"false_wins = {quote(false_wins)}; it must be strictly between 0 and 1.")
    return _pocock(require_looks(looks), float(false_wins))


@cache
def _pocock(looks: int, false_wins: float) -> float:
    if looks == 1:
        return 1 - false_wins
    # One look needs the least boundary, and Bonferroni's inequality gives the greatest.
    least, most = -ndtri(false_wins), -ndtri(false_wins / looks)
    panels = np.arange(np.ceil((max(most, 0) + _REACH) * np.sqrt(looks) / _PANEL))
    # Nodes are distances below the boundary, so that one matrix serves every look.
    gap = _PANEL * (panels[:, None] + (_NODES + 1) / 2).ravel()
    weights = np.tile(_WEIGHTS, len(panels)) * _PANEL / 2
    apart = np.abs(gap[:, None] - gap)
    step = np.where(apart < 2 * _REACH, np.exp(-apart * apart / 2), 0) / np.sqrt(2 * np.pi)

    def shortfall(c: Array) -> Array:
        density = np.exp(-((c[:, None] - gap) ** 2) / 2) / np.sqrt(2 * np.pi)
        wins = ndtr(-c)
        for k in range(1, looks):
            rise, mass = c[:, None] * (np.sqrt(k + 1) - np.sqrt(k)), density * weights
            wins += (mass * ndtr(-gap - rise)).sum(axis=1)
            # The kernel shifted by the boundary's rise is the plain one, tilted on both sides.
            tilt = np.exp(np.minimum(rise * gap, 300))
            density = (mass / tilt) @ step * tilt * np.exp(-rise * rise / 2)
        return ndtri(false_wins) - ndtri(wins)

    start = np.array([(least + most) / 2])
    return float(ndtr(root_of_increasing(shortfall, start, bounds=(least, most))[0]))
