"""Close in on a change or a peak, many points at a time, since each call of a function is dear."""

from typing import NamedTuple

import numpy as np

from exactbayes.numerics.arrays import Array, Elementwise

_MOST_ROUNDS = 40
# A few brackets are cut finely, to save calls. Many are cut coarsely, to save points.
_FINE_SECTIONS, _COARSE_SECTIONS, _MANY_BRACKETS = np.linspace(0, 1, 65), np.linspace(0, 1, 5), 50
_HALF_SECTIONS = np.linspace(0, 1, 9)
_GOLDEN_SHARE = (3 - 5**0.5) / 2


def first_change(test: Elementwise, low: Array, high: Array) -> tuple[Array, Array]:
    """Neighbouring floats between which `test` turns true. It gets a row of points per bracket."""
    rows = np.arange(low.size)
    sections = _COARSE_SECTIONS if low.size > _MANY_BRACKETS else _FINE_SECTIONS
    for _ in range(_MOST_ROUNDS):
        if np.all(np.nextafter(low, high) == high):
            break
        grid = low[:, None] + (high - low)[:, None] * sections
        grid[:, -1] = high
        passed = test(grid)
        passed[:, 0], passed[:, -1] = False, True
        first = passed.argmax(axis=1)
        low, high = grid[rows, first - 1], grid[rows, first]
    return low, high


class Peaks(NamedTuple):
    tops: Array
    # Tops that stayed sharp down to neighbouring floats: poles and jumps.
    sharp: Array
    visited: Array


def climb(height: Elementwise, left: Array, top: Array, right: Array, flat: float) -> Peaks:
    """Narrow each bracket until its top is within `flat` of both neighbours."""
    tops, sharp, visited = [top[:0]], [top[:0]], [top[:0]]
    for _ in range(_MOST_ROUNDS):
        if not top.size:
            break
        before = top[:, None] - (top - left)[:, None] * _HALF_SECTIONS[:0:-1]
        grid = np.hstack([before, top[:, None] + (right - top)[:, None] * _HALF_SECTIONS])
        values = height(grid.ravel()).reshape(grid.shape)
        values[np.isnan(values)] = -np.inf
        visited.append(grid.ravel())
        rows, best = np.arange(top.size), values[:, 1:-1].argmax(axis=1) + 1
        at_resolution = np.maximum(top - left, right - top) <= 4 * np.spacing(np.abs(top))
        left, top, right = (grid[rows, best + step] for step in (-1, 0, 1))
        drop = values[rows, best] - np.minimum(values[rows, best - 1], values[rows, best + 1])
        settled, pole = drop <= flat, np.isposinf(values[rows, best])
        done = settled | pole | at_resolution
        tops.append(top[done])
        sharp.append(top[done & ~settled])
        left, top, right = left[~done], top[~done], right[~done]
    return Peaks(np.concatenate([*tops, top]), np.concatenate(sharp), np.concatenate(visited))


def golden_climb(height: Elementwise, left: Array, top: Array, right: Array) -> tuple[Array, Array]:
    """The top of each of many smooth peaks and its height, for one point a peak in each round."""
    best = height(top)
    for _ in range(_MOST_ROUNDS):
        trial = top + _GOLDEN_SHARE * (np.where(right - top > top - left, right, left) - top)
        is_higher = (value := height(trial)) > best
        top, beaten = np.where(is_higher, trial, top), np.where(is_higher, top, trial)
        left, right = np.where(beaten < top, beaten, left), np.where(beaten > top, beaten, right)
        best = np.where(is_higher, value, best)
    return top, best


def local_peaks(values: Array, rise: float) -> Array:
    """The positions that are no lower than either neighbour, and `rise` above one of them."""
    middle, left, right = values[1:-1], values[:-2], values[2:]
    highest = (middle > left) & (middle >= right)
    return np.flatnonzero(highest & (middle - np.minimum(left, right) > rise)) + 1


def beside(flags: Array) -> Array:
    """Whether either neighbour of each position is flagged."""
    found = np.zeros_like(flags)
    found[1:] = flags[:-1]
    found[:-1] |= flags[1:]
    return found
