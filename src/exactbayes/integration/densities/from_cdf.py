"""The mass of a distribution that is given by its CDF."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from exactbayes.errors import AccuracyError, InvalidDensityError
from exactbayes.formulas.intervals import Interval, enclose
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Expression
from exactbayes.integration.adaptive import DIFFERENTIATE, WEIGHTS
from exactbayes.integration.densities import panels
from exactbayes.integration.densities.grids import around
from exactbayes.integration.densities.half_lines import (
    RayEnd,
    TailModel,
    choose_anchors,
    lay_out,
)
from exactbayes.integration.densities.integration import LARGEST_U_ERROR, certify
from exactbayes.integration.densities.landmarks import find_landmarks
from exactbayes.integration.densities.mass import DEEP, SHALLOW, Mass, PiecewiseMass
from exactbayes.integration.densities.pieces import Pieces
from exactbayes.integration.densities.sources import Density, UserFunction, Values
from exactbayes.integration.densities.survey import survey_points
from exactbayes.numerics.arrays import Array

# A CDF's own rounding, as a share of its size.
_ROUNDING = 1e-14
# A tail that rounding hides starts at 100 roundings, and is carried on to this share of that.
_EXTRAPOLATED = 1e-3
# The error of a panel's slope, as a multiple of its mass's. It is generous, so that a posterior
# which rests on a rough part of the density is refused.
_SLOPE_ERROR = 1e3


@dataclass(frozen=True)
class Cdf:
    given: Expression | UserFunction
    # Whether to allow for all the digits that a formula could lose in plain floats.
    cancels: bool = False

    def __call__(self, x: Array) -> Array:
        """F, F − 1 and their rounding. A formula's log keeps the second accurate near F = 1."""
        if callable(self.given):
            value = self.given(x.ravel()).reshape(x.shape)
            return np.stack([value, value - 1, 4e-16 * np.abs(value)])
        value, sign, log, _ = np.broadcast_arrays(*evaluate_in_logs(self.given, {"x": x}), x)[:4]
        rounding = np.zeros(x.shape)
        if self.cancels:
            width = enclose(self.given, {"x": Interval(x, x)}, is_rounded=True).width
            rounding = np.where(width < 1e3 * _ROUNDING, width / 4, rounding)
        return np.stack([value, np.where(sign > 0, np.expm1(log), value - 1), rounding])


def rise(start: Array, stop: Array) -> Array:
    """The growth between two results of a `Cdf`, from whichever form has more digits."""
    return np.asarray(np.where(start[0] < 0.5, stop[0] - start[0], stop[1] - start[1]), np.float64)


@dataclass(frozen=True)
class CdfSteps(Density):
    """The mass function of a CDF on the integers from `first` on."""

    cdf: Cdf
    first: float

    def values(self, x: Array) -> Values:
        below = self.cdf(np.maximum(x - 1, self.first))
        steps = rise(np.where(x > self.first, below, [[0], [-1], [0]]), self.cdf(x))
        return Values(
            np.log(np.abs(np.where(steps > -_ROUNDING, np.maximum(steps, 0), steps))),
            steps < -_ROUNDING,
        )


