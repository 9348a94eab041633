"""The `Family` record: a likelihood whose arguments are bound to columns and unknowns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

from exactbayes.distributions import Distribution
from exactbayes.errors import ModelError
from exactbayes.families.roles import ROLES, Quantity, other_role
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.functions import Functions
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import Call, parse_formula, parse_own
from exactbayes.formulas.support import parse_ends, read_support
from exactbayes.formulas.tree import (
    ONE,
    Apply,
    Expression,
    Indicator,
    Name,
    Number,
    columns_in,
    indicators_in,
    names_in,
    substitute,
    without_ones,
)
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import Domain
from exactbayes.priors import ConjugatePrior
from exactbayes.statistics import Rows, Statistics, Term
from exactbayes.statistics.base import Reducer
from exactbayes.statistics.dispersion import Dispersion
from exactbayes.statistics.scatter import Scatter

# Row terms by role. The observation's role is "x".
Values: TypeAlias = Mapping[str, Term]

Levels: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]

# A member of the conjugate family, or a density in the parameters: a formula, or a function from
# arrays of their values, by name, to the log density.
JeffreysPrior: TypeAlias = ConjugatePrior[Any] | Expression | Callable[[Mapping[str, Term]], Term]

# Each way of giving a spread or a scale, as a power of the precision or the rate.
_POWERS = {"scale": -1.0, "variance": -1.0, "sigma": -0.5, "sd": -0.5}


def role_name(role: str) -> str:
    """A role's name in a formula. No parameter can have it, since names cannot hold a backtick."""
    return "`" + role


@dataclass(frozen=True)
class Slot:
    """One argument in a family's signature."""

    # Names the known part of the argument, in `Values` and in `predictive`.
    role: str
    noun: str
    domain: Domain
    # The first is what a positional argument means.
    keywords: tuple[str, ...] = ()
    # Whether it can be an unknown parameter, and if so whether times a known factor.
    unknown: Literal["never", "alone", "scaled"] = "never"
    keyword_only: bool = False
    # Whether it may be written as the response plus the rest, as a number of trials may.
    is_total: bool = False
    # Other roles that are the same as its own in this family, as a Poisson's mean is its rate.
    synonyms: tuple[str, ...] = ()

    def other_role(self, argument: "Argument") -> tuple[str, str] | None:
        """A name in the argument that, without its keyword, would be taken for another role."""
        name = argument.unknown or (argument.known.name if isinstance(argument.known, Name) else "")
        role = other_role(name, self.keywords[0], self.synonyms)
        return None if role is None else (name, role)

    def written(self, argument: "Argument") -> str:
        """The argument, with its keyword unless its place is enough."""
        is_plain = argument.keyword == self.keywords[0] and not self.other_role(argument)
        return f"{argument.keyword}=" * (self.keyword_only or not is_plain) + str(argument)

    def usual_keyword(self, keyword: str) -> str:
        """The first keyword that means the same, so that one model has one spelling."""
        return next(x for x in self.keywords if _POWERS.get(x) == _POWERS.get(keyword))


@dataclass(frozen=True)
class Argument:
    """`known`, or the parameter called `unknown` times `known`."""

    keyword: str
    unknown: str | None
    known: Expression

    @property
    def power(self) -> float:
        return _POWERS.get(self.keyword, 1.0)

    def as_rate(self, value: Term) -> Term:
        """A value of this argument, turned into a rate or a precision."""
        return value if self.power == 1 else 1.0 / (value if self.power == -1 else value * value)

    def __str__(self) -> str:
        if self.unknown is None:
            return str(self.known)
        unknown = Name(self.unknown)
        return str(unknown if self.known == ONE else Apply("*", (unknown, self.known)))


class Check(NamedTuple):
    """A rule for each row. In `complaint`, `{role}` stands for "its formula = its value"."""

    holds: Term
    complaint: str


class Entry(NamedTuple):
    """A row of the manual's catalogue. An empty cell means quadrature."""

    notation: str
    prior: str = ""
    # The posterior's hyperparameters, after n rows x.
    update: str = ""
    # None if there is none.
    predictive: str | None = ""
    # By the separate rules, which give the default.
    jeffreys: str = ""


