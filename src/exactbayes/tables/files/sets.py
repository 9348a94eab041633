"""One or more files as one table. Columns are matched by name, file by file."""

from collections import defaultdict
from functools import reduce
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.errors import DataError, ExactBayesError, ModelError, quote, suggest
from exactbayes.numerics.domains import PLAIN_INTEGER
from exactbayes.tables.files.blocks import Reader
from exactbayes.tables.files.delimited import DelimitedText
from exactbayes.tables.files.locating import ENCODING_ADVICE, Located, locate
from exactbayes.tables.files.options import File, option
from exactbayes.tables.files.reducing import reduce_file
from exactbayes.tables.header import UNDECODED, Header, matches
from exactbayes.tables.job import Job
from exactbayes.tables.progress import report
from exactbayes.tables.totals import Totals

if TYPE_CHECKING:
    from exactbayes.tables.files.columnar import Parquet

_Table: TypeAlias = "Reader | Parquet"


class FileSet:
    library = "polars"

    def __init__(self, file: File) -> None:
        self._readers: list[Reader] = []
        self._parquets: list[Parquet] = []
        for located in locate(file):
            self._open(located)
        tables: list[_Table] = [*self._readers, *self._parquets]

        def require(name: str) -> None:
            for table in tables:
                _position(table, name)

        self.names = Header(dict.fromkeys(x for table in tables for x in table.names), require)

    def _open(self, file: Located) -> None:
        if file.kind == "parquet":
            from exactbayes.tables.files.columnar import Parquet

            self._parquets.append(Parquet(file))
        elif file.kind == "workbook":
            from exactbayes.tables.files.workbook import Workbook

            self._readers.append(Workbook(file))
        elif file.kind == "jsonl":
            from exactbayes.tables.files.json_lines import JsonLines

            with file.reading():
                self._readers.append(JsonLines(file))
        else:
            with file.reading():
                self._readers.append(DelimitedText(file))

    def reduce(self, job: Job) -> Totals:
        used, totals = (*job.numeric_columns, *job.by), None
        try:
            for reader in self._readers:
                totals = reduce_file(job, reader, [_position(reader, x) for x in used], totals)
        finally:
            if totals is None or not self._parquets:
                report(1.0)
        if totals is not None and totals.keys is not None:
            totals = totals.sorted_by(_with_whole_numbers(totals.keys))
        parts = [] if totals is None else [totals]
        by_spelling: dict[tuple[str, ...], list[Parquet]] = defaultdict(list)
        for table in self._parquets:
            by_spelling[tuple(table.names[_position(table, x)] for x in used)].append(table)
        for stored, tables in by_spelling.items():
            from exactbayes.tables.files.columnar import reduce_parquet

            parts.append(reduce_parquet(job, tables, dict(zip(used, stored, strict=True))))
        return reduce(Totals.merge, parts)


def _position(table: _Table, name: str) -> int:
    if not (found := matches(name, table.names)):
        raise _no_column(table, name)
    if len(found) > 1:
        one, other = (table.names[k] for k in found[:2])
        raise DataError(
            f"{table.file.label} has two columns with the same name, {quote(one)}. Rename one."
            if one == other
            else f"{quote(name)} could be {quote(one)} or {quote(other)} in {table.file.label}. "
            "Write it exactly as the header does."
        )
    return found[0]


def _no_column(table: _Table, name: str) -> ExactBayesError:
    file = table.file
    if not name.isascii() and any(UNDECODED in x for x in table.names):
        return file.refusal(f"its header is not {file.encoding} text. {ENCODING_ADVICE}")
    lines = [line for line, row in getattr(table, "top", tuple)() if matches(name, row)]
    start = f"{file.label} has no column {quote(name)}"
    if lines and min(lines) == getattr(table, "header_line", None):
        return DataError(
            f"{start} when it is split at {quote(getattr(table, 'delimiter', None))}. Name the "
            f"character between its fields, as in {option('delimiter', ';')}."
        )
    if lines:
        return DataError(
            f"{start} in its first row, but row {min(lines)} has that name. If a title is above "
            f"the header, pass {option('skip_rows', min(lines) - 1)}."
        )
    return ModelError(f"{start}. {suggest(name, filter(None, table.names), 'columns')}")


def _with_whole_numbers(keys: pa.Table) -> pa.Table:
    """Keys become integers only where that loses nothing: 7 does, while 007 stays text."""
    columns = []
    for column in keys.columns:
        plain = pc.match_substring_regex(column, f"^({PLAIN_INTEGER.pattern})$")
        columns.append(column.cast(pa.int64()) if pc.all(plain).as_py() else column)
    return pa.table(columns, names=keys.column_names)
