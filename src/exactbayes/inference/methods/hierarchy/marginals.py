"""The distributions of a hierarchical posterior: of groups, of new rows, and of what is shared."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.families import Family
from exactbayes.families.base import Values
from exactbayes.inference.methods.hierarchy.compound import (
    ContinuousCompound,
    Members,
    NodeMixture,
)
from exactbayes.inference.methods.hierarchy.conjugate_populations import Updated
from exactbayes.inference.methods.hierarchy.hyperposterior import Hyperposterior, Rule
from exactbayes.inference.methods.hierarchy.linked_marginals import Relinked
from exactbayes.inference.methods.hierarchy.linked_population import Tilted
from exactbayes.inference.methods.hierarchy.normal_population import Shrunk
from exactbayes.inference.methods.hierarchy.plain_groups import PlainGroups
from exactbayes.inference.methods.hierarchy.population import Given, Groups
from exactbayes.integration.joint import Joint
from exactbayes.numerics.arrays import Array, Floats, Indices

# At some nodes, the logs of a member's mean's distance from a centre and of its standard deviation.
_LogSizes = Callable[[int, float, Given, Indices], tuple[Floats, Floats]]


_MOST_SORTED = 20_000


class _WithoutMoments(Integrated):
    """An argument of a beta or a gamma, under the default hyperprior.

    The groups may always be alike, so its tail is the prior's, whose mean is infinite.
    """

    def _moment(self, position: int, name: str) -> Array:
        return np.full(self.batch_shape, np.inf)


def _rule_for(found: Hyperposterior, groups: Groups) -> tuple[Rule, Array]:
    """Also which groups have no rows, and so are as wide as the population."""
    with np.errstate(all="ignore"):
        is_new = found.population.estimates(groups)[1] == 0
    return found.rule_for_tails if is_new.all() else found.rule, is_new


@np.errstate(all="ignore")
def group_marginals(found: Hyperposterior, groups: Groups, label: str) -> Distribution:
    groups, kinds = _distinct(groups)
    (given, weights, _), is_new = _rule_for(found, groups)
    members: Members
    if isinstance(given, Tilted):
        arguments = given.arguments(
            groups.take(np.arange(is_new.size)[:, None]), np.arange(weights.size)
        )
        members = Relinked(
            given,
            [*arguments[:3], np.broadcast_to(arguments[3], arguments[2].shape)],
            weights,
            label,
        )
    elif isinstance(given, Updated) and given.is_plain:
        members = PlainGroups(given, groups, weights, label)
    else:
        members = NodeMixture(lambda k, node: given.posterior(groups.take(k), node), weights, label)

    def log_sizes(member: int, centre: float, given: Given, node: Indices) -> tuple[Floats, Floats]:
        if not isinstance(given, Tilted):
            return _log_sizes(given.posterior(groups.take(member), node), centre)
        _, _, mean, spread = given.arguments(groups.take(member), node)
        level, other = mean + (variance := spread**2) / 2, np.log(centre)
        gap = np.maximum(level, other) + np.log(-np.expm1(-np.abs(level - other)))
        return gap, level + (variance + np.log(-np.expm1(-variance))) / 2

    def mended(member: Indices, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        if spread := found.population.spread:
            least = float(np.min(found.problem.axes[spread[0]].low))
            for order, values in ((1, mean), (2, sd)):
                values[found.population.lacks_moment(groups.take(member), order, least)] = np.inf
        # Groups with no rows and the same columns are alike.
        new = np.flatnonzero(is_new[member])
        _, first, kind = np.unique(
            groups.design[member[new]], axis=0, return_index=True, return_inverse=True
        )
        for k, place in enumerate(new[first]):
            mean[new[kind == k]], sd[new[kind == k]] = integrated(int(member[place]), mean[place])
        return mean, sd

    if members.support[1] == np.inf:
        integrated = cache(partial(_integrated_moments, found, log_sizes, members.support[0] < 0))
        members.mended = mended
    return members.batch(kinds)


def _distinct(groups: Groups) -> tuple[Groups, Indices]:
    """The groups without repeats, where those are quick to find, and each group's place there."""
    first, second, design = groups
    if first.size <= _MOST_SORTED:
        _, kept, kinds = np.unique(
            np.column_stack(groups), axis=0, return_index=True, return_inverse=True
        )
        return groups.take(kept), kinds
    width = second.max() + 1
    are_alike = np.all(design == design[0]) and first.min() >= 0
    if are_alike and (first.max() + 1) * width < 8 * first.size:
        code = first.astype(np.intp) * int(width) + (whole := second.astype(np.intp))
        if np.array_equal(whole, second) and np.array_equal(first.astype(np.intp), first):
            is_used = np.bincount(code) > 0
            first, second = np.divmod(np.flatnonzero(is_used), float(int(width)))
            return Groups(first, second, design[: first.size]), (np.cumsum(is_used) - 1)[code]
    return groups, np.arange(first.size)


