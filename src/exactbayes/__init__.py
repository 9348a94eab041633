"""Bayesian inference without MCMC: a table in, exact posteriors out."""

import ast
from importlib import import_module
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

# The public names. Type checkers run these imports, and `__getattr__` runs each on first use.
if TYPE_CHECKING:
    from exactbayes.data.files.options import File as File
    from exactbayes.decisions.comparison import Comparison as Comparison
    from exactbayes.decisions.named import compare as compare
    from exactbayes.decisions.named import comparison as comparison
    from exactbayes.decisions.plans.plan import Plan as Plan
    from exactbayes.decisions.plans.plan import plan as plan
    from exactbayes.decisions.plans.prospects import Prospects as Prospects
    from exactbayes.decisions.scorecard import Scorecard as Scorecard
    from exactbayes.distributions.atoms import Discrete as Discrete
    from exactbayes.distributions.base import Distribution as Distribution
    from exactbayes.distributions.computed.constructors import from_cdf as from_cdf
    from exactbayes.distributions.computed.constructors import from_density as from_density
    from exactbayes.distributions.exported import *  # noqa: F403
    from exactbayes.distributions.joint.gaussian_product import gaussian_product as gaussian_product
    from exactbayes.distributions.mixtures.mixture import Mixture as Mixture
    from exactbayes.errors import AccuracyError as AccuracyError
    from exactbayes.errors import DataError as DataError
    from exactbayes.errors import ExactBayesError as ExactBayesError
    from exactbayes.errors import ImproperPosteriorError as ImproperPosteriorError
    from exactbayes.errors import InvalidDensityError as InvalidDensityError
    from exactbayes.errors import ModelError as ModelError
    from exactbayes.errors import NotRegularError as NotRegularError
    from exactbayes.families import Family as Family
    from exactbayes.inference.deriving import derive as derive
    from exactbayes.inference.design import regression as regression
    from exactbayes.inference.fitting import fit as fit
    from exactbayes.inference.posterior import Posterior as Posterior
    from exactbayes.inference.posterior import load as load
    from exactbayes.inference.posterior import update_saved as update_saved
    from exactbayes.priors import ImproperPrior as ImproperPrior
    from exactbayes.priors.by_group import ByGroup as ByGroup
    from exactbayes.priors.choosing.elicitation import elicit as elicit
    from exactbayes.priors.choosing.strength import effective_sample_size as effective_sample_size

__version__ = "0.2.0"


def _homes(module: str) -> dict[str, str]:
    """The names that one of our modules imports, and from where, without running it."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    homes: dict[str, str] = {}
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and (home := str(node.module)).startswith(__name__):
            for alias in node.names:
                homes |= _homes(home) if alias.name == "*" else {alias.name: home}
    return homes


_HOMES = _homes("exactbayes.__init__")
# Threads that enter a package by different modules could each see the other's half loaded.
_loading = RLock()

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        """Load a name on first use, so that a program waits only for what it needs."""
        if name not in _HOMES:
            raise AttributeError(f"module 'exactbayes' has no attribute {name!r}")
        with _loading:
            globals()[name] = found = getattr(import_module(_HOMES[name]), name)
        return found


def __dir__() -> list[str]:
    return sorted({*_HOMES, *(name for name in globals() if name.startswith("__"))})
