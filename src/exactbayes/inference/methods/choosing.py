"""The one place where a method is picked."""

from collections.abc import Mapping
from typing import Any

from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.families import Family
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.base import Method
from exactbayes.inference.methods.conjugate import Conjugate
from exactbayes.inference.methods.empirical import Empirical
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.parsing.specification import Choice, PriorLike, resolve_prior


def method_for(family: Family, given: PriorLike) -> Method:
    if isinstance(given, Mapping):
        given = _by_element(given, family.parameters)
    return method_under(family, *resolve_prior(without_scipy(given), family))


def _by_element(given: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """An entry for b serves each of b[A], b[B] and so on that has none of its own."""
    stems = {x: parts[0] for x in names if (parts := Name(x).element) and parts[0] in given}
    own = {name: x for name, x in given.items() if name not in stems.values()}
    return {name: given[stem] for name, stem in stems.items()} | own


def method_under(family: Family, prior: Prior, choice: Choice) -> Method:
    if isinstance(prior, ConjugatePrior):
        return (Empirical if choice.is_empirical else Conjugate)(family, prior, choice)
    # This loads the integrator, which a conjugate fit has no use for.
    from exactbayes.inference.methods.quadrature import Quadrature

    assert isinstance(prior, DensityPrior)
    return Quadrature(family, prior, choice)
