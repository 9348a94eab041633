"""Distributions that are averaged over the posterior of the hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import entr, expit

from exactbayes.distributions import Beta, Gamma
from exactbayes.distributions.base import (
    Continuous,
    Counting,
    Distribution,
    Interval,
    Tail,
    side_by_side,
)
from exactbayes.distributions.computed.integrated import Integrated, on_flat
from exactbayes.distributions.counts.discrete import tail_reaches
from exactbayes.errors import AccuracyError, ModelError
from exactbayes.inference.methods.hierarchy.population import estimate, log_complement
from exactbayes.integration.kernels import At, Estimate, Kernel
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.integration.transforms import Point, Transform
from exactbayes.numerics.arrays import BLOCK, Array, Flags, Floats, Indices, blockwise, choose
from exactbayes.numerics.domains import COUNT, Domain
from exactbayes.numerics.roots import first_integer, solve_increasing
from exactbayes.priors.hierarchical import NewGroup

if TYPE_CHECKING:
    from exactbayes.inference.methods.hierarchy.far_tails import FarTails

# The mean and the standard deviation of some members, given the ones that the nodes make.
Mending = Callable[[Indices, Floats, Floats], tuple[Floats, Floats]]

_HINTS = np.array([1e-4, 0.1, 0.5, 0.9, 1 - 1e-4])
# On a scale that is a log, the last floats lie this far out.
LAST, LAST_BELOW_ONE = 700.0, 36.0
# Newton's method stops at a step of 3e-8 times this, in standard deviations, and squares that.
_SETTLED = 100.0
_MOST_COUNTS = 1_000_000
LEAST_LOG = -575.0


def log_density_at(parts: Any, point: Point) -> Floats:
    """Nearer to an end than floats reach, where tiny shapes put mass, a density is a power."""
    if not isinstance(parts, Beta | Gamma):
        return np.asarray(parts._log_density(point.value))
    log_gap = point.log
    if isinstance(parts, Beta):  # Near 1 it is mirrored, since floats are finer near 0.
        is_upper = point.value > 0.5
        log_gap, (a, b) = np.where(is_upper, log_complement(point), log_gap), (parts.a, parts.b)
        parts = Beta.unchecked(np.where(is_upper, b, a), np.where(is_upper, a, b))
    shape, near = (
        parts.a if isinstance(parts, Beta) else parts.shape,
        np.maximum(log_gap, LEAST_LOG),
    )
    return np.asarray(parts.logpdf(np.exp(near)) + (shape - 1) * (log_gap - near))


class Members(ABC):
    """Some distributions, by number. Methods take flat arrays."""

    label: str
    support: tuple[float, float]
    is_count = False
    # A finite sum over nodes is wrong where a moment is infinite or nearly so. This corrects it.
    mended: Mending | None = None
    # For members whose far tails come from the hyperparameters' own, which the nodes cut short.
    far: "FarTails | None" = None

    @abstractmethod
    def log_density(self, member: Indices, x: Floats) -> Floats: ...

    @abstractmethod
    def tail(self, upper: bool, member: Indices, x: Floats) -> Floats: ...

    @abstractmethod
    def quantile(self, upper: Flags, member: Indices, p: Floats) -> Floats:
        """For tail probabilities above 0 and up to ½."""

    @abstractmethod
    def moments(self, member: Indices) -> Sequence[Floats]: ...

    def estimate(self, member: Indices, point: Point) -> Estimate:
        """The log density, for the integrator. It is unknown where floats cannot hold the point."""
        log, (low, high) = self.log_density(member, point.value), self.support
        is_known = (point.value > low) & (point.value < high) & np.isfinite(log)
        rounding = np.abs(point.origin / point.offset) if low > -np.inf else 0
        return estimate(np.where(is_known, log, np.nan), 25 * (1 + np.abs(log)) + rounding)

    def draw(self, member: Indices, rng: np.random.Generator) -> Floats:
        u = rng.random(member.size)
        return self.quantile(u > 0.5, member, np.maximum(np.minimum(u, 1 - u), 2.0**-53))

    def summaries(self, tails: Sequence[tuple[bool, float]], member: Indices) -> Sequence[Floats]:
        """The same few quantiles of every member."""
        upper, p = (np.repeat(x, member.size) for x in zip(*tails, strict=True))
        return list(self.quantile(upper, np.tile(member, len(tails)), p).reshape(len(tails), -1))

    def batch(self, member: Array) -> "Compound":
        dist = (CountCompound if self.is_count else ContinuousCompound).unchecked(member)
        vars(dist)["_members"] = self
        return dist


class NodeMixture(Members):
    """`parts(member, node)` is a member's distribution at a node, for indices that broadcast.

    Members are taken a few at a time, so that they are never all held with all of the nodes.
    """

    def __init__(
        self, parts: Callable[[Indices, Indices], Distribution], weights: Floats, label: str
    ) -> None:
        self.parts, self.weights, self.label = parts, weights, label
        self._nodes, self._heaviest = np.arange(weights.size), weights.argmax()
        with np.errstate(all="ignore"):
            example = parts(np.zeros(1, np.intp), np.array(self._heaviest))
        self.is_count = isinstance(example, Counting)
        self.support = tuple(float(x[0]) for x in example.support())  # type: ignore[assignment]

    def _in_blocks(self, function: Callable[..., Any], member: Indices, *values: Floats) -> Any:
        def of(member: Indices, *values: Floats) -> Any:
            return function(self.parts(member[:, None], self._nodes), *values)

        return blockwise(of, member, *values, size=BLOCK // self.weights.size + 1)

    def _log_density(self, parts: Distribution, x: Floats) -> Floats:
        logs = parts._log_density(np.broadcast_to(x[:, None], parts.batch_shape))
        top = logs.max(axis=1)
        total: Floats = top + np.log(np.exp(logs - top[:, None]) @ self.weights)
        return np.where(np.isinf(top), top, total)

    def _tail(self, upper: bool, parts: Distribution, x: Floats) -> Floats:
        tails = parts._tail(upper, np.broadcast_to(x[:, None], parts.batch_shape))
        return np.where(tails.min(axis=1) == 1, 1, np.minimum(tails @ self.weights, 1))

    def _moments(self, parts: Distribution) -> tuple[Floats, Floats]:
        means = np.broadcast_to(parts._mean(), parts.batch_shape)
        mean = means @ self.weights
        variance = (parts._standard_deviation() ** 2 + (means - mean[:, None]) ** 2) @ self.weights
        return mean, np.where(np.isfinite(mean), np.sqrt(variance), np.abs(mean))

    def log_density(self, member: Indices, x: Floats) -> Floats:
        return np.asarray(self._in_blocks(self._log_density, member, x))

    def tail(self, upper: bool, member: Indices, x: Floats) -> Floats:
        return np.asarray(self._in_blocks(partial(self._tail, upper), member, x))

    def moments(self, member: Indices) -> Sequence[Floats]:
        return tuple(self._in_blocks(self._moments, member))

    def draw(self, member: Indices, rng: np.random.Generator) -> Floats:
        node = rng.choice(self.weights.size, member.size, p=self.weights)
        return np.asarray(self.parts(member, node).sample(rng=rng))

    def quantile(self, upper: Flags, member: Indices, p: Floats) -> Floats:
        solve = self._count_quantile if self.is_count else self._quantile
        sides = (partial(self._in_blocks, partial(solve, x)) for x in (True, False))
        return np.asarray(choose(upper, next(sides), next(sides), member, p))

    def _count_quantile(self, upper: bool, parts: Distribution, p: Floats) -> Floats:
        central = parts._at((slice(None), self._heaviest))

        def reached(x: Floats, k: Indices) -> Array:
            return tail_reaches(upper, self._tail(upper, parts._at(k), x), p[k])

        guess = central._quantile(upper, p)
        return np.asarray(first_integer(reached, guess, *central.support(), np.arange(p.size)))

    def _quantile(self, upper: bool, parts: Distribution, p: Floats) -> Floats:
        """Newton's method on the log of the tail, on a line that has no ends."""
        central, (low, high) = parts._at((slice(None), self._heaviest)), self.support
        own, centre, unit = (
            central._quantile(upper, p),
            central._mean(),
            central._standard_deviation(),
        )
        mean, sd = self._moments(parts)
        # The heaviest node's quantile is moved to the mixture's mean and spread, if those are near.
        start = mean + (own - centre) * (sd / unit)
        start = np.where((sd < 2 * unit) & (start > low) & (start < high), start, own)
        line = Transform(np.full(p.size, low), np.full(p.size, high), centre, unit)
        ends = -LAST, LAST if high == np.inf else LAST_BELOW_ONE
        u = np.nan_to_num(line.position(start)).clip(*ends)
        scale = _SETTLED * np.fmin(unit * np.exp(-line.log_jacobian(u)), 1).clip(1e-13)
        # Under a population with tiny shapes, a quantile may be nearer to an end than floats are.
        is_open = np.ones(p.size, bool)
        if (k := np.flatnonzero(~(sd < mean - low) | ~(sd < high - mean))).size:
            for sign, end in zip((-1, 1), ends, strict=True):
                tail = self._tail(
                    upper, parts._at(k), line.take(k).point(np.full(k.size, end)).value
                )
                beyond = k[(tail >= p[k]) if (sign > 0) == upper else (tail <= p[k])]
                u[beyond], is_open[beyond] = sign * np.inf, False

        def mismatch(u: Floats, k: Indices) -> tuple[Floats, Floats]:
            point, log_stretch = line.take(k).point_and_jacobian(u)
            some = parts if k.size == p.size else parts._at(k)
            tail = self._tail(upper, some, point.value)
            slope = np.exp(self._log_density(some, point.value) + log_stretch - np.log(tail))
            return np.log(p[k] / tail if upper else tail / p[k]), slope

        if (k := np.flatnonzero(is_open)).size:
            u[k] = solve_increasing(mismatch, u[k], scale[k], k, bounds=ends)
        return np.where(np.isinf(u), np.where(u > 0, high, low), line.point(u).value)


