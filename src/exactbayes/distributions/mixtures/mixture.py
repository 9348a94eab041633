"""Finite mixtures."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import (
    Continuous,
    Counting,
    Floats,
)
from exactbayes.distributions.batch import Batch, Seed, Shape, generator, joint_shape
from exactbayes.distributions.continuous.von_mises import VonMises
from exactbayes.errors import ModelError, quote
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import NON_NEGATIVE

MOST_COMPONENTS = 200
# A smaller weight has lost digits, or all of them, and only its log still holds it.
LEAST_EXACT_WEIGHT = np.finfo(np.float64).smallest_normal
# How far from 1 rounding may leave the sum of weights that were rescaled once.
_ROUNDED_TOTAL = 1e-12


class Mixture(Batch):
    """Each of `components` with its weight. The weights are on the last axis, and are rescaled.

    A mixture of scalar distributions is itself a full `Distribution`.

    >>> from exactbayes import Beta
    >>> print(Mixture([Beta(1, 1), Beta(9, 1)], [1, 3]).mean())
    0.8
    """

    components: tuple[Any, ...]
    weights: Array
    # Finite even where a weight has rounded to 0, since later rows may revive its component.
    log_weights: Array

    def __new__(cls, components: Sequence[Batch] = (), weights: ArrayLike = ()) -> Any:
        if cls is Mixture:
            cls = _kind_of(components)
        return object.__new__(cls)

    def __init__(self, components: Sequence[Batch], weights: ArrayLike) -> None:
        given = _checked(weights, len(components))
        total = given.sum(axis=-1, keepdims=True)
        with np.errstate(divide="ignore"):
            self._assemble(components, given / total, np.log(given) - np.log(total))

    @staticmethod
    def with_shares(components: Sequence[Batch], shares: Array, logs: Array = None) -> "Mixture":
        """Weights that already sum to 1 are kept to the bit. `logs` serve where they underflow."""
        mixture, given = Mixture.__new__(Mixture, components), _checked(shares, len(components))
        total = given.sum(axis=-1, keepdims=True)
        if np.any(np.abs(total - 1) > _ROUNDED_TOTAL):
            return Mixture(components, given)
        with np.errstate(divide="ignore"):
            mixture._assemble(components, given, np.log(given) if logs is None else logs)
        return cast(Mixture, mixture)

    @staticmethod
    def of_any_size(components: Sequence[Batch], logs: Array) -> "Mixture":
        """From the logs of weights that sum to 1."""
        mixture = object.__new__(_kind_of([*{type(x): x for x in components}.values()]))
        mixture._assemble(components, np.exp(logs), logs)
        return mixture

    def _assemble(self, components: Sequence[Batch], weights: Array, logs: Array) -> None:
        shapes = [weights.shape[:-1], *(x.batch_shape for x in components)]
        shape = joint_shape("a Mixture's weights and components", shapes)
        logs = np.log(weights, out=np.array(logs), where=weights >= LEAST_EXACT_WEIGHT)
        weights, logs = (np.broadcast_to(x, (*shape, len(components))) for x in (weights, logs))
        vars(self).update(
            components=tuple(components), weights=weights, log_weights=logs, batch_shape=shape
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._assemble(state["components"], state["weights"], state["log_weights"])

    @property
    def parameters(self) -> dict[str, Array]:
        """Each element's position in the batch, by which parts of a large batch are picked."""
        return {"position": self._positions}

    @property
    def _positions(self) -> Array:
        return np.arange(self.weights[..., 0].size).reshape(self.batch_shape)[()]

    def _with(self, values: Iterable[Array]) -> Self:
        (position,) = values
        if not self.batch_shape:
            return self
        is_flat = len(self.batch_shape) == 1
        place = (position,) if is_flat else np.unravel_index(position, self.batch_shape)

        def part_of(dist: Batch) -> Batch:
            if dist.batch_shape == self.batch_shape:
                return dist[place]
            own = zip(place[::-1], dist.batch_shape[::-1], strict=False)
            return dist[tuple(k % length for k, length in own)[::-1]] if dist.batch_shape else dist

        part = object.__new__(type(self))
        components = [part_of(dist) for dist in self.components]
        part._assemble(components, self.weights[place], self.log_weights[place])
        return part

    def _weighted(self, values: Iterable[Array], event_axes: int = 0) -> Array:
        """Σ weight · value. Any weight above 0 passes on an infinite value, however small it is."""
        weights, logs = (
            np.moveaxis(x, -1, 0)[(..., *[None] * event_axes)]
            for x in (self.weights, self.log_weights)
        )
        return sum(
            np.where(log > -np.inf, np.where(np.isinf(x), x, w * x), 0)
            for w, log, x in zip(weights, logs, values, strict=True)
        )

    def _log_weighted(self, logs: Iterable[Array]) -> Array:
        pairs = zip(np.moveaxis(self.log_weights, -1, 0), logs, strict=True)
        return reduce(np.logaddexp, (np.where(w > -np.inf, x + w, -np.inf) for w, x in pairs))[()]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mixture)
            and self.components == other.components
            and np.array_equal(self.weights, other.weights)
            and np.array_equal(self.log_weights, other.log_weights)
        )

    def __hash__(self) -> int:
        return hash((self.components, self.weights.tobytes()))

    def __repr__(self) -> str:
        weights = np.array2string(self.weights, precision=6, separator=", ", threshold=12)
        return f"Mixture({list(self.components)}, {weights})"


