"""The reports of a fit and of a comparison."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from exactbayes.data.results import LONG_TABLE, in_library
from exactbayes.decisions.comparison import Comparison
from exactbayes.decisions.scorecard import Scorecard, facts_in
from exactbayes.display.table import TextTable
from exactbayes.errors import ModelError, quote
from exactbayes.frontend.plots.comparisons import plot_comparison
from exactbayes.frontend.plots.posteriors import MOST_PANELS, plot_posterior
from exactbayes.frontend.plots.scorecards import plot_scorecard
from exactbayes.frontend.reports import document
from exactbayes.frontend.reports.findings import MOST_PARAMETERS, findings
from exactbayes.frontend.reports.glossary import glossary
from exactbayes.inference.description import describe
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.saving.storage import Write, drafting
from exactbayes.inference.summary import IntervalKind, summary_columns
from exactbayes.inference.text_table import leaders, summary_text

_MOST_ROWS = 100


def fit_report(state: FitState, level: float, interval: IntervalKind) -> str:
    """One HTML page: the conclusion, the summary, a plot for each parameter, and the model."""
    table = _summary(state, level, interval)
    conclusion = ["No group has an estimate, since the data and the prior say too little."]
    pictures = []
    if np.any(state.solution.is_proper()):
        conclusion = findings(state, level, interval == "hdi")
        names: list[str | None] = list(state.shown_names)
        if len(names) > MOST_PANELS and not state.by:
            names = [None]
        # A picture for each parameter stays readable on a phone, where panels would not.
        shown = names[: MOST_PARAMETERS if state.by else None]
        pictures = [document.image(plot_posterior(state, x, level, interval)) for x in shown]
    subjects = tuple(state.asked or state.family.parameters)
    title = f"Estimates of {', '.join(subjects[:MOST_PARAMETERS])}"
    title += " and more" * (len(subjects) > MOST_PARAMETERS)
    title += f" by {' and '.join(state.by)}" * bool(state.by)
    return _page(
        describe(state, state.solution), title, conclusion, table, "".join(pictures), level
    )


def comparison_report(comparison: Comparison) -> str:
    """One HTML page: the verdict, the comparison's table and plot, and the model."""
    table = comparison.text(_MOST_ROWS, as_percentages=True)
    picture = document.image(plot_comparison(comparison, as_percentages=True))
    title = f"Comparison of {comparison.parameter} by {' and '.join(table.header[: table.labels])}"
    conclusion = comparison.conclusion()
    return _page(comparison.describe(), title, conclusion, table, picture, comparison.level)


def scorecard_report(scorecard: Scorecard) -> str:
    """The same for several metrics."""
    table = scorecard.text(max(_MOST_ROWS // len(scorecard.metrics), 4), as_percentages=True)
    picture = document.image(plot_scorecard(scorecard))
    title = f"Scorecard by {' and '.join(table.header[1 : table.labels])}"
    return _page(scorecard.facts(), title, scorecard.conclusion(), table, picture, scorecard.level)


def require_report_name(path: str | os.PathLike[str]) -> Path:
    if not (isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in (".html", ".htm")):
        raise ModelError(
            f"the report's name is {quote(str(path))}; it must end in .html, so that a slip "
            "cannot overwrite your data."
        )
    return Path(path)


@contextmanager
def _report_file(path: str | os.PathLike[str]) -> Iterator[Write]:
    try:
        with drafting(require_report_name(path)) as write:
            yield write
    except OSError as error:
        raise ModelError(
            f"cannot write the report {quote(str(path))}: {error.strerror}. Choose another place."
        ) from None


def require_report_place(path: str | os.PathLike[str]) -> None:
    """Refuse a name or a folder that `write_report` would, and write nothing."""
    with _report_file(path):
        pass


def write_report(path: str | os.PathLike[str], page: Callable[[], str]) -> None:
    """Whole or not at all."""
    require_report_place(path)
    content = page().encode(errors="xmlcharrefreplace")
    with _report_file(path) as write:
        write([content])


def _summary(state: FitState, level: float, interval: IntervalKind) -> TextTable:
    """Only the groups that are shown are summarised."""
    width, groups = len(state.shown_names), np.size(state.solution.is_proper())
    shown, ranked_by = leaders(state, max(_MOST_ROWS // width, 1))
    is_long = shown is state and state.by and groups > LONG_TABLE
    rows = in_library(summary_columns(shown, level, interval, bool(is_long)), "pyarrow")[
        :_MOST_ROWS
    ]
    table = summary_text(rows, len(state.by), level, interval)
    if len(rows) == (total := groups * width):
        return table
    note = f"{ranked_by}The table shows the first {len(rows)} of {total:,} rows."
    return replace(table, footer=[note, *table.footer])


def _page(
    description: str | dict[str, str],
    title: str,
    conclusion: list[str],
    table: TextTable,
    pictures: str,
    level: float,
) -> str:
    model = facts_in(description) if isinstance(description, str) else description
    if "Caution" in model:
        conclusion = [*conclusion, f"Caution: {model['Caution']}."]
    sections = {
        "The numbers": document.table(table),
        "In pictures": pictures,
        "How to read the table": document.definitions(
            glossary(table.header[table.labels :], level)
        ),
        "The model and the prior": document.definitions(model),
    }
    source = f"From {model['Data']}." if model else "From the distributions that were given."
    return document.page(title, source, conclusion, sections)
