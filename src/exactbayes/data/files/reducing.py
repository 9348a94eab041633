"""Stream the rows of files into statistics, so that memory does not grow with the rows."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from exactbayes.data.engines import batches
from exactbayes.data.files.blocks import Block, Reader, ahead, as_rows, largest
from exactbayes.data.files.numerals import NumberColumn, as_keys, floats_or_codes
from exactbayes.data.files.options import option
from exactbayes.data.files.tidying import tidied, without_ends
from exactbayes.data.header import positions
from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.data.totals_rows import FEW_CELLS, Rows, is_suspect, search, sense_of
from exactbayes.display.progress import Meter
from exactbayes.errors import DataError, RowError
from exactbayes.numerics.arrays import Array

IF_DATA = f"If it is data, pass {option('totals_row', 'none')}."
_LONGEST_FOOTER = 8
# Of a long file, so many rows at each end, and of the largest, are looked at for totals first.
_END_ROWS, _LARGEST_ROWS = 500, 20


class Piece(Protocol):
    """Consecutive rows of one file."""

    def batches(self) -> Iterator[pa.RecordBatch]: ...

    def refusal(self, position: int, complaint: str) -> DataError: ...


def reduce_pieces(job: Job, pieces: Sequence[Piece]) -> Totals:
    """Batches run on from file to file, so that small files are not merged one by one."""
    starts: list[int] = []

    def read() -> Iterator[pa.RecordBatch]:
        rows = 0
        for piece in pieces:
            starts.append(rows)
            for batch in piece.batches():
                rows += len(batch)
                yield batch

    try:
        return batches.reduce_frames(job, gathered(read()))[0]
    except RowError as error:
        raise refusal_among(pieces, starts, error) from None


def gathered(read: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Files may differ in their types."""
    return (x for _, run in groupby(read, attrgetter("schema")) for x in batches.gathered(run))


def refusal_among(pieces: Sequence[Piece], starts: Sequence[int], error: RowError) -> DataError:
    k = bisect_right(starts, error.position) - 1
    return pieces[k].refusal(error.position - starts[k], error.complaint)


def keyed_apart(job: Job) -> Job:
    """A column that is both a number and a key is read both ways, so the key has another name."""
    return replace(job, by=tuple(x + "\0" * (x in job.numeric_columns) for x in job.by))


class _Read(NamedTuple):
    block: Block
    numbers: list[Array]
    size: float  # of the largest outcome


class TextRows:
    """The rows of a text file or a sheet, as numbers and keys."""

    def __init__(self, job: Job, reader: Reader, meter: Meter) -> None:
        self._job, self._reader, self._meter = job, reader, meter
        self._options, used = reader.file.options, (*job.numeric_columns, *job.by)
        self._columns = [*map(positions(used, reader.names, reader.file.label).__getitem__, used)]

    def _blocks(self) -> Iterator[tuple[int, Block]]:
        """Each with the number of rows of data before it."""
        reader, options, start = self._reader, self._options, 0

        def tidy(read: Callable[[], Block]) -> Block:
            block, count = read(), len(self._job.numeric_columns)
            pairs = zip(block.cells[:count], self._columns, strict=False)
            cells = [floats_or_codes(*pair, reader) for pair in pairs]
            cells += [x.dictionary_encode() for x in block.cells[count:]]
            block = replace(block, cells=cells)
            return tidied(block, reader.names, self._columns) if reader.has_layout else block

        head, tail = (options.totals_row == end for end in ("first", "last"))
        with reader.file.reading():
            blocks = ahead(tidy, reader.blocks(self._columns, len(self._job.by)))
            for block in without_ends(blocks, head, tail + options.skip_footer):
                yield start, block
                start += len(block)

    def _with_numbers(self) -> Iterator[tuple[int, _Read]]:
        columns = [NumberColumn(name, self._reader) for name in self._job.numeric_columns]
        for start, block in self._blocks():
            if block.faults and (is_faulty := np.isin(block.rows, list(block.faults))).any():
                raise RowError(start + (k := int(is_faulty.argmax())), block.faults[block.rows[k]])
            numbers = [column.read(x) for column, x in zip(columns, block.cells, strict=False)]
            yield start, _Read(block, numbers, largest(numbers[0]) if numbers else 0)
        for doubt in filter(None, (column.doubt for column in columns)):
            raise doubt

    def batches(self) -> Iterator[pa.RecordBatch]:
        job, file, done = self._job, self._reader.file, 0
        names = [*job.numeric_columns, *keyed_apart(job).by]
        kept: list[_Read] = []  # the first block, the one with the largest outcome, and the last
        try:
            for start, read in self._with_numbers():
                first, peak, _ = kept or [read] * 3
                kept = [first, max(peak, read, key=attrgetter("size")), read]
                cells = zip(job.by, read.block.cells[len(read.numbers) :], strict=True)
                keys = [as_keys(name, x, self._reader, start) for name, x in cells]
                yield pa.record_batch(read.numbers + keys, names)
                self._meter.advance(file.bytes_read - done)
                done = file.bytes_read
            if kept and job.numeric_columns and self._options.totals_row != "none":
                self._search(start + len(read.block), *kept)
        except RowError as error:
            raise self.refusal(error.position, error.complaint) from None

    def _search(self, rows: int, first: _Read, peak: _Read, last: _Read) -> None:
        """A long file is read again for totals only if a sample of its rows gives cause."""
        names = self._reader.names
        labels = [k for k in range(len(names)) if k not in self._columns[: len(first.numbers)]]
        if labels and rows * len(names) > FEW_CELLS:
            top = np.argsort(-np.abs(peak.numbers[0]))[:_LARGEST_ROWS]
            a, b, c = (x.block.whole() for x in (first, last, peak))
            samples = {k: (a[k][:_END_ROWS], b[k][-_END_ROWS:], c[k].take(top)) for k in labels}
            labels = [k for k in labels if is_suspect(*samples[k])]
        for job, own in self._job.each() if labels else ():
            every = [first] if first is last else (x for _, x in self._with_numbers())
            blocks = (
                Rows([x.numbers[k] for k in own], [x.block.whole()[k] for k in labels])
                for x in every
            )
            search(job, [names[k] for k in labels], blocks, IF_DATA)

    def refusal(self, position: int, complaint: str) -> DataError:
        """The file is read again to find the row, so that no row's place need be kept."""
        blocks = self._blocks()
        start, block = next(x for x in blocks if position < x[0] + len(x[1]))
        k, reader = position - start, self._reader
        if reader.doubts_points and re.search(r" = [1-9]\d{0,2}\.\d{1,3}\b", complaint):
            complaint += f" If points separate thousands, pass {option('thousands', '.')}."
        below = as_rows([x[k : k + _LONGEST_FOOTER + 1] for x in block.whole()])
        # Totals have the label of a statistic, and notes have gaps.
        is_odd = [len(row) == 1 or any(map(sense_of, row)) for row in below]
        if position == 0 and is_odd[0]:
            complaint += f" If it is a totals row, pass {option('totals_row', 'first')}."
        elif all(is_odd) and len(below) <= _LONGEST_FOOTER and next(blocks, None) is None:
            footer = option("skip_footer", self._options.skip_footer + len(below))
            complaint += f" If totals or notes start here, pass {footer}."
        row, line = block.before[0] + block.rows[k] + 1, block.before[1] + block.lines[k]
        place = f"{reader.line_noun} {reader.first_line + line}, data row {row}"
        return DataError(f"{reader.file.label}, {place}: {complaint}")
