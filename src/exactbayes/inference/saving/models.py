"""The likelihood: a model in the notation, a regression, or a derived family's definition."""

import re
from typing import Self

import numpy as np
from msgspec import UNSET, UnsetType

from exactbayes.errors import ModelError
from exactbayes.families import CATALOGUE, Argument, Family
from exactbayes.families.catalogue.multivariate_normal import MultivariateNormal
from exactbayes.families.composed import Composed
from exactbayes.families.derived.family import DerivedFamily
from exactbayes.families.regression import SPREAD, Regression
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.linear import Linear
from exactbayes.formulas.support import LIMITS
from exactbayes.formulas.tree import ONE, Apply, Expression, Name, columns_in, names_in, substitute
from exactbayes.inference.notation import Given, bind_model
from exactbayes.inference.saving.records import (
    Choice,
    Formula,
    Numbers,
    Range,
    Record,
    Tagged,
    from_formula,
    require,
    to_formula,
)


class SavedModel(Choice):
    __slots__ = ()


def saved_model(family: Family) -> SavedModel:
    if record := SavedModel.first_for(family):
        return record
    raise ModelError(
        f"the model {family} is a Python class, which cannot be saved. Build it with derive."
    )


class _Model(Tagged):
    """Each name keeps its role, whatever columns a later table has."""

    columns: list[str]
    unknowns: list[str]

    def built(self) -> Family:
        raise NotImplementedError

    def restored(self) -> Family:
        is_same = _roles(family := self.built()) == (self.columns, self.unknowns)
        require(is_same, "the model's names do not have their roles")
        return family


def _roles(family: Family) -> tuple[list[str], list[str]]:
    return list(family.columns), list(family.parameters)


class _NamedRange(Range):
    name: str


class _Written(_Model, SavedModel, tag="written"):
    """A model with formulas, as it was typed."""

    text: str
    ranges: list[_NamedRange]
    levels: dict[str, list[str]]
    label_columns: list[str]

    @classmethod
    def describing(cls, family: Family) -> Self | None:
        if not (whole := family.for_new_rows).notation:
            return None
        given = whole.given_ranges if isinstance(whole, Composed) else ()
        ranges = [_NamedRange.describing(x, name=name) for name, x in given]
        levels = {column: list(labels) for column, labels in whole.levels}
        return cls(*_roles(family), whole.notation, ranges, levels, list(family.label_columns))

    def built(self) -> Family:
        given = Given(
            tuple((x.name, x.restored()) for x in self.ranges),
            frozenset(self.unknowns),
            tuple((column, tuple(labels)) for column, labels in self.levels.items()),
        )
        return bind_model(self.text, (*self.columns, *self.label_columns), given)


class _Notation(_Model, SavedModel, tag="notation"):
    text: str
    known: dict[str, Numbers]

    @classmethod
    def describing(cls, family: Family) -> Self | None:
        name = next((name for name, kind in CATALOGUE.items() if type(family) is kind), None)
        if name is None or family.notation:
            return None
        pairs = zip(family.slots, family.arguments, strict=True)
        arguments = {x.keyword: _whole(x) for slot, x in pairs if slot.keywords}
        known = {}
        if isinstance(family, MultivariateNormal):
            spread = "precision" if family.is_precision else "cov"
            arguments = {"mu": Name(family.mean_name), spread: Name(family.spread_name)}
            values = {family.mean_name: family.known_mean, family.spread_name: family.known_spread}
            known = {name: np.array(x) for name, x in values.items() if x is not None}
        responses = [str(_Quoted(x)) for x in getattr(family, "responses", [family.response])]
        left = f"({', '.join(responses)})" if responses[1:] else responses[0]
        inside = ", ".join(f"{keyword}={_spelled(x)}" for keyword, x in arguments.items())
        return cls(*_roles(family), f"{left} ~ {name}({inside})", known)

    def built(self) -> Family:
        family = bind_model(self.text, tuple(self.columns))
        if isinstance(family, MultivariateNormal):
            return family.bind(**self.known)
        require(not self.known, "the model takes no known values")
        return family


