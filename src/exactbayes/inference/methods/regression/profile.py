"""The extra unknown of a regression, scanned from end to end.

At each value s the coefficients have one peak, and Laplace's method gives their integral m(s)
(Tierney and Kadane, 1986). The scan finds every mode of m, its slopes far out say whether the mass
and the moments are finite, and the peaks along it become a mixture of normals that follows the
funnel which a scale makes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.regression.peaks import Peak, Surface
from exactbayes.integration.importance.normals import Normals
from exactbayes.numerics.arrays import Array

# In the log of the scale: how far the scan goes, and how far in steps that no mode can lie between.
_FAR, _NEAR = 45.0, 16.0
# Toward a small scale the likelihood falls ever faster, so the scan may end this far down.
_SPENT = 200.0
# How far below its peak the mixture follows m, and m times a moment's growth.
_DEPTH, _MOMENT_DEPTH = 18.0, 9.0
# A tail must fall by this much for each unit of the log scale, or its mass is infinite.
_LEAST_FALL = 2e-3
_MOST_NODES = 500
# A normal's standard deviation in s, as a multiple of the distance to the next. Their sum is then
# smooth to 1e-3.
_OVERLAP = 0.65


@dataclass(frozen=True, eq=False)
class Profile:
    surface: Surface
    # In order of s.
    peaks: list[Peak]
    # Whether the scan reached far out on each side, and did not end where nothing was left.
    is_far: tuple[bool, bool]

    @classmethod
    def scanned(cls, surface: Surface, start: Peak, is_unimodal: bool, is_exact_fit: bool) -> Self:
        own, axis = surface.likelihood, surface.axes[-1]
        single = surface.priors.singles.get(surface.width)
        marks = np.empty(0) if single is None else axis.position(single.landmarks)
        peaks, is_far, unit = [start], [True, True], 1 / abs(own.power)
        for side, sign in enumerate((-1, 1)):
            is_narrowing = sign * own.stretch < 0
            last, step, gone = start, 0.3, 0.0
            ahead = np.sort(sign * (marks[np.isfinite(marks)] - start.point[-1]) / unit)
            ahead = ahead[ahead < 4 * _FAR]
            reach = (_NEAR if is_narrowing and is_exact_fit else _FAR) + ahead.max(initial=0)
            while gone < reach:
                gone = min(gone + step, ahead[ahead > gone + 1e-3].min(initial=np.inf))
                peak = _moved(surface, last, start.point[-1] + sign * gone * unit)
                peaks.append(peak)
                top = max(x.log_mass for x in peaks)
                is_spent = peak.log_mass < min(top - _SPENT, last.log_mass)
                # Under a tilt, one peak that runs off shows that the moment is infinite.
                is_over = peak.log_mass == -np.inf or (
                    not peak.is_found and surface.tilt.any() and peak.log_mass > top
                )
                if is_over or (is_spent and (is_narrowing or not peak.is_found)):
                    is_far[side] = False
                    break
                is_careful = (
                    not is_unimodal
                    and gone < _NEAR
                    and peak.log_mass > top - 30 * own.total_weight - 1e3
                )
                last, step = peak, min(1.7 * step, 1.0 if is_careful or is_narrowing else 12.0)
            is_far[side] &= not (is_narrowing and is_exact_fit)
        return cls(surface, sorted(peaks, key=lambda x: x.point[-1]), (is_far[0], is_far[1]))

    @cached_property
    def _s(self) -> Array:
        return np.array([x.point[-1] for x in self.peaks])

    @cached_property
    def _log(self) -> Array:
        return np.array([x.log_mass for x in self.peaks])

    @property
    def best(self) -> Peak:
        return self.peaks[self._log.argmax()]

    @cached_property
    def coefficients(self) -> Array:
        return self.surface.coefficients(np.array([x.point for x in self.peaks]).T)

    @cached_property
    def log_sizes(self) -> Array:
        """How large each coefficient is, as (coefficient, node)."""
        size, points = self.surface.width, np.array([x.point for x in self.peaks]).T
        sd = np.vstack([np.linalg.norm([x.root for x in self.peaks], axis=2).T, 0 * self._s])
        middle = self.coefficients[:size, [self._log.argmax()]]
        ends = (self.surface.coefficients(points + x * sd)[:size] - middle for x in (-1, 1))
        return np.log(np.hypot(*ends))

    def open_side(self, growth: Array = 0.0) -> int | None:
        """A side on which m times exp(growth) has infinite mass: 0 for the low one."""
        log, power = self._log + growth, abs(self.surface.likelihood.power)
        for side, (inner, outer) in enumerate(((1, 0), (-2, -1))):
            fall = (log[inner] - log[outer]) / (power * abs(self._s[inner] - self._s[outer]))
            if self.is_far[side] and not fall > _LEAST_FALL:
                return side
        return None

    @property
    def is_lost(self) -> bool:
        """Whether the coefficients ran off at some s, and so have no peak there."""
        runs_off = (not x.is_found and x.log_mass > self._log.max() - _SPENT for x in self.peaks)
        return any(runs_off)

    @cached_property
    def _height(self) -> Array:
        """It is positive where the mass, or a moment that is finite, has a part worth counting."""
        heights = [self._log - self._log.max() + _DEPTH]
        for growth in (
            self.log_sizes.max(axis=0),
            *[self.coefficients[-1]] * self.surface.axes[-1].is_logged,
        ):
            if order := next((k for k in (2, 1) if self.open_side(k * growth) is None), 0):
                log = np.nan_to_num(self._log + order * growth, nan=-np.inf, neginf=-np.inf)
                heights.append(log - log.max() + _MOMENT_DEPTH)
        return np.max(heights, axis=0)

    def refined(self, is_unimodal: bool) -> "Profile":
        """With nodes enough to interpolate between, wherever there may be mass."""
        found, own = self, self.surface.likelihood
        while (k := found._coarse(0.0 if is_unimodal else own.total_weight * own.power**2)).size:
            if len(found.peaks) > _MOST_NODES:
                raise self._refusal()
            pairs = ((found.peaks[j], found.peaks[j + 1]) for j in k)
            added = [_between(self.surface, *pair) for pair in pairs]
            peaks = sorted(found.peaks + added, key=lambda x: x.point[-1])
            found = Profile(self.surface, peaks, self.is_far)
        return found

    def _refusal(self) -> AccuracyError:
        return AccuracyError(
            f"the posterior of {self.surface.axes[-1].name} could not be followed: the rows say "
            "too little, or its prior is too rough. Use smooth, proper priors, or add rows."
        )

    def _coarse(self, curvature: float) -> Array:
        """The steps that may hold mass and are too long. Between nodes, m bends by `curvature`."""
        steps, log = np.diff(self._s), np.maximum(self._log, self._log.max() - 1e30)
        slopes = np.diff(log) / steps
        bends = np.pad(np.abs(np.diff(slopes)) * 2 / (steps[1:] + steps[:-1]), 1)
        is_top = np.pad((slopes[:-1] > 0) & (slopes[1:] <= 0), 1)
        height = np.maximum(self._height[1:], self._height[:-1])
        power = abs(self.surface.likelihood.power)
        may_hide = (
            (height + curvature * steps**2 / 4 > 0)
            & (steps * power < 1.1)
            & (curvature * steps**2 > 2)
        )
        is_rough = np.maximum(bends[1:], bends[:-1]) * steps**2 > 3
        is_long = (height > 0) & (steps * power > 1.5)
        is_wanted = (height > 0) | is_top[1:] | is_top[:-1]
        is_coarse = is_long | (is_wanted & is_rough) | (may_hide & (height <= 0))
        return np.flatnonzero(is_coarse & (steps > 1e-9 * (1 + np.abs(self._s[1:]))))

    def normals(self, rounds: int) -> list[Normals]:
        """For each stretch that has mass. Their shares are masses, beside that of the best node."""
        is_held = np.convolve(self._height > 0, np.ones(3), "same") > 0
        is_held &= self._log > -np.inf
        cuts = np.flatnonzero(np.diff(is_held, prepend=False, append=False))
        stretches = [
            self.peaks[a:b] for a, b in zip(cuts[::2], cuts[1::2], strict=True) if b > a + 1
        ]
        if not stretches or not all(x.is_found for run in stretches for x in run[1:-1]):
            raise self._refusal()
        return [self._along(x, rounds) for x in stretches]

    def _along(self, peaks: list[Peak], rounds: int) -> Normals:
        size, top = self.surface.width, self._log.max()
        peaks = [self.surface.averaged(x, rounds) if x.log_mass > top - 8 else x for x in peaks]
        points, roots = np.array([x.point for x in peaks]), np.array([x.root for x in peaks])
        s, log = points[:, -1], CubicSpline(points[:, -1], [x.log_mass - top for x in peaks])
        volumes = np.log(np.einsum("kii->ki", roots)).mean(axis=1)
        mean, volume = CubicSpline(s, points[:, :size]), PchipInterpolator(s, volumes)
        shape = PchipInterpolator(s, roots * np.exp(-volumes)[:, None, None])

        # Normals are close where m bends or falls fast, or the coefficients' spread changes.
        fine = np.interp(np.linspace(0, s.size - 1, 8 * s.size), np.arange(s.size), s)
        power = abs(self.surface.likelihood.power)
        rate = np.sqrt(
            2.2 * np.abs(log(fine, 2))
            + 0.3 * log(fine, 1) ** 2
            + 5 * size * volume(fine, 1) ** 2
            + 2 * power**2
        )
        count = np.r_[0, np.cumsum(np.diff(fine) * (rate[1:] + rate[:-1]) / 2)]
        places = np.interp(np.linspace(0, count[-1], int(count[-1]) + 2), count, fine)
        spacing = np.gradient(places)
        sd, wanted = _OVERLAP * spacing, np.exp(np.maximum(log(places), -600))
        # Richardson–Lucy steps undo the blur that the normals' own widths add.
        kernel = np.exp(-(((places[:, None] - places) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        share = wanted * spacing
        for _ in range(8):
            share = share * ((wanted / (kernel @ share)) @ kernel) / kernel.sum(axis=0)
        root = np.zeros((places.size, size + 1, size + 1))
        root[:, :size, :size] = shape(places) * np.exp(volume(places))[:, None, None]
        root[:, :size, size], root[:, size, size] = mean(places, 1) * sd[:, None], sd
        return Normals(share, np.column_stack([mean(places), places]), root)


def _moved(surface: Surface, peak: Peak, s: float) -> Peak:
    """From a peak at another s. Toward a smaller scale, its spread shrinks."""
    shrinking = min(np.exp(surface.likelihood.stretch * (s - peak.point[-1])), 1.0)
    return surface.peak(np.append(peak.point[:-1], s), peak.root * shrinking)


def _between(surface: Surface, one: Peak, other: Peak) -> Peak:
    better = max(one, other, key=lambda x: x.log_mass)
    middle = (one.point + other.point) / 2
    is_short = one.is_found and other.is_found and abs(one.point[-1] - other.point[-1]) < 0.5
    return surface.peak(middle, better.root) if is_short else _moved(surface, better, middle[-1])
