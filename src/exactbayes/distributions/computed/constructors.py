"""`from_density` and `from_cdf`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.distributions.computed.inverted import Inverted, InvertedContinuous, InvertedCounts
from exactbayes.errors import ModelError, quote, show_number
from exactbayes.formulas.evaluation import CONSTANTS
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import Support, read_support
from exactbayes.formulas.tree import Apply, Expression, names_in
from exactbayes.integration.densities.from_cdf import Cdf, CdfMass, CdfSteps
from exactbayes.integration.densities.half_lines import MOST_ANCHORS
from exactbayes.integration.densities.integers import IntegerMass
from exactbayes.integration.densities.mass import DensityMass, Mass
from exactbayes.integration.densities.sources import (
    CallableDensity,
    Density,
    FormulaDensity,
    UserFunction,
)
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import REAL

if TYPE_CHECKING:
    from exactbayes.symbolic.inversion.working import Kind

Function: TypeAlias = str | Callable[[Array], Any]
SupportLike: TypeAlias = str | tuple[float, float] | range

_WHOLE_LINE = (-np.inf, np.inf)


def from_density(
    density: Function,
    support: SupportLike = _WHOLE_LINE,
    *,
    log: bool = False,
    points: ArrayLike = (),
) -> Inverted:
    """The distribution with this density, which need not be normalised.

    Args:
        density: a formula in `x`, or a function from an array of points to an array of values.
        support: an interval, as `"(0, inf)"` or a pair, or integers, as `"0..inf"` or `"1..10"`.
        log: whether `density` gives the log of the density.
        points: places of narrow peaks, poles or jumps. A formula does not need them.

    >>> print("%.4f" % from_density("3*x**2", support=(0, 1)).icdf(0.125))
    0.5000
    """
    given, where = _read("density", density), read_support(support)
    source: Density
    if isinstance(given, UserFunction):
        source = CallableDensity(given, log)
    else:
        source = FormulaDensity(Apply("exp", (given,)) if log else given)
    places = _points(points, where)
    with np.errstate(all="ignore"):
        mass = (IntegerMass if where.integers else DensityMass)(source, where, places)
    return _distribution(mass, "log density" if log else "density", given, places)


def from_cdf(
    cdf: Function, support: SupportLike = _WHOLE_LINE, *, points: ArrayLike = ()
) -> Inverted:
    """The distribution with this CDF, rescaled to run from 0 to 1 across the support.

    The arguments are as for `from_density`.

    >>> print("%.4f" % from_cdf("1 - exp(-x)", support="(0, inf)").mean())
    1.0000
    """
    given, where = _read("cdf", cdf), read_support(support)
    places = _points(points, where)
    mass: Mass
    with np.errstate(all="ignore"):
        if where.integers:
            mass = IntegerMass(CdfSteps(Cdf(given), where.lower), where, places)
        else:
            mass = CdfMass(Cdf(given), where, places)
    return _distribution(mass, "cdf", given, places)


def _read(name: str, given: object) -> Expression | UserFunction:
    if callable(given):
        return UserFunction(given)
    if not isinstance(given, str):
        raise ModelError(f"{name} = {quote(given)}; it must be a formula in x, or a function.")
    formula = parse_formula(given)
    for unknown in names_in(formula):
        if unknown != "x" and unknown not in CONSTANTS:
            advice = "Write e**x as exp(x)." if unknown == "e" else "Put its value in its place."
            raise ModelError(
                f"the {name} {quote(given)} uses {quote(unknown)}; its only variable is x. {advice}"
            )
    return formula


def _points(given: ArrayLike, support: Support) -> Array:
    points = np.ravel(REAL.require("points", given))
    if points.size > MOST_ANCHORS // 2:
        raise ModelError(f"there are {points.size:,} points; the limit is {MOST_ANCHORS // 2:,}.")
    if (outside := points[(points < support.lower) | (points > support.upper)]).size:
        raise ModelError(
            f"points has {show_number(outside[0])}, which is outside the support {support}. "
            "Remove it, or widen the support."
        )
    return points


def _distribution(
    mass: Mass, kind: "Kind", given: Expression | UserFunction, points: Array
) -> Inverted:
    formula = None if isinstance(given, UserFunction) else given
    shown = "<function>" if formula is None else repr(str(formula))
    call, option = (
        "from_cdf" if kind == "cdf" else "from_density",
        ", log=True" * (kind == "log density"),
    )
    label = f"{call}({shown}, support='{mass.support}'{option})"
    return (InvertedCounts if mass.support.integers else InvertedContinuous)(
        mass, label, kind, formula, points.copy()
    )
