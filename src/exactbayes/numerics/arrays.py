"""Elementwise work on arrays: by case, and in cache-sized blocks on several threads."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

# The second member admits NumPy scalars, which pass as arrays throughout: arithmetic on them is
# several times faster than on arrays of one element.
Array: TypeAlias = NDArray[Any] | Any
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Elementwise: TypeAlias = Callable[..., Any]

# Long enough that a NumPy call outlasts a handover of the GIL, short enough to stay in cache.
BLOCK = 1 << 16

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def thread_count() -> int:
    """The threads to use: `EXACTBAYES_THREADS`, or else one per available core, up to 8."""
    setting = os.environ.get("EXACTBAYES_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


def in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], most_threads: int = sys.maxsize
) -> Iterator[_Result]:
    """`map` across threads, in order, with floating-point warnings off."""

    def quietly(item: _Item) -> _Result:
        with np.errstate(all="ignore"):
            return function(item)

    if len(items) == 1 or (threads := min(thread_count(), most_threads)) == 1:
        # Not `map`, which would take a `StopIteration` from the function for the end of the items.
        for item in items:
            yield quietly(item)
        return
    # A pool per call: one that outlived the call would hang in a forked child.
    with ThreadPoolExecutor(threads) as pool:
        # Only so far ahead of the consumer, so that results do not pile up in memory.
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(pool.submit(quietly, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def blocks(stop: int, size: int = BLOCK, start: int = 0) -> list[slice]:
    """Slices that cover `range(start, stop)`; always at least one."""
    return [slice(k, min(k + size, stop)) for k in range(start, max(stop, start + 1), size)]


def blockwise(function: Elementwise, *arguments: Any, size: int = BLOCK) -> Any:
    """Apply an elementwise function that returns one float array or a tuple of them."""
    # np.broadcast is quicker, but takes fewer arrays than a mixture may have components.
    joint = np.broadcast(*arguments) if len(arguments) <= 32 else np.broadcast_arrays(*arguments)[0]
    if joint.size <= size:
        with np.errstate(all="ignore"):
            return function(*arguments)
    flat = [np.broadcast_to(x, joint.shape).reshape(-1) if np.ndim(x) else x for x in arguments]

    def on_block(block: slice) -> Any:
        return function(*(x[block] if np.ndim(x) else x for x in flat))

    def fill(block: slice) -> None:
        values = on_block(block)
        for output, value in zip(outputs, values if several else [values], strict=True):
            output[block] = value

    with np.errstate(all="ignore"):
        probe = on_block(slice(1))
    several = isinstance(probe, tuple)
    outputs = [np.empty(joint.size) for _ in range(len(probe) if several else 1)]
    list(in_threads(fill, blocks(joint.size, size)))
    shaped = tuple(output.reshape(joint.shape) for output in outputs)
    return shaped if several else shaped[0]


def where(condition: Array, then: Array, otherwise: Array) -> Array:
    """`np.where`, but scalars stay scalars."""
    return np.where(condition, then, otherwise)[()]


def choose(mask: Any, if_true: Elementwise, if_false: Elementwise, *arguments: Any) -> Array:
    """Like `np.where`, but each function sees only its own elements of the arguments."""
    result: Array
    chosen = np.count_nonzero(mask) if mask.ndim else int(mask)
    if chosen in (0, mask.size):
        result = (if_true if chosen else if_false)(*arguments)
        return result
    mask, *arrays = np.broadcast_arrays(mask, *arguments)
    indices = np.nonzero(mask), np.nonzero(~mask)
    then, otherwise = (
        function(*(array[index] for array in arrays))
        for function, index in zip((if_true, if_false), indices, strict=True)
    )
    result = np.empty(mask.shape, np.result_type(then, otherwise, np.float64))
    result[indices[0]], result[indices[1]] = then, otherwise
    return result


def mend(value: Array, wrong: Any, function: Elementwise, *arguments: Any) -> Array:
    """`value`, recomputed by `function(*arguments)` wherever `wrong` is set."""
    count = np.count_nonzero(wrong) if wrong.ndim else int(wrong)
    if count in (0, wrong.size):
        return function(*arguments) if count else value
    wrong, value, *arrays = np.broadcast_arrays(wrong, value, *arguments)
    index = np.nonzero(wrong)
    mended = function(*(array[index] for array in arrays))
    result = np.array(value, np.result_type(value, mended, np.float64), order="C")
    result[index] = mended
    return result
