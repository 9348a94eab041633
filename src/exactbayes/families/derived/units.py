"""What a derived family's parameter measures, judged by how a change of units moves it."""

import math
from typing import Any

import numpy as np

from exactbayes.families.derived.probes import log_density_at, points_in, settings
from exactbayes.families.roles import Quantity
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import LIMITS, Support
from exactbayes.formulas.tree import Name
from exactbayes.priors import BetaPrior, ConjugatePrior, GammaPrior

# The powers of the unit that parameters have, and those that bases 2 and 10 give their logs.
_POWERS = (1.0, 2.0, 3.0, 0.5, 1 / math.log(2), 1 / math.log(10))
_UNIT = 1.25


def quantity_of(likelihood: Likelihood, rule: ConjugatePrior[Any] | None, name: str) -> Quantity:
    def power_of(moved: str) -> float | None:
        signed = (sign * power for power in _POWERS for sign in (1, -1))
        return next((x for x in signed if _absorbs(likelihood, name, moved, x)), None)

    lower, upper, _ = dict(likelihood.parameters)[name]
    is_continuous = not likelihood.integers
    if lower > -math.inf:
        is_wait = isinstance(rule, BetaPrior) and rule.a == 0  # Jeffreys's, for fixed successes
        is_inverse = (power_of("scaled") or 0) < 0 if is_continuous else is_wait
        return Quantity("", name, is_probability=(lower, upper) == (0, 1), is_inverse=is_inverse)
    power = power_of("shifted") if is_continuous else None
    is_link = isinstance(rule, BetaPrior | GammaPrior)
    exponential = f"exp({Name(name)})" * (is_link or power is not None)
    return Quantity("", name, exponential, is_inverse=(power or 0) < 0)


@np.errstate(all="ignore")
def _absorbs(likelihood: Likelihood, name: str, moved: str, power: float) -> bool:
    """Whether f(cx) · c is f(x), once the parameter is scaled by c^power or shifted by its log."""
    values = settings((*likelihood.constants, *likelihood.parameters))[0]
    lower, upper = (evaluate(x, {**LIMITS, **values}) for x in (likelihood.lower, likelihood.upper))
    x = np.array(points_in(Support(lower, upper, False))[:4])
    before, _ = log_density_at(likelihood, {**values, likelihood.variable: x})
    value = values[name]
    values[name] = value * _UNIT**power if moved == "scaled" else value + power * math.log(_UNIT)
    after, _ = log_density_at(likelihood, {**values, likelihood.variable: _UNIT * x})
    return bool(np.allclose(after + math.log(_UNIT), before, rtol=1e-9, atol=1e-9))
