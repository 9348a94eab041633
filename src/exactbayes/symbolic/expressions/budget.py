"""SymPy's searches, each bounded by a count of function calls in a process of its own.

The count of a search depends on SymPy's caches, its random numbers and the order of sets, and an
exception thrown into it can leave its caches wrong. So a helper process with fixed seeds loads
SymPy once, and each search runs in a fork of it, which simply exits when the count runs out. Every
search starts from the same state, and the caller's SymPy and tracer are never touched. Where there
is no fork, each search has a new helper.
"""

import atexit
import contextlib
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from enum import Enum
from io import BufferedReader
from typing import IO, Any, Literal, NoReturn, TypeAlias, TypeVar, cast

Result = TypeVar("Result")


class _Outcome(Enum):
    GAVE_UP = "gave up"


GAVE_UP: Literal[_Outcome.GAVE_UP] = _Outcome.GAVE_UP
GaveUp: TypeAlias = Literal[_Outcome.GAVE_UP]

_CAN_FORK = hasattr(os, "fork")
_READY = b"exactbayes is ready\n"
# A process with threads cannot be forked safely.
_SETTINGS = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def attempt(
    calls: int, work: Callable[..., Result | None], *arguments: Any
) -> Result | GaveUp | None:
    """`work(*arguments)`, None if SymPy has no method for it, or `GAVE_UP` after so many calls.

    SymPy makes one to two million calls a second. The function, its arguments and its result must
    be picklable, and an error that is not SymPy's is raised here.
    """
    reply = _helper.exchange(pickle.dumps((calls, work, arguments)))
    result: Result | GaveUp | Exception | None = GAVE_UP if reply is None else pickle.loads(reply)
    if isinstance(result, Exception):
        raise result
    return result


class _Helper:
    """Started when first needed. It exits when its input closes, even if the caller is killed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def exchange(self, job: bytes) -> bytes | None:
        with self._lock:
            is_reusable = False
            try:
                if (
                    self._process is None or self._process.poll() is not None
                ) and not self._start():
                    warnings.warn(
                        f"SymPy's searches are skipped, since {sys.executable!r} could not be run "
                        "as Python. Set sys.executable to an interpreter. No fit is affected.",
                        stacklevel=1,
                    )
                    return None
                process = cast(Any, self._process)
                _send(job, process.stdin)
                reply: bytes = pickle.load(process.stdout)
                is_reusable = _CAN_FORK
                return reply
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise ChildProcessError(
                    "the process that runs SymPy was ended. Try again."
                ) from None
            finally:
                # After an interruption, the next reply would be to this job.
                if not is_reusable:
                    self.stop()

    def _start(self) -> bool:
        self.stop()
        if not sys.executable or getattr(sys, "frozen", False):
            return False
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, **_SETTINGS, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        except (FileNotFoundError, PermissionError):
            return False
        # Start-up scripts may print first.
        return any(line.endswith(_READY) for line in self._process.stdout or ())

    def stop(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def leave_to_parent(self) -> None:
        """A fork of the caller starts a helper of its own."""
        self._lock = threading.Lock()
        if self._process is not None:
            # It is not this process's child, so `stop` must close its pipes and not kill it.
            self._process.returncode = 0


_helper = _Helper()
atexit.register(_helper.stop)
if _CAN_FORK:
    os.register_at_fork(after_in_child=_helper.leave_to_parent)


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    """The helper's loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    from sympy import Dummy
    from sympy.core.random import seed

    # What the searches use is loaded once, and not by every fork.
    import exactbayes.symbolic.expressions.searches
    import exactbayes.symbolic.inversion.working  # noqa: F401

    seed(0)
    Dummy._base_dummy_index = 0
    # A collection would run finalisers, and so make calls, at a point that earlier jobs decide.
    gc.disable()
    replies.write(_READY)
    replies.flush()
    jobs = cast(BufferedReader, sys.stdin.buffer)
    while jobs.peek(1):
        job = pickle.load(jobs)
        if not (_CAN_FORK and (fork := os.fork())):
            _run(job, replies)
        if os.waitpid(fork, 0)[1]:
            return


def _run(job: bytes, replies: IO[bytes]) -> NoReturn:
    calls, work, arguments = pickle.loads(job)

    def finish(result: object) -> NoReturn:
        sys.settrace(None)
        _send(pickle.dumps(result), replies)
        os._exit(0)

    def count(*_: object) -> None:
        nonlocal calls
        calls -= 1
        if calls < 0:
            finish(GAVE_UP)

    sys.settrace(count)
    try:
        finish(work(*arguments))
    except RecursionError:
        finish(GAVE_UP)
    except Exception as error:
        finish(None if _is_sympy_failure(error) else error)


def _is_sympy_failure(error: Exception) -> bool:
    """SymPy declines with exceptions of every type, so they are told by where they arose."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = [
        type(error).__module__,
        *(str(frame.f_globals.get("__name__")) for frame, _ in frames),
    ]
    is_inside = any(name.partition(".")[0] in ("sympy", "mpmath") for name in modules)
    return is_inside or isinstance(error, NotImplementedError)
