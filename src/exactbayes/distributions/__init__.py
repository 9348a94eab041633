"""Immutable distributions, batched by broadcasting. One file each."""

from exactbayes.distributions.base import Continuous, Distribution
from exactbayes.distributions.beta import Beta
from exactbayes.distributions.beta_binomial import BetaBinomial
from exactbayes.distributions.beta_negative_binomial import BetaNegativeBinomial
from exactbayes.distributions.beta_prime import BetaPrime
from exactbayes.distributions.dirichlet import Dirichlet
from exactbayes.distributions.dirichlet_multinomial import DirichletMultinomial
from exactbayes.distributions.discrete import Discrete
from exactbayes.distributions.double_lomax import DoubleLomax
from exactbayes.distributions.double_pareto import DoublePareto
from exactbayes.distributions.gamma import Gamma
from exactbayes.distributions.gamma_poisson import GammaPoisson
from exactbayes.distributions.inverse_gamma import InverseGamma
from exactbayes.distributions.log_gamma import LogGamma
from exactbayes.distributions.log_normal import LogNormal
from exactbayes.distributions.log_student_t import LogStudentT
from exactbayes.distributions.logit_beta import LogitBeta
from exactbayes.distributions.multivariate_normal import MultivariateNormal
from exactbayes.distributions.multivariate_normal_inverse_gamma import (
    MultivariateNormalInverseGamma,
)
from exactbayes.distributions.multivariate_t import MultivariateT
from exactbayes.distributions.normal import Normal
from exactbayes.distributions.normal_inverse_gamma import NormalInverseGamma
from exactbayes.distributions.normal_inverse_wishart import NormalInverseWishart
from exactbayes.distributions.pareto import Pareto, PowerLaw
from exactbayes.distributions.power_beta_prime import PowerBetaPrime
from exactbayes.distributions.power_gamma import PowerGamma
from exactbayes.distributions.root_inverse_gamma import RootInverseGamma
from exactbayes.distributions.shifted import BetaGeometric, ShiftedBetaBinomial
from exactbayes.distributions.student_t import StudentT
from exactbayes.distributions.von_mises import VonMises
from exactbayes.distributions.wishart import InverseWishart, Wishart

__all__ = [
    "Beta",
    "BetaBinomial",
    "BetaGeometric",
    "BetaNegativeBinomial",
    "BetaPrime",
    "Continuous",
    "Dirichlet",
    "DirichletMultinomial",
    "Discrete",
    "Distribution",
    "DoubleLomax",
    "DoublePareto",
    "Gamma",
    "GammaPoisson",
    "InverseGamma",
    "InverseWishart",
    "LogGamma",
    "LogNormal",
    "LogStudentT",
    "LogitBeta",
    "MultivariateNormal",
    "MultivariateNormalInverseGamma",
    "MultivariateT",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Pareto",
    "PowerBetaPrime",
    "PowerGamma",
    "PowerLaw",
    "RootInverseGamma",
    "ShiftedBetaBinomial",
    "StudentT",
    "VonMises",
    "Wishart",
]
