"""An angle found by quadrature on (−π, π), with the circle cut opposite its centre instead."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from exactbayes.distributions.base import Circular, Interval
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import COUNT, REAL, Domain

if TYPE_CHECKING:
    from exactbayes.integration.marginal import Marginal

_TURN = 2 * np.pi
# The tanh-sinh rule for probabilities from 1e-14 to ½.
_STEPS = np.arange(-48, 49) / 16
_NODES = 0.5 / (1 + np.exp(np.pi * np.sinh(_STEPS)))
_WEIGHTS = np.pi / 16 * np.cosh(_STEPS) * _NODES * (1 - 2 * _NODES)


class Direction(Circular):
    """The density must have one peak and be symmetric about it, as under a flat prior."""

    domains: ClassVar[dict[str, Domain]] = {"member": COUNT, "centre": REAL}
    member: Array
    centre: Array
    _marginal: "Marginal"

    @classmethod
    def of(cls, marginal: "Marginal", member: Array) -> Self:
        rough = cls.unchecked(member, np.nan_to_num(Integrated.of(marginal, member).mode()))
        vars(rough)["_marginal"] = marginal
        # A peak is flat, so the median places it better than the mode does.
        return rough._with([member, rough.icdf(0.5)])

    def _with(self, values: Iterable[Array]) -> Self:
        dist = self.unchecked(*values)
        vars(dist)["_marginal"] = self._marginal
        return dist

    @property
    def _on_line(self) -> Integrated:
        return Integrated.of(self._marginal, self.member)

    def _unrolled_cdf(self, x: Array) -> Array:
        turns = np.round(x / _TURN)
        return turns + self._on_line._tail(False, x - _TURN * turns)

    def _support(self) -> tuple[Array, Array]:
        return self.centre - np.pi, self.centre + np.pi

    def _log_density(self, x: Array) -> Array:
        inside = np.abs(x - self.centre) <= np.pi
        angle = np.where(inside, x - _TURN * np.round(x / _TURN), 0.0)
        return np.where(inside, self._on_line._log_density(angle), -np.inf)

    def _tail(self, upper: bool, x: Array) -> Array:
        least, most = self._support()
        x = np.clip(2 * self.centre - x if upper else x, least, most)
        return np.clip(self._unrolled_cdf(x) - self._unrolled_cdf(least), 0, 1)

    def _quantile(self, upper: bool, p: Array) -> Array:
        least, most = self._support()
        turns, rest = np.divmod(self._unrolled_cdf(least) + p, 1)
        x = _TURN * turns + self._on_line._quantile(False, np.clip(rest, 1e-15, 1 - 1e-15))
        x = np.where(p == 0, least, np.where(p == 1, most, np.clip(x, least, most)))
        return 2 * self.centre - x if upper else x

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.turned(self._on_line._draw(rng, shape))

    def _mean(self) -> Array:
        return self.centre

    _mode = _mean

    def _standard_deviation(self) -> Array:
        nodes: Any = _NODES.reshape(-1, *[1] * len(self.batch_shape))
        squares = (self._quantile(False, nodes) - self.centre) ** 2
        return np.sqrt(2 * np.tensordot(_WEIGHTS, squares, 1))

    def _entropy(self) -> Array:
        return self._on_line._entropy()

    def _densest(self, level: Array) -> list[Interval]:
        return [self.interval(level)]

    def __repr__(self) -> str:
        return repr(self._on_line)
