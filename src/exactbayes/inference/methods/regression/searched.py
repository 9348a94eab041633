"""One group's posterior of three unknowns, whatever its formula.

Branch and bound finds all of its mass, as far as floats can follow it. A ridge that never ends may
lie too low for that to see, so the peak of the other two unknowns is also followed far out along
each axis, and the slope of Laplace's approximation there says whether mass and moments are finite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from exactbayes.display.progress import reporting
from exactbayes.errors import AccuracyError, listed
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.inference.methods.regression.formula_density import FormulaDensity
from exactbayes.inference.methods.regression.target import Target
from exactbayes.integration.importance.boxes import Map, covering, mapped
from exactbayes.integration.importance.climbing import Held, peak_from
from exactbayes.integration.importance.normals import Normals
from exactbayes.numerics.arrays import Array

# How far the search goes: in an unknown, in its log, and past a bound in the axis's own units.
_REACH, _LOG_REACH, _BOUND_REACH = 1e30, 60.0, 34.0
# How far a ridge is followed, in standard deviations, or in the log.
_FAR, _LOG_FAR = 1e13, 40.0
# Below this, rounding hides where the ridge goes, and it is falling faster than any power.
_SPENT = 1e7
# A peak narrower than this share of its place is too few floats wide to follow further.
_FINEST = 1e-10
# A peak is on the edge of the support if that is within this share of its place.
_CLEAR = 1e-6
# A tail must fall by this much as its distance is multiplied by e, or its mass is infinite.
_LEAST_FALL = 0.02
# With more than this share of the mass in the outer tenth of the search, that has not held it all.
_OUTER_MASS = 1e-6


class _Ridge(NamedTuple):
    """Its last two nodes."""

    # As (axis, node).
    coefficients: Array
    # Of the mass for each unit of the log of the distance, or of a log itself.
    log_mass: Array
    step: float
    # Whether its last peak is clear of the support's edge, where Laplace's method fails.
    is_smooth: bool

    def falls(self, growth: Array = 0.0) -> bool:
        return bool(-np.diff(self.log_mass + growth)[0] > _LEAST_FALL * self.step)


@dataclass(frozen=True, eq=False)
class SearchedTarget(Target):
    whole: FormulaDensity
    log_constant = 0.0

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.whole.axes

    @property
    def density(self) -> FormulaDensity:
        return self.whole

    @cached_property
    def _domain(self) -> Array:
        """The low corner, the high one, the origin and the unit."""
        found = []
        for axis in self.axes:
            reach, ends = _LOG_REACH if axis.is_logged else _REACH, np.array(axis.ends)
            sides = np.array([-1.0, 1.0])
            corners = np.where(
                np.isinf(ends), sides * reach, ends + sides * _BOUND_REACH * axis.unit
            )
            unit = 4 * axis.unit if np.isfinite(ends).any() or axis.is_logged else 1.0
            found.append([*corners, np.clip(0, *ends), unit])
        return np.transpose(found)

    @cached_property
    def _map(self) -> Map:
        with np.errstate(all="ignore"), reporting("searching for every mode"):
            return mapped(self.whole.centred, *self._domain)

    def _refusal(self, why: str) -> AccuracyError:
        names = listed([str(Name(x.name)) for x in self.axes])
        return AccuracyError(
            f"the posterior of {names} cannot be certified: {why}. Give each unknown a prior that "
            "rules out extreme values, as Uniform(0, 10) or HalfNormal(5) does, or use MCMC, as in "
            "PyMC, NumPyro or Stan."
        )

    @cached_property
    @np.errstate(all="ignore")
    def _ridges(self) -> dict[tuple[int, int], _Ridge]:
        """By axis and side, wherever the range has no end and the ridge could be followed."""
        _, peak, root = max(self._map.peaks, key=lambda x: x[0])
        (peak,), (root,) = self.whole.centred.uncentred(peak[None], root[None])
        sides = [
            (k, sign) for k in range(3) for sign in (-1, 1) if np.isinf(self.axes[k].ends[sign > 0])
        ]
        found = {side: self._followed(peak, root, *side) for side in sides}
        return {side: x for side, x in found.items() if x is not None}

    def _followed(self, peak: Array, root: Array, k: int, sign: int) -> _Ridge | None:
        others, is_logged = np.arange(3) != k, self.axes[k].is_logged
        lower = np.linalg.qr(np.vstack([root[k], root[others]]).T).R.T
        sd, own, slope = abs(lower[0, 0]), lower[1:, 1:], sign * lower[1:, 0] / lower[0, 0]
        point, gone, nodes = peak[others], 0.0, []
        while gone < (_LOG_FAR if is_logged else _FAR * sd):
            step = (
                min(max(2 * gone, 2 * sd), 6.0)
                if is_logged
                else max(gone * (3 if gone < 1e3 * sd else 99), 2 * sd)
            )
            held = Held(self.whole, k, peak[k] + sign * (gone + step))
            # The others may stay, go on as they did, or grow with the distance as a scale does.
            growth = np.log1p(step / max(gone, sd)) if not is_logged else step
            moves = [
                (0.0, x * step, growth * is_log)
                for x, is_log in zip(
                    slope, [x.is_logged for x in self.axes if x is not self.axes[k]], strict=True
                )
            ]
            starts = point[:, None] + np.reshape(np.meshgrid(*moves), (2, -1))
            start = starts[:, held.log(starts).argmax()]
            if (found := peak_from(held, start, own, [])) is None:
                return None
            slope, gone = (found[1] - point) / step, gone + step
            log_mass, point, own = found
            distance = gone if is_logged else np.log(gone)
            nodes.append(
                (np.insert(point, k, held.place), log_mass + distance * (not is_logged), distance)
            )
            is_blurred = np.any(np.linalg.norm(own, axis=1) < _FINEST * np.abs(point))
            if nodes[1:] and (is_blurred or log_mass < nodes[0][1] - _SPENT):
                break
        if not nodes[1:]:
            return None
        points, logs, distances = map(np.array, zip(*nodes[-2:], strict=True))
        beside = point[:, None] * (1 + _CLEAR * np.array([[1, -1, 0, 0], [0, 0, 1, -1]]))
        step, is_smooth = float(np.diff(distances)[0]), bool(np.all(held.log(beside) > -np.inf))
        return _Ridge(self.whole.coefficients(points.T), logs, step, is_smooth)

    def _toward(self, k: int, sign: int) -> str:
        return f"as {Name(self.axes[k].name)} goes to {self.axes[k].support[sign > 0]:g}"

    @cached_property
    @np.errstate(all="ignore")
    def reason(self) -> str | None:
        found = self._map
        if not found.peaks:
            if found.is_closed and not self.whole.design:
                return "it has no mass, since the prior allows no value that the rows allow"
            raise self._refusal(
                "no value was found that the prior and the rows both allow"
                + ", as when the rows cannot tell the unknowns apart" * bool(self.whole.design)
            )
        ridges = (x for x in self._ridges.items() if x[0][0] not in self.whole.closed_axes)
        endless = {side: x.is_smooth for side, x in ridges if not x.falls()}
        for side in sorted(endless, key=endless.__getitem__, reverse=True):
            if endless[side]:
                return f"its mass is infinite {self._toward(*side)}"
            raise self._refusal(f"its mass may be infinite {self._toward(*side)}")
        if not found.is_closed or not found.log_density.size:
            raise self._refusal("the search for every mode did not end")
        low, high, origin, _ = self._domain[..., None]
        shares = np.exp(found.log_masses - logsumexp(found.log_masses))
        for sign, end in ((-1, low), (1, high)):
            reach = np.where(np.abs(end) == _REACH, _REACH**0.9, 0.8 * np.abs(end - origin))
            if (outer := (sign * (found.points - origin) > reach) @ shares).max() > _OUTER_MASS:
                raise self._refusal(
                    f"its mass may be infinite {self._toward(int(outer.argmax()), sign)}"
                )
        return None

    @cached_property
    def anchors(self) -> Normals:
        with np.errstate(all="ignore"):
            if (found := covering(self.whole.centred, self._map)) is None:
                raise self._refusal("it has too many modes, or too twisted a shape")
        return Normals(found.share, *self.whole.centred.uncentred(found.mean, found.root))

    @property
    def is_rough(self) -> bool:
        return any(x.size for x in self.whole.steps)

    def normals(self) -> list[Normals]:
        return [self.anchors]

    def _all_fall(self, growth: Callable[[Array], Array]) -> bool:
        return all(x.falls(growth(x.coefficients)) for x in self._ridges.values())

    def has_power(self, axis: int, order: float, sign: int) -> bool | None:
        ridge = self._ridges.get((axis, sign))
        if ridge is None or self.axes[axis].is_logged:
            return True
        size = np.abs(ridge.coefficients[axis]) + self.axes[axis].unit
        return ridge.falls(order * np.log(size)) or (False if ridge.is_smooth else None)

    def has_exponential(self, tilt: Array) -> bool | None:
        if not self._all_fall(lambda x: tilt @ x):
            return False
        # By Hölder's inequality, from the axes one at a time.
        each = np.diag(tilt) * np.count_nonzero(tilt)
        return all(self._all_fall(row.__matmul__) for row in each) or None
