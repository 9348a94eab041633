"""The command and its subcommands."""

from typing import Annotated

import typer

from exactbayes.cli.compare import compare
from exactbayes.cli.derive import derive
from exactbayes.cli.fit import fit
from exactbayes.cli.sample import sample
from exactbayes.cli.update import update

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(fit)
app.command()(update)
app.command()(compare)
# A formula may start with a minus sign, which must not be taken for an option.
app.command(context_settings={"ignore_unknown_options": True})(sample)
app.command(context_settings={"ignore_unknown_options": True})(derive)


def _print_version(wanted: bool) -> None:
    if wanted:
        from exactbayes import __version__

        print(f"exactbayes {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Bayesian inference without MCMC: a table in, exact posteriors out."""
