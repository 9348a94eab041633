"""Joint draws by inversion: a marginal, and then each conditional in turn."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.integration.kernels import At
from exactbayes.integration.marginal import Marginal
from exactbayes.integration.tabulated import Tabulated
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Array, blocks

_NODES = chebyshev.chebpts1(7)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1)).T
# An interpolated draw may be off by this share of its conditional's interquartile range.
_TOLERANCE = 1e-6
_INTEGRALS_AT_A_TIME = 2000


def joint_draws(first: Marginal, owner: Array, uniforms: Array) -> dict[str, Array]:
    """A draw for each entry of `owner`. `uniforms` has a row for each of the marginal's names."""
    point, part = _quantiles(first.table, owner, uniforms[0])
    drawn = {first.names[0]: point}
    for k, name in enumerate(first.names[1:], start=1):
        value = (
            np.full(owner.size, np.nan) if k > 1 else _interpolated(first, point, part, uniforms[1])
        )
        drawn[name] = Point.at(value)
        rest = np.flatnonzero(np.isnan(value))
        for block in blocks(rest.size, _INTEGRALS_AT_A_TIME) if rest.size else ():
            here = rest[block]
            fixed = {other: drawn[other].take(here) for other in first.names[:k]}
            table = _conditionals(first, first.names[k:], fixed, first.group[owner[here]])
            value[here], drawn[name].log[here] = _quantiles(
                table, np.arange(here.size), uniforms[k, here]
            )[0]
    return {name: point.value for name, point in drawn.items()}


def _quantiles(table: Tabulated, owner: Array, u: Array) -> tuple[Point, Array]:
    return table.quantile(u > 0.5, owner, np.maximum(np.minimum(u, 1 - u), 2.0**-53))


def _conditionals(first: Marginal, names: Sequence[str], fixed: At, group: Array) -> Tabulated:
    return Marginal(first.problem, names, group, fixed).table


def _interpolated(first: Marginal, point: Point, part: Array, u: Array) -> Array:
    """Within a part of the marginal, a conditional quantile changes smoothly.

    So where a part holds many draws, a few conditionals serve them all. NaN marks the others.
    """
    table, value = first.table, np.full(part.size, np.nan)
    busy = np.flatnonzero(np.bincount(part + 1)[1:] > 4 * _NODES.size)
    if not busy.size:
        return value
    parts = table.parts.take(busy)
    lines = table.lines.take(np.repeat(parts.line, _NODES.size))
    fixed = {first.names[0]: lines.point(parts.nodes(_NODES).ravel())}
    conditionals = _conditionals(first, first.names[1:], fixed, first.group[lines.owner])
    in_logs = first.problem.axes[first.names[1]].low >= 0

    def solved(owner: Array, u: Array) -> Array:
        return _quantiles(conditionals, owner, u)[0][in_logs]

    middles = np.arange(busy.size) * _NODES.size + _NODES.size // 2
    spread = np.subtract(*(solved(middles, np.full(busy.size, p)) for p in (0.75, 0.25)))
    chosen = np.flatnonzero(np.isin(part, busy))
    for block in blocks(chosen.size, 1 << 11):
        k = chosen[block]
        place = np.searchsorted(busy, part[k])
        owners = (place[:, None] * _NODES.size + np.arange(_NODES.size)).ravel()
        series = solved(owners, np.repeat(u[k], _NODES.size)).reshape(k.size, -1) @ _TO_SERIES
        position = table.lines.take(parts.line[place]).position(point.value[k])
        s = 2 * (position - parts.low[place]) / (parts.high - parts.low)[place] - 1
        smooth = (np.abs(series[:, -1]) <= _TOLERANCE * spread[place]) & (np.abs(s) < 1.001)
        value[k] = np.where(smooth, chebyshev.chebval(s, series.T, tensor=False), np.nan)
    return np.exp(value) if in_logs else value
