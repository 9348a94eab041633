"""Hand Parquet files to their reader, under the names that the files themselves use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from exactbayes.errors import DataError
from exactbayes.families import Check
from exactbayes.families.base import Values
from exactbayes.statistics import Operations, Term
from exactbayes.tables.files.locating import Located
from exactbayes.tables.files.parquet import ParquetSet
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals


class Parquet:
    def __init__(self, file: Located) -> None:
        options = file.options
        if options.skip_rows or options.skip_footer or options.totals_row in ("first", "last"):
            raise file.refusal("rows cannot be skipped in Parquet. Leave that option out.")
        self.file, self.table = file, ParquetSet([file.path])
        self.names = list(self.table.names)


def reduce_parquet(job: Job, files: Sequence[Parquet], spelling: Mapping[str, str]) -> Totals:
    """`spelling` has the files' name for each of the job's columns."""
    table = files[0].table if len(files) == 1 else ParquetSet([x.file.path for x in files])
    if all(typed == stored for typed, stored in spelling.items()):
        return table.reduce(job)
    settings = {x.name: getattr(job, x.name) for x in fields(job)}
    settings["by"] = tuple(spelling[name] for name in job.by)
    totals = table.reduce(_Respelled(**settings, typed=job, spelling=spelling))
    return (
        replace(totals, keys=totals.keys.rename_columns(job.by))
        if totals.keys is not None
        else totals
    )


@dataclass(frozen=True, kw_only=True)
class _Respelled(Job):
    """Asks for columns as a file spells them, and judges rows as the user's job does."""

    typed: Job
    spelling: Mapping[str, str] = field(hash=False)

    @property
    def numeric_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.spelling[name] for name in self.typed.numeric_columns))

    def _as_typed(self, row: Mapping[str, Term]) -> dict[str, Term]:
        return {name: row[self.spelling[name]] for name in self.typed.numeric_columns}

    def inspect(
        self, row: Mapping[str, Term], ops: Operations, stored: Mapping[str, Term] | None = None
    ) -> tuple[Values, list[Check]]:
        return self.typed.inspect(self._as_typed(row), ops, stored and self._as_typed(stored))

    def complaint(
        self, position: int, row: Mapping[str, float], absent_keys: list[str], ops: Operations
    ) -> DataError:
        return self.typed.complaint(position, self._as_typed(row), absent_keys, ops)
