"""An upper bound on a sum over rows, for boxes of parameters, by affine arithmetic.

Near a peak the rows' slopes cancel, which plain intervals cannot see: they are too wide by the
number of rows times a box's width. Here each row keeps its slopes until the sum, so the excess is
of second order, and boxes need be no narrower beside the posterior however many rows there are.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import EVERY_FUNCTION, ON_FLOATS, Functions
from exactbayes.formulas.intervals import Interval, bounds
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import Expression, Name
from exactbayes.formulas.variation import Affine, Variation, affine_step, without_slopes
from exactbayes.numerics.arrays import Floats

# Functions of two varying arguments, in functions of one, whose slopes can be followed.
_IN_STEPS = {
    "logsum": "v + logsum(0, u - v)",
    "gumbelscore": "u * log1pratio(v * u)",
}
# An extreme value's density is unbounded at an end of its support if its shape is far from 0. Its
# integral is 1, so only a sliver of 1e-9 of a scale can be above this, and bounds leave that out.
_HIGHEST_EXTREME = 21.0


def step(operator: str, *operands: Variation | Floats) -> Any:
    varying = [x for x in operands if isinstance(x, Variation)]
    if not varying:
        return ON_FLOATS[operator](*operands)
    function = EVERY_FUNCTION[operator]
    if function.graph is None and function.definition is not None:
        return _written(function.definition, operands)
    if operator == "/":
        return step("*", operands[0], step("**", operands[1], np.float64(-1)))
    span = bounds(operator, *(x.range if isinstance(x, Variation) else x for x in operands))
    if operator == "logextreme":
        span, score = span._replace(high=np.minimum(span.high, _HIGHEST_EXTREME)), step("gumbelscore", *operands)
        affine = _written("-(1 + v) * u - exp(-u)", (operands[0], score)).affine
    elif operator == "gumbelscore" or (operator in _IN_STEPS and varying[1:]):
        affine = _written(_IN_STEPS[operator], operands).affine
    else:
        affine = affine_step(operator, operands, span)
    if len(varying) > 1:
        radius = affine.radius
        span = Interval(np.fmax(span.low, affine.centre - radius), np.fmin(span.high, affine.centre + radius))
    return Variation(frozenset(), span, affine)


def _written(template: str, operands: tuple[Variation | Floats, ...]) -> Any:
    named = {f"`{k}": x for k, x in enumerate(operands)}
    return evaluate(filled(template, tuple(map(Name, named))), named, _ON_AFFINES)


def summed(formula: Expression, values: Mapping[str, Any], weight: Floats) -> tuple[Floats, Affine]:
    """A plain upper bound on the weighted sum over the last axis, and the sum's affine form."""
    found = evaluate(formula, values, _ON_AFFINES)
    if not isinstance(found, Variation):
        found = Variation(frozenset(), Interval(found, found))
    own, high = found.affine or without_slopes(found.range), np.fmin(found.range.high, np.inf)

    def total(x: Floats) -> Floats:
        return np.asarray((x * weight).sum(axis=-1))

    # A row whose line is worse than its plain bound takes that bound instead.
    is_sloped = own.centre + own.remainder < high + (own.radius - own.remainder) / 2
    slopes = {name: total(np.where(is_sloped, x, 0)) for name, x in own.slopes.items()}
    top = total(np.where(is_sloped, own.centre + own.remainder, high))
    is_empty = (found.range.high <= -np.finfo(float).max).any(axis=-1) if np.ndim(high) else False
    return np.where(is_empty, -np.inf, total(high)), Affine(top, slopes, np.zeros(()))


_ON_AFFINES: Functions = {name: partial(step, name) for name in EVERY_FUNCTION}
