"""The dispersion of counts about a fitted formula: Pearson's statistic over its freedom.

A row with the mean μ has the variance μ + c·μ²/n, where c is 0 for a Poisson count, −1 for a
binomial and 1 for a negative binomial. The part of the statistic that is linear in the residuals
says nothing of their spread, so it is counted in what the model expects (Farrington, 1996).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import xlog1py, xlogy

from exactbayes.families import Family
from exactbayes.families.base import role_name
from exactbayes.families.composed import Composed
from exactbayes.families.information import slope_of
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Apply, Expression, Name, names_in, substitute
from exactbayes.numerics.arrays import Array
from exactbayes.statistics.dispersion import Dispersion
from exactbayes.statistics.summaries import KeptRows, Summaries

# Rows with less variance count in proportion to it, or one unlikely event would decide the ratio.
_FULL_VARIANCE = 0.25
_MOST_STEPS, _MOST_HALVINGS = 50, 40
# The fit ends when a step would lower the deviance by less than this.
_SETTLED = 1e-4
# A column with less than this share of its squared length to itself is collinear.
_COLLINEAR = 1e-22


class _Counts(NamedTuple):
    """Formulas are in the family's arguments."""

    mean: str
    size: str
    curvature: int
    remedy: str


_WIDEN = "post.discount(1 / that ratio) widens the intervals to match"
_COUNTS = {
    "Poisson": _Counts(
        "rate", "1", 0, "fit NegativeBinomial(r, r / (r + m)), with this model's rate as m"
    ),
    "Binomial": _Counts("n * p", "n", -1, _WIDEN),
    "NegativeBinomial": _Counts("r * (1 - p) / p", "r", 1, "leave r unknown"),
}


def _counts_of(family: Family) -> _Counts | None:
    if not isinstance(family, Composed):
        return None
    counts = _COUNTS.get(type(family.base).__name__)
    if counts is None or set(names_in(_written(family, counts.size))) & set(family.parameters):
        return None
    return counts


def _written(family: Composed, text: str) -> Expression:
    return family.in_unknowns(family.base.in_roles(parse_formula(text)))


def roles_for_dispersion(family: Family) -> tuple[str, ...]:
    """What must be kept of each row."""
    if _counts_of(family) is None:
        return ()
    return tuple(role_name(role) for role, x in family.formulas.items() if names_in(x))


def remedy_for_excess(family: Family) -> str:
    counts = _counts_of(family)
    return "" if counts is None else counts.remedy


@np.errstate(all="ignore")
def dispersion_of(
    family: Family, statistics: Summaries, centre: Callable[[], Mapping[str, Array]]
) -> Dispersion | None:
    """About each group's maximum likelihood, so that a prior at odds with the rows is not blamed.

    `centre` is a point near it. Many groups of a regression do without, to be left unsolved.
    """
    from exactbayes.families.forms import form_of

    if (counts := _counts_of(family)) is None or not statistics.kept:
        return None
    assert isinstance(family, Composed)
    rows, groups = statistics.rows(), np.size(statistics.n)
    if not rows.weight.size or not set(roles_for_dispersion(family)) <= rows.columns.keys():
        return None
    fit = _Fit(family, counts, rows, groups)
    start = np.zeros((len(family.parameters), groups))
    if groups == 1 or form_of(family) is None:
        at = centre()
        start += [np.ravel(np.log(at[x]) if x in fit.logged else at[x]) for x in family.parameters]
    found = fit.dispersion(*fit.maximum(start))
    return Dispersion(*(np.reshape(x, np.shape(statistics.n)) for x in found))


