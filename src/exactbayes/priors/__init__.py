"""Densities up to a constant, proper or not, each with its rule for taking in data."""

from exactbayes.priors.base import ConjugatePrior, Fault, ImproperPrior, Prior
from exactbayes.priors.conjugate.beta import BetaPrior
from exactbayes.priors.conjugate.gamma import GammaPrior
from exactbayes.priors.conjugate.normal import NormalPrior
from exactbayes.priors.conjugate.normal_gamma import NormalGammaPrior

__all__ = [
    "BetaPrior",
    "ConjugatePrior",
    "Fault",
    "GammaPrior",
    "ImproperPrior",
    "NormalGammaPrior",
    "NormalPrior",
    "Prior",
]
