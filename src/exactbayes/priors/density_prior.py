"""A prior of any shape, for which there is no update rule.

Every fit imports this module, so the integrator is imported only where it is used.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_form import log_name
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ImproperPrior, Prior

if TYPE_CHECKING:
    from exactbayes.integration.joint import Joint
    from exactbayes.priors.density import PriorDensity
    from exactbayes.priors.shapes import PriorShape


@dataclass(frozen=True)
class DensityPrior(Prior):
    density: "PriorDensity"
    # The prior as the user would write it.
    text: str = field(compare=False)
    # The parameter to integrate first, if the likelihood has one that enters simply.
    innermost: str | None = field(default=None, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.density.ranges)

    @cached_property
    def _integral(self) -> "Joint":
        from exactbayes.integration.joint import Joint
        from exactbayes.integration.problem import Problem

        return Joint(Problem(self.density.axes, self.density.kernels, 1), self.innermost)

    def is_proper(self) -> Any:
        return np.True_ if self.density.is_normalised else self._integral.is_proper[0]

    def log_mass(self) -> float:
        return 0.0 if self.density.is_normalised else float(self._integral.log_mass[0])

    def log_density(self, at: Mapping[str, Array]) -> Array:
        """As it is integrated, which is with no normalising constant."""
        values = {name: np.ravel(x) for name, x in at.items()}
        values |= {log_name(name): np.log(np.abs(x)) for name, x in values.items()}
        logs = [x(values) for x in self.density.functions]
        total = sum(logs, evaluate_in_logs(self.density.formula, values).log)
        shape = np.shape(at[self.names[0]])
        return np.broadcast_to(total, int(np.prod(shape))).astype(float).reshape(shape)

    def formula(self) -> str:
        return self.text or "1"

    def example(self) -> str:
        return "a distribution for each parameter"

    def described(self) -> str:
        if self.density.functions:
            return self.formula()
        try:
            return self._as_density(self.is_proper())
        except AccuracyError:
            return self._as_density(True)

    def as_argument(self, rule: str) -> Any:
        if (given := self.density.as_given()) is not None:
            return given
        if self.density.functions:
            return rule
        return self.formula() if self.is_proper() else ImproperPrior(self.formula())

    def shapes(self, statistics: Any, names: Sequence[str]) -> "dict[str, PriorShape | None]":
        return {name: self._shape(name) for name in names}

    def _shape(self, name: str) -> "PriorShape | None":
        from exactbayes.distributions.computed.integrated import Integrated
        from exactbayes.priors.density import NamedFactor
        from exactbayes.priors.shapes import PriorShape

        density = self.density
        if density.is_normalised:
            return PriorShape.of(density.dists[name])
        functions = [
            x for x in density.functions if not isinstance(x, NamedFactor) or x.name == name
        ]
        if (len(self.names) == 1 or all(isinstance(x, NamedFactor) for x in functions)) and (
            shape := PriorShape.of_factors(density.formula, functions, name, self.names)
        ):
            return shape
        if not self.is_proper():
            return None
        return PriorShape.of(
            Integrated.of(self._integral.marginals, self._integral.owners(name)[0])
        )