class Compound(Distribution):
    """`member` says which of some `Members` each element of the batch is."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT}
    member: Array
    _members: Members

    def _with(self, values: Iterable[Array]) -> Self:
        return self._members.batch(*values)  # type: ignore[return-value]

    @property
    def _number(self) -> Indices:
        return np.asarray(self.member, np.intp)

    def _log_density(self, x: Array) -> Array:
        return on_flat(self._members.log_density, self._number, x)

    def _tail(self, upper: bool, x: Array) -> Array:
        return on_flat(partial(self._members.tail, upper), self._number, x)

    def _quantile(self, upper: bool, p: Array) -> Array:
        side, member, tail, low, high = np.broadcast_arrays(
            (p > 0.5) != upper, self._number, np.minimum(p, 1 - p), *self._support()
        )
        found = np.where(side, high, low).astype(np.float64)
        if (is_inside := tail > 0).any():
            found[is_inside] = self._members.quantile(
                side[is_inside], member[is_inside], tail[is_inside]
            )
        return found

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        if not (self.member.size and all(p.ndim == 0 and 0 < p < 1 for _, p in tails)):
            return super()._quantiles(tails)
        sides = [(bool(p > 0.5) != upper, float(min(p, 1 - p))) for upper, p in tails]
        with np.errstate(all="ignore"):
            return tuple(x[()] for x in self._once_each(partial(self._members.summaries, sides)))

    def _once_each(self, function: Callable[[Indices], Sequence[Floats]]) -> list[Array]:
        """Groups with the same counts are the same member."""
        is_used = np.bincount(self._number.ravel()) > 0
        place = (np.cumsum(is_used) - 1)[self._number]
        return [np.asarray(x[place]) for x in function(np.flatnonzero(is_used))]

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._members.draw(np.broadcast_to(self._number, shape).ravel(), rng).reshape(shape)

    @cached_property
    @np.errstate(all="ignore")
    def _moments(self) -> list[Array]:
        def of(member: Indices) -> Sequence[Floats]:
            found, mended = self._members.moments(member), self._members.mended
            return mended(member, *found) if mended else found

        return self._once_each(of) if self.member.size else [np.empty(self.batch_shape)] * 2

    def _mean(self) -> Array:
        return self._moments[0].copy()

    def _standard_deviation(self) -> Array:
        return self._moments[1].copy()

    def mean(self) -> Any:
        return self._mean()[()]

    def standard_deviation(self) -> Any:
        return self._standard_deviation()[()]

    def landmarks(self) -> Array:
        """Quadrature cuts a prior at these, and a cut right beside a pole would spoil it."""
        (low, high), points = self._members.support, self.icdf(_HINTS)
        gaps = np.minimum(points - low, high - points)
        return np.unique(points[gaps >= 1e-3 * gaps[_HINTS.size // 2]])

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Its members hold functions, so it is pickled as the way to it."""
        from exactbayes.inference.methods.hierarchy.views import at_origin

        if self.origin is None or not isinstance(self.origin.name, str | NewGroup):
            raise ModelError(f"{self!r} cannot be pickled. Pickle the posterior that it is from.")
        return at_origin, (self.origin,)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self._members is getattr(other, "_members", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self._members))

    def __repr__(self) -> str:
        batch = f", a batch of shape {self.batch_shape}" if self.batch_shape else ""
        return f"<the distribution of {self._members.label}, over the population{batch}>"


