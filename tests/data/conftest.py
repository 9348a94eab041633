import io

import duckdb
import pandas as pd
import polars as pl
import pytest

FILES = ["csv", "ndjson", "json", "parquet", "ipc", "excel"]
IN_MEMORY = {
    "mapping": lambda frame: frame.to_dict(as_series=False),
    "polars": lambda frame: frame,
    "pandas": lambda frame: pd.DataFrame(frame.to_dict(as_series=False)),
    "arrow": lambda frame: frame.to_arrow(),
}
LAZY = {"lazy": pl.DataFrame.lazy, "duckdb": lambda x: duckdb.connect().from_arrow(x.to_arrow())}


def _maker(kind, folder):
    def make(text):
        frame = pl.read_csv(io.StringIO(text))
        if kind not in FILES:
            return (IN_MEMORY | LAZY)[kind](frame)
        getattr(frame, f"write_{kind}")(path := folder / f"{len(list(folder.iterdir()))}.{kind}")
        return path if path.exists() else path.with_suffix(".xlsx")

    return make


@pytest.fixture(params=[*FILES, *IN_MEMORY, *LAZY])
def any_source(request, tmp_path):
    """Turns the text of a CSV file into each kind of `data`."""
    return _maker(request.param, tmp_path)


@pytest.fixture(params=[*FILES, *IN_MEMORY])
def stored_source(request, tmp_path):
    """The same, without the frames that an engine computes."""
    return _maker(request.param, tmp_path)
