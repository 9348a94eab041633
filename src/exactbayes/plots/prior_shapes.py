"""What a prior, proper or not, says of one parameter alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.tree import Expression, names_in
from exactbayes.numerics.arrays import Array
from exactbayes.priors import Prior
from exactbayes.priors.integrating.density import Law, LogFunction
from exactbayes.priors.integrating.numerical import NumericalPrior
from exactbayes.statistics import Statistics


@dataclass(frozen=True)
class PriorShape:
    log_density: Callable[[Array], Array]
    # None if the density is known only up to a constant.
    law: Distribution | None = None


def prior_shapes(
    prior: Prior[Any], statistics: Statistics, names: Sequence[str]
) -> dict[str, PriorShape | None]:
    """None for a parameter that an improper prior ties to another, so that it has no marginal."""
    if isinstance(prior, NumericalPrior):
        return {name: _numerical(prior, name) for name in names}
    if prior.is_proper():
        # No rows change nothing, but they bring the labels and sizes that the prior leaves open.
        with np.errstate(all="ignore"):
            laws = prior.update(statistics.scaled(0.0)).components()
        return {name: _of(laws[name]) for name in names}
    if not set(names) <= set(prior.names):
        return dict.fromkeys(names)
    formula = parse_formula(prior.formula())
    return {name: _own_factors(formula, [], name, prior.names) for name in names}


def _of(law: Distribution) -> PriorShape:
    single = law[0] if law.batch_shape else law
    return PriorShape(single.log_density, single)


def _numerical(prior: NumericalPrior, name: str) -> PriorShape | None:
    density = prior.density
    if density.is_normalised:
        return _of(density.laws[name])
    functions = [x for x in density.functions if not isinstance(x, Law) or x.name == name]
    if len(prior.names) == 1 or all(isinstance(x, Law) for x in functions):
        shape = _own_factors(density.formula, functions, name, prior.names)
        if shape is not None:
            return shape
    return _of(prior.marginals()[name]) if prior.is_proper() else None


def _own_factors(
    formula: Expression, functions: list[LogFunction], name: str, parameters: Sequence[str]
) -> PriorShape | None:
    factors = [x for x in factors_of(formula) if name in names_in(x)]
    if set(names_in(*factors)) & set(parameters) - {name}:
        return None
    return PriorShape(partial(_log_product, factors, functions, name))


def _log_product(
    factors: list[Expression], functions: list[LogFunction], name: str, x: Array
) -> Array:
    total = np.zeros(x.shape)
    for factor in factors:
        total = total + evaluate_in_logs(factor, {name: x}).log.astype(float)
    for function in functions:
        total = total + function({name: x, log_name(name): np.log(np.abs(x))})
    return total
