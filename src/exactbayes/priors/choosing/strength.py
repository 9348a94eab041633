"""How much data a prior is worth. A mixture counts as the one prior with its mean and variance."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from exactbayes import distributions as dists
from exactbayes.distributions.base import Floats
from exactbayes.distributions.mixtures.mixture import flattened
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE

# What a gamma prior's strength counts: its rate is an exposure, and its shape a number of events.
Unit: TypeAlias = Literal["exposure", "events"]


def effective_sample_size(
    prior: Any, *, sigma: ArrayLike | None = None, unit: Unit = "exposure"
) -> Floats:
    """The amount of data that says as much as a conjugate prior, or a mixture of them, does.

    Args:
        prior: a distribution, such as `post.prior`.
        sigma: for a Normal or LogNormal prior, the standard deviation of one row.
        unit: for a Gamma prior, `"exposure"` (Poisson counts) or `"events"` (waiting times).

    >>> from exactbayes import Beta
    >>> print(effective_sample_size(Beta(2, 30)))
    32.0
    """
    parts, logs = flattened(prior)
    weights = list(map(np.exp, logs))

    def all_are(*kinds: type) -> bool:
        return any(all(isinstance(part, kind) for part in parts) for kind in kinds)

    def each(name: str) -> list[Array]:
        return [getattr(part, name) for part in parts]

    if all_are(dists.Normal, dists.LogNormal):
        _, variance = mixed_moments(each("mu"), [x * x for x in each("sigma")], weights)
        return row_sd(sigma) ** 2 / variance
    if all_are(dists.Beta, dists.BetaPrime, dists.LogitBeta):
        return shares_strength([(part.a, part.b) for part in parts], weights)
    if all_are(dists.Dirichlet):
        return shares_strength([np.moveaxis(x, -1, 0) for x in each("alpha")], weights)
    if all_are(dists.Gamma):
        shape, rate = matched_gamma(each("shape"), each("rate"), weights)
        return shape if counts_events(unit) else rate
    if all_are(dists.InverseGamma, dists.RootInverseGamma):
        return 2 * matched_gamma(each("shape"), each("scale"), weights)[0]
    if isinstance(prior, dists.NormalInverseGamma):
        return prior.kappa
    raise ModelError(
        f"prior = {quote(prior)}; an effective sample size needs a distribution such as "
        "exactbayes.Beta(2, 30): a Beta, Dirichlet, Gamma, InverseGamma, Normal or LogNormal, or "
        "a Mixture of one of these kinds."
    )


def row_sd(sigma: ArrayLike | None) -> Array:
    if sigma is None:
        raise ModelError(
            "how many rows a normal prior is worth depends on their spread. Pass the standard "
            "deviation of one row, as in sigma=10."
        )
    return POSITIVE.require("sigma", sigma)


def counts_events(unit: Unit) -> bool:
    if unit not in get_args(Unit):
        raise ModelError(f"unit = {quote(unit)}; it must be 'exposure' or 'events'.")
    return unit == "events"


def mixed_moments(
    means: Sequence[Array], variances: Sequence[Array], weights: Sequence[Array]
) -> tuple[Array, Array]:
    mean = sum(w * x for w, x in zip(weights, means, strict=True))
    parts = zip(weights, means, variances, strict=True)
    return mean, sum(w * (variance + (x - mean) ** 2) for w, x, variance in parts)


def shares_strength(counts: Sequence[Array], weights: Sequence[Array]) -> Array:
    """The total count of the matching beta or Dirichlet. Each component has a count per label."""
    totals = [sum(own) for own in counts]
    if len(totals) == 1:
        return totals[0]
    greatest: Array = 0.0
    spread: Array = 0.0
    for of_label in zip(*counts, strict=True):
        means = [x / total for x, total in zip(of_label, totals, strict=True)]
        variances = [x * (1 - x) / (total + 1) for x, total in zip(means, totals, strict=True)]
        mean, variance = mixed_moments(means, variances, weights)
        greatest, spread = greatest + mean * (1 - mean), spread + variance
    return greatest / spread - 1


def matched_gamma(
    shapes: Sequence[Array], rates: Sequence[Array], weights: Sequence[Array]
) -> tuple[Array, Array]:
    """The shape and rate of the gamma distribution that matches a mixture of them."""
    if len(shapes) == 1:
        return shapes[0], rates[0]
    means = [shape / rate for shape, rate in zip(shapes, rates, strict=True)]
    variances = [mean / rate for mean, rate in zip(means, rates, strict=True)]
    mean, variance = mixed_moments(means, variances, weights)
    return mean * (mean / variance), mean / variance
