"""Densities up to a constant, proper or not, each with its rule for taking in data."""

from exactbayes.priors.base import ConjugatePrior, Fault, ImproperPrior, Prior
from exactbayes.priors.rules.beta import BetaPrior
from exactbayes.priors.rules.gamma import GammaPrior
from exactbayes.priors.rules.normal import NormalPrior
from exactbayes.priors.rules.normal_gamma import NormalGammaPrior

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
