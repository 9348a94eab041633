"""Likelihoods: the `Family` record, and the catalogue of declarations."""

from exactbayes.families.base import Argument, Check, Family, Slot
from exactbayes.families.beta import Beta
from exactbayes.families.binomial import Bernoulli, Binomial
from exactbayes.families.bounded import Pareto, Uniform
from exactbayes.families.categorical import Categorical, Multinomial
from exactbayes.families.gamma import Exponential, Gamma
from exactbayes.families.hypergeometric import Hypergeometric
from exactbayes.families.inverse_gamma import InverseGamma
from exactbayes.families.inverse_gaussian import InverseGaussian
from exactbayes.families.laplace import Laplace
from exactbayes.families.lengths import HalfNormal, Maxwell, Rayleigh
from exactbayes.families.log_normal import LogNormal
from exactbayes.families.multivariate_normal import MultivariateNormal
from exactbayes.families.negative_binomial import Geometric, NegativeBinomial
from exactbayes.families.normal import Normal
from exactbayes.families.poisson import Poisson
from exactbayes.families.revenue import Revenue
from exactbayes.families.von_mises import VonMises
from exactbayes.families.weibull import Weibull

CATALOGUE: dict[str, type[Family]] = {
    family.__name__: family
    for family in (
        Bernoulli,
        Binomial,
        Geometric,
        NegativeBinomial,
        Hypergeometric,
        Poisson,
        Exponential,
        Gamma,
        Weibull,
        HalfNormal,
        Rayleigh,
        Maxwell,
        InverseGamma,
        InverseGaussian,
        Pareto,
        Uniform,
        Beta,
        Laplace,
        VonMises,
        Normal,
        LogNormal,
        Revenue,
        Categorical,
        Multinomial,
        MultivariateNormal,
    )
}

__all__ = ["CATALOGUE", "Argument", "Check", "Family", "Slot"]
