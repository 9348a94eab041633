"""The terms of a separated log density, rewritten so that they keep their digits.

Like terms are collected, so that what cancels does so exactly, as n·log(s) does in a Weibull. A
parameter inside a sum is split into its origin and its offset. Each term also has a wide form,
which is slower but works where a parameter is far from 1 or beyond the floats.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from exactbayes.formulas.intervals import Interval
from exactbayes.formulas.kinks import corners, is_kinked
from exactbayes.formulas.linear import linear_terms
from exactbayes.formulas.log_form import LogWriter, applied, log_name
from exactbayes.formulas.separation import Product, Separated
from exactbayes.formulas.structure import Structure, keeps_digits
from exactbayes.formulas.support import Support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Name,
    Number,
    joined,
    names_in,
    substitute,
    walk,
)

_MOST_MONOMIALS = 16
# The fields of a square's statistics. Σ w (y − m)² = squares + weight · (centre + offset − m)².
SQUARE_FIELDS = ("weight", "centre", "offset", "squares")

# A number, times a product of formulas.
_Monomial = tuple[float, tuple[Expression, ...]]
# A statistic as a sum of numbers times the sums at the given positions.
Combination = list[tuple[float, int]]


def origin_name(parameter: str) -> str:
    return "`origin " + parameter


def offset_name(parameter: str) -> str:
    return "`offset " + parameter


def square_name(field: str, position: int) -> str:
    return f"`{field} {position}"


class Spelling(NamedTuple):
    """`factor` times `amount`. In `amount`, the formulas of the columns have become names."""

    factor: Expression
    amount: Expression
    parts: dict[str, Expression]
    # The other names in `amount`.
    inputs: tuple[str, ...]
    keeps_digits: bool


class Root(NamedTuple):
    """The value of a parameter at which a term has a kink."""

    formula: Expression
    is_jump: bool


@dataclass(frozen=True, eq=False)
class Term:
    """A formula of the parameters, times statistics or a sum over the rows."""

    # Each row's weight, if the amount is summed over the rows.
    row: Expression | None
    parameters: frozenset[str]
    columns: tuple[str, ...]
    statistics: tuple[str, ...]
    # For boxes, as written and then wide. None if the wide form is the same.
    plain: Spelling
    plain_wide: Spelling | None
    # For points, with origins and offsets.
    anchored: Spelling
    anchored_wide: Spelling | None
    is_simple: bool
    is_kinked: bool
    # Whether it can truly be log 0.
    can_vanish: bool
    repeats_a_parameter: bool
    is_residual: bool
    roots: dict[str, list[Root]]

    @property
    def parts(self) -> list[Expression]:
        """The formulas of the columns through which alone a row enters."""
        spellings = (self.plain, self.plain_wide, self.anchored, self.anchored_wide)
        return list(dict.fromkeys(x for s in spellings if s for x in s.parts.values()))


class Terms(NamedTuple):
    terms: list[Term]
    combinations: dict[str, Combination]
    # What expansion leaves that is free of the parameters. It would only add to the rounding.
    constant: Combination


def writer_for(parameters: Mapping[str, Support], known: Mapping[str, Support]) -> LogWriter:
    with_logs, positive = (
        {name for name, x in ranges.items() if x.lower >= 0} for ranges in (parameters, known)
    )
    return LogWriter(with_logs, positive, wide=False)


def terms_of(
    form: Separated, unknown: Mapping[str, Support], known: Mapping[str, Support]
) -> Terms:
    parameters, speller = tuple(unknown), _Speller(unknown, known)
    collected: dict[tuple[Expression, ...], Combination] = {}
    constant = []
    for position, term in enumerate(form.sums):
        for number, factors in speller.monomials(term.parameter):
            if factors or term.parameter == ONE:
                collected.setdefault(tuple(sorted(factors, key=str)), []).append((number, position))
            else:
                constant.append((number, position))
    _join_beta(collected, form)
    statistic = {factors: Name(f"`sum {k}") for k, factors in enumerate(collected)}
    terms = [speller.term(*pair) for pair in _linear_factors(statistic, parameters)]
    terms += [speller.square(position, term) for position, term in enumerate(form.squares)]
    weights: dict[tuple[Expression, Expression], list[Expression]] = {}
    for term in form.mixed:
        weights.setdefault((term.parameter, term.mixed), []).append(term.row)
    terms += [speller.term(*pair, row=joined("+", rows)) for pair, rows in weights.items()]
    return Terms(terms, {statistic[k].name: x for k, x in collected.items()}, constant)


def _join_beta(collected: dict[tuple[Expression, ...], Combination], form: Separated) -> None:
    """lgamma(a) + lgamma(b) − lgamma(a + b) would cancel when one is far larger than the other."""

    def weights(x: Expression, sign: float) -> list[tuple[float, Expression]]:
        return [
            (sign * c, form.sums[k].row) for c, k in collected.get((Apply("lgamma", (x,)),), [])
        ]

    for factors in list(collected):
        match factors:
            case (Apply("lgamma", (Apply("+", (a, b)) as total,)),) if a != b and (
                weights(a, 1) == weights(b, 1) == weights(total, -1) != []
            ):
                first, *_ = (collected.pop((Apply("lgamma", (x,)),)) for x in (a, b, total))
                collected[Apply("logbeta", (a, b)),] = first


def _linear_factors(
    statistic: Mapping[tuple[Expression, ...], Name], parameters: tuple[str, ...]
) -> Iterator[tuple[Expression, Expression]]:
    """Each factor and its amount. a·f + b·θ·f becomes f·(a + b·θ), which can be anchored."""
    amounts: dict[tuple[Expression, ...], Expression] = dict(statistic)
    for factors, name in product(statistic, map(Name, parameters)):
        rest = tuple(x for x in factors if x != name)
        if rest and len(rest) == len(factors) - 1 and {factors, rest} <= amounts.keys():
            amounts[rest] = Apply("+", (amounts[rest], Apply("*", (amounts.pop(factors), name))))
    return ((_product(factors), amount) for factors, amount in amounts.items())


def _product(factors: tuple[Expression, ...]) -> Expression:
    """Equal factors become a power, or an underflow before them would hide their overflow."""
    counts = Counter(factors).items()
    return joined("*", [x if k == 1 else Apply("**", (x, Number(float(k)))) for x, k in counts])


class _Speller:
    def __init__(self, unknown: Mapping[str, Support], known: Mapping[str, Support]) -> None:
        plain, self._parameters = writer_for(unknown, known), tuple(unknown)
        ranges = {
            name: Interval(*np.array(x[:2], float)) for name, x in {**known, **unknown}.items()
        }
        self._writer, self._wide = (
            LogWriter(plain.with_logs, plain.positive, wide, ranges) for wide in (False, True)
        )
        self._structure = Structure(self._parameters, self._writer)

    def monomials(self, node: Expression) -> list[_Monomial]:
        match node:
            case Number(value):
                return [(value, ())]
            case Apply("neg", (a,)):
                return [(-number, factors) for number, factors in self.monomials(a)]
            case Apply("+" | "-", (a, b)):
                return self.monomials(a) + self.monomials(
                    Apply("neg", (b,)) if node.operator == "-" else b
                )
            case Apply("/", (a, Number(value))) if value:
                return [(number / value, factors) for number, factors in self.monomials(a)]
            case Apply("*", (a, b)):
                pairs = list(product(self.monomials(a), self.monomials(b)))
                is_shared = self._structure.parameters_in(a) & self._structure.parameters_in(b)
                if len(pairs) <= (1 if is_shared else _MOST_MONOMIALS):
                    return [(x * y, first + second) for (x, first), (y, second) in pairs]
            case Apply("logbessel", (Number(0), x)) if self._writer.never_negative(x):
                return [*self.monomials(x), (1.0, (Apply("logscaledbessel", (x,)),))]
        return [(1.0, (node,))]

    def square(self, position: int, term: Product) -> Term:
        assert term.square is not None
        weight, centre, offset, squares = (Name(square_name(x, position)) for x in SQUARE_FIELDS)
        residual = Apply("-", (centre, term.square[1]))
        distance = Apply("**", (Apply("+", (residual, offset)), Number(2.0)))
        amount = Apply("+", (squares, Apply("*", (weight, distance))))
        return self.term(term.parameter, amount, like=Apply("**", (residual, Number(2.0))))

    def term(
        self,
        factor: Expression,
        amount: Expression,
        row: Expression | None = None,
        like: Expression | None = None,
    ) -> Term:
        """`like` has the structure of the amount, without the statistics that only scale it."""
        structure = self._structure
        factor, amount = map(self._writer.with_sums_in_logs, (factor, amount))
        known = tuple(x for x in names_in(amount) if not structure.parameters_in(Name(x)))
        like = like or (ONE if row is None else amount)
        shape = applied("*", factor, like)
        wide = self._wide.widened(factor), amount if row is None else self._wide.widened(amount)

        def spelled(factor: Expression, amount: Expression, rewrite: bool) -> Spelling:
            whole = applied("*", factor, like if row is None else amount)
            exact = {x for x in walk(whole) if not structure.parameters_in(x)}
            parts: dict[str, Expression] = {}
            amount = amount if row is None else self._lifted(amount, parts)
            if rewrite:
                factor, amount = (
                    self._anchored(x, lambda k: k not in parts) for x in (factor, amount)
                )
            inputs = tuple(x for x in names_in(amount) if x not in parts)
            return Spelling(factor, amount, parts, inputs, keeps_digits(whole, self._writer, exact))

        is_same = wide == (factor, amount)
        return Term(
            row,
            frozenset(structure.parameters_in(factor, amount)),
            () if row is None else known,
            known if row is None else (),
            spelled(factor, amount, False),
            None if is_same else spelled(*wide, False),
            spelled(factor, amount, True),
            None if is_same else spelled(*wide, True),
            structure.is_simple(shape),
            is_kinked(shape),
            is_kinked(shape, but="abs"),
            structure.repeats_a_parameter(shape),
            structure.is_residual(shape),
            {name: list(_roots(shape, name)) for name in self._parameters},
        )

    def _lifted(self, node: Expression, parts: dict[str, Expression]) -> Expression:
        """Put a name in the place of each largest part that is of the columns alone."""
        if names_in(node) and not self._structure.parameters_in(node):
            parts[name := f"`part {node}"] = node
            return Name(name)
        if isinstance(node, Apply):
            return Apply(node.operator, tuple(self._lifted(x, parts) for x in node.operands))
        return node

    def _anchored(self, node: Expression, is_constant: Callable[[str], bool]) -> Expression:
        """In each sum, the known parts meet the origins first, and the offsets come last."""
        if not isinstance(node, Apply):
            return node
        if node.operator == "logabs" and self._is_parameter(node.operands[0]):
            return Name(log_name(names_in(node)[0]))
        if node.operator == "log1m" and self._is_parameter(x := node.operands[0]):
            return Apply("log1mgap", (x, self._anchored(Apply("-", (ONE, x)), is_constant)))
        if node.operator not in ("+", "-"):
            return Apply(
                node.operator, tuple(self._anchored(x, is_constant) for x in node.operands)
            )
        first, middle, last = [], [], []
        for operator, part in _signed_parts(node, "+"):
            factors = part.operands if isinstance(part, Apply) and part.operator == "*" else (part,)
            moving = [x for x in factors if self._structure.parameters_in(x)]
            if not moving:
                first.append((operator, part))
            elif (
                len(moving) == 1
                and self._is_parameter(moving[0])
                and all(map(is_constant, names_in(part)))
            ):
                (name,) = names_in(moving[0])
                first.append((operator, substitute(part, {name: Name(origin_name(name))})))
                last.append((operator, substitute(part, {name: Name(offset_name(name))})))
            else:
                middle.append((operator, self._anchored(part, is_constant)))
        (operator, total), *rest = first + middle + last
        total = total if operator == "+" else applied("neg", total)
        for operator, part in rest:
            total = Apply(operator, (total, part))
        return total

    def _is_parameter(self, node: Expression) -> bool:
        return isinstance(node, Name) and node.name in self._parameters


def _signed_parts(node: Expression, sign: str) -> list[tuple[str, Expression]]:
    match node:
        case Apply("+" | "-" as operator, (a, b)):
            return _signed_parts(a, sign) + _signed_parts(b, "+" if operator == sign else "-")
    return [(sign, node)]


def _roots(term: Expression, name: str) -> Iterator[Root]:
    for part, is_jump in corners(term):
        if log_name(name) in (names := names_in(part)):
            continue
        linear = linear_terms(part, set(names) - {name})
        if linear is not None and name in linear:
            root = Apply("/", (Apply("neg", (linear.get(None, Number(0.0)),)), linear[name]))
            yield Root(root, is_jump)
