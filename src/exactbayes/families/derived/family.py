"""The `Family` that `derive` returns."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from exactbayes.errors import ModelError, quote, suggest
from exactbayes.families.base import (
    Argument,
    Check,
    JeffreysPrior,
    Slot,
    Values,
    role_name,
)
from exactbayes.families.censored import Censored, Ends
from exactbayes.families.derived.arguments import require_support
from exactbayes.families.derived.closed_form import OBSERVATION
from exactbayes.families.derived.row_checks import RowRules, domain_of
from exactbayes.families.derived.units import quantity_of
from exactbayes.families.matched import Matched
from exactbayes.families.roles import Quantity
from exactbayes.formulas.evaluation import evaluate
from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import parse_model
from exactbayes.formulas.tree import (
    ONE,
    Expression,
    Name,
    Number,
    names_in,
    substitute,
    without_ones,
)
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.domains import REAL, Domain
from exactbayes.priors.parsing.specification import reference_title
from exactbayes.priors.shapes import LogFunction

if TYPE_CHECKING:
    from exactbayes.symbolic.derivation import Derivation

# The engines keep their own row terms under these names.
_TAKEN_ROLES = re.compile(r"(x|weight|observed|column\d+)_*")


def _role(name: str) -> str:
    return name + "_" if _TAKEN_ROLES.fullmatch(name) else name


def _ends_in(given: object) -> Ends | None:
    match given:
        case [str(lower), str(upper)]:
            return Name(lower), Name(upper)
        case str() if re.fullmatch(r"\[.+,.+\]", given.strip()):
            ends = (
                substitute(x, {"inf": Number(math.inf)}) for x in parse_model(f"{given} ~ X()").left
            )
            return next(ends), next(ends)
    return None


@dataclass(frozen=True, repr=False)
class DerivedFamily(Matched):
    """A likelihood given as a formula. `print` shows its derivation, and `fit` accepts it."""

    # In the user's names. `arguments` has its constants and then its parameters.
    stated: Likelihood

    @classmethod
    def of(cls, stated: Likelihood, bound: Mapping[str, Expression]) -> Self:
        """A name that is not `bound` to a formula of columns is read from its own column."""
        known = (Argument(name, None, bound.get(name, Name(name))) for name, _ in stated.constants)
        unknown = (Argument(name, name, ONE) for name in stated.names)
        seen = bound.get(stated.variable, Name("x"))
        left = None if isinstance(seen, Name) else seen
        return cls(names_in(seen)[0], (*known, *unknown), stated, left=left)

    def bind(self, /, **known: float | str | Sequence[str]) -> Any:
        """The same family, with `x` tied to a column, and constants to numbers or columns.

        For rows that are known only to lie between two columns, `x` is `"[lower, upper]"`.
        """
        ends = _ends_in(known.get(self.stated.variable))
        variable, ranges = self.stated.variable, dict(self.stated.constants)
        bound = {variable: self.observation, **{x.keyword: x.known for x in self.arguments}}
        for name, value in known.items():
            if name in self.parameters:
                raise ModelError(
                    f"{name} is an unknown parameter of {self!r}, so it cannot be bound. "
                    "Derive the family with it in constants instead."
                )
            if name != variable and name not in ranges:
                advice = suggest(name, [variable, *ranges], "names to bind")
                raise ModelError(f"{self!r} has no constant {quote(name)}. {advice}")
            if name == variable and ends:
                bound[name] = ends[0]
            elif isinstance(value, str):
                bound[name] = Name(value)
            elif name == variable or (number := self._domain(name).require(name, value)).ndim:
                rule = "a column's name" if name == variable else "one number or a column's name"
                raise ModelError(f"{name} = {quote(value)}; it must be {rule}.")
            else:
                bound[name] = Number(float(number))
        family = self.of(self.stated, bound)
        require_support(family.bound_likelihood)
        return Censored.of(family, ends=ends) if ends else family

    def _domain(self, name: str) -> Domain:
        return domain_of(dict(self.stated.constants)[name], self.stated.closed_sides(name))

    @cached_property
    def _numbers(self) -> dict[str, Number]:
        """The constants that are the same in every row."""
        fixed = (x for x in self.arguments if x.unknown is None and not names_in(x.known))
        return {x.keyword: Number(float(evaluate(x.known, {}))) for x in fixed}

    @cached_property
    def _in_roles(self) -> dict[str, Expression]:
        roles = {name: Name(role_name(_role(name))) for name, _ in self.stated.constants}
        return {self.stated.variable: Name(OBSERVATION), **roles}

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.stated.replacing(self._in_roles)

    @cached_property
    def _rules(self) -> RowRules:
        return RowRules(self.bound_likelihood)

    @cached_property
    def outcome(self) -> Slot:  # type: ignore[override]
        return Slot("x", "a value in the support", self._rules.domain)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:  # type: ignore[override]
        known = [
            Slot(_role(k), f"the constant {k}", self._domain(k), (k,))
            for k, _ in self.stated.constants
        ]
        unknown = [Slot(_role(k), k, REAL, (k,), unknown="alone") for k in self.stated.names]
        return (*known, *unknown)

    def joint_checks(self, values: Values) -> list[Check]:
        return self._rules.joint_checks(values)

    def survival(self) -> Expression | None:
        from exactbayes.symbolic.likelihood.tails import tail_of

        tail = tail_of(self.stated)
        return tail and substitute(tail, self._in_roles)

    def require_density(self, where: Callable[[], Mapping[str, Array]]) -> None:
        from exactbayes.symbolic.likelihood.normalisation import require_density_in_posterior

        if not self._is_catalogued:
            require_density_in_posterior(self.as_bound, where())

    @property
    def _is_catalogued(self) -> bool:
        """Whether it is a catalogued density on that family's whole support, so its total is 1."""
        if self._form is None or self._form.terms is not None or self._rules.vanishing:
            return False
        own, twin = self.bound_likelihood, self._form.relative.likelihood
        roles = {role_name(role): x for role, x in self._form.relative.formulas.items()}
        return (own.lower, own.upper) == (twin.lower, substitute(twin.upper, roles))

    def quantity(self, name: str) -> Quantity:
        return quantity_of(self.bound_likelihood, self.conjugate, name)

    def jeffreys_prior(self, joint: bool) -> JeffreysPrior:
        if self._form is not None and self._form.is_jeffreys:
            return self._form.jeffreys_prior(joint)
        return self._by_rule("jeffreys" if joint else "independence-jeffreys")

    def reference_prior(self, of: str) -> JeffreysPrior:
        if len(self.parameters) == 1:
            return self.jeffreys_prior(True)
        return self._by_rule(reference_title(of, self.parameters))

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        if len(self.parameters) != 2 or (self._form is not None and self._form.is_jeffreys):
            return None
        from exactbayes.families.derived.objective import default_interest

        if (of := default_interest(self.as_bound)) is None:
            return None
        return self.reference_prior(of), reference_title(of, self.parameters)

    def _by_rule(self, title: str) -> JeffreysPrior:
        from exactbayes.families.derived.objective import objective_prior, rule_called

        return objective_prior(self.as_bound, rule_called(title, self.parameters), self.conjugate)

    def numerical_prior(self, title: str) -> LogFunction:
        """A rule's log density as a function, whether or not it also has a formula."""
        from exactbayes.families.derived.objective import as_function, rule_called

        return as_function(self.as_bound, rule_called(title, self.parameters))

    @cached_property
    def as_bound(self) -> Likelihood:
        """`stated`, with any constants that are bound to numbers in place."""
        shown = self.stated.replacing(self._numbers)
        return replace(shown, density=without_ones(shown.density)) if self._numbers else shown

    @property
    def derivation(self) -> "Derivation":
        """The symbolic working, with any constants that are bound to numbers in place."""
        from exactbayes.symbolic.derivation import derivation_of

        return derivation_of(self.as_bound)

    @property
    def symbols(self) -> Any:
        """The SymPy symbol of each name, for substituting into results."""
        return self.derivation.symbols

    @property
    def exponential_family(self) -> Any:
        """h, g, t and c in h(x) · g(θ) · exp(t(x) · c(θ)), or None if there is no such form."""
        return self.derivation.exponential_family

    @property
    def obstruction(self) -> Any:
        """What prevents an exponential-family form."""
        return self.derivation.obstruction

    @property
    def gave_up(self) -> bool:
        """Whether the search for that form stopped short, so that there may still be one."""
        return self.derivation.gave_up

    @property
    def conjugate_prior(self) -> Any:
        """The prior g(θ)^d · exp(b · c(θ)), or None outside the exponential families."""
        return self.derivation.conjugate_prior

    def fisher_information(self, /, **at: float) -> Array:
        """The information matrix of one row, at the given parameters and constants."""
        return self.derivation.fisher_information(**at)

    @property
    def jeffreys(self) -> Any:
        """The prior √det I. It raises `NotRegularError` if the support depends on a parameter."""
        return self.derivation.jeffreys

    @property
    def independence_jeffreys(self) -> Any:
        """The product of each parameter's own Jeffreys prior."""
        return self.derivation.independence_jeffreys

    def reference(self, of: str | None = None) -> Any:
        """The reference prior for one parameter of interest, by default the first.

        It has the members of `jeffreys`, and raises `ModelError` if the information does not
        factorise.
        """
        return self.derivation.reference(of)

    def latex(self) -> str:
        """The steps as LaTeX."""
        return self.derivation.latex()

    def _repr_markdown_(self) -> str:
        return self.derivation.markdown()

    def __str__(self) -> str:
        return self.derivation.text()

    def __format__(self, specification: str) -> str:
        """Inside a message, the steps would be out of place."""
        return format(repr(self), specification)

    def __repr__(self) -> str:
        bound = [f", {x.keyword}={x}" for x in self.arguments if x.unknown is None]
        return f"{self.observation} ~ Derived({quote(str(self.stated.density))}{''.join(bound)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), left=self.left), (self.response, self.arguments, self.stated)
