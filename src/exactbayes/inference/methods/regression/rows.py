"""One group's rows, as pieces that each add one function of a linear residual."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from exactbayes.errors import DataError
from exactbayes.families.base import role_name
from exactbayes.families.forms import Form
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Expression, Number
from exactbayes.inference.methods.regression import cells
from exactbayes.inference.methods.regression.cells import NOISES, Cell
from exactbayes.numerics.arrays import Array, blocks
from exactbayes.numerics.log_functions import log_rising
from exactbayes.numerics.special import LOG_TWO_PI, log_poisson

_ZERO = Number(0.0)
_QR_ROWS = 2048
# If this many rows have few distinct values, it is worth sorting them all to join the ties.
_TIES_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Piece:
    """Σ weight · cell(z), where z = (rows[:, :-1] @ coefficients + rows[:, -1]) / scale + shift·s.

    s is the extra unknown, or its log. A piece that is not two-sided only falls as z grows.
    """

    cell: Cell
    rows: Array
    weight: Array
    is_two_sided: bool
    # Each row's Fisher information about z, for a weight of 1.
    information: Cell | None = None
    # A second argument of the cell, which is also divided by the scale.
    gap: Array | None = None
    shift: Array | None = None
    # The whole piece is multiplied by exp(growth·s).
    growth: float = 0.0


class Rows(NamedTuple):
    pieces: list[Piece]
    # What depends on no unknown.
    constant: float
    # How many densities each have a factor of 1 / scale.
    exact: float = 0.0
    # Where the extra unknown is r or a gamma's shape, the terms in its log alone, and their cost.
    of_shape: Callable[[Array], Array] | None = None
    shape_cost: float = 0.0

    def of_extra(self, log_spread: Array) -> Array:
        """What depends on the extra unknown alone."""
        return -self.exact * log_spread if self.of_shape is None else self.of_shape(log_spread)


def _of_successes(counts: Array, weights: Array, origin: float, log_r: Array) -> Array:
    log_r, parts = log_r + origin, blocks(counts.size, 256)
    found = (weights[k] @ log_rising(np.exp(log_r), counts[k, None], log_r) for k in parts)
    return sum(found, 0 * log_r)


def _of_gamma_shape(weight: Array, origin: Array, log_k: Array = 0.0) -> Array:
    """k log k − k − log Γ(k), in a form that keeps its digits for any k."""
    k = np.exp(log_k + origin)
    return weight * (log_poisson(k, k) + log_k + origin)


def triangle(rows: Array, weight: Array | None = None) -> Array:
    """The R of a QR factorisation, a block of rows at a time."""
    found: Array = np.zeros((rows.shape[1], rows.shape[1]))
    for k in blocks(len(rows), _QR_ROWS):
        block = rows[k] if weight is None else rows[k] * np.sqrt(weight[k, None])
        found = np.linalg.qr(np.vstack([found, block]), mode="r")
    return found


@dataclass(frozen=True, eq=False)
class Table:
    """The values of each role, which are numbers where they are the same in every row."""

    form: Form
    values: Mapping[str, Array]
    weight: Array

    def _role(self, role: str, default: Array = np.nan) -> Array:
        return np.broadcast_to(self.values.get(role_name(role), default), self.weight.shape)

    def _column(self, formula: Expression) -> Array:
        return np.broadcast_to(evaluate(formula, self.values), self.weight.shape)

    @cached_property
    def _offset(self) -> Array:
        return self._column(self.form.predictor.get(None, _ZERO))

    def _piece(
        self, cell: Cell, weight: Array, factor: Array, offset: Array, **rest: object
    ) -> Piece:
        """z = factor · (the predictor + offset), in the rows that have weight."""
        k, predictor = np.flatnonzero(weight > 0), self.form.predictor
        own = slice(None) if k.size == weight.size else k
        factor = np.broadcast_to(factor, weight.shape)[own]
        columns = np.empty((len(self.form.coefficients) + 1, k.size))
        for column, name in zip(columns, self.form.coefficients, strict=False):
            np.multiply(self._column(predictor[name])[own], factor, out=column)
        columns[-1] = (self._offset + offset)[own] * factor
        if not np.isfinite(columns.sum()):
            raise DataError(
                "a term of the model is not a finite number in some row, as the log of a column "
                "that is 0 or negative is not. Correct or remove those rows."
            )
        by_row = {x: y[own] if isinstance(y, np.ndarray) else y for x, y in rest.items()}
        return Piece(cell, columns.T, weight[own], **by_row)  # type: ignore[arg-type]

    def rows(self) -> Rows:
        found = {
            "binomial": self._binomial,
            "Poisson": self._poisson,
            "negative binomial": self._negative_binomial,
            "gamma": self._gamma,
            "location-scale": self._location_scale,
        }[self.form.kind]()
        return found._replace(pieces=[_joined(x) for x in found.pieces if x.weight.size])

    def _binomial(self) -> Rows:
        y, n, noise = self._role("x"), self._role("n", 1.0), NOISES[self.form.noise]
        pieces = []
        for count, sign, side in ((y, -1.0, noise.mirrored()), (n - y, 1.0, noise)):
            is_logistic = self.form.noise == "logistic"
            information = cells.logistic_information if is_logistic else side.information
            rest = {"is_two_sided": False, "information": information}
            pieces.append(self._piece(side.tail, self.weight * count, sign, 0.0, **rest))
        k = np.flatnonzero((y > 0) & (y < n))
        orders = gammaln(n[k] + 1) - gammaln(y[k] + 1) - gammaln(n[k] - y[k] + 1)
        return Rows(pieces, float(self.weight[k] @ orders))

    def _poisson(self) -> Rows:
        """With z = η − log y, a count adds y·(z − e^z), which keeps its digits for any y."""
        y = self._role("x")
        none = self.weight * ((y == 0) & (self._offset != -np.inf))
        centre = -np.log(np.maximum(y, 1))
        pieces = [
            self._piece(cells.least_density, self.weight * y, 1.0, centre, is_two_sided=True),
            self._piece(cells.least_tail, none, 1.0, 0.0, is_two_sided=False),
        ]
        k = np.flatnonzero(y)
        constant = float(self.weight[k] @ (log_poisson(y[k], y[k]) + y[k]))
        return Rows([replace(x, information=np.exp) for x in pieces], constant)

    def _negative_binomial(self) -> Rows:
        """y failures and r successes, with the log odds of a failure as the predictor."""
        form, y = self.form, self._role("x")
        log_r = self._column(form.spread.get(None, _ZERO))
        successes = self.weight * np.exp(log_r) * ((y > 0) | (self._offset != -np.inf))
        shift = None if form.extra is None else self._column(form.predictor.get(form.extra, _ZERO))
        cell, opposite = cells.logistic_tail, None if shift is None else -shift
        pieces = [
            self._piece(cell, self.weight * y, -1.0, 0.0, is_two_sided=False, shift=opposite),
            self._piece(cell, successes, 1.0, 0.0, is_two_sided=False, shift=shift),
        ]
        pieces[1] = replace(pieces[1], information=expit, growth=form.power)
        constant = -float(self.weight @ gammaln(y + 1))
        if form.extra is None:
            return Rows(pieces, constant + self.weight @ log_rising(np.exp(log_r), y, log_r))
        counts, which = np.unique(y, return_inverse=True)
        origin = float(evaluate(form.spread.get(None, _ZERO), {}))
        of_shape = partial(_of_successes, counts, np.bincount(which, self.weight), origin)
        return Rows(pieces, constant, 0.0, of_shape, 20.0 * counts.size)

    def _gamma(self) -> Rows:
        """With z = log(y / mean), a row adds k·(1 + z − e^z)."""
        form, log_y = self.form, np.log(self._role("x"))
        log_k = evaluate(form.spread.get(None, _ZERO), self.values)
        shift = None if form.extra is None else self._column(form.predictor.get(form.extra, _ZERO))
        weight, constant = self.weight * np.exp(log_k), -float(self.weight @ log_y)
        piece = self._piece(cells.gamma_density, weight, 1.0, log_y, is_two_sided=True, shift=shift)
        if form.extra is None:
            return Rows([piece], constant + _of_gamma_shape(self.weight, log_k).sum())
        of_shape = partial(_of_gamma_shape, self.weight.sum(), log_k)
        return Rows([replace(piece, growth=form.power)], constant, 0.0, of_shape, 20.0)

    def _location_scale(self) -> Rows:
        form, noise = self.form, NOISES[self.form.noise]
        on_line = np.log if form.is_response_logged else np.positive
        y, log_scale = on_line(self._role("x")), self._column(form.spread.get(None, _ZERO))
        unit, seen = np.exp(-log_scale), self._role("observed", 1.0)
        exact = self.weight * seen
        above = self.weight * self._role("row above", 1 - seen)
        k = np.flatnonzero(exact)
        constant = -float(exact[k] @ (log_scale + y * form.is_response_logged)[k])
        if role_name("entry") in self.values:
            gap = (y - np.log(self._role("entry"))) * unit
            pieces = [
                self._piece(cells.late_density, exact, -unit, -y, is_two_sided=True, gap=gap),
                self._piece(cells.late_tail, above, -unit, -y, is_two_sided=False, gap=gap),
            ]
            return Rows(pieces, constant, float(exact.sum()))
        end = on_line(self._role("row end", 1.0))
        below, between = (self.weight * self._role(f"row {x}", 0.0) for x in ("below", "between"))
        middle, half = (y + end) / 2, (end - y) / 2 * unit
        pieces = [
            self._piece(noise.density, exact, -unit, -y, is_two_sided=True),
            self._piece(noise.tail, above, -unit, -y, is_two_sided=False),
            self._piece(noise.other_tail, below, unit, -y, is_two_sided=False),
            self._piece(noise.between, between, -unit, -middle, is_two_sided=True, gap=half),
        ]
        if form.noise == "normal" and k.size:
            rows = triangle(pieces[0].rows, pieces[0].weight)
            pieces[0] = Piece(cells.normal_square, rows, np.ones(len(rows)), True)
            constant -= exact.sum() * LOG_TWO_PI / 2
        return Rows(pieces, constant, float(exact.sum()))


def _joined(piece: Piece) -> Piece:
    """Rows that are the same become one, as nearly all do where every column is a label."""
    others = [x for x in (piece.gap, piece.shift) if x is not None]
    mix = np.cos(np.arange(1.0, piece.rows.shape[1] + 1) ** 2)
    some = piece.rows[:_TIES_SAMPLE] @ mix
    if np.unique(some).size > 0.7 * some.size:
        return piece
    order = np.lexsort([*others, piece.rows @ mix])
    is_new = np.zeros(order.size, bool)
    for column in (*piece.rows.T, *others):
        in_order = column[order]
        is_new[1:] |= in_order[1:] != in_order[:-1]
    starts = np.r_[0, np.flatnonzero(is_new)]
    first = order[starts]
    gap, shift = (None if x is None else x[first] for x in (piece.gap, piece.shift))
    weight = np.add.reduceat(piece.weight[order], starts)
    return replace(
        piece, rows=np.asfortranarray(piece.rows[first]), weight=weight, gap=gap, shift=shift
    )
