"""The rule for a mixture of conjugate priors: update each, and reweight it by its evidence."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from exactbayes.distributions.batch import Batch, Shape
from exactbayes.distributions.mixtures.mixture import Mixture, pick, picked
from exactbayes.formulas.log_terms import Terms
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior, Fault
from exactbayes.statistics import Statistics, Term


@dataclass(frozen=True)
class MixturePrior(ConjugatePrior[Statistics]):
    """Every member is proper, so the posterior is too."""

    members: tuple[ConjugatePrior[Any], ...]
    weights: tuple[Term, ...]
    log_weights: tuple[Term, ...]

    @classmethod
    def of(cls, members: list[ConjugatePrior[Any] | None], like: Mixture) -> Self | None:
        """None unless every member is conjugate and proper."""
        proper = [x for x in members if x is not None and x.is_proper()]
        weights = tuple(like.weights), tuple(like.log_weights)
        return cls(tuple(proper), *weights) if len(proper) == len(members) else None

    def require_match(self, statistics: Statistics) -> None:
        for member in self.members:
            member.require_match(statistics)

    @property
    def names(self) -> tuple[str, ...]:
        return self.members[0].names

    def component_names(self) -> tuple[str, ...]:
        return self.members[0].component_names()

    def subject(self) -> str:
        return self.members[0].subject()

    def mixed(self, dists: Iterable[Batch]) -> Any:
        """A mixture of one distribution for each member."""
        weights = (np.stack(x, axis=-1) for x in (self.weights, self.log_weights))
        return Mixture.with_shares(list(dists), *weights)

    def _log_shares(self, statistics: Statistics) -> Array:
        pairs = zip(self.log_weights, self.members, strict=True)
        return np.array([w + member.log_evidence(statistics) for w, member in pairs])

    def update(self, statistics: Statistics) -> Self:
        return self.update_as_if(statistics, statistics)

    def update_as_if(self, statistics: Statistics, evidence: Statistics) -> Self:
        members = tuple(member.update_as_if(statistics, evidence) for member in self.members)
        logs = self._log_shares(evidence)
        return type(self)(members, tuple(softmax(logs, axis=0)), tuple(log_softmax(logs, axis=0)))

    def log_evidence(self, statistics: Statistics) -> Array:
        return np.asarray(logsumexp(self._log_shares(statistics), axis=0))

    def faults(self) -> list[Fault]:
        return self.members[0].faults()

    def _mixed_by_name(self, each: list[dict[str, Any]]) -> dict[str, Any]:
        return {name: self.mixed(dists[name] for dists in each) for name in each[0]}

    def marginals(self) -> dict[str, Any]:
        return self._mixed_by_name([member.marginals() for member in self.members])

    def components(self) -> dict[str, Any]:
        return self._mixed_by_name([member.components() for member in self.members])

    def joint(self) -> Any:
        return self.mixed(member.joint() for member in self.members)

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        if len(self.names) == 1:
            return super().sample(shape, rng)
        full = next(iter(self.components().values())).draw_shape(shape)
        which = pick(np.stack(self.weights, axis=-1), rng, full)
        each = [member.sample(shape, rng) for member in self.members]
        return {name: picked(which, (draws[name] for draws in each))[()] for name in each[0]}

    def with_log_density(self, terms: Terms) -> None:
        return None

    def factors(self) -> list[str]:
        return [repr(self.joint())]

    def example(self) -> str:
        return self.members[0].example()


def under(posterior: ConjugatePrior[Any], distribution: Callable[[Any], Any]) -> Any:
    """`distribution(posterior)`, mixed over the members of a mixture. None if any is None."""
    if not isinstance(posterior, MixturePrior):
        return distribution(posterior)
    each = [under(member, distribution) for member in posterior.members]
    return None if any(dist is None for dist in each) else posterior.mixed(each)
