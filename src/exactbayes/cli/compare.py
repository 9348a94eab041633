"""`exactbayes compare`."""

from pathlib import Path
from typing import Any

import click

from exactbayes.cli import options
from exactbayes.cli.output import Format, announce, print_result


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
@click.option(
    "--better",
    type=click.Choice(("higher", "lower")),
    help="Which way is better. Without it, best means highest and advice is conditional.",
)
@click.option("--margin", default=0.0, help="The lead needed to beat the baseline.")
@options.choice(
    "--dispersion",
    among=("check", "model"),
    help="Widen arms whose rows vary more than the model allows, or take the model at its word.",
)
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
    output: Format,
    report: Path | None,
    **given: Any,
) -> None:
    """Find each group's chance of being best, its expected loss and its lift."""
    own = {
        name: given.pop(name) for name in ("better", "margin", "dispersion", "level", "sort", "top")
    }
    posterior = options.fitted(by=[*(name for name in within if name not in by), *by], **given)
    comparison = posterior.comparison(
        parameter,
        baseline=baseline[0] if len(baseline) == 1 else baseline or None,
        within=list(within) or None,
        **own,
    )
    table = comparison.to_arrow()
    if report is not None:
        comparison.report(report)
        announce("Wrote", report)
    print_result(comparison.describe(), table, comparison.printed, output)
