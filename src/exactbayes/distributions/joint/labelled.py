"""What distributions over categories share: `alpha` on a last axis, and optional labels for it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import joint_parts, joint_shape, show_parameter
from exactbayes.distributions.joint.own_axes import OwnAxes
from exactbayes.errors import ModelError, quote, suggest
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import LEVEL, NUMBER, POSITIVE
from exactbayes.numerics.simplex import sum_of_others

Labels: TypeAlias = tuple[Any, ...]
Concentrations: TypeAlias = ArrayLike | Mapping[Any, float]


class Labelled(OwnAxes, ABC):
    """The last parameter is `alpha`. Its last axis is the categories, and no part of the batch."""

    alpha: Array
    labels: Labels | None = None

    def __init__(
        self, *leading: ArrayLike, alpha: Concentrations, labels: Iterable[Any] | None
    ) -> None:
        name = type(self).__name__
        if isinstance(alpha, Mapping):
            if labels is not None:
                raise ModelError(f"{name} has labels both in alpha and in labels. Give them once.")
            alpha, labels = list(alpha.values()), list(alpha)
        values = POSITIVE.require(f"{name} parameter alpha", alpha)
        if labels is not None:
            vars(self)["labels"] = labels = _checked(labels)
            values = values if values.ndim else np.full(len(labels), values)
            if values.shape[-1] != len(labels):
                raise ModelError(
                    f"{name} has {len(labels)} labels and {values.shape[-1]} values of alpha. "
                    "Give one value for each label, or one number for all."
                )
        if values.ndim and values.shape[-1] < 2:
            raise ModelError(
                f"{name} parameter alpha has shape {values.shape}; its last axis must hold "
                "at least two categories."
            )
        super().__init__(*leading, values)

    @classmethod
    def over(cls, labels: Labels | None, *values: Any) -> Self:
        """Internal: `unchecked`, with labels."""
        return cls.unchecked(*values)._carrying(labels=labels)

    def _with(self, values: Iterable[Array]) -> Self:
        return self.over(self.labels, *values)

    @property
    def _alpha(self) -> Array:
        if not self.alpha.ndim:
            raise ModelError(
                f"{self!r} does not say how many categories there are, so it serves only as a "
                "prior. Give alpha a value for each, or pass labels=[...]."
            )
        return self.alpha

    def _position(self, label: Any) -> int:
        labels = self.labels or range(self._alpha.shape[-1])
        if label not in labels:
            advice = suggest(str(label), map(str, labels), "labels")
            raise ModelError(f"there is no label {quote(label)}. {advice}")
        return labels.index(label)

    def _points(self, x: ArrayLike) -> Array:
        points, size = NUMBER.require("x", x), self._alpha.shape[-1]
        if points.shape[-1:] != (size,):
            raise ModelError(
                f"x has shape {points.shape}; its last axis must hold a value for each of the "
                f"{size} categories."
            )
        joint_shape("the points and the batch", [points.shape[:-1], self.batch_shape])
        return points

    @abstractmethod
    def _elements(self) -> Any:
        """Each category's own distribution, with the categories as a last batch axis."""

    @joint_parts
    def marginals(self) -> tuple[Any, ...]:
        """The distribution of each category on its own, in order."""
        elements = self._elements()
        return tuple(elements[..., k] for k in range(self._alpha.shape[-1]))

    def marginal(self, label: Any) -> Any:
        """The distribution of one category, by its label, or by position if there are none."""
        position = self._position(label)
        return self.as_part(self._elements()[..., position], position)

    def mean(self) -> Floats:
        """The mean of each category."""
        return self._elements().mean()

    def variance(self) -> Floats:
        """The variance of each category."""
        return self._elements().variance()

    def standard_deviation(self) -> Floats:
        """The standard deviation of each category."""
        return self._elements().standard_deviation()

    def covariance(self) -> Floats:
        """The covariance matrix, on the last two axes."""
        # The total is fixed, so the others share out minus each variance in proportion to alpha.
        variance, alpha = self.variance(), self._alpha
        matrix = -(variance / sum_of_others(alpha))[..., :, None] * alpha[..., None, :]
        diagonal = np.arange(alpha.shape[-1])
        matrix[..., diagonal, diagonal] = variance
        return matrix

    def median(self) -> Floats:
        """The median of each category on its own."""
        return self._elements().median()

    def interval(self, level: ArrayLike = 0.95) -> tuple[Floats, Floats]:
        """The equal-tailed interval of each category on its own."""
        lower, upper = self._elements().interval(LEVEL.require("level", level)[..., None])
        return lower, upper

    def hdi(self, level: ArrayLike = 0.95) -> tuple[Floats, Floats]:
        """The highest-density interval of each category on its own."""
        lower, upper = self._elements().hdi(LEVEL.require("level", level)[..., None])
        return lower, upper

    def support(self) -> tuple[Floats, Floats]:
        """The least and greatest value of each category."""
        lower, upper = self._elements().support()
        return lower, upper

    def __getitem__(self, index: Any) -> Self:
        """The distributions at `index` in the batch."""
        if not (self.batch_shape or isinstance(index, str)):
            raise TypeError(f"{self!r} is not a batch; for one category, call marginal(label)")
        return super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self.labels == getattr(other, "labels", None)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self.labels))

    def __repr__(self) -> str:
        shown = [show_parameter(x) for x in self.parameters.values()]
        if self.labels is not None:
            shown.append(f"labels={list(self.labels)!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


def _checked(labels: Any) -> Labels:
    if isinstance(labels, Iterable) and not isinstance(labels, str | bytes | set | frozenset):
        plain = tuple(x.item() if isinstance(x, np.generic) else x for x in labels)
        is_simple = all(isinstance(x, Hashable) and x is not None and x == x for x in plain)
        if is_simple and len(set(plain)) == len(set(map(str, plain))) == len(plain):
            return plain
    raise ModelError(
        f"labels = {quote(labels)}; it must be a list of distinct labels, none of them missing."
    )
