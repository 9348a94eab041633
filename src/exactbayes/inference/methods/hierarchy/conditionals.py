"""The groups at nodes where they are independent, on a scale where each is log-concave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import ndtr

from exactbayes.errors import AccuracyError
from exactbayes.inference.methods.hierarchy.conjugate_populations import Updated
from exactbayes.inference.methods.hierarchy.hyperposterior import Hyperposterior
from exactbayes.inference.methods.hierarchy.linked_population import Tilted, peak
from exactbayes.inference.methods.hierarchy.nodes import Fineness
from exactbayes.inference.methods.hierarchy.normal_population import Shrunk
from exactbayes.inference.methods.hierarchy.population import Given, Groups
from exactbayes.numerics.arrays import Floats, Indices
from exactbayes.priors import BetaPrior

Scale = Literal["logit", "log", "identity"]

_TOLERANCE = 1e-9
# Gauss–Hermite nodes for each coefficient, by how many coefficients there are.
_ORDERS = {1: (12, 24, 48), 2: (10, 16, 26), 3: (9, 13)}
# The order is raised until probabilities that have a closed form are matched to `_AGREEMENT`. The
# highest order is used while its error is at most `_LARGEST_ERROR`.
_AGREEMENT, _LARGEST_ERROR = 1e-8, 1e-5


class Bells(NamedTuple):
    """`log` is each density up to a constant, at a row of offsets from its mode."""

    mode: Floats
    # A step over which it changes little.
    width: Floats
    log: Callable[[Floats], Floats]


@dataclass(frozen=True)
class Conditionals:
    given: Given
    weights: Floats
    groups: Groups
    # Each weight's node in `given`, if some have been left out.
    kept: Indices | None = None

    def coarse(self) -> "Conditionals":
        """The nodes that a picture needs."""
        order = np.argsort(-self.weights)
        kept = order[: np.searchsorted(np.cumsum(self.weights[order]), 0.995) + 1]
        return replace(self, weights=self.weights[kept] / self.weights[kept].sum(), kept=kept)

    @property
    def scale(self) -> Scale:
        if isinstance(given := self.given, Tilted):
            return "log" if given.link == "log" else "logit"
        if isinstance(given, Shrunk):
            return "log" if given.rule.exponentiated else "identity"
        assert isinstance(given, Updated)
        if not isinstance(given.rule, BetaPrior):
            return "identity" if given.rule.logged else "log"
        return (
            "logit"
            if (link := given.rule.link) == "probability"
            else "log"
            if link == "odds"
            else "identity"
        )

    @property
    def are_normal(self) -> bool:
        """Their widths are then their standard deviations."""
        return isinstance(self.given, Shrunk)

    def bells(self, group: Indices, node: Indices) -> Bells:
        """For flat arrays."""
        given, groups = self.given, self.groups.take(group)
        node = node if self.kept is None else self.kept[node]
        if isinstance(given, Tilted):
            arguments = given.arguments(groups, node)
            mode, width = peak(given.link, *arguments)
            columns = [x[:, None] for x in arguments]
            return Bells(
                mode, np.minimum(width, 1), lambda d: given.log_joint(mode[:, None] + d, *columns)
            )
        if isinstance(given, Shrunk):
            normal = given.member(groups, node)
            return Bells(
                normal.centre,
                normal.precision**-0.5,
                lambda d: normal.precision[:, None] * d * d / -2,
            )
        assert isinstance(given, Updated)
        if isinstance(rule := given.member(groups, node), BetaPrior):
            few, total, sign = (
                x[:, None]
                for x in (
                    np.minimum(rule.a, rule.b),
                    rule.a + rule.b,
                    np.where(rule.a < rule.b, 1, -1),
                )
            )

            def log_beta(d: Floats) -> Floats:
                near = np.minimum(sign * d, 600)
                return np.asarray(
                    few * sign * d
                    - total * (np.log1p(few / total * np.expm1(near)) + (sign * d - near))
                )

            return Bells(
                np.log(rule.a / rule.b), np.minimum(np.sqrt(1 / rule.a + 1 / rule.b), 1), log_beta
            )
        shape, power = rule.shape, rule.power
        mode, width = power * np.log(shape / rule.rate), abs(power) * np.minimum(shape**-0.5, 1)
        return Bells(
            mode,
            width,
            lambda d: shape[:, None] * (d / power - np.expm1(np.minimum(d / power, 600))),
        )


@np.errstate(all="ignore")
def conditionals(found: Hyperposterior, groups: Groups) -> Conditionals:
    given, weights, _ = found.rules(Fineness(1.0, _TOLERANCE, for_differences=True))[0]
    if not (isinstance(given, Shrunk) and (count := given.root.shape[-1])):
        return Conditionals(given, weights, groups)
    # The coefficients were integrated out, and they too tie the groups together.
    some = groups.take(np.linspace(0, groups.first.size - 1, 30).astype(np.intp)[:, None])
    exact, error = _chances(given, weights, some), np.inf
    for order in _ORDERS.get(count, ()):
        places, shares = hermite_e.hermegauss(order)
        index = np.array(list(product(range(order), repeat=count)))
        both = np.outer(weights, np.prod(shares[index] / shares.sum(), axis=1))
        level, k = np.nonzero(both > _TOLERANCE / 100)
        result = Conditionals(
            held := given.held_at(level, places[index[k]]),
            both[level, k] / both[level, k].sum(),
            groups,
        )
        if (error := np.abs(_chances(held, result.weights, some) - exact).max()) < _AGREEMENT:
            break
    if not error < _LARGEST_ERROR:
        raise AccuracyError(
            "a comparison of these groups cannot be certified, since their columns set them apart "
            "by more than the population's spread does, or there are more than three coefficients. "
            "Compare joint draws, from sample()."
        )
    return result


def _chances(given: Shrunk, weights: Floats, groups: Groups) -> Floats:
    """That each group is above the next."""
    node = np.arange(weights.size)
    alone = given.held_at(node, np.zeros((node.size, given.root.shape[-1]))).member(groups, node)
    shrinkage = 1 / (1 + groups.second * given.between / given.within)
    loadings = shrinkage[..., None] * np.einsum("gp,kpq->gkq", groups.design[:, 0, :-1], given.root)
    variance = (
        1 / alone.precision[1:]
        + 1 / alone.precision[:-1]
        + np.sum(np.diff(loadings, axis=0) ** 2, -1)
    )
    return np.asarray(ndtr(np.diff(alone.centre, axis=0) / np.sqrt(variance)) @ weights)
