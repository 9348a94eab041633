"""The chance that a trial stops at each look, by a forward recursion over both arms' totals.

Totals are sufficient, so the chance r of having gone on until now, given today's totals x and y,
does not depend on the truth:  r'(x', y') = Σ B(x | x') B(y | y') r(x, y), over the totals at which
the last look went on, where B is the distribution of an earlier total given a later one. The truth
enters only as the density of today's totals, so assurance costs no more than power. The chances of
all the ways to end must sum to 1 within 2e-7, or the grids are refined.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from exactbayes.decisions.plans.boundaries import Criterion, Run
from exactbayes.decisions.plans.grids import ORDER, TO_SERIES, Grid, Lattice, Point, too_wide
from exactbayes.decisions.plans.truths import Truth, density_of_total
from exactbayes.errors import AccuracyError, ImproperPosteriorError
from exactbayes.numerics.arrays import Array

# A panel's width, in standard deviations of the narrowest function on it. Errors are near 1e-9.
_PANEL = 5.0
_MAY_LOSE = 2e-7
_MOST_REFINEMENTS = 3
# Nodes of one arm at one look of several. The work grows as the cube.
_MOST_NODES = 3000
# A chance within this of a level is taken to equal it, as it may exactly when rows are few.
TIE = 1e-9
# A panel's integrand may have a last Legendre term this large. Gauss's rule errs by far less.
_ROUGHEST = 1e-6
_MOST_HALVINGS = 30
# In standard deviations, how far an earlier total can lie from its share of a later one.
_BRIDGE_REACH, _BRIDGE_SLACK = 8.0, 20.0
_LOG_FAINTEST = -100.0


@dataclass(frozen=True, eq=False)
class Path:
    """One arm's totals. `sizes` are by look; all are 0 if it gets no rows."""

    truth: Truth | None
    sizes: Array
    fineness: float

    @cached_property
    def windows(self) -> list[tuple[float, float]]:
        return [self.truth.window(n) if self.truth else (0, 0) for n in self.sizes]

    @cached_property
    def grids(self) -> list[Grid]:
        n = self.sizes
        if self.truth is None:
            return [Point() for _ in n]
        # The precisions of r and of the next bridge, in units of the total's own.
        gain = np.diff(n, prepend=0)
        sharpness = (n - gain) / gain + np.r_[n[1:] / gain[1:], 1] if len(n) > 1 else np.ones(1)
        widths = _PANEL / self.fineness / np.sqrt(sharpness)
        return [
            Grid.over(self.truth.outcome, size, *window, width)
            for size, window, width in zip(n, self.windows, widths, strict=True)
        ]

    @cached_property
    def _nodes(self) -> tuple[Array, Array]:
        assert self.truth is not None
        return self.truth.nodes_for(self.sizes[-1])

    def density(self, look: int) -> Array:
        if self.truth is None:
            return np.ones(1)
        totals = self.grids[look].nodes
        return density_of_total(self.truth.outcome, totals, self.sizes[look], *self._nodes)

    def bridge(self, look: int) -> Array:
        """The density of each total at this look, in a line for each total at the next."""
        if self.truth is None:
            return np.ones((1, 1))
        outcome, (n, later_n) = self.truth.outcome, self.sizes[look : look + 2]
        grids = self.grids[look : look + 2]
        now, later = (x.nodes for x in grids)
        # Any θ gives the same bridge. A central one keeps the logs small.
        theta = outcome.parameter(later[len(later) // 3], later_n)
        theta = np.clip(theta, outcome.ends[0] + 1e-9 * outcome.is_count, outcome.ends[1] - 1e-9)
        if all(isinstance(x, Lattice) and x.is_plain for x in grids):
            gains = np.arange(later[0] - now[-1], later[-1] - now[0] + 1)
            lengths = [len(gains), len(now), len(later)]
            sizes = np.repeat([later_n - n, n, later_n], lengths)
            logs = outcome.log_density(np.concatenate([gains, now, later]), sizes, theta)
            log_gain, log_now, log_later = np.split(logs, np.cumsum(lengths[:2]))
            log = sliding_window_view(log_gain, len(now))[:, ::-1] + log_now - log_later[:, None]
        else:
            share = n / later_n
            reach = _BRIDGE_REACH * outcome.spread(later, later_n) * np.sqrt(share * (1 - share))
            reach += _BRIDGE_SLACK * outcome.skew(later, later_n)
            rows, columns = np.nonzero(np.abs(now - share * later[:, None]) <= reach[:, None])
            log = np.full((len(later), len(now)), -np.inf)
            log[rows, columns] = outcome.log_density(later[rows] - now[columns], later_n - n, theta)
            log += outcome.log_density(now, n, theta)
            log -= outcome.log_density(later, later_n, theta)[:, None]
        # Totals that cannot occur give NaN, and subnormal numbers would slow the products.
        return np.exp(log, out=np.zeros(log.shape), where=log > _LOG_FAINTEST)


class Challenger(NamedTuple):
    criterion: Criterion
    truth: Truth
    sizes: Array


class Stops(NamedTuple):
    # A line for each arm, and a column for each look.
    success: Array
    futility: Array
    # That at least one arm succeeds. None for several arms over several looks.
    any_success: float | None


@np.errstate(all="ignore")
def stops(
    arms: Sequence[Challenger],
    baseline: tuple[Truth | None, Array],
    threshold: float,
    futility: float | None,
) -> Stops:
    """The baseline has a truth, unless it gets no rows, and its size at each look."""
    truth, sizes = baseline
    levels = [threshold + TIE] + ([] if futility is None or len(sizes) == 1 else [futility - TIE])
    for refinement in range(_MOST_REFINEMENTS + 1):
        base = Path(truth, sizes, 2.0**refinement)
        paths = [Path(x.truth, x.sizes, base.fineness) for x in arms]
        if len(sizes) > 1 and max(x.grids[-1].nodes.size for x in (base, *paths)) > _MOST_NODES:
            if refinement:
                break
            raise too_wide()
        cuts = _cuts(arms, paths, base, levels)
        ends = _one_look if len(sizes) == 1 else _several_looks
        found, lost = ends([x.criterion.favours_more for x in arms], paths, base, cuts)
        if lost < _MAY_LOSE:
            return found
    raise AccuracyError(
        "the plan's chances could not be found to 1e-6. Put more rows between the looks, or use a "
        "narrower truth."
    )


@np.errstate(all="ignore")
def successes_alone(criterion: Criterion, theta: float, sizes: Array, threshold: float) -> Array:
    """For one arm of counts at one look: the chance of success at each of many sizes."""
    outcome, none = criterion.outcome, np.zeros(1)
    runs = [Run(none, 0, *x) for x in zip(sizes, *outcome.window(theta, sizes), strict=True)]
    below = outcome.below(np.concatenate(criterion.cuts(threshold + TIE, runs)), sizes, theta)
    return 1 - below if criterion.favours_more else below


def _cuts(
    arms: Sequence[Challenger], paths: list[Path], base: Path, levels: list[float]
) -> list[list[list[Array]]]:
    """By arm, level and look. The baseline's panels are halved until they follow the cuts."""
    for arm, path in zip(arms, paths, strict=True):
        _require_proper(arm, path, base)
    cuts: list[list[list[Array]]] = [[[None] * len(base.sizes) for _ in levels] for _ in arms]
    waiting = list(range(len(base.sizes)))
    for _ in range(_MOST_HALVINGS):
        rough: dict[int, Array] = dict.fromkeys(waiting, False)
        for arm, path, own in zip(arms, paths, cuts, strict=True):
            runs = [_run(base, path, k) for k in waiting]
            for level, by_look in zip(levels, own, strict=True):
                for k, found in zip(waiting, arm.criterion.cuts(level, runs), strict=True):
                    by_look[k] = found.take(np.arange(len(base.grids[k].points)), mode="clip")
                    if type(base.grids[k]) is Grid:
                        rough[k] = rough[k] | _rough_panels(base, path, k, found)
        if not (waiting := [k for k in waiting if np.any(rough[k])]):
            return cuts
        for k in waiting:
            base.grids[k] = base.grids[k].halved(rough[k])
    raise too_wide()


def _run(base: Path, path: Path, look: int) -> Run:
    totals = base.grids[look].points
    if isinstance(base.grids[look], Lattice):
        totals = totals[totals <= base.windows[look][1]]
    return Run(totals, base.sizes[look], path.sizes[look], *path.windows[look])


def _rough_panels(base: Path, path: Path, look: int, cuts: Array) -> Array:
    grid, other = base.grids[look], path.grids[look]
    density, own = base.density(look).reshape(-1, ORDER), path.density(look)
    below = other.below(own, cuts).reshape(-1, ORDER)
    last_terms = np.abs((density * below * grid.widths) @ TO_SERIES[-2:].T).sum(axis=1)
    crossed = np.ptp(
        np.interp(cuts, other.edges, np.arange(len(other.edges))).reshape(-1, ORDER), 1
    )
    matters = (density * grid.weights).sum(axis=1) * np.ptp(below, axis=1) > _MAY_LOSE / 100
    return (last_terms > _ROUGHEST) | (matters & (crossed > 1.5))


def _require_proper(arm: Challenger, path: Path, base: Path) -> None:
    criterion = arm.criterion
    for prior, own in ((criterion.prior, path), (criterion.baseline, base)):
        if isinstance(prior, float) or prior.is_proper():
            continue
        totals, n = np.array(own.windows), own.sizes[:, None]
        if not np.all(prior.update(criterion.outcome.statistics(totals, n)).is_proper()):
            raise ImproperPosteriorError(
                f"under the prior {prior.formula()}, some results of {own.sizes[0]:,g} rows leave "
                f"the posterior improper, so they decide nothing. {prior.remedy()}"
            )


def _one_look(
    favours_more: list[bool], paths: list[Path], base: Path, cuts: list[list[list[Array]]]
) -> tuple[Stops, float]:
    """Given the baseline's total, the arms are independent."""
    mass = base.grids[0].masses(base.density(0))
    wins, lost = [], abs(mass.sum() - 1)
    for more, path, own in zip(favours_more, paths, cuts, strict=True):
        below = path.grids[0].below(path.density(0), np.r_[own[0][0], np.inf])
        wins.append(below[-1] - below[:-1] if more else below[:-1])
        lost = np.maximum(lost, abs(below[-1] - 1))
    success = (np.array(wins) @ mass)[:, None].clip(0, 1)
    either = success[0, 0] if len(wins) == 1 else (1 - np.prod(1 - np.array(wins), axis=0)) @ mass
    return Stops(success, 0 * success, float(np.clip(either, 0, 1))), lost


def _several_looks(
    favours_more: list[bool], paths: list[Path], base: Path, cuts: list[list[list[Array]]]
) -> tuple[Stops, float]:
    looks = len(base.sizes)
    ends, lost = np.zeros((2, len(paths), looks)), 0.0
    for arm, (more, path) in enumerate(zip(favours_more, paths, strict=True)):
        alive: Array = 1.0
        for k in range(looks):
            grid, other, is_last = base.grids[k], path.grids[k], k == looks - 1
            densities = base.density(k), path.density(k)
            going = whole = np.outer(grid.weights, other.weights)
            for end, by_look in enumerate(cuts[arm][: 1 if is_last else 2]):
                below = grid.region(other, by_look[k])
                stopping = whole - below if more == (end == 0) else below
                ends[end, arm, k] = densities[0] @ (stopping * alive) @ densities[1]
                going = going - stopping
            alive = going * alive
            if not is_last:
                alive = base.bridge(k) @ alive @ path.bridge(k).T
        lost = np.maximum(lost, abs(ends[:, arm].sum() + densities[0] @ alive @ densities[1] - 1))
    success, futility = ends.clip(0, 1)
    return Stops(success, futility, min(float(success.sum()), 1) if len(paths) == 1 else None), lost