class CdfMass(PiecewiseMass):
    """Rescaled to run from 0 to 1 across the support."""

    may_hide_tails = True

    def __init__(self, cdf: Cdf, support: Support, points: Array) -> None:
        self.cdf, self.support = cdf, support
        hints = np.empty(0)
        if not callable(cdf.given):
            zeros, hints = find_landmarks(cdf.given, support.lower, support.upper)
            # A zero further out is where a rounded constant, as in atan(x) / pi + 0.5, takes over.
            points = np.concatenate([points, zeros[np.abs(zeros) < 1e15]])
        self._anchors = choose_anchors(support, points)
        x = survey_points(support, self._anchors, around(hints))
        self._x, self._values = _checked(x, cdf(x), support)
        growth = rise(self._values[:, :1], self._values)
        # A lower tail that was computed as a difference comes in steps of this size.
        self._step = min(growth[growth > 0].min(), 2e-16)
        rounding = self._rounding(self._values[:, [0, -1], None])[0] / growth[-1]
        if rounding > LARGEST_U_ERROR:
            raise AccuracyError(
                f"the CDF rises by only {growth[-1]:.1g} across {support}, so its rounding puts an "
                f"error of {rounding:.1g} in u. Give the density, or the CDF as a formula."
            )
        # For each side whose tail is lost in rounding, and is no power law: where it is lost.
        self._hidden: dict[bool, float] = {}
        try:
            self.pieces = self._pieces(SHALLOW)
        except AccuracyError:
            if callable(cdf.given) or cdf.cancels:
                raise
            self.cdf, self._hidden = Cdf(cdf.given, cancels=True), {}
            self._values = self.cdf(self._x)
            self.pieces = self._pieces(SHALLOW)
        self.log_constant = float(np.log(self.pieces.total))
        self.u_error = float(self.pieces.errors.sum())

    @cached_property
    def deep(self) -> Pieces:
        return self._pieces(DEEP)

    def log_density(self, x: Array) -> Array:
        log = self.deepest.log_density(x)
        return np.where(self._is_hidden(False, x) | self._is_hidden(True, x), -np.inf, log)

    def tail(self, upper: bool, x: Array) -> Array:
        tail = super().tail(upper, x)
        return np.where(self._is_hidden(upper, x), 0.0, tail) if np.any(tail < 1e-14) else tail

    def _is_hidden(self, upper: bool, x: Array) -> Array:
        """Whether x is so far out that the CDF, as it was given, no longer changes."""
        pieces = self.deepest
        if upper not in self._hidden or not pieces.mass[-upper]:
            return np.zeros(np.shape(x), bool)
        (last,) = pieces.quantile(np.array([upper]), np.array([self.least_tail(upper)]))
        return x > last if upper else x < last

    def least_tail(self, upper: bool) -> float:
        pieces = self.deepest
        return float(pieces.mass[-upper]) * _EXTRAPOLATED if upper in self._hidden else 0.0

    def estimate(self, x: Array) -> tuple[Array, Array]:
        """A density is a difference of the CDF, so it is only as good as its panel's mass."""
        pieces = self.deepest
        log, piece = pieces.log_density(x), pieces.piece_at(x)
        is_panel, error = pieces.exponent[piece] == 0, pieces.errors[piece]
        noise = np.where(is_panel, _SLOPE_ERROR, 1) * error / pieces.mass[piece]
        is_lost = ~(noise < 1) & (error > 0) | (log == -np.inf) & is_panel
        ceiling = np.log(
            (pieces.mass[piece] + error) / (pieces.spans.high - pieces.spans.low)[piece]
        )
        for upper, edge in self._hidden.items():
            # The density is taken to fall, so it is below the tail's mass over its length so far.
            is_beyond = x > edge if upper else x < edge
            reach = np.abs(x - edge) + np.spacing(abs(edge))
            beyond = np.fmin(
                np.log(pieces.mass[-upper] / reach), pieces.log_density(np.array([edge]))
            )
            is_lost, ceiling = is_lost | is_beyond, np.where(is_beyond, beyond, ceiling)
        return np.where(is_lost, ceiling, log), np.where(is_lost, np.inf, np.fmax(noise, 0))

    def restricted(self, support: Support, points: Array) -> Mass:
        # Only the anchors, since the peaks of a differentiated CDF may be its rounding.
        part = CdfMass(self.cdf, support, self._anchors)
        part.log_constant = float(np.log(part.pieces.total) - np.log(self.pieces.total))
        return part

    def _rounding(self, values: Array) -> Array:
        """The error in each column of the CDF's values."""
        return np.asarray(values[2].max(axis=0) + self._step * callable(self.cdf.given), float)

    def _pieces(self, depth: float) -> Pieces:
        x, values = self._x, self._values
        tails = np.minimum(rise(values[:, :1], values), rise(values, values[:, -1:]))
        total = float(rise(values[:, 0], values[:, -1]))
        tail_models, stretches = lay_out(
            self._anchors, self.support, partial(self._tail_model, depth * total)
        )
        log_density = np.log(
            np.maximum(rise(values[:, :-1], values[:, 1:]), 1e-3 * tails[1:]) / np.diff(x)
        )
        spans = panels.first_spans(stretches, x[1:], log_density, np.log(depth * total), x[:0])
        refined = panels.refine(self._sample, spans, tail_models, depth)
        # Rounding was hidden from refinement, which cannot cure it, but moments must allow for it.
        rounding = self._rounding(self.cdf(refined.spans.high[None])) / 4
        pieces = Pieces(refined, tail_models, rounding)
        steps = refined.values @ WEIGHTS > 1e-6 * total
        narrow = refined.spans.high - refined.spans.low < 1e-13 * np.abs(refined.spans.low)
        jumps = [
            *refined.spans.low[steps & narrow],
            *(c.anchor for c in tail_models if c.error > 1e-4 * total),
        ]
        if jumps:
            raise InvalidDensityError(
                f"the CDF jumps or is vertical near x = {jumps[0]:.10g}. For counts, give a "
                "support such as '0..inf'; for a pole of the density, list its place in points=."
            )
        certify(pieces)
        return pieces

    def _sample(self, spans: panels.Spans) -> Array:
        x = spans.nodes()
        values = self.cdf(x)
        growth = np.ascontiguousarray(rise(values[:, :1], values).T)
        _require_rising(x.T.ravel(), np.diff(growth, prepend=0).ravel(), self._values)
        growth = panels.at_true_nodes(spans, x, growth)
        return panels.without_noise(growth, self._rounding(values)) @ DIFFERENTIATE

    def _tail_model(self, floor: float, end: RayEnd) -> TailModel:
        index = end.inward(self._x)
        index = index[np.abs(self._x[index] - end.anchor) >= 4**6 * np.spacing(abs(end.anchor))]
        if not index.size:
            return end.empty_tail_model()
        x, values = self._x[index], self._values[:, index]
        at_end = values[:, :1] if end.far else self.cdf(np.array([end.anchor]))
        at_end = at_end if np.isfinite(at_end).all() else values[:, :1]
        mass, t = np.abs(rise(at_end, values)), np.log(np.abs(x - end.anchor))
        # A tail that was computed as a difference comes in steps, and the first shows their size.
        step = min(mass[mass > 0].min(initial=1.0), 2e-16) if mass[0] == 0 else 0.0
        noise = max(step, 1e-16 * float(np.abs(at_end[:2]).min()))
        if self.cdf.cancels:
            noise = max(noise, float(values[2, mass < 100 * values[2]].max(initial=0)))
        heavy = np.flatnonzero(mass > max(floor * 1e-12, 100 * noise))
        k = max(heavy[0] - 1, 0) if heavy.size else 0 if end.far else x.size - 1
        # The exponent is measured where the values are well clear of that noise.
        marks = [max(k, int(np.argmax(mass >= max(1e7 * noise, 1e-300))))]
        for _ in range(2):
            marks.append(
                min(np.searchsorted(end.sign * t, end.sign * t[marks[-1]] + 1), x.size - 1)
            )
        near, further = np.diff(np.log(mass[marks])) / np.diff(t[marks])
        if not near * end.sign > 1e-3:
            return end.tail_model(x[k], mass[k], end.sign, np.inf if mass[k] else 0.0)
        error = np.nan_to_num(abs(further - near), nan=np.inf) + noise / mass[marks[0]]
        if not end.far and error * mass[marks[0]] < 10 * noise:
            k = marks[0]  # Closer in, the power law is a better density than differences are.
        model = end.tail_model(x[k], mass[k], near, error, near if error < 1e-2 else -np.inf)
        if error < 1e-2 or 100 * noise <= floor * 1e-12 or model.end not in self.support[:2]:
            return model
        # It is no power law, so only the slope at its very edge says how it goes on.
        self._hidden[model.end == self.support.upper] = model.edge
        j = min(max(int(np.argmax(mass > 10 * mass[k])), k + 1), x.size - 1)
        last = np.log(mass[j] / mass[k]) / (t[j] - t[k])
        return model._replace(exponent=last) if 0 < last * end.sign < np.inf else model


