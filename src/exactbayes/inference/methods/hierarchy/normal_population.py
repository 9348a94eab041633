"""A normal population of means, whose own mean is linear in the groups' columns.

Group j's mean is Normal(xⱼ·β, σ²vⱼ + τ²) once its parameter is integrated out. For given τ and σ
that is weighted least squares, so coefficients under flat or normal priors are integrated out too.
A coefficient under any other prior is held at its value, as by a normal prior of no width.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from exactbayes.distributions import Distribution, Normal
from exactbayes.errors import DataError, listed
from exactbayes.formulas.tree import Name
from exactbayes.inference.methods.hierarchy.population import (
    LARGEST_LOG,
    Default,
    Given,
    Groups,
    Population,
    estimate,
)
from exactbayes.integration.kernels import At, Estimate
from exactbayes.numerics.arrays import Array, Floats, Indices, blocks
from exactbayes.numerics.condensing import condensed
from exactbayes.numerics.special import LOG_TWO_PI
from exactbayes.priors import NormalGammaPrior, NormalPrior
from exactbayes.priors.choosing.marginal_likelihood import COUNT_ORDER

# A column is a combination of the others if it is this near to being one.
_COLLINEAR = 1e-10
# Beyond this log of a ratio of variances, the smaller one makes no difference.
_DWARFED = 200.0
_CELLS_AT_A_TIME = 1 << 18


class _Sums(NamedTuple):
    """Over the groups with each variance, which is in units of the typical one."""

    variances: Floats
    counts: Floats
    # Products of the whitened design and the residual, with a row for each variance.
    products: Floats
    # β = start + unwhiten @ γ.
    start: Floats
    unwhiten: Floats


class _Solved(NamedTuple):
    """Weighted least squares at each point. The covariance is exp(2 log_scale) root rootᵀ."""

    log_scale: Floats
    estimate: Floats
    root: Floats
    log: Floats
    size: Floats


@dataclass(frozen=True)
class Shrunk(Given):
    """The coefficients are `centre` plus `root` times standard normal variables."""

    rule: NormalPrior
    between: Floats
    # The factor of the rows' variance.
    within: Floats
    centre: Floats
    root: Floats

    def normals(self, groups: Groups, node: Indices) -> tuple[Floats, Floats]:
        """The means and the variances."""
        mean, precision, design = groups
        weight = precision * (self.between / self.within)[node]
        shrinkage, x = 1 / (1 + weight), design[..., :-1]
        fitted = np.einsum("...p,...p->...", x, self.centre[node]) + design[..., -1]
        variance = self.between[node] * shrinkage
        for k in range(self.root.shape[-1]):
            variance += (shrinkage * np.einsum("...p,...p->...", x, self.root[node, :, k])) ** 2
        centre = np.where(
            weight < 1,
            fitted + weight * shrinkage * (mean - fitted),
            mean + shrinkage * (fitted - mean),
        )
        return centre, variance

    def member(self, groups: Groups, node: Indices) -> NormalPrior:
        centre, variance = self.normals(groups, node)
        return replace(self.rule, precision=1 / variance, centre=centre, slope=0.0)

    def posterior(self, groups: Groups, node: Indices) -> Distribution:
        return self.member(groups, node).marginals()[self.rule.name]

    def combination(self, factors: Floats, node: Indices) -> Normal:
        """Of the coefficients times these factors, plus the last."""
        spread = np.linalg.norm(factors[:-1] @ self.root[node], axis=-1)
        return Normal.unchecked(self.centre[node] @ factors[:-1] + factors[-1], spread)

    def held_at(self, node: Indices, scores: Floats) -> "Shrunk":
        """With the coefficients fixed, at a row of standard normal `scores` for each of `node`."""
        centre = self.centre[node] + np.einsum("kpq,kq->kp", self.root[node], scores)
        return Shrunk(
            self.rule, self.between[node], self.within[node], centre, np.zeros((*centre.shape, 0))
        )


@dataclass(frozen=True, eq=False)
class NormalPopulation(Population):
    """The design's last column is the known part of the mean."""

    # Of all the rows, about their groups' means.
    row_count: float
    squares: float
    normal_priors: tuple[tuple[str, Normal], ...]

    @cached_property
    def _variance(self) -> float:
        """Of a typical group's mean, apart from any unknown factor."""
        return 1 / self.typical(self.groups.second)

    @cached_property
    def _sums(self) -> _Sums:
        mean, precision, design = self.groups
        x, y, count = design[:, :-1], mean - design[:, -1], design.shape[1] - 1
        weights = precision * self._variance * (1.0 if self.copies is None else self.copies)
        gram_root: Array = (
            np.linalg.qr(x * np.sqrt(weights)[:, None], mode="r") if count else np.eye(0)
        )
        lengths = np.sqrt(np.sum(gram_root**2, axis=0))
        if len(gram_root) < count or np.any(np.abs(np.diag(gram_root)) <= _COLLINEAR * lengths):
            raise DataError(
                f"the {mean.size:,} groups cannot tell {listed(self.declaration.coefficients)} "
                f"apart in {self.declaration.text}, since a column is a combination of the others. "
                "Remove a term, or add groups."
            )
        unwhiten = np.linalg.inv(gram_root)
        whitened, start, residual = x @ unwhiten, np.zeros(count), y
        for _ in range(2):  # The second pass takes out the rounding of the first.
            start = start + unwhiten @ ((weights * residual) @ whitened)
            residual = y - x @ start
        columns = [*whitened.T, residual]
        pairs = list(combinations_with_replacement(range(count + 1), 2))
        each = (columns[i] * columns[j] for i, j in pairs)
        terms = [x if self.copies is None else x * self.copies for x in each]
        variances, (counts, *sums) = condensed(
            1 / (precision * self._variance), [self.copies, *terms], COUNT_ORDER
        )
        products = np.empty((variances.size, count + 1, count + 1))
        for (i, j), total in zip(pairs, sums, strict=True):
            products[:, i, j] = products[:, j, i] = total
        return _Sums(variances, counts, products.reshape(variances.size, -1), start, unwhiten)

    def _log_spreads(self, at: At) -> tuple[Floats, Floats]:
        """Of τ, and of the rows' unknown factor."""
        shared = self.declaration.shared
        between, within = self.declaration.arguments[0].log(at), shared.log(at) if shared else 0.0
        return np.broadcast_arrays(between, within)  # type: ignore[return-value]

    def _least_squares(self, between: Floats, within: Floats) -> _Solved:
        sums, count = self._sums, self._sums.start.size
        log_ratio = 2 * (between - within) - np.log(self._variance)
        ratio = np.exp(log_ratio.clip(-_DWARFED, _DWARFED)).ravel()
        gram, widening = np.empty((ratio.size, (count + 1) ** 2)), np.empty(ratio.size)
        for k in blocks(ratio.size, _CELLS_AT_A_TIME // sums.variances.size + 1):
            own = ratio[k, None]
            gram[k] = (1 + own) / (sums.variances + own) @ sums.products
            widening[k] = np.log1p(own / sums.variances) @ sums.counts
        gram = gram.reshape(*between.shape, count + 1, count + 1)
        widening = widening.reshape(between.shape) + self.count * np.maximum(
            log_ratio - _DWARFED, 0
        )
        log_scale = np.logaddexp(2 * between, 2 * within + np.log(self._variance)) / 2
        inverse = _inverse_root(gram[..., :-1, :-1])
        scores = np.einsum("...ij,...j->...i", inverse, gram[..., :-1, -1])
        root = sums.unwhiten @ inverse.swapaxes(-1, -2)
        left = gram[..., -1, -1] - np.sum(scores**2, axis=-1)
        left = np.where(left > 1e-14 * gram[..., -1, -1], left, 0) * (
            self.groups.first.size > count
        )
        misfit = _times_exp(left, -2 * log_scale) + _times_exp(self.squares, -2 * within)
        volume = np.sum(
            np.log(np.abs(np.diagonal(inverse, 0, -2, -1) * np.diag(sums.unwhiten))), -1
        )
        volume = volume + count * (log_scale + LOG_TWO_PI / 2)
        log = volume - self.row_count * within - (widening + misfit) / 2
        size = (
            np.abs(volume)
            + self.row_count * np.abs(within)
            + widening
            + misfit * (4 + np.abs(log_scale))
        )
        return _Solved(
            log_scale, sums.start + np.einsum("...ij,...j->...i", root, scores), root, log, size
        )

    def _held(self, at: At, solved: _Solved) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """For the coefficients that have a normal prior or a value.

        Each is put in units of its prior's and its estimate's spreads together. The results are
        the logs of those units, the estimate's root, the prior's spreads, the inverse root of the
        covariance of the gaps between the two, and the gaps.
        """
        priors, names = dict(self.normal_priors), self.declaration.coefficients
        held = [k for k, x in enumerate(names) if x in priors or x in at]
        gaps = [
            (at[x].origin - solved.estimate[..., k]) + at[x].offset
            if (x := names[k]) in at
            else priors[x].mu - solved.estimate[..., k]
            for k in held
        ]
        log_prior = np.log([0.0 if names[k] in at else float(priors[names[k]].sigma) for k in held])
        root, log_scale = solved.root[..., held, :], solved.log_scale[..., None]
        log_unit = np.maximum(log_scale + np.log(np.sum(root**2, axis=-1)) / 2, log_prior)
        root, prior = root * np.exp(log_scale - log_unit)[..., None], np.exp(log_prior - log_unit)
        inverse = _inverse_root(
            root @ root.swapaxes(-1, -2) + np.eye(len(held)) * prior[..., None] ** 2
        )
        gap = np.stack(np.broadcast_arrays(*gaps), -1) * np.exp(np.minimum(-log_unit, 600))
        return log_unit, root, prior, inverse, gap.clip(-1e140, 1e140)

    def is_smooth_in(self, name: str) -> bool:
        """Unequal groups can give the spread several peaks, and a heavy-tailed prior the mean."""
        return name in self.declaration.rule.names

    def _holds_any(self, at: At) -> bool:
        return bool(self.normal_priors) or any(x in at for x in self.declaration.coefficients)

    def log(self, at: At, group: Indices, is_checked: bool) -> Estimate:
        solved = self._least_squares(*self._log_spreads(at))
        if not self._holds_any(at):
            return estimate(solved.log, solved.size)
        log_unit, _, _, inverse, gap = self._held(at, solved)
        misfit = np.sum(np.einsum("...ij,...j->...i", inverse, gap) ** 2, axis=-1)
        logs = np.log(np.diagonal(inverse, 0, -2, -1)) - log_unit - LOG_TWO_PI / 2
        size = solved.size + misfit * (4 + np.abs(solved.log_scale))
        return estimate(solved.log + np.sum(logs, axis=-1) - misfit / 2, size)

    def given(self, at: At) -> Shrunk:
        shape, middle = next(iter(at.values())).log.shape, np.log(self._unit)
        between, within = (np.broadcast_to(x, shape) for x in self._log_spreads(at))
        between = between.clip(middle - LARGEST_LOG, middle + LARGEST_LOG)
        within = (
            within.clip(middle - LARGEST_LOG, middle + LARGEST_LOG)
            if self.declaration.shared
            else within
        )
        solved = self._least_squares(between, within)
        centre, root = solved.estimate, solved.root * np.exp(solved.log_scale)[:, None, None]
        if self._holds_any(at):
            # Kalman's update, in Joseph's form, which keeps its digits under a narrow prior.
            _, own, prior, inverse, gap = self._held(at, solved)
            gain = root @ own.swapaxes(-1, -2) @ inverse.swapaxes(-1, -2) @ inverse
            centre = centre + np.einsum("kij,kj->ki", gain, gap)
            both = np.concatenate([root - gain @ own, gain * prior[:, None]], axis=-1)
            root = np.asarray(np.linalg.qr(both.swapaxes(-1, -2), mode="r")).swapaxes(-1, -2)
        rule = self.declaration.rule
        rule = rule.mean if isinstance(rule, NormalGammaPrior) else rule
        assert isinstance(rule, NormalPrior)
        free = sum(x not in at for x in self.declaration.coefficients)
        return Shrunk(
            rule, np.exp(2 * between), np.exp(2 * within), centre, root if free else root[..., :0]
        )

    @cached_property
    def _within(self) -> float:
        """A rough value of the rows' unknown factor, or 1 if there is none."""
        if not self.declaration.shared:
            return 1.0
        residual = self._sums.products[:, -1] @ (1 / self._sums.variances) / self._variance
        if self.squares > 0:
            return float(np.sqrt(self.squares / max(self.row_count - self.count, 1)))
        return float(np.sqrt(residual / self.count)) or 1.0

    @property
    def _unit(self) -> float:
        return float(self._within * np.sqrt(self._variance))

    @cached_property
    def spread(self) -> tuple[str, float, float] | None:
        if (name := self.declaration.arguments[0].name) is None:
            return None
        floor = self._within**2 / self.total(self.groups.second)
        floor = min([floor, *(float(x.sigma) ** 2 for _, x in self.normal_priors)])
        # A known mean smooths nothing.
        floor *= 1.0 if self.declaration.coefficients else 1e-20
        return name, 2 * self.declaration.arguments[0].power, float(np.log(floor))

    def width(self, at: At) -> Floats:
        shared, between = self.declaration.shared, np.exp(self._log_spreads(at)[0])
        return (
            np.full(between.shape, 0.4 / abs(shared.power))
            if shared and shared.name in at
            else between
        )

    def hints(self, name: str) -> Floats:
        names, between, shared = (
            self.declaration.coefficients,
            self.declaration.arguments[0],
            self.declaration.shared,
        )
        observed = np.sqrt(self._sums.products[:, -1].sum() / self.count + self._unit**2)
        if name in names:
            k, steps = names.index(name), np.array([-2.0, -1, 0, 1, 2])
            return np.asarray(
                self._sums.start[k] + steps * observed * np.abs(self._sums.unwhiten[k]).max()
            )[None]
        if shared and name == shared.name:
            return np.array([[self._within ** (1 / shared.power)]])
        return np.geomspace(self._unit / np.sqrt(self.count), 3 * observed, 8)[None] ** (
            1 / between.power
        )

    def estimates(self, groups: Groups) -> tuple[Floats, Floats]:
        return groups.first, groups.second

    def default(self) -> Default:
        between, shared = self.declaration.arguments[0], self.declaration.shared

        def log_density(at: At) -> Floats:
            log_ratio = 2 * np.subtract(*self._log_spreads(at)) - np.log(self._variance)
            logs = (at[x.name].log for x in (between, shared) if x and x.name)
            return np.asarray(-np.logaddexp(0, -log_ratio) * bool(between.name) - sum(logs))

        parts = [f"{Name(x)} flat" for x in self.declaration.coefficients]
        within = f"{self._variance:.6g}"
        if shared:
            parts.append(f"log({Name(str(shared.name))}) flat")
            within = f"{within}*{shared._replace(power=2 * shared.power)}"
        if between.name:
            parts.append(f"log({within} + {between._replace(power=2 * between.power)}) flat")
        has_enough = self.count >= len(self.declaration.coefficients) + 1
        return Default("; ".join(parts), log_density, has_enough)

    def log_jeffreys(self, at: At) -> Floats:
        """√Σ (τ / (vⱼ + τ²))², which is also the reference prior."""
        between, sums = self.declaration.arguments[0], self._sums
        log_ratio = 2 * between.log(at) - np.log(self._variance)
        ratio = np.exp(log_ratio.clip(-_DWARFED, _DWARFED))[..., None]
        log = np.log((ratio / (sums.variances + ratio)) ** 2 @ sums.counts) / 2
        return np.asarray(log + np.minimum(log_ratio + _DWARFED, 0) - at[str(between.name)].log)


def _inverse_root(matrices: Floats) -> Floats:
    """The inverse of each one's Cholesky factor."""
    if matrices.shape[-1] <= 1:
        return np.asarray(matrices**-0.5)
    return np.linalg.inv(np.linalg.cholesky(matrices))


def _times_exp(factor: Floats | float, log: Floats) -> Floats:
    """Held below overflow, where the density is 0 to any depth that is followed."""
    return np.asarray(np.exp(np.minimum(np.log(factor) + log, 600)))
