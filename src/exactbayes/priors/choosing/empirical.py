"""The conjugate prior that maximises the marginal likelihood of the groups."""

from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from exactbayes.errors import AccuracyError, DataError
from exactbayes.numerics.arrays import Array, blocks
from exactbayes.numerics.secant import root_of_increasing
from exactbayes.priors.choosing.marginal_likelihood import (
    BetaLikelihood,
    GammaLikelihood,
    MarginalLikelihood,
    NormalLikelihood,
)
from exactbayes.priors.conjugate.beta import BetaPrior
from exactbayes.priors.conjugate.gamma import GammaPrior
from exactbayes.priors.conjugate.normal import NormalPrior
from exactbayes.priors.conjugate.population import PopulationPrior
from exactbayes.statistics import Moments

Fittable: TypeAlias = BetaPrior | PopulationPrior | GammaPrior | NormalPrior

# In the log of the strength. Each group's term bends over a distance of about 2.
_STEP = 0.5
# The scan ends at this multiple of the data's own strength, where the groups are as good as pooled.
_STRONGEST = 1e3
# Half the 95% point of χ² with one degree of freedom.
_CLEAR_GAIN = 1.92
_FULL = "Use prior='hierarchical', which allows for that"


class FittedPrior(NamedTuple):
    prior: Fittable
    # Whether the groups differ by clearly more than chance, so that they pin the spread down.
    is_clear: bool


def fitted_prior(rule: Fittable, statistics: Any, copies: Array = None) -> FittedPrior:
    """The member of `rule`'s family at the highest peak.

    `statistics` has a value per group, and `copies` how many groups each stands for, if not one.
    """
    with np.errstate(all="ignore"):
        likelihood = _likelihood(rule, statistics, copies)
        try:
            strengths = _peaks(likelihood)
            locations = likelihood.best_location(strengths) if strengths.size else strengths
        except AccuracyError:
            raise _too_extreme(rule) from None
        gains = likelihood.gain(locations, strengths)
    if not np.any(gains > 0):
        _refuse(
            rule,
            "the groups differ no more than chance would make them, so the marginal likelihood "
            "has no finite optimum. It is greatest for a prior with no spread, which would give "
            "intervals of zero width",
        )
    best = np.argmax(gains)
    if strengths[best] > likelihood.total:
        _refuse(
            rule,
            "the groups differ barely more than chance would make them. The best prior has almost "
            "no spread and outweighs all of the data together, so its intervals would be far too "
            "narrow",
        )
    if strengths[best] > likelihood.strongest_certified:
        raise _too_extreme(rule)
    fields = likelihood.hyperparameters(locations[best], strengths[best])
    numbers: dict[str, Any] = {name: float(x) for name, x in fields.items()}
    return FittedPrior(replace(rule, **numbers), bool(gains[best] > _CLEAR_GAIN))


def _peaks(likelihood: MarginalLikelihood) -> Array:
    """The strength at each local maximum. Groups of unequal sizes can make several."""

    def fall(log_strength: Array) -> Array:
        strength = np.exp(log_strength)
        return -likelihood.slope(likelihood.best_location(strength), strength)

    low, high = np.log([likelihood.weakest, _STRONGEST * likelihood.total])
    if not np.isfinite(high - low):
        raise AccuracyError
    grid = np.arange(low, high + _STEP, _STEP)
    falls = np.concatenate([fall(grid[block]) for block in blocks(grid.size, 64)])
    if not np.isfinite(falls).all():
        raise AccuracyError
    turns = grid[:-1][(falls[:-1] < 0) & (falls[1:] >= 0)]
    return np.exp([root_of_increasing(fall, x + _STEP / 2, bounds=(x, x + _STEP)) for x in turns])


def _likelihood(rule: Fittable, statistics: Any, copies: Array) -> MarginalLikelihood:
    """Refuses the data whose lack of an optimum can be seen without a search."""
    if isinstance(statistics, Moments):
        terms = statistics.centre, statistics.offset, statistics.weight
        return NormalLikelihood(*_with_data(rule, statistics.weight > 0, copies, *terms))
    a, b = statistics.a, statistics.b
    a, b, copies = _with_data(rule, (a != 0) | (b != 0), copies, a, b)
    if min(a.min(), b.min()) < 0:
        _refuse(rule, "a group's statistics are negative, so they are not counts or exposures")
    if isinstance(rule, GammaPrior):
        if not a.any():
            _refuse_one_sided(rule, "events")
        if not b.all():
            _refuse(
                rule,
                "a group has events in a total exposure or spread of 0, which makes the marginal "
                "likelihood unbounded, with no finite optimum",
                "Remove that group",
            )
        return GammaLikelihood(a, b, copies)
    for noun, counts in (("successes", a), ("failures", b)):
        if not counts.any():
            _refuse_one_sided(rule, noun)
    if not np.minimum(a, b).any():
        _refuse(
            rule,
            "no group has more than one trial, and single trials say nothing of how much the "
            "groups differ"
            if max(a.max(), b.max()) <= 1
            else "every group has only successes or only failures, so the marginal likelihood has "
            "no finite optimum. It is greatest for a prior that allows only 0 and 1",
        )
    return BetaLikelihood(a, b, copies)


def _with_data(rule: Fittable, has_data: Array, copies: Array, *terms: Array) -> list[Array]:
    """The terms of the groups that have data, and then their copies."""
    has_data, *arrays = np.broadcast_arrays(has_data, *terms)
    copies = None if copies is None else copies[has_data]
    if (groups := np.count_nonzero(has_data)) < 2:
        found = "only one group has" if groups else "no group has"
        _refuse(
            rule, f"it is fitted to the differences between groups, and {found} data", "Add groups"
        )
    return [x if groups == x.size else x[has_data] for x in arrays] + [copies]


def _too_extreme(rule: Fittable) -> AccuracyError:
    return AccuracyError(
        "the empirical prior could not be found to full accuracy; the groups' values or sizes are "
        "too extreme. Use prior='hierarchical', or Poisson for very rare successes, or give a "
        f"prior: {rule.example()}."
    )


def _refuse_one_sided(rule: Fittable, noun: str) -> NoReturn:
    _refuse(
        rule,
        f"no group has any {noun}, so the marginal likelihood has no finite optimum. It is "
        "greatest for a prior that rules them out, which would give intervals of zero width",
    )


def _refuse(rule: Fittable, cause: str, remedy: str = _FULL) -> NoReturn:
    raise DataError(
        f"there is no empirical prior: {cause}. {remedy}, or give a prior: {rule.example()}."
    )
