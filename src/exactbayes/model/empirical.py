"""Which models `prior="empirical"` serves, and what a posterior keeps of the fit."""

from typing import Any

import numpy as np

from exactbayes.errors import ModelError, quote
from exactbayes.formulas.tree import Name
from exactbayes.priors import NormalGammaPrior, Prior
from exactbayes.priors.choosing.empirical import Fittable, fitted_prior
from exactbayes.statistics import Moments
from exactbayes.tables.job import Job
from exactbayes.tables.totals import Totals

_CAUTION = "the fitted prior's spread is uncertain, so intervals may be too narrow"


def require_groups(job: Job, table_columns: tuple[str, ...]) -> None:
    if job.by:
        return
    spare = [name for name in table_columns if name not in job.numeric_columns]
    remedy = (
        f"Name the column that tells them apart, as in by={quote(spare[0])} (--by). If each row "
        "is a group and no column names it, add one that numbers the rows."
        if spare
        else "If each row is a group, add a column that numbers the rows, such as "
        "data['group'] = range(number_of_rows), and pass by='group' (--by group)."
    )
    raise ModelError(
        "an empirical prior is fitted to the differences between groups, and without by all rows "
        f"are one group. {remedy}"
    )


def refitted(job: Job, rule: Prior[Any], totals: Totals) -> tuple[Prior[Any], str]:
    """The member of `rule`'s family that suits these totals, and a caution that may be empty."""
    statistics = totals.require_finite().statistics
    if not isinstance(rule, Fittable):
        assert isinstance(rule, NormalGammaPrior)
        assert isinstance(statistics, Moments)
        raise ModelError(_unknown_spread(job, rule, statistics))
    prior, is_clear = fitted_prior(rule, statistics)
    return prior, "" if is_clear else _CAUTION


def _unknown_spread(job: Job, rule: NormalGammaPrior, statistics: Moments) -> str:
    """Each group has its own spread in this model, so sharing one is the user's decision."""
    spread, freedom = Name(rule.spread.name), np.maximum(statistics.n - 1, 0).sum()
    message = (
        f"an empirical prior for {Name(rule.mean.name)} needs a known spread, but {spread} in "
        f"{job.family} is not a column, so each group has an unknown one. Replace it with a "
        "column of standard errors, or with a number"
    )
    if not (freedom > 0 and (squares := np.sum(statistics.squares)) > 0):
        return message + "."
    value = (freedom / squares) ** rule.spread.power
    value = np.log(value) if rule.spread.logged else value
    return f"{message}: pooled within the groups, {spread} is {value:.6g}."
