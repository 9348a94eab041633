"""The report of a plan."""

from exactbayes.decisions.plans import wording
from exactbayes.decisions.plans.prospects import Prospects
from exactbayes.frontend.plots.plans import plot_plan
from exactbayes.frontend.reports import document

_MEANINGS = {
    "day": "The day on which the experiment reaches that size.",
    "n": "The size of all arms together at that look.",
    "success": "The chance of naming a winner at just that look.",
    "success so far": "The chance of having named one by then.",
    "futility": "The chance of giving up at just that look.",
}


def plan_report(found: Prospects, per_day: float | None) -> str:
    """One HTML page: the size and its chances, each look, the curve of power, and the design."""
    table = wording.looks_table(found, per_day=per_day)
    sections = {
        "At each look": document.table(table),
        "Against the size": document.image(plot_plan(found)),
        "How to read the table": document.definitions(
            {name: x for name, x in _MEANINGS.items() if name in table.header}
        ),
        "The design": document.definitions(wording.details(found.plan)),
    }
    conclusion = [*wording.prospects_sentences(found, per_day), *wording.risk_sentences(found)]
    return document.page(
        "Plan of an experiment", "Before any data. Nothing here is simulated.", conclusion, sections
    )
