"""The log density of a named distribution, in the terms that update rules recognise."""

from fractions import Fraction
from typing import Any

import numpy as np

from exactbayes import distributions as dists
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


def dist_terms(dist: Batch, name: str, family: ConjugatePrior[Any]) -> Terms | None:
    """The log density of `dist` as a prior for one of `family`'s parameters, less its constant."""
    # The supports must agree too: Beta(1, 1) on a rate is not the flat prior.
    with np.errstate(all="ignore"):
        marginal = family.marginals()[name]
    if not (isinstance(dist, dists.Distribution) and isinstance(marginal, dists.Distribution)):
        return None
    if dist.support() != marginal.support():
        return None
    values = [Fraction(float(x)) for x in dist.parameters.values()]
    match dist, values:
        case dists.Beta(), [a, b]:
            return add({log_of(name): a - 1, log_complement_of(name): b - 1})
        case dists.BetaPrime(), [a, b, 1]:
            return add({log_of(name): a - 1, term_of("log one plus", name): -a - b})
        case dists.LogitBeta(), [a, b]:
            return add({power_of(name): a, term_of("log one plus exp", name): -a - b})
        case GammaPower(), [shape, rate, *_]:
            power = Fraction(dist.power)
            return add({log_of(name): shape / power - 1, power_of(name, 1 / power): -rate})
        case dists.LogGamma(), [shape, rate, power]:
            return add({power_of(name): shape / power, term_of("exp", name, 1 / power): -rate})
        case dists.Normal(), [mu, sigma]:
            return add({power_of(name): mu / sigma**2, power_of(name, 2): -1 / (2 * sigma**2)})
        case dists.LogNormal(), [mu, sigma]:
            square = term_of("log", name, 2)
            return add({log_of(name): mu / sigma**2 - 1, square: -1 / (2 * sigma**2)})
    return None
