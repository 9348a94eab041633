"""Student's t distribution."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.numerics.arrays import Array, blockwise, mend
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.patches import interpolated
from exactbayes.numerics.quantiles import quantile
from exactbayes.numerics.special import LOG_TWO_PI, digamma_gap, log_gamma_ratio
from exactbayes.numerics.tails import tail
from exactbayes.numerics.variates import LOGIT_BETA

# log T² is the beta variate with shapes ½ and df / 2.
_HALF: Any = np.float64(0.5)


@named
class StudentT(Symmetric):
    """`loc + scale · T`, where T has `df` degrees of freedom.

    >>> print("%.3f" % StudentT(10).icdf(0.975))
    2.228
    """

    domains: ClassVar[dict[str, Domain]] = {"df": POSITIVE, "loc": REAL, "scale": POSITIVE}
    positional = 1
    df: Array
    loc: Array
    scale: Array

    def __init__(self, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(df, loc, scale)

    def _frame(self) -> tuple[Array, Array]:
        return self.loc, self.scale

    def _log_peak(self) -> Array:
        return log_gamma_ratio(self.df / 2, 0.5) - LOG_TWO_PI / 2 - np.log(self.scale)

    def _log_density(self, x: Array) -> Array:
        z = np.abs(self._standardised(x)) / np.sqrt(self.df)
        growth = mend(np.log1p(z * z), z > 1e150, lambda z: 2 * np.log(z), z)
        return self._log_peak() - (self.df + 1) / 2 * growth

    def log_shape(self, offset: Array) -> Array:
        return -(self.df + 1) / 2 * np.log1p((offset / self.scale) ** 2 / self.df)

    def _beyond(self, distance: Array) -> Array:
        return tail(LOGIT_BETA, True, 2 * np.log(distance), _HALF, self.df / 2) / 2

    def _distance(self, p: Array) -> Array:
        if p.ndim:
            return np.exp(quantile(LOGIT_BETA, True, 2 * p, _HALF, self.df / 2) / 2)
        if p == 0.5:
            return np.zeros(self.batch_shape)

        # Patches fit what vanishes as the shape grows, so measure from the normal limit.
        def beyond_limit(df: Array) -> tuple[Array]:
            return (quantile(LOGIT_BETA, True, 2 * p, _HALF, df / 2) / 2 - limit,)

        limit = np.log(-ndtri(p)) if p > 0 else 0.0
        (excess,) = interpolated(beyond_limit, [self.df])
        distance: Array = blockwise(lambda x: np.exp(x + limit), excess)
        return distance

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        draws = rng.standard_t(self.df, shape)
        draws *= self.scale
        draws += self.loc
        return draws

    def _mean(self) -> Array:
        return np.where(self.df > 1, self.loc, np.nan)

    def _standard_deviation(self) -> Array:
        finite = self.scale * np.sqrt(self.df / (self.df - 2))
        return np.where(self.df > 2, finite, np.where(self.df > 1, np.inf, np.nan))

    def _entropy(self) -> Array:
        half = self.df / 2
        digamma_step = np.log1p(1 / self.df) - digamma_gap(half + 0.5) + digamma_gap(half)
        return (half + 0.5) * digamma_step - self._log_peak()
