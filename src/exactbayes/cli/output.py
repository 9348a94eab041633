"""Result tables for other programs to read."""

import json
import math
import sys
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pyarrow as pa

Format = Literal["table", "csv", "json"]

_ROWS_AT_A_TIME = 1 << 16


def write_csv(table: "pa.Table") -> None:
    import pyarrow as pa
    import pyarrow.csv

    columns = [_inert(x) if pa.types.is_large_string(x.type) else x for x in table.columns]
    names = _inert(pa.array(table.column_names)).to_pylist()
    sys.stdout.flush()
    pyarrow.csv.write_csv(pa.table(columns, names=names), sys.stdout.buffer)


def _inert(labels: "pa.Array") -> "pa.Array":
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    import pyarrow.compute as pc

    is_number = pc.match_substring_regex(labels, r"^[-+]?[0-9]*\.?[0-9]+$")
    return pc.if_else(
        is_number, labels, pc.replace_substring_regex(labels, r"^([-+=@\t\r])", r"'\1")
    )


def write_json(table: "pa.Table") -> None:
    """A list with one object per row. JSON has no infinity or NaN, so those are strings."""
    separator = "\n"
    sys.stdout.write("[")
    for batch in table.to_batches(_ROWS_AT_A_TIME):
        columns = [map(_finite_or_text, column.to_pylist()) for column in batch.columns]
        rows = [
            dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)
        ]
        if rows:
            sys.stdout.write(separator + json.dumps(rows, default=str)[1:-1])
            separator = ",\n"
    sys.stdout.write("\n]\n")


def _finite_or_text(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
