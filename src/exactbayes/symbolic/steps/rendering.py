"""Worked steps, as text for a terminal, as LaTeX and as Markdown."""

import re
import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import sympy as sp
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.str import StrPrinter

from exactbayes.formulas.tree import Expression
from exactbayes.symbolic.expressions.searches import in_sympy

_INDENT = "   "
_TEX_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}


class Math(NamedTuple):
    text: str
    latex: str


class Equation(NamedTuple):
    left: Math
    right: Math
    relation: Math = Math("=", "=")


# A paragraph is a list of words and formulas, joined without spaces.
Line: TypeAlias = Equation | list[str | Math]


class Step(NamedTuple):
    title: str
    lines: list[Line]


def _positive_first(terms: list[sp.Expr]) -> list[sp.Expr]:
    """x − mu reads better than −mu + x."""
    return sorted(terms, key=lambda term: bool(term.as_coeff_Mul()[0].is_negative))


def _condition(node: sp.Piecewise) -> sp.Basic | None:
    """What it is the indicator of, if it is one."""
    return node.args[0].cond if [value for value, _ in node.args] == [1, 0] else None


class _Text(StrPrinter):  # type: ignore[misc]
    """The notation that formulas are typed in."""

    def _as_ordered_terms(self, node: sp.Expr, order: Any = None) -> list[sp.Expr]:
        return _positive_first(node.as_ordered_terms())

    def _print_Abs(self, node: sp.Expr) -> str:
        return f"{type(node).__name__.lower()}({self.stringify(node.args, ', ')})"

    _print_Min = _print_Max = _print_Abs

    def _print_Pow(self, node: sp.Expr, rational: bool = False) -> str:
        reciprocal = node.exp.is_Rational and node.exp < -1
        return f"1/{self._print(1 / node)}" if reciprocal else str(super()._print_Pow(node))

    def _print_Relational(self, node: sp.Rel) -> str:
        return f"{self._print(node.lhs)} {node.rel_op} {self._print(node.rhs)}"

    def _print_Piecewise(self, node: sp.Piecewise) -> str:
        condition = _condition(node)
        return f"({self._print(condition)})" if condition is not None else str(node)

    def _print_Sum(self, node: sp.Sum) -> str:
        return f"sum({self._print(node.function)})"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "inf"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "-inf"


class _Latex(LatexPrinter):  # type: ignore[misc]
    _as_ordered_terms = _Text._as_ordered_terms

    def _print_Symbol(self, node: sp.Symbol, style: str = "plain") -> str:
        stem = node.name.rstrip("0123456789")
        if (len(stem) == 1 and stem.isalpha()) or stem.lower() in greek_letters_set:
            return str(super()._print_Symbol(node, style))
        return rf"\textit{{{_escaped(node.name)}}}"

    def _print_Piecewise(self, node: sp.Piecewise) -> str:
        if (condition := _condition(node)) is None:
            return str(super()._print_Piecewise(node))
        return rf"\mathbf{{1}}\left[{self._print(condition)}\right]"


def _escaped(text: str) -> str:
    return "".join(_TEX_ESCAPES.get(character, character) for character in text)


def shown(formula: Expression | sp.Basic) -> Math:
    """A tree that SymPy gives up on is shown as it stands."""
    expression = formula if isinstance(formula, sp.Basic) else in_sympy(formula)
    if expression is None:
        return Math(str(formula), rf"\texttt{{{_escaped(str(formula))}}}")
    return Math(_Text({"full_prec": False}).doprint(expression), _Latex().doprint(expression))


def filled(text: str, latex: str, *parts: Math) -> Math:
    """Templates in which each @ stands for the next part."""

    def fill(template: str, values: list[str]) -> str:
        return "".join(a + b for a, b in zip(template.split("@"), [*values, ""], strict=True))

    return Math(fill(text, [x.text for x in parts]), fill(latex, [x.latex for x in parts]))


def listed(parts: Sequence[Math], between: str = ", ") -> Math:
    return Math(between.join(x.text for x in parts), between.join(x.latex for x in parts))


def as_text(steps: Sequence[Step], width: int) -> str:
    blocks = []
    for number, step in enumerate(steps, 1):
        rows = textwrap.wrap(f"{number}. {step.title}", width)
        for line in step.lines:
            if isinstance(line, Equation):
                rows += _broken(f"{line.left.text} {line.relation.text} {line.right.text}", width)
                continue
            # A short formula stays on one line, which its protected spaces ensure.
            words = "".join(
                x
                if isinstance(x, str)
                else x.text.replace(" ", "\0" if 2 * len(x.text) < width else " ")
                for x in line
            )
            wrapped = textwrap.wrap(words, width, initial_indent=_INDENT, subsequent_indent=_INDENT)
            rows += [row.replace("\0", " ") for row in wrapped]
        blocks.append("\n".join(rows))
    return "\n\n".join(blocks)


def _broken(equation: str, width: int) -> list[str]:
    """Lines that break before an operator, as far outside the brackets as they can."""
    rows, indent = [], 2 * _INDENT
    while len(equation) > (room := max(width - len(indent), 8)):
        depths = list(accumulate((c == "(") - (c == ")") for c in equation))
        places = re.finditer(r" [-+] |(?<=,) |(?<!\*)[*/](?!\*)", equation)
        ranked = [
            (-depths[m.start()], m[0][0] == " ", m.start())
            for m in places
            if room // 3 < m.start() <= room
        ]
        cut = max(ranked)[-1] if ranked else room
        rows.append(indent + equation[:cut].rstrip())
        equation, indent = equation[cut:].lstrip(), 3 * _INDENT
    return [*rows, indent + equation]


def _marked_up(steps: Sequence[Step], latex: bool) -> str:
    def words(text: str) -> str:
        return _escaped(text) if latex else re.sub(r"([\\`*_$<\[])", r"\\\1", text)

    blocks = []
    for number, step in enumerate(steps, 1):
        title = f"{number}. {words(step.title)}"
        blocks.append(rf"\subsection*{{{title}}}" if latex else f"#### {title}")
        for line in step.lines:
            if isinstance(line, Equation):
                body = f"{line.left.latex} {line.relation.latex} {line.right.latex}"
                blocks.append(rf"\[ {body} \]" if latex else f"$${body}$$")
            else:
                blocks.append(
                    "".join(words(x) if isinstance(x, str) else f"${x.latex}$" for x in line)
                )
    return "\n\n".join(blocks)


def as_latex(steps: Sequence[Step]) -> str:
    """The body of a document that loads amsmath."""
    return _marked_up(steps, latex=True)


def as_markdown(steps: Sequence[Step]) -> str:
    return _marked_up(steps, latex=False)
