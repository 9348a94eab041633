"""A count for each label: the statistics of categorical and multinomial rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from exactbayes.errors import DataError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.simplex import deviance, log_multinomial, total_of
from exactbayes.numerics.special import log_ratio
from exactbayes.statistics.base import Rows, Statistics, Term, times

# Every group holds a count for every label, and a summary has a row for each.
MOST_LABELS = 10_000
MOST_CELLS = 20_000_000


def require_room(groups: int, labels: int) -> None:
    if labels > MOST_LABELS:
        raise DataError(
            f"there are {labels:,} labels, and the limit is {MOST_LABELS:,}. "
            "Check that the column is not an identifier, or pool its rare labels."
        )
    if groups * labels > MOST_CELLS:
        raise DataError(
            f"{labels:,} labels in {groups:,} groups need {groups * labels:,} counts, and the "
            f"limit is {MOST_CELLS:,}. Pool rare labels, or fit fewer groups at a time."
        )


def sorted_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    """The distinct labels in order. If some are text, all become text."""
    distinct = set(labels)
    if any(isinstance(label, str) for label in distinct):
        distinct = set(map(str, distinct))
    try:
        return tuple(sorted(distinct))
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in distinct}))
        raise DataError(
            f"labels of type {kinds} cannot be put in one order. Convert them all to text."
        ) from None


def positions(labels: Iterable[Any], among: Sequence[Any], owner: str) -> list[int]:
    """Where each label is, by its value or else by its text. `owner` is whose list that is."""
    index = {str(x): k for k, x in enumerate(among)} | {x: k for k, x in enumerate(among)}
    found = []
    for label in labels:
        if (position := index.get(label, index.get(str(label)))) is None:
            raise DataError(
                f"the label {quote(label)} is not among those of {owner}, {quote(list(among))}. "
                "Add it there, or correct the label."
            )
        found.append(position)
    return found


@dataclass(frozen=True, eq=False)
class RowCount(Statistics):
    """Nothing but the number of rows."""

    def merge(self, other: Self) -> Self:
        return type(self)(self.n + other.n)


@dataclass(frozen=True, eq=False)
class Counts(Statistics):
    """A likelihood that is a constant times Π pₖ^countₖ, with the labels on the last axis.

    For large counts the constant and the kernel nearly cancel. The statistics are then
    `anchored`: `log_constant` is the log likelihood at its peak.
    """

    counts: Array
    log_constant: Term
    labels: tuple[Any, ...]
    anchored: bool = False

    @classmethod
    def reduce(cls, rows: Rows, columns: Sequence[Array], labels: tuple[Any, ...]) -> Self:
        """Sum a column of counts for each label."""
        counts = np.stack([rows.sum(x) for x in columns], axis=-1)
        ops, trials = rows.operations, sum(columns)
        if rows.are_small(trials):
            orders = ops.log_factorial(trials) - sum(map(ops.log_factorial, columns))
            return cls(rows.sum(1.0), counts, rows.sum(orders), labels)
        peak = [rows.spread(share)[0] for share in np.moveaxis(_shares(counts), -1, 0)]
        return cls(rows.sum(1.0), counts, rows.sum(log_multinomial(columns, peak)), labels, True)

    def terms(self) -> list[Term]:
        return [self.n, self.counts, self.log_constant]

    def with_terms(self, terms: Iterator[Term]) -> Self:
        return replace(self, n=next(terms), counts=next(terms), log_constant=next(terms))

    def scaled(self, factor: Term) -> Self:
        return self.with_terms(times(x, factor) for x in self.terms())

    def over(self, labels: tuple[Any, ...], owner: str = "the model") -> Self:
        """The same counts under a list of labels that includes these."""
        if labels == self.labels:
            return self
        require_room(np.size(self.n), len(labels))
        counts = np.zeros((*self.counts.shape[:-1], len(labels)))
        np.add.at(counts.T, positions(self.labels, labels, owner), self.counts.T)
        return replace(self, counts=counts, labels=labels)

    def merge(self, other: Self) -> Self:
        if self.labels != other.labels:
            labels = sorted_labels(self.labels + other.labels)
            return self.over(labels).merge(other.over(labels))
        n, counts = self.n + other.n, self.counts + other.counts
        if not (self.anchored or other.anchored):
            return type(self)(n, counts, self.log_constant + other.log_constant, self.labels)
        peak = _shares(counts)
        at_peak = self.log_likelihood(peak) + other.log_likelihood(peak)
        return type(self)(n, counts, at_peak, self.labels, True)

    def log_likelihood(self, p: Array) -> Term:
        total, at_peak = total_of(self.counts), self.log_constant
        if not self.anchored:
            logs = np.where(self.counts > 0, log_ratio(self.counts, total), 0.0)
            at_peak = at_peak + (self.counts * logs).sum(axis=-1)
        return at_peak - deviance(self.counts, total * p).sum(axis=-1)


def _shares(counts: Array) -> Array:
    total = total_of(counts)
    return counts / np.where(total > 0, total, 1.0)
