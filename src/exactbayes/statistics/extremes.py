"""A power and an extreme: the statistics of a likelihood whose support ends at the parameter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from exactbayes.numerics.arrays import where
from exactbayes.statistics.base import Rows, Statistics, Term


@dataclass(frozen=True, eq=False)
class Extremes(Statistics):
    """The likelihood exp(log_constant) · θ^(−side · exponent), where side · θ ≥ reach.

    The side is 1 for a θ that lies above every row, and −1 for one that lies below.
    """

    positions = ("reach",)

    exponent: Term
    reach: Term
    log_constant: Term

    @classmethod
    def reduce(cls, rows: Rows, exponent: Term, signed: Term, log_constant: Term) -> Self:
        """`signed` is each row times the side."""
        n = rows.sum(1.0)
        reach = rows.operations.where(n > 0, rows.max(signed), 0.0)
        return cls(n, rows.sum(exponent), reach, rows.sum(log_constant))

    @property
    def are_sums(self) -> bool:
        return False

    def merge(self, other: Self) -> Self:
        farther = where(other.n > 0, np.maximum(self.reach, other.reach), self.reach)
        return type(self)(
            self.n + other.n,
            self.exponent + other.exponent,
            where(self.n > 0, farther, other.reach),
            self.log_constant + other.log_constant,
        )