@dataclass(frozen=True, eq=False)
class _Fit:
    """Points are as (unknown, group), and hold the log of an unknown that is positive."""

    family: Composed
    counts: _Counts
    rows: KeptRows
    groups: int

    @cached_property
    def logged(self) -> set[str]:
        return {name for name, x in self.family.ranges if x[:2] == (0, np.inf)}

    @cached_property
    def _known(self) -> dict[str, Array]:
        formulas = self.family.formulas.items()
        numbers = {role_name(role): evaluate(x, {}) for role, x in formulas if not names_in(x)}
        return numbers | self.rows.columns

    @cached_property
    def _mean(self) -> Expression:
        logs = {x: Apply("exp", (Name(x),)) for x in self.logged}
        return substitute(_written(self.family, self.counts.mean), logs)

    @cached_property
    def _bend(self) -> Array:
        """c / n."""
        size = evaluate(_written(self.family, self.counts.size), self._known)
        return self.counts.curvature / np.where(size > 0, size, 1)

    @property
    def _y(self) -> Array:
        return self._known[role_name("x")]

    def _at(self, point: Array) -> dict[str, Array]:
        by_row = point if self.groups == 1 else point[:, self.rows.group]
        return self._known | dict(zip(self.family.parameters, by_row, strict=True))

    def _sum(self, x: Array) -> Array:
        if self.groups == 1:
            return np.sum(x, keepdims=True)
        return np.bincount(self.rows.group, x, self.groups)

    def _log_likelihood(self, point: Array) -> Array:
        mean, y, bend = evaluate(self._mean, self._at(point)), self._y, self._bend
        rest = xlog1py(np.round(y + 1 / bend, 6), bend * mean) if self.counts.curvature else mean
        return np.fmax(self._sum(self.rows.weight * (xlogy(y, mean) - rest)), -np.inf)

    def _step(self, point: Array) -> tuple[Array, Array, Array]:
        """Fisher's scoring step, the fall in deviance that it expects, and the rank.

        Gram–Schmidt keeps the digits of columns such as timestamps, for all groups at once.
        """
        at, slope = self._at(point), slope_of(self._mean, False, self.family.parameters)
        mean, size = evaluate(self._mean, at), len(point)
        root = np.sqrt(self.rows.weight / (mean * (1 + self._bend * mean)))
        factor, residual = (
            np.nan_to_num(root * x, posinf=0, neginf=0)
            for x in (evaluate(slope.weight, at), self._y - mean)
        )
        columns = [factor * np.nan_to_num(evaluate(x, at)) for x in slope.vector] + [residual]
        lengths = [self._sum(x * x) for x in columns]
        shares, squares = np.zeros((size, size + 1, self.groups)), np.zeros(point.shape)
        for k, column in enumerate(columns[:-1]):
            own = self._sum(column * column)
            squares[k] = np.where(own > _COLLINEAR * lengths[k], own, 0)
            for j in range(k + 1, size + 1):
                share = np.where(squares[k] > 0, self._sum(column * columns[j]) / own, 0)
                columns[j] -= column * (share if self.groups == 1 else share[self.rows.group])
                shares[k, j] = share
        step = shares[:, -1].copy()
        for k in reversed(range(size)):
            step[:k] -= shares[:k, k] * step[k]
        return step, (squares * shares[:, -1] ** 2).sum(axis=0), (squares > 0).sum(axis=0)

    def maximum(self, point: Array) -> tuple[Array, Array]:
        """And how many unknowns the rows tell apart."""
        height, is_moving = self._log_likelihood(point), np.ones(self.groups, bool)
        for _ in range(_MOST_STEPS):
            step, fall, rank = self._step(point)
            is_moving &= fall > _SETTLED
            is_waiting = is_moving.copy()
            for halving in range(_MOST_HALVINGS):
                if not is_waiting.any():
                    break
                reached = self._log_likelihood(tried := point + step / 2**halving)
                is_higher = is_waiting & (reached > height)
                point = np.where(is_higher, tried, point)
                height, is_waiting = np.where(is_higher, reached, height), is_waiting & ~is_higher
            is_moving &= ~is_waiting
            if not is_moving.any():
                break
        return point, rank

    def dispersion(self, point: Array, rank: Array) -> Dispersion:
        mean, bend, weight = evaluate(self._mean, self._at(point)), self._bend, self.rows.weight
        variance, slope, room = mean * (1 + bend * mean), 1 + 2 * bend * mean, 1 + bend
        # Single trials cannot scatter. A weight below 1 is a discount, and its row is still a row.
        share = np.where(room > 0, np.clip(variance / _FULL_VARIANCE, 0, 1), 0)
        count, precision = share * np.maximum(weight, 1), np.where(share > 0, share / variance, 0)
        rows, residual = self._sum(count), self._y - mean
        squares = self._sum(count * share)
        # Each row loses its leverage, which is about in proportion to its share.
        left = 1 - rank * squares / rows**2
        freedom = np.where(left > 1e-9, rows * left, np.nan)
        third = room * share**2 * (8 * (room + bend) * count + 4 * slope**2 * precision * weight)
        events = self._sum(weight * variance)
        return Dispersion(
            self._sum(weight * precision * residual**2) / freedom,
            freedom * rows / squares,
            events / rows,
            events,
            1 + self._sum(weight * precision * slope * residual) / freedom,
            2 * self._sum(count * share * room) / (freedom * rows),
            self._sum(third) / (freedom**2 * rows),
        )
