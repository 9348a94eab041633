"""The beta-binomial distribution: the predictive for Bernoulli and binomial data."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.beta import Beta
from exactbayes.distributions.counts.discrete import TIE
from exactbayes.distributions.counts.recurrent import Recurrent
from exactbayes.numerics.arrays import Array, Elementwise, choose, mend
from exactbayes.numerics.domains import EXACT_COUNT, POSITIVE, Domain
from exactbayes.numerics.integer_sums import sum_in_steps
from exactbayes.numerics.quantiles import quantile
from exactbayes.numerics.special import log_binomial
from exactbayes.numerics.variates import LOGIT_BETA, beta_value, beta_variate

# Up to this n, listing every mass of one distribution is quicker than searching its tails.
_MOST_TO_LIST = 2000


def log_mixed_binomial(successes: Array, failures: Array, a: Array, b: Array) -> Array:
    """The binomial log mass, averaged over a Beta(a, b) probability."""
    # likelihood × prior / posterior, all at the posterior's peak, where none of them cancels
    total = a + b + (successes + failures)
    p, q = (a + successes) / total, (b + failures) / total
    prior = LOGIT_BETA.log_density(beta_variate(p, q, a, b), a, b)
    posterior = LOGIT_BETA.log_peak(a + successes, b + failures)
    return np.asarray(log_binomial(successes, failures, p, q) + prior - posterior)


@named
class BetaBinomial(Recurrent):
    """Successes in `n` trials that share one Beta(a, b) probability.

    >>> print("%.4f" % BetaBinomial(10, 1, 1).pmf(3))
    0.0909
    """

    domains: ClassVar[dict[str, Domain]] = {"n": EXACT_COUNT, "a": POSITIVE, "b": POSITIVE}
    fewest_to_walk, widest_to_walk = 2000, 8000
    positional = 3
    n: Array
    a: Array
    b: Array

    def __init__(self, n: ArrayLike, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(n, a, b)

    def _support(self) -> tuple[float, Array]:
        return 0.0, self.n

    def _log_mass(self, k: Array) -> Array:
        return log_mixed_binomial(k, self.n - k, self.a, self.b)

    def _sum(self, term: Elementwise, start: Array, stop: Array) -> Array:
        def summand(k: Array, step: Array, n: Array, a: Array, b: Array) -> Array:
            return term(log_mixed_binomial(k + step, (n - k) - step, a, b))

        return sum_in_steps(summand, start, stop, self.n, self.a, self.b)

    def _ratio(self) -> tuple[Array, Array, Array, Array]:
        return self.a, self.n, self.b + (self.n - 1), 1.0

    def _inner_tail(self, upper: bool, k: Array) -> Array:
        def summed(upper: bool, part: BetaBinomial, k: Array) -> Array:
            return part._sum(np.exp, k + 1, part.n) if upper else part._sum(np.exp, k, 0 * k)

        def from_other_tail(part: BetaBinomial, k: Array) -> Array:
            tail = 1 - summed(not upper, part, k)
            return mend(
                tail, tail < 0.01, part._on_parts(across_peak), k, *part.parameters.values()
            )

        def across_peak(part: BetaBinomial, k: Array) -> Array:
            peak = part._turning_point()
            inner = part._sum(np.exp, peak, k + upper)
            last = peak if upper else peak - 1
            beyond = summed(upper, part, np.clip(last, 0, part.n - 1))
            return inner + np.where((last >= 0) & (last < part.n), beyond, 0)

        peak = self._turning_point()
        return choose(
            self._has_trough() | (k + 1 >= peak if upper else k <= peak),
            self._on_parts(lambda part, k: summed(upper, part, k)),
            self._on_parts(from_other_tail),
            k,
            *self.parameters.values(),
        )

    def _quantile(self, upper: bool, p: Array) -> Array:
        if self.batch_shape or self.n > _MOST_TO_LIST:
            return super()._quantile(upper, p)
        mass, tail = np.exp(self._log_mass(np.arange(float(self.n) + 1))), np.minimum(p, 1 - p)
        below = np.searchsorted(np.cumsum(mass), tail * (1 - TIE))
        above = np.searchsorted(np.cumsum(mass[::-1]), tail * (1 + TIE), "right") * (tail > 0)
        return np.where((p > 0.5) != upper, self.n - above, below)

    def _rough_share(self) -> Beta:
        """The beta distribution of k / n that has the same mean and about the same variance."""
        shrink = (self.n + 1) / (self.n + 1 + self.a + self.b)
        return Beta.unchecked(self.a * shrink, self.b * shrink)

    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        return (self.n + 1) * self._rough_share()._quantile(upper, p)

    def _rough_run(self, level: Array) -> tuple[Array, Array]:
        share = self._rough_share()
        if not np.any(self._is_wide()) or np.any(share.a + share.b < 2):
            return super()._rough_run(level)
        lower, upper = share._densest(level)[0]
        return (self.n + 1) * (lower + upper) / 2, (self.n + 1) * (upper - lower)

    def _is_wide(self) -> Array:
        wide = self.n > 200 * (self.a + self.b + 1)
        if self._is_large and wide.any():  # A short walk is quicker still.
            return wide & (self._standard_deviation() > 1000)
        return wide

    def _wide_quantile(self, upper: bool, p: Array) -> Array:
        """P(X ≤ k) is the mean of the beta's CDF at a Beta(k + 1, n − k) variable.

        That variable is much the narrower, so the mean is expanded in its moments. The first
        correction is applied, and the doubt is several times the size of the next.
        """
        n, a, b = self.n, self.a, self.b
        t = quantile(LOGIT_BETA, upper, p, a, b)
        x, y = beta_value(t, a, b), beta_value(-t, b, a)
        slope, bend = (a - 1) * y - (b - 1) * x, (a + 1) * y * y + (b + 1) * x * x
        above = (n + 1) * x - slope / 2
        doubt = (2 + np.abs(slope)) * (2 + slope * slope + bend) / (n * x * y)
        doubt += 2e-13 * above * (1 + 1 / a + 1 / b)
        return np.where(np.abs(above - np.round(above)) > doubt, np.floor(above), np.nan)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.binomial(self.n.astype(np.int64), rng.beta(self.a, self.b, shape), shape)

    def _mean(self) -> Array:
        return self.n * (self.a / (self.a + self.b))

    def _standard_deviation(self) -> Array:
        total = self.a + self.b
        return np.sqrt(self._mean() * (self.b / total) * ((total + self.n) / (total + 1)))

    def _has_trough(self) -> Array:
        return (self.a < 1) & (self.b < 1)

    def _turning_point(self) -> Array:
        a, b = self.a, self.b
        turn = np.ceil((self.n + 1) * ((a - 1) / ((a - 1) + (b - 1)))) - 1
        turns = self._has_trough() | ((a > 1) & (b > 1))
        return np.where(turns, np.clip(turn, 0, self.n), self.n * (a > b))

    def _mode(self) -> Array:
        return np.where(self._has_trough(), self.n * (self.a > self.b), self._turning_point())
