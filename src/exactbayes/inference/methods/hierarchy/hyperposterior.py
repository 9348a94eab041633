"""The posterior of all that the groups share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.hierarchy.hyperprior import Hyperprior
from exactbayes.inference.methods.hierarchy.nodes import Fineness, node_rules, too_fine
from exactbayes.inference.methods.hierarchy.normal_population import NormalPopulation, Shrunk
from exactbayes.inference.methods.hierarchy.population import (
    LARGEST_LOG,
    Factor,
    Given,
    Groups,
    Population,
)
from exactbayes.integration.draws import joint_draws
from exactbayes.integration.joint import Joint
from exactbayes.integration.kernels import At, Kernel
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Axis, Problem, Sections
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Floats, Indices

# The error allowed in each cell of a rule for the groups, and of one that also follows far tails.
_BULK, _TAILS = 1e-10, 1e-18
# A rule is refined until the next gives the same densities to within `_AGREEMENT`. If none does,
# the finest is used while its error is at most `_LARGEST_ERROR`.
_AGREEMENT, _LARGEST_ERROR = 4e-9, 1e-5
_FINER, _MOST_REFINEMENTS = 1.4, 5
# Further, in the log of the variance, than any mass lies.
_EVEN = 1000.0
_TINY, _LEAST_LOG = 1e-6, -3000.0
_PROBES = np.array([0.03, 0.35, 0.9])


class Rule(NamedTuple):
    given: Given
    weights: Floats
    error: float = 0.0


@dataclass(frozen=True, eq=False)
class Hyperposterior:
    population: Population
    # None for the default.
    prior: Hyperprior | None
    names: tuple[str, ...]

    @cached_property
    @np.errstate(all="ignore")
    def problem(self) -> Problem:
        population, ranges = self.population, self.population.declaration.ranges
        if self.prior is None:
            axes = {name: Axis(*ranges[name][:2]) for name in self.names}
            return Problem(axes, [population, Factor(population.log_default)], 1)
        density = self.prior.integrated.density
        kernels: list[Kernel] = [population, *density.kernels]
        if self.prior.has_jeffreys:
            assert isinstance(population, NormalPopulation)
            kernels.append(Factor(population.log_jeffreys))
        return Problem(density.axes, kernels, 1)

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.problem, self._order[-1])

    @property
    @np.errstate(all="ignore")
    def _order(self) -> tuple[str, ...]:
        spread = self.population.spread
        return tuple(sorted(self.names, key=lambda x: not spread or x != spread[0]))

    @property
    def _is_surely_proper(self) -> bool:
        """The likelihood is bounded, unless the rows' own spread is unknown."""
        if self.population.declaration.shared:
            return False
        if self.prior is None:
            return (
                bool(self.population.spread) and self.population.own_default.gives_proper_posterior
            )
        return self.prior.integrated.density.is_normalised and not self.prior.has_jeffreys

    @cached_property
    def is_proper(self) -> bool:
        return self._is_surely_proper or bool(self.joint.is_proper[0])

    @cached_property
    def _outer(self) -> tuple[Marginals, int]:
        """The integral with the spread outermost. One order is enough where propriety is known."""
        if self._is_surely_proper:
            marginals, owner = (
                Marginals(self.problem, [Sections(self._order, {}, np.zeros(1, np.intp))]),
                0,
            )
        else:
            marginals, owner = self.joint.marginals, int(self.joint.owners(self._order[0])[0])
        marginals.require(np.array([owner]))
        return marginals, owner

    @property
    def log_mass(self) -> float:
        marginals, owner = self._outer
        return float(marginals.integral.log_mass[owner])

    def log_prior_mass(self) -> float:
        if self.prior is not None:
            return self.prior.integrated.log_mass()
        alone = replace(self.problem, kernels=self.problem.kernels[1:])
        return float(Joint(alone, self._order[-1]).log_mass[0])

    @property
    def integration_error(self) -> float:
        marginals, owner = self._outer
        return float(marginals.error[owner])

    @np.errstate(all="ignore")
    def rules(self, *finenesses: Fineness) -> list[Rule]:
        found = node_rules(self.population, *self._outer, list(finenesses))
        return [Rule(self.population.given(x.at), x.weights) for x in found]

    @cached_property
    @np.errstate(all="ignore")
    def _checked(self) -> tuple[Rule, float]:
        """The coarsest rule that a finer one agrees with, on some unlike groups and a new one."""
        groups = self.population.groups
        estimates, sizes = self.population.estimates(groups)
        chosen = np.unique([f(x) for x in (estimates, sizes) for f in (np.argmin, np.argmax)])
        probes = groups.take(np.append(chosen, chosen[0])[:, None, None])
        probes.first[-1] = probes.second[-1] = 0
        rules = self.rules(Fineness(1.0, _BULK), Fineness(_FINER, _BULK))
        x = rules[0].given.typical(probes, np.array(rules[0].weights.argmax()), _PROBES[:, None])

        def densities(rule: Rule) -> Floats:
            logs = rule.given.log_density(probes, np.arange(rule.weights.size), x)
            return np.asarray(np.exp(logs) @ rule.weights)

        found = [densities(x) for x in rules]
        for step in range(_MOST_REFINEMENTS + 1):
            # A probe that has underflowed to an end of the range says nothing.
            error = float(np.nanmax(np.abs(found[step] / found[step + 1] - 1), initial=0))
            if error < _AGREEMENT + 4 * self.integration_error:
                return rules[step]._replace(error=error), _FINER**step
            if step < _MOST_REFINEMENTS:
                try:
                    rules += self.rules(Fineness(_FINER ** (step + 2), _BULK))
                except AccuracyError:
                    break
                found.append(densities(rules[-1]))
        if error > _LARGEST_ERROR:
            raise too_fine()
        return rules[-1]._replace(error=error), _FINER ** (len(rules) - 1)

    @property
    def rule(self) -> Rule:
        return self._checked[0]

    @cached_property
    def rule_for_tails(self) -> Rule:
        """For distributions that are as wide as the population, and may serve as priors."""
        fineness = Fineness(self._checked[1], _TAILS)
        if isinstance(self.population, NormalPopulation):
            # Its tail at each distance comes from the spreads of that size alone.
            fineness = fineness._replace(reach=_EVEN)
        try:
            return self.rules(fineness)[0]
        except AccuracyError:  # The tolerance alone adds more nodes than a step of fineness does.
            return self.rules(fineness._replace(density=fineness.density / _FINER))[0]

    @cached_property
    def least_shapes(self) -> Given:
        """At the two corners of the range where a beta or a gamma has its heaviest tails."""
        mean = self.population.declaration.beta_mean
        corners = {
            name: np.clip([_TINY, 1 - _TINY if name == mean else _TINY], axis.low, axis.high)
            for name, axis in self.problem.axes.items()
        }
        return self.population.given({name: Point.at(x) for name, x in corners.items()})

    def _times(self, log_function: Callable[[Given, Indices, At], Floats]) -> Problem:
        """The density times a function of the nodes, which is also given their flat points."""
        ranges = self.population.declaration.ranges

        def log(at: At) -> Floats:
            fields = np.broadcast_arrays(*(x for point in at.values() for x in point))
            flat = {
                name: Point(*map(np.ravel, fields[4 * k : 4 * k + 4])) for k, name in enumerate(at)
            }
            own = {name: flat[name] for name in self.names}
            logs = log_function(self.population.given(own), np.arange(fields[0].size), flat)
            for name, point in own.items():
                distance = np.abs(point.log) if ranges[name].lower == 0 else point.log
                logs = np.where(distance < 0.7 * LARGEST_LOG, logs, np.nan)
            return logs.reshape(fields[0].shape)

        kernels = [*self.problem.kernels, Factor(log)]
        return replace(self.problem, kernels=kernels, searched_like=self.problem)

    @np.errstate(all="ignore")
    def log_average(
        self, log_function: Callable[[Given, Indices, Point], Floats], x: Point
    ) -> Floats:
        """Of a function of the nodes and of each x, however small. NaN where it is uncertain."""

        def log(given: Given, node: Indices, at: At) -> Floats:
            # Raising what is as good as 0 leaves the tails those of the posterior, which are known.
            return np.maximum(log_function(given, node, at[""]), _LEAST_LOG)

        problem = self._times(log)
        found = Marginals(problem, [Sections(self._order, {"": x}, np.zeros(x.log.size, np.intp))])
        logs = found.integral.log_mass - self.log_mass
        return np.where(found.is_certain & (logs > _LEAST_LOG + 50), logs, np.nan)

    @np.errstate(all="ignore")
    def expectation(self, log_function: Callable[[Given, np.ndarray], Floats]) -> float:
        """Of a function of the nodes that may grow without bound. It is ∞ if that is so."""
        problem = self._times(lambda given, node, _: log_function(given, node))
        joint = Joint(problem, self._order[-1])
        return (
            float(np.exp(joint.inner_log_mass[0] - self.log_mass)) if joint.is_proper[0] else np.inf
        )

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> tuple[dict[str, Floats], Given]:
        """Joint draws of the shared unknowns, and the groups given each."""
        marginals, owner = self._outer
        drawn = joint_draws(
            marginals, owner, np.zeros(count, np.intp), rng.random((len(self.names), count))
        )
        given = self.population.given({name: Point.at(x) for name, x in drawn.items()})
        if isinstance(given, Shrunk):
            given = given.held_at(
                np.arange(count), rng.standard_normal((count, given.root.shape[-1]))
            )
            drawn = (
                dict(
                    zip(
                        self.population.declaration.coefficients, given.centre.T.copy(), strict=True
                    )
                )
                | drawn
            )
        return {name: drawn[name] for name in self.population.declaration.ranges}, given


def no_rows(design: Floats) -> Groups:
    return Groups(np.zeros(design.shape[:-1]), np.zeros(design.shape[:-1]), design)
