"""From paths, globs, folders and pipes to distinct files that can be opened more than once."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from exactbayes.data.files.options import File, option
from exactbayes.data.header import UNDECODED
from exactbayes.errors import DataError, closest, quote

codecs.register_error("exactbayes.mark", lambda error: (UNDECODED, getattr(error, "end", 0)))
ENCODING_ADVICE = (
    f"Save it as 'CSV UTF-8', or name its encoding, as in {option('encoding', 'cp1252')}."
)

_T = TypeVar("_T")
_CHUNK, _LONGEST_LINE = 1 << 21, 1 << 26
# These three tables go by a file's first bytes.
_KINDS = {b"PAR1\x15": "parquet", b"ARROW1\0": "feather", b"PK\3\4|\xd0\xcf\x11\xe0": "workbook"}
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|P\*M\x18": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}
_UNREAD = {
    b"SQLite format 3\0": "a SQLite database",
    b".{8}DUCK..\0": "a DuckDB database",
    b"FEA1.?\0|\xff{4}": "an Arrow stream or Feather of version 1",
    b"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "an archive of files",
}
# What Spark and Hadoop leave beside the data. A `_temporary` folder has unfinished copies of rows.
_LEFTOVER = re.compile(r"_(temporary|SUCCESS|(common_|spark_)?metadata|(started|committed)_\w+)")
_NOTE = re.compile(r"(?i)(readme|licen[cs]e).*|.*\.(md|crc)|_.*\.(json|txt)")


class Located:
    """One file. A pipe is copied to a temporary file, which lasts as long as this object."""

    def __init__(self, path: Path | None, options: File) -> None:
        """No path means standard input."""
        self.label = "standard input" if path is None else repr(str(path))
        self.options, self.encoding = options, options.encoding or "UTF-8"
        self.bytes_read = 0
        with self.reading():
            self.path = path if path is not None and path.is_file() else self._copied(path)
            self.size = self.path.stat().st_size
            with self.open() as raw:
                self._start = raw.read(512)
        self.kind = self._signed(_KINDS) or self._unsigned_kind()

    def _copied(self, pipe: Path | None) -> Path:
        if pipe is None and (sys.stdin is None or sys.stdin.isatty()):
            raise DataError("nothing is piped to standard input. Pipe a table in, or give a path.")
        if os.name == "posix":  # a file with no name is not left behind, however the process ends
            with tempfile.TemporaryFile() as spool:
                handle = os.dup(spool.fileno())
            path = Path("/dev/fd", str(handle))
        else:
            handle, name = tempfile.mkstemp(prefix="exactbayes-")
            weakref.finalize(self, (path := Path(name)).unlink)
        weakref.finalize(self, os.close, handle)
        with (
            os.fdopen(handle, "wb", closefd=False) as copy,
            nullcontext(sys.stdin.buffer) if pipe is None else pipe.open("rb") as stream,
        ):
            shutil.copyfileobj(stream, copy)
        return path

    def _signed(self, choices: dict[bytes, _T]) -> _T | None:
        return next((x for k, x in choices.items() if re.match(k, self._start, re.DOTALL)), None)

    def _unsigned_kind(self) -> str:
        if other := self._signed(_UNREAD):
            raise self.refusal(f"it is {other}. Export the table as CSV or Parquet.")
        if self.path.suffix.lower() in (".parquet", ".pq"):
            return "parquet"
        with self.text() as text:
            start = text.read(512)
        controls = re.findall("[\0-\b\x0e-\x19]", start.replace(self.options.delimiter or ",", ""))
        if "\0" in start[:4] or len(controls) > max(len(start) // 16, 2):
            raise self.refusal(
                f"it is not {self.encoding} text, nor Parquet, Feather or xlsx. Unpack or export "
                f"it, or if it was saved as Unicode text, pass {option('encoding', 'utf-16')}."
            )
        is_json = re.match(r'\ufeff?\s*(\[\s*)?\{\s*"', start)
        is_named = re.search(r"\.(json|jsonl|ndjson)(\.(gz|bz2|xz|zst))?$", self.path.name.lower())
        return "json" if is_json or is_named else "text"

    def refusal(self, cause: str) -> DataError:
        return DataError(f"cannot read {self.label}: {cause}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (
            OSError,
            EOFError,
            UnicodeError,
            zlib.error,
            lzma.LZMAError,
            pa.ArrowException,
        ) as e:
            cause = str(e).partition("\n")[0].rstrip(". ")
            advice = "" if getattr(e, "errno", None) else " If it is damaged, save it again."
            raise self.refusal(f"{cause}.{advice}") from None

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        with self.reading(), self.path.open("rb") as raw:
            raw.seek(0)  # outside Linux, a descriptor in /dev/fd shares its offset
            yield raw

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """The unpacked and decoded file, with every line ending as a line feed."""
        with self.open() as self._raw:
            stream = unpack(self._raw) if (unpack := self._signed(_UNPACKERS)) else self._raw
            with io.TextIOWrapper(stream, self.encoding, "exactbayes.mark") as text:
                try:
                    yield text
                except UnicodeError:
                    raise self.refusal(
                        f"it is not {self.encoding} text. {ENCODING_ADVICE}"
                    ) from None

    def chunks(self, skipped_lines: int, size: int | None = None) -> Generator[bytes, None, None]:
        """Runs of whole lines, in UTF-8. Each ends in a line feed."""
        with self.text() as text:
            raw, mark = self._raw, "\ufeff"
            for _ in range(skipped_lines):
                if not text.readline(_LONGEST_LINE):
                    break
            while chunk := text.read(size or _CHUNK):
                if len(rest := text.readline(_LONGEST_LINE)) == _LONGEST_LINE:
                    raise self.refusal("it has a line of over 64 MB. Save it with a line per row.")
                chunk, mark, self.bytes_read = chunk.removeprefix(mark) + rest, "", raw.tell()
                yield (chunk if chunk.endswith("\n") else chunk + "\n").encode()


def locate(file: File) -> list[Located]:
    """Each file once, under the first of its names."""
    given = [file.path] if isinstance(file.path, str | os.PathLike) else file.path
    found: dict[object, Path | None] = {}
    for name in given:
        try:
            for path in [None] if name == "-" else _matches(Path(name)):
                found.setdefault(path and _identity(path), path)
        except DataError:
            raise
        except (OSError, ValueError) as error:
            raise DataError(f"cannot read {quote(str(name))}: {error}") from None
    return [Located(path, file) for path in found.values()]


def _identity(path: Path) -> object:
    """Under other folders such as `variant=A/`, one file's bytes are other rows."""
    status, folders = path.stat(), partition(path.absolute()) or partition(path.resolve())
    # Some network drives number no files.
    return status.st_dev, status.st_ino or path.resolve(), folders


