"""The test for a sample ratio mismatch: whether the arms got the shares that were intended.

Of N units assigned at random, an arm with the share s gets Binomial(N, s). Each arm's two-sided
tail is exact, and with three or more arms the least is multiplied by their number (Bonferroni).
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import betainc

from exactbayes.data.results import rows_with_key
from exactbayes.data.totals import distinct_rows
from exactbayes.decisions.design import Design
from exactbayes.decisions.margins import number_or_percentage
from exactbayes.errors import ModelError, listed, quote
from exactbayes.numerics.arrays import Array

Split: TypeAlias = Literal["equal"] | Mapping[Any, float | str] | None

# A mismatch voids the result, so a sound experiment should show one only this often.
_FALSE_ALARMS = 1e-3
# Users are many, with a few trials each, and days are few, with many. Rows are taken for the units
# that were assigned if an arm has this many times more rows than a row has trials.
_ROWS_TO_TRIALS = 5.0
# From this many rows an arm, a mismatch of trials says that it took them for totals.
_MANY_ROWS = 20
_MOST_LISTED = 4


class SampleRatio(NamedTuple):
    """What the test found. It is keyed by name, so that it serves every metric of a scorecard."""

    # For each experiment that fails, its counts against the intended shares.
    mismatches: dict[str, str]
    # What was counted.
    unit: str

    def by_experiment(self, design: Design) -> list[str]:
        """An empty text where the split is as intended."""
        return [self.mismatches.get(name, "") for name in _experiment_names(design)]


def counts_rows(design: Design) -> bool:
    """Whether the rows, and not their trials or exposure, are what was assigned."""
    size, rows = design.evidence.size, design.evidence.rows
    is_count = np.allclose(size, size.round(), 0, 1e-3)
    are_many = rows.mean() ** 2 >= _ROWS_TO_TRIALS * size.mean()
    return bool(not is_count or are_many or (size == rows).all())


def sample_ratio(design: Design, split: Split) -> SampleRatio:
    weights, size, rows = _weights(design, split), design.evidence.size, design.evidence.rows
    if np.isnan(size).any():
        raise ModelError(
            "split checks how many units each arm got, and only a fitted arm has a count. "
            "Compare the groups of a fit, or leave split out."
        )
    experiments, by_rows = design.experiments, counts_rows(design)
    if by_rows and rows.max() == 1 and (size != rows).any():
        raise ModelError(
            "split checks how many units each arm got, but each arm has one row, whose exposure "
            "is not a count. Give the number of units as the exposure, or leave split out."
        )
    unit = "trials" if design.quantity.is_probability else "units of exposure"
    unit = "rows" if by_rows else unit
    # Rows that are cells of a report are alike in number whatever the split, so where rows are
    # counted the sizes must be off too.
    counts = np.array([rows if by_rows else size, size])
    expected = np.array([_expected(x, weights, experiments) for x in counts])

    def test(rows: Array, counts: Array, expected: Array, sets: Array) -> dict[int, str]:
        tails, of_sizes = (_tails(*x, sets) for x in zip(counts, expected, strict=True))
        return {
            k: _worded(design, rows[own], counts[0, own], expected[0, own], unit, tails[k])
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
    if not by_rows and rows.mean() >= _MANY_ROWS:
        doubt = ". Each row was taken as a total over users; if it is one user, leave split out"
        found = {name: text + doubt for name, text in found.items()}
    return SampleRatio(found, unit)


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
    for key, given in split.items():
        share = np.nan
        with suppress(TypeError, ValueError):
            share = number_or_percentage(given) if isinstance(given, str) else float(given)
        if not 0 < share < np.inf:
            raise ModelError(f"split gives {quote(key)} {quote(given)}; a share must be above 0.")
        weights[rows_with_key(keys, key, "a key of split")] = share
    if (lacking := np.flatnonzero(np.isnan(weights))).size:
        (name,) = design.labels(design.arm_columns, lacking[:1].tolist())
        raise ModelError(f"split has no share for {quote(name)}. Give every group its share.")
    return weights
