"""`exactbayes update`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exactbayes.data.files.options import File
from exactbayes.frontend.cli import options
from exactbayes.frontend.cli.output import Format, asking, discard, print_summary, tell

if TYPE_CHECKING:
    from exactbayes.data.results import Sort
    from exactbayes.inference.summary import IntervalKind


@click.command()
@options.state
@options.files
@click.option("--again", is_flag=True, help="Count every file, even one that was counted before.")
@options.of
@options.level
@options.interval
@options.output
@options.reading
def update(
    state: Path,
    files: File,
    again: bool,
    of: tuple[str, ...],
    level: float,
    interval: "IntervalKind",
    output: Format,
    sort: "Sort",
    top: int | None,
) -> None:
    """Add rows to a saved posterior and summarise it. Exit status 0 means that they count."""
    from exactbayes.inference.posterior import Posterior
    from exactbayes.inference.saving import state as saved
    from exactbayes.inference.summary import require_sort

    options.require_usable(level, None)
    done = saved.update(state, [files], again, lambda old: require_sort(asking(old, of).by, sort))
    # From here on, a failing status would say that the rows do not count.
    if done.skipped[1:]:
        tell(f"Skipped {len(done.skipped):,} files that were counted before.")
    elif done.skipped:
        tell(f"Skipped {done.skipped[0]}, which was counted before.")
    for label in done.renewed:
        tell(f"{label} was counted before with other rows, so these are taken as new.")
    if done.is_changed:
        tell(f"Counted the new rows and saved {str(state)!r}.")
    else:
        tell(f"There are no new rows, and {str(state)!r} is unchanged.")
    try:
        print_summary(Posterior(asking(done.state, of)), level, interval, output, sort, top)
        sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, OSError):
            discard(sys.stdout)
        cause = str(error) or type(error).__name__
        tell(f"warning: the rows are counted, so do not add them again. No summary: {cause}")
