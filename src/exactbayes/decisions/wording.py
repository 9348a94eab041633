"""A comparison's conclusion, in sentences."""

import math

import numpy as np

from exactbayes.decisions import table
from exactbayes.decisions.design import Design
from exactbayes.decisions.verdict import Verdict
from exactbayes.display.digits import chance, percent
from exactbayes.errors import listed
from exactbayes.numerics.arrays import Array

_MOST_NAMED = 5
# Below this chance, a claim is only "probably" true.
_VERY_PROBABLE = 0.95
# As a share of the arm's interquartile range.
_NEGLIGIBLE_LOSS = 1e-3


def conclusion(verdict: Verdict) -> list[str]:
    if verdict.design.experiments.any():
        return [*_of_many(verdict), *_on_direction(verdict), *_on_dispersion(verdict.design)]
    return [
        _headline(verdict, verdict.ranking),
        *_advice(verdict, verdict.ranking),
        *_on_direction(verdict),
        *(_against_baseline(verdict, row) for row in _challengers(verdict)[:_MOST_NAMED]),
        *_on_dispersion(verdict.design),
    ]


def caveats(verdict: Verdict, rows: Array) -> list[str]:
    lacking = rows[verdict.has_little_data[rows]]
    sentences = (
        [f"{_names(verdict.design, lacking)} {_have(lacking)} too little data."]
        if lacking.size
        else []
    )
    is_widened = bool((verdict.design.evidence.widening[rows] > 1).any())
    return sentences + ["The arms are widened for overdispersion."] * is_widened


def _of_many(verdict: Verdict) -> list[str]:
    design, count = verdict.design, len(verdict.leaders)
    sentences = [
        f"In {verdict.is_supported.sum():,} of {count:,} experiments, one group has at least a "
        f"{percent(1 - verdict.doubt)} chance of having the {_best(verdict)}."
    ]
    ahead = np.bincount(design.experiments, verdict.beats_baseline) > 0
    if more := np.count_nonzero(ahead & ~verdict.is_supported):
        sentences.append(f"In {more:,} more, some group is as clearly ahead of the baseline.")
    if unfit := count - np.count_nonzero(design.is_compared[verdict.leaders]):
        sentences.append(f"{unfit:,} cannot be judged, for having one arm or an improper one.")
    ranked = design.experiments[verdict.ranking]
    order = ranked[np.append(True, np.diff(ranked) != 0)]
    findings = order[(verdict.is_supported | ahead)[order]]
    for experiment in range(count) if count <= _MOST_NAMED else findings[:_MOST_NAMED]:
        rows = verdict.ranking[ranked == experiment]
        (name,) = design.labels(design.within, rows[:1].tolist())
        sentences.append(f"{name}: {_headline(verdict, rows)}")
    return sentences


def _name(design: Design, row: int) -> str:
    (label,) = design.labels(design.arm_columns, [int(row)])
    return f"({label})" if len(design.arm_columns) > 1 else label


def _names(design: Design, rows: Array) -> str:
    """As the subject of "has" or "have"."""
    names = [_name(design, row) for row in rows[:_MOST_NAMED]]
    more = len(rows) - len(names)
    return listed(names + [f"{more:,} more"] * (more > 0))


def _have(rows: Array) -> str:
    return "has" if len(rows) == 1 else "have"


def _words(verdict: Verdict) -> str:
    """What the arms are ranked by, which a logarithm and its exponential agree on."""
    return verdict.design.quantity.exponential or verdict.design.quantity.words


def _best(verdict: Verdict) -> str:
    return f"{'highest' if verdict.higher else 'lowest'} {_words(verdict)}"


def _probably(p: float) -> str:
    return "very probably" if p >= _VERY_PROBABLE else "probably"


def _too_little(verdict: Verdict, rows: Array) -> str:
    lacking = verdict.least_informed(rows)
    return f"{_names(verdict.design, lacking)} {_have(lacking)} too little data"


