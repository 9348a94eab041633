"""Distributions of one variable each, with the others integrated out when first asked."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from exactbayes.display import progress
from exactbayes.errors import AccuracyError, listed
from exactbayes.formulas.tree import Name
from exactbayes.integration.batches import joined, taken
from exactbayes.integration.integral import Integral
from exactbayes.integration.kernels import Estimate
from exactbayes.integration.nested import Integrand, Work, integrate
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.scan import Scan
from exactbayes.integration.symptoms import Symptom, symptom
from exactbayes.integration.table import Table, Tails
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices, mend

# The greatest estimated error that is accepted, and the greatest when rounding is the cause.
LARGEST_ERROR, LARGEST_NOISE = 1e-8, 1e-4
# A table holds tails down to the first. Those down to the second are integrated when asked for.
_SHALLOW_TAIL, _DEEP_TAIL = 1e-16, 1e-295
_DEEP = 6 - np.log(_DEEP_TAIL)
# A density found from so noisy an integral is not reported.
_NOISY_DENSITY = 1e-2


class Marginals:
    """The distribution of each section's first name. Owners are numbered through the batches."""

    def __init__(self, problem: Problem, batches: Sequence[Sections], label: str = "") -> None:
        self.problem, self.batches, self._label = problem, batches, label
        self._first_owner = np.cumsum([0, *(x.group.size for x in batches)])
        self.owners = int(self._first_owner[-1])

    def section(self, owner: int) -> Sections:
        batch = int(np.searchsorted(self._first_owner, owner, "right")) - 1
        return self.batches[batch].take(np.array([owner - self._first_owner[batch]]))

    def label(self, owner: int) -> str:
        return self._label or str(Name(self.section(owner).names[0]))

    def _new_integrand(self) -> Integrand:
        return Integrand(self.problem, self.batches, Work(self.owners))

    @cached_property
    def integral(self) -> Integral:
        subject = self._label or listed([str(Name(x.names[0])) for x in self.batches])
        with np.errstate(all="ignore"), progress.reporting(f"integrating {subject}"):
            scan = Scan(integrand := self._new_integrand(), None, is_outer=True)
            if self._is_undecided(scan):
                integrand = self._new_integrand()
                integrand.is_thorough = True
                scan = Scan(integrand, None, is_outer=True)
            return Integral(scan, integrand, (scan.verdict == Verdict.FINITE) & ~self.is_open)

    def _is_undecided(self, scan: Scan) -> bool:
        """Whether a tail is undecided in a group whose mass is not known to be infinite."""
        if not np.count_nonzero(scan.verdict):
            return False
        group = np.concatenate([x.group for x in self.batches])
        is_open = (scan.verdict == Verdict.UNDECIDED) & (scan.ceiling == -np.inf) & ~self.is_open
        return not np.isin(group[is_open], group[scan.verdict == Verdict.INFINITE]).all()

    @property
    def verdict(self) -> Indices:
        return self.integral.scan.verdict

    @property
    def error(self) -> Floats:
        return self.integral.error + self.integral.noise

    @cached_property
    def is_open(self) -> Flags:
        """Whether the search for each owner's modes ran out of work."""
        group = np.concatenate([x.group for x in self.batches])
        with np.errstate(all="ignore"):
            regions = self.problem.regions
        return np.zeros(group.size, bool) if regions is None else regions.is_open[group]

    @cached_property
    def is_certain(self) -> Flags:
        """Whether each integral is finite, positive and accurate."""
        return self._certified()

    def _certified(self) -> Flags:
        integral = self.integral
        is_accurate = integral.error <= LARGEST_ERROR + 4 * np.minimum(
            integral.noise, LARGEST_NOISE
        )
        is_finite = (self.verdict == Verdict.FINITE) & np.isfinite(integral.log_mass)
        return np.asarray(is_accurate & is_finite & ~self.is_open)

    def require(self, owner: Indices) -> None:
        if np.count_nonzero(is_refused := ~self.is_certain[owner]):
            raise self.refusal(int(np.ravel(owner)[is_refused.argmax()]))

    def refusal(self, owner: int) -> AccuracyError:
        remedy = "Use a proper prior with lighter tails, or shift and rescale the data"
        cause = (
            f"its estimated error is {self.error[owner]:.1g}, and the limit is {LARGEST_ERROR:g}"
        )
        if self.integral.scan.ceiling[owner] > -np.inf:
            cause = (
                "its mass may lie where the prior's density has underflowed or been rounded away"
            )
            remedy = "Give the prior as a formula, or as a function for its log with log=True"
        elif self.is_open[owner]:
            cause = "bounds on its density leave more places for a mode than can be searched"
            remedy = "Narrow the range of each parameter, or give priors with lighter tails"
        elif self.verdict[owner] != Verdict.FINITE:
            cause = "it could not be decided whether its mass is finite"
        return AccuracyError(
            f"the distribution of {self.label(owner)} cannot be certified: {cause}. {remedy}."
        )

    @cached_property
    def table(self) -> Table:
        """It means nothing for an owner that is not certain."""
        integral, lines = self.integral, self.integral.scan.lines
        (edge, log_height, tail), (panels, logs) = integral.scan.ends, integral.parts()
        with np.errstate(all="ignore"):
            log_total = integral.log_mass[lines.owner]
            logs += (np.log((panels.high - panels.low) / 2) - log_total[panels.line])[:, None]
            length = np.where(tail.verdict == Verdict.INFINITE, np.inf, tail.length)
            error = np.where(tail.verdict == Verdict.UNDECIDED, np.inf, tail.error)
            line, side = (
                np.tile(np.arange(log_total.size), 2),
                np.repeat([-1.0, 1.0], log_total.size),
            )
            by_order = (x.reshape(len(x), -1).T for x in (length, error))
            tails = Tails(line, side, edge.ravel(), (log_height - log_total).ravel(), *by_order)
            if not self.is_certain.all():
                is_kept = self.is_certain[lines.owner]
                panels, logs = taken(panels, is_kept[panels.line]), logs[is_kept[panels.line]]
                tails = taken(tails, is_kept[line])
            return Table(lines, self.owners, panels, logs, tails)

    def with_problem(self, problem: Problem) -> Self:
        """The same sections of another problem."""
        other = copy.copy(self)
        for name in [
            x for x in vars(other) if isinstance(getattr(type(self), x, None), cached_property)
        ]:
            delattr(other, name)
        other.problem = problem
        return other

    @cached_property
    def _deep(self) -> "Marginals":
        deep = self.with_problem(replace(self.problem, depth=_DEEP))
        try:
            deep.table  # noqa: B018
        except AccuracyError:
            vars(deep)["is_certain"] = np.zeros(self.owners, bool)
        return deep

    def support(self, owner: Indices) -> tuple[Floats, Floats]:
        self.require(owner)
        return self.table.support(owner)

    def stated_support(self, owner: Indices) -> tuple[Floats, Floats]:
        """The same, without integrating where it is known beforehand."""
        return self.support(owner)

    def tail(self, upper: bool, owner: Indices, x: Floats) -> Floats:
        """For flat arrays, here and below."""
        least, most = self.support(owner)
        found = np.where((x <= least) == upper, 1.0, 0.0)
        if (k := np.flatnonzero((x > least) & (x < most))).size:
            found[k] = self.table.tail(upper, owner[k], x[k])
            if (k := k[found[k] < _SHALLOW_TAIL]).size and (
                k := k[self._deep.is_certain[owner[k]]]
            ).size:
                found[k] = self._deep.table.tail(upper, owner[k], x[k])
        return found

    def quantile(self, upper: Flags, owner: Indices, p: Floats) -> Floats:
        """For tail probabilities up to ½."""
        self.require(owner)
        found = self.table.quantile(upper, owner, np.maximum(p, _SHALLOW_TAIL))[0].value
        if not np.count_nonzero(p < _SHALLOW_TAIL):
            return found
        if (k := np.flatnonzero((p > 0) & (p < _SHALLOW_TAIL))).size:
            if p[k].min() < _DEEP_TAIL or not self._deep.is_certain[owner[k]].all():
                limit = _DEEP_TAIL if p[k].min() < _DEEP_TAIL else _SHALLOW_TAIL
                raise AccuracyError(
                    f"a quantile at a tail probability of {p[k].min():g} was asked for, and "
                    f"quadrature follows this posterior to {limit:g}. Ask for a less extreme one."
                )
            # The two tables differ by their errors, which must not reverse a step.
            far = self._deep.table.quantile(upper[k], owner[k], p[k])[0].value
            found[k] = np.where(upper[k], np.maximum(far, found[k]), np.minimum(far, found[k]))
        least, most = self.table.support(owner)
        return np.where(p > 0, found, np.where(upper, most, least))

    def ends(self, owner: Indices) -> tuple[Floats, Floats]:
        """The widest that each owner's support can be."""
        whole = joined([self.problem.whole(x) for x in self.batches])
        return whole.low[owner], whole.high[owner]

    def _afresh(self, owner: Indices, x: Floats) -> Estimate:
        """The log density by integrating the other variables out at each x."""
        found, batch = (
            Estimate(np.empty(x.size), np.empty(x.size)),
            np.searchsorted(self._first_owner, owner, "right") - 1,
        )
        for number, sections in enumerate(self.batches):
            if (k := np.flatnonzero(batch == number)).size:
                own, point = owner[k] - self._first_owner[number], Point.at(x[k, None])
                if sections.names[1:]:
                    with progress.reporting(f"evaluating {self.label(owner[k[0]])}"):
                        log, noise = integrate(
                            self.problem, [sections.inner(own, point)], Work(k.size)
                        )
                else:
                    log, noise = self.problem.log_density(
                        sections.at(own, point), sections.group[own]
                    )
                found.log[k], found.noise[k] = (
                    np.ravel(log) - self._log_total(owner[k]),
                    np.ravel(noise),
                )
        return found

    def _log_total(self, owner: Indices) -> Floats:
        return self.integral.log_mass[owner]

    def _tabulated(self, owner: Indices, x: Floats) -> Floats:
        """The log density where the table has it, and otherwise NaN."""
        least, most = self.support(owner)
        found: Floats = mend(
            np.full(x.size, np.nan), (x > least) & (x < most), self.table.log_density, owner, x
        )
        return found

    def estimate(self, owner: Indices, x: Floats) -> Estimate:
        """The log density, with its error."""
        low, high = self.ends(owner)
        found = Estimate(np.full(x.size, -np.inf), np.zeros(x.size))
        if (k := np.flatnonzero((x >= low) & (x <= high) & np.isfinite(x))).size:
            found.log[k] = self._tabulated(owner[k], x[k])
            if (k := k[np.isnan(found.log[k])]).size:
                # At 0, where a formula such as x**(k − 1) may be 0 · ∞, a tiny x is used.
                inside = np.where((x[k] == 0) & (low[k] == 0), 1e-300, x[k])
                found.log[k], found.noise[k] = self._afresh(owner[k], inside)
        return found

    def log_density(self, owner: Indices, x: Floats) -> Floats:
        log, noise = self.estimate(owner, x)
        is_nil = log + np.where(noise < np.inf, noise, 0) < np.log(_DEEP_TAIL)
        is_noisy = noise > _NOISY_DENSITY * np.maximum(np.abs(log), 1)
        if (is_unknown := np.isnan(log) | (is_noisy & ~is_nil & (log > -1e299))).any():
            k = is_unknown.argmax()
            raise AccuracyError(
                f"the density of {self.label(owner[k])} at {x[k]:g} is beyond what quadrature can "
                "follow. Ask for a less extreme point."
            )
        return np.where(is_noisy, -np.inf, log)

    @cached_property
    def moments(self) -> list[tuple[Floats, Floats]]:
        """The mean and the standard deviation, each with its relative error."""
        peak, log_unit = self.integral.scan.peak_and_unit
        # A peak that is wide in u may be far from the mean in θ, and 0 is then a better start.
        shift, shift_error = self.table.moment(1, peak, log_unit)
        unit, is_finite = np.exp(log_unit), np.isfinite(shift)
        mean = peak + unit * shift
        variance, error = self.table.moment(2, np.where(is_finite, mean, peak), log_unit)
        spread = np.where(variance < np.inf, np.sqrt(variance), 1)
        return [
            (mean, np.where(is_finite, shift_error / (np.abs(mean / unit) + spread), 0)),
            (
                np.where(is_finite, unit * np.sqrt(variance), np.abs(mean)),
                np.where(is_finite & (variance < np.inf), (error + shift_error**2) / variance, 0),
            ),
        ]

    @cached_property
    def nodes(self) -> tuple[Indices, Point, Floats]:
        return self.table.nodes()

    @cached_property
    def has_one_peak(self) -> Flags:
        """Whether the density rises and then falls, wherever it has mass worth speaking of."""
        owner, _, log = self.nodes
        change = np.diff(np.append(log[:, ::4].ravel(), 0))
        owner = np.repeat(owner, log[:, ::4].shape[1])
        moving = np.flatnonzero((np.abs(change) > 1e-6) & (owner == np.append(owner[1:], -1)))
        change, owner = change[moving], owner[moving]
        troughs = (change[:-1] < 0) & (change[1:] > 0) & (owner[1:] == owner[:-1])
        return np.asarray(np.bincount(owner[1:], troughs, self.owners) == 0)

    def poles(self, owner: int) -> list[float]:
        scan = self.integral.scan
        tail, places = taken(scan.ends.tail, 0), np.array(scan.lines.transform[:2])
        is_steep = (tail.is_straight > 0) & (tail.slope > -0.999) & np.isfinite(places)
        return sorted(set(places[is_steep & (scan.lines.owner == owner)].tolist()))

    def circular_mean(self) -> Floats:
        """The direction of E exp(iθ), or 0 for a distribution that has none."""
        with np.errstate(all="ignore"):
            sine, cosine = self.table.expectation(np.sin), self.table.expectation(np.cos)
        return np.where(np.hypot(sine, cosine) > LARGEST_ERROR, np.arctan2(sine, cosine), 0)

    def symptom(self, owner: int) -> Symptom:
        """Where and how the mass of an integral with the verdict INFINITE is infinite."""
        with np.errstate(all="ignore"):
            return symptom(self.problem, self.section(owner), self.integral.scan, owner)
