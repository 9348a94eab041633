"""Arms of a hierarchical posterior, which are independent only given the hyperparameters.

Every probability is found at each node of those, and then averaged. At a node, each arm's
distribution function is tabulated by Fourier integration of its density, and read by quintic
Hermite interpolation. Integrals over an arm use Gauss panels whose edges come from all of the arms
involved. The error in a probability is about 1e-8, and is absolute.
"""

from functools import cached_property, partial

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit, logit, ndtr, ndtri, owens_t

from exactbayes.decisions.margins import Margin
from exactbayes.decisions.others import log_of_others
from exactbayes.errors import ModelError, quote
from exactbayes.inference.methods.base import Solution
from exactbayes.inference.methods.hierarchy.conditionals import Bells, Conditionals
from exactbayes.inference.methods.hierarchy.method import Hierarchic
from exactbayes.numerics.arrays import Array, Floats, Indices, blocks
from exactbayes.numerics.roots import solve_increasing

# A table has this many points, in t. The offset from the mode is width · a · sinh(t / a).
_POINTS, _STRETCH = 128, 5.0
# It ends at the first of these t where the density has fallen by the depth.
_TRIED, _DEPTH = np.r_[np.arange(3.0, 12, 0.5), np.arange(12.0, 100, 2)], 25.0
_EDGES = np.linspace(0, _POINTS - 1, 11)
_PLACES, _WEIGHTS = legendre.leggauss(8)
_BELLS_AT_A_TIME, _LINES_AT_A_TIME = 1 << 14, 1 << 8
# A quantile is found once its probability is this close.
_CLOSE = 2e-10
_FARTHEST = 690.0


class _Tables:
    def __init__(self, bells: Bells) -> None:
        self.mode, self.width, self._unit = bells.mode, bells.width, _STRETCH * bells.width
        top = bells.log(np.zeros((self.mode.size, 1)))

        def log(t: Floats) -> Floats:
            return np.asarray(
                bells.log(self._unit[:, None] * np.sinh(t)) - top + np.log(np.cosh(t))
            )

        def end(t: Floats) -> Floats:
            is_beyond = ~(log(t) > -_DEPTH)
            return np.asarray(t[np.where(is_beyond.any(axis=1), is_beyond.argmax(axis=1), -1)])

        self._start = end(-_TRIED / _STRETCH)
        self._step = (end(_TRIED / _STRETCH) - self._start) / (_POINTS - 1)
        steps = np.arange(_POINTS)
        mass = np.exp(log(self._start[:, None] + self._step[:, None] * steps))
        self.mass = mass = mass / mass.sum(axis=1, keepdims=True)
        series, frequency = np.fft.rfft(mass), 2j * np.pi * np.fft.rfftfreq(_POINTS)
        below = np.fft.irfft(series * np.r_[0, 1 / frequency[1:]]) + steps / _POINTS
        self._values = np.array(
            [below - below[:, :1], mass, np.fft.irfft(series * frequency)]
        ).reshape(3, -1)

    def at(self, k: Indices, place: Floats) -> Floats:
        """The values at these places in each table."""
        return np.asarray(
            self.mode[k, None]
            + self._unit[k, None] * np.sinh(self._start[k, None] + self._step[k, None] * place)
        )

    def read(self, k: Indices, u: Floats) -> tuple[Floats, Floats]:
        """The distribution function and the density, for a row of values in each table."""
        score, step = (u - self.mode[k, None]) / self._unit[k, None], self._step[k, None]
        place = (np.arcsinh(score) - self._start[k, None]) / step
        inside = place.clip(0, _POINTS - 1)
        cell = np.minimum(inside.astype(np.intp), _POINTS - 2)
        s, cell = inside - cell, cell + _POINTS * k[:, None]
        (f, g, h), (f1, g1, h1) = self._values[:, cell], self._values[:, cell + 1]
        a, b, c = f1 - f - g - h / 2, g1 - g - h, h1 - h
        c3, c4, c5 = 10 * a - 4 * b + c / 2, 7 * b - 15 * a - c, 6 * a - 3 * b + c / 2
        below = f + s * (g + s * (h / 2 + s * (c3 + s * (c4 + s * c5))))
        density = g + s * (h + s * (3 * c3 + s * (4 * c4 + 5 * s * c5)))
        density /= step * self._unit[k, None] * np.sqrt(1 + score * score)
        return np.where(place > inside, 1, below.clip(0, 1)), np.where(place == inside, density, 0)


