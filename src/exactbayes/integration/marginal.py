"""One variable's distribution, with the others integrated out. Nothing is computed until asked."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from exactbayes.display import progress
from exactbayes.errors import AccuracyError
from exactbayes.formulas.tree import Name
from exactbayes.integration.ends import Verdict
from exactbayes.integration.integral import Integral
from exactbayes.integration.kernels import At
from exactbayes.integration.nested import Problem
from exactbayes.integration.tabulated import Tabulated
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array, mend

# The greatest estimated error that is accepted, and the greatest when rounding is the cause.
LARGEST_ERROR, LARGEST_NOISE = 1e-8, 1e-4


class Marginal:
    """The distribution of names[0] for each entry of `group`, given the `fixed` values."""

    def __init__(
        self,
        problem: Problem,
        names: Sequence[str],
        group: Array,
        fixed: At,
        log_mass: Array | None = None,
        label: str = "",
    ) -> None:
        self.problem, self.names, self.group, self.fixed = problem, names, group, fixed
        self.label = label or str(Name(names[0]))
        # Where it is known already, densities need no integral over this variable.
        self._log_mass = log_mass

    @cached_property
    def integral(self) -> Integral:
        with np.errstate(all="ignore"), progress.reporting(f"integrating {self.label}"):
            return self.problem.integrate(self.names, self.fixed, self.group, outermost=True)

    @property
    def error(self) -> Array:
        return self.integral.error + self.integral.noise

    @property
    def is_certain(self) -> Array:
        """Whether each integral is finite, positive and accurate."""
        integral = self.integral
        accurate = integral.error <= LARGEST_ERROR + 4 * np.minimum(integral.noise, LARGEST_NOISE)
        if self._log_mass is not None:
            accurate &= np.abs(integral.log_mass - self._log_mass) <= 10 * (
                LARGEST_ERROR + self.error
            )
        return (integral.verdict == Verdict.FINITE) & accurate & np.isfinite(integral.log_mass)

    def symptom(self, owner: int) -> str:
        fixed = {name: point.take([owner]) for name, point in self.fixed.items()}
        with np.errstate(all="ignore"):
            return self.problem.symptom(self.names, fixed, self.integral, owner, self.group[owner])

    def refusal(self, owner: int) -> AccuracyError:
        integral = self.integral
        cause = (
            f"its estimated error is {self.error[owner]:.1g}, and the limit is {LARGEST_ERROR:g}"
        )
        if integral.verdict[owner] != Verdict.FINITE:
            cause = "it could not be decided whether its mass is finite"
        return AccuracyError(
            f"the distribution of {self.label} cannot be certified: {cause}. Use a proper prior "
            "with lighter tails, or shift and rescale the data."
        )

    @cached_property
    def table(self) -> Tabulated:
        if not self.is_certain.all():
            raise self.refusal(int(self.is_certain.argmin()))
        with np.errstate(all="ignore"):
            return Tabulated(self.integral)

    def quick_tail(self, upper: bool, owner: Array, x: Array) -> Array | None:
        """The tail, if there is a way to it that spares building the table."""
        return None

    def log_density(self, owner: Array, x: Array) -> Array:
        def exactly(owner: Array, x: Array) -> Array:
            flat, at = np.ravel(owner), {self.names[0]: Point.at(np.ravel(x))}
            at |= {name: point.take(flat) for name, point in self.fixed.items()}
            with progress.reporting(f"evaluating {self.label}"):
                log = self.problem.log_density(self.names[1:], at, self.group[flat])[0]
            if np.isnan(log).any():
                raise AccuracyError(
                    f"the density of {self.label} at {np.ravel(x)[np.isnan(log)][0]:g} is beyond "
                    "what quadrature can follow. Ask for a less extreme point."
                )
            total = self.table.log_mass if self._log_mass is None else self._log_mass
            return (log - total[flat]).reshape(np.shape(x))

        def inside(owner: Array, x: Array) -> Array:
            if self._log_mass is not None and "table" not in vars(self):
                return exactly(owner, x)
            least, most = self.table.support(owner)
            log = mend(
                np.full(np.shape(x), np.nan),
                (x > least) & (x < most),
                self.table.log_density,
                owner,
                x,
            )
            return mend(log, np.isnan(log), exactly, owner, x)

        axis = self.problem.axes[self.names[0]]
        possible = (x >= axis.low) & (x <= axis.high) & np.isfinite(x)
        return mend(np.full(np.shape(x), -np.inf), possible, inside, owner, x)

    def quantile(self, upper: Array, owner: Array, p: Array) -> Array:
        least, most = self.table.support(owner)
        return mend(
            np.where(upper, most, least),
            p > 0,
            lambda *x: self.table.quantile(*x)[0].value,
            upper,
            owner,
            p,
        )

    @cached_property
    def moments(self) -> list[tuple[Array, Array]]:
        """The mean and the variance, each with its relative error."""
        everyone = np.arange(self.group.size)
        lower, median, upper = (
            self.quantile(
                np.full(everyone.size, p > 0.5), everyone, np.full(everyone.size, min(p, 1 - p))
            )
            for p in (0.25, 0.5, 0.75)
        )
        shift, shift_error = self.table.moment(1, median)
        mean, finite = median + shift, np.isfinite(shift)
        variance, error = self.table.moment(2, np.where(finite, mean, median))
        return [
            (mean, np.where(finite, shift_error / (np.abs(mean) + upper - lower), 0)),
            (
                np.where(finite, variance, np.abs(mean)),
                np.where(finite & np.isfinite(variance), (error + shift_error**2) / variance, 0),
            ),
        ]

    @cached_property
    def nodes(self) -> tuple[Array, Point, Array]:
        return self.table.nodes()

    @cached_property
    def has_one_peak(self) -> Array:
        """Whether the density rises and then falls, wherever it has mass worth speaking of."""
        owner, _, log = self.nodes
        change = np.diff(np.append(log[:, ::4].ravel(), 0))
        owner = np.repeat(owner, log[:, ::4].shape[1])
        moving = np.flatnonzero((np.abs(change) > 1e-6) & (owner == np.append(owner[1:], -1)))
        change, owner = change[moving], owner[moving]
        troughs = (change[:-1] < 0) & (change[1:] > 0) & (owner[1:] == owner[:-1])
        return np.bincount(owner[1:], troughs, self.group.size) == 0

    def poles(self, owner: int) -> list[float]:
        lines, found = self.integral.lines, set()
        for places, ((_, end), *_) in zip(
            (lines.low, lines.high), self.integral.scan.ends, strict=True
        ):
            steep = (end.straight > 0) & (end.slope > -0.999) & np.isfinite(places)
            found |= set(places[steep & (lines.owner == owner)].tolist())
        return sorted(found)
