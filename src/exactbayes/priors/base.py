"""What every prior offers, and what a conjugate one adds: its update rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Batch, Shape
from exactbayes.errors import show_number
from exactbayes.formulas.log_terms import Term, Terms
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.statistics import Statistics

if TYPE_CHECKING:
    from exactbayes.priors.shapes import PriorShape

_Statistics = TypeVar("_Statistics", bound=Statistics)


class Fault(NamedTuple):
    """One way for the mass to be infinite."""

    where: Array
    # The hyperparameter that is too small; a family knows what that means for its data. If there
    # is none, the symptom is the whole reason.
    short: str
    symptom: str


class Prior(ABC):
    """A density over named parameters, up to a constant. It may be improper."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def is_proper(self) -> Any: ...

    @abstractmethod
    def formula(self) -> str: ...

    @abstractmethod
    def example(self) -> str:
        """How to write a proper prior of the same kind."""

    @abstractmethod
    def described(self) -> str:
        """In a few words, for `describe`."""

    @abstractmethod
    def as_argument(self, rule: str) -> Any:
        """In a form that `fit` accepts. `rule` names the rule that chose it, if one did."""

    @abstractmethod
    def shapes(self, statistics: Any, names: Sequence[str]) -> "dict[str, PriorShape | None]":
        """None for a parameter with no marginal, since an improper prior ties it to another."""

    def why_no_evidence(self) -> str:
        return f"the prior {self.formula()} is improper, so its constant is arbitrary"

    def remedy(self) -> str:
        """What would mend an improper posterior."""
        return f"Add rows, or use a proper prior: {self.example()}."

    def _as_density(self, is_proper: bool) -> str:
        return f"density proportional to {self.formula()}{'' if is_proper else ' (improper)'}"


class ConjugatePrior(Prior, Generic[_Statistics]):
    """A member of a conjugate family, with its update rule. Its posterior is one too, batched."""

    is_exact: ClassVar[bool] = True
    # Whether `formula` can be read back as a prior.
    has_formula: ClassVar[bool] = True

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

    def update_as_if(self, statistics: _Statistics, evidence: _Statistics) -> Self:
        """The posterior of rows with these statistics, if they said only what `evidence` says."""
        return self.update(evidence)

    def over_range_of(self, other: "ConjugatePrior[Any]") -> Self:
        """This prior, with any labels that it leaves open taken from a posterior."""
        return self

    def require_match(self, statistics: _Statistics) -> None:
        """Refuse statistics that this prior cannot describe, such as a label that it lacks."""

    def with_dist(self, dist: Batch) -> Self | None:
        """The member that is this distribution, for a rule that its log density cannot identify."""
        return None

    def described(self) -> str:
        return f"{self.subject()} ~ {self.joint()}" if self.is_proper() else self._as_density(False)

    def as_argument(self, rule: str) -> Any:
        if rule and not self.has_formula:
            return rule
        return self.joint() if self.is_proper() else ImproperPrior(self.formula())

    def shapes(self, statistics: Any, names: Sequence[str]) -> "dict[str, PriorShape | None]":
        from exactbayes.priors.shapes import PriorShape

        if self.is_proper():
            # No rows change nothing, but they bring the labels and sizes that a prior leaves open.
            with np.errstate(all="ignore"):
                dists = self.update(statistics.scaled(0.0)).components()
            return {name: PriorShape.of(dists[name]) for name in names}
        if not set(names) <= set(self.names):
            return dict.fromkeys(names)
        formula = parse_formula(self.formula())
        return {name: PriorShape.of_factors(formula, [], name, self.names) for name in names}

    def components(self) -> dict[str, Distribution]:
        """The scalar marginals that a summary lists: each parameter, or each element of one."""
        return self.marginals()

    def stacked_components(self) -> Distribution | None:
        """The same along a last batch axis, where they are of one kind and may be thousands."""
        return None

    def component_names(self) -> tuple[str, ...]:
        return self.names

    def subject(self) -> str:
        """What `joint` is the distribution of."""
        return str(Name(self.names[0])) if len(self.names) == 1 else "(centre, variance)"

    def joint(self) -> Batch:
        (marginal,) = self.marginals().values()
        return marginal

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        return {name: dist.sample(shape, rng=rng) for name, dist in self.marginals().items()}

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
