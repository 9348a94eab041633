"""A distribution that serves as a prior, by the way in which it was made."""

from dataclasses import replace
from typing import Any

from exactbayes import distributions as dists
from exactbayes.distributions.batch import Batch, Origin
from exactbayes.distributions.computed.constructors import from_cdf, from_density
from exactbayes.distributions.computed.direction import Direction
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.distributions.computed.inverted import Inverted
from exactbayes.distributions.computed.numerical import Numerical
from exactbayes.distributions.continuous.scaled_beta import ScaledBeta
from exactbayes.distributions.joint.labelled import Labelled
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.distributions.scipy_bridge.borrowed import Borrowed
from exactbayes.errors import ModelError, quote
from exactbayes.inference.ledger import Ledger
from exactbayes.inference.saving.values import (
    FormatError,
    read_count,
    read_nested,
    read_support,
    require,
    typed,
    write_nested,
    write_support,
)

# The names in a file are fixed. They are also the constructor's keywords, in its order.
NAMED: dict[str, tuple[type[Batch], str]] = {
    "Beta": (dists.Beta, "a b"),
    "BetaBinomial": (dists.BetaBinomial, "n a b"),
    "BetaGeometric": (dists.BetaGeometric, "a b"),
    "BetaNegativeBinomial": (dists.BetaNegativeBinomial, "r a b"),
    "BetaPrime": (dists.BetaPrime, "a b scale"),
    "Dirichlet": (dists.Dirichlet, "alpha"),
    "DirichletMultinomial": (dists.DirichletMultinomial, "n alpha"),
    "DoubleLomax": (dists.DoubleLomax, "shape loc scale"),
    "DoublePareto": (dists.DoublePareto, "below above scale"),
    "Gamma": (dists.Gamma, "shape rate"),
    "GammaPoisson": (dists.GammaPoisson, "shape rate"),
    "InverseGamma": (dists.InverseGamma, "shape scale"),
    "InverseWishart": (dists.InverseWishart, "df scale"),
    "LogGamma": (dists.LogGamma, "shape rate power"),
    "LogNormal": (dists.LogNormal, "mu sigma"),
    "LogStudentT": (dists.LogStudentT, "df loc scale"),
    "LogitBeta": (dists.LogitBeta, "a b"),
    "MultivariateNormal": (dists.MultivariateNormal, "mu cov"),
    "MultivariateNormalInverseGamma": (dists.MultivariateNormalInverseGamma, "mu cov shape scale"),
    "MultivariateT": (dists.MultivariateT, "df loc scale"),
    "Normal": (dists.Normal, "mu sigma"),
    "NormalInverseGamma": (dists.NormalInverseGamma, "mu kappa shape scale"),
    "NormalInverseWishart": (dists.NormalInverseWishart, "mu kappa df scale"),
    "Pareto": (dists.Pareto, "shape minimum"),
    "PowerBetaPrime": (dists.PowerBetaPrime, "a b scale power"),
    "PowerGamma": (dists.PowerGamma, "shape rate power"),
    "PowerLaw": (dists.PowerLaw, "shape maximum"),
    "RootInverseGamma": (dists.RootInverseGamma, "shape scale"),
    "ScaledBeta": (ScaledBeta, "a b scale"),
    "ShiftedBetaBinomial": (dists.ShiftedBetaBinomial, "n a b start"),
    "StudentT": (dists.StudentT, "df loc scale"),
    "VonMises": (dists.VonMises, "mu kappa"),
    "Wishart": (dists.Wishart, "df scale"),
}
_NAMES = {kind: name for name, (kind, _) in NAMED.items()}


def write_dist(dist: Batch) -> dict[str, Any]:
    if type(dist) in _NAMES:
        return _write_named(dist)
    if isinstance(dist, Mixture):
        components = [write_dist(x) for x in dist.components]
        return {"kind": "mixture", "components": components, "weights": write_nested(dist.weights)}
    if isinstance(dist, Numerical) and dist.cut_from is not None:
        whole, *ends = dist.cut_from
        return {"kind": "truncated", "of": write_dist(whole), "between": write_nested(ends)}
    if isinstance(dist, Inverted) and dist._formula is not None:
        return {
            "kind": dist._kind,
            "formula": str(dist._formula),
            "support": write_support(dist._mass.support),
            "points": write_nested(dist._points),
        }
    if isinstance(dist, Borrowed):
        from exactbayes.inference.saving.scipy_priors import write_scipy

        if (saved := write_scipy(dist)) is not None:
            return saved
    if (
        isinstance(dist, Integrated | Direction)
        and dist.origin
        and isinstance(dist.origin.name, str)
    ):
        return _write_marginal(dist.origin)
    raise ModelError(
        f"the prior {quote(dist)} is known only through a Python function, which cannot be saved. "
        "Write its density as a formula, or use a named distribution, and call with_prior."
    )


def read_dist(saved: Any) -> Any:
    match kind := saved["kind"]:
        case "distribution":
            return _read_named(saved)
        case "mixture":
            components = [read_dist(x) for x in saved["components"]]
            return Mixture.with_shares(components, read_nested(saved["weights"]))
        case "truncated":
            lower, upper = read_nested(saved["between"])
            return read_dist(saved["of"]).truncate(lower, upper)
        case "density" | "log density" | "cdf":
            given = typed(saved["formula"], str), str(read_support(saved["support"]))
            points = read_nested(saved["points"])
            if kind == "cdf":
                return from_cdf(*given, points=points)
            return from_density(*given, log=kind == "log density", points=points)
        case "scipy" | "scipy steps" | "histogram":
            from exactbayes.inference.saving.scipy_priors import read_scipy

            return read_scipy(saved)
        case "marginal":
            return _read_marginal(saved)
    raise FormatError(f"there is no kind of prior {quote(kind)}")


def _write_named(dist: Batch) -> dict[str, Any]:
    name = _NAMES[type(dist)]
    values = map(write_nested, dist.parameters.values())
    parameters = dict(zip(NAMED[name][1].split(), values, strict=True))
    saved: dict[str, Any] = {"kind": "distribution", "name": name, "parameters": parameters}
    if isinstance(dist, Labelled) and dist.labels is not None:
        from exactbayes.inference.saving.keys import write_labels

        saved["labels"] = write_labels(dist.labels)
    return saved


def _read_named(saved: Any) -> Batch:
    require(saved["name"] in NAMED, f"there is no distribution {quote(saved['name'])}")
    kind, names = NAMED[saved["name"]]
    arguments = {name: read_nested(saved["parameters"][name]) for name in names.split()}
    if "labels" in saved:
        from exactbayes.inference.saving.keys import read_labels

        arguments["labels"] = read_labels(saved["labels"])
    return kind(**arguments)


def _write_marginal(origin: Origin) -> dict[str, Any]:
    """One that quadrature found has no formula, so the posterior that it came from is kept."""
    from exactbayes.inference.saving.document import write_posterior

    state, name, group = origin.whole, origin.name, int(origin.places()[0])
    # The scatter and the files are no part of a marginal, and would set equal priors apart.
    whole = write_posterior(replace(state, ledger=Ledger(has_other_rows=True)))
    whole["scatter"] = None
    return {"kind": "marginal", "parameter": name, "group": group, "of": whole}


def _read_marginal(saved: Any) -> Any:
    from exactbayes.inference.saving.document import read_posterior

    dist = read_posterior(saved["of"]).marginal(typed(saved["parameter"], str))
    return dist[read_count(saved["group"])] if dist.batch_shape else dist
