"""Which posteriors may be merged."""

from typing import TYPE_CHECKING

from exactbayes.errors import ModelError
from exactbayes.model.description import prior_text
from exactbayes.priors.reading.specification import EMPIRICAL

if TYPE_CHECKING:
    from exactbayes.model.posterior import Posterior


def require_mergeable(one: "Posterior", other: "Posterior") -> None:
    if one.family != other.family:
        raise _differing("models", one.family, other.family)
    priors = [EMPIRICAL if x._choice.is_empirical else x._prior for x in (one, other)]
    if priors[0] != priors[1]:
        from exactbayes.model.saving.document import same_prior

        if not same_prior(one, other):
            raise _differing(
                "priors", *(x if isinstance(x, str) else prior_text(x) for x in priors)
            )
    if one.by != other.by:
        raise _differing("by columns", list(one.by), list(other.by))


def _differing(what: str, here: object, there: object) -> ModelError:
    return ModelError(
        f"cannot merge posteriors with different {what}: {here} and {there}. "
        "Fit both with the same model, prior and by."
    )
