"""`exactbayes compare`."""

import os
import re
from collections.abc import Callable, Sequence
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
    from exactbayes.decisions.comparison import Comparison
    from exactbayes.decisions.scorecard import Scorecard
    from exactbayes.inference.posterior import Posterior

_Command = Callable[..., None]
_SHARED = ("dispersion", "level", "unit", "looks", "sort", "top")
_BY_METRIC = ("parameter", "better", "margin", "adjust")


def _by_metric(name: str, metavar: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(name, multiple=True, metavar=f"[METRIC=]{metavar}", help=help)


@click.command(short_help="Find each group's chance of being best, its loss and its lift.")
@click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="FILE... MODEL... | STATE",
    help="Files and a model, as for fit, or a posterior that fit --save wrote. Several "
    "models make a scorecard.",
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
@_by_metric("--parameter", "NAME", "What to compare, if there is a choice.")
@_by_metric(
    "--better",
    "higher|lower",
    "Which way is better. Without it, best means highest and advice is conditional.",
)
@_by_metric(
    "--margin", "X", "The lead needed to beat the baseline: a number, or a share such as 1%."
)
@_by_metric("--adjust", "COLUMN", "Adjust for a column that was measured before the experiment.")
@click.option(
    "--split",
    multiple=True,
    metavar="equal|KEY=SHARE,...",
    help="The intended split. If the sizes do not match it, no winner is named.",
)
@click.option(
    "--unit",
    type=click.Choice(["rows", "trials"]),
    help="Which of them were assigned at random, for --split to count.",
)
@click.option(
    "--looks",
    default=1,
    type=click.IntRange(1),
    metavar="N",
    help="How many times the experiment is looked at in all. A winner then needs a higher chance.",
)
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
    output: Format,
    report: Path | None,
    **given: Any,
) -> None:
    """Find each group's chance of being best, its expected loss and its lift."""
    paths, models = _files_and_models(click.get_current_context().params["files"])
    own = {name: given.pop(name) for name in _SHARED}
    own |= {name: _each(name, given.pop(name), len(models)) for name in _BY_METRIC}
    own |= {
        "baseline": baseline[0] if len(baseline) == 1 else baseline or None,
        "within": list(within) or None,
        "split": _split(given.pop("split")),
    }
    own = {name: x for name, x in own.items() if x is not None}
    options.require_usable(own["level"], report, None if paths else Path(models[0]))
    if not paths:
        posterior = _saved(models[0], [*given, *(x.name for x in fields(File) if x.kw_only)])
        if by and (
            {*within, *by} != set(posterior.by) or by != tuple(x for x in posterior.by if x in by)
        ):
            raise ModelError(
                f"--by is {list(by)}, but {models[0]!r} was saved with the groups "
                f"{list(posterior.by)}. Leave --by out."
            )
        comparison: Comparison | Scorecard = posterior.comparison(**own)
    elif by:
        from exactbayes.decisions.metrics import comparison_of_metrics

        request = vars(options.request(models[0], by=by, **given)).copy()
        model = request.pop("model")
        if models[1:]:
            for name in ("observed", "truncated"):
                request[name] = _each(name, [given[name]] if given[name] else [], len(models))
            model = [model, *models[1:]]
        fitting = {name: x for name, x in request.items() if x}
        comparison = comparison_of_metrics(model, replace(files, path=paths), **fitting, **own)
    else:
        raise click.UsageError("Missing option '--by'.")
    table = comparison.to_arrow()
    if report is not None:
        comparison.report(report)
        tell(f"Wrote {report}")
    print_result(comparison.describe(), table, comparison.printed, output)


def _files_and_models(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The last is a model or a saved posterior. Those before it are models if they read as one."""
    *paths, last = arguments
    models = [last]
    while paths and re.search(r"~\s*\w+\s*\(", paths[-1]) and not os.path.lexists(paths[-1]):
        models.insert(0, paths.pop())
    if models[1:] and not paths:
        raise click.UsageError("Missing argument 'FILE...', before the models.")
    return paths, models


def _each(option: str, given: Sequence[str], metrics: int) -> Any:
    """One value for all metrics, one for each in turn, or a mapping in which ... is the rest."""
    found: dict[Any, list[str]] = {}
    for text in _entries(given) if option in ("better", "margin") else given:
        name, _, value = text.rpartition("=")
        found.setdefault(name.strip() or ..., []).append(value.strip())
    if option in ("better", "margin") and len(found.get(..., ())) == len(given) == metrics > 1:
        return found[...]
    if option != "adjust" and any(x[1:] for x in found.values()):
        remedy = f"Write each as --{option} METRIC=VALUE, once." if metrics > 1 else "Give it once."
        raise ModelError(f"--{option} is repeated. {remedy}")
    values = {name: x if option == "adjust" else x[0] for name, x in found.items()}
    return values if values.keys() - {...} else values.get(...)


def _entries(given: Sequence[str]) -> list[str]:
    """A comma parts them only after a value, since a name may hold one."""
    return [x for text in given for x in re.findall(r"(.*?=[^,=]*(?=,|$)|.+),?", text)]


def _split(given: Sequence[str]) -> Any:
    if len(given) < 2 and "=" not in "".join(given):
        return given[0] if given else None
    pairs = [x.rpartition("=") for x in _entries(given)]
    shares = {key.strip(): share for key, _, share in pairs}
    if len(shares) < len(pairs):
        raise ModelError("--split gives a key twice. Keep one of them.")
    return shares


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
