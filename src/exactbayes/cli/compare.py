"""`exactbayes compare`."""

import textwrap
from pathlib import Path
from typing import Any

import click

from exactbayes.cli import options
from exactbayes.cli.output import Format, print_result, write_report
from exactbayes.display.table import WIDTH, printable


@click.command(short_help="Find each group's chance of being best, its loss and its lift.")
@options.files
@options.model
@click.option(
    "--by", multiple=True, required=True, metavar="COLUMN", help="The column that names the arms."
)
@click.option(
    "--baseline",
    multiple=True,
    metavar="KEY",
    help="The arm to measure against. Repeat for each --by.",
)
@click.option(
    "--within", multiple=True, metavar="COLUMN", help="A column that names separate experiments."
)
@click.option("--parameter", metavar="NAME", help="What to compare, if there is a choice.")
@options.choice("--better", among=("higher", "lower"), help="Which way is better.")
@click.option("--margin", default=0.0, help="The lead needed to beat the baseline.")
@options.fitting
@options.level
@options.output
@options.report
@options.reading
def compare(
    by: tuple[str, ...],
    baseline: tuple[str, ...],
    within: tuple[str, ...],
    parameter: str | None,
    better: str,
    margin: float,
    level: float,
    output: Format,
    report: Path | None,
    **fitting: Any,
) -> None:
    """Find each group's chance of being best, its expected loss and its lift."""
    posterior = options.fitted(by=[*(name for name in within if name not in by), *by], **fitting)
    comparison = posterior.comparison(
        parameter,
        baseline=baseline[0] if len(baseline) == 1 else baseline or None,
        within=list(within) or None,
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
