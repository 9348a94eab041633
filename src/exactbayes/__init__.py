"""Bayesian inference without MCMC: a table in, exact posteriors out."""

from importlib import import_module
from threading import RLock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exactbayes.data.files.options import File
    from exactbayes.decisions.comparison import Comparison
    from exactbayes.decisions.named import compare, comparison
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
    from exactbayes.distributions.computed.constructors import from_cdf, from_density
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
    from exactbayes.families.derived.derive import derive
    from exactbayes.inference.design import regression
    from exactbayes.inference.fitting import fit
    from exactbayes.inference.posterior import Posterior, load, update_saved
    from exactbayes.priors import ImproperPrior
    from exactbayes.priors.choosing.elicitation import elicit
    from exactbayes.priors.choosing.strength import effective_sample_size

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
    "File": "data.files.options",
    "ImproperPrior": "priors",
    "Mixture": "distributions.mixtures.mixture",
    "Posterior": "inference.posterior",
    "compare": "decisions.named",
    "comparison": "decisions.named",
    "derive": "families.derived.derive",
    "effective_sample_size": "priors.choosing.strength",
    "elicit": "priors.choosing.elicitation",
    "fit": "inference.fitting",
    "from_cdf": "distributions.computed.constructors",
    "from_density": "distributions.computed.constructors",
    "gaussian_product": "distributions.joint.gaussian_product",
    "load": "inference.posterior",
    "regression": "inference.design",
    "update_saved": "inference.posterior",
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
