"""A comparison's conclusion, in sentences."""

import math
from collections import defaultdict
from collections.abc import Sequence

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
# Two claims against a baseline risk no more than naming either of two arms the winner.
_MANY_CHALLENGERS = 3


def conclusion(verdict: Verdict) -> list[str]:
    remarks = [*verdict.design.remarks, *on_dispersion(verdict.design), *on_rules(verdict)]
    if verdict.design.experiments.any():
        return [*_of_many(verdict), *on_direction(verdict), *remarks]
    if verdict.is_void[0]:
        return [headline(verdict, verdict.ranking), *_on_bias(verdict)]
    return [
        headline(verdict, verdict.ranking),
        *_advice(verdict, verdict.ranking),
        *on_direction(verdict),
        *(_against_baseline(verdict, row) for row in _challengers(verdict)[:_MOST_NAMED]),
        *on_challengers([verdict]),
        *remarks,
    ]


def on_rules(verdict: Verdict) -> list[str]:
    """What the split and the looks did to the conclusion."""
    sentences = []
    if verdict.looks > 1:
        sentences.append(
            f"With {verdict.looks:,} looks in all, a winner needs {needed(verdict)} at any one, in "
            f"place of {percent(1 - verdict.risk)}, so that false winners stay as rare as with one "
            "look. The intervals are not widened for the looks."
        )
    if (found := verdict.sample_ratio) is not None and not found.mismatches:
        sentences.append(f"The split of the {found.unit} between the groups is as intended.")
        sentences += [
            "Each row was taken as one user. If rows are totals over users, the split is off: "
            "say unit='trials' (--unit trials)."
        ] * found.rests_on_rows
    return sentences


def needed(verdict: Verdict) -> str:
    """The chance that a winner must have."""
    return percent(round(1 - verdict.doubt, 2 - math.floor(math.log10(verdict.doubt))))


def _take_whole_risk(verdicts: Sequence[Verdict]) -> bool:
    """A margin makes a false claim rarer, and so does shrinking the groups toward each other."""
    return all(x.margin.size <= 0 and not x.design.arms.joint for x in verdicts)


def by_chance(verdicts: Sequence[Verdict], noun: str) -> str:
    """How many winners equal arms would give, in all of these comparisons' experiments.

    Either of two equal arms wins with the risk of one claim. Among more, a winner is rarer.
    """
    judged = [x.design.is_compared & ~x.is_void[x.design.experiments] for x in verdicts]
    count = sum(np.count_nonzero(x[y.leaders]) for x, y in zip(judged, verdicts, strict=True))
    is_close = sum(map(np.count_nonzero, judged)) == 2 * count and _take_whole_risk(verdicts)
    return (
        f"If the groups did not differ at all, chance alone would give a winner in "
        f"{'about' if is_close else 'at most'} {_amount(2 * verdicts[0].risk * count)} of these "
        f"{count:,} {noun}."
    )


def on_challengers(verdicts: Sequence[Verdict]) -> list[str]:
    """The same for claims against a baseline, where an experiment has many of them."""
    pairs = [x.design.pairs()[:, 0] for x in verdicts]
    own = [x.design.experiments[rows] for x, rows in zip(verdicts, pairs, strict=True)]
    own = [k[~x.is_void[k]] for x, k in zip(verdicts, own, strict=True)]
    count = sum(map(len, own))
    if count < _MANY_CHALLENGERS or all(np.bincount(k, minlength=1).max() < 2 for k in own):
        return []
    ahead = sum(np.count_nonzero(x.beats_baseline) for x in verdicts)
    bound = "about" if _take_whole_risk(verdicts) else "at most"
    return [
        f"In {ahead:,} of {count:,} comparisons with the baseline, the other group is clearly "
        f"ahead. If the groups did not differ at all, chance alone would give {bound} "
        f"{_amount(verdicts[0].risk * count)} such winners."
    ]


