"""Densities up to a constant, proper or not, each with its rule for taking in data."""

from exactbayes.priors.base import Fault, ImproperPrior, Prior
from exactbayes.priors.beta import BetaPrior
from exactbayes.priors.gamma import GammaPrior
from exactbayes.priors.normal import NormalPrior
from exactbayes.priors.normal_gamma import NormalGammaPrior

__all__ = [
    "BetaPrior",
    "Fault",
    "GammaPrior",
    "ImproperPrior",
    "NormalGammaPrior",
    "NormalPrior",
    "Prior",
]
