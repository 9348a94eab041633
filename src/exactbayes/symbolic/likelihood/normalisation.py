"""The check that a formula is a probability density.

Its total is found by `score_moments`, for many values at once. That can miss mass that lies far
from its anchors, so a total other than 1 is found again by the slower method of `from_density`.
"""

from functools import lru_cache

import numpy as np

from exactbayes.errors import AccuracyError, InvalidDensityError, ModelError
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import checked_support
from exactbayes.formulas.tree import Expression, Name, Number, substitute
from exactbayes.integration.densities.integers import IntegerMass
from exactbayes.integration.densities.mass import DensityMass
from exactbayes.integration.densities.sources import FormulaDensity
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.likelihood.integrand import Integrand, half_lines_between
from exactbayes.symbolic.likelihood.probes import (
    Point,
    Points,
    across_scales,
    at_special_values,
    count_of,
    ends_at,
    joined,
    point,
    probes,
    ranges_of,
    show_point,
    taken,
    with_support,
)
from exactbayes.symbolic.likelihood.score_moments import score_moments

_PROBES = 6
# The powers of ten by which each name is moved. A fit checks wherever else its posterior lies.
_DECADES = (1, 2, 4, 6, 9)
_TOLERANCE = 1e-7
# Where rounding defeats both integrators, an estimate this close to 1 is given the benefit.
_ROUGH_TOLERANCE = 1e-3
# The slower method takes up to a tenth of a second.
_MOST_SURVEYS = 4
# The search for where the total is lost narrows by 16 in each round.
_MOST_EDGES, _EDGE_ROUNDS, _EDGE_POINTS = 2, 4, 17
# Points on each half-line at which the sign is looked at.
_SIGN_CHECKS = 120
_REMEDY = "Include its normalising constant, and check the support and the parameters' ranges."


@lru_cache(maxsize=128)
def require_density(likelihood: Likelihood) -> None:
    """Refuse a formula that is negative, or whose total is not 1, at values of any size."""
    at, integrand = probes(likelihood, _PROBES), Integrand(likelihood, ())
    _require_non_negative(integrand, at)
    for row, estimate in enumerate(score_moments(integrand, at).mass):
        if abs(estimate - 1) < _TOLERANCE:
            continue
        try:
            mass = _surveyed_mass(likelihood, here := point(at, row))
        except (InvalidDensityError, AccuracyError) as error:
            if abs(estimate - 1) < _ROUGH_TOLERANCE:
                continue
            finding = "could not be found" if isinstance(error, AccuracyError) else "does not exist"
            raise ModelError(
                f"at {show_point(here)}, the formula is no density that {_verb(likelihood)} to 1: "
                f"its total {finding}. Check the formula, the support and the parameters' ranges."
            ) from error
        if not abs(mass - 1) < _TOLERANCE:
            raise _wrong_total(likelihood, here, mass, _REMEDY)
    further = joined([at_special_values(likelihood), across_scales(likelihood, _DECADES)])
    require_density_at(likelihood, further)
    for row in np.flatnonzero(_is_lost(integrand, further))[:_MOST_EDGES]:
        require_density_at(likelihood, _edge(integrand, point(at, 0), point(further, row)))


def _is_lost(integrand: Integrand, at: Points) -> Array:
    return np.asarray(score_moments(integrand, at, retries=False).mass < _ROUGH_TOLERANCE)


def _edge(integrand: Integrand, kept: Point, lost: Point) -> Points:
    """Points across the place between these two where the total falls to nothing.

    No total at all may be mass that quadrature missed. Mass that leaves the support leaves it
    gradually, so somewhere on the way the total is a fraction that can be confirmed.
    """
    whole = [name for name, span in ranges_of(integrand.likelihood).items() if span.integers]
    for _ in range(_EDGE_ROUNDS):
        at = {name: np.linspace(kept[name], lost[name], _EDGE_POINTS) for name in kept}
        at |= {name: at[name].round() for name in whole}
        first = max(int(_is_lost(integrand, at).argmax()), 1)
        kept, lost = point(at, first - 1), point(at, first)
    return at


def require_density_in_posterior(likelihood: Likelihood, at: Points) -> None:
    """At these values of the parameters, with any constants at moderate values."""
    if at:
        points = joined([{**probes(likelihood, 1), **at}])
        is_inside = [
            (x.lower < points[k]) & (points[k] < x.upper) for k, x in likelihood.parameters
        ]
        place = "That is where the posterior lies. "
        require_density_at(likelihood, taken(points, np.all(is_inside, axis=0)), place)


def require_density_at(likelihood: Likelihood, at: Points, place: str = "") -> None:
    """The same at values that may be extreme, where rounding can defeat either integrator.

    So it refuses only a total on which both agree. `place` says why these values matter.
    """
    at, integrand = with_support(likelihood, at), Integrand(likelihood, ())
    if not count_of(at):
        return
    _require_non_negative(integrand, at)
    found = score_moments(integrand, at, retries=False)
    gap = np.abs(found.mass - 1)
    doubtful = np.flatnonzero((gap >= _TOLERANCE) & (found.mass_error < gap / 100))
    # Equal totals have one cause, such as a mixture's component that was missed.
    distinct = np.sort(np.unique(found.mass[doubtful].round(8), return_index=True)[1])
    for row in doubtful[distinct][:_MOST_SURVEYS]:
        try:
            mass = _surveyed_mass(likelihood, here := point(at, int(row)))
        except (InvalidDensityError, AccuracyError, ModelError):
            continue
        if abs(mass - found.mass[row]) < gap[row] / 100:
            remedy = (
                f"{place}Include its normalising constant, widen the support, or narrow the "
                "ranges to where the total is 1."
            )
            raise _wrong_total(likelihood, here, mass, remedy)


def _verb(likelihood: Likelihood) -> str:
    return "sums" if likelihood.integers else "integrates"


def _wrong_total(likelihood: Likelihood, at: Point, mass: float, remedy: str) -> ModelError:
    return ModelError(
        f"the density {_verb(likelihood)} to {mass:.9g} over {likelihood.variable} at "
        f"{show_point(at)}; a likelihood's total must be 1. {remedy}"
    )


def _require_non_negative(integrand: Integrand, at: Points) -> None:
    likelihood = integrand.likelihood
    with np.errstate(all="ignore"):
        half_lines = half_lines_between(integrand.anchors(at, count_of(at)))
        distance = np.minimum(half_lines.length, 1e4)[:, None] * np.geomspace(1e-6, 1, _SIGN_CHECKS)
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
