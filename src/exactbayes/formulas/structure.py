"""What the form of a log density's term shows, before any number is known."""

import math
from collections.abc import Collection
from enum import IntEnum

from exactbayes.formulas.functions import EVERY_FUNCTION, Graph
from exactbayes.formulas.log_form import LogWriter, log_name
from exactbayes.formulas.tree import COMPARISONS, Apply, Expression, Name, Number, names_in, walk
from exactbayes.formulas.trigammas import TRIGAMMA_LOGS

WAVES = ("sin", "cos", "tan")


def has_waves(formula: Expression) -> bool:
    return any(isinstance(x, Apply) and x.operator in WAVES for x in walk(formula))


class _Bends(IntEnum):
    # Monotone in each parameter, and linear in some transform of it that is free of the rows.
    NONE = 0
    # Convex or concave functions of such arguments, or a sum of them.
    ONE = 1
    MANY = 2


class Structure:
    """`parameters` may appear in a formula by their names or by those of their logs."""

    def __init__(self, parameters: Collection[str], writer: LogWriter) -> None:
        self._parameter = {alias: x for x in parameters for alias in (x, log_name(x))}
        self._writer = writer

    def parameters_in(self, *formulas: Expression) -> set[str]:
        return {self._parameter[x] for x in names_in(*formulas) if x in self._parameter}

    def is_simple(self, term: Expression) -> bool:
        """Whether it is h(z), for a convex or concave h and a z that is linear after a transform.

        These are the terms of generalised linear and of log-concave location-scale models, with
        any censoring or truncation. None of them levels off on both sides, so no sum of them has a
        peak that its flanks fail to show.
        """
        # These come only from a Fisher information, which has no narrow peak.
        if any(isinstance(x, Apply) and x.operator in TRIGAMMA_LOGS for x in walk(term)):
            return True
        return self._bends(term) < _Bends.MANY

    def repeats_a_parameter(self, formula: Expression) -> bool:
        return any(self._is_shared(x) for x in walk(formula) if isinstance(x, Apply))

    def is_residual(self, term: Expression) -> bool:
        """Whether it is a multiple of an even power or of an absolute value."""
        match term:
            case Apply("*" | "/" | "neg", operands):
                return any(self.is_residual(x) for x in operands if not self.is_simple(x))
            case Apply("**" | "abs" | "cosh" | "max" | "min", _):
                return True
        return False

    def _is_shared(self, node: Apply) -> bool:
        each = [self.parameters_in(x) for x in node.operands]
        return sum(map(len, each)) > len(set().union(*each))

    def _keeps_sign(self, node: Expression) -> bool:
        match node:
            case Apply("neg" | "*" | "/", operands):
                return all(map(self._keeps_sign, operands))
        return not self.parameters_in(node) or self._writer.never_negative(node)

    def _bends(self, node: Expression) -> int:
        if not isinstance(node, Apply) or not self.parameters_in(node):
            return _Bends.NONE
        operator, operands = node.operator, node.operands
        # Over one turn of an angle, a wave has one crest and one trough.
        if operator in ("sin", "cos") and self._is_angle(operands[0]):
            return _Bends.ONE
        if operator in (*WAVES, *COMPARISONS, "logstudenttail"):
            return _Bends.MANY
        inner = [self._bends(x) for x in operands]
        if operator == "/":
            inner[1] = self._bends(Apply("**", (operands[1], Number(-1.0))))
        if operator in ("*", "/") and self._is_shared(node) and max(inner):
            # A second bend needs a factor that changes sign, or two factors that both bend.
            plain = operands[inner.index(min(inner))]
            return _Bends.MANY if min(inner) or not self._keeps_sign(plain) else max(inner)
        # The chance of an interval is log-concave if the density is (Prékopa, 1973).
        if operator == "loggap":
            return max(*inner, _Bends.ONE)
        if operator in ("neg", "+", "-", "*", "/"):
            return max(*inner, self._is_shared(node))
        return max(inner) + (max(inner) > 0 or not self._is_transform(node))

    def _is_angle(self, node: Expression) -> bool:
        span = self._writer.ranges.get(node.name) if isinstance(node, Name) else None
        return span is not None and bool(span.width <= math.tau)

    def _is_transform(self, node: Apply) -> bool:
        """Whether this function of a linear argument only gives the parameters new coordinates."""
        graph = EVERY_FUNCTION[node.operator].graph or Graph(argument=0, trough=0.0)
        argument = node.operands[graph.argument]
        if self._is_shared(node) or graph.trough not in (None, 0.0, 1.0):
            return False
        if graph.trough == 0 and not self._keeps_sign(argument):
            return False
        is_monomial = all(x.operator in ("*", "/") for x in walk(argument) if isinstance(x, Apply))
        return self._parameter.keys() >= set(names_in(node)) or (
            is_monomial and node.operator in ("**", "sqrt", "logabs")
        )


class _Error(IntEnum):
    NONE = 0
    # A few roundings, relative to the result.
    RELATIVE = 1
    # A few roundings, relative to the result or to 1.
    ABSOLUTE = 2
    UNKNOWN = 3


def keeps_digits(term: Expression, writer: LogWriter, exact: Collection[Expression]) -> bool:
    """Whether no step can magnify rounding or underflow, so that neither has to be tracked.

    The names, and the parts in `exact`, are taken to have no error.
    """

    def is_mild(node: Expression) -> bool:
        """Whether it is a constant or a logarithm, and so too small to cancel many digits."""
        match node:
            case Name(name) if name.startswith(log_name("")):
                return True
            case Apply("neg" | "+" | "-", operands) if node not in exact:
                return all(map(is_mild, operands))
            case Apply("logabs" | "log1m" | "log1p", _):
                return True
        return not names_in(node)

    def error(node: Expression) -> int:
        if isinstance(node, Name | Number) or node in exact:
            return _Error.NONE
        worst = max(map(error, node.operands))
        match node:
            case Apply("neg" | "abs" | "min" | "max", _):
                return worst
            case Apply("+", operands) if all(map(writer.never_negative, operands)):
                return max(worst, _Error.RELATIVE)
            case Apply("logabs", (Apply("+" | "-", _),)) if worst == _Error.RELATIVE:
                return _Error.ABSOLUTE
            case Apply("+" | "-", operands) if worst > _Error.NONE and any(map(is_mild, operands)):
                return max(worst, _Error.ABSOLUTE)
            # These take logs, whose absolute errors are relative errors of what they stand for.
            case Apply("logsum" | "logstudenttail", _):
                return max(worst, _Error.ABSOLUTE)
            case Apply("+" | "-" | "logabs" | "log1m", _) if worst > _Error.NONE:
                return _Error.UNKNOWN
            case Apply("*", (Number(), _)) if worst == _Error.ABSOLUTE:
                return worst
            case Apply(operator, _) if worst > _Error.RELATIVE or operator in _MAGNIFYING:
                return _Error.UNKNOWN
            case Apply(operator, _) if operator in _PROPORTIONATE:
                return _Error.RELATIVE
        return _Error.ABSOLUTE

    return error(term) < _Error.UNKNOWN


# These keep the relative error of their arguments, to within a factor of 700.
_PROPORTIONATE = ("+", "-", "*", "/", "**", "sqrt", "exp", "expm1", "log1p", "logabs", "log1m")
_MAGNIFYING = (*WAVES, "loggap", "log1mpower", "log")
