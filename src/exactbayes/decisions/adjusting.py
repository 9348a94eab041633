"""A comparison adjusted for columns that were measured before the experiment.

Each arm has a linear regression of its own, which is read at the pooled means of the columns (Lin's
estimator; CUPED with a slope for each arm). Random assignment makes that consistent for the arm's
mean row whether or not the line is the truth, and its variance falls by the share that the columns
explain.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import fdtrc

from exactbayes.data.job import Job
from exactbayes.data.totals import pooled
from exactbayes.decisions.arms import Arms
from exactbayes.decisions.design import Design
from exactbayes.decisions.uneven_arms import with_borrowed_spread
from exactbayes.distributions.continuous.student_t import StudentT
from exactbayes.errors import DataError, ModelError, listed, quote
from exactbayes.families import Argument
from exactbayes.families.catalogue.binomial import Bernoulli
from exactbayes.families.catalogue.log_normal import LogNormal
from exactbayes.families.catalogue.normal import Normal
from exactbayes.families.catalogue.poisson import Poisson
from exactbayes.families.catalogue.revenue import Revenue
from exactbayes.families.regression import Regression
from exactbayes.formulas.linear import Linear
from exactbayes.formulas.tree import ONE, Apply, Name
from exactbayes.inference.fit_state import FitState
from exactbayes.inference.methods.base import Method
from exactbayes.inference.request import Request
from exactbayes.numerics.arrays import Array
from exactbayes.statistics.vector_moments import VectorMoments

# The mean of counts or of amounts is near enough to Student's t from this many events, which are
# counted as the square of the mean over its standard error.
_ENOUGH_EVENTS = 10.0
# Randomised arms differ in an earlier column by this much only this often.
_IMBALANCE = 1e-3


def regression_for(
    job: Job, method: Method, parameter: str | None, adjust: str | Sequence[str]
) -> Request:
    """The fit that adjusts this one's mean."""
    family = job.family
    columns = list(adjust) if isinstance(adjust, list | tuple) else [adjust]
    if not (columns and all(isinstance(x, str) for x in columns)):
        raise ModelError(
            f"adjust = {quote(adjust)}; it must be a column's name, or a list of them."
        )
    is_plain = all(x.unknown is not None and x.known == ONE for x in family.arguments)
    if type(family) not in (Normal, LogNormal, Bernoulli, Poisson, Revenue) or not is_plain:
        raise ModelError(
            f"adjust cannot be applied to {family}. It needs a row for each unit, and one of "
            "Normal(mu, sigma), LogNormal(mu, sigma), Bernoulli(p), Poisson(rate) or Revenue(m)."
        )
    if method.choice.given is not None or parameter not in (None, family.parameters[0]):
        raise ModelError(
            "adjust compares the mean row by a regression, which takes no prior for the model, "
            "and no other parameter. Leave those out, or write the regression as the model, as in "
            "'y ~ Normal(a + c*before, sigma)'."
        )
    columns = [*dict.fromkeys(columns)]
    in_use = {x.casefold() for x in job.columns}
    for column in (x for x in map(str, columns) if x.casefold() in in_use):
        raise ModelError(
            f"adjust = {quote(column)} has another role already. Give a column that was "
            "measured before the experiment."
        )
    terms: Linear = {"a": ONE, **{f"c{k}": Name(str(x)) for k, x in enumerate(columns, 1)}}
    left = Apply("log", (family.observation,)) if type(family) is LogNormal else family.left
    regression = Regression.of(family.response, terms, Argument("sigma", "sigma", ONE))
    written = f"{left or family.observation} ~{repr(regression).rpartition('~')[2]}"
    regression = replace(regression, left=left, notation=written)
    return Request(regression, by=job.by, weights=job.weights, missing=job.missing)


def refitted(
    state: FitState, parameter: str | None, adjust: str | Sequence[str], data: Any
) -> FitState:
    """The same for a posterior, from its rows."""
    request = regression_for(state.job, state.method, parameter, adjust)
    if data is None:
        raise ModelError(
            "adjust needs the rows, and a posterior holds only their sums. Pass them again as "
            f"data=, or write eb.compare(model, data, by=..., adjust={quote(adjust)}). The command "
            "needs the files and the model."
        )
    regression = request.fit(data)
    rows, again = (np.sum(x.statistics.n) + x.totals.dropped for x in (state, regression))
    if not (state.job.weights and regression.totals.dropped) and not np.isclose(rows, again, 1e-9):
        raise DataError(
            "data has other rows than this posterior. Pass those that it was fitted to."
        )
    return regression


