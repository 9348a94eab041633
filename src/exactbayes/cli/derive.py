"""`exactbayes derive`."""

from typing import Annotated

import typer

from exactbayes.errors import ModelError, quote


def derive(
    density: Annotated[str, typer.Argument(help="A formula in x that integrates to 1.")],
    x: Annotated[
        str,
        typer.Option("--x", metavar="SUPPORT", help="An interval such as '(0, inf)', or 0..n."),
    ],
    param: Annotated[
        list[str],
        typer.Option(metavar="NAME=RANGE", help="An unknown, such as 'a=(0, inf)'. One to three."),
    ],
    constant: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RANGE", help="A known value, such as n=1..inf. Repeatable."),
    ] = None,
    latex: Annotated[bool, typer.Option("--latex", help="Write the steps as LaTeX.")] = False,
) -> None:
    """Derive a likelihood's sufficient statistics, conjugate prior and Jeffreys prior."""
    from exactbayes.derivation import building

    family = building.derive(
        density, x, _ranges("--param", param), _ranges("--constant", constant or [])
    )
    print(family.latex() if latex else family)


def _ranges(option: str, entries: list[str]) -> dict[str, str]:
    ranges: dict[str, str] = {}
    for entry in entries:
        name, equals, support = (part.strip() for part in entry.partition("="))
        if not equals:
            raise ModelError(f"{option} is {quote(entry)}; write NAME=RANGE, such as 'a=(0, inf)'.")
        if name in ranges:
            raise ModelError(f"{option} gives {quote(name)} twice. Keep one of them.")
        ranges[name] = support
    return ranges
