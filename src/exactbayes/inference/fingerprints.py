"""Digests by which a file's content is known again, whole or in part.

Saved files hold them, so docs/saved-format.md fixes how each is found.
"""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import re
import zlib
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from exactbayes.numerics.arrays import Array

# Two tables of fewer bytes than this may well be alike by chance.
BEYOND_CHANCE = 1 << 10

READ_FAILURES = OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException

_CHUNK = 1 << 17
_ROWS_AT_EACH_END = 1 << 12
_MARKS, _MARK_DIGITS = 16, 8
_FEWEST_BYTES_IN_A_RUN = 8
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|P\*M\x18": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_PARQUET = re.compile(rb"PAR1\x15")
_WORKBOOK = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0")
# Arrow's formats, and a JSON array.
_OTHERS_WITHOUT_LINES = re.compile(rb"ARROW1|FEA1|\xff{4}|(\xef\xbb\xbf)?\s*\[\s*\{")
# Those formats but JSON, and UTF-16.
_NOT_TEXT = re.compile(rb"PAR1\x15|PK\x03\x04|\xd0\xcf\x11\xe0|ARROW1|FEA1|\xff|\xfe")
_JSON_LINE = re.compile(rb'(\xef\xbb\xbf)?\{\s*"')


class Content(NamedTuple):
    size: int
    sha256: str
    # A digest of the first `BEYOND_CHANCE` bytes, or "" if there are fewer.
    opening: str
    # Digests of a few runs of `run` rows each. None if the rows cannot be had as text.
    marks: str | None
    run: int


UNKNOWN = Content(0, "", "", None, 0)


def digest(value: str | bytes) -> str:
    data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return hashlib.sha256(data).hexdigest()[:16] if data else ""


def _start(file: BinaryIO) -> bytes:
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    return start


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """Without its compression, which changes with the time and the tool while the rows do not."""
    start = _start(file)
    stream = next((x(file) for mark, x in _UNPACKERS.items() if re.match(mark, start)), file)
    head = stream.read(_CHUNK)
    pieces = chain(filter(None, [head]), iter(lambda: stream.read(_CHUNK), b""))
    return pieces if _NOT_TEXT.match(head) else _with_plain_line_ends(pieces)


