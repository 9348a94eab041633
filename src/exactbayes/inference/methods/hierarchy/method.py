"""The hierarchical method: the groups' conjugate statistics, under a population that is unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.totals import Totals
from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Shape, joint_shape
from exactbayes.errors import DataError, ModelError, quote, suggest
from exactbayes.families import Family
from exactbayes.families.base import ConjugateForm, Values
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.tree import Apply, Expression, Name, columns_in, indicators_in, names_in
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.hierarchy.conditionals import Conditionals, conditionals
from exactbayes.inference.methods.hierarchy.conjugate_populations import (
    BetaPopulation,
    GammaPopulation,
)
from exactbayes.inference.methods.hierarchy.declaration import Declaration, declared
from exactbayes.inference.methods.hierarchy.hyperposterior import Hyperposterior, no_rows
from exactbayes.inference.methods.hierarchy.hyperprior import (
    Hyperprior,
    integrated_by_default,
    read_hyperprior,
)
from exactbayes.inference.methods.hierarchy.linked_population import LinkedPopulation
from exactbayes.inference.methods.hierarchy.marginals import (
    group_marginals,
    new_rows,
    shared_marginals,
)
from exactbayes.inference.methods.hierarchy.normal_population import NormalPopulation
from exactbayes.inference.methods.hierarchy.pairs import Difference, Pairs
from exactbayes.inference.methods.hierarchy.population import Groups, Population
from exactbayes.numerics.arrays import BLOCK, Array, Floats, blocks
from exactbayes.numerics.domains import REAL
from exactbayes.priors import Prior
from exactbayes.priors.hierarchical import HIERARCHICAL, Hierarchical
from exactbayes.priors.parsing.specification import Choice
from exactbayes.statistics import Moments, Statistics, Trials

# Further from 1 than this power of ten, a rate's tails pass `LARGEST_LOG`.
_MOST_DIGITS = 30


def hierarchy_for(family: Family, given: Hierarchical) -> "Hierarchy":
    declaration = declared(given, family)
    hyperprior = (
        None if given.hyperprior is None else read_hyperprior(given.hyperprior, declaration)
    )
    used = columns_in(*declaration.traits)
    given = replace(given, population=declaration.text, columns=used)
    return Hierarchy(
        family, PopulationPrior(declaration, hyperprior, given), Choice(HIERARCHICAL, given)
    )


@dataclass(frozen=True)
class PopulationPrior(Prior):
    declaration: Declaration
    hyperprior: Hyperprior | None
    given: Hierarchical = field(compare=False)
    # The default hyperprior is scaled to the groups, once there are some.
    population: Population | None = field(default=None, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        return self.declaration.rule.names

    def is_proper(self) -> Any:
        if self.hyperprior is not None:
            return self.hyperprior.is_proper()
        return self.declaration.kind != "Normal" or bool(self.declaration.link)

    @np.errstate(all="ignore")
    def formula(self) -> str:
        if self.hyperprior is not None:
            return f"{self.declaration.text}, with {self.hyperprior}"
        default = self.population.own_default.text if self.population else "the default hyperprior"
        return f"{self.declaration.text}, with {default}"

    def example(self) -> str:
        return f"a distribution for each of {', '.join(self.declaration.ranges)}, in hyperprior="

    def remedy(self) -> str:
        if self.hyperprior is None:
            return f"Add groups, or rows that differ within a group, or give {self.example()}."
        return f"Add groups, leave the hyperprior out for the default, or give {self.example()}."

    def described(self) -> str:
        return self.formula()

    def as_argument(self, rule: str) -> Any:
        return self.given

    def shapes(self, statistics: Any, names: Sequence[str]) -> dict[str, Any]:
        return dict.fromkeys(names)


@dataclass(frozen=True, eq=False)
class Pooled:
    """All of the groups, which every part of the posterior depends on."""

    prior: PopulationPrior
    totals: Totals

    def __getstate__(self) -> dict[str, Any]:
        """What has been solved holds functions, and can be solved again."""
        return {"prior": self.prior, "totals": self.totals}

    @cached_property
    def groups(self) -> Groups:
        statistics, traits, declaration = (
            self.totals.statistics,
            self.totals.traits,
            self.prior.declaration,
        )
        columns = (
            {} if traits is None else dict(zip(declaration.traits, traits.T[1:], strict=False))
        )
        shape = np.shape(statistics.n)
        first, second = (np.broadcast_to(x, shape) for x in _pair(statistics))
        return Groups(first, second, design(declaration, columns, shape))

    @cached_property
    def _has_rows(self) -> Array:
        first, second, _ = self.groups
        is_normal = isinstance(self.totals.statistics, Moments)
        if not is_normal and (min(first.min(initial=0), second.min(initial=0)) < 0):
            raise DataError(
                "a group's statistics are negative, so they are not counts or exposures."
            )
        if isinstance(self.totals.statistics, Trials):
            return first + second > 0
        if not is_normal and np.any((first > 0) & (second == 0)):
            raise DataError(
                "a group has events in a total exposure or spread of 0, which no population can "
                "explain. Remove that group."
            )
        return second > 0

    @cached_property
    def hyperposterior(self) -> Hyperposterior:
        declaration, prior, has_rows = self.prior.declaration, self.prior.hyperprior, self._has_rows
        if not has_rows.any():
            raise DataError("a population is learnt from the groups, and none has data. Add rows.")
        kept, copies = slice(None) if has_rows.all() else has_rows, self.totals.copies
        groups = self.groups.take(kept)
        parts = declaration, groups, None if copies is None else copies[kept]
        names = integrated_by_default(declaration) if prior is None else prior.integrated.names
        if declaration.shared and prior is None and np.max(self.totals.statistics.n) <= 1:
            spread = Name(str(declaration.shared.name))
            raise DataError(
                f"{spread} is not a column, so it is unknown, and no group has two rows to tell it "
                "from the population's spread. If it is a column of standard errors, check its "
                "name; otherwise name the groups with by= (--by)."
            )
        is_trials = self.totals.each_row and isinstance(self.totals.statistics, Trials)
        if is_trials and prior is None and np.max(self.groups.first + self.groups.second) <= 1:
            raise DataError(
                "without by each row is a group, and single trials say nothing of how much groups "
                "differ. Name the groups with by= (--by)."
            )
        if (
            declaration.kind == "Gamma"
            and abs(np.log10(size := groups.second.max())) > _MOST_DIGITS
        ):
            raise DataError(
                f"the largest group's exposure or total is {size:g}, and a gamma population takes "
                f"1e-{_MOST_DIGITS} to 1e{_MOST_DIGITS}. Change its units."
            )
        population: Population
        if isinstance(statistics := self.totals.statistics, Moments):
            sums = (
                self._total(statistics.n),
                self._total(statistics.squares) * bool(declaration.shared),
            )
            population = NormalPopulation(*parts, *sums, prior.normal if prior else ())
        else:
            kinds: dict[str, Any] = {
                "Beta": BetaPopulation,
                "Gamma": GammaPopulation,
                "Normal": LinkedPopulation,
            }
            population = kinds[declaration.kind](*parts)
        return Hyperposterior(population, prior, names)

    def _total(self, values: Array) -> float:
        copies = self.totals.copies
        return float(
            np.sum(
                np.broadcast_to(values, self.groups.first.shape) * (1 if copies is None else copies)
            )
        )

    def log_evidence(self) -> float:
        statistics: Any = self.totals.statistics
        if not self.hyperposterior.is_proper:
            return np.inf
        if isinstance(statistics, Moments):
            constant = statistics.log_constant - statistics.squares / 2 * (
                not self.prior.declaration.shared
            )
        else:
            a, b = statistics.a, statistics.b
            peak = statistics.near_peak(a, b)
            rest = np.log1p(-peak) if isinstance(statistics, Trials) else -peak
            constant = statistics.log_likelihood(peak) - a * np.log(peak) - b * rest
        return (
            float(self.hyperposterior.population.log_constant[0])
            + self._total(constant)
            + self.hyperposterior.log_mass
            - self.hyperposterior.log_prior_mass()
        )

    @cached_property
    def shared_marginals(self) -> dict[str, Distribution]:
        return shared_marginals(self.hyperposterior)

    @cached_property
    def marginals(self) -> Distribution:
        return group_marginals(self.hyperposterior, self.groups, self.prior.declaration.parameter)

    def new_group(self, known: Mapping[str, ArrayLike]) -> Distribution:
        declaration = self.prior.declaration
        indicators = indicators_in(*declaration.traits)
        needed = dict.fromkeys((*columns_in(*declaration.traits), *(x.column for x in indicators)))
        for name in known:
            if name not in needed:
                advice = suggest(name, needed, "columns") if needed else "Call new_group()."
                raise ModelError(
                    f"the population {declaration.text} has no column {quote(name)}. {advice}"
                )
        if absent := [x for x in needed if x not in known]:
            raise ModelError(
                f"a new group of {declaration.text} needs its {quote(absent[0])}. Pass it, as in "
                f"new_group({Name(absent[0])}=...)."
            )
        row = {name: REAL.require(name, known[name]) for name in columns_in(*declaration.traits)}
        row |= {x.name: 1.0 * (np.asarray(known[x.column], str) == x.label) for x in indicators}
        shape = joint_shape("the columns of a new group", [np.shape(x) for x in row.values()])
        columns = {x: REAL.require(str(x), evaluate(x, row)) for x in declaration.traits}
        table = design(declaration, columns, shape)
        groups = no_rows(table.reshape(-1, table.shape[-1]))
        dist = group_marginals(
            self.hyperposterior, groups, f"{declaration.parameter} in a new group"
        )
        return dist[np.arange(groups.first.size).reshape(shape)]


def _pair(statistics: Any) -> tuple[Array, Array]:
    return (
        (statistics.mean, statistics.weight)
        if isinstance(statistics, Moments)
        else (statistics.a, statistics.b)
    )


def design(
    declaration: Declaration, columns: Mapping[Expression, Array], shape: tuple[int, ...]
) -> Floats:
    """Each coefficient's factor, and then the known part of the mean."""
    factors = {
        name: columns[x] if names_in(x) else evaluate(x, {}) for name, x in declaration.terms
    }
    names = declaration.coefficients or (("",) if declaration.link else ())
    row = np.stack(np.broadcast_arrays(*(factors.get(x, 0.0) for x in (*names, None))), axis=-1)
    return np.broadcast_to(row, (*shape, row.shape[-1]))


