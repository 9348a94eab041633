"""Stream one file's rows into statistics, so that memory does not grow with the rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.errors import DataError, RowError
from exactbayes.numerics.arrays import Array
from exactbayes.tables.engines.memory_engine import reduce_columns
from exactbayes.tables.files.blocks import Block, Reader, ahead, row_error
from exactbayes.tables.files.numerals import NumberColumn
from exactbayes.tables.files.options import option
from exactbayes.tables.files.tidying import tidied, without_ends
from exactbayes.tables.files.totals_rows import TotalsWatch, may_be_no_data
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals

_LONGEST_FOOTER = 5
_FEWEST_ROWS = 1 << 17


@dataclass(frozen=True)
class _Batch:
    numbers: list[Array]
    keys: list[pa.Array]
    rows: Array
    lines: Array
    is_last: bool
    hints: dict[int, str]  # for rows at the file's ends that may not be data

    def refusal(self, reader: Reader, k: int, complaint: str) -> DataError:
        return row_error(reader, self.rows[k], self.lines[k], complaint + self.hints.get(k, ""))


def _hints(block: Block, reader: Reader, is_first: bool, is_last: bool) -> dict[int, str]:
    hints = {}
    for below in range(1, min(len(block), _LONGEST_FOOTER) + 1 if is_last else 0):
        if not may_be_no_data(block, len(block) - below):
            break
        footer = option("skip_footer", reader.file.options.skip_footer + below)
        hints[len(block) - below] = f" If totals or notes start here, pass {footer}."
    if is_first and may_be_no_data(block, 0):
        hints[0] = f" If it is a totals row, pass {option('totals_row', 'first')}."
    return hints


def reduce_file(job: Job, reader: Reader, columns: Sequence[int], totals: Totals | None) -> Totals:
    """Add a file's rows to `totals`. `columns` has the job's numeric columns, then its keys."""
    pending: list[_Batch] = []
    with reader.file.reading():
        for batch in _batches(job, reader, columns):
            pending.append(batch)
            # Merging costs time in proportion to the groups, so wait for more rows than that.
            groups = len(totals.keys or ()) if totals else 0
            if batch.is_last or sum(len(x.rows) for x in pending) > max(4 * groups, _FEWEST_ROWS):
                part = _reduce_batches(job, reader, pending)
                totals, pending = part if totals is None else totals.merge(part), []
    return totals or _reduce_batches(job, reader, [])


def _batches(job: Job, reader: Reader, columns: Sequence[int]) -> Iterator[_Batch]:
    options = reader.file.options
    numeric = [NumberColumn(name, reader) for name in job.numeric_columns]
    has_layout = options.totals_row != "none" and reader.file.kind != "jsonl"
    watch = TotalsWatch(reader, len(numeric), job.missing == "drop") if has_layout else None

    def tidy(read: Callable[[], Block]) -> Block:
        return tidied(read(), reader, columns)

    blocks = ahead(partial(tidy, read) for read in reader.blocks(columns, len(job.by)))
    head, tail = options.totals_row == "first", options.skip_footer + (options.totals_row == "last")
    for count, (block, is_last) in enumerate(without_ends(blocks, head, tail)):
        keys = list(map(_empty_as_null, block.cells[len(numeric) :]))
        hints = _hints(block, reader, count == 0, is_last) if has_layout else {}
        batch = _Batch([], keys, block.rows, block.lines, is_last, hints)
        refuse = partial(batch.refusal, reader)
        if block.faults and (is_faulty := np.isin(block.lines, list(block.faults))).any():
            k = int(is_faulty.argmax())
            raise refuse(k, block.faults[block.lines[k]])
        for column, cells in zip(numeric, block.cells, strict=False):
            batch.numbers.append(column.read(block, cells, refuse))
        if watch:
            watch.see(block, batch.numbers)
        if is_last:
            for column in numeric:
                column.finish()
            if watch:
                watch.finish()
        yield batch


def _empty_as_null(cells: pa.Array) -> pa.Array:
    is_empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def _reduce_batches(job: Job, reader: Reader, batches: list[_Batch]) -> Totals:
    numeric = {
        name: np.concatenate([np.zeros(0), *(x.numbers[k] for x in batches)])
        for k, name in enumerate(job.numeric_columns)
    }
    by = {
        name: pa.chunked_array([x.keys[k] for x in batches], pa.string())
        for k, name in enumerate(job.by)
    }
    try:
        return reduce_columns(job, numeric, by)
    except RowError as error:
        k, complaint = error.position, error.complaint
        for batch in batches:
            if k < len(batch.rows):
                break
            k -= len(batch.rows)
        if reader.delimiter != "," and re.search(r" = [1-9]\d{0,2}\.\d{1,3}\b", complaint):
            complaint += f" If points separate thousands, pass {option('thousands', '.')}."
        raise batch.refusal(reader, k, complaint) from None
