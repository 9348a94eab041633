"""Bayes's theorem as a sum over single values, with the other parameters integrated out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.atoms import Discrete, at_values
from exactbayes.distributions.batch import Shape
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.distributions.mixtures.mixture import MOST_COMPONENTS, Mixture
from exactbayes.errors import ModelError, listed
from exactbayes.families.base import Values
from exactbayes.formulas.tree import Apply, Expression, Name, Number, names_in
from exactbayes.inference.functions.closed_forms import mapped_values, of_independent
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.known_row import at_known_parameters
from exactbayes.inference.methods.predictives import by_integration
from exactbayes.inference.methods.quadrature import FormulaReducer, Quadrature
from exactbayes.integration.joint import Joint
from exactbayes.integration.kernels import OVERFLOWED
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array, Floats, Indices, blocks
from exactbayes.priors.atomic import AtomicPrior, Slice
from exactbayes.priors.density import NamedFactor
from exactbayes.statistics import Statistics
from exactbayes.statistics.summaries import Summaries

_MOST_CASES, _MOST_INTEGRALS = 20_000_000, 20_000
# A case with less of every group's mass than this is left out of a mixture of densities.
_LOG_NEGLIGIBLE = -36.0
_MOST_PREDICTIVES = 2_000


@dataclass(frozen=True, eq=False)
class Atomic(Method):
    prior: AtomicPrior

    @cached_property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.family, self.prior.rest, self.choice)

    @property
    def route(self) -> str:
        is_sum = all(len(x.fixed) == len(self.prior.names) for x in self.prior.slices)
        return "a sum over the values" + ", and quadrature" * (not is_sum)

    @property
    def reducer(self) -> FormulaReducer:
        return self.quadrature.reducer

    def solve(self, statistics: Summaries, evidence: Summaries | None = None) -> Solution:
        return _Summed(self, evidence or statistics)

    def with_weak_prior(self, statistics: Statistics) -> Method:
        return self


def _folded(node: Expression, fixed: Mapping[str, float]) -> Expression:
    """With the fixed values written in. A product with 0 is 0, so that it is seen as one value."""
    if fixed.keys() >= set(names_in(node)):
        return Number(float(at_values(node, fixed)))
    if not isinstance(node, Apply):
        return node
    operands = tuple(_folded(x, fixed) for x in node.operands)
    factors = {"*": operands, "/": operands[:1]}.get(node.operator, ())
    node = Number(0.0) if Number(0.0) in factors else Apply(node.operator, operands)
    return node if names_in(node) else _folded(node, fixed)


class _Cases:
    """One slice of the prior. Arrays are as (group, combination of values)."""

    def __init__(self, method: Atomic, part: Slice, statistics: Summaries) -> None:
        groups, self.size = np.size(statistics.n), part.log_weights.size
        self.fixed, self.free = (
            part.fixed,
            tuple(x for x in part.prior.names if x not in part.fixed),
        )
        if groups * self.size > (most := _MOST_INTEGRALS if self.free else _MOST_CASES):
            raise ModelError(
                f"{groups:,} groups times {self.size:,} values is more than the limit, {most:,}. "
                "Use fewer values, or fit the groups in batches."
            )
        density = part.prior.density
        own = [
            x for x in density.kernels if not (isinstance(x, NamedFactor) and x.name in part.fixed)
        ]
        likelihood = method.quadrature.reading.kernel(statistics)
        self.problem, self._groups = Problem(density.axes, [likelihood, *own], groups), groups
        self._by_name: dict[str, Marginals] = {}
        self.error = np.zeros(groups)
        if self.free:
            found = self.marginals(self.free[0])
            is_infinite = found.verdict == Verdict.INFINITE
            is_empty = (found.integral.log_mass == -np.inf) & (found.verdict == Verdict.FINITE)
            found.require(np.flatnonzero(~is_infinite & ~is_empty))
            logs = np.where(is_infinite, np.inf, found.integral.log_mass).reshape(groups, -1)
            self.error = np.where(found.is_certain, found.error, 0).reshape(groups, -1).max(axis=1)
        else:
            at = {name: Point.at(np.tile(x, (groups, 1))) for name, x in part.fixed.items()}
            logs = self.problem.log_density(at, np.arange(groups)).log + np.zeros(
                (groups, self.size)
            )
            if np.isnan(logs).any():
                raise self._no_likelihood(int(np.isnan(logs).any(axis=0).argmax()))
        # An overflow at a value such as p = 0 is a likelihood of 0.
        logs = np.where(logs > OVERFLOWED / 1e10, logs, -np.inf)
        self.logs: Floats = (
            np.where(part.log_weights > -np.inf, logs, -np.inf)
            + part.log_weights
            + self.problem.log_constant[:, None]
        )

    def _no_likelihood(self, case: int) -> ModelError:
        return ModelError(
            f"the rows have no likelihood at {self.shown(case)}. Leave that out of the prior."
        )

    def shown(self, case: int) -> str:
        return listed([f"{Name(name)} = {x[case]:g}" for name, x in self.fixed.items()])

    def sections(self, names: tuple[str, ...], owner: Indices) -> Sections:
        group, case = np.divmod(owner, self.size)
        return Sections(names, {name: Point.at(x[case]) for name, x in self.fixed.items()}, group)

    def marginals(self, name: str) -> Marginals:
        if name not in self._by_name:
            names = (name, *(x for x in self.free if x != name))
            every = np.arange(self._groups * self.size)
            self._by_name[name] = Marginals(self.problem, [self.sections(names, every)])
        return self._by_name[name]


@dataclass(frozen=True, eq=False)
class _Summed(Solution):
    method: Atomic
    statistics: Summaries

    @cached_property
    @np.errstate(all="ignore")
    def cases(self) -> list[_Cases]:
        return [_Cases(self.method, x, self.statistics) for x in self.method.prior.slices]

    @cached_property
    @np.errstate(all="ignore")
    def _log_mass(self) -> Floats:
        return np.asarray(np.logaddexp.reduce(np.hstack([x.logs for x in self.cases]), axis=1))

    def _shaped(self, by_group: Array) -> Array:
        return by_group.reshape(np.shape(self.statistics.n) + by_group.shape[1:])[()]

    def _shares(self, cases: _Cases) -> Floats:
        """Logs. An improper group borrows those of a proper one."""
        group = self._proper_group
        return cases.logs[group] - self._log_mass[group, None]

    @cached_property
    def _proper_group(self) -> Indices:
        proper = np.isfinite(self._log_mass)
        return np.where(proper, np.arange(proper.size), proper.argmax())

    def is_proper(self) -> Any:
        return self._shaped(np.isfinite(self._log_mass))

    def reasons(self) -> list[tuple[Array, str]]:
        found = [
            (
                self._log_mass == -np.inf,
                "it has no mass, since the prior allows no value that the rows allow",
            )
        ]
        for cases in self.cases:
            if (is_infinite := cases.logs == np.inf).any():
                where = (
                    f" at {cases.shown(int(is_infinite.any(axis=0).argmax()))}"
                    if cases.fixed
                    else ""
                )
                found.append((is_infinite.any(axis=1), f"its mass is infinite{where}"))
        return found

    def remedy(self) -> str:
        if np.any(self._log_mass == -np.inf):
            return "Give the prior more values."
        return self.method.prior.remedy()

    def error(self) -> Array:
        return np.where(
            self.is_proper(), self._shaped(np.max([x.error for x in self.cases], axis=0)), np.nan
        )[()]

    def component_names(self) -> tuple[str, ...]:
        return self.method.prior.names

    def _mixed(self, parts: list[tuple[Any, Floats]]) -> Any:
        """Each part has its log weight in each group."""
        if len(parts) == 1:
            return parts[0][0]
        logs = np.column_stack([log for _, log in parts])
        logs = self._shaped(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
        return Mixture.of_any_size([dist for dist, _ in parts], logs)

    def _weighty(self, cases: _Cases) -> Iterator[tuple[int, Floats]]:
        shares = self._shares(cases)
        weighty = np.flatnonzero(shares.max(axis=0) > _LOG_NEGLIGIBLE).tolist()
        return ((k, shares[:, k]) for k in weighty)

    def _parts(self, name: str, cases: _Cases) -> Iterator[tuple[Distribution, Floats]]:
        shares = self._shares(cases)
        if name in cases.fixed:
            total = np.logaddexp.reduce(shares, axis=1)
            within = np.where(total[:, None] > -np.inf, shares - total[:, None], 0)
            yield Discrete.with_logs(cases.fixed[name], self._shaped(within)), total
            return
        usable = np.flatnonzero(shares > -np.inf)
        for k, log in (
            self._weighty(cases) if cases.fixed else [(0, shares[:, 0])] * bool(usable.size)
        ):
            # A case that a group rules out has no distribution there, and borrows one.
            owner = self._proper_group * cases.size + k
            owner = np.where(log > -np.inf, owner, owner[log.argmax()])
            yield Integrated.of(cases.marginals(name), self._shaped(owner)), log

    @np.errstate(all="ignore")
    def marginals(self) -> dict[str, Any]:
        return {
            name: self._mixed([x for cases in self.cases for x in self._parts(name, cases)])
            for name in self.component_names()
        }

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        logs = np.hstack([self._shares(x) for x in self.cases])
        which = Discrete.with_logs(np.arange(logs.shape[1], dtype=float), self._shaped(logs))
        drawn = np.asarray(which.sample(shape, rng=rng), np.intp)
        group = np.broadcast_to(self._shaped(self._proper_group), drawn.shape).ravel()
        found, case = {name: np.empty(drawn.size) for name in self.component_names()}, drawn.ravel()
        for cases in self.cases:
            k = np.flatnonzero((case >= 0) & (case < cases.size))
            for name, values in cases.fixed.items():
                found[name][k] = values[case[k]]
            owner = group[k] * cases.size + case[k]
            for name in cases.free[: bool(k.size)]:
                found[name][k] = Integrated.of(cases.marginals(name), owner).sample(rng=rng)
            for position in range(1, len(cases.free) * bool(k.size)):
                for own in (k[x] for x in blocks(k.size, _MOST_PREDICTIVES)):
                    known = (*cases.fixed, *cases.free[:position])
                    at = {name: Point.at(found[name][own]) for name in known}
                    given = Marginals(
                        cases.problem, [Sections(cases.free[position:], at, group[own])]
                    )
                    found[cases.free[position]][own] = Integrated.of(
                        given, np.arange(own.size)
                    ).sample(rng=rng)
            case = case - cases.size
        return {name: x.reshape(drawn.shape)[()] for name, x in found.items()}

    def of_formula(self, formula: Expression) -> Distribution | None:
        names = names_in(formula)
        if len(names) > 1 and all(set(names) <= x.fixed.keys() for x in self.cases):
            values = [at_values(formula, x.fixed) for x in self.cases]
            logs = self._shaped(np.hstack([self._shares(x) for x in self.cases]))
            return mapped_values(str(formula), np.concatenate(values), logs)
        if len(names) == 1:
            return None
        is_simple = all(len(set(names) & set(x.free)) == 1 and x.fixed for x in self.cases)
        if is_simple and (found := self._case_by_case(formula)) is not None:
            return found
        if any(len(x.free) > 1 for x in self.cases):
            raise ModelError(
                f"{formula} joins parameters under a Discrete prior that leaves two or more to be "
                "integrated, which is too slow. Apply it to a few thousand draws of sample()."
            )
        return None

    def _case_by_case(self, formula: Expression) -> Distribution | None:
        """A mixture over the values, for a formula with one parameter that is integrated."""
        if sum(1 for x in self.cases for _ in self._weighty(x)) > MOST_COMPONENTS:
            return None
        parts: list[tuple[Any, Floats]] = []
        for cases in self.cases:
            (name,) = set(names_in(formula)) & set(cases.free)
            for (k, _), (dist, log) in zip(
                self._weighty(cases), self._parts(name, cases), strict=True
            ):
                own = _folded(formula, {x: values[k] for x, values in cases.fixed.items()})
                if isinstance(own, Number):
                    every = np.zeros((*dist.batch_shape, 1))
                    parts.append((mapped_values(str(formula), np.array([own.value]), every), log))
                else:
                    parts.append((of_independent(str(formula), own, {name: dist}), log))
        return self._mixed(parts)  # type: ignore[no-any-return]

    def log_evidence(self) -> Array:
        return self._shaped(self._log_mass - self.method.prior.rest.log_mass())

    def predictive(self, values: Values) -> Distribution:
        family, shape = self.method.family.for_new_rows, np.shape(self.statistics.n)
        parts: list[tuple[Any, Floats]] = []
        for cases in self.cases:
            if cases.fixed and cases.free:
                raise ModelError(
                    "there is no predictive where some parameters have a Discrete prior and others "
                    "a density. Draw the parameters with sample(), and simulate rows from those."
                )
            for k, log in self._weighty(cases):
                if len(parts) == _MOST_PREDICTIVES:
                    raise ModelError(
                        f"a predictive can mix {_MOST_PREDICTIVES:,} values of the parameters, and "
                        "this posterior has more. Use fewer values, or a prior with a density."
                    )
                if cases.free:
                    dist = by_integration(family, Joint(cases.problem, None), shape, values)
                else:
                    dist = at_known_parameters(
                        family, {name: x[k] for name, x in cases.fixed.items()}, shape, values
                    )
                parts.append((dist, log))
        return self._mixed(parts)  # type: ignore[no-any-return]
