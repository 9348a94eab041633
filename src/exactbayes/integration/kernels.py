"""A factor of a posterior, as the integrator sees it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.intervals import Interval
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.tree import Expression
from exactbayes.integration.batches import keys
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices

# Each name's points. The arrays broadcast to (lines, points on each line).
At = Mapping[str, Point]
# Each name's range in each of some boxes. The arrays have the shape (boxes, 1).
Box = Mapping[str, Interval]

# The log density, and its noise, where the log itself has overflowed toward −∞.
OVERFLOWED = -1e300
# Between samples, a factor that has no formula is allowed to rise this much, in the log.
_UNSEEN_RISE = 5.0


class Estimate(NamedTuple):
    """A log density: −∞ only where the density is truly 0, and NaN where nothing is known."""

    log: Floats
    # Its error. ∞ means that the density has underflowed, and that `log` is only a ceiling.
    noise: Floats


class Bounds(NamedTuple):
    """On a log density over each box, with the variation that samples of the box may not show."""

    low: Floats
    high: Floats
    hidden: Floats


class Limit(NamedTuple):
    """The density is 0 unless `formula` reaches the group's `least`."""

    formula: Expression
    least: Floats

    def holds(self, at: At, group: Indices) -> Flags:
        least = self.least.take(group, mode="clip")[:, None]
        return np.asarray(~np.less(evaluate(self.formula, named(at)), least))


class Kinks:
    """Places where the density has a corner or a jump, in sets. Each group or owner has one set."""

    def __init__(self, set_of: Indices, places: Floats, are_jumps: bool, by_group: bool) -> None:
        # A last key, which no search can reach, keeps the array from being empty.
        self._keys = np.append(np.unique(keys(set_of, places)[np.isfinite(places)]), np.inf)
        self.are_jumps, self.by_group = are_jumps, by_group

    def between(self, set_of: Indices, low: Floats, high: Floats, most: int) -> Floats:
        """A row for each interval: its kinks, or `most` of them at even ranks. NaN if none."""
        start = np.searchsorted(self._keys, keys(set_of, low), "right")[:, None]
        count = np.searchsorted(self._keys, keys(set_of, high))[:, None] - start
        rank = start + ((np.arange(most) + 0.5) * count / most).astype(np.intp)
        return np.where(count > 0, self._keys.take(rank, mode="clip").imag, np.nan)


def named(at: At) -> dict[str, Floats]:
    """The values and logs, under the names that formulas give them."""
    return {name: x.value for name, x in at.items()} | {log_name(k): x.log for k, x in at.items()}


def flattened(values: Mapping[str, Floats], group: Indices) -> tuple[dict[str, Floats], Indices]:
    """For a factor that takes one flat array of points. The group keeps the points' shape."""
    by_point, *arrays = np.broadcast_arrays(group[:, None], *values.values())
    return dict(zip(values, map(np.ravel, arrays), strict=True)), by_point


class Kernel(ABC):
    """A factor that has no formula needs only `log`. It is taken to be smooth between its hints."""

    @abstractmethod
    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        """`group` has an entry for each line. `is_checked` asks for cancellation to be tracked."""

    @property
    def multimodal(self) -> frozenset[str]:
        """The parameters in which it may have peaks that only a search by bounds would find."""
        return frozenset()

    @property
    def has_landmarks(self) -> bool:
        """Whether hints also follow its peaks, so that a search which fails to close is no bar."""
        return False

    @property
    def log_constant(self) -> Floats:
        """What `log` leaves out, for each group or for all."""
        return np.zeros(1)

    @property
    def rows(self) -> Indices:
        """How many rows each group's value is summed over, or one number for all."""
        return np.zeros(1, np.intp)

    @property
    def cost(self) -> float:
        """How many evaluations each of its points counts as, toward the bound on work."""
        return 1

    def involves(self, name: str) -> bool:
        return True

    def is_smooth_in(self, name: str) -> bool:
        """Whether it is analytic in the parameter and has no limit, and at most one peak."""
        return True

    def has_moving_kink(self, name: str, other: str) -> bool:
        """Whether a corner or a jump in one name may lie at a place that the other sets."""
        return False

    def hints(self, name: str) -> Floats:
        """Where the parameter may peak: a row for each group, or one row for all. NaN pads."""
        return np.empty((1, 0))

    def poles(self, name: str) -> Floats:
        """Where the density may be infinite, in the same form."""
        return np.empty((1, 0))

    def limits(self, names: Collection[str]) -> list[Limit]:
        """The limits that involve only these parameters."""
        return []

    def kinks(self, name: str, fixed: At, group: Indices) -> list[Kinks]:
        return []

    def compressed(self) -> Iterator[Self]:
        """Cheaper kernels that may be as good as equal to this one, the cheapest first."""
        return iter(())

    def bounds(self, box: Box, group: Indices) -> Bounds:
        """From samples at the corners, at the middle and at the hints.

        A box in which no sample is known is left to the test of the tails.
        """
        places = {}
        for name, (low, high) in box.items():
            if self.involves(name):
                hints = self.hints(name).take(group, axis=0, mode="clip")
                places[name] = np.hstack([low, (low + high) / 2, high, hints.clip(low, high)])
        if not places:
            return Bounds(np.zeros(()), np.zeros(()), np.zeros(()))
        grid = np.meshgrid(*(np.arange(x.shape[1]) for x in places.values()))
        at = {
            name: Point.at(places[name][:, k.ravel()]) for name, k in zip(places, grid, strict=True)
        }
        log, noise = self.log(at, group, is_checked=False)
        low = np.fmax(log - noise, -np.inf).min(axis=1)
        return Bounds(low, np.fmax(log, -np.inf).max(axis=1) + _UNSEEN_RISE, np.zeros(()))