def _log_sizes(dist: Distribution, centre: float) -> tuple[Floats, Floats]:
    return np.log(np.abs(dist.mean() - centre)), np.log(dist.standard_deviation())


def _integrated_moments(
    found: Hyperposterior, log_sizes: _LogSizes, is_signed: bool, member: int, mean: float
) -> tuple[float, float]:
    """By the integrator, which tests the tails. The nodes' `mean` serves where it may be signed."""

    def log_moment(order: int, centre: float, given: Given, node: Indices) -> Floats:
        gap, sd = log_sizes(member, centre, given, node)
        return order / 2 * np.logaddexp(2 * gap, 2 * sd) if is_signed or order == 2 else gap

    if not is_signed and (mean := found.expectation(partial(log_moment, 1, 0.0))) == np.inf:
        return np.inf, np.inf
    variance = found.expectation(partial(log_moment, 2, mean))
    if is_signed and variance == np.inf == found.expectation(partial(log_moment, 1, mean)):
        return np.nan, np.nan
    return mean, float(np.sqrt(variance))


def combination(found: Hyperposterior, factors: Floats, label: str) -> Distribution:
    """Of a normal population's coefficients times these factors, plus the last."""
    given, weights, _ = found.rule_for_tails
    assert isinstance(given, Shrunk)
    members = NodeMixture(lambda k, node: given.combination(factors, node + 0 * k), weights, label)

    def log_sizes(_: int, centre: float, given: Any, node: Indices) -> tuple[Floats, Floats]:
        return _log_sizes(given.combination(factors, node), centre)

    integrated = cache(partial(_integrated_moments, found, log_sizes, True, 0))

    def mended(member: Indices, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        mean[:], sd[:] = integrated(mean[0])
        return mean, sd

    members.mended = mended
    return members.batch(np.zeros(()))


def shared_marginals(found: Hyperposterior) -> dict[str, Distribution]:
    declaration = found.population.declaration
    names = declaration.coefficients
    is_default = found.prior is None and declaration.kind != "Normal" and found.population.spread
    unbounded = [x.name for x in declaration.arguments if is_default and x.power > 0]
    return {
        name: (_WithoutMoments if name in unbounded else Integrated).of(
            found.joint.marginals, found.joint.owners(name)[0]
        )
        if name in found.names
        else combination(found, np.eye(len(names) + 1)[names.index(name)], name)
        for name in declaration.ranges
    }


def new_rows(family: Family, found: Hyperposterior, groups: Groups, values: Values) -> Distribution:
    """Each group's predictive: a mixture of named ones, or else an integral over its parameter."""
    shape, form = np.shape(groups.first), family.conjugate_form
    assert form is not None
    flat = Groups(
        np.ravel(groups.first),
        np.ravel(groups.second),
        groups.design.reshape(-1, groups.design.shape[-1]),
    )
    group, *columns = np.broadcast_arrays(
        np.arange(flat.first.size).reshape(shape), *values.values()
    )
    known = {role: x.ravel() for role, x in zip(values, columns, strict=True)}
    rule = _rule_for(found, flat)[0]
    given: Any = rule.given
    shared = found.population.declaration.shared

    def parts(member: Indices, node: Indices) -> Any:
        own = {role: x[member] for role, x in known.items()}
        if shared:
            own["spread"] = own["spread"] * given.within[node] ** (0.5 / shared.power)
        return form.predictive(given.member(flat.take(group.ravel()[member]), node), own)

    label = f"a new {family.observation}"
    if isinstance(given, Tilted) or parts(np.zeros(1, np.intp), np.zeros(1, np.intp)) is None:
        from exactbayes.inference.methods.predictives import by_integration

        dist = group_marginals(found, flat, label)
        assert isinstance(dist, ContinuousCompound)
        return by_integration(
            family, Joint(dist.problem(family.parameters[0]), None), shape, values
        )
    return NodeMixture(parts, rule.weights, label).batch(np.arange(group.size).reshape(group.shape))
