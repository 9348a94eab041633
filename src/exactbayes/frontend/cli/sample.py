"""`exactbayes sample`."""

import sys
from typing import TYPE_CHECKING

import click

from exactbayes.errors import ModelError, quote
from exactbayes.frontend.cli import options
from exactbayes.frontend.cli.output import write_message

if TYPE_CHECKING:
    from exactbayes.numerics.arrays import Array

# Below the size at which Numba is loaded: writing the text takes far longer than drawing.
_TEXT_BLOCK = 1 << 18
_BINARY_BLOCK = 1 << 22


@click.command(context_settings=options.TAKES_A_FORMULA)
@click.argument("density", help="A formula in x; it need not be normalised.")
@click.option(
    "--support",
    default="(-inf, inf)",
    help="An interval such as '(0, inf)', or integers such as 1..10.",
)
@click.option("-n", "--count", default="10", help="How many draws, such as 1e6.")
@click.option("--seed", type=int, help="The same seed gives the same draws.")
@click.option("--log", is_flag=True, help="The formula is the log density.")
@click.option("--cdf", is_flag=True, help="The formula is the CDF.")
@click.option(
    "--point",
    "points",
    type=float,
    multiple=True,
    metavar="X",
    help="A place to look for mass. Repeatable.",
)
@click.option("--explain", is_flag=True, help="Show the inversion's steps on standard error.")
@options.choice(
    "--format",
    "output",
    among=("text", "binary"),
    help="One draw a line, or little-endian 64-bit floats.",
)
def sample(
    density: str,
    support: str,
    count: str,
    seed: int | None,
    log: bool,
    cdf: bool,
    points: tuple[float, ...],
    explain: bool,
    output: str,
) -> None:
    """Draw from a density by inversion. Draws are streamed, in constant memory."""
    from exactbayes.distributions.batch import generator
    from exactbayes.distributions.computed.constructors import from_cdf, from_density

    if log and cdf:
        raise ModelError(
            "--log and --cdf cannot be used together; the formula is one or the other."
        )
    remaining, rng = _count(count), generator(seed)
    dist = (
        from_cdf(density, support, points=points)
        if cdf
        else from_density(density, support, log=log, points=points)
    )
    if explain:
        write_message(f"{dist}\n")
    block, write = (
        (_TEXT_BLOCK, _write_text) if output == "text" else (_BINARY_BLOCK, _write_binary)
    )
    while remaining:
        size = min(remaining, block)
        write(dist.sample(size, rng=rng))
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


def _write_binary(draws: "Array") -> None:
    sys.stdout.buffer.write(draws.astype("<f8", copy=False).data)


def _write_text(draws: "Array") -> None:
    if draws.size < _TEXT_BLOCK:
        text = "".join(f"{x!r}\n" for x in draws.tolist())
    else:
        import polars as pl  # writes the same shortest digits some twenty times faster

        text = pl.DataFrame([draws]).write_csv(include_header=False)
    sys.stdout.write(text)
