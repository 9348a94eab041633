"""How far a long reduction has come, for whoever is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def report(share_done: float) -> None:
    """Say that this share of the rows, from 0 to 1, has been read. A 1 ends the job."""
    if (listener := _listener.get()) is not None:
        listener(share_done)


@contextmanager
def listening(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Meter:
    """Counts rows from any thread, for the listener of the thread that made it."""

    def __init__(self, total: int) -> None:
        self._listener, self._lock = _listener.get(), Lock()
        self._done, self._total = 0, total

    def advance(self, rows: int) -> None:
        if self._listener is not None and rows:
            with self._lock:
                self._done += rows
                self._listener(self._done / self._total)
