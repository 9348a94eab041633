"""A summary as text."""

from typing import TYPE_CHECKING

from exactbayes.display.digits import rounded, uncertainty_of
from exactbayes.display.table import TextTable
from exactbayes.model.summary import IntervalKind

if TYPE_CHECKING:
    import pyarrow as pa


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
    footer = [f"lower and upper bound the {100 * level:.10g}% {kind} interval."]
    footer += [f"{mark} {note}" for note, mark in notes.items()]
    return TextTable([*table.column_names[:-1], ""], rows, keys + 1, footer)
