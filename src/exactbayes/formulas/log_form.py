"""Rewrite a density as a formula for its logarithm, to be evaluated quickly in plain floats.

A positive parameter is supplied both as its value and as its log, so that a formula such as
(x / s)**k can be followed far beyond the values of s that a float can hold.
"""

from collections.abc import Collection, Mapping

import numpy as np

from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import EVERY_FUNCTION
from exactbayes.formulas.intervals import Interval, enclose
from exactbayes.formulas.parser import complemented, filled
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    names_in,
    walk,
)

_KEEP_SIGN = ("+", "*", "/", "min", "max", "gamma", "factorial", "beta")


def log_name(parameter: str) -> str:
    return "`log " + parameter


def applied(operator: str, *operands: Expression) -> Expression:
    """`Apply`, with constants folded."""
    if all(isinstance(operand, Number) for operand in operands):
        with np.errstate(all="ignore"):
            return Number(float(evaluate(Apply(operator, operands), {})))
    if operator == "*" and ONE in operands:
        return operands[operands[0] == ONE]
    return Apply(operator, operands)


class LogWriter:
    """`wide` guards every sum and product against overflow, at about twice the cost."""

    def __init__(
        self,
        with_logs: Collection[str],
        positive: Collection[str],
        wide: bool,
        ranges: Mapping[str, Interval] | None = None,
    ) -> None:
        """With `ranges`, it also knows the sign of a difference such as 1 − p."""
        self.ranges = ranges or {}
        # The parameters whose logs are supplied, and the other names that are never negative.
        self.with_logs, self.positive, self.wide = with_logs, positive, wide

    def never_negative(self, node: Expression) -> bool:
        match node:
            case Number(value):
                return value >= 0
            case Name(name):
                return name in self.with_logs or name in self.positive
            case Apply("**", (base, exponent)):
                even = isinstance(exponent, Number) and exponent.value % 2 == 0
                return even or self.never_negative(base)
            case Apply("binomial", (_, count)) if self.ranges:
                return self.never_negative(count)
            case Apply("-", _) if self.ranges and self.ranges.keys() >= set(names_in(node)):
                with np.errstate(all="ignore"):
                    return bool(enclose(node, self.ranges, is_rounded=False).low >= 0)
        return EVERY_FUNCTION[node.operator].is_never_negative or (
            node.operator in _KEEP_SIGN and all(map(self.never_negative, node.operands))
        )

    def log(self, node: Expression) -> Expression:
        """log |node|."""
        match node:
            case Name(name) if name in self.with_logs:
                return Name(log_name(name))
            case Apply("/", (a, Apply("+", (b, c)))) if a in (b, c) and self.never_negative(node):
                # The logs of a and a + b would cancel as a grows.
                odds = Apply("/", (c if a == b else b, a))
                return applied("neg", self._log_of_sum("+", ONE, odds))
            case Apply("*" | "/", (a, b)):
                return applied("+" if node.operator == "*" else "-", self.log(a), self.log(b))
            case Apply("neg" | "abs", (a,)):
                return self.log(a)
            case Apply("**", (base, exponent)):
                return applied("*", self.value(exponent), self.log(base))
            case Apply("sqrt", (a,)):
                return applied("*", Number(0.5), self.log(a))
            case Apply("exp", (a,)):
                return self.value(a)
            case Apply("gamma", (a,)):
                return self._log_gamma(a)
            case Apply(name, operands) if log := EVERY_FUNCTION[name].log:
                return self.value(filled(log, operands))
            case Apply(name, operands) if definition := EVERY_FUNCTION[name].definition:
                return self.log(filled(definition, operands))
            case Apply("-", _) if complement := complemented(node):
                return self.log(complement)
            case Apply("+" | "-", (Number(1), Apply("erf", (z,)))) | Apply(
                "+", (Apply("erf", (z,)), Number(1))
            ):
                scale = Number(float(np.sqrt(2) * (1 if node.operator == "-" else -1)))
                tail = applied("lognormaltail", applied("*", scale, self.value(z)))
                return applied("+", tail, Number(float(np.log(2))))
            case Apply("-", (Number(1), Apply("**", (Apply("-", _) as base, power)))) if (
                self._varies(base)
            ):
                return Apply("log1mpower", (self.value(base), self.value(power), self.log(base)))
            case Apply("+" | "-", (a, b)):
                return self._log_of_sum(node.operator, a, b)
        return applied("logabs", self.value(node))

    def _log_gamma(self, a: Expression) -> Expression:
        if self.wide and self.never_negative(a) and self._varies(a):
            return applied("-", applied("lgamma", applied("+", self.value(a), ONE)), self.log(a))
        return applied("lgamma", self.value(a))

    def _log_of_sum(self, operator: str, a: Expression, b: Expression) -> Expression:
        grows = any(map(_is_exponential, walk(Apply(operator, (a, b)))))
        plain = operator == "-" and isinstance(a, Name | Number) and isinstance(b, Name | Number)
        if (
            (grows or (self.wide and not plain))
            and self.never_negative(a)
            and self.never_negative(b)
        ):
            return applied("logsum" if operator == "+" else "loggap", self.log(a), self.log(b))
        if operator == "+" and ONE in (a, b) and self.never_negative(other := b if a == ONE else a):
            return applied("log1p", self.value(other))
        if operator == "-" and a == ONE and self._varies(b):
            return applied("log1m", self.value(b))
        return applied("logabs", applied(operator, self.value(a), self.value(b)))

    def value(self, node: Expression) -> Expression:
        if not isinstance(node, Apply):
            return node
        if complement := complemented(node):
            return self.value(complement)
        if node.operator == "log":
            return self.log(node.operands[0])
        if node.operator == "**" and names_in(node.operands[1]) and self.never_negative(node):
            return applied("exp", self.log(node))
        product = node.operator in ("*", "/", "**") and self.never_negative(node)
        if self.wide and product and self._varies(node):
            return applied("exp", self.log(node))
        operands = tuple(map(self.value, node.operands))
        if node.operator == "-" and ONE in operands and self._varies(node):
            match operands:
                case (Apply("exp", (t,)), _):
                    return applied("expm1", t)
                case (_, Apply("exp", (t,))):
                    return applied("neg", applied("expm1", t))
        return applied(node.operator, *operands)

    def with_sums_in_logs(self, node: Expression) -> Expression:
        """A formula that a writer without ranges made, with each mixture safe from underflow."""
        match node:
            case Apply("logabs", (Apply("+", parts) as total,)) if any(
                map(_is_exponential, walk(total))
            ) and all(map(self.never_negative, parts)):
                return self.log(total)
            case Apply(operator, operands):
                return Apply(operator, tuple(map(self.with_sums_in_logs, operands)))
        return node

    def widened(self, node: Expression) -> Expression:
        """A formula that a narrow writer made, as this wide one would have made it."""
        match node:
            case Apply("logabs", (a,)):
                return self.log(a)
            case Apply("log1p", (a,)):
                return self.log(Apply("+", (ONE, a)))
            case Apply("log1m", (a,)):
                return self.log(Apply("-", (ONE, a)))
            case Apply("lgamma", (a,)):
                return self._log_gamma(a)
            case Apply(operator, operands):
                return self.value(Apply(operator, tuple(map(self.widened, operands))))
        return node

    def _varies(self, node: Expression) -> bool:
        return any(name in self.with_logs for name in names_in(node))


def _is_exponential(node: Expression) -> bool:
    return isinstance(node, Apply) and (
        node.operator in ("exp", "gamma")
        or EVERY_FUNCTION[node.operator].log is not None
        or (node.operator == "**" and bool(names_in(node.operands[1])))
    )
