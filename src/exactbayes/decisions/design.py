"""Who is compared with whom: the arms, their keys, their experiments and their baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactbayes.data.results import key_labels, rows_with_key
from exactbayes.data.totals import distinct_rows
from exactbayes.decisions.arms import Arms
from exactbayes.distributions import Distribution
from exactbayes.distributions.base import Circular, Continuous, Counting
from exactbayes.distributions.batch import joint_shape
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import ModelError, quote
from exactbayes.families.roles import Quantity
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa

MOST_ARMS = 10_000


class Evidence(NamedTuple):
    """What lies behind each arm, where it was fitted to rows."""

    # Trials, exposure or rows.
    size: Array
    rows: Array
    dispersion: Array
    # The factor on its variance, for rows that vary more than the model allows.
    widening: Array
    # The same arms under a weak prior centred on the pooled rows, unless that changes nothing.
    weak: Arms | None = None
    # The factor by which those arms' standard deviations allow for skewed rows.
    for_skew: Array = 1.0
    # Where medians of skewed rows are compared, the log of each arm's mean row.
    log_means: Array | None = None
    # Where an adjustment was asked for, and could not be made.
    is_unadjusted: Array = False
    # (Σs)² / Σs² of the rows' sizes s, which is their number if they are alike (Kish's).
    even_rows: Array = np.nan

    @classmethod
    def unknown(cls, count: int) -> "Evidence":
        return cls(unknown := np.full(count, np.nan), unknown, unknown, np.ones(count))


@dataclass(frozen=True, eq=False)
class Design:
    """A row for each arm. The key columns in `within` name its experiment, and the rest the arm."""

    arms: Arms
    evidence: Evidence
    keys: "pa.Table"
    within: tuple[str, ...]
    experiments: Array
    baseline: Any
    quantity: Quantity
    library: str
    # Sentences on how the arms were made, for the conclusion.
    remarks: tuple[str, ...] = ()

    @cached_property
    def baselines(self) -> Array | None:
        """The row of each row's baseline. An arm that is alone is its own."""
        if self.baseline is None:
            return None
        return _baselines(self.keys, self.within, self.experiments, self.baseline)

    @cached_property
    def is_alone(self) -> Array:
        return np.bincount(self.experiments)[self.experiments] == 1

    @cached_property
    def is_compared(self) -> Array:
        """Whether each row's experiment has a best arm: it has several, and all are proper."""
        improper = np.bincount(self.experiments, ~self.arms.proper)
        return ~self.is_alone & (improper[self.experiments] == 0)

    def probs_best(self, wanted: Array) -> Iterator[Array]:
        """The rows of each wanted experiment on a line, in a table for each number of arms."""
        order, sizes = np.argsort(self.experiments, kind="stable"), np.bincount(self.experiments)
        order = order[wanted[order]]
        for size in set((sizes := sizes[self.experiments[order]]).tolist()):
            yield order[sizes == size].reshape(-1, size)

    def pairs(self) -> Array:
        """Each row that can be set against its baseline, and that baseline."""
        if self.baselines is None:
            return np.empty((0, 2), np.intp)
        rows, proper = np.arange(self.arms.count), self.arms.proper
        rows = rows[(self.baselines != rows) & proper & proper[self.baselines]]
        return np.column_stack([rows, self.baselines[rows]])

    @property
    def arm_columns(self) -> list[str]:
        return [name for name in self.keys.column_names if name not in self.within]

    def labels(self, names: Sequence[str], rows: Sequence[int] | None = None) -> list[str]:
        keys = self.keys if rows is None else self.keys.take(rows)
        return key_labels(keys.select(names))


def experiments_of(keys: "pa.Table", within: Sequence[str]) -> Array:
    """The number of each row's experiment."""
    experiments = distinct_rows(keys.select(within))[1] if within else np.zeros(len(keys), int)
    if not 2 <= (most := int(np.bincount(experiments, minlength=1).max())) <= MOST_ARMS:
        raise ModelError(
            f"the largest experiment has {most:,} arm{'s' * (most != 1)}; a comparison takes "
            f"from 2 to {MOST_ARMS:,}. Check the column that names the arms, and name the "
            "columns that separate experiments with within= (--within)."
        )
    return experiments


def _baselines(keys: "pa.Table", within: Sequence[str], experiments: Array, baseline: Any) -> Array:
    remedy = " Name the columns that separate experiments with within= (--within)."
    is_baseline = rows_with_key(keys.drop_columns(list(within)), baseline, "baseline", remedy)
    is_baseline |= np.bincount(experiments)[experiments] == 1
    rows = np.full(experiments.max() + 1, -1)
    rows[experiments[is_baseline]] = np.flatnonzero(is_baseline)
    if (lacking := np.flatnonzero(rows[experiments] < 0)).size:
        (key,) = keys.select(within).slice(lacking[0], 1).to_pylist() if within else ["the table"]
        raise ModelError(
            f"baseline = {quote(baseline)} has no rows in {quote(key) if within else key}. "
            "Every experiment needs its baseline: add its rows, or leave the experiment out."
        )
    return rows[experiments]


def require_ordered(name: object, dist: object) -> Distribution:
    if not isinstance(dist, Distribution) or len(dist.batch_shape) > 1:
        raise ModelError(
            f"{quote(name)} is {quote(dist)}; a comparison takes distributions of one number, such "
            'as post["p"], each single or batched along one axis.'
        )
    if not isinstance(dist, Continuous | Counting):
        raise ModelError(
            f"{quote(name)} has a Discrete prior, so arms may tie, and no one of them is best. "
            "Give it a prior with a density, or ask probability(), as in 'p[B] > p[A]'."
        )
    if any(isinstance(x, Circular) for x in getattr(dist, "components", [dist])):
        raise ModelError(
            f"{quote(name)} is a direction, and on a circle none is higher than another. "
            "Compare its concentration, or plot the directions."
        )
    return dist.for_many_calls()


def design_of_mapping(arms: Mapping[Any, Any], baseline: Any) -> Design:
    import pyarrow as pa

    if not (isinstance(arms, Mapping) and len(arms) >= 2):
        raise ModelError(
            f"arms = {quote(arms)}; it must map two or more names to distributions, such as "
            '{"A": Beta(3, 9), "B": Beta(5, 7)}. For the groups of a fit, call post.compare().'
        )
    dists = [require_ordered(name, without_scipy(dist)) for name, dist in arms.items()]
    if len({isinstance(dist, Counting) for dist in dists}) > 1:
        raise ModelError(
            "some arms are of whole numbers and some are continuous. Compare like with like."
        )
    shape = joint_shape("the arms", [dist.batch_shape for dist in dists])
    count = shape[0] if shape else 1
    kinds = {str if isinstance(x, int) and abs(x) >= 2**63 else type(x) for x in arms}
    names = list(arms) if kinds in ({int}, {float}, {bool}) else [*map(str, arms)]
    if len(set(names)) < len(names):
        raise ModelError(f"the names {quote(list(arms))} are not distinct as text. Rename one.")
    group = pa.array(names * count, pa.large_string() if isinstance(names[0], str) else None)
    columns = {"experiment": pa.array(np.arange(count).repeat(len(dists)))} if shape else {}
    keys = pa.table(columns | {"group": group})
    key = str(baseline) if isinstance(baseline, tuple) else baseline
    experiments, evidence = experiments_of(keys, list(columns)), Evidence.unknown(len(keys))
    lined_up, quantity = Arms.side_by_side(dists, count), Quantity("", "value")
    return Design(lined_up, evidence, keys, tuple(columns), experiments, key, quantity, "polars")
