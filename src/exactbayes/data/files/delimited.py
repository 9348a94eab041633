"""Read CSV and its kin, a few megabytes at a time. Arrow's parser takes whatever `cut` cannot."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.csv

from exactbayes.data.files.blocks import TOP_ROWS, Block, Cells, Reader, as_rows, is_filled
from exactbayes.data.files.locating import Located
from exactbayes.data.files.numerals import WORDS
from exactbayes.data.files.options import option
from exactbayes.data.files.quoting import unquoted, whole_rows
from exactbayes.errors import quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.kernels import may_compile

_DELIMITERS = "\t;,|"
_SAMPLE, _MOST_PADDING = 1 << 16, 1 << 24
_FILLED_LINE = re.compile(r'^.*[^\s",;|].*$', re.MULTILINE)
_NUMBER = re.compile("|".join([r"(?i)[-+.,\d\se]*", *WORDS]).encode())
_ROW_NAMES = "R's write.table puts row names first. Save it with write.csv instead."
_STRAY_QUOTES = (
    "a quote here pairs with a later one, and what lies between looks like other cells or rows. "
    "Remove or double the stray quotes, such as ditto marks and inch marks."
)


class DelimitedText(Reader):
    def __init__(self, file: Located) -> None:
        self.file, options = file, file.options
        self._header_line, sample = self._sample()
        # A header with one name shows no delimiter.
        plain = ";" if "," in (options.decimal_mark, options.thousands) else ","
        header = sample.partition("\n")[0]
        choices = options.delimiter or [x for x in _DELIMITERS if x in header] or plain
        readings = {x: self._padded(_put_in_order(sample, x), x, 1) for x in choices}
        self._delimiter = mark = max(readings, key=lambda x: _fit(readings[x][1]))
        data, widths = readings[mark]
        first = data[: unquoted(data, "\n")[0] + 1]
        self.names = as_rows(_parsed(first, mark, widths.max(), range(widths[0])))[0]
        self.first_line = self._header_line + first.count(b"\n")
        self.expected_rows = file.size * len(widths) // len(data)
        is_european = mark == ";" or (mark != "," and bool(re.search(r"\d,\d", sample)))
        self.doubts_points = is_european and not (options.decimal or options.thousands)
        if len(self.names) == 1 and re.match(r'".*"\n"1"[ \t]\S', sample):
            raise file.refusal(f"its rows have a field more than its header, as {_ROW_NAMES}")

    def _sample(self) -> tuple[int, str]:
        """The line of the header, and the first lines from there."""
        skipped = self.file.options.skip_rows
        with closing(self.file.chunks(skipped, _SAMPLE)) as chunks:
            sample = next(chunks, b"").decode()
        if (header := _FILLED_LINE.search(sample)) is None:
            where = f" after line {skipped}" if skipped else ""
            raise self.file.refusal(f"it is empty{where}. The first line must name the columns.")
        lines = sample[header.start() :].split("\n", TOP_ROWS)[:TOP_ROWS]
        first = skipped + sample.count("\n", 0, header.start()) + 1
        return first, "\n".join(lines).rstrip("\n") + "\n"

    def top(self) -> Iterator[tuple[int, list[str]]]:
        first, sample = self._sample()
        for mark in self.file.options.delimiter or _DELIMITERS + " :":
            data, widths = self._padded(_put_in_order(sample, mark), mark, 1)
            rows = as_rows(_parsed(data, mark, widths.max(), range(widths.max())))
            yield from zip((first + _first_lines(data)).tolist(), rows, strict=False)

    def _cause(self, line: int) -> str:
        if line != self._header_line:
            return super()._cause(line)
        return (
            f" when it is split at {quote(self._delimiter)}. Name the character between its "
            f"fields, as in {option('delimiter', ';')}."
        )

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        for data in whole_rows(self.file.chunks(self.first_line - 1), self._delimiter):
            yield partial(self._block, data, columns, columns[: len(columns) - keys])

    def _block(self, data: bytes, columns: Sequence[int], numeric: Sequence[int]) -> Block:
        padded, width, mark, faults, cells = data, len(self.names), self._delimiter, {}, []
        if self.is_in_long_set and may_compile():
            from exactbayes.data.files.cutting import cut

            point = "\n" if self.doubts_points else self.file.options.decimal_mark  # or none
            count = len(numeric) * all(self.has_plain_name(k) for k in numeric)
            cells = cut(data, mark, width, columns, count, point)
        may_span_lines = not cells and b'"' in data
        try:
            cells = cells or _parsed(data, mark, width, columns)
        except pa.ArrowInvalid:  # some row has more fields than the header, or fewer
            padded, widths = self._padded(data, mark, width)
            width, faults = max(width, int(widths.max())), self._ragged(padded, widths)
            cells = _parsed(padded, mark, width, columns)
        rows = lines = np.arange((height := len(cells[0])) + 1)
        if may_span_lines and data.count(b"\n") > height:
            lines = _first_lines(data)
            faults |= dict.fromkeys(self._swallowing(data, lines, numeric), _STRAY_QUOTES)
        whole = cache(partial(_parsed, padded, mark, width, range(len(self.names))))
        return Block(cells, whole, (height, int(lines[-1])), rows[:-1], lines[:-1], faults)

    def _padded(self, data: bytes, delimiter: str, least: int) -> tuple[bytes, Array]:
        """The rows with empty fields added to make them equally long, and how many each had."""
        ends = unquoted(data, "\n")
        widths = np.diff(np.searchsorted(unquoted(data, delimiter), ends), prepend=0) + 1
        lacking = max(least, widths.max()) - widths
        if lacking.sum() > _MOST_PADDING:
            raise self.file.refusal(
                f"some rows have {widths.min()} fields and others {max(least, widths.max())}. "
                "Give each row the same fields as the header."
            )
        codes = np.frombuffer(data, np.uint8)
        return np.insert(codes, np.repeat(ends, lacking), ord(delimiter)).tobytes(), widths

    def _ragged(self, data: bytes, widths: Array) -> dict[int, str]:
        """A short row ends in empty cells, and a long one may only end in delimiters."""
        named, mark = len(self.names), self._delimiter
        # Two ditto marks side by side read as one quoted delimiter.
        dittos = [x.start() for x in re.finditer(re.escape(f'{mark}"{mark}"{mark}'.encode()), data)]
        rows = np.searchsorted(unquoted(data, "\n"), dittos) if dittos else np.zeros(0, int)
        faults = dict.fromkeys(rows[widths[rows] < named].tolist(), _STRAY_QUOTES)
        if (most := int(widths.max())) <= named:
            return faults
        last, *surplus = (is_filled(x) for x in _parsed(data, mark, most, range(named - 1, most)))
        is_usual, is_long = widths == widths[widths >= named].min(), np.any(surplus, axis=0)
        if not last[is_usual].all():  # a bare delimiter may push an empty last cell off the end
            is_long |= last & ~is_usual
        advice = "Put quotes around any field that contains the delimiter."
        if named == 1:
            advice += f" For numbers, pass {option('decimal', ',')} or {option('thousands', ',')}."
        elif len(widths) > 1 and np.all(widths == named + 1):
            advice += f" Every row has one more, as when {_ROW_NAMES}"
        complaint = (
            f"the row does not have the same fields as the header. {advice} If it is a title or a "
            "note, pass --skip-rows or --skip-footer."
        )
        return faults | dict.fromkeys(np.flatnonzero(is_long)[:TOP_ROWS].tolist(), complaint)

    def _swallowing(self, data: bytes, firsts: Array, numeric: Sequence[int]) -> Iterator[int]:
        """Rows of several lines that each have all fields. Of two, each must have the numbers."""
        lines, named, mark = data.split(b"\n"), len(self.names), self._delimiter.encode()
        for k in np.flatnonzero(np.diff(firsts) > 1).tolist() if named > 1 else ():
            rows = [x.split(mark) for x in lines[firsts[k] : firsts[k + 1]] if x]
            if all(len(row) == named for row in rows) and (
                len(rows) > 2 or all(_NUMBER.fullmatch(row[j]) for row in rows for j in numeric)
            ):
                yield k


def _put_in_order(sample: str, delimiter: str) -> bytes:
    return b"".join(whole_rows([sample.encode()], delimiter))


def _fit(widths: Array) -> tuple[bool, bool, int]:
    """How well a delimiter suits: it splits the header, most rows as far, and into many fields."""
    return widths[0] > 1, np.mean(widths >= widths[0]) > 0.5, widths[0]


def _first_lines(data: bytes) -> Array:
    """Of each row, and of the row that would follow."""
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 10)
    return np.append(0, np.searchsorted(line_ends, unquoted(data, "\n")) + 1)


def _parsed(data: bytes, delimiter: str, width: int, columns: Sequence[int]) -> Cells:
    wanted = list(map(str, columns))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(wanted, pa.string()),
            include_columns=list(dict.fromkeys(wanted)),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [table[name].combine_chunks() for name in wanted]
