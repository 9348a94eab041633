"""Nodes and weights that stand for a posterior, so that an expectation is a sum.

It is an iterated product rule. Each panel of an integral gets Gauss–Legendre nodes, weighted by the
panel's interpolant, and a smooth inner integral keeps its trapezoid nodes. The error depends on the
function that is averaged, so it is estimated by a second rule that has other nodes.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from exactbayes.integration.batches import joined, log_sums, taken
from exactbayes.integration.integral import Integral
from exactbayes.integration.marginals import Marginals
from exactbayes.integration.nested import Integrand, Work, subset
from exactbayes.integration.problem import Sections
from exactbayes.integration.scan import DEPTH, Scan
from exactbayes.integration.tails import Verdict
from exactbayes.integration.transforms import Point
from exactbayes.integration.trapezoid import Nodes, trapezoid
from exactbayes.numerics.arrays import Flags, Floats, Indices

# Across a panel the density falls by up to e⁻⁷⁰, which 22 nodes follow to 1e-11.
_GAUSS_RULES = (legendre.leggauss(28), legendre.leggauss(22))


class Cubature(NamedTuple):
    """Sorted by group. Each group's weights are positive and sum to 1."""

    group: Indices
    at: dict[str, Point]
    log_weight: Floats


def cubature(marginals: Marginals, owner: Indices, is_second: bool) -> Cubature:
    """For these owners, which are all in one batch."""
    is_wanted = np.zeros(marginals.owners, bool)
    is_wanted[owner] = True
    integrand = marginals.integral.integrand
    nodes = _of_panels(marginals.integral, is_wanted, is_second)
    sections, log_weight = _completed(integrand, nodes, np.zeros(marginals.owners), is_second)
    order = np.argsort(sections.group, kind="stable")
    _, at, group, _ = sections.take(order)
    log_weight = (
        log_weight[order] - log_sums(log_weight[order], group, marginals.problem.groups)[group]
    )
    return Cubature(group, dict(at), log_weight)


def _of_panels(integral: Integral, is_wanted: Flags, is_second: bool) -> Nodes:
    """Each tail has one node, at its mean."""
    (places, weights), panels = _GAUSS_RULES[is_second], integral.panels
    log = integral.interpolated(places) + np.log(np.outer((panels.high - panels.low) / 2, weights))
    inside = Nodes(panels.line.repeat(places.size), panels.nodes(places).ravel(), log.ravel())
    edge, log_height, tail = integral.scan.ends
    side, line = np.nonzero(tail.length[0] > 0)
    length = tail.length[0, side, line]
    beyond = Nodes(
        line, edge[side, line] + (2 * side - 1) * length, log_height[side, line] + np.log(length)
    )
    both = joined([inside, beyond])
    return taken(both, is_wanted[integral.scan.lines.owner[both.line]])


def _completed(
    integrand: Integrand, nodes: Nodes, log_share: Floats, is_second: bool
) -> tuple[Sections, Floats]:
    """The nodes with every inner name fixed, and their log weights. Each owner has its share."""
    owner = integrand.lines.owner[nodes.line]
    log = nodes.log + (log_share - log_sums(nodes.log, owner, integrand.owners))[owner]
    k = np.flatnonzero(log > -DEPTH)
    if not k.size:
        names, fixed, group, _ = integrand.batches[0].take(k)
        return Sections((), {**fixed, **dict.fromkeys(names, Point.at(log[k]))}, group), log[k]
    k = k[np.argsort(nodes.line[k], kind="stable")]
    line, u, log = nodes.line[k], nodes.u[k], log[k]
    (sections,), _ = integrand.inner_sections(line, u[:, None])
    if not sections.names:
        return sections, log
    inner = Integrand(integrand.problem, [sections], Work(line.size))
    found: list[Nodes] = []
    peaks = integrand.recall(line, u)[0]
    is_left = np.isnan(trapezoid(inner, peaks, False, found, 0.5 * is_second)[0].log)
    parts = [_completed(inner, joined(found), log, is_second)] if not is_left.all() else []
    if (k := np.flatnonzero(is_left)).size:
        inner = Integrand(integrand.problem, subset([sections], k), Work(k.size))
        scan = Scan(inner, None, is_outer=False)
        is_finite = scan.verdict == Verdict.FINITE
        nodes = _of_panels(Integral(scan, inner, is_finite), is_finite, is_second)
        parts.append(_completed(inner, nodes, log[k], is_second))
    fixed = {name: joined([x.fixed[name] for x, _ in parts]) for name in parts[0][0].fixed}
    group = np.concatenate([x.group for x, _ in parts])
    return Sections((), fixed, group), np.concatenate([log for _, log in parts])
