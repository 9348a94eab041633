"""`exactbayes sample`."""

import sys
from typing import Annotated, Literal

import numpy as np
import typer

from exactbayes.distributions.batch import generator
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.sampling.building import from_cdf, from_density

# Below the size at which Numba is loaded: writing the text takes far longer than drawing.
_TEXT_BLOCK = 1 << 18
_BINARY_BLOCK = 1 << 22


def sample(
    density: Annotated[str, typer.Argument(help="A formula in x; it need not be normalised.")],
    support: Annotated[
        str, typer.Option(help="An interval such as '(0, inf)', or integers such as 1..10.")
    ] = "(-inf, inf)",
    count: Annotated[
        str, typer.Option("-n", "--count", help="How many draws, such as 1e6.")
    ] = "10",
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same draws.")] = None,
    log: Annotated[bool, typer.Option("--log", help="The formula is the log density.")] = False,
    cdf: Annotated[bool, typer.Option("--cdf", help="The formula is the CDF.")] = False,
    point: Annotated[
        list[float] | None, typer.Option(metavar="X", help="A place to look for mass. Repeatable.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the inversion's steps on standard error.")
    ] = False,
    output: Annotated[
        Literal["text", "binary"],
        typer.Option("--format", help="One draw a line, or little-endian 64-bit floats."),
    ] = "text",
) -> None:
    """Draw from a density by inversion. Draws are streamed, in constant memory."""
    if log and cdf:
        raise ModelError(
            "--log and --cdf cannot be used together; the formula is one or the other."
        )
    remaining, rng, points = _count(count), generator(seed), point or ()
    law = (
        from_cdf(density, support, points=points)
        if cdf
        else from_density(density, support, log=log, points=points)
    )
    if explain:
        print(law, file=sys.stderr)
    block, write = (
        (_TEXT_BLOCK, _write_text) if output == "text" else (_BINARY_BLOCK, _write_binary)
    )
    while remaining:
        size = min(remaining, block)
        write(law.sample(size, rng=rng))
        remaining -= size


def _count(text: str) -> int:
    try:
        number = float(text)
    except ValueError:
        number = -1.0
    if not (number >= 0 and number.is_integer()):
        raise ModelError(
            f"-n is {quote(text)}; it must be a whole number, at least 0, such as 1e6."
        )
    return int(number)


def _write_binary(draws: Array) -> None:
    sys.stdout.buffer.write(draws.astype(np.dtype("<f8"), copy=False).data)


def _write_text(draws: Array) -> None:
    if draws.size < _TEXT_BLOCK:
        text = "".join(f"{x!r}\n" for x in draws.tolist())
    else:
        import polars as pl  # writes the same shortest digits some twenty times faster

        text = pl.DataFrame([draws]).write_csv(include_header=False)
    sys.stdout.write(text)
