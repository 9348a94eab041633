"""The quick route to intervals for a difference or a ratio: convolution by Fourier series.

A pair is left as NaN, for the general route, unless its grid gives back both known variances and
the series has died away, both in frequency and at the edges of its window.
"""

import numpy as np
from scipy.special import ndtri

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.smooth_contest import CHECKSUM_TOLERANCE, checked_masses
from exactbayes.numerics.arrays import Array, blocks, in_threads

# The number of points, and the half-width of the window in standard deviations of the result.
_ATTEMPTS = ((64, 8.5), (256, 16.0), (4096, 36.0))
_VALUES_IN_CACHE = 1 << 15
_MOST_STEPS = 6
# The series has an absolute error, which further out would move a quantile.
_SMALLEST_TAIL = 1e-4


def smooth_interval(arms: Arms, pairs: Array, tail: float, ratio: bool) -> Array:
    """The two quantiles of first − second, or of first / second − 1, for each line of `pairs`."""
    ends = np.full(pairs.shape, np.nan)
    mean, sd = arms.mean[pairs], arms.sd[pairs]
    spread = np.hypot(*(sd / mean if ratio else sd).T)
    possible = np.isfinite(spread) & (tail >= _SMALLEST_TAIL)
    if ratio:
        possible &= mean[:, 0] / mean[:, 1] > 0
    for size, reach in _ATTEMPTS:
        waiting = np.flatnonzero(possible & np.isnan(ends[:, 0]))
        if not waiting.size:
            break

        def solve(k: Array, size: int = size, reach: float = reach) -> None:
            window = reach * spread[k, None]
            grid = (window * np.fft.fftfreq(size, 0.5))[:, None]
            if ratio:
                growth = np.expm1(grid)
                masses = checked_masses(arms, pairs[k], mean[k, :, None] * growth, np.exp(grid))
            else:
                masses = checked_masses(arms, pairs[k], grid.repeat(2, axis=1), np.ones(1))
            ends[k] = _angles(*masses, tail, np.pi / reach) * (window / np.pi)

        step = _VALUES_IN_CACHE // (2 * size)
        list(in_threads(solve, [waiting[block] for block in blocks(len(waiting), step)]))
    gap = mean[:, :1] - mean[:, 1:]
    return gap / mean[:, 1:] + mean[:, :1] / mean[:, 1:] * np.expm1(ends) if ratio else gap + ends


def _angles(mass: Array, trusted: Array, tail: float, spread: float) -> Array:
    """The quantiles, in a window that runs from −π to π."""
    transform = np.fft.rfft(mass)[..., 1:]
    series = transform[:, 0] * transform[:, 1].conj()
    order = np.arange(1, series.shape[1] + 1)
    at_edge = series * (1 - 2 * (order % 2))
    residue = np.abs(0.5 + at_edge.real.sum(axis=1)) + np.abs(series[:, -2:]).sum(axis=1)
    trusted = trusted.all(axis=1) & (residue < CHECKSUM_TOLERANCE)
    result = np.full((len(mass), 2), np.nan)
    if not trusted.any():
        return result
    terms = np.stack([series[trusted] / order, series[trusted]], axis=-1)
    start = np.pi / 2 - at_edge.imag[trusted] @ (1 / order)[:, None]
    target = ndtri(tail) * np.array([1, -1])
    angle = np.zeros((len(terms), 2)) + spread * target
    for _ in range(_MOST_STEPS):
        waves = np.exp(1j * angle)[..., None].repeat(len(order), axis=-1).cumprod(axis=-1)
        sums = waves @ terms
        # Newton's method on the normal score, which is nearly a straight line.
        score = ndtri((start + angle / 2 + sums[..., 0].imag) / np.pi)
        slope = (0.5 + sums[..., 1].real) * np.exp(score * score / 2) * np.sqrt(2 / np.pi)
        angle -= (step := (score - target) / slope)
        if (settled := np.abs(step) < 1e-6 * spread).all():
            break
    result[trusted] = np.where(settled.all(axis=1, keepdims=True), angle, np.nan)
    return result
