"""The `exactbayes` command: options and printing only.

A subcommand imports what it needs once its options are read, so that help is quick.
"""

import atexit
import gc
import io
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from exactbayes.cli.app import app
from exactbayes.cli.progress import ProgressDisplay
from exactbayes.display.table import printable
from exactbayes.errors import ExactBayesError
from exactbayes.tables.progress import listening

# More objects than the libraries make as they load.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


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


def main() -> None:
    """Run the command. A refusal is one message on standard error, and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with _short_lived(), closing(ProgressDisplay(sys.stderr)) as display, listening(display):
            app(prog_name="exactbayes")
    except ExactBayesError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
