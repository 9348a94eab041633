"""Beta populations of chances, and gamma populations of rates.

Each group's evidence is beta-binomial or negative binomial. The log of their product is made of
sums that depend on one hyperparameter each, so those are tabulated once, and a point then costs the
same for a million groups as for ten.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import gammaln

from exactbayes.distributions import Distribution
from exactbayes.errors import show_number
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.hierarchy.population import (
    LARGEST_LOG,
    Default,
    Given,
    Groups,
    Population,
    estimate,
    log_complement,
    log_plateau,
    log_uniform_share,
)
from exactbayes.integration.kernels import At, Estimate
from exactbayes.numerics.arrays import Floats, Indices
from exactbayes.numerics.condensing import condensed
from exactbayes.numerics.special import stirling_error
from exactbayes.priors import BetaPrior, GammaPrior
from exactbayes.priors.choosing.marginal_likelihood import COUNT_ORDER, RisingFactorials

# The sums are analytic within π of the real log, so on cells this wide this order reaches rounding.
_CELL, _ORDER = 2.0, 20
_PLACES = chebyshev.chebpts1(_ORDER)
# This far beyond the least and the greatest count, in the log, a sum is at its asymptote.
_REACH = 38.0
_SPREAD_HINTS = np.array([0.1, 1, 10, 100, 1e3, 1e4])
# The default expects a mean rate of this many times the pooled one, which is next to no opinion.
VAGUENESS = 100.0
# The default falls off below this shape, where most of a population is piled up at 0.
_LEAST_SHAPE = 0.25
# From this many, rounding matters, and a population that is weak beside them has sums of its own.
_MANY_EVENTS = 3e5


class _Tabulated:
    """A function of a log, by a polynomial in each cell. It is held constant beyond the ends."""

    def __init__(self, function: Callable[[Floats], Floats], low: float, high: float) -> None:
        self.low, self._cells = low, int((high - low) / _CELL) + 1
        self.high = low + _CELL * self._cells
        logs = low + _CELL * (np.arange(self._cells)[:, None] + (_PLACES + 1) / 2)
        values = np.concatenate([function(np.exp(x)) for x in np.array_split(logs.ravel(), 8)])
        powers = np.vander(_PLACES, increasing=True)
        self._powers = np.linalg.solve(powers, values.reshape(logs.shape).T)[::-1].copy()

    def __call__(self, log: Floats) -> Floats:
        place = (np.minimum(np.maximum(log, self.low), self.high) - self.low) / _CELL
        cell = np.clip(place.astype(np.intp), 0, self._cells - 1)
        s, (total, *powers) = 2 * (place - cell) - 1, self._powers[:, cell]
        for coefficient in powers:
            total = total * s + coefficient
        return np.asarray(total)


class _Excess:
    """Σ log(Γ(a + k) / (Γ(a) aᵏ)) over the groups' counts k, as a function of log a."""

    def __init__(self, counts: Floats, copies: Floats | None) -> None:
        seen = counts > 0
        sums = RisingFactorials(counts := counts[seen], None if copies is None else copies[seen])
        is_used = sums.weights != 0
        sums.counts, sums.weights = sums.counts[is_used], sums.weights[is_used]
        self._sums, self._least = sums, np.log(counts.min(initial=1)) - _REACH
        self.total, self._slope = sums.total, sums.weights.sum() - sums.total
        least, most = np.log([counts.min(initial=1), counts.max(initial=1)])
        self._table = _Tabulated(
            sums.log_excess, least - _REACH, most + np.log1p(self.total) + _REACH
        )

    def __call__(self, log: Floats) -> Floats:
        return np.asarray(self._table(log) + self._slope * np.minimum(log - self._table.low, 0))

    @cached_property
    def log_gammas(self) -> float:
        """Σ log Γ(k)."""
        return float(gammaln(self._sums.counts) @ self._sums.weights)

    @cached_property
    def _weak(self) -> _Tabulated:
        k, weights = self._sums.counts, self._sums.weights

        def total(a: Floats) -> Floats:
            a = a[:, None]
            stirling = stirling_error(a + k) - stirling_error(k)
            logs = (a + k - 0.5) * np.log1p(a / k) + a * (np.log(k) - 1) + stirling - gammaln(a)
            return np.asarray(logs @ weights)

        return _Tabulated(total, self._least, np.log(k.max(initial=1)))

    def weak(self, log: Floats) -> Floats:
        """Σ log(Γ(a + k) / (Γ(a) Γ(k))), whose terms are small if a is. NaN beyond the counts."""
        found = self._weak(log) + self._sums.weights.sum() * np.minimum(log - self._least, 0)
        return np.where((log <= self._weak.high) | (self.total == 0), found, np.nan)


def _better(log: Floats, size: Floats, constant: float, *terms: Floats) -> Estimate:
    """`log` less the constant, or else the sum of the terms, whichever cancels less."""
    other, size = sum(terms), size + abs(constant)
    is_better = (other_size := 8 * sum(map(np.abs, terms))) < size
    return estimate(
        np.where(is_better, other, log - constant), np.where(is_better, other_size, size)
    )


