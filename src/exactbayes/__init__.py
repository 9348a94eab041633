"""Bayesian inference without MCMC: a table in, exact posteriors out."""

from exactbayes.decisions.comparison import Comparison, compare, comparison
from exactbayes.derivation.building import derive
from exactbayes.distributions import (
    Beta,
    BetaBinomial,
    BetaGeometric,
    BetaNegativeBinomial,
    BetaPrime,
    Dirichlet,
    DirichletMultinomial,
    Distribution,
    DoubleLomax,
    DoublePareto,
    Gamma,
    GammaPoisson,
    InverseGamma,
    InverseWishart,
    LogGamma,
    LogitBeta,
    LogNormal,
    LogStudentT,
    MultivariateNormal,
    MultivariateNormalInverseGamma,
    MultivariateT,
    Normal,
    NormalInverseGamma,
    NormalInverseWishart,
    Pareto,
    PowerBetaPrime,
    PowerGamma,
    PowerLaw,
    RootInverseGamma,
    ShiftedBetaBinomial,
    StudentT,
    VonMises,
    Wishart,
)
from exactbayes.distributions.gaussian_product import gaussian_product
from exactbayes.distributions.mixture import Mixture
from exactbayes.errors import (
    AccuracyError,
    DataError,
    ExactBayesError,
    ImproperPosteriorError,
    InvalidDensityError,
    ModelError,
    NotRegularError,
)
from exactbayes.families import Family
from exactbayes.model.design import regression
from exactbayes.model.fitting import fit
from exactbayes.model.posterior import Posterior
from exactbayes.model.saving.state import load, update_saved
from exactbayes.priors import ImproperPrior
from exactbayes.priors.elicitation import elicit
from exactbayes.priors.strength import effective_sample_size
from exactbayes.sampling.building import from_cdf, from_density
from exactbayes.tables.sources import File

__version__ = "0.1.0"

__all__ = [
    "AccuracyError",
    "Beta",
    "BetaBinomial",
    "BetaGeometric",
    "BetaNegativeBinomial",
    "BetaPrime",
    "Comparison",
    "DataError",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "DoubleLomax",
    "DoublePareto",
    "ExactBayesError",
    "Family",
    "File",
    "Gamma",
    "GammaPoisson",
    "ImproperPosteriorError",
    "ImproperPrior",
    "InvalidDensityError",
    "InverseGamma",
    "InverseWishart",
    "LogGamma",
    "LogNormal",
    "LogStudentT",
    "LogitBeta",
    "Mixture",
    "ModelError",
    "MultivariateNormal",
    "MultivariateNormalInverseGamma",
    "MultivariateT",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "NotRegularError",
    "Pareto",
    "Posterior",
    "PowerBetaPrime",
    "PowerGamma",
    "PowerLaw",
    "RootInverseGamma",
    "ShiftedBetaBinomial",
    "StudentT",
    "VonMises",
    "Wishart",
    "compare",
    "comparison",
    "derive",
    "effective_sample_size",
    "elicit",
    "fit",
    "from_cdf",
    "from_density",
    "gaussian_product",
    "load",
    "regression",
    "update_saved",
]
