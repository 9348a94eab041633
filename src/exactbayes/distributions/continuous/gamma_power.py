"""What the gamma distribution and its powers share."""

from abc import abstractmethod

import numpy as np

from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import digamma_gap, log_ratio, times_exp
from exactbayes.numerics.variates import LOG_GAMMA


class GammaPower(Transformed):
    """X = centre · (G / shape)^power, for G ~ Gamma(shape)."""

    variate = LOG_GAMMA
    power: float
    shape: Array

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "power"):
            cls.tilt, cls.decreasing = (cls.power,), cls.power < 0

    @abstractmethod
    def _centre(self) -> Array: ...

    def _support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def _shapes(self) -> tuple[Array, ...]:
        return (self.shape,)

    def _to_variate(self, x: Array) -> Array:
        return log_ratio(x, self._centre()) / self.power

    def _from_variate(self, t: Array) -> Array:
        return times_exp(self._centre(), self.power * t)

    def _log_stretch(self, x: Array) -> Array:
        return np.log(x) + np.log(abs(self.power))

    def _mode(self) -> Array:
        return self._centre() * (np.maximum(self.shape - self.power, 0) / self.shape) ** self.power

    def _entropy(self) -> Array:
        mean_log_stretch = self._log_stretch(self._centre()) - self.power * digamma_gap(self.shape)
        return LOG_GAMMA.entropy(self.shape) + mean_log_stretch
