"""The posterior of the hyperparameters as a few weighted nodes, over which a group is a mixture.

Given the spread, a group's posterior is an analytic function of log(variance + floor), where the
floor is the uncertainty of the location. So the spread's marginal gets a Gauss rule in that
variable, whose least variance is not far below the floor. At each of those levels the location's
conditional gets a Gauss rule fine enough for a population so narrow.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.hierarchy.declaration import REAL, UNIT
from exactbayes.inference.methods.hierarchy.population import Population, log_complement
from exactbayes.integration.batches import joined, taken
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.problem import Sections
from exactbayes.integration.transforms import Point, Transform
from exactbayes.numerics.arrays import Floats, Indices
from exactbayes.numerics.gauss_rules import gauss_rules

# A group's posterior changes over about this step in the log of the variance.
_SPREAD_WIDTH = 0.8
# Beyond this distance from the bulk, in a log, the rule coarsens in proportion.
_FAR = 8.0
_PLACES, _WEIGHTS = legendre.leggauss(16)
# Those points follow a function across this many widths.
_WIDTHS_TO_A_PART, _MOST_PARTS = 5.0, 128
_MOST_NODES = 60_000
_LEAST_MASS = 1e-40


class Nodes(NamedTuple):
    at: dict[str, Point]
    weights: Floats


class Fineness(NamedTuple):
    """A multiple of the usual density of nodes, and the error allowed in each cell."""

    density: float
    tolerance: float
    # Differences between groups are not smoothed by the location, and do not need it resolved.
    for_differences: bool = False
    # The distance from the bulk, in the log of the variance, beyond which the levels coarsen.
    reach: float = _FAR


def node_rules(
    population: Population, outer: Marginals, owner: int, rules: list[Fineness]
) -> list[Nodes]:
    """A rule of each fineness. `outer` has the marginal of the spread, if that is unknown."""
    problem = outer.problem
    if population.spread is None:
        levels = [Nodes({}, np.ones(1)) for _ in rules]
    else:
        levels = [_levels(population.spread, outer, owner, x) for x in rules]
    if not (others := [x for x in problem.axes if x not in levels[0].at]):
        return levels
    (name,), rule = others, np.repeat(np.arange(len(rules)), [x.weights.size for x in levels])
    fixed = {k: joined([x.at[k] for x in levels]) for k in levels[0].at}
    shares = np.concatenate([x.weights for x in levels])
    inner = Marginals(problem, [Sections((name,), fixed, 0 * rule)])
    # A level with next to no mass may lie where the location cannot be followed.
    inner.require(np.flatnonzero(shares > 1e-11))
    support = population.declaration.ranges[name]

    def place(point: Point) -> Floats:
        return (
            point.value
            if support == REAL
            else point.log - (log_complement(point) if support == UNIT else 0)
        )

    def point_at(z: Floats) -> Point:
        if support == REAL:
            return Point.at(z)
        whole = Transform(*(np.full(z.size, x) for x in (*support[:2], 0.0, 1.0)))
        return Point(*np.broadcast_arrays(*whole.point(z.clip(-1e10, 690))))

    level, point, mass = _points(inner, inner.is_certain, 2)
    z = place(point)
    lower, centre, upper = (_quantiles(level, z, mass, rule.size, p) for p in (0.25, 0.5, 0.75))
    width = np.broadcast_to(population.width({**fixed, name: point_at(centre)}), rule.shape)
    if rules[0].for_differences and fixed:
        width = np.maximum(width, np.minimum(upper - lower, np.inf if support == REAL else 0.7))
    far = _FAR * (np.maximum(width, upper - lower) if support == REAL else np.ones(rule.size))
    unit = width / far / np.array([x.density for x in rules])[rule]

    def scaled(level: Indices, z: Floats) -> Floats:
        return np.asarray(np.arcsinh((z - centre[level]) / far[level]) / unit[level])

    by_part = scaled(level, z).reshape(-1, _PLACES.size)
    is_heavy = (mass * shares[level]).reshape(by_part.shape).sum(axis=1) > 1e-12
    if (parts := np.ptp(by_part[is_heavy], axis=1).max() / _WIDTHS_TO_A_PART) > _MOST_PARTS / 2:
        raise too_fine()
    if parts > 1:
        level, point, mass = _points(inner, inner.is_certain, int(2 * parts) + 1)
    x, mass, found = scaled(level, place(point)), mass * shares[level], []
    for k, fineness in enumerate(rules):
        own = (rule[level] == k) & (mass > max(1e-6 * fineness.tolerance, _LEAST_MASS))
        own_level, own_x, weights = gauss_rules(level[own], x[own], mass[own], fineness.tolerance)
        if weights.size > _MOST_NODES:
            raise too_fine()
        kept = weights > fineness.tolerance / 300
        own_level, own_x, weights = own_level[kept], own_x[kept], weights[kept]
        z = centre[own_level] + far[own_level] * np.sinh(own_x * unit[own_level])
        at = {key: taken(value, own_level) for key, value in fixed.items()} | {name: point_at(z)}
        found.append(Nodes(at, weights / weights.sum()))
    return found


def too_fine() -> AccuracyError:
    return AccuracyError(
        "the groups' posteriors cannot be certified, since the hyperprior leaves the population "
        "almost no spread, or has an edge where the mass is. Use a wider or smoother hyperprior, "
        "or pool the groups by fitting without by and without a population."
    )


def _levels(
    spread: tuple[str, float, float], outer: Marginals, owner: int, fineness: Fineness
) -> Nodes:
    name, power, log_floor = spread
    log_floor -= 60 if fineness.for_differences else 2 * np.log(fineness.density)
    _, point, mass = _points(outer, np.arange(outer.owners) == owner, 8 * int(fineness.density + 1))
    kept = np.flatnonzero(mass > max(1e-6 * fineness.tolerance, _LEAST_MASS))[
        :: int(np.sign(power))
    ]
    v, mass = np.logaddexp(0, power * point.log[kept] - log_floor), mass[kept]
    centre, far = v[np.searchsorted(np.cumsum(mass), 0.5)], fineness.reach
    unit = _SPREAD_WIDTH / far / fineness.density
    _, x, weights = gauss_rules(
        0 * kept, np.arcsinh((v - centre) / far) / unit, mass, fineness.tolerance
    )
    v = np.clip(centre + far * np.sinh(x * unit), v[0], v[-1])
    log = (v + np.log(-np.expm1(-v)) + log_floor) / power
    return Nodes({name: Point(np.exp(log), log, 0 * log, np.exp(log))}, weights / weights.sum())


def _points(
    marginals: Marginals, is_wanted: np.ndarray, parts: int
) -> tuple[Indices, Point, Floats]:
    """Points in order across these owners' panels, with the owner and the mass of each."""
    integral = marginals.integral
    s = ((np.arange(parts)[:, None] + (_PLACES + 1) / 2) * (2 / parts) - 1).ravel()
    lines = integral.scan.lines
    kept = is_wanted[lines.owner[integral.panels.line]]
    panels = taken(integral.panels, kept)
    owner = lines.owner[panels.line]
    log = integral.interpolated(s)[kept] - integral.log_mass[owner, None]
    mass = np.exp(log) * np.outer(
        (panels.high - panels.low) / (2 * parts), np.tile(_WEIGHTS, parts)
    )
    point = lines.transform.take(panels.line[:, None]).point(panels.nodes(s))
    return (
        owner.repeat(s.size),
        Point(*(x.ravel() for x in np.broadcast_arrays(*point))),
        mass.ravel(),
    )


def _quantiles(owner: Indices, x: Floats, mass: Floats, owners: int, p: float) -> Floats:
    totals = np.bincount(owner, mass, owners)
    return x.take(
        np.searchsorted(np.cumsum(mass), np.cumsum(totals) - (1 - p) * totals), mode="clip"
    )
