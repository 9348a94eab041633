"""Immutable distributions, batched by broadcasting. One file each."""

from exactbayes.distributions.base import Continuous, Distribution
from exactbayes.distributions.continuous.beta import Beta
from exactbayes.distributions.continuous.beta_prime import BetaPrime
from exactbayes.distributions.continuous.double_lomax import DoubleLomax
from exactbayes.distributions.continuous.double_pareto import DoublePareto
from exactbayes.distributions.continuous.gamma import Gamma
from exactbayes.distributions.continuous.inverse_gamma import InverseGamma
from exactbayes.distributions.continuous.log_gamma import LogGamma
from exactbayes.distributions.continuous.log_normal import LogNormal
from exactbayes.distributions.continuous.log_student_t import LogStudentT
from exactbayes.distributions.continuous.logit_beta import LogitBeta
from exactbayes.distributions.continuous.normal import Normal
from exactbayes.distributions.continuous.pareto import Pareto, PowerLaw
from exactbayes.distributions.continuous.power_beta_prime import PowerBetaPrime
from exactbayes.distributions.continuous.power_gamma import PowerGamma
from exactbayes.distributions.continuous.root_inverse_gamma import RootInverseGamma
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.distributions.continuous.von_mises import VonMises
from exactbayes.distributions.counts.beta_binomial import BetaBinomial
from exactbayes.distributions.counts.beta_negative_binomial import BetaNegativeBinomial
from exactbayes.distributions.counts.discrete import Discrete
from exactbayes.distributions.counts.gamma_poisson import GammaPoisson
from exactbayes.distributions.counts.shifted import BetaGeometric, ShiftedBetaBinomial
from exactbayes.distributions.joint.dirichlet import Dirichlet
from exactbayes.distributions.joint.dirichlet_multinomial import DirichletMultinomial
from exactbayes.distributions.joint.multivariate_normal import MultivariateNormal
from exactbayes.distributions.joint.multivariate_normal_inverse_gamma import (
    MultivariateNormalInverseGamma,
)
from exactbayes.distributions.joint.multivariate_t import MultivariateT
from exactbayes.distributions.joint.normal_inverse_gamma import NormalInverseGamma
from exactbayes.distributions.joint.normal_inverse_wishart import NormalInverseWishart
from exactbayes.distributions.joint.wishart import InverseWishart, Wishart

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
