"""The one or two random variables that a formula depends on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from exactbayes.distributions import Distribution, LogGamma, LogitBeta, Normal, StudentT
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.formulas.tree import Apply, Expression, Name, substitute
from exactbayes.integration.cubature import Cubature
from exactbayes.integration.draws import joint_draws
from exactbayes.integration.joint import Joint
from exactbayes.integration.kernels import OVERFLOWED, At, Estimate, Kernel
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices
from exactbayes.priors.density import log_density_estimate

_HINT_PROBABILITIES = np.array([0.16, 0.5, 0.84])
# The rule reaches 95 widths, which takes in the long tail of the log of a gamma of shape ½.
_STEPS, _STEP, _STRETCH = np.arange(-38, 39), 0.33, 3.0
# Nearer than this share of an end's own size, floats no longer hold the distance to it.
_NEAREST = 1e-7


def members(dist: Distribution, group: Indices) -> Distribution:
    """A distribution that has no batch stands for every group."""
    return dist._at(group) if dist.batch_shape else dist


class Variables(ABC):
    """The last name is the inner one, which is integrated in closed form given the outer one."""

    names: tuple[str, ...]

    @abstractmethod
    def first(self, group: Indices) -> Distribution:
        """The marginal distribution of the first name."""

    @abstractmethod
    def second(self, group: Indices, x: Floats) -> Distribution:
        """The distribution of the second name where the first is x. The arrays are flat."""

    @abstractmethod
    def swapped(self) -> "Variables":
        """With the other name inner."""

    @abstractmethod
    def draws(self, group: Indices, rng: np.random.Generator) -> Mapping[str, Floats]:
        """One joint draw for each entry."""

    @abstractmethod
    def nodes(self, group: Indices) -> Callable[[bool], Cubature] | None:
        """Two rules, in the names of `density`, if they are at hand. They may cover more groups."""

    @abstractmethod
    def log_mass(self, group: Indices) -> Floats:
        """Of `density`."""

    @property
    @abstractmethod
    def density(self) -> Problem:
        """It may be of more names than these. Its axes are in the order to integrate them in."""

    def narrowed(self, group: Indices) -> tuple["Variables", Indices]:
        """Variables that cover at least these groups, and the groups' places among theirs."""
        return self, group

    def in_density(self, formula: Expression) -> Expression:
        """The formula in the names that `density` has."""
        return formula


@dataclass(frozen=True, eq=False)
class Independent(Variables):
    dists: Mapping[str, Distribution]
    groups: int

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.dists)

    def first(self, group: Indices) -> Distribution:
        return members(self.dists[self.names[0]], group)

    def second(self, group: Indices, x: Floats) -> Distribution:
        return members(self.dists[self.names[1]], group)

    def narrowed(self, group: Indices) -> tuple[Variables, Indices]:
        dists = {name: members(x, group) for name, x in self.dists.items()}
        return Independent(dists, group.size), np.arange(group.size)

    def swapped(self) -> Variables:
        return Independent(dict(reversed(list(self.dists.items()))), self.groups)

    def draws(self, group: Indices, rng: np.random.Generator) -> dict[str, Floats]:
        return {name: members(x, group)._draw(rng, group.shape) for name, x in self.dists.items()}

    def nodes(self, group: Indices) -> Callable[[bool], Cubature] | None:
        if all(map(_is_smooth, self.dists.values())):
            return partial(self._product_rule, group)
        return None

    def _product_rule(self, group: Indices, is_second: bool) -> Cubature:
        """The trapezoid rule in t, with the variable at centre + width · a · sinh(t / a)."""
        t, at, log = (_STEPS + is_second / 2) * _STEP / _STRETCH, {}, np.zeros(())
        for (name, dist), own in zip(
            self.dists.items(), np.meshgrid(*[t] * len(self.dists)), strict=True
        ):
            whole = self.density.layout(name).whole.take(group[:, None])
            lower, centre, upper = whole.position(self.density.layout(name).hints[group]).T[
                ..., None
            ]
            if _is_log(dist):
                x = centre + (upper - lower) / 2 * _STRETCH * np.sinh(own.ravel())
                at[name] = Point(np.exp(x), x, 0 * x, np.exp(x))
            else:
                x = whole.centre + whole.unit * _STRETCH * np.sinh(own.ravel())
                at[name] = Point.at(x)
            log = log + members(dist, group[:, None])._log_density(x) + np.log(np.cosh(own.ravel()))
        log = log - log.max(axis=1, keepdims=True)
        # Whatever their weight, the last nodes mark the edge, and must add nothing.
        is_covered = log[:, _is_outermost(len(self.dists))].max(axis=1, keepdims=True) < -32
        flat = {name: Point(*map(np.ravel, x)) for name, x in at.items()}
        return Cubature(group.repeat(log.shape[1]), flat, np.where(is_covered, log, np.nan).ravel())

    def log_mass(self, group: Indices) -> Floats:
        return np.zeros(group.size)

    @cached_property
    def density(self) -> Problem:
        axes = {
            name: Axis(0.0, np.inf) if _is_log(dist) else Axis(*dist.support())
            for name, dist in self.dists.items()
        }
        return Problem(axes, [_Factor(*x) for x in self.dists.items()], self.groups)

    def in_density(self, formula: Expression) -> Expression:
        logs = {name: Apply("log", (Name(name),)) for name, x in self.dists.items() if _is_log(x)}
        return substitute(formula, logs)


