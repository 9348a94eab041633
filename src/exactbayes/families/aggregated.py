"""Rows that each summarise several observations by their number, their mean and their spread.

Where the log likelihood is at most quadratic in x, apart from a constant, n observations count
exactly as two of weight n/2 at the mean plus and minus their root mean square deviation. That is
the two-point Gauss rule of their distribution.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families.base import Check, ConjugateForm, Family, Values, Wrapper, role_name
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import Functions
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.separation import separate
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, Number, names_in
from exactbayes.numerics.arrays import where
from exactbayes.numerics.domains import COUNT
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Operations, Rows, Statistics, Term
from exactbayes.statistics.array_rows import ArrayOperations
from exactbayes.statistics.base import Reducer
from exactbayes.statistics.scatter import GammaScatter, Scatter

_CENTRES, _SPREADS = ("mean", "sum"), ("sd", "variance", "sum_squares")
_USAGE = (
    "Name the columns as in {'n': 'users', 'mean': 'avg', 'sd': 'std'}. 'sum' may stand for "
    "'mean', and 'variance' or 'sum_squares' for 'sd'."
)
# Rounding in a sum of squares. A spread that is this small a share of it is taken as none.
_ROUNDING = 1e-15
# Sums that were printed to six digits may imply a spread this far below 0.
_PRINTED = 1e-5
# The square of anything larger would overflow.
_LARGEST = 1e150


@dataclass(frozen=True, repr=False)
class Aggregated(Wrapper):
    # The column of n, of a centre, and perhaps of a spread, each under its key.
    aggregates: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, family: Family, given: object) -> Self:
        if not (isinstance(given, Mapping) and all(isinstance(x, str) for x in given.values())):
            raise ModelError(f"aggregates = {quote(given)}; it must be a mapping. {_USAGE}")
        keys = ("n", *_CENTRES, *_SPREADS)
        for key in given.keys() - set(keys):
            raise ModelError(
                f"aggregates has no key {quote(key)}. {suggest(str(key), keys, 'keys')}"
            )
        centres, spreads = ([x for x in kinds if x in given] for kinds in (_CENTRES, _SPREADS))
        if "n" not in given or len(centres) != 1 or spreads[1:]:
            raise ModelError(
                f"aggregates has {quote(list(given))}; it needs n, one centre and at most one "
                f"spread. {_USAGE}"
            )
        if isinstance(family, Wrapper) or family.left is not None:
            raise ModelError(
                f"aggregates cannot summarise the rows of {family}. Write a plain name on the "
                "left, without censoring or truncation, or give the rows themselves."
            )
        pairs = tuple((key, given[key]) for key in ("n", *centres, *spreads))
        aggregated = cls(family.response, family.arguments, family, pairs)
        if (degree := aggregated._degrees[0]) > 2:
            raise ModelError(
                f"a mean and a spread do not determine the posterior of {family}, which depends "
                "on other functions of the observations. Give the observations themselves, or use "
                "a family such as Normal, Poisson, Bernoulli or Exponential."
            )
        if degree == 2 and not spreads:
            raise ModelError(f"{family} needs the observations' spread too. {_USAGE}")
        return aggregated

    @cached_property
    def _degrees(self) -> tuple[float, float]:
        """The degree in x of the log likelihood's terms with parameters, and of its constant."""
        family = self.catalogued
        try:
            likelihood = family.bound_likelihood
        except ModelError:  # it has no density
            return np.inf, np.inf
        if likelihood.support_depends_on:
            return np.inf, np.inf
        ranges = (*likelihood.parameters, *likelihood.constants)
        positive = {name for name, support in ranges if support.lower >= 0}
        form = separate(likelihood.density, likelihood.names, LogWriter((), positive, False))
        degrees: dict[bool, list[float]] = {False: [0], True: [0]}
        for term in (*form.sums, *form.squares, *form.mixed):
            square = 2 * _degree(term.square[0]) if term.square else 0
            is_constant = term.is_pure and term.parameter == ONE
            if square and not names_in(term.parameter):
                # With a known spread, the x² in (x − m)² is part of the constant.
                degrees[True].append(_degree(term.row) + square)
                square /= 2
            degrees[is_constant].append(_degree(term.row) + _degree(term.mixed) + square)
        return max(degrees[False]), max(degrees[True])

    @property
    def _spread(self) -> tuple[str, str] | None:
        return self.aggregates[2] if self.aggregates[2:] else None

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        (_, n), (centre, column) = self.aggregates[:2]
        mean = Name(column) if centre == "mean" else Apply("/", (Name(column), Name(n)))
        spread = {"given spread": Name(self._spread[1])} if self._spread else {}
        return {**self.whole.formulas, "x": mean, "given n": Name(n), **spread}

    @property
    def may_be_empty(self) -> tuple[str, ...]:
        """The mean of no observations is empty, and so is the spread of one."""
        return tuple(column for _, column in self.aggregates[1:])

    def _squares(self, values: Values) -> Term:
        """About the mean."""
        assert self._spread is not None
        n, mean, given = values["given n"], values["x"], values["given spread"]
        if self._spread[0] == "sum_squares":
            squares = given - n * mean * mean
            return where(abs(squares) <= _ROUNDING * given, 0.0, squares)
        return where(n > 1, (n - 1) * (given * given if self._spread[0] == "sd" else given), 0.0)

    def values(self, row: Mapping[str, Term], functions: Functions) -> Values:
        values = dict(super().values(row, functions))
        if self._spread:
            squares = np.maximum(self._squares(values), 0.0)
            values["deviation"] = np.sqrt(squares / values["given n"])
        return values

    def multiplicity(self, values: Values) -> Term:
        return values["given n"]

    def checks(self, values: Values) -> list[Check]:
        n, mean, likelihood = values["given n"], values["x"], self.catalogued.likelihood
        known = {**LIMITS, **{role_name(role): x for role, x in values.items()}}
        lower, upper = (evaluate(x, known) for x in (likelihood.lower, likelihood.upper))
        is_inside = (mean >= lower) & (mean <= upper) & (abs(mean) < _LARGEST)
        # The family's own rules are for single observations, so they get one near the mean.
        single = {**values, "x": np.ceil(mean) if likelihood.integers else mean}
        checks = [
            Check(
                is_inside,
                f"{{x}}; it cannot be the mean of rows of {type(self.catalogued).__name__}",
            ),
            *self.whole.checks(single),
        ]
        if self._spread:
            given = values["given spread"]
            is_spread = (given >= 0) & (given < _LARGEST**2) & (values["deviation"] < _LARGEST)
            if self._spread[0] == "sum_squares":
                rule = "{given spread} with {x}; it must be the sum of the observations' squares"
                checks.append(Check(is_spread & (self._squares(values) >= -_PRINTED * given), rule))
            else:
                rule = "{given spread}; the spread of several observations must be at least 0"
                checks.append(Check(is_spread | (n == 1), rule))
        rule = f"{{given n}}; the number of observations must be {COUNT.words}"
        return [Check(COUNT.holds(n), rule), *(Check(x | (n == 0), text) for x, text in checks)]

    def reduced(
        self, reducer: Reducer, rows: Rows, values: Values
    ) -> tuple[Statistics, Scatter | None]:
        rows = _WithoutConstant(rows) if self.why_no_evidence() else rows
        if not self._spread:
            return reducer.reduce(rows, values), None
        (above, scatter), (below, other) = (
            self.whole.reduced(reducer, rows, {**values, "x": values["x"] + step})
            for step in (values["deviation"], -values["deviation"])
        )
        statistics = above.merge(below).scaled(0.5)
        if self._degrees[0] < 2 and self.why_no_evidence():
            # The mean says it all, and unlike the two points it is surely within the support.
            statistics = reducer.reduce(rows, values)
        # How squares scatter depends on fourth powers, which the rows do not give.
        of_squares = isinstance(scatter, GammaScatter) and self._degrees[0] == 2
        if scatter is None or other is None or of_squares:
            return statistics, None
        return statistics, scatter.merge(other).scaled(0.5)

    def why_no_evidence(self) -> str | None:
        if self._degrees[1] <= 1 + bool(self._spread):
            return None
        return (
            f"aggregates determine the posterior of {self.whole}, but not the probability of the "
            "observations themselves. Give those, or compare priors with bayes_factor."
        )

    @property
    def likelihood(self) -> Likelihood:
        return self.whole.likelihood

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        return self.whole.conjugate

    @property
    def conjugate_form(self) -> ConjugateForm | None:
        return self.whole.conjugate_form

    def dispersion(self, statistics: Any, scatter: Scatter | None) -> Any:
        return self.whole.dispersion(statistics, scatter) if self._spread else None

    def size(self, statistics: Any, scatter: Scatter | None) -> Term:
        return self.whole.size(statistics, scatter)

    def __repr__(self) -> str:
        given = ", ".join(f"{key} = {Name(column)}" for key, column in self.aggregates)
        return f"{self.whole!r}, in aggregates with {given}"


def _degree(node: Expression) -> float:
    """As a polynomial in x; infinite if it is not one."""
    if role_name("x") not in names_in(node):
        return 0
    match node:
        case Name():
            return 1
        case Apply("+" | "-" | "neg", operands):
            return max(map(_degree, operands))
        case Apply("*", operands):
            return sum(map(_degree, operands))
        case Apply("/", (top, bottom)) if not _degree(bottom):
            return _degree(top)
        case Apply("**", (base, Number(power))) if power in (1, 2):
            return power * _degree(base)
    return np.inf


class _AnyCounts(ArrayOperations):
    def log_factorial(self, count: Term) -> Term:
        return self.log_gamma(count + 1.0)


class _WithoutConstant:
    """The two points may be outside the support, where only the unused constant is undefined."""

    operations: Operations = _AnyCounts()

    def __init__(self, rows: Rows) -> None:
        self.min, self.max, self.spread, self.keep = rows.min, rows.max, rows.spread, rows.keep
        self._sum = rows.sum

    def sum(self, term: Term) -> Term:
        return self._sum(term if isinstance(term, float) else where(abs(term) < np.inf, term, 0.0))

    def are_small(self, counts: Term) -> bool:
        return True
