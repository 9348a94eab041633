"""Distributions to and from SciPy. `scipy.stats` is slow to load, so only `to_scipy` loads it."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution, MultivariateNormal
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.scipy_bridge.pairings import JOINT, SCALAR, Pairing
from exactbayes.errors import ModelError

_BATCHED_JOINT = ("dirichlet_multinomial", "normal_inverse_gamma")


def without_scipy(prior: Any) -> Any:
    """The same prior, or mapping of priors, with each of SciPy's distributions made one of ours."""
    if isinstance(prior, str | Batch | None) or "scipy.stats" not in sys.modules:
        return prior
    if isinstance(prior, Mapping):
        return {name: without_scipy(x) for name, x in prior.items()}
    from exactbayes.distributions.scipy_bridge.from_scipy import converted

    return converted(prior)


def to_scipy(dist: Batch) -> Any:
    """SciPy's frozen twin. A scalar distribution without one is wrapped in SciPy's interface."""
    from scipy import stats

    from exactbayes.distributions.scipy_bridge.lent import lend

    if not isinstance(dist, Distribution):
        for pairing in JOINT:
            if type(dist) is pairing.ours and hasattr(stats, pairing.scipy_name):
                return _joint(dist, pairing, stats)
        parts = "components" if hasattr(dist, "components") else "marginals()"
        raise ModelError(
            f"SciPy has no distribution like this {type(dist).__name__.removeprefix('_Joint')}. "
            f"Convert its {parts} one by one, or draw from it with sample()."
        )
    for pairing in (x for x in SCALAR if type(dist) is x.ours):
        if (arguments := pairing.to_theirs(dist.parameters)) is not None:
            family = getattr(stats, pairing.scipy_name)
            shapes = [arguments.pop(name) for name in (family.shapes or "").split(", ") if name]
            # SciPy marks parameters that it does not allow, such as a fractional count, by NaN.
            if not np.isnan(ends := family.support(*shapes, **arguments)).any() and (
                np.shape(ends[0]) == dist.batch_shape
            ):
                return family(*shapes, **arguments)
    return lend(dist)


def _joint(dist: Batch, pairing: Pairing, stats: Any) -> Any:
    name = pairing.scipy_name
    if dist.batch_shape and name not in _BATCHED_JOINT:
        raise ModelError(
            f"this {type(dist).__name__} is a batch of shape {dist.batch_shape}, "
            f"and SciPy's {name} "
            "holds one distribution. Index it first, as in dist[0].to_scipy()."
        )
    theirs = pairing.to_theirs(dist.parameters) or {}
    arguments: dict[str, Any] = {k: np.array(x)[()] for k, x in theirs.items()}
    if isinstance(dist, MultivariateNormal):
        # Given the matrix, SciPy would take variances of very different sizes for a singular one.
        try:
            arguments["cov"] = stats.Covariance.from_cholesky(np.linalg.cholesky(dist.cov))
        except np.linalg.LinAlgError:
            arguments["allow_singular"] = True
    try:
        return getattr(stats, name)(**arguments)
    except ValueError as error:
        raise ModelError(f"SciPy's {name} refuses the parameters of {dist!r}: {error}") from None
