"""A posterior for each group: whether it is proper, its mass, and its marginals.

Each parameter takes a turn as the outermost integral. Every turn is a separate test of propriety
and a separate estimate of the mass, and they must all agree.
"""

from functools import cached_property
from itertools import product

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.integration.ends import Verdict
from exactbayes.integration.kernels import Kernel
from exactbayes.integration.marginal import LARGEST_ERROR, Marginal
from exactbayes.integration.nested import Problem
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array

_MOST_REASONS = 200
# Rounding moves the evidence by this much at about the size where it moves a probability by 1e-8.
_LARGEST_ROUNDING = 2e-3


class Solution:
    def __init__(self, problem: Problem, groups: int, innermost: str | None) -> None:
        self.problem, self.groups = problem, groups
        self.names = sorted(problem.axes, key=lambda name: name == innermost)
        self._turns = {name: self._marginal(name, np.arange(groups)) for name in self.names}
        self._of_proper: dict[str, Marginal] = {}

    def _marginal(self, name: str, group: Array) -> Marginal:
        return Marginal(self.problem, [name, *(x for x in self.names if x != name)], group, {})

    def _of_turns(self, field: str) -> Array:
        return np.array([getattr(turn.integral, field) for turn in self._turns.values()])

    @cached_property
    def _certain(self) -> Array:
        return np.array([turn.is_certain for turn in self._turns.values()])

    @cached_property
    def log_mass(self) -> Array:
        return self._of_turns("log_mass")[self._best, np.arange(self.groups)]

    @cached_property
    def _best(self) -> Array:
        return np.where(
            self._certain, [turn.error for turn in self._turns.values()], np.inf
        ).argmin(axis=0)

    @cached_property
    def _disagreement(self) -> Array:
        with np.errstate(all="ignore"):
            return np.where(
                self._certain, np.abs(self._of_turns("log_mass") - self.log_mass), 0
            ).max(axis=0)

    @cached_property
    def _is_empty(self) -> Array:
        return (
            (self._of_turns("log_mass") == -np.inf) & (self._of_turns("verdict") == Verdict.FINITE)
        ).all(axis=0)

    @cached_property
    def _own_error(self) -> Array:
        return np.where(self._certain, [turn.error for turn in self._turns.values()], 0).max(axis=0)

    @property
    def error(self) -> Array:
        """NaN for a group that is not proper."""
        return np.where(self.is_proper, np.maximum(self._own_error, self._disagreement), np.nan)

    @cached_property
    def is_proper(self) -> Array:
        finite, verdicts = self._certain.any(axis=0), self._of_turns("verdict")
        # A climb toward a peak that rounding hides looks endless to the turns that cannot see past.
        misled = (self._of_turns("hides_peak") & (verdicts == Verdict.UNDECIDED)).any(axis=0)
        infinite = (verdicts == Verdict.INFINITE).any(axis=0) & ~misled
        if (unknown := ~(finite | infinite | self._is_empty)).any():
            raise self._turns[self.names[0]].refusal(int(unknown.argmax()))
        if np.any(finite & (infinite | (self._disagreement > LARGEST_ERROR + 4 * self._own_error))):
            raise AccuracyError(
                f"the posterior of {', '.join(self.names)} cannot be certified: integrating them "
                "in different orders gives different answers. Use a prior with lighter tails."
            )
        if (worst := np.max(self._own_error, where=finite, initial=0)) > _LARGEST_ROUNDING:
            raise AccuracyError(
                f"the posterior of {', '.join(self.names)} cannot be certified: its log likelihood "
                f"is so large that rounding moves it by {worst:.1e}, and {_LARGEST_ROUNDING:.0e} "
                "is the most allowed. Use a conjugate prior, which needs no quadrature."
            )
        return finite

    def reasons(self) -> dict[str, Array]:
        """Why the groups that are not proper are not, each reason with the groups that it fits."""
        reasons: dict[str, Array] = {}
        turns = list(self._turns.values())
        for count, group in enumerate(np.flatnonzero(~self.is_proper)):
            diverging = [x for x in turns if x.integral.verdict[group] == Verdict.INFINITE]
            if not diverging:
                reason = "it has no mass, since the prior allows no value that the rows allow"
            elif len(turns) > 1 and count >= _MOST_REASONS:
                reason = "its mass is infinite"
            else:
                # A divergence of the outermost integral is the plainer one to describe.
                turn = min(
                    diverging,
                    key=lambda x: x.integral.scan.infinite_inside[
                        x.integral.lines.owner == group
                    ].any(),
                )
                reason = f"its mass is infinite, since its density {turn.symptom(int(group))}"
            reasons.setdefault(reason, np.zeros(self.groups, bool))[group] = True
        return reasons

    @cached_property
    def member(self) -> Array:
        """Each group's place among the proper ones."""
        return np.maximum(np.cumsum(self.is_proper) - 1, 0)

    def marginal(self, name: str) -> Marginal:
        """For the proper groups."""
        if self.is_proper.all():
            return self._turns[name]
        return self._of_proper.setdefault(
            name, self._marginal(name, np.flatnonzero(self.is_proper))
        )

    def best_marginal(self) -> Marginal:
        return self.marginal(self.names[int(self._certain[:, self.is_proper].sum(axis=1).argmax())])

    def is_unchanged_by(self, used: Kernel, other: Kernel) -> bool:
        """Whether two kernels agree across the bulk of each proper group's posterior."""
        group = np.flatnonzero(self.is_proper)
        if not group.size:
            return True
        owner = np.arange(group.size)
        sides = [
            [
                self.marginal(name).quantile(
                    np.full(owner.size, upper), owner, np.full(owner.size, 1e-3)
                )
                for upper in (False, True)
            ]
            for name in self.names
        ]
        for corner in product(*sides):
            at = {name: Point.at(x) for name, x in zip(self.names, corner, strict=True)}
            (first, noise), (second, _) = used.log(at, group), other.log(at, group)
            if not np.all(
                (first == second) | (np.abs(first - second) <= LARGEST_ERROR / 4 + 8 * noise)
            ):
                return False
        return True
