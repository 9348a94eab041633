"""The test for a sample ratio mismatch: whether the arms got the shares that were intended.

Of N units assigned at random, an arm with the share s gets Binomial(N, s). Each arm's two-sided
tail is exact, and with three or more arms the least is multiplied by their number (Bonferroni).

The units may be the rows or their trials. Unless the user says which, a mismatch is certain only
if it holds either way.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import betainc, fdtrc

from exactbayes.data.results import rows_with_key
from exactbayes.data.totals import distinct_rows
from exactbayes.decisions.design import Design
from exactbayes.decisions.margins import shares_from
from exactbayes.errors import ModelError, listed, quote
from exactbayes.numerics.arrays import Array

Split: TypeAlias = Literal["equal"] | Mapping[Any, float | str] | None
Unit: TypeAlias = Literal["rows", "trials"] | None

# A mismatch voids the result, so a sound experiment should show one only this often.
_FALSE_ALARMS = 1e-3
# Users are many, with a few trials each, and days are few, with many. Rows are many if an arm has
# this many times more of them than a row has trials, and a total has at least this many trials.
_ROWS_TO_TRIALS, _LEAST_TOTAL = 5.0, 10.0
# Cells of a report differ in number only by the few that are missing: by less than this times √n.
_CHANCE_GAP = 0.1
_DOUBT = (
    ". But the rows are split as intended, so it depends on what was assigned. If each row is a "
    "total, such as a day's, say unit='trials' (--unit trials). If it is one user or store, "
    "assigned as a whole, say unit='rows'"
)
_MOST_LISTED = 4


class SampleRatio(NamedTuple):
    """What the test found. It is keyed by name, so that it serves every metric of a scorecard."""

    # For each experiment that fails, its counts against the intended shares.
    mismatches: dict[str, str]
    # What was counted.
    unit: str
    # Whether every mismatch holds whichever were assigned, the rows or their trials.
    is_certain: bool = True
    # Whether rows were counted on a guess, and their trials would not have passed.
    rests_on_rows: bool = False

    def by_experiment(self, design: Design) -> list[str]:
        """An empty text where the split is as intended."""
        return [self.mismatches.get(name, "") for name in _experiment_names(design)]


@np.errstate(all="ignore")
def counts_rows(design: Design) -> bool:
    """Whether the rows, and not their trials or exposure, are plainly what was assigned.

    Users show three signs that totals seldom do, and it takes two: they are many, chance gives the
    arms different numbers of them, and their own spread explains any gap in the trials per row.
    """
    size, rows, experiments = design.evidence.size, design.evidence.rows, design.experiments
    if not _are_counts(size) or (size == rows).all():
        return True
    each = size.sum() / rows.sum()
    are_many = rows.mean() >= _ROWS_TO_TRIALS * each
    if rows.mean() < max(each, 2) or (are_many and each < _LEAST_TOTAL):
        return bool(are_many)
    gaps = rows - _expected(rows, np.ones(len(rows)), experiments)
    are_unequal = np.mean(gaps**2 / rows) > _CHANCE_GAP**2
    # The analysis of variance of the trials per row.
    between = np.sum((size - _expected(size, rows, experiments)) ** 2 / rows)
    within = np.sum(size**2 * np.fmax(1 / design.evidence.even_rows - 1 / rows, 1e-12))
    first, second = len(rows) - experiments.max() - 1, rows.sum() - len(rows)
    is_explained = fdtrc(first, second, between / first / (within / second)) >= _FALSE_ALARMS
    return sum(map(bool, (are_many, are_unequal, is_explained))) >= 2


def _are_counts(size: Array) -> bool:
    return np.allclose(size, size.round(), 0, 1e-3)


def sample_ratio(design: Design, split: Split | SampleRatio, unit: Unit) -> SampleRatio | None:
    if unit not in (None, "rows", "trials"):
        raise ModelError(f"unit = {quote(unit)}; it must be 'rows' or 'trials'.")
    if split is None and unit is not None:
        raise ModelError("unit says what split counts. Give split too, or leave unit out.")
    if isinstance(split, SampleRatio | None):
        return split
    weights, size, rows = _weights(design, split), design.evidence.size, design.evidence.rows
    if np.isnan(size).any():
        raise ModelError(
            "split checks how many units each arm got, and only a fitted arm has a count. "
            "Compare the groups of a fit, or leave split out."
        )
    experiments = design.experiments
    by_rows = counts_rows(design) if unit is None else unit == "rows"
    if not _are_counts(size) and (not by_rows or rows.max() == 1):
        raise ModelError(
            "split checks how many units each arm got, but the exposure is not a count. Give "
            "the number of units as the exposure, or a row for each unit, or leave split out."
        )
    noun = "trials" if design.quantity.is_probability else "units of exposure"
    noun = "rows" if by_rows else noun
    # Rows that are cells of a report are alike in number whatever the split, so where rows are
    # counted on a guess the sizes must be off too.
    counts = np.array([rows if by_rows else size, rows if unit == "rows" else size])
    expected = np.array([_expected(x, weights, experiments) for x in counts])

    def test(rows: Array, counts: Array, expected: Array, sets: Array) -> dict[int, str]:
        tails, of_sizes = (_tails(*x, sets) for x in zip(counts, expected, strict=True))
        return {
            k: _worded(design, rows[own], counts[0, own], expected[0, own], noun, tails[k])
            for k in np.flatnonzero(np.maximum(tails, of_sizes) < _FALSE_ALARMS).tolist()
            for own in [sets == k]
        }

    names = _experiment_names(design)
    failed = test(np.arange(len(size)), counts, expected, experiments)
    found = {names[k]: text for k, text in failed.items()}
    # A fault that all segments share may be too small to show in any one of them.
    if len(names) - len(failed) > 1:
        arm = distinct_rows(design.keys.select(design.arm_columns))[1]
        first, passed = np.unique(arm, return_index=True)[1], ~np.isin(experiments, [*failed])
        sums = (np.array([np.bincount(arm, x * passed) for x in y]) for y in (counts, expected))
        for text in test(first, next(sums), next(sums), 0 * first).values():
            found = dict.fromkeys(names, f"over the experiments together, {text}") | found
    if found and not (by_rows or unit) and rows.max() > 1:
        of_rows = _tails(rows, _expected(rows, weights, experiments), experiments)
        if (of_rows[[*failed] or ...] >= _FALSE_ALARMS).any():
            return SampleRatio({name: x + _DOUBT for name, x in found.items()}, noun, False)
    is_guess = by_rows and unit is None and _are_counts(size) and (size != rows).any()
    are_off = is_guess and _tails(size, expected[1], experiments).min() < _FALSE_ALARMS
    return SampleRatio(found, noun, rests_on_rows=bool(are_off))


def _expected(counts: Array, weights: Array, experiments: Array) -> Array:
    return (
        weights
        * (np.bincount(experiments, counts) / np.bincount(experiments, weights))[experiments]
    )


@np.errstate(all="ignore")
def _tails(counts: Array, expected: Array, sets: Array) -> Array:
    """For each set of arms, a bound on the chance of so large a gap."""
    total, arms = np.bincount(sets, counts)[sets], np.bincount(sets)
    share, rest = expected / total, total - counts
    at_least, at_most = betainc(counts, rest + 1, share), betainc(rest, counts + 1, 1 - share)
    least = np.ones(arms.size)
    np.fmin.at(least, sets, 2 * np.where(counts > expected, at_least, at_most))
    return np.where(arms == 1, 1, least * np.where(arms > 2, arms, 1))


def _worded(
    design: Design, rows: Array, counts: Array, expected: Array, unit: str, tail: float
) -> str:
    shown = np.sort(np.argsort(-np.abs(counts - expected))[:_MOST_LISTED])
    names, total = design.labels(design.arm_columns, rows[shown].tolist()), counts.sum()
    got = [f"{name} has {x:,.0f}" for name, x in zip(names, counts[shown], strict=True)]
    actual, meant = (
        listed([f"{100 * x / total:.4g}%" for x in y[shown]]) for y in (counts, expected)
    )
    often = f"about 1 in {float(f'{1 / tail:.1g}'):,.0f}" if tail > 1e-6 else "under 1 in a million"
    return (
        f"of {total:,.0f} {unit}, {listed(got)}. That is {actual}, where the split should be "
        f"{meant}, and the chance of so large a gap is {often}"
    )


def _experiment_names(design: Design) -> list[str]:
    first = np.unique(design.experiments, return_index=True)[1]
    return design.labels(design.within, first.tolist()) if design.within else [""]


def _weights(design: Design, split: Split) -> Array:
    """Each row's intended share, up to a factor for each experiment."""
    if isinstance(split, str) and split == "equal":
        return np.ones(design.arms.count)
    if not isinstance(split, Mapping):
        raise ModelError(
            f"split = {quote(split)}; it must be 'equal', or the intended share of each group, "
            "such as {'A': 0.9, 'B': 0.1} (--split A=0.9,B=0.1)."
        )
    weights, keys = np.full(design.arms.count, np.nan), design.keys.select(design.arm_columns)
    for key, share in shares_from(split).items():
        weights[rows_with_key(keys, key, "a key of split")] = share
    if (lacking := np.flatnonzero(np.isnan(weights))).size:
        (name,) = design.labels(design.arm_columns, lacking[:1].tolist())
        raise ModelError(f"split has no share for {quote(name)}. Give every group its share.")
    return weights
