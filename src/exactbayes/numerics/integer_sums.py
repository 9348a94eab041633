"""Sums of a smooth function over a range of integers, in time logarithmic in its length."""

from functools import cache

import numpy as np

from exactbayes.numerics.arrays import Array, Elementwise, blockwise

_NODES = 16
_LONGEST_POWER = 54


def sum_outward(function: Elementwise, start: Array, stop: Array, *rest: Array) -> Array:
    """Σ function(k, *rest) for k from `start` to `stop` inclusive, in either direction.

    Panels double in length away from both ends, and each takes the Gauss rule for sums. That is
    exact to rounding if the function has no peak or pole except at the ends of the range.
    """
    return sum_in_steps(lambda k, step, *rest: function(k + step, *rest), start, stop, *rest)


def sum_in_steps(function: Elementwise, start: Array, stop: Array, *rest: Array) -> Array:
    """The same, but each point is given as a whole number and a step from it.

    A function can then find the point's distance from a huge top without rounding it.
    """
    total: Array = blockwise(lambda *x: _sum_block(function, *x), start, stop, *rest, size=1 << 10)
    return total


@cache
def _rules() -> tuple[Array, Array]:
    """Offsets and weights for summing over 2ʲ consecutive integers, a row for each j."""
    lengths = 2.0 ** np.arange(_LONGEST_POWER)[:, None]
    k = np.arange(1, _NODES)
    # Golub and Welsch's method, with the recurrence of the discrete Chebyshev polynomials.
    jacobi = np.zeros((_LONGEST_POWER, _NODES, _NODES))
    jacobi[:, k, k - 1] = k * np.sqrt(np.maximum(lengths**2 - k**2, 0) / (16 * k**2 - 4))
    nodes, vectors = np.linalg.eigh(jacobi)
    short = lengths <= _NODES
    offsets = np.where(short, np.arange(_NODES), nodes + (lengths - 1) / 2)
    return offsets, np.where(short, 1.0, lengths * vectors[:, 0] ** 2)


def _sum_block(function: Elementwise, start: Array, stop: Array, *rest: Array) -> Array:
    shape = np.broadcast(start, stop, *rest).shape
    start, stop, *others = (array.ravel() for array in np.broadcast_arrays(start, stop, *rest))
    if not start.size:
        return np.zeros(shape)
    index, done, left = np.arange(start.size), np.zeros(start.size), np.abs(stop - start) + 1
    panels = []
    while index.size:
        power = np.frexp(np.maximum(np.minimum(done, left / 2), _NODES))[1] - 1
        length = np.minimum(2.0**power, left)
        panels.append((index, done, length, power))
        going = np.flatnonzero(left > length)
        index, done, left = index[going], (done + length)[going], (left - length)[going]
    index, done, length, power = map(np.concatenate, zip(*panels, strict=True))
    offsets, weights = _rules()
    panel, node = np.nonzero(offsets[power] < length[:, None])
    owner, rule = index[panel], power[panel]
    sign = np.sign(stop - start)[owner]
    k, step = start[owner] + sign * done[panel], sign * offsets[rule, node]
    terms = function(k, step, *(array[owner] for array in others)) * weights[rule, node]
    return np.bincount(owner, terms, start.size).reshape(shape)[()]
