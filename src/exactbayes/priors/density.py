"""A prior of any shape, as factors that quadrature can evaluate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from exactbayes.distributions import Continuous, LogNormal, Normal
from exactbayes.errors import ModelError, quote
from exactbayes.formulas.kinks import is_kinked, kinks
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.log_form import log_name
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    names_in,
    substitute,
)
from exactbayes.integration.densities.grids import around, inside
from exactbayes.integration.densities.landmarks import find_landmarks
from exactbayes.integration.kernels import At, Gap, Kernel, formula_kernel, named
from exactbayes.integration.nested import Axis
from exactbayes.integration.transforms import split
from exactbayes.numerics.arrays import Array
from exactbayes.priors.shapes import LogFunction

_MOST_CUTS = 40
_HINT_PROBABILITIES = np.array([1e-9, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-9])


@dataclass(frozen=True)
class NamedFactor:
    """A distribution for one parameter."""

    name: str
    dist: Continuous

    def __call__(self, values: Mapping[str, Array]) -> Array:
        if isinstance(self.dist, LogNormal):
            # A vague one has mass, and moments, beyond the largest float.
            log = values[log_name(self.name)]
            return Normal(self.dist.mu, self.dist.sigma).logpdf(log) - log
        # An outer parameter comes in long runs of one value.
        x = values[self.name]
        starts = np.flatnonzero(np.diff(x, prepend=np.nan) != 0)
        return np.repeat(self.dist.known_log_density(x[starts]), np.diff(starts, append=x.size))


@dataclass(frozen=True)
class PriorDensity:
    """`formula` times the functions' exponentials. It is also the kernel for those functions."""

    ranges: tuple[tuple[str, Support], ...]
    formula: Expression
    functions: tuple[LogFunction, ...]

    @classmethod
    def of(
        cls, ranges: tuple[tuple[str, Support], ...], factors: list[Expression | LogFunction]
    ) -> "PriorDensity":
        formulas = [x for x in factors if not callable(x)]
        product = reduce(lambda a, b: Apply("*", (a, b)), formulas) if formulas else ONE
        density = cls(ranges, product, tuple(x for x in factors if callable(x)))
        with np.errstate(all="ignore"):
            density._refuse_unless_positive()
        return density

    @property
    def dists(self) -> dict[str, Continuous]:
        return {x.name: x.dist for x in self.functions if isinstance(x, NamedFactor)}

    @property
    def is_normalised(self) -> bool:
        """Whether it is just a distribution for each parameter, with none cut short."""
        ends = {name: dist.support() for name, dist in self.dists.items()}
        whole = all(
            x in ends and a <= ends[x][0] and ends[x][1] <= b for x, (a, b, _) in self.ranges
        )
        return whole and self.formula == ONE

    def as_given(self) -> Continuous | dict[str, Continuous | str] | None:
        """If it has distributions: the only one, or an entry for each parameter."""
        if not self.dists:
            return None
        entries: dict[str, Continuous | str] = {
            name: self.dists.get(name, "flat") for name, _ in self.ranges
        }
        if others := [name for name in entries if name not in self.dists]:
            entries[others[0]] = str(self.formula)
        return entries if len(entries) > 1 else next(iter(self.dists.values()))

    def kernels(self) -> list[Kernel]:
        return [formula_kernel(self.formula, dict(self.ranges)), self]

    @cached_property
    def _landmarks(self) -> dict[str, tuple[Axis, Array]]:
        with np.errstate(all="ignore"):
            return {name: self._search(name, support) for name, support in self.ranges}

    @property
    def axes(self) -> dict[str, Axis]:
        return {name: axis for name, (axis, _) in self._landmarks.items()}

    @property
    def _constants(self) -> dict[str, Expression]:
        return {} if "pi" in dict(self.ranges) else {"pi": Number(np.pi)}

    def _search(self, name: str, support: Support) -> tuple[Axis, Array]:
        """The parameter's range and cuts, and the places where its prior may peak."""
        low, high, _ = support
        cuts: list[float] = []
        hints = [np.empty(0)]
        if (dist := self.dists.get(name)) is not None:
            low, high = max(low, dist.support()[0]), min(high, dist.support()[1])
            hints += [dist.icdf(_HINT_PROBABILITIES)]
            cuts += [] if dist.domains else dist.landmarks().tolist()[:_MOST_CUTS]
        if not low < high:
            raise ModelError(
                f"the prior {dist!r} has no mass on {support}, the range of {Name(name)}. "
                "Use one that does."
            )
        for part in _parts_in(self.formula, name, dict(self.ranges)):
            formula = substitute(part, {name: Name("x")})
            zeros, extremes = find_landmarks(formula, low, high)
            zeros = inside(np.append(zeros, 0.0), low, high)
            singular = is_kinked(formula) | ~np.isfinite(
                evaluate_in_logs(formula, {"x": zeros}).log
            )
            cuts += zeros[singular][:_MOST_CUTS].tolist()
            peaks = np.append(zeros[~singular], extremes)[:_MOST_CUTS]
            hints += [peaks, around(peaks[peaks != 0][:8])[:: 1 if peaks.size < 3 else 2]]
        shared = tuple(
            x for x in kinks(substitute(self.formula, self._constants)) if {name} < set(names_in(x))
        )
        places = inside(np.array([low, high, *cuts]), *support[:2])
        gentle = tuple(places[self._is_bounded_near(name, places)].tolist())
        axis = Axis(float(low), float(high), tuple(sorted(set(cuts))), shared, gentle)
        return axis, np.concatenate(hints)

    def _is_bounded_near(self, name: str, places: Array) -> Array:
        """Whether no factor of the prior rises as it nears each place from either side."""
        x = places[:, None, None] * (1 + np.outer([-1, 1], [1e-13, 1e-10]))
        logs = [
            evaluate_in_logs(substitute(part, {name: Name("x")}), {"x": x}).log
            for part in _parts_in(self.formula, name, dict(self.ranges))
        ]
        # A part inside a larger formula may be a divisor, so it must not fall either.
        steady = [
            (log[..., 0] == log[..., 1]) | (np.abs(np.diff(log)[..., 0]) < 0.01) for log in logs
        ]
        if name in self.dists:
            log = self.dists[name].logpdf(x)
            steady.append(log[..., 0] <= log[..., 1] + 0.01)
        return np.all([np.ones(x.shape[:2], bool), *steady], axis=(0, 2)) & (places != 0)

    def _refuse_unless_positive(self) -> None:
        u = np.sinh(np.linspace(-4, 4, 81 if len(self.ranges) < 3 else 15) + 0.013)
        grids = []
        for axis in self.axes.values():
            lines = split(
                np.array([axis.low]),
                np.array([axis.high]),
                np.array([axis.cuts]),
                np.zeros(1),
                np.ones(1),
            )
            points = lines.take(np.arange(lines.owner.size)[:, None]).point(u).value.ravel()
            grids.append(inside(points, axis.low, axis.high))
        mesh = dict(zip(self.axes, np.meshgrid(*grids), strict=True))
        _, sign, log, _ = np.broadcast_arrays(
            *evaluate_in_logs(self.formula, mesh), *mesh.values()
        )[:4]
        top = np.where((sign > 0) & np.isfinite(log), log, -np.inf).max()
        ordinary = np.logical_and.reduce([np.abs(np.log10(np.abs(x))) < 4 for x in mesh.values()])
        wrong = ((sign < 0) & (log > top - 30)) | (np.isnan(sign) & ordinary)
        if wrong.any():
            k = np.argmin(
                np.where(wrong, sum(np.abs(np.log(np.abs(x))) for x in mesh.values()), np.inf)
            )
            where = ", ".join(f"{Name(name)} = {x.flat[k]:.4g}" for name, x in mesh.items())
            state = "negative" if sign.flat[k] < 0 else "undefined"
            raise ModelError(
                f"the prior {quote(str(self.formula))} is {state} at {where}. To leave a part of "
                "the range out, multiply by an indicator such as (p < 0.5)."
            )
        if top == -np.inf:
            raise ModelError(
                f"the prior {quote(str(self.formula))} has no mass; it must be above 0 somewhere."
            )

    def log(self, at: At, group: Array) -> tuple[Array, Array]:
        values = named({name: at[name] for name, _ in self.ranges})
        log = sum((function(values) for function in self.functions), np.zeros(group.size))
        exact = all(isinstance(x, NamedFactor) for x in self.functions)
        return log, np.where(np.isfinite(log), 1e-15 * np.abs(log) + (0 if exact else 1e-10), 0)

    def limits(self, names: Collection[str]) -> list[Gap]:
        return []

    def hints(self, name: str) -> Array:
        return self._landmarks[name][1][None] if name in self._landmarks else np.empty((1, 0))


def _parts_in(formula: Expression, name: str, parameters: Collection[str]) -> list[Expression]:
    """The largest parts of a formula that involve this parameter and no other."""
    used = set(names_in(formula)) & set(parameters)
    if name not in used or not isinstance(formula, Apply):
        return []
    if used == {name}:
        return [formula]
    return [part for operand in formula.operands for part in _parts_in(operand, name, parameters)]
