"""Read CSV and its kin, a few megabytes at a time, with Arrow's parser."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from exactbayes.numerics.arrays import Array
from exactbayes.tables.files.blocks import TOP_ROWS, Block, Cells, as_rows, mask, trimmed
from exactbayes.tables.files.locating import Located
from exactbayes.tables.files.options import option
from exactbayes.tables.files.quoting import Records, split_records

_DELIMITERS = "\t;,|"
_SAMPLE = 1 << 16
_MOST_PADDING = 1 << 24
_FILLED_LINE = re.compile(r'^.*[^\s",;|].*$', re.MULTILINE)


class DelimitedText:
    line_noun = "line"

    def __init__(self, file: Located) -> None:
        self.file, skipped = file, file.options.skip_rows
        with closing(file.chunks(skipped, _SAMPLE)) as chunks:
            sample = next(chunks, "")
        if (header := _FILLED_LINE.search(sample)) is None:
            where = f" after line {skipped}" if skipped else ""
            raise file.refusal(f"it is empty{where}. The first line must name the columns.")
        self.header_line = skipped + sample.count("\n", 0, header.start()) + 1
        self._sample = sample[header.start() :]
        marks = (file.options.decimal_mark, file.options.thousands)
        # A header with one name shows no delimiter.
        plain = ";" if "," in marks else ","
        choices = file.options.delimiter or [x for x in _DELIMITERS if x in header[0]] or plain
        readings = {x: self._top(x) for x in choices}
        self._delimiter = max(readings, key=lambda x: _fit(readings[x][1]))
        self.delimiter: str | None = self._delimiter
        records, widths, rows = readings[self._delimiter]
        self.names = rows[0][: widths[0]]
        self._header_end = self.header_line + int(records.last_lines[0])

    def _top(self, delimiter: str) -> tuple[Records, Array, list[list[str]]]:
        sample = "\n".join(self._sample.split("\n", TOP_ROWS)[:TOP_ROWS]).rstrip("\n") + "\n"
        parts = [x.data.decode() for x in split_records([sample], delimiter)]
        (records,) = split_records(["".join(parts)], delimiter)
        data, widths = self._padded(records, delimiter, 1)
        width = int(widths.max())
        return records, widths, as_rows(_parsed(data, delimiter, width, range(width)))

    def top(self) -> Iterator[tuple[int, list[str]]]:
        for delimiter in self.file.options.delimiter or _DELIMITERS + " :":
            records, _, rows = self._top(delimiter)
            yield from zip((self.header_line + _first_lines(records)).tolist(), rows, strict=True)

    def blocks(self, columns: Sequence[int], keys: int) -> Iterator[Callable[[], Block]]:
        row, line = 1, self._header_end + 1
        for records in split_records(self.file.chunks(self._header_end), self._delimiter):
            yield partial(self._block, records, columns, row, line)
            row, line = row + len(records.last_lines), line + len(records.line_ends)

    def _block(self, records: Records, columns: Sequence[int], row: int, line: int) -> Block:
        data, width, delimiter = records.data, len(self.names), self._delimiter
        lines, faults = line + _first_lines(records), {}
        try:
            cells = _parsed(data, delimiter, width, columns)
        except pa.ArrowInvalid:  # some row has more fields than the header, or fewer
            data, widths = self._padded(records, delimiter, width)
            width = max(width, int(widths.max()))
            cells = _parsed(data, delimiter, width, columns)
            surplus = partial(_parsed, data, delimiter, width)
            for at in lines[self._overfull(surplus, widths, max(columns))][:TOP_ROWS].tolist():
                faults[at] = self._overfull_complaint(at)
        for k in self._swallowing(records):
            faults[int(lines[k])] = (
                "a quote opens here and closes several lines on, and those lines look like rows. "
                "Remove or double the stray quotes."
            )
        return Block(
            cells,
            cache(partial(_parsed, data, delimiter, width, range(len(self.names)))),
            row + np.arange(len(lines)),
            lines,
            faults,
            data.isascii(),
        )

    def _padded(self, records: Records, delimiter: str, least: int) -> tuple[bytes, Array]:
        """The rows with empty fields added to make them equally long, and how many each had."""
        ends = records.line_ends[records.last_lines]
        widths = np.diff(np.searchsorted(records.unquoted(delimiter), ends), prepend=0) + 1
        lacking = max(least, widths.max()) - widths
        if lacking.sum() > _MOST_PADDING:
            raise self.file.refusal(
                f"some rows have {widths.min()} fields and others {max(least, widths.max())}. "
                "Give each row the same fields as the header."
            )
        codes = np.frombuffer(records.data, np.uint8)
        return np.insert(codes, np.repeat(ends, lacking), ord(delimiter)).tobytes(), widths

    def _overfull(self, read: Callable[[range], Cells], widths: Array, last_used: int) -> Array:
        """Which rows have more than a delimiter too many at their end."""
        named, overfull = len(self.names), np.zeros(len(widths), bool)
        if widths.max() <= named:
            return overfull
        last, *surplus = map(_is_filled, read(range(named - 1, int(widths.max()))))
        overfull |= np.any(surplus, axis=0)
        # If the last column may be empty, a number with a bare comma can push it off the end.
        usual = widths == widths[widths >= named].min()
        if self._delimiter == "," and not last[usual].all():
            cells = read(range(last_used + 2))
            for left, right in pairwise(cells):
                splits = mask(pc.match_substring_regex(left, r"\d$"))
                splits &= mask(pc.match_substring_regex(right, r"^\d"))
                overfull |= splits & ~usual & (widths > named)
        return overfull

    def _overfull_complaint(self, line: int) -> str:
        advice = "Put quotes around any field that contains the delimiter"
        if len(self.names) == 1:
            advice += f". For numbers, pass {option('decimal', ',')} or {option('thousands', ',')}"
        return (
            f"line {line} does not have the same fields as the header. {advice}. If it is a "
            "title or a note, pass --skip-rows or --skip-footer."
        )

    def _swallowing(self, records: Records) -> Iterator[int]:
        """Rows of three or more lines, each of which has the fields of a whole row."""
        if len(records.last_lines) == len(records.line_ends) or len(self.names) == 1:
            return
        firsts, mark = _first_lines(records), self._delimiter.encode()
        starts = np.append(0, records.line_ends + 1)
        for k in np.flatnonzero(records.last_lines - firsts >= 2).tolist():
            lines = records.data[starts[firsts[k]] : starts[records.last_lines[k] + 1]].split(b"\n")
            if all(x.count(mark) == len(self.names) - 1 for x in lines if x):
                yield k


def _fit(widths: Array) -> tuple[bool, bool, int]:
    """How well a delimiter suits: it splits the header, most rows as far, and into many fields."""
    return widths[0] > 1, np.mean(widths >= widths[0]) > 0.5, widths[0]


def _first_lines(records: Records) -> Array:
    return np.append(0, records.last_lines[:-1] + 1)


def _is_filled(cells: pa.Array) -> Array:
    return mask(pc.not_equal(trimmed(cells), ""))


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
