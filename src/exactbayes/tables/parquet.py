"""One or more Parquet files, read as one table."""

import glob
from pathlib import Path

import duckdb

from exactbayes.errors import DataError
from exactbayes.tables.job import Job
from exactbayes.tables.lazy import open_lazy
from exactbayes.tables.totals import Totals


class ParquetSet:
    library = "polars"

    def __init__(self, paths: list[Path]) -> None:
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._connection.execute("SET enable_progress_bar = false")
        try:
            relation = self._connection.read_parquet(
                [glob.escape(str(path.resolve())) for path in paths], union_by_name=True
            )
        except duckdb.Error as error:
            raise DataError(f"cannot read {str(paths[0])!r}: {str(error).splitlines()[0]}") from None
        table = open_lazy(relation)
        assert table is not None
        self._table, self.names = table, relation.columns

    def reduce(self, job: Job) -> Totals:
        return self._table.reduce(job)