def _plateau(x: str, low: float, high: float) -> str:
    return f"{x} with density proportional to 1/(({low:.6g} + {x})*({high:.6g} + {x}))"


@dataclass(frozen=True)
class Updated(Given):
    rule: BetaPrior | GammaPrior
    first: Floats
    second: Floats

    @property
    def is_plain(self) -> bool:
        """Whether the parameter is the chance or the rate itself."""
        if isinstance(rule := self.rule, BetaPrior):
            return rule.link == "probability"
        return rule.power == 1 and not rule.logged

    def member(self, groups: Groups, node: Indices) -> BetaPrior | GammaPrior:
        a, b = self.first[node] + groups.first, self.second[node] + groups.second
        if isinstance(self.rule, BetaPrior):
            return replace(self.rule, a=a, b=b)
        return replace(self.rule, shape=a, rate=b)

    def posterior(self, groups: Groups, node: Indices) -> Distribution:
        return self.member(groups, node).marginals()[self.rule.name]


class _Conjugate(Population):
    def is_smooth_in(self, name: str) -> bool:
        """Without events the likelihood is a step, whose edge a rule for one peak may misjudge."""
        return bool(self.groups.first.any() and self.groups.second.any())

    def logs(self, at: At) -> tuple[Floats, Floats]:
        """Of the population's two arguments."""
        if (mean := self.declaration.beta_mean) is None:
            return self.declaration.arguments[0].log(at), self.declaration.arguments[1].log(at)
        total = self.declaration.arguments[0].log(at)
        return at[mean].log + total, log_complement(at[mean]) + total

    def given(self, at: At) -> Updated:
        rule = self.declaration.rule
        assert isinstance(rule, BetaPrior | GammaPrior)
        logs = np.array(np.broadcast_arrays(*self.logs(at)))
        # Where both are out of range, their ratio is kept.
        logs -= np.maximum(logs.max(axis=0) - LARGEST_LOG, 0) * (logs.min(axis=0) > 0)
        return Updated(rule, *np.exp(logs.clip(-LARGEST_LOG, LARGEST_LOG)))

    def _in_own_terms(self, at: At, log: Floats) -> Floats:
        """A density of the arguments' logs, as one of the unknowns."""
        mean, logs = self.declaration.beta_mean, (at[x].log for x in self.declaration.ranges)
        return np.asarray(log - sum(logs) - (log_complement(at[mean]) if mean else 0))


class BetaPopulation(_Conjugate):
    @cached_property
    def _sums(self) -> tuple[_Excess, ...]:
        successes, failures, _ = self.groups
        return tuple(_Excess(x, self.copies) for x in (successes, failures, successes + failures))

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        (a, b), (successes, failures, trials) = self.logs(at), self._sums
        gap = a - b
        rest = np.log1p(np.exp(-np.abs(gap)))
        pooled = successes.total * np.minimum(gap, 0) - failures.total * np.maximum(gap, 0)
        pooled = pooled - trials.total * rest
        together = trials(np.maximum(a, b) + rest)
        log = successes(a) + failures(b) - together + pooled
        slope = np.abs(
            np.where(gap < 0, successes.total, failures.total) - trials.total * -np.expm1(-rest)
        )
        sizes = 2 * np.abs(together) + np.abs(log) - pooled + slope * np.abs(a) / 4
        if trials.total < _MANY_EVENTS:
            return estimate(log, sizes)
        terms = successes.weak(a), failures.weak(b), -trials.weak(np.maximum(a, b) + rest)
        return _better(log, sizes, self.log_constant[0], *terms)

    @cached_property
    def log_constant(self) -> Floats:
        successes, failures, trials = self._sums
        if trials.total < _MANY_EVENTS:
            return np.zeros(1)
        return np.array([successes.log_gammas + failures.log_gammas - trials.log_gammas])

    @cached_property
    def spread(self) -> tuple[str, float, float] | None:
        names, totals = [x.name for x in self.declaration.arguments], [x.total for x in self._sums]
        if None in names:
            return None
        # The smaller shape sets the variance of the log odds.
        k = int(totals[1] < totals[0] and len(names) == 2)
        return str(names[k]), -1.0, -np.log1p(totals[k if names[1:] else 2])

    def width(self, at: At) -> Floats:
        a, b = self.logs(at)
        return np.asarray((1.5 + np.exp(np.minimum(-np.logaddexp(-a, -b), LARGEST_LOG))) ** -0.5)

    def hints(self, name: str) -> Floats:
        if name == self.declaration.beta_mean:
            return np.empty((1, 0))
        # Rare events make one argument far larger than the other.
        successes, failures = (x.total + 1 for x in self._sums[:2])
        names = [x.name for x in self.declaration.arguments]
        own = (successes, failures)[names.index(name)] if names[1:] else successes + failures
        return np.outer(own / min(successes, failures), _SPREAD_HINTS)

    def estimates(self, groups: Groups) -> tuple[Floats, Floats]:
        trials = groups.first + groups.second
        return groups.first / trials, trials

    def default(self) -> Default:
        successes, failures = (self.total(x) + 0.5 for x in self.groups[:2])
        size = self.typical(self.groups.first + self.groups.second)
        least = min(size, _LEAST_SHAPE * (successes + failures) ** 2 / (successes * failures))
        arguments = self.declaration.arguments

        def log_density(at: At) -> Floats:
            a, b = self.logs(at)
            log = log_uniform_share(a - b) / 2 + log_plateau(np.logaddexp(a, b), least, size)
            return self._in_own_terms(at, log)

        total = " + ".join(map(str, arguments))
        mean = Name(x) if (x := self.declaration.beta_mean) else f"{arguments[0]}/({total})"
        return Default(f"{mean} ~ Beta(0.5, 0.5); {_plateau(total, least, size)}", log_density)


