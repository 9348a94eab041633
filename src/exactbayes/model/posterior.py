"""The posterior: a family, the original prior, and the statistics of all rows so far."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from operator import itemgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions import Distribution
from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Origin, Seed, Shape, generator
from exactbayes.errors import ImproperPosteriorError, ModelError, no_attribute, quote, suggest
from exactbayes.families import Family
from exactbayes.model import changing_prior, description, empirical, prediction, propriety
from exactbayes.model.ledger import Ledger
from exactbayes.model.merging import require_mergeable
from exactbayes.model.summary import IntervalKind, in_order, summarise
from exactbayes.model.text_table import preview
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import PROBABILITY
from exactbayes.priors import ImproperPrior, Prior
from exactbayes.priors.integrating.numerical import NumericalPrior
from exactbayes.priors.reading.specification import Choice, PriorLike
from exactbayes.statistics.dispersion import Dispersion
from exactbayes.tables.job import Job
from exactbayes.tables.results import Columns, Sort, in_library, rows_with_key
from exactbayes.tables.sources import open_source
from exactbayes.tables.totals import Totals

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from exactbayes.decisions.comparison import Better, Comparison

_HINTS = {
    **dict.fromkeys(
        ("mean", "median", "sd", "std", "interval", "hdi", "pdf", "cdf", "ppf", "icdf", "quantile"),
        "post[name] for a parameter's distribution, or summary()",
    ),
    **dict.fromkeys(("winner", "conclusion"), "comparison(), which has it"),
    "predict": "predictive()",
}


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What `fit` returns. It is immutable, and holds statistics rather than rows."""

    _job: Job
    _prior: Prior[Any]
    _totals: Totals
    _choice: Choice
    _data_library: str
    # For hints about misspelt names. They are not saved.
    _table_columns: tuple[str, ...]
    # Under the rule "empirical", this and `_prior` follow from the totals: see `_with_totals`.
    _caution: str = ""
    _ledger: Ledger = field(default_factory=Ledger)

    def __post_init__(self) -> None:
        self._totals.require_finite()
        self._prior.require_match(self._totals.statistics)

    def _with_totals(self, totals: Totals, ledger: Ledger | None = None) -> "Posterior":
        ledger = ledger or self._ledger
        if not self._choice.is_empirical:
            return replace(self, _totals=totals, _ledger=ledger)
        prior, caution = empirical.refitted(self._job, self._prior, totals)
        return replace(self, _prior=prior, _totals=totals, _caution=caution, _ledger=ledger)

    @cached_property
    def _updated(self) -> Prior[Any]:
        with np.errstate(all="ignore"):
            return self._prior.update(self._totals.statistics)

    @property
    def _library(self) -> str:
        """A posterior may be loaded where the library that its rows came in is not installed."""
        if self._data_library == "pandas":
            try:
                import pandas  # noqa: F401
            except ImportError:
                return "polars"
        return self._data_library

    @property
    def family(self) -> Family:
        """The likelihood, with its `columns` and `parameters`. `fit` accepts it as a model."""
        return self._job.family

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that define the groups."""
        return self._job.by

    @property
    def groups(self) -> list[Any]:
        """The sorted keys, in batch order: tuples for several `by` columns, none without `by`.

        Each reading gives a new list.
        """
        return self._groups.copy()

    @cached_property
    def _groups(self) -> list[Any]:
        if self._totals.keys is None:
            return []
        columns = [column.to_pylist() for column in self._totals.keys.columns]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    @property
    def prior(self) -> PriorLike:
        """The prior in use, in a form that `fit` accepts: a distribution wherever it is one."""
        prior = self._prior
        if isinstance(prior, NumericalPrior) and (given := prior.density.as_given()) is not None:
            return given
        unwritable = self._choice.rule and not prior.has_formula
        if unwritable or (isinstance(prior, NumericalPrior) and prior.density.functions):
            return self._choice.rule.lower().replace(" ", "-")
        if not prior.is_proper():
            return ImproperPrior(prior.formula())
        return prior.formula() if isinstance(prior, NumericalPrior) else prior.joint()

    @property
    def route(self) -> str:
        """How the numbers are found: `"closed form"`, `"quadrature"`, or an approximation."""
        return self._prior.route

    @property
    def error(self) -> Floats:
        """The estimated relative error of the evidence and of any probability, for each group."""
        return self._updated.error()

    @property
    def statistics(self) -> MappingProxyType[str, Floats]:
        """The sufficient statistics by name, each with a value per group."""
        statistics = self._totals.statistics
        named = {"n": statistics.n, **description.named(self._job, statistics)}
        shape = np.shape(statistics.n)
        return MappingProxyType(
            {k: np.broadcast_to(x, shape + np.shape(x)[len(shape) :])[()] for k, x in named.items()}
        )

    @property
    def dispersion(self) -> Floats:
        """Each group's variance over what the model allows; `nan` where it cannot be told."""
        shape, found = np.shape(self._totals.statistics.n), self._dispersion()
        return (np.full(shape, np.nan) if found is None else found.ratio.reshape(shape))[()]

    def _dispersion(self, element: int | None = None) -> Dispersion | None:
        statistics = self._totals.statistics
        found = self.family.dispersion(statistics, self._totals.scatter)
        return found and found.by_group(element, np.shape(statistics.n))

    @cached_property
    def _overdispersed(self) -> Array:
        found = self._dispersion()
        return (
            np.zeros(np.size(self._totals.statistics.n), bool)
            if found is None
            else found.culprits()
        )

    @property
    def dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._totals.dropped

    @property
    def is_proper(self) -> Any:
        """Whether the posterior has finite mass: a bool, or an array with one per group."""
        proper = self._updated.is_proper()
        return proper if self.by else bool(proper)

    def __getitem__(self, name: str) -> Any:
        """The marginal distribution of a parameter or one element of it, batched over groups."""
        self._require_parameter(name)
        posterior = self._proper()
        laws = posterior.marginals() if name in self.family.parameters else posterior.components()
        return self._as_part(laws[name], name)

    def _require_parameter(self, name: str) -> None:
        if name in self.family.parameters:
            return
        if name not in (names := (*self.family.parameters, *self._updated.component_names())):
            advice = suggest(str(name), dict.fromkeys(names), "parameters")
            if self.by and name in self._groups:
                advice = f"For that group, write post.group({quote(name)})."
            raise ModelError(f"the model has no parameter {quote(name)}. {advice}")

    def _as_part(self, law: Distribution, name: Hashable) -> Distribution:
        groups = np.shape(self._totals.statistics.n)
        return law.with_origin(Origin(self, groups, name, law.batch_shape))

    def group(self, key: Any) -> "Posterior":
        """One group's posterior, as if only its rows had been fitted, without `by`.

        An empirical prior stays as it was fitted to all of the groups.
        """
        if (keys := self._totals.keys) is None:
            raise ModelError(f"the posterior has no groups, so no {quote(key)}. Fit with by=.")
        if not (found := np.flatnonzero(rows_with_key(keys, key, "key"))).size:
            raise ModelError(f"key = {quote(key)} is not one of the groups: no row has it.")
        choice = Choice("", self._prior.joint()) if self._choice.is_empirical else self._choice
        totals = replace(self._totals.map(None, itemgetter(found[0])), dropped=0)
        # It has counted no file whole, and may be merged with another group of the same files.
        job, ledger = replace(self._job, by=()), Ledger(has_other_rows=True)
        return replace(self, _job=job, _totals=totals, _choice=choice, _ledger=ledger)

    def __iter__(self) -> Iterator[str]:
        return iter(self.family.parameters)

    def summary(
        self,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        *,
        sort: Sort = None,
        top: int | None = None,
    ) -> Any:
        """A table with a row per group and parameter, in the library that the data came in.

        An improper group gets nulls, and the reason in `note`. `sort=True` puts the groups with
        the highest medians first, or `sort` names a column; `top` keeps that many of them.
        """
        return in_library(self._summary(level, interval, sort, top), self._library)

    def to_arrow(
        self,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        *,
        sort: Sort = None,
        top: int | None = None,
    ) -> "pa.Table":
        """`summary` as a PyArrow table, whatever the data came in."""
        return in_library(self._summary(level, interval, sort, top), "pyarrow")

    def _summary(
        self, level: float, interval: IntervalKind, sort: Sort, top: int | None
    ) -> Columns:
        if not self.by:
            self._proper()
        columns = summarise(self, level, interval)
        return in_order(columns, len(self.by), len(self._updated.component_names()), sort, top)

    def compare(
        self,
        parameter: str | None = None,
        *,
        baseline: Any = None,
        better: "Better" = None,
        level: float = 0.95,
        margin: float = 0.0,
        within: str | Sequence[str] | None = None,
        dispersion: Literal["check", "model"] = "check",
        sort: Sort = None,
        top: int | None = None,
    ) -> Any:
        """A table of each group's chance of being best, its expected loss, and its lift.

        Args:
            parameter: what to compare. The default is the only parameter, the location of two, or
                a regression's mean at the pooled means of its columns.
            baseline: the key of the group that the others are measured against.
            better: `"higher"` or `"lower"`. Without it, best is highest and advice conditional.
            level: the probability inside the intervals of the difference and the lift.
            margin: how much better than the baseline a group must be to count as beating it.
            within: the `by` columns that name separate experiments.
            dispersion: `"check"` widens arms whose rows vary more than the model allows, beyond
                chance. `"model"` takes the model at its word.
            sort: `True` for the leaders first, or a column's name.
            top: how many rows to keep, after sorting.
        """
        return self.comparison(
            parameter,
            baseline=baseline,
            better=better,
            level=level,
            margin=margin,
            within=within,
            dispersion=dispersion,
            sort=sort,
            top=top,
        ).table()

    def comparison(self, parameter: str | None = None, **options: Any) -> "Comparison":
        """What `compare` tabulates, with the same options, as an object that prints and plots."""
        from exactbayes.model.arms import comparison_of

        return comparison_of(self, parameter, **options)

    def plot(
        self,
        parameter: str | None = None,
        *,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Prior, likelihood and posterior with its interval, or a forest plot of many groups.

        Given Matplotlib's axes `ax`, it draws one parameter there.
        """
        from exactbayes.model.pictures import plot_posterior

        return plot_posterior(self, parameter, level, interval, ax).drawn

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
    ) -> None:
        """Write one self-contained HTML page, with the findings, the summary and the plots."""
        from exactbayes.reports.pages import fit_report, write_report

        write_report(path, lambda: fit_report(self, level, interval))

    def to_arviz(self, n: int = 4000, rng: Seed = None) -> Any:
        """`n` independent draws as one chain of ArviZ data, with the groups as a coordinate."""
        from exactbayes.model.arviz_export import to_arviz

        return to_arviz(self, n, rng)

    def predictive(self, **known: ArrayLike) -> Distribution:
        """The distribution of a new row, given its known columns, such as `hours=10`."""
        # New rows share the parameters, so no two predictives are independent.
        return self._as_part(prediction.predictive(self, known), object())

    def log_evidence(self) -> Floats:
        """The log marginal likelihood of the rows, for each group. It needs a proper prior.

        An empirical prior is taken as given, so the sum is the maximum that fitting it reached.
        """
        if not self._prior.is_proper():
            raise ImproperPosteriorError(
                f"the prior {self._prior.formula()} is improper, so its constant is arbitrary and "
                f"there is no evidence to report. Fit with a proper prior: {self._prior.example()}."
            )
        with np.errstate(all="ignore"):
            source = self._prior if self._job.form is None else self._proper()
            return source.log_evidence(self._totals.statistics)[()]

    def sample(self, n: Shape, rng: Seed = None) -> dict[str, Array]:
        """Independent joint draws by parameter, each of shape (n,) or (n, groups)."""
        with np.errstate(all="ignore"):
            return self._proper().sample(n, generator(rng))

    def update(self, data: Any, *, again: bool = False) -> "Posterior":
        """The posterior after these rows too. Names keep their roles, and new groups may appear.

        A file that was counted before is skipped, and a copy or a later version of one is refused.
        `again=True` counts them all.
        """
        ledger, totals, *_ = self._ledger.add(data, self._reduced, again)
        return self if totals is None else self._with_totals(self._totals.merge(totals), ledger)

    def _reduced(self, data: Any) -> Totals:
        source = open_source(data)
        self._job.require_columns(source.names)
        return source.reduce(self._job)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a JSON file for `load`, whole or not at all. It replaces only a saved posterior.

        If this one was loaded from `path` and another writer has changed that file since, it is
        refused, unless `force` is true.
        """
        from exactbayes.model.saving.state import save

        save(self, path, force)

    def discount(self, factor: float) -> "Posterior":
        """The posterior if each row so far counted `factor` times as much, from 0 to 1.

        The prior is not discounted.
        """
        share = PROBABILITY.require_one("factor", factor, "it must be one number, from 0 to 1")
        return self._with_totals(self._totals.scaled(share), self._ledger.discounted(share))

    def merge(self, other: "Posterior", *, again: bool = False) -> "Posterior":
        """The posterior given both sets of rows, with the shared prior counted once.

        Posteriors that have counted the same file are refused, unless `again` is true.
        """
        if not isinstance(other, Posterior):
            raise ModelError(
                f"merge takes a Posterior, not a {type(other).__name__}. To add rows, call update."
            )
        require_mergeable(self, other)
        ledger = self._ledger.merge(other._ledger, again)
        return self._with_totals(self._totals.merge(other._totals), ledger)

    def with_prior(self, prior: PriorLike, data: Any = None) -> "Posterior":
        """The posterior of the same rows under another prior.

        `data` is read only to change between a conjugate prior and one that needs quadrature.
        """
        return changing_prior.with_prior(self, prior, data)

    def check_prior(self) -> Any:
        """A table of how many rows the prior is worth, and how surprising it finds the data.

        `tail_probability` is the two-sided prior predictive tail of each group's statistic.
        """
        from exactbayes.model.prior_checks import check_prior

        return in_library(check_prior(self), self._library)

    def bayes_factor(self, against: PriorLike, data: Any = None) -> Any:
        """A table of each group's evidence under this posterior's prior over that under another."""
        from exactbayes.model.prior_checks import bayes_factor

        return in_library(bayes_factor(self, against, data), self._library)

    def sensitivity(
        self,
        priors: Sequence[PriorLike] | Mapping[str, PriorLike],
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        data: Any = None,
    ) -> Any:
        """`summary` under each of a list of priors, or of a mapping from labels to priors."""
        from exactbayes.model.prior_checks import sensitivity

        return in_library(sensitivity(self, priors, level, interval, data), self._library)

    def describe(self) -> str:
        """The model, the role of each name, the prior and the amount of data, in a few lines."""
        return description.describe(self, self._updated)

    def __repr__(self) -> str:
        described, table = preview(self)
        return f"{described}\n\n{table}"

    def _repr_html_(self) -> str:
        described, table = preview(self)
        return f"<pre>{escape(described)}</pre>{table.html()}"

    def _proper(self) -> Prior[Any]:
        if not self._updated.is_proper().all():
            raise propriety.refusal(self, self._updated)
        return self._updated

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, _HINTS)
