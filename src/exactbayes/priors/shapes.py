"""What a prior, proper or not, says of one parameter alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.numerics.arrays import Array

# From arrays of the parameters, by name, to a log density.
LogFunction: TypeAlias = Callable[[Mapping[str, Array]], Array]


@dataclass(frozen=True)
class PriorShape:
    log_density: Callable[[Array], Array]
    # None if the density is known only up to a constant.
    dist: Distribution | None = None

    @classmethod
    def of(cls, dist: Distribution) -> Self:
        single = dist[0] if dist.batch_shape else dist
        return cls(single.log_density, single)

    @classmethod
    def of_factors(
        cls, formula: Expression, functions: list[LogFunction], name: str, parameters: Sequence[str]
    ) -> Self | None:
        """None if a factor ties this parameter to another."""
        factors = [x for x in factors_of(formula) if name in names_in(x)]
        if set(names_in(*factors)) & set(parameters) - {name}:
            return None
        return cls(partial(_log_product, factors, functions, name))


def _log_product(
    factors: list[Expression], functions: list[LogFunction], name: str, x: Array
) -> Array:
    total = np.zeros(x.shape)
    for factor in factors:
        total = total + evaluate_in_logs(factor, {name: x}).log.astype(float)
    for function in functions:
        total = total + function({name: x, log_name(name): np.log(np.abs(x))})
    return total
