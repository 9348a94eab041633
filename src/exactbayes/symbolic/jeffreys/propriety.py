"""Whether a prior has finite mass, judged from how it behaves towards each end of each range."""

from collections.abc import Mapping
from typing import NamedTuple

import mpmath
import numpy as np

from exactbayes.errors import show_number
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import Apply, names_in, walk
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.jeffreys.kernels import Kernel
from exactbayes.symbolic.jeffreys.recognition import recognised_end
from exactbayes.symbolic.likelihood.probes import Point, Points, point, spread_over
from exactbayes.symbolic.precise import real_log, value_at

# Powers of ten by which an end is approached. A formula is followed much further than quadrature,
# and the second set serves where the first cannot be evaluated.
_FORMULA_DECADES = ((20, 30, 40), (5, 7, 9))
_NUMERICAL_DECADES = ((5, 7, 9), (3, 4, 5))
_DIGITS = 220
_SLICES = 3


class Verdict(NamedTuple):
    is_proper: bool | None
    reason: str


UNDECIDED = Verdict(None, "its behaviour at the ends of the ranges does not settle it")


def from_finite_support(likelihood: Likelihood) -> Verdict | None:
    """The joint prior's mass is the volume that √f sweeps out on a sphere.

    With finitely many outcomes the sphere is compact, and only a periodic function can make a
    formula cover it without end.
    """
    periodic = any(
        isinstance(node, Apply) and node.operator in ("sin", "cos", "tan")
        for node in walk(likelihood.density)
    )
    if periodic or not likelihood.integers or "inf" in names_in(likelihood.lower, likelihood.upper):
        return None
    return Verdict(True, "there are only finitely many outcomes")


def from_ends(kernel: Kernel, ranges: Mapping[str, Support], samples: Points) -> Verdict:
    """Improper if it diverges along a parameter whatever the others are; proper only by factors."""
    settled = True
    for name, span in ranges.items():
        slices = [point(samples, k) for k in range(_SLICES if set(kernel.needed) - {name} else 1)]
        for upper in (False, True):
            verdicts = {_converges_at(upper, kernel, name, span, at) for at in slices}
            if verdicts == {False}:
                end = show_number(span[upper])
                return Verdict(False, f"its integral diverges as {name} goes to {end}")
            settled &= verdicts == {True}
        settled = settled and _is_finite_factor(kernel, name, ranges, samples)
    return Verdict(True, "its integral converges at every end") if settled else UNDECIDED


def _is_finite_factor(
    kernel: Kernel, name: str, ranges: Mapping[str, Support], samples: Points
) -> bool:
    """Whether the kernel is a finite function of this parameter times a function of the others."""
    inside = spread_over(*ranges[name][:2], np.linspace(0.01, 0.99, 12))
    first = point(samples, 0)
    second = first | {key: float(samples[key][1]) for key in ranges}
    here, there = (kernel.log(_line(at, name, inside)) for at in (first, second))
    return bool(np.ptp(here - there) < 1e-8)


def _line(at: Point, name: str, values: Array) -> Points:
    return {key: np.full(values.size, x) for key, x in at.items()} | {name: values}


def _converges_at(upper: bool, kernel: Kernel, name: str, span: Support, at: Point) -> bool | None:
    exact = not kernel.numerical
    for decades in map(np.array, _FORMULA_DECADES if exact else _NUMERICAL_DECADES):
        if np.isfinite(levels := _levels(upper, kernel, name, span, at, decades)).all():
            return _converges(levels, decades)
    if np.isfinite(span[upper]):
        return None
    # An exponential tail leaves the range of floats long before those distances.
    first, second = np.diff(_levels(upper, kernel, name, span, at, np.log10([7, 14, 28])))
    return True if second < 1.9 * first < -2 else None


def _levels(
    upper: bool, kernel: Kernel, name: str, span: Support, at: Point, decades: Array
) -> Array:
    """The log of the mass per unit of log distance, ever nearer to one end."""
    end, other, inwards = span[upper], span[not upper], -1 if upper else 1
    if np.isfinite(end):
        origin, steps = end, inwards * min(1, abs(other - end)) * 10.0**-decades
    else:
        origin, steps = other if np.isfinite(other) else 0, -inwards * 10.0**decades
    if not kernel.numerical:
        # An end such as 0.1 or pi needs all the digits that approaching it takes.
        start = value_at(recognised_end(origin), {}, _DIGITS)
        values = (mpmath.fadd(start, step, exact=True) for step in steps)
        log = np.array(
            [real_log(value_at(kernel.formula, {**at, name: x}, _DIGITS)) for x in values]
        )
    else:
        log = kernel.log(_line(at, name, origin + steps))
    return log + np.log(np.abs(steps))


def _converges(levels: Array, decades: Array) -> bool | None:
    """Decided only if the levels follow one distribution over both steps."""
    first, second = np.diff(levels)
    if second > -1e-7 and first > -1e-4 and second > 0.9 * first - 1e-4:
        return False
    if second < -0.1 and second < 0.97 * first < 0:
        return True
    # A power of the logarithm, as in 1/(x log²x). Near the borderline of −1, neither is safe.
    early, late = np.diff(levels) / np.diff(np.log(decades))
    return bool(late < -1) if abs(late - early) < 0.02 * abs(late) and abs(late + 1) > 0.2 else None
