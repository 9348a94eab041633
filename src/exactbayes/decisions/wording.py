"""A comparison as a table of text, and in sentences."""

import math
from typing import NamedTuple

import numpy as np

from exactbayes.decisions.lineup import Lineup
from exactbayes.display.digits import probability, rounded, uncertainty_of
from exactbayes.display.table import TextTable
from exactbayes.numerics.arrays import Array

_MOST_NAMED = 5
# A lift is not shown if the baseline has more than this chance of being 0 or below.
_NEGLIGIBLE = 1e-4


class Verdict(NamedTuple):
    lineup: Lineup
    estimates: dict[str, Array]
    better: str
    level: float
    margin: float


def text_table(verdict: Verdict, most_rows: int | None) -> TextTable:
    lineup, estimates = verdict.lineup, verdict.estimates
    keys = lineup.keys[:most_rows]
    if lineup.baselines is not None:
        has_lift = _is_positive(lineup, lineup.baselines[: len(keys)])
        lifts = {x: estimates[x][: len(keys)] for x in ("lift_lower", "lift_upper")}
        estimates = estimates | {name: np.where(has_lift, x, np.nan) for name, x in lifts.items()}
    rows = [
        [*map(str, key.values()), *_cells({name: float(x[k]) for name, x in estimates.items()})]
        for k, key in enumerate(keys.to_pylist())
    ]
    header = [*keys.column_names, "P(best)", "exp. loss"]
    scope = f" within each {' and '.join(lineup.within)}" if lineup.within else ""
    footer = [
        f"Best means the {verdict.better[:-1]}st {lineup.parameter}{scope}. The expected loss is "
        "how far a group falls short of the best, on average."
    ]
    if lineup.baselines is not None:
        header += ["P(beats)", "difference", "lift"]
        claim = _lead(verdict.margin, "better than", lineup.baseline, "")
        footer.append(
            f"P(beats) is the chance of being {claim}. The difference "
            f"from it and the lift over it are {_percent(verdict.level)} equal-tailed intervals."
        )
        if not has_lift.all():
            footer.append("No lift is shown where the baseline may be 0 or negative.")
    if (hidden := len(lineup.keys) - len(keys)) > 0:
        footer.append(f"The table has {hidden:,} more rows.")
    return TextTable(header, rows, keys.num_columns, footer)


def _is_positive(lineup: Lineup, rows: Array) -> Array:
    distinct, where = np.unique(rows, return_inverse=True)
    return (lineup.arms.tail(False, distinct, np.zeros(len(distinct))) < _NEGLIGIBLE)[where]


def _lead(margin: float, beats: str, baseline: object, verb: str) -> str:
    if margin < 0:
        return f"{verb}less than {-margin:g} worse than {baseline}, if worse at all"
    return f"{beats} {baseline}" + f" by more than {margin:g}" * (margin > 0)


def _percent(level: float) -> str:
    return f"{100 * level:.15g}%"


def _cells(row: dict[str, float]) -> list[str]:
    cells = [probability(row["prob_best"]), _short(row["expected_loss"])]
    if (beats := row.get("prob_beats_baseline")) is None:
        return cells
    if math.isnan(beats):
        return [*cells, "baseline", "", ""]
    lift = _range(row["lift_lower"], row["lift_upper"], percent=True)
    return [*cells, probability(beats), _range(row["diff_lower"], row["diff_upper"]), lift]


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:.{2 if value < 1e-4 else 3}g}"


def _range(lower: float, upper: float, percent: bool = False) -> str:
    if math.isnan(lower):
        return "-"
    lower, upper = (x * (100 if percent else 1) for x in (lower, upper))
    # An end that is far out must not blur the other.
    spreads = [
        10 * uncertainty_of(max(abs(x), 1) if percent else None, lower, upper)
        for x in (lower, upper)
    ]
    shown = [rounded([x], spread)[0] for x, spread in zip((lower, upper), spreads, strict=True)]
    return " to ".join(f"{'+' * (x[0] not in '-' and x != '0')}{x}{'%' * percent}" for x in shown)


