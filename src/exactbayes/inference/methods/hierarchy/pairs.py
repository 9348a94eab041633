"""Differences and ratios of two groups, which are independent only given the hyperparameters.

Every probability is found at each node of those, and then averaged. At a node, each group's
distribution function is tabulated by Fourier integration of its density, and read by quintic
Hermite interpolation. Integrals over a group use Gauss panels whose edges come from both groups.
The error in a probability is about 1e-8, and is absolute.
"""

from functools import cached_property, partial

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit, logit, ndtr, ndtri, owens_t

from exactbayes.distributions import Distribution
from exactbayes.errors import AccuracyError, ModelError, quote
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.tree import names_in
from exactbayes.inference.methods.hierarchy.compound import Members
from exactbayes.inference.methods.hierarchy.conditionals import Bells, Conditionals, Scale
from exactbayes.numerics.arrays import Array, Flags, Floats, Indices, blocks
from exactbayes.numerics.roots import solve_increasing

# A table has this many points, in t. The offset from the mode is width · a · sinh(t / a).
_POINTS, _STRETCH = 128, 5.0
# It ends at the first of these t where the density has fallen by the depth.
_TRIED, _DEPTH = np.r_[np.arange(3.0, 12, 0.5), np.arange(12.0, 100, 2)], 25.0
EDGES = np.linspace(0, _POINTS - 1, 11)
_PLACES, _WEIGHTS = legendre.leggauss(8)
BELLS_AT_A_TIME, _LINES_AT_A_TIME = 1 << 14, 1 << 8
# A quantile is found once its probability is this close.
_CLOSE = 2e-10
_FARTHEST = 690.0
_LEAST_TAIL = 1e-7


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


def on_panels(edges: Floats) -> tuple[Floats, Floats]:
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


class Pairs:
    """`name` is the parameter, or a formula of it."""

    def __init__(self, nodes: Conditionals, parameter: str, name: str) -> None:
        self._nodes, self._parameter, self._name = nodes, parameter, name

    @cached_property
    def _scale(self) -> Scale:
        """How what is compared follows from the variable that is tabulated."""
        if self._name == (own := self._parameter):
            return self._nodes.scale
        u = np.array([-30.0, -1.3, 0.4, 2.1, 9.0])
        values: dict[Scale, Floats] = {"identity": u, "log": np.exp(u), "logit": expit(u)}
        if names_in(formula := parse_formula(self._name)) == (own,):
            found = evaluate(formula, {own: values[self._nodes.scale]})
            for scale, x in values.items():
                if np.allclose(found, x, 1e-9, 0):
                    return scale
        raise ModelError(
            f"the groups of a hierarchical posterior are compared in {quote(own)}, or in its odds, "
            f"log or exponential, not in {quote(self._name)}. Compare joint draws, from sample()."
        )

    def _tables(self, arms: Indices, nodes: Indices) -> _Tables:
        """For each node in turn, every arm."""
        return _Tables(self._nodes.bells(np.tile(arms, nodes.size), nodes.repeat(arms.size)))

    def _value(self, u: Floats) -> tuple[Floats, Floats]:
        """The parameter, and its slope."""
        if self._scale == "identity":
            return u, np.ones(u.shape)
        x = np.exp(np.minimum(u, _FARTHEST)) if self._scale == "log" else expit(u)
        return x, x if self._scale == "log" else x * expit(-u)

    def _moved(self, u: Floats, factor: Floats, shift: Floats) -> Floats:
        """The place of factor · value + shift."""
        if self._scale == "identity":
            return factor * u + shift
        x = np.maximum(factor * self._value(u)[0] + shift, 0)
        moved = np.log(x) if self._scale == "log" else logit(np.minimum(x, 1))
        is_exact = (shift == 0) & ((factor == 1) | (u < -40) | (self._scale == "log"))
        return np.where(is_exact, u + np.log(factor), moved)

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
        if self._nodes.are_normal and self._scale == "identity":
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
            own = tables.at(y, EDGES)
            theirs = self._moved(tables.at(x, EDGES), 1 / factor, -shift)
            edges = np.fmin(np.fmax(np.hstack([own, theirs, 0 * factor]), own[:, :1]), own[:, -1:])
            u, widths = on_panels(np.sort(edges, axis=1))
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
        size = BELLS_AT_A_TIME // (2 * self._nodes.weights.size) + 1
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

    def _values(self, tables: _Tables) -> Floats:
        return self._value(tables.at(np.arange(tables.mode.size), np.arange(float(_POINTS))))[0]

    def difference_variance(self, pair: Indices) -> float:
        tables = self._at_every_node(pair)
        mean = np.sum(tables.mass * (x := self._values(tables)), axis=1)
        within = np.sum(tables.mass * (x - mean[:, None]) ** 2, axis=1).reshape(-1, 2).sum(axis=1)
        gaps, weights = mean[::2] - mean[1::2], self._nodes.weights
        return float(weights @ (within + (gaps - weights @ gaps) ** 2))

    def difference_draws(self, pair: Indices, count: int, rng: np.random.Generator) -> Floats:
        given, weights = self._nodes.given, self._nodes.weights
        node = rng.choice(weights.size, (count, 1), p=weights)
        return np.asarray(np.subtract(*given.draw(self._nodes.groups.take(pair), node, rng).T))

    def _quantiles(self, tables: _Tables, pair: Indices, ratio: Array, p: Floats) -> Floats:
        """Newton's method on the normal score, in s, where the quantile is centre + unit · sinh(s).

        For a ratio of positive arms that is its log.
        """
        in_logs, weights = ratio & (self._scale != "identity"), self._nodes.weights
        x = self._values(tables)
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


class Difference(Members):
    """One distribution. `marginals` are those of the two groups."""

    def __init__(self, pairs: Pairs, pair: Indices, marginals: Distribution, label: str) -> None:
        self._pairs, self._pair, self._marginals, self.label = pairs, pair[None], marginals, label
        low, high = marginals.support()
        self.support = low[0] - high[1], high[0] - low[1]

    def _below(self, x: Floats) -> Floats:
        return np.asarray(self._pairs.below(self._pair, False, x.clip(-1e100, 1e100))[:, 0])

    def log_density(self, member: Indices, x: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(self._below(x)[1], 0)))

    def tail(self, upper: bool, member: Indices, x: Floats) -> Floats:
        below = self._below(x)[0].clip(0, 1)
        return np.asarray(1 - below if upper else below)

    def quantile(self, upper: Flags, member: Indices, p: Floats) -> Floats:
        if p.min() < _LEAST_TAIL:
            raise AccuracyError(
                f"the distribution of {self.label} is followed to tails of {_LEAST_TAIL:g}. Ask "
                "for a less extreme quantile, or use joint draws from sample()."
            )
        below = np.where(upper, 1 - p, p)
        return np.asarray(self._pairs.quantiles(self._pair, np.zeros(p.size, bool), below)[0])

    def moments(self, member: Indices) -> tuple[Floats, Floats]:
        mean, sd = np.subtract(*self._marginals.mean()), self._marginals.standard_deviation().sum()
        sd = np.sqrt(self._pairs.difference_variance(self._pair[0])) if np.isfinite(sd) else sd
        return np.full(member.size, mean), np.full(member.size, sd)

    def draw(self, member: Indices, rng: np.random.Generator) -> Floats:
        return self._pairs.difference_draws(self._pair[0], member.size, rng)
