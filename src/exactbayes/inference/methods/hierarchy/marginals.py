"""The distributions of a hierarchical posterior: of groups, of new rows, and of what is shared."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from exactbayes.distributions import Distribution, LogNormal
from exactbayes.distributions.computed.integrated import Integrated
from exactbayes.families import Family
from exactbayes.families.base import Values
from exactbayes.inference.methods.hierarchy.compound import (
    ContinuousCompound,
    Members,
    Mending,
    NodeMixture,
)
from exactbayes.inference.methods.hierarchy.conjugate_populations import Updated
from exactbayes.inference.methods.hierarchy.far_tails import FarTails, Parts
from exactbayes.inference.methods.hierarchy.hyperposterior import Hyperposterior, Rule
from exactbayes.inference.methods.hierarchy.linked_marginals import Relinked
from exactbayes.inference.methods.hierarchy.linked_population import Tilted
from exactbayes.inference.methods.hierarchy.normal_population import Shrunk
from exactbayes.inference.methods.hierarchy.plain_groups import NormalGroups, PlainGroups
from exactbayes.inference.methods.hierarchy.population import Given, Groups
from exactbayes.integration.joint import Joint
from exactbayes.numerics.arrays import Array, Floats, Indices

_MOST_SORTED = 20_000
# With this many more rows than groups, a shared spread's tail adds nothing to a variance.
_ENOUGH_ROWS = 12
_AGREEMENT = 1e-7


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


def _exponentiated(given: Any) -> Shrunk:
    assert isinstance(given, Shrunk)
    return replace(given, rule=replace(given.rule, exponentiated=True))


@np.errstate(all="ignore")
def group_marginals(
    found: Hyperposterior, groups: Groups, label: str, exponentiated: bool = False
) -> Distribution:
    """`exponentiated` is for the exponentials of normal means."""
    groups, kinds = _distinct(groups)
    rule, is_new = _rule_for(found, groups)

    def parts(given: Given, member: Indices, node: Indices) -> Distribution:
        if isinstance(given, Tilted):  # It is asked only of new groups, on the log scale.
            return LogNormal.unchecked(*given.arguments(groups.take(member), node)[2:])
        given = _exponentiated(given) if exponentiated else given
        return given.posterior(groups.take(member), node)

    def mixture(rule: Rule) -> Members:
        given, weights, _ = rule
        if isinstance(given, Tilted):
            every = groups.take(np.arange(is_new.size)[:, None])
            *arguments, spread = given.arguments(every, np.arange(weights.size))
            arguments.append(np.broadcast_to(spread, arguments[2].shape))
            return Relinked(given, arguments, weights, label)
        if isinstance(given, Updated) and given.is_plain:
            return PlainGroups(given, groups, weights, label)
        if isinstance(given, Shrunk) and not (exponentiated or given.rule.exponentiated):
            return NormalGroups(given, groups, weights, label)
        return NodeMixture(partial(parts, given), weights, label)

    members = mixture(rule)
    if is_new.all():
        members.far = FarTails(found, members, parts)
    if members.support[1] == np.inf:
        # A chance or a rate has all of its moments at any shape.
        has_all = not isinstance(rule.given, Updated) or rule.given.is_plain
        members.mended = _mending(found, groups, parts, members.support[0] < 0, has_all)
    return members.batch(kinds)


def _mending(
    found: Hyperposterior, groups: Groups, parts: Parts, is_signed: bool, has_all: bool
) -> Mending:
    """Moments can be infinite through a small shape, a wide population or a wide shared spread.

    `has_all` says that the parts have both moments, whatever the hyperparameters.
    """
    population = found.population
    integrated = cache(partial(_integrated_moments, found, parts, is_signed))
    spare_rows = getattr(population, "row_count", 0) - population.count
    is_spread_heavy = population.declaration.shared and (spare_rows < _ENOUGH_ROWS or not is_signed)

    def mended(member: Indices, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        if not has_all:
            worst = parts(found.least_shapes, member[:, None], np.arange(2))
            for values, own in ((mean, worst.mean()), (sd, worst.standard_deviation())):
                values[np.any(own == np.inf, axis=1)] = np.inf
        sizes = population.estimates(groups.take(member))[1]
        is_doubtful = sizes == 0
        if is_spread_heavy and not is_doubtful.all():
            # The spread's tail is the same for all, so the smallest group shows whether it matters.
            k = np.where(is_doubtful, np.inf, sizes).argmin()
            own_mean, own_sd = integrated(int(member[k]), mean[k])
            if not np.isfinite(own_mean):
                mean[:], sd[:] = own_mean, own_sd
            elif own_sd == np.inf and is_signed:
                sd[:] = np.inf
            elif not abs(own_sd / sd[k] - 1) < _AGREEMENT:
                is_doubtful[:] = True
        for k in np.flatnonzero(is_doubtful):
            mean[k], sd[k] = integrated(int(member[k]), mean[k])
        return mean, sd

    return mended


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
    """The logs of its mean's distance from the centre, and of its standard deviation."""
    if not isinstance(dist, LogNormal):
        return np.log(np.abs(dist.mean() - centre)), np.log(dist.standard_deviation())
    level, other = dist.mu + (variance := dist.sigma**2) / 2, np.log(centre)
    gap = np.maximum(level, other) + np.log(-np.expm1(-np.abs(level - other)))
    return gap, level + (variance + np.log(-np.expm1(-variance))) / 2


