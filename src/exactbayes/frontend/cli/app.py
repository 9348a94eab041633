"""The command and its subcommands."""

from typing import Any

import click

from exactbayes import __version__
from exactbayes.frontend.cli.compare import compare
from exactbayes.frontend.cli.derive import derive
from exactbayes.frontend.cli.fit import fit
from exactbayes.frontend.cli.plan import plan
from exactbayes.frontend.cli.sample import sample
from exactbayes.frontend.cli.show import show
from exactbayes.frontend.cli.update import update

_INTERRUPTED = 130


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Subcommands,
    commands=[fit, update, show, compare, plan, sample, derive],
    context_settings={"show_default": True},
)
@click.version_option(__version__, message="%(prog)s %(version)s", help="Show the version.")
def app() -> None:
    """Bayesian inference without MCMC: a table in, exact posteriors out."""
