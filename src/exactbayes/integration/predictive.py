"""The distribution of a new row: its likelihood, averaged over the posterior.

The average is a sum over the posterior's nodes wherever two rules agree on it. In a far tail, or if
the row's density has a kink, it is the evidence with the new row over the evidence without it.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from exactbayes.errors import AccuracyError
from exactbayes.integration.joint import Joint
from exactbayes.integration.kernels import At, Estimate, Kernel
from exactbayes.integration.marginals import LARGEST_ERROR, Marginals
from exactbayes.integration.nested import Integrand, Work, integrate
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.transforms import LAST_IN_FLOATS, Point
from exactbayes.numerics.arrays import Flags, Floats, Indices, blocks
from exactbayes.numerics.roots import solve_increasing

_TOLERANCE = 1e-9
# Nodes lighter than this lie at the edge of what the rule covers, so a sum must not depend on them.
_LOG_EDGE_WEIGHT = -36.0
# With more groups than this, the nodes of two parameters would take too much memory.
_MOST_GROUPS = 500
# Beyond this many points for each distribution, its table is quicker than a sum for each.
_FEW = 160
_TERMS_AT_A_TIME = 1 << 18


class Predictive(Marginals):
    """The problem's last kernel is the new row's density, and the row is its first name."""

    def __init__(
        self,
        problem: Problem,
        sections: Sections,
        label: str,
        posterior: Joint | None,
        tails: tuple[Kernel, Kernel] | None,
    ) -> None:
        """Without a posterior, the density is normalised. `tails` are P(X ≤ x) and P(X > x)."""
        super().__init__(problem, [sections], label)
        self._posterior, self._tails, self._sections = posterior, tails, sections
        # A mixture's narrow part can fall between the nodes. Only the total mass shows that.
        self.may_miss_mass = (
            posterior is not None and tails is None and bool(problem.kernels[-1].multimodal)
        )

    def cut_opposite_mass(self, direction: str | None) -> "Predictive":
        """For an angle: the same distributions, each over the turn around its mean direction.

        If that is a parameter, its posterior shows it at no further cost.
        """
        if direction is not None and self._posterior is not None:
            owners = self._posterior.owners(direction)[self._sections.group]
            centre = self._posterior.marginals.circular_mean()[owners]
        else:
            self.require(np.arange(self.owners))
            centre = self.circular_mean()
        other = self.with_problem(self.problem)
        other._sections = self._sections._replace(ends=(centre - np.pi, centre + np.pi))
        other.batches = [other._sections]
        return other

    def _log_total(self, owner: Indices) -> Floats:
        if self._posterior is None:
            return np.zeros(owner.size)
        return self._posterior.inner_log_mass[self._sections.group[owner]]

    def _new_integrand(self) -> Integrand:
        return _Summed(self) if self._trusts_nodes else super()._new_integrand()

    def _certified(self) -> Flags:
        gap = self.integral.log_mass - self._log_total(np.arange(self.owners))
        if self._posterior is not None:
            gap += self.problem.kernels[-1].log_constant
            gap /= 1 + self._posterior.error[self._sections.group] / LARGEST_ERROR
        return np.asarray(super()._certified() & (np.abs(gap) <= 10 * (LARGEST_ERROR + self.error)))

    @property
    def _has_nodes(self) -> bool:
        if self._posterior is None:
            return False
        return (
            not self.may_miss_mass
            if len(self._posterior.names) == 1
            else self.problem.groups <= _MOST_GROUPS
        )

    @cached_property
    def _trusts_nodes(self) -> bool:
        """Both rules miss a jump or a kink that lies beside a panel's edge, and so agree."""
        names = () if self._posterior is None else self._posterior.names
        row, x = self.problem.kernels[-1], self._sections.names[0]
        return self._has_nodes and not any(row.has_moving_kink(name, x) for name in names)

    def _summed(self, kernel: Kernel, at: At, group: Indices, is_second: bool) -> Floats:
        """The log of the kernel's mean at each flat point. NaN if the nodes do not reach."""
        assert self._posterior is not None
        nodes, found = self._posterior.cubature(is_second), np.empty(group.size)
        starts, stops = (
            np.searchsorted(nodes.group, group),
            np.searchsorted(nodes.group, group, "right"),
        )
        for own in np.unique(group):
            points = np.flatnonzero(group == own)
            some = slice(starts[points[0]], stops[points[0]])
            # Points run down and nodes across, so what depends on the nodes alone is found once.
            fixed = {name: Point(*(x[None, some] for x in y)) for name, y in nodes.at.items()}
            log_weight = nodes.log_weight[some]
            is_edge = log_weight < _LOG_EDGE_WEIGHT
            for block in blocks(points.size, max(_TERMS_AT_A_TIME // log_weight.size, 1)):
                k = points[block]
                values = {name: x.take(k[:, None]) for name, x in at.items()} | fixed
                log = kernel.log(values, group[k], False).log + kernel.log_constant + log_weight
                log[:, is_edge] = np.fmax(log[:, is_edge], -np.inf)
                # A chance is at most 1, so a node that rounding hides adds at most its weight.
                is_hidden = np.isnan(log) & self.is_discrete
                log = np.where(is_hidden, log_weight, log) if self.is_discrete else log
                top = log.max(axis=1)
                terms = np.exp(log - top[:, None])
                total, of_edge = terms.sum(axis=1), terms.sum(axis=1, where=is_edge | is_hidden)
                found[k] = np.where(of_edge < _TOLERANCE * total, top + np.log(total), np.nan)
        return found

    def checked_sum(self, kernel: Kernel, sections: Sections) -> Estimate:
        """The log of the kernel's mean for each section. NaN where the two rules disagree."""
        first, second = (
            self._summed(kernel, sections.fixed, sections.group, x) for x in (False, True)
        )
        gap = np.abs(first - second)
        return Estimate(np.where(gap < _TOLERANCE, first, np.nan), gap + _TOLERANCE / 20)

    def _mean(self, kernel: Kernel, owner: Indices, x: Floats) -> Estimate:
        """The log of the posterior mean of a kernel of the new row, at each x."""
        sections = self._sections.inner(owner, Point.at(x[:, None]))
        found = Estimate(np.full(x.size, np.nan), np.zeros(x.size))
        if self._trusts_nodes:
            found = self.checked_sum(kernel, sections)
        if (k := np.flatnonzero(np.isnan(found.log))).size:
            problem = replace(self.problem, kernels=[*self.problem.kernels[:-1], kernel])
            log, found.noise[k] = integrate(problem, [sections.take(k)], Work(k.size))
            found.log[k] = log + kernel.log_constant - self._log_total(owner[k])
        return found

    def _afresh(self, owner: Indices, x: Floats) -> Estimate:
        if self._posterior is None:
            return super()._afresh(owner, x)
        return self._mean(self.problem.kernels[-1], owner, x)

    def _tabulated(self, owner: Indices, x: Floats) -> Floats:
        if "table" in vars(self) or (self.may_miss_mass and not self.is_discrete):
            return super()._tabulated(owner, x)
        return np.full(x.size, np.nan)

    is_discrete = False

    def stated_support(self, owner: Indices) -> tuple[Floats, Floats]:
        return self.support(owner) if self._tails is None else self.ends(owner)

    def _needs_table(self, count: int) -> bool:
        return self._tails is None or count > _FEW * self.owners

    def tail(self, upper: bool, owner: Indices, x: Floats) -> Floats:
        if self._tails is not None and not self._needs_table(x.size):
            low, high = self.ends(owner)
            found = np.where((x <= low) == upper, 1.0, 0.0)
            if not (k := np.flatnonzero((x > low) & (x < high))).size:
                return found
            log, noise = self._mean(self._tails[upper], owner[k], x[k])
            found[k] = np.exp(np.minimum(log, 0))
            if np.all(found[k] * noise <= LARGEST_ERROR + self._error_of_posterior):
                return found
        return super().tail(upper, owner, x)

    @property
    def _error_of_posterior(self) -> float:
        return 0.0 if self._posterior is None else float(np.nanmax(self._posterior.error))

    def quantile(self, upper: Flags, owner: Indices, p: Floats) -> Floats:
        if self._has_nodes and not self._needs_table(8 * p.size) and p.min(initial=1) > 1e-12:
            try:
                return self._solved(upper, owner, p)
            except AccuracyError:
                pass
        return super().quantile(upper, owner, p)

    def _solved(self, upper: Flags, owner: Indices, p: Floats) -> Floats:
        """By Newton's method on the tail's normal score, first with one rule and then checked."""
        assert self._tails is not None
        tails, row = self._tails, self.problem.kernels[-1]
        whole = self.problem.layout(self._sections.names[0]).whole.take(self._sections.group[owner])

        def mismatch(u: Floats, k: Indices, is_checked: bool) -> tuple[Floats, Floats]:
            point, log_jacobian = whole.take(k).point_and_jacobian(u)
            sections, log = (
                self._sections.inner(owner[k], Point.at(point.value[:, None])),
                np.empty(k.size),
            )
            for side in (False, True):
                if (j := np.flatnonzero(upper[k] == side)).size and is_checked:
                    log[j], noise = self._mean(tails[side], owner[k[j]], point.value[j])
                    if not np.all(noise <= LARGEST_ERROR + self._error_of_posterior):
                        raise AccuracyError("rounding hides a tail, so the table is needed.")
                elif j.size:
                    log[j] = self._summed(tails[side], *sections.take(j)[1:3], True)
            # A sum is out of reach only far out in the tail that it measures.
            log = log if is_checked else np.fmax(log, -np.inf)
            score = ndtri(np.exp(np.minimum(log, 0)))
            log_density = self._summed(row, sections.fixed, sections.group, True) + log_jacobian
            slope = np.exp(log_density + score * score / 2) * np.sqrt(2 * np.pi)
            return np.where(upper[k], -1, 1) * (score - ndtri(p[k])), slope

        k, bounds = np.arange(p.size), (-LAST_IN_FLOATS, LAST_IN_FLOATS)
        u = solve_increasing(
            lambda u, k: mismatch(u, k, False), np.zeros(p.size), np.full(p.size, 1e-2), k
        )
        width = np.fmin(1 / mismatch(u, k, False)[1], 1)
        u = solve_increasing(lambda u, k: mismatch(u, k, True), u, width * 100, k, bounds=bounds)
        return whole.point(u).value


class _Summed(Integrand):
    def __init__(self, predictive: Predictive) -> None:
        super().__init__(predictive.problem, predictive.batches, Work(predictive.owners))
        self._predictive = predictive

    def _marginal(self, line: Indices, u: Floats, is_checked: bool, result: Estimate) -> None:
        (sections,), log_jacobian = self.inner_sections(line, u)
        row, line, u = self.problem.kernels[-1], line.repeat(u.shape[1]), u.ravel()
        log, noise = self._predictive.checked_sum(row, sections)
        log += log_jacobian + self._predictive._log_total(self.lines.owner[line]) - row.log_constant
        self._note_highest(self.lines.owner[line], u, log)
        if (k := np.flatnonzero(np.isnan(log))).size:
            rest = Estimate(np.empty((k.size, 1)), np.empty((k.size, 1)))
            super()._marginal(line[k], u[k, None], is_checked, rest)
            log[k], noise[k] = rest.log[:, 0], rest.noise[:, 0]
        result.log[:], result.noise[:] = (
            log.reshape(result.log.shape),
            noise.reshape(result.log.shape),
        )