def _chance(p: float) -> str:
    return (
        "over 99.99%" if p > 0.9999 else "under 0.01%" if p < 1e-4 else f"{100 * p:.{_places(p)}f}%"
    )


def _places(p: float) -> int:
    return 2 if min(p, 1 - p) < 0.001 else 1 if min(p, 1 - p) < 0.1 else 0


def conclusion(verdict: Verdict) -> list[str]:
    lineup, best = verdict.lineup, verdict.estimates["prob_best"]
    count = int(lineup.experiments.max()) + 1
    if count == 1:
        return [*_leader(verdict, np.arange(len(best))), *_against_baseline(verdict)]
    enough = _clear_chance(verdict)
    clear = np.unique(lineup.experiments[(best >= enough) & _has_rival(lineup)])
    sentences = [
        f"In {len(clear):,} of {count:,} experiments, one group has at least a "
        f"{_percent(enough)} chance of being the best."
    ]
    for experiment in range(count) if count <= _MOST_NAMED else clear[:_MOST_NAMED]:
        rows = np.flatnonzero(lineup.experiments == experiment)
        (name,) = lineup.labels(lineup.within, rows[:1].tolist())
        sentences.append(f"{name}: {_leader(verdict, rows)[0]}")
    return sentences


def _clear_chance(verdict: Verdict) -> float:
    """The level, kept to where "very probably" and "no clear winner" are both fair words."""
    return min(max(verdict.level, 0.9), 0.9999)


def _has_rival(lineup: Lineup) -> Array:
    return np.bincount(lineup.experiments)[lineup.experiments] > 1


def _name(lineup: Lineup, row: int) -> str:
    columns = [x for x in lineup.keys.column_names if x not in lineup.within]
    (label,) = lineup.labels(columns, [row])
    return f"({label})" if len(columns) > 1 else label


def _leader(verdict: Verdict, rows: Array) -> list[str]:
    lineup, estimates = verdict.lineup, verdict.estimates
    row = int(rows[np.argmax(estimates["prob_best"][rows])])
    name, chance = _name(lineup, row), estimates["prob_best"][row]
    if len(rows) == 1:
        return [f"{name} has nothing to be compared with."]
    claim = f"has the {verdict.better[:-1]}st {lineup.parameter}"
    first = (
        f"{name} very probably {claim}: the chance is {_chance(chance)}."
        if chance >= _clear_chance(verdict)
        else f"There is no clear winner. The chance that {name} {claim} is {_chance(chance)}, and "
        "no other group's is greater."
    )
    safest = int(rows[np.argmin(estimates["expected_loss"][rows])])
    if math.isinf(loss := estimates["expected_loss"][safest]):
        return [
            first,
            "Every choice has an infinite expected loss, since a posterior mean is not finite.",
        ]
    negligible = 1e-3 * np.diff(lineup.arms.one(safest).interval(0.5))[0]
    return [
        first,
        f"The safest choice is {_name(lineup, safest)}: on average its {lineup.parameter} falls "
        f"short of the best by {'next to nothing' if loss < negligible else _short(loss)}.",
    ]


def _against_baseline(verdict: Verdict) -> list[str]:
    lineup, estimates = verdict.lineup, verdict.estimates
    if lineup.baselines is None:
        return []
    base, beats = int(lineup.baselines[0]), estimates["prob_beats_baseline"]
    (is_positive,) = _is_positive(lineup, lineup.baselines[:1])
    sentences = []
    for row in np.argsort(-beats)[: min(_MOST_NAMED, len(beats) - 1)].tolist():
        difference = _range(estimates["diff_lower"][row], estimates["diff_upper"][row])
        lift = _range(estimates["lift_lower"][row], estimates["lift_upper"][row], percent=True)
        claim = _lead(verdict.margin, "beats", _name(lineup, base), "is ")
        change = f", and the relative change {lift}" if is_positive and lift != "-" else ""
        sentences.append(
            f"The chance that {_name(lineup, row)} {claim}{',' * (verdict.margin < 0)} is "
            f"{_chance(beats[row])}. With {_percent(verdict.level)} probability the difference "
            f"is {difference}{change}."
        )
    return sentences
