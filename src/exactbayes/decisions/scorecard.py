"""`Scorecard`: the same groups compared on several metrics."""

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.data.results import in_library, key_names
from exactbayes.decisions import table, wording
from exactbayes.decisions.comparison import Comparison, Printed
from exactbayes.decisions.verdict import Verdict
from exactbayes.display.digits import percent
from exactbayes.display.table import TextTable, printable
from exactbayes.errors import ModelError, listed, quote, suggest
from exactbayes.numerics.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

_MOST_NAMED = 5


class Scorecard(Printed):
    """A `Comparison` for each metric, as one table and one conclusion. `comparison` makes one."""

    def __init__(self, metrics: Mapping[str, Comparison]) -> None:
        self.metrics = MappingProxyType(dict(metrics))
        self._first = next(iter(metrics.values()))
        self.level = self._first.level
        self._label = key_names([*self._first.verdict.design.keys.column_names], ("metric",))

    def __getitem__(self, metric: str) -> Comparison:
        """One metric's own comparison."""
        if metric not in self.metrics:
            advice = suggest(str(metric), self.metrics, "metrics")
            raise ModelError(
                f"there is no metric {quote(metric)}. {advice} For a column, use table()."
            )
        return self.metrics[metric]

    @property
    def winner(self) -> dict[str, Any]:
        """By metric, what its comparison's `winner` is."""
        return {name: x.winner for name, x in self.metrics.items()}

    def table(self) -> Any:
        """The comparisons' tables, one below the other, after a column `metric`."""
        return self._table(self._first.verdict.design.library)

    def to_arrow(self) -> "pa.Table":
        """The table in PyArrow, whatever the data came in."""
        return self._table("pyarrow")

    def _table(self, library: str) -> Any:
        import pyarrow as pa

        parts = [x.to_arrow() for x in self.metrics.values()]
        try:
            whole = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
        except pa.ArrowException:
            raise ModelError(
                "the metrics' keys differ in type. Convert them to one type."
            ) from None
        which = np.arange(len(parts)).repeat([len(x) for x in parts])
        columns = {"metric": pa.array([*self.metrics], pa.large_string()).take(which)}
        names = key_names(whole.column_names, ("metric",))
        columns |= {name: x.chunk(0) for name, x in zip(names, whole.columns, strict=True)}
        return in_library(columns, library)

    def text(self, most_rows: int | None = None, as_percentages: bool = False) -> TextTable:
        """The table with digits that suit it, and a key to its columns."""
        columns: table.Cells = {}
        cells: table.Cells = {}
        notes, orders, leads = [], [], []
        for name, compared in self.metrics.items():
            verdict = compared.verdict
            rows, order = compared.shown_rows(most_rows)
            keys = zip(self._label, table.shown_keys(verdict.design, rows).values(), strict=True)
            for key, x in (("metric", [name] * len(rows)), *keys):
                columns.setdefault(key, []).extend(x)
            for key, x in _cells(verdict, rows, as_percentages).items():
                cells.setdefault(key, []).extend(x)
            notes += table.notes(verdict).take(rows).to_pylist()
            orders.append(order)
            if verdict.margin.size:
                leads.append(f"For {name}, that is {table.lead(verdict, str(compared.baseline))}.")
        footer = [" ".join(["The estimate is the median.", *self._directions()])]
        if self._first.baseline is not None:
            footer.append(
                f"P(beats) is the chance of being ahead of {self._first.baseline}. "
                f"{''.join(x + ' ' for x in leads)}The change from it is the lift, or the "
                f"difference if the baseline may be 0 or negative, with its {percent(self.level)} "
                "interval."
            )
        order = " ".join(f"For a metric: {x}" for x in dict.fromkeys(orders) if x)
        return table.with_marks(columns, cells, notes, footer, order)

    def _directions(self) -> list[str]:
        ways: dict[str, list[str]] = {}
        for name, x in self.metrics.items():
            way = f"{x.better.title()} is better" if x.is_directed else "Best means highest"
            ways.setdefault(way, []).append(_subject(name, x.verdict))
        return [f"{way} for {listed(names)}." for way, names in ways.items()]

    def conclusion(self) -> list[str]:
        """What the metrics show, in plain sentences."""
        verdicts = {name: x.verdict for name, x in self.metrics.items()}
        first, every = self._first.verdict, [*verdicts.values()]
        if first.design.within:
            sentences = [f"{name}: {wording.conclusion(x)[0]}" for name, x in verdicts.items()]
            won = sum(np.count_nonzero(x.is_supported) for x in every)
            count = sum(len(x.leaders) for x in every)
            noun = "pairs of a metric and an experiment"
            sentences.insert(0, f"One group is clearly ahead in {won:,} of {count:,} {noun}.")
            sentences += wording.on_mismatches(first)
        elif first.is_void[0]:
            return wording.conclusion(first)
        else:
            sentences, noun = _overview(verdicts), "metrics"
            sentences += [
                f"{name}: {wording.headline(x, x.ranking)}"
                for name, x in verdicts.items()
                if x.is_supported[0] or x.has_little_data.any() or x.rests_on_prior(x.ranking)
            ]
        if not first.is_void.all():
            sentences += [wording.by_chance(every, noun), *wording.on_challengers(every)]
        remarks: dict[str, list[str]] = {}
        for name, x in verdicts.items():
            for text in (
                *wording.on_direction(x),
                *x.design.remarks,
                *wording.on_dispersion(x.design),
            ):
                remarks.setdefault(text, []).append(name)
        sentences += [f"{listed(names)}: {text}" for text, names in remarks.items()]
        return [*sentences, *wording.on_rules(first)]

    def facts(self) -> dict[str, str]:
        """Internal: the data, and each metric's model and prior."""
        described = {name: facts_in(x.describe()) for name, x in self.metrics.items()}
        facts = {"Data": (data := next(iter(described.values()))["Data"])}
        for name, own in described.items():
            parts = [own["Model"], f"prior: {own['Prior']}", *[own["Data"]] * (own["Data"] != data)]
            facts[f"Metric {name}"] = "; ".join(filter(None, [*parts, own.get("Caution")]))
        return facts

    def describe(self) -> str:
        """The data, and each metric's model and prior, in a few lines."""
        return "\n".join(printable(f"{label}: {text}") for label, text in self.facts().items())

    def plot(self) -> "Figure":
        """A panel for each metric, with each arm's change from the baseline, or else the arms."""
        from exactbayes.frontend.plots.scorecards import plot_scorecard

        return plot_scorecard(self)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with the conclusion, the table and the plot."""
        from exactbayes.frontend.reports.pages import scorecard_report, write_report

        write_report(path, lambda: scorecard_report(self))


def facts_in(description: str) -> dict[str, str]:
    """The lines that say what was fitted, by their labels."""
    lines = (line.partition(":") for line in description.splitlines())
    return {label: text.strip() for label, _, text in lines}


def standings(verdict: Verdict) -> Array:
    """For each row, a word on how it stands against the baseline. Empty if that is not clear."""
    ahead, behind = ("better", "worse") if verdict.is_directed else ("higher", "lower")
    claims = [verdict.beats_baseline, verdict.is_non_inferior, verdict.clear_sides < 0]
    return np.select(claims, [ahead, "within margin", behind], "")


def _subject(name: str, verdict: Verdict) -> str:
    """A metric's name, with what is compared unless that rises and falls with its rows."""
    quantity = verdict.design.quantity
    if quantity.is_inverse:
        return f"the {quantity.words} (where higher means smaller rows)"
    return name if quantity.words.startswith(("mean", "rate")) else f"the {quantity.words}"


