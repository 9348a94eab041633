"""Which files a posterior has counted, so that no file's rows are counted twice."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactbayes.data.files.options import File, are_paths
from exactbayes.data.totals import Totals
from exactbayes.errors import DataError, ModelError, quote

if TYPE_CHECKING:
    from exactbayes.inference.fit_state import FitState
    from exactbayes.inference.sightings import Record, Sighting

_AGAIN = "To count all of its rows even so, give it alone with --again (again=True)."


class Home(NamedTuple):
    """The file that a posterior was loaded from."""

    path: Path
    # The checksums that it had when this posterior, or a relative, read or wrote it.
    known: set[str]


class Addition(NamedTuple):
    ledger: "Ledger"
    # None if the files have no new rows.
    totals: Totals | None
    # The labels of the files that were counted before, and of those whose names alone were.
    skipped: list[str]
    renewed: list[str]


@dataclass(frozen=True, eq=False)
class Ledger:
    entries: "tuple[Record | Sighting, ...]" = ()
    # Whether it has rows besides those of the files, each counted once.
    has_other_rows: bool = False
    home: Home | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A sighting holds raw rows, and means nothing on another machine.
        return Ledger, (tuple(self.records()), self.has_other_rows, self.home)

    def _pairs(self) -> "Iterator[tuple[Record, Sighting | None]]":
        """Each record, with the file's sighting if its content can still be read."""
        for entry in self.entries:
            if isinstance(entry, tuple):
                yield entry, None
            elif entry.record is not None:
                yield entry.record, entry if entry.record.content.sha256 else None

    def records(self) -> "list[Record]":
        return [record for record, _ in self._pairs()]

    def discounted(self, share: float) -> "Ledger":
        if not share:
            return Ledger(home=self.home)
        return replace(self, has_other_rows=self.has_other_rows or share < 1)

    def add(self, data: Any, reduce: Callable[[Any], Totals], again: bool) -> Addition:
        """Reduce the rows of `data` that are yet to be counted."""
        _require_flag(again)
        if (file := _as_file(data)) is None:
            totals = reduce(data)
            others = self.has_other_rows or _has_rows(totals)
            return Addition(replace(self, has_other_rows=others), totals, [], [])
        from exactbayes.inference.sightings import only, sighted

        index, new, skipped, renewed = _Index(self), [], [], []
        with sighted(file) as sightings:
            for seen in sightings:
                if not again and index.has_counted(seen):
                    skipped.append(seen.label)
                    continue
                new.append(seen)
                if (record := seen.record) is None or again:
                    continue
                if objection := index.objection(record, seen):
                    raise DataError(f"{seen.label} {objection} {_AGAIN}")
                if not seen.is_pipe and index.namesakes(record):
                    renewed.append(seen.label)
                index.enter(record, seen.label)
            if not new:
                return Addition(self, None, skipped, [])
            totals = reduce(only(new))
            for seen in new:
                if seen.has_changed():
                    raise DataError(
                        f"{seen.label} changed while it was being read. Add it once it is complete."
                    )
        if not _has_rows(totals):
            return Addition(self, None, skipped, [])
        records = [x.record for x in new if x.record is not None]
        ledger = Ledger((*self.entries, *records), self.has_other_rows or again, self.home)
        return Addition(ledger, totals, skipped, renewed)

    def merge(self, other: "Ledger", again: bool) -> "Ledger":
        _require_flag(again)
        if self.entries and other.entries and not again:
            index = _Index(self)
            for record, seen in other._pairs():
                if index.objection(record, seen):
                    raise DataError(
                        "cannot merge posteriors that have both counted "
                        f"{seen.label if seen else 'one file'}, or a copy or another version of "
                        "it, since its rows would count twice. Add the other files with update, "
                        "or pass again=True if the rows do differ."
                    )
        others = self.has_other_rows or other.has_other_rows or again
        return Ledger(self.entries + other.entries, others, self.home or other.home)

    def repetition(self) -> str | None:
        """A sentence on the first file that repeats the rows of one before it."""
        index = _Index(Ledger())
        for record, seen in self._pairs():
            label = seen.label if seen else "piped input"
            if objection := index.objection(record, seen):
                return f"{label} {objection}"
            index.enter(record, label)
        return None

    def lacks(self, earlier: "Ledger") -> int:
        """How many of the earlier files are not among these, either as they were or grown."""
        from exactbayes.inference.fingerprints import beginnings

        index = _Index(earlier)
        lacking = set(index.records)
        for record, seen in self._pairs():
            related, held = index.related(record), {record.content.sha256} - {""}
            if seen and (others := [x.content for x in related if x.content.sha256 not in held]):
                held |= seen.read(beginnings, others)
            lacking -= {x for x in related if x.content.sha256 in held}
        return len(lacking)


_ONLY_OTHER_ROWS = Ledger(has_other_rows=True)


