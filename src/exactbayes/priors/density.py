"""A prior of any shape, as factors that quadrature can evaluate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from exactbayes.distributions import Continuous, Distribution, LogNormal, Normal
from exactbayes.distributions.base import Circular
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.distributions.computed.numerical import Numerical
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import ModelError, quote
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.kinks import is_kinked, kinks
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    names_in,
    substitute,
)
from exactbayes.integration.densities.grids import around, inside
from exactbayes.integration.densities.landmarks import find_landmarks
from exactbayes.integration.formula_kernel import formula_kernel
from exactbayes.integration.kernels import (
    OVERFLOWED,
    At,
    Bounds,
    Box,
    Estimate,
    Kernel,
    flattened,
    named,
)
from exactbayes.integration.problem import Axis
from exactbayes.integration.transforms import Lines, Point, Transform
from exactbayes.numerics.arrays import Array, Floats, Indices
from exactbayes.priors.shapes import LogFunction

_MOST_BREAKPOINTS = 40
_HINT_PROBABILITIES = np.array([1e-9, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-9])
_ROUNDING, _NUMERICAL_ROUNDING = 1e-15, 1e-10
_LOG_LARGEST = 700.0
# Within this share of its origin, a value's rounding is a noticeable part of its offset.
_NEAR = 1e-5
# A density is taken at its word from this many floats away from a pole.
_CLEAR_FLOATS = 256


@dataclass(frozen=True)
class NamedFactor(Kernel):
    """A distribution for one parameter."""

    name: str
    dist: Continuous

    def __call__(self, values: Mapping[str, Array]) -> Array:
        return self.dist.known_log_density(values[self.name])

    def involves(self, name: str) -> bool:
        return name == self.name

    def is_smooth_in(self, name: str) -> bool:
        return name != self.name or not self.breakpoints

    @cached_property
    def breakpoints(self) -> list[float]:
        """A distribution that is not in the catalogue may have peaks, poles or jumps at these."""
        return [] if _is_named(self.dist) else self.dist.landmarks().tolist()[:_MOST_BREAKPOINTS]

    @cached_property
    def _hints(self) -> Floats:
        return np.asarray(self.dist.icdf(_HINT_PROBABILITIES))[None]

    def bounds(self, box: Box, group: Indices) -> Bounds:
        """A named density has at most one peak or trough, so it is extreme there or at the ends."""
        if not _is_named(self.dist) or isinstance(self.dist, Circular):
            return super().bounds(box, group)
        low, high = box[self.name]
        x = np.hstack([low, high, self._peaks.clip(low, high)])
        log = self.log({self.name: Point.at(x)}, group, is_checked=False).log
        return Bounds(
            np.fmax(log, -np.inf).min(axis=1), np.fmax(log, -np.inf).max(axis=1), np.zeros(())
        )

    @cached_property
    def _peaks(self) -> Floats:
        return np.append(np.nan_to_num(self.dist.landmarks()), self._hints[0, 3])[None]

    def hints(self, name: str) -> Floats:
        return self._hints if name == self.name else super().hints(name)

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        point = at[self.name]
        if isinstance(self.dist, LogNormal):
            # A vague one has mass, and moments, beyond the largest float.
            log = Normal(self.dist.mu, self.dist.sigma).logpdf(point.log) - point.log
            return Estimate(log, _ROUNDING * np.abs(log))
        log, noise = log_density_estimate(self.dist, point.value)
        if np.count_nonzero(is_near := np.abs(point.offset) < _NEAR * np.abs(point.origin)):
            origin = np.broadcast_to(point.origin, log.shape)
            log[is_near] = self._beside(origin[is_near], point.offset[is_near])
        log[
            (np.abs(point.log) > _LOG_LARGEST) & (point.offset != 0)
            | (point.log < -_LOG_LARGEST) & (point.log > -np.inf)
        ] = np.nan
        return Estimate(log, noise)

    def _beside(self, origin: Floats, offset: Floats) -> Floats:
        """The log density at origin + offset, from two floats near that, which is not one.

        Beside an end or a breakpoint it is a power of the distance, and elsewhere linear.
        """
        is_singular = np.isin(origin, [*self.dist.support(), *self.breakpoints])
        step = np.copysign(_CLEAR_FLOATS * np.spacing(np.abs(origin)), offset)
        near = np.where(is_singular & (np.abs(offset) < np.abs(step)), step, offset)
        x = origin + np.array([near, near + np.where(is_singular, near, step)])
        log, distance = log_density_estimate(self.dist, x).log, np.array([*(x - origin), offset])
        first, second, wanted = np.where(is_singular, np.log(np.abs(distance)), distance)
        slope = np.where(np.isfinite(log[1] - log[0]), (log[1] - log[0]) / (second - first), 0)
        return np.asarray(log[0] + slope * (wanted - first))


def _is_named(dist: Distribution) -> bool:
    return bool(dist.domains) and not isinstance(dist, Integrated)


def log_density_estimate(dist: Distribution, x: Floats) -> Estimate:
    """A distribution that was found numerically knows where its density is lost."""
    x = dist.turned(x) if isinstance(dist, Circular) else x
    if isinstance(dist, Numerical | Integrated):
        log, noise = dist.estimate(x.ravel())
        return Estimate(log.reshape(x.shape), noise.reshape(x.shape) + _NUMERICAL_ROUNDING)
    if isinstance(dist, Mixture) and not all(map(_is_named, dist.components)):
        logs, noises = map(
            np.array, zip(*(log_density_estimate(part, x) for part in dist.components), strict=True)
        )
        logs += np.asarray(dist.log_weights).reshape(-1, *[1] * x.ndim)
        total = np.logaddexp.reduce(logs)
        shares = np.exp(logs - total)
        noise = np.where(noises < np.inf, shares * noises, np.where(shares > 0.01, np.inf, shares))
        return Estimate(total, np.fmax(noise.sum(axis=0), 0))
    log = np.array((dist._log_density if dist.domains else dist.log_density)(x.ravel()))
    log = log.reshape(x.shape)
    least, most = dist._support()
    # Inside its support, the log of a named density is infinite only where it overflows.
    if np.count_nonzero(is_lost := np.isinf(log)):
        is_lost &= (x > least) & (x < most) & bool(dist.domains)
        log[is_lost] = np.where(log[is_lost] < 0, OVERFLOWED, np.nan)
    noise = np.where(is_lost, -OVERFLOWED, np.where(log > -np.inf, _ROUNDING * np.abs(log), 0))
    if dist.domains:
        return Estimate(log, noise)
    floor = dist.log_floor(x)
    return Estimate(np.maximum(log, floor), np.where(log < floor, np.inf, noise))


@dataclass(frozen=True)
class _Function(Kernel):
    """A Jeffreys prior that has no formula."""

    ranges: tuple[tuple[str, Support], ...]
    function: LogFunction

    def _at(self, at: At, group: Indices) -> Floats:
        values, by_point = flattened(named({name: at[name] for name, _ in self.ranges}), group)
        log = (self.function(values) + np.zeros(by_point.size)).reshape(by_point.shape)
        return np.where(np.isfinite(log), log, np.nan)

    @cached_property
    def _poles(self) -> list[tuple[str, float]]:
        """The ends, other than 0, toward which it does not settle."""
        found = []
        lines = {name: Transform(*np.array([*x[:2], 0, 1], float)) for name, x in self.ranges}
        for name, (low, high, _) in self.ranges:
            for end, side in ((low, -1), (high, 1)):
                if end and np.isfinite(end):
                    u = {
                        x: np.array([[12, 16]]) * side if x == name else np.full((1, 2), 0.3)
                        for x in lines
                    }
                    log = self._at({x: lines[x].point(u[x]) for x in lines}, np.zeros(1, np.intp))
                    found += [] if np.ptp(log) < 0.01 else [(name, end)]
        return found

    def involves(self, name: str) -> bool:
        return name in dict(self.ranges)

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        log = self._at(at, group)
        noise = _ROUNDING * np.abs(log) + _NUMERICAL_ROUNDING
        for name, end in self._poles:
            # It is given a float, whose distance from the pole has few digits.
            noise += np.where(at[name].origin == end, np.abs(1e-16 * end / at[name].offset), 0)
        return Estimate(log, noise)


@dataclass(frozen=True)
class _Hints(Kernel):
    """Where a formula's own parts may make it peak."""

    places: Mapping[str, Floats]

    def involves(self, name: str) -> bool:
        return False

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        return Estimate(np.zeros((1, 1)), np.zeros((1, 1)))

    def hints(self, name: str) -> Floats:
        return self.places[name][None] if name in self.places else super().hints(name)


