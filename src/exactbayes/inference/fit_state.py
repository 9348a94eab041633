"""All that a posterior is: a job, a method, and the totals of the rows so far."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.job import Job
from exactbayes.data.results import rows_with_key
from exactbayes.data.sources import open_source
from exactbayes.data.totals import Totals
from exactbayes.distributions import Distribution
from exactbayes.distributions.batch import Origin, Seed, Shape, generator
from exactbayes.errors import DataError, ImproperPosteriorError, ModelError, quote, suggest
from exactbayes.families import Family
from exactbayes.formulas.tree import Expression, Name
from exactbayes.inference.bulk import bulk_of
from exactbayes.inference.ledger import Ledger
from exactbayes.inference.methods.base import Method, Solution
from exactbayes.inference.methods.choosing import method_for
from exactbayes.inference.prediction import NewRow, known_values
from exactbayes.inference.questions import Of, asked, distribution_of, read_quantity
from exactbayes.numerics.arrays import Array
from exactbayes.priors.hierarchical import with_hyperprior
from exactbayes.priors.parsing.specification import PriorLike
from exactbayes.statistics import Statistics, Term
from exactbayes.statistics.dispersion import Dispersion
from exactbayes.statistics.summaries import Summaries


def job_for(job: Job, method: Method) -> Job:
    """With what the method needs of the rows. To pool groups without `by`, each row is one."""
    job = replace(job, reducer=method.reducer, traits=method.traits)
    return replace(job, by=("group",), each_row=True) if method.pools_groups and not job.by else job


@dataclass(frozen=True, eq=False)
class FitState:
    """What summaries, comparisons, plots and saved files read. `Posterior` is its public face."""

    job: Job
    # Already fitted to these totals: see `with_totals`.
    method: Method
    totals: Totals
    # The library that the rows came in.
    data_library: str
    # For hints about misspelt names. They are not saved.
    unused_columns: tuple[str, ...] = ()
    ledger: Ledger = field(default_factory=Ledger)
    # Formulas by label, to show in place of the parameters. They are not saved.
    asked: Mapping[str, Expression] | None = None

    @classmethod
    def of(cls, job: Job, method: Method, totals: Totals, *rest: Any) -> Self:
        return cls(job, method.fitted_to(totals.require_finite()), totals, *rest)

    def with_totals(self, totals: Totals, ledger: Ledger | None = None) -> Self:
        rest = self.data_library, self.unused_columns, ledger or self.ledger
        return self.of(self.job, self.method, totals, *rest)

    def with_prior(self, prior: PriorLike, data: Any) -> Self:
        self.method.require_whole()
        method = method_for(
            self.family, with_hyperprior(prior, None, (*self.job.columns, *self.unused_columns))
        ).with_tolerance(self.method.tolerance)
        method.require_groups(self.by, list(self.unused_columns))
        job = job_for(self.job, method)
        changed, totals = replace(self, job=job, method=method), self.totals
        if job != self.job:
            if data is None:
                raise ModelError(
                    f"the prior {quote(prior)} is fitted by {method.route} and this posterior by "
                    f"{self.method.route}, which keeps other statistics. Pass the rows again, as "
                    "data=."
                )
            totals = changed.reduced(data)
            if job.by != self.by:  # Each row has become a group.
                return changed.with_totals(totals)
            same_keys = totals.keys is None or totals.keys.equals(self.totals.keys)
            if not (same_keys and np.allclose(totals.statistics.n, self.statistics.n, 1e-9, 0)):
                raise DataError(
                    "data has other groups or other numbers of rows than this posterior. "
                    "Pass the rows that it was fitted to."
                )
        return changed.with_totals(totals)

    def reduced(self, data: Any) -> Totals:
        self.method.require_whole()
        source = open_source(data)
        self.job.require_columns(source.names)
        return source.reduce(self.job)

    def take(self, groups: Array) -> Self:
        return replace(self, method=self.method.for_groups(groups), totals=self.totals.take(groups))

    def group(self, key: Any) -> Self:
        if (keys := self.totals.keys) is None:
            raise ModelError(f"the posterior has no groups, so no {quote(key)}. Fit with by=.")
        if not (found := np.flatnonzero(rows_with_key(keys, key, "key"))).size:
            raise ModelError(f"key = {quote(key)} is not one of the groups: no row has it.")
        return replace(
            self,
            job=replace(self.job, by=(), each_row=False),
            method=self.method.for_one_group(found[0]),
            totals=replace(self.totals.map(None, itemgetter(found[0])), dropped=0),
            # It has counted no file whole, and may be merged with another group of the same files.
            ledger=Ledger(has_other_rows=True),
        )

    @property
    def family(self) -> Family:
        return self.job.family

    @property
    def by(self) -> tuple[str, ...]:
        return self.job.by

    @property
    def statistics(self) -> Statistics:
        return self.totals.statistics

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a value for each group."""
        return np.shape(self.statistics.n)

    @property
    def library(self) -> str:
        """A posterior may be loaded where the library that its rows came in is not installed."""
        if self.data_library == "pandas":
            try:
                import pandas  # noqa: F401
            except ImportError:
                return "polars"
        return self.data_library

    @cached_property
    def groups(self) -> list[Any]:
        if self.totals.keys is None:
            return []
        columns = [column.to_pylist() for column in self.totals.keys.columns]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    def named_statistics(self) -> dict[str, Term]:
        named = {"n": self.statistics.n, **self.job.reducer.named(self.statistics)}
        axes = len(self.shape)
        return {
            k: np.broadcast_to(x, self.shape + np.shape(x)[axes:])[()] for k, x in named.items()
        }

    @cached_property
    def solution(self) -> Solution:
        self.family.require_digits(self.statistics)
        solution = self.method.solve(self.statistics)
        self.family.for_new_rows.require_density(partial(bulk_of, solution))
        return solution

    @property
    def proper_solution(self) -> Solution:
        proper = self.solution.is_proper()
        if not (proper.all() if proper.ndim else proper):
            raise self.refusal(self.solution)
        return self.solution

    def refusal(self, solution: Solution) -> ImproperPosteriorError:
        """About the first improper group."""
        improper = np.flatnonzero(~np.atleast_1d(solution.is_proper()))
        reason = next(text for groups, text in solution.reasons() if groups[improper[0]])
        subject, remedy = "the posterior", solution.remedy()
        if self.by and self.method.shared is None:
            subject += f" of group {quote(self.groups[improper[0]])}"
            subject += f" (and {improper.size - 1:,} more)" * (improper.size > 1)
            remedy += " summary() still gives the other groups."
        prior = self.method.prior.formula()
        return ImproperPosteriorError(
            f"{subject} is improper under the prior {prior}: {reason}. {remedy}"
        )

    def asking(self, of: Of) -> Self:
        """The same posterior, showing these parameters or formulas. A vector is its elements."""
        if of is None:
            return self
        texts: list[Any] = list(of) if isinstance(of, list | tuple) else [of]
        if not texts:
            raise ModelError("of is empty; list a parameter or a formula, or leave it out.")
        found: dict[str, Expression] = {}
        for text in texts:
            elements = [x for x in self.solution.component_names() if x.startswith(f"{text}[")]
            for label in elements or [text]:
                found[label] = read_quantity(self, label)
        state = replace(self, asked=found)
        vars(state)["solution"] = self.solution
        return state

    @property
    def shown_names(self) -> tuple[str, ...]:
        return tuple(self.asked or self.solution.component_names())

    @np.errstate(all="ignore")
    def shown(self) -> dict[str, Distribution]:
        """Meaningless for a group that is improper."""
        if self.asked is None:
            return self.solution.components()
        for label, formula in self.asked.items():
            if label not in self._shown:
                self._shown[label] = distribution_of(self.solution, formula)
        return self._shown

    @cached_property
    def _shown(self) -> dict[str, Distribution]:
        return {}

    def require_parameter(self, name: str) -> None:
        if name in self.family.parameters:
            return
        if name not in (names := (*self.family.parameters, *self.solution.component_names())):
            advice = suggest(str(name), dict.fromkeys(names), "parameters")
            if name in self.groups:
                advice = f"For that group, write post.group({quote(name)})."
            raise ModelError(f"the model has no parameter {quote(name)}. {advice}")

    def marginal(self, name: str) -> Distribution:
        """Of a parameter, of one element of it, or of a formula of those."""
        if name in self.family.parameters:
            return self._as_part(self.proper_solution.marginals()[name], name)
        formula = read_quantity(self, name, across_groups=True)
        dist = asked(self, formula)
        if dist.batch_shape != self.shape:
            return dist.with_origin(Origin(self, (), object(), ()))
        return self._as_part(dist, formula.name if isinstance(formula, Name) else name)

    @np.errstate(all="ignore")
    def predictive(self, known: Mapping[str, ArrayLike]) -> Distribution:
        values = known_values(self.family.for_new_rows, known, self.shape)
        # New rows share the parameters, so no two predictives are independent.
        return self._as_part(self.proper_solution.predictive(values), NewRow(values))

    def _as_part(self, dist: Distribution, name: Hashable) -> Distribution:
        return dist.with_origin(Origin(self, self.shape, name, dist.batch_shape))

    def log_evidence(self) -> Array:
        if reason := self.family.why_no_evidence():
            raise ModelError(reason)
        return self.relative_log_evidence()

    @np.errstate(all="ignore")
    def relative_log_evidence(self) -> Array:
        """Up to a constant that is the same under every prior."""
        if not (prior := self.method.prior).is_proper():
            raise ImproperPosteriorError(
                f"{prior.why_no_evidence()} and "
                f"there is no evidence to report. Fit with a proper prior: {prior.example()}."
            )
        logs = np.asarray(self.solution.log_evidence())
        if not (np.isfinite(logs).all() or self.solution.is_proper().all()):
            raise self.refusal(self.solution)
        return logs[()]

    @np.errstate(all="ignore")
    def sample(self, n: Shape, rng: Seed) -> dict[str, Array]:
        return self.proper_solution.sample(n, generator(rng))

    def dispersion(self, element: int | None = None) -> Dispersion | None:
        return self._dispersion and self._dispersion.by_group(element, self.shape)

    @cached_property
    def _dispersion(self) -> Dispersion | None:
        found = self.family.dispersion(self.statistics, self.totals.scatter)
        if found is not None or not isinstance(self.statistics, Summaries):
            return found
        from exactbayes.inference.methods.pearson import dispersion_of

        return dispersion_of(self.family, self.statistics, lambda: self.solution.centre())

    @cached_property
    def overdispersed(self) -> Array:
        found = self.dispersion()
        return np.zeros(np.size(self.statistics.n), bool) if found is None else found.culprits()

    @property
    def sizes(self) -> Array:
        return np.atleast_1d(self.family.size(self.statistics, self.totals.scatter))
