"""Why a posterior has infinite mass, and the refusal that says so."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import ImproperPosteriorError, quote
from exactbayes.families import Family
from exactbayes.numerics.arrays import Array
from exactbayes.priors import Prior
from exactbayes.statistics import Statistics

if TYPE_CHECKING:
    from exactbayes.model.posterior import Posterior


def impropriety(
    family: Family, posterior: Prior[Any], statistics: Statistics
) -> list[tuple[Array, str]]:
    """Reasons for infinite mass, each with the groups that it fits. The first that fits is best."""
    if posterior.route == "quadrature" or not any(fault.short for fault in posterior.faults()):
        return [(np.atleast_1d(fault.where), fault.symptom) for fault in posterior.faults()]
    return [
        (np.atleast_1d(fault.where & fits), f"with {lack}, its mass is infinite as {fault.symptom}")
        for fault in posterior.faults()
        for lack, fits in {
            "no rows": statistics.n == 0,
            **family.shortfalls(fault.short, statistics),
        }.items()
    ]


def refusal(post: "Posterior", solved: Prior[Any]) -> ImproperPosteriorError:
    """About the first improper group."""
    improper = np.flatnonzero(~np.atleast_1d(solved.is_proper()))
    reasons = impropriety(post.family, solved, post._totals.statistics)
    reason = next(text for groups, text in reasons if groups[improper[0]])
    subject, remedy = "the posterior", solved.remedy()
    if post.by:
        subject += f" of group {quote(post.groups[improper[0]])}"
        subject += f" (and {improper.size - 1:,} more)" * (improper.size > 1)
        remedy += " summary() still gives the other groups."
    return ImproperPosteriorError(
        f"{subject} is improper under the prior {post._prior.formula()}: {reason}. {remedy}"
    )
