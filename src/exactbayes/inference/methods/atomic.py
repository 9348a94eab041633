"""Bayes's theorem as a sum over single values, with the other parameters integrated out.

Where some parameters are left to integrate, the rows are kept. Each group at each combination of
values is then a group of an ordinary fit, in which those values are columns.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from exactbayes.distributions import Continuous, Distribution
from exactbayes.distributions.atoms import Discrete, at_values
from exactbayes.distributions.batch import Shape
from exactbayes.distributions.mixtures.mixture import MOST_COMPONENTS, Mixture
from exactbayes.distributions.mixtures.stacked_mixture import StackedMixture
from exactbayes.errors import AccuracyError, ModelError, listed, quote
from exactbayes.families.base import Values, role_name
from exactbayes.families.forms import form_of
from exactbayes.families.held import held_role
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.separation import Separated, factors_of
from exactbayes.formulas.tree import COMPARISONS, ONE, Apply, Expression, Name, Number, names_in
from exactbayes.inference.functions.closed_forms import mapped_values, of_independent
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.choosing import method_under
from exactbayes.inference.methods.known_row import at_known_parameters
from exactbayes.inference.methods.quadrature import FormulaReducer
from exactbayes.integration.kernels import OVERFLOWED
from exactbayes.integration.likelihood_kernel import Reading, bounded_density, read_likelihood
from exactbayes.integration.rows import Rows
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array, Flags, Floats, Indices, blocks
from exactbayes.priors.atomic import AtomicPrior, Slice
from exactbayes.statistics import Statistics
from exactbayes.statistics.array_rows import ArrayRows
from exactbayes.statistics.summaries import Summaries

_MOST_CASES, _MOST_INTEGRALS, _MOST_TERMS = 20_000_000, 20_000, 1_000_000_000
# A case with less of every group's mass than this is left out of a mixture of densities.
_LOG_NEGLIGIBLE = -36.0
_MOST_PREDICTIVES = 2_000
_ROWS_AT_A_TIME = 1_000_000
# The most that rounding in the log likelihood may move a probability.
_LARGEST_ROUNDING, _ROUNDING = 1e-4, 1e-15

# A distribution, and its log weight in each group.
_Part = tuple[Any, Floats]


@dataclass(frozen=True, eq=False)
class Atomic(Method):
    prior: AtomicPrior

    @property
    def route(self) -> str:
        routes = sorted({x.route for x in self.methods if x})
        return "a sum over the values" + f", and {' or '.join(routes)}" * bool(routes)

    @cached_property
    def methods(self) -> list[Any]:
        """For the parameters that each slice leaves, if it leaves any."""
        return [self._method_of(x) for x in self.prior.slices]

    def _method_of(self, part: Slice) -> Method | None:
        if part.prior is None:
            return None
        family = self.family.holding(tuple(part.fixed))
        if part.fixed and len(family.parameters) > 2 and form_of(family) is None:
            held, left = (listed([*map(quote, x)]) for x in (part.fixed, family.parameters))
            raise ModelError(
                f"each value of {held} leaves {len(family.parameters)} unknowns, {left}, and "
                "outside a regression the limit is two. Fix one at a known value, or fit a model "
                "for each value and weigh them with bayes_factor."
            )
        return method_under(family, part.prior, self.choice).with_tolerance(self.tolerance)

    @cached_property
    def reading(self) -> Reading | None:
        """None unless sums over the rows serve every value, so that no row need be kept."""
        likelihood, slices = self.family.bound_likelihood, self.prior.slices
        # A limit in the sums takes a < b for a ≤ b, but single values may tie.
        factors = (x.operator for x in factors_of(likelihood.density) if isinstance(x, Apply))
        is_partly_held = any(x and part.fixed for x, part in zip(self.methods, slices, strict=True))
        if is_partly_held or {"<", ">"} & set(factors):
            return None
        reading = read_likelihood(likelihood, is_integrated=False)
        return None if reading.form.mixed else reading

    @cached_property
    def reducer(self) -> FormulaReducer:
        formulas = self.family.formulas
        if self.reading:
            return FormulaReducer(self.reading.form, formulas)
        roles = tuple(role_name(role) for role, x in formulas.items() if names_in(x))
        return FormulaReducer(Separated((), (), (), (), ()), formulas, roles)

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


def _shared_out(logs: Floats) -> tuple[Floats, Floats]:
    """Each row's total, and its parts' shares of that. A row with no mass borrows another's."""
    total = np.logaddexp.reduce(logs, axis=1)
    row = np.where(total > -np.inf, np.arange(total.size), total.argmax())
    return total, (logs - total[:, None])[row]


