"""Find the update rule, if there is one, whose kernel a likelihood has in some variable."""

from functools import lru_cache

import numpy as np

from exactbayes.families.base import role_name
from exactbayes.families.derived import rules as rules  # declaring a rule enters it in `RULES`
from exactbayes.families.derived.closed_form import RULES, ClosedForm
from exactbayes.families.derived.expansion import Reading
from exactbayes.families.derived.probes import log_density_at, probe_rows, settings
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.terms import NoSuchFormError
from exactbayes.statistics.array_rows import ArrayRows

_TOLERANCE = 1e-11


@lru_cache(maxsize=256)
def closed_form(likelihood: Likelihood) -> ClosedForm | None:
    """The first reading of the formula that reproduces the density at the probe points."""
    if likelihood.support_depends_on or not (reading := Reading(likelihood)).found:
        return None
    kinds = (kind for kind in RULES if len(likelihood.parameters) in kind.unknowns)
    candidates = (form for kind in kinds for form in kind.candidates(reading))
    try:
        return next((form for form in candidates if _agrees_with_density(form, likelihood)), None)
    except (NoSuchFormError, OverflowError):
        return None


def _agrees_with_density(form: ClosedForm, likelihood: Likelihood) -> bool:
    """Whether the statistics of single rows give back the density, wherever it is above 0."""
    with np.errstate(all="ignore"):
        row = probe_rows(likelihood)
        count = len(row[likelihood.variable])
        values = {name.removeprefix(role_name("")): x for name, x in row.items()}
        statistics = form.reduce(ArrayRows(count, np.arange(count), count, None), values)
        compared = 0
        for at in settings(likelihood.parameters):
            expected, bulk = log_density_at(likelihood, {**row, **at})
            error = np.abs(form.log_likelihood(statistics, at) - expected)
            if not np.all((error <= _TOLERANCE * (1 + bulk)) | ~np.isfinite(expected)):
                return False
            compared += int(np.count_nonzero(np.isfinite(expected)))
    return compared >= max(count, 1)
