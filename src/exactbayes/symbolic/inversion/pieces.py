"""An expression with abs, min, max or indicators, cut into intervals where it has none."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import sympy as sp

from exactbayes.symbolic.inversion.values import value_of
from exactbayes.symbolic.precise import Real

_SWITCHES = (sp.Abs, sp.Min, sp.Max, sp.Piecewise)


@dataclass(frozen=True)
class Piece:
    expression: sp.Expr
    lower: sp.Expr
    upper: sp.Expr

    def inner_point(self) -> Real:
        lower, upper = value_of(self.lower), value_of(self.upper)
        if self.lower.is_infinite:
            return 0 if self.upper.is_infinite else upper - abs(upper) - 1
        return lower + abs(lower) + 1 if self.upper.is_infinite else (lower + upper) / 2


def smooth_pieces(whole: Piece, x: sp.Symbol) -> list[Piece]:
    """The pieces from left to right. Raises NotImplementedError if a cut cannot be located."""
    nodes = sp.postorder_traversal(whole.expression)
    switch = next((node for node in nodes if isinstance(node, _SWITCHES) and node.has(x)), None)
    if switch is None:
        return [whole]
    cuts = {cut for gap in _gaps(switch) for cut in _zeros(gap, x, whole)}
    pieces: list[Piece] = []
    for lower, upper in pairwise([whole.lower, *sorted(cuts, key=value_of), whole.upper]):
        branch = _branch(switch, {x: Piece(switch, lower, upper).inner_point()})
        part = Piece(whole.expression.xreplace({switch: branch}), lower, upper)
        for piece in smooth_pieces(part, x):
            continues = pieces and pieces[-1].expression == piece.expression
            start = pieces.pop().lower if continues else piece.lower
            pieces.append(Piece(piece.expression, start, piece.upper))
    return pieces


def _gaps(switch: sp.Expr) -> list[sp.Expr]:
    """The expressions at whose zeros the switch can change branch."""
    if isinstance(switch, sp.Abs):
        return list(switch.args)
    if isinstance(switch, sp.Piecewise):
        return [relation.lhs - relation.rhs for relation in switch.atoms(sp.Rel)]
    return [first - second for first, second in combinations(switch.args, 2)]


def _zeros(gap: sp.Expr, x: sp.Symbol, piece: Piece) -> list[sp.Expr]:
    slope = gap.diff(x)
    if slope == 0:
        return []
    if slope.has(x):
        zeros = sp.solveset(gap, x, sp.Interval.open(piece.lower, piece.upper))
    else:
        zeros = sp.FiniteSet(-gap.subs(x, 0) / slope)
    if not (isinstance(zeros, sp.FiniteSet) or zeros is sp.S.EmptySet):
        raise NotImplementedError
    lower, upper = value_of(piece.lower), value_of(piece.upper)
    return [zero for zero in zeros if lower < value_of(zero) < upper]


def _branch(switch: sp.Expr, at: dict[sp.Symbol, Real]) -> sp.Expr:
    if isinstance(switch, sp.Abs):
        return switch.args[0] * (-1 if value_of(switch.args[0], at) < 0 else 1)
    if isinstance(switch, sp.Piecewise):
        return next(value for value, condition in switch.args if value_of(condition, at) == 1)
    extreme = min if isinstance(switch, sp.Min) else max
    return extreme(switch.args, key=lambda operand: value_of(operand, at))
