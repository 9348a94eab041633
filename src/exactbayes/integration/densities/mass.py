"""The mass of a density on an interval, with its far tails worked out only when they are wanted."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.support import Support
from exactbayes.integration.densities.borders import Borders
from exactbayes.integration.densities.integration import deepened, integrate
from exactbayes.integration.densities.pieces import Pieces
from exactbayes.integration.densities.sources import CallableDensity, Density
from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.zoom import local_peaks

# Tails are accurate down to the first at once, and down to the second on demand.
SHALLOW, DEEP = 1e-17, 1e-295


class Mass(ABC):
    """A normalised distribution on the real line. Integers are cells of width 1 around each."""

    support: Support
    log_constant: float
    u_error: float
    may_hide_tails = False

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """Inside the support."""

    @abstractmethod
    def tail(self, upper: bool, x: Array) -> Array: ...

    @abstractmethod
    def quantile(self, upper: Array, p: Array) -> Array:
        """For one-dimensional arrays of sides and tail probabilities."""

    @abstractmethod
    def moment(self, order: int, centre: float, scale: float) -> tuple[float, float]:
        """E ((X − centre) / scale)^order, and its estimated error."""

    @abstractmethod
    def entropy(self) -> float: ...

    @abstractmethod
    def nodes(self) -> Array:
        """Sorted points that follow every feature of the density."""

    def estimate(self, x: Array) -> tuple[Array, Array]:
        """The log density and its error, which is ∞ where only a ceiling on it is known."""
        log = self.log_density(x)
        return log, np.where(np.isfinite(log), 1e-15 * np.abs(log), 0)

    def least_tail(self, upper: bool) -> float:
        """Smaller tail probabilities than this are not known."""
        return 0.0

    def poles(self) -> list[float]:
        return []

    def restricted(self, support: Support, points: Array) -> "Mass | None":
        """The part on `support`, with its probability as its constant, if it can be made afresh."""
        return None

    def landmarks(self) -> Array:
        """Points from which a search of the density finds all of its mass."""
        x = self.nodes()
        log = self.log_density(x)
        k = local_peaks(log, rise=1e-9)
        return x[k[np.argsort(-log[k])[:500]]]


class PiecewiseMass(Mass):
    pieces: Pieces

    @property
    @abstractmethod
    def deep(self) -> Pieces: ...

    @cached_property
    def deepest(self) -> Pieces:
        """Far tails that are too rough to follow are no reason to refuse a CDF or a mean."""
        try:
            return self.deep
        except AccuracyError:
            return self.pieces

    def tail(self, upper: bool, x: Array) -> Array:
        tail = self.pieces.tail(upper, x)
        inside = (x > self.support.lower) & (x < self.support.upper)
        return mend(tail, (tail < SHALLOW) & inside, lambda x: self.deepest.tail(upper, x), x)

    def quantile(self, upper: Array, p: Array) -> Array:
        def in_deep(upper: Array, p: Array) -> Array:
            # The two sets of pieces differ by their errors, which must not reverse a step.
            x, seam = self.deep.quantile(upper, p), self.pieces.quantile(upper, 0 * p + SHALLOW)
            return np.where(upper, np.maximum(x, seam), np.minimum(x, seam))

        def in_far_tail(upper: Array, p: Array) -> Array:
            ends = np.where(upper, self.support.upper, self.support.lower)
            return mend(ends, p > 0, in_deep, upper, p)

        return choose(p < SHALLOW, in_far_tail, self.pieces.quantile, upper, p)

    def moment(self, order: int, centre: float, scale: float) -> tuple[float, float]:
        bounded = np.isfinite(self.support.upper - self.support.lower)
        near = bounded and self.support.upper - self.support.lower < 1e6 * scale
        return (self.pieces if near else self.deepest).moment(order, centre, scale)

    def entropy(self) -> float:
        return self.pieces.entropy()

    def nodes(self) -> Array:
        return self.pieces.nodes()

    def landmarks(self) -> Array:
        return np.concatenate(
            [super().landmarks(), [tail_model.anchor for tail_model in self.pieces.tail_models]]
        )

    def poles(self) -> list[float]:
        steep = (
            tail_model
            for tail_model in self.pieces.tail_models
            if tail_model.mass > 0 and 0 < tail_model.exponent < 0.999
        )
        return sorted({tail_model.anchor for tail_model in steep})


class DensityMass(PiecewiseMass):
    def __init__(self, density: Density, support: Support, points: Array) -> None:
        self.density, self.support = density, support
        self.survey, self.pieces = integrate(density, support, points, SHALLOW)
        self._log_constant = self.survey.reference + np.log(self.pieces.total)
        self.log_constant = float(self._log_constant)
        self.u_error = float(self.pieces.errors.sum())

    @cached_property
    def deep(self) -> Pieces:
        return deepened(self.density, self.survey, DEEP)

    def restricted(self, support: Support, points: Array) -> Mass:
        part = DensityMass(self.density, support, points)
        part.log_constant = float(part._log_constant - self._log_constant)
        return part

    def log_density(self, x: Array) -> Array:
        log = (self.density.log(x) - self._log_constant).astype(np.float64)
        # At a point such as 0 in sin(x) / x, the pieces know the limit.
        return mend(log, np.isnan(log), self.pieces.log_density, x)

    def estimate(self, x: Array) -> tuple[Array, Array]:
        log, noise = super().estimate(x)
        if not isinstance(self.density, CallableDensity):
            return log, noise
        # Beyond the last value that was not 0, nothing is known but that it is smaller.
        floor = self._borders.floor(x)
        return np.maximum(log, floor), np.where(log < floor, np.inf, noise)

    @cached_property
    def _borders(self) -> Borders:
        def inside(x: Array) -> Array:
            is_inside = (x > self.support.lower) & (x < self.support.upper)
            return mend(np.full(x.shape, -np.inf), is_inside, self.log_density, x)

        low, centre, high = self.quantile(np.array([0, 0, 1], bool), np.array([0.25, 0.5, 0.25]))
        borders = Borders.of(inside, centre, high - low)
        # An end of the support is an edge, however low the density is beside it.
        gaps = np.abs(borders.places[:, None] - np.array(self.support[:2])).min(axis=1)
        return borders._replace(
            floors=np.where(gaps < 1e-12 * (high - low), -np.inf, borders.floors)
        )