def _cells(verdict: Verdict, rows: Array, as_percentages: bool) -> table.Cells:
    own, _ = table.shown_cells(verdict, rows, as_percentages)
    # Beside other metrics, a logarithm would be taken for the thing itself.
    own["estimate"] = table.shown_estimates(
        verdict, rows, bool(verdict.design.quantity.exponential)
    )
    if verdict.design.baselines is None:
        return {name: own[name] for name in ("size", "estimate", "P(best)")}
    shown = zip(own["lift"], own["difference"], strict=True)
    return {
        "estimate": own["estimate"],
        "P(beats)": own["P(beats)"],
        "change": [difference if lift == "-" else lift for lift, difference in shown],
        "verdict": standings(verdict)[rows].tolist(),
    }


def _overview(verdicts: Mapping[str, Verdict]) -> list[str]:
    """What each arm gains and loses against the baseline, or else where each is best."""
    found: dict[str, dict[str, list[str]]] = {}
    for name, verdict in verdicts.items():
        design = verdict.design
        labels = design.labels(design.arm_columns)
        if design.baselines is None:
            word = "best" if verdict.is_directed else "highest"
            claims = {verdict.leaders[0]: word} if verdict.is_supported[0] else {}
        else:
            claims = {k: word for k, word in enumerate(standings(verdict).tolist()) if word}
        for row, word in claims.items():
            found.setdefault(labels[row], {}).setdefault(word, []).append(_subject(name, verdict))
    if not found:
        return [f"There is no clear winner on any of the {len(verdicts):,} metrics."]
    against = f"Against {design.baseline}, " * (design.baseline is not None)
    clauses = [
        f"{arm} is " + ", and ".join(f"{word} on {listed(names)}" for word, names in own.items())
        for arm, own in found.items()
    ]
    more = f"; and {len(found) - _MOST_NAMED:,} more groups stand out" * (len(found) > _MOST_NAMED)
    named = {name for own in found.values() for names in own.values() for name in names}
    rest = [name for name, x in verdicts.items() if _subject(name, x) not in named]
    unclear = f" Nothing is clear on {listed(rest)}." if rest else ""
    return [f"{against}{'; '.join(clauses[:_MOST_NAMED])}{more}.{unclear}"]
