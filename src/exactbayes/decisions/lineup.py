"""Who is compared with whom: the arms, their keys, their experiments and their baselines."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.decisions.arms import Arms
from exactbayes.distributions import Distribution
from exactbayes.distributions.base import Counting
from exactbayes.distributions.batch import joint_shape
from exactbayes.distributions.computed.direction import Direction
from exactbayes.distributions.continuous.von_mises import VonMises
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.interop.scipy_laws import without_scipy
from exactbayes.numerics.arrays import Array
from exactbayes.tables.results import key_labels
from exactbayes.tables.totals import distinct_rows

if TYPE_CHECKING:
    import pyarrow as pa

MOST_ARMS = 10_000


@dataclass(frozen=True, eq=False)
class Lineup:
    """A row for each arm. The key columns in `within` name its experiment, and the rest the arm."""

    arms: Arms
    keys: "pa.Table"
    within: tuple[str, ...]
    experiments: Array
    baseline: Any
    baselines: Array | None
    parameter: str
    library: str

    @classmethod
    def of(
        cls,
        arms: Arms,
        keys: "pa.Table",
        within: Sequence[str],
        baseline: Any,
        parameter: str,
        library: str,
    ) -> "Lineup":
        experiments = distinct_rows(keys.select(within))[1] if within else np.zeros(len(keys), int)
        if not 2 <= (most := int(np.bincount(experiments, minlength=1).max())) <= MOST_ARMS:
            raise ModelError(
                f"the largest experiment has {most:,} arm{'s' * (most != 1)}; a comparison takes "
                f"from 2 to {MOST_ARMS:,}. Check the column that names the arms, and name the "
                "columns that separate experiments with within= (--within)."
            )
        baselines = None if baseline is None else _baselines(keys, within, experiments, baseline)
        return cls(arms, keys, tuple(within), experiments, baseline, baselines, parameter, library)

    def contests(self) -> Iterator[Array]:
        """The rows of each experiment on a line, in a table for each number of arms."""
        order, sizes = np.argsort(self.experiments, kind="stable"), np.bincount(self.experiments)
        for size in set(sizes.tolist()):
            yield order[sizes[self.experiments[order]] == size].reshape(-1, size)

    def labels(self, names: Sequence[str], rows: Sequence[int] | None = None) -> list[str]:
        keys = self.keys if rows is None else self.keys.take(rows)
        return key_labels(keys.select(names))


def rows_with(column: "pa.ChunkedArray", key: Any) -> Array:
    """Where a column holds a key. The command has only its text, so that matches too."""
    values = column.to_pylist()
    # An array or a missing value compares to something that is neither true nor false.
    found = np.array([(same := x == key) is True or same is np.True_ for x in values], bool)
    if not found.any():
        found = np.array([str(x) == str(key) for x in values], bool)
    if not found.any():
        import pyarrow as pa

        # Read as the column's type, "1" is 1.0, "true" is True and a date is its midnight.
        with suppress(pa.ArrowException):
            typed = pa.scalar(str(key)).cast(column.type).as_py()
            found = np.array([x == typed for x in values], bool)
    return found


def _baselines(keys: "pa.Table", within: Sequence[str], experiments: Array, baseline: Any) -> Array:
    names = [name for name in keys.column_names if name not in within]
    parts = tuple(baseline) if isinstance(baseline, tuple | list) else (baseline,)
    if len(parts) != len(names):
        raise ModelError(
            f"baseline = {quote(baseline)}; it must have one value for each of {names}. "
            "Name the columns that separate experiments with within= (--within)."
        )
    is_baseline = np.ones(len(keys), bool)
    for name, part in zip(names, parts, strict=True):
        if not (found := rows_with(keys[name], part)).any():
            advice = suggest(str(part), dict.fromkeys(map(str, keys[name].to_pylist())), "groups")
            raise ModelError(f"baseline = {quote(part)} is not a value of {quote(name)}. {advice}")
        is_baseline &= found
    rows = np.full(experiments.max() + 1, -1)
    rows[experiments[is_baseline]] = np.flatnonzero(is_baseline)
    if (lacking := np.flatnonzero(rows[experiments] < 0)).size:
        (key,) = keys.select(within).slice(lacking[0], 1).to_pylist() if within else ["the table"]
        raise ModelError(
            f"baseline = {quote(baseline)} has no rows in {quote(key) if within else key}. "
            "Every experiment needs its baseline: add its rows, or leave the experiment out."
        )
    return rows[experiments]


def require_ordered(name: object, law: object) -> Distribution:
    if not isinstance(law, Distribution) or len(law.batch_shape) > 1:
        raise ModelError(
            f"{quote(name)} is {quote(law)}; a comparison takes distributions of one number, such "
            'as post["p"], each single or batched along one axis.'
        )
    if any(isinstance(x, VonMises | Direction) for x in getattr(law, "components", [law])):
        raise ModelError(
            f"{quote(name)} is a direction, and on a circle none is higher than another. "
            "Compare its concentration, or plot the directions."
        )
    return law


def lineup_of_mapping(arms: Mapping[Any, Any], baseline: Any) -> Lineup:
    import pyarrow as pa

    if not (isinstance(arms, Mapping) and len(arms) >= 2):
        raise ModelError(
            f"arms = {quote(arms)}; it must map two or more names to distributions, such as "
            '{"A": Beta(3, 9), "B": Beta(5, 7)}. For the groups of a fit, call post.compare().'
        )
    laws = [require_ordered(name, without_scipy(law)) for name, law in arms.items()]
    if len({isinstance(law, Counting) for law in laws}) > 1:
        raise ModelError(
            "some arms are of whole numbers and some are continuous. Compare like with like."
        )
    shape = joint_shape("the arms", [law.batch_shape for law in laws])
    count = shape[0] if shape else 1
    kinds = {str if isinstance(x, int) and abs(x) >= 2**63 else type(x) for x in arms}
    names = list(arms) if kinds in ({int}, {float}, {bool}) else [*map(str, arms)]
    if len(set(names)) < len(names):
        raise ModelError(f"the names {quote(list(arms))} are not distinct as text. Rename one.")
    group = pa.array(names * count, pa.large_string() if isinstance(names[0], str) else None)
    columns = {"experiment": pa.array(np.arange(count).repeat(len(laws)))} if shape else {}
    keys = pa.table(columns | {"group": group})
    key = str(baseline) if isinstance(baseline, tuple) else baseline
    return Lineup.of(Arms.side_by_side(laws, count), keys, list(columns), key, "value", "polars")
