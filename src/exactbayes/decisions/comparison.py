"""`Comparison`, and `compare` for any distributions."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.decisions import estimates, wording
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.lineup import Lineup, lineup_of_mapping
from exactbayes.display.table import TextTable
from exactbayes.distributions import Distribution
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import LEVEL, REAL
from exactbayes.tables.results import in_library, key_names

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

Better = Literal["higher", "lower"]

_INTERVALS = ("diff_lower", "diff_upper", "lift_lower", "lift_upper")
_COLUMNS = ("prob_best", "expected_loss", "prob_beats_baseline", *_INTERVALS)
_ROWS_IN_REPR = 20


class Comparison:
    """Groups set against each other, with a row for each. `comparison` makes one."""

    def __init__(
        self,
        lineup: Lineup,
        *,
        better: Better = "higher",
        level: float = 0.95,
        margin: float = 0.0,
    ) -> None:
        if better not in get_args(Better):
            raise ModelError(f"better = {quote(better)}; it must be 'higher' or 'lower'.")
        self.better = better
        self.level = LEVEL.require_one("level", level)
        self.margin = REAL.require_one("margin", margin)
        if self.margin and lineup.baselines is None:
            raise ModelError(
                f"margin = {quote(margin)} is a lead over a baseline. Name a baseline."
            )
        self._lineup = lineup
        self.parameter, self.baseline = lineup.parameter, lineup.baseline
        # For each row, the number of its experiment, and the row of its baseline.
        self.experiments, self.baselines = lineup.experiments, lineup.baselines

    @property
    def _arms(self) -> Arms:
        return self._lineup.arms

    @cached_property
    def labels(self) -> list[str]:
        """Each row's key, as text."""
        return self._lineup.labels(self._lineup.keys.column_names)

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """The table's numbers by column. NaN stands for a null."""
        arms, higher = self._arms, self.better == "higher"
        best, loss = np.empty((2, arms.count))
        with np.errstate(all="ignore"):
            for rows in self._lineup.contests():
                best[rows], loss[rows] = estimates.best_and_loss(arms, rows, higher)
            if self.baselines is None:
                return dict(zip(_COLUMNS, (best, loss), strict=False))
            against = np.full((5, arms.count), np.nan)
            rows = np.flatnonzero(self.baselines != np.arange(arms.count))
            pairs = np.column_stack([rows, self.baselines[rows]])
            tail = (1 - self.level) / 2
            against[:, rows] = estimates.contrasts(arms, pairs, self.margin, higher, tail).T
        return dict(zip(_COLUMNS, (best, loss, *against), strict=True))

    def table(self) -> Any:
        """The table, in the library that the data came in."""
        return self._table(self._lineup.library)

    def to_arrow(self) -> "pa.Table":
        """The table in PyArrow, whatever the data came in."""
        return self._table("pyarrow")

    def _table(self, library: str) -> Any:
        import pyarrow as pa

        keys = self._lineup.keys
        columns = dict(zip(key_names(keys.column_names, _COLUMNS), keys.columns, strict=True))
        columns |= {name: pa.array(x, from_pandas=True) for name, x in self.estimates.items()}
        return in_library(columns, library)

    def arm(self, row: int) -> Distribution:
        """The distribution in a row."""
        return self._arms.one(row)

    def difference_density(self, row: int, x: ArrayLike) -> Array:
        """The density of a row's arm minus its baseline, to the accuracy that a plot needs."""
        at = REAL.require("x", x)
        with np.errstate(all="ignore"):
            density = estimates.difference_density(self._arms, self._pair(row), np.ravel(at))
        return density.reshape(at.shape)[()]

    def difference_quantile(self, row: int, p: float) -> float:
        """A quantile of a row's arm minus its baseline."""
        with np.errstate(all="ignore"):
            return estimates.difference_quantile(
                self._arms, self._pair(row), LEVEL.require_one("p", p)
            )

    def _pair(self, row: int) -> Array:
        if self.baselines is None:
            raise ModelError("a difference is taken from a baseline. Name one with baseline=.")
        return np.array([row, self.baselines[row]])

    def plot(self) -> "Figure":
        """The arms, and each one's difference from the baseline or its chance of being best."""
        from exactbayes.plots.comparisons import plot_comparison

        return plot_comparison(self)

    def text(self, most_rows: int | None = None) -> TextTable:
        """The table with digits that suit it, and a key to its columns."""
        return wording.text_table(self._verdict, most_rows)

    def conclusion(self) -> list[str]:
        """What the comparison shows, in plain sentences."""
        return wording.conclusion(self._verdict)

    @property
    def _verdict(self) -> wording.Verdict:
        return wording.Verdict(self._lineup, self.estimates, self.better, self.level, self.margin)

    def __repr__(self) -> str:
        return str(self.text(_ROWS_IN_REPR))

    def _repr_html_(self) -> str:
        return self.text(_ROWS_IN_REPR).html()


def comparison(arms: Mapping[Any, Any], *, baseline: Any = None, **options: Any) -> Comparison:
    """What `compare` tabulates, as an object that prints and plots. It takes the same options."""
    return Comparison(lineup_of_mapping(arms, baseline), **options)


def compare(
    arms: Mapping[Any, Any],
    *,
    baseline: Any = None,
    better: Better = "higher",
    level: float = 0.95,
    margin: float = 0.0,
) -> Any:
    """`Posterior.compare` for independent distributions by name, as a Polars table.

    Batched distributions hold an experiment in each element.

    >>> from exactbayes import Beta
    >>> print("%.4f" % compare({"A": Beta(1, 1), "B": Beta(2, 1)})["prob_best"][1])
    0.6667
    """
    return comparison(arms, baseline=baseline, better=better, level=level, margin=margin).table()
