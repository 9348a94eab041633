"""Bayesian inference without MCMC: a table in, exact posteriors out."""

from exactbayes.derivation.building import derive
from exactbayes.distributions import (
    Beta,
    BetaBinomial,
    BetaPrime,
    Distribution,
    Gamma,
    GammaPoisson,
    InverseGamma,
    LogGamma,
    LogitBeta,
    LogNormal,
    LogStudentT,
    Normal,
    NormalInverseGamma,
    PowerGamma,
    RootInverseGamma,
    StudentT,
)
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
    "BetaPrime",
    "DataError",
    "Distribution",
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
    "ModelError",
    "Normal",
    "NormalInverseGamma",
    "NotRegularError",
    "Posterior",
    "PowerGamma",
    "RootInverseGamma",
    "StudentT",
    "derive",
    "fit",
    "from_cdf",
    "from_density",
]
