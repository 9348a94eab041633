"""A line on the terminal that shows a long integration is under way."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS, _REFRESH_SECONDS = 1.5, 0.2


class _State(threading.local):
    started: float | None = None
    task = ""
    evaluations = 0
    due = 0.0
    shown = 0


_state = _State()


@contextmanager
def reporting(task: str) -> Iterator[None]:
    """Show progress while the block runs, if it is slow and standard error is a terminal."""
    if _state.started is not None or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    _state.started, _state.task, _state.evaluations, _state.shown = time.monotonic(), task, 0, 0
    _state.due = _state.started + _QUIET_SECONDS
    try:
        yield
    finally:
        _state.started = None
        if _state.shown:
            print("\r" + " " * _state.shown + "\r", end="", file=sys.stderr, flush=True)


def tick(evaluations: int) -> None:
    if _state.started is None:
        return
    _state.evaluations += evaluations
    if (now := time.monotonic()) >= _state.due:
        line = f"{_state.task}: {now - _state.started:.0f} s, {_state.evaluations:,} evaluations"
        _state.due, _state.shown = now + _REFRESH_SECONDS, max(_state.shown, len(line))
        print("\r" + line, end="", file=sys.stderr, flush=True)
