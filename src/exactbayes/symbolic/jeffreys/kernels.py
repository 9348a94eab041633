"""A prior's density up to a constant: a formula, times any factors that are known numerically."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Protocol

import numpy as np

from exactbayes.formulas.evaluation import CONSTANTS
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_evaluation import EPSILON, evaluate_in_logs
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, Expression, joined, names_in, walk
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.lazy_table import LazyTable
from exactbayes.symbolic.likelihood.probes import Point, Points, count_of, log_of, point
from exactbayes.symbolic.likelihood.score_moments import TOLERANCE
from exactbayes.symbolic.precise import real_log, settled_value

# A nudge this small changes a smooth logarithm linearly, so its second difference is rounding.
_NUDGE, _NOISE = 2.0**-30, 1e-10
# Below this, the determinant of the scores' correlations has lost most of its digits.
_SINGULAR = 1e-9
# Quadrature always aims for 1e-9. Far out, where rounding denies that, a fit can use this much.
_TAIL_TOLERANCE = 1e-6


class NumericalFactor(Protocol):
    @property
    def needed(self) -> tuple[str, ...]:
        """The names that must have values."""

    def log(self, at: Points, tolerance: float) -> Array:
        """NaN where it cannot be computed so closely."""


@dataclass(frozen=True)
class Kernel:
    formula: Expression
    numerical: tuple[NumericalFactor, ...] = ()

    @property
    def needed(self) -> tuple[str, ...]:
        names = [*names_in(self.formula), *(x for part in self.numerical for x in part.needed)]
        return tuple(name for name in dict.fromkeys(names) if name not in CONSTANTS)

    @np.errstate(all="ignore")
    def value(self, at: Point) -> float:
        """To 1e-9, or NaN."""
        arrays = {name: np.array(x) for name, x in at.items()}
        log = sum(factor.log(arrays, TOLERANCE) for factor in self.numerical)
        return float(settled_value(self.formula, at)) * float(np.exp(log))

    @np.errstate(all="ignore")
    def log(self, at: Points) -> Array:
        """At arrays of one dimension and equal length; NaN where it cannot be computed."""
        logs = (factor.log(at, _TAIL_TOLERANCE) for factor in self.numerical)
        return sum(logs, _formula_log(self.formula, at))

    def log_within(self, likelihood: Likelihood, at: Points) -> Array:
        """The same at arrays that broadcast, with NaN outside the ranges."""
        ranges = dict(likelihood.parameters + likelihood.constants)
        names = [name for name in ranges if name in at]
        columns = np.broadcast_arrays(*(np.asarray(at[name], float) for name in names), 0.0)
        inside = np.ones(columns[0].shape, bool)
        for name, x in zip(names, columns, strict=False):
            inside &= np.isfinite(x) & (x >= ranges[name].lower) & (x <= ranges[name].upper)
        log = np.full(inside.shape, np.nan)
        log[inside] = self.log({k: x[inside] for k, x in zip(names or [""], columns, strict=False)})
        return log


def tabulated(kernel: Kernel, ranges: Mapping[str, Support]) -> Kernel:
    """For a fit: the factors in one parameter whose terms may cancel are interpolated."""
    by_names: dict[tuple[str, ...], list[Expression]] = {}
    for factor in factors_of(kernel.formula):
        names = tuple(sorted(set(names_in(factor)) - CONSTANTS.keys()))
        by_names.setdefault(names, []).append(factor)
    rest, tables = [], []
    for names, factors in by_names.items():
        part = joined("*", factors)
        if len(names) == 1 and names[0] in ranges and _risky_sums(part):
            table = LazyTable(partial(_log_along, part, names[0]), ranges[names[0]])
            tables.append(_Tabulated(names, table))
        else:
            rest.append(part)
    return Kernel(joined("*", rest), (*kernel.numerical, *tables))


@dataclass(frozen=True)
class _Tabulated:
    needed: tuple[str, ...]
    table: LazyTable

    def log(self, at: Points, tolerance: float) -> Array:
        return self.table(at[self.needed[0]])


def _log_along(formula: Expression, name: str, values: Array) -> Array:
    return _formula_log(formula, {name: values})


def _risky_sums(formula: Expression) -> list[Apply]:
    """All but those such as 1 − p, which are as exact as p is."""
    sums = (x for x in walk(formula) if isinstance(x, Apply) and x.operator in ("+", "-"))
    return [x for x in sums if names_in(x) and any(isinstance(y, Apply) for y in x.operands)]


@np.errstate(all="ignore")
def _formula_log(formula: Expression, at: Points) -> Array:
    """In long doubles, and with as many digits as it takes wherever its terms cancel."""
    log = np.full(count_of(at), log_of(formula, at), float)
    at = {name: at[name] for name in names_in(formula) if name in at}
    if sums := _risky_sums(formula):
        risky = joined("*", filter(_risky_sums, factors_of(formula)))
        below, middle, above = (
            log_of(risky, {name: x * (1 + nudge) for name, x in at.items()})
            for nudge in (-_NUDGE, 0, _NUDGE)
        )
        allowed = _NOISE * (1 + np.abs(log))
        log[~(np.abs(below + above - 2 * middle) < allowed)] = np.nan
        for node in sums:
            log[_rounding(node, at) > 10 * allowed] = np.nan
    for row in np.flatnonzero(np.isnan(log)):
        log[row] = _settled_log(formula, tuple(point(at, int(row)).items()))
    return log


def _rounding(node: Apply, at: Points) -> Array:
    """A sum's relative error from the rounding of its terms, which a nudge may leave unchanged."""
    total, first = (evaluate_in_logs(x, dict(at)).log for x in (node, node.operands[0]))
    return np.exp(first - total) * EPSILON * (1 + np.abs(first))


