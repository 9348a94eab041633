"""Groups whose parameter is a plain chance, rate or mean, with quick summaries of very many.

A chance or a rate is close to the conjugate posterior at the hyperparameters' means. The gap is a
smooth function of that one's shapes, and is interpolated. A mean is close to normal, so one step of
Halley's method finds a quantile.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit, logit, logsumexp, ndtr, ndtri

from exactbayes.inference.methods.hierarchy.compound import LEAST_LOG, NodeMixture, log_density_at
from exactbayes.inference.methods.hierarchy.conjugate_populations import Updated
from exactbayes.inference.methods.hierarchy.normal_population import Shrunk
from exactbayes.inference.methods.hierarchy.population import Groups
from exactbayes.integration.kernels import Estimate
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import BLOCK, Floats, Indices, blockwise
from exactbayes.numerics.patches import interpolated
from exactbayes.priors import BetaPrior

# Fitting the patches costs about as much as solving this many groups.
_FEWEST = 20_000
# A step of this many standard deviations leaves an error near its cube.
_SHORT_STEP = 3e-4


class PlainGroups(NodeMixture):
    def __init__(self, given: Updated, groups: Groups, weights: Floats, label: str) -> None:
        super().__init__(lambda k, node: given.posterior(groups.take(k), node), weights, label)
        self._given, self._groups, self._is_beta = given, groups, isinstance(given.rule, BetaPrior)
        self._centre = given.first @ weights, given.second @ weights
        # An exposure has units, so it is counted in expected events.
        self._unit = 1.0 if self._is_beta else self._centre[0] / self._centre[1]

    def estimate(self, member: Indices, point: Point) -> Estimate:
        is_beyond = (point.log < LEAST_LOG) | (self._is_beta & (point.value > 0.999))
        found = super().estimate(member, point)

        def beyond(member: Indices, *fields: Floats) -> Floats:
            parts = self.parts(member[:, None], self._nodes)
            logs = log_density_at(parts, Point(*(x[:, None] for x in fields)))
            return np.asarray(logsumexp(logs, axis=1, b=self.weights))

        if (k := np.flatnonzero(is_beyond)).size:
            found.log[k] = blockwise(beyond, member[k], *point.take(k), size=64)
            found.noise[k] = 1e-14 * np.abs(found.log[k]) + 1e-10
        return found

    def _shapes(self, member: Indices) -> tuple[Floats, Floats]:
        first, second = self._centre
        return first + self._groups.first[member], (
            second + self._groups.second[member]
        ) * self._unit

    def _interpolated(
        self, exact: Callable[[NodeMixture, Floats, Floats], Sequence[Floats]], a: Floats, b: Floats
    ) -> tuple[Floats, ...]:
        def at(a: Floats, b: Floats) -> tuple[Floats, ...]:
            a, b = np.broadcast_arrays(a, b)
            # A patch may reach below every group's shapes, but no node's shapes may reach 0.
            first = np.maximum(a.ravel() - self._centre[0], -self._given.first.min() / 2)
            second = np.maximum(
                b.ravel() / self._unit - self._centre[1], -self._given.second.min() / 2
            )
            groups = Groups(first, second, np.zeros((a.size, 0)))
            mixture = NodeMixture(
                lambda k, node: self._given.posterior(groups.take(k), node), self.weights, ""
            )
            return tuple(x.reshape(a.shape) for x in exact(mixture, a.ravel(), b.ravel()))

        return interpolated(at, (a, b))

    def _gap(self, x: Floats, a: Floats, b: Floats) -> Floats:
        return np.asarray((logit(x) if self._is_beta else np.log(x / self._unit)) - np.log(a / b))

    def _value(self, gap: Floats, a: Floats, b: Floats) -> Floats:
        return np.asarray(
            expit(gap + np.log(a / b)) if self._is_beta else np.exp(gap) * (self._unit * a / b)
        )

    def _sd(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(
            np.sqrt(a * b / (a + b + 1)) / (a + b) if self._is_beta else np.sqrt(a) * self._unit / b
        )

    def summaries(self, tails: Sequence[tuple[bool, float]], member: Indices) -> Sequence[Floats]:
        if member.size < _FEWEST:
            return super().summaries(tails, member)

        def exact(mixture: NodeMixture, a: Floats, b: Floats) -> list[Floats]:
            return [self._gap(x, a, b) for x in mixture.summaries(tails, np.arange(a.size))]

        shapes = self._shapes(member)
        return [self._value(x, *shapes) for x in self._interpolated(exact, *shapes)]

    def moments(self, member: Indices) -> Sequence[Floats]:
        if member.size < _FEWEST:
            return super().moments(member)

        def exact(mixture: NodeMixture, a: Floats, b: Floats) -> list[Floats]:
            mean, sd = mixture.moments(np.arange(a.size))
            return [self._gap(mean, a, b), np.log(sd / self._sd(a, b))]

        mean, sd = self._interpolated(exact, *(shapes := self._shapes(member)))
        return self._value(mean, *shapes), np.exp(sd) * self._sd(*shapes)


class NormalGroups(NodeMixture):
    """Very many have only a few nodes, which go on the first axis to keep NumPy's loops long."""

    def __init__(self, given: Shrunk, groups: Groups, weights: Floats, label: str) -> None:
        super().__init__(lambda k, node: given.posterior(groups.take(k), node), weights, label)
        self._given, self._groups = given, groups

    def _by_node(self, member: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """The mean and the sd, and at each node the mean's offset and the variance."""
        is_run = member.size and np.all(np.diff(member) == 1)  # A slice copies nothing.
        groups = self._groups.take(slice(member[0], member[-1] + 1) if is_run else member)
        centres, variances = self._given.normals(groups, self._nodes[:, None])
        centres -= (mean := self.weights @ centres)
        return mean, np.sqrt(self.weights @ (variances + centres**2)), centres, variances

    def moments(self, member: Indices) -> Sequence[Floats]:
        size = BLOCK // 2 // self.weights.size + 1
        return tuple(blockwise(lambda k: self._by_node(k)[:2], member, size=size))

    def summaries(self, tails: Sequence[tuple[bool, float]], member: Indices) -> Sequence[Floats]:
        if member.size < _FEWEST:
            return super().summaries(tails, member)

        def stepped(member: Indices) -> tuple[Floats, ...]:
            mean, sd, centres, variances = self._by_node(member)
            scales, found = 1 / np.sqrt(variances), []
            for upper, p in tails:
                sign, start = -1 if upper else 1, ndtri(p)
                z = (start * sd - sign * centres) * scales
                density = self.weights @ (np.exp(z * z / -2) * scales) * sd / np.sqrt(2 * np.pi)
                step = (p - self.weights @ ndtr(z)) / density
                x = mean + sign * sd * (start + step * (1 + start / 2 * step))
                found.append(np.where(np.abs(step) < _SHORT_STEP, x, np.nan))
            return tuple(found)

        found = blockwise(stepped, member, size=BLOCK // 2 // self.weights.size + 1)
        for tail, values in zip(tails, found, strict=True):
            if (k := np.flatnonzero(np.isnan(values))).size:
                (values[k],) = super().summaries([tail], member[k])
        return list(found)
