"""SymPy work under a time limit.

Signals reach only the main thread, tracing slows the work severalfold and a subprocess costs more
than most jobs. So the work runs on the caller's thread, and a sleeping watcher raises an exception
in that thread once time is up. One operation on a huge integer cannot be interrupted this way,
which is why `held_numbers` keeps SymPy from starting any.
"""

import ctypes
import gc
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

import mpmath
from sympy.core.parameters import global_parameters

from exactbayes.errors import ExactBayesError

Result = TypeVar("Result")

_RETRY_SECONDS = 0.002
# An exception in these would be printed and lost, or leave a lock held or a module half loaded.
_FRAGILE_MODULES = ("importlib", "_frozen_importlib", "threading", "weakref", "_weakrefset")
# SymPy fills its table of integrals in place, once, and would go on using half a table.
_FRAGILE_FUNCTIONS = ("__del__", "_create_lookup_table")


class _Expired(BaseException):
    """Not an `Exception`, which SymPy catches in places."""


class _Limit(threading.local):
    deadline = math.inf


_innermost = _Limit()


def within(seconds: float, work: Callable[[], Result]) -> Result | None:
    """The result of `work()`, or None if time runs out or SymPy fails.

    Calls may nest, and an inner one never outlasts the outer. Errors raised by the caller's own
    code pass through.
    """
    enclosing = _innermost.deadline
    deadline = min(time.monotonic() + seconds, enclosing)
    try:
        _innermost.deadline = deadline
        result = _run_until(deadline, work) if time.monotonic() < deadline else None
    finally:
        _innermost.deadline = enclosing
    if time.monotonic() >= enclosing:
        raise _Expired
    return result


def _run_until(deadline: float, work: Callable[[], Result]) -> Result | None:
    settings = mpmath.mp.prec, global_parameters.evaluate, global_parameters.distribute
    watcher = _Watcher(deadline, id(sys._getframe()))
    watcher.start()
    try:
        try:
            return work()
        finally:
            with watcher.firing:
                watcher.armed = False
    except _Expired:
        # The work may have been stopped on its way to restoring these.
        mpmath.mp.prec, global_parameters.evaluate, global_parameters.distribute = settings
        return None
    except Exception as error:
        if _is_sympy_failure(error):
            return None
        raise
    finally:
        watcher.finished.set()
        watcher.join()


def _is_sympy_failure(error: Exception) -> bool:
    """SymPy gives up with exceptions of every type, so they are told by where they arose."""
    frames = traceback.walk_tb(error.__traceback__)
    return not isinstance(error, ExactBayesError) and (
        isinstance(error, NotImplementedError | RecursionError)
        or _package(type(error).__module__) == "sympy"
        or any(_package(_module(frame)) in ("sympy", "mpmath") for frame, _ in frames)
    )


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package(module: str) -> str:
    return module.partition(".")[0]


class _Watcher(threading.Thread):
    """Interrupts the thread that made it, again and again in case the exception is swallowed."""

    def __init__(self, deadline: float, entry_frame_id: int) -> None:
        super().__init__(name="exactbayes-deadline", daemon=True)
        self.deadline = deadline
        self.entry_frame_id = entry_frame_id
        self.worker = threading.get_ident()
        self.armed = True
        self.firing = threading.Lock()
        self.finished = threading.Event()

    def run(self) -> None:
        pause = min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX)
        while not self.finished.wait(pause):
            pause = _RETRY_SECONDS
            with self.firing:
                if self.armed and time.monotonic() >= self.deadline and self._can_interrupt():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(self.worker), ctypes.py_object(_Expired)
                    )

    def _can_interrupt(self) -> bool:
        """Whether the worker is in the work itself. A nested limit has its own watcher."""
        collectors = [getattr(callback, "__code__", None) for callback in gc.callbacks]
        top = frame = sys._current_frames().get(self.worker)
        while frame is not None and _module(frame) != __name__:
            if (
                _package(_module(frame)) in _FRAGILE_MODULES
                or frame.f_code.co_name in _FRAGILE_FUNCTIONS
                or frame.f_code in collectors
            ):
                return False
            frame = frame.f_back
        return frame is not top and id(frame) == self.entry_frame_id
