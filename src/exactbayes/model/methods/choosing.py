"""The one place where a method is picked."""

from exactbayes.families import Family
from exactbayes.interop.scipy_laws import without_scipy
from exactbayes.model.methods.base import Method
from exactbayes.model.methods.conjugate import Conjugate
from exactbayes.model.methods.empirical import Empirical
from exactbayes.priors import ConjugatePrior, Prior
from exactbayes.priors.integrating.numerical import DensityPrior
from exactbayes.priors.reading.specification import Choice, PriorLike, resolve_prior


def method_for(family: Family, given: PriorLike) -> Method:
    return method_under(family, *resolve_prior(without_scipy(given), family))


def method_under(family: Family, prior: Prior, choice: Choice) -> Method:
    if isinstance(prior, ConjugatePrior):
        return (Empirical if choice.is_empirical else Conjugate)(family, prior, choice)
    # This loads the integrator, which a conjugate fit has no use for.
    from exactbayes.model.methods.quadrature import Quadrature

    assert isinstance(prior, DensityPrior)
    return Quadrature(family, prior, choice)
