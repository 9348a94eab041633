"""The syntax tree of a formula."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from exactbayes.errors import show_number

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# How tightly each operator binds. Functions and atoms bind tighter than any.
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "**": 4} | dict.fromkeys(COMPARISONS, 0)
_ATOM = 5
# An element of a parameter, such as p[yes].
_ELEMENT = re.compile(r"([^\W\d]\w*)\[(.+)\]", re.DOTALL)
_BARE_LABEL = re.compile(r"""[^][`"'\s]([^][`"']*[^][`"'\s])?""")


@dataclass(frozen=True)
class Number:
    value: float

    def __str__(self) -> str:
        return show_number(self.value)


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        if self.name.isidentifier():
            return self.name
        if (parts := self.element) is None:
            return f"`{self.name}`"
        return self.name if _BARE_LABEL.fullmatch(parts[1]) else f"{parts[0]}[{_quoted(parts[1])}]"

    @property
    def element(self) -> tuple[str, str] | None:
        """The name before square brackets, and what is inside them."""
        return None if (match := _ELEMENT.fullmatch(self.name)) is None else (match[1], match[2])


@dataclass(frozen=True)
class Indicator(Name):
    """1 where a column holds a label, and 0 elsewhere. Formulas take it for a column of its own."""

    column: str
    label: str

    @classmethod
    def of(cls, column: str, label: str) -> "Indicator":
        return cls(f"({Name(column)} == {_quoted(label)})", column, label)

    def __str__(self) -> str:
        return self.name


def _quoted(label: str) -> str:
    return json.dumps(label, ensure_ascii=False)


@dataclass(frozen=True)
class Apply:
    """An operator or a function, applied to its operands."""

    operator: str
    operands: tuple["Expression", ...]

    def __str__(self) -> str:
        if self.operator not in _PRECEDENCE:
            return f"{self.operator}({', '.join(map(str, self.operands))})"
        level = _PRECEDENCE[self.operator]
        if self.operator == "neg":
            return "-" + _bracketed(self.operands[0], level)
        left = _bracketed(self.operands[0], level + (level in (0, 4)))
        right = _bracketed(self.operands[1], level + 1)
        return f"{left}**{right}" if level == 4 else f"{left} {self.operator} {right}"


Expression: TypeAlias = Number | Name | Apply

ONE = Number(1.0)


def _bracketed(expression: Expression, level: int) -> str:
    own = _PRECEDENCE.get(expression.operator, _ATOM) if isinstance(expression, Apply) else _ATOM
    return str(expression) if own >= level else f"({expression})"


def walk(expression: Expression) -> Iterator[Expression]:
    """Every node, parents first."""
    yield expression
    if isinstance(expression, Apply):
        for operand in expression.operands:
            yield from walk(operand)


def names_in(*expressions: Expression) -> tuple[str, ...]:
    """The distinct names, in order of appearance."""
    nodes = (node for expression in expressions for node in walk(expression))
    return tuple(dict.fromkeys(node.name for node in nodes if isinstance(node, Name)))


def indicators_in(*expressions: Expression) -> tuple[Indicator, ...]:
    nodes = (node for expression in expressions for node in walk(expression))
    return tuple(dict.fromkeys(node for node in nodes if isinstance(node, Indicator)))


def columns_in(*expressions: Expression) -> tuple[str, ...]:
    """As `names_in`, without the indicators."""
    nodes = (node for expression in expressions for node in walk(expression))
    return tuple(dict.fromkeys(node.name for node in nodes if type(node) is Name))


def joined(operator: str, parts: Iterable[Expression]) -> Expression:
    """The sum or the product of any number of parts."""
    first, *others = [*parts] or [ONE if operator == "*" else Number(0.0)]
    return reduce(lambda a, b: Apply(operator, (a, b)), others, first)


def substitute(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    """Replace names, all at once."""
    if isinstance(expression, Apply):
        operands = tuple(substitute(operand, replacements) for operand in expression.operands)
        return Apply(expression.operator, operands)
    return (
        replacements.get(expression.name, expression)
        if isinstance(expression, Name)
        else expression
    )


def without_ones(expression: Expression) -> Expression:
    """Drop each multiplication or division by 1."""
    if not isinstance(expression, Apply):
        return expression
    operands = tuple(map(without_ones, expression.operands))
    if expression.operator in ("*", "/") and operands[1] == ONE:
        return operands[0]
    if expression.operator == "*" and operands[0] == ONE:
        return operands[1]
    return Apply(expression.operator, operands)
