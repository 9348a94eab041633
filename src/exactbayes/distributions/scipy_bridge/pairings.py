"""Which of SciPy's distributions is which of ours. Each pairing serves both directions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from exactbayes import distributions as dists
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.continuous.scaled_beta import ScaledBeta
from exactbayes.errors import ModelError

Parameters: TypeAlias = Mapping[str, Any]

_STANDARD = {"loc": 0.0, "scale": 1.0}
_ROUND_TRIP = 1e-10


class Link(NamedTuple):
    """Our parameter `name`, to and from one of SciPy's. Both functions also get our `power`."""

    name: str
    there: Callable[[Any, Any], Any] = lambda x, _: x
    back: Callable[[Any, Any], Any] = lambda y, _: y


@dataclass(frozen=True)
class Pairing:
    ours: type[Batch]
    scipy_name: str
    # By SciPy's parameter: ours, or the value that it must have. A power comes first.
    links: Mapping[str, str | Link | float]
    # The values that our other parameters must have.
    fixed: Mapping[str, float] = field(default_factory=dict)

    def _split(self) -> tuple[dict[str, Link], dict[str, float]]:
        given = {k: Link(x) if isinstance(x, str) else x for k, x in self.links.items()}
        linked = {k: x for k, x in given.items() if isinstance(x, Link)}
        return linked, {k: x for k, x in given.items() if not isinstance(x, Link)}

    def to_theirs(self, ours: Parameters) -> dict[str, Any] | None:
        """None if this is no such case, or if SciPy's parameters would lose digits."""
        if not _all_equal(ours, self.fixed):
            return None
        (linked, constants), power = self._split(), ours.get("power")
        with np.errstate(all="ignore"):
            theirs = {k: x.there(ours[x.name], power) for k, x in linked.items()}
            kept = all(
                np.allclose(x.back(theirs[k], power), ours[x.name], _ROUND_TRIP, _floor(x))
                for k, x in linked.items()
            )
        return theirs | constants if kept else None

    def to_ours(self, theirs: Parameters) -> Batch | None:
        """None if this is no such case, as when `loc` shifts a gamma."""
        (linked, constants), ours = self._split(), dict[str, Any](self.fixed)
        unlinked = {k: x for k, x in _STANDARD.items() if k in theirs and k not in linked}
        if not _all_equal(theirs, unlinked | constants):
            return None
        with np.errstate(all="ignore"):
            for name, link in linked.items():
                ours[link.name] = link.back(np.asarray(theirs[name], float), ours.get("power"))
        try:
            return self.ours(**ours)
        except ModelError:  # a limit that only SciPy allows, such as t with infinite df
            return None


def _all_equal(values: Parameters, wanted: Mapping[str, float]) -> bool:
    return all(np.all(values[name] == x) for name, x in wanted.items())


def _floor(link: Link) -> float:
    """A log scale near 0 needs only absolute accuracy."""
    return _ROUND_TRIP if link is _LOG_SCALE else 0.0


def _power_of(name: str, exponent: float, factor: float = 1.0) -> Link:
    return Link(
        name, lambda x, _: factor * x**exponent, lambda y, _: (y / factor) ** (1 / exponent)
    )


_SHAPES = {"a": "a", "b": "b"}
_PLACE = {"loc": "loc", "scale": "scale"}
_RATE, _POWER = _power_of("rate", -1), _power_of("power", -1)
_LOG_SCALE = Link("mu", lambda x, _: np.exp(x), lambda y, _: np.log(y))
_POWERED_RATE = Link("rate", lambda x, k: x**-k, lambda y, k: y ** (-1 / k))
_LOGGED_RATE = Link("rate", lambda x, k: -k * np.log(x), lambda y, k: np.exp(-y / k))
_ODDS = Link("rate", lambda x, _: x / (1 + x), lambda y, _: y / (1 - y))
_PAST_END = Link("n", lambda x, _: x + 1, lambda y, _: y - 1)
_FLAT = {"a": 1.0, "b": 1.0}