def _require_room(count: int, noun: str, size: int, most: int) -> None:
    if count * size > most:
        raise ModelError(
            f"{count:,} {noun} times {size:,} values of the prior is more than the limit, "
            f"{most:,}. Use fewer values, or fit the groups in batches."
        )


class _Cases:
    """One slice of the prior. Tables are as (group, combination of values).

    A pair is a place in such a table, counted along its rows.
    """

    def __init__(self, method: Atomic, position: int, statistics: Summaries) -> None:
        part, self._method = method.prior.slices[position], method.methods[position]
        self.family, self.fixed, self.size = method.family, part.fixed, part.log_weights.size
        self.free = part.prior.names if part.prior else ()
        self._groups = np.size(statistics.n)
        _require_room(
            self._groups, "groups", self.size, _MOST_INTEGRALS if self.free else _MOST_CASES
        )
        is_allowed = np.tile(part.log_weights > -np.inf, (self._groups, 1))
        if self.free:
            logs, self.errors = self._integrated(statistics, is_allowed.ravel(), not method.reading)
        elif method.reading is None:
            held = self.family.holding(tuple(self.fixed))
            reducer = FormulaReducer(read_likelihood(held.bound_likelihood).form, held.formulas)
            logs = self._reduced(statistics, reducer)[1].reshape(is_allowed.shape)
            self.errors = _ROUNDING * np.abs(logs)
        else:
            kernel = method.reading.kernel(statistics)
            at = {name: Point.at(np.tile(x, (self._groups, 1))) for name, x in self.fixed.items()}
            logs, self.errors = kernel.log(at, np.arange(self._groups), True)
            logs = logs + kernel.log_constant[:, None]
        logs = np.where(is_allowed, logs, -np.inf)
        if np.isnan(logs).any():
            where = self.shown(int(np.isnan(logs).any(axis=0).argmax()))
            raise ModelError(
                f"the rows have no likelihood at {where}. Leave that out of the prior."
            )
        # An overflow at a value such as p = 0 is a likelihood of 0.
        self.logs: Floats = np.where(logs > OVERFLOWED / 1e10, logs, -np.inf) + part.log_weights

    def _reduced(self, statistics: Summaries, reducer: FormulaReducer) -> tuple[Summaries, Floats]:
        """Each pair's statistics, and the part of its log likelihood that has no free parameter."""
        size = self.size
        kept, pairs = statistics.kept, self._groups * size
        columns = {k: np.concatenate([x.columns[k] for x in kept]) for k in kept[0].columns}
        group, weight = (np.concatenate(x) for x in zip(*(x[:2] for x in kept), strict=True))
        rows = Rows.distinct(group, weight, columns, self._groups) if group.size else kept[0]
        most = _MOST_CASES if reducer.keeps_rows else _MOST_TERMS
        _require_room(rows.group.size, "distinct rows", size, most)
        likelihood = self.family.holding(tuple(self.fixed)).bound_likelihood
        held = {held_role(name): x for name, x in self.fixed.items()}
        conditions = [
            x
            for x in factors_of(bounded_density(likelihood, tuple(map(role_name, held))))
            if isinstance(x, Apply) and x.operator in COMPARISONS
            if set(self.free).isdisjoint(names_in(x))
        ]
        found: list[Summaries] = []
        is_ruled_out = np.zeros(pairs, bool)
        for block in blocks(rows.group.size * size, _ROWS_AT_A_TIME):
            row, case = np.divmod(np.arange(block.start, block.stop), size)
            values = {role: x[case] for role, x in held.items()} | {
                role: rows.columns[role_name(role)][row] if names_in(x) else float(evaluate(x, {}))
                for role, x in self.family.formulas.items()
            }
            pair, weight = rows.group[row] * size + case, rows.weight[row]
            for condition in conditions:
                holds = evaluate(condition, {role_name(role): x for role, x in values.items()})
                is_ruled_out[pair[(holds == 0) & (weight > 0)]] = True
            more = reducer.reduce(ArrayRows(pair.size, pair, pairs, weight), values)
            found = [found[0].merge(more) if found else more]
        sums = zip(reducer.form.sums, found[0].sums, strict=True)
        logs = sum(total for term, total in sums if term.parameter == ONE)
        return found[0], np.where(is_ruled_out, -np.inf, logs)

    def _integrated(
        self, statistics: Summaries, is_allowed: Flags, has_rows: bool
    ) -> tuple[Floats, Floats]:
        """The log mass of each pair, and its error."""
        logs = np.where(is_allowed, 0.0, -np.inf)
        if has_rows:
            statistics, constants = self._reduced(statistics, self._method.reducer)
            logs += constants
        terms = (np.broadcast_to(x, logs.size) for x in statistics.terms())
        self._statistics = statistics.with_terms(terms)
        self._solutions: dict[bytes, Any] = {}
        errors = np.zeros(logs.size)
        if (pairs := np.flatnonzero(np.isfinite(logs))).size:
            logs[pairs], errors[pairs] = (
                self.solution(pairs).log_mass(),
                self.solution(pairs).error(),
            )
        return logs.reshape(-1, self.size), errors.reshape(-1, self.size)

    def solution(self, pairs: Indices) -> Any:
        """A fit whose groups are these pairs."""
        if (key := pairs.tobytes()) not in self._solutions:
            self._solutions[key] = self._method.solve(self._statistics.map(lambda x: x[pairs]))
        return self._solutions[key]

    def values(self, case: int) -> dict[str, float]:
        return {name: x[case] for name, x in self.fixed.items()}

    def shown(self, case: int) -> str:
        return listed([f"{Name(name)} = {x:g}" for name, x in self.values(case).items()])


