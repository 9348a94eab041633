"""Parquet and Feather, whose columns have types, read in pieces on several threads.

The pieces and the order of their merging depend only on the files, so the sums never vary.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from exactbayes.data import totals_rows
from exactbayes.data.engines import batches
from exactbayes.data.files.locating import Located, partition
from exactbayes.data.files.reducing import IF_DATA, gathered, reduce_pieces, refusal_among
from exactbayes.data.header import position, positions
from exactbayes.data.job import Job
from exactbayes.data.totals import Totals
from exactbayes.display.progress import Meter
from exactbayes.errors import DataError, RowError
from exactbayes.numerics.arrays import in_threads
from exactbayes.numerics.domains import PLAIN_INTEGER

_MISSING_FOLDER = "__HIVE_DEFAULT_PARTITION__"
# Nanoseconds would wrap Spark's dates after the year 2262.
_PARQUET = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}


class Columnar:
    """One file. Its parts are Parquet's row groups, or Feather's batches."""

    def __init__(self, file: Located) -> None:
        self.file, options = file, file.options
        skips = options.skip_rows or options.skip_footer or options.totals_row in ("first", "last")
        if skips or options.na:
            cause = "rows cannot be skipped" if skips else "missing values have no marker"
            raise file.refusal(f"{cause} in {file.kind.title()}. Leave that option out.")
        with self._opened() as source:
            if file.kind == "parquet":
                reader = pq.ParquetFile(source, **_PARQUET)
                self._metadata, self._schema = reader.metadata, reader.schema_arrow
                parts = range(reader.num_row_groups)
                self.sizes = [self._metadata.row_group(k).num_rows for k in parts]
            else:
                self._schema = pa.ipc.open_file(source).schema
                self.sizes = [len(x) for x in self._feather(source, None, self._schema.names[:1])]
        # The columns that its folders give it, as in `variant=A/`.
        self.folders = {
            unquote(name): None if label == _MISSING_FOLDER else unquote(label)
            for name, label in (folder.split("=", 1) for folder in partition(file.path))
            if unquote(name) not in self._schema.names
        }
        self.names = [*self._schema.names, *self.folders]

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        with self.file.reading(), pa.OSFile(os.fsencode(self.file.path)) as source:
            yield source

    def _feather(
        self, source: pa.NativeFile, parts: range | None, names: list[str]
    ) -> Iterator[pa.RecordBatch]:
        fields = [k for k, name in enumerate(self._schema.names) if name in names] or [0]
        reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
        for k in range(reader.num_record_batches) if parts is None else parts:
            (batch := reader.get_batch(k)).validate(full=True)  # its offsets are taken on trust
            yield batch

    def read(self, parts: range, stored: list[str], coded: list[str]) -> Iterator[pa.RecordBatch]:
        """Text in `coded` is read as the file's own codes, so that only its labels are hashed."""
        size = batches.BATCH_ROWS
        with self._opened() as source:
            if self.file.kind == "feather":
                for batch in self._feather(source, parts, stored):
                    yield from (batch.slice(k, size) for k in range(0, len(batch), size))
                return
            reader = pq.ParquetFile(
                source,
                metadata=self._metadata,
                read_dictionary=[x for x in coded if self._has_codes(x, parts)],
                buffer_size=1 << 20,
                pre_buffer=False,
                **_PARQUET,
            )
            yield from reader.iter_batches(size, parts, stored, use_threads=False)

    def _has_codes(self, name: str, parts: range) -> bool:
        """Arrow cannot read delta-encoded text as codes."""
        groups = [self._metadata.row_group(k) for k in parts]
        chunks = (group.column(k) for group in groups for k in range(group.num_columns))
        is_delta = any("DELTA" in str(x.encodings) for x in chunks if x.path_in_schema == name)
        return self._schema.field(name).type in (pa.string(), pa.large_string()) and not is_delta


