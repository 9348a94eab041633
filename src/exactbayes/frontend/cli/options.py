"""The arguments and options that several subcommands share."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

import click

from exactbayes.data.files.options import File, TotalsRow
from exactbayes.errors import ModelError, quote
from exactbayes.frontend.cli.output import Format

if TYPE_CHECKING:
    from exactbayes.inference.request import Request
    from exactbayes.priors.parsing.specification import PriorLike

_Command: TypeAlias = Callable[..., None]
_Decorator: TypeAlias = Callable[[_Command], _Command]

# A formula may start with a minus sign, which must not be taken for an option.
TAKES_A_FORMULA = {"ignore_unknown_options": True}
PATH = click.Path(readable=False, path_type=Path)


def _together(*decorators: _Decorator) -> _Decorator:
    return lambda command: reduce(lambda inner, wrap: wrap(inner), reversed(decorators), command)


def choice(*names: str, among: Sequence[str], help: str) -> _Decorator:
    """An option whose default is the first of its choices."""
    return click.option(*names, type=click.Choice(among), default=among[0], help=help)


def pairs(name: str, *, metavar: str, help: str, **more: Any) -> _Decorator:
    """An option that is repeated, or has commas, and gives a mapping or None."""

    def read(context: click.Context, option: click.Option, given: Sequence[str]) -> object:
        found: dict[str, str] = {}
        for entry in (x for text in given for x in re.split(r",(?=\s*\w+\s*=)", text)):
            key, equals, value = (part.strip() for part in entry.partition("="))
            if not equals:
                raise ModelError(f"{name} is {quote(entry)}; write {metavar}.")
            if key in found:
                raise ModelError(f"{name} gives {quote(key)} twice. Keep one of them.")
            found[key] = value
        return found or None

    return click.option(
        name, multiple=True, metavar=metavar, callback=read, help=f"{help} May repeat.", **more
    )


files = click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="FILE...",
    help="CSV, TSV, JSON, Parquet, Feather or xlsx files, globs, folders of Parquet, or - for "
    "standard input.",
)
model = click.argument(
    "model", help="Such as 'hits ~ Binomial(at_bats, p)', or with --x, a density."
)
state = click.argument("state", type=PATH, help="A posterior that fit --save wrote.")
level = click.option("--level", default=0.95, help="The probability inside the interval.")
interval = choice("--interval", among=("equal-tailed", "hdi"), help="The kind of interval.")
of = click.option(
    "--of",
    multiple=True,
    metavar="FORMULA",
    help="Show this parameter, or formula of them, such as '-a/b'. Repeat for more.",
)
output = _together(
    choice("--format", "output", among=get_args(Format), help="How to print the result."),
    click.option(
        "--sort",
        is_flag=False,
        flag_value="",
        callback=lambda context, option, value: value == "" or value,
        metavar="[COLUMN]",
        help="Put the leaders first, or sort by a column. COLUMN:asc and :desc set the direction.",
    ),
    click.option(
        "--top", type=click.IntRange(1), metavar="N", help="Show only the first N, after sorting."
    ),
)
report = click.option(
    "--report", type=PATH, metavar="OUT.html", help="Also write a self-contained HTML report."
)
fitting = _together(
    click.option(
        "--prior",
        multiple=True,
        help="jeffreys, independence-jeffreys, reference, 'reference(k)', flat, empirical, "
        "hierarchical, a distribution such as 'Beta(2, 30)', a population such as "
        "'p ~ Beta(a, b)', or a formula such as 1/rate. For one prior per parameter, repeat as "
        "NAME=PRIOR.",
    ),
    click.option(
        "--hyperprior", multiple=True, help="The prior of a population's parameters, as --prior."
    ),
    click.option("--weights", metavar="COLUMN", help="How many times each row counts."),
    click.option(
        "--observed", metavar="COLUMN", help="1 where the event was seen, 0 where it is censored."
    ),
    click.option(
        "--truncated", metavar="WINDOW", help="Where rows could be seen, such as '(entry, inf)'."
    ),
    pairs(
        "--aggregates",
        metavar="KEY=COLUMN",
        help="Rows summarise observations: n=, mean= or sum=, and sd=, variance= or sum_squares=.",
    ),
    pairs("--ranges", metavar="NAME=RANGE", help="Of an unknown in a formula, as in 's=(0, inf)'."),
    click.option(
        "--tolerance",
        type=float,
        default=1e-3,
        metavar="ERROR",
        help="Allowed in any probability, where three or more unknowns are integrated.",
    ),
    choice("--missing", among=("error", "drop"), help="What to do with incomplete rows."),
    click.option("--x", metavar="SUPPORT", help="If MODEL is a density in x, its support."),
    pairs("--param", metavar="NAME=RANGE", help="An unknown of that density."),
    pairs("--constant", metavar="NAME=RANGE", help="A known value in that density."),
    pairs("--known", metavar="NAME=VALUE", help="A column for its x, or a column or a number."),
)
_reading = _together(
    click.option("--encoding", metavar="NAME", help="If not UTF-8: cp1252, utf-16, ..."),
    click.option("--delimiter", metavar="MARK", help="What parts the fields, such as ';' or tab."),
    click.option("--decimal", metavar="MARK", help="The decimal mark: '.' or ','."),
    click.option("--thousands", metavar="MARK", help="The thousands separator, such as ','."),
    click.option(
        "--na",
        multiple=True,
        metavar="TEXT",
        help="Marks a missing value, such as '.'. May repeat.",
    ),
    click.option("--skip-rows", default=0, metavar="N", help="Lines above the header."),
    click.option(
        "--skip-footer", default=0, metavar="N", help="Rows of totals or notes at the end."
    ),
    click.option(
        "--totals-row",
        type=click.Choice(get_args(TotalsRow)),
        help="Which row holds totals, to leave it out.",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet."),
)


def reading(command: _Command) -> _Command:
    """Add the options of a `File`, and give the command one as its `files`."""

    @wraps(command)
    def with_file(files: Sequence[str], **given: Any) -> None:
        flags = {field.name: given.pop(field.name) for field in fields(File) if field.kw_only}
        command(files=File(files, **flags), **given)

    return _reading(with_file)


def require_usable(level: float, report: Path | None, state: Path | None = None) -> None:
    """Refuse bad options before any rows are read or any file is replaced."""
    from exactbayes.numerics.domains import LEVEL

    LEVEL.require("level", level)
    if report is None:
        return
    from exactbayes.frontend.reports.pages import require_report_place

    if state is not None and os.path.realpath(report) == os.path.realpath(state):
        raise ModelError(
            f"--report {str(report)!r} is also the saved posterior. Give the report another name."
        )
    require_report_place(report)


def request(model: str, prior: Sequence[str], **options: Any) -> "Request":
    """What `model`, `fitting` and `by` ask for."""
    from exactbayes.inference.request import Request

    of_density = [options.pop(name) for name in ("x", "param", "constant")]
    known = {name: _number_or_name(x) for name, x in (options.pop("known") or {}).items()}
    options["hyperprior"] = _prior_of(options["hyperprior"], "--hyperprior")
    if not any(of_density):
        return Request(model, _prior_of(prior), known=known, **options)
    from exactbayes.inference.deriving import derive

    return Request(derive(model, *of_density), _prior_of(prior), known=known, **options)


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _prior_of(given: Sequence[str], option: str = "--prior") -> "PriorLike":
    named = [re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", x, re.DOTALL) for x in given]
    if len(given) <= 1 and not any(named):
        return given[0] if given else None
    by_name = {match[1]: match[2] for match in named if match}
    if len(by_name) < len(given):
        raise ModelError(
            f"when {option} is repeated, write each as NAME=PRIOR, once per parameter."
        )
    return by_name
