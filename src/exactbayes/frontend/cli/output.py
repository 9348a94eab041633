"""Results as text, CSV or JSON on standard output, and reports in a file."""

import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

from exactbayes.display.table import printable

if TYPE_CHECKING:
    import pyarrow as pa

    from exactbayes.data.results import Sort
    from exactbayes.inference.posterior import Posterior
    from exactbayes.inference.summary import IntervalKind

Format = Literal["table", "csv", "json"]

_ROWS_AT_A_TIME = 1 << 16


def print_result(
    description: str, table: "pa.Table", text: Callable[[], str], form: Format
) -> None:
    """Beside CSV or JSON, the description goes to standard error."""
    if form == "table":
        print(description, text(), sep="\n\n")
    else:
        write_message(description + "\n")
        (write_csv if form == "csv" else write_json)(table)


def print_summary(
    posterior: "Posterior",
    level: float,
    interval: "IntervalKind",
    form: Format,
    sort: "Sort",
    top: int | None,
) -> None:
    from exactbayes.data.results import LONG_TABLE
    from exactbayes.inference.posterior import state_of
    from exactbayes.inference.text_table import summary_text

    keys = len(posterior.by)
    is_long = form == "table" and len(posterior.groups) > LONG_TABLE
    table = posterior.to_arrow(level, interval, sort=sort or is_long, top=top)

    def text() -> str:
        order = "\nThe highest medians come first." * (is_long and not isinstance(sort, str))
        shown = str(summary_text(table, keys, level, interval)) + order
        if state_of(posterior).method.shared is None:
            return shown
        shared = summary_text(posterior.population.to_arrow(level, interval), 0, level, interval)
        return f"{shown}\n\nThe population:\n{shared}"

    print_result(posterior.describe(), table, text, form)


def report_summary(
    posterior: "Posterior", path: Path | None, level: float, interval: "IntervalKind"
) -> None:
    if path is not None:
        posterior.report(path, level=level, interval=interval)
        tell(f"Wrote {path}")


def tell(message: str) -> None:
    """One line on standard error."""
    write_message(printable(message) + "\n")


def write_message(text: str) -> None:
    """A message that cannot be shown must not stop the work or change the status."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Python flushes each stream as it exits, and would turn a second failure into a status."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def write_csv(table: "pa.Table") -> None:
    import pyarrow as pa
    import pyarrow.csv

    columns = [
        _inert(x) if x.type == pa.large_string() else x for x in map(_decoded, table.columns)
    ]
    names = _inert(pa.array(table.column_names)).to_pylist()
    sys.stdout.flush()
    pyarrow.csv.write_csv(pa.table(columns, names=names), sys.stdout.buffer)


def _decoded(column: "pa.ChunkedArray") -> "pa.ChunkedArray":
    """Labels of any storage as plain text. Bytes that are not UTF-8 are shown as escapes."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if "binary" in str(column.type):
        labels = [x and x.decode(errors="backslashreplace") for x in column.to_pylist()]
        return pa.chunked_array([labels], pa.large_string())
    return column.cast(pa.large_string()) if "string" in str(column.type) else column


def _inert(labels: "pa.Array") -> "pa.Array":
    """Labels that neither a terminal nor a spreadsheet will obey.

    A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if sys.stdout.isatty():
        labels = pa.array([x and printable(x) for x in labels.to_pylist()], labels.type)
    is_number = pc.match_substring_regex(labels, r"^[-+]?[0-9]*\.?[0-9]+$")
    return pc.if_else(
        is_number,
        labels,
        pc.replace_substring_regex(labels, r"^(\s*[-+=@＋－＝＠]|[\t\r\n])", r"'\1"),
    )


def write_json(table: "pa.Table") -> None:
    """A list with one object per row. JSON has no infinity or NaN, so those are strings."""
    names, separator = table.column_names, "\n"
    sys.stdout.write("[")
    for batch in table.to_batches(_ROWS_AT_A_TIME):
        columns = map(_json_values, batch.columns)
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        if rows:
            sys.stdout.write(separator + json.dumps(rows, default=str)[1:-1])
            separator = ",\n"
    sys.stdout.write("\n]\n")


def _json_values(column: "pa.Array") -> list[Any]:
    return [
        str(x) if isinstance(x, float) and not math.isfinite(x) else x for x in column.to_pylist()
    ]
