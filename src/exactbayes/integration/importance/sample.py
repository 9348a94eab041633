"""Weighted points that stand for a density, as many as each question needs.

With weights w = p/q for the density and v = c/q for a mixture of normals c,

    E_p[h] ≈ E_c[h] + Σ w h / Σ w − Σ v h / Σ v,

which is self-normalised importance sampling with a control variate (Owen and Zhou, 2000). Its
variance follows that of w − v, so a posterior that is nearly normal needs few points. The error is
a multiple of the largest standard error among independent replicates.

Only the weights are kept. Points are made again from their seeds when another question needs them.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from threading import RLock
from typing import Any, NamedTuple, Protocol

import numpy as np

from exactbayes.display.progress import reporting, tick
from exactbayes.errors import AccuracyError
from exactbayes.integration.importance.normals import Normals
from exactbayes.integration.importance.sobol import REPLICATES, scores
from exactbayes.numerics.arrays import Array, blocks, in_threads

# The largest of many standard errors is itself above the true one, so this covers the largest
# error in about 99 fits of 100. benchmarks/regression_errors.py measures that.
STANDARD_ERRORS = 3.5
MOST_POINTS = 1 << 23
# Points times the cost of one. It is a few minutes' work.
MOST_WORK = 6e10
# Points in each replicate of a block. The first costs about a millisecond for each replicate.
_LEAST_BLOCK, _LARGEST_BLOCK, _FIRST_WORK = 16, 1024, 1 << 17
# A point that costs this much has so many rows that the weights hardly vary, and a few may do.
DEAR, _LEAST_DEAR_BLOCK = 5e5, 4
_KEPT_POINTS = 1 << 16
# The work in a task for one thread, and the fewest points that share a pass over the rows.
_TASK_WORK, _LEAST_TASK = 1 << 21, 128


class Density(Protocol):
    @property
    def cost(self) -> float:
        """Of one point, where a row of a logistic regression costs 1."""

    def log(self, points: Array) -> Array:
        """Up to a constant, for points as (dimension, point)."""


class Block(NamedTuple):
    # As (dimension, point), one replicate after another.
    points: Array
    # w and v, as (2, replicate, point).
    weights: Array


class Estimate(NamedTuple):
    value: Array
    # Each replicate's departure from it, along a first axis.
    departures: Array

    @property
    def standard_error(self) -> Array:
        squares = np.einsum("r...,r...->...", self.departures, self.departures)
        return np.sqrt(squares / (REPLICATES * (REPLICATES - 1)))

    @property
    def error(self) -> float:
        return STANDARD_ERRORS * float(self.standard_error.max())


def weighed(density: Density, normals: Normals, points: Array) -> tuple[Array, Array]:
    """The log of w, and v."""

    def task(part: slice) -> tuple[Array, Array]:
        log_drawn, own = normals.densities(points[:, part])
        return density.log(points[:, part]) - log_drawn, own

    found = []
    size = max(int(_TASK_WORK / density.cost), _LEAST_TASK)
    for result in in_threads(task, blocks(points.shape[1], size)):
        found.append(result)
        tick(result[0].size)
    log, own = (np.concatenate(x) for x in zip(*found, strict=True))
    # Far out among the widened points, a density that is nil may come out as ∞ − ∞.
    is_lost = ~(log < np.inf)
    if np.any(is_lost & (own > 1e-3)) or not np.any(log[~is_lost] > -np.inf):
        raise AccuracyError(
            "the posterior's density cannot be evaluated where its mass is. Rescale the columns, "
            "or use priors with lighter tails."
        )
    return np.where(is_lost, -np.inf, log), own


def spans(first: int) -> Iterator[tuple[int, int]]:
    """The places in each replicate of one block after another. Sobol points balance at 2ᵏ."""
    start = 0
    while True:
        stop = start + min(max(start, first), _LARGEST_BLOCK)
        yield start, stop
        start = stop


def settled(
    parts: Iterator[tuple[int, Array]],
    estimate: Callable[[Array], Estimate],
    tolerance: float,
    most: float,
    subject: str,
) -> Estimate:
    """Add up (points so far, sums) until the estimate is within the tolerance, or cannot be."""
    total: Array = 0.0
    due = 0.0
    while True:
        points, sums = next(parts)
        total = total + sums
        if points < due:
            continue
        if (error := (found := estimate(total)).error) <= tolerance:
            return found
        # At best the error falls as points^(−3/4), once there are enough to tell.
        is_hopeless = points >= most / 64 and not error * (points / most) ** 0.75 < tolerance
        if is_hopeless or points >= most:
            reachable = error * min(points / most, 1) ** 0.5
            advice = f"Pass tolerance={1.5 * reachable:.1g}, use" if reachable < 0.03 else "Use"
            raise AccuracyError(
                f"{subject} cannot be found to within {tolerance:g}: after {points:,} points its "
                f"error is {error:.2g}, and this model may take {most:,.0f}. {advice} fewer "
                "unknowns or more informative priors, or use MCMC, as in PyMC, NumPyro or Stan."
            )
        due = min(points * np.clip((error / tolerance) ** 1.3, 1.15, 2), most)


class Sample:
    def __init__(self, density: Density, normals: Normals) -> None:
        self.density, self.normals = density, normals
        first = 2 ** np.floor(np.log2(_FIRST_WORK / density.cost))
        least = _LEAST_DEAR_BLOCK if density.cost > DEAR else _LEAST_BLOCK
        self._first = int(np.clip(first, least, _LARGEST_BLOCK // 2))
        self._most = min(MOST_POINTS, MOST_WORK / density.cost)
        self._weights: list[Array] = []
        self._points: list[Array] = []
        self._log_unit, self._lock = np.nan, RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {"density": self.density, "normals": self.normals}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Sample.__init__(self, **state)

    def _block(self, k: int, start: int, stop: int) -> Block:
        with self._lock:
            if k < len(self._points):
                return Block(self._points[k], self._weights[k])
            points = self.normals.points(*scores(self.normals.dimensions, start, stop))
            if k == len(self._weights):
                log, own = weighed(self.density, self.normals, points)
                self._log_unit = (
                    self._log_unit if k else float(np.quantile(log, 0.9, method="higher"))
                )
                weights = np.array([np.exp(log - self._log_unit), own])
                self._weights.append(weights.reshape(2, REPLICATES, -1))
            if stop * REPLICATES <= _KEPT_POINTS:
                self._points.append(points)
            return Block(points, self._weights[k])

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """Each with the number of points up to its end. They never run out."""
        for k, (start, stop) in zip(count(), spans(self._first)):
            yield stop * REPLICATES, self._block(k, start, stop)

    @np.errstate(all="ignore")
    def settle(
        self,
        sums: Callable[[Block], Array],
        estimate: Callable[[Array], Estimate],
        tolerance: float,
        subject: str,
    ) -> Estimate:
        """It starts from the first block, so the answer does not depend on earlier questions."""
        with reporting(f"integrating {subject}"):
            parts = ((points, sums(block)) for points, block in self.blocks())
            return settled(parts, estimate, tolerance, self._most, subject)

    def log_mass(self, tolerance: float) -> float:
        def estimate(sums: Array) -> Estimate:
            means = sums.mean(axis=1)
            departures = sums[0] / means[0] - sums[1] / means[1]
            return Estimate(np.log(means[0] / means[1]), departures)

        found = self.settle(lambda x: x.weights.sum(axis=2), estimate, tolerance, "the evidence")
        return float(found.value) + self._log_unit

    def means(self, function: Callable[[Array], Array], tolerance: float, subject: str) -> Array:
        """Of smooth functions, which need no control variate."""

        def sums(block: Block) -> Array:
            values = np.vstack([function(block.points), np.ones(block.points.shape[1])])
            return (values.reshape(len(values), REPLICATES, -1) * block.weights[0]).sum(axis=2).T

        def estimate(sums: Array) -> Estimate:
            value = sums[:, :-1].sum(axis=0) / sums[:, -1].sum()
            return Estimate(value, (sums[:, :-1] - value * sums[:, -1:]) / sums[:, -1].mean())

        return self.settle(sums, estimate, tolerance, subject).value

    def first(self, points: int, rows: Array) -> tuple[Array, Array]:
        """`rows` @ point and w, in the blocks that it takes to have this many points."""
        found = []
        with np.errstate(all="ignore"):
            for so_far, block in self.blocks():
                found.append((rows @ block.points, block.weights[0].ravel()))
                if so_far >= points:
                    break
        projected, weights = zip(*found, strict=True)
        return np.hstack(projected), np.hstack(weights)

    @cached_property
    def _pilot_weights(self) -> Array:
        size = min(1 << 15, (1 << 27) // int(self.density.cost))
        return np.sort(self.first(size, np.empty((0, self.normals.dimensions)))[1])

    @np.errstate(all="ignore")
    def draws(self, size: int, rng: np.random.Generator, tolerance: float) -> Array:
        """Independent draws by rejection, under a bound that cuts off less than the tolerance."""
        weights = self._pilot_weights
        above = np.cumsum(weights[::-1])[::-1] - weights * np.arange(weights.size, 0, -1)
        bound = 1.1 * weights[np.argmax(above <= tolerance / 4 * weights.sum())]
        found, lacking = [np.empty((self.normals.dimensions, 0))], size
        with reporting("drawing"):
            while lacking > 0:
                tries = int(min(1.05 * lacking * bound / weights.mean() + 8, 1 << 16))
                z = rng.standard_normal((self.normals.dimensions, tries))
                points = self.normals.points(rng.random(tries), z)
                log = weighed(self.density, self.normals, points)[0] - self._log_unit
                found.append(points[:, rng.random(tries) * bound < np.exp(log)])
                lacking -= found[-1].shape[1]
        return np.hstack(found)[:, :size]


def shares(sums: Array) -> Estimate:
    """Running totals along the last axis, as shares of the whole. Replicates are on the first."""
    running = np.cumsum(sums, axis=-1)
    mean = running.mean(axis=0)
    value = mean / mean[..., -1:]
    running -= value * running[..., -1:]
    running /= mean[..., -1:]
    return Estimate(value[..., :-1], running[..., :-1])


def corrections(sums: Array) -> Estimate:
    """What the posterior's CDF adds to the mixture's, from the sums of w and of v in each bin."""
    weighted, own = shares(sums[0]), shares(sums[1])
    return Estimate(weighted.value - own.value, weighted.departures - own.departures)


def binned(weights: Array, bins: Array, size: int) -> Array:
    """Sums as (kind of weight, replicate, bin), for weights as (kind, replicate, point)."""
    index = (bins.reshape(REPLICATES, -1) + size * np.arange(REPLICATES)[:, None]).ravel()
    sums = [np.bincount(index, x.ravel(), REPLICATES * size) for x in weights]
    return np.reshape(sums, (len(weights), REPLICATES, size))
