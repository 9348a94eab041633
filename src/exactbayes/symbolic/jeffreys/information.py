"""The Fisher information: in closed form where one is found and checks out, else by quadrature."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import sympy as sp

from exactbayes.errors import AccuracyError
from exactbayes.formulas.tree import Number
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.conjugacy.exponential_family import Separation, separate
from exactbayes.symbolic.expressions.deadline import within
from exactbayes.symbolic.expressions.precise import settled_value
from exactbayes.symbolic.jeffreys import closed_information as closed
from exactbayes.symbolic.jeffreys.closed_information import ClosedForm
from exactbayes.symbolic.jeffreys.recognition import recognised_number, recognised_ratio
from exactbayes.symbolic.likelihood.algebra import SymbolicLikelihood, values_at
from exactbayes.symbolic.likelihood.integrand import Integrand
from exactbayes.symbolic.likelihood.location_scale import LocationScale
from exactbayes.symbolic.likelihood.probes import Point, Points, point, probes, show_point
from exactbayes.symbolic.likelihood.score_moments import TOLERANCE, score_moments

_CHECKS, _SHAPE_VALUES = 4, 16
_IDENTITY_SECONDS, _INTEGRATION_SECONDS = 4.0, 1.5


class Information:
    def __init__(
        self, model: SymbolicLikelihood, form: Separation | None, structure: LocationScale | None
    ) -> None:
        self.model, self.form, self.structure = model, form, structure
        self.size = len(model.parameters)
        self._integrand = Integrand(model.likelihood, model.likelihood.names)
        self.factors = [structure.factor(p) if structure else sp.S.One for p in model.parameters]
        self.standard = structure.standard if structure else {}
        # The names that quadrature has to be repeated for.
        self.shapes = [name for name in model.ranges if name not in self.standard]
        self.check_points = probes(model.likelihood, _CHECKS)

    def numerical(self, at: Points, tolerance: float = TOLERANCE) -> Array:
        """A matrix for each element of the arrays, of NaN where none can be certified."""
        shape = np.broadcast_shapes(*map(np.shape, at.values()))
        columns = [np.broadcast_to(at[name], shape).ravel() for name in self.shapes]
        if not (count := math.prod(shape)):
            return np.empty((*shape, self.size, self.size))
        # Ranks in one column at a time, since finding distinct rows directly is far slower.
        first, position = np.zeros(1, np.intp), np.zeros(count, np.intp)
        for column in columns:
            keys = position * count + np.unique(column, return_inverse=True)[1]
            _, first, position = np.unique(keys, return_index=True, return_inverse=True)
        values = {name: np.full(first.size, value) for name, value in self.standard.items()}
        values |= {name: x[first] for name, x in zip(self.shapes, columns, strict=True)}
        matrices = self._by_quadrature(values, tolerance)[position.reshape(shape)]
        factors = np.stack([values_at(factor, at) for factor in self.factors], axis=-1)
        return matrices * factors[..., :, None] * factors[..., None, :]

    def _by_quadrature(self, at: Points, tolerance: float = TOLERANCE) -> Array:
        found = score_moments(self._integrand, at)
        return np.where(found.error[:, None, None] < tolerance, found.covariance, np.nan)

    @cached_property
    def at_check_points(self) -> Array:
        return self._by_quadrature(self.check_points)

    @cached_property
    def closed_form(self) -> ClosedForm | None:
        model, form = self.model, self.form
        attempts: list[tuple[float, Callable[[], ClosedForm | None]]] = []
        if form:
            attempts.append((_IDENTITY_SECONDS, partial(closed.from_identities, model, form)))
        if self.structure and len(self.shapes) <= 1:
            attempts.append((_IDENTITY_SECONDS, self._from_structure))
        if form and len(form.t) > self.size:
            attempts.append(
                (_INTEGRATION_SECONDS, partial(closed.from_integrated_means, model, form))
            )
        attempts.append((_INTEGRATION_SECONDS, partial(closed.from_definition, model)))
        candidates = (within(seconds, attempt) for seconds, attempt in attempts)
        return next((found for found in candidates if found and self._agrees(found.matrix)), None)

    def _from_structure(self) -> ClosedForm | None:
        """The standard member's information, as numbers or as ratios in its one shape."""
        at = probes(self.model.likelihood, _SHAPE_VALUES if self.shapes else 1)
        base = self._by_quadrature(
            at | {k: np.full_like(at[k], x) for k, x in self.standard.items()}
        )
        if np.isnan(base).any():
            return None

        def entry(i: int, j: int) -> sp.Expr:
            values, size = base[:, i, j], np.sqrt(base[:, i, i] * base[:, j, j])
            if self.shapes:
                (name,) = self.shapes
                found = recognised_ratio(self.model.symbols[name], at[name], values, size)
            else:
                found = recognised_number(values[0], size[0])
            return sp.nan if found is None else found * self.factors[i] * self.factors[j]

        matrix = sp.ImmutableMatrix(self.size, self.size, entry)
        return None if matrix.has(sp.nan) else ClosedForm(matrix, "structure")

    def own_diagonal(self) -> list[sp.Expr] | None:
        """Each I_jj up to a factor that is free of its own parameter, if all have formulas."""
        if self.closed_form:
            return list(self.closed_form.matrix.diagonal())
        diagonal = [factor**2 for factor in self.factors]
        shapes = [name for name in self.model.likelihood.names if name in self.shapes]
        if not shapes:
            return diagonal
        if len(shapes) > 1 or not (closed := self._of_standard_member().closed_form):
            return None
        diagonal[self.model.likelihood.names.index(shapes[0])] = closed.matrix[0]
        return diagonal

    def _of_standard_member(self) -> "Information":
        """The information about the shapes alone, which no location or scale changes."""
        whole = self.model.likelihood
        standard = whole.replacing({name: Number(x) for name, x in self.standard.items()})
        shapes = tuple(pair for pair in whole.parameters if pair[0] in self.shapes)
        model = SymbolicLikelihood(replace(standard, parameters=shapes))
        form = within(_IDENTITY_SECONDS, lambda: separate(model))
        return Information(model, form if isinstance(form, Separation) else None, None)

    def _agrees(self, matrix: sp.Matrix) -> bool:
        """Whether quadrature confirms it wherever quadrature succeeds, which must be somewhere."""
        verdicts = []
        for row, expected in enumerate(self.at_check_points):
            if not np.isnan(expected).any():
                error = _evaluated(matrix, point(self.check_points, row)) - expected
                spread = np.sqrt(np.abs(np.diag(expected)))
                verdicts.append((np.abs(error) <= 1e-8 * np.outer(spread, spread) + 1e-30).all())
        return bool(verdicts) and all(verdicts)

    @property
    def needed(self) -> tuple[str, ...]:
        """The names that must have values."""
        if self.closed_form is None:
            return tuple(self.model.ranges)
        used = {symbol.name for symbol in self.closed_form.matrix.free_symbols}
        return tuple(name for name in self.model.ranges if name in used)

    def at(self, values: Point) -> Array:
        if self.closed_form:
            matrix = _evaluated(self.closed_form.matrix, values)
        else:
            matrix = self.numerical({name: np.array([x]) for name, x in values.items()})[0]
        if np.isnan(matrix).any():
            raise uncertified(values)
        return matrix.astype(float)


def uncertified(at: Point) -> AccuracyError:
    return AccuracyError(
        f"the Fisher information at {show_point(at)} could not be computed to 1e-9. It may be "
        "infinite there; otherwise try values further from the ends of their ranges."
    )


def _evaluated(matrix: sp.Matrix, at: Point) -> Array:
    return np.array([float(settled_value(entry, at)) for entry in matrix]).reshape(matrix.shape)
