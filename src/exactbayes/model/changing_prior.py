"""Giving a model its prior, and the same rows another."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import DataError, ModelError, quote
from exactbayes.families import Family
from exactbayes.formulas.separation import Separated
from exactbayes.interop.scipy_laws import without_scipy
from exactbayes.model.empirical import require_groups
from exactbayes.priors import Prior
from exactbayes.priors.integrating.numerical import NumericalPrior
from exactbayes.priors.reading.specification import Choice, PriorLike, resolve_prior
from exactbayes.tables.sources import open_source

if TYPE_CHECKING:
    from exactbayes.model.posterior import Posterior


def resolved_for(family: Family, prior: PriorLike) -> tuple[Prior[Any], Choice, Separated | None]:
    """The update rule, how it was chosen, and the terms that quadrature needs of the rows."""
    resolved, choice = resolve_prior(without_scipy(prior), family)
    return resolved, choice, resolved.form if isinstance(resolved, NumericalPrior) else None


def with_prior(posterior: "Posterior", prior: PriorLike, data: Any) -> "Posterior":
    resolved, choice, form = resolved_for(posterior.family, prior)
    job, totals = replace(posterior._job, form=form), posterior._totals
    if choice.is_empirical:
        require_groups(job, posterior._table_columns)
    if resolved.route != posterior.route:
        if data is None:
            raise ModelError(
                f"the prior {quote(prior)} is fitted by {resolved.route} and this posterior by "
                f"{posterior.route}, which keeps other statistics. Pass the rows again, as data=."
            )
        source = open_source(data)
        job.require_columns(source.names)
        before, totals = totals, source.reduce(job)
        same_keys = totals.keys is None or totals.keys.equals(before.keys)
        if not (same_keys and np.allclose(totals.statistics.n, before.statistics.n, 1e-9, 0)):
            raise DataError(
                "data has other groups or other numbers of rows than this posterior. "
                "Pass the rows that it was fitted to."
            )
    changed = replace(
        posterior, _job=job, _prior=resolved, _totals=totals, _choice=choice, _caution=""
    )
    return changed._with_totals(totals)
