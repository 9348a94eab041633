"""A prior of three or more unknowns, as a product of independent parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import ONE, Expression, joined, names_in, without_ones
from exactbayes.priors.density import NamedFactor, PriorDensity
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.shapes import LogFunction, PriorShape

_Ranges = tuple[tuple[str, Support], ...]
_Factors = list[Expression | LogFunction]
# Quadrature checks and integrates a part with no more unknowns than this.
_LARGEST_PART = 3


def _split(ranges: _Ranges, factors: Sequence[Expression | LogFunction]) -> list[PriorDensity]:
    """The smallest sets of unknowns that share no factor. A constant goes to the first."""
    every = [name for name, _ in ranges]
    parts: list[tuple[set[str], _Factors]] = [({name}, []) for name in every]
    for factor in factors:
        for x in [factor] if callable(factor) else factors_of(factor):
            used = [x.name] if isinstance(x, NamedFactor) else every if callable(x) else names_in(x)
            names = set(used).intersection(every) or {every[0]}
            met = [part for part in parts if part[0] & names]
            parts = [part for part in parts if not part[0] & names]
            own = [y for part in met for y in part[1]]
            parts.append((names.union(*(part[0] for part in met)), [*own, x]))
    return [
        PriorDensity(
            tuple(x for x in ranges if x[0] in names),
            without_ones(joined("*", (x for x in own if not callable(x)))),
            tuple(x for x in own if callable(x)),
        )
        for names, own in parts
    ]


def parts_of(density: PriorDensity) -> list[DensityPrior]:
    parts = _split(density.ranges, [density.formula, *density.functions])
    return [DensityPrior(part, str(part.formula)) for part in parts]


def checked_by_parts(ranges: _Ranges, factors: _Factors) -> PriorDensity:
    """`PriorDensity.of`, whose check on a grid would grow too fast with the unknowns."""
    for part in _split(ranges, factors):
        is_plain = part.is_normalised or (part.formula == ONE and not part.functions)
        if len(part.ranges) <= _LARGEST_PART and not is_plain:
            PriorDensity.of(part.ranges, [part.formula, *part.functions])
    formula = joined("*", (x for x in factors if not callable(x)))
    return PriorDensity(ranges, formula, tuple(x for x in factors if callable(x)))


def is_flat(part: DensityPrior) -> bool:
    density = part.density
    return not density.functions and set(part.names).isdisjoint(names_in(density.formula))


@dataclass(frozen=True)
class ProductPrior(DensityPrior):
    @cached_property
    def parts(self) -> list[DensityPrior]:
        return parts_of(self.density)

    def is_proper(self) -> Any:
        supports = (x.density.ranges[0][1] for x in self.parts if is_flat(x))
        if any(np.isinf(x.upper - x.lower) for x in supports):
            return np.False_
        if any(len(x.names) > _LARGEST_PART for x in self.parts):
            raise AccuracyError(
                f"the prior ties more than {_LARGEST_PART} unknowns together, so its mass cannot "
                "be found. For the evidence, give each unknown a distribution of its own."
            )
        return np.bool_(all(x.is_proper() for x in self.parts))

    def log_mass(self) -> float:
        return sum(x.log_mass() for x in self.parts)

    def _shape(self, name: str) -> PriorShape | None:
        part = next(x for x in self.parts if name in x.names)
        return None if len(part.names) > _LARGEST_PART else part._shape(name)
