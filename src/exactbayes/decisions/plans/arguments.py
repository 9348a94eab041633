"""A plan's arguments, checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.decisions.margins import Margin, shares_from
from exactbayes.decisions.plans.looks import require_looks
from exactbayes.decisions.plans.outcomes import Outcome
from exactbayes.decisions.plans.searches import LARGEST, SUREST
from exactbayes.decisions.plans.truths import Truth
from exactbayes.errors import ModelError, quote, show_number, suggest
from exactbayes.families import Family
from exactbayes.inference.methods.choosing import method_for
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import LEVEL, POSITIVE, Domain, as_floats
from exactbayes.priors import ConjugatePrior
from exactbayes.priors.by_group import ByGroup

_MOST_LOOKS, _MOST_ARMS = 100, 20
THRESHOLD = Domain(
    f"a probability from {SUREST:g} to {1 - SUREST!r}, such as 0.975",
    lambda x: (x >= SUREST * 0.999) & (x <= 1 - SUREST * 0.999),
)
_ERROR_RATE = Domain(
    "the chance of a false winner, above 0 and at most 0.5, such as 0.025",
    lambda x: (x > 0) & (x <= 0.5),
)
# The significance levels in use go up to this, and a threshold so low names equal arms the winner.
_GREATEST_ERROR_RATE = 0.1


def place_of(key: Any, arms: Sequence[Any], option: str) -> int:
    """The command has only a key's text, so that matches too."""
    for same in (lambda x: x == key, lambda x: str(x) == str(key)):
        if np.ndim(key) <= isinstance(key, tuple) and (
            found := [k for k, x in enumerate(arms) if same(x)]
        ):
            return found[0]
    advice = suggest(str(key), map(str, arms), "arms")
    raise ModelError(f"{option} names {quote(key)}, which is not an arm. {advice}")


def by_arm(option: str, given: Any, arms: Sequence[Any]) -> list[Any]:
    """One value for every arm, or a mapping with one for each."""
    if not isinstance(given, Mapping):
        return [given] * len(arms)
    found = {place_of(key, arms, option): x for key, x in given.items()}
    if lacking := [x for k, x in enumerate(arms) if k not in found]:
        raise ModelError(f"{option} has nothing for the arm {quote(lacking[0])}. Give every arm.")
    return [found[k] for k in range(len(arms))]


def truths_of(truth: Any, outcome: Outcome) -> dict[Any, Truth]:
    if not isinstance(truth, Mapping):
        if isinstance(truth, list | tuple):
            raise ModelError(
                f"truth = {quote(truth)}; name the arms, as in {{'control': 0.1, 'new': 0.12}}."
            )
        return {"the arm": Truth.read("truth", truth, outcome)}
    if not 0 < len(truth) <= _MOST_ARMS:
        raise ModelError(f"truth has {len(truth)} arms; it must have 1 to {_MOST_ARMS}.")
    return {key: Truth.read(f"truth[{quote(key)}]", x, outcome) for key, x in truth.items()}


def known_baseline(baseline: Any, outcome: Outcome) -> float:
    if isinstance(baseline, str | bool | None):
        raise ModelError(
            f"baseline = {quote(baseline)}; with one arm it must be the number to beat, such as "
            "0.2. To compare with another arm, give that arm too."
        )
    if not (found := Truth.read("baseline", baseline, outcome)).is_number:
        raise ModelError("with one arm, baseline must be a number, not a distribution.")
    return found.middle


def priors_of(prior: Any, family: Family, arms: Sequence[Any]) -> list[ConjugatePrior[Any]]:
    if isinstance(prior, Mapping) and prior.keys() & set(arms) - set(family.parameters):
        raise ModelError("for a prior by arm, write prior=ByGroup({arm: prior, ...}).")
    each = ByGroup.read(prior)
    found = []
    for given in [prior] if each is None else by_arm("prior", dict(each), arms):
        method = method_for(family, given)
        if method.pools_groups or (own := method.conjugate_prior) is None:
            assert family.conjugate is not None
            raise ModelError(
                f"the prior {quote(given)} cannot be planned with. It must be conjugate, as "
                f"{family.conjugate.example()} is, or a Mixture of such."
            )
        found.append(own)
    return found * len(arms) if each is None else found


def fractions_of(looks: Any) -> Array:
    if np.ndim(looks) == 0:
        count = require_looks(looks, _MOST_LOOKS)
        return np.arange(1, count + 1) / count
    found = as_floats("looks", looks)
    is_rising = found.ndim == 1 and 0 < found.size <= _MOST_LOOKS
    if not (is_rising and (np.diff(found, prepend=0) > 0).all() and abs(found[-1] - 1) < 1e-9):
        raise ModelError(
            f"looks = {quote(looks)}; it must be a count, or up to {_MOST_LOOKS} rising fractions "
            "of the final size that end with 1, such as [0.5, 0.75, 1]."
        )
    return found


def threshold_of(threshold: Any) -> float:
    if (found := THRESHOLD.require_one("threshold", threshold)) <= _GREATEST_ERROR_RATE:
        raise ModelError(
            f"threshold = {show_number(found)} looks like a significance level, but it is the "
            f"chance that a winner needs. For a two-sided test at that level write "
            f"{1 - found / 2:.8g}, and for a one-sided test {1 - found:.8g}."
        )
    return found


def false_wins_of(false_wins: Any) -> float:
    found = _ERROR_RATE.require_one("false_wins", false_wins)
    return chance_of("false_wins", found)


def futility_of(futility: Any, threshold: float) -> float | None:
    if futility is None:
        return None
    if (found := THRESHOLD.require_one("futility", futility)) >= threshold:
        raise ModelError(
            f"futility = {show_number(found)}; it must be below the threshold, {threshold:g}."
        )
    return found


def margin_of(margin: float | str, better: object, baseline: Truth, family: Family) -> Margin:
    if better not in ("higher", "lower"):
        raise ModelError(f"better = {quote(better)}; it must be 'higher' or 'lower'.")
    found = Margin.read(margin, better == "higher").require_within(
        family.quantity(family.parameters[0])
    )
    if found.is_relative and baseline.above(np.zeros(())) < 1 - 1e-6:
        raise ModelError(
            f"margin = {quote(margin)} is a share of a baseline that may not be above 0. Give it "
            "as a number, in the parameter's units."
        )
    return found


def final_sizes(n: Any, arms: Sequence[Any], is_whole: bool = True) -> list[float]:
    sizes = [POSITIVE.require_one("n", x) for x in by_arm("n", n, arms)]
    if wrong := [x for x in sizes if x > LARGEST or (is_whole and x % 1)]:
        raise ModelError(
            f"n = {show_number(wrong[0])}; an arm's size must be a whole number up to {LARGEST:,}."
        )
    return sizes


def shares_of(split: Any, arms: Sequence[Any]) -> list[float]:
    """Each arm's size over the smallest's."""
    if not (isinstance(split, Mapping) or split in (None, "equal")):
        raise ModelError(f"split = {quote(split)}; it must be 'equal', or a share for each arm.")
    shares = by_arm("split", shares_from(split) if isinstance(split, Mapping) else 1.0, arms)
    return [x / min(shares) for x in shares]


def chance_of(name: str, value: Any) -> float:
    # The chances are found to 1e-6, so a target nearer an end than this could not be told met.
    if not 1e-5 <= (found := LEVEL.require_one(name, value)) <= 1 - 1e-5:
        raise ModelError(f"{name} = {show_number(found)}; it must be from 0.00001 to 0.99999.")
    return found
