"""Prior densities up to a constant, as functions that can be evaluated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache

import mpmath
import numpy as np
import sympy as sp

from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.tree import Apply, Expression, names_in, walk
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.expressions.conversion import from_sympy
from exactbayes.symbolic.expressions.precise import Real, settled_value
from exactbayes.symbolic.jeffreys.information import Information
from exactbayes.symbolic.jeffreys.lazy_table import LazyTable
from exactbayes.symbolic.likelihood.probes import Point, Points, log_of, point, probes
from exactbayes.symbolic.likelihood.score_moments import TOLERANCE

# A nudge this small changes a smooth logarithm linearly, so its second difference is rounding.
_NUDGE, _NOISE = 2.0**-30, 1e-10
# Below this, the determinant of the scores' correlations has lost most of its digits.
_SINGULAR = 1e-9
# Quadrature always aims for 1e-9. Far out, where rounding denies that, a fit can use this much.
_TAIL_TOLERANCE = 1e-6
_FEWEST_TO_TABULATE = 200


class Kernel(ABC):
    @property
    @abstractmethod
    def needed(self) -> tuple[str, ...]:
        """The names that must have values."""

    @abstractmethod
    def log(self, at: Points) -> Array:
        """At arrays of one dimension and equal length; NaN where it cannot be computed."""

    @abstractmethod
    def value(self, at: Point) -> float:
        """To 1e-9, or NaN."""


@dataclass(frozen=True)
class FormulaKernel(Kernel):
    formula: sp.Expr

    @property
    def needed(self) -> tuple[str, ...]:
        return tuple(sorted(symbol.name for symbol in self.formula.free_symbols))

    @cached_property
    def _tree(self) -> Expression | None:
        return from_sympy(self.formula)

    def value(self, at: Point) -> float:
        return float(settled_value(self.formula, at))

    def log(self, at: Points) -> Array:
        shape = np.shape(next(iter(at.values())))
        log = np.full(shape, np.nan)
        if (tree := self._tree) is not None:
            log[:] = log_of(tree, at)
            sums = [x for x in walk(tree) if isinstance(x, Apply) and x.operator in ("+", "-")]
            if sums := [x for x in sums if names_in(x)]:
                below, above = (
                    log_of(tree, {name: x * (1 + nudge) for name, x in at.items()})
                    for nudge in (-_NUDGE, _NUDGE)
                )
                log[~(np.abs(below + above - 2 * log) < _NOISE * (1 + np.abs(log)))] = np.nan
                for node in sums:
                    log[np.broadcast_to(_loses_digits(node, at), shape)] = np.nan
        for row in np.flatnonzero(np.isnan(log)):
            log[row] = _settled_log(self.formula, tuple(point(at, int(row)).items()))
        return log


def _loses_digits(node: Apply, at: Points) -> Array:
    """Whether a sum is mostly the rounding of its terms, which a nudge may leave unchanged."""
    total, first = (evaluate_in_logs(x, dict(at)).log for x in (node, node.operands[0]))
    rounding = np.finfo(np.longdouble).eps * (1 + np.abs(first))
    return first - total > np.log(10 * _NOISE / rounding)


@lru_cache(maxsize=1 << 14)
def _settled_log(formula: sp.Expr, at: tuple[tuple[str, float], ...]) -> float:
    """Kept, because a batch of integrals asks for the same far points again and again."""
    return real_log(settled_value(formula, dict(at)))


def real_log(value: Real) -> float:
    return float(mpmath.log(value)) if value >= 0 else np.nan


def log_root_determinant(matrices: Array) -> Array:
    """log √det, or NaN where the matrix is too nearly singular for its accuracy."""
    spread = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
    correlation = (matrices / spread[..., :, None] / spread[..., None, :]).astype(float)
    determinant = np.linalg.det(np.nan_to_num(correlation))
    log = np.log(np.where(determinant > _SINGULAR, determinant, np.nan)) / 2
    return np.asarray(log + np.log(spread).sum(axis=-1), float)


@dataclass(frozen=True)
class JointKernel(Kernel):
    """√det I, by quadrature."""

    information: Information

    @property
    def needed(self) -> tuple[str, ...]:
        return tuple(self.information.model.ranges)

    def value(self, at: Point) -> float:
        log = self._integrated({name: np.array([x]) for name, x in at.items()}, TOLERANCE)
        return float(np.exp(log[0]))

    def log(self, at: Points) -> Array:
        shapes, count = self.information.shapes, len(next(iter(at.values())))
        if len(shapes) != 1 or count < _FEWEST_TO_TABULATE or self._usual is None:
            return self._integrated(at)
        # The log is a function of the one shape plus a function of the locations and scales.
        shape, log = self._usual
        rest = self._integrated({**at, shapes[0]: np.full(count, shape)}) - log
        return self._by_shape(at[shapes[0]]) + rest

    def _integrated(self, at: Points, tolerance: float = _TAIL_TOLERANCE) -> Array:
        return log_root_determinant(self.information.numerical(at, tolerance))

    def _of_standard(self, shape: Array) -> Array:
        distinct, position = np.unique(shape, return_inverse=True)
        at = {name: np.full(distinct.size, x) for name, x in self.information.standard.items()}
        return self._integrated(at | {self.information.shapes[0]: distinct})[position]

    @cached_property
    def _by_shape(self) -> LazyTable:
        information = self.information
        return LazyTable(self._of_standard, information.model.ranges[information.shapes[0]])

    @cached_property
    def _usual(self) -> tuple[float, float] | None:
        """A value of the one shape and the log there, if it is a parameter and the log is known."""
        (name,) = self.information.shapes
        shape = self.information.check_points[name][:1]
        log = self._of_standard(shape)
        usable = np.isfinite(log[0]) and name in self.information.model.likelihood.names
        return (shape[0], log[0]) if usable else None


@dataclass(frozen=True)
class IndependenceKernel(JointKernel):
    """Π √I_jj by quadrature, each without its factors that depend only on other parameters."""

    @cached_property
    def _held(self) -> list[dict[str, float]]:
        """For each parameter, a value for each other one that only rescales its information."""
        likelihood = self.information.model.likelihood
        at = probes(likelihood, 3)
        first = point(at, 0)

        def rescales(j: int, other: str) -> bool:
            own = likelihood.names[j]
            grid = {**first, own: at[own][:, None], other: at[other][None, :]}
            log = np.log(self.information.numerical(grid)[..., j, j])
            return bool(np.abs(np.diff(np.diff(log, axis=0), axis=1)).max() < 1e-8)

        return [
            {
                other: first[other]
                for other in likelihood.names
                if other != own and rescales(j, other)
            }
            for j, own in enumerate(likelihood.names)
        ]

    def _integrated(self, at: Points, tolerance: float = _TAIL_TOLERANCE) -> Array:
        shape = np.shape(next(iter(at.values())))
        # In one call, so that values which recur are integrated once.
        stacked = {
            name: np.array([np.broadcast_to(held.get(name, x), shape) for held in self._held])
            for name, x in at.items()
        }
        diagonal = np.einsum("jnjj->jn", self.information.numerical(stacked, tolerance))
        return np.asarray(np.log(diagonal).sum(axis=0) / 2, float)
