"""The `exactbayes` command: options and printing only."""

import io
import sys
from contextlib import closing

from exactbayes.display.table import printable
from exactbayes.errors import ExactBayesError


class _WithoutPandas:
    """PyArrow imports pandas whenever it can, which would add half to the start-up time."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does not use pandas", name=name)


def main() -> None:
    """Run the command. A refusal is one message on standard error, and exit status 2."""
    from exactbayes.cli.app import app
    from exactbayes.cli.progress import ProgressDisplay
    from exactbayes.tables.progress import listening

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        with closing(ProgressDisplay(sys.stderr)) as display, listening(display):
            app(prog_name="exactbayes")
    except ExactBayesError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        sys.meta_path.remove(finder)