def partition(path: Path) -> tuple[str, ...]:
    """The folders named `column=value` that lead directly to a file."""
    folders = Path(os.path.normpath(path)).parent.parts
    return tuple(takewhile(lambda folder: "=" in folder[1:], reversed(folders)))[::-1]


def _matches(given: Path) -> list[Path]:
    path = Path(os.path.expanduser(given))  # noqa: PTH111  (it keeps a tilde that is no home)
    if path.exists():
        return _in_folder(path) if path.is_dir() else [path]
    # The folders that exist are taken literally too.
    root = next((folder for folder in path.parents if folder.is_dir()), Path())
    matches = []
    for match in _globbed(root, str(path.relative_to(root))):
        if match.is_file():
            matches.append(match)
        elif match.suffix == ".parquet":  # as Spark names its folders
            matches += _in_folder(match)
    if matches:
        return matches
    if glob.escape(str(path)) != str(path):
        raise DataError(f"there is no file that matches {str(path)!r}. Check the pattern.")
    nearby = [x.name for x in root.iterdir() if x.is_file()] if root == path.parent else []
    near = closest(path.name, nearby)
    advice = "Check the path." if near is None else f"Did you mean {quote(near)}?"
    raise DataError(f"there is no file {str(path)!r}. {advice}")


def _globbed(root: Path, pattern: str) -> list[Path]:
    names = sorted(glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
    return [root / x for x in names if not any(map(_LEFTOVER.fullmatch, Path(x).parts))]


def _in_folder(folder: Path) -> list[Path]:
    """Its Parquet files, at any depth. Any other file but a note might hold rows too."""
    if (folder / "_delta_log").is_dir() or (folder / ".hoodie").is_dir():
        raise DataError(
            f"{str(folder)!r} is a Delta or Hudi table, whose files hold old versions of its rows "
            "too. Read it with Polars, DuckDB or Spark, and pass or export that table."
        )
    files = [x for x in _globbed(folder, "**") if x.is_file() and not _NOTE.fullmatch(x.name)]
    others = [x for x in files if x.suffix.lower() not in (".parquet", ".pq", "")]
    if others or not files:
        held, kind = (quote(others[0].name), others[0].suffix) if others else ("no file", ".csv")
        raise DataError(
            f"{str(folder)!r} is a folder that holds {held}, and only a folder of Parquet is read "
            f"whole. Give a file, or a glob such as {str(folder / ('*' + kind))!r}."
        )
    return files
