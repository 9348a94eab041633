"""Joint draws by inversion: a marginal, and then each conditional in turn."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import chebyshev

from exactbayes.integration.batches import joined, taken
from exactbayes.integration.kernels import At
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Problem, Sections
from exactbayes.integration.table import Table
from exactbayes.integration.transforms import Point
from exactbayes.numerics.arrays import Floats, Indices, blocks

_NODES = chebyshev.chebpts1(7)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1)).T
# An interpolated draw may be off by this share of its conditional's interquartile range.
_TOLERANCE = 1e-6
_INTEGRALS_AT_A_TIME = 2000


def joint_draws(
    first: Marginals, batch: int, group: Indices, uniforms: Floats
) -> dict[str, Floats]:
    return {name: x.value for name, x in joint_points(first, batch, group, uniforms).items()}


def joint_points(first: Marginals, batch: int, group: Indices, uniforms: Floats) -> At:
    """A draw for each entry of `group`, in the order of the names in one of the batches.

    `uniforms` has a row for each name.
    """
    names, problem = first.batches[batch].names, first.problem
    point, panel = _quantiles(first.table, group + batch * problem.groups, uniforms[0])
    drawn = {names[0]: Point(*np.broadcast_arrays(*point))}
    for k, name in enumerate(names[1:], start=1):
        value = np.full(group.size, np.nan)
        if k == 1:
            value = _interpolated(first, names, point.value, panel, uniforms[1])
        drawn[name] = Point.at(value)
        rest = np.flatnonzero(~np.isfinite(value))
        for block in blocks(rest.size, _INTEGRALS_AT_A_TIME) if rest.size else ():
            here = rest[block]
            fixed = {other: drawn[other].take(here) for other in names[:k]}
            table = _conditionals(problem, names[k:], fixed, group[here])
            found = _quantiles(table, np.arange(here.size), uniforms[k, here])[0]
            value[here], drawn[name].log[here] = found.value, found.log
    return drawn


def _quantiles(table: Table, owner: Indices, u: Floats) -> tuple[Point, Indices]:
    tail = np.maximum(np.minimum(u, 1 - u), 2.0**-53)
    points, panels = zip(
        *(table.quantile(u[k] > 0.5, owner[k], tail[k]) for k in blocks(u.size, 1 << 13)),
        strict=True,
    )
    return joined(points), np.concatenate(panels)


def _conditionals(problem: Problem, names: Sequence[str], fixed: At, group: Indices) -> Table:
    conditionals = Marginals(problem, [Sections(tuple(names), fixed, group)])
    conditionals.require(np.arange(group.size))
    return conditionals.table


def _interpolated(
    first: Marginals, names: Sequence[str], x: Floats, panel: Indices, u: Floats
) -> Floats:
    """Within a panel of the marginal's table, a conditional quantile changes smoothly.

    So where a panel holds many draws, a few conditionals serve them all. NaN marks the others.
    """
    table, problem, value = first.table, first.problem, np.full(panel.size, np.nan)
    busy = np.flatnonzero(np.bincount(panel[panel >= 0]) > 4 * _NODES.size)
    if not busy.size:
        return value
    panels = taken(table.panels, busy)
    line = np.repeat(panels.line, _NODES.size)
    fixed = {names[0]: table.lines.transform.take(line).point(panels.nodes(_NODES).ravel())}
    conditionals = _conditionals(
        problem, names[1:], fixed, table.lines.owner[line] % problem.groups
    )
    in_logs = bool(np.all(problem.axes[names[1]].low >= 0))

    def solved(owner: Indices, u: Floats) -> Floats:
        point = _quantiles(conditionals, owner, u)[0]
        return point.log if in_logs else point.value

    middles = np.arange(busy.size) * _NODES.size + _NODES.size // 2
    spread = np.subtract(*(solved(middles, np.full(busy.size, p)) for p in (0.75, 0.25)))
    chosen = np.flatnonzero(np.isin(panel, busy))
    for block in blocks(chosen.size, 1 << 11):
        k = chosen[block]
        place = np.searchsorted(busy, panel[k])
        owners = (place[:, None] * _NODES.size + np.arange(_NODES.size)).ravel()
        series = solved(owners, np.repeat(u[k], _NODES.size)).reshape(k.size, -1) @ _TO_SERIES
        position = table.lines.transform.take(panels.line[place]).position(x[k])
        s = 2 * (position - panels.low[place]) / (panels.high - panels.low)[place] - 1
        smooth = (np.abs(series[:, -1]) <= _TOLERANCE * spread[place]) & (np.abs(s) < 1.001)
        value[k] = np.where(smooth, chebyshev.chebval(s, series.T, tensor=False), np.nan)
    return np.exp(value) if in_logs else value
