"""Betas and gammas with few events, written out so that a density costs three functions."""

from typing import NamedTuple

import numpy as np
from scipy import special

from exactbayes.decisions.arms import Arms
from exactbayes.distributions import Beta, Distribution, Gamma
from exactbayes.numerics.arrays import Array, mend

# With more events than the first in every arm, the routes for bell shapes are quicker. Beyond the
# second SciPy's tails lose digits, and below the third floats cannot reach its mass.
_FEW_EVENTS, _MOST_EVENTS, _FEWEST_EVENTS = 30.0, 1e6, 0.1
# From this many, a difference of logs would lose the digits of x over the mean.
_NARROW = 1e3
# From this many, rounding 1 − x costs a tail its digits, and the slower function is needed.
_MANY_FAILURES = 1e5
# With fewer failures, a beta has a corner at 1 too.
_FEWEST_FAILURES = 5.0


def have_few_events(arms: Arms, rows: Array) -> Array:
    """For each line of arms, whether it is for the routes that use `Shapes`."""
    if not arms.are_analytic or (dist := arms.batch) is None or type(dist) not in (Beta, Gamma):
        return np.zeros(len(rows), bool)
    a, b = (x[rows] for x in np.broadcast_arrays(*dist.parameters.values()))
    suits = (a >= _FEWEST_EVENTS) & (a < _MOST_EVENTS)
    suits &= (b >= _FEWEST_FAILURES) | (type(dist) is Gamma)
    return (a < _FEW_EVENTS).any(axis=1) & suits.all(axis=1)


class Shapes(NamedTuple):
    """Densities ∝ x^(a − 1)·(1 − x)^(b − 1), or for gammas x^(a − 1)·exp(−bx). Each is a column."""

    a: Array
    b: Array
    log_at_mean: Array
    mean: Array
    sd: Array
    # Beyond each of these lies a negligible probability.
    low: Array
    high: Array
    is_beta: bool

    @classmethod
    def of(cls, dist: Distribution, negligible: float) -> "Shapes":
        a, b = np.broadcast_arrays(*dist.parameters.values())
        ends = dist.icdf(negligible), dist.iccdf(negligible)
        columns = (
            a,
            b,
            dist.log_density(mean := dist.mean()),
            mean,
            dist.standard_deviation(),
            *ends,
        )
        return cls._make([*(np.asarray(x)[:, None] for x in columns), isinstance(dist, Beta)])

    def take(self, k: Array) -> "Shapes":
        return Shapes._make([*(x[k] for x in self[:-1]), self.is_beta])

    def log_density(self, x: Array, log_x: Array) -> Array:
        gap, log = self.mean - x, log_x - np.log(self.mean)
        if (is_narrow := self.a > _NARROW).any():
            log = np.where(is_narrow, np.log1p(-gap / self.mean), log)
        log *= self.a - 1
        if self.is_beta:
            log += np.log1p(np.maximum(gap / (1 - self.mean), -1)) * (self.b - 1)
        else:
            log += gap * self.b
        log += self.log_at_mean
        return log

    def cdf(self, x: Array) -> Array:
        if self.is_beta:
            return special.betainc(self.a, self.b, np.minimum(x, 1))
        return special.gammainc(self.a, self.b * x)

    def tails(self, x: Array) -> tuple[Array, Array]:
        """Below and above x, each with digits of its own."""
        a, b, x, is_above = np.broadcast_arrays(self.a, self.b, x, x > self.mean)
        if self.is_beta:
            mirrored = (np.where(is_above, *pair) for pair in ((b, a), (a, b), (1 - x, x)))
            small = special.betainc(*mirrored)
            small = mend(small, is_above & (b > _MANY_FAILURES), special.betaincc, a, b, x)
        else:
            small = np.where(is_above, special.gammaincc(a, b * x), special.gammainc(a, b * x))
        return np.where(is_above, 1 - small, small), np.where(is_above, small, 1 - small)
