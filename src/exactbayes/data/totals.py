"""Statistics by group: all that is kept of the rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from operator import itemgetter
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import PLAIN_INTEGER
from exactbayes.statistics import Statistics
from exactbayes.statistics.counts import Counts, require_room
from exactbayes.statistics.scatter import Scatter

if TYPE_CHECKING:
    import pyarrow as pa

_S = TypeVar("_S", bound=Statistics)


@dataclass(frozen=True, eq=False)
class Totals:
    # Sorted, a row per group. None when the rows are not grouped, and the statistics are scalars.
    keys: "pa.Table | None"
    statistics: Statistics
    # None if the family has none, or the rows were saved without it.
    scatter: Scatter | None
    dropped: int
    # A row for each group: how many groups it stands for, and then the job's traits.
    traits: Array = None
    # Whether each row is a group, so that more rows are more groups.
    each_row: bool = False

    @property
    def copies(self) -> Array:
        """None if each group stands only for itself."""
        return None if self.traits is None or np.all(self.traits[:, 0] == 1) else self.traits[:, 0]

    def merge(self, other: "Totals") -> "Totals":
        if self.each_row and self.keys is not None and other.keys is not None:
            later = numbered(self.keys.column_names[0], len(self.keys), len(other.keys))
            other = replace(other, keys=later)
        here, there = self, other
        if self.keys is not None and not self.keys.equals(other.keys):
            keys, slots = distinct_rows(_as_labels(_stacked(self.keys, other.keys)))
            here = self._placed(keys, slots[: len(self.keys)])
            there = other._placed(keys, slots[len(self.keys) :])
        with np.errstate(all="ignore"):
            statistics, scatter = here.statistics.merge(there.statistics), here.scatter
            if there.scatter is not None:
                scatter = there.scatter if scatter is None else scatter.merge(there.scatter)
        dropped, traits = self.dropped + other.dropped, here._traits_with(there)
        return Totals(here.keys, statistics, scatter, dropped, traits, self.each_row)

    def _traits_with(self, other: "Totals") -> Array:
        if self.traits is None or other.traits is None or self.keys is None:
            return None
        traits = np.where(self.traits[:, :1] > 0, self.traits, other.traits)
        if (clash := (traits != other.traits).any(axis=1) & (other.traits[:, 0] > 0)).any():
            raise DataError(
                f"the group {quote(self.keys.take([clash.argmax()]).to_pylist()[0])} has other "
                "values in the columns of the population's mean than it had before. They must be "
                "the same in all of its rows."
            )
        return traits

    def map(self, keys: "pa.Table | None", function: Callable[[Array], Array]) -> Self:
        """The groups that `function` makes of each term, under these keys."""
        scatter = self.scatter and self.scatter.map(function)
        traits = None if self.traits is None or keys is None else function(self.traits)
        statistics, each_row = self.statistics.map(function), self.each_row and keys is not None
        return type(self)(keys, statistics, scatter, self.dropped, traits, each_row)

    def as_group(self, key: "pa.Table") -> Self:
        """Rows without groups, as the one group of a batch."""

        def batched(sums: _S) -> _S:
            return sums.with_terms(np.asarray(x)[None] for x in sums.terms())

        scatter = self.scatter and batched(self.scatter)
        return replace(self, keys=key, statistics=batched(self.statistics), scatter=scatter)

    def take(self, groups: Array) -> Self:
        assert self.keys is not None
        return self.map(self.keys.take(groups), lambda x: x[groups])

    def summed_to(self, by: tuple[str, ...]) -> Self:
        """With the groups joined that agree in these of their keys."""
        assert self.keys is not None
        if len(by) == self.keys.num_columns:
            return self
        if not len(self.keys):
            none = partial(placed, slots=np.zeros(0, np.intp), size=1)
            return self.map(self.keys.select(by), np.copy) if by else self.map(None, none)._only()
        keys, sets = (
            distinct_rows(self.keys.select(by)) if by else (None, np.zeros(len(self.keys), int))
        )
        scatter = self.scatter and _merged_by(self.scatter, sets)
        joined = replace(
            self, keys=keys, statistics=_merged_by(self.statistics, sets), scatter=scatter
        )
        return joined if by else joined._only()

    def _only(self) -> Self:
        return self.map(None, itemgetter(0))

    def scaled(self, factor: float) -> Self:
        scatter = self.scatter and self.scatter.scaled(factor)
        return replace(self, statistics=self.statistics.scaled(factor), scatter=scatter)

    def sorted_by(self, keys: "pa.Table") -> Self:
        """The same groups under new keys, which are distinct but in any order."""
        return self._placed(*distinct_rows(_as_labels(keys)))

    def relabelled(self, change: "Callable[[pa.Table], pa.Table]") -> Self:
        return self.sorted_by(change(self.keys))

    def _placed(self, keys: "pa.Table", slots: Array) -> Self:
        if isinstance(self.statistics, Counts):
            require_room(len(keys), len(self.statistics.labels))
        return self.map(keys, partial(placed, slots=slots, size=len(keys)))

    def require_finite(self) -> Self:
        fields = self.statistics.terms()
        if not all(isfinite(x) if isinstance(x, float) else np.isfinite(x).all() for x in fields):
            raise DataError(
                "a sum over the rows is outside the range of floats, 1e-300 to 1e308. "
                "Rescale the values, their known spreads or their weights."
            )
        return self


def numbered(name: str, start: int, count: int) -> "pa.Table":
    import pyarrow as pa

    return pa.table({name: np.arange(start, start + count)})


@dataclass(frozen=True, eq=False)
class SeveralTotals(Totals):
    """Of `Jobs`. An engine only merges them, and sizes its work by the first one's groups."""

    parts: tuple[Totals, ...] = ()

    @classmethod
    def of(cls, parts: Iterable[Totals]) -> Self:
        first, *others = parts
        return cls(
            first.keys, first.statistics, first.scatter, first.dropped, parts=(first, *others)
        )

    def merge(self, other: Totals) -> Self:
        assert isinstance(other, SeveralTotals)
        return self.of(map(Totals.merge, self.parts, other.parts))

    def relabelled(self, change: "Callable[[pa.Table], pa.Table]") -> Self:
        return self.of(part.relabelled(change) for part in self.parts)


