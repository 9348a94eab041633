"""A comparison as a table: its notes, and its numbers with the digits that suit them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from exactbayes.decisions.design import Design
from exactbayes.decisions.verdict import Verdict
from exactbayes.display.digits import chance, percent, probability, rounded, uncertainty_of
from exactbayes.display.table import TextTable
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa

Cells = dict[str, list[str]]

# A lift is not shown if the baseline has more than this chance of being 0 or below.
_NEGLIGIBLE = 1e-4


def notes(verdict: Verdict) -> "pa.DictionaryArray":
    """Rows share their texts, since there can be millions."""
    import pyarrow as pa

    design = verdict.design
    proper, has_others = design.arms.proper, ~design.is_alone
    mismatch = "sample ratio mismatch: the split is not as intended"
    if verdict.is_split_in_doubt:
        mismatch = "possible sample ratio mismatch: say which unit was assigned"
    causes = {
        "improper: add rows or use a proper prior": ~proper,
        "the only arm of its experiment": ~has_others,
        "another arm of its experiment is improper": proper & has_others & ~design.is_compared,
        "too little data: it rests on the prior or on a few rows": verdict.has_little_data,
        "widened: the rows vary more than the model allows": design.evidence.widening > 1,
        "not adjusted: too few events or rows": proper & design.evidence.is_unadjusted,
        mismatch: verdict.is_void[design.experiments],
    }
    if not (holds := np.array([*causes.values()])).any():
        return pa.nulls(len(proper), pa.dictionary(pa.int32(), pa.large_string()))
    codes = holds.T @ (1 << np.arange(len(causes)))
    used = np.flatnonzero(np.bincount(codes)[1:]) + 1
    texts = ["; ".join(x for k, x in enumerate(causes) if code >> k & 1) for code in used.tolist()]
    index = pa.array(np.searchsorted(used, codes).astype(np.int32), mask=codes == 0)
    return pa.DictionaryArray.from_arrays(index, pa.array(texts, pa.large_string()), safe=False)


def text_table(verdict: Verdict, rows: Array, order: str, as_percentages: bool) -> TextTable:
    """`order` is a sentence on how the rows were chosen."""
    cells, footer = shown_cells(verdict, rows, as_percentages)
    texts = notes(verdict).take(rows).to_pylist()
    return with_marks(shown_keys(verdict.design, rows), cells, texts, footer, order)


def shown_keys(design: Design, rows: Array) -> Cells:
    keys = design.keys.take(rows)
    return {name: [*map(str, keys[name].to_pylist())] for name in keys.column_names}


def shown_cells(verdict: Verdict, rows: Array, as_percentages: bool) -> tuple[Cells, list[str]]:
    """The numbers as text, and the sentences that explain them."""
    design, estimates = verdict.design, verdict.estimates
    show = chance if as_percentages else probability
    cells: Cells = {}
    if not np.isnan(design.evidence.size).all():
        cells["size"] = [f"{x:,.0f}" if x >= 1e3 else f"{x:.4g}" for x in estimates["size"][rows]]
    cells["estimate"] = shown_estimates(verdict, rows)
    cells["P(best)"] = [show(x) for x in estimates["prob_best"][rows].tolist()]
    cells["exp. loss"] = [short(x) for x in estimates["expected_loss"][rows].tolist()]
    scope = f" within each {' and '.join(design.within)}" if design.within else ""
    words, way = design.quantity.words, "high" if verdict.higher else "low"
    footer = [
        f"The estimate is the median. Best means the {way}est {words}{scope}. The expected loss "
        "is how far a group falls short of the best, on average."
    ]
    if (baselines := design.baselines) is not None:
        is_baseline = (baselines[rows] == rows) & ~design.is_alone[rows]
        beats = zip(is_baseline, estimates["prob_beats_baseline"][rows].tolist(), strict=True)
        cells["P(beats)"] = ["baseline" if is_it else show(x) for is_it, x in beats]
        has_lift = has_lifts(design, baselines[rows])
        cells["difference"] = [
            "" if x else span(verdict, k, "diff") for k, x in zip(rows, is_baseline, strict=True)
        ]
        cells["lift"] = [
            "" if is_it else lift(verdict, k) if shown else "-"
            for k, is_it, shown in zip(rows, is_baseline, has_lift, strict=True)
        ]
        footer.append(
            f"P(beats) is the chance of being {lead(verdict, str(design.baseline))}. The "
            f"difference from it, and the lift in the {design.quantity.exponential or words}, "
            f"have {percent(verdict.level)} equal-tailed intervals."
        )
        if not has_lift.all():
            footer.append("No lift is shown where the baseline may be 0 or negative.")
    return cells, footer


def with_marks(
    columns: Cells, cells: Cells, texts: list[str | None], footer: list[str], order: str
) -> TextTable:
    """`columns` name the rows, and `texts` are their notes."""
    marks: dict[str, str] = {}
    marked = ["" if x is None else marks.setdefault(x, f"[{len(marks) + 1}]") for x in texts]
    footer += [f"{mark} {note}" for note, mark in marks.items()] + [order] * bool(order)
    # A mark stands beside the estimate that it qualifies, whichever block the last columns go to.
    listed = [*columns.items(), *cells.items()]
    if marks:
        listed.insert(len(columns) + list(cells).index("estimate") + 1, ("", marked))
    header, values = zip(*listed, strict=True)
    return TextTable(header, list(zip(*values, strict=True)), len(columns), footer, "P(beats)")


def has_lifts(design: Design, baselines: Array) -> Array:
    if design.quantity.exponential:
        return np.ones(len(baselines), bool)
    distinct, where = np.unique(baselines, return_inverse=True)
    return (design.arms.tail(False, distinct, np.zeros(len(distinct))) < _NEGLIGIBLE)[where]


def lead(verdict: Verdict, baseline: str) -> str:
    """What it takes to beat the baseline, as it follows "is"."""
    better, worse = ("higher", "lower") if verdict.higher else ("lower", "higher")
    size, amount = verdict.margin.size, str(verdict.margin).lstrip("-")
    if size < 0:
        return f"less than {amount} {worse} than {baseline}, if {worse} at all"
    relative = " (a relative change)" * verdict.margin.is_relative
    return f"{better} than {baseline}" + f" by more than {amount}{relative}" * (size > 0)


def shown_estimates(verdict: Verdict, rows: Array, exponential: bool = False) -> list[str]:
    """Each to about the first digit of its own uncertainty, and at least three."""
    design, medians = verdict.design, verdict.estimates["estimate"][rows]
    lower, upper = design.arms.quantiles(False, rows, [0.025, 0.975]).T
    unit = 100 if design.quantity.is_probability else 1
    with np.errstate(all="ignore"):
        values = [np.exp(x) if exponential else unit * x for x in (medians, lower, upper)]
    if design.arms.are_counts:
        return ["-" if math.isnan(x) else f"{x:.0f}" for x in medians]
    return [
        "-"
        if math.isnan(x)
        else rounded([x], 10 * uncertainty_of(None, a, b))[0] + "%" * (unit > 1)
        for x, a, b in zip(*(x.tolist() for x in values), strict=True)
    ]


def short(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:.{2 if value < 1e-4 else 3}g}"


def changes(verdict: Verdict, row: int, name: str) -> list[str]:
    """The median and the ends of a row's "diff" or "lift", with their signs."""
    is_lift = name == "lift"
    median, lower, upper = (
        float(verdict.estimates[name + x][row]) * (100 if is_lift else 1)
        for x in ("", "_lower", "_upper")
    )
    if math.isnan(lower):
        return []
    shown = []
    for x in (median, lower, upper):
        # An end that is far out must not blur the other.
        spread = uncertainty_of(max(abs(x), 1) if is_lift else None, lower, upper)
        (text,) = rounded([0.0 if abs(x) < 1e-6 * spread else x], 10 * spread)
        shown.append(f"{'+' * (text[0] != '-' and text != '0')}{text}{'%' * is_lift}")
    return shown


def span(verdict: Verdict, row: int, name: str) -> str:
    return " to ".join(changes(verdict, row, name)[1:]) or "-"


def lift(verdict: Verdict, row: int) -> str:
    found = changes(verdict, row, "lift")
    return "{} ({} to {})".format(*found) if found else "-"