@np.errstate(all="ignore")
def adjusted(plain: Design, state: FitState, regression: FitState) -> tuple[Design, FitState]:
    """The new arms, and the fit that describes them.

    An experiment that cannot be adjusted keeps the plain arms, and a note says so.
    """
    family = state.family
    assert isinstance(regression.family, Regression)
    moments, experiments = regression.statistics, plain.experiments
    assert isinstance(moments, VectorMoments)
    columns = [str(x) for x in [*regression.family.coefficients.values()][1:]]
    if not plain.keys.equals(regression.totals.keys):
        raise DataError(
            f"some group has no row with a value of {listed(columns)}. Fill in the missing values, "
            "with 0 for a new user, or leave adjust out."
        )
    squares = (moments.root**2).sum(axis=-2)
    is_fit = regression.solution.is_proper()
    if not isinstance(family, Normal):
        mean = moments.mean[:, -1]
        rarer = np.minimum(mean, 1 - mean) if isinstance(family, Bernoulli) else mean
        is_fit = is_fit & ((moments.n * rarer) ** 2 / squares[:, -1] >= _ENOUGH_EVENTS)
    is_fit = (np.bincount(experiments, ~is_fit) == 0)[experiments]
    remark = f"The estimates are adjusted for {listed(columns)}, by a regression in each group"
    why_not = f"too few events or rows, or the same {' or '.join(columns)} in every row"
    evidence = plain.evidence._replace(is_unadjusted=~is_fit)
    if not (is_fit & ~plain.is_alone).any():
        remark = f"The estimates are not adjusted for {listed(columns)}: a group has {why_not}."
        return replace(plain, evidence=evidence, remarks=(remark,)), state

    at_means = partial(
        regression.family.mean_response, design=pooled(moments, experiments).mean[:, :-1]
    )
    arms = Arms.of_batch(regression.solution.through_rule(at_means), is_fit)
    narrower = 1 - np.nanmedian((arms.sd / plain.arms.sd)[is_fit])
    remark += f", which makes their intervals {narrower:.0%} narrower" * bool(narrower >= 0.01)
    remark += f", except where a group has {why_not}" * (not is_fit.all())
    remarks = [remark + "."]
    if uneven := [x for x, y in zip(columns, _are_uneven(moments, experiments), strict=True) if y]:
        remarks.append(
            f"The groups differ in {listed(uneven)} by more than random assignment explains. The "
            "adjustment holds only for what was measured before the experiment began."
        )
    on_one = evidence._replace(weak=_on_one_slope(moments, experiments, is_fit))
    weak = with_borrowed_spread(on_one, arms, moments, experiments).weak or arms
    evidence = evidence._replace(
        size=np.where(is_fit, moments.n, evidence.size),
        widening=np.where(is_fit, 1, evidence.widening),
        for_skew=np.where(is_fit, weak.sd / arms.sd, evidence.for_skew),
        weak=weak if is_fit.all() else weak.where(is_fit, evidence.weak or plain.arms),
    )
    arms = arms if is_fit.all() else arms.where(is_fit, plain.arms)
    return replace(plain, arms=arms, evidence=evidence, remarks=tuple(remarks)), regression


def _on_one_slope(moments: VectorMoments, experiments: Array, is_fit: Array) -> Arms:
    """The arms with their experiment's pooled slopes (plain CUPED), for a sceptic.

    A few large rows can set an arm's own slope, whose error the regression then understates. A
    pooled slope treats every row alike whatever its arm, so equal arms stay equal.
    """
    whole = pooled(moments, experiments)
    x, y = whole.root[..., 1:-1], whole.root[..., -1:]
    lengths = np.fmax(np.linalg.norm(x, axis=-2, keepdims=True), 1e-300)
    slopes = (np.linalg.pinv(np.nan_to_num(x / lengths)) @ y)[..., 0] / lengths[:, 0]
    gaps, root = moments.mean_less(whole.mean), moments.root
    mean = moments.mean[:, -1] - (gaps[:, 1:-1] * slopes).sum(axis=-1)
    residuals = root[..., -1] - (root[..., 1:-1] * slopes[:, None]).sum(axis=-1)
    scale = np.linalg.norm(residuals, axis=-1) / np.sqrt(moments.n * (moments.n - 1))
    is_fit = is_fit & (scale > 0) & (scale < np.inf)
    parameters = (np.where(is_fit, x, 1.0) for x in (moments.n - 1, mean, scale))
    return Arms.of_batch(StudentT(*parameters), is_fit)


def _are_uneven(moments: VectorMoments, experiments: Array) -> Array:
    """For each column, whether its mean differs between arms, by the analysis of variance."""
    gaps = moments.mean_less(pooled(moments, experiments).mean)
    between, within = moments.n @ gaps**2, (moments.root**2).sum(axis=(0, 1))
    first, second = len(experiments) - experiments.max() - 1, moments.n.sum() - len(experiments)
    return (fdtrc(first, second, between / first / (within / second)) < _IMBALANCE)[1:-1]