@lru_cache(maxsize=1 << 14)
def _settled_log(formula: Expression, at: tuple[tuple[str, float], ...]) -> float:
    """Kept, because a batch of integrals asks for the same far points again and again."""
    return real_log(settled_value(formula, dict(at)))


@np.errstate(all="ignore")
def log_root_determinant(matrices: Array) -> Array:
    """log √det, or NaN where the matrix is too nearly singular for its accuracy."""
    spread = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
    correlation = (matrices / spread[..., :, None] / spread[..., None, :]).astype(float)
    determinant = np.linalg.det(np.nan_to_num(correlation))
    log = np.log(np.where(determinant > _SINGULAR, determinant, np.nan)) / 2
    return np.asarray(log + np.log(spread).sum(axis=-1), float)


@dataclass(frozen=True)
class MinorRatio:
    """√(det I[above] / det I[below]) of the standard member, by quadrature."""

    information: Information
    above: tuple[int, ...]
    below: tuple[int, ...]
    held: tuple[tuple[str, float], ...] = ()

    @property
    def needed(self) -> tuple[str, ...]:
        return tuple(name for name in self.information.shapes if name not in dict(self.held))

    def log(self, at: Points, tolerance: float) -> Array:
        if tolerance == _TAIL_TOLERANCE and self._table is not None:
            return self._table(at[self.needed[0]])
        return self._by_quadrature(at, tolerance)

    @cached_property
    def _table(self) -> LazyTable | None:
        """A fit asks at thousands of points, so a function of one parameter is interpolated."""
        ranges = dict(self.information.likelihood.parameters)
        if len(self.needed) != 1 or (name := self.needed[0]) not in ranges:
            return None
        return LazyTable(partial(self._along, name), ranges[name])

    def _along(self, name: str, values: Array) -> Array:
        return self._by_quadrature({name: values}, _TAIL_TOLERANCE)

    def _by_quadrature(self, at: Points, tolerance: float) -> Array:
        # Without a table, a fit cannot afford long doubles at every far point that it probes.
        retries = tolerance != _TAIL_TOLERANCE or self._table is not None
        matrices = self.information.of_standard_member(
            {**at, **dict(self.held)}, tolerance, retries
        )
        above, below = (
            log_root_determinant(matrices[..., rows, :][..., rows])
            for rows in (list(self.above), list(self.below))
        )
        return above - below
