"""Statistics by group: all that is kept of the rows."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import TYPE_CHECKING, Self

import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Statistics
from exactbayes.statistics.counts import Counts, require_room

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Totals:
    # Sorted, a row per group. None when the rows are not grouped, and the statistics are scalars.
    keys: "pa.Table | None"
    statistics: Statistics
    dropped: int

    def merge(self, other: "Totals") -> "Totals":
        keys, here, there = self.keys, self.statistics, other.statistics
        if keys is not None and not keys.equals(other.keys):
            keys, slots = distinct_rows(_as_labels(_stacked(keys, other.keys)))
            here = _placed(here, slots[: len(self.keys or ())], len(keys))
            there = _placed(there, slots[len(self.keys or ()) :], len(keys))
        with np.errstate(all="ignore"):
            return Totals(keys, here.merge(there), self.dropped + other.dropped)

    def sorted_by(self, keys: "pa.Table") -> Self:
        """The same groups under new keys, which are distinct but in any order."""
        keys, slots = distinct_rows(_as_labels(keys))
        return replace(self, keys=keys, statistics=_placed(self.statistics, slots, len(keys)))

    def head(self, groups: int) -> Self:
        if self.keys is None:
            return self
        statistics = self.statistics.map(lambda x: x[:groups])
        return replace(self, keys=self.keys[:groups], statistics=statistics)

    def require_finite(self) -> Self:
        fields = self.statistics.terms()
        if not all(isfinite(x) if isinstance(x, float) else np.isfinite(x).all() for x in fields):
            raise DataError(
                "a sum over the rows is outside the range of floats, 1e-300 to 1e308. "
                "Rescale the values, their known spreads or their weights."
            )
        return self


def distinct_rows(keys: "pa.Table") -> tuple["pa.Table", Array]:
    """The sorted distinct rows, and where each given row is among them."""
    import pyarrow as pa

    from exactbayes.tables.groups.grouping import group_rows

    grouping = group_rows(keys.columns)
    slots = grouping.slots(slice(0, len(keys)))
    in_use = np.bincount(slots, minlength=grouping.size) > 0
    distinct = pa.table(grouping.keys(np.flatnonzero(in_use)), names=keys.column_names)
    return distinct, (np.cumsum(in_use) - 1)[slots]


def _as_labels(keys: "pa.Table") -> "pa.Table":
    """Hashing gains nothing where texts hardly repeat, so each is given as a label of its own."""
    import pyarrow as pa

    if keys.schema.types != [pa.large_string()]:
        return keys
    coded = pa.DictionaryArray.from_arrays(np.arange(len(keys)), keys[0].combine_chunks())
    return pa.table([coded], names=keys.column_names)


def _placed(statistics: Statistics, slots: Array, size: int) -> Statistics:
    def place(values: Array) -> Array:
        placed = np.zeros((size, *values.shape[1:]))
        placed[slots] = values
        return placed

    if isinstance(statistics, Counts):
        require_room(size, len(statistics.labels))
    return statistics.map(place)


def _stacked(top: "pa.Table", bottom: "pa.Table") -> "pa.Table":
    import pyarrow as pa

    if not (len(top) and len(bottom)):
        return top if len(top) else bottom
    columns = {}
    for name in top.column_names:
        pair = [top.select([name]), bottom.select([name])]
        kinds = [table.schema.types[0] for table in pair]
        # One file's keys may all be whole numbers while the next file's are not.
        if any(map(pa.types.is_large_string, kinds)) and any(map(pa.types.is_integer, kinds)):
            pair = [table.cast(pa.schema({name: pa.large_string()})) for table in pair]
        try:
            columns[name] = pa.concat_tables(pair, promote_options="permissive")[0]
        except pa.ArrowException:
            raise DataError(
                f"the keys in column {quote(name)} are {kinds[0]} in one table and {kinds[1]} "
                "in the other. Convert them to one type."
            ) from None
    return pa.table(columns)
