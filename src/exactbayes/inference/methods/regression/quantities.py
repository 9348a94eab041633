"""One group's weighted points, and the distribution of any formula at them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from exactbayes.display.progress import reporting
from exactbayes.errors import AccuracyError, ModelError, UncertainMomentError
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Name, walk
from exactbayes.inference.methods.regression.growth import Growth
from exactbayes.inference.methods.regression.reduced import Reduced
from exactbayes.inference.methods.regression.target import Target
from exactbayes.integration.importance import cdfs
from exactbayes.integration.importance.adapting import adapted
from exactbayes.integration.importance.cdfs import Cdf
from exactbayes.integration.importance.climbing import climbed
from exactbayes.integration.importance.curve import Curve
from exactbayes.integration.importance.normals import Normals, joined
from exactbayes.integration.importance.sample import Density, Estimate, Sample
from exactbayes.numerics.arrays import Array

# A CDF is a sum of rounded numbers, so a tail below this is noise.
_LEAST_TAIL = 1e-13
# If the outer 1e-4 of the mass gives more than this share of a moment, few points decide it.
_OUTER_MASS, _OUTER_SHARE = 1e-4, 0.03
# A moment's relative error may be this many times the tolerance.
_MOMENT_TOLERANCES = 10
# Failing that, a moment is still given if its error and its outer part are below this.
_ROUGHEST_MOMENT = 0.05


@dataclass(frozen=True, eq=False)
class Points:
    target: Target
    tolerance: float
    _quantities: dict[Expression, "Quantity"] = field(default_factory=dict)

    @cached_property
    def sample(self) -> Sample:
        with np.errstate(all="ignore"), reporting("finding the posterior's shape"):
            density, guesses = self.target.density, self.target.normals()
            return Sample(density, adapted(density, guesses, self.tolerance, self.target.anchors))

    @cached_property
    def root(self) -> Array:
        """Of the largest normal."""
        return self.sample.normals.root[self.sample.normals.share.argmax()]

    @cached_property
    def typical(self) -> tuple[Array, Array]:
        """Each coefficient's centre and spread, roughly."""
        around = self.sample.normals.centre + np.outer(
            [-1, 0, 1], np.linalg.norm(self.root, axis=1)
        )
        low, centre, high = np.transpose(
            [x.coefficient(u) for x, u in zip(self.target.axes, around.T, strict=True)]
        )
        return centre, (high - low) / 2

    @cached_property
    def centre(self) -> dict[str, float]:
        """Of the largest normal. Separate medians can miss a thin ridge, and this does not."""
        normals = self.sample.normals
        pairs = zip(self.target.axes, normals.mean[normals.share.argmax()], strict=True)
        return {axis.name: float(axis.value(u)) for axis, u in pairs}

    @cached_property
    def marginals(self) -> list[Cdf]:
        rows = np.eye(len(self.target.axes))
        return cdfs.of_linear(
            self.sample, rows, self.tolerance, "the posterior", self.target.is_rough
        )

    @cached_property
    def log_mass(self) -> float:
        return self.sample.log_mass(self.tolerance) + self.target.log_constant

    def of(self, formula: Expression) -> "Quantity":
        return self._quantities.setdefault(formula, Quantity(self, formula))

    def of_name(self, name: str) -> "Quantity":
        return self.of(Name(name))

    def draws(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        pairs = zip(self.target.axes, self.sample.draws(size, rng, self.tolerance), strict=True)
        return {axis.name: axis.value(u) for axis, u in pairs}


@dataclass(frozen=True, eq=False)
class Quantity:
    points: Points
    formula: Expression

    @cached_property
    def _reduced(self) -> Reduced:
        reduced = Reduced([self.formula], self.points.target.axes, self.points.root)
        if not reduced.rows.size:
            raise ModelError(f"{self.formula} is the same for every value of the parameters.")
        return reduced

    @cached_property
    def _pilot(self) -> Array:
        with np.errstate(all="ignore"):
            return cdfs.pilot_values(self.points.sample, self._reduced.rows, self._reduced)

    @property
    def has_density(self) -> bool:
        """A step, or a maximum with a number, puts mass on one value."""
        steps = (*COMPARISONS, "min", "max")
        if not any(isinstance(x, Apply) and x.operator in steps for x in walk(self.formula)):
            return True
        return bool(np.unique(self._pilot).size > 0.9995 * self._pilot.size)

    @property
    def is_event(self) -> bool:
        return bool(np.isin(self._pilot, (0, 1)).all())

    @cached_property
    def chance(self) -> float:
        """Of an event."""
        return float(np.clip(1 - self._of_function(np.array([0.5])).estimate.value[0], 0, 1))

    def _of_function(self, edges: Array) -> Cdf:
        points, reduced = self.points, self._reduced
        cdf = cdfs.of_function(
            points.sample,
            reduced.rows,
            reduced,
            np.r_[edges, np.inf],
            points.tolerance,
            str(self.formula),
        )
        if (undefined := 1 - cdf.estimate.value[-1]) > points.tolerance / 10:
            raise ModelError(
                f"{self.formula} is not a number with probability {undefined:.2g}, as the log or "
                "the root of a negative number is not. Write a formula that always is."
            )
        return Cdf(edges, Estimate(cdf.estimate.value[:-1], cdf.estimate.departures[:, :-1]))

    @cached_property
    @np.errstate(all="ignore")
    def _table(self) -> tuple[Cdf, Array, tuple[float, float]]:
        """The CDF, the formula inside each bin as (place in the bin, bin), and the support."""
        if len(self._reduced.rows) == 1 and (found := self._monotone()) is not None:
            return found
        if not np.isfinite(self._pilot).any():
            raise ModelError(f"{self.formula} is never a finite number. Write a formula that is.")
        cdf = self._of_function(cdfs.edges_among(self._pilot))
        return (
            cdf,
            np.array([_middles(cdf.edges), cdf.edges[:-1], cdf.edges[1:]]),
            self._support_of_several(),
        )

    def _monotone(self) -> tuple[Cdf, Array, tuple[float, float]] | None:
        """A function that only rises or only falls has the CDF of its one combination."""
        points, (row,) = self.points, self._reduced.rows
        if np.count_nonzero(row) == 1:
            edges, (level, departures) = points.marginals[int(row.argmax())]
        else:
            subject = str(self.formula)
            ((edges, (level, departures)),) = cdfs.of_linear(
                points.sample, row[None], points.tolerance, subject, points.target.is_rough
            )
        x, inner = self._reduced(edges[None]), self._reduced(_middles(edges)[None])
        every = np.insert(x, np.arange(1, x.size), inner)
        is_held = np.minimum(level, 1 - level).repeat(2)[:-1] > _LEAST_TAIL
        held = np.flatnonzero(is_held)
        steps = np.diff(every[max(held[0] - 2, 0) : held[-1] + 3])
        if not ((steps >= 0).all() or (steps <= 0).all()) or not steps.any():
            return None
        ends = self._reduced(np.array([[-np.inf, np.inf]]))
        ends = np.where(np.isnan(ends), self._reduced(np.array([[-700.0, 700.0]])), ends)
        inside = np.array([inner, x[:-1], x[1:]])
        if steps.sum() < 0:
            x, level, departures, inside, ends = (
                x[::-1],
                1 - level[::-1],
                -departures[:, ::-1],
                inside[:, ::-1],
                ends[::-1],
            )
        is_monotone = not np.any(np.diff(x) < 0) and not np.isnan(ends).any()
        low, high = (
            ends
            if is_monotone and not np.any((x < ends[0]) | (x > ends[1]))
            else self._support_of_several()
        )
        return Cdf(x, Estimate(level, departures)), inside, (float(low), float(high))

    def _support_of_several(self) -> tuple[float, float]:
        positive = [x.name for x in self.points.target.axes if x.support[0] >= 0]
        return (
            0.0 if LogWriter(positive, (), False).never_negative(self.formula) else -np.inf
        ), np.inf

    @cached_property
    def curve(self) -> Curve:
        cdf, _, support = self._table
        with np.errstate(all="ignore"):
            return Curve.through(cdf, support, self.points.tolerance)

    @cached_property
    def _growth(self) -> Growth:
        return Growth(self.formula, self.points.target, *self.points.typical)

    def moment(self, order: int) -> float:
        """The mean or the variance: infinite or NaN where it does not exist."""
        return self._mean if order == 1 else self._variance

    def _infinite_sides(self, order: int) -> set[int]:
        if np.isfinite(self._table[2]).all():
            return set()
        try:
            sides = self._growth.infinite_sides(order)
        except AccuracyError:  # The mass is known to be finite, so only this moment is in doubt.
            sides = None
        if sides is None:
            raise self._unsure(order, "may not exist")
        return sides

    def _unsure(self, order: int, why: str) -> UncertainMomentError:
        name = "mean" if order == 1 else "variance"
        return UncertainMomentError(
            f"the {name} of {self.formula} {why}. Use its median and an interval."
        )

    @cached_property
    @np.errstate(all="ignore")
    def _mean(self) -> float:
        if sides := self._infinite_sides(1):
            return np.nan if len(sides) > 1 else np.inf * sides.pop()
        cdf = self._table[0]
        centre = float(cdf.edges[np.argmax(cdf.estimate.value >= 0.5)])
        return centre + self._about(centre, 1)

    @cached_property
    @np.errstate(all="ignore")
    def _variance(self) -> float:
        if not np.isfinite(self._mean):
            return abs(self._mean)
        return np.inf if self._infinite_sides(2) else self._about(self._mean, 2)

    def _about(self, centre: float, order: int) -> float:
        """E (formula − centre)^order, as a sum over the bins."""
        (_, (level, departures)), inside, _ = self._table
        tail = np.minimum(level[1:], 1 - level[:-1])
        k = np.flatnonzero((np.abs(tail) > _LEAST_TAIL) & np.isfinite(inside).all(axis=0))
        mass, gaps = np.diff(level)[k], inside[:, k] - centre
        values = gaps**order
        # Sheppard's correction, for a bin's mass lying toward the bulk.
        own = values[0] - (values[1] + values[2] - 2 * values[0]) / 6
        own = np.clip(
            own, values.min(axis=0) - np.ptp(gaps, axis=0) ** order / 4, values.max(axis=0)
        )
        found, size = float(mass @ own), float(np.abs(mass) @ np.abs(own))
        outer = np.abs(mass * own)[tail[k] < _OUTER_MASS].sum()
        is_in_tail = (
            not outer < _OUTER_SHARE * size or not np.isfinite(inside[:, tail > _LEAST_TAIL]).all()
        )
        error = Estimate(found, np.diff(departures)[:, k] @ own).error
        if is_in_tail or not error < _MOMENT_TOLERANCES * self.points.tolerance * size:
            try:
                return self._by_tilting(centre, order)
            except AccuracyError:
                if not max(error, outer) < _ROUGHEST_MOMENT * size:
                    why = "rests on a far tail that could not be pinned down"
                    raise self._unsure(order, why) from None
        return found

    def _by_tilting(self, centre: float, order: int) -> float:
        """With points of its own, from the density times about the power that is averaged."""
        points, tolerance = self.points, min(_MOMENT_TOLERANCES * self.points.tolerance, 0.05)
        unit = float(np.ptp(self.curve.at_score(np.array([-0.5, 0.5]))))
        density = _Tilted(points.target.density, self._reduced, centre, unit, order)
        old = points.sample.normals
        log = np.log(old.share) + np.nan_to_num(density.log_tilt(old.mean.T), posinf=0)
        peak = climbed(density, old.mean[[log.argmax()]], old.root[[log.argmax()]])
        guess = joined([Normals(np.exp(log - logsumexp(log)), old.mean, old.root), peak])
        sample = Sample(density, adapted(density, [guess], tolerance))
        # This mean is about a third, and its error is absolute.
        signed = sample.means(density.signed, tolerance / 3, str(self.formula)).item()
        log_ratio = sample.log_mass(tolerance) - points.sample.log_mass(tolerance / 3)
        return float(signed * np.exp(log_ratio) * unit**order)


@dataclass(frozen=True)
class _Tilted:
    """A density times (1 + d²)^(order/2), where d is a formula's distance from a centre."""

    whole: Density
    formula: Reduced
    centre: float
    unit: float
    order: int

    @property
    def cost(self) -> float:
        return self.whole.cost

    def _distance(self, points: Array) -> Array:
        return (self.formula(self.formula.rows @ points) - self.centre) / self.unit

    def log_tilt(self, points: Array) -> Array:
        return self.order * np.log(np.hypot(1, self._distance(points)))

    def log(self, points: Array) -> Array:
        return self.whole.log(points) + self.log_tilt(points)

    def signed(self, points: Array) -> Array:
        """d^order over the tilt."""
        return np.nan_to_num(np.sin(np.arctan(self._distance(points)))[None] ** self.order)


def _middles(edges: Array) -> Array:
    """On the scale where the edges are even, which is the one where Sheppard's correction holds."""
    widths = np.diff(edges)
    before, after = np.r_[widths[0], widths[:-1]], np.r_[widths[1:], widths[-1]]
    return edges[:-1] + widths / 2 + np.clip((before - after) / 16, -widths / 4, widths / 4)


@dataclass(frozen=True, eq=False)
class Event:
    """1 where a formula holds and 0 elsewhere, as a member of `WeightedCounts`."""

    quantity: Quantity
    support = 0.0, 1.0

    def log_mass(self, k: Array) -> Array:
        return np.log(np.where(k > 0, self.quantity.chance, 1 - self.quantity.chance))

    def tail(self, upper: bool, k: Array) -> Array:
        return np.full(np.shape(k), self.quantity.chance if upper else 1 - self.quantity.chance)

    def moment(self, order: int) -> float:
        chance = self.quantity.chance
        return chance if order == 1 else chance * (1 - chance)
