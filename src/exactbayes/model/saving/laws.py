"""A distribution that serves as a prior, by the way in which it was made."""

from dataclasses import replace
from typing import Any

from exactbayes import distributions as laws
from exactbayes.distributions.batch import Batch, Origin
from exactbayes.distributions.computed.direction import Direction
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.distributions.computed.numerical import Numerical
from exactbayes.distributions.continuous.scaled_beta import ScaledBeta
from exactbayes.distributions.joint.labelled import Labelled
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.errors import ModelError, quote
from exactbayes.interop.borrowed import Borrowed
from exactbayes.model.ledger import Ledger
from exactbayes.model.saving.values import (
    FormatError,
    read_count,
    read_nested,
    read_support,
    require,
    typed,
    write_nested,
    write_support,
)
from exactbayes.sampling.building import from_cdf, from_density
from exactbayes.sampling.inverted import Inverted

# The names in a file are fixed. They are also the constructor's keywords, in its order.
NAMED: dict[str, tuple[type[Batch], str]] = {
    "Beta": (laws.Beta, "a b"),
    "BetaBinomial": (laws.BetaBinomial, "n a b"),
    "BetaGeometric": (laws.BetaGeometric, "a b"),
    "BetaNegativeBinomial": (laws.BetaNegativeBinomial, "r a b"),
    "BetaPrime": (laws.BetaPrime, "a b scale"),
    "Dirichlet": (laws.Dirichlet, "alpha"),
    "DirichletMultinomial": (laws.DirichletMultinomial, "n alpha"),
    "DoubleLomax": (laws.DoubleLomax, "shape loc scale"),
    "DoublePareto": (laws.DoublePareto, "below above scale"),
    "Gamma": (laws.Gamma, "shape rate"),
    "GammaPoisson": (laws.GammaPoisson, "shape rate"),
    "InverseGamma": (laws.InverseGamma, "shape scale"),
    "InverseWishart": (laws.InverseWishart, "df scale"),
    "LogGamma": (laws.LogGamma, "shape rate power"),
    "LogNormal": (laws.LogNormal, "mu sigma"),
    "LogStudentT": (laws.LogStudentT, "df loc scale"),
    "LogitBeta": (laws.LogitBeta, "a b"),
    "MultivariateNormal": (laws.MultivariateNormal, "mu cov"),
    "MultivariateNormalInverseGamma": (laws.MultivariateNormalInverseGamma, "mu cov shape scale"),
    "MultivariateT": (laws.MultivariateT, "df loc scale"),
    "Normal": (laws.Normal, "mu sigma"),
    "NormalInverseGamma": (laws.NormalInverseGamma, "mu kappa shape scale"),
    "NormalInverseWishart": (laws.NormalInverseWishart, "mu kappa df scale"),
    "Pareto": (laws.Pareto, "shape minimum"),
    "PowerBetaPrime": (laws.PowerBetaPrime, "a b scale power"),
    "PowerGamma": (laws.PowerGamma, "shape rate power"),
    "PowerLaw": (laws.PowerLaw, "shape maximum"),
    "RootInverseGamma": (laws.RootInverseGamma, "shape scale"),
    "ScaledBeta": (ScaledBeta, "a b scale"),
    "ShiftedBetaBinomial": (laws.ShiftedBetaBinomial, "n a b start"),
    "StudentT": (laws.StudentT, "df loc scale"),
    "VonMises": (laws.VonMises, "mu kappa"),
    "Wishart": (laws.Wishart, "df scale"),
}
_NAMES = {kind: name for name, (kind, _) in NAMED.items()}


def write_law(law: Batch) -> dict[str, Any]:
    if type(law) in _NAMES:
        return _write_named(law)
    if isinstance(law, Mixture):
        components = [write_law(x) for x in law.components]
        return {"kind": "mixture", "components": components, "weights": write_nested(law.weights)}
    if isinstance(law, Numerical) and law.cut_from is not None:
        whole, *ends = law.cut_from
        return {"kind": "truncated", "of": write_law(whole), "between": write_nested(ends)}
    if isinstance(law, Inverted) and law._formula is not None:
        return {
            "kind": law._kind,
            "formula": str(law._formula),
            "support": write_support(law._mass.support),
            "points": write_nested(law._points),
        }
    if isinstance(law, Borrowed):
        from exactbayes.model.saving.scipy_priors import write_scipy

        if (saved := write_scipy(law)) is not None:
            return saved
    if isinstance(law, Integrated | Direction) and law.origin and isinstance(law.origin.name, str):
        return _write_marginal(law.origin)
    raise ModelError(
        f"the prior {quote(law)} is known only through a Python function, which cannot be saved. "
        "Write its density as a formula, or use a named distribution, and call with_prior."
    )


def read_law(saved: Any) -> Any:
    match kind := saved["kind"]:
        case "distribution":
            return _read_named(saved)
        case "mixture":
            components = [read_law(x) for x in saved["components"]]
            return Mixture.with_shares(components, read_nested(saved["weights"]))
        case "truncated":
            lower, upper = read_nested(saved["between"])
            return read_law(saved["of"]).truncate(lower, upper)
        case "density" | "log density" | "cdf":
            given = typed(saved["formula"], str), str(read_support(saved["support"]))
            points = read_nested(saved["points"])
            if kind == "cdf":
                return from_cdf(*given, points=points)
            return from_density(*given, log=kind == "log density", points=points)
        case "scipy" | "scipy steps" | "histogram":
            from exactbayes.model.saving.scipy_priors import read_scipy

            return read_scipy(saved)
        case "marginal":
            return _read_marginal(saved)
    raise FormatError(f"there is no kind of prior {quote(kind)}")


def _write_named(law: Batch) -> dict[str, Any]:
    name = _NAMES[type(law)]
    values = map(write_nested, law.parameters.values())
    parameters = dict(zip(NAMED[name][1].split(), values, strict=True))
    saved: dict[str, Any] = {"kind": "distribution", "name": name, "parameters": parameters}
    if isinstance(law, Labelled) and law.labels is not None:
        from exactbayes.model.saving.keys import write_labels

        saved["labels"] = write_labels(law.labels)
    return saved


def _read_named(saved: Any) -> Batch:
    require(saved["name"] in NAMED, f"there is no distribution {quote(saved['name'])}")
    kind, names = NAMED[saved["name"]]
    arguments = {name: read_nested(saved["parameters"][name]) for name in names.split()}
    if "labels" in saved:
        from exactbayes.model.saving.keys import read_labels

        arguments["labels"] = read_labels(saved["labels"])
    return kind(**arguments)


def _write_marginal(origin: Origin) -> dict[str, Any]:
    """One that quadrature found has no formula, so the posterior that it came from is kept."""
    from exactbayes.model.saving.document import write_posterior

    state, name, group = origin.whole, origin.name, int(origin.places()[0])
    # The scatter and the files are no part of a marginal, and would set equal priors apart.
    whole = write_posterior(replace(state, ledger=Ledger(has_other_rows=True)))
    whole["scatter"] = None
    return {"kind": "marginal", "parameter": name, "group": group, "of": whole}


def _read_marginal(saved: Any) -> Any:
    from exactbayes.model.saving.document import read_posterior

    law = read_posterior(saved["of"]).marginal(typed(saved["parameter"], str))
    return law[read_count(saved["group"])] if law.batch_shape else law