def _headline(verdict: Verdict, rows: Array) -> str:
    """Of one experiment, whose rows run from the likeliest to be best."""
    design, leader = verdict.design, rows[0]
    name, experiment = _name(design, leader), design.experiments[leader]
    if len(rows) == 1:
        return f"{name} has nothing to be compared with, so there is no winner."
    if (improper := rows[~design.arms.proper[rows]]).size:
        subject = f"{_names(design, improper)} {_have(improper)}"
        return f"No winner can be named: {subject} too little data for a proper posterior."
    best = verdict.estimates["prob_best"][leader]
    if verdict.is_supported[experiment]:
        fact = f"{name} {_probably(best)} has the {_best(verdict)}: the chance is {chance(best)}."
        if verdict.has_winner[experiment] or not verdict.may_advise:
            return fact
        return f"There is no clear winner by the margin of {verdict.margin:g}, though {fact}"
    if (ahead := rows[verdict.beats_baseline[rows]]).size:
        assert design.baselines is not None
        least = verdict.estimates["prob_beats_baseline"][ahead].min()
        return (
            f"{_names(design, ahead)} {_probably(least)} {_have(ahead)} a "
            f"{'higher' if verdict.higher else 'lower'} {_words(verdict)} than "
            f"{_name(design, design.baselines[leader])}. Which group's is the "
            f"{_best(verdict).partition(' ')[0]} is not yet clear."
        )
    if verdict.rests_on_prior(rows):
        return f"No winner can be named: {_too_little(verdict, rows)}."
    return (
        f"There is no clear winner. The chance that {name} has the {_best(verdict)} is "
        f"{chance(best)}, the most of any group, and a winner needs {percent(1 - verdict.doubt)}."
    )


def _advice(verdict: Verdict, rows: Array) -> list[str]:
    design, losses = verdict.design, verdict.estimates["expected_loss"]
    if not (verdict.may_advise and design.is_compared[rows[0]]):
        return []
    if math.isinf(losses[rows].min()):
        return ["Every choice has an infinite expected loss, since a posterior mean is not finite."]
    if (row := verdict.safest(rows)) is None:
        return ["The data do not show which choice is safest."]
    if (other := verdict.best_on_average(rows, row)) != row:
        return [
            f"The groups' spreads differ so much that the mean, which sets a total, favours "
            f"{_name(design, other)} and not {_name(design, row)}. If totals matter, compare the "
            "means, with the model Revenue(m)."
        ]
    is_negligible = losses[row] < _NEGLIGIBLE_LOSS * np.diff(design.arms.one(row).interval(0.5))[0]
    return [
        f"{'The' if verdict.is_directed else 'If higher is better, the'} safest choice is "
        f"{_name(design, row)}: on average its {design.quantity.words} falls short of the best by "
        f"{'next to nothing' if is_negligible else table.short(losses[row])}."
    ]


def _on_direction(verdict: Verdict) -> list[str]:
    return [
        f"A higher {_words(verdict)} means smaller values in the rows, such as shorter times. To "
        "judge the groups, say which is better, with better='lower' or 'higher' (--better)."
    ] * (not verdict.may_advise)


def _challengers(verdict: Verdict) -> Array:
    """The rows that have a baseline, from the likeliest to beat it."""
    if not (rows := verdict.design.pairs()[:, 0]).size:
        return rows
    beats = verdict.estimates["prob_beats_baseline"][rows]
    return rows[np.lexsort((-beats, verdict.has_little_data[rows]))]


def _against_baseline(verdict: Verdict, row: int) -> str:
    design = verdict.design
    assert design.baselines is not None
    pair = np.array([design.baselines[row], row])
    base, name = (_name(design, x) for x in pair)
    is_claim = verdict.sides[row] != 0
    if not (verdict.side_survives[row] if is_claim else not verdict.has_little_data[pair].any()):
        return f"{name} cannot be set against {base} yet: {_too_little(verdict, pair)}."
    before, after = table.shown_estimates(verdict, pair, bool(design.quantity.exponential))
    lifts = table.changes(verdict, row, "lift") if table.has_lifts(design, pair[:1])[0] else []
    point = f", {lifts[0]}" if lifts else ""
    relative = f", and the relative change {lifts[1]} to {lifts[2]}" if lifts else ""
    of_logs = f" in the {design.quantity.words}" * bool(design.quantity.exponential)
    return (
        f"From {base} to {name}, the {_words(verdict)} goes from {before} to {after}{point}. "
        f"The chance that {name} is {table.lead(verdict, base)}{',' * (verdict.margin < 0)} is "
        f"{chance(verdict.estimates['prob_beats_baseline'][row])}. With {percent(verdict.level)} "
        f"probability the difference{of_logs} is {table.span(verdict, row, 'diff')}{relative}."
    )


def _on_dispersion(design: Design) -> list[str]:
    evidence = design.evidence
    if not (widened := evidence.widening > 1).any():
        return []
    experiments = len(np.unique(design.experiments[widened]))
    where = f"In {experiments:,} of the experiments the" if design.experiments.any() else "The"
    ratio = np.fmax.reduce(
        evidence.dispersion[np.isin(design.experiments, design.experiments[widened])]
    )
    return [
        f"{where} rows vary up to {table.short(ratio)} times as much as the model allows "
        "(overdispersion), so the arms were widened to match. If the rows differ by something "
        "common to all arms, such as the day, and every arm has the same share of each day, that "
        "is too cautious: dispersion='model' (--dispersion model) gives the narrow answer."
    ]
