"""Mixtures of scalar distributions, which are full distributions themselves."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, reduce

import numpy as np

from exactbayes.distributions.base import (
    Continuous,
    Counting,
    Distribution,
    Interval,
    Tail,
    side_by_side,
)
from exactbayes.distributions.counts.discrete import tail_reaches
from exactbayes.distributions.mixtures.mixture import Mixture, pick, picked
from exactbayes.distributions.mixtures.mixture_profile import (
    POINTS_PER_COMPONENT,
    Profile,
    has_profile,
)
from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import BLOCK, Array, blocks, choose, in_threads
from exactbayes.numerics.roots import first_integer, solve_increasing
from exactbayes.numerics.special import log_ratio, times_exp


class ScalarMixture(Mixture, Distribution):
    def _support(self) -> tuple[Array, Array]:
        return self._extremes([dist.support() for dist in self.components])

    def _extremes(self, ranges: list[Interval]) -> tuple[Array, Array]:
        """The least and greatest ends among the components that have weight."""
        lows, highs = (
            np.where(
                self.log_weights > -np.inf,
                np.stack(np.broadcast_arrays(*ends, self.weights[..., 0])[:-1], -1),
                np.nan,
            )
            for ends in zip(*ranges, strict=True)
        )
        return np.nanmin(lows, axis=-1), np.nanmax(highs, axis=-1)

    def _log_density(self, x: Array) -> Array:
        return self._log_weighted(dist._map(type(dist)._log_density, x) for dist in self.components)

    def log_floor(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._log_weighted(dist.log_floor(x) for dist in self.components)

    def _tail(self, upper: bool, x: Array) -> Array:
        tails = [dist.ccdf(x) if upper else dist.cdf(x) for dist in self.components]
        return self._weighted(tails) / self._weighted([1.0] * len(tails))

    def _quantiles(self, tails: Sequence[Tail]) -> tuple[Array, ...]:
        return tuple(self._quantile(upper, p) for upper, p in tails)

    def _quantile(self, upper: bool, p: Array) -> Array:
        own = [dist._inverse(upper, p) for dist in self.components]
        return self._map(lambda part, p, *own: part._among(upper, p, own), p, *own)

    def _among(self, upper: bool, p: Array, own: Sequence[Array]) -> Array:
        """The quantile lies between those of the components."""
        low, high = self._extremes([(x, x) for x in own])
        sides, tail = (p > 0.5) != upper, np.minimum(p, 1 - p)
        # A tail is mostly that of the outermost component with the weight to fill it.
        sign, enough = np.where(sides, 1, -1), np.minimum(2 * tail, self.weights.max(axis=-1))
        pairs = zip(np.moveaxis(self.weights, -1, 0), own, strict=True)
        start = sign * reduce(
            np.fmax, (np.where((w > 0) & (w >= enough), sign * x, np.nan) for w, x in pairs)
        )
        return self._within(upper, p, start, low, high)

    def _within(self, upper: bool, p: Array, start: Array, low: Array, high: Array) -> Array:
        """Each quantile is solved for in its smaller tail."""
        sides, tail = (p > 0.5) != upper, np.minimum(p, 1 - p)
        result = np.where(sides, high, low)
        known = np.broadcast_arrays(tail, start, low, high, self._positions)
        for side in (False, True):
            if (k := (sides == side) & (tail > 0) & (low < high)).any():
                result[k] = self._between(side, *(x[k] for x in known))
        return result[()]

    @abstractmethod
    def _between(
        self, upper: bool, p: Array, start: Array, low: Array, high: Array, position: Array
    ) -> Array:
        """The quantiles of the members at `position`. All the arrays are flat."""

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        own = [dist._draw(rng, shape) for dist in self.components]
        return picked(pick(self.weights, rng, shape), own)

    def _mean(self) -> Array:
        return self._weighted(dist.mean() for dist in self.components)

    def _standard_deviation(self) -> Array:
        mean = self._mean()
        variance = self._weighted(x.variance() + (x.mean() - mean) ** 2 for x in self.components)
        return np.where(np.isfinite(mean), np.sqrt(variance), np.abs(mean))

    def landmarks(self) -> Array:
        points = np.concatenate([np.append(x.landmarks(), x.median()) for x in self.components])
        return points[np.isfinite(points)]

    def _profiled(
        self, method: Callable[..., tuple[Array, Array]], position: Array, *arguments: Array
    ) -> tuple[Array, Array]:
        """A `Profile`'s answers for flat positions, in rows, and where they are not sure."""
        size = BLOCK // (POINTS_PER_COMPONENT * len(self.components))

        def on_block(block: slice) -> tuple[Array, Array]:
            if is_smooth:
                with suppress(AccuracyError):
                    profile = Profile(flat._with([position[block]]))
                    values, is_sure = method(profile, *(x[block] for x in arguments))
                    return np.atleast_2d(np.where(is_sure, values, np.nan)), is_sure
            return np.full((1, position[block].size), np.nan), np.zeros(position[block].size, bool)

        is_smooth = position.size and has_profile(self.components)
        flat = self if self.batch_shape or not is_smooth else self._as_batch()
        parts = blocks(position.size, max(size, 1))
        answers, are_sure = zip(*in_threads(on_block, parts), strict=True)
        rows = np.full((max(map(len, answers)), position.size), np.nan)
        for block, answer in zip(parts, answers, strict=True):
            rows[: len(answer), block] = answer
        return rows, np.flatnonzero(~np.concatenate(are_sure))

    def _as_batch(self) -> Mixture:
        return Mixture.with_shares(self.components, self.weights[None], self.log_weights[None])

    def _summarised(self, name: str) -> Array:
        """What a profile cannot vouch for is integrated, one member at a time."""
        (values,), unsure = self._profiled(getattr(Profile, name), np.ravel(self._positions))
        values[unsure] = [getattr(self._with([k]).truncate(), name)() for k in unsure]
        return values.reshape(self.batch_shape)

    def _mode(self) -> Array:
        return self._summarised("mode")

    def _entropy(self) -> Array:
        return self._summarised("entropy")

    def _densest(self, level: Array) -> list[Interval]:
        position, level = np.broadcast_arrays(self._positions, level)
        ends, unsure = self._profiled(Profile.densest, position.ravel(), level.ravel())
        integrated = cache(lambda k: self._with([k]).truncate())
        found = [integrated(position.flat[k]).highest_density_region(level.flat[k]) for k in unsure]
        others: Array = np.concatenate(side_by_side(found, unsure.shape))
        spare = max(len(others) - len(ends), 0)
        ends = np.pad(ends, [(0, spare), (0, 0)], constant_values=np.nan)
        ends[: len(others), unsure] = others
        ends = ends.reshape(len(ends), *level.shape)
        return list(zip(ends[::2], ends[1::2], strict=True))


