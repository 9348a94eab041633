"""The check that a formula is a probability density."""

import numpy as np

from exactbayes.errors import AccuracyError, InvalidDensityError, ModelError
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import checked_support
from exactbayes.formulas.tree import Expression, Name, Number, substitute
from exactbayes.integration.densities.integers import IntegerMass
from exactbayes.integration.densities.mass import DensityMass
from exactbayes.integration.densities.sources import FormulaDensity
from exactbayes.symbolic.likelihood.integrand import Integrand, half_lines_between
from exactbayes.symbolic.likelihood.probes import (
    Point,
    Points,
    ends_at,
    point,
    probes,
    show_point,
    taken,
)
from exactbayes.symbolic.likelihood.score_moments import score_moments

_PROBES = 6
_TOLERANCE = 1e-7
# Where rounding defeats both integrators, an estimate this close to 1 is given the benefit.
_ROUGH_TOLERANCE = 1e-3


def require_density(likelihood: Likelihood) -> None:
    """Refuse a formula that is negative, or whose total is not 1, at any of several values."""
    at, integrand = probes(likelihood, _PROBES), Integrand(likelihood, ())
    _require_non_negative(integrand, at)
    verb = "sums" if likelihood.integers else "integrates"
    for row, estimate in enumerate(score_moments(integrand, at).mass):
        if abs(estimate - 1) < _TOLERANCE:
            continue
        here = point(at, row)
        try:
            mass = _surveyed_mass(likelihood, here)
        except (InvalidDensityError, AccuracyError) as error:
            if abs(estimate - 1) < _ROUGH_TOLERANCE:
                continue
            # Its advice is about arguments that only `from_density` has.
            finding = str(error).partition(". ")[0].removesuffix(".")
            raise ModelError(
                f"at {show_point(here)}, the formula is no density that {verb} to 1: {finding}. "
                "Check the formula, the support and the parameters' ranges."
            ) from error
        if not abs(mass - 1) < _TOLERANCE:
            raise ModelError(
                f"the density {verb} to {mass:.9g} over {likelihood.variable} at "
                f"{show_point(here)}; a likelihood's total must be 1. Include its normalising "
                "constant, and check the support and the parameters' ranges."
            )


def _require_non_negative(integrand: Integrand, at: Points) -> None:
    likelihood = integrand.likelihood
    with np.errstate(all="ignore"):
        half_lines = half_lines_between(integrand.anchors(at, _PROBES))
        distance = np.minimum(half_lines.length, 1e4)[:, None] * np.geomspace(1e-6, 1, 120)
        step = half_lines.direction[:, None] * (
            np.floor(distance) if likelihood.integers else distance
        )
        negative = integrand.negative(
            taken(at, half_lines.owner[:, None]), half_lines.anchor[:, None], step
        )
    if negative.any():
        half_line, column = np.argwhere(negative)[0]
        x, here = (
            half_lines.anchor[half_line] + step[half_line, column],
            point(at, half_lines.owner[half_line]),
        )
        raise ModelError(
            f"the density is negative at {likelihood.variable} = {x:.6g}, {show_point(here)}; "
            "it must be at least 0. Check its signs, the support and the parameters' ranges."
        )


def _surveyed_mass(likelihood: Likelihood, at: Point) -> float:
    """The total by the slower method, which assumes nothing about where the mass lies."""
    numbers: dict[str, Expression] = {name: Number(value) for name, value in at.items()}
    formula = substitute(likelihood.density, numbers | {likelihood.variable: Name("x")})
    lower, upper = map(float, ends_at(likelihood, at))
    support = checked_support(lower, upper, likelihood.integers)
    kind = IntegerMass if likelihood.integers else DensityMass
    with np.errstate(all="ignore"):
        return float(np.exp(kind(FormulaDensity(formula), support, np.empty(0)).log_constant))
