"""A normal population of log odds or of log rates, which has no conjugate form.

Each group's evidence is the integral of a log-concave function. It is found by the trapezoid rule
in t, where u = mode + width · a · sinh(t / a), with an error near 1e-9. A likelihood with no events
is a step, which a wide population would leave too sharp for that rule. It is then integrated by
parts, as the step's slope times the population's tail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_ndtr, ndtri

from exactbayes.distributions import Distribution
from exactbayes.errors import DataError
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.hierarchy.conjugate_populations import VAGUENESS
from exactbayes.inference.methods.hierarchy.declaration import Link
from exactbayes.inference.methods.hierarchy.population import (
    Default,
    Given,
    Groups,
    Population,
    estimate,
    log_plateau,
    log_uniform_share,
)
from exactbayes.integration.kernels import At, Estimate
from exactbayes.numerics.arrays import Array, Floats, Indices, blocks, blockwise, choose
from exactbayes.numerics.special import LOG_TWO_PI

# Every distinct group takes an integral at each of some ten thousand points.
MOST_DISTINCT_GROUPS = 500
_RULE_ERROR = 1e-10
# Below the first a population is a point, and beyond the second no tail is followed.
_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD, _FARTHEST = -30.0, 110.0, 1e60
# A step is integrated by parts under a population that is wider than this.
_WIDE = 1.0
# A group narrower than this is close to normal, since its curvature changes over a distance of 1.
_NARROW = 0.25
_MOST_STEPS = 60
# The default falls off quickly above this variance of the groups' log odds or log rates. Groups
# with no events would not rule out a population piled up at both ends.
_WIDEST_VARIANCE = 9.0


def _rule(step: float, stretch: float, count: int) -> tuple[Floats, Floats]:
    t = np.arange(-count, count + 1) * (step / stretch)
    return stretch * np.sinh(t), step * np.cosh(t)


_SHORT_RULE, _LONG_RULE = _rule(0.7, 12.0, 11), _rule(0.25, 4.0, 44)


def _cumulant(link: Link, u: Array) -> Array:
    """The log likelihood is events · u − size · this."""
    return (
        np.exp(np.minimum(u, 600))
        if link == "log"
        else np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u)))
    )


def _slopes(link: Link, u: Array) -> tuple[Array, Array]:
    mean = np.exp(np.minimum(u, 600)) if link == "log" else expit(u)
    return mean, mean if link == "log" else mean * expit(-u)


def _peak(
    link: Link,
    events: Array,
    size: Array,
    start: Array,
    prior: Callable[[Array], tuple[Array, Array]],
) -> tuple[Array, Array]:
    """The mode and the width, by Newton's method. `prior` gives its log's slope and curvature.

    Uphill the likelihood steepens exponentially, so a step that way is shortened to its log.
    """
    u = start
    for _ in range(_MOST_STEPS):
        (mean, variance), (slope, curvature) = _slopes(link, u), prior(u)
        curvature = curvature + size * variance
        step = (events - size * mean + slope) / curvature
        if not np.any(step * step * curvature > 1e-4):
            break
        is_inward = (step * u < 0) if link == "logit" else (step > 0)
        room = np.maximum(-np.abs(np.log(size)) - 2 + (np.abs(u) if link == "logit" else -u), 0)
        room = np.where(is_inward, room, np.where(size * variance < 0.1 * curvature, np.inf, 0))
        length = np.abs(step)
        u = u + np.sign(step) * np.where(length > room, room + np.log1p(length - room), length)
    return u + step, curvature**-0.5


def _own_peak(link: Link, events: Array, size: Array) -> tuple[Array, Array]:
    """The likelihood's peak and its curvature there, as if with half an event more."""
    if link == "log":
        return np.log((events + 0.5) / size), events + 0.5
    return np.log((events + 0.5) / (size - events + 0.5)), (events + 0.5) * (
        size - events + 0.5
    ) / (size + 1)


