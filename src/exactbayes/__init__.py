"""Bayesian inference without MCMC: a table in, exact posteriors out."""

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
    LogGamma,
    LogitBeta,
    LogNormal,
    LogStudentT,
    Normal,
    NormalInverseGamma,
    Pareto,
    PowerBetaPrime,
    PowerGamma,
    PowerLaw,
    RootInverseGamma,
    ShiftedBetaBinomial,
    StudentT,
    VonMises,
)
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
from exactbayes.model.fitting import fit
from exactbayes.model.posterior import Posterior
from exactbayes.priors import ImproperPrior
from exactbayes.sampling.building import from_cdf, from_density

__version__ = "0.1.0"

__all__ = [
    "AccuracyError",
    "Beta",
    "BetaBinomial",
    "BetaGeometric",
    "BetaNegativeBinomial",
    "BetaPrime",
    "DataError",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "DoubleLomax",
    "DoublePareto",
    "ExactBayesError",
    "Family",
    "Gamma",
    "GammaPoisson",
    "ImproperPosteriorError",
    "ImproperPrior",
    "InvalidDensityError",
    "InverseGamma",
    "LogGamma",
    "LogNormal",
    "LogStudentT",
    "LogitBeta",
    "Mixture",
    "ModelError",
    "Normal",
    "NormalInverseGamma",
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
    "derive",
    "fit",
    "from_cdf",
    "from_density",
]