def _amount(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def caveats(verdict: Verdict, rows: Array) -> list[str]:
    lacking = rows[verdict.has_little_data[rows]]
    sentences = (
        [f"{_names(verdict.design, lacking)} {_have(lacking)} too little data."]
        if lacking.size
        else []
    )
    is_widened = bool((verdict.design.evidence.widening[rows] > 1).any())
    is_void = bool(verdict.is_void[verdict.design.experiments[rows]].any())
    verb = "may not be" if verdict.is_split_in_doubt else "is not"
    sentences += [f"The split {verb} as intended, so these may be biased."] * is_void
    return sentences + ["The arms are widened for overdispersion."] * is_widened


def _of_many(verdict: Verdict) -> list[str]:
    design, count = verdict.design, len(verdict.leaders)
    sentences = [
        f"In {verdict.is_supported.sum():,} of {count:,} experiments, one group has at least a "
        f"{needed(verdict)} chance of having the {_best(verdict)}."
    ]
    ahead = np.bincount(design.experiments, verdict.beats_baseline) > 0
    if more := np.count_nonzero(ahead & ~verdict.is_supported):
        sentences.append(f"In {more:,} more, some group is as clearly ahead of the baseline.")
    if unfit := count - np.count_nonzero(design.is_compared[verdict.leaders]):
        sentences.append(f"{unfit:,} cannot be judged, for having one arm or an improper one.")
    if np.count_nonzero(design.is_compared[verdict.leaders] & ~verdict.is_void) > 1:
        sentences += [by_chance([verdict], "experiments"), *on_challengers([verdict])]
    ranked = design.experiments[verdict.ranking]
    order = ranked[np.append(True, np.diff(ranked) != 0)]
    findings = order[(verdict.is_supported | ahead)[order]][:_MOST_NAMED]
    for experiment in np.flatnonzero(~verdict.is_void) if count <= _MOST_NAMED else findings:
        rows = verdict.ranking[ranked == experiment]
        (name,) = design.labels(design.within, rows[:1].tolist())
        sentences.append(f"{name}: {headline(verdict, rows)}")
    return sentences + on_mismatches(verdict)


def on_mismatches(verdict: Verdict) -> list[str]:
    """Where there are several experiments."""
    if not (void := np.flatnonzero(verdict.is_void)).size:
        return []
    design, names = verdict.design, defaultdict(list)
    for k, name in zip(
        void, design.labels(design.within, verdict.leaders[void].tolist()), strict=True
    ):
        names[verdict.mismatches[k]].append(name)
    details = [
        f"{f'{own[0]}: {text}' if len(own) == 1 else text[0].upper() + text[1:]}."
        for text, own in sorted(names.items(), key=lambda x: -len(x[1]))[:_MOST_NAMED]
    ]
    opening = f"{_void(verdict)}, in {void.size:,} of the {len(verdict.leaders):,} experiments."
    return [opening, *details, *_on_bias(verdict)]


def _void(verdict: Verdict) -> str:
    kind = "possible " * verdict.is_split_in_doubt
    return f"No winner can be named, because of a {kind}sample ratio mismatch"


def _on_bias(verdict: Verdict) -> list[str]:
    return [
        "Whatever lost or added those units may have biased the estimates too. Check the "
        "assignment, the logging and any filter on the rows before you read them."
    ] * (not verdict.is_split_in_doubt)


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


def headline(verdict: Verdict, rows: Array) -> str:
    """Of one experiment, whose rows run from the likeliest to be best."""
    design, leader = verdict.design, rows[0]
    name, experiment = _name(design, leader), design.experiments[leader]
    if len(rows) == 1:
        return f"{name} has nothing to be compared with, so there is no winner."
    if verdict.is_void[experiment]:
        return f"{_void(verdict)}: {verdict.mismatches[experiment]}."
    if (improper := rows[~design.arms.proper[rows]]).size:
        subject = f"{_names(design, improper)} {_have(improper)}"
        return f"No winner can be named: {subject} too little data for a proper posterior."
    best = verdict.estimates["prob_best"][leader]
    if verdict.is_supported[experiment]:
        fact = f"{name} {_probably(best)} has the {_best(verdict)}: the chance is {chance(best)}."
        if verdict.has_winner[experiment] or not verdict.may_advise:
            return fact
        return f"There is no clear winner by the margin of {verdict.margin}, though {fact}"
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
    # Rounding must not carry a near miss over the line.
    is_near = best < 1 - verdict.doubt <= float(chance(best).split()[-1][:-1]) / 100 + 1e-12
    shown = f"just under {needed(verdict)}" if is_near else chance(best)
    return (
        f"There is no clear winner. The chance that {name} has the {_best(verdict)} is "
        f"{shown}, the most of any group, and a winner needs {needed(verdict)}."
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


def on_direction(verdict: Verdict) -> list[str]:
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
        f"The chance that {name} is {table.lead(verdict, base)}{',' * (verdict.margin.size < 0)} "
        f"is {chance(verdict.estimates['prob_beats_baseline'][row])}. "
        f"With {percent(verdict.level)} probability the difference{of_logs} is "
        f"{table.span(verdict, row, 'diff')}{relative}."
    )


def on_dispersion(design: Design) -> list[str]:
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