def _on_panels(edges: Floats) -> tuple[Floats, Floats]:
    half = np.diff(edges)[..., None] / 2
    places, weights = edges[..., :-1, None] + half * (_PLACES + 1), half * _WEIGHTS
    return places.reshape(*edges.shape[:-1], -1), weights.reshape(*edges.shape[:-1], -1)


def _of_normals(tables: _Tables, first: Indices, ratio: Array, at: Floats) -> Floats:
    """`_below` at each node, in closed form. A ratio's has Owen's T function (Hinkley, 1969)."""
    x, y, sx, sy = (
        tables.mode[first],
        tables.mode[first + 1],
        tables.width[first],
        tables.width[first + 1],
    )
    factor = np.where(ratio, at, 1)
    spread = np.hypot(sx, factor * sy)
    h, k = (factor * y - x + np.where(ratio, 0, at)) / spread + 1e-150, y / sy + 1e-150
    normal = np.exp(-h * h / 2) / (np.sqrt(2 * np.pi) * spread)
    # Y given that X = at · Y has this mean, in units of its own standard deviation.
    m, turned = (k * spread - factor * sy * h) / sx, (h * spread - factor * sy * k) / sx
    of_ratio = 2 * (owens_t(h, -m / h) + owens_t(k, -turned / k)) + (h * k > 0)
    folded = m * (2 * ndtr(m) - 1) + np.sqrt(2 / np.pi) * np.exp(-m * m / 2)
    return np.where(ratio, [of_ratio, normal * folded * sx * sy / spread], [ndtr(h), normal])


