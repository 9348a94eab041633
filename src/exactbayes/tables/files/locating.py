"""From paths, globs and pipes to files that can be opened more than once."""

import codecs
import glob
import gzip
import io
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal

import pyarrow as pa

from exactbayes.errors import DataError, closest, quote
from exactbayes.tables.files.options import File, option
from exactbayes.tables.header import UNDECODED
from exactbayes.tables.progress import report

Kind = Literal["text", "jsonl", "parquet", "workbook"]

codecs.register_error("exactbayes.mark", lambda error: (UNDECODED, getattr(error, "end", 0)))
ENCODING_ADVICE = (
    f"Save it as 'CSV UTF-8', or name its encoding, as in {option('encoding', 'cp1252')}."
)

_CHUNK = 1 << 21
_LONGEST_LINE = 1 << 26
_SIGNATURES: dict[bytes, Kind] = {
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}


class Located:
    """One file. A pipe is copied to a temporary file, which lasts as long as this object."""

    def __init__(self, path: Path | None, options: File) -> None:
        """No path means standard input."""
        self.label = "standard input" if path is None else repr(str(path))
        self.options = options
        self.progress = (0.0, 1.0)  # the share of a set that comes before this file, and in it
        with self.reading():
            self.path = path if path is not None and path.is_file() else self._copied(path)
            self.size = self.path.stat().st_size
            with self.path.open("rb") as file:
                self._start = file.read(8)
            self.kind = self._kind()

    def _copied(self, pipe: Path | None) -> Path:
        if pipe is None and (sys.stdin is None or sys.stdin.isatty()):
            raise DataError("nothing is piped to standard input. Pipe a table in, or give a path.")
        handle, name = tempfile.mkstemp(prefix="exactbayes-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with (
            os.fdopen(handle, "wb") as copy,
            nullcontext(sys.stdin.buffer) if pipe is None else pipe.open("rb") as stream,
        ):
            shutil.copyfileobj(stream, copy)
        return Path(name)

    def _kind(self) -> Kind:
        for signature, kind in _SIGNATURES.items():
            if self._start.startswith(signature):
                return kind
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        if suffix in (".parquet", ".pq"):
            return "parquet"
        with self.text() as text:
            start = text.read(256)
        if "\0" in start[:4] or start.count("\0") > len(start) // 4:
            raise self.refusal(
                f"it is not {self.encoding} text. If a spreadsheet saved it as Unicode text, pass "
                f"{option('encoding', 'utf-16')}."
            )
        is_object = "".join(start.split()).lstrip("\ufeff").startswith('{"')
        return "jsonl" if is_object or suffix in (".jsonl", ".ndjson", ".json") else "text"

    @property
    def encoding(self) -> str:
        return self.options.encoding or "UTF-8"

    def refusal(self, cause: str) -> DataError:
        return DataError(f"cannot read {self.label}: {cause}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.refusal(f"it is not {self.encoding} text. {ENCODING_ADVICE}") from None
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise self.refusal(str(error).partition("\n")[0]) from None

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """The decoded file, with every line ending as a line feed."""
        with self.reading(), self.path.open("rb") as self._raw:
            stream = gzip.GzipFile(fileobj=self._raw) if self._start[:2] == b"\x1f\x8b" else None
            with io.TextIOWrapper(stream or self._raw, self.encoding, "exactbayes.mark") as text:
                yield text

    def chunks(self, skipped_lines: int, size: int | None = None) -> Generator[str, None, None]:
        """Runs of whole lines. Each ends in a line feed."""
        with self.text() as text:
            for _ in range(skipped_lines):
                if not text.readline(_LONGEST_LINE):
                    break
            is_first = True
            while chunk := text.read(size or _CHUNK):
                if len(rest := text.readline(_LONGEST_LINE)) == _LONGEST_LINE:
                    raise self.refusal("it has a line of over 64 MB. Save it with a line per row.")
                chunk = (chunk.removeprefix("\ufeff") if is_first else chunk) + rest
                yield chunk if chunk.endswith("\n") else chunk + "\n"
                is_first = False
                if size is None and rest:
                    before, share = self.progress
                    report(min(before + share * self._raw.tell() / self.size, 0.999))


def locate(file: File) -> list[Located]:
    given = [file.path] if isinstance(file.path, str | os.PathLike) else file.path
    found: list[Path | None] = []
    for name in given:
        try:
            found += [None] if name == "-" else _matches(Path(name))
        except (OSError, ValueError) as error:
            if isinstance(error, DataError):
                raise
            raise DataError(f"cannot read {quote(str(name))}: {error}") from None
    files = [Located(path, file) for path in found]
    done, whole = 0, max(sum(x.size for x in files), 1)
    for located in files:
        located.progress, done = (done / whole, located.size / whole), done + located.size
    return files


def _matches(given: Path) -> list[Path]:
    try:
        path = given.expanduser()
    except RuntimeError:  # no such home folder, so the tilde is part of the name
        path = given
    if path.is_dir():
        raise DataError(
            f"{str(path)!r} is a folder. Give a file, or a glob such as {str(path / '*.csv')!r}."
        )
    if path.exists():
        return [path]
    # The folders that exist are taken literally too.
    root = next((folder for folder in path.parents if folder.is_dir()), Path())
    names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    if matches := [root / name for name in sorted(set(names)) if (root / name).is_file()]:
        return matches
    if glob.escape(str(path)) != str(path):
        raise DataError(f"there is no file that matches {str(path)!r}. Check the pattern.")
    nearby = [x.name for x in root.iterdir() if x.is_file()] if root == path.parent else []
    match = closest(path.name, nearby)
    advice = "Check the path." if match is None else f"Did you mean {quote(match)}?"
    raise DataError(f"there is no file {str(path)!r}. {advice}")
