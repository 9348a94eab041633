"""What each kind of population offers: the groups' likelihood, and each group given the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.inference.methods.hierarchy.declaration import Declaration
from exactbayes.integration.kernels import OVERFLOWED, At, Estimate, Kernel
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array, Floats, Indices

_ROUNDING = 4e-16
# A group is given the hyperparameters only up to this log, so that their squares stay floats.
LARGEST_LOG = 150.0


class Groups(NamedTuple):
    """Two statistics of each group, which are 0 if it has no rows, and its row of the design.

    They are successes and failures, events and exposure, or a mean and its precision.
    """

    first: Floats
    second: Floats
    design: Floats

    def take(self, index: Array) -> "Groups":
        return Groups(*(x[index] for x in self))


class Given(ABC):
    """The groups at each of some values of the hyperparameters, which are the nodes."""

    @abstractmethod
    def posterior(self, groups: Groups, node: Indices) -> Distribution:
        """The two arguments broadcast, here and below."""

    def log_density(self, groups: Groups, node: Indices, x: Floats) -> Floats:
        return np.asarray(self.posterior(groups, node).log_density(x))

    def typical(self, groups: Groups, node: Indices, p: Floats) -> Floats:
        """Roughly the quantiles, on the scale of `log_density`."""
        return np.asarray(self.posterior(groups, node).icdf(p))

    def draw(self, groups: Groups, node: Indices, rng: np.random.Generator) -> Floats:
        return np.asarray(self.posterior(groups, node).sample(rng=rng))


class Default(NamedTuple):
    """The hyperprior that needs no choice.

    It is flat in the log of the variance of a typical group's own estimate, as the reference prior
    is. So precisely measured groups give a new group Student's prediction interval, where a prior
    that fell off at the scale of their errors would give one far too narrow.
    """

    text: str
    log_density: Callable[[At], Floats]
    gives_proper_posterior: bool = True


@dataclass(frozen=True, eq=False)
class Population(Kernel):
    """As a kernel, the likelihood of all the groups with each one's parameter integrated out."""

    declaration: Declaration
    # Those that have rows, and how many groups each stands for.
    groups: Groups
    copies: Floats | None

    @property
    @abstractmethod
    def spread(self) -> tuple[str, float, float] | None:
        """The unknown that sets the variance, the power of it that does, and the log of a floor.

        The floor is the part of a group's variance that is owed to the unknown location.
        """

    @abstractmethod
    def width(self, at: At) -> Floats:
        """Over how long a step of the other unknown, or of its log, a group's posterior changes."""

    @abstractmethod
    def given(self, at: At) -> Given:
        """The points are flat arrays."""

    @abstractmethod
    def default(self) -> Default: ...

    def log_default(self, at: At) -> Floats:
        return self.own_default.log_density(at)

    @cached_property
    def own_default(self) -> Default:
        return self.default()

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "own_default"}

    @abstractmethod
    def estimates(self, groups: Groups) -> tuple[Floats, Floats]:
        """What each group's own rows say, and how much data they are. That is 0 without rows."""

    def total(self, values: Array) -> float:
        return float(np.sum(values) if self.copies is None else values @ self.copies)

    @cached_property
    def count(self) -> float:
        return float(self.groups.first.size if self.copies is None else self.copies.sum())

    def typical(self, sizes: Floats) -> float:
        """The size of the group that a unit of the data is in, which tiny groups hardly move.

        One huge group says nothing of a spread, so it counts as no larger than the next.
        """
        is_alone = sizes.size > 1 and (self.copies is None or self.copies[sizes.argmax()] < 2)
        largest = np.partition(sizes, -2)[-2] if is_alone else sizes.max()
        shares = np.minimum(sizes / largest, 1)
        return float(largest * self.total(shares**2) / self.total(shares))


@dataclass(frozen=True)
class Factor(Kernel):
    """A smooth function, as a kernel."""

    function: Callable[[At], Floats]

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        log = self.function(at)
        return estimate(log, np.where(np.isfinite(log), 10 * (1 + np.abs(log)), 0))


def estimate(log: Floats, size: Floats) -> Estimate:
    """`size` is that of the terms of `log`. They are held at e⁶⁰⁰, which stands for an overflow."""
    if not np.count_nonzero(is_low := log < -1e250):
        return Estimate(log, _ROUNDING * size)
    return Estimate(
        np.where(is_low, OVERFLOWED, log), np.where(is_low, -OVERFLOWED, _ROUNDING * size)
    )


def log_complement(point: Point) -> Floats:
    return np.asarray(np.log((1 - point.origin) - point.offset))


def log_uniform_share(log_odds: Floats) -> Floats:
    """The log density of the log odds of a share that is uniform on (0, 1)."""
    return log_plateau(log_odds, 1.0, 1.0)


def log_plateau(log: Floats, low: float, high: float) -> Floats:
    """The log density of log x, which is flat between the two, for 1 / ((low + x) (high + x))."""
    return np.asarray(log - np.logaddexp(log, np.log(low)) - np.logaddexp(log, np.log(high)))
