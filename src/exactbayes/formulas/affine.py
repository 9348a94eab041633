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
from exactbayes.formulas.intervals import Interval, Operand, as_interval, bounds, extreme_value_at
from exactbayes.formulas.parser import filled
from exactbayes.formulas.tree import Apply, Expression, Name, names_in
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
_AMONG = "logextreme among rows"


def step(operator: str, *operands: Variation | Floats) -> Any:
    varying = [x for x in operands if isinstance(x, Variation)]
    if not varying:
        return ON_FLOATS[operator](*operands)
    function = EVERY_FUNCTION[operator]
    if function.graph is None and function.definition is not None:
        return _written(function.definition, operands)
    if operator == "/":
        return step("*", operands[0], step("**", operands[1], -np.ones(())))
    span = bounds(operator, *map(_range, operands))
    if operator == "logextreme":
        return _log_extreme_value(*operands)
    if varying[0].affine is None:
        return Variation(frozenset(), span)
    if operator == "gumbelscore" or (operator in _IN_STEPS and varying[1:]):
        affine = _written(_IN_STEPS[operator], operands).affine
    else:
        affine = affine_step(operator, operands, span)
    if len(varying) > 1:
        radius = affine.radius
        span = Interval(
            np.fmax(span.low, affine.centre - radius), np.fmin(span.high, affine.centre + radius)
        )
    return Variation(frozenset(), span, affine)


def _log_extreme_value(shape: Any, z: Any, *gaps: Any) -> Variation:
    """`gaps` are each row's distances from the least row and from the greatest, in scales.

    Those two must be in the support, which keeps the other rows away from its end.
    """
    score = step("gumbelscore", shape, z)
    (least, most), (low, high) = as_interval(_range(shape)), score.range
    floor, roof = (np.maximum(1 + x, 0) for x in bounds("*", _range(shape), _range(z)))
    if gaps:
        above, below = (as_interval(_range(x)).low for x in gaps)
        floor = np.maximum(floor, np.maximum(least * above, -most * below))
        ends = [np.log(floor) / x for x in (least, most)]
        low = np.where(least > 0, np.fmax(low, np.minimum(*ends)), low)
        high = np.where(most < 0, np.fmin(high, np.maximum(*ends)), high)
    scores = Interval(low, np.maximum(low, high))
    span = extreme_value_at(_range(shape), scores)
    # It is also Gumbel's density of the score over 1 + shape·z, in which the shape occurs less.
    top = np.fmin(span.high, extreme_value_at(np.zeros(()), scores).high - np.log(floor))
    # In a small box across the support's end, what counts is the row's mass over the box's width.
    mass = np.where(most < 0, -np.log(roof) / least, 0)
    average = 1 + np.maximum(np.log(np.maximum(-least, most) / roof) + mass, 0)
    top = np.where((floor == 0) & (roof < 1), np.fmin(top, average), top)
    top = np.where(low > high + 1e-9 * np.abs(high), -np.inf, np.minimum(top, _HIGHEST_EXTREME))
    affine = score.affine and _written("-(1 + v) * u - exp(-u)", (shape, score)).affine
    return Variation(frozenset(), Interval(np.minimum(span.low, top), top), affine)


def among_rows(
    node: Expression, columns: dict[str, Floats]
) -> tuple[Expression, dict[str, Floats]]:
    """The same formula and more columns, with which bounds can use what the rows have in common."""
    match node:
        case Apply("logextreme", (shape, Apply("/", (Apply("-", (Name(x), loc)), scale)) as z)) if (
            x in columns and columns.keys().isdisjoint(names_in(shape, loc, scale))
        ):
            gaps = {
                "`above": columns[x] - columns[x].min(),
                "`below": columns[x].max() - columns[x],
            }
            return Apply(
                _AMONG, (shape, z, *(Apply("/", (Name(k), scale)) for k in gaps))
            ), columns | gaps
        case Apply(operator, operands):
            formulas, added = zip(*(among_rows(x, columns) for x in operands), strict=True)
            return Apply(operator, formulas), max(added, key=len)
    return node, columns


def _range(x: Variation | Floats) -> Operand:
    return x.range if isinstance(x, Variation) else x


def _written(template: str, operands: tuple[Variation | Floats, ...]) -> Any:
    named = {f"`{k}": x for k, x in enumerate(operands)}
    return evaluate(filled(template, tuple(map(Name, named))), named, _ON_AFFINES)


def enclosed(formula: Expression, values: Mapping[str, Any]) -> Variation:
    """If the parameters come with no affine forms, it is by plain intervals."""
    found = evaluate(formula, values, _ON_AFFINES)
    return found if isinstance(found, Variation) else Variation(frozenset(), as_interval(found))


def summed(formula: Expression, values: Mapping[str, Any], weight: Floats) -> tuple[Floats, Affine]:
    """A plain upper bound on the weighted sum over the last axis, and the sum's affine form."""
    found = enclosed(formula, values)
    own, high = found.affine or without_slopes(found.range), np.fmin(found.range.high, np.inf)

    def total(x: Floats) -> Floats:
        return np.asarray((x * weight).sum(axis=-1))

    # A row whose line is worse than its plain bound takes that bound instead.
    is_sloped = own.centre + own.remainder < high + (own.radius - own.remainder) / 2
    slopes = {name: total(np.where(is_sloped, x, 0)) for name, x in own.slopes.items()}
    top = total(np.where(is_sloped, own.centre + own.remainder, high))
    is_empty = (found.range.high <= -np.finfo(float).max).any(axis=-1) if np.ndim(high) else False
    return np.where(is_empty, -np.inf, total(high)), Affine(top, slopes, np.zeros(()))


_ON_AFFINES: Functions = {name: partial(step, name) for name in EVERY_FUNCTION} | {
    _AMONG: _log_extreme_value
}
