"""A prior that gives some parameters single values: a finite set, or spikes beside a slab."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from exactbayes.distributions import Continuous, Uniform
from exactbayes.distributions.atoms import Discrete, has_atoms, parted
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import ModelError, quote
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Name
from exactbayes.numerics.arrays import Floats
from exactbayes.priors.base import Prior
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.parsing.factors import Factor, Model, numerical_prior
from exactbayes.priors.shapes import PriorShape

# Each takes an integral over the other parameters, if there are any.
_MOST_COMBINATIONS, _MOST_INTEGRALS = 1_000_000, 2_000


class Slice(NamedTuple):
    """Some parameters at each combination of their values, and a density for the others."""

    fixed: dict[str, Floats]
    # Of each combination, over the mass that the slabs have in their parameters' ranges.
    log_weights: Floats
    # It has a stand-in distribution for each fixed parameter, which is not to be used.
    prior: DensityPrior


@dataclass(frozen=True)
class AtomicPrior(Prior):
    spiked: tuple[tuple[str, Any], ...]
    slices: tuple[Slice, ...] = field(compare=False)
    # With a stand-in for every parameter that has single values.
    rest: DensityPrior
    given: Any = field(compare=False)

    @classmethod
    def of(cls, factors: list[Factor], model: Model, given: Any) -> "AtomicPrior":
        spiked = {}
        others: list[Factor] = []
        for factor in factors:
            if not (isinstance(factor, tuple) and has_atoms(factor[0])):
                others.append(factor)
            elif len(factor[1]) == 1:
                spiked[factor[1][0]] = factor[0]
            else:
                raise ModelError(
                    f"the prior {factor[0]!r} is for one parameter, and the model has "
                    f"{len(factor[1])}. Give one for each, as in {{{factor[1][0]!r}: ...}}."
                )
        ranges, slices = dict(model.bound_likelihood.parameters), []
        for choice in product(*(_choices(name, x, ranges[name]) for name, x in spiked.items())):
            own = [(dist, (name,)) for name, (dist, _, _) in zip(spiked, choice, strict=True)]
            atoms = {name: x for name, (_, x, _) in zip(spiked, choice, strict=True) if x}
            count = np.prod([x.values.size for x in atoms.values()], dtype=float)
            if count > (
                most := _MOST_COMBINATIONS if len(atoms) == len(ranges) else _MOST_INTEGRALS
            ):
                raise ModelError(
                    f"the prior has {count:,.0f} combinations of values, and the limit in this "
                    f"model is {most:,}. Use fewer values."
                )
            values = np.meshgrid(*(x.values for x in atoms.values()))
            logs = sum(
                np.meshgrid(*(x.log_weights for x in atoms.values())), sum(x[2] for x in choice)
            )
            fixed = dict(zip(atoms, map(np.ravel, values), strict=True))
            slices.append(Slice(fixed, np.ravel(logs), numerical_prior([*others, *own], model)))
        return cls(tuple(spiked.items()), tuple(slices), slices[0].prior, given)

    @property
    def names(self) -> tuple[str, ...]:
        return self.rest.names

    def is_proper(self) -> Any:
        return self.rest.is_proper()

    def _entries(self) -> Iterator[str]:
        own = dict(self.spiked)
        for name in self.names:
            entry = own.get(name) or self.rest.density.dists.get(name) or self.given[name]
            yield f"{Name(name)} ~ {entry}"

    def formula(self) -> str:
        return ", ".join(self._entries())

    def example(self) -> str:
        return self.rest.example()

    def described(self) -> str:
        return self.formula()

    def as_argument(self, rule: str) -> Any:
        return dict(self.given) if isinstance(self.given, Mapping) else self.spiked[0][1]

    def shapes(self, statistics: Any, names: Sequence[str]) -> dict[str, PriorShape | None]:
        own = {name: PriorShape.of(dist) for name, dist in self.spiked}
        return self.rest.shapes(statistics, [x for x in names if x not in own]) | own


def _choices(
    name: str, dist: Any, allowed: Support
) -> Iterator[tuple[Continuous, Discrete | None, float]]:
    """The values, beside a stand-in that spans them; and then the slab. Each has its log weight."""
    spikes, slabs = parted(dist)
    values = np.concatenate([x.values for x, _ in spikes])
    logs = np.concatenate([x.log_weights + log for x, log in spikes])
    if (outside := (values < allowed.lower) | (values > allowed.upper)).any():
        raise ModelError(
            f"the prior gives {quote(name)} the value {values[outside][0]:g}, which is outside its "
            f"range, {allowed}. Leave that value out."
        )
    if logs.max() > -np.inf:
        room = np.ptp(values) / 100 or np.abs(values[0]) / 100 or 1.0
        span = Uniform(
            max(values.min() - room, allowed.lower), min(values.max() + room, allowed.upper)
        )
        yield span, Discrete.with_logs(values, logs), float(np.logaddexp.reduce(logs))
    if slabs and (log_weight := np.logaddexp.reduce([log for _, log in slabs])) > -np.inf:
        parts, weights = [x for x, _ in slabs], np.exp([log - log_weight for _, log in slabs])
        slab: Any = Mixture(parts, weights) if parts[1:] else parts[0]
        # The spike keeps the weight that it was given, however much of the slab is out of range.
        yield slab, None, log_weight - np.log(slab.cdf(allowed.upper) - slab.cdf(allowed.lower))
