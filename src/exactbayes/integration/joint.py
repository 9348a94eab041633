"""A joint density for each group: whether it is proper, its mass, its marginals and its nodes.

Each parameter takes a turn as the outermost integral. Every order is a separate test of propriety
and a separate estimate of the mass, and they must all agree.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product, starmap, zip_longest

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.integration.cubature import Cubature, cubature
from exactbayes.integration.kernels import Kernel
from exactbayes.integration.marginals import LARGEST_ERROR, Marginals
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Flags, Floats, Indices

_MOST_REASONS = 200
# An order that is not certain may exceed the best one's log mass by this, besides its own error.
_UNCERTAIN_EXCESS = 1e-3
# Rounding moves the evidence by this much at about the size where it moves a probability by 1e-8.
_LARGEST_ROUNDING = 2e-3
# Compressed rows are compared with the rows themselves at these tails of every marginal.
_COMPARED_TAIL = 1e-3


class Joint:
    """Arrays have an entry for each group, unless they are said to be as (order, group)."""

    def __init__(self, problem: Problem, innermost: str | None) -> None:
        """`innermost` is the parameter that is cheapest to integrate out, if one is."""
        self.problem, self._innermost, self._every = problem, innermost, np.arange(problem.groups)
        with np.errstate(all="ignore"):
            self.names = tuple(
                sorted(problem.axes, key=lambda x: (problem.layout(x).is_smooth, x == innermost))
            )
        orders = ((name, *(x for x in self.names if x != name)) for name in self.names)
        self.marginals = Marginals(problem, [Sections(x, {}, self._every) for x in orders])
        self._cubatures: dict[bool, Cubature] = {}

    @classmethod
    def with_fewest_rows(cls, problem: Problem, innermost: str | None) -> "Joint":
        """With each kernel's rows compressed as far as leaves it the same."""
        last: Joint | None = None
        for rung in zip_longest(*(x.compressed() for x in problem.kernels)):
            pairs = [(short or x, x) for short, x in zip(rung, problem.kernels, strict=True)]
            changed = [(used, exact) for used, exact in pairs if used is not exact]
            # Even a solution that fails shows where the next kernels have to agree.
            if last is None or all(starmap(last._is_unchanged_by, changed)):
                last = cls(replace(problem, kernels=[used for used, _ in pairs]), innermost)
                if all(starmap(last._is_unchanged_by, changed)):
                    return last
        return cls(problem, innermost)

    def cut_opposite_mass(self, angle: str) -> "Joint":
        """The same density, periodic in `angle`, over the turn around its mean direction."""
        if not self.is_proper.any():
            return self
        centre, axis = self.marginals.circular_mean()[self.owners(angle)], self.problem.axes[angle]
        return Joint(
            replace(self.problem, axes={**self.problem.axes, angle: axis.turned_to(centre)}),
            self._innermost,
        )

    def owners(self, name: str) -> Indices:
        """Each group's place in `marginals`. An improper group borrows that of a proper one."""
        group = np.where(self.is_proper, self._every, self.is_proper.argmax())
        return self.names.index(name) * self._every.size + group

    def _by_order(self, by_owner: np.ndarray) -> np.ndarray:
        return by_owner.reshape(len(self.names), -1)

    @cached_property
    def _is_certain(self) -> Flags:
        """As (order, group)."""
        return self._by_order(self.marginals.is_certain)

    @cached_property
    def inner_log_mass(self) -> Floats:
        """The log integral of `problem.log_density`, by the most accurate order."""
        errors = np.where(self._is_certain, self._by_order(self.marginals.error), np.inf)
        return np.asarray(
            self._by_order(self.marginals.integral.log_mass)[errors.argmin(axis=0), self._every]
        )

    @property
    def log_mass(self) -> Floats:
        return self.inner_log_mass + self.problem.log_constant

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        """The greatest error of an order that is certain, and the disagreement among them."""
        with np.errstate(all="ignore"):
            gaps = np.abs(self._by_order(self.marginals.integral.log_mass) - self.inner_log_mass)
        own, gap = (
            np.where(self._is_certain, x, 0).max(axis=0)
            for x in (self._by_order(self.marginals.error), gaps)
        )
        return own, gap

    @property
    def error(self) -> Floats:
        """NaN for a group that is not proper."""
        return np.where(self.is_proper, np.maximum(*self._errors), np.nan)

    @cached_property
    def is_proper(self) -> Flags:
        scan, verdicts = self.marginals.integral.scan, self._by_order(self.marginals.verdict)
        is_finite, (error, disagreement) = self._is_certain.any(axis=0), self._errors
        is_empty = self._by_order(scan.owner_top == -np.inf) & (verdicts == Verdict.FINITE)
        # One order may see a peak that rounding hides. The others see only the climb toward it.
        is_misled = self._by_order(scan.hides_peak) & (verdicts == Verdict.UNDECIDED)
        is_infinite = (verdicts == Verdict.INFINITE).any(axis=0) & ~is_misled.any(axis=0)
        if (is_unknown := ~(is_finite | is_infinite | is_empty.all(axis=0))).any():
            raise self.marginals.refusal(int(is_unknown.argmax()))
        is_at_odds = (disagreement > LARGEST_ERROR + 4 * error) | self._is_contradicted()
        if np.any(is_finite & (is_infinite | is_at_odds)):
            raise AccuracyError(
                f"the posterior of {', '.join(self.names)} cannot be certified: integrating them "
                "in different orders gives different answers. Use a prior with lighter tails."
            )
        if (worst := error.max()) > _LARGEST_ROUNDING:
            raise AccuracyError(
                f"the posterior of {', '.join(self.names)} cannot be certified: its log likelihood "
                f"is so large that rounding moves it by {worst:.1e}, and {_LARGEST_ROUNDING:.0e} "
                "is the most allowed. Use a conjugate prior, which needs no quadrature."
            )
        return np.asarray(is_finite)

    def _is_contradicted(self) -> Flags:
        """Whether an order that is not certain has still found far more mass than the best one."""
        with np.errstate(all="ignore"):
            excess = self._by_order(self.marginals.integral.log_mass) - self.inner_log_mass
        is_finite = self._by_order(self.marginals.verdict == Verdict.FINITE)
        allowed = _UNCERTAIN_EXCESS + 20 * self._by_order(self.marginals.error)
        return np.asarray((is_finite & (excess > allowed)).any(axis=0))

    def reasons(self) -> dict[str, Flags]:
        """Why the groups that are not proper are not, each reason with the groups that it fits."""
        reasons: dict[str, Flags] = {}
        verdicts = self._by_order(self.marginals.verdict)
        for count, group in enumerate(np.flatnonzero(~self.is_proper)):
            diverging = (
                np.flatnonzero(verdicts[:, group] == Verdict.INFINITE) * self._every.size + group
            )
            if not diverging.size:
                reason = "it has no mass, since the prior allows no value that the rows allow"
            elif len(self.names) > 1 and count >= _MOST_REASONS:
                reason = "its mass is infinite"
            else:
                plainest = min(self.marginals.symptom(int(owner)) for owner in diverging)
                reason = f"its mass is infinite, since its density {plainest.text}"
            reasons.setdefault(reason, np.zeros(self._every.size, bool))[group] = True
        return reasons

    @cached_property
    def best_order(self) -> int:
        """The position of the name whose marginal is certain for the most groups."""
        return int(self._is_certain[:, self.is_proper].sum(axis=1).argmax())

    def cubature(self, is_second: bool = False) -> Cubature:
        """Nodes and weights by group. The second rule shares no node, and checks the first."""
        if is_second not in self._cubatures:
            owner = self.owners(self.names[self.best_order])[self.is_proper]
            self.marginals.require(owner)
            with np.errstate(all="ignore"):
                self._cubatures[is_second] = cubature(self.marginals, owner, is_second)
        return self._cubatures[is_second]

    def _is_unchanged_by(self, used: Kernel, other: Kernel) -> bool:
        """Whether two kernels agree across the bulk of each proper group's posterior."""
        try:
            if not (group := np.flatnonzero(self.is_proper)).size:
                return not self.problem.regions
            owner = np.array([self.owners(name)[group] for name in self.names]).repeat(2)
            is_upper, tail = np.arange(owner.size) % 2 == 1, np.full(owner.size, _COMPARED_TAIL)
            sides = self.marginals.quantile(is_upper, owner, tail).reshape(len(self.names), -1, 2)
        except AccuracyError:  # Compressed rows can make narrow peaks that the rows do not.
            return False
        corners = np.array(list(product(range(2), repeat=len(self.names)))).T
        at = {
            name: Point.at(x[:, k]) for name, x, k in zip(self.names, sides, corners, strict=True)
        }
        (first, noise), (second, _) = used.log(at, group, False), other.log(at, group, False)
        return bool(
            np.all((first == second) | (np.abs(first - second) <= LARGEST_ERROR / 4 + 8 * noise))
        )
