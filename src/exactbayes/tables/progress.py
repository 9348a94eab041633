"""How far a long reduction has come, for whoever is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