@dataclass(frozen=True, eq=False)
class _Density(Kernel):
    name: str
    dist: "ContinuousCompound"

    def involves(self, name: str) -> bool:
        return name == self.name

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        return self.dist._with([self.dist.member[group, None]]).estimate_at(at[self.name])

    @cached_property
    def _hints(self) -> Floats:
        return np.asarray(self.dist[:, None].icdf(_HINTS))

    def hints(self, name: str) -> Floats:
        return self._hints if name == self.name else super().hints(name)


class ContinuousCompound(Compound, Continuous):
    def _support(self) -> tuple[float, float]:
        return self._members.support

    def estimate_at(self, point: Point) -> Estimate:
        """Internal: the log density at points that floats may not tell from an end."""
        *fields, member = np.broadcast_arrays(*point, self._number)
        found = self._members.estimate(member.ravel(), Point(*map(np.ravel, fields)))
        return Estimate(*(x.reshape(member.shape) for x in found))

    def with_far_tails(self, exact: bool) -> Distribution:
        return self if (far := self._members.far) is None else far.version(self, exact)

    def problem(self, name: str) -> Problem:
        """With a group for each element of the batch."""
        flat = self._with([np.ravel(self.member)])
        return Problem({name: Axis(*self._support())}, [_Density(name, flat)], self.member.size)

    def _integrated(self) -> Integrated:
        """For what needs a search of the density."""
        every = np.arange(self.member.size)
        marginals = Marginals(self.problem("x"), [Sections(("x",), {}, every)], self._members.label)
        return Integrated.of(marginals, every.reshape(self.batch_shape))

    def _mode(self) -> Array:
        return self._integrated()._mode()

    def _entropy(self) -> Array:
        return self._integrated()._entropy()

    def _densest(self, level: Array) -> list[Interval]:
        try:
            return self._integrated()._densest(level)
        except AccuracyError:
            # With no events anywhere, mass lies nearer to an end than any integral reaches.
            (low, high), level = self._support(), level + np.zeros(self.batch_shape)
            lower, upper = self.interval(0.998)
            shares = expit(np.linspace(-20, 20, 41)).reshape(-1, *[1] * level.ndim)
            logs = self.log_density(lower + (upper - lower) * shares)
            falls, rises = (np.all(sign * logs[1:] <= sign * logs[:-1], axis=0) for sign in (1, -1))
            if not np.all(falls | rises):
                raise
            return [
                (np.where(falls, low, self.iccdf(level)), np.where(falls, self.icdf(level), high))
            ]


