"""A method turns a prior and statistics into a solution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from exactbayes.data.totals import Totals
from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Shape
from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.families.base import Values
from exactbayes.formulas.tree import Expression
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.parsing.specification import Choice
from exactbayes.statistics import Statistics
from exactbayes.statistics.base import Reducer

# The error allowed in any probability, where three or more unknowns are integrated.
TOLERANCE = 1e-3
_TOLERANCES = 1e-6, 0.05


def require_tolerance(given: object) -> None:
    least, most = _TOLERANCES
    if not (isinstance(given, float | np.floating) and least <= given <= most):
        raise ModelError(
            f"tolerance = {quote(given)}; it must be a number from {least:g} to {most:g}. It is "
            f"the error allowed in any probability, and {TOLERANCE:g} by default."
        )


class Solution(ABC):
    """The posterior of each group. Arrays and batches have the groups' shape, which may be ()."""

    # Whether the groups' parameters depend on each other, so that marginals do not tell all.
    ties_groups = False

    @abstractmethod
    def is_proper(self) -> Any: ...

    @abstractmethod
    def reasons(self) -> list[tuple[Array, str]]:
        """Why the mass is infinite, each with the groups that it fits, best first."""

    @abstractmethod
    def remedy(self) -> str: ...

    @abstractmethod
    def error(self) -> Array:
        """The estimated relative error of the evidence, and the error of any probability."""

    @abstractmethod
    def marginals(self) -> dict[str, Any]:
        """By parameter. Meaningless for a group that is improper."""

    @abstractmethod
    def component_names(self) -> tuple[str, ...]:
        """The scalars that a summary lists: each parameter, or each element of one."""

    def components(self) -> dict[str, Distribution]:
        return self.marginals()

    def stacked_components(self) -> Distribution | None:
        """The same along a last batch axis, where they are of one kind and may be thousands."""
        return None

    @abstractmethod
    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        """Independent joint draws."""

    def draws_in(self, group: Array, rng: np.random.Generator) -> dict[str, Array]:
        """A joint draw from each of the groups at these places, which may repeat."""
        order = np.argsort(group, kind="stable")
        rank = np.empty(group.size, np.intp)
        rank[order] = np.arange(group.size) - np.searchsorted(group[order], group[order])
        return {name: x[rank, group] for name, x in self.sample(int(rank.max()) + 1, rng).items()}

    def component_draws(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """The same, with each element of a parameter by itself."""
        axes, found = 1 + np.ndim(self.is_proper()), {}
        for name, x in self.sample(count, rng).items():
            if x.ndim == axes:
                found[name] = x
            else:
                elements = np.moveaxis(x.reshape(*x.shape[:axes], -1), -1, 0)
                found |= zip(self.element_names(name, x.ndim - axes), elements, strict=True)
        return found

    def element_names(self, parameter: str, rank: int) -> list[str]:
        """Row by row. Of a matrix, only the diagonal is among the components."""
        own = [x for x in self.component_names() if x.startswith(f"{parameter}[")]
        if rank == 1:
            return own
        pairs = (x[len(parameter) + 1 : -1] for x in own)
        labels = [x[: len(x) // 2] for x in pairs]
        return [f"{parameter}[{a},{b}]" for a in labels for b in labels]

    @abstractmethod
    def log_evidence(self) -> Array:
        """Only under a proper prior. It is not finite where the posterior is improper."""

    @abstractmethod
    def predictive(self, values: Values) -> Distribution:
        """Of a new row with these known values."""

    def of_formula(self, formula: Expression) -> Distribution | None:
        """The distribution of a formula of the components, if this method has a way of its own."""
        return None

    def log_density_at(self, name: str, value: float) -> Array | None:
        """A marginal's, if the marginal itself cannot be trusted for it far out in a tail."""
        return None

    def difference(self, first: int, second: int, label: str) -> Distribution | None:
        """Of the only component in two groups that are tied, if this method has a way to it."""
        return None

    def likelihood_over_posterior(self) -> tuple[dict[str, Array], Array]:
        """A point, and the log ratio there. Times the prior, it is the evidence (Chib, 1995)."""
        raise ModelError("this model has a Bayes factor only under proper priors. Give it those.")

    def centre(self) -> dict[str, Array]:
        """A point amid the mass, by component. It is NaN for a group that is improper."""
        is_proper = np.asarray(self.is_proper())
        found = {name: np.full(is_proper.shape, np.nan) for name in self.component_names()}
        for name, x in self.components().items() if is_proper.any() else ():
            found[name][is_proper] = (x if is_proper.all() else x[is_proper]).median()
        return found

    def through_rule(self, distribution: Callable[[Any], Distribution]) -> Distribution:
        """A distribution that follows from the hyperparameters of a conjugate posterior."""
        raise ModelError("this needs a conjugate prior. Leave the prior out, or name a parameter.")


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """One way to a posterior, for one model and prior."""

    family: Family
    prior: Prior
    choice: Choice
    tolerance: float = field(default=TOLERANCE, kw_only=True)

    @property
    @abstractmethod
    def route(self) -> str:
        """Its name, for people."""

    @property
    @abstractmethod
    def reducer(self) -> Reducer: ...

    @abstractmethod
    def solve(self, statistics: Any, evidence: Any = None) -> Solution:
        """With `evidence`, the rows are taken to say only what those other statistics say."""

    @abstractmethod
    def with_weak_prior(self, statistics: Statistics) -> "Method":
        """The same method under the family's default prior; itself, if it has no other."""

    @property
    def is_quick(self) -> bool:
        """Whether solving every group costs little more than reading their statistics."""
        return False

    @property
    def pools_groups(self) -> bool:
        """Whether each group's posterior draws on the others' rows."""
        return False

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        """The unknowns of the groups' population."""
        return ()

    @property
    def traits(self) -> tuple[Expression, ...]:
        """Formulas of columns that it needs one value of for each group."""
        return ()

    @property
    def shared(self) -> object | None:
        """What the groups have in common, if that makes their posteriors depend on each other."""
        return None

    def require_whole(self) -> None:
        """Refuse to change or save a view of a larger posterior."""
        return

    @property
    def caution(self) -> str:
        return ""

    @property
    def conjugate_prior(self) -> ConjugatePrior[Any] | None:
        """For checks that need its prior predictive in closed form."""
        return None

    def with_former_statistics(self) -> "Method":
        """The same, on the statistics that version 0.2 kept."""
        return self

    def with_tolerance(self, tolerance: float) -> Self:
        return self if tolerance == self.tolerance else replace(self, tolerance=tolerance)

    def by_quadrature(self) -> "Method":
        """The same model and prior, without the closed form."""
        return self

    def route_line(self, solution: Solution) -> str:
        return self.route

    def require_groups(self, by: tuple[str, ...], spare_columns: list[str]) -> None:
        """Refuse a grouping that this method cannot use, before any row is read."""
        return

    def fitted_to(self, totals: Totals) -> Self:
        """The method for these rows. It refuses rows that its prior cannot describe."""
        return self

    def for_groups(self, groups: Array) -> "Method":
        """For the statistics of just the groups at these places."""
        return self

    def for_one_group(self, group: int) -> "Method":
        return self
