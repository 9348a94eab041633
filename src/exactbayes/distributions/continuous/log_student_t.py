"""The log-t distribution: a log-normal median whose spread is unknown too."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.base import Interval
from exactbayes.distributions.batch import named
from exactbayes.distributions.continuous.exponentiated import Exponentiated
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import POSITIVE, REAL, Domain
from exactbayes.numerics.roots import solve_increasing

# Less mass than this beside the pole is lost in the accuracy of a quantile.
_NEGLIGIBLE = 1e-12


@named
class LogStudentT(Exponentiated):
    """exp(Y) for Y ~ StudentT(df, loc=loc, scale=scale). It has no finite mean, and a pole at 0.

    >>> print(LogStudentT(5, scale=2).median())
    1.0
    """

    domains: ClassVar[dict[str, Domain]] = {"df": POSITIVE, "loc": REAL, "scale": POSITIVE}
    positional = 1
    _log_density_at_zero = np.inf
    df: Array
    loc: Array
    scale: Array

    def __init__(self, df: ArrayLike, *, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(df, loc, scale)

    @property
    def _logged(self) -> StudentT:
        return StudentT.unchecked(self.df, self.loc, self.scale)

    def _mean(self) -> Array:
        return np.full(self.batch_shape, np.inf)

    def _standard_deviation(self) -> Array:
        return self._mean()

    def _mode(self) -> Array:
        return np.zeros(self.batch_shape)

    def _densest(self, level: Array) -> list[Interval]:
        """Solved for the standard score of the upper end, which fixes the region's other ends."""
        df, scale, level = np.broadcast_arrays(self.df, self.scale, level)
        start = StudentT.unchecked(df, 0.0, 1.0)._quantile(False, level)
        peak = _turns(df, scale)[1]
        # The region takes in the peak, unless the pole alone holds the level above that height.
        least = np.where(_height(start, df, scale)[0] < _height(peak, df, scale)[0], peak, -np.inf)
        upper = solve_increasing(_excess_mass, start, np.ones(()), df, scale, level, least)
        pole, lower = _gap(upper, df, scale)
        is_whole = pole == lower
        is_split = ~is_whole & (_below(pole, df) > _NEGLIGIBLE)
        lower = np.where(is_whole, -np.inf, lower)
        first = np.where(is_split, -np.inf, lower), np.where(is_split, pole, upper)
        second = np.where(is_split, lower, np.nan), np.where(is_split, upper, np.nan)
        return [
            (np.exp(self.loc + scale * left), np.exp(self.loc + scale * right))
            for left, right in (first, second)
        ]


def _below(z: Array, df: Array) -> Array:
    return StudentT.unchecked(df, 0.0, 1.0)._tail(False, z)


def _height(z: Array, df: Array, scale: Array) -> tuple[Array, Array]:
    """The log density of X at a standard score, less a constant, and its derivative."""
    return -(df + 1) / 2 * np.log1p(z * z / df) - scale * z, -(df + 1) * z / (df + z * z) - scale


def _turns(df: Array, scale: Array) -> tuple[Array, Array]:
    """The density's trough and peak, or NaN if it only falls."""
    root = np.sqrt((df + 1) ** 2 - 4 * scale * scale * df)
    return -(df + 1 + root) / (2 * scale), -2 * scale * df / (df + 1 + root)


def _gap(upper: Array, df: Array, scale: Array) -> tuple[Array, Array]:
    """The ends of the dip below the density at `upper`; both are 0 where there is no such dip."""
    trough, peak = _turns(df, scale)
    height = _height(upper, df, scale)[0]
    dips = (upper > peak) & (_height(trough, df, scale)[0] < height)
    known = [np.broadcast_to(x, dips.shape)[dips] for x in (height, df, scale)]

    def crossing(turn: Array, direction: int, stop: Array) -> Array:
        """Where the density reaches that height, going left from a turning point."""

        def rise(
            z: Array, turn: Array, stop: Array, height: Array, *shape: Array
        ) -> tuple[Array, Array]:
            value, slope = _height(np.clip(z, stop, turn), *shape)
            return direction * (value - height), np.where(
                (z > stop) & (z < turn), direction * slope, np.nan
            )

        result, turn = np.zeros(dips.shape), turn[dips]
        result[dips] = solve_increasing(rise, turn - 1, np.ones(()), turn, stop[dips], *known)
        return result

    return crossing(trough, -1, np.full(dips.shape, -np.inf)), crossing(peak, 1, trough)


def _excess_mass(
    upper: Array, df: Array, scale: Array, level: Array, least: Array
) -> tuple[Array, Array]:
    pole, lower = _gap(upper, df, scale)
    outside = _below(-upper, df) + (_below(lower, df) - _below(pole, df))

    def gain(z: Array) -> Array:
        return np.exp(StudentT.unchecked(df, 0.0, 1.0)._log_density(z)) / _height(z, df, scale)[1]

    # To keep their densities equal, the ends move in inverse proportion to their slopes.
    derivative = (gain(upper) - gain(lower) + gain(pole)) * _height(upper, df, scale)[1]
    valid = upper > least
    return np.where(valid, (1 - level) - outside, -1.0), np.where(valid, derivative, np.nan)
