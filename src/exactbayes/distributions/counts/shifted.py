"""Counts that start above 0."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Counting, Interval, Tail
from exactbayes.distributions.batch import named
from exactbayes.distributions.counts.beta_binomial import BetaBinomial
from exactbayes.distributions.counts.beta_negative_binomial import BetaNegativeBinomial
from exactbayes.distributions.counts.discrete import SearchedCounts
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import EXACT_COUNT, POSITIVE, Domain


class Shifted(Counting):
    """X = start + Y."""

    start: Array

    @property
    @abstractmethod
    def _excess(self) -> SearchedCounts:
        """The distribution of Y."""

    def _support(self) -> tuple[Array, Array]:
        return self.start, self.start + self._excess._support()[1]

    def _log_density(self, x: Array) -> Array:
        return self._excess._log_density(x - self.start)

    def _tail(self, upper: bool, x: Array) -> Array:
        return self._excess._tail(upper, x - self.start)

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self.start + self._excess._quantile(upper, p)

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        return tuple(self.start + k for k in self._excess._quantiles(tails))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.start + self._excess._draw(rng, shape))

    def _mean(self) -> Array:
        return self.start + self._excess._mean()

    def _standard_deviation(self) -> Array:
        return self._excess._standard_deviation()

    def _mode(self) -> Array:
        return self.start + self._excess._mode()

    def _entropy(self) -> Array:
        return self._excess._entropy()

    def _densest(self, level: Array) -> list[Interval]:
        return [(self.start + a, self.start + b) for a, b in self._excess._densest(level)]


@named
class BetaGeometric(Shifted):
    """Trials up to and including the first success, when they share one Beta(a, b) probability.

    >>> print("%.4f" % BetaGeometric(1, 3).pmf(1))
    0.2500
    """

    domains: ClassVar[dict[str, Domain]] = {"a": POSITIVE, "b": POSITIVE}
    positional = 2
    start = 1.0
    a: Array
    b: Array

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a, b)

    @property
    def _excess(self) -> BetaNegativeBinomial:
        return BetaNegativeBinomial.unchecked(1.0, self.a, self.b)


@named
class ShiftedBetaBinomial(Shifted):
    """`start` + BetaBinomial(n, a, b): the successes seen, plus those among n unseen items.

    >>> print(ShiftedBetaBinomial(10, 1, 1, start=3).mean())
    8.0
    """

    domains: ClassVar[dict[str, Domain]] = {**BetaBinomial.domains, "start": EXACT_COUNT}
    positional = 3
    n: Array
    a: Array
    b: Array

    def __init__(self, n: ArrayLike, a: ArrayLike, b: ArrayLike, *, start: ArrayLike = 0) -> None:
        super().__init__(n, a, b, start)

    @property
    def _excess(self) -> BetaBinomial:
        return BetaBinomial.unchecked(self.n, self.a, self.b)
