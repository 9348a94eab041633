"""The reports of a fit and of a comparison."""

from dataclasses import replace

import numpy as np

from exactbayes.decisions.comparison import Comparison
from exactbayes.display.table import TextTable
from exactbayes.model.pictures import MOST_PANELS, plot_posterior
from exactbayes.model.posterior import Posterior
from exactbayes.model.summary import IntervalKind
from exactbayes.model.text_table import summary_text
from exactbayes.plots.comparisons import plot_comparison
from exactbayes.reports import document
from exactbayes.reports.findings import MOST_PARAMETERS, findings
from exactbayes.reports.glossary import glossary

_MOST_ROWS = 100


def fit_report(post: Posterior, level: float, interval: IntervalKind) -> str:
    """One HTML page: the conclusion, the summary, a plot for each parameter, and the model."""
    table = _summary(post, level, interval)
    conclusion = ["No group has an estimate, since the data and the prior say too little."]
    pictures = []
    if np.any(post.is_proper):
        conclusion = findings(post, level, interval == "hdi")
        names: list[str | None] = list(post._updated.component_names())
        if len(names) > MOST_PANELS and not post.by:
            names = [None]
        # A picture for each parameter stays readable on a phone, where panels would not.
        shown = names[: MOST_PARAMETERS if post.by else None]
        pictures = [document.image(plot_posterior(post, x, level, interval)) for x in shown]
    title = f"Estimates of {', '.join(post.family.parameters[:MOST_PARAMETERS])}"
    title += " and more" * (len(post.family.parameters) > MOST_PARAMETERS)
    return _page(post, title, conclusion, table, "".join(pictures), level)


def comparison_report(post: Posterior, comparison: Comparison) -> str:
    """One HTML page: the verdict, the comparison's table and plot, and the model."""
    table = comparison.text(_MOST_ROWS)
    picture = document.image(plot_comparison(comparison))
    title = f"Comparison of {comparison.parameter}"
    return _page(post, title, comparison.conclusion(), table, picture, comparison.level)


def _summary(post: Posterior, level: float, interval: IntervalKind) -> TextTable:
    """Only the groups that are shown are summarised."""
    width, groups = len(post._updated.component_names()), np.size(post.is_proper)
    kept = max(_MOST_ROWS // width, 1)
    head = replace(post, _totals=post._totals.head(kept)) if groups > kept else post
    rows = head.to_arrow(level, interval)[:_MOST_ROWS]
    table = summary_text(rows, len(post.by), level, interval)
    if len(rows) == (total := groups * width):
        return table
    note = f"The table shows the first {len(rows)} of {total:,} rows."
    return replace(table, footer=[note, *table.footer])


def _page(
    post: Posterior,
    title: str,
    conclusion: list[str],
    table: TextTable,
    pictures: str,
    level: float,
) -> str:
    lines = (line.partition(":") for line in post.describe().splitlines())
    model = {label: text.strip() for label, _, text in lines}
    if "Caution" in model:
        conclusion = [*conclusion, f"Caution: {model['Caution']}"]
    sections = {
        "The numbers": document.table(table),
        "In pictures": pictures,
        "How to read the table": document.definitions(
            glossary(table.header[table.labels :], level)
        ),
        "The model and the prior": document.definitions(model),
    }
    title += f" by {' and '.join(post.by)}" * bool(post.by)
    return document.page(title, f"From {model['Data']}.", conclusion, sections)