def peak(link: Link, events: Array, size: Array, mean: Array, spread: Array) -> tuple[Array, Array]:
    """Of the likelihood times the population's density."""
    precision, (own, weight) = spread**-2.0, _own_peak(link, events, size)
    start = np.where(size > 0, (own * weight + mean * precision) / (weight + precision), mean)
    # A likelihood that is level on one side leaves a population there where it is.
    start = np.where(events == 0, np.minimum(start, mean), start)
    start = np.where((events == size) & (link == "logit"), np.maximum(start, mean), start)
    return _peak(link, events, size, start, lambda u: ((mean - u) * precision, precision))


def log_evidence(link: Link, events: Array, size: Array, mean: Array, spread: Array) -> Floats:
    """Of exp(events · u − size · cumulant) under Normal(mean, spread), elementwise."""
    if link == "logit":  # By symmetry, events are the rarer outcome.
        mean, events = np.where(2 * events > size, -mean, mean), np.minimum(events, size - events)

    def summed(rule: tuple[Floats, Floats], width: Array, log: Callable[[Array], Array]) -> Array:
        logs = log(width[:, None] * rule[0])
        top = logs[:, rule[0].size // 2]
        return top + np.log(np.exp(np.minimum(logs - top[:, None], 600)) @ rule[1] * width)

    def directly(events: Array, size: Array, mean: Array, spread: Array) -> Array:
        def by(rule: tuple[Floats, Floats], width: Array, *arrays: Array) -> Array:
            centre, gap, events, size, spread = (x[:, None] for x in arrays)
            return summed(
                rule,
                width,
                lambda d: (
                    events * d - size * _cumulant(link, centre + d) - ((gap + d) / spread) ** 2 / 2
                ),
            )

        centre, width = peak(link, events, size, mean, spread)
        # Far from the data, the mode is a sum whose rounding may exceed the width.
        gap = np.where(width < 1e-12 * np.abs(centre), 0, centre - mean)
        found = choose(
            width < _NARROW,
            lambda *x: by(_SHORT_RULE, *x),
            lambda *x: by(_LONG_RULE, *x),
            *(width, centre, gap, events, size, spread),
        )
        return found + events * centre - np.log(spread) - LOG_TWO_PI / 2

    def by_parts(_: Array, size: Array, mean: Array, spread: Array) -> Array:
        def tail(u: Array) -> tuple[Array, Array]:
            z = ((u - mean) / spread).clip(-1e4, None)
            ratio = np.exp(-(z * z + LOG_TWO_PI) / 2 - log_ndtr(z))
            return ratio / spread, np.clip(ratio * (z + ratio), 0, 1) / spread**2

        total = size + (link == "logit")
        centre, width = _peak(link, 1.0, total, -np.log(size), tail)

        def log(d: Array) -> Array:
            u = centre[:, None] + d
            return (
                u
                - total[:, None] * _cumulant(link, u)
                + log_ndtr((u - mean[:, None]) / spread[:, None])
            )

        return summed(_LONG_RULE, width, log) + np.log(size)

    def of(*arrays: Array) -> Array:
        events, size, _, spread = flat = [x.ravel() for x in np.broadcast_arrays(*arrays)]
        found = choose((events == 0) & (spread > _WIDE), by_parts, directly, *flat)
        return np.where(size > 0, found, 0).reshape(np.broadcast(*arrays).shape)

    return np.asarray(blockwise(of, events, size, mean, spread, size=1 << 11))


@dataclass(frozen=True)
class Tilted(Given):
    """Densities are of the linked value u."""

    link: Link
    centre: Floats
    spread: Floats

    def arguments(self, groups: Groups, node: Indices) -> tuple[Array, Array, Array, Array]:
        events, other, design = groups
        mean = design[..., -1] + design[..., 0] * self.centre[node]
        return events, other + events * (self.link == "logit"), mean, self.spread[node]

    def log_joint(self, u: Array, events: Array, size: Array, mean: Array, spread: Array) -> Array:
        misfit = np.minimum(np.abs(u - mean) / spread, 1e140) ** 2 + LOG_TWO_PI
        return events * u - size * _cumulant(self.link, u) - misfit / 2 - np.log(spread)

    def log_density(self, groups: Groups, node: Indices, x: Floats) -> Floats:
        arguments = self.arguments(groups, node)
        return np.asarray(self.log_joint(x, *arguments) - log_evidence(self.link, *arguments))

    def typical(self, groups: Groups, node: Indices, p: Floats) -> Floats:
        centre, width = peak(self.link, *self.arguments(groups, node))
        return np.asarray(centre + np.minimum(width, 2) * ndtri(p))

    def posterior(self, groups: Groups, node: Indices) -> Distribution:
        from exactbayes.inference.methods.hierarchy.linked_marginals import Relinked

        arguments = np.broadcast_arrays(*self.arguments(groups, node))
        columns = [x.reshape(-1, 1) for x in arguments]
        member = np.arange(arguments[0].size).reshape(arguments[0].shape)
        return Relinked(self, columns, np.ones(1), "a group").batch(member)

    def draw(self, groups: Groups, node: Indices, rng: np.random.Generator) -> Floats:
        """By rejection: a log-concave density lies under its peak, and under any chord extended."""
        arguments = np.broadcast_arrays(*self.arguments(groups, node))
        drawn = np.empty(arguments[0].size)
        for block in blocks(drawn.size):
            own = [x.flat[block] for x in arguments]
            centre, width = peak(self.link, *own)
            top, sides = self.log_joint(centre, *own), np.array([[-1.0], [1.0]])
            reach = np.array([width, width])
            for _ in range(_MOST_STEPS):  # to where the density has fallen by about e
                fall = top - self.log_joint(centre + sides * reach, *own)
                if not (is_off := (fall < 0.3) | (fall > 8)).any():
                    break
                reach = reach * np.where(is_off, np.where(fall > 8, 0.55, 1.7), 1)
            fall = top - self.log_joint(centre + sides * reach, *own)
            fall = np.maximum(fall, 1e-3)
            masses, k = reach * (1 + np.exp(-fall) / fall), np.arange(centre.size)
            while k.size:
                side = (rng.random(k.size) * masses[:, k].sum(axis=0) > masses[0, k]).astype(
                    np.intp
                )
                step, drop = reach[side, k], fall[side, k]
                place = rng.random(k.size) * masses[side, k] / step
                place = np.where(place < 1, place, 1 + rng.standard_exponential(k.size) / drop)
                u = centre[k] + (2 * side - 1) * step * place
                ceiling = top[k] + 1e-3 - np.where(place < 1, 0, drop * place)
                drawn[block][k] = u
                log = self.log_joint(u, *(x[k] for x in own))
                k = k[log < ceiling - rng.standard_exponential(k.size)]
        return unlinked(self.link, drawn).reshape(arguments[0].shape)


def unlinked(link: Link, u: Array) -> Floats:
    return np.asarray(np.exp(u) if link == "log" else expit(u))


class LinkedPopulation(Population):
    """The design has the factor of the mean's one unknown, and then its known part."""

    @cached_property
    def _distinct(self) -> tuple[Groups, Floats]:
        table, which = np.unique(np.column_stack(self.groups), axis=0, return_inverse=True)
        if len(table) > MOST_DISTINCT_GROUPS:
            raise DataError(
                f"a population on the {self.declaration.link} scale takes at most "
                f"{MOST_DISTINCT_GROUPS} groups with different counts, and there are "
                f"{len(table):,}. Use prior='hierarchical', which has no limit."
            )
        counts = np.bincount(which.ravel(), self.copies).astype(np.float64)
        return Groups(table[:, 0], table[:, 1], table[:, 2:]), counts

    def _location(self, at: At) -> Floats:
        return next((at[x].value for x in self.declaration.coefficients), np.zeros(()))

    def given(self, at: At) -> Tilted:
        centre, log = np.broadcast_arrays(self._location(at), self.declaration.arguments[0].log(at))
        spread = np.exp(log.clip(_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD))
        return Tilted(
            self.declaration.link, centre.ravel().clip(-_FARTHEST, _FARTHEST), spread.ravel()
        )

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        given, (groups, counts) = self.given(at), self._distinct
        log, size = np.empty((2, given.centre.size))
        for k in blocks(log.size, (1 << 16) // counts.size):
            each = log_evidence(given.link, *given.arguments(groups, np.arange(log.size)[k, None]))
            log[k], size[k] = each @ counts, np.abs(each) @ counts
        is_known = (np.abs(self._location(at)) <= _FARTHEST) & (
            self.declaration.arguments[0].log(at) <= _MOST_LOG_SPREAD
        )
        log, noise = estimate(
            np.where(is_known, log.reshape(is_known.shape), np.nan),
            25 * size.reshape(is_known.shape),
        )
        return Estimate(log, noise + _RULE_ERROR * self.count)

    @cached_property
    def _pooled(self) -> tuple[float, float, float]:
        """The peak of all the groups together, its curvature, and a typical group's share of it."""
        sizes = self.estimates(self.groups)[1]
        centre, weight = _own_peak(
            self.declaration.link, self.total(self.groups.first), self.total(sizes)
        )
        return float(centre), float(weight), self.typical(sizes) / self.total(sizes)

    @cached_property
    def spread(self) -> tuple[str, float, float] | None:
        name, power = self.declaration.arguments[0].name, self.declaration.arguments[0].power
        floor = 1 / self._pooled[1] if self.declaration.coefficients else 1e-20
        return None if name is None else (name, 2 * power, float(np.log(floor)))

    def width(self, at: At) -> Floats:
        return np.asarray(self.given(at).spread / np.abs(self.groups.design[:, 0]).max())

    def hints(self, name: str) -> Floats:
        if name in self.declaration.coefficients:
            return np.add(self._pooled[0], [[-1.0, -0.3, 0, 0.3, 1]], dtype=np.float64)
        return np.asarray(np.power([[0.01, 0.1, 1]], 1 / self.declaration.arguments[0].power))

    def estimates(self, groups: Groups) -> tuple[Floats, Floats]:
        size = groups.second + groups.first * (self.declaration.link == "logit")
        return groups.first / size, size

    def default(self) -> Default:
        (centre, weight, share), between = self._pooled, self.declaration.arguments[0]
        variance, vague = min(1 / (weight * share), 1), 0.5 / (VAGUENESS * np.exp(centre))
        names, is_logit = self.declaration.coefficients, self.declaration.link == "logit"

        def log_density(at: At) -> Floats:
            mean = self._location(at)
            log = (
                log_uniform_share(mean) / 2
                if is_logit
                else mean / 2 - vague * _cumulant("log", mean)
            )
            if between.name:
                square = 2 * between.log(at)
                log = log + log_plateau(square, variance, _WIDEST_VARIANCE) - at[between.name].log
                log = log - np.logaddexp(square, np.log(_WIDEST_VARIANCE))
            return np.asarray(log)

        form = (
            "logistic({}) ~ Beta(0.5, 0.5)"
            if is_logit
            else f"exp({{}}) ~ Gamma(0.5, rate={vague:.6g})"
        )
        parts = [form.format(Name(x)) for x in names]
        if between.name:
            square = between._replace(power=2 * between.power)
            density = f"1/(({variance:.6g} + {square})*({_WIDEST_VARIANCE:g} + {square})**2)"
            parts.append(f"{square} with density proportional to {density}")
        return Default("; ".join(parts), log_density)
