"""`exactbayes fit`."""

import re
import sys
from typing import Annotated

import typer

from exactbayes.cli.output import Format, write_csv, write_json
from exactbayes.errors import ModelError
from exactbayes.model import fitting
from exactbayes.model.summary import IntervalKind
from exactbayes.model.text_table import summary_text
from exactbayes.priors.specification import PriorLike
from exactbayes.tables.job import Missing

_PRIOR_HELP = (
    "jeffreys, independence-jeffreys (the default), flat, a distribution such as 'Beta(2, 30)', "
    "or a formula such as 1/rate. For one prior per parameter, repeat as NAME=PRIOR."
)


def fit(
    file: Annotated[str, typer.Argument(help="A CSV or Parquet file.")],
    model: Annotated[str, typer.Argument(help="Such as 'hits ~ Binomial(at_bats, p)'.")],
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Fit each group on its own. Repeat for more columns."),
    ] = None,
    prior: Annotated[list[str] | None, typer.Option(metavar="TEXT", help=_PRIOR_HELP)] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How many times each row counts.")
    ] = None,
    observed: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="1 where the event was seen, 0 where it is censored."),
    ] = None,
    missing: Annotated[Missing, typer.Option(help="What to do with incomplete rows.")] = "error",
    level: Annotated[float, typer.Option(help="The probability inside the interval.")] = 0.95,
    interval: Annotated[IntervalKind, typer.Option(help="The kind of interval.")] = "equal-tailed",
    output: Annotated[Format, typer.Option("--format", help="How to print the result.")] = "table",
) -> None:
    """Fit a model to a table and summarise the posterior."""
    posterior = fitting.fit(
        model, file, _prior(prior or []), by=by, weights=weights, observed=observed, missing=missing
    )
    table = posterior.to_arrow(level, interval)
    if output == "table":
        print(posterior.describe(), end="\n\n")
        print(summary_text(table, len(posterior.by), level, interval))
    else:
        print(posterior.describe(), file=sys.stderr)
        (write_csv if output == "csv" else write_json)(table)


def _prior(options: list[str]) -> PriorLike:
    named = [re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", option, re.DOTALL) for option in options]
    if len(options) <= 1 and not any(named):
        return options[0] if options else None
    by_name = {match[1]: match[2] for match in named if match}
    if len(by_name) < len(options):
        raise ModelError("when --prior is repeated, write each as NAME=PRIOR, once per parameter.")
    return by_name
