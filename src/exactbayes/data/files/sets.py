"""One or more files as one table. Columns are matched by name, file by file."""

from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.data.files.blocks import Reader
from exactbayes.data.files.delimited import DelimitedText
from exactbayes.data.files.locating import Located, locate
from exactbayes.data.files.options import File
from exactbayes.data.files.reducing import TextRows, keyed_apart, reduce_pieces
from exactbayes.data.header import Header, position
from exactbayes.data.job import Job
from exactbayes.data.totals import Totals, require_one_spelling
from exactbayes.display.progress import Meter
from exactbayes.numerics.domains import PLAIN_INTEGER

if TYPE_CHECKING:
    from exactbayes.data.files.columnar import Columnar

_LONG_SET_ROWS = 2_000_000


class FileSet:
    library = "polars"

    def __init__(self, file: File) -> None:
        self._readers: list[Reader] = []
        self._typed: list[Columnar] = []
        for located in locate(file):
            with located.reading():
                self._open(located)
        tables: list[Reader | Columnar] = [*self._readers, *self._typed]

        def require(name: str) -> None:
            for reader in self._readers:
                reader.require(name)
            for table in tables:
                position(name, table.names, table.file.label)

        self.names = Header(dict.fromkeys(x for table in tables for x in table.names), require)

    def _open(self, file: Located) -> None:
        if file.kind == "text":
            self._readers.append(DelimitedText(file))
        elif file.kind == "workbook":
            from exactbayes.data.files.workbook import Workbook

            self._readers.append(Workbook(file))
        elif file.kind == "json":
            from exactbayes.data.files.json_rows import JsonRows

            self._readers.append(JsonRows(file))
        else:
            from exactbayes.data.files.columnar import Columnar

            self._typed.append(Columnar(file))

    def reduce(self, job: Job) -> Totals:
        parts = []
        try:
            if self._readers:
                parts.append(_reduce_text(job, self._readers))
            if self._typed:
                from exactbayes.data.files.columnar import reduce_columnar

                parts.append(reduce_columnar(job, self._typed))
        finally:
            Meter(1).advance(1)  # ends the display, also after a refusal
        return reduce(Totals.merge, parts)


def _reduce_text(job: Job, readers: list[Reader]) -> Totals:
    job = replace(job, expected_rows=sum(reader.expected_rows for reader in readers))
    for reader in readers:
        reader.is_in_long_set = job.expected_rows >= _LONG_SET_ROWS
    # The extra byte keeps the job open until the last rows are reduced.
    meter = Meter(sum(reader.file.size for reader in readers) + 1)
    totals = reduce_pieces(keyed_apart(job), [TextRows(job, x, meter) for x in readers])
    if totals.keys is None:
        return totals
    return totals.relabelled(partial(_typed_keys, job.by, len(readers)))


def _typed_keys(names: tuple[str, ...], files: int, keys: pa.Table) -> pa.Table:
    """Keys become integers only where that loses nothing: 7 does, while 007 stays text."""
    columns = []
    for name, column in zip(names, keys.columns, strict=True):
        if files > 1:
            require_one_spelling(name, column)
        plain = pc.match_substring_regex(column, f"^({PLAIN_INTEGER.pattern})$")
        columns.append(column.cast(pa.int64()) if pc.all(plain).as_py() else column)
    return pa.table(columns, names=list(names))
