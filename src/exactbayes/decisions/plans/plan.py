"""`plan`: a design and a supposed truth in, the design's operating characteristics out."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import ndtri

from exactbayes.decisions.margins import Margin
from exactbayes.decisions.plans import arguments, wording
from exactbayes.decisions.plans.boundaries import Criterion
from exactbayes.decisions.plans.chances import factor_and_shift
from exactbayes.decisions.plans.looks import threshold_over_looks
from exactbayes.decisions.plans.outcomes import Outcome, outcome_of, planned_family
from exactbayes.decisions.plans.prospects import Prospects
from exactbayes.decisions.plans.searches import LARGEST, least_size, least_threshold
from exactbayes.decisions.plans.stopping import TIE, Challenger, stops, successes_alone
from exactbayes.decisions.plans.truths import Truth
from exactbayes.errors import ModelError, quote
from exactbayes.families import Family
from exactbayes.numerics.arrays import Array
from exactbayes.priors import ConjugatePrior
from exactbayes.priors.parsing.specification import PriorLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Size = int | Mapping[Any, int]
Split = Literal["equal"] | Mapping[Any, float | str] | None


def plan(
    model: str | Family,
    truth: Any,
    prior: PriorLike = None,
    *,
    baseline: Any = None,
    threshold: float = 0.975,
    margin: float | str = 0.0,
    better: Literal["higher", "lower"] = "higher",
    futility: float | None = None,
    looks: int | Sequence[float] = 1,
    correction: Literal["bonferroni", "none"] = "bonferroni",
) -> "Plan":
    """An experiment that is yet to be run, to ask for its power, its size or its threshold.

    An arm succeeds if, at any look, its chance of beating the baseline by the margin is above the
    threshold. Every answer is a sum or an integral, to 1e-6.

    Args:
        model: a Bernoulli, Binomial, Poisson, Exponential, Gamma or Normal model with one unknown.
        truth: by arm, the unknown's value (for power) or its distribution (for assurance).
        prior: what the analysis will use: a conjugate prior, a mixture of them, or a `ByGroup`.
        baseline: the arm to beat. With one arm, the number to beat.
        threshold: the chance of beating the baseline above which an arm succeeds.
        margin: the lead that counts as beating it. It may be a share of the baseline, as `"1%"`.
            A negative one tests non-inferiority.
        better: `"higher"` or `"lower"`.
        futility: an arm stops at a look before the last if its chance is below this.
        looks: how many equally spaced looks, or their fractions of the final size.
        correction: for k arms against the baseline, `"bonferroni"` holds each to
            1 − (1 − threshold) / k, and `"none"` to the threshold itself.

    >>> test = plan("y ~ Bernoulli(p)", {"old": 0.10, "new": 0.12}, "flat", baseline="old")
    >>> round(test.at(2000).success, 2)
    0.52
    """
    family = planned_family(model)
    outcome = outcome_of(family)
    truths = arguments.truths_of(truth, outcome)
    arms = [*truths]
    if len(arms) == 1:
        baseline = arguments.known_baseline(baseline, outcome)
    elif baseline is None:
        raise ModelError(f"name the arm to beat, as in baseline={quote(arms[0])}.")
    else:
        baseline = arms[arguments.place_of(baseline, arms, "baseline")]
    if correction not in ("bonferroni", "none"):
        raise ModelError(f"correction = {quote(correction)}; it must be 'bonferroni' or 'none'.")
    to_beat = truths[baseline] if arms[1:] else Truth(baseline, outcome)
    threshold = arguments.threshold_of(threshold)
    fractions = arguments.fractions_of(looks)
    return Plan(
        family,
        outcome,
        truths,
        dict(zip(arms, arguments.priors_of(prior, family, arms), strict=True)),
        baseline,
        threshold,
        arguments.margin_of(margin, better, to_beat, family),
        better,
        arguments.futility_of(futility, threshold),
        fractions,
        correction,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What `plan` returns. It is immutable."""

    family: Family
    outcome: Outcome
    truths: dict[Any, Truth]
    priors: dict[Any, ConjugatePrior[Any]]
    baseline: Any
    threshold: float
    margin: Margin
    better: str
    futility: float | None
    fractions: Array
    correction: str

    @property
    def challengers(self) -> list[Any]:
        """The arms that are set against the baseline."""
        return [x for x in self.truths if len(self.truths) == 1 or x != self.baseline]

    @property
    def _claims(self) -> int:
        return len(self.challengers) if self.correction == "bonferroni" else 1

    @property
    def arm_threshold(self) -> float:
        """The threshold that each arm is held to, after any correction."""
        return self.threshold if self._claims == 1 else 1 - (1 - self.threshold) / self._claims

    @property
    def _base(self) -> Truth:
        return self.truths[self.baseline] if len(self.truths) > 1 else self._known(self.baseline)

    @property
    def _least_gain(self) -> int:
        return self.outcome.least_gain if len(self.fractions) > 1 else 1

    def _known(self, value: float) -> Truth:
        return Truth(value, self.outcome)

    def _criterion(self, arm: Any) -> Criterion:
        against = self.baseline if len(self.truths) == 1 else self.priors[self.baseline]
        return Criterion(
            self.outcome, self.priors[arm], against, self.margin, self.better == "higher"
        )

    def at(self, n: Size) -> Prospects:
        """What the experiment will do, given the final size of each arm or a mapping by arm."""
        finals = np.array(arguments.final_sizes(n, [*self.truths]))
        # Halves go up, whatever the rounding in a fraction.
        by_look = np.floor(finals[:, None] * self.fractions + 0.5 + 1e-9)
        if (np.diff(by_look, prepend=0) < self._least_gain).any():
            raise ModelError(
                f"n = {finals.min():g} is too small for {len(self.fractions)} looks; each must "
                f"add at least {self._least_gain} to every arm. Use more rows, or fewer looks."
            )
        sizes, is_alone = dict(zip(self.truths, by_look, strict=True)), len(self.truths) == 1
        arms = [Challenger(self._criterion(x), self.truths[x], sizes[x]) for x in self.challengers]
        base = (None, 0 * by_look[0]) if is_alone else (self._base, sizes[self.baseline])
        return Prospects(self, sizes, stops(arms, base, self.arm_threshold, self.futility))

    def sample_size(self, power: float = 0.8, *, split: Split = None) -> Any:
        """The least size of each arm from which the chance of success stays at or above `power`.

        `split` gives each arm's share of the rows, and the result is then a mapping by arm. With
        several arms and several looks, it is the likeliest arm that must reach the power.
        """
        power, shares = self._request(power, split)

        def spread(n: int) -> float:
            means = [self.outcome.mean(x.middle, n) for x in self.truths.values()]
            return float(self.outcome.spread(np.array(means), n).min())

        (arm, truth), *others = self.truths.items()
        is_simple = not others and truth.is_number and len(self.fractions) == 1
        at_once = partial(
            successes_alone, self._criterion(arm), truth.middle, threshold=self.threshold
        )
        found = least_size(
            lambda n: self.at(_shared(n, shares)).bounds[0],
            power,
            self._rough_size(power, shares, self.arm_threshold),
            self._limits(shares),
            spread if self.outcome.is_count else None,
            len(self.fractions),
            at_once if is_simple else None,
        )
        return _shared(found, shares) if isinstance(split, Mapping) else found

    def rough_sizes(self, power: float, false_wins: float, split: Split) -> dict[Any, int]:
        """By the normal approximation: where to start, if the threshold is to be found too."""
        power, shares = self._request(power, split)
        threshold = threshold_over_looks(len(self.fractions), false_wins / len(self.challengers))
        size = np.clip(self._rough_size(power, shares, threshold), *self._limits(shares))
        return _shared(int(size), shares)

    def _request(self, power: float, split: Split) -> tuple[float, dict[Any, float]]:
        self._require_reachable(power := arguments.chance_of("power", power))
        return power, dict(
            zip(self.truths, arguments.shares_of(split, [*self.truths]), strict=True)
        )

    def _limits(self, shares: dict[Any, float]) -> tuple[int, int]:
        """Of the smallest arm, which needs new rows at each look."""
        least = math.ceil(self._least_gain / np.diff(self.fractions, prepend=0).min() - 1e-9)
        return least, int(LARGEST / max(shares.values()))

    def _lead(self, arm: Any) -> float:
        gap = self.truths[arm].middle - self._bar(self._base.middle)
        return float(gap if self.better == "higher" else -gap)

    def _bar(self, baseline: Array) -> Array:
        """What an arm must pass."""
        factor, shift = factor_and_shift(self.margin, self.better == "higher")
        return factor * baseline + shift

    def _rough_size(self, power: float, shares: dict[Any, float], threshold: float) -> float:
        """By the normal approximation, for one look at the arm with the greatest lead."""
        best, outcome, variance = max(self.challengers, key=self._lead), self.outcome, 0.0
        for arm in {best, self.baseline} & self.truths.keys():
            theta = self.truths[arm].middle
            sd = outcome.spread(mean := outcome.mean(theta, 1), 1)
            variance += float(sd * (theta / mean if mean else 1 / outcome.unit)) ** 2 / shares[arm]
        if self._lead(best) <= 0:
            return 100
        return float(variance * ((ndtri(power) + ndtri(threshold)) / self._lead(best)) ** 2)

    @np.errstate(all="ignore")
    def _require_reachable(self, power: float) -> None:
        """With endless rows, an arm succeeds just if it is truly better by the margin."""
        sign = 1 if self.better == "higher" else -1
        own = [self.truths[x] for x in self.challengers]
        factor, shift = factor_and_shift(self.margin, sign > 0)
        cuts = np.concatenate([(x.nodes()[0][::4] - shift) / factor for x in own])
        theta, weights = self._base.nodes(cuts)
        # A lead that is only the rounding in 0.12 − 0.1 − 0.02 is none.
        needed = self._bar(theta) + sign * 1e-13 * np.abs(theta)
        wins = np.array([x.above(needed) if sign > 0 else 1 - x.above(needed) for x in own])
        is_exact = len(self.fractions) == 1
        limit = (1 - np.prod(1 - wins, axis=0)) @ weights if is_exact else (wins @ weights).max()
        if limit <= power + 1e-6:
            raise ModelError(wording.unreachable(self, power, float(limit)))

    def under_null(self) -> "Plan":
        """The same design if every arm were equal to the baseline, so that any winner is false.

        Under a negative margin the arms are worse by just that much. A baseline whose truth is a
        distribution is taken at its median.
        """
        value = self._base.middle
        edge = self._bar(value) if self.margin.size < 0 else value
        null = Truth.read("the baseline less the margin", edge, self.outcome)
        truths = {x: null if x in self.challengers else self._known(value) for x in self.truths}
        return replace(self, truths=truths)

    def threshold_for(self, n: Size, false_wins: float = 0.025) -> float:
        """The least threshold at which equal arms succeed no more often than `false_wins`.

        The arms are those of `under_null`. With several arms and several looks, it is the sum of
        their chances that is held down.
        """
        false_wins, null = arguments.false_wins_of(false_wins), self.under_null()
        # The search is on each arm's own threshold, whose score is nearly linear in the result's.
        found = least_threshold(
            lambda x: replace(null, threshold=x, correction="none").at(n).bounds[1],
            false_wins,
            threshold_over_looks(len(self.fractions), false_wins / len(self.challengers)),
            max(self.futility or 0, 1 - 1 / self._claims) + 1e-6,
        )
        # Clear of the result whose chance is just this threshold, however that is rounded.
        found += 2 * TIE
        return found if self._claims == 1 else 1 - (1 - found) * self._claims

    def plot(self, n: Size, *, ax: "Axes | None" = None) -> "Figure":
        """The chance of success against the size, up to twice `n`, which is marked."""
        from exactbayes.frontend.plots.plans import plot_plan

        return plot_plan(self.at(n), ax).drawn

    def report(
        self, path: str | os.PathLike[str], n: Size, *, per_day: float | None = None
    ) -> None:
        """Write one self-contained HTML page about the experiment at this size.

        `per_day` is how many rows a day all of the arms get together.
        """
        from exactbayes.frontend.reports.pages import write_report
        from exactbayes.frontend.reports.plans import plan_report

        write_report(path, lambda: plan_report(self.at(n), per_day))

    def describe(self) -> str:
        """The model, the truth, the prior and the rule, in a few lines."""
        return wording.describe(self)

    def __repr__(self) -> str:
        return self.describe()


def _shared(n: int, shares: dict[Any, float]) -> dict[Any, int]:
    return {arm: math.ceil(n * share - 1e-9) for arm, share in shares.items()}