# In each direction, the first that fits is used.
SCALAR = (
    Pairing(dists.Beta, "beta", _SHAPES),
    Pairing(dists.Beta, "uniform", {}, _FLAT),
    Pairing(dists.Beta, "arcsine", {}, {"a": 0.5, "b": 0.5}),
    Pairing(ScaledBeta, "beta", {**_SHAPES, "scale": "scale"}),
    Pairing(dists.BetaPrime, "betaprime", {**_SHAPES, "scale": "scale"}),
    Pairing(dists.BetaPrime, "lomax", {"c": "b", "scale": "scale"}, {"a": 1.0}),
    Pairing(dists.PowerBetaPrime, "burr12", {"c": _POWER, "d": "b", "scale": "scale"}, {"a": 1.0}),
    Pairing(dists.LogitBeta, "logistic", {}, _FLAT),
    Pairing(dists.LogitBeta, "genlogistic", {"c": "a"}, {"b": 1.0}),
    Pairing(dists.Normal, "norm", {"loc": "mu", "scale": "sigma"}),
    Pairing(dists.LogNormal, "lognorm", {"s": "sigma", "scale": _LOG_SCALE}),
    Pairing(dists.StudentT, "t", {"df": "df", **_PLACE}),
    Pairing(dists.StudentT, "cauchy", _PLACE, {"df": 1.0}),
    Pairing(dists.Gamma, "gamma", {"a": "shape", "scale": _RATE}),
    Pairing(dists.Gamma, "erlang", {"a": "shape", "scale": _RATE}),
    Pairing(dists.Gamma, "expon", {"scale": _RATE}, {"shape": 1.0}),
    Pairing(
        dists.Gamma, "chi2", {"df": _power_of("shape", 1, 2), "scale": _power_of("rate", -1, 0.5)}
    ),
    Pairing(dists.InverseGamma, "invgamma", {"a": "shape", "scale": "scale"}),
    Pairing(dists.InverseGamma, "levy", {"scale": _power_of("scale", 1, 2)}, {"shape": 0.5}),
    Pairing(
        dists.RootInverseGamma,
        "gengamma",
        {"a": "shape", "c": -2.0, "scale": _power_of("scale", 0.5)},
    ),
    Pairing(dists.PowerGamma, "gengamma", {"c": _POWER, "a": "shape", "scale": _POWERED_RATE}),
    Pairing(dists.PowerGamma, "weibull_min", {"c": _POWER, "scale": _POWERED_RATE}, {"shape": 1.0}),
    Pairing(dists.LogGamma, "loggamma", {"scale": "power", "c": "shape", "loc": _LOGGED_RATE}),
    Pairing(
        dists.LogGamma,
        "gumbel_r",
        {"scale": _power_of("power", 1, -1), "loc": _LOGGED_RATE},
        {"shape": 1.0},
    ),
    Pairing(
        dists.GeneralisedExtremeValue,
        "genextreme",
        {"c": Link("shape", lambda x, _: -x, lambda y, _: -y), "loc": "location", "scale": "scale"},
    ),
    Pairing(dists.Pareto, "pareto", {"b": "shape", "scale": "minimum"}),
    Pairing(dists.PowerLaw, "powerlaw", {"a": "shape", "scale": "maximum"}),
    Pairing(dists.VonMises, "vonmises", {"kappa": "kappa", "loc": "mu"}),
    Pairing(dists.BetaBinomial, "betabinom", {"n": "n", **_SHAPES}),
    Pairing(dists.BetaBinomial, "randint", {"low": 0.0, "high": _PAST_END}, _FLAT),
    Pairing(dists.ShiftedBetaBinomial, "betabinom", {"n": "n", **_SHAPES, "loc": "start"}),
    Pairing(dists.BetaNegativeBinomial, "betanbinom", {"n": "r", **_SHAPES}),
    Pairing(dists.BetaGeometric, "betanbinom", {"n": 1.0, **_SHAPES, "loc": 1.0}),
    Pairing(dists.GammaPoisson, "nbinom", {"n": "shape", "p": _ODDS}),
)

JOINT = (
    Pairing(dists.MultivariateNormal, "multivariate_normal", {"mean": "mu", "cov": "cov"}),
    Pairing(dists.MultivariateT, "multivariate_t", {"df": "df", "loc": "loc", "shape": "scale"}),
    Pairing(dists.Dirichlet, "dirichlet", {"alpha": "alpha"}),
    Pairing(dists.DirichletMultinomial, "dirichlet_multinomial", {"alpha": "alpha", "n": "n"}),
    Pairing(dists.Wishart, "wishart", {"df": "df", "scale": "scale"}),
    Pairing(dists.InverseWishart, "invwishart", {"df": "df", "scale": "scale"}),
    Pairing(
        dists.NormalInverseGamma,
        "normal_inverse_gamma",
        {"mu": "mu", "lmbda": "kappa", "a": "shape", "b": "scale"},
    ),
)
