"""`exactbayes update`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TextIO

import typer

from exactbayes.cli import options
from exactbayes.cli.output import Format, print_result
from exactbayes.display.table import printable
from exactbayes.model.posterior import Posterior
from exactbayes.model.saving.state import update_saved
from exactbayes.model.summary import IntervalKind
from exactbayes.model.text_table import summary_text
from exactbayes.numerics.domains import LEVEL
from exactbayes.tables.sources import File


@options.reads_files
def update(
    state: Annotated[
        Path, typer.Argument(metavar="STATE", help="A posterior that fit --save wrote.")
    ],
    files: File,
    level: options.Level = 0.95,
    interval: Annotated[IntervalKind, typer.Option(help="The kind of interval.")] = "equal-tailed",
    output: options.Output = "table",
) -> None:
    """Add rows to a saved posterior and summarise it. Exit status 0 means that they count."""
    LEVEL.require("level", level)
    posterior = update_saved(state, files)
    # From here on, a failing status would invite a retry that counts the rows twice.
    _tell(f"Counted the new rows and saved {str(state)!r}.")
    try:
        _show(posterior, level, interval, output)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, OSError):
            _discard(sys.stdout)
        cause = str(error) or type(error).__name__
        _tell(f"warning: the rows are counted, so do not add them again. No summary: {cause}")


def _show(posterior: Posterior, level: float, interval: IntervalKind, output: Format) -> None:
    table = posterior.to_arrow(level, interval)
    print_result(
        posterior.describe(),
        table,
        lambda: str(summary_text(table, len(posterior.by), level, interval)),
        output,
    )
    sys.stdout.flush()


def _tell(message: str) -> None:
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes each stream as it exits, and would turn a second failure into a status."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
