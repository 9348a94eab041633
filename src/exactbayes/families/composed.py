"""A catalogued family whose arguments are formulas of unknowns and columns."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from exactbayes.families.base import (
    Argument,
    Check,
    Family,
    JeffreysPrior,
    Slot,
    Values,
    role_name,
)
from exactbayes.families.matched import Matched
from exactbayes.families.roles import Quantity
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.log_form import LogWriter
from exactbayes.formulas.separation import factors_of
from exactbayes.formulas.support import Support, read_support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Indicator,
    Name,
    Number,
    joined,
    names_in,
    substitute,
    walk,
    without_ones,
)
from exactbayes.numerics.domains import NON_NEGATIVE, REAL

LINE, POSITIVE_LINE = Support(-np.inf, np.inf), Support(0.0, np.inf)
_ZERO = Number(0.0)


def placeholder(keyword: str) -> str:
    """The unknown that stands for a whole argument."""
    return role_name(f"argument {keyword}")


@dataclass(frozen=True, repr=False)
class Composed(Matched):
    """`deaths ~ Binomial(n, logistic(a + b*dose))`.

    Its slots are the base's, and then one for each largest part that is of columns alone. Where
    the unknowns put an argument outside its domain, the likelihood is 0.
    """

    base: Family
    # What each placeholder of the base stands for, in the unknowns and the parts' roles.
    inner: tuple[tuple[str, Expression], ...]
    ranges: tuple[tuple[str, Support], ...]
    # The comparisons that the ranges do not ensure.
    conditions: tuple[Expression, ...]
    # The ranges that the user gave.
    given_ranges: tuple[tuple[str, Support], ...]

    @classmethod
    def of(
        cls,
        kind: type[Family],
        response: str,
        formulas: list[tuple[str, Expression]],
        unknowns: Collection[str],
        expansions: Mapping[str, Expression],
        given_ranges: Mapping[str, Support],
    ) -> Self:
        """`formulas` has each slot's keyword. `expansions` writes out each name such as b[wool]."""
        arguments, inner, demands = [], {}, []
        for slot, (keyword, formula) in zip(kind.slots, formulas, strict=True):
            if set(unknowns).isdisjoint(names_in(formula)):
                arguments.append(Argument(keyword, None, formula))
                continue
            known, formula = (
                _split(formula, unknowns) if slot.unknown == "scaled" else (ONE, formula)
            )
            arguments.append(Argument(keyword, placeholder(keyword), known))
            inner[placeholder(keyword)] = formula
            demands += [(formula, read_support(slot.domain.interval)), *_domains(formula, unknowns)]
        ranges = {name: given_ranges.get(name, LINE) for name in unknowns}
        conditions = _narrowed(ranges, demands)
        by_unknown = {
            own: _within(support, given_ranges.get(own, LINE))
            for name, support in ranges.items()
            for own in _unknowns_of(expansions.get(name, Name(name)))
        }
        parts: dict[Expression, Name] = {}

        def in_roles(formula: Expression) -> Expression:
            return _with_parts(substitute(formula, expansions), by_unknown, parts)

        in_parts = tuple((name, in_roles(formula)) for name, formula in inner.items())
        held = tuple(map(in_roles, conditions))
        return cls(
            response,
            (*arguments, *(Argument("", None, part) for part in parts)),
            kind(response, tuple(arguments)),
            in_parts,
            tuple(by_unknown.items()),
            held,
            tuple(given_ranges.items()),
        )

    @cached_property
    def slots(self) -> tuple[Slot, ...]:  # type: ignore[override]
        parts, is_signless = self.arguments[len(self.base.slots) :], LogWriter((), (), False)
        own = (
            Slot(f"part {k}", "it", NON_NEGATIVE if _is_positive(x.known, is_signless) else REAL)
            for k, x in enumerate(parts)
        )
        return *self.base.slots, *own

    @property
    def outcome(self) -> Slot:  # type: ignore[override]
        return self.base.outcome

    @property
    def catalogued(self) -> Family:
        return self.base

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.ranges)

    def joint_checks(self, values: Values) -> list[Check]:
        return self.base.joint_checks(values)

    def in_unknowns(self, formula: Expression) -> Expression:
        return substitute(formula, dict(self.inner))

    @cached_property
    def likelihood(self) -> Likelihood:
        base, parts = self.base.likelihood, self.slots[len(self.base.slots) :]
        constants = ((role_name(x.role), read_support(x.domain.interval)) for x in parts)
        return replace(
            base,
            density=joined("*", [self.in_unknowns(base.density), *self.conditions]),
            lower=self.in_unknowns(base.lower),
            upper=self.in_unknowns(base.upper),
            parameters=self.ranges,
            constants=(*base.constants, *constants),
            direction=None,
        )

    def survival(self) -> Expression | None:
        tail = self.base.survival()
        return None if tail is None else self.in_unknowns(tail)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        if self._form is not None and self._form.is_jeffreys:
            return self._form.jeffreys_prior(joint)
        from exactbayes.families.information import jeffreys_prior

        return jeffreys_prior(self, dict(self.inner), joint)

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        from exactbayes.families.forms import form_of

        return None if (form := form_of(self)) is None else form.default_prior()

    def reference_prior(self, of: str) -> JeffreysPrior:
        if self.parameters[1:] and self.slots[len(self.base.slots) :]:
            raise self._no_reference("its information depends on the design")
        return super().reference_prior(of)

    def quantity(self, name: str) -> Quantity:
        for own, formula in self.inner:
            if formula == Name(name):
                return self.base.quantity(own)
        return Quantity("", name)


