"""A new row's distribution: the family's own, averaged over the weighted points.

The row depends on a point through two or three combinations at most, so the points are gathered
into the cells of a grid over those, which is made finer until it changes no probability.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtri

from exactbayes.errors import AccuracyError, ModelError
from exactbayes.families import Family
from exactbayes.families.base import role_name
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.log_evaluation import evaluate_in_logs
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import Expression, Number, names_in, substitute
from exactbayes.inference.methods.regression.quantities import Points
from exactbayes.inference.methods.regression.reduced import Reduced
from exactbayes.integration.importance.cdfs import Cdf
from exactbayes.integration.importance.curve import Curve, Scale
from exactbayes.integration.importance.sample import Estimate
from exactbayes.integration.importance.sobol import REPLICATES
from exactbayes.integration.likelihood_kernel import bounded_density, fixed_ends
from exactbayes.numerics.arrays import Array, blocks

_X = role_name("x")
# A row's mean and variance given the unknowns, by the family and the keyword of its last argument.
_MOMENTS = {
    "Bernoulli p": ("p", "p * (1 - p)"),
    "Binomial p": ("n * p", "n * p * (1 - p)"),
    "Poisson rate": ("rate", "rate"),
    "NegativeBinomial p": ("r * (1 - p) / p", "r * (1 - p) / p + r * ((1 - p) / p)**2"),
    "Normal sigma": ("mu", "sigma**2"),
    "Normal variance": ("mu", "variance"),
    "Normal precision": ("mu", "1 / precision"),
    "LogNormal sigma": ("exp(mu + sigma**2 / 2)", "exp(2*mu + sigma**2) * (exp(sigma**2) - 1)"),
    "Exponential rate": ("1 / rate", "1 / rate**2"),
    "Exponential scale": ("scale", "scale**2"),
    "Weibull scale": (
        "scale * gamma(1 + 1/shape)",
        "scale**2 * (gamma(1 + 2/shape) - gamma(1 + 1/shape)**2)",
    ),
    "Logistic scale": ("loc", "3.289868133696453 * scale**2"),
    "Gumbel scale": ("loc + 0.5772156649015329 * scale", "1.6449340668482264 * scale**2"),
}
# Edges are added until their normal scores are this close, out to this score.
_SCORE_STEP, _LAST_SCORE = 0.2, 5.0
_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class NewRow:
    """A member of `Weighted`, or of `WeightedCounts`."""

    points: Points
    family: Family
    known: Mapping[str, Expression]

    @cached_property
    def _reduced(self) -> Reduced:
        likelihood, tail = self.family.likelihood, self.family.survival()
        if tail is None:
            raise ModelError(
                f"{self.family} has no formula for its CDF, which a predictive over three unknowns "
                "needs. Draw the parameters with sample(), and simulate new rows from those."
            )
        formulas = (
            tail,
            bounded_density(likelihood, likelihood.names),
            likelihood.lower,
            likelihood.upper,
        )
        limits = {x: Number(float(y)) for x, y in LIMITS.items() if x not in likelihood.names}
        own = [substitute(x, {**limits, **self.known}) for x in formulas]
        return Reduced(own, self.points.target.axes, self.points.root)

    @cached_property
    def support(self) -> tuple[float, float]:
        ends = zip(self._reduced.formulas[2:], fixed_ends(self.family.likelihood)[:2], strict=True)
        low, high = (fixed if names_in(x) else float(evaluate(x, {})) for x, fixed in ends)
        return low, high

    def _above(self, nodes: Array, x: Array) -> Array:
        """P(row > x) at each node, as (x, node)."""
        values = self._reduced.values(nodes)
        tail, _, lower, upper = self._reduced.formulas
        low, high, x = evaluate(lower, values), evaluate(upper, values), x[:, None]
        found = np.where(x < low, 1.0, np.where(x >= high, 0.0, evaluate(tail, values | {_X: x})))
        return np.broadcast_to(np.nan_to_num(found), (x.size, nodes.shape[1]))

    def _edges(self, cdf: Callable[[Array], Array], step: float) -> tuple[Array, Array]:
        """Values whose normal scores are at most `step` apart, and the CDF at them."""
        is_count, (low, high) = self.family.likelihood.integers, self.support
        scale = Scale(low - 0.5 * is_count, high + 0.5 * is_count)
        reach = 30.0 if np.isinf(low) and np.isinf(high) else 6.0
        v = np.sinh(np.linspace(-reach, reach, 25))

        def at(v: Array) -> Array:
            return np.round(scale.value(v)) if is_count else scale.value(v)

        level = cdf(at(v))
        for _ in range(70):
            scores = ndtri(level.clip(0, 1)).clip(-_LAST_SCORE, _LAST_SCORE)
            if not (
                k := np.flatnonzero((np.diff(scores) > step) & (np.diff(at(v)) > is_count))
            ).size:
                break
            new = np.sinh((np.arcsinh(v[k]) + np.arcsinh(v[k + 1])) / 2)
            v, level = np.insert(v, k + 1, new), np.insert(level, k + 1, cdf(at(new)))
        return at(v), level

    @cached_property
    @np.errstate(all="ignore")
    def _nodes(self) -> tuple[Array, Array]:
        """And their weights."""
        sample, rows, tolerance = self.points.sample, self._reduced.rows, self.points.tolerance
        if not rows.size:
            return np.empty((0, 1)), np.ones(1)
        some, weight = (x[..., ::17] for x in sample.first(1, rows))
        x, level = self._edges(lambda x: 1 - self._above(some, x) @ weight / weight.sum(), 0.7)
        probes = np.unique(x[np.searchsorted(level, [0.1, 0.5, 0.9]).clip(0, x.size - 1)])
        probes = np.unique(np.minimum(probes, self.support[1] - self.family.likelihood.integers))
        sizes = []

        def above(points: Array) -> Array:
            sizes.append(points.shape[1])
            return self._above(rows @ points, probes)

        wanted = sample.means(above, 0.7 * tolerance, "the predictive")
        projected, weight = sample.first(sum(sizes), rows)
        projected, weight = projected[:, weight > 0], weight[weight > 0] / weight.sum()
        root = np.linalg.qr((rows @ self.points.root).T).R.T
        scores = np.arcsinh(
            np.linalg.solve(root, projected - rows @ sample.normals.centre[:, None])
        )
        for step in (0.2, 0.1, 0.05, 0.02):
            cell = np.unique(
                4096.0 ** np.arange(len(rows)) @ np.round(scores / step), return_inverse=True
            )[1]
            mass = np.bincount(cell, weight)
            nodes = np.array([np.bincount(cell, weight * x) for x in projected]) / mass
            if np.abs(self._above(nodes, probes) @ mass - wanted).max() < tolerance / 20:
                return nodes, mass
        return projected, weight

    def _averaged(self, function: Callable[[Array], Array], x: Array) -> Array:
        distinct, back = np.unique(x, return_inverse=True)
        parts = blocks(distinct.size, max(_CELLS // self._nodes[1].size, 1))
        return np.concatenate([function(distinct[k]) for k in parts])[back].reshape(np.shape(x))

    def tail(self, upper: bool, x: Array) -> Array:
        nodes, weight = self._nodes
        above = self._averaged(lambda x: self._above(nodes, x) @ weight, x)
        return above if upper else np.maximum(1 - above, 0)

    def log_mass(self, k: Array) -> Array:
        nodes, weight = self._nodes
        values = self._reduced.values(nodes)

        def at(k: Array) -> Array:
            log = evaluate_in_logs(self._reduced.formulas[1], values | {_X: k[:, None]}).log
            return logsumexp(np.fmax(log.astype(float), -np.inf) + np.log(weight), axis=1)

        return self._averaged(at, k)

    @cached_property
    @np.errstate(all="ignore")
    def curve(self) -> Curve:
        x, level = self._edges(lambda x: self.tail(False, x), _SCORE_STEP)
        exact = Estimate(level, np.zeros((REPLICATES, x.size)))
        return Curve.through(Cdf(x, exact), self.support, self.points.tolerance)

    def moment(self, order: int) -> float:
        """By the laws of total expectation and variance."""
        base = self.family.catalogued
        key = f"{type(base).__name__} {base.arguments[-1].keyword}" if base.arguments else ""
        if key not in _MOMENTS:
            raise AccuracyError(
                f"a new row of {self.family} may have no mean or variance. Use its median and an "
                "interval."
            )

        def of(text: str, order: int) -> float:
            formula = substitute(self.family.in_unknowns(base.in_roles(text)), self.known)
            if not (
                reduced := Reduced([formula], self.points.target.axes, self.points.root)
            ).rows.size:
                return float(np.ravel(reduced(np.empty((0, 1))))[0]) * (order == 1)
            return self.points.of(formula).moment(order)

        mean, variance = _MOMENTS[key]
        if order == 1 or not np.isfinite(between := of(mean, 2)):
            return of(mean, 1) if order == 1 else between
        if key == "Bernoulli p":
            return of(mean, 1) * (1 - of(mean, 1))
        return of(variance, 1) + between
