"""How far rows scatter about their group's estimate, beside what the model allows.

Each estimate here is a ratio of sums, ρ = Σa / Σb. The dispersion is Σ(a − ρb)² over the model's
value for that sum, which is the sandwich variance of ρ over its model variance. A row is a sum of
s independent units from an exponential family with a quadratic variance function (Morris's), so
the dispersion's own variance and skewness under the model have closed forms.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from exactbayes.numerics.arrays import Array, where
from exactbayes.statistics.base import Rows, Statistics, Term
from exactbayes.statistics.dispersion import Dispersion

# The relative rounding of a long sum, and the share of a dispersion that it may blur.
_ROUNDING, _GREATEST_BLUR = 1e-14, 0.02
# Sums of squares that are smaller have lost digits to underflow.
_SMALLEST_SQUARES = 1e-290


class _Model(NamedTuple):
    # Of Σ(a − ρb).
    variance: Array
    # Σs and Σs², where s is the part of a row that is fixed by the design.
    size: Array
    size_squares: Array
    # Of one unit of size.
    squared_skewness: Array
    # ρ² over its variance.
    events: Array


@dataclass(frozen=True, eq=False)
class Scatter(Statistics):
    """The sums of a, b and their products, where each row's a is taken less `anchor` · b."""

    positions = ("anchor",)
    # The coefficient of the squared mean in one unit's variance function.
    curvature: ClassVar[int]

    anchor: Term
    a: Term
    b: Term
    aa: Term
    ab: Term
    bb: Term

    @classmethod
    def reduce(cls, rows: Rows, a: Term, b: Term, anchor: Term = 0.0) -> Self:
        sums = (rows.sum(term) for term in (a, b, a * a, a * b, b * b))
        return cls(rows.sum(1.0), anchor, *sums)

    @abstractmethod
    def _model(self) -> _Model: ...

    def _about(self, anchor: Term) -> Self:
        shift = self.anchor - anchor
        ab = self.ab + shift * self.bb
        aa = self.aa + shift * (self.ab + ab)
        return type(self)(self.n, anchor, self.a + shift * self.b, self.b, aa, ab, self.bb)

    def merge(self, other: Self) -> Self:
        anchor: Term = 0.0
        if np.any(self.anchor) or np.any(other.anchor):
            anchor = where(self.b >= other.b, self.anchor, other.anchor)
            self, other = self._about(anchor), other._about(anchor)
        pairs = zip(self.terms()[2:], other.terms()[2:], strict=True)
        return type(self)(self.n + other.n, anchor, *(x + y for x, y in pairs))

    @np.errstate(all="ignore")
    def dispersion(self) -> Dispersion:
        ratio = np.divide(self.a, self.b)
        squares = self.aa + ratio * (ratio * self.bb)
        variance, size, size_squares, squared_skewness, events = self._model()
        typical = np.divide(size_squares, size)
        # Estimating ρ takes up this share of the scatter: 1/n, for n rows of one size.
        leverage = typical / size
        allowed = variance * (1 - leverage)
        found = np.maximum(squares - 2 * ratio * self.ab, 0) / allowed
        # Single trials cannot scatter more than their model allows.
        room = typical + self.curvature
        is_known = (leverage < 1 - 1e-9) & (room > 1e-9 * typical) & (self.bb > _SMALLEST_SQUARES)
        is_known &= _ROUNDING * squares / allowed < _GREATEST_BLUR * np.maximum(found, 1)
        free = size * (1 - leverage)
        # Given their total, a few waiting times cannot scatter far (Greenwood's statistic).
        narrowing = (
            size**4 / ((size + 1) ** 2 * (size + 2) * (size + 3)) if self.curvature > 0 else 1
        )
        return Dispersion(
            np.where(is_known & np.isfinite(found), found, np.nan),
            1 / leverage - 1,
            np.where(np.isfinite(events), events, size) * leverage,
            events,
            size / (size + self.curvature),
            2 * room / free * narrowing,
            room
            / free
            * (8 * (room + self.curvature) + 4 * squared_skewness)
            / free
            * narrowing**3,
        )


class BinomialScatter(Scatter):
    """a successes and b failures, with their total fixed."""

    curvature = -1

    def _model(self) -> _Model:
        trials, odds = self.a + self.b, np.divide(self.a, self.b)
        return _Model(
            odds * trials,
            trials,
            self.aa + 2 * self.ab + self.bb,
            (1 - odds) ** 2 / odds,
            self.a * self.b / trials,
        )


class NegativeBinomialScatter(Scatter):
    """b failures before a fixed number a of successes."""

    curvature = 1

    def _model(self) -> _Model:
        odds = np.divide(self.a, self.b)
        return _Model(
            odds * (self.a + self.b),
            self.a,
            self.aa,
            (2 + odds) ** 2 / (1 + odds),
            self.a / (1 + odds),
        )


class PoissonScatter(Scatter):
    """a events in a fixed exposure b."""

    curvature = 0

    def _model(self) -> _Model:
        return _Model(self.a, self.b, self.bb, np.divide(self.b, self.a), self.a)


class GammaScatter(Scatter):
    """The exposure b until a fixed number a of events."""

    curvature = 1

    def _model(self) -> _Model:
        return _Model(self.a, self.a, self.aa, 4.0, self.a)


class NormalScatter(Scatter):
    """A measurement times its known precision, and that precision."""

    curvature = 0

    @classmethod
    def of_values(cls, rows: Rows, x: Term, precision: Term) -> Self:
        """About each group's mean, since measurements may lie far from 0."""
        weight = rows.sum(precision)
        mean = rows.sum(precision * x) / rows.operations.where(weight > 0, weight, 1.0)
        by_row, anchor = rows.spread(mean)
        return cls.reduce(rows, precision * (x - by_row), precision, anchor)

    def _model(self) -> _Model:
        return _Model(self.b, self.b, self.bb, 0.0, np.inf)
