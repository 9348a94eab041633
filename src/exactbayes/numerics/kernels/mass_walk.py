"""Quantiles of many count distributions, from the ratio of each mass to the one before it."""

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.kernels.compiling import kernel

# A walk ends when what is left is below this share of the smallest tail that is wanted.
_NEGLECTED = 1e-8
# A tail this close to its target, relatively, is left for the exact search to decide.
_MARGIN = 1e-7


@kernel
def walk_quantiles(
    ratios: Array, peaks: Array, tops: Array, uppers: Array, tails: Array, longest: int
) -> Array:
    """A row of quantiles for each tail, with NaN wherever they are not certain.

    A column (u, v, w, s) of `ratios` says that f(k + 1) / f(k) is
    (k + u)(v − s k) / ((k + 1)(w − s k)). The mass must fall on both sides of its peak.
    """
    found = np.full((tails.size, peaks.size), np.nan)
    masses = np.empty(2 * longest + 1)
    neglected = _NEGLECTED * tails.min()
    for member in range(peaks.size):
        u, v, w, s = ratios[:, member]
        peak, top = peaks[member], tops[member]
        if np.isnan(peak):
            continue
        first = last = longest
        masses[longest] = total = 1.0
        k, mass = peak, 1.0
        while mass * k > neglected and first > 0:
            k -= 1
            mass *= (k + 1) * (w - s * k) / ((k + u) * (v - s * k))
            first -= 1
            masses[first] = mass
            total += mass
        k, mass, left = peak, 1.0, top - peak
        while left > neglected and last < 2 * longest:
            ratio = (k + u) * (v - s * k) / ((k + 1) * (w - s * k))
            k += 1
            mass *= ratio
            last += 1
            masses[last] = mass
            total += mass
            if mass < neglected or k == top:
                # Without a top, the ratio moves steadily towards v / w.
                left = mass * (top - k if s else 1 / (1 - max(ratio, v / w)))
        if first == 0 or last == 2 * longest:
            continue
        for row in range(tails.size):
            target = tails[row] * total
            index, step = (last, -1) if uppers[row] else (first, 1)
            before = 0.0
            while before + masses[index] < target:
                before += masses[index]
                index += step
            if before < target * (1 - _MARGIN) and before + masses[index] > target * (1 + _MARGIN):
                found[row, member] = peak + (index - longest)
    return found
