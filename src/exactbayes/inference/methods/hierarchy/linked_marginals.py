"""Groups under a population on the logit or log scale: integrated there, and reported back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from exactbayes.inference.methods.hierarchy.compound import Members
from exactbayes.inference.methods.hierarchy.linked_population import (
    Tilted,
    log_evidence,
    peak,
    unlinked,
)
from exactbayes.inference.methods.hierarchy.population import estimate, log_complement
from exactbayes.integration.adaptive import WEIGHTS
from exactbayes.integration.kernels import At, Estimate, Kernel
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import BLOCK, Array, Flags, Floats, Indices, blockwise

_STEPS = np.array([-2.0, -1, 0, 1, 2])


@dataclass(frozen=True, eq=False)
class _Mixed(Kernel):
    """`arguments` have a row for each member, and a column for each node or one for all."""

    given: Tilted
    arguments: Sequence[Floats]
    weights: Floats

    @cached_property
    def _log_weights(self) -> Floats:
        return np.asarray(np.log(self.weights) - log_evidence(self.given.link, *self.arguments))

    def log_density(self, member: Indices, u: Floats) -> Floats:
        def of(member: Indices, u: Floats) -> Floats:
            logs = self.given.log_joint(u[:, None], *(x[member] for x in self.arguments))
            logs += self._log_weights[member]
            top = logs.max(axis=1)
            return np.asarray(top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))

        return np.asarray(blockwise(of, member, u, size=BLOCK // self.weights.size + 1))

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        u, member = np.broadcast_arrays(at["u"].value, group[:, None])
        return self.estimate(member, u)

    def estimate(self, member: Indices, u: Floats) -> Estimate:
        log = self.log_density(member.ravel(), u.ravel()).reshape(u.shape)
        size = np.abs(log) + np.abs(self._log_weights[member, self.weights.argmax()])
        return estimate(np.where(np.abs(u) < 1e100, log, np.nan), 3 * (size + 1))

    def hints(self, name: str) -> Floats:
        heaviest = (x[:, self.weights.argmax() % x.shape[1], None] for x in self.arguments)
        centre, width = peak(self.given.link, *heaviest)
        return np.asarray(centre + np.minimum(width, 1) * _STEPS)


class Relinked(Members):
    def __init__(
        self, given: Tilted, arguments: Sequence[Floats], weights: Floats, label: str
    ) -> None:
        self._kernel, self._link, self.label = _Mixed(given, arguments, weights), given.link, label
        self.support = (0.0, np.inf if given.link == "log" else 1.0)
        every = np.arange(len(arguments[0]))
        problem = Problem({"u": Axis(-np.inf, np.inf)}, [self._kernel], every.size)
        self._marginals = Marginals(problem, [Sections(("u",), {}, every)], label)

    def _linked(self, x: Floats) -> Floats:
        x = np.clip(x, *self.support)
        return np.asarray(np.log(x) if self._link == "log" else logit(x))

    def log_density(self, member: Indices, x: Floats) -> Floats:
        u = self._linked(x)
        stretch = np.log(x) + (np.log1p(-x) if self._link == "logit" else 0)
        return np.where(np.isfinite(u), self._kernel.log_density(member, u) - stretch, -np.inf)

    def estimate(self, member: Indices, point: Point) -> Estimate:
        rest = log_complement(point) if self._link == "logit" else 0
        log, noise = self._kernel.estimate(member, point.log - rest)
        return Estimate(log - point.log - rest, noise + 1e-15 * np.abs(point.log))

    def tail(self, upper: bool, member: Indices, x: Floats) -> Floats:
        return self._marginals.tail(upper, member, self._linked(x))

    def quantile(self, upper: Flags, member: Indices, p: Floats) -> Floats:
        return unlinked(self._link, self._marginals.quantile(upper, member, p))

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        table = self._marginals.table
        owner, point, _ = table.nodes()
        mass, x = np.exp(table.logs) * WEIGHTS, unlinked(self._link, np.minimum(point.value, 300))
        mean: Array = np.bincount(owner, np.sum(mass * x, axis=1), table.owners)
        squares = np.sum(mass * (x - mean[owner, None]) ** 2, axis=1)
        return mean, np.sqrt(np.bincount(owner, squares, table.owners))

    def moments(self, member: Indices) -> tuple[Floats, Floats]:
        self._marginals.require(member)
        return self._moments[0][member], self._moments[1][member]
