"""The one parser for models, priors and densities.

Python's own parser builds the syntax tree, and only the nodes listed here are accepted from it.
"""

import ast
import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from exactbayes.errors import ModelError, quote, suggest
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import EVERY_FUNCTION, FUNCTIONS
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Indicator,
    Name,
    Number,
    names_in,
    substitute,
)

MAX_LENGTH = 10_000
MAX_DEPTH = 150

_TEXT = r""" "(?:[^"\\]|\\.)*" | '[^']*' """
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[^\W\d]\w*) (?:\[ (?P<index> \s*(?:{_TEXT})\s* | [^][]+ ) \])?
      | `(?P<quoted>[^`]+)` | (?P<text>{_TEXT})
      | (?P<operator>\*\*|[<>=!]=|[-+*/^(),<>=~[\]]) | (?P<space>\s+) | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


@dataclass(frozen=True)
class Call:
    """`Name(positional, ..., keyword=...)`, where the name is a family or a distribution."""

    name: str
    positional: tuple[Expression, ...]
    keywords: dict[str, Expression]

    @property
    def arguments(self) -> tuple[Expression, ...]:
        return *self.positional, *self.keywords.values()

    def replacing(self, replacements: dict[str, Expression]) -> "Call":
        positional = tuple(substitute(x, replacements) for x in self.positional)
        keywords = {k: substitute(x, replacements) for k, x in self.keywords.items()}
        return Call(self.name, positional, keywords)

    def __str__(self) -> str:
        named = (f"{keyword}={x}" for keyword, x in self.keywords.items())
        return f"{self.name}({', '.join((*map(str, self.positional), *named))})"


def parse_formula(text: str) -> Expression:
    """Read arithmetic on numbers, names and the listed functions."""
    reader = _Reader(text)
    return reader.expression(reader.syntax(reader.tokens))


@lru_cache(maxsize=256)
def parse_own(text: str) -> Expression:
    """Read one of the package's own formulas, which may call any function in the table."""
    reader = _Reader(text, is_own=True)
    return reader.expression(reader.syntax(reader.tokens))


def filled(template: str, operands: tuple[Expression, ...]) -> Expression:
    """One of a `Function`'s formulas, at these arguments."""
    meanings = {**dict(zip("vw", operands, strict=False)), "u": operands[-1]}
    return substitute(parse_own(template), {"pi": Number(math.pi), **meanings})


def complemented(node: Expression) -> Expression | None:
    """1 − f(x) as one call, if the table has it."""
    match node:
        case Apply("-", (Number(1), Apply(name, operands))):
            if template := EVERY_FUNCTION[name].complement:
                return filled(template, operands)
    return None


def parse_call_or_formula(text: str) -> Call | Expression:
    """Read a formula, or one call of something that is not a formula's function."""
    reader = _Reader(text)
    node = reader.syntax(reader.tokens)
    call = reader.call(node)
    return reader.expression(node) if call is None or call.name in FUNCTIONS else call


class Model(NamedTuple):
    """`left ~ call`. The left side is one formula, several columns, or the ends of an interval."""

    left: tuple[Expression, ...]
    is_interval: bool
    call: Call

    @property
    def observation(self) -> str:
        inside = ", ".join(map(str, self.left))
        return f"[{inside}]" if self.is_interval else f"({inside})" if self.left[1:] else inside

    def __str__(self) -> str:
        return f"{self.observation} ~ {self.call}"


@lru_cache(maxsize=256)
def parse_model(text: str) -> Model:
    reader = _Reader(text)
    if reader.tokens.count("~") == 1 and (tilde := reader.tokens.index("~")):
        left = reader.syntax(reader.tokens[:tilde])
        parts = left.elts if isinstance(left, ast.List | ast.Tuple) else [left]
        formulas, is_interval = tuple(map(reader.expression, parts)), isinstance(left, ast.List)
        if is_interval and len(formulas) != 2:
            raise reader.refusal(
                "square brackets on the left hold two ends, as in [lower, upper]. Put several "
                "columns in round brackets"
            )
        call = reader.call(reader.syntax(reader.tokens[tilde + 1 :]))
        if call is not None and names_in(*formulas):
            return Model(formulas, is_interval, call)
    raise reader.refusal(
        "a model is written 'column ~ Family(arguments)', such as 'y ~ Normal(mu, sigma)'. "
        "Put backticks around a column name that has spaces or punctuation"
    )


def _unquoted(text: str) -> str:
    if text[0] == '"':
        with suppress(ValueError):
            return str(json.loads(text, strict=False))
    return text[1:-1]


def _name_in(token: re.Match[str]) -> str:
    if (index := token["index"]) is None:
        return token["name"] or token["quoted"]
    index = index.strip()
    if re.fullmatch(_TEXT, index, re.VERBOSE | re.DOTALL):
        index = _unquoted(index)
    elif re.fullmatch("`[^`]+`", index):
        index = index[1:-1]
    return f"{token['name']}[{index}]"


class _Reader:
    """Names and numbers are swapped for placeholders, so that `lambda` or `class` can be names."""

    def __init__(self, text: str, is_own: bool = False) -> None:
        self.text, self.is_own = text, is_own
        self.atoms: dict[str, Name | Number] = {}
        self.labels: dict[str, str] = {}
        self.tokens: list[str] = []
        if len(text) > MAX_LENGTH:
            raise self.refusal(f"it has {len(text):,} characters and the limit is {MAX_LENGTH:,}")
        for match in _TOKEN.finditer(text):
            if match["other"]:
                raise self.refusal(
                    f"{quote(match[0])} at character {match.start() + 1} is not allowed. "
                    "Put backticks around a name that contains it"
                )
            if match["operator"]:
                self.tokens.append("**" if match[0] == "^" else match[0])
            elif match["text"]:
                self.tokens.append(f"_text{len(self.labels)}")
                self.labels[self.tokens[-1]] = _unquoted(match["text"])
            elif not match["space"]:
                self.tokens.append(f"_{len(self.atoms)}")
                atom = self._number(match[0]) if match["number"] else Name(_name_in(match))
                self.atoms[self.tokens[-1]] = atom

    def refusal(self, reason: str) -> ModelError:
        return ModelError(f"cannot read {quote(self.text)}: {reason}.")

    def _number(self, digits: str) -> Number:
        value = float(digits.replace("_", ""))
        if math.isinf(value) or (value == 0 and re.match("[0._]*[1-9]", digits)):
            raise self.refusal(f"{quote(digits)} is outside the range of floats, 1e-308 to 1e308")
        return Number(value)

    def atom(self, token: str) -> Name | Number | None:
        return self.atoms.get(token)

    def syntax(self, tokens: list[str]) -> ast.expr:
        try:
            return ast.parse(" ".join(tokens), mode="eval").body
        except (RecursionError, MemoryError):
            raise self._too_deep() from None
        except SyntaxError as error:
            if "too many nested" in error.msg:
                raise self._too_deep() from None
            raise self.refusal(
                "it is not valid arithmetic. Check the brackets and commas, write products "
                "with *, and put backticks around a name that has spaces"
            ) from None

    def _too_deep(self) -> ModelError:
        return self.refusal(f"it nests or chains more than {MAX_DEPTH} operations; simplify it")

    def _name(self, placeholder: str | None) -> str:
        atom = self.atom(placeholder or "")
        if not isinstance(atom, Name):
            raise self.refusal("a name was expected before '(' or '='; write products with *")
        return atom.name

    def call(self, node: ast.expr, depth: int = 0) -> Call | None:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            return None
        keywords = {self._name(k.arg): self.expression(k.value, depth + 1) for k in node.keywords}
        if len(keywords) < len(node.keywords):
            raise self.refusal("an argument is named twice")
        positional = tuple(self.expression(argument, depth + 1) for argument in node.args)
        return Call(self._name(node.func.id), positional, keywords)

    def expression(self, node: ast.expr, depth: int = 0) -> Expression:
        if depth > MAX_DEPTH:
            raise self._too_deep()
        match node:
            case ast.Name(id=placeholder) if placeholder in self.labels:
                raise self.refusal(
                    f"the text {quote(self.labels[placeholder])} can only be compared with a "
                    'column, as in (arm == "B"). For the name of a column, use backticks'
                )
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]) if (
                indicator := self._indicator(left, right) or self._indicator(right, left)
            ):
                return indicator if isinstance(op, ast.Eq) else Apply("-", (ONE, indicator))
            case ast.Name(id=placeholder):
                return self.atoms[placeholder]
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.expression(operand, depth + 1)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return Apply("neg", (self.expression(operand, depth + 1),))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                operands = (self.expression(left, depth + 1), self.expression(right, depth + 1))
                return self._in_range(Apply(_OPERATORS[type(op)], operands))
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                return self._comparison(node, depth)
        if (call := self.call(node, depth)) is not None:
            return self._function(call)
        raise self.refusal(
            "only numbers, names, + - * / ** ^, comparisons and functions are allowed"
        )

    def _indicator(self, column: ast.expr, text: ast.expr) -> Indicator | None:
        if isinstance(column, ast.Name) and isinstance(text, ast.Name) and text.id in self.labels:
            name = self.atom(column.id)
            return Indicator.of(name.name, self.labels[text.id]) if isinstance(name, Name) else None
        return None

    def _comparison(self, node: ast.Compare, depth: int) -> Expression:
        if len(node.ops) > 2:
            raise self.refusal("at most two comparisons can be chained; multiply them instead")
        sides = [self.expression(side, depth + 2) for side in [node.left, *node.comparators]]
        links = [
            Apply(_OPERATORS[type(op)], (sides[k], sides[k + 1])) for k, op in enumerate(node.ops)
        ]
        if len(links) == 1:
            return links[0]
        # The middle is used twice, so nesting chains there would double the tree at each level.
        if any(isinstance(inner, ast.Compare) for inner in ast.walk(node.comparators[0])):
            raise self.refusal("the middle of a chained comparison cannot hold another comparison")
        return Apply("*", tuple(links))

    def _function(self, call: Call) -> Expression:
        if self.is_own and call.name in EVERY_FUNCTION:
            return Apply(call.name, call.positional)
        if call.name not in FUNCTIONS:
            advice = suggest(call.name, FUNCTIONS, "functions")
            raise ModelError(
                f"cannot read {quote(self.text)}: there is no function {quote(call.name)}. {advice}"
            )
        arity = FUNCTIONS[call.name].arity
        given, needed = len(call.positional), arity or 2
        if call.keywords or given < needed or (given > needed and arity):
            raise self.refusal(f"{call.name} takes {needed} unnamed argument{'s' * (needed > 1)}")
        return Apply(call.name, call.positional)

    def _in_range(self, power: Apply) -> Expression:
        """Exact arithmetic on a constant such as 9**9**9 would never finish."""
        if power.operator == "**" and not names_in(power):
            with np.errstate(all="ignore"):
                base, value = evaluate(power.operands[0], {}), evaluate(power, {})
            if not np.isfinite(value) or (value == 0 and base != 0):
                raise self.refusal(f"{quote(str(power))} is not a real number from 1e-308 to 1e308")
        return power
