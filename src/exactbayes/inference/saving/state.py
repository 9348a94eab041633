"""Saving, loading and updating a file."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes.errors import DataError, ExactBayesError, ModelError, quote
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.ledger import Home
from exactbayes.inference.merging import difference
from exactbayes.inference.saving import text
from exactbayes.inference.saving.document import Document
from exactbayes.inference.saving.records import FormatError, from_values, to_values
from exactbayes.inference.saving.storage import replacing

PathLike: TypeAlias = str | os.PathLike[str]

# Sums of the same rows may differ by this much, with their order or the release.
_ROUNDING = 1e-12


class Update(NamedTuple):
    state: FitState
    is_changed: bool
    # The labels of the files that were counted before, and of those whose names alone were.
    skipped: list[str]
    renewed: list[str]


def save(state: FitState, path: PathLike, force: bool) -> None:
    """Replace whatever posterior is there, unless that would undo another writer's work."""
    place = _place(path)
    pieces, home = _encoded(state, place), state.ledger.home
    with replacing(place) as write:
        known = home.known if home and home.path == _real(place) and not force else None
        if known and _is_filled(place) and text.stated_checksum(_content(place)) not in known:
            raise DataError(
                f"{str(place)!r} has changed since this posterior was loaded from it, so saving "
                "would lose what was added. Load it again, or add rows with update_saved, which "
                "holds a lock. To replace it even so, pass force=True."
            )
        write(pieces)


def save_fit(state: FitState, path: PathLike, force: bool) -> None:
    """Save a new fit, which without `force` must lose nothing and count no file twice."""
    place = _place(path)
    pieces = _encoded(state, place)
    if not force and (repetition := state.ledger.repetition()):
        raise DataError(f"{repetition} To count every file even so, pass --force.")
    with replacing(place) as write:
        if not force and _is_filled(place) and (loss := _loss(place, state)):
            raise DataError(
                f"--save {str(place)!r} would replace a saved posterior {loss}. To add rows to it, "
                "use exactbayes update; to replace it, pass --force."
            )
        write(pieces)


def _loss(place: Path, new: FitState) -> str | None:
    """What is lost if `new` replaces the posterior that is saved there."""
    try:
        old = load(place)
    except DataError:
        return "that this release cannot read, since it is damaged or newer"
    if found := difference(old, new):
        return f"by another, with {found}"
    if (weights := old.job.weights) != new.job.weights:
        return f"by another, with different weights: {quote(weights)} and {quote(new.job.weights)}"
    if lacking := new.ledger.lacks(old.ledger):
        return f"and lose the rows of {lacking:,} file{'s' * (lacking > 1)} that it has counted"
    # Rows that came from no file can be known only by their statistics.
    is_kept = _has_same_statistics if old.ledger.has_other_rows else _has_as_many_rows
    return None if is_kept(new, old) else "and lose rows that it has counted"


def _has_same_statistics(new: FitState, old: FitState) -> bool:
    here, there = new.named_statistics(), old.named_statistics()
    return (new.groups, here.keys()) == (old.groups, there.keys()) and all(
        np.shape(x) == np.shape(there[name])
        and np.allclose(x, there[name], _ROUNDING, 0, equal_nan=True)
        for name, x in here.items()
    )


def _has_as_many_rows(new: FitState, old: FitState) -> bool:
    """Other options may read fewer rows from the same files."""
    return bool(np.sum(new.statistics.n) >= np.sum(old.statistics.n) * (1 - _ROUNDING))


def load(path: PathLike) -> FitState:
    place = _place(path)
    content = _content(place)
    try:
        home = Home(_real(place), {text.stated_checksum(content)})
        return from_values(text.decoded(content), Document).restored(home)
    except text.NewerVersionError as error:
        raise DataError(
            f"{str(place)!r} has format version {error}, which is newer than this release's "
            f"{text.VERSION}. Upgrade exactbayes to read it."
        ) from None
    except (FormatError, ExactBayesError, RecursionError) as error:
        is_deep = isinstance(error, RecursionError)
        cause = "it is nested too deeply" if is_deep else str(error).rstrip(".")
        raise DataError(
            f"the saved posterior {str(place)!r} is damaged: {cause}. "
            "Restore a copy, or fit the rows again."
        ) from None


def update(
    path: PathLike,
    batches: Sequence[Any],
    again: bool,
    check: Callable[[FitState], None] = lambda _: None,
) -> Update:
    """`check` may refuse the saved posterior before any rows are read."""
    if not os.path.lexists(place := _place(path)):
        load(place)  # refuses a misspelt name, before a lock is left beside it
    with replacing(place) as write:
        check(state := load(place))
        totals, ledger = state.totals, state.ledger
        skipped: list[str] = []
        renewed: list[str] = []
        for position, batch in enumerate(batches, 1):
            try:
                added = ledger.add(batch, state.reduced, again)
                totals = totals if added.totals is None else totals.merge(added.totals)
            except ExactBayesError as error:
                which = f"in batch {position}: " if batches[1:] else ""
                raise (DataError if isinstance(error, DataError) else type(error))(
                    f"{which}{error} No rows were counted, and {str(place)!r} is unchanged."
                ) from None
            ledger = added.ledger
            skipped += added.skipped
            renewed += added.renewed
        if is_changed := totals is not state.totals:
            state = state.with_totals(totals, ledger)
            write(_encoded(state, place))
    return Update(state, is_changed, skipped, renewed)


def _place(path: Any) -> Path:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        raise ModelError(f"path = {quote(path)}; it must be a file's name, such as 'state.json'.")
    return Path(name)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_filled(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if text.is_marked(file):
                file.seek(0)
                return file.read()
        cause = (
            "it is not a saved posterior, or has lost its beginning. Name a file that "
            "save or fit --save wrote."
        )
    except OSError as error:
        cause = f"{error.strerror or error}. Check the path."
    raise DataError(f"cannot load {str(path)!r}: {cause}")


def _encoded(state: FitState, place: Path) -> Iterator[bytes]:
    """A posterior that cannot be saved is refused at once, before any file is touched."""
    content = to_values(Document.describing(state, _real(place)))
    stated = text.checksum(content)
    if (home := state.ledger.home) and home.path == _real(place):
        home.known.add(stated)
    return text.encoded(content, stated)
