"""A distribution function made of panels and tail models, with its inverse and moments."""

from math import comb

import numpy as np
from numpy.polynomial import legendre

from exactbayes.integration.adaptive import DEGREE, INTEGRATE, NODES, TO_POWERS, TO_SERIES, WEIGHTS
from exactbayes.integration.densities.half_lines import TailModel
from exactbayes.integration.densities.panels import Panels, Spans, precise_sums_beside
from exactbayes.numerics.arrays import Array, choose, mend
from exactbayes.numerics.roots import LAST_STEP, solve_increasing

_TO_CUMULATIVE = TO_SERIES @ INTEGRATE @ legendre.legvander(NODES, DEGREE + 1).T


class Pieces:
    """The pieces are in order and their masses sum to 1. `total` is what they summed to before."""

    def __init__(
        self, panels: Panels, tail_models: list[TailModel], rounding: Array | float = 0.0
    ) -> None:
        values = panels.values.copy()
        mass = np.maximum(values @ WEIGHTS, 0)
        # An unresolved polynomial may dip below 0, so spread such a panel's mass evenly.
        unresolved = panels.error > 1e-3 * mass
        values[unresolved] = mass[unresolved, None] / 2
        tail_model_spans = np.array(
            [
                [*sorted((tail_model.edge, tail_model.end)), tail_model.anchor]
                for tail_model in tail_models
            ]
        ).T
        spans = Spans(*map(np.concatenate, zip(panels.spans, tail_model_spans, strict=True)))
        order = np.argsort(spans.low)

        def with_tail_models(of_panels: Array, of_tail_models: Array) -> Array:
            return np.concatenate([of_panels, of_tail_models])[order]

        self.total = mass.sum() + sum(tail_model.mass for tail_model in tail_models)
        self.spans = spans.take(order)
        self.tail_models = [
            tail_model._replace(mass=tail_model.mass / self.total) for tail_model in tail_models
        ]
        self.mass = (
            with_tail_models(mass, [tail_model.mass for tail_model in tail_models]) / self.total
        )
        self.errors = (
            with_tail_models(
                panels.error + rounding, [tail_model.error for tail_model in tail_models]
            )
            / self.total
        )
        self.exponent = with_tail_models(
            0 * mass, [tail_model.exponent for tail_model in tail_models]
        )
        self.edge = with_tail_models(0 * mass, [tail_model.edge for tail_model in tail_models])
        self.values = (
            with_tail_models(values, np.zeros((len(tail_models), DEGREE + 1))) / self.total
        )
        self.before, self.after = precise_sums_beside(self.mass)
        self._powers = np.ascontiguousarray((self.values @ TO_SERIES @ INTEGRATE @ TO_POWERS).T)
        # The share of each piece's mass that lies left of each node, after the piece's number.
        shares = np.nan_to_num(self.values @ _TO_CUMULATIVE / self.mass[:, None]).clip(0, 1)
        shares[:, 0], shares[:, -1] = 0, 1
        self._guide = np.maximum.accumulate((2 * np.arange(order.size)[:, None] + shares).ravel())
        self._guide_nodes = np.tile(NODES, order.size)

    def _cumulative(self, s: Array, piece: Array) -> tuple[Array, Array]:
        """The mass left of s within a panel, and its derivative."""
        value, slope = self._powers[-1].take(piece), np.zeros(np.shape(piece))
        for coefficients in self._powers[-2::-1]:
            slope *= s
            slope += value
            value *= s
            value += coefficients.take(piece)
        return value, slope

    def piece_at(self, x: Array) -> Array:
        return np.maximum(np.searchsorted(self.spans.low, x, "right") - 1, 0)

    def _tail_model_log_share(self, x: Array, piece: Array) -> Array:
        """The log of the share of a tail model's mass that lies between x and its end."""
        anchor = self.spans.anchor[piece]
        distances = np.log(np.abs(x - anchor)) - np.log(np.abs(self.edge[piece] - anchor))
        return np.minimum(self.exponent[piece] * distances, 0)

    def tail(self, upper: bool, x: Array) -> Array:
        def in_panel(x: Array, piece: Array) -> Array:
            left = self._cumulative(self.spans.take(piece).position(x), piece)[0]
            return np.clip(self.mass[piece] - left if upper else left, 0, self.mass[piece])

        def in_tail_model(x: Array, piece: Array) -> Array:
            log_share = self._tail_model_log_share(x, piece)
            toward_end = (self.edge[piece] == self.spans.low[piece]) == upper
            return self.mass[piece] * np.where(toward_end, np.exp(log_share), -np.expm1(log_share))

        x = np.clip(x, self.spans.low[0], self.spans.high[-1])
        piece = self.piece_at(x)
        within = choose(self.exponent[piece] == 0, in_panel, in_tail_model, x, piece)
        return np.minimum((self.after if upper else self.before)[piece] + within, 1)

    def log_density(self, x: Array) -> Array:
        def in_panel(x: Array, piece: Array) -> Array:
            spans = self.spans.take(piece)
            slope = self._cumulative(spans.position(x), piece)[1]
            return np.log(np.maximum(slope, 0)) - np.log(spans.stretch(x))

        def in_tail_model(x: Array, piece: Array) -> Array:
            anchor, exponent = self.spans.anchor[piece], self.exponent[piece]
            reach = np.log(np.abs(self.edge[piece] - anchor))
            power = np.where(
                np.abs(exponent - 1) < 1e-3,
                0.0,
                (exponent - 1) * (np.log(np.abs(x - anchor)) - reach),
            )
            level = np.log(self.mass[piece] * np.abs(exponent)) - reach
            return np.where(level > -np.inf, level + power, -np.inf)

        piece = self.piece_at(x)
        return choose(self.exponent[piece] == 0, in_panel, in_tail_model, x, piece)

    def quantile(self, upper: Array, p: Array) -> Array:
        """For one-dimensional arrays, with p above 0."""
        last = self.mass.size - 1
        from_right = last + 1 - np.searchsorted(self.after[::-1], p)
        piece = np.where(upper, from_right, np.searchsorted(self.before, p) - 1).clip(0, last)
        mass = self.mass[piece]
        within = np.minimum(p - np.where(upper, self.after[piece], self.before[piece]), mass)

        def in_panel(piece: Array, upper: Array, within: Array, mass: Array) -> Array:
            left = np.where(upper, mass - within, within)
            s = start = np.interp(2 * piece + left / mass, self._guide, self._guide_nodes)
            # From so good a start, plain Newton steps nearly always settle, at half the cost.
            for _ in range(3):
                step = np.divide(*mismatch(s, piece, left))
                s = (s - step).clip(-1, 1)
            s = mend(s, ~(np.abs(step) < LAST_STEP), with_safeguards, start, piece, left)
            return self.spans.take(piece).points(s)

        def with_safeguards(start: Array, piece: Array, left: Array) -> Array:
            s = solve_increasing(mismatch, start, np.ones(()), piece, left, bounds=(-1.0, 1.0))
            return s.clip(-1, 1)

        def mismatch(s: Array, piece: Array, left: Array) -> tuple[Array, Array]:
            value, slope = self._cumulative(s, piece)
            return value - left, slope

        def in_tail_model(piece: Array, upper: Array, within: Array, mass: Array) -> Array:
            anchor, edge = self.spans.anchor[piece], self.edge[piece]
            share = np.where((edge == self.spans.low[piece]) == upper, within, mass - within) / mass
            log_distance = np.log(np.abs(edge - anchor)) + np.log(share) / self.exponent[piece]
            return anchor + np.copysign(np.exp(log_distance), edge - anchor)

        return choose(
            self.exponent[piece] == 0, in_panel, in_tail_model, piece, upper, within, mass
        )

    def nodes(self) -> Array:
        """Sorted points that follow every feature of the density."""
        empty = [
            (tail_model.edge + tail_model.end) / 2
            for tail_model in self.tail_models
            if tail_model.mass == 0
        ]
        x = np.unique(np.append(self.spans.take(self.exponent == 0).nodes(), empty))
        return x[np.isfinite(x)]

    def moment(self, order: int, centre: float, scale: float) -> tuple[float, float]:
        """E ((X − centre) / scale)^order, and its estimated error."""
        panel = self.exponent == 0
        spans = self.spans.take(panel)
        z = ((spans.low - centre + spans.offsets(NODES[:, None])) / scale).T
        terms, errors = self.values[panel] * WEIGHTS, self.errors[panel]
        for _ in range(order):  # one factor at a time, since z² alone may overflow
            terms, errors = terms * z, errors * np.abs(z).max(axis=1)
        total, error = terms.sum(), errors.sum()
        for tail_model in self.tail_models:
            reach = (tail_model.edge - tail_model.anchor) / scale
            if np.isinf(tail_model.end) and tail_model.last_exponent + order >= -1e-9 - min(
                tail_model.exponent_error, 1e-3
            ):
                total += np.sign(reach) ** order * np.inf
                continue
            for power in range(order + 1 if tail_model.mass else 0):
                rate = tail_model.exponent + power
                size = (
                    np.exp(np.log(tail_model.mass) + power * np.log(abs(reach)))
                    * np.sign(reach) ** power
                )
                term = (
                    comb(order, power)
                    * ((tail_model.anchor - centre) / scale) ** (order - power)
                    * size
                )
                total += term * tail_model.exponent / rate
                doubt = (
                    tail_model.exponent_error / abs(rate)
                    if rate * tail_model.exponent > 0
                    else np.inf
                )
                error += abs(term * tail_model.exponent / rate) * min(doubt, 1e3)
        return float(total), float(error)

    def entropy(self) -> float:
        panel = self.exponent == 0
        spans, values = self.spans.take(panel), self.values[panel]
        log_density = (
            np.log(values) - np.log(spans.stretch(spans.low))[:, None] - spans.log_widening()
        )
        total = np.where(values > 0, values * WEIGHTS * log_density, 0).sum()
        for tail_model in self.tail_models:
            if tail_model.mass > 0:
                at_edge = np.log(tail_model.mass) + np.log(
                    abs(tail_model.exponent) / abs(tail_model.edge - tail_model.anchor)
                )
                total += tail_model.mass * (at_edge - 1 + 1 / tail_model.exponent)
        return -float(total)
