"""What distributions share when the power of their gamma variable is a parameter."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.continuous.transformed import Transformed
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain

_NON_ZERO = Domain("finite and not 0", lambda x: REAL.holds(x) & (x != 0))


class SharedPower(Transformed):
    """The last parameter is a power, which a whole batch shares."""

    _power: float

    def __init__(self, *values: ArrayLike) -> None:
        super().__init__(*values)
        if np.any(self.parameters["power"] != self._power):
            raise ModelError(
                f"{type(self).__name__} parameter power = {quote(values[-1])}; a batch shares one "
                "power. Build a distribution for each."
            )

    def _set_parameters(self, values: list[Array]) -> None:
        super()._set_parameters(values)
        power = float(next(iter(values[-1].flat), 1.0))
        vars(self).update(_power=power, decreasing=power < 0)


class Powered(SharedPower):
    """A function of G^power, for G ~ Gamma(shape, rate=rate). A batch shares one power."""

    domains: ClassVar[dict[str, Domain]] = {"shape": POSITIVE, "rate": POSITIVE, "power": _NON_ZERO}
    positional = 1
    shape: Array
    rate: Array

    def __init__(self, shape: ArrayLike, *, rate: ArrayLike = 1.0, power: ArrayLike = 1.0) -> None:
        super().__init__(shape, rate, power)

    def _log_draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._power * (log_gamma_draws(self.shape, rng, shape) - np.log(self.rate))


def log_gamma_draws(a: Array, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Gamma(a) is Gamma(a + 1) · U^(1/a); in logs, a small shape cannot underflow."""
    return np.asarray(
        np.log(rng.standard_gamma(a + 1, shape)) - rng.standard_exponential(shape) / a
    )
