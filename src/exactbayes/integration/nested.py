"""Iterated integration: the integrand of one parameter is itself an integral over the others.

An inner integral is first found by a scan and adaptive panels. Where it proves to be smooth and to
have one peak, the peak is remembered, and later integrals between two such start from it and need
only the trapezoid rule.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from exactbayes.display import progress
from exactbayes.errors import AccuracyError, listed
from exactbayes.formulas.tree import Name
from exactbayes.integration.batches import greatest, joined, keys, taken
from exactbayes.integration.formula_kernel import NOTICEABLE_ROUNDING
from exactbayes.integration.integral import Integral
from exactbayes.integration.kernels import OVERFLOWED, Estimate, Kinks
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.scan import Scan
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Lines, Point
from exactbayes.integration.trapezoid import Peaks, trapezoid
from exactbayes.numerics.arrays import Flags, Floats, Indices, blocks

# By the number of names that are left, so that memory stays bounded.
_INTEGRALS_AT_A_TIME = {1: 4000, 2: 100}
_POINTS_AT_A_TIME = 1 << 15
_KINKS_AT_A_TIME = 8
_LINEAR_REACH = 10.0
# For each outermost integral. Three unknowns take a tenth of this.
_MOST_EVALUATIONS = 4e7


class Work:
    """A count of evaluations, which all the levels of one integration share."""

    def __init__(self, integrals: int) -> None:
        self._left = _MOST_EVALUATIONS * (1 + integrals / 20)

    def spend(self, evaluations: int, problem: Problem) -> None:
        progress.tick(evaluations)
        self._left -= evaluations * (cost := problem.cost)
        if self._left < 0 and cost > 1:
            raise AccuracyError(
                "the prior has no formula, and would take too long to compute at as many points as "
                "this posterior needs. Give each parameter a distribution, or fit fewer groups."
            )
        if self._left < 0:
            names = ["a new row" if x.startswith("`") else str(Name(x)) for x in problem.axes]
            raise AccuracyError(
                f"the density of {listed(names)} has more fine "
                "structure than quadrature can follow. Narrow the ranges, or use priors that rule "
                "out very small scales."
            )


class Integrand:
    """Batches of sections, each along its own first name. Owners are numbered through them all."""

    def __init__(self, problem: Problem, batches: Sequence[Sections], work: Work) -> None:
        self.problem, self.batches, self.work, self.depth = problem, batches, work, problem.depth
        self.is_thorough = False
        self._first_owner = np.cumsum([0, *(x.group.size for x in batches)])
        self.owners, self.is_innermost = int(self._first_owner[-1]), len(batches[0].names) == 1
        self._own_lines = [problem.lines(x, self._poles(x)) for x in batches]
        self._first_line = np.cumsum([0, *(x.owner.size for x in self._own_lines)])
        owners = (
            x.owner + first for x, first in zip(self._own_lines, self._first_owner, strict=False)
        )
        self.lines = Lines(
            np.concatenate([*owners]), joined([x.transform for x in self._own_lines])
        )
        # Where the inner integrals have been found: sorted keys of (line, u), peaks and noise.
        self._memory = keys(np.empty(0, np.intp), np.empty(0))
        self._peaks, self._noise = (
            Peaks(np.empty(0), np.empty(0), np.empty(0, np.intp)),
            np.empty(0),
        )
        self._highest = np.full((2, self.owners), [[-np.inf], [0.0]])

    def _poles(self, sections: Sections) -> Floats | None:
        """At a row's own value the inner integral may diverge, and yet leave a mere pole."""
        name, likelihood = sections.names[0], self.problem.kernels[0]
        if self.is_innermost or not (rows := likelihood.hints(name)).size:
            return None
        rows = rows.take(sections.group, axis=0, mode="clip")
        if name not in likelihood.multimodal:  # Then it can only if all the rows are equal.
            rows = np.where((rows == rows[:, :1]).all(axis=1, keepdims=True), rows[:, :1], np.nan)
        whole = self.problem.layout(name).whole.take(sections.group[:, None])
        owner, k = np.nonzero((rows > whole.low) & (rows < whole.high))
        if not owner.size:
            return None
        inner = sections.inner(owner, Point.at(rows[owner, k, None]))
        is_finite = integrate(self.problem, [inner], self.work, only_verdicts=True).log < np.inf
        poles = np.full(rows.shape, np.nan)
        poles[owner, k] = np.where(is_finite, np.nan, rows[owner, k])
        return None if is_finite.all() else poles

    def _by_batch(self, line: Indices) -> Iterator[tuple[int, slice, Indices]]:
        """Each batch that has some of these lines: where they are in `line`, and in the batch."""
        edges = np.searchsorted(line, self._first_line).tolist()
        for k in range(len(self.batches)):
            if edges[k] < edges[k + 1]:
                yield k, (some := slice(edges[k], edges[k + 1])), line[some] - self._first_line[k]

    def hints(self) -> Floats:
        rows = []
        for sections, (owner, transform) in zip(self.batches, self._own_lines, strict=True):
            hints = self.problem.layout(sections.names[0]).hints[sections.group[owner]]
            rows.append(transform.take(np.arange(owner.size)[:, None]).position(hints))
        found = np.full((self.lines.owner.size, max(x.shape[1] for x in rows)), np.nan)
        for first, u in zip(self._first_line, rows, strict=False):
            found[first : first + len(u), : u.shape[1]] = u
        return found

    def searched(self) -> tuple[Indices, Floats] | None:
        return self._searched

    @cached_property
    def _searched(self) -> tuple[Indices, Floats] | None:
        if (regions := self.problem.regions) is None:
            return None
        lines, places = [np.empty(0, np.intp)], [np.empty(0)]
        for k, sections in enumerate(self.batches):
            owner, transform = self._own_lines[k]
            if sections.names[0] in regions.names and owner.size:
                fixed = {name: x.value for name, x in sections.fixed.items()}
                section, value = regions.sides(sections.names[0], fixed, sections.group)
                line = np.searchsorted(keys(owner, transform.low), keys(section, value)) - 1
                u = transform.take(line).position(value)
                is_inside = (line >= 0) & (owner[line] == section) & np.isfinite(u)
                lines.append(line[is_inside] + self._first_line[k])
                places.append(u[is_inside])
        return np.concatenate(lines), np.concatenate(places)

    def is_bounded_at_ends(self) -> Flags:
        found = [
            np.isin(
                [lines.transform.low, lines.transform.high],
                self.problem.axes[x.names[0]].bounded_at,
            )
            for x, lines in zip(self.batches, self._own_lines, strict=True)
        ]
        return np.hstack(found)

    @cached_property
    def is_smooth(self) -> Flags:
        """For each owner, whether it is one line on which the trapezoid rule may be tried."""
        smooth = [
            self.is_innermost and self.problem.layout(x.names[0]).is_smooth for x in self.batches
        ]
        return np.repeat(smooth, np.diff(self._first_owner))

    @cached_property
    def _kinks(self) -> list[list[Kinks]]:
        return [
            [x for kernel in self.problem.kernels for x in kernel.kinks(names[0], fixed, group)]
            for names, fixed, group, _ in self.batches
        ]

    @property
    def has_kinks(self) -> bool:
        return any(self._kinks)

    def kinks(self, line: Indices, low: Floats, high: Floats, only_jumps: bool) -> Floats:
        found = np.full((line.size, _KINKS_AT_A_TIME * max(map(len, self._kinks))), np.nan)
        for k, some, own in self._by_batch(line):
            owner, transform = (
                self._own_lines[k].owner[own],
                self._own_lines[k].transform.take(own[:, None]),
            )
            ends = transform.point(np.column_stack([low[some], high[some]])).value.T
            for position, kinks in enumerate(self._kinks[k]):
                if kinks.are_jumps or not only_jumps:
                    set_of = self.batches[k].group[owner] if kinks.by_group else owner
                    places = kinks.between(set_of, ends[0], ends[1], _KINKS_AT_A_TIME)
                    found[some, position :: max(map(len, self._kinks))] = transform.position(places)
        found[~((found > low[:, None]) & (found < high[:, None]))] = np.nan
        return np.sort(found, axis=1)

    def __call__(self, line: Indices, u: Floats, is_checked: bool) -> Estimate:
        found = Estimate(np.empty(u.shape), np.empty(u.shape))
        if not line.size:  # The limits leave no room at all.
            return found
        size = (
            _POINTS_AT_A_TIME
            if self.is_innermost
            else _INTEGRALS_AT_A_TIME[len(self.batches[0].names) - 1]
        )
        for k in blocks(line.size, max(size // u.shape[1], 1)):
            (self._density if self.is_innermost else self._marginal)(
                line[k], u[k], is_checked, taken(found, k)
            )
        return found

    def _points(
        self, line: Indices, u: Floats
    ) -> Iterator[tuple[slice, Sections, Indices, Point, Floats]]:
        for k, some, own in self._by_batch(line):
            owner, transform = self._own_lines[k]
            point, log_jacobian = transform.take(own[:, None]).point_and_jacobian(u[some])
            yield some, self.batches[k], owner[own], point, log_jacobian

    def _density(self, line: Indices, u: Floats, is_checked: bool, result: Estimate) -> None:
        self.work.spend(u.size, self.problem)
        for some, sections, owner, point, log_jacobian in self._points(line, u):
            at, group = sections.at(owner, point), sections.group[owner]
            log, noise = self.problem.log_density(at, group, is_checked)
            result.log[some] = log + log_jacobian
            result.noise[some] = noise + 2e-16 * np.abs(log_jacobian)

    def inner_sections(self, line: Indices, u: Floats) -> tuple[list[Sections], Floats]:
        """One for each point, with the log of the Jacobian there."""
        points = list(self._points(line, u))
        if any(x.kinks for x in self.problem.axes.values()):
            points = [(*x[:3], x[3].as_origin(), x[4]) for x in points]
        batches = [sections.inner(owner, point) for _, sections, owner, point, _ in points]
        return batches, np.concatenate([x[-1].ravel() for x in points])

    def _marginal(self, line: Indices, u: Floats, is_checked: bool, result: Estimate) -> None:
        batches, log_jacobian = self.inner_sections(line, u)
        line, u = line.repeat(u.shape[1]), u.ravel()
        peaks, noise = self.recall(line, u)
        found = Estimate(np.full(u.size, np.nan), np.zeros(u.size))
        if (k := np.flatnonzero(~np.isnan(peaks.centre))).size:
            inner = Integrand(self.problem, subset(batches, k), self.work)
            is_noisy = bool(noise[k].max() >= NOTICEABLE_ROUNDING)
            _assign((found, peaks), k, trapezoid(inner, taken(peaks, k), is_noisy))
            found.noise[k] = np.maximum(found.noise[k], 0 if is_noisy else noise[k])
        owner = self.lines.owner[line]
        self._note_highest(owner, u, found.log + log_jacobian)
        if (k := np.flatnonzero(np.isnan(found.log))).size:

            def depth_below(tops: Floats) -> Floats:
                """How far each lies below the highest, even when weighted by θ² for the sd."""
                highest, place = self._note_highest(owner[k], u[k], tops + log_jacobian[k])
                return np.asarray(highest - (tops + log_jacobian[k]) - 2 * np.abs(u[k] - place))

            inner = Integrand(self.problem, subset(batches, k), self.work)
            scan = Scan(inner, None if self.is_thorough else depth_below, is_outer=False)
            *estimates, noise[k] = _from_scan(scan, inner)
            _assign((found, peaks), k, estimates)
        self._remember(keys(line, u), peaks, noise)
        result.log[:] = (found.log + log_jacobian).reshape(result.log.shape)
        result.noise[:] = (found.noise + 2e-16 * np.abs(log_jacobian)).reshape(result.log.shape)

    def _note_highest(self, owner: Indices, u: Floats, log: Floats) -> Floats:
        """The highest value yet seen of each of these owners' integrands, and its u."""
        highest, place = self._highest
        np.fmax.at(highest, owner, log)
        k = np.flatnonzero(log == highest[owner])
        place[owner[k]] = u[k]
        return self._highest[:, owner]

    def _remember(self, key: "np.ndarray", peaks: Peaks, noise: Floats) -> None:
        both = np.concatenate([self._memory, key])
        order = np.argsort(both, kind="stable")
        self._memory, self._peaks = both[order], taken(joined([self._peaks, peaks]), order)
        self._noise = np.concatenate([self._noise, noise])[order]

    def recall(self, line: Indices, u: Floats) -> tuple[Peaks, Floats]:
        """The inner peaks at these points, from those on both sides, and the noise there."""
        if self._memory.size < 2:
            return Peaks(
                np.full(u.size, np.nan), np.zeros(u.size), np.zeros(u.size, np.intp)
            ), np.zeros(u.size)
        after = np.searchsorted(self._memory, keys(line, u)).clip(1, self._memory.size - 1)
        start, stop = self._memory[after - 1], self._memory[after]
        # Far out, samples are orders of magnitude apart, and a peak moves with the log of u.
        first, here, last = np.arcsinh(np.array([start.imag, u, stop.imag]) / _LINEAR_REACH)
        share = np.where((start.real == line) & (stop.real == line), here - first, np.nan)
        share /= last - first
        centre, log_width = (
            x[after - 1] + share * (x[after] - x[after - 1]) for x in self._peaks[:2]
        )
        rule = np.minimum(self._peaks.rule[after - 1], self._peaks.rule[after])
        return Peaks(centre, log_width, rule), np.minimum(
            self._noise[after - 1], self._noise[after]
        )


def subset(batches: Sequence[Sections], owner: Indices) -> list[Sections]:
    """The sections with these sorted numbers."""
    first = np.cumsum([0, *(x.group.size for x in batches)])
    if owner.size == first[-1]:
        return list(batches)
    edges = np.searchsorted(owner, first)
    parts = zip(batches, edges, edges[1:], first, strict=False)
    return [x.take(owner[start:stop] - offset) for x, start, stop, offset in parts if start < stop]


def _assign(
    records: Sequence[Sequence["np.ndarray"]], k: Indices, parts: Sequence[Sequence["np.ndarray"]]
) -> None:
    for record, part in zip(records, parts, strict=True):
        for whole, field in zip(record, part, strict=True):
            whole[k] = field


def integrate(
    problem: Problem, batches: Sequence[Sections], work: Work, only_verdicts: bool = False
) -> Estimate:
    """The log of each section's mass: +∞ where it diverges, and NaN where it is not known."""
    count = sum(x.group.size for x in batches)
    found = Estimate(np.empty(count), np.empty(count))
    for block in blocks(count, _INTEGRALS_AT_A_TIME[len(batches[0].names)]):
        inner = Integrand(problem, subset(batches, k := np.arange(count)[block]), work)
        depth_below = (lambda tops: np.full(tops.size, 1e300)) if only_verdicts else None
        _assign([found], k, _from_scan(Scan(inner, depth_below, is_outer=False), inner)[:1])
    return found


def _from_scan(scan: Scan, integrand: Integrand) -> tuple[Estimate, Peaks, Floats]:
    """Each owner's log mass, its peak if the trapezoid rule suits it, and the noise at the peak."""
    owners, owner = integrand.owners, integrand.lines.owner
    is_finite, is_empty = scan.verdict == Verdict.FINITE, scan.owner_top == -np.inf
    log, noise = np.where(scan.verdict == Verdict.INFINITE, np.inf, np.nan), np.zeros(owners)
    if np.count_nonzero(is_infinite := log == np.inf):
        noise[is_infinite & scan.is_cut_short()] = np.inf
    is_waiting = is_finite & ~is_empty & ~scan.is_rough
    if np.count_nonzero(is_rough := is_finite & scan.is_rough):
        log[is_rough], noise[is_rough] = taken(scan.rough_estimate(), is_rough)
    if np.count_nonzero(is_empty := is_empty & is_finite):
        is_low = scan.has_overflowed()[is_empty]
        log[is_empty], noise[is_empty] = np.where(is_low, OVERFLOWED, -np.inf), is_low * -OVERFLOWED
    if np.count_nonzero(is_unknown := scan.ceiling > -np.inf):
        log[is_unknown], noise[is_unknown] = scan.ceiling[is_unknown], np.inf

    peaks = Peaks(np.full(owners, np.nan), np.zeros(owners), np.zeros(owners, np.intp))
    top_noise = greatest(scan.top_noise, owner, owners)
    if np.count_nonzero(is_smooth := (integrand.is_smooth & is_finite & ~is_empty)[owner]):
        centre, width = scan.single_peaks()
        by_line = Peaks(np.where(is_smooth, centre, np.nan), np.log(width), 0 * owner)
        _assign([peaks], owner, [by_line])
        if (k := np.flatnonzero(is_waiting[owner] & ~np.isnan(by_line.centre))).size:
            guess = by_line._replace(centre=np.where(is_waiting[owner], by_line.centre, np.nan))
            is_noisy = bool(scan.top_noise[k].max() >= NOTICEABLE_ROUNDING)
            quick = trapezoid(integrand, guess, is_noisy)
            _assign([(log, noise), peaks], owner[k], [taken(x, k) for x in quick])
            noise[owner[k]] = np.maximum(noise[owner[k]], scan.top_noise[k])
            is_waiting &= np.isnan(log)
    if np.count_nonzero(is_waiting):
        integral = Integral(scan, integrand, is_waiting)
        log[is_waiting] = integral.log_mass[is_waiting]
        noise[is_waiting] = (integral.noise + integral.error)[is_waiting]
        if np.count_nonzero(is_blurred := is_waiting & ~(integral.error < 0.1)):
            # A peak too narrow for floats may hide any mass, unless rounding is what blurs it.
            is_known = (top_noise >= 0.1) | (np.abs(integral.log_mass) > 1e9)
            rough = scan.rough_estimate()
            log[is_blurred] = np.where(is_known, rough.log, np.nan)[is_blurred]
            noise[is_blurred] = rough.noise[is_blurred]
    return Estimate(log, noise), peaks, top_noise
