"""The check that an update rule's statistics give back the density that they were read from."""

from typing import Any

import numpy as np

from exactbayes.families.base import role_name
from exactbayes.families.derived.closed_form import ClosedForm
from exactbayes.families.derived.probes import log_density_at, probe_rows, settings
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.priors import BetaPrior, ConjugatePrior, GammaPrior, NormalGammaPrior, NormalPrior
from exactbayes.statistics.array_rows import ArrayRows

_TOLERANCE = 1e-11


def agrees_with_density(form: ClosedForm, likelihood: Likelihood) -> bool:
    """Whether the statistics of single rows give back the density, wherever it is above 0."""
    with np.errstate(all="ignore"):
        row = probe_rows(likelihood)
        count = len(row[likelihood.variable])
        values = {name.removeprefix(role_name("")): x for name, x in row.items()}
        statistics = form.reduce(ArrayRows(count, np.arange(count), count, None), values)
        compared = 0
        for at in settings(likelihood.parameters):
            expected, bulk = log_density_at(likelihood, {**row, **at})
            error = np.abs(_log_likelihood(form.member, statistics, at) - expected)
            if not np.all((error <= _TOLERANCE * (1 + bulk)) | ~np.isfinite(expected)):
                return False
            compared += int(np.count_nonzero(np.isfinite(expected)))
    return compared >= max(count, 1)


def _log_likelihood(rule: ConjugatePrior[Any], statistics: Any, at: dict[str, float]) -> Any:
    if isinstance(rule, BetaPrior | GammaPrior):
        return statistics.log_likelihood(_rule_variable(rule, at))
    parts = (rule.mean, rule.spread) if isinstance(rule, NormalGammaPrior) else (rule, None)
    mean, precision = (1.0 if part is None else _rule_variable(part, at) for part in parts)
    squares = statistics.squares + statistics.weight * statistics.mean_less(mean) ** 2
    return statistics.log_constant + (statistics.n * np.log(precision) - precision * squares) / 2


def _rule_variable(rule: ConjugatePrior[Any], at: dict[str, float]) -> Any:
    """The p, λ or μ that the rule is written in, at this value of its parameter."""
    theta = np.float64(at[rule.names[0]])
    match rule:
        case GammaPrior(power=power, logged=logged):
            return np.exp(theta / power) if logged else theta ** (1 / power)
        case BetaPrior(link="odds"):
            return theta / (1 + theta)
        case BetaPrior(link="log-odds"):
            return 1 / (1 + np.exp(-theta))
        case NormalPrior(exponentiated=True):
            return np.log(theta)
    return theta