def _checked(x: Array, values: Array, support: Support) -> tuple[Array, Array]:
    """The surveyed points, less any at the far ends where the arithmetic breaks down."""
    known = np.flatnonzero(np.isfinite(values[0]))
    if not known.size or known.size <= known[-1] - known[0]:
        where = x[known[np.argmax(np.diff(known) > 1)] + 1] if known.size else x[x.size // 2]
        raise InvalidDensityError(
            f"the CDF is not a finite number at x = {where:.6g}. Narrow the support."
        )
    kept = slice(known[0], known[-1] + 1)
    x, values = x[kept], values[:, kept]
    _require_rising(x[1:], rise(values[:, :-1], values[:, 1:]), values)
    total = rise(values[:, 0], values[:, -1])
    if not total > 0:
        raise InvalidDensityError(
            f"the CDF is constant on {support}, so there is no mass. Widen the support."
        )
    for end, outer, inner in ((support.lower, 0, 1), (support.upper, -1, -2)):
        touches = abs(x[outer] - end) <= 4 * np.spacing(abs(end)) and end != 0
        if not touches and abs(rise(values[:, inner], values[:, outer])) > 1e-12 * total:
            raise InvalidDensityError(
                f"the CDF does not level off toward {end:g}: it is {values[0, outer]:.6g} and "
                f"still changing at x = {x[outer]:.6g}. Narrow the support to where it is a CDF."
            )
    return x, values


def _require_rising(x: Array, steps: Array, surveyed: Array) -> None:
    falling = ~(steps >= -_ROUNDING * float(np.abs(surveyed[0, [0, -1]]).max()))
    if falling.any():
        where = x[falling][np.abs(x[falling]).argmin()]
        raise InvalidDensityError(
            f"the CDF decreases or is undefined near x = {where:.6g}. "
            "Narrow the support to where it is a CDF."
        )
