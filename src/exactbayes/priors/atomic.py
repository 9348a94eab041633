"""A prior that gives some parameters single values: a finite set, or spikes beside a slab."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from exactbayes.distributions.atoms import Discrete, has_atoms, parted
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import ModelError, quote
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, Name, names_in
from exactbayes.numerics.arrays import Floats
from exactbayes.priors.base import Prior
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.parsing.factors import Factor, Model, numerical_prior
from exactbayes.priors.shapes import PriorShape

# Each takes an integral over the other parameters, if there are any.
_MOST_COMBINATIONS, _MOST_INTEGRALS = 1_000_000, 2_000
_MOST_SLICES = 64


class Slice(NamedTuple):
    """Some parameters at each combination of their values, and a density for the others."""

    fixed: dict[str, Floats]
    # Of each combination, over the mass that the slabs have in their parameters' ranges.
    log_weights: Floats
    # Of the other parameters, if there are any.
    prior: DensityPrior | None


@dataclass(frozen=True)
class AtomicPrior(Prior):
    spiked: tuple[tuple[str, Any], ...]
    slices: tuple[Slice, ...] = field(compare=False)
    # Of the parameters that have no single values, if there are any.
    rest: DensityPrior | None
    parameters: tuple[str, ...]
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
        for factor in others:
            if isinstance(factor, Name | Apply) and (tied := spiked.keys() & set(names_in(factor))):
                raise ModelError(
                    f"the prior {quote(str(factor))} uses {quote(min(tied))}, which has a Discrete "
                    "prior of its own. Give each parameter a prior that is free of the others."
                )
        ranges, slices = dict(model.bound_likelihood.parameters), []

        def without(held: Collection[str], factors: list[Factor]) -> DensityPrior | None:
            return numerical_prior(factors, model.holding((*held,))) if factors else None

        choices = [list(_choices(name, x, ranges[name])) for name, x in spiked.items()]
        if (count := math.prod(map(len, choices))) > _MOST_SLICES:
            raise ModelError(
                f"the spikes and slabs make {count:,} models to fit, and the limit is "
                f"{_MOST_SLICES}. Give fewer of the parameters a spike."
            )
        for choice in product(*choices):
            dists = {name: x for name, (x, _) in zip(spiked, choice, strict=True)}
            atoms = {name: x for name, x in dists.items() if isinstance(x, Discrete)}
            _require_few(atoms, len(atoms) < len(ranges))
            values = np.meshgrid(*(x.values for x in atoms.values()))
            logs = sum(
                np.meshgrid(*(x.log_weights for x in atoms.values())), sum(x for _, x in choice)
            )
            fixed = dict(zip(atoms, map(np.ravel, values), strict=True))
            slabs = [(x, (name,)) for name, x in dists.items() if name not in atoms]
            slices.append(Slice(fixed, np.ravel(logs), without(atoms, [*others, *slabs])))
        return cls((*spiked.items(),), (*slices,), without(spiked, others), (*ranges,), given)

    @property
    def names(self) -> tuple[str, ...]:
        return self.parameters

    def is_proper(self) -> Any:
        return self.rest.is_proper() if self.rest else np.True_

    def log_mass(self) -> float:
        return self.rest.log_mass() if self.rest else 0.0

    def _entries(self) -> Iterator[str]:
        own = dict(self.spiked) | (self.rest.density.dists if self.rest else {})
        return (f"{Name(name)} ~ {own.get(name) or self.given[name]}" for name in self.names)

    def formula(self) -> str:
        return ", ".join(self._entries())

    def example(self) -> str:
        return "a distribution for each parameter"

    def described(self) -> str:
        return self.formula()

    def as_argument(self, rule: str) -> Any:
        return dict(self.given) if isinstance(self.given, Mapping) else self.spiked[0][1]

    def shapes(self, statistics: Any, names: Sequence[str]) -> dict[str, PriorShape | None]:
        own = {name: PriorShape.of(dist) for name, dist in self.spiked}
        others = [x for x in names if x not in own]
        return (self.rest.shapes(statistics, others) if self.rest else {}) | own


def _require_few(atoms: Mapping[str, Discrete], is_integrated: bool) -> None:
    count = np.prod([x.values.size for x in atoms.values()], dtype=float)
    if count > (most := _MOST_INTEGRALS if is_integrated else _MOST_COMBINATIONS):
        raise ModelError(
            f"the prior has {count:,.0f} combinations of values, and the limit in this model is "
            f"{most:,}. Use fewer values."
        )


def _choices(name: str, dist: Any, allowed: Support) -> Iterator[tuple[Any, float]]:
    """The values, and then the slab. Each has its log weight."""
    spikes, slabs = parted(dist)
    values = np.concatenate([x.values for x, _ in spikes])
    logs = np.concatenate([x.log_weights + log for x, log in spikes])
    if (outside := (values < allowed.lower) | (values > allowed.upper)).any():
        raise ModelError(
            f"the prior gives {quote(name)} the value {values[outside][0]:g}, which is outside its "
            f"range, {allowed}. Leave that value out."
        )
    if logs.max() > -np.inf:
        yield Discrete.with_logs(values, logs), float(np.logaddexp.reduce(logs))
    if slabs and (log_weight := np.logaddexp.reduce([log for _, log in slabs])) > -np.inf:
        parts, weights = [x for x, _ in slabs], np.exp([log - log_weight for _, log in slabs])
        slab: Any = Mixture(parts, weights) if parts[1:] else parts[0]
        # The spike keeps the weight that it was given, however much of the slab is out of range.
        yield slab, log_weight - np.log(slab.cdf(allowed.upper) - slab.cdf(allowed.lower))
