"""Adaptive integrals ∫ G dF of monotone functions, for many problems at once.

Only values of F and G are used. A panel's ends are among its nodes, so no mass can hide between
nodes: a pole, a gap or a far mode shows as a rise that the polynomial fails to follow.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.integration.adaptive import DEGREE, DIFFERENTIATE, NODES, TO_SERIES, WEIGHTS
from exactbayes.numerics.arrays import Array, blocks, in_threads

# Errors are overstated by far wherever the functions are smooth.
_ABSOLUTE_TOLERANCE = 1e-10
_RELATIVE_TOLERANCE = 1e-7
_SMALLEST = 1e-285
# The relative noise in a tail probability.
_TAIL_NOISE = 2e-12
_PARTS = 3
_MOST_ROUNDS = 45
_MOST_PANELS_EACH = 20_000
_VALUES_AT_A_TIME = 1 << 16

# From owners and nodes to the panels' integrals and their errors, with a column for each.
Integrand: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def roughness(values: Array, rounding: Array) -> Array:
    """How far a polynomial is from the values, beyond what their relative `rounding` explains."""
    last_terms = np.abs(values @ TO_SERIES[:, -2:]).sum(axis=-1)
    return np.maximum(last_terms - (_TAIL_NOISE + rounding) * np.abs(values).max(axis=-1), 0)


def stieltjes(g: Array, below: Array, above: Array, rounding: Array) -> tuple[Array, Array, Array]:
    """The mass at each node, given these tails, and each panel's ∫ g dF and its error."""
    f = np.where(below[..., DEGREE // 2, None] < 0.5, below, -above)
    mass = (f - f[..., :1]) @ DIFFERENTIATE * WEIGHTS
    error = roughness(f, rounding) * np.ptp(g, axis=-1)
    error += roughness(g, rounding) * np.abs(f[..., -1] - f[..., 0])
    return mass, (mass * g).sum(axis=-1), error


def integrate(integrand: Integrand, edges: Array, width: int = 1, least: float = 0) -> Array:
    """The integrals over each line of sorted `edges`. `width` is the work for one node.

    An integral below `least` is held only to the absolute accuracy of one of that size.
    """
    owner, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
    new = owner, edges[owner, column], edges[owner, column + 1]
    kept: tuple[Array, ...] = ()
    for _ in range(_MOST_ROUNDS):
        found = (*new, *_evaluated(integrand, *new, width))
        if kept:
            found = tuple(map(np.concatenate, zip(kept, found, strict=True)))
        owner, left, right, values, errors = found
        totals = np.zeros((len(edges), values.shape[1]))
        np.add.at(totals, owner, values)
        size = np.maximum(np.abs(totals), least)
        allowed = np.minimum(_ABSOLUTE_TOLERANCE * np.maximum(size, 1), _RELATIVE_TOLERANCE * size)
        rough = ~(errors <= allowed[owner] + _SMALLEST).all(axis=1)
        if not rough.any():
            return totals
        if len(owner) > _MOST_PANELS_EACH * len(edges):
            break
        kept = tuple(x[~rough] for x in found)
        cuts = np.linspace(left[rough], right[rough], _PARTS + 1, axis=1)
        new = owner[rough].repeat(_PARTS), cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    raise uncertified()


def uncertified() -> AccuracyError:
    return AccuracyError(
        "the comparison could not be certified: the distributions hold mass where floats cannot "
        "tell them apart. Subtract a common offset, add rows, or use a less extreme prior."
    )


def _evaluated(
    integrand: Integrand, owner: Array, left: Array, right: Array, width: int
) -> list[Array]:
    def on_block(k: slice) -> tuple[Array, Array]:
        nodes = (left[k, None] * (1 - NODES) + right[k, None] * (1 + NODES)) / 2
        return integrand(owner[k], nodes)

    size = _VALUES_AT_A_TIME // (width * len(NODES)) + 1
    parts = in_threads(on_block, blocks(len(owner), size))
    return [np.concatenate(x) for x in zip(*parts, strict=True)]
