"""The files of a table, each as it was just before its rows were read.

Nothing is hashed until a record is asked for, so a fit that is never saved does not pay for it.
"""

import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from exactbayes.data.files.locating import locate, partition
from exactbayes.data.files.options import File
from exactbayes.errors import DataError, ExactBayesError
from exactbayes.inference import fingerprints
from exactbayes.inference.fingerprints import Content, digest

_T = TypeVar("_T")

# What is kept of a file, to know it by if it is overwritten before it is hashed.
_HEAD = 1 << 12
_PACKED = re.compile(r"\.(gz|bz2|xz|zst)$")
PIPE = digest("-")


class Record(NamedTuple):
    """A file that was counted. All but the size are digests, and "" stands for none."""

    name: str
    # Its path from the saved posterior's folder, which holds when both are moved.
    near: str
    # Equal bytes are other rows in another sheet, or under other folders such as `variant=A/`.
    sheet: str
    partition: str
    content: Content
    # For `near`, once the folder is known. It is never saved.
    path: str | None = None

    def may_overlap(self, other: "Record") -> bool:
        pairs = (self.sheet, other.sheet), (self.partition, other.partition)
        return all(one == two or not (one and two) for one, two in pairs)

    def near_to(self, state: Path | None) -> str:
        if self.path is not None and state is not None:
            with suppress(ValueError):  # on another drive
                return digest(Path(os.path.relpath(self.path, state.parent)).as_posix())
        return self.near


@dataclass(eq=False)
class Sighting:
    label: str
    # What the reader is given, and the same with links followed.
    given: Path
    path: str
    options: File
    is_pipe: bool = False

    def __post_init__(self) -> None:
        folders = partition(self.given.absolute()) or partition(Path(self.path))
        self._partition = "/".join(reversed(folders))
        self._stamp, self._head = _glance(self.path)

    def has_changed(self) -> bool:
        try:
            return _glance(self.path) != (self._stamp, self._head)
        except OSError:
            return True

    def read(self, function: Callable[..., _T], *arguments: object) -> _T:
        """Apply it to the content that was seen, or only its head if the file has changed since."""
        with (
            _reading(self.label),
            io.BytesIO(self._head) if self.has_changed() else Path(self.path).open("rb") as file,
        ):
            return function(file, *arguments)

    @cached_property
    def blank(self) -> Record:
        """Its record, with nothing known of the content."""
        sheet = fingerprints.sheet_of(self._head, self.path, self.options.sheet)
        name, path = (PIPE, None) if self.is_pipe else (digest(self.path), self.path)
        return Record(name, "", digest(sheet), digest(self._partition), fingerprints.UNKNOWN, path)

    @cached_property
    def record(self) -> Record | None:
        """None if it has no rows."""
        had_changed, options = self.has_changed(), self.options
        try:
            content = self.read(fingerprints.content_of, options.skip_rows, options.skip_footer)
        except DataError:  # as for the head of a compressed file
            return self.blank
        if had_changed != self.has_changed():
            return self.blank
        if content is None:
            # A long header may fill the head.
            return self.blank if had_changed and len(self._head) == _HEAD else None
        return self.blank._replace(content=content)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except fingerprints.READ_FAILURES as error:
        raise DataError(f"cannot read {label}: {error}.") from None


def _glance(path: str) -> tuple[tuple[int, ...], bytes]:
    with Path(path).open("rb") as file:
        status = os.fstat(file.fileno())
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        file.seek(0)  # outside Linux, the copy of a pipe shares its offset
        return stamp, file.read(_HEAD)


def first_copy(sightings: Sequence[Sighting]) -> tuple[Sighting, Sighting] | None:
    """A file and its archive, or a copy too long for chance. Only likely ones are hashed."""
    alike = defaultdict(list)
    for seen in sightings:
        _, size, *_ = seen._stamp
        alike[seen._partition, _PACKED.sub("", seen.path)].append(seen)
        if size >= fingerprints.BEYOND_CHANCE:
            alike[seen._partition, f"{size} {digest(seen._head)}"].append(seen)
    for suspects in (x for x in alike.values() if len(x) > 1):
        known: dict[str, Sighting] = {}
        for seen in suspects:
            sha256 = seen.record and seen.record.content.sha256
            if sha256 and known.setdefault(sha256, seen) is not seen:
                return known[sha256], seen
    return None


def only(sightings: Sequence[Sighting]) -> File:
    """Just these files, whatever a glob would match by now."""
    return replace(sightings[0].options, path=[x.given for x in sightings])


@contextmanager
def sighted(file: File) -> Iterator[list[Sighting]]:
    """Each file once. The copy of a pipe can be read until the block ends."""
    found: dict[object, Sighting] = {}
    files = locate(file)
    for located in files:
        is_pipe = located.label != repr(str(located.path))
        path = str(located.path) if is_pipe else os.path.realpath(located.path)
        with _reading(located.label):
            seen = Sighting(located.label, located.path, path, file, is_pipe)
        found.setdefault((path, seen._partition), seen)
    try:
        yield list(found.values())
    except ExactBayesError as error:
        # The reader knows a pipe only by its copy.
        for seen in filter(lambda x: x.is_pipe, found.values()):
            names = repr(seen.path), seen.label
            error.args = tuple(x.replace(*names) if type(x) is str else x for x in error.args)
        raise
