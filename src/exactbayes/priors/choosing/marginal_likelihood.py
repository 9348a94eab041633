"""The marginal likelihood of all groups, as a function of their shared prior.

A prior is a location and a strength. For a fixed strength the likelihood has one peak in the
location. Each likelihood is also a few sums over one variable at a time, so that a million groups
condense to some hundreds of nodes.
"""

from abc import ABC, abstractmethod

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.condensing import condensed
from exactbayes.numerics.secant import root_of_increasing
from exactbayes.numerics.special import digamma_gap, stirling_error

# Sums over large counts nearly cancel, so they are condensed to the last bit.
COUNT_ORDER, _NORMAL_ORDER = 9, 6


class MarginalLikelihood(ABC):
    """Methods take flat arrays. Location 0 is the pooled estimate."""

    # The strength of all of the data together, and one that is surely below every peak.
    total: float
    weakest: float
    # The slope for counts is a difference of terms as large as the strength. Up to here, their
    # rounding moves the peak by less than a thousandth.
    strongest_certified = 1e11

    @abstractmethod
    def best_location(self, strength: Array) -> Array: ...

    @abstractmethod
    def slope(self, location: Array, strength: Array) -> Array:
        """The derivative of the log likelihood with respect to the log of the strength."""

    @abstractmethod
    def gain(self, location: Array, strength: Array) -> Array:
        """The log likelihood, less that of one pooled value for all groups."""

    @abstractmethod
    def hyperparameters(self, location: Array, strength: Array) -> dict[str, Array]:
        """The fields of the update rule."""


class RisingFactorials:
    """Sums over counts k that involve Γ(a + k) / Γ(a)."""

    def __init__(self, counts: Array, copies: Array) -> None:
        self.total = float(_counted(counts, copies).sum())
        self.counts, (self.weights,) = condensed(counts, [copies], COUNT_ORDER)

    def log_excess(self, a: Array) -> Array:
        """Σ log(Γ(a + k) / (Γ(a) aᵏ)), which tends to 0 as a grows."""
        a, k = a[:, None], self.counts
        stirling = stirling_error(a + k) - stirling_error(a)
        return ((a + k - 0.5) * np.log1p(k / a) - k + stirling) @ self.weights

    def slope(self, a: Array) -> Array:
        """Σ ψ(a + k) − ψ(a)."""
        a, k = a[:, None], self.counts
        return (np.log1p(k / a) + (digamma_gap(a) - digamma_gap(a + k))) @ self.weights


def _counted(values: Array, copies: Array) -> Array:
    """`copies` says how many groups each value stands for. None means one."""
    return values if copies is None else values * copies


def _weakest(total: float, groups: float) -> float:
    """One informative group among many puts the peak near 1 / groups, over a logarithm."""
    return 1e-4 * min(total / groups, 1.0) / groups


class BetaLikelihood(MarginalLikelihood):
    """The strength is a + b, and the location is the log of the odds over the pooled odds."""

    def __init__(self, successes: Array, failures: Array, copies: Array = None) -> None:
        self.successes, self.failures, self.trials = (
            RisingFactorials(x, copies) for x in (successes, failures, successes + failures)
        )
        self.total = self.trials.total
        self.weakest = _weakest(self.total, self.trials.weights.sum())

    def _shapes(self, location: Array, strength: Array) -> tuple[Array, Array]:
        odds = self.successes.total / self.failures.total * np.exp(location)
        return strength * (odds / (1 + odds)), strength / (1 + odds)

    def best_location(self, strength: Array) -> Array:
        def imbalance(location: Array, strength: Array) -> Array:
            a, b = self._shapes(location, strength)
            return np.log(self.failures.slope(b) / self.successes.slope(a))

        return root_of_increasing(imbalance, 0.0, strength)

    def slope(self, location: Array, strength: Array) -> Array:
        a, b = self._shapes(location, strength)
        parts = a * self.successes.slope(a) + b * self.failures.slope(b)
        return parts - strength * self.trials.slope(strength)

    def gain(self, location: Array, strength: Array) -> Array:
        a, b = self._shapes(location, strength)
        excess = self.successes.log_excess(a) + self.failures.log_excess(b)
        growth = np.log1p(self.successes.total / self.total * np.expm1(location))
        moved = self.successes.total * location - self.total * growth
        return excess - self.trials.log_excess(strength) + moved

    def hyperparameters(self, location: Array, strength: Array) -> dict[str, Array]:
        return dict(zip("ab", self._shapes(location, strength), strict=True))


