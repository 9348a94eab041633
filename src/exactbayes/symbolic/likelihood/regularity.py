"""Why a likelihood may have no Fisher information."""

import numpy as np

from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.tree import COMPARISONS, Apply, names_in, walk
from exactbayes.symbolic.likelihood.integrand import Integrand
from exactbayes.symbolic.likelihood.probes import log_of, observations, probes
from exactbayes.symbolic.likelihood.score_moments import TOLERANCE, score_moments

_PROBES = 6


def _switches(likelihood: Likelihood) -> list[Apply]:
    """The indicators, minima and maxima that a parameter moves along the observation's axis."""
    return [
        node
        for node in walk(likelihood.density)
        if isinstance(node, Apply)
        and node.operator in (*COMPARISONS, "min", "max")
        and likelihood.variable in names_in(node)
        and set(likelihood.names) & set(names_in(node))
    ]


def moving_support(likelihood: Likelihood) -> str | None:
    """How the support depends on a parameter, whether through its ends or through an indicator."""
    if moved := likelihood.support_depends_on:
        return f"the support of {likelihood.variable} depends on {' and '.join(moved)}"
    if not (switches := _switches(likelihood)):
        return None
    at = probes(likelihood, _PROBES)
    at = {name: x[:, None] if name in likelihood.names else x[0] for name, x in at.items()}
    x = observations(likelihood, at, np.linspace(-0.12, 0.999, 200).clip(0))
    absent = log_of(likelihood.density, {**at, likelihood.variable: x}) == -np.inf
    if (absent == absent[0]).all():
        return None
    moved = tuple(name for name in names_in(*switches) if name in likelihood.names)
    return (
        f"the support of {likelihood.variable} depends on {' and '.join(moved)}, "
        f"through {switches[0]}"
    )


def irregularity(likelihood: Likelihood) -> str | None:
    """The reason that the score's variance is not the Fisher information, if there is one."""
    if reason := moving_support(likelihood):
        return f"{reason}, so the derivative cannot be taken inside the integral"
    if whole := [name for name, span in likelihood.parameters if span.integers]:
        return f"{whole[0]} takes whole values only, so the likelihood has no derivative in it"
    if not (switches := _switches(likelihood)):
        return None
    found = score_moments(Integrand(likelihood, likelihood.names), probes(likelihood, _PROBES))
    spread = np.sqrt(np.abs(np.diagonal(found.covariance, axis1=1, axis2=2)))
    if ((np.abs(found.mean) > 1e-6 * spread) | (spread == 0))[found.error < TOLERANCE].any():
        return (
            f"the density jumps at a point that moves with a parameter, through {switches[0]}, "
            "so the derivative cannot be taken inside the integral"
        )
    return None
