"""Which posteriors may be merged."""

from typing import TYPE_CHECKING

from exactbayes.errors import ModelError
from exactbayes.model.description import prior_text
from exactbayes.priors.reading.specification import EMPIRICAL

if TYPE_CHECKING:
    from exactbayes.model.posterior import Posterior


def require_mergeable(one: "Posterior", other: "Posterior") -> None:
    if found := difference(one, other):
        raise ModelError(
            f"cannot merge posteriors with {found}. Fit both with the same model, prior and by."
        )


def difference(one: "Posterior", other: "Posterior") -> str | None:
    """The first of the model, the prior and `by` in which they differ."""
    if one.family != other.family:
        return f"different models: {one.family} and {other.family}"
    priors = [EMPIRICAL if x._choice.is_empirical else x._prior for x in (one, other)]
    if priors[0] != priors[1]:
        from exactbayes.model.saving.document import same_prior

        if not same_prior(one, other):
            here, there = (x if isinstance(x, str) else prior_text(x) for x in priors)
            return f"different priors: {here} and {there}"
    if one.by != other.by:
        return f"different by columns: {list(one.by)} and {list(other.by)}"
    return None
