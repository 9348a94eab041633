"""A distribution that serves as a prior, by the way in which it was made."""

from typing import Any, Self

import numpy as np
from msgspec import UNSET, UnsetType

from exactbayes.distributions import NAMED
from exactbayes.distributions.atoms import Discrete
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.computed.constructors import from_cdf, from_density
from exactbayes.distributions.computed.inverted import Inverted
from exactbayes.distributions.computed.numerical import Numerical
from exactbayes.distributions.joint.labelled import Labelled
from exactbayes.distributions.mixtures.mixture import LEAST_EXACT_WEIGHT, Mixture
from exactbayes.errors import ModelError, quote
from exactbayes.inference.saving.keys import Label, from_labels, to_label
from exactbayes.inference.saving.records import (
    Choice,
    Numbers,
    Range,
    Tagged,
    from_values,
    require,
    shaped,
)


class Given(Choice):
    """Anything that `prior=` takes."""

    __slots__ = ()


class SavedDistribution(Given):
    __slots__ = ()


def saved_distribution(dist: Batch) -> SavedDistribution:
    if record := SavedDistribution.first_for(dist):
        return record
    raise ModelError(
        f"the prior {quote(dist)} is known only through a Python function, which cannot be saved. "
        "Write its density as a formula, or use a named distribution, and call with_prior."
    )


class _Named(Tagged, SavedDistribution, tag="distribution"):
    name: str
    parameters: dict[str, Numbers]
    labels: list[Label] | UnsetType = UNSET

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if NAMED.get(name := type(dist).__name__) is not type(dist):
            return None
        if isinstance(dist, Labelled) and dist.labels is not None:
            return cls(name, dist.parameters, list(map(to_label, dist.labels)))
        return cls(name, dist.parameters)

    def restored(self) -> Batch:
        require(self.name in NAMED, f"there is no distribution {quote(self.name)}")
        kind, arguments = NAMED[self.name], dict[str, Any](self.parameters)
        require(arguments.keys() == kind.domains.keys(), f"{self.name} has other parameters")
        if self.labels is not UNSET:
            require(issubclass(kind, Labelled), f"{self.name} has no labels")
            arguments["labels"] = from_labels(self.labels)
        return kind(**arguments)


class _Mixed(Tagged, SavedDistribution, tag="mixture"):
    components: list[SavedDistribution]
    weights: Numbers
    # Only if a weight has underflowed.
    log_weights: Any = UNSET

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if not isinstance(dist, Mixture):
            return None
        components, logs = list(map(saved_distribution, dist.components)), dist.log_weights
        is_lost = (dist.weights < LEAST_EXACT_WEIGHT) & (logs > -np.inf)
        return cls(components, dist.weights, logs if is_lost.any() else UNSET)

    def restored(self) -> Mixture:
        logs = None
        if self.log_weights is not UNSET:
            logs = shaped(from_values(self.log_weights, Numbers), self.weights.shape, "log_weights")
            is_same = np.all(logs <= 0) and np.allclose(np.exp(logs), self.weights)
            require(is_same, "a mixture's log_weights are not the logs of its weights")
        return Mixture.with_shares([x.restored() for x in self.components], self.weights, logs)


class _Finite(Tagged, SavedDistribution, tag="discrete"):
    values: Numbers
    log_weights: Numbers

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        return cls(dist.values, dist.log_weights) if isinstance(dist, Discrete) else None

    def restored(self) -> Discrete:
        logs = shaped(self.log_weights, self.values.shape, "log_weights")
        Discrete(self.values, np.exp(logs))  # It refuses what could not have been saved.
        return Discrete.with_logs(self.values, logs)


class _Truncated(Tagged, SavedDistribution, tag="truncated"):
    of: SavedDistribution
    between: Numbers

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if not isinstance(dist, Numerical) or dist.cut_from is None:
            return None
        whole, *ends = dist.cut_from
        return cls(saved_distribution(whole), np.array(ends, float))

    def restored(self) -> Any:
        require(hasattr(whole := self.of.restored(), "truncate"), "a joint prior is truncated")
        return whole.truncate(*shaped(self.between, (2,), "between").tolist())


class _FromFormula(Tagged):
    formula: str
    support: Range
    points: Numbers

    @classmethod
    def describing(cls, dist: Batch) -> Self | None:
        if not isinstance(dist, Inverted) or dist._formula is None:
            return None
        support, points = Range.describing(dist._mass.support), np.array(dist._points, float)
        is_mine = dist._kind == cls.__struct_config__.tag
        return cls(str(dist._formula), support, points) if is_mine else None

    def restored(self) -> Any:
        given, kind = (self.formula, str(self.support.restored())), self.__struct_config__.tag
        if kind == "cdf":
            return from_cdf(*given, points=self.points)
        return from_density(*given, log=kind == "log density", points=self.points)


class _FromDensity(_FromFormula, SavedDistribution, tag="density"): ...


class _FromLogDensity(_FromFormula, SavedDistribution, tag="log density"): ...


class _FromCdf(_FromFormula, SavedDistribution, tag="cdf"): ...
