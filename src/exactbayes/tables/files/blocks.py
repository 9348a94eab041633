"""What every reader gives: runs of rows whose cells are still text."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.errors import DataError
from exactbayes.numerics.arrays import Array, thread_count
from exactbayes.tables.files.locating import Located

# A string array for each column. An empty cell may be null.
Cells: TypeAlias = list[pa.Array]

SPACES = " \t\n\r\xa0\u2009\u202f\u3000\u200b\ufeff"
TOP_ROWS = 100
_MOST_THREADS = 4

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Block:
    cells: Cells  # the columns that were asked for
    whole: Callable[[], Cells]  # every column, which takes longer
    rows: Array  # counted from 1 below the header, blank ones included
    lines: Array  # where an editor or a spreadsheet shows each row
    # What is wrong with a line. It is not raised at once, as the line may be in the footer.
    faults: dict[int, str] = field(default_factory=dict)
    is_ascii: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Array) -> "Block":
        whole = self.whole
        return replace(
            self,
            cells=[x.take(positions) for x in self.cells],
            whole=cache(lambda: [x.take(positions) for x in whole()]),
            rows=self.rows[positions],
            lines=self.lines[positions],
        )


class Reader(Protocol):
    file: Located
    names: list[str]
    line_noun: str
    delimiter: str | None

    def top(self) -> Iterator[tuple[int, list[str]]]:
        """Other readings of the first rows, by line, in which to look for the real header."""

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        """Jobs that may run on any thread. The last `keys` of the columns hold labels."""


def ahead(jobs: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
    """The results in order, with a few more under way on other threads."""
    running: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads := min(thread_count(), _MOST_THREADS)) as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def row_error(reader: Reader, row: int, line: int, complaint: str) -> DataError:
    return DataError(f"{reader.file.label}, {reader.line_noun} {line}, data row {row}: {complaint}")


def trimmed(cells: pa.Array, is_ascii: bool = False) -> pa.Array:
    return pc.ascii_trim_whitespace(cells) if is_ascii else pc.utf8_trim(cells, SPACES)


def mask(condition: pa.Array, if_null: bool = False) -> Array:
    flags: Array = condition.fill_null(if_null).to_numpy(zero_copy_only=False)
    return flags


def as_rows(columns: Cells) -> list[list[str]]:
    texts = [[(cell or "").strip(SPACES) for cell in column.to_pylist()] for column in columns]
    return [list(row) for row in zip(*texts, strict=True)]