def _is_outermost(dimensions: int) -> Flags:
    return np.asarray(np.abs(np.meshgrid(*[_STEPS] * dimensions)).max(axis=0).ravel() == _STEPS[-1])


def _is_smooth(dist: Distribution) -> bool:
    """Whether its density is analytic on the whole line, with one peak."""
    return isinstance(dist, LogGamma | LogitBeta | Normal | StudentT)


def _is_log(dist: Distribution) -> bool:
    """The integrator is given the exponential of these, since it judges tails that are powers."""
    return isinstance(dist, LogGamma | LogitBeta)


@dataclass(frozen=True, eq=False)
class _Factor(Kernel):
    name: str
    dist: Distribution

    def involves(self, name: str) -> bool:
        return name == self.name

    def is_smooth_in(self, name: str) -> bool:
        return name != self.name or _is_smooth(self.dist)

    def hints(self, name: str) -> Floats:
        if name != self.name:
            return super().hints(name)
        places: Floats = self.dist.icdf(_HINT_PROBABILITIES[:, None]).T
        return np.exp(places) if _is_log(self.dist) else places

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        point = at[self.name]
        if _is_log(self.dist):
            log = members(self.dist, group[:, None])._log_density(point.log)
            log = np.fmax(log, OVERFLOWED) - point.log
            return Estimate(
                log, np.where(log > OVERFLOWED, 1e-15, 1) * (np.abs(log) + np.abs(point.log))
            )
        x, by_point = np.broadcast_arrays(point.value, group[:, None])
        log, noise = log_density_estimate(members(self.dist, by_point.ravel()), x.ravel())
        least, most = members(self.dist, by_point).support()
        is_lost = (np.abs(point.offset) < _NEAREST * np.abs(x)) | (np.abs(point.log) > 700)
        is_lost &= (point.origin == least) | (point.origin == most)
        return Estimate(np.where(is_lost, np.nan, log.reshape(x.shape)), noise.reshape(x.shape))


@dataclass(frozen=True, eq=False)
class OfJoint(Variables):
    """Some of the parameters of a posterior by quadrature."""

    joint: Joint
    names: tuple[str, ...]

    def first(self, group: Indices) -> Distribution:
        return Integrated.of(self.joint.marginals, self.joint.owners(self.names[0])[group])

    def second(self, group: Indices, x: Floats) -> Distribution:
        outer, inner = self.names
        names = (inner, *(name for name in self.joint.names if name not in self.names))
        conditionals = Shallow(self.joint.problem, [Sections(names, {outer: Point.at(x)}, group)])
        return Integrated.of(conditionals, np.arange(group.size))

    def swapped(self) -> Variables:
        return OfJoint(self.joint, self.names[::-1])

    def draws(self, group: Indices, rng: np.random.Generator) -> dict[str, Floats]:
        uniforms = rng.random((len(self.joint.names), group.size))
        return joint_draws(self.joint.marginals, self.joint.best_order, group, uniforms)

    def nodes(self, group: Indices) -> Callable[[bool], Cubature]:
        return self.joint.cubature

    def log_mass(self, group: Indices) -> Floats:
        return self.joint.inner_log_mass[group]

    @cached_property
    def density(self) -> Problem:
        problem = self.joint.problem
        axes = {name: problem.axes[name] for name in self.joint.names}
        return Problem(axes, problem.kernels, problem.groups, searched_like=problem)


class Shallow(Marginals):
    """For far tails that are only ever added to larger ones, so are not worth a deeper table."""

    @property
    def _deep(self) -> Marginals:
        return self

    def quantile(self, upper: Flags, owner: Indices, p: Floats) -> Floats:
        return super().quantile(upper, owner, np.where(p > 0, np.maximum(p, 1e-16), 0))

    def log_density(self, owner: Indices, x: Floats) -> Floats:
        return np.fmax(self._tabulated(owner, x), -np.inf)
