"""The von Mises distribution: a direction."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import i0e, ndtri

from exactbayes.distributions.base import Circular
from exactbayes.distributions.batch import named, one_of
from exactbayes.distributions.continuous.symmetric import Symmetric
from exactbayes.numerics.arrays import Array, blockwise, choose
from exactbayes.numerics.domains import NON_NEGATIVE, REAL, Domain
from exactbayes.numerics.patches import interpolated
from exactbayes.numerics.roots import solve_increasing

# Integrals stop where the density has fallen by e⁻⁴⁵. This rule is exact to rounding over that.
_LONGEST_FALL = 45.0
# π less its float, which matters to a tail beside the cut.
_REST_OF_PI = np.sin(np.pi)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)


@named
class VonMises(Circular, Symmetric):
    """An angle with density ∝ exp(kappa · cos(x − mu)). With kappa = 0 it is uniform.

    The circle is cut opposite `mu`, so values run from mu − π to mu + π, and an interval is an arc.
    The density is periodic.

    >>> print("%.4f" % VonMises(1, 0).cdf(1 + np.pi / 2))
    0.7500
    """

    domains: ClassVar[dict[str, Domain]] = {"mu": REAL, "kappa": NON_NEGATIVE}
    positional = 2
    mu: Array
    kappa: Array

    def __init__(
        self, mu: ArrayLike | None = None, kappa: ArrayLike = 1.0, *, mean: ArrayLike | None = None
    ) -> None:
        super().__init__(one_of(type(self), None, mu=mu, mean=mean)[1], kappa)

    def _frame(self) -> tuple[Array, Array]:
        return self.mu, np.ones(())

    def _support(self) -> tuple[Array, Array]:
        return self.mu - np.pi, self.mu + np.pi

    def _is_inside(self, x: Array) -> Array:
        lower, upper = self._support()
        return (x >= lower) & (x <= upper)

    def _log_density(self, x: Array) -> Array:
        return np.where(self._is_inside(x), _log_height(x - self.mu, self.kappa), -np.inf)

    def _beyond(self, distance: Array) -> Array:
        distance = np.minimum(distance, np.pi)
        return np.exp(_log_height(distance, self.kappa)) * _integral(distance, self.kappa, 0)

    def _mean_beyond(self, distance: Array) -> Array:
        """E[Z; Z > distance], for Z = X − mu."""
        return np.exp(_log_height(distance, self.kappa)) * _integral(distance, self.kappa, 1)

    def _distance(self, p: Array) -> Array:
        if p.ndim or not 0 < p < 0.5:
            return _solved_distance(p, self.kappa)

        # Patches fit what vanishes as their shape grows, so measure from the normal limit.
        def beyond_limit(kappa: Array) -> tuple[Array]:
            return (np.log(_solved_distance(p, kappa) * np.sqrt(kappa) / -ndtri(p)),)

        def from_patches(kappa: Array) -> Array:
            return np.exp(interpolated(beyond_limit, [kappa])[0]) * -ndtri(p) / np.sqrt(kappa)

        return choose(self.kappa > 0.1, from_patches, lambda k: _solved_distance(p, k), self.kappa)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.mu + rng.vonmises(0.0, self.kappa, shape))

    def _mean(self) -> Array:
        return self.mu.copy()

    def _standard_deviation(self) -> Array:
        def beyond_limit(kappa: Array) -> tuple[Array]:
            return (np.log(_variance(kappa) * kappa),)

        def from_patches(kappa: Array) -> Array:
            return np.exp(interpolated(beyond_limit, [kappa])[0]) / kappa

        return np.sqrt(choose(self.kappa > 0.1, from_patches, _variance, self.kappa))

    def _entropy(self) -> Array:
        angle, weight = _rule(np.zeros(()), self.kappa)
        log_height = _log_height(angle, np.asarray(self.kappa)[..., None])
        return -2 * np.sum(weight * np.exp(log_height) * log_height, axis=-1)


def _log_height(angle: Array, kappa: Array) -> Array:
    return -2 * kappa * np.sin(angle / 2) ** 2 - np.log(2 * np.pi * i0e(kappa))


def _rule(start: Array, kappa: Array) -> tuple[Array, Array]:
    """Angles and weights, on a new last axis, from `start` out to where the density is spent."""
    reach = np.sin(start / 2) ** 2 + _LONGEST_FALL / (2 * kappa)
    length = np.maximum(2 * np.arcsin(np.sqrt(np.minimum(reach, 1))) - start, 0)
    half = (length + _REST_OF_PI * ((reach >= 1) & (length > 0)))[..., None] / 2
    return np.asarray(start)[..., None] + half * (1 + _NODES), half * _WEIGHTS


def _integral(start: Array, kappa: Array, order: int) -> Array:
    """∫ angle^order · density from `start` to π, over the density at `start`."""

    def on_block(start: Array, kappa: Array) -> Array:
        angle, weight = _rule(start, kappa)
        start, kappa = np.asarray(start)[..., None], np.asarray(kappa)[..., None]
        fall = 2 * kappa * np.sin((angle + start) / 2) * np.sin((angle - start) / 2)
        return np.sum(weight * angle**order * np.exp(-fall), axis=-1)

    return blockwise(on_block, start, kappa, size=1 << 10)


def _variance(kappa: Array) -> Array:
    return _integral(np.zeros(()), kappa, 2) / (np.pi * i0e(kappa))


def _solved_distance(p: Array, kappa: Array) -> Array:
    def excess(distance: Array, kappa: Array, log_p: Array) -> tuple[Array, Array]:
        ratio = _integral(distance, kappa, 0)
        return log_p - _log_height(distance, kappa) - np.log(ratio), 1 / ratio

    def inside(p: Array, kappa: Array) -> Array:
        # Near the cut the density is flat, so the gap to it is at most p over that density.
        gap = np.exp(np.log(p) - _log_height(np.full((), np.pi), kappa))
        normal = 2 * np.arcsin(np.minimum(-ndtri(p) / (2 * np.sqrt(kappa)), 1))
        start = np.minimum(np.maximum(normal, np.pi - gap), np.pi * (1 - 2 * p))
        scale = np.minimum(1 / np.sqrt(kappa + 1) / 40, gap)
        start = np.minimum(start, np.pi - scale / 2)
        return solve_increasing(excess, start, scale, kappa, np.log(p), bounds=(0, np.pi))

    at_end = (p == 0.5) | (np.log(p) - _log_height(np.full((), np.pi), kappa) < -34)
    return choose(at_end, lambda p, k: np.where(p == 0.5, 0 * k, np.pi), inside, p, kappa)
