"""`exactbayes fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exactbayes.data.files.options import File
from exactbayes.errors import ModelError
from exactbayes.frontend.cli import options
from exactbayes.frontend.cli.output import Format, asking, print_summary, report_summary, tell

if TYPE_CHECKING:
    from exactbayes.data.results import Sort
    from exactbayes.inference.summary import IntervalKind


@click.command()
@options.files
@options.model
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Fit each group on its own. Repeat for more columns.",
)
@options.fitting
@options.of
@options.level
@options.interval
@options.output
@options.report
@click.option(
    "--save", type=options.PATH, metavar="STATE", help="Also save the posterior, for update."
)
@click.option("--force", is_flag=True, help="Let --save lose rows or change the saved model.")
@options.reading
def fit(
    of: tuple[str, ...],
    level: float,
    interval: "IntervalKind",
    output: Format,
    sort: "Sort",
    top: int | None,
    report: Path | None,
    save: Path | None,
    force: bool,
    files: File,
    **fitting: Any,
) -> None:
    """Fit a model to a table and summarise the posterior."""
    from exactbayes.inference.posterior import Posterior
    from exactbayes.inference.summary import require_sort

    options.require_usable(level, report, save)
    require_sort(fitting["by"], sort)
    if save is None:
        if force:
            raise ModelError(
                "--force lets --save replace a saved posterior. Give --save STATE too."
            )
        # Only a saved posterior needs a ledger, for which a pipe would be hashed at once.
        state = options.request(**fitting).fit(files)
    else:
        from exactbayes.inference.ledger import recorded
        from exactbayes.inference.saving.state import save_fit
        from exactbayes.inference.saving.storage import require_replaceable

        require_replaceable(save)
        state = recorded(files, options.request(**fitting).fit)
        # An improper posterior has no summary, but later rows may mend it.
        asking(state, of)  # A formula that cannot be read must leave the file as it was.
        save_fit(state, save, force)
        tell(f"Saved {save}")
    posterior = Posterior(asking(state, of))
    report_summary(posterior, report, level, interval)
    print_summary(posterior, level, interval, output, sort, top)
