"""The Fisher information: in closed form where one is found and checks out, else by quadrature."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from exactbayes.errors import AccuracyError, NotRegularError
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.terms import NoSuchFormError
from exactbayes.formulas.tree import ONE, Expression, Number, names_in
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.jeffreys import closed_information as closed
from exactbayes.symbolic.jeffreys.closed_information import ClosedForm, Expectation, Matrix
from exactbayes.symbolic.jeffreys.recognition import recognised_number, recognised_ratio
from exactbayes.symbolic.likelihood.algebra import FAILURES, TooLongError, multiplied
from exactbayes.symbolic.likelihood.exponential_family import Separation, algebra_of, separate
from exactbayes.symbolic.likelihood.integrand import Integrand
from exactbayes.symbolic.likelihood.location_scale import find_location_scale
from exactbayes.symbolic.likelihood.probes import (
    Point,
    Points,
    point,
    probes,
    ranges_of,
    show_point,
    values_at,
)
from exactbayes.symbolic.likelihood.regularity import irregularity
from exactbayes.symbolic.likelihood.score_moments import TOLERANCE, ScoreMoments, score_moments
from exactbayes.symbolic.precise import settled_value

_CHECKS = 4
# Twice as many as a ratio of cubics has coefficients.
_SHAPE_VALUES = 16
# Thirty times the error of quadrature.
_AGREEMENT = 1e-8


def _no_expectation(likelihood: Likelihood, function: Expression) -> Expression:
    raise NoSuchFormError


class Information:
    """Only what is displayed has a `mean_of`, which is SymPy's integration."""

    def __init__(
        self,
        likelihood: Likelihood,
        mean_of: Expectation = _no_expectation,
    ) -> None:
        if reason := irregularity(likelihood):
            raise NotRegularError(
                f"there is no Fisher information, and so no Jeffreys or reference prior: {reason}. "
                "Use another prior."
            )
        self.likelihood, self._mean_of = likelihood, mean_of
        self.size = len(likelihood.names)
        self._integrand = Integrand(likelihood, likelihood.names)
        self.structure = structure = find_location_scale(likelihood)
        self.factors = [structure.factor(name) if structure else ONE for name in likelihood.names]
        self.standard = structure.standard if structure else {}
        # The names that quadrature has to be repeated for.
        self.shapes = [name for name in ranges_of(likelihood) if name not in self.standard]
        self._last: dict[object, ScoreMoments] = {}
        self.check_points = probes(likelihood, _CHECKS)

    def of_standard_member(
        self, at: Points, tolerance: float = TOLERANCE, retries: bool = True
    ) -> Array:
        """A matrix for each element of the shapes' arrays, of NaN where none can be certified."""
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
        return self._by_quadrature(values, tolerance, retries)[position.reshape(shape)]

    def numerical(self, at: Points) -> Array:
        factors = np.stack([values_at(factor, at) for factor in self.factors], axis=-1)
        return self.of_standard_member(at) * factors[..., :, None] * factors[..., None, :]

    def _by_quadrature(
        self, at: Points, tolerance: float = TOLERANCE, retries: bool = True
    ) -> Array:
        # Each factor of a prior asks in turn at the same points.
        key = retries, *((name, x.tobytes()) for name, x in at.items())
        if (found := self._last.get(key)) is None:
            self._last = {key: (found := score_moments(self._integrand, at, retries))}
        return np.where(found.error[:, None, None] < tolerance, found.covariance, np.nan)

    @cached_property
    def at_check_points(self) -> Array:
        return self._by_quadrature(self.check_points)

    @property
    def closed_form(self) -> ClosedForm | None:
        return self._search[0]

    @property
    def gave_up(self) -> bool:
        """Whether there is no closed form only because a search for one ran out of steps."""
        return self._search[1]

    @cached_property
    @np.errstate(all="ignore")
    def _search(self) -> tuple[ClosedForm | None, bool]:
        gave_up = False
        for candidate in self._candidates():
            try:
                if self._agrees((found := candidate()).matrix):
                    return found, False
            except FAILURES as failure:
                gave_up |= isinstance(failure, TooLongError)
        return None, gave_up

    def _candidates(self) -> Iterator[Callable[[], ClosedForm]]:
        """Quickest first."""
        likelihood, form = self.likelihood, separate(self.likelihood)
        if isinstance(form, Separation):
            yield partial(closed.from_identities, likelihood, form)
        if self.structure and len(self.shapes) <= 1:
            yield self._from_structure
        yield partial(closed.from_definition, likelihood, self._mean_of)
        if isinstance(form, Separation) and len(form.t) > self.size:
            yield partial(closed.from_averages, likelihood, form, self._mean_of)

    def _from_structure(self) -> ClosedForm:
        """The standard member's information, as numbers or as ratios in its one shape."""
        at = probes(self.likelihood, _SHAPE_VALUES if self.shapes else 1)
        if np.isnan(base := self.of_standard_member(at)).any():
            raise NoSuchFormError

        def entry(i: int, j: int) -> Expression:
            values, size = base[:, i, j], np.sqrt(base[:, i, i] * base[:, j, j])
            if not self.shapes:
                found: Expression | None = recognised_number(values[0], size[0])
            else:
                found = recognised_ratio(self.shapes[0], at[self.shapes[0]], values, size)
            if found is None:
                raise NoSuchFormError
            return multiplied([found, self.factors[i], self.factors[j]])

        matrix = closed.symmetric(algebra_of(self.likelihood), self.size, entry)
        return ClosedForm(matrix, "structure")

    def about_alone(self, shape: str) -> "Information":
        """About the only parameter that is no location or scale, which those do not change."""
        whole = self.likelihood
        standard = whole.replacing({name: Number(x) for name, x in self.standard.items()})
        alone = replace(standard, parameters=((shape, dict(whole.parameters)[shape]),))
        return Information(alone, self._mean_of)

    def _agrees(self, matrix: Matrix) -> bool:
        """Whether quadrature confirms it wherever quadrature succeeds, which must be somewhere."""
        verdicts = []
        for row, expected in enumerate(self.at_check_points):
            if not np.isnan(expected).any():
                error = _evaluated(matrix, point(self.check_points, row)) - expected
                spread = np.sqrt(np.abs(np.diag(expected)))
                allowed = _AGREEMENT * np.outer(spread, spread) + np.finfo(float).eps ** 2
                verdicts.append((np.abs(error) <= allowed).all())
        return bool(verdicts) and all(verdicts)

    @property
    def needed(self) -> tuple[str, ...]:
        """The names that must have values."""
        if self.closed_form is None:
            used = (*self.shapes, *names_in(*self.factors))
        else:
            used = names_in(*(entry for row in self.closed_form.matrix for entry in row))
        return tuple(name for name in ranges_of(self.likelihood) if name in used)

    def at(self, values: Point) -> Array:
        if self.closed_form:
            matrix = _evaluated(self.closed_form.matrix, values)
        else:
            matrix = self.numerical({name: np.array(x) for name, x in values.items()})
        if np.isnan(matrix).any():
            raise uncertified(values)
        return matrix.astype(float)


def uncertified(at: Point) -> AccuracyError:
    return AccuracyError(
        f"the Fisher information at {show_point(at)} could not be computed to 1e-9. It may be "
        "infinite there; otherwise try values further from the ends of their ranges."
    )


def _evaluated(matrix: Matrix, at: Point) -> Array:
    return np.array([[float(settled_value(entry, at)) for entry in row] for row in matrix])
