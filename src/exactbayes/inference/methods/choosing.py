"""The one place where a method is picked."""

from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.families import Family
from exactbayes.inference.methods.base import Method
from exactbayes.inference.methods.conjugate import Conjugate
from exactbayes.inference.methods.empirical import Empirical
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.density_prior import DensityPrior
from exactbayes.priors.parsing.specification import Choice, PriorLike, resolve_prior


def method_for(family: Family, given: PriorLike) -> Method:
    return method_under(family, *resolve_prior(without_scipy(given), family))


def method_under(family: Family, prior: Prior, choice: Choice) -> Method:
    if isinstance(prior, ConjugatePrior):
        return (Empirical if choice.is_empirical else Conjugate)(family, prior, choice)
    # This loads the integrator, which a conjugate fit has no use for.
    from exactbayes.inference.methods.quadrature import Quadrature

    assert isinstance(prior, DensityPrior)
    return Quadrature(family, prior, choice)