class Dependent:
    def __init__(self, solution: Solution, name: str) -> None:
        assert isinstance(solution, Hierarchic)
        if name != (own := solution.component_names()[0]):
            raise ModelError(
                f"the groups of a hierarchical posterior are compared in {quote(own)}, not in "
                f"{quote(name)}. For anything else, compare joint draws from sample()."
            )
        self._solution = solution

    @cached_property
    def _nodes(self) -> Conditionals:
        return self._solution.conditionals()

    def _tables(self, arms: Indices, nodes: Indices) -> _Tables:
        """For each node in turn, every arm."""
        return _Tables(self._nodes.bells(np.tile(arms, nodes.size), nodes.repeat(arms.size)))

    def _value(self, u: Floats) -> tuple[Floats, Floats]:
        """The parameter, and its slope."""
        if self._nodes.scale == "identity":
            return u, np.ones(u.shape)
        x = np.exp(np.minimum(u, _FARTHEST)) if self._nodes.scale == "log" else expit(u)
        return x, x if self._nodes.scale == "log" else x * expit(-u)

    def _moved(self, u: Floats, factor: Floats, shift: Floats) -> Floats:
        """The place of factor · value + shift."""
        if self._nodes.scale == "identity":
            return factor * u + shift
        x = np.maximum(factor * self._value(u)[0] + shift, 0)
        moved = np.log(x) if self._nodes.scale == "log" else logit(np.minimum(x, 1))
        is_exact = (shift == 0) & ((factor == 1) | (u < -40) | (self._nodes.scale == "log"))
        return np.where(is_exact, u + np.log(factor), moved)

    def best_and_loss(self, rows: Indices, top: Indices, higher: bool) -> tuple[Floats, Floats]:
        """P(best) for each of `rows`, an experiment to a line, and the loss of the arm at `top`."""
        best, loss, count = np.zeros(rows.shape), np.zeros(len(rows)), rows.shape[1]
        weights, sign = self._nodes.weights, 1 if higher else -1
        for line, arms in enumerate(rows):
            for block in blocks(weights.size, _BELLS_AT_A_TIME // count + 1):
                tables = self._tables(arms, np.arange(weights.size)[block])
                marks = sign * tables.at(np.arange(tables.mode.size), _EDGES)[:, ::sign]
                # Rounding each mark to its own arm's scale lets arms that are alike share edges.
                step = 2 ** np.floor(np.log2(np.gradient(marks, axis=1)))
                marks[:, 1:-1] = (np.round(marks / step) * step)[:, 1:-1]
                for node, weight in enumerate(weights[block]):
                    own = node * count + np.arange(count)
                    ends = marks[own[top[line]], 0], marks[own, -1].max()
                    kept = np.flatnonzero(marks[own, -1] > ends[0])
                    inner = marks[own[kept], 1:-1] if count > 8 else marks[own[kept]]
                    u, widths = _on_panels(np.unique(np.append(inner, ends).clip(*ends)))
                    below, density = tables.read(own[kept], sign * u[None])
                    worse = np.maximum(below if higher else 1 - below, 1e-300)
                    others = log_of_others(worse[None], 1 - worse[None])[0]
                    best[line, kept] += weight * (density * np.exp(others)) @ widths
                    leader = np.searchsorted(kept, top[line])
                    regret = -worse[leader] * np.expm1(others[leader]) * self._value(sign * u)[1]
                    loss[line] += weight * regret @ widths
        return best / best.sum(axis=1, keepdims=True), loss

    def _below(
        self, tables: _Tables, pair: Indices, ratio: Array, at: Floats
    ) -> tuple[Floats, Floats]:
        """P(X − Y ≤ at), or of X / Y where `ratio`, and its density. Each entry is one of the pairs
        that `tables` has at every node.
        """
        weights = self._nodes.weights
        first = (
            np.arange(weights.size) * (tables.mode.size // weights.size) + 2 * pair[:, None]
        ).ravel()
        ratio, at = ratio.repeat(weights.size)[:, None], at.repeat(weights.size)[:, None]
        if self._nodes.are_normal:
            below, density = (
                _of_normals(tables, first, ratio[:, 0], at[:, 0]).reshape(2, -1, weights.size)
                @ weights
            )
            return below, density
        # The integral is over the arm that a positive amount is added to, which has no corner at 0.
        is_swapped = (~ratio & (at < 0))[:, 0]
        factors, shifts = np.where(ratio, at, 1), np.where(ratio, 0, np.abs(at))
        found = np.empty((2, first.size))
        for k in blocks(first.size, _LINES_AT_A_TIME):
            x, y, factor, shift = (
                first[k] + is_swapped[k],
                first[k] + ~is_swapped[k],
                factors[k],
                shifts[k],
            )
            own = tables.at(y, _EDGES)
            theirs = self._moved(tables.at(x, _EDGES), 1 / factor, -shift)
            edges = np.fmin(np.fmax(np.hstack([own, theirs, 0 * factor]), own[:, :1]), own[:, -1:])
            u, widths = _on_panels(np.sort(edges, axis=1))
            mass, moved = tables.read(y, u)[1] * widths, self._moved(u, factor, shift)
            below, density = tables.read(x, moved)
            value = np.where(ratio[k], self._value(u)[0], 1)
            density = np.nan_to_num(density * np.abs(value) / self._value(moved)[1], posinf=0)
            terms = np.array([np.where(value < 0, 1 - below, below), density])
            found[:, k] = np.einsum("tlp,lp->tl", terms, mass) / mass.sum(axis=1)
        found[0, is_swapped] = 1 - found[0, is_swapped]
        below, density = found.reshape(2, -1, weights.size) @ weights
        return below, density

    def _of_pairs(self, pairs: Indices) -> list[tuple[slice, Indices]]:
        size = _BELLS_AT_A_TIME // (2 * self._nodes.weights.size) + 1
        return [(k, pairs[k].ravel()) for k in blocks(len(pairs), size) if len(pairs)]

    def _at_every_node(self, arms: Indices) -> _Tables:
        return self._tables(arms, np.arange(self._nodes.weights.size))

    def below(self, pairs: Indices, ratio: bool, at: Floats) -> Floats:
        """For each pair and each of `at`, the probability below it, and then the density."""
        found = np.empty((2, len(pairs), at.size))
        for k, arms in self._of_pairs(pairs):
            pair = np.arange(arms.size // 2).repeat(at.size)
            values = self._below(
                self._at_every_node(arms), pair, np.full(pair.size, ratio), np.resize(at, pair.size)
            )
            found[:, k] = np.reshape(values, (2, -1, at.size))
        return found

    def quantiles(self, pairs: Indices, ratio: Array, p: Floats) -> Floats:
        """For each pair, those at `p` of its difference, or of its ratio where `ratio`."""
        found = np.empty((len(pairs), p.size))
        for k, arms in self._of_pairs(pairs):
            pair = np.arange(arms.size // 2).repeat(p.size)
            solve = partial(self._quantiles, self._at_every_node(arms), pair)
            found[k] = solve(np.resize(ratio, pair.size), np.resize(p, pair.size)).reshape(
                -1, p.size
            )
        return found

    def _quantiles(self, tables: _Tables, pair: Indices, ratio: Array, p: Floats) -> Floats:
        """Newton's method on the normal score, in s, where the quantile is centre + unit · sinh(s).

        For a ratio of positive arms that is its log.
        """
        in_logs, weights = ratio & (self._nodes.scale != "identity"), self._nodes.weights
        x = self._value(tables.at(np.arange(tables.mode.size), np.arange(float(_POINTS))))[0]
        gap, spread, level = np.empty((3, 2, pair.size))
        for k, values in enumerate((x, np.log(np.maximum(x, 1e-300)))):
            mean = np.sum(tables.mass * values, axis=1)
            variance = np.sum(tables.mass * (values - mean[:, None]) ** 2, axis=1)
            mean, variance = (y.reshape(weights.size, -1, 2)[:, pair] for y in (mean, variance))
            gap[k], level[k] = (
                weights @ (gaps := mean[..., 0] - mean[..., 1]),
                weights @ mean[..., 1],
            )
            spread[k] = np.sqrt(weights @ (variance.sum(axis=-1) + (gaps - gap[k]) ** 2))
        size = np.where(ratio, np.hypot(level[0], spread[0]), 1)
        centre = np.where(in_logs, gap[1], np.where(ratio, 1 + gap[0] * level[0] / size**2, gap[0]))
        unit = 4 * np.where(in_logs, spread[1], spread[0] / size)

        def value(s: Floats, k: Indices) -> tuple[Floats, Floats]:
            v, slope = centre[k] + unit[k] * np.sinh(s), unit[k] * np.cosh(s)
            at = np.where(in_logs[k], np.exp(v.clip(-_FARTHEST, _FARTHEST)), v)
            return at, slope * np.where(in_logs[k], at, 1)

        def mismatch(s: Floats, k: Indices) -> tuple[Floats, Floats]:
            at, stretch = value(s, k)
            below, density = self._below(tables, pair[k], ratio[k], at)
            score = ndtri(below.clip(0, 1))
            slope = density * stretch * np.exp(score * score / 2) * np.sqrt(2 * np.pi)
            is_beyond = (
                in_logs[k] & (np.abs(np.log(at)) > _FARTHEST - 1) & ((below < p[k]) == (at > 1))
            )
            is_found = is_beyond | (np.abs(below - p[k]) < _CLOSE)
            # At a pole, the density could pass off a large gap as a small step.
            slope = np.where((slope > 0) & (slope < 100), slope, np.nan)
            return np.where(is_found, 0, score - ndtri(p[k])), np.where(is_found, 1, slope)

        every = np.arange(pair.size)
        at = value(
            solve_increasing(
                mismatch, np.arcsinh(ndtri(p) / 4), np.full((), 30.0), every, bounds=(-40.0, 40.0)
            ),
            every,
        )[0]
        return np.where(
            in_logs & (np.abs(np.log(at)) > _FARTHEST - 1), np.where(at > 1, np.inf, 0), at
        )

    def contrasts(
        self, pairs: Indices, margin: Margin, higher: bool, tail: float, in_logs: bool
    ) -> Floats:
        """The columns of `estimates.contrasts`."""
        below = self.below(pairs, margin.is_relative, np.array([margin.threshold(higher)]))[0].clip(
            0, 1
        )
        ratio = np.arange(3 if in_logs else 6) >= 3
        ends = self.quantiles(pairs, ratio, np.resize([tail, 1 - tail, 0.5], ratio.size)) - ratio
        return np.hstack(
            [1 - below if higher else below, ends, *([np.expm1(ends)] if in_logs else [])]
        )