def _unknowns_of(expansion: Expression) -> list[str]:
    return [x.name for x in walk(expansion) if type(x) is Name]


def _within(one: Support, other: Support) -> Support:
    return Support(
        max(one.lower, other.lower), min(one.upper, other.upper), one.integers or other.integers
    )


def _split(formula: Expression, unknowns: Collection[str]) -> tuple[Expression, Expression]:
    """The factors that have columns and no unknown, and the rest."""
    factors = [x for x in factors_of(formula) if x != ONE]
    is_known = [bool(names_in(x)) and set(unknowns).isdisjoint(names_in(x)) for x in factors]
    if not any(is_known):
        return ONE, formula
    pairs = list(zip(factors, is_known, strict=True))
    known, rest = (
        joined("*", (x for x, is_it in pairs if is_it == side)) for side in (True, False)
    )
    return without_ones(known), without_ones(rest)


def _domains(
    formula: Expression, unknowns: Collection[str]
) -> Iterator[tuple[Expression, Support]]:
    """The parts of a formula that must lie in a range for it to be a real number."""
    for node in walk(formula):
        match node:
            case Apply("**", (_, Number(power) | Apply("neg", (Number(power),)))) if power % 1 == 0:
                continue
            case Apply("log" | "sqrt" | "**" | "logit" as name, (part, *_)):
                if not set(unknowns).isdisjoint(names_in(part)):
                    yield part, Support(0.0, 1.0) if name == "logit" else POSITIVE_LINE


def _narrowed(
    ranges: dict[str, Support], demands: list[tuple[Expression, Support]]
) -> list[Expression]:
    """Narrow the ranges to meet each demand on a formula, and give comparisons for the rest.

    These allow the ends, since a column's 0 puts a formula there for every value of the unknowns.
    """
    conditions: list[Expression] = []
    # Inner parts and bare names come first, since they may settle the formulas around them.
    for formula, support in sorted(demands, key=lambda x: sum(1 for _ in walk(x[0]))):
        if isinstance(formula, Name):
            ranges[formula.name] = _within(ranges[formula.name], support)
            continue
        if support.lower != 0:  # the whole line, or a direction
            continue
        writer = LogWriter([name for name, x in ranges.items() if x.lower >= 0], (), False)
        factors = (_base_of(x) for x in factors_of(formula) if not _is_positive(x, writer))
        match list(factors):
            case []:
                pass
            case [Name(name)] if name in ranges:
                ranges[name] = _within(ranges[name], POSITIVE_LINE)
            case _:
                conditions.append(Apply("<=", (_ZERO, formula)))
        if support.upper == 1 and not _is_at_most_one(formula, ranges):
            conditions.append(Apply("<=", (formula, ONE)))
    return list(dict.fromkeys(conditions))


def _base_of(factor: Expression) -> Expression:
    match factor:
        case Apply("/", (Number(1), divisor)):
            return divisor
    return factor


def _is_positive(node: Expression, writer: LogWriter) -> bool:
    match node:
        case Indicator() | Name("pi"):
            return True
        case Apply("-", (Number(1), Apply("logistic" | "normal_cdf", _))):
            return True
        case Apply("-", (Number(1), Apply("exp", (Apply("neg", (rate,)),)))):
            return writer.never_negative(rate)
    return writer.never_negative(node)


def _is_at_most_one(node: Expression, ranges: Mapping[str, Support]) -> bool:
    writer = LogWriter([name for name, x in ranges.items() if x.lower >= 0], (), False)
    match node:
        case Name(name) if name in ranges:
            return ranges[name].upper <= 1
        case Apply("logistic" | "normal_cdf", _):
            return True
        case Apply("-", (Number(1), rest)) | Apply("exp", (Apply("neg", (rest,)),)):
            return writer.never_negative(rest)
        case Apply("/", (top, Apply("+", both))):
            return top in both and writer.never_negative(node)
        case Apply("*", both):
            return all(_is_at_most_one(x, ranges) and _is_positive(x, writer) for x in both)
    return False


def _with_parts(
    node: Expression, unknowns: Collection[str], parts: dict[Expression, Name]
) -> Expression:
    """Put a role in the place of each largest part that is of columns alone."""
    names = set(names_in(node))
    if names - {"pi"} and names.isdisjoint(unknowns):
        return parts.setdefault(node, Name(role_name(f"part {len(parts)}")))
    if isinstance(node, Apply):
        return Apply(node.operator, tuple(_with_parts(x, unknowns, parts) for x in node.operands))
    return node
