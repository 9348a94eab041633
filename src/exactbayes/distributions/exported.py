"""The named distributions that are in the package, as `eb.Beta` is. Type checkers need the list."""

from exactbayes.distributions.continuous.beta import Beta as Beta
from exactbayes.distributions.continuous.beta_prime import BetaPrime as BetaPrime
from exactbayes.distributions.continuous.double_lomax import DoubleLomax as DoubleLomax
from exactbayes.distributions.continuous.double_pareto import DoublePareto as DoublePareto
from exactbayes.distributions.continuous.extreme_value import (
    GeneralisedExtremeValue as GeneralisedExtremeValue,
)
from exactbayes.distributions.continuous.gamma import Gamma as Gamma
from exactbayes.distributions.continuous.inverse_gamma import InverseGamma as InverseGamma
from exactbayes.distributions.continuous.log_gamma import LogGamma as LogGamma
from exactbayes.distributions.continuous.log_normal import LogNormal as LogNormal
from exactbayes.distributions.continuous.log_student_t import LogStudentT as LogStudentT
from exactbayes.distributions.continuous.logit_beta import LogitBeta as LogitBeta
from exactbayes.distributions.continuous.normal import Normal as Normal
from exactbayes.distributions.continuous.pareto import Pareto as Pareto
from exactbayes.distributions.continuous.pareto import PowerLaw as PowerLaw
from exactbayes.distributions.continuous.power_beta_prime import PowerBetaPrime as PowerBetaPrime
from exactbayes.distributions.continuous.power_gamma import PowerGamma as PowerGamma
from exactbayes.distributions.continuous.root_inverse_gamma import (
    RootInverseGamma as RootInverseGamma,
)
from exactbayes.distributions.continuous.special_cases import Cauchy as Cauchy
from exactbayes.distributions.continuous.special_cases import Exponential as Exponential
from exactbayes.distributions.continuous.special_cases import HalfCauchy as HalfCauchy
from exactbayes.distributions.continuous.special_cases import HalfNormal as HalfNormal
from exactbayes.distributions.continuous.special_cases import Uniform as Uniform
from exactbayes.distributions.continuous.student_t import StudentT as StudentT
from exactbayes.distributions.continuous.von_mises import VonMises as VonMises
from exactbayes.distributions.counts.beta_binomial import BetaBinomial as BetaBinomial
from exactbayes.distributions.counts.beta_negative_binomial import (
    BetaNegativeBinomial as BetaNegativeBinomial,
)
from exactbayes.distributions.counts.gamma_poisson import GammaPoisson as GammaPoisson
from exactbayes.distributions.counts.shifted import BetaGeometric as BetaGeometric
from exactbayes.distributions.counts.shifted import ShiftedBetaBinomial as ShiftedBetaBinomial
from exactbayes.distributions.joint.dirichlet import Dirichlet as Dirichlet
from exactbayes.distributions.joint.dirichlet_multinomial import (
    DirichletMultinomial as DirichletMultinomial,
)
from exactbayes.distributions.joint.multivariate_normal import (
    MultivariateNormal as MultivariateNormal,
)
from exactbayes.distributions.joint.multivariate_normal_inverse_gamma import (
    MultivariateNormalInverseGamma as MultivariateNormalInverseGamma,
)
from exactbayes.distributions.joint.multivariate_t import MultivariateT as MultivariateT
from exactbayes.distributions.joint.normal_inverse_gamma import (
    NormalInverseGamma as NormalInverseGamma,
)
from exactbayes.distributions.joint.normal_inverse_wishart import (
    NormalInverseWishart as NormalInverseWishart,
)
from exactbayes.distributions.joint.wishart import InverseWishart as InverseWishart
from exactbayes.distributions.joint.wishart import Wishart as Wishart
