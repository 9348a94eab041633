"""A mixture of von Mises directions, on a circle that is cut opposite its mean direction.

The mean direction is that of Σ w · I₁(κ)/I₀(κ) · exp(iμ). The part of a component that passes the
cut comes back at the other end, so tails and moments follow from each component's own tails.
"""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
from scipy.special import i0e, i1e

from exactbayes.distributions.base import Circular
from exactbayes.distributions.continuous.von_mises import VonMises
from exactbayes.distributions.mixtures.mixture import flattened
from exactbayes.distributions.mixtures.scalar_mixture import ScalarMixture
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.roots import solve_increasing

_TURN = 2 * np.pi
# Newton's last step is judged against this share of the narrowest component's width.
_STEP_SCALE = 1e-3


class CircularMixture(Circular, ScalarMixture):
    def _parts(self) -> Iterator[tuple[VonMises, Array]]:
        parts, logs = flattened(self)
        return zip(parts, map(np.exp, logs), strict=True)

    @cached_property
    def _centre(self) -> Array:
        """On the same turn as the heaviest component, so that angles stay as they were given."""
        heaviest, most = np.zeros(()), np.zeros(())
        for dist, weight in self._parts():
            heaviest, most = np.where(weight > most, dist.mu, heaviest), np.maximum(weight, most)
        resultant = sum(
            weight * i1e(dist.kappa) / i0e(dist.kappa) * np.exp(1j * (dist.mu - heaviest))
            for dist, weight in self._parts()
        )
        return heaviest + np.angle(resultant)

    def _support(self) -> tuple[Array, Array]:
        return self._centre - np.pi, self._centre + np.pi

    def _offset(self, dist: VonMises) -> Array:
        """From the centre to a component's own, between −π and π."""
        return np.clip(self.turned(dist.mu) - self._centre, -np.pi, np.pi)

    def _log_density(self, x: Array) -> Array:
        lower, upper = self._support()
        periodic = self._log_weighted(dist.log_density(x) for dist in self.components)
        return np.where((x >= lower) & (x <= upper), periodic, -np.inf)

    def _tail(self, upper: bool, x: Array) -> Array:
        """An upper tail is the lower one of the mirror image."""
        sign, (least, most) = -1 if upper else 1, self._support()
        end, total = np.clip(sign * (x - self._centre), -np.pi, np.pi), 0.0
        for dist, weight in self._parts():
            offset = sign * self._offset(dist)
            total += weight * _arc(dist, -np.pi - offset, end - offset)
        return np.select([x <= least, x >= most], [upper, not upper], np.clip(total, 0, 1))

    def _quantile(self, upper: bool, p: Array) -> Array:
        return self._map(lambda part, p: part._within(upper, p, part._centre, *part._support()), p)

    def _between(
        self, upper: bool, p: Array, start: Array, low: Array, high: Array, position: Array
    ) -> Array:
        def mismatch(x: Array, p: Array, position: Array) -> tuple[Array, Array]:
            dist = self._with([position])
            tail = dist._tail(upper, x)
            slope = np.exp(dist._log_density(x) - np.log(tail))
            return np.log(p / tail if upper else tail / p), slope

        kappa = reduce(np.maximum, (dist.kappa for dist, _ in self._with([position])._parts()))
        scale = _STEP_SCALE / np.sqrt(kappa + 1)
        found = solve_increasing(mismatch, start, scale, p, position, bounds=(low, high))
        return np.clip(found, low, high)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.turned(super()._draw(rng, shape))

    def _moments(self) -> tuple[Array, Array]:
        """The first two about the centre. What passes the cut moves back by a turn."""
        first, second = np.zeros((2, *self.batch_shape))
        for dist, weight in self._parts():
            offset = self._offset(dist)
            gap = np.pi - np.abs(offset)
            passed = dist._beyond(gap)
            first += weight * (offset - np.sign(offset) * _TURN * passed)
            excess = dist._mean_beyond(gap) - gap * passed
            second += weight * (offset**2 + dist.variance() - 2 * _TURN * excess)
        return first, second

    def _mean(self) -> Array:
        return self._centre + self._moments()[0]

    def _standard_deviation(self) -> Array:
        first, second = self._moments()
        return np.sqrt(second - first**2)

    def landmarks(self) -> Array:
        return np.ravel([self.turned(dist.mu) for dist, _ in self._parts()])


def _arc(dist: VonMises, start: Array, end: Array) -> Array:
    """P(start < X − mu < end) around the circle, without subtracting a small tail from 1."""

    def unrolled(x: Array) -> tuple[Array, Array]:
        """The CDF that gains 1 with each turn, as a whole number and a rest of at most ½."""
        turns = np.floor(x / _TURN)
        rest = x - _TURN * np.where(x - _TURN * turns < np.pi, turns, turns + 1)
        return turns, np.where(rest < 0, 1, -1) * dist._beyond(np.abs(rest))

    (first, before), (last, after) = unrolled(start), unrolled(end)
    return (last - first) + (after - before)