def _integrated_moments(
    found: Hyperposterior, parts: Parts, is_signed: bool, member: int, mean: float
) -> tuple[float, float]:
    """By the integrator, which tests the tails. The nodes' `mean` serves where it may be signed."""

    def log_moment(order: int, centre: float, given: Given, node: Indices) -> Floats:
        gap, sd = _log_sizes(parts(given, np.array(member), node), centre)
        return order / 2 * np.logaddexp(2 * gap, 2 * sd) if is_signed or order == 2 else gap

    if not is_signed and (mean := found.expectation(partial(log_moment, 1, 0.0))) == np.inf:
        return np.inf, np.inf
    variance = found.expectation(partial(log_moment, 2, mean))
    if is_signed and variance == np.inf == found.expectation(partial(log_moment, 1, mean)):
        return np.nan, np.nan
    return mean, float(np.sqrt(variance))


def combination(
    found: Hyperposterior, factors: Floats, label: str, exponentiated: bool = False
) -> Distribution:
    """Of a normal population's coefficients times these factors, plus the last."""

    def parts(given: Any, member: Indices, node: Indices) -> Distribution:
        normal = given.combination(factors, node + 0 * member)
        return LogNormal.unchecked(normal.mu, normal.sigma) if exponentiated else normal

    def mixture(rule: Rule) -> Members:
        return NodeMixture(partial(parts, rule.given), rule.weights, label)

    members = mixture(found.rule_for_tails)
    members.far = FarTails(found, members, parts)
    integrated = cache(partial(_integrated_moments, found, parts, not exponentiated, 0))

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
    shared = found.population.declaration.shared

    def parts(given: Any, member: Indices, node: Indices) -> Any:
        own = {role: x[member] for role, x in known.items()}
        if shared:
            own["spread"] = own["spread"] * given.within[node] ** (0.5 / shared.power)
        return form.predictive(given.member(flat.take(group.ravel()[member]), node), own)

    label = f"a new {family.observation}"
    if isinstance(rule.given, Tilted) or parts(rule.given, *np.zeros((2, 1), np.intp)) is None:
        from exactbayes.inference.methods.predictives import by_integration

        dist = group_marginals(found, flat, label)
        assert isinstance(dist, ContinuousCompound)
        return by_integration(
            family, Joint(dist.problem(family.parameters[0]), None), shape, values
        )
    members = NodeMixture(partial(parts, rule.given), rule.weights, label)
    if members.support[1] == np.inf:
        has_all, is_signed = isinstance(rule.given, Shrunk), members.support[0] < 0
        members.mended = _mending(found, flat.take(group.ravel()), parts, is_signed, has_all)
    return members.batch(np.arange(group.size).reshape(group.shape))
