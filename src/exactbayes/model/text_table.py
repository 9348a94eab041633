"""A summary as aligned text, with digits that suit its uncertainty."""

import math
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from exactbayes.model.summary import IntervalKind

if TYPE_CHECKING:
    import pyarrow as pa

_WIDTH = 80


def printable(text: str) -> str:
    """Escape control characters, so that a label cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def summary_lines(
    table: "pa.Table", keys: int, level: float, interval: IntervalKind
) -> Iterator[str]:
    """`keys` is how many leading columns are group keys. Notes go below the table."""
    from rich.cells import cell_len

    notes: dict[str, str] = {}
    rows = [[*map(printable, table.column_names[:-1]), ""]]
    for *labels, n, mean, sd, median, lower, upper, note in zip(
        *(column.to_pylist() for column in table.columns), strict=True
    ):
        mark = "" if note is None else notes.setdefault(note, f"[{len(notes) + 1}]")
        estimates = _rounded([mean, sd, median, lower, upper], _uncertainty(sd, lower, upper))
        rows.append([*(printable(str(x)) for x in labels), f"{n:,.12g}", *estimates, mark])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= _WIDTH + 2 * (not notes) else " "
    for row in rows:
        cells = [
            cell + " " * (width - cell_len(cell)) if k <= keys else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        yield gap.join(cells).rstrip()
    kind = "highest-density" if interval == "hdi" else interval
    yield ""
    yield f"lower and upper bound the {100 * level:.10g}% {kind} interval."
    for note, mark in notes.items():
        yield from textwrap.wrap(f"{mark} {printable(note)}", _WIDTH, subsequent_indent="    ")


def _uncertainty(sd: float | None, lower: float | None, upper: float | None) -> float:
    spreads = [sd, None if lower is None or upper is None else (upper - lower) / 4]
    return min((x for x in spreads if x is not None and 0 < x < math.inf), default=math.inf)


def _rounded(values: list[float | None], uncertainty: float) -> list[str]:
    """Round to the uncertainty's third digit, but show at least two digits of each value."""
    last_place = math.floor(math.log10(uncertainty)) - 2 if uncertainty < math.inf else 400
    shown = []
    for value in values:
        if value is None or value == 0 or not math.isfinite(value):
            shown.append("-" if value is None else f"{value:g}")
            continue
        magnitude = math.floor(math.log10(abs(value)))
        digits = min(max(magnitude - last_place + 1, 2), 17)
        if magnitude < -4 or magnitude > max(6, digits + 2):
            shown.append(f"{value:.{digits - 1}e}")
        else:
            shown.append(f"{value:.{max(digits - magnitude - 1, 0)}f}")
    return shown
