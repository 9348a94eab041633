"""`exactbayes compare`."""

import textwrap
from typing import Annotated

import typer

from exactbayes.cli import options
from exactbayes.cli.output import print_result, write_report
from exactbayes.decisions.comparison import Better
from exactbayes.display.table import WIDTH, printable
from exactbayes.model import fitting
from exactbayes.tables.sources import File


@options.reads_files
def compare(
    files: File,
    model: options.Model,
    by: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="The column that names the arms.")
    ],
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="The arm to measure against. Repeat for each --by."),
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column that names separate experiments."),
    ] = None,
    parameter: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to compare, if there is a choice.")
    ] = None,
    better: Annotated[Better, typer.Option(help="Which way is better.")] = "higher",
    margin: Annotated[float, typer.Option(help="The lead needed to beat the baseline.")] = 0.0,
    prior: options.Prior = None,
    weights: options.Weights = None,
    observed: options.Observed = None,
    missing: options.MissingRule = "error",
    level: options.Level = 0.95,
    output: options.Output = "table",
    report: options.Report = None,
) -> None:
    """Find each group's chance of being best, its expected loss and its lift."""
    columns = [*(name for name in within or () if name not in by), *by]
    posterior = fitting.fit(
        model,
        files,
        options.prior_of(prior),
        by=columns,
        weights=weights,
        observed=observed,
        missing=missing,
    )
    comparison = posterior.comparison(
        parameter,
        baseline=baseline[0] if baseline and len(baseline) == 1 else baseline and tuple(baseline),
        within=within,
        better=better,
        level=level,
        margin=margin,
    )

    def text() -> str:
        sentences = (textwrap.fill(printable(x), WIDTH) for x in comparison.conclusion())
        return "\n".join([str(comparison.text()), "", *sentences])

    table = comparison.to_arrow()
    if report is not None:
        from exactbayes.reports.pages import comparison_report

        write_report(report, comparison_report(posterior, comparison))
    print_result(posterior.describe(), table, text, output)