class Density(NamedTuple):
    """Formulas in x and each argument's keyword."""

    formula: str
    support: str
    # P(X > x), which lets rows be censored.
    tail: str | None = None
    # Fisher's, by keyword or pair of keywords. It is about the log of an argument that is positive.
    information: Mapping[str, str] | None = None
    # The unknown that is an angle, if there is one.
    direction: str | None = None


class ConjugateForm(Reducer, Protocol):
    """How rows become the statistics of an update rule."""

    def predictive(self, posterior: Any, values: Values) -> Distribution | None:
        """A new row's distribution under a conjugate posterior, or None if it has no name."""

    def shortfalls(self, hyperparameter: str, statistics: Any) -> dict[str, Term]:
        """What the data may lack when this hyperparameter leaves the posterior improper.

        Each description maps to the groups that it fits. The first that fits is shown.
        """


# The families that the model notation can name. One that declares `entries` is entered here.
CATALOGUE: "dict[str, type[Family]]" = {}


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """A likelihood for one column. `fit` builds one from the model notation.

    A subclass declares its signature and its density. A tail, a formula for Jeffreys's prior and
    a conjugate form are optional. Everything else is written once, elsewhere.
    """

    outcome: ClassVar[Slot]
    slots: ClassVar[tuple[Slot, ...]]
    entries: ClassVar[tuple[Entry, ...]] = ()
    # Whether the observation is an angle.
    is_circular: ClassVar[bool] = False

    response: str
    arguments: tuple[Argument, ...]
    # What is observed, if that is not just the column `response`.
    left: Expression | None = field(default=None, kw_only=True)
    # The labels of each column that has a coefficient for each.
    levels: Levels = field(default=(), kw_only=True)
    # The model as it was written, if the arguments do not show that.
    notation: str = field(default="", kw_only=True, compare=False)

    def __init_subclass__(cls) -> None:
        if "entries" in vars(cls):
            CATALOGUE[cls.__name__] = cls

    @classmethod
    def from_call(
        cls, responses: tuple[str, ...], call: Call, columns: tuple[str, ...]
    ) -> "Family | None":
        """A family whose notation its slots cannot describe reads it here. Others give None."""
        return None

    def density(self) -> Density | None:
        """None in a family that has only its conjugate form."""
        return None

    def why_no_density(self) -> str:
        return f"the model {self} has only its closed form. Leave the prior out."

    @property
    def likelihood(self) -> Likelihood:
        """The density as a tree, in which each role is the name `role_name(role)`."""
        if (density := self.density()) is None:
            raise ModelError(self.why_no_density())
        lower, upper, integers = parse_ends(density.support)
        parameters, constants = [], []
        for slot, argument in zip(self.slots, self.arguments, strict=True):
            interval = read_support(slot.domain.interval)
            if _has_known_part(slot, argument):
                constants.append((role_name(slot.role), interval))
            if argument.unknown is not None:
                parameters.append((argument.unknown, interval))
        return Likelihood(
            role_name("x"),
            self.in_roles(density.formula),
            self.in_roles(lower),
            self.in_roles(upper),
            integers,
            tuple(parameters),
            tuple(constants),
            direction=density.direction,
        )

    def survival(self) -> Expression | None:
        """P(X > x) in the same names as `likelihood`, if it has a formula."""
        density = self.density()
        return None if density is None or density.tail is None else self.in_roles(density.tail)

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        """Any member of the family of priors that `conjugate_form` serves, or None."""
        return None

    @property
    def conjugate_form(self) -> ConjugateForm | None:
        return None

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        """Jeffreys's prior, by the joint rule or for each parameter separately."""
        if (formula := self.jeffreys_formula(joint and len(self.parameters) > 1)) is None:
            raise ModelError(
                f"Jeffreys's prior for {self} has no formula. Give each unknown a prior, as in "
                f"{{{self.parameters[0]!r}: 'Gamma(2, rate=0.1)', ...}}."
            )
        return self._in_unknowns(formula)

    def reference_prior(self, of: str) -> JeffreysPrior:
        """For this parameter of interest. With one parameter, it is Jeffreys's."""
        if len(self.parameters) == 1:
            return self.jeffreys_prior(True)
        if self.catalogued.density() is None:
            raise self._no_reference("it has only its closed form")
        from exactbayes.families.derived.objective import catalogued_reference

        return catalogued_reference(self, of)

    def _no_reference(self, reason: str) -> ModelError:
        return ModelError(
            f"the reference prior of {self} is not derived, since {reason}. Use "
            "'independence-jeffreys', or give a prior."
        )

    def jeffreys_formula(self, joint: bool) -> str | None:
        """The same in the arguments' keywords, each known argument being taken as 1."""
        return None

    def scatter(self, rows: Rows, values: Values) -> Scatter | None:
        """The sums that measure dispersion, in a family whose mean fixes its variance."""
        return None

    def dispersion(self, statistics: Any, scatter: Scatter | None) -> Dispersion | None:
        return None if scatter is None else scatter.dispersion()

    def size(self, statistics: Any, scatter: Scatter | None) -> Term:
        """How much data each group has: its trials, its exposure, or else its rows."""
        return statistics.n

    def log_mean(self, statistics: Any) -> Term | None:
        """An estimate of the log of the mean row, if the location is a median that may differ."""
        return None

    def quantity(self, name: str) -> Quantity:
        """What an unknown, or an element of one, measures."""
        keyword = next((x.keyword for x in self.arguments if x.unknown == name), None)
        if keyword is None:
            return Quantity("", name)
        role = ROLES.get(keyword, keyword)
        return Quantity(role, f"{role} {'of ' * (role != 'mean')}{self.response}")

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        """The default and the name of its rule, where that is not the independence Jeffreys."""
        return None

    @property
    def bound_likelihood(self) -> Likelihood:
        """The same, with each role that is a plain number replaced by it."""
        numbers = {
            role_name(role): Number(float(evaluate(formula, {})))
            for role, formula in self.formulas.items()
            if not names_in(formula)
        }
        likelihood = self.likelihood.replacing(numbers)
        return replace(likelihood, density=without_ones(likelihood.density))

    def in_roles(self, formula: str | Expression) -> Expression:
        """A formula in x and each argument's keyword, in the names that `likelihood` uses."""
        meanings: dict[str, Expression] = {"x": Name(role_name("x"))}
        for slot, argument in zip(self.slots, self.arguments, strict=True):
            factors = [Name(argument.unknown)] if argument.unknown else []
            factors += [Name(role_name(slot.role))] * _has_known_part(slot, argument)
            meanings[argument.keyword] = Apply("*", tuple(factors)) if factors[1:] else factors[0]
        return substitute(parse_own(formula) if isinstance(formula, str) else formula, meanings)

    def in_unknowns(self, formula: Expression) -> Expression:
        """A formula in the names of `catalogued`, with its arguments written out."""
        return formula

    def _in_unknowns(self, formula: str) -> Expression:
        """A formula in the arguments' keywords, with each known argument taken as 1."""
        meanings = {x.keyword: Name(x.unknown) if x.unknown else ONE for x in self.arguments}
        return without_ones(substitute(parse_formula(formula), meanings))

    @property
    def for_new_rows(self) -> "Family":
        """The family that a prediction is made with."""
        return self

    def holding(self, names: tuple[str, ...]) -> "Family":
        """With these unknowns known, row by row."""
        from exactbayes.families.held import Held

        return Held(self.response, self.arguments, self, names) if names else self

    @property
    def catalogued(self) -> "Family":
        """The family whose density this one has, with a bare unknown for each formula of them."""
        return self

    def require_density(self, where: Callable[[], Mapping[str, Array]]) -> None:
        """Refuse a user's formula whose total is not 1 where the posterior lies."""
        return

    def joint_checks(self, values: Values) -> list[Check]:
        """Rules that tie a row's values together."""
        return []

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names taken as unknown."""
        return tuple(x.unknown for x in self.arguments if x.unknown is not None)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names taken as columns."""
        return columns_in(*self.formulas.values())

    @cached_property
    def indicators(self) -> tuple[Indicator, ...]:
        return indicators_in(*self.formulas.values())

    @cached_property
    def label_columns(self) -> tuple[str, ...]:
        """The columns that are compared with text."""
        return tuple(dict.fromkeys(x.column for x in self.indicators))

    @property
    def may_be_empty(self) -> tuple[str, ...]:
        """The columns in which an empty cell has a meaning."""
        return ()

    @property
    def observation_columns(self) -> tuple[str, ...]:
        return columns_in(self.formulas.get("x", ONE))

    @property
    def observation(self) -> Expression:
        return Name(self.response) if self.left is None else self.left

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        """What is known of a row, by role."""
        known = {slot.role: x.known for slot, x in zip(self.slots, self.arguments, strict=True)}
        return {"x": self.observation, **known}

    @cached_property
    def checked_formulas(self) -> dict[str, Expression]:
        """`formulas`, and the columns inside the larger ones."""
        inner = columns_in(*(x for x in self.formulas.values() if not isinstance(x, Name)))
        filled = (name for name in inner if name not in self.may_be_empty)
        return self.formulas | {f"column{k}": Name(name) for k, name in enumerate(filled)}

    def values(self, row: Mapping[str, Term], functions: Functions) -> Values:
        return {role: evaluate(formula, row, functions) for role, formula in self.formulas.items()}

    def multiplicity(self, values: Values) -> Term | None:
        """How many observations each row is, if not always one."""
        return None

    def reduced(
        self, reducer: Reducer, rows: Rows, values: Values
    ) -> tuple[Statistics, Scatter | None]:
        return reducer.reduce(rows, values), self.scatter(rows, values)

    def why_no_evidence(self) -> str | None:
        """Not None if the statistics lack the likelihood's constant."""
        return None

    def checks(self, values: Values) -> list[Check]:
        """Every rule that a row must meet. Constant arguments are checked when they are bound."""
        single = [
            Check(slot.domain.holds(x), f"{{{slot.role}}}; {slot.noun} must be {slot.domain.words}")
            for slot in (self.outcome, *self.slots)
            if not isinstance(x := values[slot.role], float)
        ]
        return single + self.joint_checks(values)

    def __repr__(self) -> str:
        shown = map(Slot.written, self.slots, self.arguments)
        return self.notation or f"{Name(self.response)} ~ {type(self).__name__}({', '.join(shown)})"


