"""What every reader of text gives: runs of rows whose cells are not yet numbers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exactbayes.data.files.locating import ENCODING_ADVICE, Located
from exactbayes.data.files.options import option
from exactbayes.data.header import UNDECODED, matches
from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array, thread_count

# An array for each column. Readers give text, in which an empty cell may be null.
Cells: TypeAlias = list[pa.Array]

SPACES = " \t\n\r\xa0\u2009\u202f\u3000\u200b\ufeff"
TOP_ROWS = 100

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Block:
    cells: Cells  # the columns that were asked for
    whole: Callable[[], Cells]  # every column, which takes longer
    # How many rows and lines were read for it, blank ones included.
    extent: tuple[int, int]
    # Each row's place among those, from 0, and the line on which it starts.
    rows: Array
    lines: Array
    # What is wrong with a row, by its place. It is not raised at once, as it may be in the footer.
    faults: dict[int, str] = field(default_factory=dict)
    before: tuple[int, int] = (0, 0)  # the extent of all earlier blocks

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


class Reader(ABC):
    file: Located
    names: list[str]
    first_line: int  # of the rows, as an editor or a spreadsheet counts
    line_noun, has_layout = "line", True  # a layout has blank rows, rules and repeated headers
    expected_rows, is_in_long_set = 0, False  # a long set repays loading the compiler
    doubts_points = False  # whether 1.234 might be a thousand or so

    @abstractmethod
    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        """Jobs that may run on any thread. The last `keys` of the columns hold labels."""

    def top(self) -> Iterator[tuple[int, list[str]]]:
        """Other readings of the first rows, by line, in which to look for the real header."""
        return iter(())

    def has_plain_name(self, column: int) -> bool:
        """Under a name such as 2024, a repeated header would pass for a number."""
        return not self.names[column][:1].isdigit()

    def require(self, name: str) -> None:
        """Refuse a missing column here if the way in which the file was saved explains it."""
        if matches(name, self.names):
            return
        if not name.isascii() and any(UNDECODED in x for x in self.names):
            raise self.file.refusal(
                f"its header is not {self.file.encoding} text. {ENCODING_ADVICE}"
            )
        if lines := [line for line, row in self.top() if matches(name, row)]:
            raise DataError(
                f"{self.file.label} has no column {quote(name)}{self._cause(min(lines))}"
            )

    def _cause(self, line: int) -> str:
        return (
            f" in its first row, but row {line} has that name. If a title is above the header, "
            f"pass {option('skip_rows', line - 1)}."
        )


def ahead(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map`, with a few more under way on other threads. No exception passes for its end."""
    rest = iter(items)
    if len(first := list(islice(rest, 2))) < 2:  # threads would slow a small file
        yield from [function(item) for item in first]
        return
    running: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads := thread_count()) as pool:
        for item in chain(first, rest):
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def largest(values: Array) -> float:
    """In size, and leaving out NaN."""
    return float(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))


def trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, SPACES)


def mask(condition: pa.Array, if_null: bool = False) -> Array:
    flags: Array = condition.fill_null(if_null).to_numpy(zero_copy_only=False)
    return flags


def is_filled(cells: pa.Array) -> Array:
    return mask(pc.not_equal(trimmed(cells), ""))


def as_rows(columns: Cells) -> list[list[str]]:
    texts = [[(cell or "").strip(SPACES) for cell in column.to_pylist()] for column in columns]
    return [list(row) for row in zip(*texts, strict=True)]