def _checked(weights: ArrayLike, count: int) -> Array:
    given = NON_NEGATIVE.require("Mixture weights", weights)
    if given.shape[-1:] != (count,) or not np.all(given.sum(axis=-1) > 0):
        raise ModelError(
            f"Mixture weights = {quote(weights)}; give one for each of the {count} components, "
            "and let one be above 0."
        )
    return given


def flattened(dist: Any, log_weight: Array = 0.0) -> tuple[list[Any], list[Array]]:
    """The components and their log weights, through any nesting. Any other is its own only one."""
    if not isinstance(dist, Mixture):
        return [dist], [log_weight]
    pairs = zip(dist.components, np.moveaxis(dist.log_weights, -1, 0), strict=True)
    inner = [flattened(part, log_weight + log) for part, log in pairs]
    return [x for parts, _ in inner for x in parts], [x for _, logs in inner for x in logs]


def pick(weights: Array, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Which component each draw comes from."""
    u, which = rng.random(shape), np.zeros(shape, np.intp)
    for below in np.moveaxis(np.cumsum(weights, axis=-1), -1, 0)[:-1]:
        which += u >= below
    return which


def picked(which: Array, draws: Iterable[Array]) -> Array:
    """From each component's draws, those at the places where `which` names it."""
    result, *others = draws
    for k, values in enumerate(others, start=1):
        chosen = (which == k)[(..., *[None] * (np.ndim(values) - which.ndim))]
        result = np.where(chosen, values, result)
    return result


def _kind_of(components: Sequence[Batch]) -> type[Mixture]:
    if not (isinstance(components, Sequence) and 0 < len(components) <= MOST_COMPONENTS):
        raise ModelError(
            f"Mixture components = {quote(components)}; give a list of 1 to {MOST_COMPONENTS} "
            "distributions."
        )
    from exactbayes.distributions.atoms import SpikeAndSlab, has_atoms
    from exactbayes.distributions.mixtures.circular_mixture import CircularMixture
    from exactbayes.distributions.mixtures.scalar_mixture import ContinuousMixture, CountMixture

    if all(isinstance(dist, VonMises | CircularMixture) for dist in components):
        return CircularMixture
    for base, kind in ((Continuous, ContinuousMixture), (Counting, CountMixture)):
        if all(isinstance(dist, base) for dist in components):
            return kind
    if all(isinstance(dist, Continuous) or has_atoms(dist) for dist in components):
        return SpikeAndSlab
    if isinstance(components[0], Batch) and len(set(map(type, components))) == 1:
        if len(orders := {getattr(dist, "labels", None) for dist in components} - {None}) > 1:
            raise ModelError(
                f"Mixture components have the labels {' and '.join(sorted(map(quote, orders)))}. "
                "Give each the same labels, in the same order."
            )
        return _JointMixture
    raise ModelError(
        f"Mixture components = {quote(components)}; they must be distributions that are all "
        "continuous or Discrete, all of counts, or all of one joint kind."
    )


class _JointMixture(Mixture):
    def log_density(self, x: ArrayLike) -> Floats:
        with np.errstate(divide="ignore"):
            return self._log_weighted(
                (dist.logpdf if hasattr(dist, "logpdf") else dist.logpmf)(x)
                for dist in self.components
            )

    logpdf = logpmf = log_density

    def pdf(self, x: ArrayLike) -> Floats:
        return np.exp(self.log_density(x))

    pmf = pdf

    def _average(self, values: list[Array]) -> Floats:
        return self._weighted(values, values[0].ndim - len(self.components[0].batch_shape))

    def mean(self) -> Floats:
        return self._average([dist.mean() for dist in self.components])

    def variance(self) -> Floats:
        mean = self.mean()
        return self._average([x.variance() + (x.mean() - mean) ** 2 for x in self.components])

    def sample(self, shape: Shape = (), *, rng: Seed = None) -> Floats:
        source, full = generator(rng), self.draw_shape(shape)
        draws = [
            x.sample(full[: len(full) - len(x.batch_shape)], rng=source) for x in self.components
        ]
        return picked(pick(self.weights, source, full), draws)