@dataclass(frozen=True, eq=False)
class _Weighty:
    """The part of a slice that holds any mass."""

    cases: _Cases
    # The log of each pair's share of its group's mass.
    shares: Floats
    # An improper group borrows the rows of a proper one.
    group: Indices
    _found: dict[Expression, Any] = field(default_factory=dict, init=False)

    @cached_property
    def _pairs(self) -> tuple[Indices, Indices]:
        """Those that matter, and a table of the places among them. The others borrow a place."""
        pair = self.group[:, None] * self.cases.size + np.arange(self.cases.size)
        # A lone slab is followed into its far tails.
        matters = self.shares > (_LOG_NEGLIGIBLE if self.cases.fixed else -np.inf)
        lender = pair[self.shares.argmax(axis=0), np.arange(self.cases.size)]
        pairs = np.unique(pair[matters])
        return pairs, np.searchsorted(pairs, np.where(matters, pair, lender))

    @cached_property
    def kept(self) -> list[int]:
        return np.unique(self._pairs[0] % self.cases.size).tolist()  # type: ignore[no-any-return]

    @property
    def solution(self) -> Any:
        return self.cases.solution(self._pairs[0])

    def of_formula(self, formula: Expression) -> Any:
        """In each group of `solution`."""
        if formula not in self._found:
            solution, names = self.solution, names_in(formula)
            if names[1:]:
                self._found[formula] = solution.of_formula(formula)
            else:
                dists = {name: solution.marginals()[name] for name in names}
                self._found[formula] = of_independent(str(formula), formula, dists)
        return self._found[formula]

    @property
    def place(self) -> Indices:
        return self._pairs[1]

    @property
    def held(self) -> dict[str, Floats]:
        """The values in each group of `solution`."""
        return {name: x[self._pairs[0] % self.cases.size] for name, x in self.cases.fixed.items()}