def distinct_rows(keys: "pa.Table") -> tuple["pa.Table", Array]:
    """The sorted distinct rows, and where each given row is among them."""
    import pyarrow as pa

    from exactbayes.data.groups.grouping import group_rows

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


def pooled(statistics: _S, sets: Array) -> _S:
    """For each group, the statistics of all the groups in its set."""
    return _merged_by(statistics, sets).map(itemgetter(sets))


@np.errstate(all="ignore")
def _merged_by(statistics: _S, sets: Array) -> _S:
    size, order = int(sets.max()) + 1, np.argsort(sets, kind="stable")
    statistics, left = statistics.map(itemgetter(order)), sets[order]
    # Each round merges neighbours within a set, which halves the groups.
    while len(left) > size:
        is_first = (np.arange(len(left)) - np.searchsorted(left, left)) % 2 == 0
        slots, left = np.cumsum(is_first) - 1, left[is_first]
        first, second = (
            statistics.map(itemgetter(x)).map(partial(placed, slots=slots[x], size=len(left)))
            for x in (is_first, ~is_first)
        )
        statistics = first.merge(second)
    return statistics


def placed(values: Array, slots: Array, size: int) -> Array:
    """Each group's value at its slot, and those of no rows elsewhere."""
    result = np.zeros((size, *values.shape[1:]))
    result[slots] = values
    return result


def require_one_spelling(name: str, keys: "pa.ChunkedArray") -> None:
    """Of text keys from several tables. pandas writes 7 as 7.0 on a day when a key is missing."""
    import pyarrow.compute as pc

    if pc.all(pc.match_substring_regex(keys, rf"^({PLAIN_INTEGER.pattern})(\.0)?$")).as_py():
        pointed = keys.filter(pc.ends_with(keys, ".0"))
        both = pointed.filter(pc.is_in(pc.utf8_slice_codeunits(pointed, 0, -2), keys))
        if len(both):
            key = both[0].as_py()
            raise DataError(
                f"column {quote(name)} has the keys {quote(key[:-2])} and {quote(key)}, which "
                "would be two groups. Write each key in the same way in every table."
            )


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
            require_one_spelling(name, pa.concat_tables(pair)[0])
        try:
            columns[name] = pa.concat_tables(pair, promote_options="permissive")[0]
        except pa.ArrowException:
            raise DataError(
                f"the keys in column {quote(name)} are {kinds[0]} in one table and {kinds[1]} "
                "in the other. Convert them to one type."
            ) from None
    return pa.table(columns)