class GammaPopulation(_Conjugate):
    @cached_property
    def _events(self) -> _Excess:
        return _Excess(self.groups.first, self.copies)

    @cached_property
    def _condensed(self) -> tuple[Floats, list[Floats]]:
        events, exposure, _ = self.groups
        events = events if self.copies is None else events * self.copies
        return condensed(exposure, [self.copies, events], COUNT_ORDER)

    @cached_property
    def _exposures(self) -> tuple[_Tabulated, _Tabulated]:
        """Σ log(1 + exposure / rate), over the groups and over the events."""
        nodes, weights = self._condensed
        least, most = np.log([nodes.min(), nodes.max()])

        def table(counts: Floats) -> _Tabulated:
            ends = least - _REACH, most + _REACH
            return _Tabulated(lambda b: np.log1p(nodes / b[:, None]) @ counts, *ends)

        return table(weights[0]), table(weights[1])

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        (a, b), (by_group, by_event), events = self.logs(at), self._exposures, self._events
        under, over = np.maximum(by_group.low - b, 0), np.maximum(b - by_group.high, 0)
        # Past this the density is 0 to any depth that is followed, and the product would overflow.
        exposed = np.exp(np.minimum(a - over, 600)) * (by_group(b) + self.count * under)
        seen, pooled = by_event(b) + events.total * under, events.total * (a - b)
        log = events(a) + pooled - exposed - seen
        sizes = np.abs(log) + np.abs(pooled) + 8 * exposed + 2 * seen
        sizes += np.abs(exposed - events.total) * np.abs(a) / 4
        if events.total < _MANY_EVENTS:
            return estimate(log, sizes)
        weak = np.where(over > 0, np.nan, self._weak_exposures(b))
        return _better(log, sizes, self.log_constant[0], events.weak(a), -exposed, -weak)

    @cached_property
    def _weak_exposures(self) -> _Tabulated:
        """Σ log(1 + rate / exposure) over the events."""
        (nodes, (_, events)), ends = self._condensed, self._exposures[0]
        return _Tabulated(lambda b: np.log1p(b[:, None] / nodes) @ events, ends.low, ends.high)

    @cached_property
    def log_constant(self) -> Floats:
        if self._events.total < _MANY_EVENTS:
            return np.zeros(1)
        nodes, (_, events) = self._condensed
        return np.array([self._events.log_gammas - np.log(nodes) @ events])

    @cached_property
    def spread(self) -> tuple[str, float, float] | None:
        shape, rate = self.declaration.arguments
        return (
            (shape.name, -1.0, -np.log1p(self._events.total)) if shape.name and rate.name else None
        )

    def width(self, at: At) -> Floats:
        return np.asarray((1.5 + np.exp(np.minimum(self.logs(at)[0], LARGEST_LOG))) ** -0.5)

    @cached_property
    def pooled_rate(self) -> float:
        return (self._events.total + 1) / self.total(self.groups.second)

    def hints(self, name: str) -> Floats:
        shape, rate = self.declaration.arguments
        is_shape = name == shape.name
        return (_SPREAD_HINTS if is_shape else (_SPREAD_HINTS / self.pooled_rate) ** rate.power)[
            None
        ]

    def estimates(self, groups: Groups) -> tuple[Floats, Floats]:
        return groups.first / groups.second, groups.second

    def default(self) -> Default:
        size, vague = self.typical(self.groups.second), 0.5 / (VAGUENESS * self.pooled_rate)
        least = min(size, _LEAST_SHAPE / self.pooled_rate)

        def log_density(at: At) -> Floats:
            a, b = self.logs(at)
            mean = a - b + np.log(vague)
            log = mean / 2 - np.exp(np.minimum(mean, 600)) + log_plateau(b, least, size)
            return self._in_own_terms(at, log)

        (shape, rate), shown = self.declaration.arguments, show_number(float(f"{vague:.6g}"))
        spread = _plateau(str(rate), least, size)
        return Default(f"{shape}/{rate} ~ Gamma(0.5, rate={shown}); {spread}", log_density)