def _with_plain_line_ends(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """An editor or a transfer may change the byte order mark and the line ends, but no row."""
    known = codecs.BOM_UTF8
    for piece in pieces:
        text = piece.removeprefix(known)
        known = b"\n" * piece.endswith(b"\r")  # the second half of a line end
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def sha256_of(file: BinaryIO) -> str:
    hashed = hashlib.sha256()
    for piece in _chunks(file):
        hashed.update(piece)
    return hashed.hexdigest()


def content_of(file: BinaryIO, skip_rows: int, skip_footer: int) -> Content | None:
    """None if it is seen to have no rows."""
    is_parquet, pieces = _PARQUET.match(_start(file)), _chunks(file)
    head, tail = next(pieces, b""), b""
    hashed, size = hashlib.sha256(head), len(head)
    for piece in pieces:
        hashed.update(piece)
        size, tail = size + len(piece), piece if 2 * len(piece) > _CHUNK else tail + piece
    opening = digest(head[:BEYOND_CHANCE]) if size >= BEYOND_CHANCE else ""
    content = Content(size, hashed.hexdigest(), opening, None, 0)
    if is_parquet:
        try:
            rows = _parquet_ends(file)
        except READ_FAILURES:  # as for nested columns, which have no text
            return content
    elif _WORKBOOK.match(head) or _OTHERS_WITHOUT_LINES.match(head):
        return content
    else:
        rows = _filled((head + tail).splitlines()[skip_rows:])
        rows = rows[0 if rows and _JSON_LINE.match(rows[0]) else 1 : -skip_footer or None]
    if not rows:
        return content if tail and not is_parquet else None
    marks, run = _marks(rows[:_ROWS_AT_EACH_END] + rows[_ROWS_AT_EACH_END:][-_ROWS_AT_EACH_END:])
    return content._replace(marks=marks, run=run)


def _parquet_batches(file: BinaryIO, groups: slice = slice(None)) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(file)
    if chosen := list(range(table.num_row_groups))[groups]:
        yield from table.iter_batches(_ROWS_AT_EACH_END, chosen, use_threads=False)


def _parquet_ends(file: BinaryIO) -> list[bytes]:
    first = list(islice(_parquet_batches(file), 1))
    last = [x for x in deque(_parquet_batches(file, slice(-1, None)), 2) if x not in first]
    return _filled(b"".join(map(_as_text, first + last)).splitlines())


def _as_text(batch: pa.RecordBatch) -> bytes:
    from pyarrow import csv

    csv.write_csv(batch, text := io.BytesIO(), csv.WriteOptions(include_header=False))
    return text.getvalue()


def sheet_of(head: bytes, path: str, named: str | None) -> str:
    """The sheet that is read. It is "" for no workbook, and for an unnamed one of several."""
    if not _WORKBOOK.match(head):
        return ""
    if named is None:
        import fastexcel

        with suppress(OSError, ValueError, fastexcel.FastExcelError):
            (named,) = fastexcel.read_excel(path).sheet_names
    return (named or "").casefold()


def beginnings(file: BinaryIO, earlier: Collection[Content]) -> set[str]:
    """The SHA-256 of each of the earlier contents that this file begins with."""
    sizes = sorted({x.size for x in earlier}, reverse=True)
    hashed, done, found = hashlib.sha256(), 0, set()
    for piece in _chunks(file):
        if not sizes:
            break
        while sizes and sizes[-1] <= done + len(piece):
            part = hashed.copy()
            part.update(piece[: sizes.pop() - done])
            found.add(part.hexdigest())
        hashed.update(piece)
        done += len(piece)
    return found & {x.sha256 for x in earlier}


def ends_with(file: BinaryIO, size: int, earlier: Content) -> bool:
    """Whether it is the earlier content with more rows below the header: newest first."""
    pieces = _chunks(file)
    head = next(pieces, b"")
    if _NOT_TEXT.match(head):
        return False
    header = b"" if _JSON_LINE.match(head) else head[: head.find(b"\n") + 1]
    hashed, unwanted = hashlib.sha256(header), size - earlier.size + len(header)
    for piece in chain([head], pieces):
        hashed.update(piece[max(unwanted, 0) :])
        unwanted -= len(piece)
    return hashed.hexdigest() == earlier.sha256


def shares_rows(file: BinaryIO, size: int, earlier: Content) -> bool:
    """Whether over a third of the earlier marks are found, of those that there is room for."""
    marks = np.frombuffer(bytes.fromhex(earlier.marks or ""), ">u4").astype(np.uint64)
    if not marks.size:
        return False
    hits: Counter[int] = Counter()
    rows = _row_hashes([])
    is_parquet = _PARQUET.match(_start(file))
    for lines in _lines(map(_as_text, _parquet_batches(file)) if is_parquet else _chunks(file)):
        rows = np.concatenate([rows[max(len(rows) - earlier.run + 1, 0) :], _row_hashes(lines)])
        runs = _runs(rows, earlier.run)
        hits.update(runs[np.isin(runs, marks)].tolist())
    # A single row that recurs here is a common one, and no sign of the earlier file.
    found = sum(hits[x] == 1 if earlier.run == 1 else hits[x] > 0 for x in marks.tolist())
    return 3 * found * earlier.size > len(marks) * min(size, earlier.size)


def _marks(rows: list[bytes]) -> tuple[str, int]:
    """Runs are long enough that none recurs, so new rows are unlikely to hold one by chance."""
    hashes, run, width = _row_hashes(rows), 1, sum(map(len, rows)) / len(rows)
    while run * width < _FEWEST_BYTES_IN_A_RUN:
        run *= 2
    runs = _runs(hashes, run)
    while len(np.unique(runs)) < len(runs) and 2 * run <= len(rows):
        runs = _runs(hashes, run := 2 * run)
    chosen = runs[np.linspace(0, len(runs) - 1, min(len(runs), _MARKS)).astype(int)]
    return "".join(f"{x:0{_MARK_DIGITS}x}" for x in chosen.tolist()), run


def _filled(lines: Iterable[bytes]) -> list[bytes]:
    # UTF-16 leaves a zero byte beside each line end.
    return [row for line in lines if (row := line.strip(b" \t\0"))]


def _lines(pieces: Iterable[bytes]) -> Iterator[list[bytes]]:
    rest = b""
    for piece in pieces:
        text = rest + piece
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        yield _filled(text[:end].splitlines())
        rest = text[end:]
    yield _filled([rest])


def _row_hashes(rows: list[bytes]) -> Array:
    return np.fromiter(map(zlib.crc32, rows), np.uint64, len(rows))


def _runs(hashes: Array, run: int) -> Array:
    """A 32-bit hash of each `run` neighbouring rows, where `run` is a power of 2."""
    for step in (1 << k for k in range(run.bit_length() - 1)):
        hashes = _mixed(hashes[:-step]) + hashes[step:]
    return _mixed(hashes) >> np.uint64(32)


def _mixed(hashes: Array) -> Array:
    hashes = hashes * _GOLDEN_RATIO
    return hashes ^ (hashes >> np.uint64(32))
