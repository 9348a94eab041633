"""Pairs of sums: the statistics of likelihoods with a beta or gamma shape."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from exactbayes.numerics.arrays import Array
from exactbayes.numerics.special import log_ratio
from exactbayes.statistics.base import Rows, Statistics, Term

Where = Callable[[Term, Term, Term], Term]


@dataclass(frozen=True, eq=False)
class Tally(Statistics):
    """A likelihood that is a constant times a kernel in θ, with exponents a and b.

    For large counts the constant and the kernel are both huge and nearly cancel. `log_constant`
    is then the log likelihood at an `anchor` near its peak. An anchor of 0 means there is none.
    """

    positions = ("anchor",)

    a: Term
    b: Term
    anchor: Term
    log_constant: Term

    @staticmethod
    @abstractmethod
    def near_peak(a: Term, b: Term, where: Where = np.where) -> Term:
        """A θ that is close to the kernel's peak and never on the edge of its range."""

    @abstractmethod
    def _log_rest(self, theta: Array) -> Array:
        """The log of the kernel's second factor at θ, relative to the anchor."""

    @classmethod
    def reduce(cls, rows: Rows, a: Term, b: Term, log_constant: Term) -> Self:
        """Sum each row's exponents and constant."""
        return cls(rows.sum(1.0), rows.sum(a), rows.sum(b), 0.0, rows.sum(log_constant))

    @classmethod
    def reduce_anchored(
        cls, rows: Rows, a: Term, b: Term, log_density: Callable[[Term], Term]
    ) -> Self:
        """Sum the exponents, and then each row's `log_density(θ)` at its group's anchor."""
        a, b = rows.sum(a), rows.sum(b)
        anchor_by_row, anchor = rows.spread(cls.near_peak(a, b, rows.operations.where))
        return cls(rows.sum(1.0), a, b, anchor, rows.sum(log_density(anchor_by_row)))

    def log_likelihood(self, theta: Array) -> Term:
        reference = np.where(self.anchor > 0, self.anchor, 1.0)
        return self.log_constant + (self.a * log_ratio(theta, reference) + self._log_rest(theta))

    def merge(self, other: Self) -> Self:
        n, a, b = self.n + other.n, self.a + other.a, self.b + other.b
        if not (np.any(self.anchor) or np.any(other.anchor)):
            return type(self)(n, a, b, 0.0, self.log_constant + other.log_constant)
        anchor = self.near_peak(a, b)[()]
        return type(self)(
            n, a, b, anchor, self.log_likelihood(anchor) + other.log_likelihood(anchor)
        )


class Trials(Tally):
    """The kernel θᵃ (1 − θ)ᵇ: a successes and b failures."""

    @staticmethod
    def near_peak(a: Term, b: Term, where: Where = np.where) -> Term:
        theta = (a + 0.5) / (a + b + 1.0)
        return where(theta < 1, theta, 1 - 2.0**-53)

    def _log_rest(self, theta: Array) -> Array:
        change = (self.anchor - theta) / (1 - self.anchor)
        far = np.log((1 - theta) / (1 - self.anchor))
        return np.where(change < -0.5, far, np.log1p(change)) * np.asarray(self.b)


class Events(Tally):
    """The kernel θᵃ exp(−bθ): a events in exposure b."""

    @staticmethod
    def near_peak(a: Term, b: Term, where: Where = np.where) -> Term:
        return (a + 0.5) / where(b > 0, b, 1.0)

    def _log_rest(self, theta: Array) -> Array:
        return np.asarray(self.b * (self.anchor - theta))
