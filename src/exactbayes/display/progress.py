"""How far a long job has come, for whoever is listening. The library itself shows nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import NamedTuple


class Progress(NamedTuple):
    task: str
    done: int
    # None if it is not known, and then `done` counts evaluations. Reaching it ends the task.
    total: int | None


Listener = Callable[[Progress], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_running: ContextVar["Meter | None"] = ContextVar("running", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Meter:
    """Counts work from any thread, for the listener of the thread that made it."""

    def __init__(self, total: int | None, task: str = "reading") -> None:
        self._listener, self._lock = _listener.get(), Lock()
        self._task, self._done, self._total = task, 0, total

    def advance(self, amount: int) -> None:
        if self._listener is not None and amount:
            with self._lock:
                self._done += amount
                self._listener(Progress(self._task, self._done, self._total))

    def finish(self) -> None:
        if self._listener is not None:
            self._listener(Progress(self._task, self._done, self._done))


@contextmanager
def reporting(task: str) -> Iterator[None]:
    """A task of unknown length, which `tick` advances. One inside another is a part of that."""
    if _running.get() is not None:
        yield
        return
    token = _running.set(meter := Meter(None, task))
    try:
        yield
    finally:
        _running.reset(token)
        meter.finish()


def tick(evaluations: int) -> None:
    if (meter := _running.get()) is not None:
        meter.advance(evaluations)
