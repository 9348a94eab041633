"""Likelihoods: the `Family` record, and the catalogue of declarations."""

from exactbayes.families.base import Argument, Check, Family, Slot
from exactbayes.families.binomial import Bernoulli, Binomial
from exactbayes.families.categorical import Categorical, Multinomial
from exactbayes.families.gamma import Exponential, Gamma
from exactbayes.families.normal import Normal
from exactbayes.families.poisson import Poisson
from exactbayes.families.weibull import Weibull

CATALOGUE: dict[str, type[Family]] = {
    family.__name__: family
    for family in (
        Bernoulli,
        Binomial,
        Poisson,
        Exponential,
        Gamma,
        Weibull,
        Normal,
        Categorical,
        Multinomial,
    )
}

__all__ = ["CATALOGUE", "Argument", "Check", "Family", "Slot"]
