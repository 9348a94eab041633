"""The log-normal distribution."""

import numpy as np
from scipy.special import log_ndtr, ndtri

from exactbayes.distributions.base import Interval
from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.exponentiated import Exponentiated
from exactbayes.distributions.continuous.normal import Normal, NormalParameters
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.roots import solve_increasing
from exactbayes.numerics.special import LOG_TWO_PI


@named
class LogNormal(NormalParameters, Exponentiated):
    """exp(Y) for Y ~ Normal(mu, sigma).

    >>> print(LogNormal(0, 2).median())
    1.0
    """

    _log_density_at_zero = -np.inf

    @property
    def _logged(self) -> Normal:
        return Normal.unchecked(self.mu, self.sigma)

    def _mean(self) -> Array:
        return np.exp(self.mu + self.sigma**2 / 2)

    def _standard_deviation(self) -> Array:
        return np.exp(self.mu + self.sigma**2) * np.sqrt(-np.expm1(-(self.sigma**2)))

    def _mode(self) -> Array:
        return np.exp(self.mu - self.sigma**2)

    def _densest(self, level: Array) -> list[Interval]:
        # Ends of equal density lie either side of the mode, whose standard score is −sigma.
        start = -ndtri((1 - level) / 2)
        z = solve_increasing(_excess_mass, start, np.ones(()), self.sigma, np.log1p(-level))
        lower, upper = (np.exp(self.mu + self.sigma * end) for end in (-2 * self.sigma - z, z))
        return [(lower, upper)]


def _excess_mass(z: Array, sigma: Array, log_outside: Array) -> tuple[Array, Array]:
    ends = z, z + 2 * sigma
    log_tails = np.logaddexp(log_ndtr(-ends[0]), log_ndtr(-ends[1]))
    above, below = (np.exp(-(end * end + LOG_TWO_PI) / 2 - log_tails) for end in ends)
    return log_outside - log_tails, above + below
