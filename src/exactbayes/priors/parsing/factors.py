"""From a prior's factors to its update rule: a conjugate one, or else quadrature."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from exactbayes.distributions import Continuous
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.continuous.special_cases import in_general
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import ModelError
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_terms import add, log_terms
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import Apply, Expression, Name, Number, without_ones
from exactbayes.numerics.arrays import Array
from exactbayes.priors.base import ConjugatePrior
from exactbayes.priors.conjugate.mixture import MixturePrior
from exactbayes.priors.conjugate.von_mises import around_circle
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.design import DesignJeffreys, DesignPrior
from exactbayes.priors.parsing.distribution_terms import dist_terms

# A formula, or a function from arrays of the parameters, by name, to the log density.
Density: TypeAlias = Expression | Callable[[Mapping[str, Array]], Array]
# One of those, or a distribution and the parameters that it is for.
Factor: TypeAlias = Density | tuple[Batch, tuple[str, ...]]


class Model(Hashable, Protocol):
    """What choosing a prior needs to know of a family."""

    @property
    def parameters(self) -> tuple[str, ...]: ...

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None: ...

    @property
    def bound_likelihood(self) -> Likelihood: ...

    @property
    def for_new_rows(self) -> "Model": ...

    def holding(self, names: tuple[str, ...]) -> "Model": ...

    def default_prior(self) -> tuple[ConjugatePrior[Any] | Density, str] | None: ...

    def jeffreys_prior(self, joint: bool) -> ConjugatePrior[Any] | Density: ...

    def reference_prior(self, of: str) -> ConjugatePrior[Any] | Density: ...


def conjugate_member(
    factors: list[Factor], family: ConjugatePrior[Any] | None
) -> ConjugatePrior[Any] | None:
    if family is None:
        return None
    parts = []
    for k, factor in enumerate(factors):
        match (in_general(factor[0]), factor[1]) if isinstance(factor, tuple) else factor:
            case (Mixture() as dist, names):
                others = factors[:k] + factors[k + 1 :]
                each = [conjugate_member([(x, names), *others], family) for x in dist.components]
                return MixturePrior.of(each, dist)
            case (Batch() as dist, names) if set(names) == set(family.names) and (
                member := family.with_dist(dist)
            ):
                return member
            case (Batch() as dist, (name,)):
                parts.append(dist_terms(dist, name, family))
            case Number() | Name() | Apply() as formula:
                parts.append(log_terms(formula, family.names, family.positive_names))
            case _:
                return None
    return None if None in parts else family.with_log_density(add(*(x or {} for x in parts)))


def numerical_prior(factors: list[Factor], model: Model) -> DensityPrior:
    # These load the integrator, which a conjugate fit has no use for.
    from exactbayes.integration.likelihood_kernel import read_likelihood
    from exactbayes.priors.density import NamedFactor, PriorDensity
    from exactbayes.priors.product import ProductPrior, checked_by_parts

    if isinstance(design := factors[0], DesignJeffreys):
        rest = numerical_prior([design.rest], model)
        return DesignPrior(rest.density, rest.text, rest.innermost, design=design)
    likelihood = model.bound_likelihood  # a family with no numerical route names its priors here
    parts: list[Density] = []
    shown = []
    for factor in factors:
        if not isinstance(factor, tuple):
            parts.append(factor)
            shown.append("a density that has no formula" if callable(factor) else str(factor))
            continue
        dist, names = factor
        if len(names) > 1 or not isinstance(dist, Continuous):
            parts.append(_joint_formula(dist, names, model))
            continue
        support = dict(likelihood.parameters)[names[0]]
        is_whole_turn = support.upper - support.lower == 2 * np.pi
        wrapped = around_circle(dist, names[0], support) if is_whole_turn else None
        parts.append(wrapped or NamedFactor(names[0], dist))
        shown.append(f"{Name(names[0])} ~ {dist!r}")
    is_product = len(likelihood.parameters) > 2
    density = (checked_by_parts if is_product else PriorDensity.of)(likelihood.parameters, parts)
    text = (
        "; ".join(x for x in shown if x != "1")
        if density.functions
        else str(without_ones(density.formula))
    )
    if is_product:
        return ProductPrior(density, text)
    return DensityPrior(density, text, read_likelihood(likelihood).innermost)


def _joint_formula(dist: Batch, names: tuple[str, ...], model: Model) -> Expression:
    """A prior that would be conjugate if no row were censored."""
    family = model.for_new_rows.conjugate
    if family is None or names != family.names or (member := family.with_dist(dist)) is None:
        raise ModelError(
            f"the prior {dist!r} cannot be a density for {' and '.join(names)}. Give each "
            f"parameter its own continuous distribution, as in {{{names[0]!r}: ...}}."
        )
    return parse_formula(member.formula())
