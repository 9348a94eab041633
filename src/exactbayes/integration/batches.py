"""Many integrals are worked on at once. Their items lie in flat arrays, sorted by a batch index."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from exactbayes.numerics.arrays import Floats, Indices

Record = TypeVar("Record", bound=tuple[Any, ...])


def taken(record: Record, index: Any) -> Record:
    """The same entries of each array in a named tuple."""
    return type(record)(*(field[index] for field in record))


def joined(records: Sequence[Record]) -> Record:
    """Named tuples of arrays, end to end."""
    if len(records) == 1:
        return records[0]
    return type(records[0])(*map(np.concatenate, zip(*records, strict=True)))


def keys(index: Indices, x: Floats) -> NDArray[np.complex128]:
    """Complex numbers sort by their real part first, so one search serves the whole batch."""
    both = np.empty(np.broadcast(index, x).shape, np.complex128)
    both.real, both.imag = index, x
    return both


def greatest(values: Floats, index: Indices, count: int) -> Floats:
    """For each index below `count`, or −∞ if it has no values. NaN is ignored."""
    result = np.full(count, -np.inf)
    np.fmax.at(result, index, values)
    return result


def log_sums(logs: Floats, index: Indices, count: int) -> Floats:
    """log Σ exp(logs) for each index below `count`."""
    top = np.maximum(greatest(logs, index, count), -np.finfo(np.float64).max)
    return top + np.log(np.bincount(index, np.exp(logs - top[index]), count))


def spans(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Every position from each start up to its stop: which span it is in, and the position."""
    counts = np.maximum(stops - starts, 0)
    which = np.repeat(np.arange(counts.size), counts)
    return which, np.arange(which.size) + (starts - np.cumsum(counts) + counts)[which]
