"""Result tables, built in Arrow and handed over in the caller's library."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa


def in_library(table: "pa.Table", library: str) -> Any:
    if library == "pandas":
        return table.to_pandas()
    if library == "polars":
        import polars as pl

        return pl.DataFrame(table)
    return table
