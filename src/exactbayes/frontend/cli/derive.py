"""`exactbayes derive`."""

import click

from exactbayes.errors import ModelError, quote
from exactbayes.frontend.cli.options import TAKES_A_FORMULA


@click.command(
    short_help="Derive a likelihood's statistics and its priors.",
    context_settings=TAKES_A_FORMULA,
)
@click.argument(
    "density",
    help="A formula in x that integrates to 1, or a model such as 't ~ Gamma(k, rate=r)'.",
)
@click.option("--x", metavar="SUPPORT", help="A formula's support, such as '(0, inf)', or 0..n.")
@click.option(
    "--param",
    multiple=True,
    metavar="NAME=RANGE",
    help="An unknown, such as 'a=(0, inf)'. One to three.",
)
@click.option(
    "--constant",
    multiple=True,
    metavar="NAME=RANGE",
    help="A known value, such as n=1..inf. Repeatable.",
)
@click.option("--latex", is_flag=True, help="Write the steps as LaTeX.")
def derive(
    density: str, x: str | None, param: tuple[str, ...], constant: tuple[str, ...], latex: bool
) -> None:
    """Derive a likelihood's statistics, and its conjugate, Jeffreys and reference priors."""
    from exactbayes.inference import deriving

    family = deriving.derive(density, x, _ranges("--param", param), _ranges("--constant", constant))
    print(family.latex() if latex else family)


def _ranges(option: str, entries: tuple[str, ...]) -> dict[str, str]:
    ranges: dict[str, str] = {}
    for entry in entries:
        name, equals, support = (part.strip() for part in entry.partition("="))
        if not equals:
            raise ModelError(f"{option} is {quote(entry)}; write NAME=RANGE, such as 'a=(0, inf)'.")
        if name in ranges:
            raise ModelError(f"{option} gives {quote(name)} twice. Keep one of them.")
        ranges[name] = support
    return ranges
