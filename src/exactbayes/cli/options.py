"""The options that several subcommands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from exactbayes.cli.output import Format
from exactbayes.errors import ModelError
from exactbayes.priors.specification import PriorLike
from exactbayes.tables.job import Missing

_PRIOR_HELP = (
    "jeffreys, independence-jeffreys (the default), flat, empirical, a distribution such as "
    "'Beta(2, 30)', or a formula such as 1/rate. For one prior per parameter, repeat as NAME=PRIOR."
)

File = Annotated[str, typer.Argument(help="A CSV or Parquet file.")]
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


def prior_of(given: list[str] | None) -> PriorLike:
    options = given or []
    named = [re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", option, re.DOTALL) for option in options]
    if len(options) <= 1 and not any(named):
        return options[0] if options else None
    by_name = {match[1]: match[2] for match in named if match}
    if len(by_name) < len(options):
        raise ModelError("when --prior is repeated, write each as NAME=PRIOR, once per parameter.")
    return by_name
