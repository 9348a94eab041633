"""`Comparison`: the numbers, the verdict and the ways to show them."""

import os
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.results import (
    LONG_TABLE,
    Columns,
    Sort,
    in_arrow,
    in_library,
    key_names,
    order_by,
    require_top,
)
from exactbayes.decisions import estimates, table, wording
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.design import Design
from exactbayes.decisions.margins import Margin
from exactbayes.decisions.plans.looks import require_looks
from exactbayes.decisions.sample_ratio import SampleRatio, Split, Unit, sample_ratio
from exactbayes.decisions.verdict import Verdict
from exactbayes.display.table import WIDTH, TextTable, printable
from exactbayes.distributions import Distribution
from exactbayes.errors import ImproperPosteriorError, ModelError, no_attribute, quote, suggest
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import LEVEL, REAL

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Better = Literal["higher", "lower"] | None

_CONTRASTS = (
    "prob_beats_baseline",
    "diff_lower",
    "diff_upper",
    "diff",
    "lift_lower",
    "lift_upper",
    "lift",
)
_COLUMNS = (
    *("prob_best", "expected_loss", "prob_beats_baseline"),
    *("diff_lower", "diff_upper", "lift_lower", "lift_upper"),
    *("size", "estimate", "diff", "lift", "note"),
)
_OPTIONS = (
    *("baseline", "better", "level", "margin", "split", "unit", "looks", "adjust"),
    *("within", "dispersion", "sort", "top"),
)
_HINTS = {
    **dict.fromkeys(_COLUMNS, "table(), which has that column"),
    **dict.fromkeys(("summary", "to_pandas", "to_polars"), "table()"),
    "best": "winner",
}


class Printed(ABC):
    """A table and a conclusion, as a terminal and a notebook show them."""

    @abstractmethod
    def text(self, most_rows: int | None = None, as_percentages: bool = False) -> TextTable: ...

    @abstractmethod
    def conclusion(self) -> list[str]: ...

    def printed(self, most_rows: int | None = None) -> str:
        """Internal: the table and then the conclusion, for a terminal."""
        sentences = (textwrap.fill(printable(x), WIDTH) for x in self.conclusion())
        return "\n".join([str(self.text(most_rows)), "", *sentences])

    def __repr__(self) -> str:
        return self.printed(LONG_TABLE)

    def _repr_html_(self) -> str:
        first, *others = (escape(printable(x)) for x in self.conclusion())
        sentences = "".join(f"<p>{x}</p>" for x in (f"<strong>{first}</strong>", *others))
        return sentences + self.text(LONG_TABLE).html()

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, _HINTS)

        def __getitem__(self, name: object) -> NoReturn:
            raise ModelError(f"a comparison is not a table. Write table()[{quote(name)}].")