class _Quoted(Name):
    """Python takes some names for identifiers that the notation reads only in backticks."""

    def __str__(self) -> str:
        return self.name if re.fullmatch(r"[^\W\d]\w*", self.name) else f"`{self.name}`"


def _spelled(formula: Expression) -> str:
    return str(substitute(formula, {name: _Quoted(name) for name in columns_in(formula)}))


def _whole(argument: Argument) -> Expression:
    if argument.unknown is None:
        return argument.known
    unknown = Name(argument.unknown)
    return unknown if argument.known == ONE else Apply("*", (unknown, argument.known))


class _Coefficient(Record):
    name: str
    factor: Formula


class _Spread(Record, rename={"keyword": "as"}):
    keyword: str
    name: str | None
    factor: Formula


class _Regression(_Model, SavedModel, tag="regression"):
    """Term by term, since a design can be longer than the notation allows."""

    response: str
    coefficients: list[_Coefficient]
    offset: Formula
    spread: _Spread

    @classmethod
    def describing(cls, family: Family) -> Self | None:
        if not isinstance(family, Regression) or family.notation:
            return None
        *terms, offset, noise = family.arguments
        coefficients = [_Coefficient(str(x.unknown), to_formula(x.known)) for x in terms]
        spread = _Spread(noise.keyword, noise.unknown, to_formula(noise.known))
        return cls(*_roles(family), family.response, coefficients, to_formula(offset.known), spread)

    def built(self) -> Regression:
        terms: Linear = {x.name: from_formula(x.factor) for x in self.coefficients}
        terms[None] = from_formula(self.offset)
        require(self.spread.keyword in SPREAD.keywords, "the spread is of no known kind")
        noise = Argument(self.spread.keyword, self.spread.name, from_formula(self.spread.factor))
        return Regression.of(self.response, terms, noise)


class _Ends(Record):
    lower: Formula
    upper: Formula
    integers: bool


class _Derived(_Model, SavedModel, tag="derived"):
    variable: str
    density: Formula
    support: _Ends
    parameters: list[_NamedRange]
    constants: list[_NamedRange]
    direction: str | None
    known: dict[str, Formula]
    closed_ends: dict[str, list[float]] | UnsetType = UNSET

    @classmethod
    def describing(cls, family: Family) -> Self | None:
        if not isinstance(family, DerivedFamily):
            return None
        stated, closed = family.stated, family.stated.closed_ends
        known = {stated.variable: family.observation} | {
            x.keyword: x.known for x in family.arguments if x.unknown is None
        }
        return cls(
            *_roles(family),
            stated.variable,
            to_formula(stated.density),
            _Ends(to_formula(stated.lower), to_formula(stated.upper), bool(stated.integers)),
            [_NamedRange.describing(x, name=name) for name, x in stated.parameters],
            [_NamedRange.describing(x, name=name) for name, x in stated.constants],
            stated.direction,
            {name: to_formula(x) for name, x in known.items()},
            {k: [x for own, x in closed if own == k] for k, _ in closed} or UNSET,
        )

    def built(self) -> DerivedFamily:
        """`derive` has already shown that the density integrates to 1, so SymPy is not needed."""
        stated = Likelihood(
            self.variable,
            from_formula(self.density),
            from_formula(self.support.lower),
            from_formula(self.support.upper),
            self.support.integers,
            tuple((x.name, x.restored()) for x in self.parameters),
            tuple((x.name, x.restored()) for x in self.constants),
            self.direction,
            tuple((name, x) for name, ends in (self.closed_ends or {}).items() for x in ends),
        )
        known = {name: from_formula(x) for name, x in self.known.items()}
        require(known.keys() == {self.variable, *dict(stated.constants)}, "a constant has no value")
        used = set(names_in(stated.density, stated.lower, stated.upper))
        require(used <= {*known, *stated.names, *LIMITS}, "the density has an undeclared name")
        return DerivedFamily.of(stated, known)
