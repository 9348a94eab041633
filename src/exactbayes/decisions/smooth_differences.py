"""The quick route to intervals for a difference or a ratio: convolution by Fourier series.

A pair is left as NaN, for the general route, unless its grid gives back both known variances and
the series has died away, both in frequency and at the edges of its window.
"""

import numpy as np
from scipy.special import ndtri

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.smooth_prob_best import (
    CHECKSUM_TOLERANCE,
    VALUES_IN_CACHE,
    checked_masses,
)
from exactbayes.numerics.arrays import Array, blocks, in_threads

# The number of points, and the half-width of the window in standard deviations of the result.
_ATTEMPTS = ((64, 8.5), (256, 16.0), (4096, 36.0))
_MOST_STEPS = 6
# The series has an absolute error, which further out would cost a probability its digits.
_SMALLEST_TAIL = 1e-4


def smooth_contrasts(
    arms: Arms, pairs: Array, tail: float, threshold: float, of_ratio: bool = False
) -> Array:
    """For each pair X, Y: P(X − Y < threshold), and the quantiles of X − Y and of X / Y − 1.

    The quantiles are those with `tail` below and above, and then the median. The threshold may be
    one `of_ratio`.
    """
    mean, sd = arms.mean[pairs], arms.sd[pairs]
    gap, quotient = mean[:, :1] - mean[:, 1:], mean[:, :1] / mean[:, 1:]
    # A line for each difference, and then one for each ratio, which is a difference of logs.
    spread = np.hypot(*np.concatenate([sd, np.where(quotient > 0, sd / mean, np.nan)]).T)[:, None]
    found = np.full((len(spread), 4), np.nan)
    at = np.concatenate([threshold - gap, np.log(threshold / quotient) if of_ratio else gap])

    def solve(job: tuple[Array, int, float]) -> None:
        lines, size, reach = job
        k, window = lines % len(pairs), reach * spread[lines]
        grid = window * np.fft.fftfreq(size, 0.5)
        offset, width, ratio = grid[:, None].repeat(2, axis=1), np.ones(grid.shape), lines > k
        width[ratio] = np.exp(grid[ratio])
        offset[ratio] = mean[k[ratio], :, None] * np.expm1(grid[ratio, None])
        masses = checked_masses(arms, pairs[k], offset, width[:, None])
        unit = window / np.pi
        found[lines] = _inverted(*masses, at[lines] / unit, tail, np.pi / reach)
        found[lines, 1:] *= unit

    for size, reach in _ATTEMPTS if tail >= _SMALLEST_TAIL else ():
        if (waiting := np.flatnonzero(np.isfinite(spread[:, 0]) & np.isnan(found[:, 1]))).size:
            parts = blocks(len(waiting), VALUES_IN_CACHE // (2 * size))
            list(in_threads(solve, [(waiting[part], size, reach) for part in parts]))
    difference, log_ratio = found[: len(pairs)], found[len(pairs) :]
    lift = gap / mean[:, 1:] + quotient * np.expm1(log_ratio[:, 1:])
    below = (log_ratio if of_ratio else difference)[:, :1]
    return np.concatenate([below, gap + difference[:, 1:], lift], axis=1)


def _inverted(mass: Array, trusted: Array, at: Array, tail: float, spread: float) -> Array:
    """The probability below `at`, and the three quantiles, in a window that runs from −π to π."""
    transform = np.fft.rfft(mass)[..., 1:]
    series = transform[:, 0] * transform[:, 1].conj()
    order = np.arange(1, series.shape[1] + 1)
    at_edge = series * (1 - 2 * (order % 2))
    residue = np.abs(0.5 + at_edge.real.sum(axis=1)) + np.abs(series[:, -2:]).sum(axis=1)
    trusted = trusted.all(axis=1) & (residue < CHECKSUM_TOLERANCE)
    result = np.full((len(mass), 4), np.nan)
    if not trusted.any():
        return result
    terms = series[trusted, :, None] / order[:, None] ** np.array([1, 0])
    start = np.pi / 2 - at_edge.imag[trusted] @ (1 / order)[:, None]
    target = ndtri(tail) * np.array([1, -1, 0])
    angle = at[trusted].clip(-np.pi, np.pi).repeat(4, axis=1)
    angle[:, 1:] = spread * target
    for _ in range(_MOST_STEPS):
        sums = np.exp(1j * angle)[..., None].repeat(len(order), axis=-1).cumprod(axis=-1) @ terms
        below = (start + angle / 2 + sums[..., 0].imag) / np.pi
        # Newton's method on the normal score, which is nearly a straight line.
        score = ndtri(below[:, 1:])
        slope = (0.5 + sums[:, 1:, 1].real) * np.exp(score * score / 2) * np.sqrt(2 / np.pi)
        angle[:, 1:] -= (step := (score - target) / slope)
        if (settled := np.abs(step) < 1e-6 * spread).all():
            break
    angle[:, 0] = np.where(np.abs(below[:, 0] - 0.5) < 0.5 - _SMALLEST_TAIL, below[:, 0], np.nan)
    result[trusted] = np.where(settled.all(axis=1, keepdims=True), angle, np.nan)
    return result
