"""Two posteriors as one, if they are of one model."""

from exactbayes.errors import ModelError
from exactbayes.inference.fit_state import FitState
from exactbayes.priors.parsing.specification import EMPIRICAL


def merged(one: FitState, other: FitState, again: bool) -> FitState:
    other.method.require_whole()
    if found := difference(one, other):
        raise ModelError(
            f"cannot merge posteriors with {found}. Fit both with the same model, prior and by."
        )
    ledger = one.ledger.merge(other.ledger, again)
    return one.with_totals(one.totals.merge(other.totals), ledger)


def difference(one: FitState, other: FitState) -> str | None:
    """The first of the model, the prior and `by` in which they differ."""
    if one.family != other.family:
        return f"different models: {one.family} and {other.family}"
    priors = [EMPIRICAL if x.method.choice.is_empirical else x.method.prior for x in (one, other)]
    if priors[0] != priors[1]:
        from exactbayes.inference.saving.document import same_prior

        if not same_prior(one, other):
            here, there = (x if isinstance(x, str) else x.described() for x in priors)
            return f"different priors: {here} and {there}"
    if one.job.each_row != other.job.each_row:
        return "each row as a group in one, and not in the other"
    if one.by != other.by:
        return f"different by columns: {list(one.by)} and {list(other.by)}"
    if one.job.reducer != other.job.reducer:
        return "different statistics, since an earlier version saved one of them"
    return None
