"""`exactbayes fit`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from exactbayes.cli import options
from exactbayes.cli.output import print_result, write_report
from exactbayes.display.table import printable
from exactbayes.model import fitting
from exactbayes.model.summary import IntervalKind
from exactbayes.model.text_table import summary_text
from exactbayes.numerics.domains import LEVEL
from exactbayes.tables.sources import File


@options.reads_files
def fit(
    files: File,
    model: options.Model,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Fit each group on its own. Repeat for more columns."),
    ] = None,
    prior: options.Prior = None,
    weights: options.Weights = None,
    observed: options.Observed = None,
    missing: options.MissingRule = "error",
    level: options.Level = 0.95,
    interval: Annotated[IntervalKind, typer.Option(help="The kind of interval.")] = "equal-tailed",
    output: options.Output = "table",
    report: options.Report = None,
    save: Annotated[
        Path | None, typer.Option(metavar="STATE", help="Also save the posterior, for update.")
    ] = None,
) -> None:
    """Fit a model to a table and summarise the posterior."""
    posterior = fitting.fit(
        model,
        files,
        options.prior_of(prior),
        by=by,
        weights=weights,
        observed=observed,
        missing=missing,
    )
    if save is not None:
        LEVEL.require("level", level)
        # An improper posterior has no summary, but later rows may mend it.
        posterior.save(save)
        print(f"Saved {printable(str(save))}", file=sys.stderr)
    table = posterior.to_arrow(level, interval)
    if report is not None:
        from exactbayes.reports.pages import fit_report

        write_report(report, fit_report(posterior, level, interval))
    print_result(
        posterior.describe(),
        table,
        lambda: str(summary_text(table, len(posterior.by), level, interval)),
        output,
    )
