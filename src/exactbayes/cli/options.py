"""The options that several subcommands share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from exactbayes.cli.output import Format
from exactbayes.errors import ModelError
from exactbayes.priors.specification import PriorLike
from exactbayes.tables.files.options import File, TotalsRow
from exactbayes.tables.job import Missing

_PRIOR_HELP = (
    "jeffreys, independence-jeffreys (the default), flat, empirical, a distribution such as "
    "'Beta(2, 30)', or a formula such as 1/rate. For one prior per parameter, repeat as NAME=PRIOR."
)
_FILES_HELP = "CSV, TSV, Parquet, JSON Lines or xlsx files, globs, or - for standard input."

Model = Annotated[str, typer.Argument(help="Such as 'hits ~ Binomial(at_bats, p)'.")]
Prior = Annotated[list[str] | None, typer.Option(metavar="TEXT", help=_PRIOR_HELP)]
Weights = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="How many times each row counts.")
]
Observed = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="1 where the event was seen, 0 where it is censored."),
]
MissingRule = Annotated[Missing, typer.Option(help="What to do with incomplete rows.")]
Level = Annotated[float, typer.Option(help="The probability inside the interval.")]
Output = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Report = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also write a self-contained HTML report.")
]


def _file_flags(
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="If not UTF-8: cp1252, utf-16, ...")
    ] = None,
    delimiter: Annotated[
        str | None, typer.Option(metavar="MARK", help="What parts the fields, such as ';' or tab.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark: '.' or ','.")
    ] = None,
    thousands: Annotated[
        str | None, typer.Option(metavar="MARK", help="The thousands separator, such as ','.")
    ] = None,
    skip_rows: Annotated[int, typer.Option(metavar="N", help="Lines above the header.")] = 0,
    skip_footer: Annotated[
        int, typer.Option(metavar="N", help="Rows of totals or notes at the end.")
    ] = 0,
    totals_row: Annotated[
        TotalsRow | None, typer.Option(help="Which row holds totals, to leave it out.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet.")] = None,
) -> None:
    """Its signature declares the options of a `File`."""


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Fill a command's `files: File` from its FILE... arguments and the options for reading."""
    flags = inspect.signature(_file_flags).parameters
    paths = Annotated[list[str], typer.Argument(metavar="FILE", help=_FILES_HELP)]

    @wraps(command)
    def with_files(files: list[str], **given: Any) -> None:
        reading = {name: given.pop(name) for name in flags}
        command(files=File(files, **reading), **given)

    own = inspect.signature(command).parameters.values()
    every = [
        *(x.replace(annotation=paths) if x.name == "files" else x for x in own),
        *flags.values(),
    ]
    vars(with_files)["__signature__"] = inspect.Signature(every)
    with_files.__annotations__ = {x.name: x.annotation for x in every}
    return with_files


def prior_of(given: list[str] | None) -> PriorLike:
    options = given or []
    named = [re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", option, re.DOTALL) for option in options]
    if len(options) <= 1 and not any(named):
        return options[0] if options else None
    by_name = {match[1]: match[2] for match in named if match}
    if len(by_name) < len(options):
        raise ModelError("when --prior is repeated, write each as NAME=PRIOR, once per parameter.")
    return by_name
