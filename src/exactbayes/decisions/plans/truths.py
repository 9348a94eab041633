"""What an arm's parameter is taken to be, and so the distribution of its total.

A distribution is integrated in its normal score, in which a pole or a long tail is smooth, on
Gauss panels that are also cut wherever the likelihood of a total could change much.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from exactbayes.decisions.margins import number_or_percentage
from exactbayes.decisions.plans.grids import NODES, TO_SERIES, WEIGHTS, Grid
from exactbayes.decisions.plans.outcomes import TAIL, Outcome
from exactbayes.distributions import Continuous, Distribution
from exactbayes.distributions.mixtures.mixture import flattened
from exactbayes.distributions.scipy_bridge.conversion import without_scipy
from exactbayes.errors import ModelError, quote, show_number
from exactbayes.numerics.arrays import Array, blocks, choose
from exactbayes.numerics.domains import REAL
from exactbayes.priors.parsing.distribution_text import read_dist_or_formula

_SCORES = np.linspace(ndtri(TAIL), -ndtri(TAIL), 13)
# In standard deviations of the total. The likelihood is then integrated to 1e-12.
_PANEL = 5.0
# A truth such as Normal(0.1, 0.02) for a probability has less than this outside 0 to 1.
_MAY_STRAY = 3e-7
_NEAREST_END = 1e-15
# The relative error of a quantile.
_NOISE = 1e-11
_TOTALS_AT_A_TIME = 64


@dataclass(frozen=True, eq=False)
class Truth:
    given: float | Distribution
    outcome: Outcome

    @classmethod
    def read(cls, name: str, given: Any, outcome: Outcome) -> "Truth":
        low, high = outcome.ends
        rule = f"above {low:g}" * (low > -np.inf) + f" and below {high:g}" * (high < np.inf)
        found = given
        if isinstance(given, str) and given.lstrip()[:1].isupper():
            found = read_dist_or_formula(given)
        elif isinstance(given, str) and np.isfinite(share := number_or_percentage(given)):
            found = given = share
        elif hasattr(given, "chance_of_success"):
            raise ModelError(
                f"{name} is a posterior; it must be a number or one distribution. Take its "
                "parameter, as in post.group('control')['p']."
            )
        elif not isinstance(given, int | float):
            found = without_scipy(given)
        if not isinstance(found, Distribution):
            if not low < (value := REAL.require_one(name, given)) < high:
                hint = f" For {value:g}%, write {value / 100:g}." * (high == 1 and 1 <= value < 100)
                raise ModelError(f"{name} = {show_number(value)}; it must be {rule}.{hint}")
            return cls(value, outcome)
        if found.batch_shape:
            raise ModelError(f"{name} is a batch of distributions; it must be one. Index it.")
        if (outside := found.cdf(low) + found.ccdf(high)) > _MAY_STRAY:
            raise ModelError(
                f"{name} = {quote(found)} has {outside:.2g} of its mass outside the parameter's "
                f"range; it must be {rule}. Truncate it, or use a Beta or a Gamma."
            )
        return cls(found, outcome)

    @property
    def is_number(self) -> bool:
        return not isinstance(self.given, Distribution)

    @cached_property
    def middle(self) -> float:
        return float(self.given.median()) if isinstance(self.given, Distribution) else self.given

    def __str__(self) -> str:
        return f"{self.given:.10g}" if self.is_number else str(self.given)

    def nodes(self, cuts: Array = ()) -> tuple[Array, Array]:
        """Values of θ in rising order of their mean totals, and weights. No panel spans a cut."""
        if not isinstance(self.given, Distribution):
            return np.array([self.given]), np.ones(1)
        parts, logs = flattened(self.given)
        each = [_quadrature(x, np.asarray(cuts, float)) for x in parts]
        low, high = self.outcome.ends
        theta = np.concatenate([x for x, _ in each]).clip(low + 1e-100, high - _NEAREST_END)
        weights = np.concatenate([w * np.exp(log) for (_, w), log in zip(each, logs, strict=True)])
        order = np.argsort(theta if self.outcome.rises else -theta)
        return theta[order], weights[order]

    @cached_property
    def _extremes(self) -> Array:
        return self.nodes()[0][[0, -1]]

    def window(self, n: float) -> tuple[float, float]:
        low, high = self.outcome.window(self._extremes, n)
        return float(low[0]), float(high[1])

    def nodes_for(self, n: float) -> tuple[Array, Array]:
        """Fine enough for the likelihood of any total of up to n rows."""
        if self.is_number or n == 0:
            return self.nodes()
        totals = Grid.over(self.outcome, n, *self.window(n), _PANEL).edges
        if self.outcome.is_count:
            # Near an end the likelihood is a power of θ, and panels of counts are too wide for it.
            near = np.r_[4.0 ** np.arange(-12, 2), 8]
            totals = np.r_[totals, near, self.outcome.greatest(n) - near]
        return self.nodes(self.outcome.parameter(totals[np.isfinite(totals)], n))

    def above(self, values: Array) -> Array:
        if isinstance(self.given, Distribution):
            return self.given.ccdf(values)
        return (self.given > values).astype(float)


def _quadrature(dist: Any, cuts: Array) -> tuple[Array, Array]:
    if not isinstance(dist, Continuous):
        return _atoms(dist)
    scores = np.unique(np.r_[_SCORES, ndtri(dist.cdf(cuts))].clip(*_SCORES[[0, -1]]))
    left, right, found = scores[:-1], scores[1:], []
    while left.size:
        half = (right - left)[:, None] / 2
        z = left[:, None] + half * (NODES + 1)
        theta = choose(z < 0, dist.icdf, dist.iccdf, ndtr(-np.abs(z)))
        weights = half * WEIGHTS * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        # A kink or a gap in the density shows in the last terms of the quantiles' series.
        last_terms = np.abs(theta @ TO_SERIES[-2:].T).sum(axis=1)
        last_terms -= _NOISE * np.abs(theta).max(axis=1)
        rough = last_terms * weights.sum(axis=1) > TAIL * np.ptp(theta, axis=1)
        found.append(np.array([theta[~rough].ravel(), weights[~rough].ravel()]))
        middle = (left + right)[rough] / 2
        left, right = np.r_[left[rough], middle], np.r_[middle, right[rough]]
    theta, weights = np.concatenate(found, axis=1)
    return theta, weights


def _atoms(dist: Any) -> tuple[Array, Array]:
    """The values of a discrete distribution, found one after another."""
    values, below = [], [0.0]
    while below[-1] < 1 - TAIL:
        values.append(float(dist.icdf(below[-1] + TAIL / 2)))
        below.append(float(dist.cdf(values[-1])))
        if len(values) > 2000:
            raise ModelError(f"the truth {quote(dist)} has over 2,000 values. Use fewer.")
    return np.array(values), np.diff(below)


def density_of_total(
    outcome: Outcome, totals: Array, n: float, theta: Array, weights: Array
) -> Array:
    """Averaged over θ. Each block of totals meets only the θ whose windows reach it."""
    if len(theta) == 1:
        return np.exp(outcome.log_density(totals, n, theta[0]))
    low, high = outcome.window(theta, n)
    # The windows' ends rise with the mean, except where they are held at an end of the range.
    low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    found = np.empty(len(totals))
    for block in blocks(len(totals), _TOTALS_AT_A_TIME):
        own = totals[block]
        near = slice(np.searchsorted(high, own[0] - 1), np.searchsorted(low, own[-1] + 1, "right"))
        found[block] = np.exp(outcome.log_density(own[:, None], n, theta[near])) @ weights[near]
    return found
