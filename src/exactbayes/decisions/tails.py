"""Where each arm's mass lies, and its tails anywhere, even closer to an end than floats reach."""

import numpy as np

from exactbayes.decisions.arms import Arms
from exactbayes.decisions.panels import uncertified
from exactbayes.decisions.scales import Points, position
from exactbayes.integration.transforms import Transform
from exactbayes.numerics.arrays import Array

# Panels start from these quantiles. Beyond the last tail there is nothing that a float could hold.
_TAILS, _LAST_TAIL = (1e-15, 1e-9, 2e-3), 1e-290
_SMALLEST_GAP = 1e-290
# Within this share of an end's size, rounding a value changes its distance from the end.
_NEAR_END = 1e-6
_GREATEST_ROUNDING = 1e-3


class Profiles:
    """Arrays have an entry for each arm, filled in for those in `used`."""

    def __init__(self, arms: Arms, used: Array) -> None:
        self.arms, used = arms, np.unique(used)
        self.marks = np.full((arms.count, 2 * len(_TAILS) + 3), np.nan)
        self.marks[used] = np.column_stack(
            [
                arms.reach(False, used, _LAST_TAIL),
                arms.quantiles(False, used, (*_TAILS, 0.5)),
                arms.quantiles(True, used, _TAILS[::-1]),
                arms.reach(True, used, _LAST_TAIL),
            ]
        )
        self.median = self.marks[:, len(_TAILS) + 1]
        self.width = (self.marks[:, -4] - self.marks[:, 3]) / 6
        # The relative error in a tail that comes from rounding its argument.
        reach = np.minimum(self.marks[:, -3] - self.marks[:, 2], 1e300)
        self.rounding = 24 * np.spacing(np.abs(self.median)) / reach
        if not np.all(self.rounding[used] < _GREATEST_ROUNDING):
            raise uncertified()
        self._ends = (arms.lower, arms.upper)
        self._powers = np.zeros((2, arms.count))
        for upper, end in enumerate(self._ends):
            near = used[np.isfinite(end[used])]
            gaps = _least_gap(end[near])[:, None] * np.array([1, 16])
            tails = arms.tail(bool(upper), near, end[near, None] + (-gaps if upper else gaps))
            power = np.log(tails[:, 1] / tails[:, 0]) / np.log(16)
            self._powers[upper, near] = np.where(tails[:, 0] > 1e-300, power, 0)

    def scale(self, rows: Array) -> Transform:
        """One for each line of arms, shaped to broadcast against a line of values."""
        lower, upper = self.arms.lower[rows].min(axis=1), self.arms.upper[rows].max(axis=1)
        narrowest = rows[np.arange(len(rows)), np.argmin(self.width[rows], axis=1)]
        centre, width = self.median[narrowest], np.minimum(self.width[narrowest], 1e100)
        return Transform(*(x[:, None] for x in (lower, upper, centre, 8 * width)))

    def positions(self, scale: Transform, rows: Array) -> Array:
        """The marks of each line of arms on its scale. One that fell on an end moves inside."""
        wide = Transform(*(x[..., None] for x in scale))
        z = position(wide, self.marks[rows])
        log_span = np.nan_to_num(np.log(wide.high - wide.low), posinf=0)
        limits = [
            np.where(np.isfinite(end), np.log(_least_gap(end)) - log_span, -np.inf)
            for end in (wide.low, wide.high)
        ]
        z = np.clip(z, limits[0], -limits[1])
        beyond = 50 / np.where(self._powers > 0, self._powers, np.inf)[:, rows]
        z[..., 0] -= np.where(z[..., 0] <= limits[0][..., 0], beyond[0], 0)
        z[..., -1] += np.where(z[..., -1] >= -limits[1][..., 0], beyond[1], 0)
        # A pole at an end of one arm's own support must be inside, however z rounds.
        z[..., [0, -1]] += np.array([-1e-12, 1e-12]) * (1 + np.abs(z[..., [0, -1]]))
        return z

    def tails(self, arms: Array, at: Points) -> tuple[Array, Array]:
        """P(X ≤ x) and P(X > x). Near an end a power law makes up for the rounding of x."""
        arms, x = np.broadcast_arrays(arms, at.x)
        x, corrections = x.copy(), []
        for upper, (end, log_gap) in enumerate((at[1:3], at[3:5])):
            zone = np.log(np.abs(end) * _NEAR_END + _SMALLEST_GAP)
            near = (log_gap < zone) & (self._ends[upper][arms] == end) & np.isfinite(end)
            if near.any():
                end, log_gap = (np.broadcast_to(y, x.shape)[near] for y in (end, log_gap))
                gap = np.maximum(np.exp(log_gap), _least_gap(end))
                x[near] = end - gap if upper else end + gap
                shortfall = log_gap - np.log(np.abs(x[near] - end))
                power = self._powers[upper, arms[near]]
                corrections.append((upper, near, power * shortfall))
        small, right = np.zeros(x.shape), x > self.median[arms]
        possible = (x >= self.marks[arms, 0]) & (x <= self.marks[arms, -1])
        for side in (False, True):
            own = possible & (right == side)
            small[own] = self.arms.tail(side, arms[own], x[own])
        tails = np.where(right, 1 - small, small), np.where(right, small, 1 - small)
        for upper, near, log_factor in corrections:
            outer, inner = tails[upper], tails[1 - upper]
            # The power law describes the end only while the tail is a small part of the mass.
            log_factor = np.where((inner[near] > 1e-6) | (log_factor < 0), log_factor, 0)
            inner[near] -= outer[near] * np.expm1(log_factor)
            outer[near] *= np.exp(log_factor)
        return tails


def _least_gap(end: Array) -> Array:
    return np.maximum(np.spacing(np.abs(end)), _SMALLEST_GAP)
