"""Centred cross products in square-root form: the statistics of regressions and normal vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.triangles import column_lengths, group_triangles, tall_triangle, triangle
from exactbayes.statistics.base import Rows, Statistics, Term, times

# Beyond these sizes, a column's sum of squares is not a float.
_SMALLEST, _LARGEST = 1e-150, 1e150


def as_column(per_group: Term) -> Array:
    """A value for each group, ready to multiply that group's vector."""
    return np.asarray(per_group)[..., None]


@dataclass(frozen=True, eq=False)
class VectorMoments(Statistics):
    """`Moments` for several columns. The cross products about their mean are rootᵀ · root.

    The mean, kept as centre + offset, has one axis after the groups', and the root has two.
    """

    positions: ClassVar[tuple[str, ...]] = ("centre", "offset")

    weight: Term
    centre: Array
    offset: Array
    root: Array
    log_constant: Term

    @classmethod
    def reduce(
        cls, rows: Rows, columns: Sequence[Term], precision: Term, log_constant: Term
    ) -> Self:
        """Rows with the given relative precisions. A column may be one number for all rows."""
        n, weight = rows.sum(1.0), rows.sum(precision)
        groups, counts, _ = rows.keep({})
        divisor = np.where(weight > 0, weight, 1.0)
        # The leading column of ones takes up what rounding leaves of each mean.
        matrix = np.ones((counts.size, len(columns) + 1), order="F")
        centre = np.zeros((*np.shape(n), len(columns)))
        for k, x in enumerate(columns):
            if np.ndim(x):
                total = rows.sum(precision * x) if np.ndim(precision) else precision * rows.sum(x)
                by_row, centre[..., k] = rows.spread(total / divisor)
            else:
                by_row = centre[..., k] = x
            np.subtract(x, by_row, out=matrix[:, k + 1])
        matrix *= np.sqrt(counts * precision)[:, None]
        upper = group_triangles(matrix, groups, n.size) if np.ndim(n) else tall_triangle(matrix)
        offset = upper[..., 0, 1:] / np.where(upper[..., 0, :1] == 0, 1.0, upper[..., 0, :1])
        root = upper[..., 1:, 1:].copy()
        sizes = np.abs(root).max(-2) + np.abs(centre) * np.sqrt(as_column(weight))
        offset[(sizes > _LARGEST) | ((sizes > 0) & (sizes < _SMALLEST))] = np.inf  # to be refused
        return cls(n, weight, centre, offset, root, rows.sum(log_constant))

    @property
    def mean(self) -> Array:
        return self.centre + self.offset

    def mean_less(self, value: Array) -> Array:
        """mean − value, without rounding the mean first."""
        return (self.centre - value) + self.offset

    def about(self, point: Array, weight: Term) -> Array:
        """Rows for the centred cross products plus `weight` times the square of mean − point."""
        distance = np.sqrt(as_column(weight)) * self.mean_less(point)
        return np.concatenate([distance[..., None, :], self.root], -2)

    def uncentred(self) -> Array:
        """Rows with the same cross products as the data."""
        return self.about(0.0, self.weight)

    def sizes(self) -> Array:
        """The length of each column, which its rounding is relative to."""
        return column_lengths(self.uncentred())

    def named(self) -> dict[str, Term]:
        products = self.root.mT @ self.root
        return {"weight": self.weight, "mean": self.mean, "cross_products": products}

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        divisor = np.where(weight > 0, weight, 1.0)
        share, other_share = as_column(self.weight / divisor), as_column(other.weight / divisor)
        centre = np.where(share >= other_share, self.centre, other.centre)
        here, there = self.mean_less(centre), other.mean_less(centre)
        between = np.sqrt(as_column(self.weight) * other_share) * (there - here)
        return type(self)(
            self.n + other.n,
            weight,
            centre,
            share * here + other_share * there,
            triangle(self.root, other.root, between[..., None, :]),
            self.log_constant + other.log_constant,
        )

    def scaled(self, factor: Term) -> Self:
        return replace(super().scaled(factor), root=times(self.root, np.sqrt(factor)))