@dataclass(frozen=True, eq=False)
class Hierarchy(Method):
    prior: PopulationPrior
    pooled: Pooled | None = None
    # The places of the groups that this is a view of, if it is not of all.
    members: Array = None

    @property
    def route(self) -> str:
        return "quadrature"

    @property
    def reducer(self) -> ConjugateForm:
        form = self.family.conjugate_form
        assert form is not None
        return form

    @property
    def is_quick(self) -> bool:
        return True

    @property
    def pools_groups(self) -> bool:
        return True

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        return tuple(self.prior.declaration.ranges)

    @property
    def traits(self) -> tuple[Expression, ...]:
        return self.prior.declaration.traits

    @property
    def shared(self) -> Pooled:
        assert self.pooled is not None
        return self.pooled

    def require_whole(self) -> None:
        if self.members is not None:
            raise ModelError(
                "this is one group of a hierarchical posterior, and depends on all of the others. "
                "Update, merge or save the whole posterior, and then take the group."
            )

    def route_line(self, solution: Solution) -> str:
        if not self.shared.hyperposterior.is_proper:
            return self.route
        return f"quadrature over the population, estimated error {np.max(solution.error()):.0e}"

    def fitted_to(self, totals: Totals) -> Self:
        self.require_whole()
        pooled = Pooled(replace(self.prior, population=None), totals)
        prior = replace(self.prior, population=pooled.hyperposterior.population)
        return replace(self, prior=prior, pooled=pooled)

    def for_groups(self, groups: Array) -> Method:
        return replace(self, members=groups if self.members is None else self.members[groups])

    def for_one_group(self, group: int) -> Method:
        return self.for_groups(np.intp(group))

    def with_weak_prior(self, statistics: Statistics) -> Method:
        """It is centred on the groups already."""
        return self

    def solve(self, statistics: Statistics, evidence: Statistics | None = None) -> "Hierarchic":
        pooled = self.shared
        if evidence is not None:
            pooled = Pooled(pooled.prior, replace(pooled.totals, statistics=evidence))
        every = np.arange(pooled.groups.first.size)
        return Hierarchic(self, pooled, every if self.members is None else self.members)


