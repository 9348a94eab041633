"""The mode and the highest-density region of a density with any number of peaks."""

import numpy as np

from exactbayes.integration.densities.mass import Mass
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import climb, first_change, local_peaks

# Log densities this close count as one plateau.
_LEVEL_TOLERANCE = 1e-8


def _profile(mass: Mass) -> tuple[Array, Array]:
    """Points that include the top of every peak, and the log density at them."""
    x = mass.nodes()
    k = local_peaks(mass.log_density(x), rise=1e-13)
    tops = climb(mass.log_density, x[k - 1], x[k], x[k + 1], flat=0.0).tops
    x = np.unique(np.append(x, np.round(tops) if mass.support.integers else tops))
    return x, np.minimum(mass.log_density(x), 1e4)


def mode(mass: Mass) -> float:
    if poles := mass.poles():
        return poles[0] if len(poles) == 1 else np.nan
    x, log = _profile(mass)
    best = int(np.argmax(log >= log.max() - 1e-13 * mass.support.integers))
    if not mass.support.integers and np.ptp(log) < 1e-13:
        return float(np.mean(mass.support[:2]))
    for end, node in ((mass.support.lower, 0), (mass.support.upper, -1)):
        if log[node] >= log[best] - 1e-15 and abs(x[node] - end) < 1e-9 * (x[-1] - x[0]):
            return end
    return float(x[best])


def densest(mass: Mass, level: float) -> list[tuple[float, float]]:
    """Lower the density threshold until the set above it holds `level`."""
    x, log = _profile(mass)
    margin = 0.5 * mass.support.integers
    if margin:  # No region is smaller than the likeliest integer.
        level = max(level, np.exp(log.max()) / 2)
    ends = mass.support.lower - margin, mass.support.upper + margin

    def region(threshold: float) -> Array:
        above = log > threshold
        k = np.flatnonzero(above[:-1] != above[1:])
        crossings = x[k] + 0.5
        if (wide := np.flatnonzero(x[k + 1] - x[k] > 2 * margin)).size:
            k = k[wide]
            crossings[wide] = first_change(
                lambda grid: (mass.log_density(grid) > threshold) != above[k, None], x[k], x[k + 1]
            )[1]
        crossings = np.round(crossings + 0.5) - 0.5 if margin else crossings
        return np.r_[ends[: int(above[0])], crossings, ends[1 : 1 + int(above[-1])]]

    def held(edges: Array) -> float:
        return float(np.sum(np.diff(mass.tail(False, edges))[::2]))

    # The uneven margins keep the bisection from landing exactly on a plateau.
    low, high = max(log[log > -np.inf].min(), -2000) - 1.3, log.max() + 0.1
    inner, outer = region(high), region(low)
    while high - low > _LEVEL_TOLERANCE:
        middle = (low + high) / 2
        if held(edges := region(middle)) < level * (1 - 1e-13 * (margin > 0)):
            high, inner = middle, edges
        else:
            low, outer = middle, edges
    edges = _filled(mass, inner, outer, (level - held(inner)) / (held(outer) - held(inner)))
    if margin:
        edges = np.column_stack(
            [np.floor(edges[:, 0] + 0.5 + 1e-9), np.ceil(edges[:, 1] - 0.5 - 1e-9)]
        )
    return [(lower, upper) for lower, upper in edges]


def _filled(mass: Mass, inner: Array, outer: Array, share: float) -> Array:
    """The inner region, grown by `share` of the mass that the outer one adds."""
    cuts = np.unique(np.concatenate([inner, outer]))
    u = mass.tail(False, cuts)
    in_inner, in_outer = (np.searchsorted(x, cuts[:-1], "right") % 2 == 1 for x in (inner, outer))
    pieces: list[list[float]] = []
    wanted = share * np.diff(u)[in_outer & ~in_inner].sum()
    for k in np.flatnonzero(in_outer):
        lower, upper = cuts[k], cuts[k + 1]
        if not in_inner[k]:
            available = u[k + 1] - u[k]
            # Tied integers are taken from the left until there are enough, and not a share of each.
            taken = min(wanted, available) if mass.support.integers else share * available
            wanted -= taken
            if taken <= 1e-13 * mass.support.integers:
                continue
            if k > 0 and in_inner[k - 1]:
                upper = min(_at(mass, u[k] + taken), upper)
            elif k + 1 < in_inner.size and in_inner[k + 1]:
                lower = max(_at(mass, u[k + 1] - taken), lower)
            else:
                spare = (available - taken) / 2 * (not mass.support.integers)
                lower, upper = max(_at(mass, u[k] + spare), lower), _at(mass, u[k] + spare + taken)
        if pieces and pieces[-1][1] >= lower:
            pieces[-1][1] = upper
        else:
            pieces.append([lower, upper])
    return np.array(pieces)


def _at(mass: Mass, u: float) -> float:
    return float(mass.quantile(np.array([u > 0.5]), np.array([max(min(u, 1 - u), 0.0)]))[0])
