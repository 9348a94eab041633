"""`exactbayes update`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from exactbayes.cli import options
from exactbayes.cli.output import Format, print_summary
from exactbayes.display.table import printable
from exactbayes.tables.files.options import File

if TYPE_CHECKING:
    from exactbayes.model.summary import IntervalKind
    from exactbayes.tables.results import Sort


@click.command()
@click.argument("state", type=options.PATH, help="A posterior that fit --save wrote.")
@options.files
@options.level
@options.interval
@options.output
@options.reading
def update(
    state: Path,
    files: File,
    level: float,
    interval: "IntervalKind",
    output: Format,
    sort: "Sort",
    top: int | None,
) -> None:
    """Add rows to a saved posterior and summarise it. Exit status 0 means that they count."""
    from exactbayes.model.saving.state import update_saved
    from exactbayes.numerics.domains import LEVEL

    LEVEL.require("level", level)
    posterior = update_saved(state, files)
    # From here on, a failing status would invite a retry that counts the rows twice.
    _tell(f"Counted the new rows and saved {str(state)!r}.")
    try:
        print_summary(posterior, level, interval, output, sort, top)
        sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, OSError):
            _discard(sys.stdout)
        cause = str(error) or type(error).__name__
        _tell(f"warning: the rows are counted, so do not add them again. No summary: {cause}")


def _tell(message: str) -> None:
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes each stream as it exits, and would turn a second failure into a status."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
