"""The log density of a named distribution, in the terms that update rules recognise."""

from fractions import Fraction
from typing import Any

import numpy as np

from exactbayes import distributions as laws
from exactbayes.distributions.batch import Batch
from exactbayes.distributions.continuous.gamma_power import GammaPower
from exactbayes.formulas.log_terms import (
    Terms,
    add,
    log_complement_of,
    log_of,
    power_of,
    term_of,
)
from exactbayes.priors.base import ConjugatePrior


def law_terms(law: Batch, name: str, family: ConjugatePrior[Any]) -> Terms | None:
    """The log density of `law` as a prior for one of `family`'s parameters, less its constant."""
    # The supports must agree too: Beta(1, 1) on a rate is not the flat prior.
    with np.errstate(all="ignore"):
        marginal = family.marginals()[name]
    if not (isinstance(law, laws.Distribution) and isinstance(marginal, laws.Distribution)):
        return None
    if law.support() != marginal.support():
        return None
    values = [Fraction(float(x)) for x in law.parameters.values()]
    match law, values:
        case laws.Beta(), [a, b]:
            return add({log_of(name): a - 1, log_complement_of(name): b - 1})
        case laws.BetaPrime(), [a, b, 1]:
            return add({log_of(name): a - 1, term_of("log one plus", name): -a - b})
        case laws.LogitBeta(), [a, b]:
            return add({power_of(name): a, term_of("log one plus exp", name): -a - b})
        case GammaPower(), [shape, rate, *_]:
            power = Fraction(law.power)
            return add({log_of(name): shape / power - 1, power_of(name, 1 / power): -rate})
        case laws.LogGamma(), [shape, rate, power]:
            return add({power_of(name): shape / power, term_of("exp", name, 1 / power): -rate})
        case laws.Normal(), [mu, sigma]:
            return add({power_of(name): mu / sigma**2, power_of(name, 2): -1 / (2 * sigma**2)})
        case laws.LogNormal(), [mu, sigma]:
            square = term_of("log", name, 2)
            return add({log_of(name): mu / sigma**2 - 1, square: -1 / (2 * sigma**2)})
    return None