class GammaLikelihood(MarginalLikelihood):
    """The strength is the shape, and the location is the log of the mean over the pooled rate."""

    def __init__(self, events: Array, exposure: Array, copies: Array = None) -> None:
        self.events = RisingFactorials(events, copies)
        self.total = self.events.total
        self.weakest = _weakest(self.total, self.events.weights.sum())
        self.pooled = self.total / _counted(exposure, copies).sum()
        nodes, (self.groups, self.seen) = condensed(
            exposure, [copies, _counted(events, copies)], COUNT_ORDER
        )
        self.expected = nodes * self.pooled

    def _odds(self, location: Array, strength: Array) -> Array:
        """Each exposure over the prior's rate."""
        return (np.exp(location) / strength)[:, None] * self.expected

    def _pulls(self, odds: Array, strength: Array) -> tuple[Array, Array]:
        """The two parts of the derivative in the location: downward, and upward."""
        share = 1 / (1 + odds)
        return strength * ((odds * share) @ self.groups), share @ self.seen

    def best_location(self, strength: Array) -> Array:
        def imbalance(location: Array, strength: Array) -> Array:
            down, up = self._pulls(self._odds(location, strength), strength)
            return np.log(down / up)

        return root_of_increasing(imbalance, 0.0, strength)

    def slope(self, location: Array, strength: Array) -> Array:
        odds = self._odds(location, strength)
        down, up = self._pulls(odds, strength)
        return strength * (self.events.slope(strength) - np.log1p(odds) @ self.groups) + (down - up)

    def gain(self, location: Array, strength: Array) -> Array:
        logs = np.log1p(self._odds(location, strength))
        exposed = strength * (logs @ self.groups) + logs @ self.seen
        return self.events.log_excess(strength) + self.total * (1 + location) - exposed

    def hyperparameters(self, location: Array, strength: Array) -> dict[str, Array]:
        return {"shape": strength, "rate": strength / (self.pooled * np.exp(location))}


class NormalLikelihood(MarginalLikelihood):
    """The strength is the precision. The origin and unit are the pooled mean and its error."""

    total = 1.0
    strongest_certified = np.inf

    def __init__(
        self, centre: Array, offset: Array, precision: Array, copies: Array = None
    ) -> None:
        self.precision = _counted(precision, copies).sum()
        anchor = centre[precision.argmax()]
        scores = (centre - anchor) + offset
        shift = np.einsum("i,i", scores, _counted(precision, copies)) / self.precision
        self.pooled = anchor + shift
        scores -= shift
        scores *= np.sqrt(self.precision)
        squares = scores * scores
        self.weakest = 1 / (8 * squares.max() + 1)
        self.variances, (self.groups, self.scores, self.squares) = condensed(
            self.precision / precision,
            [copies, _counted(scores, copies), _counted(squares, copies)],
            _NORMAL_ORDER,
        )

    def _precisions(self, strength: Array) -> Array:
        return 1 / (self.variances + 1 / strength[:, None])

    def _misfit(self, weights: Array, location: Array) -> Array:
        """Σ weight · (score − location)²."""
        linear = location * (weights @ self.groups) - 2 * (weights @ self.scores)
        return weights @ self.squares + location * linear

    def best_location(self, strength: Array) -> Array:
        precisions = self._precisions(strength)
        return (precisions @ self.scores) / (precisions @ self.groups)

    def slope(self, location: Array, strength: Array) -> Array:
        precisions = self._precisions(strength)
        shares = precisions / strength[:, None]
        return (shares @ self.groups - self._misfit(shares * precisions, location)) / 2

    def gain(self, location: Array, strength: Array) -> Array:
        widening = np.log1p(1 / (strength[:, None] * self.variances)) @ self.groups
        pooled = (1 / self.variances) @ self.squares
        return (pooled - self._misfit(self._precisions(strength), location) - widening) / 2

    def hyperparameters(self, location: Array, strength: Array) -> dict[str, Array]:
        centre = self.pooled + location / np.sqrt(self.precision)
        return {"precision": strength * self.precision, "centre": centre, "slope": 0.0}
