"""A prior from what someone believes: a mean and a strength, or two quantiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, expit, logit, ndtri

from exactbayes.distributions import (
    Beta,
    Gamma,
    InverseGamma,
    LogNormal,
    Normal,
    RootInverseGamma,
)
from exactbayes.distributions.batch import joint_shape
from exactbayes.errors import AccuracyError, ModelError, quote, show_number, suggest
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.beta_inverse import is_ordinary
from exactbayes.numerics.domains import LEVEL, POSITIVE, REAL, Domain
from exactbayes.numerics.quantiles import quantile
from exactbayes.numerics.roots import LAST_STEP
from exactbayes.numerics.secant import root_of_increasing
from exactbayes.numerics.special import log_ratio
from exactbayes.numerics.variates import LOG_GAMMA, LOGIT_BETA
from exactbayes.priors.choosing.strength import Unit, counts_events, row_sd

_RANGES: dict[Any, Domain] = {
    Beta: Domain("strictly between 0 and 1", LEVEL.holds),
    Gamma: POSITIVE,
    InverseGamma: POSITIVE,
    RootInverseGamma: POSITIVE,
    LogNormal: POSITIVE,
    Normal: REAL,
}
# The result's own quantiles must be this close, as a share of the distance between them.
_TOLERANCE = 1e-8
# Newton's method takes about four steps. Its slopes are differences over this change in a shape.
_MOST_STEPS, _NUDGE = 10, 1e-7
_NUDGED = 1 + _NUDGE * np.eye(2, 3, 1)[..., None]


def elicit(
    family: str | type,
    *,
    mean: ArrayLike | None = None,
    strength: ArrayLike | None = None,
    quantiles: Mapping[float, float] | None = None,
    sigma: ArrayLike | None = None,
    unit: Unit = "exposure",
) -> Any:
    """The distribution of a family that has this mean and strength, or these two quantiles.

    Args:
        family: Beta, Gamma, InverseGamma, RootInverseGamma, LogNormal or Normal, or its name.
        mean: the prior's mean.
        strength: its `effective_sample_size`, to which `sigma` and `unit` belong.
        quantiles: two probabilities, each with the value that has so much probability below it.

    >>> elicit("Beta", mean=0.1, strength=50)
    Beta(5, 45)
    >>> print("%.3f %.3f" % elicit("Gamma", quantiles={0.05: 1, 0.95: 10}).interval(0.9))
    1.000 10.000
    """
    dist = _family(family)
    with np.errstate(all="ignore"):
        if quantiles is None and mean is not None and strength is not None:
            centre = _RANGES[dist].require(f"the mean of a {dist.__name__}", mean)
            size = POSITIVE.require("strength", strength)
            joint_shape(
                "mean, strength and sigma", [centre.shape, size.shape, np.shape(np.asarray(sigma))]
            )
            return _from_strength(dist, centre, size, sigma, unit)
        if quantiles is not None and mean is None and strength is None:
            return _from_quantiles(dist, quantiles)
    raise ModelError(
        "elicit takes either mean= and strength=, or quantiles=, such as {0.05: 0.1, 0.95: 0.4}."
    )


def _family(family: object) -> Any:
    by_name = {dist.__name__: dist for dist in _RANGES}
    name = family.__name__ if isinstance(family, type) else str(family)
    if name not in by_name:
        advice = suggest(name, by_name, "families")
        raise ModelError(f"a prior of the family {quote(name)} cannot be elicited. {advice}")
    return by_name[name]


def _from_strength(
    dist: Any, mean: Array, strength: Array, sigma: ArrayLike | None, unit: Unit
) -> Any:
    if dist is Beta:
        return Beta(mean * strength, (1 - mean) * strength)
    if dist is Gamma:
        if counts_events(unit):
            return Gamma(strength, rate=strength / mean)
        return Gamma(mean * strength, rate=strength)
    if dist in (Normal, LogNormal):
        sd = row_sd(sigma) / np.sqrt(strength)
        return dist(mean if dist is Normal else np.log(mean) - sd * sd / 2, sd)
    least = -2 * dist.power
    enough = Domain(f"above {least:g}, or an {dist.__name__} has no mean", lambda x: x > least)
    shape = enough.require("strength", strength) / 2
    return dist(shape, scale=(dist(shape).mean() / mean) ** (1 / dist.power))


def _from_quantiles(dist: Any, quantiles: Mapping[float, float]) -> Any:
    if not (isinstance(quantiles, Mapping) and len(quantiles) == 2):
        raise ModelError(
            f"quantiles = {quote(quantiles)}; it must map two probabilities to their values, "
            "as in {0.05: 0.1, 0.95: 0.4}."
        )
    pairs = [
        (
            LEVEL.require("a quantile's probability", p),
            _RANGES[dist].require(f"a quantile of a {dist.__name__}", x),
        )
        for p, x in quantiles.items()
    ]
    if any(number.ndim for pair in pairs for number in pair):
        raise ModelError(f"quantiles = {quote(quantiles)}; each value must be one number.")
    p, x = np.array(sorted(pairs)).T
    if not x[0] < x[1]:
        raise ModelError(
            f"the {show_number(p[0])} quantile is {show_number(x[0])} and the {show_number(p[1])} "
            f"quantile is {show_number(x[1])}; the greater probability needs the greater value."
        )
    try:
        found = _through(dist, p, x)
        size = np.minimum(x[1] - x[0], np.inf if dist is Normal else x)
        if np.all(np.abs([found.icdf(q) for q in p] - x) <= _TOLERANCE * size + 1e-14 * np.abs(x)):
            return found
    except (AccuracyError, ModelError):
        pass  # its parameters are outside the range of floats
    raise AccuracyError(
        f"no {dist.__name__} that floats can hold has the quantiles {quote(quantiles)}. Give less "
        "extreme values, or probabilities that are further apart."
    )


def _through(dist: Any, p: Array, x: Array) -> Any:
    z = ndtri(p)
    if dist in (Normal, LogNormal):
        y = x if dist is Normal else np.log(x)
        sd = (y[1] - y[0]) / (z[1] - z[0])
        return dist(y[0] - sd * z[0], sd)
    if dist is Beta:
        return _beta_through(p, logit(x), z[1] - z[0])
    width = log_ratio(x[1], x[0]) / abs(dist.power)

    def shortfall(log_shape: Array) -> Array:
        first, second = (quantile(LOG_GAMMA, dist.power < 0, q, np.exp(log_shape)) for q in p)
        return np.log(width / np.abs(second - first))

    shape = np.exp(root_of_increasing(shortfall, 2 * np.log((z[1] - z[0]) / width)))
    t = quantile(LOG_GAMMA, dist.power < 0, p[0], shape)
    rate = shape * np.exp(t - np.log(x[0]) / dist.power)
    return dist(shape, **{list(dist.domains)[1]: rate})


def _beta_through(p: Array, log_odds: Array, normal_width: Array) -> Beta:
    """The size ab / (a + b) sets the width in log odds, and log(a / b) sets the place."""

    def shapes(place: Array, size: Array) -> tuple[Array, Array]:
        return size * (1 + np.exp(place)), size * (1 + np.exp(-place))

    def miss(k: int, place: Array, size: Array) -> Array:
        return place + quantile(LOGIT_BETA, False, p[k], *shapes(place, size)) - log_odds[k]

    def place_for(size: Array) -> Array:
        return root_of_increasing(lambda *x: miss(0, *x), log_odds.mean(), size)

    def shortfall(log_size: Array) -> Array:
        size = np.exp(log_size)
        return -np.log1p(miss(1, place_for(size), size) / width)

    width = log_odds[1] - log_odds[0]
    if (quick := _by_newton(p, log_odds, (normal_width / width) ** 2)) is not None:
        return Beta(*quick)
    size = np.exp(root_of_increasing(shortfall, 2 * np.log(normal_width / width)))
    return Beta(*shapes(place_for(size), size))


def _by_newton(p: Array, log_odds: Array, size: Array) -> Array | None:
    """Newton's method for Φ⁻¹(cdf) in log a and log b. None if it leaves ordinary shapes."""
    z, x = ndtri(p), expit(log_odds)
    place = log_odds[0] - z[0] / np.sqrt(size)
    shapes = size * (1 + np.exp([place, -place])) + 0.5
    for _ in range(_MOST_STEPS):
        a, b = shapes[:, None, None] * _NUDGED
        misses = ndtri(betainc(a, b, x)) - z
        f, g = misses[0]
        (f_a, g_a), (f_b, g_b) = (misses[1:] - misses[0]) / _NUDGE
        step = np.array([g * f_b - f * g_b, f * g_a - g * f_a]) / (f_a * g_b - f_b * g_a)
        longest = np.abs(step).max()
        shapes = shapes * np.exp(step / max(longest, 1))
        if longest < LAST_STEP:
            return shapes if is_ordinary(min(p[0], 1 - p[1]), *shapes) else None
    return None
