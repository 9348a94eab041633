"""The operations and grouped reductions that statistics need, as a Narwhals query."""

import math
from collections.abc import Mapping
from typing import Any, NoReturn

import narwhals.stable.v2 as nw

from exactbayes.formulas.evaluation import ARITHMETIC, Functions
from exactbayes.numerics.special import LOG_TWO_PI, STIRLING_START, stirling_series
from exactbayes.statistics import Operations, Term
from exactbayes.tables.array_rows import ON_ARRAYS


def expression(term: Term) -> nw.Expr:
    if isinstance(term, nw.Expr):
        return term
    return nw.lit(float(term), nw.Float64)


def _arithmetic(symbol: str) -> Any:
    return lambda *operands: ARITHMETIC[symbol](*map(expression, operands))


_FUNCTIONS: Functions = {
    **{symbol: _arithmetic(symbol) for symbol in ARITHMETIC},
    "neg": lambda x: x * -1.0,
    "exp": lambda x: x.exp(),
    "log": lambda x: x.log(),
    "sqrt": lambda x: x.sqrt(),
    "abs": lambda x: x.abs(),
}


class QueryOperations:
    """Narwhals has no log1p or log-gamma, so they are built from log."""

    functions = _FUNCTIONS

    def log(self, x: Term) -> Term:
        return x.log() if isinstance(x, nw.Expr) else ON_ARRAYS.log(x)

    def log_gamma(self, x: Term) -> Term:
        if not isinstance(x, nw.Expr):
            return ON_ARRAYS.log_gamma(x)
        return (x - 0.5) * x.log() - x + LOG_TWO_PI / 2 + self._stirling_error(x)

    def log_factorial(self, count: Term) -> Term:
        return self.log_gamma(count + 1.0)

    def log_poisson(self, count: Term, mean: Term) -> Term:
        k, mean = expression(count), expression(mean)
        # log(ratio) belongs to the rounded ratio; the second term puts back what rounding lost.
        ratio = mean / k
        log_ratio = ratio.log() + self.where(
            ratio > 0.5, ((mean - k) / k - (ratio - 1)) / ratio, 0.0
        )
        at_peak = (k.log() + LOG_TWO_PI) / -2.0 - self._stirling_error(k)
        return self.where(k > 0, at_peak + k * log_ratio - (mean - k), mean * -1.0)

    def where(self, condition: Term, then: Term, otherwise: Term) -> Term:
        if not isinstance(condition, nw.Expr):
            return then if condition else otherwise
        return nw.when(condition).then(expression(then)).otherwise(expression(otherwise))

    def _stirling_error(self, x: nw.Expr) -> Term:
        # Γ(x) = Γ(x + m) / (x (x + 1) ... (x + m − 1)) moves a small x into the series' range.
        moved = x + float(STIRLING_START)
        rising = math.prod((x + float(k) for k in range(1, STIRLING_START)), start=x)
        step = (moved - 0.5) * moved.log() - (x - 0.5) * x.log() - rising.log() - STIRLING_START
        return self.where(x >= STIRLING_START, stirling_series(x), stirling_series(moved) + step)


IN_QUERY = QueryOperations()


class QueryRows:
    """Gathers the aggregates that a statistic asks for, to run them as one grouped query."""

    operations: Operations = IN_QUERY

    def __init__(self, frame: nw.LazyFrame[Any], keys: list[str], weights: nw.Expr | None) -> None:
        self._frame, self._keys, self._weights = frame, keys, weights
        self._terms: dict[str, nw.Expr] = {}
        self._aggregates: list[nw.Expr] = []
        self._count = self._aggregate("sum", expression(1.0) if weights is None else weights)

    def _aggregate(self, how: str, term: nw.Expr) -> nw.Expr:
        name = f"term{len(self._terms)}"
        self._terms[name] = term
        self._aggregates.append(getattr(nw.col(name), how)())
        return nw.col(name)

    def query(self, results: dict[str, nw.Expr]) -> nw.LazyFrame[Any]:
        """The keys and the given group terms."""
        grouped = self._frame.with_columns(**self._terms).group_by(self._keys).agg(self._aggregates)
        return grouped.select(*self._keys, **results)

    def sum(self, term: Term) -> Term:
        if isinstance(term, float):
            return self._count * float(term) if term else 0.0
        return self._aggregate("sum", term if self._weights is None else term * self._weights)

    def min(self, term: Term) -> Term:
        return self._aggregate("min", term)

    def max(self, term: Term) -> Term:
        return self._aggregate("max", term)

    def spread(self, per_group: Term) -> tuple[Term, Term]:
        name = f"spread{len(self._terms)}"
        self._frame = self._frame.join(self.query({name: per_group}), on=self._keys)
        # Read back from the rows: an engine that sums in parallel may not repeat its last digit.
        return nw.col(name), self.max(nw.col(name))

    def keep(self, columns: Mapping[str, Term]) -> NoReturn:
        raise TypeError("a job that keeps its rows is reduced in memory")

    def are_small(self, counts: Term) -> bool:
        return isinstance(counts, float) and counts < 1000
