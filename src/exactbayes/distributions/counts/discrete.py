"""Distributions on 0, 1, 2, ... that have one peak or one trough."""

from abc import abstractmethod
from functools import partial

import numpy as np

from exactbayes.distributions.base import Counting, Interval
from exactbayes.errors import AccuracyError
from exactbayes.numerics.arrays import Array, Elementwise, choose, mend
from exactbayes.numerics.integer_sums import sum_outward
from exactbayes.numerics.roots import LARGEST_EXACT_INTEGER, first_integer

# Probabilities this close count as tied, so that rounding does not move a quantile by one.
TIE = 1e-13
# From this many values on, one distribution looks them up among its consecutive counts.
_FEWEST_TO_TABULATE = 256


def tail_reaches(upper: bool, tail: Array, p: Array) -> Array:
    """Whether a count with this tail is at or beyond the quantile at p, allowing for ties."""
    return tail <= p * (1 + TIE) if upper else tail >= p * (1 - TIE)


class SearchedCounts(Counting):
    """Quantiles and regions by search, from a mass function and its tails."""

    @abstractmethod
    def _log_mass(self, k: Array) -> Array:
        """The log mass inside the support, smooth between the integers."""

    @abstractmethod
    def _inner_tail(self, upper: bool, k: Array) -> Array:
        """`_tail` at an integer inside the support and below its top."""

    @abstractmethod
    def _rough_quantile(self, upper: bool, p: Array) -> Array:
        """Where the search for a quantile starts."""

    def _rough_run(self, level: Array) -> tuple[Array, Array]:
        """The middle and the length at which the search for a highest-density region starts."""
        tail = (1 - level) / 2
        length = self._rough_quantile(True, tail) - self._rough_quantile(False, tail) + 1
        return self._turning_point(), length

    def _has_trough(self) -> Array:
        return np.zeros(self.batch_shape, bool)

    def _turning_point(self) -> Array:
        """An integer on each side of which the mass is monotone."""
        return self._mode()

    def _log_density(self, x: Array) -> Array:
        possible = (x >= 0) & (x <= self._support()[1]) & (x == np.floor(x)) & (x < np.inf)
        return np.where(
            possible, self._once_each(self._log_mass, np.where(possible, x, 0.0)), -np.inf
        )

    def _once_each(self, function: Elementwise, k: Array) -> Array:
        """`function(k)` at whole numbers, from a table if one distribution meets them often."""
        if self.batch_shape or np.size(k) < _FEWEST_TO_TABULATE:
            return function(k)
        least, most = k.min(), k.max()
        if not max(-least, most) < LARGEST_EXACT_INTEGER or most - least > k.size / 2:
            return function(k)
        return function(np.arange(least, most + 1))[(k - least).astype(np.intp)]

    def _on_parts(self, function: Elementwise) -> Elementwise:
        """`function(part, *x)` as a function of (*x, *parameters), for solvers that subset."""
        count = len(self.domains)
        return lambda *x: function(self._with(x[-count:]), *x[:-count])

    def _tail(self, upper: bool, x: Array) -> Array:
        def at(k: Array) -> Array:
            return choose(
                (k >= 0) & (k < self._support()[1]),
                self._on_parts(lambda part, k: np.minimum(part._inner_tail(upper, k), 1)),
                self._on_parts(lambda part, k: np.where((k < 0) == upper, 1.0, 0.0)),
                *np.broadcast_arrays(k, *self.parameters.values()),
            )

        return self._once_each(at, np.floor(x))

    def _quantile(self, upper: bool, p: Array) -> Array:
        if self.batch_shape or p.size < _FEWEST_TO_TABULATE:
            return self._searched_quantile(upper, p)
        limits = np.clip([p.min(), p.max()], 1 / p.size, 1 - 1 / p.size)
        tabulated = (p >= limits[0]) & (p <= limits[1])
        if not tabulated.any():
            return self._searched_quantile(upper, p)
        first, last = np.sort(self._searched_quantile(upper, limits))
        k, tail = np.arange(first, min(last, first + p.size) + 1), np.minimum(p, 1 - p)
        steps = choose(
            (p > 0.5) != upper,
            lambda tail: np.searchsorted(-self._tail(True, k), -tail * (1 + TIE)),
            lambda tail: np.searchsorted(self._tail(False, k), tail * (1 - TIE)),
            tail,
        )
        missed = ~tabulated | (steps == k.size)
        return mend(first + steps, missed, partial(self._searched_quantile, upper), p)

    def _searched_quantile(self, upper: bool, p: Array) -> Array:
        def search(part: SearchedCounts, upper: bool, p: Array) -> Array:
            def reached(part: SearchedCounts, k: Array, p: Array) -> Array:
                return tail_reaches(upper, part._tail(upper, k), p)

            top = part._support()[1]
            found = first_integer(
                part._on_parts(reached),
                part._rough_quantile(upper, p),
                np.zeros(()),
                np.where(p > 0, top, 0.0),
                p,
                *part.parameters.values(),
            )
            return np.where(p > 0, found, top if upper else part._support()[0])

        return choose(
            p > 0.5,
            self._on_parts(lambda part, p: search(part, not upper, 1 - p)),
            self._on_parts(lambda part, p: search(part, upper, p)),
            p,
            *self.parameters.values(),
        )

    def _sum(self, term: Elementwise, start: Array, stop: Array) -> Array:
        """Σ term(log mass) from start to stop, between which the mass has no peak."""
        summand = self._on_parts(lambda part, k: term(part._log_mass(k)))
        return sum_outward(summand, start, stop, *self.parameters.values())

    def _entropy(self) -> Array:
        turn, top = self._turning_point(), self._support()[1]
        if np.isinf(top).any():
            top = np.maximum(self._quantile(True, np.full((), 1e-30)), turn + 1)
        if np.any(top > LARGEST_EXACT_INTEGER):
            raise AccuracyError(f"the entropy of {self!r} needs counts beyond 2**53.")
        return self._entropy_up_to(top)

    def _entropy_up_to(self, top: Array) -> Array:
        def term(log_mass: Array) -> Array:
            return -np.exp(log_mass) * log_mass

        turn = self._turning_point()
        above = np.where(turn < top, self._sum(term, np.minimum(turn + 1, top), top), 0)
        return self._sum(term, turn, 0 * turn) + above

    def _densest(self, level: Array) -> list[Interval]:
        shape = np.broadcast_shapes(self.batch_shape, level.shape)
        top = np.broadcast_to(self._support()[1], shape)
        trough = self._has_trough()
        # With a trough, the region is what is left of the support when the lightest run is removed.
        middle, guess = self._rough_run(level)
        length = self._map(type(self)._run_length, level, middle, guess)
        start = self._map(type(self)._run_start, length, middle)
        stop = start + length - 1
        has_left, has_right = start > 0, stop < top
        whole, both = length == 0, has_left & has_right & (length > 0)
        lower = np.where(trough, np.where(has_left | whole, 0, stop + 1), start)
        upper = np.where(trough, np.where(has_left & ~whole, start - 1, top), stop)
        second = [np.where(trough & both, end, np.nan) for end in (stop + 1, top)]
        return [(lower, upper), (second[0], second[1])]

    def _run_start(self, length: Array, middle: Array) -> Array:
        """Where the heaviest run of `length` counts starts; with a trough, the lightest."""

        def settled(part: SearchedCounts, start: Array, length: Array) -> Array:
            gain = part._log_mass(start + length) - part._log_mass(start)
            return np.where(part._has_trough(), -gain, gain) <= TIE

        turn = self._turning_point()
        last = np.minimum(turn, self._support()[1] + 1 - length)
        first = np.minimum(np.maximum(turn - length + 1, 0), last)
        test = self._on_parts(settled)
        return first_integer(
            test, middle - length / 2, first, last, length, *self.parameters.values()
        )

    def _run_length(self, level: Array, middle: Array, guess: Array) -> Array:
        def too_long_or_enough(
            part: SearchedCounts, length: Array, level: Array, middle: Array
        ) -> Array:
            start = part._run_start(length, middle)
            outside = part._tail(False, start - 1) + part._tail(True, start + length - 1)
            enough = outside <= (1 - level) * (1 + TIE)
            return np.where(part._has_trough(), outside < level * (1 - TIE), enough)

        length = first_integer(
            self._on_parts(too_long_or_enough),
            guess,
            np.ones(()),
            self._support()[1] + 1,
            level,
            middle,
            *self.parameters.values(),
        )
        return length - self._has_trough()
