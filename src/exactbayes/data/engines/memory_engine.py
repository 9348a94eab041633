"""Reduce columns that are in memory, a block at a time, on several threads."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.data.columns import Column, Numbers, as_floats, as_numbers
from exactbayes.data.engines.tracing import NotCompiled
from exactbayes.data.job import Job, Jobs
from exactbayes.data.totals import SeveralTotals, Totals
from exactbayes.numerics.arrays import Array, blocks, in_threads
from exactbayes.statistics.array_rows import ON_ARRAYS, ArrayRows

if TYPE_CHECKING:
    import pyarrow as pa

    from exactbayes.data.groups.grouping import Grouping

# NumPy's work arrays should stay in the cache. The compiled loop has none, but a fixed cost.
_NUMPY_BLOCK, _COMPILED_BLOCK = 1 << 17, 1 << 20
# A thread's work arrays are several times its block, and all together should stay below the table.
_BLOCKS_PER_THREAD = 4
# A compiled block costs about this many rows for each group, in time and in memory.
_ROWS_PER_GROUP = 8
# NumPy reduces this many rows in about the time that it takes to load the compiler.
_FEWEST_COMPILED_ROWS = 2_000_000


def reduce_columns(
    job: Job, numeric: Mapping[str, Column], by: Mapping[str, Column], first_row: int = 0
) -> Totals:
    """Keys may also be in Arrow. `first_row` is where these rows are in a longer table."""
    length = len(next(iter({**numeric, **by}.values())))
    readers = {name: as_numbers(name, column, first_row) for name, column in numeric.items()}
    grouping: Grouping | None = None
    keys = {}
    if by:
        from exactbayes.data.groups.grouping import group_rows
        from exactbayes.data.groups.keys import as_keys

        keys = {name: as_keys(name, column) for name, column in by.items()}
        grouping = group_rows(list(keys.values()))
        if job.family.indicators:
            from exactbayes.data.labels import indicator_readers

            readers |= indicator_readers(job.family.indicators, keys)
    if not isinstance(job, Jobs):
        return _reduce(job, readers, keys, grouping, length, first_row)
    return SeveralTotals.of(
        _reduce(x, {k: readers[k] for k in x.numeric_columns}, keys, grouping, length, first_row)
        for x, _ in job.each()
    )


def _reduce(
    job: Job,
    readers: Mapping[str, Numbers],
    keys: Mapping[str, "pa.ChunkedArray"],
    grouping: "Grouping | None",
    length: int,
    first_row: int,
) -> Totals:
    is_large = max(job.expected_rows, first_row + length) >= _FEWEST_COMPILED_ROWS
    size = grouping.size if grouping else 1

    def in_numpy(block: slice) -> Totals:
        stored = {name: read(block) for name, read in readers.items()}
        row = {name: as_floats(name, x, first_row + block.start) for name, x in stored.items()}
        integers = {name: x for name, x in stored.items() if x.dtype.kind in "iu"}
        slots = grouping.slots(block) if grouping else None
        absent_keys = {
            name: column[block].is_null().to_numpy()
            for name, column in keys.items()
            if column.null_count
        }
        values, checks = job.inspect(row, ON_ARRAYS, integers)
        rules = [c.holds for c in checks] + [~x for x in absent_keys.values()]
        valid = reduce(operator.and_, rules or [np.ones(block.stop - block.start, bool)])
        dropped, count = 0, int(np.count_nonzero(valid))
        if count < valid.size:
            dropped = _count_missing(job, row, absent_keys, valid, first_row + block.start)
        keep = valid
        if "times" in values:
            count = int(np.count_nonzero(keep := valid & (values["times"] > 0)))
        if count < keep.size:
            values = {role: x[keep] if np.ndim(x) else x for role, x in values.items()}
            slots = None if slots is None else slots[keep]
        rows = ArrayRows(count, slots, size, values.get("times"))
        return job.reduce(rows, values, dropped)

    def compiled(block: slice) -> Totals:
        """NumPy takes over for what the loop cannot do, and says what is wrong with a row."""
        from exactbayes.data.engines.compiled_rows import reduce_compiled

        if not any(column.null_count and column[block].null_count for column in keys.values()):
            stored = {name: read(block) for name, read in readers.items()}
            codes, offset = grouping.codes(block) if grouping else (None, 0)
            with suppress(NotCompiled):
                return reduce_compiled(job, stored, codes, offset, size)
        parts = blocks(block.stop, max(_NUMPY_BLOCK, size), block.start)
        return reduce(Totals.merge, [in_numpy(part) for part in parts])

    # Each block costs time in proportion to the groups, so it takes more rows than there are
    # groups. The blocks do not depend on the number of threads, and so neither do the sums.
    if is_large and length:
        parts = in_threads(compiled, blocks(length, max(_COMPILED_BLOCK, _ROWS_PER_GROUP * size)))
    else:
        spans = blocks(length, max(_NUMPY_BLOCK, size))
        parts = in_threads(in_numpy, spans, max(len(spans) // _BLOCKS_PER_THREAD, 1))
    total = reduce(Totals.merge, parts)
    if grouping is None:
        return total
    import pyarrow as pa

    used = np.flatnonzero(total.statistics.n)
    table = pa.table(grouping.keys(used), names=list(keys))
    return total.map(table, lambda x: x if used.size == size else x[used])


def _lacks_all(job: Job, row: dict[str, Array]) -> Array:
    """Whether a row is empty in every column that is to give its observation."""
    empty = [np.isnan(row[x]) for x in job.family.observation_columns]
    return np.all(empty, axis=0) & bool(empty)


def _count_missing(
    job: Job, row: dict[str, Array], absent_keys: dict[str, Array], valid: Array, first_row: int
) -> int:
    """How many invalid rows may be dropped as missing. Any other invalid row is refused."""
    droppable = np.zeros(valid.size, bool)
    if job.missing == "drop":
        droppable = reduce(
            operator.or_,
            [
                _lacks_all(job, row) | droppable,
                *map(np.isnan, job.filled(row).values()),
                *absent_keys.values(),
            ],
        )
    if (refused := ~(valid | droppable)).any():
        k = int(refused.argmax())
        raise job.complaint(
            first_row + k,
            {name: column[k] for name, column in row.items()},
            [name for name, absent in absent_keys.items() if absent[k]],
            ON_ARRAYS,
        )
    return int(np.count_nonzero(droppable))
