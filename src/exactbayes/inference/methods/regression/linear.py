"""One group's regression: whether its posterior is proper, which moments it has, and its modes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from exactbayes.errors import AccuracyError, listed
from exactbayes.families.forms import Form
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.regression import cells
from exactbayes.inference.methods.regression.axes import Axis
from exactbayes.inference.methods.regression.likelihood import Likelihood
from exactbayes.inference.methods.regression.peaks import Peak, Surface
from exactbayes.inference.methods.regression.priors import Priors
from exactbayes.inference.methods.regression.profile import Profile
from exactbayes.inference.methods.regression.ridges import ridges
from exactbayes.inference.methods.regression.separation import Cone, cone, null_space
from exactbayes.inference.methods.regression.target import Target
from exactbayes.integration.importance.normals import Normals, joined
from exactbayes.integration.importance.sample import DEAR
from exactbayes.numerics.arrays import Array

# A mean that only just diverges, as whole counts often make it, shows under a slightly larger tilt.
_TILT_MARGIN = 1.002
_MOST_MODES, _MOST_CONES = 6, 600
# A mode with less than exp(−this) of the largest one's mass is left out.
_NEGLIGIBLE = 20.0
# The squared error of a normal at the mode is about width³ / rows. Below this, it is left as it is.
_ALREADY_NORMAL = 2e-3
# An Edgeworth series whose cubic term has a greater variance than this is no better than a normal.
_LARGEST_SKEW = 0.5
# Newton steps toward the nearest normal. Many rows do not spare them, since events may be few.
_ROUNDS = 4
_HIGHEST_MOMENT = 2
# With many rows, the first Newton steps and the skewness use one in this many.
_THINNING = 16
_FEW_COUNTS = "too few counts are above 0"


@dataclass(frozen=True, eq=False)
class LinearTarget(Target):
    form: Form
    likelihood: Likelihood
    priors: Priors
    # Each coefficient's column, for messages.
    columns: Mapping[str, str]
    tilt: Array
    untilted: "LinearTarget | None" = None

    @property
    def _width(self) -> int:
        return self.likelihood.width

    @property
    def log_constant(self) -> float:
        return self.likelihood.rows.constant

    @cached_property
    def _tails(self) -> Array:
        """Each coefficient's ν on each side. Priors that are tied together are normal."""
        singles = self.priors.singles
        return np.array(
            [singles[k].tails if k in singles else (np.inf,) * 2 for k in range(self._width)]
        )

    # Propriety.

    def _constraints(self, has_scale: bool) -> tuple[Array, Array]:
        """E and A, such that the likelihood never falls along d if E d = 0 and A d ≤ 0.

        With `has_scale`, d is the coefficients divided by the scale, and then 1 / scale.
        """
        size, own = self._width + has_scale, self.likelihood
        both, one = [np.empty((0, size))], [np.empty((0, size))]
        for piece in own.rows.pieces:
            rows = own.original(piece)[:, :size]
            is_interval = has_scale and piece.is_two_sided and piece.cell is not cells.late_density
            if piece.gap is not None and is_interval:
                gap = np.outer(piece.gap, np.arange(size) == self._width)
                one += [rows - gap, -rows - gap]
            else:
                (both if piece.is_two_sided else one).append(rows)
        equalities, inequalities = np.vstack(both), np.vstack(one)
        lengths = np.hypot(*(np.linalg.norm(x, axis=0) for x in (equalities, inequalities)))
        lengths[lengths == 0] = 1
        equalities /= lengths
        inequalities /= lengths
        return equalities, inequalities

    def _cone(self, free: Array, *extra: Array) -> Cone:
        """Among the coefficients that are `free`, on the sides where their priors let them be."""
        equalities, inequalities = self._plain_constraints
        closed = [
            sign * np.eye(self._width)[np.isinf(side)]
            for sign, side in zip((-1, 1), self._tails.T, strict=True)
        ]
        rows = np.vstack([inequalities, *closed, *extra])
        found = cone(equalities[:, free], rows if free.all() else rows[:, free])
        span = np.zeros((self._width, found.dimensions))
        span[free] = found.span
        return found._replace(span=span)

    @cached_property
    def _plain_constraints(self) -> tuple[Array, Array]:
        return self._constraints(False)

    @cached_property
    def _whole_cone(self) -> Cone:
        if self.untilted is not None:
            return self.untilted._whole_cone
        free = np.isfinite(self._tails).any(axis=1)
        if self.likelihood.has_jeffreys or not free.any():
            return Cone(np.zeros((self._width, 0)), np.zeros(0, bool))
        found = self._cone(free)
        if not found.dimensions:
            del vars(self)["_plain_constraints"]
        return found

    def _thick_cones(self, order: float) -> Iterator[tuple[Array, Cone]]:
        """Those along which |ξ|^order has an infinite mean, with the coefficients that are free.

        Within a cone of D dimensions, the mass beyond a distance R is R^(D − Σ(ν + 1)), where the
        sum is over the coefficients that move (compare Ghosh, Li and Mitra, 2018).
        """
        index, moves = self._tails.min(axis=1), self._whole_cone.moves
        flat, heavy = moves & (index <= -1), np.flatnonzero(moves & (index > -1))
        tried = 0
        for count in range(heavy.size + 1):
            if np.sort(index[heavy])[:count].sum() - flat.sum() > order:
                return
            for chosen in map(list, combinations(heavy, count)):
                if (tried := tried + 1) > _MOST_CONES:
                    raise AccuracyError(
                        "the rows are separated, and under so many heavy-tailed priors the "
                        "posterior's tails cannot be told. Use normal priors."
                    )
                free = flat | np.isin(np.arange(self._width), chosen)
                found = self._cone(free) if free.any() else None
                if (
                    found
                    and found.dimensions
                    and (index[found.moves] + 1).sum() - found.dimensions <= order
                ):
                    yield free, found

    @cached_property
    def _cones_without_moments(self) -> list[tuple[Array, Cone]]:
        return list(self._thick_cones(_HIGHEST_MOMENT))

    def _named(self, moves: Array) -> tuple[str, str]:
        moving = [name for name, x in zip(self.form.coefficients, moves, strict=True) if x]
        names = [name for name in self.columns if name in moving]
        columns = list(dict.fromkeys(self.columns[x] for x in names))
        return listed([str(Name(x)) for x in names]), listed(columns)

    def _collinear(self, free: Array) -> str | None:
        span = null_space((self.likelihood.design / self.likelihood.lengths)[:, free])
        if not span.size:
            return None
        moves = np.zeros(self._width, bool)
        moves[free] = Cone(span, np.zeros(0)).moves
        names, columns = self._named(moves)
        if self.likelihood.total_weight == 0:
            return "there are no rows"
        if moves.sum() == 1:
            return f"{columns} is 0 in every row that counts, so the rows say nothing of {names}"
        return f"the columns {columns} are collinear, so the rows cannot tell {names} apart"

    def _separated(self, found: Cone) -> str:
        names, columns = self._named(found.moves)
        runs_off = f"so {names} can run off to infinity at no cost in likelihood"
        if self.form.kind == "binomial":
            return f"the successes and failures are separated by {columns}, {runs_off}"
        picked = f"the rows that are picked out by {columns}"
        if self.form.kind == "location-scale":
            return f"{picked} have no events, or are all censored on one side, {runs_off}"
        return f"{picked} have no events, {runs_off}"

    @cached_property
    def _exact_fit(self) -> int | None:
        """If a scale of 0 fits every row, how many equations that puts on the coefficients."""
        if self.untilted is not None:
            return self.untilted._exact_fit
        if not self.likelihood.stretch or not self.likelihood.rows.pieces:
            return None
        equalities, inequalities = self._constraints(True)
        found = cone(equalities, np.vstack([inequalities, -np.eye(self._width + 1)[-1]]))
        return self._width + 1 - found.dimensions if found.is_strict[-1] else None

    @cached_property
    @np.errstate(all="ignore")
    def reason(self) -> str | None:
        singles = self.priors.singles
        for k in range(self._width):
            if k in singles and (end := singles[k].infinite_end) is not None:
                return f"the prior of {Name(self.form.names[k])} has infinite mass beside {end:g}"
        is_flat = (self._tails <= 0).all(axis=1) | self.likelihood.has_jeffreys
        if is_flat.any() and (collinear := self._collinear(is_flat)):
            return collinear
        if (thick := next(self._thick_cones(0), None)) is not None:
            return self._separated(thick[1])
        return self._reason_in_extra() if self.form.extra else self._reason_in_peak()

    def _reason_in_peak(self) -> str | None:
        if self._modes[0].is_found:
            return None
        if any(x.is_logged and x.tails[1] <= 0 for x in self.priors.singles.values()):
            return "the prior rises faster than the likelihood falls"
        raise _no_peak()

    def _reason_in_extra(self) -> str | None:
        name, own = Name(str(self.form.extra)), self.likelihood
        ends = self.axes[-1].support
        if (equations := self._exact_fit) is not None and np.isinf(
            self.axes[-1].ends[own.stretch < 0]
        ):
            far = np.tile(self._start.point[:, None], 2)
            far[-1] -= np.array([30.0, 31.0]) / own.stretch
            prior = np.diff(self.priors.log(self.density.coefficients(far)) + self.tilt @ far)[0]
            if prior + own.rows.exact - equations > -1e-6:
                end = ends[own.stretch < 0]
                return (
                    "the model can fit every row exactly, so the mass is infinite as "
                    f"{name} goes to {end:g}"
                )
        for profile in self._profiles:
            if (side := profile.open_side()) is not None:
                return (
                    f"its mass is infinite as {name} goes to {ends[side]:g}, where the prior does "
                    "not fall fast enough for these rows"
                )
        if own.rows.of_shape is not None:
            self._require_rows(0)
        return None

    def _require_rows(self, order: float) -> None:
        """As r or a shape goes to 0, a flat coefficient spreads as 1/r, and not Laplace's 1/√r."""
        flat, own = np.count_nonzero(self._tails.min(axis=1) < _HIGHEST_MOMENT), self.likelihood
        profile = self._profiles[0]
        lacking = np.maximum(-own.power * profile.coefficients[-1], 0) * (flat + order) / 2
        if flat and profile.open_side(lacking) is not None:
            few = "there are too few rows" if self.form.kind == "gamma" else _FEW_COUNTS
            raise AccuracyError(
                f"{few} to tell the posterior's tail as {self.form.extra} goes to 0. Give the "
                f"coefficients normal priors, or give {self.form.extra} a known value."
            )

    # Modes.

    @cached_property
    def _scale(self) -> float:
        """A guess at the spread of one row about the predictor."""
        return (self.likelihood.residual or 1.0) if self.likelihood.stretch else 1.0

    @cached_property
    def _spread(self) -> Array:
        """A guess at each coefficient's."""
        guess = 2 * self._scale * np.linalg.norm(np.linalg.inv(self.likelihood.root), axis=1)
        singles = self.priors.singles
        return np.minimum(
            guess, [singles[k].width if k in singles else np.inf for k in range(self._width)]
        )

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        if self.untilted is not None:
            return self.untilted.axes
        axes, units = self.priors.axes(), [*self._spread, 0.5]
        for k in np.flatnonzero(self._whole_cone.moves & (self._tails.min(axis=1) > 0)).tolist():
            single = self.priors.singles[k]
            if np.isfinite(single.tails).any() and single.peaks.size:
                units[k] = min(single.width, 10 * units[k])
                axes[k] = axes[k]._replace(stretched_from=float(single.peaks[0]))
        return tuple(
            x._replace(unit=min(unit, np.ptp(x.ends) / 2))
            for x, unit in zip(axes, units, strict=False)
        )

    @cached_property
    def density(self) -> Surface:
        return Surface(self.likelihood, self.priors, self.axes, self.tilt)

    @cached_property
    def _thinned(self) -> Surface:
        return replace(self.density, likelihood=self.likelihood.thinned(_THINNING))

    def _point(self, coefficients: Array) -> Array:
        return np.array([axis.inside(x) for axis, x in zip(self.axes, coefficients, strict=False)])

    @cached_property
    def _start(self) -> Peak:
        """From least squares, or else from the priors' peaks or from 0."""
        if self.untilted is not None:
            best = self.untilted._best
            return self.density.peak(best.point, best.root)
        own, singles = self.likelihood, self.priors.singles
        extra = [np.log(self._scale) / own.power] if own.power else []
        at_priors = [
            singles[k].peaks[:1].sum() if k in singles else 0.0 for k in range(self._width)
        ]
        guesses = own.least_squares, at_priors, np.zeros(self._width)
        points = [self._point(np.r_[x, extra]) for x in guesses]
        if np.isnan(points).any():
            raise _no_peak()
        if own.cost > DEAR:
            found = self._thinned.peak(points[0], np.diag(self._spread), 12)
            points = [found.point] * found.is_found + points
        for point in points:
            if (found := self.density.peak(point, np.diag(self._spread))).is_found:
                break
        return found

    @property
    def _best(self) -> Peak:
        return self._profiles[0].best if self.form.extra else self._modes[0]

    @cached_property
    def _bulging(self) -> list[int]:
        singles = self.priors.singles.items()
        return [k for k, x in singles if k < self._width and x.bulge]

    def _other_modes(self, first: Peak) -> list[Peak]:
        """A prior that is not log-concave may hold a coefficient, or let it go to the likelihood.

        Starts put each such coefficient at each place in turn, from every mode that is found.
        """
        modes, singles = [first], self.priors.singles
        if not self._bulging or not first.is_found:
            return modes
        alone = replace(self.density, without=self._bulging).peak(first.point, first.root, 12)
        bulges = np.sqrt([singles[k].bulge for k in self._bulging])
        upward = (
            np.linalg.norm(alone.root[self._bulging] * bulges[:, None], 2)
            if np.isfinite(bulges).all()
            else np.inf
        )
        if alone.is_found and upward < 0.5:
            return modes
        guide = alone.root if alone.is_found else first.root
        lines = guide @ guide.T / np.einsum("ij,ij->i", guide, guide)

        def tried(start: Array) -> None:
            found = self.density.peak(start, first.root)
            gaps = (np.linalg.solve(x.root, (found.point - x.point)[: self._width]) for x in modes)
            is_large = found.log_mass > max(x.log_mass for x in modes) - _NEGLIGIBLE
            if found.is_found and is_large and all(x @ x > 0.3 for x in gaps):
                modes.append(found)

        tried(alone.point)
        for mode in modes:
            for k in self._bulging:
                for place in (alone.point[k], *map(self.axes[k].inside, singles[k].peaks)):
                    if abs(place - mode.point[k]) > np.linalg.norm(mode.root[k]) / 2:
                        step = lines[:, k] * (place - mode.point[k])
                        tried(mode.point + np.pad(step, (0, len(mode.point) - self._width)))
                if len(modes) > _MOST_MODES:
                    raise AccuracyError(
                        f"under priors that are not log-concave, the posterior has more than "
                        f"{_MOST_MODES} modes. Use normal priors, or MCMC."
                    )
        return sorted(modes, key=lambda x: -x.log_mass)

    @cached_property
    def _modes(self) -> list[Peak]:
        return self._other_modes(self._start)

    @property
    def _is_unimodal(self) -> bool:
        """The likelihood is concave in coefficients / scale and 1 / scale. A prior may not be."""
        is_late = any(x.cell is cells.late_density for x in self.likelihood.rows.pieces)
        return bool((self._tails == -1).all() and self.likelihood.stretch) and not is_late

    @cached_property
    def _profiles(self) -> list[Profile]:
        def scanned(start: Peak) -> Profile:
            return Profile.scanned(
                self.density, start, self._is_unimodal, self._exact_fit is not None
            )

        if not self._start.is_found:
            raise _no_peak()
        first = scanned(self._start)
        return [first, *(scanned(x) for x in self._other_modes(first.best) if x is not first.best)]

    @cached_property
    @np.errstate(all="ignore")
    def anchors(self) -> Normals | None:
        if self.form.extra:
            return None
        top = self._modes[0].log_mass
        parts = [
            Normals(np.exp([x.log_mass - top]), x.point[None], x.root[None]) for x in self._modes
        ]
        if self.likelihood.has_jeffreys and all(x.is_plain for x in self.axes):
            parts += ridges(self.density, self._modes[0])
        return joined(parts) if parts[1:] else None

    @np.errstate(all="ignore")
    def normals(self) -> list[Normals]:
        if self.form.extra:
            is_normal = self._width**3 < _ALREADY_NORMAL * self.likelihood.cost / 3
            profiles = [x.refined(self._is_unimodal) for x in self._profiles]
            top = max(x.best.log_mass for x in profiles)
            is_quadratic = all(x.cell is cells.normal_square for x in self.likelihood.rows.pieces)
            parts = [
                replace(part, share=part.share * np.exp(x.best.log_mass - top))
                for x in profiles
                for part in x.normals(0 if is_quadratic or is_normal else _ROUNDS // 2)
            ]
            return [joined(parts)]
        plain = self.anchors or Normals.single(self._modes[0].point, self._modes[0].root)
        is_dear = self.likelihood.cost > DEAR and not self.anchors
        if is_dear and (nearly_normal := self._thinned.skewed(self._modes[0])) is not None:
            return [nearly_normal]
        if self.anchors or (fit := self.density.averaged(self._modes[0], _ROUNDS)).skew is None:
            return [plain]
        skew = fit.skew if np.sum(fit.skew**2) / 6 < _LARGEST_SKEW else None
        return [Normals.single(fit.point, fit.root, skew), plain]

    # Moments.

    @np.errstate(all="ignore")
    def has_power(self, axis: int, order: float, sign: int) -> bool | None:
        if axis == self._width or np.isfinite(self.axes[axis].ends[sign > 0]):
            return True
        index, outward = self._tails.min(axis=1), -sign * np.eye(self._width)[[axis]]
        cones = (
            self._cones_without_moments if order <= _HIGHEST_MOMENT else self._thick_cones(order)
        )
        for free, found in cones:
            if found.moves[axis] and (index[found.moves] + 1).sum() - found.dimensions <= order:
                side = self._cone(free, outward)
                if side.is_strict[-1]:
                    return False
        if not self.form.extra:
            return True
        own = self.likelihood
        if own.rows.of_shape is not None:
            self._require_rows(order)
        for profile in self._profiles:
            growth = order * profile.log_sizes[axis]
            if 0 < index[axis] < order:  # The scale, and not the peak, is where this tail ends.
                growth = np.maximum(
                    growth, (order - index[axis]) * own.stretch * profile.coefficients[-1]
                )
            if profile.open_side(growth) is not None:
                return False
        return True

    @np.errstate(all="ignore")
    def has_exponential(self, tilt: Array) -> bool | None:
        own = tilt[: self._width]
        if not own.any():
            return all(x.open_side(tilt[-1] * x.coefficients[-1]) is None for x in self._profiles)
        if self._whole_cone.moves[own != 0].any():
            outward = -(own / self.likelihood.lengths)[None]
            if self._cone(self._whole_cone.moves, outward).is_strict[-1]:
                return False
        tilted = replace(self, tilt=tilt * _TILT_MARGIN, untilted=self)
        if not tilted._start.is_found:
            return False
        if not self.form.extra:
            return True
        # At a large enough scale, any tilt outweighs the rows, and only a light prior resists it.
        is_heavy = np.isfinite(np.where(own > 0, self._tails[:, 1], self._tails[:, 0]))[
            own != 0
        ].any()
        profile = tilted._profiles[0]
        if profile.is_lost or profile.open_side() is not None:
            return False
        return None if is_heavy and (self._tails > 0).all() and self.likelihood.stretch else True


def _no_peak() -> AccuracyError:
    return AccuracyError(
        "the posterior's mode could not be found: the prior and the rows are too far apart, or the "
        "columns too unlike in size. Rescale the columns, or use wider priors."
    )
