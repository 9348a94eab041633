"""The operations and grouped reductions that statistics need, as the aggregates of a query."""

from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import LOG_TWO_PI, STIRLING_START, stirling_series
from exactbayes.statistics import Operations, Term
from exactbayes.tables.engines.array_rows import ArrayOperations, are_small
from exactbayes.tables.engines.sql_terms import NotInSql, Sql, number

# The start of the name of a column that gives each row its group's value.
SPREAD = "spread"


class QueryOperations(ArrayOperations):
    def log_factorial(self, count: Term) -> Term:
        return self.log_gamma(count + 1.0)

    def log_poisson(self, count: Term, mean: Term) -> Term:
        # SQL has no log1p, so the second term puts back what the rounded ratio lost.
        k, ratio = count, np.divide(mean, count)
        lost = self.where(ratio > 0.5, ((mean - k) / k - (ratio - 1)) / ratio, 0.0)
        far = -(np.log(k) + LOG_TWO_PI) / 2 - stirling_series(k)
        near = k * np.log(k) - k - self.log_factorial(k)
        at_peak = self.where(k >= STIRLING_START, far, near)
        return self.where(k > 0, at_peak + k * (np.log(ratio) + lost) - (mean - k), -mean)

    def where(self, condition: Term, then: Term, otherwise: Term) -> Term:
        chosen: Term = np.where(condition, then, otherwise)
        return chosen if isinstance(chosen, Sql) else chosen[()]


IN_QUERY = QueryOperations()


class Aggregate(NamedTuple):
    function: str
    term: str

    @property
    def needs_spread(self) -> bool:
        return SPREAD in self.term


class QueryRows:
    """Answers with the aggregates that a query has returned, and lists all that are asked for.

    Any other gets a stand-in, so the statistics are right once nothing asked for is unknown.
    """

    operations: Operations = IN_QUERY

    def __init__(self, known: Mapping[Aggregate, Array], weights: Term, are_large: bool) -> None:
        self._known, self._weights = known, weights
        self._stand_in = np.ones_like(next(iter(known.values()), 1.0))[()]
        self.asked: dict[Aggregate, None] = {}
        self.spreads: list[Array] = []
        self.are_large = are_large

    def _aggregate(self, function: str, term: Term) -> Array:
        aggregate = Aggregate(function, number(term))
        self.asked[aggregate] = None
        return self._known.get(aggregate, self._stand_in)

    def sum(self, term: Term) -> Term:
        if not isinstance(term, float):
            return self._aggregate("fsum", term if self._weights is None else term * self._weights)
        if self._weights is None:
            count = self._aggregate("count", 1.0)
        else:
            count = self._aggregate("fsum", self._weights)
        return term * count if term else 0.0

    def min(self, term: Term) -> Term:
        return self._aggregate("min", term)

    def max(self, term: Term) -> Term:
        return self._aggregate("max", term)

    def spread(self, per_group: Term) -> tuple[Term, Term]:
        by_row = Sql(f"{SPREAD}{len(self.spreads)}")
        self.spreads.append(per_group)
        # Read back from the rows: an engine that sums in parallel may not repeat its last digit.
        used = self.max(by_row)
        return by_row, self.operations.where(used == -np.inf, per_group, used)

    def keep(self, columns: Mapping[str, Term]) -> NoReturn:
        raise NotInSql

    def are_small(self, counts: Term) -> bool:
        """Taken to be so until a query shows otherwise."""
        self.are_large |= not are_small(self.max(counts) if isinstance(counts, Sql) else counts)
        return not self.are_large
