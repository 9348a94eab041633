"""`exactbayes fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exactbayes.cli import options
from exactbayes.cli.output import Format, announce, print_summary

if TYPE_CHECKING:
    from exactbayes.model.summary import IntervalKind
    from exactbayes.tables.results import Sort


@click.command()
@options.files
@options.model
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Fit each group on its own. Repeat for more columns.",
)
@options.fitting
@options.level
@options.interval
@options.output
@options.report
@click.option(
    "--save", type=options.PATH, metavar="STATE", help="Also save the posterior, for update."
)
@options.reading
def fit(
    level: float,
    interval: "IntervalKind",
    output: Format,
    sort: "Sort",
    top: int | None,
    report: Path | None,
    save: Path | None,
    **fitting: Any,
) -> None:
    """Fit a model to a table and summarise the posterior."""
    from exactbayes.numerics.domains import LEVEL

    LEVEL.require("level", level)
    posterior = options.fitted(**fitting)
    if save is not None:
        # An improper posterior has no summary, but later rows may mend it.
        posterior.save(save)
        announce("Saved", save)
    if report is not None:
        posterior.report(report, level=level, interval=interval)
        announce("Wrote", report)
    print_summary(posterior, level, interval, output, sort, top)
