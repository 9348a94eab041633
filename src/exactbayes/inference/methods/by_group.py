"""Each group under its own prior, and so by its own method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np

from exactbayes.data.results import key_labels, rows_with
from exactbayes.data.totals import Totals
from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Shape
from exactbayes.distributions.mixtures.mixture import Mixture
from exactbayes.distributions.stacking import can_stack
from exactbayes.errors import ModelError, quote
from exactbayes.families.base import Values
from exactbayes.formulas.tree import Expression
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.numerics.arrays import Array
from exactbayes.priors import Prior
from exactbayes.priors.by_group import ByGroup
from exactbayes.statistics import Statistics
from exactbayes.statistics.base import Reducer

_MOST_DESCRIBED = 4


@dataclass(frozen=True)
class GroupPriors(Prior):
    given: ByGroup = field(compare=False)
    each: tuple[tuple[Any, Prior], ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.each[0][1].names

    def is_proper(self) -> Any:
        return np.all([prior.is_proper() for _, prior in self.each])

    def formula(self) -> str:
        return "of its own"

    def example(self) -> str:
        return self.each[0][1].example()

    def why_no_evidence(self) -> str:
        return next(prior.why_no_evidence() for _, prior in self.each if not prior.is_proper())

    def described(self) -> str:
        shown = [f"for {key}, {prior.described()}" for key, prior in self.each[:_MOST_DESCRIBED]]
        return "; ".join(shown) + "; ..." * (len(self.each) > _MOST_DESCRIBED)

    def as_argument(self, rule: str) -> Any:
        return self.given

    def shapes(self, statistics: Any, names: Sequence[str]) -> dict[str, Any]:
        return dict.fromkeys(names)


@dataclass(frozen=True, eq=False)
class EachGroup(Method):
    """The methods all read the same statistics."""

    prior: GroupPriors
    methods: tuple[Method, ...]
    # Each group's place in `methods`, once the groups are known.
    which: Array = None

    @property
    def route(self) -> str:
        return self.methods[0].route

    @property
    def reducer(self) -> Reducer:
        return self.methods[0].reducer

    @property
    def is_quick(self) -> bool:
        return self.methods[0].is_quick

    def require_groups(self, by: tuple[str, ...], spare_columns: list[str]) -> None:
        if not by:
            raise ModelError("a ByGroup prior needs groups. Name their column with by= (--by).")
        for key, _ in self.prior.each:
            if len(_parts(key)) != len(by):
                raise ModelError(
                    f"ByGroup has the key {quote(key)}; it needs a value for {list(by)}."
                )

    def fitted_to(self, totals: Totals) -> Self:
        assert totals.keys is not None
        which = np.full(len(totals.keys), -1)
        for k, (key, _) in enumerate(self.prior.each):
            pairs = zip(totals.keys.columns, _parts(key), strict=True)
            which[np.all([rows_with(column, part) for column, part in pairs], axis=0)] = k
        if (lacking := np.flatnonzero(which < 0)).size:
            label, named = key_labels(totals.keys.take(lacking[:1]))[0], [*dict(self.prior.each)]
            raise ModelError(
                f"ByGroup has no prior for the group {quote(label)}, only for {quote(named)}. "
                "Add one; None is the default."
            )
        methods = (
            x.fitted_to(totals.take(np.flatnonzero(which == k))) for k, x in enumerate(self.methods)
        )
        return replace(self, methods=tuple(methods), which=which)

    def with_tolerance(self, tolerance: float) -> Self:
        methods = tuple(x.with_tolerance(tolerance) for x in self.methods)
        return replace(self, methods=methods, tolerance=tolerance)

    def for_groups(self, groups: Array) -> Method:
        return replace(self, which=self.which[groups])

    def for_one_group(self, group: int) -> Method:
        return self.methods[int(self.which[group])]

    def with_weak_prior(self, statistics: Statistics) -> Method:
        weak = tuple(x.with_weak_prior(statistics) for x in self.methods)
        return self if weak == self.methods else replace(self, methods=weak)

    def solve(self, statistics: Statistics, evidence: Statistics | None = None) -> Solution:
        parts = []
        for k in np.unique(self.which).tolist() or [0]:
            own = itemgetter(groups := np.flatnonzero(self.which == k))
            solution = self.methods[k].solve(statistics.map(own), evidence and evidence.map(own))
            parts.append((groups, solution))
        return _Joined(parts, self.which.size)


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


@dataclass(frozen=True, eq=False)
class _Joined(Solution):
    # The groups that each solution is of.
    parts: list[tuple[Array, Solution]]
    size: int

    @cached_property
    def _order(self) -> Array:
        return np.argsort(np.concatenate([groups for groups, _ in self.parts]))

    def _values(self, of: Callable[[Solution], Array], axis: int = 0) -> Array:
        return np.concatenate([of(x) for _, x in self.parts], axis).take(self._order, axis)

    def _joined(self, dists: list[Any]) -> Any:
        """One batch if they are of one kind, and otherwise a mixture whose weights are 1 and 0."""
        if len(dists) == 1:
            return dists[0]
        if len(set(map(type, dists))) == 1 and can_stack(dists[0]):
            columns = zip(*(x.parameters.values() for x in dists), strict=True)
            return dists[0].unchecked(*(np.concatenate(x)[self._order] for x in columns))
        places, weights = (
            np.zeros((len(dists), self.size), np.intp),
            np.zeros((self.size, len(dists))),
        )
        for k, (groups, _) in enumerate(self.parts):
            places[k, groups], weights[groups, k] = np.arange(groups.size), 1
        return Mixture([x[place] for x, place in zip(dists, places, strict=True)], weights)

    def _by_name(self, of: Callable[[Solution], dict[str, Any]]) -> dict[str, Any]:
        each = [of(x) for _, x in self.parts]
        return {name: self._joined([x[name] for x in each]) for name in each[0]}

    def is_proper(self) -> Any:
        return self._values(lambda x: x.is_proper())

    def reasons(self) -> list[tuple[Array, str]]:
        found = []
        for groups, solution in self.parts:
            for fits, text in solution.reasons():
                found.append(
                    (
                        np.isin(np.arange(self.size), groups[np.broadcast_to(fits, groups.shape)]),
                        text,
                    )
                )
        return found

    def remedy(self) -> str:
        return self.parts[0][1].remedy()

    def error(self) -> Array:
        return self._values(lambda x: x.error())

    def marginals(self) -> dict[str, Any]:
        return self._by_name(lambda x: x.marginals())

    def components(self) -> dict[str, Distribution]:
        return self._by_name(lambda x: x.components())

    def component_names(self) -> tuple[str, ...]:
        return self.parts[0][1].component_names()

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        each, axis = [x.sample(shape, rng) for _, x in self.parts], np.size(shape)
        return {
            name: np.concatenate([x[name] for x in each], axis).take(self._order, axis)
            for name in each[0]
        }

    def log_evidence(self) -> Array:
        return self._values(lambda x: x.log_evidence())

    def predictive(self, values: Values) -> Distribution:
        if any(np.ndim(x) > 1 for x in values.values()):
            raise ModelError(
                "under a ByGroup prior, each known value is a number or has one for each group. "
                "For several, predict from post.group(key)."
            )
        dists = [
            solution.predictive(
                {
                    k: np.broadcast_to(x, self.size)[groups] if np.ndim(x) else x
                    for k, x in values.items()
                }
            )
            for groups, solution in self.parts
        ]
        return self._joined(dists)  # type: ignore[no-any-return]

    def of_formula(self, formula: Expression) -> Distribution | None:
        from exactbayes.inference.questions import distribution_of

        return self._joined([distribution_of(x, formula) for _, x in self.parts])  # type: ignore[no-any-return]

    def through_rule(self, distribution: Callable[[Any], Distribution]) -> Distribution:
        raise ModelError("under a ByGroup prior, name the parameter to compare.")
