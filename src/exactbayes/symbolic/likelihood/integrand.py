"""A density and its scores on half-lines from anchors, for many parameter values at once.

The anchors are the ends of the support and the zeros of the parts that are linear in x. Each such
part is evaluated from its own zero, so x − mu keeps its digits however close x is to mu.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.formulas.derivatives import ZERO, derivative, log_derivative
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import ON_FLOATS
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.log_evaluation import EPSILON, evaluate_in_logs
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Name, names_in, walk
from exactbayes.numerics.arrays import Array
from exactbayes.symbolic.likelihood.probes import Points, ends_at


def _polygamma(order: Any, x: Any) -> Any:
    return special.psi(x) if np.all(order == 0) else special.polygamma(order, x)


_FUNCTIONS = {**ON_FLOATS, "polygamma": _polygamma}


class HalfLines(NamedTuple):
    # Which set of parameter values each belongs to.
    owner: Array
    anchor: Array
    direction: Array
    length: Array


def _is_linear(node: Expression, x: str) -> bool:
    return linear_terms(node, set(names_in(node)) - {x}) is not None


class Integrand:
    def __init__(self, likelihood: Likelihood, scored: tuple[str, ...]) -> None:
        self.likelihood = likelihood
        self._lines: list[Expression] = []
        self._parts = set(walk(likelihood.density))
        self._density = self._anchored(likelihood.density)
        self._log_density = LogWriter((), (), wide=False).log(self._density)
        self._lines_in_density = len(self._lines)
        self.scores = [self._anchored(log_derivative(likelihood.density, x)) for x in scored]
        self._slopes = [derivative(line, likelihood.variable) for line in self._lines]

    def _anchored(self, node: Expression) -> Expression:
        """Each linear part becomes its value at the anchor plus its change along the half-line."""
        x = self.likelihood.variable
        if x not in names_in(node):
            return node
        # A score's other linear parts stay as they are, since their slopes may cancel in floats.
        if isinstance(node, Apply) and not (node in self._parts and _is_linear(node, x)):
            operands = node.operands
            if node.operator in (*COMPARISONS, "min", "max"):
                self._parts.add(gap := Apply("-", (operands[0], operands[-1])))
                if node.operator in COMPARISONS:
                    operands = (gap, ZERO)
                else:
                    self._anchored(gap)
            return Apply(node.operator, tuple(map(self._anchored, operands)))
        if node not in self._lines:
            self._lines.append(node)
        index = self._lines.index(node)
        return Apply("+", (Name(f"`start {index}"), Name(f"`change {index}")))

    def lines(self, at: Points) -> list[tuple[Array, Array]]:
        """The intercept and slope of each linear part."""
        origin = {**at, self.likelihood.variable: np.float64(0)}
        pairs = zip(self._lines, self._slopes, strict=True)
        return [(evaluate(line, origin), evaluate(slope, origin)) for line, slope in pairs]

    def anchors(self, at: Points, count: int) -> Array:
        """A sorted row for each set of values. The first and last columns are the ends."""
        lower, upper = (np.broadcast_to(end, count) for end in ends_at(self.likelihood, at))
        lines = self.lines(at)[: self._lines_in_density] or [(np.zeros(count), np.ones(count))]
        zeros = [np.clip(np.nan_to_num(-a / b, posinf=0, neginf=0), lower, upper) for a, b in lines]
        anchors = np.sort(np.column_stack([lower, upper, *zeros]), axis=1)
        return np.round(anchors) if self.likelihood.integers else anchors

    def along(
        self, at: Points, anchor: Array, step: Array, precise: bool, scored: bool = True
    ) -> tuple[Array, list[Array]]:
        """log f and the scores at anchor + step. Where f is undefined, it counts as 0."""
        values = self._values(at, anchor, step)
        formulas = self.scores if scored else []
        if precise:
            _, sign, log, bulk = evaluate_in_logs(self._density, values)
            log = np.where((sign > 0) & (EPSILON * bulk < 1e-3 * (1 + np.abs(log))), log, np.nan)
            scores = [evaluate_in_logs(score, values).value for score in formulas]
        else:
            log = evaluate(self._log_density, values, _FUNCTIONS)
            scores = [evaluate(score, values, _FUNCTIONS) for score in formulas]
        return np.broadcast_to(np.where(log < np.inf, log, -np.inf), step.shape), scores

    def negative(self, at: Points, anchor: Array, step: Array) -> Array:
        result = evaluate_in_logs(self._density, self._values(at, anchor, step))
        return np.broadcast_to((result.sign < 0) & (result.log > np.log(1e-14)), step.shape)

    def _values(self, at: Points, anchor: Array, step: Array) -> dict[str, Array]:
        values = dict(at)
        for index, (intercept, slope) in enumerate(self.lines(at)):
            exact = self.likelihood.integers | (slope == 0)
            from_zero = slope * (anchor + intercept / slope)
            values[f"`start {index}"] = np.where(exact, intercept + slope * anchor, from_zero)
            values[f"`change {index}"] = slope * step
        return values


def half_lines_between(anchors: Array) -> HalfLines:
    """Two half-lines share each gap, meeting halfway."""
    left, right = anchors[:, :-1].ravel(), anchors[:, 1:].ravel()
    owner = np.repeat(np.arange(len(anchors)), anchors.shape[1] - 1)
    half_lines = HalfLines(
        np.tile(owner, 2),
        np.concatenate([left, right]),
        np.repeat([1.0, -1.0], owner.size),
        np.tile((right - left) / 2, 2),
    )
    kept = np.isfinite(half_lines.anchor) & (half_lines.length > 0)
    return HalfLines(*(column[kept] for column in half_lines))
