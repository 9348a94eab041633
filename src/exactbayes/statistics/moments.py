"""Centred moments: the statistics of a normal likelihood."""

import math
from dataclasses import dataclass
from typing import Self

from exactbayes.numerics.arrays import where
from exactbayes.statistics.base import Rows, Statistics, Term


def unless_underflowed(rows: Rows, squares: Term, varied: Term) -> Term:
    """Infinity, which is refused, where rows vary by so little that their squares are lost."""
    return rows.operations.where(varied & (squares < 1e-300), math.inf, squares)


@dataclass(frozen=True, eq=False)
class Moments(Statistics):
    """The likelihood exp(log_constant) · λ^(n/2) · exp(−λ/2 · (squares + weight · (μ − mean)²)).

    The mean is kept as centre + offset. One float would round a mean near 1e9 by 1e-7, and
    merging would pass that error on to the squares.
    """

    positions = ("centre", "offset")

    weight: Term
    centre: Term
    offset: Term
    squares: Term
    log_constant: Term

    @classmethod
    def reduce(
        cls, rows: Rows, x: Term, precision: Term, log_constant: Term, gaps: bool = False
    ) -> Self:
        """Rows x with the given relative precisions, of which some may be 0 if there are `gaps`."""
        ops = rows.operations

        def weighted(term: Term) -> Term:
            return term if isinstance(precision, float) and precision == 1 else precision * term

        weight = rows.sum(precision)
        divisor = ops.where(weight > 0, weight, 1.0)
        # Equal rows must have exactly no spread, though their sum over their count may round.
        least = rows.min(ops.where(precision != 0, x, math.inf) if gaps else x)
        most = rows.max(ops.where(precision != 0, x, -math.inf) if gaps else x)
        rough = ops.where(least == most, least, rows.sum(weighted(x)) / divisor)
        centre_by_row, centre = rows.spread(rough)
        deviation = x - centre_by_row
        offset = rows.sum(weighted(deviation)) / divisor
        squares = rows.sum(weighted(deviation) * deviation) - weight * offset * offset
        squares = unless_underflowed(rows, ops.where(squares < 0, 0.0, squares), least < most)
        return cls(rows.sum(1.0), weight, centre, offset, squares, rows.sum(log_constant))

    @property
    def mean(self) -> Term:
        return self.centre + self.offset

    def mean_less(self, value: Term) -> Term:
        """mean − value, without rounding the mean first."""
        return (self.centre - value) + self.offset

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        divisor = where(weight > 0, weight, 1.0)
        share, other_share = self.weight / divisor, other.weight / divisor
        centre = where(self.weight >= other.weight, self.centre, other.centre)
        here, there = self.mean_less(centre), other.mean_less(centre)
        between = (self.weight * other_share) * (there - here) * (there - here)
        return type(self)(
            self.n + other.n,
            weight,
            centre,
            share * here + other_share * there,
            self.squares + other.squares + between,
            self.log_constant + other.log_constant,
        )
