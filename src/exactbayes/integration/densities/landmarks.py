"""Where a formula can do something sudden: at the zeros and extremes of its parts.

A narrow feature of a formula comes from a part that is not narrow. The spike in
exp(-1e8 * (x - 3)**2) lies at the zero of x - 3, which any grid can bracket. Parts are searched
from the inside out, each on a grid that is fine around what its own parts showed.
"""

from typing import NamedTuple

import numpy as np

from exactbayes.formulas.kinks import is_kinked
from exactbayes.formulas.log_evaluation import evaluate_in_logs, signum
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Name, names_in
from exactbayes.integration.densities.grids import around, inside, is_finely_swept, sweep
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import climb, first_change, local_peaks

# A periodic part has zeros without end. Those nearest 0 are kept, and the rest left to refinement.
_MOST_PER_PART = 48
# Each landmark costs an evaluation of every term, so a long sum keeps only those that it needs.
_MOST_ANCHORED_TERMS = 8
# As a share of x. It spans a dozen points of a survey.
_BROAD = 0.07
_SUMS, _PRODUCTS = ("+", "-"), ("*", "/")
_MAY_CHANGE_SIGN = (*_SUMS, "log", "sin", "cos", "polygamma")
_MAY_TURN = (*_SUMS, *_PRODUCTS, "**", "sin", "cos", "gamma", "factorial", "beta", "binomial")


class Landmarks(NamedTuple):
    # Where there may be a kink, a jump, a pole or a spike.
    zeros: Array
    # Where there may be a smooth peak or trough.
    extremes: Array


def find_landmarks(formula: Expression, lower: float, upper: float) -> Landmarks:
    return _Search(lower, upper).outermost(formula)


class _Search:
    def __init__(self, lower: float, upper: float) -> None:
        self.lower, self.upper = lower, upper
        # Parts are smooth between their own landmarks, so a quarter of the usual grid is enough.
        self.grid = np.unique(sweep(lower, upper))[::4]
        self.known: dict[Expression, Landmarks] = {}

    def outermost(self, node: Expression) -> Landmarks:
        """For the whole formula or a factor of it, where nothing can magnify a broad term."""
        match node:
            case Apply("*" | "/", (a, b)):
                second = self.outermost(b) if node.operator == "*" else self.of(b, "/")
                return self._with_own(node, "", _joined([self.outermost(a), second]))
            case Apply("+" | "-") if len(terms := _terms(node)) > _MOST_ANCHORED_TERMS:
                sharp, broad = zip(*map(self._sharp_and_broad, terms), strict=True)
                hints = Landmarks(np.empty(0), _thinned(np.concatenate(broad)))
                return self._with_own(node, "", _joined([*sharp, hints]))
        return self.of(node, "")

    def _sharp_and_broad(self, term: Expression) -> tuple[Landmarks, Array]:
        """A term's landmarks: those it needs, and those across which it is too broad to miss."""
        found = self.of(term, "+")
        x = np.concatenate(found)
        if is_kinked(term) or not x.size:
            return found, x[:0]
        nearby = around(x).reshape(x.size, -1)
        nearby = np.where(np.abs(nearby / x[:, None] - 1) < _BROAD, nearby, x[:, None])
        change = np.ptp(evaluate_in_logs(term, {"x": nearby}).log, axis=1)
        broad = x[(change < 1) & is_finely_swept(x)]
        return Landmarks(*(np.setdiff1d(points, broad) for points in found)), broad

    def of(self, node: Expression, parent: str) -> Landmarks:
        if not isinstance(node, Apply) or "x" not in names_in(node):
            return Landmarks(np.empty(0), np.empty(0))
        if node not in self.known:
            self.known[node] = self._search(node, parent)
        return self.known[node]

    def _search(self, node: Apply, parent: str) -> Landmarks:
        operator, operands = node.operator, node.operands
        if operator in (*COMPARISONS, "min", "max"):
            pairs = [(a, b) for k, a in enumerate(operands[:8]) for b in operands[k + 1 :]]
            return _joined([self.of(Apply("-", pair), operator) for pair in pairs])
        if operator == "tan":
            return _joined([self.of(Apply(name, operands), "/") for name in ("sin", "cos")])
        return self._with_own(node, parent, _joined([self.of(x, operator) for x in operands]))

    def _with_own(self, node: Apply, parent: str, found: Landmarks) -> Landmarks:
        """What its operands showed, with the node's own zeros and extremes."""
        operator, operands = node.operator, node.operands
        varying = [operand for operand in operands if "x" in names_in(operand)]
        # A link in a chain of sums or products is searched as part of the whole chain.
        in_chain = operator in _SUMS and parent in _SUMS
        may_turn = operator in _MAY_TURN and (
            len(varying) > 1 or operator not in (*_PRODUCTS, "**")
        )
        may_turn &= not (operator in _SUMS and varying == [Name("x")])
        if in_chain or not varying or not (may_turn or operator in _MAY_CHANGE_SIGN):
            return found
        nearby = inside(around(np.concatenate(found)), self.lower, self.upper)
        x = np.unique(np.concatenate([self.grid, nearby]))
        part = evaluate_in_logs(node, {"x": x})
        zeros = _zeros(node, x, signum(part)) if operator in _MAY_CHANGE_SIGN else x[:0]
        extremes = _extremes(node, x, part.log, signum(part)) if may_turn else x[:0]
        return _joined([found, Landmarks(zeros, extremes)])


def _joined(parts: list[Landmarks]) -> Landmarks:
    return Landmarks(*(np.unique(np.concatenate(points)) for points in zip(*parts, strict=True)))


def _terms(node: Expression) -> list[Expression]:
    if isinstance(node, Apply) and node.operator in _SUMS:
        return [term for operand in node.operands for term in _terms(operand)]
    return [node]


def _thinned(x: Array) -> Array:
    """One of each cluster of nearly equal points."""
    cell = np.round(np.log(np.abs(x)) / (2 * _BROAD)) + 1j * np.sign(x)
    return x[np.unique(cell, return_index=True)[1]]


def _nearest_zero(x: Array, positions: Array) -> Array:
    return positions[np.argsort(np.abs(x[positions]))[:_MOST_PER_PART]]


def _zeros(node: Expression, x: Array, sign: Array) -> Array:
    x, sign = x[np.abs(sign) == 1], sign[np.abs(sign) == 1]
    k = _nearest_zero(x, np.flatnonzero(sign[:-1] != sign[1:]))
    low, high = first_change(
        lambda grid: signum(evaluate_in_logs(node, {"x": grid})) != sign[k, None], x[k], x[k + 1]
    )
    sizes = evaluate_in_logs(node, {"x": np.stack([low, high])}).log
    # A change of sign across 0 is found to 1e-300 or so, and 0 is always a landmark.
    return np.where(x[k] * x[k + 1] < 0, 0.0, np.where(sizes[0] < sizes[1], low, high))


def _extremes(node: Expression, x: Array, log: Array, sign: Array) -> Array:
    found = []
    for direction in (1, -1):
        k = local_peaks(direction * log, rise=1e-13)
        k = _nearest_zero(x, k[(sign[k - 1] == sign[k + 1]) & (x[k - 1] * x[k + 1] > 0)])

        def height(points: Array, direction: int = direction) -> Array:
            return direction * evaluate_in_logs(node, {"x": points}).log

        found.append(climb(height, x[k - 1], x[k], x[k + 1], flat=1e-15).tops)
    return np.concatenate(found)
