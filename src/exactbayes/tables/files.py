"""Stream CSV and Parquet files through DuckDB, so that memory does not grow with the rows."""

import csv
import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.errors import DataError, closest, quote
from exactbayes.numerics.arrays import Array
from exactbayes.tables.columns import Column
from exactbayes.tables.job import Job, not_a_number
from exactbayes.tables.memory_engine import reduce_columns
from exactbayes.tables.totals import Totals

_BATCH_ROWS = 1 << 18
_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 1 << 18


class File:
    """A table on disk."""

    library = "polars"

    def __init__(self, path: Path) -> None:
        self._path, self._is_text = path, path.suffix.lower() not in (".parquet", ".pq")
        with self._reading():
            path = _existing(path)
        literal = "'" + glob.escape(str(path.resolve())).replace("'", "''") + "'"
        with self._reading():
            self._connection = duckdb.connect(config={"autoinstall_known_extensions": False})
            self._connection.execute("SET enable_progress_bar = false")
            if self._is_text:
                delimiter, self.names = _header(path)
                columns = ", ".join(f"c{k}: 'VARCHAR'" for k in range(len(self.names)))
                # Nothing is left to detection, which would skip or join lines that do not fit.
                self._relation = self._connection.sql(
                    f"FROM read_csv({literal}, auto_detect = false, header = true, "
                    f"columns = {{{columns}}}, delim = '{delimiter}', quote = '\"', escape = '\"')"
                )
            else:
                self._relation = self._connection.sql(f"FROM read_parquet({literal})")
                self.names = self._relation.columns

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException, UnicodeError, csv.Error) as error:
            raise DataError(f"cannot read {str(self._path)!r}: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        text = str(error)
        if isinstance(error, UnicodeError) or "Invalid unicode" in text:
            return "it is not UTF-8 text. Save it as 'CSV UTF-8'."
        if "state machine reached an invalid state" in text:
            return "its line endings are mixed, or a quote is misplaced. Save it again as CSV."
        if (line := re.search(r"CSV Error on Line: (\d+)", text)) is None:
            return text.splitlines()[0]
        return (
            f"line {line[1]} does not have the same fields as the header. Put quotes around any "
            "field that contains the delimiter, and close every quote."
        )

    def reduce(self, job: Job) -> Totals:
        totals: Totals | None = None
        first_row = 0
        with self._reading():
            reader = self._relation.select(self._selection(job)).to_arrow_reader(_BATCH_ROWS)
            pending: list[pa.RecordBatch] = []
            batches = iter(reader)
            while True:
                batch = next(batches, None)
                pending += [] if batch is None else [batch]
                # Merging costs time in proportion to the groups, so wait for more rows than that.
                groups = len(totals.keys or ()) if totals else 0
                if batch is None or sum(map(len, pending)) > 4 * groups:
                    table = pa.Table.from_batches(pending, reader.schema)
                    if len(table) or totals is None:
                        part = self._reduce_table(job, table, first_row)
                        totals = part if totals is None else totals.merge(part)
                    first_row, pending = first_row + len(table), []
                if batch is None and totals is not None:
                    break
        if self._is_text and totals.keys is not None:
            return totals.sorted_by(_with_whole_numbers(totals.keys))
        return totals

    def _selection(self, job: Job) -> str:
        """Columns are picked by position, so no name from the file or the user enters the SQL."""
        fields = []
        for k, name in enumerate(job.numeric_columns):
            cell = f"#{self.names.index(name) + 1}"
            if not self._is_text:
                fields.append(f"{cell} AS value{k}")
                continue
            number = f"try_cast({cell} AS DOUBLE)"
            fields += [
                f"coalesce({number}, 'NaN'::DOUBLE) AS value{k}",
                f"CASE WHEN {number} IS NULL THEN trim({cell}) END AS text{k}",
            ]
        for k, name in enumerate(job.by):
            cell = f"#{self.names.index(name) + 1}"
            fields.append(
                f"nullif(trim({cell}), '') AS key{k}" if self._is_text else f"{cell} AS key{k}"
            )
        return ", ".join(fields)

    def _reduce_table(self, job: Job, table: pa.Table, first_row: int) -> Totals:
        frame = nw.from_native(table, eager_only=True)
        numeric: dict[str, Column] = {}
        for k, name in enumerate(job.numeric_columns):
            numeric[name] = frame[f"value{k}"]
            if self._is_text and table[f"text{k}"].null_count < len(table):
                numbers = table[f"value{k}"].to_numpy()
                numeric[name] = _with_words(name, numbers, table[f"text{k}"], first_row)
        by = {name: frame[f"key{k}"] for k, name in enumerate(job.by)}
        return reduce_columns(job, numeric, by, first_row)


def _existing(given: Path) -> Path:
    try:
        path = given.expanduser()
    except RuntimeError:  # no such home folder, so the tilde is part of the name
        path = given
    if path.is_file():
        return path
    if path.exists():
        kind = "a folder" if path.is_dir() else "a pipe or device"
        raise DataError(f"{str(path)!r} is {kind}. Give the path of a CSV or Parquet file.")
    nearby = [x.name for x in path.parent.iterdir() if x.is_file()] if path.parent.is_dir() else []
    match = closest(path.name, nearby)
    advice = "Check the path." if match is None else f"Did you mean {quote(match)}?"
    raise DataError(f"there is no file {str(path)!r}. {advice}")


def _header(path: Path) -> tuple[str, list[str]]:
    """The delimiter that splits the first line into the most fields, and those fields."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        start = file.read(_LONGEST_HEADER)
    splits = {
        x: next(csv.reader(io.StringIO(start, newline=""), delimiter=x, skipinitialspace=True), [])
        for x in _DELIMITERS
    }
    delimiter = max(splits, key=lambda delimiter: len(splits[delimiter]))
    if not splits[delimiter]:
        raise DataError(f"the first line of {str(path)!r} is empty. It must name the columns.")
    return delimiter, [name.strip() for name in splits[delimiter]]


def _with_words(name: str, numbers: Array, cells: pa.ChunkedArray, first_row: int) -> Array:
    """Fill in the cells that are not numerals: words for missing, and for true and false."""
    meanings = dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none"), np.nan)
    # Among other numbers, a stray "no" is a mistake rather than a 0.
    if not np.any((numbers != 0) & (numbers != 1) & ~np.isnan(numbers)):
        meanings |= dict.fromkeys(("true", "t", "yes", "y"), 1.0)
        meanings |= dict.fromkeys(("false", "f", "no", "n"), 0.0)
    index = pc.index_in(pc.ascii_lower(cells), pa.array(list(meanings), cells.type))
    is_word = cells.is_valid().to_numpy()
    if (unknown := is_word & index.is_null().to_numpy()).any():
        position = int(unknown.argmax())
        raise not_a_number(first_row + position, name, cells[position].as_py())
    return np.where(
        is_word, np.array(list(meanings.values()))[index.fill_null(0).to_numpy()], numbers
    )


def _with_whole_numbers(keys: pa.Table) -> pa.Table:
    """Keys become integers only where that loses nothing: 7 does, while 007 stays text."""
    columns = []
    for column in keys.columns:
        plain = pc.match_substring_regex(column, r"^(0|-?[1-9][0-9]{0,17})$")
        columns.append(column.cast(pa.int64()) if pc.all(plain).as_py() else column)
    return pa.table(columns, names=keys.column_names)
