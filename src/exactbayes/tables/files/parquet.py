"""One or more Parquet files, read as one table, a row group at a time on several threads.

The pieces and the order of their merging depend only on the files, so the sums never vary.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import in_threads
from exactbayes.numerics.domains import PLAIN_INTEGER
from exactbayes.tables import progress
from exactbayes.tables.engines import batches
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals

_BUFFER_BYTES = 1 << 20
_MISSING_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class _File(NamedTuple):
    path: Path
    metadata: pq.FileMetaData
    schema: pa.Schema
    # The columns that its folders give it, as in `variant=A/`.
    folders: dict[str, str | None]


class _Piece(NamedTuple):
    file: _File
    row_groups: list[int]
    first_row: int


class ParquetSet:
    library = "polars"

    def __init__(self, paths: list[Path]) -> None:
        self._files = [_open(path) for path in paths]
        self.names = list(self._files[0].schema.names)
        every = (name for file in self._files for name in (*file.schema.names, *file.folders))
        self.names += [name for name in dict.fromkeys(every) if name not in self.names]
        self._rows = sum(file.metadata.num_rows for file in self._files)

    def reduce(self, job: Job) -> Totals:
        batches.require_few_rows(job, self._rows)
        for file in self._files:
            _require_columns(file, batches.used_columns(job))
        pieces = [piece for file in self._files for piece in _pieces(file)]
        whole = {name for name in job.by if self._has_integer_folders(name)}
        if job.by and self._rows > 4 * batches.BATCH_ROWS:
            # A run may span files, so a refusal is left to the reading that can name its file.
            with suppress(DataError):
                if batches.has_many_groups(job, next(self._stream(job, pieces, whole))):
                    return batches.reduce_frames(job, self._stream(job, pieces, whole))[0]
        return self._reduce_pieces(job, pieces, whole)

    def _stream(self, job: Job, pieces: list[_Piece], whole: set[str]) -> Iterator[pa.Table]:
        meter = progress.Meter(self._rows)
        for piece in pieces:
            for table in _tables(job, piece, whole, coded=()):
                yield table
                meter.advance(len(table))

    def _reduce_pieces(self, job: Job, pieces: list[_Piece], whole: set[str]) -> Totals:
        meter = progress.Meter(self._rows)

        def parts(piece: _Piece) -> Iterator[Totals]:
            first_row = piece.first_row
            for table in _tables(job, piece, whole, coded=job.by):
                with self._naming(piece.file):
                    yield batches.reduce_frame(job, table, first_row)
                first_row += len(table)
                meter.advance(len(table))

        return batches.merged(job, in_threads(lambda x: batches.merged(job, parts(x)), pieces))

    def _has_integer_folders(self, name: str) -> bool:
        labels = (file.folders.get(name) for file in self._files)
        return all(label is None or PLAIN_INTEGER.fullmatch(label) for label in labels)

    @contextmanager
    def _naming(self, file: _File) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            if len(self._files) == 1:
                raise
            raise DataError(f"in {str(file.path)!r}, {error}") from None


@contextmanager
def _reading(path: Path) -> Iterator[pa.NativeFile]:
    try:
        with pa.OSFile(os.fsencode(path)) as source:
            yield source
    except (OSError, UnicodeError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise DataError(f"cannot read {str(path)!r} as Parquet: {cause}.") from None


def _open(path: Path) -> _File:
    with _reading(path) as source:
        reader = pq.ParquetFile(source)
        metadata, schema = reader.metadata, reader.schema_arrow
    named = takewhile(lambda folder: "=" in folder[1:], reversed(path.parent.parts))
    pairs = [folder.split("=", 1) for folder in named][::-1]
    folders = {unquote(k): None if x == _MISSING_FOLDER else unquote(x) for k, x in pairs}
    return _File(path, metadata, schema, folders)


def _require_columns(file: _File, names: list[str]) -> None:
    for name in names:
        if (count := file.schema.names.count(name)) > 1 or not (count or name in file.folders):
            raise DataError(
                f"{str(file.path)!r} has {'more than one' if count else 'no'} column "
                f"{quote(name)}. Give every file that column once, or leave this file out."
            )


def _pieces(file: _File) -> Iterator[_Piece]:
    """Runs of row groups that fill a batch."""
    run: list[int] = []
    start = end = 0
    for index in range(file.metadata.num_row_groups):
        run.append(index)
        end += file.metadata.row_group(index).num_rows
        if end - start >= batches.BATCH_ROWS or index == file.metadata.num_row_groups - 1:
            yield _Piece(file, run, start)
            run, start = [], end


def _tables(
    job: Job, piece: _Piece, integer_folders: set[str], coded: Sequence[str]
) -> Iterator[pa.Table]:
    """Text in `coded` is read as the file's own codes, so that only its labels are hashed."""
    file, used = piece.file, batches.used_columns(job)
    stored = [name for name in used if name in file.schema.names]
    texts = (pa.string(), pa.large_string())
    coded = [name for name in stored if name in coded and file.schema.field(name).type in texts]
    with _reading(file.path) as source:
        reader = pq.ParquetFile(
            source,
            metadata=file.metadata,
            read_dictionary=coded,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
        )
        read = reader.iter_batches(batches.BATCH_ROWS, piece.row_groups, stored, use_threads=False)
        for batch in batches.gathered(read):
            columns = {name: _readable(batch[name]) for name in stored}
            for name in set(used) - set(stored):
                is_number = name in job.numeric_columns
                label = _folder_value(file.folders[name], name in integer_folders, is_number)
                columns[name] = _repeated(label, len(batch))
            yield pa.table(columns)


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


def _readable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Parquet's UUIDs become their usual text."""
    if column.type != pa.uuid():
        return column
    coded = column.combine_chunks().storage.dictionary_encode()
    labels = pa.array([str(UUID(bytes=x)) for x in coded.dictionary.to_pylist()], pa.string())
    return pa.DictionaryArray.from_arrays(coded.indices, labels)
