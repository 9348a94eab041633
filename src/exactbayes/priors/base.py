"""What every update rule offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Batch, Shape
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import show_number
from exactbayes.formulas.log_terms import Term, Terms
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Statistics

_Statistics = TypeVar("_Statistics", bound=Statistics)


class Fault(NamedTuple):
    """One way for the mass to be infinite."""

    where: Array
    # The hyperparameter that is too small; a family knows what that means for its data. If there
    # is none, the symptom is the whole reason.
    short: str
    symptom: str


class Prior(ABC, Generic[_Statistics]):
    """A density over named parameters, with its update rule. A posterior is one too, batched."""

    route: ClassVar[str] = "closed form"
    # Whether `formula` can be read back as a prior.
    has_formula: ClassVar[bool] = True

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @property
    def positive_names(self) -> tuple[str, ...]:
        return self.names

    @abstractmethod
    def update(self, statistics: _Statistics) -> Self: ...

    @abstractmethod
    def faults(self) -> list[Fault]: ...

    @abstractmethod
    def marginals(self) -> dict[str, Distribution]:
        """Meaningless wherever there is a fault."""

    @abstractmethod
    def log_evidence(self, statistics: _Statistics) -> Array:
        """The log marginal likelihood, if this prior is proper."""

    @abstractmethod
    def with_log_density(self, terms: Terms) -> Self | None:
        """The member of the same family that has this log density, if there is one."""

    @abstractmethod
    def factors(self) -> list[str]:
        """The density as formulas to be multiplied; empty strings are skipped."""

    @abstractmethod
    def example(self) -> str:
        """How to write a proper member of the family."""

    def update_as_if(self, statistics: _Statistics, evidence: _Statistics) -> Self:
        """The posterior of rows with these statistics, if they said only what `evidence` says."""
        return self.update(evidence)

    def require_match(self, statistics: _Statistics) -> None:
        """Refuse statistics that this prior cannot describe, such as a label that it lacks."""

    def with_law(self, law: Batch) -> Self | None:
        """The member that is this distribution, for a rule that its log density cannot identify."""
        return None

    def mixture_of(self, laws: Sequence[Batch], weights: Array) -> Mixture:
        """A mixture of distributions that come from members of this family."""
        return Mixture(laws, weights)

    def remedy(self) -> str:
        """What would mend this posterior where it is improper."""
        return f"Add rows, or use a proper prior: {self.example()}."

    def components(self) -> dict[str, Distribution]:
        """The scalar marginals that a summary lists: each parameter, or each element of one."""
        return self.marginals()

    def component_names(self) -> tuple[str, ...]:
        return self.names

    def subject(self) -> str:
        """What `joint` is the distribution of."""
        return str(Name(self.names[0])) if len(self.names) == 1 else "(centre, variance)"

    def error(self) -> Array:
        """The estimated relative error of the mass and of any probability."""
        return np.where(self.is_proper(), 0.0, np.nan)[()]

    def joint(self) -> Batch:
        (marginal,) = self.marginals().values()
        return marginal

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        return {name: law.sample(shape, rng=rng) for name, law in self.marginals().items()}

    def is_proper(self) -> Any:
        first, *others = (fault.where for fault in self.faults())
        for where in others:
            first = first | where
        return np.logical_not(first)

    def formula(self) -> str:
        return " * ".join(filter(None, self.factors())) or "1"


@dataclass(frozen=True)
class ImproperPrior:
    """A prior with infinite mass. `fit` accepts it as it accepts its formula."""

    formula: str

    def __str__(self) -> str:
        return self.formula


def coefficients(terms: Terms, *wanted: Term) -> list[Fraction] | None:
    """The coefficient of each wanted term, or None if there is any other term."""
    if terms.keys() - set(wanted):
        return None
    return [terms.get(term, Fraction(0)) for term in wanted]


def show_power(base: object, exponent: float) -> str:
    """`base**exponent` as a factor of a formula."""
    if exponent == 0:
        return ""
    return str(base) if exponent == 1 else f"{base}**{show_number(exponent)}"


def show_exponential(coefficient: float, *factors: str) -> str:
    """`exp(coefficient * factors)` as a factor of a formula."""
    return f"exp({' * '.join([show_number(coefficient), *factors])})" if coefficient else ""