@dataclass(frozen=True, eq=False)
class _Summed(Solution):
    method: Atomic
    statistics: Summaries

    @cached_property
    @np.errstate(all="ignore")
    def cases(self) -> list[_Cases]:
        return [_Cases(self.method, k, self.statistics) for k in range(len(self.method.methods))]

    @cached_property
    @np.errstate(all="ignore")
    def _log_mass(self) -> Floats:
        return np.asarray(np.logaddexp.reduce(np.hstack([x.logs for x in self.cases]), axis=1))

    @cached_property
    @np.errstate(all="ignore")
    def _slices(self) -> list[_Weighty]:
        proper = np.isfinite(self._log_mass)
        group = np.where(proper, np.arange(proper.size), proper.argmax())
        return [_Weighty(x, x.logs[group] - self._log_mass[group, None], group) for x in self.cases]

    def _shaped(self, by_group: Array) -> Array:
        return by_group.reshape(np.shape(self.statistics.n) + by_group.shape[1:])[()]

    @cached_property
    @np.errstate(all="ignore")
    def _error(self) -> Floats:
        """How much more mass there could be, as a share."""
        errors = np.zeros(self._log_mass.size)
        for cases in self.cases:
            share = cases.logs - self._log_mass[:, None]
            most = np.exp(share + cases.errors) * -np.expm1(-cases.errors)
            errors += np.where(share > -np.inf, most, 0).sum(axis=1)
            if not cases.free and np.any(errors[np.isfinite(self._log_mass)] > _LARGEST_ROUNDING):
                raise AccuracyError(
                    "the posterior cannot be certified: rounding in the log likelihood could move "
                    f"a probability by more than {_LARGEST_ROUNDING:g}. Subtract an offset from "
                    "each column that is far from 0."
                )
        return np.where(np.isfinite(self._log_mass), errors, np.nan)

    def is_proper(self) -> Any:
        return self._shaped(~np.isnan(self._error))

    def reasons(self) -> list[tuple[Array, str]]:
        found = [
            (
                self._log_mass == -np.inf,
                "it has no mass, since the prior allows no value that the rows allow",
            )
        ]
        for cases in self.cases:
            if (is_infinite := cases.logs == np.inf).any():
                where = cases.fixed and f" at {cases.shown(int(is_infinite.any(axis=0).argmax()))}"
                found.append((is_infinite.any(axis=1), f"its mass is infinite{where or ''}"))
        return found

    def remedy(self) -> str:
        if np.any(self._log_mass == -np.inf):
            return "Give the prior more values."
        return self.method.prior.remedy()

    def error(self) -> Array:
        return self._shaped(self._error)

    def component_names(self) -> tuple[str, ...]:
        return self.method.prior.names

    def _mixed(self, parts: list[_Part]) -> Any:
        if len(parts) == 1:
            return parts[0][0]
        logs = np.column_stack([log for _, log in parts])
        logs = self._shaped(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
        if all(isinstance(dist, Discrete) for dist, _ in parts):
            each = [x.log_weights + logs[..., k, None] for k, (x, _) in enumerate(parts)]
            values = np.concatenate([x.values for x, _ in parts])
            return Discrete.with_logs(values, np.concatenate(each, axis=-1))
        return Mixture.of_any_size([dist for dist, _ in parts], logs)

    def _stacked(self, stack: Distribution, part: _Weighty) -> _Part:
        """The last batch axis of `stack` is the slice's cases."""
        total, within = _shared_out(part.shares[:, part.kept])
        if not part.kept[1:]:
            return stack[..., 0], total
        logs = np.broadcast_to(self._shaped(within), stack.batch_shape)
        return StackedMixture.of(stack, logs), total

    def _parts(self, formula: Expression, part: _Weighty) -> Iterator[_Part]:
        """A distribution is None if only draws can give it."""
        cases, label = part.cases, str(formula)
        dist: Any
        if cases.fixed.keys() >= set(names_in(formula)):
            total, within = _shared_out(part.shares)
            if np.any(total > -np.inf):
                # A parameter's own distribution lists even the values that are ruled out.
                kind = (
                    Discrete.with_logs if type(formula) is Name else partial(mapped_values, label)
                )
                yield kind(at_values(formula, cases.fixed), self._shaped(within)), total
            return
        is_shared = part.kept and cases.fixed.keys().isdisjoint(names_in(formula))
        if is_shared and isinstance(dist := part.of_formula(formula), Continuous):
            yield self._stacked(dist[self._shaped(part.place[:, part.kept])], part)
            return
        for k in part.kept:
            own, place = _folded(formula, cases.values(k)), self._shaped(part.place[:, k])
            if isinstance(own, Number):
                dist = mapped_values(label, np.array([own.value]), np.zeros((*place.shape, 1)))
            elif not isinstance(own, Name) and len(names := names_in(own)) == 1:
                # Only this case's members are mapped, and not every pair's.
                dist = of_independent(label, own, {names[0]: part.of_formula(Name(*names))[place]})
            else:
                dist = (every := part.of_formula(own)) and every[place]
            yield dist, part.shares[:, k]

    @cached_property
    @np.errstate(all="ignore")
    def _marginals(self) -> dict[str, Any]:
        return {
            name: self._mixed([x for part in self._slices for x in self._parts(Name(name), part)])
            for name in self.component_names()
        }

    def marginals(self) -> dict[str, Any]:
        return self._marginals

    def of_formula(self, formula: Expression) -> Distribution | None:
        names = set(names_in(formula))
        each = (x for x in self._slices if names & {*x.cases.free} and names & {*x.cases.fixed})
        if sum(len(x.kept) for x in each) > MOST_COMPONENTS:
            return None
        parts = [x for part in self._slices for x in self._parts(formula, part)]
        return None if any(dist is None for dist, _ in parts) else self._mixed(parts)

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        logs = np.hstack([x.shares for x in self._slices])
        logs = np.where(logs > _LOG_NEGLIGIBLE, logs, -np.inf)
        which = Discrete.with_logs(np.arange(logs.shape[1], dtype=float), self._shaped(logs))
        drawn = np.asarray(which.sample(shape, rng=rng), np.intp)
        group = np.broadcast_to(self._shaped(np.arange(len(logs))), drawn.shape).ravel()
        found, case = {name: np.empty(drawn.size) for name in self.component_names()}, drawn.ravel()
        for part in self._slices:
            k = np.flatnonzero((case >= 0) & (case < part.cases.size))
            own = {name: values[case[k]] for name, values in part.cases.fixed.items()}
            if part.cases.free and k.size:
                own |= part.solution.draws_in(part.place[group[k], case[k]], rng)
            for name, values in own.items():
                found[name][k] = values
            case = case - part.cases.size
        return {name: x.reshape(drawn.shape)[()] for name, x in found.items()}

    def log_evidence(self) -> Array:
        return self._shaped(self._log_mass - self.method.prior.log_mass())

    def predictive(self, values: Values) -> Distribution:
        if sum(len(x.kept) for x in self._slices) > _MOST_PREDICTIVES:
            raise ModelError(
                f"a predictive can mix {_MOST_PREDICTIVES:,} values of the parameters, and this "
                "posterior has more. Use fewer values, or a prior with a density."
            )
        # Every new row is predicted at every place, along a last axis.
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        rows = {role: np.broadcast_to(x, shape).reshape(-1, 1) for role, x in values.items()}
        row = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        parts: list[_Part] = []
        for part in (x for x in self._slices if x.kept):
            if part.cases.free:
                held = {held_role(name): x[None] for name, x in part.held.items()}
                every, place = part.solution.predictive(rows | held), part.place
            else:
                at = {name: x[part.kept] for name, x in part.cases.fixed.items()}
                every = at_known_parameters(self.method.family.for_new_rows, at, rows)
                place = np.searchsorted(part.kept, np.indices(part.shares.shape)[1])
            index = np.broadcast_arrays(row[..., None], self._shaped(place[:, part.kept]))
            stack = every[tuple(index[-len(every.batch_shape) :])]
            parts.append(self._stacked(stack, part))
        return self._mixed(parts)  # type: ignore[no-any-return]
