"""A summary as text."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.data.results import in_library
from exactbayes.display.digits import percent, rounded, uncertainty_of
from exactbayes.display.table import TextTable
from exactbayes.inference.description import describe
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.summary import IntervalKind, summarise

if TYPE_CHECKING:
    import pyarrow as pa


_GROUPS_IN_PREVIEW = 10


def preview(state: FitState) -> tuple[str, TextTable]:
    """The description, and the summary of a few groups. Only those are summarised."""
    hidden = len(state.totals.keys or ()) - _GROUPS_IN_PREVIEW
    shown, ranked_by = leaders(state, _GROUPS_IN_PREVIEW)
    summary = in_library(summarise(shown, 0.95, "equal-tailed"), "pyarrow")
    table = summary_text(summary, len(state.by), 0.95, "equal-tailed")
    more = [f"{ranked_by}summary() has {hidden:,} more groups."] if hidden > 0 else []
    if state.by and state.method.hyperparameters:
        more.append("What the groups share is in .population, and the next in .new_group().")
    return describe(state, shown.solution), replace(table, footer=[*table.footer, *more])


def leaders(state: FitState, count: int) -> tuple[FitState, str]:
    """At most `count` groups, and a sentence on their order if that is not the keys'.

    Ranking them means solving them all, so it is done only where that is quick.
    """
    if np.size(state.statistics.n) <= count:
        return state, ""
    groups, ranked_by = np.arange(count), ""
    if state.method.is_quick and (proper := state.solution.is_proper()).any():
        name, dist = next(iter(state.shown().items()))
        medians = np.full(proper.size, -np.inf)
        medians[proper] = (dist if proper.all() else dist[proper]).median()
        groups = np.argsort(-medians, kind="stable")[:count]
        ranked_by = f"The groups with the highest {name} come first. "
    shown = state.take(groups)
    vars(shown)["overdispersed"] = state.overdispersed[groups]  # judged among all the groups
    return shown, ranked_by


def summary_text(table: "pa.Table", keys: int, level: float, interval: IntervalKind) -> TextTable:
    """`keys` is how many leading columns are group keys. Notes go below the table."""
    notes: dict[str, str] = {}
    rows = []
    for *labels, n, mean, sd, median, lower, upper, note in zip(
        *(column.to_pylist() for column in table.columns), strict=True
    ):
        mark = "" if note is None else notes.setdefault(note, f"[{len(notes) + 1}]")
        estimates = rounded([mean, sd, median, lower, upper], uncertainty_of(sd, lower, upper))
        rows.append([*map(str, labels), f"{n:,.12g}", *estimates, mark])
    kind = "highest-density" if interval == "hdi" else interval
    footer = [f"lower and upper bound the {percent(level)} {kind} interval."]
    footer += [f"{mark} {note}" for note, mark in notes.items()]
    return TextTable([*table.column_names[:-1], ""], rows, keys + 1, footer)
