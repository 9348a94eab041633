"""Reading SciPy's objects: frozen, frozen multivariate, and those of its newer interface."""

from typing import Any

import numpy as np
from scipy import stats

from exactbayes.distributions.batch import Batch
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.distributions.scipy_bridge.borrowed import Borrowed, BorrowedCounts, is_catalogued
from exactbayes.distributions.scipy_bridge.lent import Lent
from exactbayes.distributions.scipy_bridge.pairings import JOINT, SCALAR, Parameters
from exactbayes.errors import ModelError, quote

_FAMILIES = stats.rv_continuous | stats.rv_discrete
# Those with both tails accurate far out. SciPy's generic upper tail is 1 − cdf.
_COUNTS = ("bernoulli", "binom", "geom", "poisson")


def converted(given: Any) -> Any:
    """Our form of one of SciPy's distributions. Anything else is returned as it is."""
    if isinstance(given, _FAMILIES):
        if _shape_names(given):
            raise ModelError(
                f"SciPy's {given.name} has no parameters yet. Freeze it, as in "
                f"{given.name}({given.shapes})."
            )
        return _from_frozen(given, (), {})
    if isinstance(getattr(given, "dist", None), _FAMILIES):
        return _from_frozen(given.dist, given.args, given.kwds)
    if not type(given).__module__.startswith("scipy.stats"):
        return given
    return _from_newer(given) if hasattr(given, "iccdf") else _from_joint(given)


def _shape_names(family: Any) -> list[str]:
    return (family.shapes or "").replace(",", " ").split()


def _twin(family: Any, arguments: Parameters) -> Batch | None:
    pairings = (x for x in SCALAR if x.scipy_name == family.name and is_catalogued(family))
    return next((dist for x in pairings if (dist := x.to_ours(arguments)) is not None), None)


def _from_frozen(family: Any, positional: tuple[Any, ...], keywords: Parameters) -> Batch:
    names = [*_shape_names(family), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, positional, strict=False)), **keywords}
    is_continuous = isinstance(family, stats.rv_continuous)
    arguments = {k: np.array(given[k], float) for k in (names if is_continuous else names[:-1])}
    borrowed = (Borrowed if is_continuous else BorrowedCounts)(family, arguments)
    _require_valid(borrowed)
    if isinstance(family, Lent) and np.all((given["loc"] == 0) & (given["scale"] == 1)):
        lent: Batch = family.at(given["position"])
        return lent
    if (twin := _twin(family, arguments)) is not None:
        return twin
    if not (is_continuous or _is_trusted_count(family, arguments)):
        raise _no_counterpart(repr(borrowed))
    return borrowed


def _is_trusted_count(family: Any, arguments: Parameters) -> bool:
    is_known = family.name in _COUNTS and is_catalogued(family)
    return is_known and bool(np.all(arguments["loc"] % 1 == 0))


def _require_valid(dist: Borrowed | BorrowedCounts) -> None:
    with np.errstate(all="ignore"):
        if np.isnan(dist.support()).any():
            raise ModelError(
                f"SciPy's {dist!r} has parameters that it does not allow, so its values are all "
                "NaN. Check that each shape and the scale is in range."
            )


def _from_newer(given: Any) -> Batch:
    if type(given).__name__ == "Mixture":
        return Mixture([_from_newer(x) for x in given.components], given.weights)
    if (older := as_frozen(given)) is not None:
        return _from_frozen(older[0], (), older[1])
    if any(kind.__name__ == "DiscreteDistribution" for kind in type(given).__mro__):
        raise _no_counterpart(str(given))
    if np.ndim(given.support()[0]):
        raise ModelError(f"SciPy's {quote(str(given))} is a batch. Pass its members one by one.")
    _require_valid(borrowed := Borrowed(given, None))
    return borrowed


def wrapped_by(given: Any) -> Any:
    """What a transformed distribution was made from, or None. SciPy has no public way to ask."""
    return getattr(given, "_dist", None)


def as_frozen(given: Any) -> tuple[Any, dict[str, Any]] | None:
    """The same family and arguments in the older interface. Without them it is still usable."""
    match type(given).__name__:
        case "Normal" | "StandardNormal":
            return stats.norm, {"loc": given.mu, "scale": given.sigma}
        case "Uniform":
            return stats.uniform, {"loc": given.a, "scale": given.b - given.a}
        case "Binomial":
            return stats.binom, {"n": given.n, "p": given.p}
        case "Logistic":
            return stats.logistic, {}
        case "ShiftedScaledDistribution" if np.all(given.scale > 0):
            if (inner := as_frozen(wrapped_by(given))) is not None:
                loc = given.loc + given.scale * inner[1].get("loc", 0.0)
                scale = given.scale * inner[1].get("scale", 1.0)
                return inner[0], inner[1] | {"loc": loc, "scale": scale}
        case "CustomDistribution":
            # `make_distribution` keeps the methods of the family that it was given.
            family = getattr(getattr(given, "_pdf_formula", None), "__self__", None)
            if isinstance(family, stats.rv_continuous):
                return family, {name: getattr(given, name) for name in _shape_names(family)}
    return None


def _from_joint(given: Any) -> Batch:
    name = type(given).__name__.removesuffix("_frozen")
    for pairing in (x for x in JOINT if x.scipy_name == name):
        # normal_inverse_gamma keeps its parameters only in a tuple.
        values = getattr(given, "_shapes", None) or [getattr(given, k) for k in pairing.links]
        if (dist := pairing.to_ours(dict(zip(pairing.links, values, strict=True)))) is not None:
            return dist
        raise ModelError(
            f"SciPy's {name} has parameters that {pairing.ours.__name__} does not allow. "
            f"Build a {pairing.ours.__name__} from them to see which."
        )
    raise _no_counterpart(name)


def _no_counterpart(shown: str) -> ModelError:
    return ModelError(
        f"SciPy's {shown} has no counterpart here. Use any continuous scalar distribution, or "
        f"one of {', '.join(_COUNTS)}, betabinom, betanbinom, nbinom, "
        f"{', '.join(x.scipy_name for x in JOINT)}."
    )
