"""Distributions of one kind, joined into a batch so that they are solved together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from exactbayes.distributions.base import Distribution
from exactbayes.distributions.continuous.powered import SharedPower
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.numerics.arrays import blocks

# Enough to share the cost of a call, and below the size for which Numba is loaded.
_LARGEST_STACK = 1 << 17


def can_stack(dist: Distribution) -> bool:
    """Whether its parameters are all that sets it apart from others of its type."""
    return isinstance(dist, Transformed | Symmetric) and not isinstance(dist, SharedPower)


def interleaved(dists: Sequence[Distribution], length: int) -> Distribution:
    """The first member of each distribution, then the second of each, and so on up to `length`."""
    table = np.empty((len(dists[0].domains), length, len(dists)))
    for row, name in zip(table, dists[0].domains, strict=True):
        for k, dist in enumerate(dists):
            row[:, k] = getattr(dist, name)
    return dists[0].unchecked(*table.reshape(len(table), -1))


def stacks(dists: Iterable[Distribution], length: int) -> Iterator[tuple[list[int], Distribution]]:
    """Laws with `length` members each, interleaved where they are alike, and their positions."""
    waiting = dict(enumerate(dists))
    alike: dict[object, list[int]] = defaultdict(list)
    for k in waiting:
        alike[type(waiting[k]) if can_stack(waiting[k]) else k].append(k)
    for positions in alike.values():
        for block in blocks(len(positions), max(_LARGEST_STACK // length, 1)):
            stack = [waiting.pop(k) for k in positions[block]]
            yield positions[block], interleaved(stack, length) if stack[1:] else stack.pop()
