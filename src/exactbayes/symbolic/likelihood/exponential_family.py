"""The form log f = log h(x) + log g(θ) + t(x)·c(θ), with as few statistics t as there can be."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from exactbayes.formulas.derivatives import ZERO
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.terms import CONSTANT, Terms, add, constant, scaled
from exactbayes.formulas.tree import (
    COMPARISONS,
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    names_in,
    substitute,
    walk,
)
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.likelihood import probes
from exactbayes.symbolic.likelihood.algebra import FAILURES, Algebra, TooLongError, replaced
from exactbayes.symbolic.likelihood.probes import Points, log_of, taken, values_at
from exactbayes.symbolic.likelihood.regularity import moving_support

# Two functions whose product is a term of the log density.
_Pair: TypeAlias = tuple[Terms, Terms]

# Any family on so few outcomes is exponential, with an indicator for each but one.
_MOST_OUTCOMES = 6
# The log density of an exponential family with k statistics, as a matrix by x and θ less its row
# and column means, has rank k. A smooth one of any other family is still far above rounding here.
_HIGHEST_RANK, _ROUNDING = 3, 1e-13
_AGREEMENT = 1e-9


class Separation(NamedTuple):
    log_h: Expression
    log_g: Expression
    t: tuple[Expression, ...]
    c: tuple[Expression, ...]


class Obstruction(NamedTuple):
    reason: str
    term: Expression | None = None
    # If so, the family may still be exponential.
    gave_up: bool = False

    def __str__(self) -> str:
        reason = f"the search gave up, because {self.reason}" if self.gave_up else self.reason
        return reason if self.term is None else f"{reason}: {self.term}"


def algebra_of(likelihood: Likelihood) -> Algebra:
    """A new one for each question, so that no answer depends on what was asked before."""
    return Algebra(likelihood.names, probes.rows_throughout(likelihood))


@lru_cache(maxsize=128)
@np.errstate(all="ignore")
def separate(likelihood: Likelihood) -> Separation | Obstruction:
    """The form, checked against the density, or what prevents it."""
    if reason := moving_support(likelihood):
        return Obstruction(reason)
    found = _attempt(likelihood, [])
    if isinstance(found, Obstruction) and (each := probes.outcomes(likelihood, _MOST_OUTCOMES)):
        found = _attempt(likelihood, each)
    if isinstance(found, Obstruction) and not found.gave_up and _has_low_rank(likelihood):
        reason = "its values are those of an exponential family, but this term did not split"
        return Obstruction(reason, found.term, gave_up=True)
    return found


def _attempt(likelihood: Likelihood, outcomes: list[Expression]) -> Separation | Obstruction:
    x, splitter = likelihood.variable, _Splitter(likelihood)
    try:
        log = splitter.by_outcomes(outcomes) if outcomes else splitter.by_cases()
        if (mixed := splitter.mixed_term(log)) is not None:
            return Obstruction(
                f"the log density has a term that does not split into functions of {x} times "
                f"functions of {', '.join(likelihood.names)}",
                mixed,
            )
        if _agrees(form := splitter.minimal(log), likelihood, splitter.rows):
            return form
    except TooLongError:
        return Obstruction("the formula is too long to multiply out", gave_up=True)
    except FAILURES:
        pass
    return Obstruction("no separation was found that agrees with the density", gave_up=True)


def _agrees(form: Separation, likelihood: Likelihood, rows: Points) -> bool:
    found = values_at(form.log_h, rows) + values_at(form.log_g, rows)
    found += sum(values_at(Apply("*", pair), rows) for pair in zip(form.t, form.c, strict=True))
    wanted = log_of(likelihood.density, rows)
    known = np.isfinite(wanted) & ~np.isnan(found)
    is_close = np.allclose(found[known], wanted[known], _AGREEMENT, _AGREEMENT)
    return bool(form.t and known.any() and is_close)


def _has_low_rank(likelihood: Likelihood) -> bool:
    at = probes.probes(likelihood, 16)
    at = {name: x[:, None] if name in likelihood.names else x[0] for name, x in at.items()}
    x = np.unique(probes.observations(likelihood, at, np.linspace(0, 0.99, 16)))
    logs = log_of(likelihood.density, {**at, likelihood.variable: x}).astype(float)
    logs = logs[:, np.isfinite(logs).all(axis=0)]
    if logs.shape[1] <= _HIGHEST_RANK + 1:
        return False
    sizes = np.linalg.svd(np.diff(np.diff(logs, axis=0), axis=1), compute_uv=False)
    return bool(sizes[_HIGHEST_RANK] < _ROUNDING * np.abs(logs).max())


class _Splitter:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.x = likelihood, likelihood.variable
        self.algebra, self.rows = algebra_of(likelihood), probes.rows(likelihood)

    def by_outcomes(self, outcomes: list[Expression]) -> Terms:
        first = substitute(self.likelihood.density, {self.x: outcomes[0]})
        return self._excepting(outcomes[1:], self.algebra.logarithm(first))

    def by_cases(self) -> Terms:
        """The log density, with indicators of x taken outside the logarithm."""
        rows = probes.joined([self.rows, probes.rows_throughout(self.likelihood)])
        return self._among(self.likelihood.density, rows)

    def _among(self, density: Expression, rows: Points) -> Terms:
        algebra = self.algebra
        if (switch := next(self._switches(density, rows), None)) is None:
            return algebra.logarithm(density)
        holds = values_at(switch, rows) == 1
        on = switch, replaced(density, switch, ONE), taken(rows, holds)
        off = Apply("-", (ONE, switch)), replaced(density, switch, ZERO), taken(rows, ~holds)
        rare, usual = sorted([on, off], key=lambda case: self._reach(*case[1:]))
        log = self._among(*usual[1:])
        if not probes.count_of(rare[2]):
            return log
        if not self._reach(*rare[1:]):
            return add(log, algebra.logarithm(usual[0]))
        if values := self._few_values(rare[2]):
            return self._excepting(values, log)
        excess = add(self._among(*rare[1:]), scaled(log, -1))
        return add(log, algebra.product(algebra.expanded(rare[0]), excess))

    def _reach(self, density: Expression, rows: Points) -> int:
        """How many different observations among the rows are possible."""
        is_possible = np.broadcast_to(log_of(density, rows) > -np.inf, rows[self.x].shape)
        return np.unique(rows[self.x][is_possible]).size

    def _switches(self, density: Expression, rows: Points) -> Iterator[Expression]:
        """The functions of the row that are 0 or 1, such as x == 0, 0**x and min(x, 1)."""
        for node in walk(density):
            if isinstance(node, Apply) and (
                node.operator in (*COMPARISONS, "min", "max") or node.operands[0] == ZERO
            ):
                names = set(names_in(node))
                is_of_row = self.x in names and names.isdisjoint(self.likelihood.names)
                if is_of_row and np.isin(values_at(node, rows), (0, 1)).all():
                    yield node

    def _few_values(self, rows: Points) -> list[Expression]:
        """The counts that these rows have, if they are few."""
        if not self.likelihood.integers:
            return []
        for threshold in probes.thresholds(self.likelihood):
            if np.all(values_at(threshold, rows) == rows[self.x]):
                return [threshold]
        counts = np.unique(rows[self.x]).tolist()
        return [Number(k) for k in counts] if len(counts) < _MOST_OUTCOMES else []

    def _excepting(self, values: list[Expression], usual: Terms) -> Terms:
        """The log density, given what it is wherever x has none of these values."""
        algebra, parts = self.algebra, [usual]
        for value in values:
            own = algebra.logarithm(substitute(self.likelihood.density, {self.x: value}))
            try:
                there = algebra.expanded(substitute(algebra.tree(usual), {self.x: value}))
            except ZeroDivisionError:
                there = usual
            indicator = algebra.expanded(Apply("==", (Name(self.x), value)))
            parts.append(algebra.product(indicator, add(own, scaled(there, -1))))
        return add(*parts)

    def mixed_term(self, log: Terms) -> Expression | None:
        algebra = self.algebra
        for term in sorted(algebra.split(log, self.likelihood.names), key=sorted):
            if self.x in algebra.names_in(single := {term: Fraction(1)}):
                return algebra.tree(single)
        return None

    def minimal(self, log: Terms) -> Separation:
        """Gather the terms until neither the t nor the c are linearly dependent."""
        algebra = self.algebra
        of_parameters = algebra.split(log, self.likelihood.names)
        log_h = of_parameters.pop(CONSTANT, {})
        # n − x is opened, to join x, and (x − m)² is not.
        mixed = algebra.opened(add(log, scaled(log_h, -1)), only_linear=True)
        by_statistic = algebra.split(mixed, [self.x])
        log_g = by_statistic.pop(CONSTANT, {})
        pairs = [({t: Fraction(1)}, c) for t, c in by_statistic.items()]
        pairs.sort(key=lambda pair: (len(text := str(algebra.tree(pair[0]))), text))
        pairs, of_one = self._independent(pairs)
        swapped, left_over = self._independent(self._joining_proportional(pairs))
        # A sum of indicators may be x itself.
        pairs = [(algebra.expanded(Name(self.x)), {}), *((t, c) for c, t in swapped)]
        pairs, also_of_one = self._independent(pairs)
        return Separation(
            algebra.tree(add(log_h, left_over)),
            algebra.tree(add(log_g, of_one, also_of_one)),
            tuple(algebra.tree(t) for t, _ in pairs),
            tuple(algebra.tree(c) for _, c in pairs),
        )

    def _joining_proportional(self, pairs: list[_Pair]) -> list[_Pair]:
        """(c, t), with one pair for all whose c differ by a factor of known constants."""
        algebra = self.algebra
        joined: list[_Pair] = []
        for t, c in pairs:
            for k, (other_c, other_t) in enumerate(joined):
                ratio = algebra.factored(Apply("/", (algebra.tree(c), algebra.tree(other_c))))
                if algebra.names_in(ratio).isdisjoint(self.likelihood.names):
                    joined[k] = other_c, add(other_t, algebra.product(ratio, t))
                    break
            else:
                joined.append((c, t))
        return joined

    def _independent(self, pairs: list[_Pair]) -> tuple[list[_Pair], Terms]:
        """Pairs whose first members are independent of each other and of 1, and what 1 has."""
        values: list[Array] = []
        firsts, seconds = [], [constant(0)]
        for first, second in pairs:
            own = values_at(self.algebra.tree(first), self.rows)
            if (weights := probes.combination(own, values)) is None:
                firsts.append(first)
                values.append(own)
                seconds.insert(-1, second)
            else:
                seconds = [add(x, scaled(second, w)) for x, w in zip(seconds, weights, strict=True)]
        return [pair for pair in zip(firsts, seconds, strict=False) if pair[1]], seconds[-1]
