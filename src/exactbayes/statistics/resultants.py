"""A sum of vectors: the statistics of a von Mises direction."""

from dataclasses import dataclass
from typing import Self

from exactbayes.statistics.base import Rows, Statistics, Term


@dataclass(frozen=True, eq=False)
class Resultant(Statistics):
    """The likelihood exp(log_constant + cosines · cos θ + sines · sin θ)."""

    cosines: Term
    sines: Term
    log_constant: Term

    @classmethod
    def reduce(cls, rows: Rows, cosine: Term, sine: Term, log_constant: Term) -> Self:
        return cls(rows.sum(1.0), rows.sum(cosine), rows.sum(sine), rows.sum(log_constant))

    def merge(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(self.terms(), other.terms(), strict=True)))
