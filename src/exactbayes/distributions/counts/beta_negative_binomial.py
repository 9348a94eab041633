"""The beta-negative-binomial distribution: the predictive for negative binomial data."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.beta_prime import BetaPrime
from exactbayes.distributions.counts.beta_binomial import BetaBinomial, log_mixed_binomial
from exactbayes.distributions.counts.discrete import SearchedCounts
from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.domains import POSITIVE, Domain

# Beyond this count the mass is a power law, to a relative error of about the mean over the count.
_FAR = 2.0**52


@named
class BetaNegativeBinomial(SearchedCounts):
    """Failures before the r-th success, in trials that share one Beta(a, b) probability.

    >>> print(BetaNegativeBinomial(2, 4, 6).mean())
    4.0
    """

    domains: ClassVar[dict[str, Domain]] = {"r": POSITIVE, "a": POSITIVE, "b": POSITIVE}
    positional = 3
    r: Array
    a: Array
    b: Array

    def __init__(self, r: ArrayLike, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(r, a, b)

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _log_mass(self, k: Array) -> Array:
        return log_mixed_binomial(self.r, k, self.a, self.b) - np.log1p(k / self.r)

    def _inner_tail(self, upper: bool, k: Array) -> Array:
        def by_successes(part: BetaNegativeBinomial, k: Array) -> Array:
            """There are more than k failures when k + r trials hold fewer than r successes."""
            return BetaBinomial.unchecked(k + part.r, part.a, part.b)._tail(not upper, part.r - 1)

        return choose(
            (self.r == np.floor(self.r)) & (k + self.r < _FAR),
            self._on_parts(by_successes),
            self._on_parts(lambda part, k: part._summed_tail(upper, k)),
            k,
            *self.parameters.values(),
        )

    def _summed_tail(self, upper: bool, k: Array) -> Array:
        def beyond(part: BetaNegativeBinomial, k: Array) -> Array:
            near = np.where(k < _FAR, part._mass_between(np.minimum(k + 1, _FAR), _FAR), 0)
            return near + part._power_tail(np.maximum(k, _FAR))

        below = self._mass_between(0 * k, np.minimum(k, _FAR))
        inexact = (k > _FAR) | (upper & (below > 0.99))
        above = mend(1 - below, inexact, self._on_parts(beyond), k, *self.parameters.values())
        return above if upper else np.where(inexact, 1 - above, below)

    def _mass_between(self, first: Array, last: Array) -> Array:
        peak = np.clip(self._mode(), first, last)
        falling = self._sum(np.exp, np.minimum(peak + 1, last), last)
        return self._sum(np.exp, peak, first) + np.where(peak < last, falling, 0)

    def _power_tail(self, k: Array) -> Array:
        return np.exp(self._log_mass(k) + np.log(k / self.a))

    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        # The beta prime distribution that has the same mean and variance.
        scale = self.r + self.b + np.maximum(self.a - 1, 0)
        dist = BetaPrime.unchecked(self.r * self.b / scale, self.a, scale)
        return dist._quantiles([(upper, p)])[0] + 0.5

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        odds = BetaPrime.unchecked(self.b, self.a, 1.0)._draw(rng, shape)
        mean = rng.standard_gamma(self.r, shape) * odds
        # NumPy refuses a huge mean, whose Poisson noise is below 2e-8 of it.
        return np.where(mean < _FAR, rng.poisson(np.fmin(mean, _FAR), shape), mean)

    def _mean(self) -> Array:
        return np.where(self.a > 1, self.r * (self.b / (self.a - 1)), np.inf)

    def _standard_deviation(self) -> Array:
        r, a, b = self.r, self.a, self.b
        variance = self._mean() * ((r + a - 1) / (a - 1)) * ((b + a - 1) / (a - 2))
        return np.where(a > 2, np.sqrt(variance), np.inf)

    def _mode(self) -> Array:
        return np.maximum(np.ceil((self.r - 1) * (self.b - 1) / (self.a + 1)) - 1, 0)

    def _entropy(self) -> Array:
        far = np.full(self.batch_shape, _FAR)
        beyond = self._power_tail(far) * (1 + 1 / self.a - self._log_mass(far))
        return self._entropy_up_to(far) + beyond