@dataclass(frozen=True, eq=False)
class Hierarchic(Solution):
    method: Hierarchy
    pooled: Pooled
    members: Array
    ties_groups = True

    @property
    def hyperposterior(self) -> Hyperposterior:
        return self.pooled.hyperposterior

    @property
    def groups(self) -> Groups:
        return self.pooled.groups.take(self.members)

    def _for_each(self, value: Any) -> Array:
        return np.full(np.shape(self.members), value)[()]

    def is_proper(self) -> Any:
        return self._for_each(self.hyperposterior.is_proper)

    def reasons(self) -> list[tuple[Array, str]]:
        every = np.ones(np.size(self.members), bool)
        return [(every, reason) for reason in self.hyperposterior.joint.reasons()]

    def remedy(self) -> str:
        return self.method.prior.remedy()

    def error(self) -> Array:
        found = self.hyperposterior
        return self._for_each(
            found.integration_error + found.rule.error if found.is_proper else np.nan
        )

    def component_names(self) -> tuple[str, ...]:
        return (self.method.prior.declaration.parameter,)

    def marginals(self) -> dict[str, Any]:
        found = self.components()
        if shared := self.method.prior.declaration.shared:
            spread: Any = self.pooled.shared_marginals[str(shared.name)]
            found[str(shared.name)] = spread._with([self._for_each(spread.member)])
        return found

    def components(self) -> dict[str, Distribution]:
        dist = self.pooled.marginals
        return {
            self.component_names()[0]: dist if self.method.members is None else dist[self.members]
        }

    def of_formula(self, formula: Expression) -> Distribution | None:
        """The moments of an exponential rest on tails that a mixture over nodes does not have."""
        declaration = self.method.prior.declaration
        is_mean = declaration.kind == "Normal" and not declaration.link
        is_mean &= declaration.parameter_formula == Name("x")
        if not (is_mean and formula == Apply("exp", (Name(declaration.parameter),))):
            return None
        dist = group_marginals(self.hyperposterior, self.pooled.groups, str(formula), True)
        return dist[self.members]

    def sample(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        full, size = self.pooled.marginals[self.members].draw_shape(shape), np.size(self.members)
        count = int(np.prod(shape))
        drawn, groups = np.empty((count, size)), self.pooled.groups.take(np.ravel(self.members))
        shared, given = self.hyperposterior.draw(max(count, 1), rng)
        draw = partial(given.draw, groups, rng=rng)
        for k in blocks(count, 16 * BLOCK // size + 1) if count else ():
            drawn[k] = draw(np.arange(k.start, k.stop)[:, None])
        name, *others = self.method.prior.names
        repeated = {x: shared[x][:count].repeat(size).reshape(full)[()] for x in others}
        return {name: drawn.reshape(full)[()]} | repeated

    @cached_property
    def conditionals(self) -> Conditionals:
        return conditionals(self.hyperposterior, self.groups)

    def difference(self, first: int, second: int, label: str) -> Distribution:
        ((name, dist),), pair = self.components().items(), np.array([first, second])
        pairs = Pairs(conditionals(self.hyperposterior, self.groups.take(pair)), name, name)
        return Difference(pairs, np.arange(2), dist[pair], label).batch(np.zeros(()))

    def log_evidence(self) -> Array:
        """One number, since the groups' rows are not independent."""
        self.method.require_whole()
        return np.float64(self.pooled.log_evidence())

    def predictive(self, values: Values) -> Distribution:
        return new_rows(self.method.family.for_new_rows, self.hyperposterior, self.groups, values)
