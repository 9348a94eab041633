"""`exactbayes show`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from exactbayes.frontend.cli import options
from exactbayes.frontend.cli.output import Format, asking, print_summary, report_summary

if TYPE_CHECKING:
    from exactbayes.data.results import Sort
    from exactbayes.inference.summary import IntervalKind


@click.command()
@options.state
@options.of
@options.level
@options.interval
@options.output
@options.report
def show(
    state: Path,
    of: tuple[str, ...],
    level: float,
    interval: "IntervalKind",
    output: Format,
    sort: "Sort",
    top: int | None,
    report: Path | None,
) -> None:
    """Summarise a saved posterior, and change nothing."""
    from exactbayes.inference.posterior import Posterior
    from exactbayes.inference.saving.state import load
    from exactbayes.inference.summary import require_sort

    options.require_usable(level, report, state)
    posterior = Posterior(asking(load(state), of))
    require_sort(posterior.by, sort)
    report_summary(posterior, report, level, interval)
    print_summary(posterior, level, interval, output, sort, top)
