"""Split a log density into terms that can be summed over the rows before θ is known.

A term is a function of the row times a function of θ, perhaps times (y − m(θ))², or else times a
part that mixes the two. Only such a mixed part needs the rows to be kept.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from exactbayes.formulas.gamma_ratios import with_gamma_ratios
from exactbayes.formulas.log_form import LogWriter, applied, log_name
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    names_in,
    substitute,
    walk,
)

_MOST_TERMS = 64
_ZERO, _MINUS_ONE = Number(0.0), Number(-1.0)


class Product(NamedTuple):
    row: Expression = ONE
    parameter: Expression = ONE
    # (y, m) for a factor (y − m)², where y is of the row and m of the parameters
    square: tuple[Expression, Expression] | None = None
    mixed: Expression = ONE

    @property
    def is_pure(self) -> bool:
        return self.square is None and self.mixed == ONE


class Limit(NamedTuple):
    """The density is 0 unless `row` ≤ `parameter` in every row."""

    row: Expression
    parameter: Expression


@dataclass(frozen=True)
class Separated:
    sums: tuple[Product, ...]
    squares: tuple[Product, ...]
    mixed: tuple[Product, ...]
    limits: tuple[Limit, ...]
    # Row values that a parameter is subtracted from, where it may peak: (parameter, row term).
    locations: tuple[tuple[str, Expression], ...]


def factors_of(node: Expression) -> Iterator[Expression]:
    """The factors of a product, with each divisor as 1 / divisor."""
    match node:
        case Apply("*", (a, b)):
            yield from (*factors_of(a), *factors_of(b))
        case Apply("/", (a, b)):
            yield from (*factors_of(a), *(Apply("/", (ONE, x)) for x in factors_of(b)))
        case _:
            yield node


def separate(
    density: Expression,
    parameters: Collection[str],
    writer: LogWriter,
    multiplies_out: bool = False,
) -> Separated:
    """Comparisons among the density's factors become limits.

    With `multiplies_out`, no residual's square is left whole, as in the files of version 0.2.
    """
    splitter = _Splitter({*parameters, *map(log_name, parameters)}, writer, multiplies_out)
    limits, summands = [], []
    constants = {} if "pi" in parameters else {"pi": Number(math.pi)}
    for factor in factors_of(substitute(density, constants)):
        if (limit := splitter.as_limit(factor)) is not None:
            limits.append(limit)
        else:
            summands += _summands(writer.log(factor))
    summands = with_gamma_ratios(summands, splitter.of_row)
    products = [
        _with_positive_weight(x, writer) for term in summands for x in splitter.expand(term)
    ]
    by_parameter: dict[Expression, list[Expression]] = {}
    for term in products:
        if term.is_pure:
            by_parameter.setdefault(term.parameter, []).append(term.row)
    mixed = tuple(_unsquared(term) for term in products if term.mixed != ONE)
    return Separated(
        tuple(Product(_total(rows), parameter) for parameter, rows in by_parameter.items()),
        tuple(term for term in products if term.square is not None and term.mixed == ONE),
        mixed,
        tuple(limits),
        tuple(dict.fromkeys(x for term in mixed for x in splitter.locations(term.mixed))),
    )


def _summands(node: Expression) -> list[Expression]:
    """Kept apart, their sizes show how much their sum has lost to rounding."""
    if not isinstance(node, Apply) or node.operator not in ("+", "-"):
        return [node]
    left, right = map(_summands, node.operands)
    return left + (right if node.operator == "+" else [applied("neg", x) for x in right])


def _with_positive_weight(term: Product, writer: LogWriter) -> Product:
    """Moments need positive weights, so a square's numbers move to its parameters' side."""
    if term.square is None:
        return term
    numbers = [x for x in factors_of(term.row) if not names_in(x)]
    others = [x for x in factors_of(term.row) if names_in(x)]
    if not all(map(writer.never_negative, others)):
        return _unsquared(term)
    return term._replace(row=_all_times(others), parameter=_all_times([*numbers, term.parameter]))


def _all_times(factors: list[Expression]) -> Expression:
    return reduce(lambda a, b: applied("*", a, b), factors or [ONE])


def _total(terms: list[Expression]) -> Expression:
    return reduce(lambda a, b: applied("+", a, b), terms or [_ZERO])


def _unsquared(term: Product) -> Product:
    if term.square is None:
        return term
    square = Apply("**", (Apply("-", term.square), Number(2.0)))
    return term._replace(square=None, mixed=applied("*", term.mixed, square))


def _times(a: Product, b: Product) -> Product:
    b = _unsquared(b) if a.square else b
    row, parameter, mixed = (
        applied("*", *pair)
        for pair in ((a.row, b.row), (a.parameter, b.parameter), (a.mixed, b.mixed))
    )
    return Product(row, parameter, a.square or b.square, mixed)


class _Splitter:
    def __init__(self, parameters: set[str], writer: LogWriter, multiplies_out: bool) -> None:
        self.parameters, self.writer, self.multiplies_out = parameters, writer, multiplies_out

    def of_row(self, node: Expression) -> bool:
        return self.parameters.isdisjoint(names_in(node))

    def of_parameters(self, node: Expression) -> bool:
        return self.parameters.issuperset(names_in(node))

    def as_limit(self, node: Expression) -> Limit | None:
        if not isinstance(node, Apply) or node.operator not in ("<", "<=", ">", ">="):
            return None
        small, large = node.operands if "<" in node.operator else node.operands[::-1]
        sides = self._sides(Apply("-", (self.writer.value(small), self.writer.value(large))))
        return None if sides is None or self.of_row(node) else Limit(*sides)

    def _sides(self, node: Expression) -> tuple[Expression, Expression] | None:
        """(y, m) if the node is y − m."""
        terms = self.expand(node)
        if not all(x.is_pure and (x.parameter == ONE or not names_in(x.row)) for x in terms):
            return None
        moving = [
            applied("*", applied("neg", x.row), x.parameter) for x in terms if x.parameter != ONE
        ]
        return _total([x.row for x in terms if x.parameter == ONE]), _total(moving)

    def locations(self, node: Expression) -> Iterator[tuple[str, Expression]]:
        for part in walk(node):
            if isinstance(part, Apply) and part.operator == "-":
                for a, b in (part.operands, part.operands[::-1]):
                    if (
                        isinstance(a, Name)
                        and self.of_parameters(a)
                        and names_in(b)
                        and self.of_row(b)
                    ):
                        yield a.name, b

    def expand(self, node: Expression) -> list[Product]:
        if self.of_row(node):
            return [Product(row=node)]
        if self.of_parameters(node):
            return [Product(parameter=node)]
        terms = self._expand_mixed(node)
        return terms if terms and len(terms) <= _MOST_TERMS else [Product(mixed=node)]

    def _product(self, a: Expression, b: Expression) -> list[Product]:
        return [_times(x, y) for x in self.expand(a) for y in self.expand(b)]

    def _expand_mixed(self, node: Expression) -> list[Product]:
        match node:
            case Apply("+", (a, b)):
                return self.expand(a) + self.expand(b)
            case Apply("-", (a, b)):
                return self.expand(a) + self._product(_MINUS_ONE, b)
            case Apply("neg", (a,)):
                return self._product(_MINUS_ONE, a)
            case Apply("*", (a, b)):
                return self._product(a, b)
            case Apply("/", (a, b)):
                return self._product(a, applied("**", b, _MINUS_ONE))
            case Apply("**", (base, Number(power))):
                return self._power(base, power)
            case Apply("sqrt", (base,)):
                return self._power(base, 0.5)
            case Apply("abs", (Apply("*" | "/" as operator, operands),)):
                return self.expand(Apply(operator, tuple(applied("abs", x) for x in operands)))
            case Apply("cos", (a,)) if sides := self._sides(a):
                return [Product(applied(f, sides[0]), applied(f, sides[1])) for f in ("cos", "sin")]
        return []

    def _power(self, base: Expression, power: float) -> list[Product]:
        if isinstance(base, Apply) and base.operator in ("*", "/"):
            if power % 1 == 0 or all(map(self.writer.never_negative, base.operands)):
                parts = (applied("**", operand, Number(power)) for operand in base.operands)
                return self.expand(Apply(base.operator, tuple(parts)))
        elif power == 2:
            if (sides := self._sides(base)) is not None:
                return [Product(square=sides)]
            # Multiplied out, a regression's residual would cancel to rounding.
            is_regression = len(set(names_in(base)) - self.parameters) > 1
            is_pure = all(x.mixed == ONE for x in self.expand(base))
            if self.multiplies_out or (is_pure and not is_regression):
                return self._product(base, base)
        return []