class _Piece(NamedTuple):
    table: Columnar
    parts: range
    rows: range
    # The file's name for each column, or else the value that its folder gives, in a list.
    sources: dict[str, Any]
    coded: Sequence[str]
    meter: Meter | None

    def batches(self) -> Iterator[pa.RecordBatch]:
        stored = {name: x for name, x in self.sources.items() if isinstance(x, str)}
        coded = [stored[name] for name in self.coded if name in stored]
        for batch in self.table.read(self.parts, [*stored.values()], coded):
            columns = [
                _readable(batch[x]) if name in stored else _repeated(x[0], len(batch))
                for name, x in self.sources.items()
            ]
            yield pa.record_batch(columns, [*self.sources])
            if self.meter:
                self.meter.advance(len(batch))

    def refusal(self, position: int, complaint: str) -> DataError:
        return DataError(f"in {self.table.file.label}, row {self.rows[position] + 1}: {complaint}")


def reduce_columnar(job: Job, tables: Sequence[Columnar]) -> Totals:
    batches.require_few_rows(job, rows := sum(sum(x.sizes) for x in tables))
    job = replace(job, expected_rows=rows)
    pieces = [*_pieces(job, tables, batches.used_columns(job), Meter(rows))]
    # Small pieces are reduced together, until they fill a batch.
    starts = [0, *accumulate(len(x.rows) for x in pieces)]
    places = groupby(range(len(pieces)), lambda k: starts[k] // batches.BATCH_ROWS)
    runs = [[pieces[k] for k in run] for _, run in places]
    if job.by and rows > 4 * batches.BATCH_ROWS:
        # Many groups are better reduced in longer runs, and their codes gain nothing.
        with suppress(RowError):
            first = (batch for x in pieces for batch in x._replace(meter=None).batches())
            if batches.has_many_groups(job, next(gathered(first))):
                runs = [[x._replace(coded=()) for x in pieces]]
    totals = batches.merged(job, in_threads(partial(reduce_pieces, job), runs))
    names, options = tables[0].names, tables[0].file.options
    is_small = 0 < rows * len(names) <= totals_rows.FEW_CELLS
    if is_small and sum(x.file.size for x in tables) < 1 << 24 and options.totals_row != "none":
        try:
            read = (x for piece in _pieces(job, tables, names, None) for x in piece.batches())
            whole = pa.concat_tables(gathered(read), promote_options="permissive")
            numbers = [np.asarray(whole[position(x, names)], float) for x in job.numeric_columns]
            totals_rows.search_table(job, names, numbers, whole.column, IF_DATA)
        except RowError as error:
            raise refusal_among(pieces, starts, error) from None
        except (ValueError, TypeError):  # a column that is not used may hold anything
            pass
    return totals


def _pieces(
    job: Job, tables: Sequence[Columnar], names: list[str], meter: Meter | None
) -> Iterator[_Piece]:
    """Runs of a file's parts that fill a batch."""
    folders = (pair for table in tables for pair in table.folders.items())
    texts = {name for name, x in folders if x and not PLAIN_INTEGER.fullmatch(x)}
    for table in tables:
        sources: dict[str, Any] = {}
        for name, k in positions(names, table.names, table.file.label).items():
            sources[name] = stored = table.names[k]
            if stored in table.folders:
                label, is_number = table.folders[stored], name in job.numeric_columns
                sources[name] = [_folder_value(label, stored not in texts, is_number)]
        start, ends = 0, [0, *accumulate(table.sizes)]
        for stop in range(1, len(ends)):
            rows = range(ends[start], ends[stop])
            if len(rows) >= batches.BATCH_ROWS or stop == len(table.sizes):
                yield _Piece(table, range(start, stop), rows, sources, job.by, meter)
                start = stop


def _folder_value(label: str | None, is_integer: bool, is_number: bool) -> str | float | None:
    if label is None or not (is_integer or is_number):
        return label
    try:
        return int(label) if is_integer else float(label)
    except ValueError:
        return label  # to be refused as text


def _repeated(value: str | float | None, length: int) -> pa.Array:
    if not isinstance(value, str):
        return pa.repeat(value, length)
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), length), [value])


def _readable(column: pa.Array) -> pa.Array:
    """UUIDs become their usual text."""
    if column.type != pa.uuid():
        return column
    coded = column.storage.dictionary_encode()
    labels = pa.array([str(UUID(bytes=x)) for x in coded.dictionary.to_pylist()], pa.string())
    return pa.DictionaryArray.from_arrays(coded.indices, labels)
