"""Replace a file whole or not at all, and a saved posterior by one writer at a time."""

import glob
import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from exactbayes.errors import DataError
from exactbayes.inference.saving.text import is_marked

Write: TypeAlias = Callable[[Iterable[bytes]], None]

_TOKEN_BYTES = 4


@contextmanager
def drafting(path: Path) -> Iterator[Write]:
    """Give a function that replaces the content of `path`. Failures are `OSError`s.

    Each draft is a new file with a name of its own, so no writer can ever hold the live file open.
    """
    target, status = Path(os.path.realpath(path)), None
    with suppress(FileNotFoundError):
        status = target.stat()
        # A rename would ignore that it is read-only.
        os.close(os.open(target, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0)))
    draft = target.with_name(f".{target.name}.{secrets.token_hex(_TOKEN_BYTES)}.saving")
    mode = 0o666 if status is None else status.st_mode & 0o777
    file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115

    def write(pieces: Iterable[bytes]) -> None:
        with file:  # Windows cannot rename a file that is open
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        _sync_folder(target.parent)

    try:
        if status is not None:
            _copy_access(status, file.fileno())
        yield write
    finally:
        with suppress(OSError):
            file.close()
            draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Write]:
    """Lock a saved posterior, and give a function that replaces it."""
    from filelock import FileLock

    with ExitStack() as held:
        with _refusing(path):
            target = Path(os.path.realpath(path))
            require_replaceable(path)
            # The lock's file stays, so every writer locks the same one whatever it has cached.
            # Anyone who may write the posterior must be able to open it.
            held.enter_context(FileLock(target.with_name(f".{target.name}.lock"), mode=0o666))
            _remove_drafts(target)
            # Made before the caller reads, since a change to the folder renews cached lookups.
            write = held.enter_context(drafting(target))

        def written(pieces: Iterable[bytes]) -> None:
            with _refusing(path):
                write(pieces)

        yield written


def require_replaceable(path: Path) -> None:
    with _refusing(path):
        Path(os.path.realpath(path)).parent.stat()
        try:
            status = path.stat()
        except FileNotFoundError:
            return
        if stat.S_ISREG(status.st_mode):
            with path.open("r+b") as file:
                if not status.st_size or is_marked(file):
                    return
    raise DataError(
        f"{str(path)!r} is not a saved posterior, so it is left as it is. "
        "Check the name, or remove it first."
    )


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"cannot write {str(path)!r}: {error.strerror or error}. It is unchanged. "
            "Check the folder, its permissions and the free space."
        ) from None


def _remove_drafts(target: Path) -> None:
    """Under the lock, any draft is that of a writer who was killed."""
    pattern = f".{glob.escape(target.name)}.{'[0-9a-f]' * 2 * _TOKEN_BYTES}.saving"
    with suppress(OSError):
        for draft in target.parent.glob(pattern):
            draft.unlink()


def _copy_access(status: os.stat_result, descriptor: int) -> None:
    """As far as is allowed: a container may not know the owner, and a mount may fix the mode."""
    if sys.platform == "win32":
        return
    for owner in (-1, status.st_uid):  # a member may keep the group, but only root the owner
        with suppress(OSError):
            os.fchown(descriptor, owner, status.st_gid)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _sync_folder(folder: Path) -> None:
    """The rename has happened, so a system that cannot do this has not failed to write."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
