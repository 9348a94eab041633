"""The `exactbayes` command: options and printing only.

A subcommand imports what it needs once its options are read, so that help is quick.
"""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from exactbayes.display.progress import listening
from exactbayes.errors import ExactBayesError
from exactbayes.frontend.cli.app import app
from exactbayes.frontend.cli.output import discard, tell
from exactbayes.frontend.cli.progress import ProgressDisplay

# More objects than the libraries make as they load.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_WRITE_FAILURES = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF, errno.EAGAIN


class _WithoutPandas:
    """PyArrow imports pandas whenever it can, which would add half to the start-up time."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does not use pandas", name=name)


@contextmanager
def _short_lived() -> Iterator[None]:
    """Searching modules for garbage, as they load and again at exit, takes a fifth of a run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        gc.set_threshold(*thresholds)


def _prepare_streams() -> None:
    # A stream that was closed is None. Results then fail to print, and messages go nowhere.
    for name, access in (("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), "w", closefd=False))
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    """Run the command. A refusal is one message on standard error, and exit status 2."""
    _prepare_streams()
    # The work is shared among our own threads. OpenBLAS's would wait for each other on a busy
    # machine, which makes small products ten times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with _short_lived(), closing(ProgressDisplay(sys.stderr)) as display, listening(display):
            try:
                app(prog_name="exactbayes")
            finally:
                sys.stdout.flush()
    except ExactBayesError as error:
        tell(f"error: {error}")
        sys.exit(2)
    except BrokenPipeError:  # the reader has seen enough; Click gives this status too
        discard(sys.stdout)
        sys.exit(1)
    except OSError as error:
        discard(sys.stdout)
        is_output = error.filename is None and error.errno in _WRITE_FAILURES
        advice = f"cannot write to standard output: {error.strerror}. Send it to another place."
        tell(f"error: {advice if is_output else error}")
        sys.exit(2)
