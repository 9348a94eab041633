"""Replace a file whole or not at all, one writer at a time."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from exactbayes.errors import DataError
from exactbayes.model.saving.text import is_marked


@contextmanager
def replacing(path: Path) -> Iterator[Callable[[Iterable[bytes]], None]]:
    """Lock `path`, and give a function that replaces its content.

    The draft beside it is also the lock. So nothing is left after a write, the system frees the
    lock of a killed writer, and the next writer takes over that one's draft.
    """
    with _refusing(path):
        target = Path(os.path.realpath(path))
        _require_replaceable(target, path)
        draft = target.with_name(f".{target.name}.saving")
        descriptor = _locked(draft, target)
    is_draft = is_open = True

    def write(pieces: Iterable[bytes]) -> None:
        nonlocal is_draft, is_open
        with _refusing(path):
            os.ftruncate(descriptor, 0)
            with os.fdopen(descriptor, "wb", closefd=False) as file:
                file.writelines(pieces)
            os.fsync(descriptor)
            if sys.platform == "win32":  # Windows cannot rename a file that is open
                is_open = False
                os.close(descriptor)
            draft.replace(target)
            is_draft = False
        _sync_folder(target.parent)

    try:
        with _refusing(path):
            _copy_access(target, descriptor)
        yield write
    finally:
        with suppress(OSError):
            # After an interrupt just past the rename, the name may be the next writer's draft.
            if is_draft and (not is_open or _is_named(descriptor, draft)):
                draft.unlink()
        if is_open:
            os.close(descriptor)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"cannot write {str(path)!r}: {error.strerror}. It is unchanged. "
            "Check the folder, its permissions and the free space."
        ) from None


def _require_replaceable(target: Path, path: Path) -> None:
    try:
        status = target.stat()
    except FileNotFoundError:
        return
    if stat.S_ISREG(status.st_mode):
        # Opening it to write shows whether it is read-only, which a rename would ignore.
        with target.open("r+b") as file:
            if not status.st_size or is_marked(file):
                return
    raise DataError(
        f"{str(path)!r} is not a saved posterior, so it is left as it is. "
        "Check the name, or remove it first."
    )


def _is_named(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except FileNotFoundError:
        return False


def _locked(draft: Path, target: Path) -> int:
    mode = target.stat().st_mode & 0o777 | 0o600 if target.exists() else 0o666
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
    if sys.platform == "win32":  # a second writer is refused, rather than made to wait
        return os.open(draft, flags | os.O_EXCL, mode)
    import fcntl

    while True:
        descriptor = os.open(draft, flags | os.O_NOFOLLOW, mode)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The writer before may have renamed or removed what this one opened.
            if _is_named(descriptor, draft):
                return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)


def _copy_access(target: Path, descriptor: int) -> None:
    if sys.platform == "win32" or not target.exists():
        return
    status = target.stat()
    for owner in (-1, status.st_uid):  # a member may keep the group, but only root the owner
        with suppress(PermissionError):
            os.fchown(descriptor, owner, status.st_gid)
    if os.fstat(descriptor).st_mode != status.st_mode:
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _sync_folder(folder: Path) -> None:
    """The rename has happened, so a system that cannot do this has not failed to write."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