@dataclass(frozen=True)
class PriorDensity:
    """`formula` times the functions' exponentials."""

    ranges: tuple[tuple[str, Support], ...]
    formula: Expression
    functions: tuple[LogFunction, ...]

    @classmethod
    def of(
        cls, ranges: tuple[tuple[str, Support], ...], factors: list[Expression | LogFunction]
    ) -> "PriorDensity":
        formulas = [x for x in factors if not callable(x)]
        product = reduce(lambda a, b: Apply("*", (a, b)), formulas) if formulas else ONE
        density = cls(ranges, product, tuple(x for x in factors if callable(x)))
        with np.errstate(all="ignore"):
            density._refuse_unless_positive()
        return density

    @property
    def dists(self) -> dict[str, Continuous]:
        return {x.name: x.dist for x in self.functions if isinstance(x, NamedFactor)}

    @property
    def is_normalised(self) -> bool:
        """Whether it is just a distribution for each parameter, with none cut short."""
        ends = {name: dist.support() for name, dist in self.dists.items()}
        whole = all(
            x in ends and a <= ends[x][0] and ends[x][1] <= b for x, (a, b, _) in self.ranges
        )
        return whole and self.formula == ONE

    def as_given(self) -> Continuous | dict[str, Continuous | str] | None:
        """If it has distributions: the only one, or an entry for each parameter."""
        if not self.dists:
            return None
        entries: dict[str, Continuous | str] = {
            name: self.dists.get(name, "flat") for name, _ in self.ranges
        }
        if others := [name for name in entries if name not in self.dists]:
            entries[others[0]] = str(self.formula)
        return entries if len(entries) > 1 else next(iter(self.dists.values()))

    @cached_property
    def kernels(self) -> list[Kernel]:
        hints = {k: x for k, (_, x) in self._landmarks.items() if x.size}
        found: list[Kernel] = [
            x if isinstance(x, NamedFactor) else _Function(self.ranges, x) for x in self.functions
        ]
        found += [] if self.formula == ONE else [formula_kernel(self.formula, self.ranges)]
        return [*found, _Hints(hints)] if hints or not found else found

    def is_periodic_in(self, name: str) -> bool:
        """Whether the parameter occurs only as an angle, if at all."""

        def is_periodic(node: Expression) -> bool:
            match node:
                case Apply("sin" | "cos", (angle,)) if name in names_in(angle):
                    terms = linear_terms(angle, set(names_in(angle)) - {name})
                    return bool(
                        terms and not names_in(terms[name]) and evaluate(terms[name], {}) % 1 == 0
                    )
                case Apply(_, operands):
                    return all(map(is_periodic, operands))
            return node != Name(name)

        return is_periodic(self.formula) and (
            name not in self.dists or isinstance(self.dists[name], Circular)
        )

    @cached_property
    def _landmarks(self) -> dict[str, tuple[Axis, Array]]:
        with np.errstate(all="ignore"):
            return {name: self._search(name, support) for name, support in self.ranges}

    @property
    def axes(self) -> dict[str, Axis]:
        return {name: axis for name, (axis, _) in self._landmarks.items()}

    @property
    def _constants(self) -> dict[str, Expression]:
        return {} if "pi" in dict(self.ranges) else {"pi": Number(np.pi)}

    def _search(self, name: str, support: Support) -> tuple[Axis, Array]:
        """The parameter's range and cuts, and the places where its prior may peak."""
        low, high, _ = support
        cuts: list[float] = []
        hints = [np.empty(0)]
        if (dist := self.dists.get(name)) is not None and not (
            isinstance(dist, Circular) and high - low == 2 * np.pi
        ):
            low, high = max(low, dist.support()[0]), min(high, dist.support()[1])
            cuts += next(
                x for x in self.functions if isinstance(x, NamedFactor) and x.name == name
            ).breakpoints
        if not low < high:
            raise ModelError(
                f"the prior {dist!r} has no mass on {support}, the range of {Name(name)}. "
                "Use one that does."
            )
        for part in _parts_in(self.formula, name, dict(self.ranges)):
            formula = substitute(part, {name: Name("x")})
            zeros, extremes = find_landmarks(formula, low, high)
            zeros = inside(np.append(zeros, 0.0), low, high)
            singular = is_kinked(formula) | ~np.isfinite(
                evaluate_in_logs(formula, {"x": zeros}).log
            )
            cuts += zeros[singular][:_MOST_BREAKPOINTS].tolist()
            peaks = np.append(zeros[~singular], extremes)[:_MOST_BREAKPOINTS]
            hints += [peaks, around(peaks[peaks != 0][:8])[:: 1 if peaks.size < 3 else 2]]
        shared = tuple(
            x for x in kinks(substitute(self.formula, self._constants)) if {name} < set(names_in(x))
        )
        places = inside(np.array([low, high, *cuts]), *support[:2])
        bounded_at = (
            tuple(places[self._is_bounded_near(name, places)].tolist()) if places.size else ()
        )
        axis = Axis(float(low), float(high), tuple(sorted(set(cuts))), shared, bounded_at)
        return axis, np.concatenate(hints)

    def _is_bounded_near(self, name: str, places: Array) -> Array:
        """Whether no factor of the prior rises as it nears each place from either side."""
        x = places[:, None, None] * (1 + np.outer([-1, 1], [1e-13, 1e-10]))
        logs = [
            evaluate_in_logs(substitute(part, {name: Name("x")}), {"x": x}).log
            for part in _parts_in(self.formula, name, dict(self.ranges))
        ]
        # A part inside a larger formula may be a divisor, so it must not fall either.
        steady = [
            (log[..., 0] == log[..., 1]) | (np.abs(np.diff(log)[..., 0]) < 0.01) for log in logs
        ]
        if name in self.dists:
            log = self.dists[name].logpdf(x)
            steady.append(log[..., 0] <= log[..., 1] + 0.01)
        return np.all([np.ones(x.shape[:2], bool), *steady], axis=(0, 2)) & (places != 0)

    def _refuse_unless_positive(self) -> None:
        if self.axes and self.formula == ONE:
            return
        u = np.sinh(np.linspace(-4, 4, 81 if len(self.ranges) < 3 else 15) + 0.013)
        grids = []
        for axis in self.axes.values():
            whole = Transform(*np.array([[axis.low], [axis.high], [0], [1]], float))
            transform = Lines.between(whole, np.array([axis.breakpoints])).transform
            every = np.arange(transform.low.size)[:, None]
            points = transform.take(every).point(np.tile(u, every.shape)).value.ravel()
            grids.append(inside(points, float(axis.low), float(axis.high)))
        mesh = dict(zip(self.axes, np.meshgrid(*grids), strict=True))
        _, sign, log, _ = np.broadcast_arrays(
            *evaluate_in_logs(self.formula, mesh), *mesh.values()
        )[:4]
        top = np.where((sign > 0) & np.isfinite(log), log, -np.inf).max()
        ordinary = np.logical_and.reduce([np.abs(np.log10(np.abs(x))) < 4 for x in mesh.values()])
        wrong = ((sign < 0) & (log > top - 30)) | (np.isnan(sign) & ordinary)
        if wrong.any():
            k = np.argmin(
                np.where(wrong, sum(np.abs(np.log(np.abs(x))) for x in mesh.values()), np.inf)
            )
            where = ", ".join(f"{Name(name)} = {x.flat[k]:.4g}" for name, x in mesh.items())
            state = "negative" if sign.flat[k] < 0 else "undefined"
            raise ModelError(
                f"the prior {quote(str(self.formula))} is {state} at {where}. To leave a part of "
                "the range out, multiply by an indicator such as (p < 0.5)."
            )
        if top == -np.inf:
            raise ModelError(
                f"the prior {quote(str(self.formula))} has no mass; it must be above 0 somewhere."
            )


def _parts_in(formula: Expression, name: str, parameters: Collection[str]) -> list[Expression]:
    """The largest parts of a formula that involve this parameter and no other."""
    used = set(names_in(formula)) & set(parameters)
    if name not in used or not isinstance(formula, Apply):
        return []
    if used == {name}:
        return [formula]
    return [part for operand in formula.operands for part in _parts_in(operand, name, parameters)]
