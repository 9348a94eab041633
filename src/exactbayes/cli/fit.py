"""`exactbayes fit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exactbayes.cli import options
from exactbayes.cli.output import Format, print_summary, write_report
from exactbayes.display.table import printable

if TYPE_CHECKING:
    from exactbayes.model.summary import IntervalKind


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
        print(f"Saved {printable(str(save))}", file=sys.stderr)
    table = posterior.to_arrow(level, interval)
    if report is not None:
        from exactbayes.reports.pages import fit_report

        write_report(report, fit_report(posterior, level, interval))
    print_summary(posterior, table, level, interval, output)
