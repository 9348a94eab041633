"""The rule for any prior with any likelihood: keep the statistics, and integrate when asked.

Every fit imports this module, so the integrator is imported only where it is used.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Shape
from exactbayes.errors import ModelError
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_terms import Terms
from exactbayes.formulas.separation import Separated
from exactbayes.formulas.tree import names_in
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import Fault, Prior
from exactbayes.statistics.summaries import Summaries

if TYPE_CHECKING:
    from exactbayes.priors.integrating.density import PriorDensity
    from exactbayes.priors.integrating.likelihood_kernel import Reading
    from exactbayes.quadrature.solution import Solution

MOST_GROUPS = 20_000


@dataclass(frozen=True)
class NumericalPrior(Prior[Summaries]):
    likelihood: Likelihood
    density: "PriorDensity"
    # The prior as the user would write it.
    text: str = field(compare=False)
    # None for the prior itself.
    statistics: Summaries | None = None

    route = "quadrature"

    @property
    def names(self) -> tuple[str, ...]:
        return self.likelihood.names

    @property
    def reading(self) -> "Reading":
        from exactbayes.priors.integrating.likelihood_kernel import read_likelihood

        return read_likelihood(self.likelihood)

    @property
    def form(self) -> Separated:
        return self.reading.form

    def update(self, statistics: Summaries) -> Self:
        if (groups := np.size(statistics.n)) > MOST_GROUPS:
            raise ModelError(
                f"there are {groups:,} groups, and quadrature takes at most {MOST_GROUPS:,} at a "
                "time. Use a conjugate prior, or fit the groups in batches."
            )
        return replace(self, statistics=statistics)

    @cached_property
    def solution(self) -> "Solution":
        from exactbayes.quadrature.nested import Problem
        from exactbayes.quadrature.solution import Solution
        from exactbayes.quadrature.stand_ins import solve

        axes, kernels, innermost = self.density.axes, self.density.kernels(), self.reading.innermost
        if self.statistics is None:
            return Solution(Problem(axes, kernels), 1, innermost)
        with np.errstate(all="ignore"):
            problem = Problem(axes, [self.reading.kernel(self.statistics), *kernels])
            return solve(problem, np.size(self.statistics.n), innermost)

    def _shaped(self, by_group: Array) -> Array:
        return by_group.reshape(np.shape(self.statistics.n) if self.statistics else ())[()]

    def is_proper(self) -> Any:
        if self.statistics is None and self.density.is_normalised:
            return np.True_
        return self._shaped(self.solution.is_proper)

    def faults(self) -> list[Fault]:
        reasons = self.solution.reasons()
        none = [Fault(self._shaped(np.zeros(self.solution.groups, bool)), "", "")]
        return [
            Fault(self._shaped(groups), "", reason) for reason, groups in reasons.items()
        ] or none

    def error(self) -> Array:
        return self._shaped(self.solution.error)

    def marginals(self) -> dict[str, Distribution]:
        from exactbayes.distributions.computed.direction import Direction
        from exactbayes.distributions.computed.integrated import Integrated

        member = self._shaped(self.solution.member)
        return {
            name: (Direction if name == self._free_direction else Integrated).of(
                self.solution.marginal(name), member
            )
            for name in self.names
        }

    @property
    def _free_direction(self) -> str | None:
        """An angle that the prior says nothing of, so that the circle may be cut anywhere."""
        name = self.likelihood.direction
        return None if name in (*self.density.laws, *names_in(self.density.formula)) else name

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        from exactbayes.distributions.computed.direction import Direction
        from exactbayes.quadrature.draws import joint_draws

        first = self.solution.best_marginal()
        marginals = self.marginals()
        full = marginals[first.names[0]].draw_shape(shape)
        owner = np.broadcast_to(self._shaped(self.solution.member), full).ravel()
        draws = joint_draws(first, owner, rng.random((len(self.names), math.prod(full))))
        shaped = {name: draws[name].reshape(full)[()] for name in self.names}
        angles = {name: law for name, law in marginals.items() if isinstance(law, Direction)}
        return shaped | {name: law.turned(shaped[name]) for name, law in angles.items()}

    def log_evidence(self, statistics: Summaries) -> Array:
        """Asked of the posterior, which has already integrated the numerator."""
        prior = replace(self, statistics=None)
        own = 0.0 if self.density.is_normalised else prior.solution.log_mass[0]
        return self._shaped(np.where(np.ravel(statistics.n) > 0, self.solution.log_mass - own, 0.0))

    def with_log_density(self, terms: Terms) -> None:
        return None

    def factors(self) -> list[str]:
        return [self.text]

    def example(self) -> str:
        return "a distribution for each parameter"
