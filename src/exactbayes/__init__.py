"""Bayesian inference without MCMC: a table in, exact posteriors out."""

from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exactbayes.decisions.comparison import Comparison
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
    from exactbayes.distributions.joint.gaussian_product import gaussian_product
    from exactbayes.distributions.mixtures.mixture import Mixture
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
    from exactbayes.model.marginals import compare, comparison
    from exactbayes.model.posterior import Posterior, load, update_saved
    from exactbayes.priors import ImproperPrior
    from exactbayes.priors.choosing.elicitation import elicit
    from exactbayes.priors.choosing.strength import effective_sample_size
    from exactbayes.sampling.building import from_cdf, from_density
    from exactbayes.tables.files.options import File

__version__ = "0.2.0"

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

# Where each name is defined, unless it is one of the errors or the distributions.
_HOMES = {
    "Comparison": "decisions.comparison",
    "Family": "families",
    "File": "tables.files.options",
    "ImproperPrior": "priors",
    "Mixture": "distributions.mixtures.mixture",
    "Posterior": "model.posterior",
    "compare": "model.marginals",
    "comparison": "model.marginals",
    "derive": "derivation.building",
    "effective_sample_size": "priors.choosing.strength",
    "elicit": "priors.choosing.elicitation",
    "fit": "model.fitting",
    "from_cdf": "sampling.building",
    "from_density": "sampling.building",
    "gaussian_product": "distributions.joint.gaussian_product",
    "load": "model.posterior",
    "regression": "model.design",
    "update_saved": "model.posterior",
}
# Threads that enter a package by different modules could each see the other's half loaded.
_loading = RLock()

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load a name on first use, so that a program waits only for what it needs."""
        if name not in __all__:
            raise AttributeError(f"module 'exactbayes' has no attribute {name!r}")
        home = _HOMES.get(name, "errors" if name.endswith("Error") else "distributions")
        with _loading:
            globals()[name] = found = getattr(import_module(f"exactbayes.{home}"), name)
        return found


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
