"""The rule for the shares of several labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from exactbayes.distributions import Dirichlet, Distribution
from exactbayes.distributions.batch import Batch
from exactbayes.errors import DataError, ModelError, quote
from exactbayes.formulas.log_terms import Terms, log_of
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.simplex import log_dirichlet_ratio
from exactbayes.priors.base import ConjugatePrior, Fault, coefficients, show_power
from exactbayes.statistics import Term
from exactbayes.statistics.counts import Counts, positions, require_room, sorted_labels


@dataclass(frozen=True)
class DirichletPrior(ConjugatePrior[Counts]):
    """p has density ∝ Π pₖ^(alphaₖ − 1). Without `labels`, it takes those of the data."""

    name: str
    # One number for every label, a tuple with one for each, or after an update an array.
    alpha: Term
    labels: tuple[Any, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def _alpha(self) -> Array:
        """With the labels on the last axis, if they are known."""
        if self.labels is None or np.ndim(self.alpha):
            return np.asarray(self.alpha)
        return np.full(len(self.labels), self.alpha)

    def require_match(self, statistics: Counts) -> None:
        found = statistics.labels
        if self.labels is not None:
            positions(found, self.labels, "the prior")
        elif np.ndim(self.alpha) and len(self.alpha) != len(found):
            raise ModelError(
                f"the prior {self.joint()} has {len(self.alpha)} values, but the rows have "
                f"{len(found)} label{'s' * (len(found) != 1)}, {quote(list(found))}. Name the "
                "labels, as in 'Dirichlet(a=1, b=2)', or give one number for all."
            )
        require_room(np.size(statistics.n), len(self.labels or found))

    def over_range_of(self, other: ConjugatePrior[Any]) -> Self:
        return replace(self, labels=getattr(other.marginals()[self.name], "labels", None))

    def _aligned(self, statistics: Counts) -> tuple[Array, Counts]:
        self.require_match(statistics)
        statistics = statistics.over(self.labels or statistics.labels)
        return replace(self, labels=statistics.labels)._alpha, statistics

    def update(self, statistics: Counts) -> Self:
        alpha, statistics = self._aligned(statistics)
        return type(self)(self.name, alpha + statistics.counts, statistics.labels)

    def log_evidence(self, statistics: Counts) -> Array:
        alpha, statistics = self._aligned(statistics)
        if not statistics.labels:
            return np.zeros(np.shape(statistics.n))
        with np.errstate(all="ignore"):
            p, ratio = log_dirichlet_ratio(alpha, statistics.counts)
            return np.asarray(statistics.log_likelihood(p) + ratio)

    def faults(self) -> list[Fault]:
        empty = np.atleast_1d(self._alpha) <= 0
        if self.labels is None:
            return [Fault(empty.any(axis=-1), "a label", f"a share in {Name(self.name)} → 0")]
        if len(self.labels) < 2:
            seen = f"only the label {quote(self.labels[0])}" if self.labels else "no labels"
            reason = f"the rows have {seen}, and shares need at least two, seen or declared"
            return [Fault(np.ones(empty.shape[:-1], bool), "", reason)]
        lacking = np.flatnonzero(empty.reshape(-1, len(self.labels)).any(axis=0))
        # One fault is listed even if no group has it, since it gives the batch's shape.
        shown = {k: quote(self.labels[k]) for k in lacking.tolist() or [0]}
        return [Fault(empty[..., k], x, f"{Name(self.name)}[{x}] → 0") for k, x in shown.items()]

    def joint(self) -> Dirichlet:
        return Dirichlet.over(self.labels, self._alpha)

    def marginals(self) -> dict[str, Any]:
        return {self.name: self.joint()}

    def component_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}[{label}]" for label in self.labels or ()) or self.names

    def components(self) -> dict[str, Distribution]:
        return dict(zip(self.component_names(), self.joint().marginals(), strict=True))

    def stacked_components(self) -> Distribution:
        return self.joint()._elements()

    def with_log_density(self, terms: Terms) -> Self | None:
        """A power of p stands for that power of every share."""
        found = coefficients(terms, log_of(self.name))
        return None if found is None else replace(self, alpha=float(found[0] + 1))

    def with_dist(self, dist: Batch) -> Self | None:
        """The member that is `dist`. Labels that this one has are a model's count columns."""
        if not isinstance(dist, Dirichlet):
            return None
        if not dist.alpha.ndim:
            return replace(self, alpha=float(dist.alpha))
        if self.labels is not None and (
            dist.alpha.size != len(self.labels)
            or set(map(str, dist.labels or self.labels)) != set(self.labels)
        ):
            raise ModelError(
                f"the prior {dist} does not match the count columns {quote(list(self.labels))}. "
                "Give one value for each column, by name or in that order, or one number for all."
            )
        alpha, labels = dist.alpha, self.labels
        if dist.labels is not None:
            try:
                labels = labels or sorted_labels(dist.labels)
            except DataError as error:
                raise ModelError(f"in the prior, {error}") from None
            alpha = alpha[np.argsort(positions(dist.labels, labels, "the prior"))]
        values = tuple(alpha.tolist())
        is_even = labels is not None and len(set(values)) == 1
        return type(self)(self.name, values[0] if is_even else values, labels)

    def factors(self) -> list[str]:
        if not np.ndim(self.alpha):
            return [show_power(Name(self.name), self.alpha - 1)]
        labels = self.labels or range(len(self.alpha))
        return [
            show_power(f"{Name(self.name)}[{label!r}]", alpha - 1)
            for label, alpha in zip(labels, self.alpha, strict=True)
        ]

    def example(self) -> str:
        return "Dirichlet(1), or with every label named, as in Dirichlet(a=1, b=2)"
