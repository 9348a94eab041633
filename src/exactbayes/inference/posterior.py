"""`Posterior`, the public face of a fit, and the functions that read one from a file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.data.results import Sort, in_library
from exactbayes.distributions import Distribution
from exactbayes.distributions.base import Floats
from exactbayes.distributions.batch import Seed, Shape
from exactbayes.errors import ModelError, no_attribute
from exactbayes.families import Family
from exactbayes.inference.description import describe
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.merging import merged
from exactbayes.inference.questions import probability
from exactbayes.inference.summary import IntervalKind, summary_columns
from exactbayes.inference.text_table import preview
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import PROBABILITY
from exactbayes.priors.parsing.specification import PriorLike

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from exactbayes.decisions.comparison import Better, Comparison
    from exactbayes.decisions.sample_ratio import Split, Unit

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

    _state: FitState

    @property
    def family(self) -> Family:
        """The likelihood, with its `columns` and `parameters`. `fit` accepts it as a model."""
        return self._state.family

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that define the groups."""
        return self._state.by

    @property
    def groups(self) -> list[Any]:
        """The sorted keys, in batch order: tuples for several `by` columns, none without `by`.

        Each reading gives a new list.
        """
        return self._state.groups.copy()

    @property
    def prior(self) -> PriorLike:
        """The prior in use, in a form that `fit` accepts: a distribution wherever it is one."""
        method = self._state.method
        return method.prior.as_argument(method.choice.name)  # type: ignore[no-any-return]

    @property
    def route(self) -> str:
        """How the numbers are found: `"closed form"`, `"quadrature"`, or an approximation."""
        return self._state.method.route

    @property
    def error(self) -> Floats:
        """The estimated relative error of the evidence and of any probability, for each group."""
        return self._state.solution.error()

    @property
    def statistics(self) -> MappingProxyType[str, Floats]:
        """The sufficient statistics by name, each with a value per group."""
        return MappingProxyType(self._state.named_statistics())

    @property
    def dispersion(self) -> Floats:
        """Each group's variance over what the model allows; `nan` where it cannot be told."""
        shape, found = self._state.shape, self._state.dispersion()
        return (np.full(shape, np.nan) if found is None else found.ratio.reshape(shape))[()]

    @property
    def dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._state.totals.dropped

    @property
    def is_proper(self) -> Any:
        """Whether the posterior has finite mass: a bool, or an array with one per group."""
        proper = self._state.solution.is_proper()
        return proper if self.by else bool(proper)

    def __getitem__(self, name: str) -> Any:
        """The distribution of a parameter, or of a formula such as `"-a/b"`, batched over groups.

        A formula that names groups, such as `"p[B] / p[A]"`, gives one distribution.
        """
        return self._state.marginal(name)

    def probability(self, event: str) -> Floats:
        """The probability of a comparison, such as `"b > 0"` or `"0.4 < p < 0.6"`, for each group.

        Multiply comparisons for the chance that all of them hold.
        """
        return probability(self._state, event)

    def group(self, key: Any) -> "Posterior":
        """One group's posterior, as if only its rows had been fitted, without `by`.

        An empirical prior stays as it was fitted to all of the groups.
        """
        return Posterior(self._state.group(key))

    @property
    def population(self) -> "Posterior":
        """Under a hierarchical prior, the posterior of all that the groups share."""
        from exactbayes.inference.methods.hierarchy.views import population_of

        return Posterior(population_of(self._state))

    def new_group(self, **known: ArrayLike) -> Distribution:
        """Under a hierarchical prior, the parameter's distribution in a group not yet seen.

        It may be the prior of a later fit. `known` has the columns of the population's mean.
        """
        from exactbayes.inference.methods.hierarchy.views import new_group

        return new_group(self._state, known)

    def __iter__(self) -> Iterator[str]:
        return iter(self.family.parameters)

    def summary(
        self,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        *,
        sort: Sort = None,
        top: int | None = None,
        of: str | Sequence[str] | None = None,
    ) -> Any:
        """A table with a row per group and parameter, in the library that the data came in.

        An improper group gets nulls, and the reason in `note`. `sort=True` puts the groups with
        the highest medians first, or `sort` names a column; `top` keeps that many of them.
        `of` lists the parameters, or formulas of them, to show in place of all the parameters.
        """
        return in_library(
            summary_columns(self._state.asking(of), level, interval, sort, top), self._state.library
        )

    def to_arrow(
        self,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        *,
        sort: Sort = None,
        top: int | None = None,
        of: str | Sequence[str] | None = None,
    ) -> "pa.Table":
        """`summary` as a PyArrow table, whatever the data came in."""
        return in_library(
            summary_columns(self._state.asking(of), level, interval, sort, top), "pyarrow"
        )

    def compare(
        self,
        parameter: str | None = None,
        *,
        baseline: Any = None,
        better: "Better" = None,
        level: float = 0.95,
        margin: float | str = 0.0,
        split: "Split" = None,
        unit: "Unit" = None,
        looks: int = 1,
        adjust: str | Sequence[str] | None = None,
        data: Any = None,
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
            margin: how much better than the baseline a group must be to count as beating it: a
                number in the parameter's units, or a share of the baseline such as `"1%"`.
            split: `"equal"`, or the intended share by key. If the groups' sizes do not match it,
                no winner is named.
            unit: `"rows"` or `"trials"`: which of them were assigned, for `split` to count.
            looks: how many times the experiment is looked at in all. A winner then needs the
                higher chance that keeps false winners as rare as with one look.
            adjust: columns that were measured before the experiment, to adjust the mean for.
            data: the rows again, which only `adjust` reads.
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
            split=split,
            unit=unit,
            looks=looks,
            adjust=adjust,
            data=data,
            within=within,
            dispersion=dispersion,
            sort=sort,
            top=top,
        ).table()

    def comparison(self, parameter: str | None = None, **options: Any) -> "Comparison":
        """What `compare` tabulates, with the same options, as an object that prints and plots."""
        from exactbayes.decisions.groups import comparison_of

        return comparison_of(self._state, parameter, **options)

    def chance_of_success(
        self,
        n: float | Mapping[Any, float],
        baseline: Any = None,
        *,
        threshold: float = 0.975,
        margin: float | str = 0.0,
        better: Literal["higher", "lower"] = "higher",
    ) -> Any:
        """Midway, the predictive chance of success once each arm has the final size `n`.

        The options are those of `plan`. With several arms beside the baseline, it is a mapping.
        """
        from exactbayes.decisions.plans.midway import chance_of_success

        return chance_of_success(self._state, n, baseline, threshold, margin, better)

    def plot(
        self,
        parameter: str | None = None,
        *,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Prior, likelihood and posterior with its interval, or a forest plot of many groups.

        `parameter` may be a formula. Given Matplotlib's axes `ax`, it draws one parameter there.
        """
        from exactbayes.frontend.plots.posteriors import plot_posterior

        return plot_posterior(self._state, parameter, level, interval, ax).drawn

    def plot_coefficients(self, *, level: float = 0.95, ax: "Axes | None" = None) -> "Figure":
        """A regression's unknowns on one axis, each with its median and interval."""
        from exactbayes.frontend.plots.regressions import plot_coefficients

        return plot_coefficients(self._state, level, ax).drawn

    def plot_curve(
        self, *, level: float = 0.95, ax: "Axes | None" = None, **known: Any
    ) -> "Figure":
        """A regression's fitted curve with its band, as in `dose=(0, 10), sex="F"`.

        One column takes a range, and each other column in the curve takes one value.
        """
        from exactbayes.frontend.plots.regressions import plot_curve

        return plot_curve(self._state, known, level, ax).drawn

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        of: str | Sequence[str] | None = None,
    ) -> None:
        """Write one self-contained HTML page, with the findings, the summary and the plots."""
        from exactbayes.frontend.reports.pages import fit_report, write_report

        write_report(path, lambda: fit_report(self._state.asking(of), level, interval))

    def to_arviz(self, n: int = 4000, rng: Seed = None) -> Any:
        """`n` independent draws as one chain of ArviZ data, with the groups as a coordinate."""
        from exactbayes.inference.arviz_export import to_arviz

        return to_arviz(self._state, n, rng)

    def predictive(self, **known: ArrayLike) -> Distribution:
        """The distribution of a new row, given its known columns, such as `hours=10`."""
        return self._state.predictive(known)

    def log_evidence(self) -> Floats:
        """The log marginal likelihood of the rows, for each group. It needs a proper prior.

        An empirical prior is taken as given, so the sum is the maximum that fitting it reached.
        A hierarchical prior gives one number, for all of the groups.
        """
        return self._state.log_evidence()

    def sample(self, n: Shape, rng: Seed = None) -> dict[str, Array]:
        """Independent joint draws by parameter, each of shape (n,) or (n, groups)."""
        return self._state.sample(n, rng)

    def update(self, data: Any, *, again: bool = False) -> "Posterior":
        """The posterior after these rows too. Names keep their roles, and new groups may appear.

        A file that was counted before is skipped, and a copy or a later version of one is refused.
        `again=True` counts them all.
        """
        state = self._state
        ledger, totals, *_ = state.ledger.add(data, state.reduced, again)
        if totals is None:
            return self
        return Posterior(state.with_totals(state.totals.merge(totals), ledger))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a JSON file for `load`, whole or not at all. It replaces only a saved posterior.

        If this one was loaded from `path` and another writer has changed that file since, it is
        refused, unless `force` is true.
        """
        from exactbayes.inference.saving.state import save

        save(self._state, path, force)

    def discount(self, factor: float) -> "Posterior":
        """The posterior if each row so far counted `factor` times as much, from 0 to 1.

        The prior is not discounted.
        """
        share = PROBABILITY.require_one("factor", factor, "it must be one number, from 0 to 1")
        state = self._state
        return Posterior(
            state.with_totals(state.totals.scaled(share), state.ledger.discounted(share))
        )

    def merge(self, other: "Posterior", *, again: bool = False) -> "Posterior":
        """The posterior given both sets of rows, with the shared prior counted once.

        Posteriors that have counted the same file are refused, unless `again` is true.
        """
        if not isinstance(other, Posterior):
            raise ModelError(
                f"merge takes a Posterior, not a {type(other).__name__}. To add rows, call update."
            )
        return Posterior(merged(self._state, other._state, again))

    def with_prior(self, prior: PriorLike, data: Any = None) -> "Posterior":
        """The posterior of the same rows under another prior.

        `data` is read only to change between a conjugate prior and one that needs quadrature.
        """
        return Posterior(self._state.with_prior(prior, data))

    def check_prior(self) -> Any:
        """A table of how many rows the prior is worth, and how surprising it finds the data.

        `tail_probability` is the two-sided prior predictive tail of each group's statistic.
        """
        from exactbayes.inference.prior_checks import check_prior

        return in_library(check_prior(self._state), self._state.library)

    def bayes_factor(
        self, against: "PriorLike | Mapping[str, float] | Posterior", data: Any = None
    ) -> Any:
        """A table of each group's evidence for this posterior's model and prior over another's.

        `against` is another prior, a point null such as `{"p": 0.5}`, or a posterior of the same
        rows. A prior that both sides give to a parameter may be improper.
        """
        from exactbayes.inference.bayes_factors import bayes_factor

        other = against._state if isinstance(against, Posterior) else against
        return in_library(bayes_factor(self._state, other, data), self._state.library)

    def sensitivity(
        self,
        priors: Sequence[PriorLike] | Mapping[str, PriorLike],
        level: float = 0.95,
        interval: IntervalKind = "equal-tailed",
        data: Any = None,
    ) -> Any:
        """`summary` under each of a list of priors, or of a mapping from labels to priors."""
        from exactbayes.inference.prior_checks import sensitivity

        return in_library(
            sensitivity(self._state, priors, level, interval, data), self._state.library
        )

    def describe(self) -> str:
        """The model, the role of each name, the prior and the amount of data, in a few lines."""
        return describe(self._state, self._state.solution)

    def __repr__(self) -> str:
        described, table = preview(self._state)
        return f"{described}\n\n{table}"

    def _repr_html_(self) -> str:
        described, table = preview(self._state)
        return f"<pre>{escape(described)}</pre>{table.html()}"

    # Hidden from type checkers, which would otherwise accept any misspelt name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, _HINTS)


def load(path: str | os.PathLike[str]) -> Posterior:
    """The posterior that `Posterior.save` wrote to this file, in this or any earlier release."""
    from exactbayes.inference.saving import state

    return Posterior(state.load(path))


def update_saved(path: str | os.PathLike[str], *batches: Any, again: bool = False) -> Posterior:
    """Add tables of rows to a saved posterior, and return the new one.

    The file is locked from reading to writing, so calls at the same time all count. If any batch
    is refused, none is counted. A file that was counted before is skipped, and a copy or a later
    version of one is refused. `again=True` counts them all.
    """
    from exactbayes.inference.saving.state import update

    return Posterior(update(path, batches, again).state)


def state_of(posterior: Posterior) -> FitState:
    """For the layers above, which work on states. It is no part of the public interface."""
    return posterior._state