class CountCompound(Compound, Counting):
    def _support(self) -> tuple[Array, Array]:
        assert isinstance(self._members, NodeMixture)
        return self._members.parts(self._number, np.zeros((), np.intp)).support()

    def _masses(self, member: Array, tail: float) -> tuple[Floats, Floats]:
        """One member's counts, out to this tail on each side, and their probabilities."""
        lower, upper = (dist := self._with([member])).interval(1 - 2 * tail)
        if upper - lower > _MOST_COUNTS:
            raise AccuracyError(
                f"{self._members.label} ranges over more than {_MOST_COUNTS:,} counts, which are "
                "too many to search. Use its median and an equal-tailed interval."
            )
        return (counts := np.arange(lower, upper + 1)), dist.pmf(counts)

    def _mode(self) -> Array:
        each = (self._masses(k, 1e-4) for k in np.ravel(self.member))
        return np.reshape([counts[mass.argmax()] for counts, mass in each], self.batch_shape)

    def _entropy(self) -> Array:
        each = (self._masses(k, 1e-11)[1] for k in np.ravel(self.member))
        return np.reshape([entr(mass).sum() for mass in each], self.batch_shape)

    def _densest(self, level: Array) -> list[Interval]:
        member, level = np.broadcast_arrays(self.member, level)
        found = []
        for k, share in zip(member.flat, level.flat, strict=True):
            counts, mass = self._masses(k, (1 - share) / 100)
            order = np.argsort(-mass, kind="stable")
            kept = np.sort(counts[order[: np.searchsorted(np.cumsum(mass[order]), share) + 1]])
            runs = np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
            found.append([(run[0], run[-1]) for run in runs])
        return side_by_side(found, level.shape)
