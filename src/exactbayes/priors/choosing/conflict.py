"""What a prior predicted for each group's sufficient statistics, and how many rows it is worth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exactbayes.distributions import (
    BetaBinomial,
    BetaNegativeBinomial,
    BetaPrime,
    Distribution,
    GammaPoisson,
    Normal,
    StudentT,
)
from exactbayes.distributions.base import Counting
from exactbayes.errors import DataError
from exactbayes.numerics.arrays import Array
from exactbayes.priors.choosing.strength import matched_gamma, mixed_moments, shares_strength
from exactbayes.priors.conjugate.beta import BetaPrior
from exactbayes.priors.conjugate.gamma import GammaPrior
from exactbayes.priors.conjugate.normal import NormalPrior
from exactbayes.priors.conjugate.normal_gamma import NormalGammaPrior
from exactbayes.priors.conjugate.population import PopulationPrior
from exactbayes.statistics import Events, Moments, Trials


class Prediction(NamedTuple):
    """The prior predictive of one statistic. Each field but the name has a value per group."""

    # Its name among a posterior's statistics, or the exponent "a" or "b" that it is.
    statistic: str
    observed: Array
    # One for each component of the prior. They are placeholders for groups without data.
    dists: list[Distribution]
    has_data: Array
    # The prior's strength over that of the group's rows.
    strength_ratio: Array


def predictions(
    members: Sequence[Any], weights: Sequence[Array], jeffreys: object, statistics: Any
) -> list[Prediction] | None:
    """One for each parameter, or None where the statistics have no known distribution.

    The same likelihood can come from fixing the trials or the successes, or the exposure or the
    events. The `jeffreys` prior tells which, since it is the root of the statistic's variance.
    """
    match jeffreys:
        case BetaPrior(a=0.5, b=0.5) | PopulationPrior():
            return [_of_trials(members, weights, statistics, fixed_successes=False)]
        case BetaPrior(a=0.0, b=0.5):
            return [_of_trials(members, weights, statistics, fixed_successes=True)]
        case GammaPrior(shape=0.5, rate=0.0):
            return [_of_events(members, weights, statistics)]
        case GammaPrior(shape=0.0, rate=0.0):
            return [_of_total("b", members, weights, statistics.a, statistics.b, 1.0)]
        case NormalPrior(precision=0.0, slope=0.0):
            return [_of_mean(members, weights, statistics)]
        case NormalGammaPrior():
            spreads, shape = [x.spread for x in members], (statistics.n - 1) / 2
            spread = _of_total("sum_of_squares", spreads, weights, shape, statistics.squares, 2.0)
            # The prior counts as twice its shape in rows, though one row's worth sets the mean.
            spread = spread._replace(
                strength_ratio=spread.strength_ratio * (2 * shape / statistics.n)
            )
            return [_of_mean(members, weights, statistics), spread]
    return None


def tail_probability(dist: Distribution, observed: Array) -> Array:
    """Twice the chance of the smaller tail, which includes the observed value."""
    above = dist.ccdf(observed - 1 if isinstance(dist, Counting) else observed)
    return np.minimum(2 * np.minimum(dist.cdf(observed), above), 1.0)


def _positive(size: Array) -> Array:
    return np.where(size > 0, size, 1.0)


def _require_whole(*counts: Array) -> None:
    if any(np.any(x % 1) for x in counts):
        raise DataError(
            "weights or a discount have made a group's counts fractional, and a prior predicts "
            "only whole counts. Check the prior against the rows as they were observed."
        )


def _of_trials(
    members: Sequence[Any],
    weights: Sequence[Array],
    statistics: Trials,
    fixed_successes: bool,
) -> Prediction:
    successes, failures = statistics.a, statistics.b
    trials = successes + failures
    strength = shares_strength([(x.a, x.b) for x in members], weights)
    dists: list[Distribution]
    if fixed_successes:
        _require_whole(failures)
        dists = [BetaNegativeBinomial(_positive(successes), x.a, x.b) for x in members]
        # A row adds a set number to a, so that is the part of the strength that counts rows.
        mean = sum(w * x.a / (x.a + x.b) for w, x in zip(weights, members, strict=True))
        return Prediction("b", failures, dists, successes > 0, strength * mean / successes)
    _require_whole(successes, failures)
    dists = [BetaBinomial(trials, x.a, x.b) for x in members]
    return Prediction("a", successes, dists, trials > 0, strength / trials)


def _of_events(
    members: Sequence[GammaPrior], weights: Sequence[Array], statistics: Events
) -> Prediction:
    events, exposure = statistics.a, statistics.b
    _require_whole(events)
    dists: list[Distribution] = [
        GammaPoisson(x.shape, rate=x.rate / _positive(exposure)) for x in members
    ]
    _, rate = matched_gamma([x.shape for x in members], [x.rate for x in members], weights)
    return Prediction("a", events, dists, exposure > 0, rate / exposure)


def _of_total(
    name: str,
    members: Sequence[GammaPrior],
    weights: Sequence[Array],
    shape: Array,
    total: Array,
    unit: float,
) -> Prediction:
    """`total / unit` is a gamma variable with the given shape and the unknown rate."""
    dists: list[Distribution] = [
        BetaPrime(_positive(shape), x.shape, scale=unit * x.rate) for x in members
    ]
    strength, _ = matched_gamma([x.shape for x in members], [x.rate for x in members], weights)
    return Prediction(name, total, dists, shape > 0, strength / shape)


def _of_mean(members: Sequence[Any], weights: Sequence[Array], statistics: Moments) -> Prediction:
    noise = 1 / _positive(statistics.weight)
    means = [x.mean if isinstance(x, NormalGammaPrior) else x for x in members]
    dists: list[Distribution] = []
    units = []
    for member, mean in zip(members, means, strict=True):
        variance = noise + 1 / mean.precision
        if isinstance(member, NormalGammaPrior):
            units.append(member.spread.rate / member.spread.shape)
            scale = np.sqrt(variance * units[-1])
            dists.append(StudentT(2 * member.spread.shape, loc=mean.centre, scale=scale))
        else:
            units.append(1.0)
            dists.append(Normal(mean.centre, np.sqrt(variance)))
    variances = [unit / mean.precision for unit, mean in zip(units, means, strict=True)]
    _, spread = mixed_moments([x.centre for x in means], variances, weights)
    unit = sum(w * x for w, x in zip(weights, units, strict=True))
    return Prediction("mean", statistics.mean, dists, statistics.weight > 0, unit * noise / spread)