class Comparison(Printed):
    """Groups set against each other, with a row for each. `comparison` makes one."""

    def __init__(
        self,
        design: Design,
        description: Callable[[], str] = str,
        *,
        better: Better = None,
        level: float = 0.95,
        margin: float | str = 0.0,
        split: Split | SampleRatio = None,
        unit: Unit = None,
        looks: int = 1,
        sort: Sort = None,
        top: int | None = None,
        **unknown: object,
    ) -> None:
        for name in unknown:
            advice = suggest(name, _OPTIONS, "options")
            raise ModelError(f"a comparison has no option {quote(name)}. {advice}")
        if better not in (None, "higher", "lower"):
            raise ModelError(f"better = {quote(better)}; it must be 'higher' or 'lower'.")
        self.better, self.is_directed = better or "higher", better is not None
        self.level = LEVEL.require_one("level", level)
        self._margin = Margin.read(margin, self.better == "higher").require_within(design.quantity)
        self.margin, self.is_relative = self._margin
        if self.margin and design.baselines is None:
            raise ModelError(
                f"margin = {quote(margin)} is a lead over a baseline. Name a baseline."
            )
        if self.is_relative and not table.has_lifts(design, design.pairs()[:, 1]).any():
            raise ModelError(
                f"margin = {quote(margin)} is a share of the baseline, whose "
                f"{design.quantity.words} may be 0 or negative. Give it as a number."
            )
        self.looks = require_looks(looks)
        self._sample_ratio = sample_ratio(design, split, unit)
        require_top(top)
        self._design, self._sort, self._top = design, sort or top is not None, top
        # The model and the prior behind the arms, if they have one.
        self.describe = description
        self.parameter, self.baseline = design.quantity.words, design.baseline
        self.is_in_logs = bool(design.quantity.exponential)
        # For each row, the number of its experiment, and the row of its baseline.
        self.experiments, self.baselines = design.experiments, design.baselines

    @property
    def _arms(self) -> Arms:
        return self._design.arms

    @cached_property
    def labels(self) -> list[str]:
        """Internal: each row's key, as text."""
        return self._design.labels(self._design.keys.column_names)

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """Internal: the table's numbers by column. NaN stands for a null."""
        design, arms, higher = self._design, self._arms, self.better == "higher"
        best, loss = np.full((2, arms.count), np.nan)
        found = {"prob_best": best, "expected_loss": loss, "size": design.evidence.size}
        with np.errstate(all="ignore"):
            found["estimate"] = np.where(arms.proper, arms.median, np.nan)
            for rows in design.probs_best(design.is_compared):
                best[rows], loss[rows] = estimates.best_and_loss(arms, rows, higher)
            if self.baselines is not None:
                against, pairs = np.full((len(_CONTRASTS), arms.count), np.nan), design.pairs()
                against[:, pairs[:, 0]] = estimates.contrasts(
                    arms, pairs, self._margin, higher, (1 - self.level) / 2, self.is_in_logs
                ).T
                if self.is_relative:
                    against[0, pairs[~table.has_lifts(design, pairs[:, 1]), 0]] = np.nan
                found |= zip(_CONTRASTS, against, strict=True)
        return {name: found[name] for name in _COLUMNS if name in found}

    @property
    def winner(self) -> Any:
        """The key that the conclusion names, or None. With several experiments, a list of them."""
        design, verdict = self._design, self.verdict
        columns = design.keys.select(design.arm_columns).take(verdict.leaders).to_pydict().values()
        keys = [
            None if not wins else key if key[1:] else key[0]
            for key, wins in zip(zip(*columns, strict=True), verdict.has_winner, strict=True)
        ]
        return keys if design.within else keys[0]

    @property
    def ranking(self) -> Array:
        """Internal: the rows that can be drawn, from the likeliest to be best, by experiment."""
        return (rows := self.verdict.display_order)[self._design.is_compared[rows]]

    def caveats(self, rows: Sequence[int]) -> list[str]:
        """Internal: what a picture of these rows should say of them."""
        return wording.caveats(self.verdict, np.array(rows))

    def table(self) -> Any:
        """The table, in the library that the data came in."""
        return self._table(self._design.library)

    def to_arrow(self) -> "pa.Table":
        """The table in PyArrow, whatever the data came in."""
        return self._table("pyarrow")

    def _table(self, library: str) -> Any:
        columns = self._columns()
        if self._sort:
            rows = self._sorted_rows()
            columns = {name: column.take(rows) for name, column in columns.items()}
        return in_library(columns, library)

    def _columns(self) -> Columns:
        keys = self._design.keys
        columns = dict(zip(key_names(keys.column_names, _COLUMNS), keys.columns, strict=True))
        return columns | self.estimates | {"note": table.notes(self.verdict)}

    def _sorted_rows(self) -> Array:
        if isinstance(self._sort, bool):
            return self.verdict.display_order[: self._top]
        columns = in_arrow(self._columns())
        falling = {"prob_best", "prob_beats_baseline", "size"}
        if self.better == "higher":
            falling |= set(self.estimates) - {"expected_loss"}
        return order_by(columns, self._sort, columns.keys() - falling)[: self._top]

    def arm(self, row: int) -> Distribution:
        """Internal: the distribution in a row."""
        if not self._arms.proper[row]:
            raise ImproperPosteriorError(f"the posterior of {quote(self.labels[row])} is improper.")
        return self._arms.one(row)

    def difference_density(self, row: int, x: ArrayLike) -> Array:
        """Internal: the density of a row's arm minus its baseline, accurate enough to plot."""
        at = REAL.require("x", x)
        with np.errstate(all="ignore"):
            density = estimates.difference_density(self._arms, self._pair(row), np.ravel(at))
        return density.reshape(at.shape)[()]

    def difference_quantile(self, row: int, p: float) -> float:
        """Internal: a quantile of a row's arm minus its baseline."""
        with np.errstate(all="ignore"):
            return estimates.difference_quantile(
                self._arms, self._pair(row), LEVEL.require_one("p", p)
            )

    def _pair(self, row: int) -> Array:
        if self.baselines is None:
            raise ModelError("a difference is taken from a baseline. Name one with baseline=.")
        return np.array([row, self.baselines[row]])

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """The arms, and each one's difference from the baseline or its chance of being best.

        Given Matplotlib's axes `ax`, it draws only the differences there, or else the arms.
        """
        from exactbayes.frontend.plots.comparisons import plot_comparison

        return plot_comparison(self, ax).drawn

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with the conclusion, the table and the plot."""
        from exactbayes.frontend.reports.pages import comparison_report, write_report

        write_report(path, lambda: comparison_report(self))

    def text(self, most_rows: int | None = None, as_percentages: bool = False) -> TextTable:
        """The table with digits that suit it, and a key to its columns."""
        return table.text_table(self.verdict, *self.shown_rows(most_rows), as_percentages)

    def shown_rows(self, most_rows: int | None) -> tuple[Array, str]:
        """Internal: the rows of `text`, and a sentence on how they were chosen."""
        count = self._arms.count
        is_ranked = self._sort or count > min(LONG_TABLE, most_rows or count)
        rows = (self._sorted_rows() if is_ranked else np.arange(count))[:most_rows]
        order = "The leaders come first. " * bool(is_ranked and isinstance(self._sort, bool))
        order += f"There are {count - len(rows):,} more rows." * (len(rows) < count)
        return rows, order.strip()

    def conclusion(self) -> list[str]:
        """What the comparison shows, in plain sentences."""
        return wording.conclusion(self.verdict)

    @cached_property
    def verdict(self) -> Verdict:
        """Internal: the claims that the numbers support."""
        higher = self.better == "higher"
        rules = self.is_directed, self.level, self._margin, self.looks, self._sample_ratio
        return Verdict(self._design, self.estimates, higher, *rules)