class CountMixture(ScalarMixture, Counting):
    def _between(
        self, upper: bool, p: Array, start: Array, low: Array, high: Array, position: Array
    ) -> Array:
        def reached(k: Array, p: Array, position: Array) -> Array:
            return tail_reaches(upper, self._with([position])._tail(upper, k), p)

        return first_integer(reached, start, low, high, p, position)


class ContinuousMixture(ScalarMixture, Continuous):
    def _between(
        self, upper: bool, p: Array, start: Array, low: Array, high: Array, position: Array
    ) -> Array:
        # The bracket may span many powers of ten, so x is unit · exp(y), or unit · sinh(y).
        in_logs = low >= 0
        low, start, high = np.clip([low, start, high], np.where(in_logs, 5e-324, -1e308), 1e308)
        unit = np.where((start > 1e-300) & (start < 1e300), start, 1.0)
        if not in_logs.all():
            spreads = [np.subtract(*x.interval(0.5)) for x in self._with([position]).components]
            least = reduce(np.fmin, map(np.abs, spreads))
            unit = np.where(
                in_logs, unit, np.fmax(np.maximum(-high, 1e-300), least).clip(max=1e300)
            )
        low, start, high = (
            np.where(in_logs, log_ratio(x, unit), np.arcsinh((x / unit).clip(-1e308, 1e308)))
            for x in (low, start, high)
        )

        def place(y: Array, k: Array) -> Array:
            return choose(in_logs[k], times_exp, lambda unit, y: unit * np.sinh(y), unit[k], y)

        def mismatch(y: Array, k: Array) -> tuple[Array, Array]:
            dist, x = self._with([position[k]]), place(y, k)
            tail, stretch = dist._tail(upper, x), np.where(in_logs[k], x, np.hypot(x, unit[k]))
            slope = np.exp(dist._log_density(x) + np.log(stretch) - np.log(tail))
            return np.log(p[k] / tail if upper else tail / p[k]), slope

        k, scale = np.arange(p.size), 1e-3 * np.clip(high - low, 1e-12, 1)
        # With a margin, Newton's method can reach a root that lies at an end of the bracket.
        bounds = low - 100 * scale, high + 100 * scale
        return place(solve_increasing(mismatch, start, scale, k, bounds=bounds), k)