def _has_known_part(slot: Slot, argument: Argument) -> bool:
    return argument.unknown is None or slot.unknown == "scaled"


class ConjugateFamily(Family):
    """A family that is its own `ConjugateForm`, for the unknowns that have a conjugate prior."""

    keeps_rows = False
    # Whether `reduce` also serves right-censored rows, for which `values["observed"]` is 0.
    stays_conjugate_if_censored: ClassVar[bool] = False

    @property
    def conjugate(self) -> ConjugatePrior[Any] | None:
        member = self.jeffreys_prior(False)
        return member if isinstance(member, ConjugatePrior) else None

    @property
    def conjugate_form(self) -> ConjugateForm:
        return self

    @abstractmethod
    def reduce(self, rows: Rows, values: Values) -> Statistics: ...

    @abstractmethod
    def named(self, statistics: Any) -> dict[str, Term]: ...

    def predictive(self, posterior: Any, values: Values) -> Distribution | None:
        return None

    def shortfalls(self, hyperparameter: str, statistics: Any) -> dict[str, Term]:
        return {"too few rows": True}


@dataclass(frozen=True, repr=False)
class Wrapper(Family):
    """Another way in which the observations of the family `whole` may be recorded."""

    whole: Family

    @property
    def for_new_rows(self) -> Family:
        return self.whole

    @property
    def catalogued(self) -> Family:
        return self.whole.catalogued

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.whole.parameters

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        return self.whole.jeffreys_prior(joint)

    def reference_prior(self, of: str) -> JeffreysPrior:
        return self.whole.reference_prior(of)

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        return self.whole.default_prior()

    def quantity(self, name: str) -> Quantity:
        return self.whole.quantity(name)
