"""Whether a prior has finite mass, judged from how it behaves towards each end of each range."""

from collections.abc import Iterator, Mapping

import mpmath
import numpy as np

from exactbayes.formulas.support import Support
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.conversion import exact_number
from exactbayes.symbolic.kernels import FormulaKernel, Kernel
from exactbayes.symbolic.precise import value_of
from exactbayes.symbolic.probes import Point, Points, point, spread_over

# Powers of ten by which an end is approached. A formula is followed much further than quadrature.
_FORMULA_DECADES, _NUMERICAL_DECADES = np.array([20, 30, 40]), np.array([5, 7, 9])
_DIGITS = 220
_SLICES = 3


def is_proper(kernel: Kernel, ranges: Mapping[str, Support], samples: Points) -> bool | None:
    """False if it diverges along one parameter whatever the others are; True only for a product."""
    undecided = False
    for name, span in ranges.items():
        others = set(kernel.needed) - {name}
        rows = range(_SLICES if others else 1)
        verdicts = {_along(kernel, name, span, point(samples, row)) for row in rows}
        if verdicts == {False}:
            return False
        undecided |= verdicts != {True} or not _is_factor(kernel, name, ranges, samples)
    return None if undecided else True


def _is_factor(kernel: Kernel, name: str, ranges: Mapping[str, Support], samples: Points) -> bool:
    """Whether the kernel is a function of this parameter times a function of the others."""
    at = {key: x[:6] if key in ranges else np.full(6, x[0]) for key, x in samples.items()}
    first, second = (kernel.log({**at, name: np.full(6, x)}) for x in samples[name][:2])
    return bool(np.ptp(first - second) < 1e-8)


def _along(kernel: Kernel, name: str, span: Support, at: Point) -> bool | None:
    verdicts = {_converges(levels) for levels in _towards_ends(kernel, name, span, at)}
    if False in verdicts:
        return False
    inside = spread_over(span.lower, span.upper, np.linspace(0.01, 0.99, 12))
    bounded = (kernel.log(_line(at, name, inside)) < np.inf).all()
    return True if verdicts == {True} and bounded else None


def _line(at: Point, name: str, values: Array) -> Points:
    return {key: np.full(values.size, x) for key, x in at.items()} | {name: values}


def _towards_ends(kernel: Kernel, name: str, span: Support, at: Point) -> Iterator[Array]:
    """For each end, the log of the mass per unit of log distance, ever nearer to it."""
    exact = isinstance(kernel, FormulaKernel)
    decades = _FORMULA_DECADES if exact else _NUMERICAL_DECADES
    for end, other, inwards in ((span.lower, span.upper, 1), (span.upper, span.lower, -1)):
        if np.isfinite(end):
            origin, steps = end, inwards * min(1, abs(other - end)) * 10.0**-decades
        else:
            origin, steps = other if np.isfinite(other) else 0, -inwards * 10.0**decades
        if isinstance(kernel, FormulaKernel):
            values = (mpmath.fadd(_exact(origin), step, exact=True) for step in steps)
            log = np.array([kernel.precise_log({**at, name: x}, _DIGITS) for x in values])
        else:
            log = kernel.log(_line(at, name, origin + steps))
        yield log + np.log(np.abs(steps))


def _exact(end: float) -> mpmath.mpf:
    """An end such as 0.1 or pi, to all the digits that approaching it takes."""
    return value_of(exact_number(end), digits=_DIGITS)


def _converges(levels: Array) -> bool | None:
    """Mass per decade must fall geometrically. A slower fall, as of 1/(x log x), is undecided."""
    if not np.isfinite(levels).all():
        return None
    first, second = np.diff(levels)
    if second > -1e-6 and (first > -1e-4 and second > 0.9 * first - 1e-4):
        return False
    return True if second < -0.1 and second < 0.97 * first < 0 else None