class _Index:
    """Records by each of their digests, since there may be thousands."""

    def __init__(self, ledger: Ledger) -> None:
        self.records: list[Record] = []
        self._state = ledger.home.path if ledger.home else None
        self._places: dict[str, list[int]] = defaultdict(list)
        self._labels: dict[Record, str] = {}
        for record, seen in ledger._pairs():
            self.enter(record, seen.label if seen else None)

    def enter(self, record: "Record", label: str | None) -> None:
        content = record.content
        for key in filter(None, (record.name, record.near, content.sha256, content.opening)):
            self._places[key].append(len(self.records))
        self.records.append(record)
        if label:
            self._labels[record] = label

    def _with(self, keys: Iterable[str], record: "Record") -> "list[Record]":
        places = sorted({k for key in keys for k in self._places.get(key, ())})
        return [self.records[k] for k in places if self.records[k].may_overlap(record)]

    def namesakes(self, record: "Record") -> "list[Record]":
        return self._with([record.name, record.near_to(self._state)], record)

    def related(self, record: "Record") -> "list[Record]":
        alike = self._with([record.content.sha256, record.content.opening], record)
        return alike + self.namesakes(record)

    def has_counted(self, seen: "Sighting") -> bool:
        """Whether this is the very file that was counted, so that giving it again is a retry."""
        from exactbayes.inference.fingerprints import BEYOND_CHANCE, sha256_of

        blank = seen.blank
        # No name shows that a pipe is the same one, so only its length can.
        least = BEYOND_CHANCE if seen.is_pipe else 0
        digests = {
            x.content.sha256
            for x in self.namesakes(blank)
            if (x.sheet, x.partition) == (blank.sheet, blank.partition) and x.content.size >= least
        }
        return bool(digests) and seen.read(sha256_of) in digests and not seen.has_changed()

    def objection(self, record: "Record", seen: "Sighting | None") -> str | None:
        """Why its rows may have been counted. Without `seen`, its content cannot be searched."""
        from exactbayes.inference.fingerprints import beginnings, shares_rows
        from exactbayes.inference.sightings import PIPE

        content = record.content
        if copies := self._with([content.sha256], record):
            return (
                f"has the same content as {self._named(copies[0])}. If it is a copy, leave it out."
            )
        latest = [] if record.name == PIPE else self.namesakes(record)[-1:]
        earlier = latest + self._with([content.opening], record)
        if seen and earlier and (found := seen.read(beginnings, [x.content for x in earlier])):
            first = next(x for x in earlier if x.content.sha256 in found)
            how = "has grown since it was counted"
            how = how if first in latest else f"begins with all of {self._named(first)}"
            return f"{how}. Put only the new rows in a file of their own, or fit all rows afresh."
        if not latest:
            before = self.records[-1:]
            if seen and before and _is_added_to_at_the_top(seen, record, before[0]):
                return (
                    f"ends with all the rows of {self._named(before[0])}. Put only the new rows in "
                    "a file of their own, or fit all rows afresh."
                )
            return None
        if seen is None or None in (content.marks, latest[0].content.marks):
            return (
                "has changed since it was counted, and whether it holds the old rows cannot be "
                "told. If it does, fit all rows afresh; if not, give it a new name."
            )
        if seen.read(shares_rows, content.size, latest[0].content):
            return (
                "has changed since it was counted, and holds rows that it had then. Put only the "
                "new rows in a file of their own, or fit all rows afresh."
            )
        return None

    def _named(self, record: "Record") -> str:
        return self._labels.get(record, "a file that was counted before")


def _is_added_to_at_the_top(seen: "Sighting", record: "Record", earlier: "Record") -> bool:
    from exactbayes.inference.fingerprints import BEYOND_CHANCE, ends_with

    size = record.content.size
    is_possible = BEYOND_CHANCE <= earlier.content.size < size and earlier.may_overlap(record)
    return is_possible and seen.read(ends_with, size, earlier.content)


def recorded(data: Any, fit: Callable[[Any], "FitState"]) -> "FitState":
    """`fit(data)`, with a ledger of the files. They must be seen before they are read."""
    if (file := _as_file(data)) is None:
        state = fit(data)
        return replace(state, ledger=_ONLY_OTHER_ROWS) if _has_rows(state.totals) else state
    from exactbayes.inference.sightings import first_copy, only, sighted

    with sighted(file) as sightings:
        if pair := first_copy(sightings):
            raise DataError(
                f"{pair[1].label} has the same content as {pair[0].label}. If it is a copy, leave "
                "it out. If not, fit without it, and add it with update --again (again=True)."
            )
        state = fit(only(sightings))
        entries = map(_as_read, sightings if _has_rows(state.totals) else ())
        return replace(state, ledger=Ledger(tuple(filter(None, entries))))


def _as_read(seen: "Sighting") -> "Record | Sighting | None":
    if seen.has_changed():  # while it was being read, so which rows were counted is not known
        return seen.blank
    return seen.record if seen.is_pipe else seen


def _as_file(data: Any) -> File | None:
    return data if isinstance(data, File) else File(data) if are_paths(data) else None


def _has_rows(totals: Totals) -> bool:
    return bool(totals.dropped or (totals.statistics.n if totals.keys is None else totals.keys))


def _require_flag(again: object) -> None:
    if not isinstance(again, bool | np.bool_):
        raise ModelError(f"again = {quote(again)}; it must be True or False.")
