"""`exactbayes compare`."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from exactbayes.data.files.options import File
from exactbayes.errors import DataError, ModelError
from exactbayes.frontend.cli import options
from exactbayes.frontend.cli.output import Format, print_result, tell

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior


@click.command(short_help="Find each group's chance of being best, its loss and its lift.")
@click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="FILE... MODEL | STATE",
    help="Files and a model, as for fit, or a posterior that fit --save wrote.",
)
@click.option("--by", multiple=True, metavar="COLUMN", help="The column that names the arms.")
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
    files: File,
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
    keys = [*(name for name in within if name not in by), *by]
    *paths, last = click.get_current_context().params["files"]
    options.require_usable(own["level"], report, None if paths else Path(last))
    if not paths:
        posterior = _saved(last, [*given, *(x.name for x in fields(File) if x.kw_only)])
        if by and (
            set(keys) != set(posterior.by) or by != tuple(x for x in posterior.by if x in by)
        ):
            raise ModelError(
                f"--by is {list(by)}, but {last!r} was saved with the groups {list(posterior.by)}. "
                "Leave --by out."
            )
    elif by:
        from exactbayes.inference.posterior import Posterior

        posterior = Posterior(
            options.request(last, by=keys, **given).fit(replace(files, path=paths))
        )
    else:
        raise click.UsageError("Missing option '--by'.")
    comparison = posterior.comparison(
        parameter,
        baseline=baseline[0] if len(baseline) == 1 else baseline or None,
        within=list(within) or None,
        **own,
    )
    table = comparison.to_arrow()
    if report is not None:
        comparison.report(report)
        tell(f"Wrote {report}")
    print_result(comparison.describe(), table, comparison.printed, output)


def _saved(state: str, only_for_files: list[str]) -> "Posterior":
    from exactbayes.inference.posterior import load

    context = click.get_current_context()
    try:
        posterior = load(state)
    except DataError as error:
        raise DataError(f"{error} To compare the rows of a table, give a model too.") from None
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        if is_given and option.name in only_for_files:
            raise ModelError(
                f"{option.opts[0]} is for fitting files, but {state!r} is fitted already. "
                "Leave it out."
            )
    return posterior
